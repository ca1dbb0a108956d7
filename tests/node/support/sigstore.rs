//! Signatures, as cosign makes and stores them.

use std::collections::HashMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, SigningKey};
use serde_json::{Value, json};

use super::{Image, Registry, sha256, write};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub struct Signer(KeyPair);

impl Signer {
    pub fn generate() -> Self {
        Self(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap())
    }

    /// Has the node look for signatures in registries. By default it does not.
    pub fn use_attachments() {
        let settings = "default-docker:\n  use-sigstore-attachments: true\n";
        write("/etc/containers/registries.d/sigstore.yaml", settings);
    }

    /// Puts the public key on the node, and returns the policy's requirement of it.
    pub fn requirement(&self) -> Value {
        let key = write("/etc/containers/release.pub", self.0.public_key_pem());
        let identity = json!({"type": "matchRepository"});
        json!({"type": "sigstoreSigned", "keyPath": key, "signedIdentity": identity})
    }

    /// Signs each manifest of `image` as `name`, which is a host and a repository.
    pub fn sign(&self, registry: &Registry, name: &str, image: &Image) {
        let (_, repository) = name.split_once('/').unwrap();
        for digest in image.manifests.keys() {
            let tag = format!("{repository}:{}.sig", digest.replace(':', "-"));
            registry.push_image(&tag, &self.signature(name, digest));
        }
    }

    fn signature(&self, name: &str, digest: &str) -> Image {
        let critical = json!({
            "type": "cosign container image signature",
            "identity": {"docker-reference": name},
            "image": {"docker-manifest-digest": digest},
        });
        let payload = json!({"critical": critical, "optional": null}).to_string();
        let signature = STANDARD.encode(self.0.sign(payload.as_bytes()).unwrap());
        let mut blobs = HashMap::new();
        let mut describe = |media_type: &str, blob: String| {
            let (digest, size) = (sha256(blob.as_bytes()), blob.len());
            blobs.insert(digest.clone(), blob.into());
            json!({"mediaType": media_type, "digest": digest, "size": size})
        };
        let config = describe("application/vnd.oci.image.config.v1+json", "{}".into());
        let mut layer = describe("application/vnd.dev.cosign.simplesigning.v1+json", payload);
        layer["annotations"] = json!({"dev.cosignproject.cosign/signature": signature});
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
        let manifest = manifest.to_string();
        let digest = sha256(manifest.as_bytes());
        let manifests = HashMap::from([(digest.clone(), (MANIFEST.into(), manifest.into()))]);
        Image { digest, manifests, blobs, ..Image::default() }
    }
}
