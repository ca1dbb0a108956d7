//! What was seen when a registry did not give what was asked of it.

use std::{sync::Arc, time::Duration};

use http::{HeaderName, Method, StatusCode};

use super::{NetError, NetFault, Path, Silence};
use crate::model::{
    Cause, Digest, Host, LoginName, Platform, Quoted, RefusalReason, Stage, profile::Endpoint,
};

/// A manifest, config or layer, as its descriptor names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blob {
    pub digest: Digest,
    /// Schema 1 gives none.
    pub size: Option<u64>,
    /// The one that an index lists it for, or the manifest that names it.
    pub platform: Option<Arc<Platform>>,
}

/// What a request was for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Want {
    /// The digest behind the image's name.
    Resolve,
    Manifest {
        blob: Blob,
        /// An index lists it.
        is_child: bool,
    },
    Config(Blob),
    /// `number` counts from 1.
    Layer {
        blob: Blob,
        number: usize,
        of: usize,
    },
}

impl Want {
    pub fn blob(&self) -> Option<&Blob> {
        match self {
            Self::Resolve => None,
            Self::Manifest { blob, .. } | Self::Config(blob) | Self::Layer { blob, .. } => {
                Some(blob)
            }
        }
    }

    /// Whether the request belongs to the `layers` stage, and not to `manifest`.
    pub fn is_layer_stage(&self) -> bool {
        matches!(self, Self::Config(_) | Self::Layer { .. })
    }
}

/// The part that a host plays in a pull.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// The registry, or a mirror of it.
    Endpoint,
    Redirect {
        from: Host,
    },
    TokenService {
        of: Host,
    },
    /// Named by a layer's `urls`.
    Foreign,
}

/// Where in the pull a request stands.
#[derive(Clone, Debug)]
pub struct Place {
    pub want: Want,
    pub endpoint: Arc<Endpoint>,
    pub role: Role,
    pub host: Host,
    /// The login that this request, or its token, was made with.
    pub login: Option<LoginName>,
}

impl Place {
    pub fn new(endpoint: &Arc<Endpoint>, want: Want) -> Self {
        let (endpoint, host) = (endpoint.clone(), endpoint.host());
        Self { want, endpoint, role: Role::Endpoint, host, login: None }
    }

    pub fn fault(&self, cause: Cause, detail: Detail, took: Duration) -> Box<RegistryFault> {
        Box::new(RegistryFault { cause, place: self.clone(), detail, took })
    }

    /// The cause for what was being asked for: a manifest, a layer or a token.
    pub fn pick(&self, for_manifest: Cause, for_layer: Cause) -> Cause {
        match self.role {
            Role::TokenService { .. } => Cause::TokenService,
            _ if self.want.is_layer_stage() => for_layer,
            _ => for_manifest,
        }
    }

    /// Whether the request gets none of the CAs and certificates that the endpoint has.
    pub fn lacks_own_tls(&self) -> bool {
        matches!(self.role, Role::TokenService { .. }) && self.endpoint.keeps_tls_from_tokens
    }

    pub fn net_fault(&self, fault: NetFault) -> Box<RegistryFault> {
        let cause = fault.cause().unwrap_or_else(|| match fault.error {
            NetError::Silent(_) => self.pick(Cause::ManifestStalled, Cause::LayerStalled),
            _ => self.pick(Cause::ManifestServerError, Cause::LayerServerError),
        });
        let (place, took) = (Self { host: fault.host.clone(), ..self.clone() }, fault.took);
        place.fault(cause, Detail::Net(fault), took)
    }
}

#[derive(Clone, Debug)]
pub struct RegistryFault {
    pub cause: Cause,
    pub place: Place,
    pub detail: Detail,
    pub took: Duration,
}

/// One request that no host has served.
#[derive(Clone, Debug)]
pub struct HostFailures {
    /// One for each host that was tried, in that order. Never empty.
    pub faults: Vec<RegistryFault>,
    /// containerd tries no further host after the last of these faults.
    pub stops_fallback: bool,
}

impl From<Box<RegistryFault>> for HostFailures {
    fn from(fault: Box<RegistryFault>) -> Self {
        Self { faults: vec![*fault], stops_fallback: true }
    }
}

#[derive(Clone, Debug)]
pub enum Detail {
    Net(NetFault),
    Refused(Refusal),
    /// A 401 that nothing more can be done about.
    Denied(Denial),
    LoginWithheld(WithheldLogin),
    /// The token service answered 200 with something else than a token.
    NoToken {
        why: BadToken,
        content_type: Quoted,
    },
    Redirects(Vec<Host>),
    Transfer(Transfer),
    /// The bytes are not the ones that the descriptor names.
    Altered {
        digest: Option<Digest>,
        size: Option<u64>,
        content_type: Quoted,
        encoding: Quoted,
    },
    /// A `Content-Encoding` that the probe cannot undo. `is_known` says that containerd can.
    Encoding {
        name: Quoted,
        is_known: bool,
    },
    /// The name of a configured header that Go will not send.
    BadHeader(Quoted),
    NotAManifest {
        why: NotAManifest,
        media_type: Quoted,
        starts: Quoted,
    },
    NoPlatform {
        wanted: Platform,
        offered: Vec<Quoted>,
    },
    Limit(ProbeLimit),
    /// It came, after a long silence.
    Slow,
    /// containerd fails at this host with these words, though the probe does not.
    Daemon(Quoted),
    NoHosts,
    /// The host answers the puller's opening `GET /v2/` with 404.
    PingNotFound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadToken {
    RealmNotHttp,
    TooLarge,
    NotAnObject,
    WrongField,
    /// A reply to `POST` must have this field.
    NoAccessToken,
    Missing,
    ControlCharacter,
}

/// One of the probe's own limits, which containerd does not share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeLimit {
    Bytes(u64),
    Resumes(usize),
    IndexNesting(usize),
    Layers {
        found: usize,
        most: usize,
    },
    /// One more pull would take more than the run's half of the quota.
    Quota {
        left: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NotAManifest {
    MediaType,
    Schema1,
    TooLarge,
    BadDigestHeader,
    /// A descriptor gives no size, or 0.
    NoSize,
    Malformed(Quoted),
    /// It matches its digest, but has this other size than its descriptor gives.
    WrongSize(u64),
    /// A Helm chart, a signature or the like.
    Artifact,
    /// An image whose config has a media type that says nothing.
    UntypedConfig,
}

/// An HTTP error.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub method: Method,
    /// Without its query.
    pub url: Quoted,
    pub path: Path,
    /// The body's error code, or its first line.
    pub said: Quoted,
    /// What that says beyond the status.
    pub reason: Option<RefusalReason>,
    /// When it came, by the probe's clock.
    pub at: jiff::Timestamp,
    /// The body says that plain HTTP was sent to a port that speaks TLS.
    pub wants_tls: bool,
    /// The headers that say who answered, and about quotas.
    pub headers: Vec<(HeaderName, Quoted)>,
    /// The repository's tags that are nearest to a missing one, other spellings of it first.
    pub nearest_tags: Vec<Quoted>,
    /// How many `Authorization` headers the request had.
    pub authorizations: usize,
    pub has_range: bool,
    /// The request was a HEAD, and the same as a GET succeeds.
    pub get_works: bool,
}

impl Refusal {
    /// Whether it counts against the login that the request was made with.
    pub fn is_of_login(&self) -> bool {
        matches!(self.status.as_u16(), 401 | 403)
            || self.reason == Some(RefusalReason::LockedAccount)
    }

    pub fn header(&self, name: &str) -> Option<&Quoted> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }
}

/// Ordered as containerd prefers them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum AuthScheme {
    #[default]
    Bearer,
    Basic,
}

#[derive(Clone, Debug)]
pub struct Denial {
    pub refusal: Refusal,
    /// The host asks for a login now, and did not at `GET /v2/`, by which alone the puller goes.
    pub is_unannounced: bool,
    /// None when the host offers no scheme that containerd speaks.
    pub scheme: Option<AuthScheme>,
    /// The challenge's `error`.
    pub error: Quoted,
    pub asked: Vec<Quoted>,
    /// None when there is no token, or an opaque one.
    pub granted: Option<Vec<Quoted>>,
    pub token_service: Option<Host>,
    /// The same token was accepted earlier in this pull.
    pub token_had_worked: bool,
    /// containerd's own login for the host cannot be decoded, so the challenge went unanswered.
    pub login_is_undecodable: bool,
}

/// A login that was not sent, because the host has refused it too often.
#[derive(Clone, Debug)]
pub struct WithheldLogin {
    /// None if a proxy refused it, or if it was refused on other nodes of the run.
    pub refusal: Option<Box<Refusal>>,
    /// It was refused by itself or for this repository, and not only for other repositories.
    pub is_sure: bool,
}

/// A download that broke off.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub got: u64,
    /// Where the first break came.
    pub first_break: u64,
    pub resumes: usize,
    pub end: TransferEnd,
}

#[derive(Clone, Debug)]
pub enum TransferEnd {
    Completed,
    /// Resuming brought no more bytes.
    Stuck {
        range_ignored: bool,
    },
    /// containerd resumes after a close, and not after a reset.
    Reset,
    /// The response was whole, and shorter than the descriptor says.
    Short,
    NotReopened(Box<RegistryFault>),
    /// The answer to a resume did not say rightly where it starts, and the pieces do not fit.
    Misplaced {
        /// Empty if there was none.
        content_range: Quoted,
    },
    Silent(Silence),
}

impl RegistryFault {
    pub fn stage(&self) -> Stage {
        self.cause.stage()
    }

    pub fn net(&self) -> Option<&NetFault> {
        if let Detail::Net(fault) = &self.detail { Some(fault) } else { None }
    }

    pub fn silence(&self) -> Option<Silence> {
        match &self.detail {
            Detail::Net(NetFault { error: NetError::Silent(silence), .. })
            | Detail::Transfer(Transfer { end: TransferEnd::Silent(silence), .. }) => {
                Some(*silence)
            }
            _ => None,
        }
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        match &self.detail {
            Detail::Refused(refusal) | Detail::Denied(Denial { refusal, .. }) => Some(refusal),
            Detail::LoginWithheld(withheld) => withheld.refusal.as_deref(),
            _ => None,
        }
    }

    pub fn refusal_mut(&mut self) -> Option<&mut Refusal> {
        match &mut self.detail {
            Detail::Refused(refusal) | Detail::Denied(Denial { refusal, .. }) => Some(refusal),
            _ => None,
        }
    }

    pub fn status(&self) -> Option<StatusCode> {
        self.refusal().map(|refusal| refusal.status)
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self.cause, Cause::ManifestNotFound | Cause::LayerNotFound)
    }

    pub fn is_cache_miss(&self) -> bool {
        self.place.endpoint.is_cache && self.is_not_found()
    }

    /// A 429 from anyone on the way: the registry, its token service or a proxy.
    pub fn is_rate_limit(&self) -> bool {
        self.status() == Some(StatusCode::TOO_MANY_REQUESTS)
            || matches!(self.cause, Cause::ManifestRateLimited | Cause::LayerRateLimited)
            || self
                .net()
                .is_some_and(|it| matches!(it.error, NetError::Proxy { status: Some(429), .. }))
    }

    /// The probe stopped where containerd would go on, so this proves no failure.
    pub fn is_probe_limit(&self) -> bool {
        matches!(self.detail, Detail::Limit(_) | Detail::Encoding { is_known: true, .. })
            || matches!(self.detail, Detail::LoginWithheld(WithheldLogin { is_sure: false, .. }))
            || self.silence().is_some_and(|silence| !silence.timeout.is_failure)
            || self.net().is_some_and(NetFault::is_probe_limit)
    }

    /// Whether both are the same thing going wrong at the same host.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.cause, &self.place.host) == (other.cause, &other.place.host)
    }
}
