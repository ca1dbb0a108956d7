//! The TLS handshake, keeping what the server showed and asked for.

use std::{
    io,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use jiff::Timestamp;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme,
    client::{
        ResolvesClientCert, Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    sign::CertifiedKey,
};
use x509_parser::parse_x509_certificate;

use super::{Verifier, certificate, form, hello, signature, sniff};
use crate::{
    memo::lock,
    model::{
        Host, Quoted, Redactor,
        observation::{BadChain, ChainProblem, ClientCertificate, NetError, Phase, Unsupported},
        profile::{KeyShare, SystemRoots, TlsSettings},
    },
    net::stream::Stream,
};

#[derive(Clone, Debug, Default)]
pub struct Seen {
    /// Of the server's own certificate.
    pub issuer: Option<Quoted>,
    pub expires: Option<Timestamp>,
    /// None when verification is switched off.
    pub anchor: Option<PathBuf>,
    pub client_certificate: ClientCertificate,
    bad: Option<BadChain>,
}

#[derive(Clone, Debug)]
pub struct Trust {
    pub roots: Arc<SystemRoots>,
    pub refuses_negative_serials: bool,
    /// As OpenSSL does, where a certificate has no DNS name.
    pub reads_common_name: bool,
}

/// Verifies the server in one handshake, and picks the client certificate.
#[derive(Debug)]
struct Checker {
    host: Host,
    trust: Trust,
    settings: Arc<TlsSettings>,
    redactor: Arc<Redactor>,
    seen: Mutex<Seen>,
}

pub async fn handshake(
    stream: Stream,
    host: &Host,
    trust: &Trust,
    key_share: KeyShare,
    settings: &Arc<TlsSettings>,
    redactor: &Arc<Redactor>,
) -> Result<(Stream, Seen), NetError> {
    let failed =
        |error: &dyn std::error::Error| NetError::Handshake(redactor.quote(&error.to_string()));
    let checker = Arc::new(Checker {
        host: host.clone(),
        trust: trust.clone(),
        settings: settings.clone(),
        redactor: redactor.clone(),
        seen: Mutex::default(),
    });
    let mut config = ClientConfig::builder_with_provider(Arc::new(hello::provider(key_share)))
        .with_safe_default_protocol_versions()
        .map_err(|error| failed(&error))?
        .dangerous()
        .with_custom_certificate_verifier(checker.clone())
        .with_client_cert_resolver(checker.clone());
    // A resumed session shows no chain.
    config.resumption = Resumption::disabled();
    let name = ServerName::try_from(host.name().to_owned()).map_err(|error| failed(&error))?;
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
    let outcome = connector.connect(name, sniff::Sniff::new(stream)).into_fallible().await;
    let mut seen = lock(&checker.seen).clone();
    let (error, stream) = match outcome {
        Ok(stream) => return Ok((Box::new(stream), seen)),
        Err(failure) => failure,
    };
    if is_oversized(&error) {
        let problem = ChainProblem::Unsupported(Unsupported::ChainSize);
        return Err(NetError::Certificate(Arc::new(BadChain {
            problem,
            chain: Vec::new(),
            presented: Vec::new(),
            checked_at: Timestamp::now(),
            clock_ahead: None,
        })));
    }
    let is_protocol = error.kind() == io::ErrorKind::InvalidData;
    Err(match (seen.bad.take(), seen.client_certificate) {
        (Some(bad), _) => NetError::Certificate(Arc::new(bad)),
        (None, asked @ (ClientCertificate::Sent | ClientCertificate::Missing)) => {
            let sent = asked == ClientCertificate::Sent;
            NetError::ClientCertificate { sent, said: redactor.quote(&error.to_string()) }
        }
        _ if stream.first_bytes().starts_with(b"HTTP/") => NetError::PlainHttp,
        _ if !is_protocol => NetError::Closed {
            during: Phase::Handshake,
            reset: error.kind() == io::ErrorKind::ConnectionReset,
        },
        _ if stream.first_bytes().first().is_some_and(u8::is_ascii_graphic) => {
            NetError::Handshake(redactor.quote(&format!(
                "the reply is not TLS; it starts {:?}",
                String::from_utf8_lossy(stream.first_bytes())
            )))
        }
        _ => failed(&error),
    })
}

/// Whether the chain broke rustls's limit, which is lower than Go's.
fn is_oversized(error: &io::Error) -> bool {
    use rustls::InvalidMessage::{CertificatePayloadTooLarge, HandshakePayloadTooLarge};
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    matches!(
        cause,
        Some(rustls::Error::InvalidMessage(HandshakePayloadTooLarge | CertificatePayloadTooLarge))
    )
}

impl Checker {
    /// The file that holds the chain's root, or None under `skip_verify`.
    fn check_chain(
        &self,
        presented: &[CertificateDer<'_>],
    ) -> Result<Option<PathBuf>, ChainProblem> {
        let is_strict = self.trust.refuses_negative_serials;
        let flaw = presented.iter().find_map(|der| form::flaw(der, is_strict));
        if let Some(flaw) = flaw.filter(|_| !self.settings.takes_anything) {
            return Err(flaw);
        }
        if self.settings.files.skip_verify {
            return Ok(None);
        }
        let anchors = [&*self.settings.anchors, &self.trust.roots.anchors];
        let verifier = Verifier {
            refuses_negative_serials: is_strict,
            reads_common_name: self.trust.reads_common_name,
            ..Verifier::new(&anchors, &self.redactor)
        };
        verifier.verify(presented, &self.host).map(Some)
    }

    fn check_signature(
        message: &[u8],
        signer: &CertificateDer<'_>,
        proof: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let (_, signer) =
            parse_x509_certificate(signer).map_err(|_| CertificateError::BadEncoding)?;
        match signature::check(&signer, proof.scheme, message, proof.signature()) {
            Ok(()) => Ok(HandshakeSignatureValid::assertion()),
            Err(signature::Refusal::Unsupported) => {
                Err(rustls::Error::General("the probe cannot check this kind of key".into()))
            }
            Err(_) => Err(CertificateError::BadSignature.into()),
        }
    }
}

impl ServerCertVerifier for Checker {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let presented: Vec<_> =
            [leaf].into_iter().chain(rest).map(|der| der.clone().into_owned()).collect();
        let summary = |der: &CertificateDer<'_>| {
            Some(certificate::summary(&parse_x509_certificate(der).ok()?.1, &self.redactor))
        };
        let mut seen = lock(&self.seen);
        if let Ok((_, leaf)) = parse_x509_certificate(leaf) {
            seen.issuer = Some(certificate::short_name(leaf.issuer(), &self.redactor));
            seen.expires = Some(certificate::time(leaf.validity().not_after));
        }
        match self.check_chain(&presented) {
            Ok(anchor) => seen.anchor = anchor,
            Err(problem) => {
                let chain = presented.iter().filter_map(summary).collect();
                let checked_at = Timestamp::now();
                seen.bad =
                    Some(BadChain { problem, chain, presented, checked_at, clock_ahead: None });
                return Err(CertificateError::ApplicationVerificationFailure.into());
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        proof: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Self::check_signature(message, signer, proof)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        proof: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Self::check_signature(message, signer, proof)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        signature::SCHEMES.into_iter().chain(hello::filler()).collect()
    }
}

impl ResolvesClientCert for Checker {
    /// Like Go: the first pair that the server's list of CAs, if it has one, allows.
    fn resolve(
        &self,
        authorities: &[&[u8]],
        schemes: &[SignatureScheme],
    ) -> Option<Arc<CertifiedKey>> {
        let is_listed = |der: &CertificateDer<'_>| {
            parse_x509_certificate(der)
                .is_ok_and(|(_, parsed)| authorities.contains(&parsed.issuer().as_raw()))
        };
        let fits = |pair: &&Arc<CertifiedKey>| {
            pair.key.choose_scheme(schemes).is_some()
                && (authorities.is_empty() || pair.cert.iter().any(is_listed))
        };
        let chosen = self.settings.clients.iter().find(fits).cloned();
        lock(&self.seen).client_certificate =
            if chosen.is_some() { ClientCertificate::Sent } else { ClientCertificate::Missing };
        chosen
    }

    fn has_certs(&self) -> bool {
        true
    }
}
