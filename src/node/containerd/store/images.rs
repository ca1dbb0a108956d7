//! The documents of the images in kubelet's namespace.

use containerd_client::services::v1::{ListContentRequest, content_client::ContentClient};

use super::Store;
use crate::{
    model::Digest,
    node::{
        containerd::api::{CRI_NAMESPACE, scoped},
        cri::CALL_LIMIT,
    },
    registry::manifest::{self, Config, Document, ManifestKind},
};

const MAX_DOCUMENT: usize = 8 << 20;
const MAX_MANIFESTS: usize = 16;
/// A manifest names its config in this label.
const CONFIG_LABEL: &str = "containerd.io/gc.ref.content.config";

impl Store {
    /// What the layers of the image with this ID unpack to.
    pub async fn diff_ids_of(&self, image: &Digest) -> Option<Vec<Digest>> {
        let config: Config = manifest::parse(&self.document(image).await?).ok()?;
        Some(config.rootfs.diff_ids)
    }

    /// The config of a manifest that the node has, where `target` is that manifest or its index.
    pub async fn config_under(&self, target: &Digest) -> Option<Digest> {
        let top: Document = manifest::parse(&self.document(target).await?).ok()?;
        for child in top.manifests.iter().take(MAX_MANIFESTS) {
            if let Some(bytes) = self.document(&child.digest).await {
                return Some(manifest::parse::<Document>(&bytes).ok()?.config?.digest);
            }
        }
        Some(top.config?.digest)
    }

    /// The layers' blobs, by each manifest of the image with this ID. One image has several if it
    /// was pulled in several compressions.
    pub async fn blobs_of(&self, image: &Digest) -> Vec<Vec<Digest>> {
        let mut all = Vec::new();
        for digest in self.manifests_of(image).await.iter().take(MAX_MANIFESTS) {
            let Some(bytes) = self.document(digest).await else { continue };
            if let Ok(manifest) = manifest::parse_document(&bytes, ManifestKind::Manifest) {
                let layers = manifest.layers.into_iter().filter(manifest::Descriptor::is_layer);
                all.push(layers.map(|layer| layer.digest).collect());
            }
        }
        all
    }

    async fn manifests_of(&self, image: &Digest) -> Vec<Digest> {
        let filters = vec![format!("labels.\"{CONFIG_LABEL}\"==\"{image}\"")];
        let request = scoped(ListContentRequest { filters }, CRI_NAMESPACE, None);
        let list = async {
            let mut client = ContentClient::new(self.connection.channel());
            let mut pages = client.list(request).await?.into_inner();
            let mut digests = Vec::new();
            while let Some(page) = pages.message().await? {
                digests
                    .extend(page.info.iter().filter_map(|info| info.digest.parse::<Digest>().ok()));
            }
            Ok(digests)
        };
        self.connection.within(CALL_LIMIT, list).await.unwrap_or_default()
    }

    async fn document(&self, digest: &Digest) -> Option<Vec<u8>> {
        let mut blob = self.open_blob(digest).await.ok()?;
        let mut bytes = Vec::new();
        while let Some(piece) = blob.next().await.ok()? {
            if bytes.len() + piece.len() > MAX_DOCUMENT {
                return None;
            }
            bytes.extend_from_slice(&piece);
        }
        Some(bytes)
    }
}
