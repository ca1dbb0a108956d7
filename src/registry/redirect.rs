//! The request that Go makes after a redirect, and the secrets that its URL may hold.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use http::{HeaderValue, Method, header};
use percent_encoding::percent_decode_str;
use url::Url;

use super::RegistryRules;
use crate::{
    model::{Host, Redactor},
    net::Request,
};

/// Secrets in headers stay within the first host's domain, and only 307 and 308 keep a body.
/// None if `location` is no HTTP URL.
pub fn next(
    last: &Request,
    first: &Url,
    location: &str,
    status: u16,
    rules: &RegistryRules,
) -> Option<Request> {
    let url = last.url.join(location).ok().filter(|to| matches!(to.scheme(), "http" | "https"))?;
    let (home, away) = (Host::of(first), Host::of(&url));
    let is_in_domain =
        away.name() == home.name() || away.name().ends_with(&format!(".{}", home.name()));
    let is_same_port = first.port_or_known_default() == url.port_or_known_default();
    let names_port = names_port(location).unwrap_or(last.names_port);
    let mut request = Request { url, names_port, ..last.clone() };
    if !(is_in_domain && (is_same_port || rules.login_follows_to_other_ports)) {
        for name in [
            header::AUTHORIZATION,
            header::COOKIE,
            header::WWW_AUTHENTICATE,
            header::PROXY_AUTHORIZATION,
        ] {
            request.headers.remove(name);
        }
    }
    if status <= 303 && request.method == Method::POST {
        request.headers.remove(header::CONTENT_TYPE);
        (request.method, request.body) = (Method::GET, bytes::Bytes::new());
    }
    let mut referer = last.url.clone();
    let _ = (referer.set_username(""), referer.set_password(None));
    let is_downgrade = referer.scheme() == "https" && request.url.scheme() == "http";
    match HeaderValue::from_str(referer.as_str()) {
        Ok(referer) if !is_downgrade => request.headers.insert(header::REFERER, referer),
        _ => request.headers.remove(header::REFERER),
    };
    Some(request)
}

/// Whether a URL is written with a port. None if it is relative.
pub fn names_port(url: &str) -> Option<bool> {
    let (_, rest) = url.split_once("//").filter(|(scheme, _)| !scheme.contains(['/', '?', '#']))?;
    let authority = rest.split(['/', '?', '#']).next()?;
    Some(authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok()))
}

/// Go sends a URL's own login, where the request has no other.
pub fn use_login_in_url(request: &mut Request, redactor: &Redactor) {
    let url = &request.url;
    if url.username().is_empty() && url.password().is_none() {
        return;
    }
    let [user, password] = [url.username(), url.password().unwrap_or_default()]
        .map(|part| percent_decode_str(part).decode_utf8_lossy());
    let encoded = STANDARD.encode(format!("{user}:{password}"));
    redactor.hide(if password.is_empty() { &user } else { &password });
    redactor.hide(&encoded);
    if let Ok(value) = HeaderValue::from_str(&format!("Basic {encoded}")) {
        request.headers.entry(header::AUTHORIZATION).or_insert(value);
    }
}

/// A blob store may repeat its URL's signature anywhere: in a page, a header or another URL.
pub fn hide_signature(url: &Url, first: &Url, redactor: &Redactor) {
    // Some put it in the path. What the first request's path held is the image's name or digest.
    for part in url.path().split('/').filter(|part| is_token(part) && !first.path().contains(part))
    {
        redactor.hide(part);
    }
    let words = ["sig", "token", "key", "credential", "verify", "hmac", "auth", "state"];
    for (name, value) in url.query_pairs().filter(|(_, value)| value.len() >= 8) {
        if words.iter().any(|word| name.to_lowercase().contains(word)) {
            redactor.hide(&value);
        }
    }
}

/// Whether a part of a path looks random, as a bucket's name or a digest's does not.
fn is_token(part: &str) -> bool {
    let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let is_digest =
        part.rsplit([':', '-', '_']).next().is_some_and(|end| end.len() == 64 && is_hex(end));
    let is_mixed = part.contains(char::is_uppercase) || part.contains(['=', '~']);
    !is_digest && (part.len() > 56 || (part.len() >= 16 && (is_hex(part) || is_mixed)))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_login_follows_redirects_only_within_its_domain() {
        let first: Url = "https://a.test/x".parse().unwrap();
        let rules =
            RegistryRules { login_follows_to_other_ports: true, ..RegistryRules::default() };
        let keeps = |target: &str| {
            let mut request = Request::new(Method::GET, first.clone(), Arc::default());
            request.headers.insert(header::AUTHORIZATION, HeaderValue::from_static("x"));
            let next = next(&request, &first, target, 307, &rules).unwrap();
            next.headers.contains_key(header::AUTHORIZATION)
        };
        assert_eq!(
            ["https://a.test:8443/", "https://cdn.a.test/", "https://cdna.test/"].map(keeps),
            [true, true, false]
        );
    }

    #[test]
    fn a_port_is_named_only_in_the_authority() {
        assert_eq!(
            ["https://a:443/x", "//[::1]/x:1", "https://u:1@a", "/x?to=https://a:1"]
                .map(names_port),
            [Some(true), Some(false), Some(false), None]
        );
    }
}
