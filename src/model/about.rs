//! What every JSON answer says of itself, so that it still makes sense in a ticket.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Node;

/// The answers of earlier releases may lack any of these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    /// The release of pullprobe that gave the answer.
    pub version: Option<String>,
    pub time: Option<Timestamp>,
    /// Only for the commands that ask a cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Cluster>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cluster {
    /// The kubeconfig's context. The in-cluster account has none.
    pub context: Option<String>,
    /// The API server's host and port.
    pub server: Option<String>,
    /// The release of Kubernetes.
    pub version: Option<String>,
    /// The nodes that the answer names.
    pub nodes: Vec<NodeSummary>,
}

/// A node in a few words. What the user may not read is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeSummary {
    pub name: String,
    /// Such as `containerd 2.1.4`.
    pub runtime: Option<String>,
    pub platform: Option<String>,
    pub os_image: Option<String>,
}

impl NodeSummary {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

impl From<&Node> for NodeSummary {
    fn from(node: &Node) -> Self {
        Self {
            runtime: node.runtime.clone(),
            platform: Some(node.platform.clone()).filter(|platform| !platform.is_empty()),
            ..Self::named(&node.name)
        }
    }
}
