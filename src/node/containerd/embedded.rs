//! containerd as Docker Engine's image store: its client inside dockerd, and its daemon behind
//! that.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Daemon, Installation, Resolver, Routes, read_profile, store::Store};
use crate::{
    model::{
        Redactor,
        containerd::{ContainerdProfile, Rules},
        profile::{Distribution, Env, Eviction, Puller, Version, WhatIf},
    },
    node::{
        cri::Server,
        host::{Environment, Flags, Root},
    },
    registry::RegistryRules,
};

/// Where dockerd starts one of its own.
const MANAGED_SOCKET: &str = "/run/docker/containerd/containerd.sock";

pub struct Embedded {
    resolver: Resolver,
    hosts_dir: &'static str,
}

impl Embedded {
    /// The client is the one that this release of Docker Engine was built with.
    pub fn new(docker: Version, hosts_dir: &'static str) -> Self {
        let rules = Rules::of(if docker.0 >= 28 { "2.1.4" } else { "1.7.24" });
        Self { resolver: Resolver::of_client(hosts_dir, rules), hosts_dir }
    }

    /// `reported` is empty on a release that does not say. `flags` are dockerd's.
    pub fn socket(reported: &Path, flags: &Flags, root: &Root) -> PathBuf {
        let named = Some(reported).filter(|it| it.is_absolute()).or(flags.path(&["containerd"]));
        let managed = Some(Path::new(MANAGED_SOCKET)).filter(|socket| root.exists(socket));
        named.or(managed).unwrap_or(Distribution::Stock.layout().socket.as_ref()).to_owned()
    }

    pub fn registry_rules(&self) -> RegistryRules {
        RegistryRules { logins_source: None, ..self.resolver.registry_rules(&Env::default()) }
    }

    pub fn routes(&self, environment: &Environment, refuses_negative_serials: bool) -> Routes {
        let none = WhatIf::default();
        Routes::new(&self.resolver, environment, Puller::Caller, &none, refuses_negative_serials)
    }

    /// None if no containerd answers at `socket`. dockerd keeps its images in `namespace`.
    pub async fn attach(
        &self,
        socket: &Path,
        snapshotter: &str,
        namespace: &str,
        eviction: Option<&Eviction>,
        host_root: Option<&Path>,
        redactor: &Arc<Redactor>,
    ) -> Option<(Store, ContainerdProfile)> {
        let reached = host_root.map_or_else(Root::own, Root::at).resolve(socket).ok()?;
        let server = Server::connect(socket, reached, redactor).await.ok()?;
        let daemon = Daemon::connect(&server).await.ok()??;
        let mut installation = Installation::read(socket, Some(&daemon), host_root, redactor);
        installation.rules = self.resolver.rules;
        installation.config.keep_only_hosts_dir(self.hosts_dir, installation.rules);
        snapshotter.clone_into(&mut installation.config.snapshotter);
        let profile = read_profile(&installation, &installation.environment(), &WhatIf::default());
        let mut store = Store::new(&daemon, &installation, eviction);
        namespace.clone_into(&mut store.images_namespace);
        Some((store, profile))
    }
}
