//! The hops of one image's walk, in the order in which they were made.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use http::Method;
use jiff::Timestamp;

use super::{FileFault, ImageLayer, RegistryFault, Resolution, StoreFault};
use crate::model::{
    Digest, Host, LoginName, Platform, Quoted, Reused, Stage, Status, profile::Proxy,
};

#[derive(Clone, Debug)]
pub struct TrailEntry {
    pub event: Event,
    pub host: Option<Host>,
    pub took: Duration,
}

impl TrailEntry {
    pub fn new(event: Event, took: Duration) -> Self {
        Self { event, host: None, took }
    }

    pub fn at(host: &Host, event: Event, took: Duration) -> Self {
        Self { event, host: Some(host.clone()), took }
    }
}

#[derive(Clone, Debug, strum::IntoStaticStr)]
pub enum Event {
    NameParsed,
    UrlParsed,
    DaemonAnswered,
    RouteChosen,
    Resolved(Arc<Resolution>),
    Connected(SocketAddr),
    Tunnelled {
        to: Host,
        proxy: Proxy,
    },
    Handshake {
        /// None under `skip_verify`.
        issuer: Option<Quoted>,
        expires: Option<Timestamp>,
        checked_at: Timestamp,
    },
    Admitted(Access),
    /// It leads on, and settles no stage.
    Redirected {
        stage: Stage,
        status: u16,
        to: Host,
        to_plain_http: bool,
    },
    DigestFound {
        method: Method,
        digest: Digest,
    },
    ManifestRead {
        /// The one that it was chosen for from an index.
        platform: Option<Platform>,
        layers: usize,
        bytes: u64,
    },
    LayersRead {
        check: LayerCheck,
        layers: usize,
        hosts: Vec<Host>,
    },
    /// The number of the image's layers, or None for the synthetic one.
    Unpacked(Option<usize>),
    Unmounted,
    /// No layer that was unpacked needed a mount.
    NothingMounted,
    /// The node's own copy of a layer is damaged.
    DamageFound,
    RuntimePull {
        worked: bool,
    },
    FileBegan {
        size: Option<u64>,
    },
    FileFailed(Box<FileFault>),
    RegistryFailed(Box<RegistryFault>),
    StoreFailed(Box<StoreFault>, Option<ImageLayer>),
    /// The pull fails in this stage, for a reason that no hop shows.
    Stopped(Stage),
    /// The image is there, and no container starts from it.
    CannotStart(Stage),
}

/// How a request got past a host's login.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    NotChallenged,
    /// An `Authorization` header in the settings.
    ConfiguredHeader,
    /// The login in a file's URL.
    UrlLogin,
    Answered {
        login: Option<LoginName>,
        token_service: Option<Host>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LayerCheck {
    FirstBytes,
    Verified,
    /// The lowest were only sampled, as the node has them.
    VerifiedAbove(Reused),
    Stored {
        bytes: u64,
        reused: Option<Reused>,
    },
}

impl LayerCheck {
    pub fn reused(self) -> Option<Reused> {
        match self {
            Self::VerifiedAbove(reused) => Some(reused),
            Self::Stored { reused, .. } => reused,
            Self::FirstBytes | Self::Verified => None,
        }
    }
}

impl Event {
    pub fn stage(&self) -> Stage {
        match self {
            Self::NameParsed | Self::UrlParsed => Stage::Reference,
            Self::DaemonAnswered | Self::RuntimePull { .. } => Stage::Runtime,
            Self::RouteChosen => Stage::Config,
            Self::Resolved(_) => Stage::Dns,
            Self::Connected(_) | Self::Tunnelled { .. } => Stage::Connect,
            Self::Handshake { .. } => Stage::Tls,
            Self::Admitted(_) => Stage::Auth,
            Self::DigestFound { .. } | Self::ManifestRead { .. } => Stage::Manifest,
            Self::LayersRead { .. } => Stage::Layers,
            Self::Unpacked(_) | Self::DamageFound => Stage::Unpack,
            Self::Unmounted | Self::NothingMounted => Stage::Unmount,
            Self::Redirected { stage, .. } | Self::Stopped(stage) | Self::CannotStart(stage) => {
                *stage
            }
            Self::FileBegan { .. } => Stage::File,
            Self::FileFailed(fault) => fault.cause().stage(),
            Self::RegistryFailed(fault) => fault.stage(),
            Self::StoreFailed(fault, _) => fault.cause().stage(),
        }
    }

    pub fn status(&self) -> Status {
        match self {
            Self::RuntimePull { worked: false } => Status::Skip,
            Self::RegistryFailed(fault) if fault.is_probe_limit() || fault.is_cache_miss() => {
                Status::Skip
            }
            Self::StoreFailed(fault, _) if fault.is_probe_limit() => Status::Skip,
            Self::FileFailed(fault) if fault.is_probe_limit() => Status::Skip,
            Self::FileFailed(_)
            | Self::RegistryFailed(_)
            | Self::StoreFailed(..)
            | Self::DamageFound
            | Self::CannotStart(_)
            | Self::Stopped(_) => Status::Fail,
            _ => Status::Pass,
        }
    }

    /// Whether this only repeats `earlier`, at the same host.
    pub fn repeats(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Resolved(this), Self::Resolved(that)) => this == that,
            (Self::Connected(this), Self::Connected(that)) => this == that,
            (Self::Tunnelled { to: this, .. }, Self::Tunnelled { to: that, .. }) => this == that,
            (Self::Handshake { issuer: this, .. }, Self::Handshake { issuer: that, .. }) => {
                this == that
            }
            (Self::Admitted(this), Self::Admitted(that)) => this == that,
            (
                Self::Redirected { stage, to, .. },
                Self::Redirected { stage: earlier_stage, to: earlier_to, .. },
            ) => (stage, to) == (earlier_stage, earlier_to),
            (Self::RegistryFailed(this), Self::RegistryFailed(that)) => {
                this.is_like(that) && this.status() == that.status()
            }
            _ => false,
        }
    }
}
