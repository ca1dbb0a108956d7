//! Reading a certificate's names, and the parts of it that people need to see.

use std::net::IpAddr;

use jiff::Timestamp;
use x509_parser::{
    certificate::X509Certificate,
    extensions::{GeneralName, ParsedExtension},
    time::ASN1Time,
    x509::X509Name,
};

use crate::model::{Digest, Host, Quoted, Redactor, observation::Certificate};

const NAME_LIMIT: usize = 100;
/// More than any finding shows.
const MAX_NAMES_KEPT: usize = 32;
const CA_ISSUERS: &str = "1.3.6.1.5.5.7.48.2";

/// A certificate's subject alternative names.
#[derive(Default)]
pub struct Names<'a> {
    pub dns: Vec<&'a str>,
    pub addresses: Vec<IpAddr>,
}

impl<'a> Names<'a> {
    pub fn of(parsed: &'a X509Certificate<'_>) -> Self {
        let mut names = Self::default();
        for extension in parsed.extensions() {
            let ParsedExtension::SubjectAlternativeName(all) = extension.parsed_extension() else {
                continue;
            };
            for name in &all.general_names {
                match name {
                    GeneralName::DNSName(name) => names.dns.push(name),
                    GeneralName::IPAddress(bytes) => names.addresses.extend(address(bytes)),
                    _ => {}
                }
            }
        }
        names
    }

    /// Go no longer reads the common name.
    pub fn cover(&self, host: &Host) -> bool {
        if let Some(ip) = host.ip() {
            return self.addresses.iter().any(|own| own.to_canonical() == ip.to_canonical());
        }
        let name = host.name().trim_end_matches('.');
        self.dns.iter().any(|pattern| match (pattern.strip_prefix("*."), name.split_once('.')) {
            (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest),
            _ => pattern.eq_ignore_ascii_case(name),
        })
    }
}

pub fn summary(parsed: &X509Certificate<'_>, redactor: &Redactor) -> Certificate {
    let Names { dns, addresses } = Names::of(parsed);
    Certificate {
        subject: short_name(parsed.subject(), redactor),
        issuer: short_name(parsed.issuer(), redactor),
        issuer_in_full: redactor.quote(&parsed.issuer().to_string()),
        dns_names: dns.iter().take(MAX_NAMES_KEPT).map(|name| redactor.quote(name)).collect(),
        addresses,
        not_before: time(parsed.validity().not_before),
        not_after: time(parsed.validity().not_after),
        is_self_issued: parsed.subject().as_raw() == parsed.issuer().as_raw(),
        issuer_url: issuer_url(parsed).map(|url| redactor.quote(url)),
        fingerprint: Digest::sha256(parsed.as_raw()),
    }
}

fn issuer_url<'a>(parsed: &'a X509Certificate<'_>) -> Option<&'a str> {
    let lists = parsed.extensions().iter().filter_map(|one| match one.parsed_extension() {
        ParsedExtension::AuthorityInfoAccess(access) => Some(&access.accessdescs),
        _ => None,
    });
    lists.flatten().find_map(|entry| match entry.access_location {
        GeneralName::URI(url) if entry.access_method.to_id_string() == CA_ISSUERS => Some(url),
        _ => None,
    })
}

/// A certificate's short name and its fingerprint.
pub fn identify(der: &[u8], redactor: &Redactor) -> (Quoted, Digest) {
    let parsed = x509_parser::parse_x509_certificate(der).ok();
    let name = parsed.map(|(_, parsed)| short_name(parsed.subject(), redactor));
    (name.unwrap_or_default(), Digest::sha256(der))
}

pub fn time(time: ASN1Time) -> Timestamp {
    Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX)
}

pub fn address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes)
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
        .ok()
}

pub fn short_name(name: &X509Name<'_>, redactor: &Redactor) -> Quoted {
    let plain =
        name.iter_common_name().chain(name.iter_organization()).find_map(|part| part.as_str().ok());
    redactor.quote(&plain.map_or_else(|| name.to_string(), String::from)).cut_at(NAME_LIMIT)
}
