//! Each question about a pull that a runtime answers in its own way.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use super::Settings;
#[cfg(feature = "node")]
use crate::node::{containerd::store::Store, crio, docker, host::certs_dir, layer::LayerStore};
use crate::{
    model::{
        Digest, Host, Identity, ImageName, LoginList, Redactor, Reference,
        observation::{PullError, RuntimeCheck, Usage, VerifierFault},
        profile::{Route, RouteFor},
    },
    net::Client,
    node::{containerd, cri::Cri, host::Environment},
    registry::Descriptor,
};

/// What one look at the node finds.
pub struct Inspection {
    pub settings: Settings,
    pub runtime: Runtime,
    /// None unless a runtime's CRI serves. It is the same for every runtime.
    pub cri: Option<Cri>,
    pub check: RuntimeCheck,
}

pub enum Runtime {
    #[cfg(feature = "node")]
    Containerd(Box<containerd::Runtime>),
    #[cfg(feature = "node")]
    Crio(Box<crio::Runtime>),
    #[cfg(feature = "node")]
    Docker(Box<docker::Runtime>),
    /// No runtime is followed, so the probe pulls as a plain client does.
    Client(Box<containerd::Routes>),
}

impl Runtime {
    #[cfg(feature = "node")]
    pub fn containerd_store(&self) -> Option<&Store> {
        match self {
            Self::Containerd(containerd) => containerd.store.as_ref(),
            Self::Docker(docker) => docker.store(),
            Self::Crio(_) | Self::Client(_) => None,
        }
    }

    /// The directories of a runtime whose layers can only be checked in the probe.
    #[cfg(feature = "node")]
    pub fn layer_store(&self) -> Option<&LayerStore> {
        match self {
            Self::Crio(crio) => Some(&crio.layers),
            Self::Docker(docker) => docker.classic_store(),
            Self::Containerd(_) | Self::Client(_) => None,
        }
    }

    /// What decides a route. Pulls with the same key share one.
    pub fn route_key(&self, wanted: RouteFor<'_>) -> String {
        match (self, wanted) {
            #[cfg(feature = "node")]
            (Self::Crio(_), RouteFor::Image(name, request)) => {
                format!("{} {request:?}", name.written)
            }
            _ => wanted.registry().to_string(),
        }
    }

    /// `client` resolves a name, where a setting goes by its address.
    pub async fn route(&self, wanted: RouteFor<'_>, client: &Client) -> Route {
        let registry = wanted.registry();
        match (self, wanted) {
            #[cfg(feature = "node")]
            (Self::Containerd(containerd), _) => containerd.routes.read(registry),
            #[cfg(feature = "node")]
            (Self::Crio(crio), RouteFor::Image(name, request)) => {
                crio.routes.for_image(name, request, None, client).await
            }
            #[cfg(feature = "node")]
            (Self::Crio(crio), RouteFor::Registry(_)) => crio.routes.for_registry(registry),
            #[cfg(feature = "node")]
            (Self::Docker(docker), _) => docker.routes.read(registry, client).await,
            (Self::Client(routes), _) => routes.read(registry),
        }
    }

    /// The registries that have settings, or something that looks like them.
    pub fn configured_registries(&self) -> BTreeSet<Host> {
        match self {
            #[cfg(feature = "node")]
            Self::Containerd(containerd) => containerd.routes.configured_registries(),
            #[cfg(feature = "node")]
            Self::Crio(crio) => crio.routes.configured_registries(),
            #[cfg(feature = "node")]
            Self::Docker(docker) => docker.routes.configured_registries(),
            Self::Client(routes) => routes.configured_registries(),
        }
    }

    /// Every directory in which someone may have left a CA for this registry.
    pub fn likely_hosts_dirs(&self, registry: &Host) -> Vec<PathBuf> {
        match self {
            #[cfg(feature = "node")]
            Self::Containerd(containerd) => containerd.routes.likely_hosts_dirs(registry),
            #[cfg(feature = "node")]
            Self::Crio(crio) => certs_dir::likely(&crio.routes.files.root, registry),
            #[cfg(feature = "node")]
            Self::Docker(docker) => certs_dir::likely(&docker.routes.root, registry),
            Self::Client(routes) => routes.likely_hosts_dirs(registry),
        }
    }

    /// The runtime's own files of credentials.
    pub fn login_lists(&self) -> Vec<LoginList> {
        #[cfg(feature = "node")]
        if let Self::Crio(crio) = self {
            return crio.routes.files.login_lists();
        }
        Vec::new()
    }

    /// Whether it pulls the sandbox image with credentials of its own, and not kubelet's file.
    pub fn has_own_logins(&self) -> bool {
        #[cfg(feature = "node")]
        if let Self::Docker(_) = self {
            return false;
        }
        true
    }

    /// The node's own policy on an image whose name has resolved.
    pub async fn admit(
        &self,
        environment: &Environment,
        image: &Reference,
        descriptor: &Descriptor,
        redactor: &Redactor,
    ) -> Option<VerifierFault> {
        match self {
            #[cfg(feature = "node")]
            Self::Containerd(containerd) => {
                containerd.verifiers.verify(environment, image, descriptor, redactor).await
            }
            _ => None,
        }
    }

    /// A name like `name` that no registry has, and whose pull so stores nothing.
    #[cfg_attr(
        not(feature = "node"),
        expect(clippy::unnecessary_wraps, reason = "it has no runtime")
    )]
    pub fn absent_name(&self, name: &ImageName) -> Option<ImageName> {
        #[cfg(feature = "node")]
        if let Self::Crio(_) = self {
            return crio::absent_name(name);
        }
        Some(name.reference.at(Digest::zero()).into())
    }

    /// The daemon's error for a pull of such a name.
    pub async fn ask_for_absent_name(
        &self,
        cri: &Cri,
        absent: &ImageName,
        identity: &Identity,
        limit: Duration,
    ) -> Option<PullError> {
        match self {
            #[cfg(feature = "node")]
            Self::Containerd(_) => {
                containerd::ask_for_absent_digest(cri, absent, identity, limit).await.err()
            }
            #[cfg(feature = "node")]
            Self::Crio(_) => crio::ask_for_absent_name(cri, absent, identity, limit).await,
            #[cfg(feature = "node")]
            Self::Docker(_) => cri.pull(absent, identity, limit).await.err(),
            Self::Client(_) => None,
        }
    }

    /// Removes what killed probes left.
    pub async fn sweep(&self) {
        #[cfg(feature = "node")]
        if let Some(store) = self.containerd_store() {
            store.sweep().await;
        }
    }

    pub async fn leaked_mounts(&self) -> Vec<PathBuf> {
        #[cfg(feature = "node")]
        if let Some(store) = self.containerd_store() {
            return store.leaked_mounts().await;
        }
        Vec::new()
    }

    /// Whether a daemon that went away answers soon, as it does after a restart.
    pub async fn is_back(&self) -> bool {
        #[cfg(feature = "node")]
        if let Some(store) = self.containerd_store() {
            return containerd::is_back(&store.connection).await;
        }
        false
    }

    /// The fullest of the file systems that a pull writes to.
    pub fn disk(&self) -> Option<Usage> {
        #[cfg(feature = "node")]
        if let Some(store) = self.containerd_store() {
            return store.disk.fullest();
        } else if let Some(store) = self.layer_store() {
            return store.disk.fullest();
        }
        None
    }
}
