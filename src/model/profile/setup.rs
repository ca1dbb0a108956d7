//! How the node is set up, as far as a fix must know it to break nothing.

use std::path::PathBuf;

use super::{FileState, Outline, Snapshot};
use crate::model::Quoted;

#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub config: ConfigFiles,
    pub service: ServiceFiles,
    pub trust: TrustStore,
    /// Each registry's directory, whether or not containerd reads it.
    pub hosts_dirs: Vec<HostsDirRisk>,
    pub registries: RegistriesYaml,
    /// The files that a restart reads: the config, the unit and its variables.
    pub loaded_at_start: Snapshot,
    /// Kubespray's files are on the node, so its next run writes containerd's again.
    pub has_kubespray: bool,
}

/// containerd's config as it is on disk, which is what a restart loads.
#[derive(Clone, Debug, Default)]
pub struct ConfigFiles {
    /// Of each file that is plain enough to edit.
    pub outlines: Vec<Outline>,
    /// The file and the plugin under which a new registry setting counts and displaces nothing.
    pub registry_place: Option<(PathBuf, &'static str)>,
    /// It has `mirrors` or `configs.*.tls`, beside which `config_path` stops CRI from loading.
    pub has_legacy_hosts: bool,
    /// A file does not parse, or has both kinds of host settings.
    pub is_broken: bool,
    /// Each file that disables CRI, with the other plugins that it disables.
    pub disables_cri: Vec<(PathBuf, Vec<String>)>,
    /// The files that are not imported, and that would only add registry settings if they were.
    pub importable: Vec<PathBuf>,
    /// Those of the main file.
    pub imports: Vec<String>,
}

impl ConfigFiles {
    pub fn outline(&self, file: &std::path::Path) -> Option<&Outline> {
        self.outlines.iter().find(|outline| outline.file.path == file)
    }
}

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

#[derive(Clone, Debug, Default)]
pub struct TrustStore {
    /// None where the node has no tool to build its bundle, or the daemon reads no such bundle.
    pub tool: Option<TrustTool>,
    /// The bundle has a root that the tool would drop, since someone added it by hand.
    pub has_hand_added_roots: bool,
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

/// What could go wrong if a fix changed a directory, or made containerd read it.
#[derive(Clone, Debug)]
pub struct HostsDirRisk {
    pub directory: PathBuf,
    /// Another registry's directory that is this one, or has this one's `hosts.toml`, by a link.
    pub shared_with: Option<PathBuf>,
    pub toml_files: Vec<FileState>,
    /// It has certificates that count only while there is no `hosts.toml`.
    pub has_loose_files: bool,
    /// It names another host than the registry itself, or leaves that one out.
    pub diverts: bool,
    /// It turns verification off, or names a file that does not load.
    pub is_unsafe: bool,
}

/// Where a mirror can be added to the `registries.yaml` of k3s or RKE2.
#[derive(Clone, Debug, Default)]
pub enum RegistriesYaml {
    Absent,
    /// It is not read here, or is written in a way that lines cannot be added to.
    #[default]
    Opaque,
    Editable {
        file: FileState,
        /// The line of `mirrors:`, and the indent of its entries. None if it has no such key.
        mirrors: Option<(usize, usize)>,
        names: Vec<String>,
    },
}
