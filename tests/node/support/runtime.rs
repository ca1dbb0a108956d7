//! Which runtime the node's kubelet uses, and the daemon of CRI-O or Docker Engine.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    process::{Child, Command},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};

use super::{Node, PullError, crio, docker, grpc::Client, seal, sealed, wait_until};

/// The daemon's `HOME`, which is neither kubelet's nor the probe's.
pub const DAEMON_HOME: &str = "/var/lib/daemon-home";
const LOG: &str = "/var/log/daemon.log";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    Containerd,
    /// The program that `PULLPROBE_TEST_CRIO` names, or else podman behind a stand-in.
    Crio,
    /// dockerd with its classic store, behind a stand-in for cri-dockerd.
    Docker,
    /// The same with containerd's image store.
    DockerOnContainerd,
}

impl Runtime {
    /// As [`sealed`], on a node whose kubelet runs and uses this runtime.
    #[track_caller]
    pub fn sealed(self, body: impl FnOnce(&mut Node)) {
        sealed(|node| {
            node.use_runtime(self);
            body(node);
        });
    }

    /// Its systemd unit.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Containerd => "containerd",
            Self::Crio => "crio",
            Self::Docker | Self::DockerOnContainerd => "docker",
        }
    }

    /// The directory under which it unpacks layers.
    pub fn store(self) -> &'static str {
        match self {
            Self::Containerd | Self::DockerOnContainerd => "/var/lib/containerd",
            Self::Crio => "/var/lib/containers",
            Self::Docker => docker::ROOT,
        }
    }

    /// What only another runtime has, and so no advice may name.
    pub(super) fn foreign_terms(self) -> &'static [&'static str] {
        match self {
            Self::Containerd => &[],
            Self::Crio => &["containerd", "hosts.toml", "daemon.json"],
            Self::Docker => &["containerd", "registries.conf"],
            Self::DockerOnContainerd => {
                &["/etc/containerd", "restart containerd", "registries.conf"]
            }
        }
    }
}

/// `crio` or `dockerd`. Its settings take effect when it starts.
#[derive(Default)]
pub struct Daemon {
    pub env: Vec<(&'static str, String)>,
    pub flags: Vec<String>,
    /// The namespace of the pod for which kubelet pulls.
    pub namespace: Option<&'static str>,
    /// CRI-O is the stand-in even where there is a real one.
    pub stands_in: bool,
    /// dockerd makes its own socket, as under kubespray's unit, and takes none from systemd.
    pub binds_socket: bool,
    pub(super) pause_image: Option<String>,
    running: Option<(Child, Client)>,
}

impl Daemon {
    /// All that it has logged, in this run and earlier ones.
    pub fn log() -> String {
        fs::read_to_string(LOG).unwrap_or_default()
    }

    fn launch(&self, mut command: Command, socket: &str) -> (Child, Client) {
        let log = File::options().create(true).append(true).open(LOG).unwrap();
        command.envs([("PATH", seal::PATH), ("HOME", DAEMON_HOME)]).envs(self.env.clone());
        command.args(&self.flags).stdout(log.try_clone().unwrap()).stderr(log);
        let mut child = command.spawn().unwrap();
        // It may hold the daemon's socket, which must die with the daemon.
        drop(command);
        let client = Client::at(socket);
        wait_until("the runtime answers", || {
            let exit = child.try_wait().unwrap();
            assert!(exit.is_none(), "the runtime did not start:\n{}", Self::log());
            client.is_ready()
        });
        (child, client)
    }
}

impl Node {
    /// Gives the node that runtime's stock files, and a kubelet that names its socket.
    pub fn use_runtime(&mut self, runtime: Runtime) {
        // A test that fails may have been on any of several.
        println!("on {runtime:?}");
        self.runtime = runtime;
        let socket = match runtime {
            Runtime::Containerd => return,
            Runtime::Crio => crio::install(),
            Runtime::Docker | Runtime::DockerOnContainerd => docker::install(self),
        };
        self.kubelet(0, &[&format!("--container-runtime-endpoint=unix://{socket}")]);
    }

    /// Starts the runtime, unless it is running, and returns a client of kubelet's socket.
    pub fn start(&mut self) -> &Client {
        if self.runtime == Runtime::Containerd {
            return self.containerd.start();
        }
        if self.daemon.running.is_none() {
            let (command, socket) = if self.runtime == Runtime::Crio {
                (crio::command(&self.daemon), crio::SOCKET)
            } else {
                self.containerd.start();
                (docker::command(&self.daemon), docker::CRI_SOCKET)
            };
            self.daemon.running = Some(self.daemon.launch(command, socket));
        }
        &self.daemon.running.as_ref().unwrap().1
    }

    /// Ends `crio` or `dockerd`: `KILL` leaves a dead socket. A later pull starts it again.
    pub fn stop(&mut self, signal: Signal) {
        self.signal(signal);
        self.daemon.running.take().unwrap().0.wait().unwrap();
    }

    /// Sends `crio` or `dockerd` SIGHUP, and waits until it has taken its files or refused them.
    pub fn reload(&mut self) {
        let ends = [
            "Configuration reload completed",
            "Unable to reload configuration",
            "Reloaded configuration",
            "Error reloading configuration",
        ];
        let reloads = || ends.map(|end| Daemon::log().matches(end).count());
        let before = reloads();
        self.signal(Signal::HUP);
        wait_until("the runtime has reloaded", || reloads() != before);
    }

    fn signal(&mut self, signal: Signal) {
        self.start();
        kill_process(Pid::from_child(&self.daemon.running.as_ref().unwrap().0), signal).unwrap();
    }

    /// The runtime's name, for a test's messages.
    pub fn oracle(&self) -> String {
        match self.runtime {
            Runtime::Containerd => format!("containerd {}", self.containerd.version),
            Runtime::Crio if crio::is_real(&self.daemon) => "CRI-O".into(),
            Runtime::Crio => "podman".into(),
            Runtime::Docker => "dockerd".into(),
            Runtime::DockerOnContainerd => "dockerd with containerd's store".into(),
        }
    }

    /// Kubelet's pull, or for CRI-O's pause image the runtime's own.
    pub(super) fn pull_within(&mut self, image: &str, patience: Duration) -> Result<(), PullError> {
        let (logins, namespace) = (self.logins.clone(), self.daemon.namespace);
        if self.daemon.pause_image.as_deref() == Some(image) {
            return self.start().pull_for_sandbox(image);
        }
        self.start().pull_in(namespace, image, &logins, patience)
    }

    pub(super) fn collect_garbage(&mut self) {
        self.start();
        match self.runtime {
            Runtime::Containerd => self.containerd.start().collect_garbage(),
            Runtime::Crio => {}
            Runtime::Docker | Runtime::DockerOnContainerd => {
                self.containerd.start().collect_garbage_in(docker::NAMESPACE);
            }
        }
    }

    /// Everything that the runtime has stored.
    pub(super) fn store(&mut self) -> BTreeSet<String> {
        let mut held = match self.runtime {
            Runtime::Containerd => return self.containerd.start().store(),
            Runtime::Crio => paths(&crio::STORED),
            Runtime::Docker | Runtime::DockerOnContainerd => {
                &paths(&docker::STORED) | &self.containerd.start().store()
            }
        };
        held.extend(self.start().images());
        held
    }
}

fn paths(patterns: &[&str]) -> BTreeSet<String> {
    let paths = patterns.iter().flat_map(|pattern| glob::glob(pattern).unwrap().flatten());
    paths.map(|path| path.display().to_string()).collect()
}
