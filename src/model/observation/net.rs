//! How a connection was made, and what was seen when a host could not be spoken to.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use super::{BadChain, ChainProblem, DnsFailure, Resolution};
use crate::model::{
    Cause, Host, Quoted,
    profile::{KeyShare, Proxy, TlsSettings},
};

/// How a connection was, or would have been, made.
#[derive(Clone, Debug)]
pub struct Path {
    pub target: Host,
    pub port: u16,
    pub is_tls: bool,
    pub tls: Arc<TlsSettings>,
    pub proxy: Option<Proxy>,
    /// Of the first hop.
    pub resolution: Option<Arc<Resolution>>,
    pub peer: Option<SocketAddr>,
    /// This machine's address towards the first hop, or towards a name server that failed.
    pub source: Option<IpAddr>,
    /// Where the handshake fails at `peer`: the other addresses of that name, at which it works.
    pub works_at: Vec<IpAddr>,
}

impl Path {
    pub fn target_with_port(&self) -> Host {
        Host::new(self.target.name(), Some(self.port))
    }
}

/// How one connection came about. Every image that shares the connection shares this.
#[derive(Clone, Debug)]
pub struct ConnectionLog {
    pub path: Path,
    /// Name servers and addresses that fail, though another one works.
    pub detours: Vec<NetFault>,
    /// The file that held the root of the host's chain.
    pub anchor: Option<PathBuf>,
    pub client_certificate: ClientCertificate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientCertificate {
    #[default]
    NotAskedFor,
    /// The host asked for one, and none fits.
    Missing,
    Sent,
}

#[derive(Clone, Debug)]
pub struct NetFault {
    /// The host at fault: the proxy, if that is what could not be reached.
    pub host: Host,
    pub path: Arc<Path>,
    pub took: Duration,
    pub error: NetError,
}

#[derive(Clone, Debug)]
pub enum NetError {
    Dns(Arc<DnsFailure>),
    /// Each address that was tried, the first one first.
    Tcp(Vec<(SocketAddr, io::ErrorKind)>),
    /// The peer hung up before it answered.
    Closed {
        during: Phase,
        reset: bool,
    },
    /// Nothing came until the segments were made small.
    Mtu {
        during: Phase,
    },
    /// The proxy's answer to `CONNECT`; no status from a SOCKS proxy.
    Proxy {
        status: Option<u16>,
        needs_login: bool,
        said: Quoted,
    },
    /// An error that a proxy marked as its own, in answer to `CONNECT` or in the host's place.
    ProxyReport {
        trouble: ProxyTrouble,
        status: u16,
        said: Quoted,
    },
    TunnelTimeout,
    Certificate(Arc<BadChain>),
    PlainHttp,
    ClientCertificate {
        sent: bool,
        said: Quoted,
    },
    Handshake(Quoted),
    HandshakeTimeout(SmallSegments),
    /// The handshake fails with this key share every time, and works without it every time.
    LargeClientHello {
        key_share: KeyShare,
        /// Otherwise the connection is ended.
        hangs: bool,
    },
    /// The probe could not open a socket, which says nothing about the node's network.
    Exhausted(Scarce),
    /// The probe, asking on a pod's behalf, did not connect.
    OffLimits(OffLimits),
    /// The reply was not HTTP, or broke a limit.
    Malformed(Quoted),
    Silent(Silence),
}

/// Where a probe does not go on a pod's behalf.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffLimits {
    /// To the pod this is its node, and not the machine that the probe runs on.
    Loopback,
    /// Such as a cloud's metadata service, which would answer with this machine's secrets.
    LinkLocal(IpAddr),
}

/// What the probe ran out of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scarce {
    Descriptors,
    Memory,
}

/// What a proxy says that it met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyTrouble {
    Denied,
    NoSuchName,
    /// It gave up with no system error, as squid 5 does when it has no address to try.
    NothingToDial,
    DnsFailure,
    DnsTimeout,
    Refused,
    ConnectTimeout,
    Unreachable,
    Closed,
    Expired,
    NotYetValid,
    WrongName,
    UnknownAuthority,
    /// It does not say what was wrong with the certificate or the handshake.
    Handshake,
    /// Something after the connection was made, or in the proxy itself.
    Other,
}

impl ProxyTrouble {
    pub fn cause(self) -> Option<Cause> {
        Some(match self {
            Self::Denied => Cause::ProxyDenied,
            Self::NoSuchName | Self::NothingToDial => Cause::Nxdomain,
            Self::DnsFailure => Cause::Servfail,
            Self::DnsTimeout => Cause::DnsTimeout,
            Self::Refused => Cause::Refused,
            Self::ConnectTimeout => Cause::ConnectTimeout,
            Self::Unreachable => Cause::Unreachable,
            Self::Closed => Cause::Reset,
            Self::Expired => Cause::Expired,
            Self::NotYetValid => Cause::NotYetValid,
            Self::WrongName => Cause::NameMismatch,
            Self::UnknownAuthority => Cause::UnknownAuthority,
            Self::Handshake => Cause::Handshake,
            Self::Other => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Tunnel,
    Handshake,
    Response,
}

/// What came of trying a handshake again, with and without small TCP segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SmallSegments {
    NotTried,
    DidNotHelp,
    /// The second try worked with full-sized segments.
    NotNeeded,
}

/// How long the probe waits for a silent host, and what it means when that time is up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeout {
    pub limit: Duration,
    /// Past the limit the pull has failed; otherwise the probe has merely stopped waiting.
    pub is_failure: bool,
    /// None when containerd would wait for ever.
    pub runtime_waits: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub struct Silence {
    pub timeout: Timeout,
    /// Bytes did come, but too few to ever finish.
    pub trickles: bool,
}

impl NetFault {
    /// None where the cause depends on what was being asked for.
    pub fn cause(&self) -> Option<Cause> {
        Some(match &self.error {
            NetError::Dns(failure) => failure.answer.cause(),
            NetError::Tcp(tried) => match tried.first().map(|(_, error)| error) {
                Some(io::ErrorKind::ConnectionRefused) => Cause::Refused,
                Some(io::ErrorKind::ConnectionReset) => Cause::Reset,
                Some(io::ErrorKind::TimedOut) => Cause::ConnectTimeout,
                _ => Cause::Unreachable,
            },
            NetError::Closed { .. } => Cause::Reset,
            NetError::Mtu { .. } => Cause::Mtu,
            NetError::Proxy { needs_login: true, .. } => Cause::ProxyAuth,
            NetError::Proxy { .. } => Cause::ProxyDenied,
            NetError::ProxyReport { trouble, .. } => return trouble.cause(),
            NetError::LargeClientHello { .. } => Cause::LargeClientHello,
            NetError::Exhausted(_) => Cause::ProbeLimit,
            NetError::OffLimits(_) => Cause::NotSeenFromNode,
            NetError::TunnelTimeout => Cause::ConnectTimeout,
            NetError::Certificate(bad) => bad.problem.cause(),
            NetError::PlainHttp => Cause::PlainHttp,
            NetError::ClientCertificate { .. } => Cause::ClientCertRequired,
            NetError::Handshake(_) | NetError::HandshakeTimeout(_) => Cause::Handshake,
            NetError::Malformed(_) | NetError::Silent(_) => return None,
        })
    }

    /// Whether finding this out meant waiting for a limit to pass.
    pub fn is_timeout(&self) -> bool {
        match self.error {
            NetError::Mtu { .. } | NetError::HandshakeTimeout(_) | NetError::Silent(_) => true,
            NetError::LargeClientHello { hangs, .. } => hangs,
            NetError::ProxyReport { .. } => false,
            _ => matches!(self.cause(), Some(Cause::ConnectTimeout | Cause::DnsTimeout)),
        }
    }

    /// The probe stopped where Go would go on, so this proves no failure.
    pub fn is_probe_limit(&self) -> bool {
        match &self.error {
            NetError::Certificate(bad) => matches!(bad.problem, ChainProblem::Unsupported(_)),
            NetError::Exhausted(_) | NetError::OffLimits(_) => true,
            _ => false,
        }
    }

    pub fn is_proxy_report(&self) -> bool {
        matches!(self.error, NetError::ProxyReport { .. })
    }

    /// The addresses that it was met at.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        match &self.error {
            NetError::Tcp(tried) => tried.iter().map(|(address, _)| *address).collect(),
            _ => self.path.peer.into_iter().collect(),
        }
    }

    /// Whether the fault is the proxy's own, and not that of the host behind it.
    pub fn is_at_proxy(&self) -> bool {
        self.host != self.path.target
    }
}
