//! Making one connection, step by step: name, TCP, the proxy's tunnel, TLS.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::time::timeout;

use super::{
    Limits, Opening, Request,
    connection::{Connection, Http1},
    dns::Resolver,
    off_limits::{self, Guard},
    stream::Stream,
    tcp::{self, Segments},
    tls, tunnel,
};
use crate::model::{
    Host, Redactor,
    observation::{
        ClientCertificate, ConnectionLog, Event, NetError, NetFault, Path, Phase, SmallSegments,
        TrailEntry,
    },
    profile::{KeyShare, Proxy, ProxyKind, ProxySettings},
};

/// rustls would read the socket 4 KiB at a time.
const READ_BUFFER: usize = 32 << 10;
/// Go's limit for a proxy's answer to `CONNECT`.
const TUNNEL_LIMIT: Duration = Duration::from_mins(1);

/// A fault, with the steps that went well before it.
pub type Failed = (Arc<Opening>, NetFault);

/// How a connection differs from the daemon's. By default it does not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Variation {
    pub segments: Segments,
    /// Leave the hybrid key share out.
    pub small_hello: bool,
    /// The only address of the first hop that is dialled.
    pub address: Option<IpAddr>,
}

impl Variation {
    pub fn at(peer: Option<SocketAddr>) -> Self {
        Self { address: peer.map(|peer| peer.ip()), ..Self::default() }
    }
}

pub struct Connector {
    pub resolver: Resolver,
    pub proxy: ProxySettings,
    pub trust: tls::Trust,
    pub key_share: KeyShare,
    pub limits: Limits,
    /// Only on a pod's behalf.
    pub guard: Option<Guard>,
    pub redactor: Arc<Redactor>,
}

impl Connector {
    pub async fn connect(
        &self,
        request: &Request,
        variation: Variation,
    ) -> Result<Connection, Failed> {
        self.connect_until(request, variation, std::future::pending()).await
    }

    /// When `patience` ends, the step under way has timed out.
    pub async fn connect_until(
        &self,
        request: &Request,
        variation: Variation,
        patience: impl Future<Output = ()>,
    ) -> Result<Connection, Failed> {
        let path = Path {
            target: Host::of(&request.url),
            port: request.url.port_or_known_default().unwrap_or_default(),
            is_tls: request.url.scheme() == "https",
            tls: request.tls.clone(),
            proxy: self.proxy.choose(&request.url).cloned(),
            resolution: None,
            peer: None,
            source: None,
            works_at: Vec::new(),
        };
        let began = Instant::now();
        let mut dial = Dial {
            connector: self,
            variation,
            at: path.proxy.as_ref().map_or(&path.target, |proxy| &proxy.host).clone(),
            log: ConnectionLog {
                path,
                detours: Vec::new(),
                anchor: None,
                client_certificate: ClientCertificate::NotAskedFor,
            },
            trail: Vec::new(),
            step_began: began,
            lookup_wait: Duration::ZERO,
        };
        let outcome = tokio::select! {
            biased;
            outcome = Box::pin(dial.run(self.limits.dial(request.dial_timeout))) => outcome,
            () = patience => Err(dial.timed_out()),
        };
        let outcome = outcome.inspect_err(|error| dial.note_source(error));
        let outcome = outcome.map_err(|error| dial.fault(error));
        let Dial { log, trail, lookup_wait, .. } = dial;
        let opening = Arc::new(Opening { log: Arc::new(log), trail, began, lookup_wait });
        match outcome {
            Ok(http) => Ok(Connection::new(http, opening)),
            Err(fault) => Err((opening, fault)),
        }
    }
}

/// A connection that is being made.
struct Dial<'a> {
    connector: &'a Connector,
    variation: Variation,
    log: ConnectionLog,
    trail: Vec<TrailEntry>,
    /// The host that the current step deals with.
    at: Host,
    step_began: Instant,
    lookup_wait: Duration,
}

impl Dial<'_> {
    async fn run(&mut self, limit: Duration) -> Result<Http1, NetError> {
        let Path { is_tls, proxy, .. } = self.log.path.clone();
        if let Err(error) = self.check_target().await {
            self.at = self.log.path.target.clone();
            return Err(error);
        }
        let mut stream = self.tcp(limit).await?;
        if let Some(proxy) = proxy {
            if proxy.kind == ProxyKind::Https {
                stream = self.handshake(stream).await?;
            }
            if is_tls || proxy.kind == ProxyKind::Socks5 {
                stream = self.tunnel(stream, proxy).await?;
            }
        }
        if is_tls {
            stream = self.handshake(stream).await?;
        }
        Http1::over(stream).await
    }

    /// Refuses a host that is off limits. The proxy is the caller's own, and may be anywhere.
    async fn check_target(&self) -> Result<(), NetError> {
        let Connector { guard: Some(guard), resolver, .. } = self.connector else { return Ok(()) };
        let Path { target, proxy, .. } = &self.log.path;
        off_limits::check_name(target).map_err(NetError::OffLimits)?;
        if proxy.is_some() {
            guard.check_proxied(target, resolver).await.map_err(NetError::OffLimits)?;
        }
        Ok(())
    }

    /// Of the first hop, for as long as that is the current one.
    fn port(&self) -> u16 {
        self.at.port().unwrap_or(self.log.path.port)
    }

    /// Where no connection came about, the kernel's routes say which address it had.
    fn note_source(&mut self, error: &NetError) {
        let towards = match error {
            NetError::Tcp(tried) => tried.first().map(|&(address, _)| address),
            NetError::Dns(failure) => failure.server.map(|server| SocketAddr::new(server, 53)),
            _ => return,
        };
        self.log.path.source = towards.and_then(|address| tcp::source_towards(address).ok());
    }

    fn timed_out(&self) -> NetError {
        let path = &self.log.path;
        if path.peer.is_none() {
            let tried = self.variation.address.map(|address| (address, self.port()).into());
            NetError::Tcp(tried.map(|at| (at, io::ErrorKind::TimedOut)).into_iter().collect())
        } else if self.at == path.target {
            NetError::HandshakeTimeout(SmallSegments::NotTried)
        } else {
            NetError::TunnelTimeout
        }
    }

    async fn tcp(&mut self, limit: Duration) -> Result<Stream, NetError> {
        let Connector { resolver, limits, .. } = self.connector;
        let resolution = resolver.resolve(self.at.name(), limit).await?;
        if self.connector.guard.is_some() && self.log.path.proxy.is_none() {
            off_limits::check_addresses(&resolution.addresses).map_err(NetError::OffLimits)?;
        }
        self.log.path.resolution = Some(resolution.clone());
        for failure in &resolution.skipped {
            self.log.detours.push(self.fault(NetError::Dns(failure.clone())));
        }
        let resolved = Event::Resolved(resolution.clone());
        self.trail.push(TrailEntry::at(&self.at, resolved, resolution.took));
        self.lookup_wait = self.step_began.elapsed();
        self.step_began = Instant::now();

        // containerd's limit covers the look-up too; `--timeout` is for each step.
        let left =
            if limits.timeout.is_some() { limit } else { limit.saturating_sub(resolution.took) };
        let Variation { address, segments, .. } = self.variation;
        let addresses = address.as_ref().map_or(&*resolution.addresses, std::slice::from_ref);
        let dialled = tcp::dial(addresses, self.port(), left, segments).await;
        let (stream, mut failed) = dialled.map_err(NetError::Exhausted)?;
        let stream = stream.ok_or_else(|| NetError::Tcp(failed.clone()))?;
        let peer = stream
            .peer_addr()
            .map_err(|_| NetError::Closed { during: Phase::Handshake, reset: true })?;
        self.log.path.peer = Some(peer);
        self.log.path.source = stream.local_addr().ok().map(|local| local.ip());
        // An unusable family fails at once, and is how most nodes live.
        failed.retain(|(address, error)| {
            address.is_ipv4() == peer.is_ipv4() || *error == io::ErrorKind::TimedOut
        });
        if !failed.is_empty() {
            self.log.detours.push(self.fault(NetError::Tcp(failed)));
        }
        self.passed(Event::Connected(peer));
        Ok(Box::new(tokio::io::BufReader::with_capacity(READ_BUFFER, stream)))
    }

    async fn tunnel(&mut self, stream: Stream, proxy: Proxy) -> Result<Stream, NetError> {
        let (Connector { redactor, limits, .. }, to) =
            (self.connector, self.log.path.target_with_port());
        let tunnel = async {
            match proxy.kind {
                ProxyKind::Socks5 => {
                    tunnel::socks(stream, &proxy, (to.name(), self.log.path.port), redactor).await
                }
                ProxyKind::Http | ProxyKind::Https => {
                    tunnel::connect(stream, &proxy, &to, redactor).await
                }
            }
        };
        let outcome = timeout(limits.timeout.unwrap_or(TUNNEL_LIMIT), tunnel).await;
        let outcome = outcome.unwrap_or(Err(NetError::TunnelTimeout));
        // A wanted login is the proxy's matter. Any other refusal is about the host behind it.
        if !matches!(outcome, Err(NetError::Proxy { needs_login: true, .. })) {
            self.at = self.log.path.target.clone();
        }
        let stream = outcome?;
        self.passed(Event::Tunnelled { to, proxy });
        Ok(stream)
    }

    async fn handshake(&mut self, stream: Stream) -> Result<Stream, NetError> {
        let Connector { trust, key_share, redactor, limits, .. } = self.connector;
        let key_share = if self.variation.small_hello { KeyShare::Classic } else { *key_share };
        let handshake =
            tls::handshake(stream, &self.at, trust, key_share, &self.log.path.tls, redactor);
        let timed_out = |_| NetError::HandshakeTimeout(SmallSegments::NotTried);
        let (stream, seen) = timeout(limits.handshake, handshake).await.map_err(timed_out)??;
        self.passed(Event::Handshake {
            issuer: seen.issuer.filter(|_| seen.anchor.is_some()),
            expires: seen.expires,
            checked_at: jiff::Timestamp::now(),
        });
        (self.log.anchor, self.log.client_certificate) = (seen.anchor, seen.client_certificate);
        Ok(stream)
    }

    fn passed(&mut self, event: Event) {
        let began = std::mem::replace(&mut self.step_began, Instant::now());
        self.trail.push(TrailEntry::at(&self.at, event, began.elapsed()));
    }

    fn fault(&self, error: NetError) -> NetFault {
        let took = match &error {
            NetError::Dns(failure) => failure.took,
            _ => self.step_began.elapsed(),
        };
        NetFault { host: self.at.clone(), path: Arc::new(self.log.path.clone()), took, error }
    }
}
