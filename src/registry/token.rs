//! A token service's reply, and what a readable token grants.

use std::{
    sync::atomic::AtomicBool,
    time::{Duration, Instant},
};

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::go_time::GoTime;
use crate::model::{Secret, observation::BadToken};

pub struct Token {
    pub value: Secret,
    expires: Option<Instant>,
    pub has_worked: AtomicBool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    token: Secret,
    access_token: Secret,
    expires_in: Option<i64>,
    issued_at: Option<GoTime>,
    refresh_token: Secret,
}

impl Token {
    /// As strict as Go's decoder, and like it content with the first JSON value.
    pub fn parse(body: &[u8], from_post: bool) -> Result<Self, BadToken> {
        let mut values = serde_json::Deserializer::from_slice(body).into_iter::<Map<_, _>>();
        let fields = values.next().and_then(Result::ok).ok_or(BadToken::NotAnObject)?;
        // Go matches names in any case.
        let fields = fields.into_iter().map(|(name, value)| (name.to_lowercase(), value));
        let reply = Reply::deserialize(Value::Object(fields.collect()))
            .map_err(|_| BadToken::WrongField)?;
        let value = if from_post || !reply.access_token.is_empty() {
            reply.access_token
        } else {
            reply.token
        };
        if value.is_empty() {
            return Err(if from_post { BadToken::NoAccessToken } else { BadToken::Missing });
        }
        if http::HeaderValue::from_str(value.expose()).is_err() {
            return Err(BadToken::ControlCharacter);
        }
        let lifetime = reply
            .expires_in
            .and_then(|seconds| u64::try_from(seconds).ok())
            .filter(|&seconds| seconds > 0);
        let expires =
            lifetime.and_then(|seconds| Instant::now().checked_add(Duration::from_secs(seconds)));
        Ok(Self { value, expires, has_worked: AtomicBool::new(false) })
    }

    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|at| at <= Instant::now())
    }

    /// None for a token that cannot be read.
    pub fn grants_pull(&self, repository: &str) -> Option<bool> {
        let (scopes, prefix) = (self.granted()?, format!("repository:{repository}:"));
        let mut actions = scopes.iter().filter_map(|scope| scope.strip_prefix(&prefix));
        Some(actions.any(|actions| actions.contains("pull") || actions == "*"))
    }

    /// The scopes in a JSON web token's `access` claim. None for any other kind of token.
    pub fn granted(&self) -> Option<Vec<String>> {
        #[derive(Deserialize)]
        struct Access {
            r#type: String,
            name: String,
            actions: Option<Vec<String>>,
        }
        let payload = URL_SAFE_NO_PAD
            .decode(self.value.expose().split('.').nth(1)?.trim_end_matches('='))
            .ok()?;
        let claims: Value = serde_json::from_slice(&payload).ok()?;
        let access =
            Option::<Vec<Access>>::deserialize(claims.get("access")?).ok()?.into_iter().flatten();
        let scope = |Access { r#type, name, actions }| {
            Some(format!("{type}:{name}:{}", actions.filter(|all| !all.is_empty())?.join(",")))
        };
        Some(access.filter_map(scope).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn granted(claims: &str) -> Option<Vec<String>> {
        let reply = format!(r#"{{"token": "e30.{}.c2ln"}}"#, URL_SAFE_NO_PAD.encode(claims));
        Token::parse(reply.as_bytes(), false).unwrap().granted()
    }

    #[test]
    fn reads_what_a_token_grants() {
        let access = r#"{"access": [
            {"type": "repository", "name": "a", "actions": ["pull"]},
            {"type": "repository", "name": "b", "actions": []}
        ]}"#;
        assert_eq!(granted(access).unwrap(), ["repository:a:pull"]);
        assert_eq!(granted(r#"{"access": null}"#), Some(Vec::new()));
        assert_eq!(granted(r#"{"sub": "x"}"#), None);
    }

    #[test]
    fn refuses_what_go_cannot_decode() {
        for (body, from_post) in [
            (r#"{"token": "t"}"#, true),
            (r#"{"token": "t", "expires_in": "60"}"#, false),
            (r#"{"token": "t", "issued_at": ""}"#, false),
            ("<html>", false),
        ] {
            assert!(Token::parse(body.as_bytes(), from_post).is_err(), "{body}");
        }
        assert_eq!(
            Token::parse(br#"{"token": "a", "access_token": "b"} junk"#, false)
                .unwrap()
                .value
                .expose(),
            "b"
        );
    }
}
