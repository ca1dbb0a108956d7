//! Finding a containerd where nothing names its socket.

use std::path::PathBuf;

use super::DaemonConfig;
use crate::{
    model::{containerd::Rules, profile::Distribution},
    node::host::{Process, Root},
};

/// Those of every distribution.
pub fn usual_sockets() -> Vec<PathBuf> {
    let mut sockets: Vec<_> = Distribution::ALL.map(|known| known.layout().socket.into()).into();
    sockets.dedup();
    sockets
}

/// The socket of the distribution whose config is on the node.
pub fn installed_socket(root: &Root) -> PathBuf {
    let installed = Distribution::ALL.into_iter().find(|known| root.exists(known.layout().config));
    installed.unwrap_or_default().layout().socket.into()
}

/// For a daemon on an unusual socket. It must run as root beside the probe, not in a container.
pub fn sockets_of_running_daemons(root: &Root) -> Vec<PathBuf> {
    let is_beside = |process: Process| {
        ["pid", "user", "net"]
            .iter()
            .all(|kind| process.namespace(kind) == Process::own().namespace(kind))
    };
    let socket = |process: Process| {
        let flags = process.flags();
        let configured = || {
            DaemonConfig::load(
                root,
                flags
                    .path(&["config", "c"])
                    .unwrap_or(Distribution::Stock.layout().config.as_ref()),
                Rules::assumed(3, false),
            )
            .socket
        };
        flags.path(&["address", "a"]).map(PathBuf::from).or_else(configured)
    };
    let daemons = Process::all().filter(|process| process.name().as_deref() == Some("containerd"));
    daemons.filter(|&process| process.is_root() && is_beside(process)).filter_map(socket).collect()
}
