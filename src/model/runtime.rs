//! The runtimes, and the values that differ with them.
//!
//! The set is closed, so the compiler lists each match that a new runtime lacks.

use std::path::{Path, PathBuf};

use super::{
    Cause, LoginList, LoginProblem,
    containerd::{
        ContainerdFault, ContainerdNotice, ContainerdProfile, HostsFiles, IgnoredKey, Rule,
    },
    crio::{CrioFault, CrioNotice, CrioProfile, CrioRoute},
    docker::{self, DockerFault, DockerNotice, DockerProfile, DockerRoute},
    profile::{CertsDir, DaemonProfile, Distribution, Endpoint, Layout},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuntimeKind {
    CriO,
    /// Through cri-dockerd or dockershim.
    Docker,
    /// Among sockets, another one than `--socket` names.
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

/// Which of its sources' errors a runtime reports when all have failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReportedError {
    /// The first that is no 404.
    First,
    /// A status before any failure to connect or log in.
    HighestRanking,
    Last,
}

/// The runtime that was found on the node.
#[derive(Clone, Debug)]
pub enum RuntimeProfile {
    Containerd(Box<ContainerdProfile>),
    Crio(Box<CrioProfile>),
    Docker(Box<DockerProfile>),
    /// One whose settings the probe does not read, at this socket.
    Unfollowed(PathBuf),
    /// The puller needs no runtime, and none was found.
    Absent,
}

impl RuntimeProfile {
    pub fn daemon(&self) -> Option<&DaemonProfile> {
        match self {
            Self::Containerd(containerd) => Some(&containerd.daemon),
            Self::Crio(crio) => Some(&crio.daemon),
            Self::Docker(docker) => Some(&docker.daemon),
            Self::Unfollowed(_) | Self::Absent => None,
        }
    }

    pub fn socket(&self) -> Option<&Path> {
        match self {
            Self::Unfollowed(socket) => Some(socket),
            _ => Some(&self.daemon()?.socket),
        }
    }

    /// Where its unit and its files are.
    pub fn layout(&self, distribution: Distribution) -> &'static Layout {
        match self {
            Self::Crio(crio) => crio.layout(),
            Self::Docker(_) => &docker::LAYOUT,
            Self::Containerd(_) | Self::Unfollowed(_) | Self::Absent => distribution.layout(),
        }
    }

    /// The containerd that stores and unpacks its layers, if one does.
    pub fn containerd(&self) -> Option<&ContainerdProfile> {
        match self {
            Self::Containerd(containerd) => Some(containerd),
            Self::Docker(docker) => docker.store.as_ref(),
            Self::Crio(_) | Self::Unfollowed(_) | Self::Absent => None,
        }
    }

    /// The directory under which its layers are kept.
    pub fn store_dir(&self) -> Option<&Path> {
        let daemon = self.containerd().map(|store| &store.daemon).or(self.daemon())?;
        Some(&daemon.data_dir)
    }

    /// Whether an operator in the cluster writes the runtime's files, and restarts it.
    pub fn is_managed_by_cluster(&self) -> bool {
        matches!(self, Self::Crio(crio) if crio.is_openshift)
    }

    pub fn reported_error(&self) -> ReportedError {
        match (self, self.containerd()) {
            (_, Some(store)) if store.rules.has(Rule::RanksErrors) => ReportedError::HighestRanking,
            (Self::Crio(_) | Self::Docker(_), None) => ReportedError::Last,
            _ => ReportedError::First,
        }
    }

    /// The settings that decide a pull and that no route's hosts show, in one line each.
    pub fn pull_rules(&self) -> Vec<String> {
        match self {
            Self::Crio(crio) => crio.pull_rules(),
            Self::Docker(docker) => docker.pull_rules(),
            Self::Containerd(_) | Self::Unfollowed(_) | Self::Absent => Vec::new(),
        }
    }

    /// Whether its settings have a lasting place for one host's CA.
    pub fn takes_ca_for_one_host(&self, distribution: Distribution, route: &RouteFiles) -> bool {
        match (self, route) {
            (Self::Containerd(containerd), _) => containerd.keeps_ca_in_hosts_dir(distribution),
            (_, RouteFiles::Docker(route)) => route.takes_a_ca_for_each_host(),
            _ => true,
        }
    }
}

/// The files from which a route was made, in the format of the runtime that read them.
#[derive(Clone, Debug)]
pub enum RouteFiles {
    Containerd(HostsFiles),
    Crio(CrioRoute),
    Docker(DockerRoute),
}

impl RouteFiles {
    /// The directory whose loose files count for `endpoint`, on a runtime that has no other way.
    pub fn certs_dir(&self, endpoint: &Endpoint) -> Option<&CertsDir> {
        match self {
            Self::Containerd(_) => None,
            Self::Crio(route) => Some(&route.source_of(endpoint)?.1.certs_dir),
            Self::Docker(route) => route.certs_dir(endpoint),
        }
    }

    /// The runtime's own credentials that were looked at for this route, and those left unread.
    pub fn logins(&self) -> (&[LoginList], &[LoginProblem]) {
        match self {
            Self::Crio(route) => (&route.logins, &route.unread_logins),
            Self::Containerd(_) | Self::Docker(_) => (&[], &[]),
        }
    }
}

/// A fault that only one runtime can have.
#[derive(Clone, Debug)]
pub enum RuntimeFault {
    Containerd(ContainerdFault),
    Crio(Box<CrioFault>),
    Docker(DockerFault),
}

impl RuntimeFault {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Containerd(fault) => fault.cause(),
            Self::Crio(fault) => fault.cause(),
            Self::Docker(fault) => fault.cause(),
        }
    }

    /// If not, it only keeps the probe from a verdict.
    pub fn fails_the_pull(&self) -> bool {
        match self {
            Self::Containerd(fault) => fault.stops_every_pull(),
            Self::Crio(fault) => fault.fails_the_pull(),
            Self::Docker(fault) => fault.fails_the_pull(),
        }
    }
}

impl From<ContainerdFault> for RuntimeFault {
    fn from(fault: ContainerdFault) -> Self {
        Self::Containerd(fault)
    }
}

impl From<CrioFault> for RuntimeFault {
    fn from(fault: CrioFault) -> Self {
        Self::Crio(Box::new(fault))
    }
}

impl From<DockerFault> for RuntimeFault {
    fn from(fault: DockerFault) -> Self {
        Self::Docker(fault)
    }
}

/// A notice about a setting that only one runtime has.
#[derive(Clone, Debug, PartialEq)]
pub enum RuntimeNotice {
    Containerd(ContainerdNotice),
    Crio(CrioNotice),
    Docker(DockerNotice),
}

impl RuntimeNotice {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Containerd(notice) => notice.cause(),
            Self::Crio(notice) => notice.cause(),
            Self::Docker(notice) => notice.cause(),
        }
    }

    /// Whether the runtime acts on a setting that the probe cannot follow.
    pub fn is_unfollowed(&self) -> bool {
        matches!(self, Self::Containerd(ContainerdNotice::RemoteSnapshotter(_)))
            || self.hides_the_way()
    }

    /// Whether the runtime may take another way than the probe, so that only it can tell.
    pub fn hides_the_way(&self) -> bool {
        matches!(self, Self::Docker(DockerNotice::OlderRelease(_) | DockerNotice::ProxyLoginHidden))
    }

    /// Whether the runtime may lack the very setting by which the probe got through.
    pub fn withholds_a_pass(&self) -> bool {
        matches!(self, Self::Crio(CrioNotice::EditInDoubt(_)))
    }

    /// Whether it is about a proxy that is set, and waits for a restart.
    pub fn is_about_pending_proxy(&self) -> bool {
        matches!(self, Self::Docker(DockerNotice::ProxyNotLoaded))
    }

    /// Whether it is about the hosts of every registry that has none of its own.
    pub fn is_for_every_registry(&self) -> bool {
        let Self::Containerd(ContainerdNotice::HostsIgnored { file, .. }) = self else {
            return false;
        };
        file.iter().any(|part| part == "_default")
    }

    /// Whether it is about a limit on the time to connect, and so matters only after a timeout.
    pub fn is_about_connect_timeout(&self) -> bool {
        matches!(
            self,
            Self::Containerd(ContainerdNotice::IgnoredSetting { why: IgnoredKey::DialTimeout, .. })
        )
    }
}

impl From<ContainerdNotice> for RuntimeNotice {
    fn from(notice: ContainerdNotice) -> Self {
        Self::Containerd(notice)
    }
}

impl From<CrioNotice> for RuntimeNotice {
    fn from(notice: CrioNotice) -> Self {
        Self::Crio(notice)
    }
}

impl From<DockerNotice> for RuntimeNotice {
    fn from(notice: DockerNotice) -> Self {
        Self::Docker(notice)
    }
}
