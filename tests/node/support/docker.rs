//! Docker Engine as its packages run it: dockerd on its own containerd, behind cri-dockerd.

use std::{
    fs,
    os::{fd::OwnedFd, unix::net::UnixListener},
    path::Path,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::{Daemon, Node, Runtime, seal, sh, stand_in, write};

pub const SOCKET: &str = "/run/docker.sock";
pub const CRI_SOCKET: &str = "/run/cri-dockerd.sock";
pub const DAEMON_JSON: &str = "/etc/docker/daemon.json";
pub const ROOT: &str = "/var/lib/docker";
/// Its own, in containerd.
pub(super) const NAMESPACE: &str = "moby";

/// The classic store's layers, records and downloads.
pub(super) const STORED: [&str; 7] = [
    "/var/lib/docker/*",
    "/var/lib/docker/overlay2/*",
    "/var/lib/docker/overlay2/l/*",
    "/var/lib/docker/image/*/layerdb/*/*",
    "/var/lib/docker/image/*/imagedb/*/*/*",
    "/var/lib/docker/tmp/*",
    "/var/tmp/*",
];

/// Returns kubelet's socket.
pub(super) fn install(node: &mut Node) -> &'static str {
    let is_there = Path::new(seal::BIN).join("dockerd").exists();
    assert!(is_there, "PULLPROBE_TEST_DOCKER is not set; `make test-runtimes` gets dockerd");
    node.containerd.disabled_plugins = vec!["cri", "opt"];
    node.containerd.whole_config = Some(String::new());
    if node.runtime == Runtime::DockerOnContainerd {
        node.daemon_json(json!({}));
    }
    // This process holds the socket, so its peer is process 1, as under systemd.
    stand_in::cri_dockerd::start(listen(CRI_SOCKET));
    let mut idle = Command::new(seal::install("/bin/sh", "cri-dockerd"));
    idle.arg(write("/run/idle", "read -r line\n")).args(["--container-runtime-endpoint", "fd://"]);
    node.spawn(idle.env_clear());
    CRI_SOCKET
}

pub(super) fn command(daemon: &Daemon) -> Command {
    let dockerd = format!("{}/dockerd", seal::BIN);
    let mut command;
    if daemon.binds_socket {
        command = Command::new(dockerd);
        command.stdin(Stdio::null());
    } else {
        let handover = r#"LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null"#;
        command = Command::new("sh");
        command.args(["-c", handover, "sh", &dockerd, "-H", "fd://"]);
        command.stdin(OwnedFd::from(listen(SOCKET)));
    }
    command.args(["--containerd=/run/containerd/containerd.sock", "--bridge=none"]);
    let networking = ["iptables", "ip6tables", "ip-forward", "ip-masq", "userland-proxy"];
    command.args(networking.map(|feature| format!("--{feature}=false")));
    // In a container, dockerd loads no AppArmor profile into the machine's kernel.
    command.env_clear().env("container", "sealed");
    command
}

/// In place of any socket that was there, and only for root.
pub(super) fn listen(socket: &str) -> UnixListener {
    fs::remove_file(write(socket, "")).unwrap();
    let listener = UnixListener::bind(socket).unwrap();
    sh(&["chmod", "660", socket]);
    listener
}

impl Node {
    /// Replaces [`DAEMON_JSON`] with these settings, and the choice of the node's store.
    pub fn daemon_json(&self, mut settings: Value) {
        if self.runtime == Runtime::DockerOnContainerd {
            settings["features"] = json!({"containerd-snapshotter": true});
        }
        write(DAEMON_JSON, format!("{settings:#}\n"));
    }
}
