//! Answering a host's challenge.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use http::{HeaderValue, Method, header};
use url::{Url, form_urlencoded};

use super::{
    ChallengeFrom, RuntimeLogin, Session,
    authorizer::Authorizer,
    challenge::{Challenge, pull_scope},
    redirect::names_port,
    refusal,
    refusal_cause::refused_identity,
    refused_logins::Turn,
    send::{Hop, set_authorization},
    session::HostResult,
    token::Token,
};
use crate::{
    memo::lock,
    model::{
        Cause, Host, Identity, Login, LoginName, LoginSource, Secret,
        observation::{AuthScheme, BadToken, Denial, Detail, Place, RegistryFault, Role},
        profile::Scheme,
    },
    net::{Request, Response},
};

const MAX_REPLY: usize = 1 << 20;

/// The name that containerd looks a login up by: an endpoint's as it was written.
fn login_host(place: &Place) -> &Host {
    if place.role == Role::Endpoint { &place.endpoint.address.host } else { &place.host }
}

impl Session<'_> {
    pub(super) fn authorizer(&self, place: &Place) -> Option<Arc<Authorizer>> {
        lock(&self.authorizers).get(&Authorizer::key(place)).cloned()
    }

    /// The value for `Authorization`.
    pub(super) async fn authorize(
        &self,
        place: &Place,
        authorizer: &Authorizer,
    ) -> HostResult<Secret> {
        if let (AuthScheme::Basic, Some(login)) = (authorizer.challenge.scheme, &authorizer.login) {
            return Ok(format!("Basic {}", login.encoded().expose()).into());
        }
        if self.rules().renews_expired_token {
            authorizer
                .token
                .forget_if(&(), |token| token.as_ref().is_ok_and(|token| token.has_expired()));
        }
        let token = authorizer.token.get((), Box::pin(self.fetch_token(place, authorizer))).await?;
        Ok(format!("Bearer {}", token.value.expose()).into())
    }

    /// Takes in a 401, and says whether the request is worth making again.
    /// `used` answered for it, and `repeated` is true if the same request was refused just before.
    pub(super) fn take_challenge(
        &self,
        place: &Place,
        response: &Response,
        used: Option<&Arc<Authorizer>>,
        repeated: bool,
    ) -> bool {
        let Some(challenge) =
            Challenge::of(&response.headers).filter(|_| place.role != Role::Foreign)
        else {
            return false;
        };
        if self.has_undecodable_login(place) {
            return false;
        }
        self.note_challenge(place, false);
        let login = self.login_for(place);
        if let Some(login) = &login {
            lock(&self.log).login_used.get_or_insert_with(|| login.name());
        }
        let key = Authorizer::key(place);
        let mut authorizers = lock(&self.authorizers);
        if challenge.scheme == AuthScheme::Basic {
            let is_complete = login.as_ref().is_some_and(|login| !login.username.is_empty());
            authorizers.extend(is_complete.then(|| (key, Authorizer::new(challenge, login))));
            return is_complete;
        }
        if !challenge.error.is_empty() && repeated {
            authorizers.remove(&key);
            return false;
        }
        let is_current = used
            .zip(authorizers.get(&key))
            .is_some_and(|(used, current)| Arc::ptr_eq(used, current));
        if !challenge.error.is_empty() && is_current && self.rules().renews_rejected_token {
            authorizers.remove(&key);
        }
        authorizers.entry(key).or_insert_with(|| {
            let is_plain = challenge.error.is_empty()
                && challenge.scope == Some(pull_scope(&place.endpoint.repository(self.reference)));
            if is_plain && place.role == Role::Endpoint {
                lock(&self.client.challenges).insert(
                    place.endpoint.to_string(),
                    (challenge.clone(), response.opening.clone()),
                );
            }
            let prefetched = lock(&self.prefetched)
                .take()
                .filter(|prefetched| login.is_none() && prefetched.challenge == challenge);
            prefetched.unwrap_or_else(|| Authorizer::new(challenge, login))
        });
        true
    }

    /// Fetches the anonymous token that this host is likely to ask for, going by another image's
    /// challenge. The first request still goes without it, as containerd's does.
    pub(super) async fn prefetch_token(&self, place: &Place) {
        let known = lock(&self.client.challenges).get(&place.endpoint.to_string()).cloned();
        let Some((challenge, opening)) =
            known.filter(|_| self.login_for(place).is_none() && self.authorizer(place).is_none())
        else {
            return;
        };
        let scope = Some(pull_scope(&place.endpoint.repository(self.reference)));
        let authorizer = Authorizer::new(Challenge { scope, ..challenge }, None);
        *lock(&self.prefetched) = Some(authorizer.clone());
        self.trace.add_connection(&opening);
        let _ = self.authorize(place, &authorizer).await;
    }

    fn note_challenge(&self, place: &Place, token_grants_pull: bool) {
        *lock(&self.log).challenged.entry(place.endpoint.host()).or_default() |= token_grants_pull;
    }

    fn runtime_login(&self, place: &Place) -> Option<&RuntimeLogin> {
        let login = self.rules().logins.get(&login_host(place).to_string());
        login.filter(|_| self.identity == Identity::Runtime)
    }

    fn has_undecodable_login(&self, place: &Place) -> bool {
        matches!(self.runtime_login(place), Some(RuntimeLogin::Undecodable))
    }

    pub(super) fn login_for(&self, place: &Place) -> Option<Login> {
        let endpoint = &place.endpoint;
        let login = match (&self.identity, self.runtime_login(place)) {
            (Identity::Anonymous, _) => return None,
            (Identity::Kubelet(login), _)
                if endpoint.takes_kubelets_login && !login.secret.is_empty() =>
            {
                login
            }
            (_, Some(RuntimeLogin::Usable(login))) => login,
            _ => endpoint.own_login.as_ref()?,
        };
        (!login.secret.is_empty()).then(|| {
            login.hide_in(self.redactor());
            login.clone()
        })
    }

    /// The login in the host's `header` table, if it has one. The probe cannot name its user.
    fn header_login(&self, place: &Place) -> Option<LoginName> {
        let is_left_out = self.overrides.skips_verifying()
            || self.client.logins_need_tls && place.endpoint.address.scheme == Scheme::Http;
        let has_header = place.role == Role::Endpoint
            && has_authorization(&place.endpoint.headers)
            && !is_left_out;
        has_header.then(|| LoginName::token_in(LoginSource::HostsHeader(self.rules().headers_file)))
    }

    async fn fetch_token(&self, asker: &Place, authorizer: &Authorizer) -> HostResult<Arc<Token>> {
        let mut place = Place {
            role: Role::TokenService { of: asker.host.clone() },
            login: authorizer.login.as_ref().map(Login::name).or_else(|| self.header_login(asker)),
            ..asker.clone()
        };
        let no_token = |place: &Place, why, kind: &str| {
            place.fault(
                Cause::TokenService,
                Detail::NoToken { why, content_type: self.redactor().quote(kind) },
                Duration::ZERO,
            )
        };
        let realm = authorizer.challenge.realm.as_ref().and_then(|realm| realm.parse::<Url>().ok());
        let realm = realm.filter(|realm| matches!(realm.scheme(), "http" | "https"));
        let realm = realm.ok_or_else(|| no_token(&place, BadToken::RealmNotHttp, ""))?;
        place.host = Host::of(&realm);
        let scopes = authorizer.challenge.scopes(&place.endpoint.repository(self.reference));
        let tls = if place.lacks_own_tls() { Arc::default() } else { place.endpoint.tls.clone() };
        let request = Request {
            tls,
            is_for_login: true,
            names_port: authorizer.challenge.realm.as_deref().and_then(names_port) == Some(true),
            ..self.request(&place.endpoint, Method::GET, realm, &place.endpoint.token_headers)
        };

        let (mut hop, from_post) = self.ask_for_token(&place, request, authorizer, &scopes).await?;
        let body =
            hop.response.read_up_to(MAX_REPLY).await.map_err(|fault| hop.place.net_fault(fault))?;
        let parsed = if body.len() > MAX_REPLY {
            Err(BadToken::TooLarge)
        } else {
            Token::parse(&body, from_post)
        };
        let token = parsed.map_err(|why| {
            no_token(&hop.place, why, hop.response.header(header::CONTENT_TYPE).unwrap_or_default())
        })?;
        self.redactor().hide(token.value.expose());
        self.note_challenge(
            asker,
            token.grants_pull(&asker.endpoint.repository(self.reference)) == Some(true),
        );
        Ok(Arc::new(token))
    }

    /// The token service's good answer, and whether it was to a POST.
    async fn ask_for_token(
        &self,
        place: &Place,
        request: Request,
        authorizer: &Authorizer,
        scopes: &[String],
    ) -> HostResult<(Hop, bool)> {
        let by_get = get(request.clone(), place, authorizer, scopes);
        let turn = match by_get.headers.get(header::AUTHORIZATION) {
            Some(login) => Some(self.login_turn(place, login.as_bytes()).await?),
            None => None,
        };
        let service = &authorizer.challenge.service;
        let login = authorizer.login.as_ref();
        let posts = self.rules().posts_passwords || login.is_some_and(|it| it.username.is_empty());
        let client_id = posts.then_some(self.rules().token_client_id);
        let by_post =
            |login, scopes| Some(post(request.clone(), client_id?, login, service, scopes));
        let ask = async {
            if let Some(login) = login
                && let Some(request) = by_post(login, scopes)
            {
                let hop = self.follow(place, request).await?;
                let falls_back = match hop.response.status.as_u16() {
                    400 | 401 | 404 => true,
                    405 => !login.username.is_empty(),
                    _ => false,
                };
                if !falls_back {
                    return Ok((hop, true));
                }
            }
            Ok((self.follow(place, by_get).await?, false))
        };
        let (hop, from_post) = match ask.await {
            Ok(answer) => answer,
            Err(fault) => {
                turn.into_iter().for_each(Turn::unanswered);
                return Err(fault);
            }
        };
        // A rehearsal may have left the login out.
        let sent = hop.response.request();
        let had_login = sent.headers.contains_key(header::AUTHORIZATION) || !sent.body.is_empty();
        let turn = turn.filter(|_| had_login);
        if hop.response.status.as_u16() < 400 {
            turn.into_iter().for_each(Turn::accepted);
            return Ok((hop, from_post));
        }
        let fault = refusal::fault(&hop.place, hop.response, self.redactor()).await;
        let refusal = fault.refusal().filter(|refusal| refusal.is_of_login());
        if let Some((turn, refusal)) = turn.zip(refusal) {
            // Only a POST can carry an identity token.
            let token = login.filter(|login| login.username.is_empty());
            let alone = token.and_then(|token| by_post(token, &[]));
            let alone = alone.unwrap_or_else(|| get(request.clone(), place, authorizer, &[]));
            let times = if login.and(client_id).is_some() && !from_post { 2 } else { 1 };
            turn.refused(Some(refusal.clone()), times, self.test_login(place, alone)).await;
        }
        Err(fault)
    }

    /// The fault for a 401 that stands.
    pub(super) async fn denial(
        &self,
        place: &Place,
        mut response: Response,
        used: Option<&Authorizer>,
    ) -> Box<RegistryFault> {
        let challenge = Challenge::of(&response.headers);
        if challenge.is_none() && place.role != Role::Endpoint {
            return refusal::fault(place, response, self.redactor()).await;
        }
        let (took, repository) = (response.took(), place.endpoint.repository(self.reference));
        let token = used.and_then(Authorizer::current_token);
        let granted = token.as_ref().and_then(|token| token.granted());
        let error = challenge.as_ref().map_or("", |challenge| &challenge.error);
        let token_had_worked =
            token.as_ref().is_some_and(|token| token.has_worked.load(Ordering::Relaxed));
        let mut place = place.clone();
        // One in the host's `header` table is a login too, though the probe cannot name its user.
        if used.is_none() && response.request().headers.contains_key(header::AUTHORIZATION) {
            place.login =
                Some(LoginName::token_in(LoginSource::HostsHeader(self.rules().headers_file)));
        }
        // The host has refused that header, and the token that followed was an anonymous one.
        let passed_header_over = token.is_some()
            && place.login.is_none()
            && !has_authorization(&place.endpoint.token_headers);
        if place.login.is_none() {
            place.login = self.header_login(&place);
        }
        let login_is_undecodable = challenge.is_some() && self.has_undecodable_login(&place);
        let cause = if login_is_undecodable {
            Cause::BadCredentials
        } else if token.is_none() {
            refused_identity(&place)
        } else {
            let grants_pull = token.as_ref().and_then(|token| token.grants_pull(&repository));
            match refused_token(error, token_had_worked, grants_pull, place.login.is_some()) {
                Cause::InsufficientScope if passed_header_over && place.login.is_some() => {
                    Cause::BadCredentials
                }
                cause => cause,
            }
        };
        let quoted = |all: Vec<String>| {
            all.iter().take(16).map(|scope| self.redactor().quote(scope)).collect()
        };
        let is_unannounced = self.rules().challenge_from != ChallengeFrom::AnyRequest
            && challenge.is_some()
            && !lock(&self.log).challenged.contains_key(&place.endpoint.host());
        let denial = Denial {
            is_unannounced,
            error: self.redactor().quote(error),
            asked: used
                .filter(|_| token.is_some())
                .map(|used| quoted(used.challenge.scopes(&repository)))
                .unwrap_or_default(),
            granted: granted.map(quoted),
            token_service: used.and_then(Authorizer::token_service),
            token_had_worked,
            login_is_undecodable,
            refusal: refusal::read(&mut response, self.redactor()).await,
            scheme: challenge.map(|challenge| challenge.scheme),
        };
        place.fault(cause, Detail::Denied(denial), took)
    }
}

fn has_authorization(headers: &[(String, Secret)]) -> bool {
    headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
}

/// The cause when a registry answers 401 to a token. `error` is the one in its challenge, and
/// `grants_pull` is None for a token that cannot be read.
fn refused_token(
    error: &str,
    had_worked: bool,
    grants_pull: Option<bool>,
    has_login: bool,
) -> Cause {
    match grants_pull {
        _ if error == "insufficient_scope" => Cause::InsufficientScope,
        _ if had_worked => Cause::TokenService,
        Some(false) => Cause::InsufficientScope,
        Some(true) => Cause::TokenService,
        None if error == "invalid_token" => Cause::TokenService,
        None if has_login => Cause::InsufficientScope,
        None => Cause::NoCredentials,
    }
}

fn post(
    mut request: Request,
    client_id: &str,
    login: &Login,
    service: &str,
    scopes: &[String],
) -> Request {
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.extend_pairs([
        ("client_id", client_id),
        ("service", service),
        ("scope", &scopes.join(" ")),
    ]);
    match &*login.username {
        "" => form.extend_pairs([
            ("grant_type", "refresh_token"),
            ("refresh_token", login.secret.expose()),
        ]),
        name => form.extend_pairs([
            ("grant_type", "password"),
            ("username", name),
            ("password", login.secret.expose()),
        ]),
    };
    request.headers.insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/x-www-form-urlencoded; charset=utf-8"),
    );
    Request { method: Method::POST, body: form.finish().into(), ..request }
}

fn get(mut request: Request, place: &Place, authorizer: &Authorizer, scopes: &[String]) -> Request {
    let service = &*authorizer.challenge.service;
    let scopes = scopes.iter().map(|scope| ("scope", scope.as_str()));
    request
        .url
        .query_pairs_mut()
        .extend_pairs(scopes.chain((!service.is_empty()).then_some(("service", service))));
    if let Some(login) = &authorizer.login {
        let value = format!("Basic {}", login.encoded().expose());
        set_authorization(&mut request, &place.endpoint, &value);
    }
    request
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_token_is_blamed_on_its_scope_or_on_its_issuer() {
        for (error, had_worked, grants_pull, has_login, cause) in [
            ("insufficient_scope", true, Some(true), true, Cause::InsufficientScope),
            ("", true, Some(false), true, Cause::TokenService),
            ("", false, Some(false), false, Cause::InsufficientScope),
            ("", false, Some(true), false, Cause::TokenService),
            ("invalid_token", false, None, true, Cause::TokenService),
            ("", false, None, true, Cause::InsufficientScope),
            ("", false, None, false, Cause::NoCredentials),
        ] {
            assert_eq!(refused_token(error, had_worked, grants_pull, has_login), cause);
        }
    }
}
