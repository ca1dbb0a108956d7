//! Loading one host's own TLS files: extra CAs and client certificates.

use std::{io::ErrorKind, path::Path, sync::Arc};

use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use super::Root;
use crate::{
    model::{
        Quoted,
        profile::{Anchor, BadFile, FileKind, FileProblem, TlsFiles, TlsSettings},
    },
    net::tls::pem::parse_anchors,
};

pub struct TlsLoader<'a> {
    pub root: &'a Root,
    /// A CA file must hold a usable certificate, as `hosts.toml` demands.
    pub is_strict: bool,
    pub refuses_negative_serials: bool,
}

impl TlsLoader<'_> {
    pub fn load(&self, files: &TlsFiles) -> Result<TlsSettings, BadFile> {
        let mut settings = TlsSettings { files: files.clone(), ..TlsSettings::default() };
        for file in &files.ca {
            settings.anchors.extend(self.anchors(file)?);
        }
        for (certificate, key) in &files.clients {
            settings.clients.push(Arc::new(self.client(certificate, key)?));
        }
        Ok(settings)
    }

    fn read(&self, path: &Path, kind: FileKind) -> Result<Vec<u8>, BadFile> {
        self.root.read(path).map_err(|error| {
            let problem = match error.kind() {
                ErrorKind::PermissionDenied | ErrorKind::FileTooLarge => {
                    FileProblem::UnreadableForProbe(Quoted::of(error))
                }
                _ => FileProblem::Unreadable(Quoted::of(error)),
            };
            BadFile { path: path.to_owned(), kind, problem }
        })
    }

    fn anchors(&self, file: &Path) -> Result<Vec<Anchor>, BadFile> {
        let anchors = parse_anchors(&self.read(file, FileKind::Ca)?, file);
        let is_refused =
            |anchor: &Anchor| anchor.has_negative_serial && self.refuses_negative_serials;
        if !(self.is_strict && anchors.iter().all(is_refused)) {
            return Ok(anchors);
        }
        let problem = if anchors.is_empty() {
            FileProblem::NoCertificate
        } else {
            FileProblem::NegativeSerial
        };
        Err(BadFile { path: file.to_owned(), kind: FileKind::Ca, problem })
    }

    fn client(&self, certificate: &Path, key_file: &Path) -> Result<CertifiedKey, BadFile> {
        let kind = FileKind::Client;
        let bad = |path: &Path, problem| BadFile { path: path.to_owned(), kind, problem };
        let chain: Vec<_> =
            CertificateDer::pem_slice_iter(&self.read(certificate, kind)?).flatten().collect();
        let leaf = chain.first().and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok());
        let (_, leaf) = leaf.ok_or_else(|| bad(certificate, FileProblem::NoCertificate))?;
        let key = PrivateKeyDer::from_pem_slice(&self.read(key_file, kind)?)
            .map_err(|_| bad(key_file, FileProblem::NoKey))?;
        let key = rustls::crypto::ring::sign::any_supported_type(&key)
            .map_err(|_| bad(key_file, FileProblem::UnsupportedKey))?;
        if key.public_key().is_some_and(|own| *own != *leaf.public_key().raw) {
            return Err(bad(key_file, FileProblem::KeyMismatch));
        }
        Ok(CertifiedKey::new(chain, key))
    }
}
