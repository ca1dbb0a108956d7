//! What is wrong with a config that containerd does not run with yet.

use crate::model::{Cause, Quoted};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CandidateFault {
    WouldNotStart(ConfigFlaw),
    CriDisabled,
    MirrorsWithConfigPath,
    /// `configs.*.tls`, which only 1.x reads.
    TlsWithConfigPath,
    NoUnpackConfig,
    /// The running daemon cannot unpack with it, which a restarted one may.
    SnapshotterNotLoaded(Quoted),
}

/// What makes the daemon refuse a file that is valid TOML.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConfigFlaw {
    ByteOrderMark,
    /// Syntax that only TOML 1.1 has.
    NewSyntax(Quoted),
    VersionNotANumber,
    /// Of an image setting. It says under which table.
    WrongType(Quoted),
    VersionTooNew {
        newest: i64,
    },
    /// From config version 2 on, a plugin needs its full name.
    ShortPluginName(Quoted),
}

impl CandidateFault {
    pub fn cause(&self) -> Cause {
        match self {
            Self::CriDisabled => Cause::CriDisabled,
            Self::SnapshotterNotLoaded(_) => Cause::RuntimeAbsent,
            Self::WouldNotStart(_)
            | Self::MirrorsWithConfigPath
            | Self::TlsWithConfigPath
            | Self::NoUnpackConfig => Cause::CriFailed,
        }
    }
}
