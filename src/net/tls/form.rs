//! What Go holds against a certificate by itself, and OpenSSL does not.

use std::collections::HashSet;

use x509_parser::{
    certificate::X509Certificate,
    extensions::{GeneralName, ParsedExtension, X509Extension},
    parse_x509_certificate,
};

use crate::model::{
    observation::{CertificateFlaw, ChainProblem},
    profile::is_negative_serial,
};

/// Why Go cannot parse it. That ends a handshake even under `skip_verify`.
pub fn flaw(der: &[u8], refuses_negative_serials: bool) -> Option<ChainProblem> {
    let (_, certificate) = parse_x509_certificate(der).ok()?;
    let mut seen = HashSet::new();
    if refuses_negative_serials && is_negative_serial(certificate.raw_serial()) {
        Some(ChainProblem::NegativeSerial)
    } else if !certificate.extensions().iter().all(|extension| seen.insert(&extension.oid)) {
        Some(ChainProblem::Unusable(CertificateFlaw::DuplicateExtension))
    } else if certificate.signature_algorithm != certificate.signature {
        Some(ChainProblem::Unusable(CertificateFlaw::TwoSignatureAlgorithms))
    } else {
        None
    }
}

pub fn has_unhandled_extension(certificate: &X509Certificate<'_>) -> bool {
    certificate.extensions().iter().any(|extension| extension.critical && !is_handled(extension))
}

fn is_handled(extension: &X509Extension<'_>) -> bool {
    use GeneralName::{DNSName, IPAddress, RFC822Name, URI};
    let is_known =
        |name: &GeneralName<'_>| matches!(name, DNSName(_) | IPAddress(_) | RFC822Name(_) | URI(_));
    match extension.parsed_extension() {
        ParsedExtension::NameConstraints(constraints) => {
            let trees = [&constraints.permitted_subtrees, &constraints.excluded_subtrees];
            trees.into_iter().flatten().flatten().all(|tree| is_known(&tree.base))
        }
        // Under 2.5.29: key identifiers and usages, names, constraints, policies and revocation.
        _ => {
            matches!(extension.oid.as_bytes(), [85, 29, 14 | 15 | 17 | 19 | 31..=33 | 35..=37 | 54])
        }
    }
}
