//! Settings that an operator wants to try before the node gets them.

use std::path::PathBuf;

use super::Anchor;
use crate::model::Secret;

#[derive(Clone, Debug, Default)]
pub struct WhatIf {
    pub ca_files: Vec<CaFile>,
    /// An empty proxy unsets its variable.
    pub https_proxy: Option<Secret>,
    pub http_proxy: Option<Secret>,
    pub no_proxy: Option<String>,
    /// Absolute directories, with colons between them.
    pub hosts_dirs: Option<String>,
    pub config: Option<CandidateConfig>,
}

impl WhatIf {
    /// Whether the settings differ from the node's.
    pub fn is_set(&self) -> bool {
        !self.ca_files.is_empty()
            || self.changes_env()
            || self.hosts_dirs.is_some()
            || self.config.is_some()
    }

    pub fn changes_env(&self) -> bool {
        self.https_proxy.is_some() || self.http_proxy.is_some() || self.no_proxy.is_some()
    }
}

/// Roots to add to the system's.
#[derive(Clone, Debug)]
pub struct CaFile {
    pub path: PathBuf,
    pub anchors: Vec<Anchor>,
    /// Go would not read all of them from the file as it is saved.
    pub needs_converting: bool,
}

/// A file to take the place of containerd's main config.
#[derive(Clone, Debug)]
pub struct CandidateConfig {
    pub path: PathBuf,
    pub text: Secret,
}
