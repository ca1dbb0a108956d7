//! The node's containerd as it is installed: its process, its files and its config.

use std::path::{Path, PathBuf};

use super::{Daemon, DaemonConfig, Resolver, resolver::assumed_rules};
use crate::{
    model::{
        Quoted, Redactor,
        containerd::{ContainerdFault, Rules},
        profile::{DaemonProfile, Distribution, Env, EnvSource, Notice, WhatIf},
    },
    node::{
        cri::CriStatus,
        host::{DaemonProcess, Environment, Process, Root, detect_distribution, read_env_files},
    },
};

pub struct Installation {
    pub socket: PathBuf,
    pub distribution: Distribution,
    pub unit: Option<String>,
    pub registries_file: Option<PathBuf>,
    /// None when no daemon answered, or its process is out of sight.
    pub process: Option<Process>,
    /// The daemon's files.
    pub root: Root,
    pub cwd: PathBuf,
    pub rules: Rules,
    pub config_file: PathBuf,
    pub config: DaemonConfig,
    config_is_reported: bool,
    pub data_dir: PathBuf,
    reported_version: Option<Quoted>,
}

impl Installation {
    /// Without a `daemon`, it goes by the files on disk.
    pub fn read(
        socket: &Path,
        daemon: Option<&Daemon>,
        host_root: Option<&Path>,
        redactor: &Redactor,
    ) -> Self {
        let process = daemon.and_then(|it| {
            it.process.or_else(|| Process::serving("containerd", socket, host_root?))
        });
        let DaemonProcess { process, root, cwd } = DaemonProcess::new(process, host_root);
        let reported_dir = daemon.and_then(Daemon::data_dir);
        let detected = detect_distribution(socket, reported_dir.as_deref(), process, &root);
        let distribution = detected.distribution;
        let flags = process.map(Process::flags).unwrap_or_default();

        let config_file = match flags.path(&["config", "c"]) {
            Some(file) => cwd.join(file),
            None => usual_config(distribution, reported_dir.as_deref(), &root),
        };
        let rules = match daemon {
            Some(daemon) => Rules::of(&daemon.version),
            None => assumed_rules(&root, &config_file, distribution),
        };
        let mut config = DaemonConfig::load(&root, &config_file, rules);
        let config_is_reported = match daemon.map(|daemon| &daemon.cri_status) {
            Some(CriStatus::Serving(reported)) => config.adopt_reported(reported.expose(), rules),
            _ => false,
        };
        config.secrets().for_each(|secret| redactor.hide(secret.expose()));
        let data_dir = reported_dir
            .or_else(|| flags.path(&["root"]).map(PathBuf::from))
            .or_else(|| config.root_dir.clone())
            .unwrap_or_else(|| distribution.layout().root.into());
        Self {
            socket: socket.to_owned(),
            data_dir: cwd.join(data_dir),
            reported_version: daemon.map(|it| redactor.quote(it.version.trim_start_matches('v'))),
            distribution,
            unit: detected.unit,
            registries_file: detected.registries_file,
            process,
            root,
            cwd,
            rules,
            config_file,
            config,
            config_is_reported,
        }
    }

    /// Takes on the config that the daemon would have after the operator's change.
    pub fn assume(&mut self, what_if: &WhatIf, redactor: &Redactor) {
        if let Some(candidate) = &what_if.config {
            let text = Some(candidate.text.expose());
            self.config = DaemonConfig::load_with(&self.root, &self.config_file, text, self.rules);
            self.config.secrets().for_each(|secret| redactor.hide(secret.expose()));
            self.config_is_reported = false;
        }
        if let Some(path) = &what_if.hosts_dirs {
            path.clone_into(&mut self.config.registries.config_path);
        }
    }

    /// The daemon's own, or else a guess from its service's files.
    pub fn environment(&self) -> Environment {
        // k3s overwrites its environment when it sets its process title.
        let is_believable = |env: &Env| !env.is_empty() || !self.distribution.is_k3s_family();
        let own = self.process.and_then(|process| {
            Some((process.env().filter(is_believable)?, EnvSource::Daemon(process.path("environ"))))
        });
        let (env, source) = own.unwrap_or_else(|| (self.service_env(), EnvSource::ServiceFiles));
        let started = self.process.and_then(Process::started);
        Environment { root: self.root.clone(), cwd: self.cwd.clone(), env, source, started }
    }

    fn service_env(&self) -> Env {
        let files = read_env_files(&self.root, self.distribution.layout().env_files);
        let all = || files.iter().flat_map(|(_, env)| env.iter());
        let only_for_containerd =
            all().filter_map(|(name, value)| Some((name.strip_prefix("CONTAINERD_")?, value)));
        all().chain(only_for_containerd).collect()
    }

    /// A notice for each config file that is newer than the daemon.
    pub fn stale_files(&self, environment: &Environment) -> Vec<Notice> {
        let registries = self.registries_file.as_deref();
        let files = self.config.files.iter().map(PathBuf::as_path).chain(registries);
        files.filter_map(|file| environment.stale(file)).collect()
    }

    fn has_newer_config(&self, environment: &Environment) -> bool {
        !self.config_is_reported
            && self.config.files.iter().any(|file| environment.changed(file).is_some())
    }

    pub fn resolver(&self) -> Resolver {
        Resolver {
            rules: self.rules,
            config: self.config.clone(),
            config_file: self.config_file.clone(),
            distribution: self.distribution,
        }
    }

    /// What keeps a running daemon's CRI from pulling anything.
    pub fn cri_fault(&self, daemon: &Daemon, environment: &Environment) -> Option<ContainerdFault> {
        let snapshotter_error = daemon.snapshotter_error(&self.config.snapshotter);
        match (&daemon.cri_status, self.config.cri_disabled_in.clone()) {
            (CriStatus::Serving(_), _) => {
                snapshotter_error.map(ContainerdFault::SnapshotterFailed).or(
                    // A file that is newer than the daemon may not be the one that it runs with.
                    (self.config.lacks_unpack_config && !self.has_newer_config(environment))
                        .then_some(ContainerdFault::NoUnpackConfig),
                )
            }
            (CriStatus::Failed(said), None) => {
                Some(ContainerdFault::CriFailed { said: said.clone(), snapshotter_error })
            }
            (CriStatus::Disabled | CriStatus::Failed(_), disabled_in) => {
                Some(ContainerdFault::CriDisabled { disabled_in })
            }
        }
    }

    /// The daemon, but for what `setup` adds.
    pub(super) fn daemon_profile(
        &self,
        environment: &Environment,
        what_if: &WhatIf,
    ) -> DaemonProfile {
        let named = self.config.sandbox_image.as_deref().filter(|image| !image.is_empty());
        DaemonProfile {
            socket: self.socket.clone(),
            pid: self.process.map(|process| process.pid),
            unit: self.unit.as_ref().map(Quoted::of),
            reported_version: self.reported_version.clone(),
            config_files: self.config.files.clone(),
            config_is_reported: self.config_is_reported,
            // What is tried is tried on the files as they stand, whatever the daemon has loaded.
            has_newer_config: self.has_newer_config(environment) && !what_if.is_set(),
            data_dir: self.data_dir.clone(),
            sandbox_image: named.unwrap_or(self.rules.default_sandbox_image()).into(),
            ..DaemonProfile::default()
        }
    }
}

/// k3s hides its containerd's command line, but keeps the config beside the data.
fn usual_config(distribution: Distribution, data_dir: Option<&Path>, root: &Root) -> PathBuf {
    let beside_data =
        data_dir.and_then(Path::parent).map(|agent| agent.join("etc/containerd/config.toml"));
    beside_data
        .filter(|file| distribution.is_k3s_family() && root.exists(file))
        .unwrap_or_else(|| distribution.layout().config.into())
}
