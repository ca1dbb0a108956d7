//! Keeping each request within the run's limits on refused logins and on pull quota.

use std::time::Duration;

use http::{HeaderValue, Method, StatusCode, header};
use tokio::time::timeout;

use super::{
    Session,
    challenge::Challenge,
    refusal,
    refusal_cause::refusal_cause,
    refused_logins::{LoginTest, Turn},
    session::HostResult,
};
use crate::{
    memo::lock,
    model::{
        Cause, Host, LoginName, LoginSource,
        observation::{AuthScheme, Detail, Place, ProbeLimit, Role, Want},
    },
    net::{Request, Response},
};

impl Session<'_> {
    /// One request to a registry, or to a host that it redirects to.
    pub(super) async fn send_within_limits(
        &self,
        place: &Place,
        request: Request,
    ) -> HostResult<Response> {
        let quotas = &self.client.limits.quotas;
        let account = || {
            let login = place.login.as_ref().and_then(|_| self.login_for(place));
            (place.host.clone(), login.map(|login| login.username))
        };
        let pull = if is_pull(place, &request) {
            let spared = |left| {
                let detail = Detail::Limit(ProbeLimit::Quota { left });
                place.fault(Cause::QuotaSpared, detail, Duration::ZERO)
            };
            let is_child = matches!(place.want, Want::Manifest { is_child: true, .. });
            let pull = quotas.start_pull(account(), &self.reference.registry, is_child).await;
            Some(pull.map_err(spared)?)
        } else {
            None
        };
        let response = match login_in(place, &request) {
            Some(login) => Box::pin(self.send_login(place, request, &login)).await?,
            None => self.transmit(place, request).await?,
        };
        if place.role == Role::Endpoint && response.status != StatusCode::UNAUTHORIZED {
            quotas.note(account(), &response);
        }
        if let Some(pull) = pull {
            pull.end(&response);
        }
        Ok(response)
    }

    async fn send_login(
        &self,
        place: &Place,
        mut request: Request,
        login: &HeaderValue,
    ) -> HostResult<Response> {
        let turn = match self.login_turn(place, login.as_bytes()).await {
            Ok(turn) => turn,
            // A configured header that is refused only brings the challenge for the other login.
            Err(_) if place.login.is_none() && self.login_for(place).is_some() => {
                request.headers.remove(header::AUTHORIZATION);
                return self.transmit(place, request).await;
            }
            Err(withheld) => return Err(withheld),
        };
        let response = match self.transmit(place, request.clone()).await {
            Ok(response) => response,
            Err(fault) => {
                turn.unanswered();
                return Err(fault);
            }
        };
        let wants_token =
            Challenge::of(&response.headers).is_some_and(|it| it.scheme == AuthScheme::Bearer);
        let is_refused = match response.status.as_u16() {
            200..=399 | 404 => {
                turn.accepted();
                return Ok(response);
            }
            401 => !wants_token,
            403 => place.want == Want::Resolve,
            _ => false,
        };
        if is_refused {
            let refusal = refusal::without_body(&response, self.redactor());
            turn.refused(Some(refusal), 1, self.test_at_registry(place, request)).await;
        }
        Ok(response)
    }

    /// Waits until this login may be sent to the place's host.
    pub(super) async fn login_turn(&self, place: &Place, login: &[u8]) -> HostResult<Turn> {
        let repository = place.endpoint.repository(self.reference);
        let turn = self.client.limits.logins.turn(&place.host, login, &repository).await;
        turn.map_err(|withheld| {
            lock(&self.withheld).get_or_insert_with(|| (place.host.clone(), login.to_vec()));
            let mut place = place.clone();
            place.login.get_or_insert(LoginName::token_in(LoginSource::HostsHeader(
                self.rules().headers_file,
            )));
            let forbidden = withheld
                .refusal
                .as_ref()
                .filter(|refusal| withheld.is_sure && refusal.status != StatusCode::UNAUTHORIZED);
            let cause = forbidden.map_or(Cause::BadCredentials, |it| refusal_cause(&place, it));
            place.fault(cause, Detail::LoginWithheld(withheld), Duration::ZERO)
        })
    }

    /// A proxy's login is often a person's or a service's own account, which locks too.
    async fn transmit(&self, place: &Place, request: Request) -> HostResult<Response> {
        let proxy = self.client.http.proxy_for(&request.url);
        let Some((proxy, login)) = proxy.and_then(|it| Some((&it.host, it.encoded_login()?)))
        else {
            return self.send_to_host(place, request).await;
        };
        let login = login.expose().as_bytes();
        let turn = self.client.limits.logins.turn(proxy, login, &place.host.to_string()).await;
        let turn = turn.map_err(|withheld| {
            lock(&self.withheld).get_or_insert_with(|| (proxy.clone(), login.to_vec()));
            let place = Place { host: proxy.clone(), ..place.clone() };
            place.fault(Cause::ProxyAuth, Detail::LoginWithheld(withheld), Duration::ZERO)
        })?;
        let sent = self.send_to_host(place, request).await;
        let is_refused = match &sent {
            Ok(response) => response.status == StatusCode::PROXY_AUTHENTICATION_REQUIRED,
            Err(fault) => fault.cause == Cause::ProxyAuth,
        };
        if is_refused {
            // Some proxies ask for another login where one may not reach a host.
            turn.refused(None, 1, async { LoginTest::Unclear }).await;
        } else if sent.is_ok() {
            turn.accepted();
        } else {
            turn.unanswered();
        }
        sent
    }

    /// Whether the runtime may be asked to do as this session did. It would send a withheld login.
    pub fn runtime_may_follow(&self) -> bool {
        let logins = &self.client.limits.logins;
        lock(&self.withheld)
            .as_ref()
            .is_none_or(|(host, login)| logins.let_runtime_try(host, login))
    }

    /// The API's root names no repository. It proves nothing if strangers may see it too.
    async fn test_at_registry(&self, place: &Place, mut request: Request) -> LoginTest {
        let root = place.endpoint.url("");
        let is_endpoint = Host::of(&root) == Host::of(&request.url);
        request.url.set_path(&format!("{}/", if is_endpoint { root.path() } else { "/v2" }));
        request.url.set_query(None);
        request.method = Method::GET;
        request.headers.remove(header::RANGE);
        let mut anonymous = request.clone();
        anonymous.headers.remove(header::AUTHORIZATION);
        match self.ask_briefly(place, anonymous).await {
            Some(mut response) if response.status == StatusCode::UNAUTHORIZED => {
                response.skim().await;
                self.test_login(place, request).await
            }
            _ => LoginTest::Unclear,
        }
    }

    /// `request` has the login, and names no repository.
    pub(super) async fn test_login(&self, place: &Place, request: Request) -> LoginTest {
        let Some(mut response) = self.ask_briefly(place, request).await else {
            return LoginTest::Unclear;
        };
        let refusal = refusal::read(&mut response, self.redactor()).await;
        match response.status.as_u16() {
            200..300 => LoginTest::Accepted,
            _ if refusal.is_of_login() => LoginTest::Refused(Box::new(refusal)),
            _ => LoginTest::Unclear,
        }
    }

    async fn ask_briefly(&self, place: &Place, request: Request) -> Option<Response> {
        // Some servers answer a wrong password slowly on purpose.
        let limit = self.client.http.limits().follow_up * 3;
        timeout(limit, Box::pin(self.transmit(place, request))).await.ok()?.ok()
    }
}

fn is_pull(place: &Place, request: &Request) -> bool {
    let kind = request.url.path().rsplit('/').nth(1);
    place.role == Role::Endpoint && request.method == Method::GET && kind == Some("manifests")
}

/// A password or a configured header, and not a token that was just issued. A token service's
/// requests are counted by the session's `fetch_token`, which makes two for one try.
fn login_in(place: &Place, request: &Request) -> Option<HeaderValue> {
    let value = request.headers.get(header::AUTHORIZATION)?;
    let is_configured = place.endpoint.headers.iter().any(|(_, own)| own.expose() == value);
    let is_login = is_configured || value.as_bytes().starts_with(b"Basic ");
    (is_login && !matches!(place.role, Role::TokenService { .. })).then(|| value.clone())
}
