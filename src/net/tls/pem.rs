//! Root certificates, read from PEM as Go reads them.

use std::path::Path;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use rustls::pki_types::CertificateDer;
use x509_parser::{certificate::X509CertificateParser, nom::Parser};

use crate::model::profile::{Anchor, is_negative_serial};

/// The certificates in a PEM file. Like Go, it skips blocks that do not parse.
pub fn parse_anchors(pem: &[u8], file: &Path) -> Vec<Anchor> {
    certificate_blocks(pem).filter_map(|der| parse_anchor(der, file)).collect()
}

pub fn parse_anchor(der: CertificateDer<'static>, file: &Path) -> Option<Anchor> {
    // Extensions matter only once a chain ends in this root.
    let mut parser = X509CertificateParser::new().with_deep_parse_extensions(false);
    let (_, parsed) = parser.parse(&der).ok()?;
    let subject = parsed.subject().as_raw().to_vec();
    let has_negative_serial = is_negative_serial(parsed.raw_serial());
    Some(Anchor { der, subject, file: file.to_owned(), has_negative_serial })
}

/// By Go's rules: each marker is a whole line, and a block that is cut short costs only itself.
pub fn certificate_blocks(pem: &[u8]) -> impl Iterator<Item = CertificateDer<'static>> {
    let mut open = None::<Vec<u8>>;
    pem.split(|&byte| byte == b'\n').filter_map(move |line| {
        match line.trim_ascii_end() {
            b"-----BEGIN CERTIFICATE-----" => open = Some(Vec::new()),
            b"-----END CERTIFICATE-----" => {
                return Some(STANDARD.decode(open.take()?).ok()?.into());
            }
            text => {
                let block = open.as_mut()?;
                text.split(u8::is_ascii_whitespace).for_each(|word| block.extend_from_slice(word));
            }
        }
        None
    })
}
