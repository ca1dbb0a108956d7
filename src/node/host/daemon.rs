//! A runtime's daemon as a process: where it runs, and the service that starts it.

use std::path::{Path, PathBuf};

use super::{Environment, Process, Root, read_env_files, service_files};
use crate::model::{
    Quoted,
    profile::{DaemonProfile, Distribution, EnvSource, Layout, Notice, ServiceFiles},
};

/// Only kubespray writes both.
const KUBESPRAY_FILES: [&str; 2] =
    ["/etc/kubernetes/kubelet.env", "/etc/kubernetes/kubelet-config.yaml"];

pub fn has_kubespray(root: &Root) -> bool {
    KUBESPRAY_FILES.iter().all(|file| root.exists(file))
}

pub struct DaemonProcess {
    /// None when no daemon answered, or its process is out of sight.
    pub process: Option<Process>,
    /// The daemon's files.
    pub root: Root,
    pub cwd: PathBuf,
}

impl DaemonProcess {
    pub fn new(process: Option<Process>, host_root: Option<&Path>) -> Self {
        let (process, root) = match process.and_then(Process::root) {
            Some(root) => (process, root),
            None => (None, host_root.map_or_else(Root::own, Root::at)),
        };
        let cwd = process.and_then(|process| process.link("cwd")).unwrap_or_else(|| "/".into());
        Self { process, root, cwd }
    }

    /// The daemon's own, or else a guess from its service's files.
    pub fn environment(&self, layout: &Layout) -> Environment {
        let own = |it: Process| Some((it.env()?, EnvSource::Daemon(it.path("environ"))));
        let (env, source) = self.process.and_then(own).unwrap_or_else(|| {
            let files = read_env_files(&self.root, layout.env_files);
            (files.iter().flat_map(|(_, env)| env.iter()).collect(), EnvSource::ServiceFiles)
        });
        let started = self.process.and_then(Process::started);
        Environment { root: self.root.clone(), cwd: self.cwd.clone(), env, source, started }
    }

    /// What a fix must know of a daemon that has a unit of its own. A restart also reads the files
    /// that match the patterns in `config`.
    pub fn profile(
        &self,
        layout: &Layout,
        environment: &Environment,
        config: Vec<PathBuf>,
    ) -> DaemonProfile {
        let service = ServiceFiles {
            go_debug: environment.env.get("GODEBUG").map(Quoted::of),
            ..service_files(Distribution::Stock, Some(layout.daemon), &self.root, environment)
        };
        DaemonProfile {
            pid: self.process.map(|process| process.pid),
            loaded_at_start: self.root.snapshot([config, service.patterns.clone()].concat()),
            service,
            has_kubespray: has_kubespray(&self.root),
            ..DaemonProfile::default()
        }
    }
}

/// A notice, if the probe cannot stand where the running daemon does.
pub fn distance_from_probe(daemon: Option<Process>) -> Option<Notice> {
    let network = |process: Process| process.namespace("net");
    match daemon {
        None => Some(Notice::HiddenDaemon),
        Some(daemon) => {
            (network(daemon) != network(Process::own())).then_some(Notice::OtherNetwork)
        }
    }
}
