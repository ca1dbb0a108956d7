//! The sources that are tried for an image.

use std::{path::PathBuf, sync::Arc};

use super::{BadFile, Distribution, Endpoint, NodeProfile, Notice, Puller};
use crate::model::{
    Cause, Host, ImageName,
    runtime::{RouteFiles, RuntimeFault},
};

/// Stands for every registry that has no settings of its own.
pub const ANY_REGISTRY: &str = "any.invalid";

/// What a route is asked for.
#[derive(Clone, Copy)]
pub enum RouteFor<'a> {
    Image(&'a ImageName, &'a PullRequest<'a>),
    /// Any image of a registry, as a survey of the settings asks.
    Registry(&'a Host),
}

/// What the runtime is told of a pull, beside the image's name.
#[derive(Clone, Copy, Debug, Default)]
pub struct PullRequest<'a> {
    /// Those of the pods that use the image.
    pub namespaces: &'a [String],
    /// The runtime pulls it by itself, for a pod's sandbox.
    pub is_sandbox: bool,
    /// Kubelet passes credentials with it.
    pub has_login: bool,
}

impl<'a> RouteFor<'a> {
    pub fn registry(self) -> &'a Host {
        match self {
            Self::Image(name, _) => &name.reference.registry,
            Self::Registry(registry) => registry,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Route {
    pub registry: Host,
    /// In the order in which they are tried. Never empty.
    pub endpoints: Result<Vec<Arc<Endpoint>>, RouteFault>,
    /// The file or directory that the endpoints come from.
    pub source: Option<PathBuf>,
    /// Where a fix would put settings for these hosts.
    pub files: RouteFiles,
    pub notices: Vec<Notice>,
    /// Only where an edit that the daemon has not loaded would change the endpoints.
    pub after_reload: Option<PendingRoute>,
}

/// Why the settings leave no source to try.
#[derive(Clone, Debug)]
pub enum RouteFault {
    File(BadFile),
    Runtime(RuntimeFault),
}

impl From<BadFile> for RouteFault {
    fn from(bad: BadFile) -> Self {
        Self::File(bad)
    }
}

impl RouteFault {
    pub fn cause(&self) -> Cause {
        match self {
            Self::File(bad) => bad.cause(),
            Self::Runtime(fault) => fault.cause(),
        }
    }
}

/// The sources that the daemon will try once it has loaded `file`.
#[derive(Clone, Debug)]
pub struct PendingRoute {
    pub file: PathBuf,
    /// Empty if the file leaves none.
    pub endpoints: Vec<Arc<Endpoint>>,
}

impl Route {
    /// `_default` is in force, and a directory of the registry's own would take its place.
    pub fn uses_default(&self) -> bool {
        self.source.iter().flatten().any(|part| part == "_default")
    }

    /// Whether a fix can have a CA trusted for one of these hosts alone. If not, it goes to the
    /// system's roots.
    pub fn takes_own_ca(&self, node: &NodeProfile) -> bool {
        node.puller != Puller::Runtime
            || node.distribution == Distribution::Talos
            || (node.runtime.takes_ca_for_one_host(node.distribution, &self.files)
                && !self.uses_default())
    }

    /// The endpoint whose CAs verify `host`. A token service or a blob store takes those of the
    /// endpoint that named it, which is known only if there is just one.
    pub fn endpoint_for(&self, host: &Host) -> Option<&Arc<Endpoint>> {
        let all = self.endpoints.as_deref().unwrap_or_default();
        let only = all.first().filter(|_| all.len() == 1);
        all.iter().find(|endpoint| endpoint.host() == *host).or(only)
    }
}
