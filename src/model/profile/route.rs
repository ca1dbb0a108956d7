//! The hosts that are tried for one registry.

use std::{path::PathBuf, sync::Arc};

use super::{BadFile, Distribution, Endpoint, NodeProfile, Notice, Outline, Puller};
use crate::model::Host;

/// Stands for every registry that has no settings of its own.
pub const ANY_REGISTRY: &str = "any.invalid";

#[derive(Debug)]
pub struct Route {
    pub registry: Host,
    /// In the order in which they are tried. Never empty.
    pub endpoints: Result<Vec<Arc<Endpoint>>, BadFile>,
    /// The file or directory that the endpoints come from.
    pub source: Option<PathBuf>,
    /// Where a `hosts.toml` for this registry belongs.
    pub hosts_file: PathBuf,
    /// The one beside `source`, or else at `hosts_file`.
    pub hosts_toml: HostsToml,
    pub notices: Vec<Notice>,
}

impl Route {
    /// `_default` is in force, and a directory of the registry's own would take its place.
    pub fn uses_default(&self) -> bool {
        self.source.iter().flatten().any(|part| part == "_default")
    }

    /// Whether a fix can have a CA trusted for one of these hosts alone. If not, it goes to the
    /// system's roots.
    pub fn takes_own_ca(&self, node: &NodeProfile) -> bool {
        let containerd = &node.containerd;
        if node.puller != Puller::Containerd || node.distribution == Distribution::Talos {
            return true;
        }
        let is_generated = containerd.registries_file.is_some()
            || node.distribution.layout().registries.is_some()
            || node.distribution == Distribution::Bottlerocket
            || containerd.setup.has_kubespray;
        containerd.reads_hosts_dirs() && !is_generated && !self.uses_default()
    }

    /// The endpoint whose CAs verify `host`. A token service or a blob store takes those of the
    /// endpoint that named it, which is known only if there is just one.
    pub fn endpoint_for(&self, host: &Host) -> Option<&Arc<Endpoint>> {
        let all = self.endpoints.as_deref().unwrap_or_default();
        let only = all.first().filter(|_| all.len() == 1);
        all.iter().find(|endpoint| endpoint.host() == *host).or(only)
    }
}

/// What a fix would find where it puts a host's settings.
#[derive(Clone, Debug, Default)]
pub enum HostsToml {
    #[default]
    Absent,
    InForce(Outline),
    /// It is there, but is not read, does not parse, or is too odd to edit.
    Other,
}
