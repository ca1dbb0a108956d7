//! containerd's settings, as far as judging and wording a pull need them.

use std::{path::PathBuf, time::Duration};

use super::{Rules, Setup};
use crate::model::{
    Quoted,
    profile::{DaemonProfile, Distribution},
};

#[derive(Clone, Debug, Default)]
pub struct ContainerdProfile {
    pub daemon: DaemonProfile,
    /// Those of the release that is followed.
    pub rules: Rules,
    /// The `registries.yaml` of k3s or RKE2.
    pub registries_file: Option<PathBuf>,
    pub config_file: PathBuf,
    pub config_version: i64,
    /// The header of the table in which this daemon looks for `config_path`.
    pub registry_table: String,
    pub config_path: String,
    pub has_legacy_mirrors: bool,
    pub uses_transfer: bool,
    pub progress_timeout: Option<Duration>,
    pub snapshotter: Quoted,
    /// The settings name the pause image. Otherwise it is the release's default.
    pub names_sandbox_image: bool,
    pub setup: Setup,
}

impl ContainerdProfile {
    /// The transfer service takes a list for one directory's name, and so finds nothing.
    pub fn reads_hosts_dirs(&self) -> bool {
        let is_list = self.uses_transfer && self.config_path.contains(':');
        !self.config_path.is_empty() && !is_list
    }

    /// Whether a CA in a registry's own directory is read, and stays there.
    pub fn keeps_ca_in_hosts_dir(&self, distribution: Distribution) -> bool {
        let is_generated = self.registries_file.is_some()
            || distribution.layout().registries.is_some()
            || distribution == Distribution::Bottlerocket
            || self.daemon.has_kubespray;
        self.reads_hosts_dirs() && !is_generated
    }

    pub fn tmpmounts(&self) -> PathBuf {
        self.daemon.data_dir.join("tmpmounts")
    }
}
