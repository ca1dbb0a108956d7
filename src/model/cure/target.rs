//! A cure, and how it reaches one workload's pods.

use serde::{Deserialize, Serialize};

use super::{Manager, Proposal};
use crate::model::ImageUser;

const MAX_NAME: usize = 253;

/// The fix for one image of one workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cure {
    /// The image that is stuck, as its results name it.
    pub image: String,
    #[serde(flatten)]
    pub proposal: Proposal,
    #[serde(flatten)]
    pub target: Target,
}

/// The workload to which a cure is applied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub namespace: String,
    /// Such as `deployment/web`.
    pub workload: String,
    pub managed_by: Option<Manager>,
    /// Those that use the image.
    pub containers: Vec<ImageUser>,
    /// The pull secrets that its pods get from their service account. They get none of them once
    /// the template names a secret, so a patch must name these too.
    pub inherited_secrets: Vec<String>,
    /// The stuck ones.
    pub pods: Vec<Instance>,
    pub rollout: Rollout,
    /// Why no command may edit its spec.
    pub obstacle: Option<Obstacle>,
}

/// An object as it was seen. Another of the same name has another uid.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    pub name: String,
    pub uid: String,
}

/// How a workload gets new pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Rollout {
    /// Its controller replaces the stuck pods when the template changes.
    Automatic,
    /// Its controller replaces only the pods that are deleted.
    DeletePods,
    /// A Job or a bare pod, whose spec is fixed. Nothing of it has run, so it can be made again.
    Recreate { uid: String },
    /// A CronJob. These of its Jobs keep their old template, and nothing of them has run.
    DeleteJobs { jobs: Vec<Instance> },
    /// No command may replace its pods.
    #[default]
    #[serde(other)]
    Wait,
}

/// Why a workload's spec must be edited by a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    /// Its operator would undo a patch at once.
    Operator,
    StaticPod,
    /// Helm and Argo CD may take a hook that is deleted for one that has finished.
    Hook,
    /// A Job that has ended.
    Finished,
    /// A Job or a bare pod that would lose or repeat work if it were made again.
    HasRun,
    /// A Deployment that would not roll out a patch.
    Paused,
    /// The template does not name the image: admission has added or rewritten it.
    Admission,
    /// It is deleted, or may not be read.
    #[serde(other)]
    Unread,
}

/// Whether an object can have this name. A pod may name anything as its pull secret.
pub fn is_object_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let is_label = |label: &str| {
        label.bytes().all(|byte| is_plain(byte) || byte == b'-')
            && label.bytes().next().is_some_and(is_plain)
            && label.bytes().last().is_some_and(is_plain)
    };
    name.len() <= MAX_NAME && name.split('.').all(is_label)
}
