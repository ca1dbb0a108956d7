//! What the daemon of every runtime has.

use std::path::PathBuf;

use super::{ServiceFiles, Snapshot};
use crate::model::Quoted;

/// A runtime's daemon: as it runs, or else as its files describe it.
#[derive(Clone, Debug, Default)]
pub struct DaemonProfile {
    pub socket: PathBuf,
    pub pid: Option<i32>,
    /// The systemd unit that starts it, if it is known.
    pub unit: Option<Quoted>,
    /// As the daemon spells it. None when no daemon answered.
    pub reported_version: Option<Quoted>,
    /// The files that were read, the main one first.
    pub config_files: Vec<PathBuf>,
    /// The daemon itself reported its config, so the age of those files does not matter.
    pub config_is_reported: bool,
    /// The daemon may run with other settings than those files hold.
    pub has_newer_config: bool,
    pub data_dir: PathBuf,
    pub sandbox_image: String,
    pub service: ServiceFiles,
    /// The files that a restart reads: the config, the unit and its variables.
    pub loaded_at_start: Snapshot,
    /// Kubespray's files are on the node, so its next run writes the runtime's again.
    pub has_kubespray: bool,
    /// What a restart of the daemon does to the node's containers.
    pub restart: Restart,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Restart {
    /// Their shims are in the daemon's unit, and go on only with `KillMode=process`.
    #[default]
    DependsOnKillMode,
    KeepsContainers,
    StopsContainers,
}
