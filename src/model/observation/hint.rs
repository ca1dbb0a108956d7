//! Settings that someone probably meant for containerd, and that it never sees.

use std::{net::IpAddr, path::PathBuf};

use ipnet::IpNet;

use crate::model::{Cause, Host, Quoted, profile::Proxy};

#[derive(Clone, Debug, PartialEq)]
pub enum Hint {
    /// A proxy that is set in `file`, or else in the caller's shell. `no_proxy` has the entries
    /// that must come with it.
    ProxyElsewhere { proxy: Proxy, file: Option<PathBuf>, no_proxy: Vec<Quoted> },
    /// `HTTP_PROXY` is set, and `HTTPS_PROXY` is not.
    OnlyHttpProxy { proxy: Proxy, no_proxy: Vec<Quoted> },
    /// The host went through the proxy, though its address lies in a `NO_PROXY` range.
    NoProxyRange { host: Host, address: IpAddr, range: IpNet },
    /// A CA that would verify the host.
    CaElsewhere { host: Host, file: PathBuf, why: UnloadedCa },
    /// An edit to `file` changes this pull's sources, and the daemon has not loaded it.
    NotReloaded { file: PathBuf },
}

impl Hint {
    pub fn cause(&self) -> Cause {
        match self {
            Self::ProxyElsewhere { .. } | Self::OnlyHttpProxy { .. } => Cause::ProxyMissing,
            Self::NoProxyRange { .. } => Cause::NoProxyRange,
            Self::CaElsewhere { .. } => Cause::CaIgnored,
            Self::NotReloaded { .. } => Cause::ConfigStale,
        }
    }
}

/// Why containerd does not load a CA that is on the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnloadedCa {
    InShell(Variable),
    /// It waits for `update-ca-certificates` or `update-ca-trust`.
    Staged,
    InHostsDir,
    /// It lies in the registry's directory, which does not count for its token service.
    NotForTokens,
    /// The daemon's own `SSL_CERT_FILE` or `SSL_CERT_DIR` takes the system's place.
    Replaced,
}

/// The environment variables that bear on a pull, or that people expect to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Variable {
    HttpsProxy,
    HttpProxy,
    NoProxy,
    SslCertDir,
    SslCertFile,
    CurlCaBundle,
    RequestsCaBundle,
}
