//! Content digests, in the three algorithms that containerd accepts.

use std::{fmt, fmt::Write as _, str::FromStr};

use oci_spec::image::DigestAlgorithm;
use ring::digest::{Context, SHA256, SHA384, SHA512};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Digest(oci_spec::image::Digest);

#[derive(Debug, thiserror::Error)]
#[error("a digest is sha256: and 64 lower-case hexadecimal digits")]
pub struct InvalidDigest;

impl Digest {
    pub fn sha256(bytes: &[u8]) -> Self {
        let mut hasher = Hasher(DigestAlgorithm::Sha256, Context::new(&SHA256));
        hasher.update(bytes);
        hasher.finish()
    }

    /// A well-formed digest that names no content.
    pub fn zero() -> Self {
        format!("sha256:{:064}", 0).parse().expect("64 zeros are a digest")
    }

    /// A hasher in this digest's algorithm.
    pub fn hasher(&self) -> Hasher {
        let algorithm = match self.0.algorithm() {
            DigestAlgorithm::Sha384 => &SHA384,
            DigestAlgorithm::Sha512 => &SHA512,
            _ => &SHA256,
        };
        Hasher(self.0.algorithm().clone(), Context::new(algorithm))
    }

    /// The digits alone.
    pub fn hex(&self) -> &str {
        self.0.digest()
    }

    /// The algorithm and twelve digits, as people quote it.
    pub fn short(&self) -> String {
        format!("{}:{}", self.0.algorithm(), &self.0.digest()[..12])
    }
}

impl FromStr for Digest {
    type Err = InvalidDigest;

    fn from_str(text: &str) -> Result<Self, InvalidDigest> {
        let digest: oci_spec::image::Digest = text.parse().map_err(|_| InvalidDigest)?;
        match digest.algorithm() {
            DigestAlgorithm::Sha256 | DigestAlgorithm::Sha384 | DigestAlgorithm::Sha512 => {
                Ok(Self(digest))
            }
            _ => Err(InvalidDigest),
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

super::serde_as_text!(Digest);

pub struct Hasher(DigestAlgorithm, Context);

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.1.update(bytes);
    }

    pub fn finish(self) -> Digest {
        let mut text = format!("{}:", self.0);
        for byte in self.1.finish().as_ref() {
            let _ = write!(text, "{byte:02x}");
        }
        text.parse().expect("a hash has its algorithm's length")
    }
}

/// The name of each layer's snapshot, which stands for that layer and all below it.
pub fn chain_ids(diff_ids: &[Digest]) -> impl Iterator<Item = Digest> {
    diff_ids.iter().scan(None::<Digest>, |below, next| {
        let chained =
            below.as_ref().map(|below| Digest::sha256(format!("{below} {next}").as_bytes()));
        *below = Some(chained.unwrap_or_else(|| next.clone()));
        below.clone()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_the_empty_input() {
        assert_eq!(Digest::sha256(b"").short(), "sha256:e3b0c44298fc");
    }

    #[test]
    fn refuses_what_containerd_refuses() {
        let upper = format!("sha256:{}", "A".repeat(64));
        let md5 = format!("md5:{}", "a".repeat(32));
        for text in ["sha256:abc", "", &upper, &md5] {
            assert!(text.parse::<Digest>().is_err(), "{text}");
        }
    }
}
