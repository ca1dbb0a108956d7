//! What a probe is asked to do.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Digest, KubeletError, PullSecrets, StartFailure};

/// One image to probe, and how far to go.
#[derive(Clone, Debug)]
pub struct Job {
    pub image: String,
    pub depth: Depth,
    pub pull_policy: PullPolicy,
    pub secrets: Arc<PullSecrets>,
    pub wanted_by: Vec<String>,
    /// Those of the pods that use it. A runtime may have a policy for each.
    pub namespaces: Vec<String>,
    /// A container is known to need it. Otherwise the node's sandbox image is probed as containerd
    /// pulls it, with none of kubelet's logins.
    pub is_for_container: bool,
    /// Kubelet's last pull of it for the pod failed.
    pub kubelet_error: Option<KubeletError>,
    /// A container of it did not start on this node.
    pub start_failure: Option<Box<StartFailure>>,
    pub awaited: Awaited,
    /// At `sample` depth, also download whole layers, without storing them.
    pub reads_whole_layers: bool,
    pub held_layers: HeldLayers,
    /// What whole layers may take. A larger image ends as `incomplete`, if no fault shows first.
    pub max_bytes: Option<u64>,
    /// Probe as for a fresh node, and look for what will break.
    pub audit: Option<Audit>,
}

/// What `full` depth does with the lower layers that the node has unpacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeldLayers {
    /// They are pulled as on a fresh node.
    Pulled,
    /// They are only sampled, since kubelet's pull skips them. Not if the node has every layer.
    Reused,
}

/// Whether a pod waits for the image with no error, so that kubelet's pull may be in a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    No,
    /// The pod may be waiting for something else.
    Perhaps,
    /// Kubelet has said that it is pulling the image.
    Surely,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Audit {
    /// What containers of this platform run under the image's name.
    pub running: Vec<Digest>,
}

impl Job {
    pub fn new(image: impl Into<String>, depth: Depth) -> Self {
        Self {
            image: image.into(),
            depth,
            pull_policy: PullPolicy::Always,
            secrets: Arc::default(),
            wanted_by: Vec::new(),
            namespaces: Vec::new(),
            is_for_container: false,
            kubelet_error: None,
            start_failure: None,
            awaited: Awaited::No,
            reads_whole_layers: false,
            held_layers: HeldLayers::Pulled,
            max_bytes: None,
            audit: None,
        }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Depth {
    /// Up to the manifest HEAD; spends no pull quota
    Manifest,
    /// Also the manifests, the first bytes of each blob, and one synthetic layer unpacked
    Sample,
    /// Every byte, unpacked by containerd
    Full,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum PullPolicy {
    /// Probe the image even if it is on the node
    #[default]
    Always,
    /// An image that is on the node passes
    IfNotPresent,
    /// Only a pod asks for this: the image must be on the node.
    #[value(skip)]
    Never,
}
