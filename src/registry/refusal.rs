//! Reading an HTTP error: what it says, and which cause it is.

use http::{HeaderName, header};

use super::refusal_cause::refusal_cause;
use crate::{
    classify::refusal_reason,
    model::{
        Host, Redactor,
        observation::{
            ClientCertificate, Detail, NetError, NetFault, Place, Refusal, RegistryFault,
        },
    },
    net::{Response, proxy_report},
};

/// Those that say who answered, and about quotas.
const KEPT_HEADERS: [&str; 7] = [
    "server",
    "via",
    "retry-after",
    "ratelimit-limit",
    "ratelimit-remaining",
    "docker-ratelimit-source",
    "x-squid-error",
];
/// How Go, nginx, Apache and Tomcat say that plain HTTP came to a TLS port.
const WANTS_TLS: [&str; 4] =
    ["to an HTTPS server", "to HTTPS port", "SSL-enabled server", "requires TLS"];

pub async fn fault(
    place: &Place,
    mut response: Response,
    redactor: &Redactor,
) -> Box<RegistryFault> {
    let took = response.took();
    match read_or_blame(&mut response, redactor).await {
        Ok(refusal) => place.fault(refusal_cause(place, &refusal), Detail::Refused(refusal), took),
        Err(fault) => place.net_fault(*fault),
    }
}

/// The host's own refusal, unless the error is a proxy's or is about the connection.
pub async fn read_or_blame(
    response: &mut Response,
    redactor: &Redactor,
) -> Result<Refusal, Box<NetFault>> {
    let body = response.skim().await;
    let refusal = describe(response, &body, redactor);
    let headers = response.headers.iter();
    let headers = headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let (status, log) = (response.status.as_u16(), &response.opening.log);
    if let Some((trouble, line)) =
        proxy_report::read(status, headers, &String::from_utf8_lossy(&body))
    {
        let said = redactor.quote(&format!("{}; {line}", response.status));
        return Err(response.fault(NetError::ProxyReport { trouble, status, said }).into());
    }
    match (status, &log.path.proxy, log.client_certificate) {
        (407, Some(proxy), _) => {
            let (status, said) = (Some(status), refusal.said);
            let fault = response.fault(NetError::Proxy { status, needs_login: true, said });
            Err(NetFault { host: proxy.host.clone(), ..fault }.into())
        }
        // nginx finishes the handshake without the certificate, and refuses afterwards.
        (400 | 495 | 496, _, certificate @ ClientCertificate::Missing)
        | (495 | 496, _, certificate @ ClientCertificate::Sent) => {
            let said = redactor.quote(&format!("{} {}", response.status, refusal.said));
            let sent = certificate == ClientCertificate::Sent;
            Err(response.fault(NetError::ClientCertificate { sent, said }).into())
        }
        _ => Ok(refusal),
    }
}

/// The refusal that came before `response`, when the request was tried again.
pub fn earlier(place: &Place, response: &Response, redactor: &Redactor) -> Option<RegistryFault> {
    let (status, said) = (response.refused_before?, redactor.quote(""));
    let refusal =
        Refusal { status, said, headers: Vec::new(), ..describe(response, &[], redactor) };
    Some(*place.fault(refusal_cause(place, &refusal), Detail::Refused(refusal), response.took()))
}

/// For a response whose body another reader needs.
pub fn without_body(response: &Response, redactor: &Redactor) -> Refusal {
    describe(response, &[], redactor)
}

pub async fn read(response: &mut Response, redactor: &Redactor) -> Refusal {
    let body = response.skim().await;
    describe(response, &body, redactor)
}

fn describe(response: &Response, body: &[u8], redactor: &Redactor) -> Refusal {
    let request = response.request();
    // A blob store's error page may spell out the signature that it was sent.
    let signed = request
        .url
        .query_pairs()
        .filter(|(name, value)| value.len() >= 8 && !["ns", "scope", "service"].contains(&&**name));
    signed.for_each(|(_, value)| redactor.hide(&value));
    let said = match (gist(body), response.header(header::CONTENT_TYPE)) {
        (gist, _) if !gist.is_empty() => gist,
        (_, Some(kind)) if kind.contains("html") => kind.to_owned(),
        _ => String::new(),
    };
    let url =
        format!("{}://{}{}", request.url.scheme(), Host::of(&request.url), request.url.path());
    let kept = |name| Some((HeaderName::from_static(name), redactor.quote(response.header(name)?)));
    let text = String::from_utf8_lossy(body);
    let may_have_reason = matches!(response.status.as_u16(), 401 | 403 | 429);
    Refusal {
        status: response.status,
        method: request.method.clone(),
        url: redactor.quote(&url),
        path: response.opening.log.path.clone(),
        reason: may_have_reason.then(|| refusal_reason(&said)).flatten(),
        at: jiff::Timestamp::now(),
        said: redactor.quote(&said),
        wants_tls: WANTS_TLS.iter().any(|words| text.contains(words)),
        headers: KEPT_HEADERS.into_iter().filter_map(kept).collect(),
        nearest_tags: Vec::new(),
        authorizations: request.headers.get_all(header::AUTHORIZATION).iter().count(),
        has_range: request.headers.contains_key(header::RANGE),
        get_works: false,
    }
}

/// A body's error code and message, a page's title, or else the first line.
pub fn gist(body: &[u8]) -> String {
    let body = String::from_utf8_lossy(body);
    let join =
        |parts: &[Option<&str>]| parts.iter().flatten().copied().collect::<Vec<_>>().join(": ");
    if let Ok(json) = serde_json::from_str::<serde_json::Value>(&body) {
        let error = json["errors"].get(0).unwrap_or(&json);
        let said = join(
            &["code", "error", "message", "details", "error_description"]
                .map(|key| error[key].as_str()),
        );
        if !said.is_empty() {
            return said;
        }
    }
    let element =
        |name: &str| Some(body.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim());
    let said = join(&["Code", "Message", "title", "TITLE"].map(element));
    if said.is_empty() {
        body.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default().to_owned()
    } else {
        said
    }
}

#[cfg(test)]
mod tests {
    use super::gist;

    #[test]
    fn finds_the_gist_of_a_body() {
        assert_eq!(gist(br#"{"errors": [{"code": "DENIED", "message": "no"}]}"#), "DENIED: no");
        assert_eq!(
            gist(b"<?xml?>\n<Error><Code>AccessDenied</Code><Message>Expired</Message>"),
            "AccessDenied: Expired"
        );
        assert_eq!(gist(b"<html>\n<title> Blocked </title>"), "Blocked");
        assert_eq!(gist(b"\n plain\nmore"), "plain");
    }
}
