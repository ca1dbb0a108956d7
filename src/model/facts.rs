//! What tells one node's pulls from another's. It holds no secret, and no digest of one.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::KindKey;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeFacts {
    /// Whether containerd pulls by itself or through its transfer service.
    pub puller: String,
    pub sandbox_image: String,
    /// By registry: the hosts that are asked for it, in order.
    pub hosts: BTreeMap<String, Vec<String>>,
    /// By registry: the CAs that its settings add to the system's.
    pub host_cas: BTreeMap<String, Vec<String>>,
    pub proxy: Vec<String>,
    /// The runtime's other rules for a pull: short names, blocks and signature policies.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<String>,
    /// Each is a name and the start of a fingerprint.
    pub roots: Vec<String>,
    pub name_servers: Vec<String>,
    /// The node's sources of logins, with the registries that each is for.
    pub logins: Vec<String>,
    /// For telling kinds of node apart. The other fields are worded for people.
    pub kind: KindKey,
    pub free_bytes: Option<u64>,
    /// By the node's clock, as the report was made.
    pub time: Option<Timestamp>,
    /// Of the client's clock. Only the client that received the report can tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_ahead_seconds: Option<i64>,
}

impl NodeFacts {
    /// The key of the settings for registries that have none of their own.
    pub const ANY_REGISTRY: &str = "any other";
}
