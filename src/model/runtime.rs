//! The runtimes, and the values that differ with them.
//!
//! The set is closed, so the compiler lists each match that a new runtime lacks.

use std::path::{Path, PathBuf};

use super::{
    Cause,
    containerd::{
        ContainerdFault, ContainerdNotice, ContainerdProfile, HostsFiles, IgnoredKey, Rule,
    },
    profile::{DaemonProfile, Distribution},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuntimeKind {
    CriO,
    /// Through cri-dockerd or dockershim.
    Docker,
    /// Another one than `--socket` names.
    Containerd,
    Unknown,
}

impl RuntimeKind {
    /// By the `runtime_name` that CRI gives, or the name of a socket's file.
    pub fn of_name(name: &str) -> Self {
        match name {
            _ if name.contains("containerd") => Self::Unknown,
            _ if name.starts_with("cri-o") || name.starts_with("crio") => Self::CriO,
            _ if name.contains("docker") => Self::Docker,
            _ => Self::Unknown,
        }
    }

    pub fn of_socket(socket: &Path) -> Self {
        Self::of_name(&socket.file_stem().unwrap_or_default().to_string_lossy())
    }
}

/// The runtime that was found on the node.
#[derive(Clone, Debug)]
pub enum RuntimeProfile {
    Containerd(Box<ContainerdProfile>),
    /// One whose settings the probe does not read, at this socket.
    Unfollowed(PathBuf),
    /// The puller needs no runtime, and none was found.
    Absent,
}

impl RuntimeProfile {
    pub fn daemon(&self) -> Option<&DaemonProfile> {
        match self {
            Self::Containerd(containerd) => Some(&containerd.daemon),
            Self::Unfollowed(_) | Self::Absent => None,
        }
    }

    pub fn socket(&self) -> Option<&Path> {
        match self {
            Self::Unfollowed(socket) => Some(socket),
            _ => Some(&self.daemon()?.socket),
        }
    }

    /// Whether it reports the highest ranking of its hosts' errors, and not the first.
    pub fn ranks_errors(&self) -> bool {
        match self {
            Self::Containerd(containerd) => containerd.rules.has(Rule::RanksErrors),
            Self::Unfollowed(_) | Self::Absent => false,
        }
    }

    /// Whether its settings have a lasting place for one host's CA.
    pub fn takes_ca_for_one_host(&self, distribution: Distribution) -> bool {
        match self {
            Self::Containerd(containerd) => containerd.keeps_ca_in_hosts_dir(distribution),
            Self::Unfollowed(_) | Self::Absent => true,
        }
    }
}

/// The files from which a route was made, in the format of the runtime that read them.
#[derive(Clone, Debug)]
pub enum RouteFiles {
    Containerd(HostsFiles),
}

/// A fault of the daemon that only one runtime can have.
#[derive(Clone, Debug)]
pub enum RuntimeFault {
    Containerd(ContainerdFault),
}

impl RuntimeFault {
    pub fn cause(&self) -> Cause {
        let Self::Containerd(fault) = self;
        fault.cause()
    }

    pub fn stops_every_pull(&self) -> bool {
        let Self::Containerd(fault) = self;
        fault.stops_every_pull()
    }
}

impl From<ContainerdFault> for RuntimeFault {
    fn from(fault: ContainerdFault) -> Self {
        Self::Containerd(fault)
    }
}

/// A notice about a setting that only one runtime has.
#[derive(Clone, Debug, PartialEq)]
pub enum RuntimeNotice {
    Containerd(ContainerdNotice),
}

impl RuntimeNotice {
    pub fn cause(&self) -> Cause {
        let Self::Containerd(notice) = self;
        notice.cause()
    }

    /// Whether the runtime acts on a setting that the probe cannot follow.
    pub fn is_unfollowed(&self) -> bool {
        let Self::Containerd(notice) = self;
        matches!(notice, ContainerdNotice::RemoteSnapshotter(_))
    }

    /// Whether it is about the hosts of every registry that has none of its own.
    pub fn is_for_every_registry(&self) -> bool {
        let Self::Containerd(notice) = self;
        matches!(notice, ContainerdNotice::HostsIgnored { file, .. } if file.iter().any(|part| part == "_default"))
    }

    /// Whether it is about a limit on the time to connect, and so matters only after a timeout.
    pub fn is_about_connect_timeout(&self) -> bool {
        let Self::Containerd(notice) = self;
        matches!(notice, ContainerdNotice::IgnoredSetting { why: IgnoredKey::DialTimeout, .. })
    }
}

impl From<ContainerdNotice> for RuntimeNotice {
    fn from(notice: ContainerdNotice) -> Self {
        Self::Containerd(notice)
    }
}
