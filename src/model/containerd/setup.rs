//! How containerd's files stand, as far as a fix must know it to break nothing.

use std::path::PathBuf;

use crate::model::profile::{FileState, Outline};

/// containerd's files, as a fix finds them.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub config: ConfigFiles,
    /// Each registry's directory, whether or not containerd reads it.
    pub hosts_dirs: Vec<HostsDirRisk>,
    pub registries: RegistriesYaml,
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
