//! One request as the puller makes it: with its redirects, its challenges and its retries.

use std::{sync::Arc, time::Duration};

use http::{HeaderName, HeaderValue, Method, StatusCode, header};
use url::Url;

use super::{
    ChallengeFrom, Session, authorizer::Authorizer, challenge::Challenge, redirect, refusal,
    session::HostResult,
};
use crate::{
    memo::lock,
    model::{
        Cause, Host, Identity, Login, Secret, exponential,
        observation::{
            Access, Detail, Event, NetError, NetFault, Override, Place, ProxyTrouble, Purpose,
            RegistryFault, Role, TrailEntry, Want,
        },
        profile::{Endpoint, TlsSettings},
    },
    net::{Request, Response, SLOW},
};

const MAX_REQUESTS_IN_CHAIN: usize = 10;

/// The end of a chain of redirects.
pub(super) struct Hop {
    pub response: Response,
    pub place: Place,
    authorizer: Option<Arc<Authorizer>>,
}

impl Session<'_> {
    pub(super) fn request(
        &self,
        endpoint: &Endpoint,
        method: Method,
        url: Url,
        headers: &[(String, Secret)],
    ) -> Request {
        let mut request = Request {
            dial_timeout: endpoint.dial_timeout,
            names_port: endpoint.address.host.port().is_some(),
            ..Request::new(method, url, endpoint.tls.clone())
        };
        for (name, value) in headers {
            if let (Ok(name), Ok(value)) =
                (HeaderName::try_from(name), HeaderValue::from_str(value.expose()))
            {
                request.headers.append(name, value);
            }
        }
        request.headers.entry(header::USER_AGENT).or_insert_with(|| self.client.user_agent.clone());
        request
    }

    /// A response with a 2xx status, or why there is none. `is_last`: no other host is left.
    pub(super) async fn send(
        &self,
        place: &Place,
        mut request: Request,
        is_last: bool,
    ) -> HostResult<Hop> {
        if let Some(name) = place.endpoint.unsendable_header() {
            // A whole header line may have been written as its name.
            let name = name.split([':', ' ']).next().unwrap_or(name);
            let name = self.redactor().quote(name);
            return Err(place.fault(Cause::HostsInvalid, Detail::BadHeader(name), Duration::ZERO));
        }
        if place.role == Role::Endpoint {
            self.ping(place).await?;
        }
        let rules = self.rules();
        let (mut previous, mut transient) = (None::<(Method, Url, StatusCode)>, None);
        for made in 1.. {
            let may_retry = made < rules.max_requests;
            let mut hop = match self.follow(place, request.clone()).await {
                Err(fault)
                    if may_retry
                        && is_last
                        && fault.net().is_some_and(|net| {
                            matches!(net.error, NetError::Closed { reset: false, .. })
                        })
                        && rules.retries_transport_errors =>
                {
                    transient = Some(fault);
                    continue;
                }
                outcome => outcome?,
            };
            let (status, last) = (hop.response.status, hop.response.request());
            let this = (last.method.clone(), last.url.clone(), status);
            let repeated = previous
                .as_ref()
                .is_some_and(|(method, url, _)| (method, url) == (&this.0, &this.1));
            let same_status = previous.replace(this).is_some_and(|(_, _, before)| before == status);
            if status.is_success() || status == StatusCode::NOT_FOUND {
                self.note_access(&hop);
            }
            match status.as_u16() {
                200..=299 => {
                    self.survive(transient.map(|fault| *fault));
                    return Ok(hop);
                }
                401 if may_retry
                    && self.heeds_challenge(&hop)
                    && self.take_challenge(
                        &hop.place,
                        &hop.response,
                        hop.authorizer.as_ref(),
                        repeated,
                    ) =>
                {
                    drop(hop.response.skim().await);
                }
                401 => {
                    return Err(self
                        .denial(&hop.place, hop.response, hop.authorizer.as_deref())
                        .await);
                }
                405 if may_retry
                    && request.method == Method::HEAD
                    && request.url.path().contains("/manifests/") =>
                {
                    hop.response.skim().await;
                    request.method = Method::GET;
                }
                code => {
                    let fault = refusal::fault(&hop.place, hop.response, self.redactor()).await;
                    let tries_get =
                        page_says_more(&fault) || (rules.falls_back_to_get && code != 429);
                    if may_retry && request.method == Method::HEAD && tries_get {
                        request.method = Method::GET;
                        continue;
                    }
                    let is_transient = matches!(code, 500 | 503 | 504)
                        && is_last
                        && !same_status
                        && rules.retries_server_errors;
                    let is_blob_error = code >= 500 && place.want.is_layer_stage();
                    let is_retried = is_transient
                        || (is_blob_error && rules.retries_blobs)
                        || rules.retried_statuses.contains(&code);
                    if !(may_retry && is_retried && self.pause_after(&fault, made).await) {
                        return Err(fault);
                    }
                    transient = Some(fault);
                }
            }
        }
        unreachable!("the last request is never retried")
    }

    /// A puller that goes by the ping takes a later challenge only for a scope that its token
    /// lacks.
    fn heeds_challenge(&self, hop: &Hop) -> bool {
        let lacks_scope = || {
            Challenge::of(&hop.response.headers).is_some_and(|it| it.error == "insufficient_scope")
        };
        self.rules().challenge_from == ChallengeFrom::AnyRequest
            || (self.rules().renews_rejected_token && hop.authorizer.is_some() && lacks_scope())
    }

    /// Waits as the puller would before its next request. False if that is too long for a probe.
    async fn pause_after(&self, fault: &RegistryFault, requests: usize) -> bool {
        let Some(first) = self.rules().first_retry_pause else { return true };
        let header = fault.refusal().and_then(|refusal| refusal.header("retry-after"));
        let asked = header.and_then(|seconds| seconds.as_str().parse().ok());
        let doublings = u32::try_from(requests - 1).unwrap_or(u32::MAX);
        let pause = asked.map_or(exponential(first, Duration::MAX, doublings), Duration::from_secs);
        let is_bearable = pause <= self.client.http.limits().follow_up;
        if is_bearable {
            tokio::time::sleep(pause).await;
        }
        is_bearable
    }

    fn note_access(&self, hop: &Hop) {
        let has_header = hop.response.request().headers.contains_key(header::AUTHORIZATION);
        if hop.authorizer.is_some() || hop.place.want.blob().is_none() {
            let access = match &hop.authorizer {
                Some(authorizer) => authorizer.accepted(),
                None if has_header => Access::ConfiguredHeader,
                None => Access::NotChallenged,
            };
            let took = std::mem::take(&mut *lock(&self.token_time));
            self.trace.add(TrailEntry::at(&hop.place.host, Event::Admitted(access), took));
        }
    }

    /// Follows redirects. Every target gets the first host's TLS settings.
    pub(super) async fn follow(&self, first: &Place, original: Request) -> HostResult<Hop> {
        let (mut place, mut request, mut visited) = (first.clone(), original.clone(), Vec::new());
        let is_for_token = matches!(first.role, Role::TokenService { .. });
        loop {
            let authorizer = self.authorizer(&place).filter(|_| !is_for_token);
            let mut outgoing = request.clone();
            if let Some(authorizer) = &authorizer {
                place.login = authorizer.login.as_ref().map(Login::name);
                let began = std::time::Instant::now();
                let value = self.authorize(&place, authorizer).await?;
                *lock(&self.token_time) += began.elapsed();
                set_authorization(&mut outgoing, &place.endpoint, value.expose());
                if place.role == Role::Endpoint && place.want == Want::Resolve {
                    self.prepare(&place.endpoint);
                }
                // Go makes each redirected request from the first one's headers.
                if visited.is_empty() {
                    request.headers.clone_from(&outgoing.headers);
                }
            }
            if matches!((&place.role, &place.want), (Role::Redirect { .. }, Want::Config(_))) {
                self.prepare_blob_store(&place.endpoint, &outgoing);
            }
            let mut response = self.send_once(&place, outgoing).await?;
            self.survive(refusal::earlier(&place, &response, self.redactor()));
            if response.longest_wait >= SLOW {
                let cause = place.pick(Cause::ManifestStalled, Cause::LayerStalled);
                self.survive([*place.fault(cause, Detail::Slow, response.longest_wait)]);
            }
            let (status, took) = (response.status.as_u16(), response.took());
            let location = response
                .header(header::LOCATION)
                .filter(|_| matches!(status, 301..=303 | 307 | 308));
            let rules = self.rules();
            let next =
                location.and_then(|to| redirect::next(&request, &original.url, to, status, rules));
            let Some(next) = next else { return Ok(Hop { response, place, authorizer }) };
            response.skim().await;
            redirect::hide_signature(&next.url, &original.url, self.redactor());

            visited.push(place.host.clone());
            if visited.len() >= MAX_REQUESTS_IN_CHAIN {
                return Err(place.fault(
                    place.pick(Cause::RedirectLoop, Cause::LayerServerError),
                    Detail::Redirects(visited),
                    took,
                ));
            }
            let (from, to) = (place.host.clone(), Host::of(&next.url));
            let is_downgrade = (request.url.scheme(), next.url.scheme()) == ("https", "http");
            if from != to || is_downgrade {
                let stage = place.pick(Cause::RedirectLoop, Cause::LayerServerError).stage();
                let event = Event::Redirected {
                    stage,
                    status,
                    to: to.clone(),
                    to_plain_http: is_downgrade,
                };
                self.trace.add(TrailEntry::at(&from, event, took));
                place = Place { host: to, ..place };
                if !is_for_token {
                    (place.role, place.login) = (Role::Redirect { from }, None);
                }
            }
            request = next;
        }
    }

    async fn send_once(&self, place: &Place, mut request: Request) -> HostResult<Response> {
        match self.overrides.0.get(&place.host) {
            Some(Override::Fails(cause, said)) => {
                return Err(place.fault(*cause, Detail::Daemon(said.clone()), Duration::ZERO));
            }
            Some(Override::Unverified { .. }) => {
                request.tls = Arc::new(TlsSettings::unverified());
                if matches!(place.role, Role::Redirect { .. }) {
                    request.url.set_query(None);
                    request.headers.remove(header::REFERER);
                }
                place
                    .endpoint
                    .headers
                    .iter()
                    .for_each(|(name, _)| drop(request.headers.remove(name.to_lowercase())));
            }
            None => redirect::use_login_in_url(&mut request, self.redactor()),
        }
        if self.client.logins_need_tls && request.url.scheme() == "http" {
            self.leave_out_logins(&place.endpoint, &mut request);
        }
        self.send_within_limits(place, request).await
    }

    pub(super) async fn send_to_host(
        &self,
        place: &Place,
        mut request: Request,
    ) -> HostResult<Response> {
        request.load = self.load(place);
        let (client, purpose) = (&self.client.http, Purpose::of(place));
        let may_fall_back = place.endpoint.falls_back_to_http && request.url.scheme() == "https";
        if !(may_fall_back && lock(&self.client.plain_hosts).contains(&place.host)) {
            match client.send(&request, &purpose, &self.trace).await {
                Err(fault) if may_fall_back && self.drops_to_http(&fault, place) => {
                    lock(&self.client.plain_hosts).insert(place.host.clone())
                }
                outcome => return outcome.map_err(|fault| place.net_fault(fault)),
            };
        }
        let written_port = if place.role == Role::Endpoint {
            place.endpoint.address.host.port()
        } else {
            request.url.port()
        };
        let _ = (request.url.set_scheme("http"), request.url.set_port(written_port));
        client.send(&request, &purpose, &self.trace).await.map_err(|fault| place.net_fault(fault))
    }

    /// An anonymous token is no login, and the body of a request for a token holds the password.
    fn leave_out_logins(&self, endpoint: &Endpoint, request: &mut Request) {
        for (name, _) in &endpoint.headers {
            request.headers.remove(name.to_lowercase());
        }
        if self.identity != Identity::Anonymous {
            request.headers.remove(header::AUTHORIZATION);
            request.body.clear();
        }
    }

    fn drops_to_http(&self, fault: &NetFault, place: &Place) -> bool {
        if self.rules().any_failure_falls_back {
            let is_first_request = !lock(&self.log).hosts.iter().any(|host| host.cause.is_none());
            return place.role == Role::Endpoint && is_first_request && !fault.is_probe_limit();
        }
        let is_closed_port = matches!(fault.cause(), Some(Cause::Refused | Cause::ConnectTimeout))
            && !fault.is_proxy_report()
            && place.endpoint.address.host.port().or(place.host.port()).is_none()
            && self.rules().closed_port_falls_back;
        is_closed_port
            || matches!(
                fault.error,
                NetError::PlainHttp
                    | NetError::HandshakeTimeout(_)
                    | NetError::LargeClientHello { hangs: true, .. }
            )
    }
}

/// Whether a proxy tells the rest only in its error page, which a HEAD does not get.
fn page_says_more(fault: &RegistryFault) -> bool {
    use ProxyTrouble::{Handshake, NoSuchName};
    fault.net().is_some_and(|net| {
        matches!(net.error, NetError::ProxyReport { trouble: Handshake | NoSuchName, .. })
    })
}

/// Go replaces only a header that is spelt `Authorization`, so one that is configured in another
/// case is sent as well.
pub(super) fn set_authorization(request: &mut Request, endpoint: &Endpoint, value: &str) {
    let Ok(value) = HeaderValue::from_str(value) else { return };
    if request.headers.insert(header::AUTHORIZATION, value).is_none() {
        return;
    }
    for (name, value) in &endpoint.headers {
        if name != "Authorization"
            && name.eq_ignore_ascii_case("authorization")
            && let Ok(value) = HeaderValue::from_str(value.expose())
        {
            request.headers.append(header::AUTHORIZATION, value);
        }
    }
}
