//! When a password expires, for the tokens that say so themselves.

use base64::{
    Engine as _,
    engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD},
};
use jiff::Timestamp;
use serde_json::Value;

use super::Secret;

/// Several times the length of ECR's, which are the longest in use.
const MAX_TOKEN: usize = 16 << 10;

/// A JWT has the time in `exp`. ECR's password is JSON in base64, and has it in `expiration`.
pub fn token_expiry(password: &Secret) -> Option<Timestamp> {
    let token = password.expose().trim();
    // That is `{"` in base64.
    if !token.starts_with("eyJ") || token.len() > MAX_TOKEN {
        return None;
    }
    let (json, field) = match token.split('.').nth(1) {
        Some(claims) => (URL_SAFE_NO_PAD.decode(claims.trim_end_matches('=')), "exp"),
        None => (STANDARD_NO_PAD.decode(token.trim_end_matches('=')), "expiration"),
    };
    let seconds = serde_json::from_slice::<Value>(&json.ok()?).ok()?.get(field)?.as_i64()?;
    // Some issuers write 0 for a token that never expires.
    Timestamp::from_second(seconds).ok().filter(|_| seconds > 0)
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    #[test]
    fn only_a_jwt_or_an_ecr_password_gives_a_time() {
        let jwt =
            |claims: &str| format!("eyJhbGciOiJub25lIn0.{}.c2ln", URL_SAFE_NO_PAD.encode(claims));
        for (password, expected) in [
            (jwt(r#"{"exp": 1700000000}"#), Some(1_700_000_000)),
            (STANDARD.encode(r#"{"payload": "x", "expiration": 1700000000}"#), Some(1_700_000_000)),
            (jwt(r#"{"exp": 0}"#), None),
            (jwt(r#"{"exp": "soon"}"#), None),
            (jwt(r#"{"exp": 9000000000000000000}"#), None),
            (jwt(r#"{"sub": "ci"}"#), None),
            ("eyJ is no token".into(), None),
            ("hunter2".into(), None),
        ] {
            let found = token_expiry(&password.as_str().into());
            assert_eq!(found.map(Timestamp::as_second), expected, "{password}");
        }
    }
}
