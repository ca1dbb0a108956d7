//! What runs in a cluster or is due to, and the nodes that it may run on.

use std::collections::{BTreeMap, BTreeSet};

pub use super::placement::{Operator, Placement, Requirement, Toleration};
use super::{Digest, Mention, Place, PodImage, Quoted, cure::Manager};

/// A workload's template, or those of its pods that are alike.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Workload {
    pub namespace: String,
    /// Such as `deployment/web`.
    pub name: String,
    pub images: Vec<PodImage>,
    pub secret_names: Vec<String>,
    /// None for pods that will not be placed again, or whose template is listed too.
    pub placement: Option<Placement>,
    /// Where it may run, and so where its secrets may go.
    pub bounds: Placement,
    /// The nodes that it is on now.
    pub nodes: BTreeSet<String>,
    pub running: BTreeSet<Running>,
    /// Why it is not known what admission would make of this template's image names.
    pub names_in_doubt: Option<Quoted>,
    /// By image, the name that it has until a move to another registry.
    pub originals: BTreeMap<String, String>,
    /// By image. This and the fields below are only for an object of an input.
    pub written: BTreeMap<String, Written>,
    pub mention: Mention,
    pub manager: Option<Manager>,
    /// Those of its secrets that the input holds.
    pub secrets_in_input: Vec<String>,
    /// Its service account, and why that one's secrets are not known.
    pub unknown_account: Option<(String, Quoted)>,
}

/// How an input names an image that a pod would pull.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Written {
    /// None for an image that admission adds.
    pub name: Option<String>,
    pub place: Option<Place>,
}

/// The digest that a container runs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Running {
    pub image: String,
    pub node: String,
    /// As text, which has an order.
    pub digest: String,
}

impl Running {
    pub fn digest(&self) -> Option<Digest> {
        self.digest.parse().ok()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

#[derive(Clone, Debug, Default)]
pub struct ClusterNode {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// Such as `linux/amd64`.
    pub platform: String,
    pub runtime: String,
    pub os_image: String,
    pub addresses: Vec<String>,
    pub is_ready: bool,
    /// In seconds since 1970.
    pub created: i64,
}
