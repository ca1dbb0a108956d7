//! Checking a signature against a certificate's key.
//!
//! webpki is not asked, since it refuses version 1 certificates and 1024-bit keys, which Go takes.

use ring::signature::{self as ring_alg, UnparsedPublicKey, VerificationAlgorithm};
use rustls::SignatureScheme;
use x509_parser::{certificate::X509Certificate, signature_algorithm::RsaSsaPssParams};

const P256: &str = "1.2.840.10045.3.1.7";
const P384: &str = "1.3.132.0.34";

/// What the probe offers in a handshake.
pub const SCHEMES: [SignatureScheme; 9] = [
    SignatureScheme::ECDSA_NISTP256_SHA256,
    SignatureScheme::ECDSA_NISTP384_SHA384,
    SignatureScheme::ED25519,
    SignatureScheme::RSA_PSS_SHA256,
    SignatureScheme::RSA_PSS_SHA384,
    SignatureScheme::RSA_PSS_SHA512,
    SignatureScheme::RSA_PKCS1_SHA256,
    SignatureScheme::RSA_PKCS1_SHA384,
    SignatureScheme::RSA_PKCS1_SHA512,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Wrong,
    /// SHA-1 or MD5.
    Insecure,
    /// Go can check it and the probe cannot, as with P-521.
    Unsupported,
}

pub fn check(
    signer: &X509Certificate<'_>,
    scheme: SignatureScheme,
    message: &[u8],
    signature: &[u8],
) -> Result<(), Refusal> {
    use SignatureScheme as S;
    let key = signer.public_key();
    let curve = key
        .algorithm
        .parameters
        .as_ref()
        .and_then(|curve| curve.as_oid().ok())
        .map(|oid| oid.to_id_string());
    let is_short_rsa = curve.is_none() && key.subject_public_key.data.len() < 256;
    let algorithm: &dyn VerificationAlgorithm = match (scheme, curve.as_deref()) {
        (S::ECDSA_NISTP256_SHA256, Some(P256)) => &ring_alg::ECDSA_P256_SHA256_ASN1,
        (S::ECDSA_NISTP256_SHA256, Some(P384)) => &ring_alg::ECDSA_P384_SHA256_ASN1,
        (S::ECDSA_NISTP384_SHA384, Some(P256)) => &ring_alg::ECDSA_P256_SHA384_ASN1,
        (S::ECDSA_NISTP384_SHA384, Some(P384)) => &ring_alg::ECDSA_P384_SHA384_ASN1,
        (S::ED25519, _) => &ring_alg::ED25519,
        (S::RSA_PKCS1_SHA256, _) => &ring_alg::RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY,
        (S::RSA_PKCS1_SHA512, _) => &ring_alg::RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY,
        _ if is_short_rsa => return Err(Refusal::Unsupported),
        (S::RSA_PKCS1_SHA384, _) => &ring_alg::RSA_PKCS1_2048_8192_SHA384,
        (S::RSA_PSS_SHA256, _) => &ring_alg::RSA_PSS_2048_8192_SHA256,
        (S::RSA_PSS_SHA384, _) => &ring_alg::RSA_PSS_2048_8192_SHA384,
        (S::RSA_PSS_SHA512, _) => &ring_alg::RSA_PSS_2048_8192_SHA512,
        _ => return Err(Refusal::Unsupported),
    };
    UnparsedPublicKey::new(algorithm, &key.subject_public_key.data)
        .verify(message, signature)
        .map_err(|_| Refusal::Wrong)
}

pub fn check_issued(
    child: &X509Certificate<'_>,
    parent: &X509Certificate<'_>,
) -> Result<(), Refusal> {
    use SignatureScheme as S;
    let algorithm = &child.signature_algorithm;
    let scheme = match algorithm.algorithm.to_id_string().as_str() {
        "1.2.840.10045.4.3.2" => S::ECDSA_NISTP256_SHA256,
        "1.2.840.10045.4.3.3" => S::ECDSA_NISTP384_SHA384,
        "1.3.101.112" => S::ED25519,
        "1.2.840.113549.1.1.11" => S::RSA_PKCS1_SHA256,
        "1.2.840.113549.1.1.12" => S::RSA_PKCS1_SHA384,
        "1.2.840.113549.1.1.13" => S::RSA_PKCS1_SHA512,
        "1.2.840.113549.1.1.10" => {
            let parameters =
                algorithm.parameters.as_ref().and_then(|any| RsaSsaPssParams::try_from(any).ok());
            match parameters.map(|pss| pss.hash_algorithm_oid().to_id_string()).as_deref() {
                Some("2.16.840.1.101.3.4.2.1") => S::RSA_PSS_SHA256,
                Some("2.16.840.1.101.3.4.2.2") => S::RSA_PSS_SHA384,
                Some("2.16.840.1.101.3.4.2.3") => S::RSA_PSS_SHA512,
                _ => return Err(Refusal::Insecure),
            }
        }
        "1.2.840.113549.1.1.4" | "1.2.840.113549.1.1.5" | "1.2.840.10045.4.1" | "1.3.14.3.2.29" => {
            return Err(Refusal::Insecure);
        }
        _ => return Err(Refusal::Unsupported),
    };
    check(parent, scheme, child.tbs_certificate.as_ref(), &child.signature_value.data)
}
