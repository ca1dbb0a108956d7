//! How the node is set up, as far as a fix must know it to break nothing.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use super::FileState;
use crate::model::Quoted;

/// Where the daemon's environment comes from.
#[derive(Clone, Debug, Default)]
pub struct ServiceFiles {
    /// The names of the unit's drop-ins, sorted.
    pub drop_ins: Vec<String>,
    /// Another unit's directory of drop-ins, which a link makes the same as this unit's.
    pub drop_ins_shared_with: Option<PathBuf>,
    /// Each variable of a pull that a restart would change, with the file that changes it.
    pub pending: Vec<(String, PathBuf)>,
    /// Patterns for all of the unit's files, and those that it takes variables from.
    pub patterns: Vec<PathBuf>,
    /// Each variable that an `EnvironmentFile` sets, which no `Environment` line can override.
    pub from_files: Vec<(String, PathBuf)>,
    /// The distribution's own file of variables, and its state if it exists.
    pub env_file: Option<(PathBuf, Option<FileState>)>,
    pub go_debug: Option<Quoted>,
}

#[derive(Clone, Debug)]
pub struct TrustStore {
    /// None where the node has no tool to build its bundle, or the daemon reads no such bundle.
    pub tool: Option<TrustTool>,
    /// The bundle has a root that the tool would drop, since someone added it by hand. Only a fix
    /// needs this, so it is worked out while the pull goes on.
    pub has_hand_added_roots: Arc<OnceLock<bool>>,
}

impl TrustStore {
    /// One that is known at once.
    pub fn new(tool: Option<TrustTool>, has_hand_added_roots: bool) -> Self {
        Self { tool, has_hand_added_roots: Arc::new(has_hand_added_roots.into()) }
    }
}

impl Default for TrustStore {
    fn default() -> Self {
        Self::new(None, false)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrustTool {
    Debian,
    RedHat,
    Suse,
    Arch,
}

impl TrustTool {
    /// Where an administrator's CAs go.
    pub fn directory(self) -> &'static str {
        match self {
            Self::Debian => "/usr/local/share/ca-certificates",
            Self::RedHat => "/etc/pki/ca-trust/source/anchors",
            Self::Suse => "/etc/pki/trust/anchors",
            Self::Arch => "/etc/ca-certificates/trust-source/anchors",
        }
    }

    pub fn command(self) -> &'static str {
        match self {
            Self::Debian | Self::Suse => "update-ca-certificates",
            Self::RedHat | Self::Arch => "update-ca-trust",
        }
    }
}
