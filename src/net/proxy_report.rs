//! Errors that a proxy marks as its own: squid's `X-Squid-Error`, and `Proxy-Status` of RFC 9209.

use crate::model::observation::ProxyTrouble;

/// What squid's page says where its header does not.
const DETAILS: [(&str, ProxyTrouble); 8] = [
    ("X509_V_ERR_CERT_HAS_EXPIRED", ProxyTrouble::Expired),
    ("X509_V_ERR_CERT_NOT_YET_VALID", ProxyTrouble::NotYetValid),
    ("SQUID_X509_V_ERR_DOMAIN_MISMATCH", ProxyTrouble::WrongName),
    ("X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT", ProxyTrouble::UnknownAuthority),
    ("X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE", ProxyTrouble::UnknownAuthority),
    ("X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT", ProxyTrouble::UnknownAuthority),
    ("X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN", ProxyTrouble::UnknownAuthority),
    ("X509_V_ERR_CERT_UNTRUSTED", ProxyTrouble::UnknownAuthority),
];

/// The trouble, and the header line that tells it. A wanted login and a limit on the rate are read
/// from the status, whoever sends it.
pub fn read<'a>(
    status: u16,
    headers: impl IntoIterator<Item = (&'a str, &'a str)>,
    body: &str,
) -> Option<(ProxyTrouble, String)> {
    if status < 400 || matches!(status, 401 | 407 | 429) {
        return None;
    }
    headers.into_iter().find_map(|(name, value)| {
        let value = value.trim();
        if name.eq_ignore_ascii_case("x-squid-error") {
            Some((squid(value, body)?, format!("X-Squid-Error: {value}")))
        } else if name.eq_ignore_ascii_case("proxy-status") {
            Some((standard(value)?, format!("Proxy-Status: {value}")))
        } else {
            None
        }
    })
}

/// `value` is the name of an error page, and an errno.
fn squid(value: &str, body: &str) -> Option<ProxyTrouble> {
    let (page, errno) = value.split_once(' ').unwrap_or((value, ""));
    Some(match (page.strip_prefix("ERR_")?, errno) {
        ("ACCESS_DENIED" | "FORWARDING_DENIED" | "TOO_BIG", _) => ProxyTrouble::Denied,
        ("DNS_FAIL", _) if body.contains("Server Failure") => ProxyTrouble::DnsFailure,
        ("DNS_FAIL", _) => ProxyTrouble::NoSuchName,
        ("READ_ERROR", "0") => ProxyTrouble::NothingToDial,
        ("CONNECT_FAIL", "111") => ProxyTrouble::Refused,
        ("CONNECT_FAIL", "110") => ProxyTrouble::ConnectTimeout,
        ("CONNECT_FAIL", "104") | ("ZERO_SIZE_OBJECT" | "READ_ERROR" | "WRITE_ERROR", _) => {
            ProxyTrouble::Closed
        }
        ("CONNECT_FAIL" | "CANNOT_FORWARD", _) => ProxyTrouble::Unreachable,
        ("SECURE_CONNECT_FAIL", _) => {
            let detail = DETAILS.iter().find(|(code, _)| body.contains(code));
            detail.map_or(ProxyTrouble::Handshake, |(_, trouble)| *trouble)
        }
        _ => ProxyTrouble::Other,
    })
}

/// `value` lists the proxies on the way, each with its parameters.
fn standard(value: &str) -> Option<ProxyTrouble> {
    let mut is_quoted = false;
    let mut parameters = value.split(|c| {
        is_quoted ^= c == '"';
        !is_quoted && matches!(c, ';' | ',')
    });
    Some(match parameters.find_map(|it| it.trim().strip_prefix("error="))?.trim_matches('"') {
        // The proxy only passes on, or stands in for, the host's own refusal.
        "http_request_error" => return None,
        "http_request_denied" | "destination_ip_prohibited" => ProxyTrouble::Denied,
        "dns_timeout" => ProxyTrouble::DnsTimeout,
        "dns_error" if value.contains("rcode=") && !value.contains("NXDOMAIN") => {
            ProxyTrouble::DnsFailure
        }
        "dns_error" => ProxyTrouble::NoSuchName,
        "connection_refused" => ProxyTrouble::Refused,
        "connection_timeout" => ProxyTrouble::ConnectTimeout,
        "connection_terminated" => ProxyTrouble::Closed,
        "destination_not_found" | "destination_unavailable" | "destination_ip_unroutable" => {
            ProxyTrouble::Unreachable
        }
        "tls_protocol_error" | "tls_certificate_error" | "tls_alert_received" => {
            ProxyTrouble::Handshake
        }
        _ => ProxyTrouble::Other,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_proxys_own_error_is_read_as_one() {
        use ProxyTrouble::{
            Closed, Denied, DnsFailure, Expired, Handshake, NothingToDial, Other, Refused,
        };
        let (squid, standard) = ("X-Squid-Error", "proxy-status");
        let expired = "(TLS code: X509_V_ERR_CERT_HAS_EXPIRED)";
        for (status, header, body, expected) in [
            (403, (squid, "ERR_ACCESS_DENIED 0"), "", Some(Denied)),
            (503, (squid, "ERR_CONNECT_FAIL 111"), "", Some(Refused)),
            (503, (squid, "ERR_SECURE_CONNECT_FAIL 71"), "", Some(Handshake)),
            (503, (squid, "ERR_SECURE_CONNECT_FAIL 71"), expired, Some(Expired)),
            (502, (squid, "ERR_READ_ERROR 0"), "", Some(NothingToDial)),
            (502, (squid, "ERR_READ_ERROR 104"), "", Some(Closed)),
            (500, (squid, "ERR_ICAP_FAILURE 0"), "", Some(Other)),
            (407, (squid, "ERR_CACHE_ACCESS_DENIED 0"), "", None),
            (502, (standard, r#"a, b; error=dns_error; rcode="SERVFAIL""#), "", Some(DnsFailure)),
            (502, (standard, r#"a; details="x; error=dns_error""#), "", None),
            (404, (standard, "cdn; received-status=404"), "", None),
            (403, (standard, "cdn; error=http_request_error"), "", None),
            (200, (standard, "cdn; error=connection_refused"), "", None),
            (503, ("via", "1.1 squid"), "", None),
        ] {
            assert_eq!(read(status, [header], body).map(|it| it.0), expected, "{header:?}");
        }
    }
}
