//! What runs in a cluster or is due to, and the nodes that it may run on.

use std::collections::{BTreeMap, BTreeSet};

use super::{Digest, PodImage, Quoted};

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

/// The hard rules of where a pod may go.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// All must hold.
    pub required: Vec<Requirement>,
    /// All of one must hold, if there are any.
    pub alternatives: Vec<Vec<Requirement>>,
    pub tolerations: Vec<Toleration>,
    /// It has no pod unless some node fits.
    pub is_per_node: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    /// None for the node's name.
    pub label: Option<String>,
    pub operator: Operator,
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

/// None matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Toleration {
    pub key: Option<String>,
    pub value: Option<String>,
    pub effect: Option<String>,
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
