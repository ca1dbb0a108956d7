//! What keeps a running containerd from pulling for kubelet.

use std::path::PathBuf;

use super::CandidateFault;
use crate::model::{Cause, Quoted};

#[derive(Clone, Debug)]
pub enum ContainerdFault {
    CriDisabled {
        /// The file whose `disabled_plugins` names CRI.
        disabled_in: Option<PathBuf>,
    },
    CriFailed {
        said: Quoted,
        snapshotter_error: Option<Quoted>,
    },
    SnapshotterFailed(Quoted),
    /// The transfer service has no `unpack_config` for the snapshotter.
    NoUnpackConfig,
    /// In a config that is only tried.
    Candidate(CandidateFault),
}

impl ContainerdFault {
    pub fn cause(&self) -> Cause {
        match self {
            Self::CriDisabled { .. } => Cause::CriDisabled,
            Self::Candidate(fault) => fault.cause(),
            Self::CriFailed { .. } | Self::SnapshotterFailed(_) | Self::NoUnpackConfig => {
                Cause::CriFailed
            }
        }
    }

    pub fn stops_every_pull(&self) -> bool {
        !matches!(self, Self::Candidate(CandidateFault::SnapshotterNotLoaded(_)))
    }
}
