//! A file of the node's settings, and when it was last written.

use std::path::PathBuf;

use jiff::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub kind: SettingKind,
    pub file: PathBuf,
    pub time: Timestamp,
}

/// What a file has a say in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingKind {
    /// The hosts that are asked for the image.
    Route,
    /// The daemon's own config and variables, such as its proxy.
    Daemon,
    Trust,
    Names,
}
