//! Settings that look as if they apply and do not, and settings that the probe cannot follow.

use std::{path::PathBuf, time::Duration};

use crate::model::{Cause, LoginProblem, Quoted, runtime::RuntimeNotice};

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// One that only a certain runtime's settings can give.
    Runtime(RuntimeNotice),
    /// A notice about the daemon's config that bears only on some pulls.
    OnlyFor {
        notice: Box<Notice>,
        /// Names without a port, of registries or of their hosts. `*` is every one.
        hosts: Vec<Quoted>,
        /// It may also explain any pull that fails.
        any_failure: bool,
    },
    Unfollowed(Unfollowed),
    Unreadable {
        path: PathBuf,
        problem: Quoted,
    },
    /// The daemon's process is out of sight, so its environment is unknown.
    HiddenDaemon,
    OtherNetwork,
    Stale {
        file: PathBuf,
        newer_by: Duration,
    },
    ProxyMalformed {
        variable: &'static str,
    },
    CredentialsUnusable(LoginProblem),
}

impl Notice {
    /// It says that one of `files` is newer than the daemon.
    pub fn is_stale(&self, files: &[PathBuf]) -> bool {
        matches!(self, Self::Stale { file, .. } if files.contains(file))
    }

    pub fn is_other_image_service(&self) -> bool {
        matches!(self, Self::Unfollowed(Unfollowed::ImageService(_)))
    }

    pub fn cause(&self) -> Cause {
        match self {
            Self::OnlyFor { notice, .. } => notice.cause(),
            Self::Runtime(notice) => notice.cause(),
            Self::Unfollowed(_) => Cause::UnknownSetting,
            Self::Unreadable { .. } | Self::HiddenDaemon => Cause::ConfigUnreadable,
            Self::OtherNetwork => Cause::OtherNetwork,
            Self::Stale { .. } => Cause::ConfigStale,
            Self::ProxyMalformed { .. } => Cause::ProxyMissing,
            Self::CredentialsUnusable(_) => Cause::CredentialsUnusable,
        }
    }
}

/// A setting that a pull depends on, and the probe cannot.
#[derive(Clone, Debug, PartialEq)]
pub enum Unfollowed {
    /// One of `GODEBUG`, as `name=value`.
    GoSwitch(Quoted),

    /// A source in `nsswitch.conf`.
    MulticastDns(Quoted),
    /// Kubelet asks for images at this socket, which is not the runtime's.
    ImageService(PathBuf),
}

impl<T: Into<RuntimeNotice>> From<T> for Notice {
    fn from(notice: T) -> Self {
        Self::Runtime(notice.into())
    }
}
