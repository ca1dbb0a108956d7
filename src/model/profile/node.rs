//! All that judging and wording a pull need to know of the node.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::{
    DaemonProfile, Distribution, EnvSource, Layout, Notice, ProxySettings, ResolverSettings,
    Restart, SystemRoots, TrustStore, WhatIf,
};
use crate::model::{Platform, Quoted, runtime::RuntimeProfile};

/// Who makes the pull, and so whose settings count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Puller {
    /// Kubelet's runtime.
    #[default]
    Runtime,
    /// `--view caller`: a client such as `ctr` or `nerdctl`, in the caller's shell.
    Caller,
    /// The probe itself, for a pod whose node it cannot reach. It has the caller's network, proxy
    /// and roots, and only the pod's secrets.
    OnBehalf,
    /// `pullprobe url`: Ansible's module, in the caller's shell. It fetches files, not images.
    GetUrl,
}

#[derive(Clone, Debug)]
pub struct NodeProfile {
    pub name: Quoted,
    pub puller: Puller,
    pub distribution: Distribution,
    pub platform: Platform,
    pub runtime: RuntimeProfile,
    pub env_source: EnvSource,
    pub proxy: ProxySettings,
    pub roots: Arc<SystemRoots>,
    pub trust_store: TrustStore,
    /// The trust files that changed after the daemon started. It reads them only once.
    pub new_root_files: Vec<ChangedFile>,
    pub resolver: ResolverSettings,
    /// The first place where the puller looks for the node's own logins.
    pub login_file: Option<PathBuf>,
    /// `--host-root` names the node's files.
    pub has_host_root: bool,
    /// Those that bear on every image.
    pub notices: Vec<Notice>,
    /// What an operator has laid over the node's settings. The other fields include it.
    pub what_if: Arc<WhatIf>,
}

impl NodeProfile {
    /// None unless the probe follows the node's runtime.
    pub fn daemon(&self) -> Option<&DaemonProfile> {
        self.runtime.daemon()
    }

    /// Where the runtime's unit and its files are.
    pub fn layout(&self) -> &'static Layout {
        self.runtime.layout(self.distribution)
    }

    pub fn restart_stops_containers(&self) -> bool {
        self.daemon().is_some_and(|daemon| daemon.restart == Restart::StopsContainers)
    }

    /// The pause image. Without a daemon to say which it is, it is a guess.
    pub fn sandbox_image(&self) -> &str {
        self.daemon().map_or("registry.k8s.io/pause:3.10", |daemon| &daemon.sandbox_image)
    }

    /// Whether the daemon may run with other settings than its files hold.
    pub fn has_newer_config(&self) -> bool {
        self.daemon().is_some_and(|daemon| daemon.has_newer_config)
    }

    /// Whether the pull is the running daemon's own, so that the daemon can speak for it.
    pub fn is_daemons_pull(&self) -> bool {
        self.puller == Puller::Runtime && !self.what_if.is_set()
    }

    /// The entry for `file`, if it is a trust file that the daemon may not have loaded.
    pub fn new_root(&self, file: Option<&Path>) -> Option<&ChangedFile> {
        self.new_root_files.iter().find(|changed| Some(&*changed.path) == file)
    }
}

#[derive(Clone, Debug)]
pub struct ChangedFile {
    pub path: PathBuf,
    /// None for a file that was moved or copied in with its old date.
    pub newer_by: Option<Duration>,
}

impl ChangedFile {
    pub fn notice(&self) -> Option<Notice> {
        Some(Notice::Stale { file: self.path.clone(), newer_by: self.newer_by? })
    }
}
