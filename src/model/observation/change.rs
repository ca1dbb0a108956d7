//! Changes of settings that a fix asks for, and that the probe can make to its own copy.

use std::path::PathBuf;

use super::{Hint, RegistryFault, Risk, UnloadedCa};
use crate::model::{
    Host, LoginSource, Quoted,
    profile::{Address, Proxy, Scheme},
};

/// A change of settings that a fix asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    /// Take over a proxy from `file`, or else from the caller's shell, and add to `NO_PROXY`.
    SetProxy { proxy: Proxy, file: Option<PathBuf>, no_proxy: Vec<Quoted> },
    /// Give `HTTPS_PROXY` the value of `HTTP_PROXY`, and add to `NO_PROXY`.
    CopyHttpProxy { proxy: Proxy, no_proxy: Vec<Quoted> },
    /// Name a proxy with `http://`, as this one is.
    ProxyOverHttp(Proxy),
    /// Add this host's name to `NO_PROXY`.
    Exempt(Host),
    /// Name this host of the route with the other scheme.
    SetScheme { endpoint: Address, to: Scheme },
    /// Take this host out of the route.
    LeaveOutMirror(Address),
    /// Trust it for `endpoint` alone, or else among the system's roots.
    TrustCa { file: PathBuf, why: UnloadedCa, endpoint: Option<Address> },
    /// Restart the daemon, so that it loads the roots that its files now hold.
    ReloadRoots,
    /// Have the daemon load the sources that its files now name.
    ReloadSources,
    /// File the login that `source` has under `key` under `needed` too.
    CopyLogin { source: LoginSource, key: Quoted, needed: Host },
}

impl Change {
    pub fn exempt(host: &Host) -> Self {
        Self::Exempt(Host::new(host.name(), None))
    }

    /// Whether it moves hosts onto or off a proxy, and so bears on the node's other pulls.
    pub fn reroutes(&self) -> bool {
        matches!(self, Self::SetProxy { .. } | Self::CopyHttpProxy { .. } | Self::Exempt(_))
    }

    /// Whether its effect on one repository says nothing about another.
    pub fn depends_on_image(&self) -> bool {
        matches!(self, Self::LeaveOutMirror(_) | Self::CopyLogin { .. } | Self::ReloadSources)
    }

    pub fn restarts_daemon(&self) -> bool {
        match self {
            Self::SetProxy { .. }
            | Self::CopyHttpProxy { .. }
            | Self::ProxyOverHttp(_)
            | Self::Exempt(_)
            | Self::ReloadRoots => true,
            Self::TrustCa { endpoint, .. } => endpoint.is_none(),
            Self::SetScheme { .. }
            | Self::LeaveOutMirror(_)
            | Self::CopyLogin { .. }
            | Self::ReloadSources => false,
        }
    }
}

/// A change, with the fault that it should cure and the findings that offer it.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub change: Change,
    pub fault: RegistryFault,
    /// The fault's own finding offers it.
    pub is_own_fix: bool,
    pub hint: Option<Hint>,
    pub objection: Option<Objection>,
    /// What the rehearsal has shown that it may do to other pulls.
    pub risk: Option<Risk>,
}

/// Why a login is not tried under another key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objection {
    /// It would reach a host, port or repository that its key does not name.
    NotMeantForIt,
    NoVerifiedTls,
}
