//! The files of one registry's hosts, as a fix finds them.

use std::path::PathBuf;

use crate::model::profile::Outline;

#[derive(Clone, Debug, Default)]
pub struct HostsFiles {
    /// Where a `hosts.toml` for this registry belongs.
    pub hosts_file: PathBuf,
    /// The one beside the route's source, or else at `hosts_file`.
    pub hosts_toml: HostsToml,
    /// The puller has been given a directory of hosts at all.
    pub is_read: bool,
}

/// What a fix would find where it puts a host's settings.
#[derive(Clone, Debug, Default)]
pub enum HostsToml {
    #[default]
    Absent,
    InForce(Outline),
    /// It is there, but is not read, does not parse, or is too odd to edit.
    Other,
}
