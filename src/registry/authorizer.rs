//! How one host is answered, once it has sent its challenge.

use std::sync::{Arc, atomic::Ordering};

use super::{challenge::Challenge, token::Token};
use crate::{
    memo::Memo,
    model::{
        Host, Login,
        observation::{Access, AuthScheme, Place, RegistryFault},
    },
};

/// The endpoint, unless it shares its tokens, and the host that challenged.
pub type AuthorizerKey = (Option<String>, Host);

pub struct Authorizer {
    pub challenge: Challenge,
    pub login: Option<Login>,
    pub token: Memo<(), Result<Arc<Token>, Box<RegistryFault>>>,
}

impl Authorizer {
    pub fn new(challenge: Challenge, login: Option<Login>) -> Arc<Self> {
        Arc::new(Self { challenge, login, token: Memo::default() })
    }

    pub fn key(place: &Place) -> AuthorizerKey {
        ((!place.endpoint.shares_tokens).then(|| place.endpoint.to_string()), place.host.clone())
    }

    pub fn current_token(&self) -> Option<Arc<Token>> {
        self.token.values().pop()?.ok()
    }

    pub fn token_service(&self) -> Option<Host> {
        let is_bearer = self.challenge.scheme == AuthScheme::Bearer;
        let realm = self.challenge.realm.as_ref().filter(|_| is_bearer)?;
        Some(Host::of(&realm.parse().ok()?))
    }

    /// Notes that the host took the answer, and says what it was.
    pub fn accepted(&self) -> Access {
        self.current_token().inspect(|token| token.has_worked.store(true, Ordering::Relaxed));
        Access::Answered {
            login: self.login.as_ref().map(Login::name),
            token_service: self.token_service(),
        }
    }
}
