//! Sending a request in its turn, on an idle connection or a new one.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::join;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use super::{
    Limits, Request, Response, SLOW, Trace,
    addresses::Survey,
    connection::Connection,
    connector::{Connector, Failed, Variation},
    dns::Resolver,
    follow_up::HealthCheck,
    gate::{Gate, Permit},
    health::Health,
    off_limits::Guard,
    pool::Pool,
    pushback::{Pushback, Record, is_the_hosts_own},
    request::Key,
    spares::Spares,
    tls,
};
use crate::{
    memo::{Memo, lock},
    model::{
        Host, Redactor,
        observation::{NetError, NetFault, Phase, Purpose, Silence, Work},
        profile::{KeyShare, Proxy, ProxySettings, ResolverSettings},
    },
};

/// A failure that took this long is not worth waiting for again.
const COSTLY_FAILURE: Duration = Duration::from_secs(1);
/// How long a shortage of descriptors or memory is waited out while no request gets an answer.
const SHORTAGE_LIMIT: Duration = Duration::from_secs(5);
const SHORTAGE_PAUSE: Duration = Duration::from_millis(25);

type Outcome = Result<Response, Failed>;

#[derive(Clone)]
pub struct ClientSettings {
    pub resolver: ResolverSettings,
    pub proxy: ProxySettings,
    pub trust: tls::Trust,
    pub key_share: KeyShare,
    pub limits: Limits,
    /// Which of each name's addresses to put first, in place of the name server's choice.
    pub address_turn: Option<usize>,
    /// The client asks on a pod's behalf, and so keeps away from this machine and its link.
    pub is_on_behalf: bool,
}

pub struct Client {
    connector: Arc<Connector>,
    pool: Arc<Pool>,
    peers: Mutex<HashMap<Key, Arc<Peer>>>,
    gates: Arc<Mutex<HashMap<Host, Arc<Gate>>>>,
    short_since: Mutex<Option<Instant>>,
}

/// What is known of one host, under one set of TLS settings.
#[derive(Default)]
struct Peer {
    /// Shared with the host's other settings.
    gate: Arc<Gate>,
    health: Health,
    record: Mutex<Record>,
    spares: Spares,
    survey: Memo<(), Arc<Survey>>,
    /// By address, and by whether the handshake hung.
    handshakes: Memo<(Option<SocketAddr>, bool), Option<NetError>>,
}

impl Client {
    pub fn new(settings: ClientSettings, redactor: Arc<Redactor>) -> Self {
        let ClientSettings {
            resolver,
            proxy,
            trust,
            key_share,
            limits,
            address_turn,
            is_on_behalf,
        } = settings;
        for proxy in [&proxy.http, &proxy.https].into_iter().flatten() {
            if let Some(((_, password), encoded)) = proxy.login.as_ref().zip(proxy.encoded_login())
            {
                redactor.hide(password.expose());
                redactor.hide(encoded.expose());
            }
        }
        let resolver = Resolver::new(resolver, address_turn);
        let guard = is_on_behalf.then(Guard::default);
        let connector =
            Arc::new(Connector { resolver, proxy, trust, key_share, limits, guard, redactor });
        let (pool, peers, gates, short_since) = Default::default();
        Self { connector, pool, peers, gates, short_since }
    }

    /// A client with other settings. It shares only the bound on each host's load, and the secrets
    /// to hide.
    #[must_use]
    pub fn beside(&self, settings: ClientSettings) -> Self {
        Self { gates: self.gates.clone(), ..Self::new(settings, self.connector.redactor.clone()) }
    }

    pub fn limits(&self) -> &Limits {
        &self.connector.limits
    }

    pub fn proxy_for(&self, url: &Url) -> Option<&Proxy> {
        self.connector.proxy.choose(url)
    }

    pub fn redactor(&self) -> &Redactor {
        &self.connector.redactor
    }

    /// A name's addresses, if it has any. The look-up is neither remembered nor followed up.
    pub async fn addresses(&self, name: &str, limit: Duration) -> Vec<IpAddr> {
        let found = self.connector.resolver.look_up(name, limit).await;
        found.ok().and_then(Result::ok).map(|found| found.addresses).unwrap_or_default()
    }

    fn peer(&self, request: &Request) -> Arc<Peer> {
        let new = || {
            let gate = lock(&self.gates).entry(Host::of(&request.url)).or_default().clone();
            Arc::new(Peer { gate, ..Peer::default() })
        };
        lock(&self.peers).entry(request.key()).or_insert_with(new).clone()
    }

    pub async fn send(
        &self,
        request: &Request,
        purpose: &Purpose,
        trace: &Trace,
    ) -> Result<Response, NetFault> {
        let (peer, asked, spans) = (self.peer(request), std::time::Instant::now(), &trace.spans);
        let send = async {
            tokio::select! {
                biased;
                Some(failed) = peer.health.known_dead() => Err(failed),
                outcome = Box::pin(self.send_in_turn(request, &peer)) => outcome,
            }
        };
        let survey = async { Arc::new(Box::pin(Survey::make(&self.connector, request)).await) };
        match join(send, peer.survey.get((), survey)).await {
            (Ok(mut response), survey) => {
                tracing::debug!(
                    "{} {}{} → {}",
                    request.method,
                    Host::of(&request.url),
                    self.redactor().quote(request.url.path()),
                    response.status
                );
                spans.add_opening(&response.opening, purpose, asked);
                let (host, waited) = (&response.opening.log.path.target, response.longest_wait);
                spans.add(Work::Wait, Some(host), Some(purpose), response.began(), waited);
                survey.add_to(&mut response.opening);
                trace.add_connection(&response.opening);
                Ok(response)
            }
            (Err((mut opening, mut fault)), survey) => {
                spans.add_fault(&fault, purpose, spans.add_opening(&opening, purpose, asked));
                survey.add_to(&mut opening);
                survey.explain(&mut fault);
                trace.add_connection(&opening);
                Err(fault)
            }
        }
    }

    /// Begins to open connections for later requests like this one, so that `count` are idle.
    pub fn prepare(&self, request: &Request, count: usize) {
        let peer = self.peer(request);
        if peer.health.is_dead() {
            return;
        }
        let missing = count.saturating_sub(self.pool.idle(request) + peer.spares.count());
        for place in (0..missing).map_while(|_| peer.gate.spare_place()) {
            let (connector, pool) = (self.connector.clone(), self.pool.clone());
            let request = request.clone();
            peer.spares.add(async move {
                if let Ok(connection) = connector.connect(&request, Variation::default()).await {
                    pool.put_back(&request, connection);
                }
                drop(place);
            });
        }
    }

    /// Closes idle connections, so that no host has more than `most` with those in use.
    pub fn keep_connections(&self, most: usize) {
        for (key, peer) in &*lock(&self.peers) {
            self.pool.keep(key, most.saturating_sub(peer.gate.in_flight()));
        }
    }

    /// Sends within the host's bound. What the probe's own load may have caused is tried again.
    async fn send_in_turn(&self, request: &Request, peer: &Peer) -> Outcome {
        let mut permit = peer.gate.enter(request.load).await;
        self.recover(request, peer).await?;
        let mut outcome = self.send_now(request, peer, &permit).await;
        let most_in_flight = permit.most_in_flight();
        let is_suspect = |pushback: &Pushback| match pushback {
            Pushback::Busy(_) => most_in_flight.is_some() || permit.follows_another,
            Pushback::HangUp => most_in_flight.is_some(),
            Pushback::Silence => most_in_flight.is_some() && peer.health.has_answered(),
        };
        let is_worth_it = |pushback: &Pushback| lock(&peer.record).is_worth_a_try(*pushback);
        if let Some(pushback) = Pushback::of(&outcome).filter(is_suspect).filter(is_worth_it) {
            drop(permit);
            permit = peer.gate.enter_alone(request.load).await;
            // Those who were ahead may have ruled load out.
            if is_worth_it(&pushback) {
                outcome = Box::pin(self.send_alone(request, peer, &permit, outcome)).await;
                let helped = Pushback::of(&outcome).is_none();
                lock(&peer.record).note_try(pushback, helped);
                if let Some(most_in_flight) = most_in_flight.filter(|_| helped) {
                    peer.gate.narrow(most_in_flight);
                    self.pool.close(request);
                }
            }
            permit.share();
        }
        let mut response = outcome?;
        if response.status.as_u16() < 400 {
            lock(&peer.record).note_success();
            peer.gate.note_answer();
        }
        response.hold(permit);
        Ok(response)
    }

    async fn send_alone(
        &self,
        request: &Request,
        peer: &Peer,
        permit: &Permit,
        first: Outcome,
    ) -> Outcome {
        self.recover(request, peer).await?;
        if Pushback::of(&first) == Some(Pushback::Silence) {
            // Everyone waits for this, and a host that was only overloaded now answers soon.
            let limit = self.limits().headers_of(request).limit.min(SLOW);
            return timeout(limit, self.send_now(request, peer, permit)).await.unwrap_or(first);
        }
        let own_refusal = |outcome: Outcome, was_alone| {
            outcome.ok().map(|it| it.status).filter(|&status| is_the_hosts_own(status, was_alone))
        };
        let mut refused_before = own_refusal(first, false);
        let mut outcome = self.send_now(request, peer, permit).await;
        let pause = Pushback::of(&outcome).and_then(|again| lock(&peer.record).take_pause(again));
        if let Some(pause) = pause {
            refused_before = own_refusal(outcome, true).or(refused_before);
            sleep(pause).await;
            outcome = self.send_now(request, peer, permit).await;
            if Pushback::of(&outcome).is_none() {
                lock(&peer.record).note_pause_helped();
            }
        }
        let mut response = outcome?;
        response.refused_before = refused_before.filter(|&status| status != response.status);
        Ok(response)
    }

    async fn recover(&self, request: &Request, peer: &Peer) -> Result<(), Failed> {
        let look = |is_last| {
            // They are as likely to be stuck, and they count against a cap on connections.
            self.pool.close(request);
            // A host that is only slow must not be taken for dead.
            let limit = if is_last {
                self.limits().timeout.unwrap_or(SLOW)
            } else {
                self.limits().follow_up
            };
            Box::pin(self.connector.check_health(request, limit))
        };
        peer.health.recover(look).await
    }

    async fn send_now(&self, request: &Request, peer: &Peer, permit: &Permit) -> Outcome {
        loop {
            if self.pool.idle(request) == 0 {
                peer.spares.wait_for_one().await;
            }
            let idle = self.pool.take(request);
            let is_reused = idle.is_some();
            let mut connection = match idle {
                Some(connection) => connection,
                None => match Box::pin(self.open(request, peer)).await {
                    Err((_, fault)) if self.waits_out(&fault) => {
                        // The rest of the probe needs descriptors too.
                        permit
                            .most_in_flight()
                            .inspect(|&most_in_flight| peer.gate.narrow(most_in_flight));
                        self.pool.close_all();
                        sleep(SHORTAGE_PAUSE).await;
                        continue;
                    }
                    opened => opened?,
                },
            };
            let began = Instant::now();
            let exchange = connection.exchange(request, self.redactor());
            match timeout(self.limits().headers_of(request).limit, exchange).await {
                Ok(Ok(head)) => {
                    peer.health.note_answer();
                    *lock(&self.short_since) = None;
                    let (connector, pool) = (self.connector.clone(), self.pool.clone());
                    return Ok(Response::new(head, request, connection, began, connector, pool));
                }
                // The server may close an idle connection at any moment.
                Ok(Err(NetError::Closed { .. } | NetError::ClientCertificate { .. }))
                    if is_reused => {}
                Ok(Err(error)) => {
                    let failed = failed(&connection, error, began.elapsed());
                    if matches!(failed.1.error, NetError::Closed { .. }) {
                        peer.health.note_failure(&failed, false);
                    }
                    return Err(failed);
                }
                Err(_) => return Err(Box::pin(self.silent(request, peer, &connection)).await),
            }
        }
    }

    /// Whether this is a shortage of the probe's own, which may yet pass.
    fn waits_out(&self, fault: &NetFault) -> bool {
        matches!(fault.error, NetError::Exhausted(_))
            && lock(&self.short_since).get_or_insert_with(Instant::now).elapsed() < SHORTAGE_LIMIT
    }

    async fn open(&self, request: &Request, peer: &Peer) -> Result<Connection, Failed> {
        let connector = &self.connector;
        let (opening, mut fault) = match connector.connect(request, Variation::default()).await {
            Ok(connection) => return Ok(connection),
            Err(failed) => failed,
        };
        let closer = match &fault.error {
            NetError::Exhausted(_) => return Err((opening, fault)),
            NetError::Certificate(bad) => connector.look_into_dates(request, bad).await,
            NetError::HandshakeTimeout(_)
            | NetError::Handshake(_)
            | NetError::Closed { during: Phase::Handshake, .. } => {
                let look = Box::pin(connector.look_into_handshake(request, &fault));
                peer.handshakes.get((fault.path.peer, fault.is_timeout()), look).await
            }
            _ => None,
        };
        fault.error = closer.unwrap_or(fault.error);
        let is_costly = fault.is_timeout() || fault.took > COSTLY_FAILURE;
        let is_cut_off = matches!(fault.error, NetError::Tcp(_) | NetError::Closed { .. });
        let failed = (opening, fault);
        if is_costly || is_cut_off {
            peer.health.note_failure(&failed, is_costly);
        }
        Err(failed)
    }

    /// The fault for a request whose response never began.
    async fn silent(&self, request: &Request, peer: &Peer, connection: &Connection) -> Failed {
        let connector = &self.connector;
        let timeout = self.limits().headers_of(request);
        let look = connector.look_into_silence(request, connection.opening.log.path.peer);
        let (mtu, health) =
            join(look, connector.check_health(request, self.limits().follow_up)).await;
        let error = mtu.unwrap_or(NetError::Silent(Silence { timeout, trickles: false }));
        let failed = failed(connection, error, timeout.limit);
        if health == HealthCheck::Silent {
            peer.health.note_failure(&failed, true);
        }
        failed
    }
}

fn failed(connection: &Connection, error: NetError, took: Duration) -> Failed {
    (connection.opening.clone(), connection.opening.fault(error, took))
}
