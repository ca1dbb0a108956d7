//! CRI-O's settings, as far as judging and wording a pull need them.

use std::{path::PathBuf, time::Duration};

use super::Registries;
use crate::model::{
    Quoted,
    profile::{DaemonProfile, Layout, Version},
};

pub const LAYOUT: Layout = Layout {
    name: "stock",
    daemon: "crio",
    socket: "/run/crio/crio.sock",
    config: "/etc/crio/crio.conf",
    root: "/var/lib/containers/storage",
    hosts_dir: "/etc/containers/certs.d",
    registries: None,
    env_files: &[
        "/etc/systemd/system/crio.service.d/*.conf",
        "/etc/sysconfig/crio",
        "/etc/default/crio",
    ],
    program: None,
    units: None,
    env_prefix: "",
    snap_service: None,
};
const OPENSHIFT: Layout =
    Layout { name: "OpenShift", env_files: &["/etc/mco/proxy.env"], ..LAYOUT };

#[derive(Clone, Debug, Default)]
pub struct CrioProfile {
    pub daemon: DaemonProfile,
    pub version: Version,
    /// An operator writes the node's files from the cluster's objects.
    pub is_openshift: bool,
    pub storage_driver: Quoted,
    /// Where layers are written before they are unpacked.
    pub temporary_dir: PathBuf,
    pub progress_timeout: Option<Duration>,
    pub auth_file: Option<PathBuf>,
    pub pause_auth_file: Option<PathBuf>,
    /// The signature policy for a namespace that has none of its own.
    pub policy_file: PathBuf,
    /// Each policy on the node in a line for each scope, for comparing nodes.
    pub policies: Vec<String>,
    /// It refuses a short name that several registries could serve.
    pub enforces_short_names: bool,
    pub registries: Registries,
    /// Those of the registries' files, and their directories, that changed after it started.
    pub edited: Vec<PathBuf>,
}

impl CrioProfile {
    pub fn layout(&self) -> &'static Layout {
        if self.is_openshift { &OPENSHIFT } else { &LAYOUT }
    }

    /// The settings that decide a pull and that no route's hosts show, in one line each.
    pub fn pull_rules(&self) -> Vec<String> {
        let search = format!("short names: {}", self.registries.search.join(", "));
        let tables = self.registries.tables.iter().map(ToString::to_string);
        [search].into_iter().chain(tables).chain(self.policies.clone()).collect()
    }
}
