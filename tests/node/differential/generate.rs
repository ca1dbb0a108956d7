//! Draws combinations. Each depends only on the seed and its number, so one can be replayed alone.

use std::fmt;

use fastrand::Rng;

/// An enum whose variants are drawn with the weights given.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($variant:ident: $weight:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($variant),*
        }

        impl $name {
            pub fn draw(rng: &mut fastrand::Rng) -> Self {
                let tickets = [$(vec![Self::$variant; $weight]),*].concat();
                tickets[rng.usize(..tickets.len())]
            }
        }
    };
}
pub(super) use choice;

choice! {
    /// How mirrors and trust are configured. On 2.1 and later, `HostsDirectory` pulls through the
    /// transfer service, which a login in the config would turn off.
    Style { HostsDirectory: 3, HostsDirectoryLocalPull: 1, Legacy: 1 }
}
choice!(Proxying { None: 3, Https: 2, BothWithLogin: 2 });
choice! {
    /// Who can reach a host. `Exempt` is in `NO_PROXY`; `Denied` is refused by the proxy.
    Reach { Anyone: 30, Exempt: 10, ProxyOnly: 2, ExemptAndUnresolved: 1, Denied: 2, NoListener: 2 }
}
choice! {
    /// What a host speaks, against the scheme that it is configured with.
    Scheme { Https: 36, Http: 5, HttpCalledHttps: 1, HttpsCalledHttp: 1 }
}
choice! {
    Certificate {
        Public: 24, Private: 10, SelfSigned: 4, Chain: 4, NoIntermediate: 1, Expired: 1,
        WrongName: 1, NoSan: 1,
    }
}
choice!(Trust { Nothing: 12, Ca: 20, WrongCa: 2, SkipVerify: 8, MissingFile: 1 });
choice!(ClientCert { NotAsked: 26, Given: 5, Withheld: 1 });
choice! {
    Auth {
        Open: 12, PublicTokens: 6, OpaqueTokens: 1, Basic: 2, Tokens: 2, TokensByGetOnly: 1,
        BrokenTokens: 1,
    }
}
choice! {
    Credentials {
        None: 4, Kubelet: 9, KubeletWrong: 1, KubeletWrongThenRight: 1, Containerd: 2,
        ContainerdWrong: 1,
    }
}
choice!(Capabilities { Default: 6, PullAndResolve: 6, Pull: 2, Resolve: 1, Push: 1 });
choice!(PathPrefix { None: 10, Overridden: 3, NotOverridden: 1 });
choice!(Blobs { Own: 14, Cdn: 4, CdnUnderHostsCa: 2, CdnUnresolved: 1 });
choice! {
    Fault {
        None: 40, NoImage: 5, NoChild: 1, NoLayer: 2, DamagedLayer: 1, Forbidden: 1,
        RateLimited: 1, ServerError: 1, WebPage: 1, NoHead: 2, NoDigestHeader: 2, CutOnce: 2,
        CutAlways: 1,
    }
}
choice! {
    /// Where the settings are put, and whether they parse.
    File { Sound: 16, Misplaced: 1, Broken: 1, LooseCertificates: 2 }
}

choice! {
    /// How the node keeps layers. Only `Overlay` can leave the transfer service on.
    Storage { Overlay: 3, Discarding: 1, Native: 1 }
}
choice! {
    /// What the node has of the image. No host has the upper layer of a `BaseThatHostsLack`.
    Held { Nothing: 6, Base: 2, BaseWithHoles: 1, BaseThatHostsLack: 1 }
}

pub fn rng(seed: u64, stream: u64, number: u64) -> Rng {
    Rng::with_seed(Rng::with_seed(seed).u64(..) ^ Rng::with_seed(number * 2 + stream).u64(..))
}

#[derive(Clone, Copy, Debug)]
pub struct Daemon {
    pub style: Style,
    pub proxying: Proxying,
    pub storage: Storage,
}

impl Daemon {
    pub fn generate(seed: u64, number: u64) -> Self {
        let rng = &mut rng(seed, 0, number);
        let style = Style::draw(rng);
        Self { style, proxying: Proxying::draw(rng), storage: Storage::draw(rng) }
    }
}

#[derive(Debug)]
pub struct Host {
    pub reach: Reach,
    pub scheme: Scheme,
    pub custom_port: bool,
    pub certificate: Certificate,
    pub trust: Trust,
    pub client_cert: ClientCert,
    pub auth: Auth,
    pub capabilities: Capabilities,
    pub prefix: PathPrefix,
    pub blobs: Blobs,
    pub fault: Fault,
}

impl Host {
    pub fn draw(rng: &mut Rng) -> Self {
        Self {
            reach: Reach::draw(rng),
            scheme: Scheme::draw(rng),
            custom_port: rng.u8(..3) == 0,
            certificate: Certificate::draw(rng),
            trust: Trust::draw(rng),
            client_cert: ClientCert::draw(rng),
            auth: Auth::draw(rng),
            capabilities: Capabilities::draw(rng),
            prefix: PathPrefix::draw(rng),
            blobs: Blobs::draw(rng),
            fault: Fault::draw(rng),
        }
    }
}

pub struct Combination {
    pub number: u64,
    pub mirrors: Vec<Host>,
    pub upstream: Host,
    /// Whether `hosts.toml` names upstream as `server`.
    pub names_server: bool,
    pub file: File,
    pub credentials: Credentials,
    pub by_digest: bool,
    pub held: Held,
}

impl Combination {
    pub fn generate(seed: u64, number: u64, daemon: Daemon) -> Self {
        let rng = &mut rng(seed, 1, number);
        let credentials = match Credentials::draw(rng) {
            Credentials::Containerd | Credentials::ContainerdWrong
                if daemon.style == Style::HostsDirectory =>
            {
                Credentials::None
            }
            drawn => drawn,
        };
        Self {
            number,
            mirrors: (0..rng.u8(..3)).map(|_| Host::draw(rng)).collect(),
            upstream: Host {
                prefix: PathPrefix::None,
                capabilities: Capabilities::Default,
                ..Host::draw(rng)
            },
            names_server: rng.bool(),
            file: File::draw(rng),
            credentials,
            by_digest: rng.u8(..5) == 0,
            held: Held::draw(rng),
        }
    }
}

impl fmt::Display for Combination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, credentials, names_server, by_digest, .. } = self;
        writeln!(
            f,
            "file: {file:?}, names_server: {names_server}, credentials: {credentials:?}, by_digest: {by_digest}"
        )?;
        writeln!(f, "held: {:?}", self.held)?;
        for mirror in &self.mirrors {
            writeln!(f, "mirror {mirror:?}")?;
        }
        writeln!(f, "upstream {:?}", self.upstream)
    }
}
