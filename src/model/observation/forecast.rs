//! What an audit saw of a pull that works today, and may not tomorrow.

use std::time::Duration;

use crate::model::{Cause, Digest, Host, Move, Reference};

#[derive(Clone, Debug)]
pub enum Forecast {
    TagMoved {
        running: Vec<Digest>,
        now: Digest,
        /// Otherwise the manifests were not read, and one may be the other's child.
        is_sure: bool,
    },
    OnlyOnMirror {
        mirror: Host,
        upstream: Host,
        /// Upstream's answer.
        cause: Cause,
    },
    NameMoved {
        old: Box<Reference>,
        moved: &'static Move,
        /// Only if it resolves.
        new: Option<Box<Reference>>,
    },
    ExpiresSoon {
        host: Host,
        left: Duration,
    },
}

impl Forecast {
    pub fn cause(&self) -> Cause {
        match self {
            Self::TagMoved { .. } => Cause::TagMoved,
            Self::OnlyOnMirror { .. } => Cause::OnlyOnMirror,
            Self::NameMoved { .. } => Cause::NameMoved,
            Self::ExpiresSoon { .. } => Cause::ExpiresSoon,
        }
    }

    pub fn host(&self) -> Option<&Host> {
        match self {
            Self::TagMoved { .. } | Self::NameMoved { .. } => None,
            Self::OnlyOnMirror { upstream: host, .. } | Self::ExpiresSoon { host, .. } => {
                Some(host)
            }
        }
    }
}
