//! The two forms of certificate that kubectl takes and rustls does not.

use std::{path::Path, sync::Arc};

use rustls::{
    CertificateError, DigitallySignedStruct, Error, SignatureAlgorithm, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, CryptoProvider, KeyProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime},
    sign::{Signer, SigningKey},
};

use crate::{
    model::{Host, Redactor, observation::ChainProblem, profile::Anchor},
    net::tls::{Verifier, pem},
};

#[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
fn ring() -> CryptoProvider {
    crypto::ring::default_provider()
}

/// Makes the library take a client certificate of X.509 version 1, as MicroK8s issues.
///
/// rustls parses a client certificate only to compare it with the public half of its key. These
/// keys do not give that half, so the certificate is left for the server to judge.
pub fn install_provider() {
    let _ = CryptoProvider { key_provider: &OpaqueKeys, ..ring() }.install_default();
}

#[derive(Debug)]
struct OpaqueKeys;

impl KeyProvider for OpaqueKeys {
    fn load_private_key(&self, der: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, Error> {
        Ok(Arc::new(OpaqueKey(ring().key_provider.load_private_key(der)?)))
    }
}

#[derive(Debug)]
struct OpaqueKey(Arc<dyn SigningKey>);

impl SigningKey for OpaqueKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}

/// Verifies by Go's rules, under which the server's own certificate may stand in for its CA.
#[derive(Debug)]
pub struct Pinned {
    anchors: Vec<Anchor>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Pinned {
    /// None unless one of the `roots` is itself a certificate for `host`.
    pub fn among(roots: &[Vec<u8>], host: &Host) -> Option<Self> {
        let parse = |der: &Vec<u8>| pem::parse_anchor(der.clone().into(), Path::new(""));
        let pinned = Self {
            anchors: roots.iter().filter_map(parse).collect(),
            algorithms: ring().signature_verification_algorithms,
        };
        let is_servers = |root: &Vec<u8>| pinned.verify(&[root.as_slice().into()], host).is_ok();
        roots.iter().any(is_servers).then_some(pinned)
    }

    fn verify(&self, chain: &[CertificateDer<'_>], host: &Host) -> Result<(), ChainProblem> {
        Verifier::new(&[&self.anchors], &Redactor::default()).verify(chain, host).map(drop)
    }
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let chain: Vec<_> = std::iter::once(leaf).chain(intermediates).cloned().collect();
        match self.verify(&chain, &Host::new(&name.to_str(), None)) {
            Ok(()) => Ok(ServerCertVerified::assertion()),
            Err(ChainProblem::WrongName) => Err(CertificateError::NotValidForName.into()),
            Err(ChainProblem::Expired(_)) => Err(CertificateError::Expired.into()),
            Err(_) => Err(CertificateError::UnknownIssuer.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, leaf, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, leaf, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
