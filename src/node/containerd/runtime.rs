//! What a walk uses of containerd, and whether the daemon can pull at all.

use super::{Daemon, Installation, Routes, store::Store, verifiers::Verifiers};
use crate::{
    model::{
        containerd::{CandidateFault, ContainerdFault},
        profile::{Eviction, NodeProfile, Puller, WhatIf},
    },
    node::host::Environment,
};

pub struct Runtime {
    pub routes: Routes,
    pub verifiers: Verifiers,
    /// None unless a daemon answers, and can unpack.
    pub store: Option<Store>,
}

impl Runtime {
    pub fn new(routes: Routes, installation: &Installation, environment: &Environment) -> Self {
        let verifiers = Verifiers::find(installation.config.verifiers.as_ref(), environment);
        Self { routes, verifiers, store: None }
    }

    /// Opens the store of a daemon that answers, and gives what would fail each of its pulls.
    pub fn attach(
        &mut self,
        daemon: &Daemon,
        installation: &Installation,
        node: &NodeProfile,
        environment: &Environment,
        eviction: Option<&Eviction>,
    ) -> Option<ContainerdFault> {
        let fault = match node.puller {
            Puller::Runtime if is_replaced(daemon, &node.what_if) => {
                installation.candidate_fault(daemon, &node.what_if).map(ContainerdFault::Candidate)
            }
            Puller::Runtime => installation.cri_fault(daemon, environment),
            Puller::Caller | Puller::OnBehalf | Puller::GetUrl => daemon
                .snapshotter_error(&installation.config.snapshotter)
                .map(ContainerdFault::SnapshotterFailed),
        };
        let can_unpack = !matches!(
            fault,
            Some(ContainerdFault::Candidate(CandidateFault::SnapshotterNotLoaded(_)))
        );
        self.store = can_unpack.then(|| Store::new(daemon, installation, eviction));
        fault
    }
}

/// Whether the config that is tried says more than the state of the running daemon's plugins.
/// Another `config_path` alone does not bring back a CRI that is not serving.
fn is_replaced(daemon: &Daemon, what_if: &WhatIf) -> bool {
    what_if.config.is_some() || (what_if.hosts_dirs.is_some() && daemon.cri().is_some())
}
