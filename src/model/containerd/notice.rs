//! containerd's settings that look as if they apply, and do not.

use std::path::PathBuf;

use crate::model::{Cause, Quoted};

#[derive(Clone, Debug, PartialEq)]
pub enum ContainerdNotice {
    HostsIgnored {
        file: PathBuf,
        why: IgnoredFile,
    },
    HostsInvalid {
        file: PathBuf,
        problem: Quoted,
    },
    /// containerd passes over this key.
    IgnoredSetting {
        file: PathBuf,
        key: Quoted,
        why: IgnoredKey,
    },
    /// A drop-in with registry settings, which no `imports` names.
    NotImported {
        file: PathBuf,
    },
    /// A snapshotter that runs as a proxy plugin, which the probe cannot follow.
    RemoteSnapshotter(Quoted),
}

impl ContainerdNotice {
    pub fn cause(&self) -> Cause {
        match self {
            Self::HostsIgnored { .. } => Cause::HostsIgnored,
            Self::HostsInvalid { .. } => Cause::HostsInvalid,
            Self::IgnoredSetting { .. } | Self::NotImported { .. } | Self::RemoteSnapshotter(_) => {
                Cause::UnknownSetting
            }
        }
    }
}

/// Why containerd never reads a `hosts.toml`.
#[derive(Clone, Debug, PartialEq)]
pub enum IgnoredFile {
    NoConfigPath,
    /// The transfer service takes a list for one directory's name.
    ColonList,
    OutsideConfigPath,
    /// Its directory's name, or its own, is not quite the one that containerd looks for.
    Misnamed {
        expected: PathBuf,
    },
    Shadowed {
        by: PathBuf,
    },
}

/// Why a key has no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IgnoredKey {
    Unknown,
    /// Registry settings under the plugin of another config version.
    OtherPlugin,
    /// containerd 1.x replaces a plugin's whole table with an imported one.
    ReplacedByImport,
    /// `configs.*.tls` on containerd 2.
    LegacyTls,
    /// A host in an inline table, on containerd 2.
    InlineHost,
    /// A host whose name starts with `http`, and has no scheme.
    HostLacksScheme,
    /// `dial_timeout`, which Spegel writes for every release, on one from before it.
    DialTimeout,
    BadRewrite,
    LoginInUrl,
}
