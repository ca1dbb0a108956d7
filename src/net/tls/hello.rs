//! A ClientHello of the size and order of the daemon's, since firewalls treat large ones badly.

use ml_kem::{Decapsulate, DecapsulationKey768, KeyExport, Seed, ml_kem_768::Ciphertext};
use ring::rand::{SecureRandom as _, SystemRandom};
use rustls::{
    Error, NamedGroup, PeerMisbehaved, ProtocolVersion, SignatureScheme,
    crypto::{
        ActiveKeyExchange, CryptoProvider, GetRandomFailed, SecureRandom, SharedSecret,
        SupportedKxGroup,
        ring::kx_group::{SECP256R1, SECP384R1, X25519},
    },
};

use crate::model::profile::KeyShare;

const CIPHERTEXT_BYTES: usize = 1088;
/// With this seed rustls puts the server's name first and the key share last, as Go does.
const GO_ORDER: u16 = 117;

/// Kyber's draft is offered as ML-KEM, which has the same size and which servers still speak.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, which is added here")]
pub fn provider(key_share: KeyShare) -> CryptoProvider {
    let mut provider = rustls::crypto::ring::default_provider();
    provider.secure_random = &FixedOrder;
    provider.kx_groups = vec![X25519, SECP256R1, SECP384R1];
    if key_share != KeyShare::Classic {
        provider.kx_groups.insert(0, &X25519MlKem768);
    }
    provider
}

/// Signature schemes that RFC 8701 reserves for servers to ignore. They stand in for the cipher
/// suites and extensions that only Go sends, so that a large hello exceeds a segment as Go's does.
pub fn filler() -> impl Iterator<Item = SignatureScheme> {
    (0..9).map(|number| SignatureScheme::from(0x0a0a + 0x1010 * number))
}

/// The system's random numbers, except for the seed by which rustls shuffles its extensions. That
/// is the only time that it asks for two bytes. A shuffled name would often miss the first segment.
#[derive(Debug)]
struct FixedOrder;

impl SecureRandom for FixedOrder {
    fn fill(&self, bytes: &mut [u8]) -> Result<(), GetRandomFailed> {
        if let Ok(seed) = <&mut [u8; 2]>::try_from(&mut *bytes) {
            *seed = GO_ORDER.to_be_bytes();
            return Ok(());
        }
        SystemRandom::new().fill(bytes).map_err(|_| GetRandomFailed)
    }
}

#[derive(Debug)]
struct X25519MlKem768;

impl SupportedKxGroup for X25519MlKem768 {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let mut seed = Seed::default();
        SystemRandom::new().fill(&mut seed).map_err(|_| GetRandomFailed)?;
        let (kem, classic) = (DecapsulationKey768::from_seed(seed), X25519.start()?);
        let share = [&kem.encapsulation_key().to_bytes()[..], classic.pub_key()].concat();
        Ok(Box::new(Exchange { kem, classic, share }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::X25519MLKEM768
    }

    fn usable_for_version(&self, version: ProtocolVersion) -> bool {
        version == ProtocolVersion::TLSv1_3
    }
}

/// In each share, and in the secret, ML-KEM's part comes first.
struct Exchange {
    kem: DecapsulationKey768,
    classic: Box<dyn ActiveKeyExchange>,
    share: Vec<u8>,
}

impl ActiveKeyExchange for Exchange {
    fn complete(self: Box<Self>, theirs: &[u8]) -> Result<SharedSecret, Error> {
        let invalid = || Error::from(PeerMisbehaved::InvalidKeyShare);
        let (sealed, classic) = theirs.split_at_checked(CIPHERTEXT_BYTES).ok_or_else(invalid)?;
        let opened = self.kem.decapsulate(&Ciphertext::try_from(sealed).map_err(|_| invalid())?);
        Ok([&opened[..], self.classic.complete(classic)?.secret_bytes()].concat().into())
    }

    /// X25519 is offered by itself too, so a server without ML-KEM need not ask again.
    fn hybrid_component(&self) -> Option<(NamedGroup, &[u8])> {
        Some((self.classic.group(), self.classic.pub_key()))
    }

    fn complete_hybrid_component(self: Box<Self>, theirs: &[u8]) -> Result<SharedSecret, Error> {
        self.classic.complete(theirs)
    }

    fn pub_key(&self) -> &[u8] {
        &self.share
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::X25519MLKEM768
    }
}

#[cfg(test)]
mod tests {
    use rustls::{ClientConfig, ClientConnection, RootCertStore};

    use super::*;

    const NAME: &str = "quay.io";

    fn hello(key_share: KeyShare) -> Vec<u8> {
        let config = ClientConfig::builder_with_provider(provider(key_share).into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(RootCertStore::empty())
            .with_no_client_auth();
        let mut client = ClientConnection::new(config.into(), NAME.try_into().unwrap()).unwrap();
        let mut bytes = Vec::new();
        client.write_tls(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn a_hybrid_share_adds_as_many_bytes_as_in_go() {
        for key_share in [KeyShare::Kyber, KeyShare::MlKem] {
            assert_eq!(hello(key_share).len(), hello(KeyShare::Classic).len() + 1222);
        }
    }

    #[test]
    fn the_name_comes_first_and_the_x25519_share_last() {
        for _ in 0..10 {
            let hello = hello(KeyShare::MlKem);
            let name = hello.windows(NAME.len()).position(|bytes| bytes == NAME.as_bytes());
            assert!(name.unwrap() < 120, "{name:?}");
            assert_eq!(hello[hello.len() - 36..][..4], [0, 29, 0, 32]);
        }
    }
}
