//! Telling a layer that has the wrong media type from one that is corrupt.

use containerd_client::services::v1::{ReadContentRequest, content_client::ContentClient};

use super::{Scratch, StoredLayer};
use crate::{
    classify,
    model::{
        Quoted,
        observation::{Compression, StoreFault},
    },
    node::cri::CALL_LIMIT,
};

impl Scratch<'_> {
    /// The fault, if containerd `said` this of `layer` because of its media type. It finds the
    /// compression by itself wherever the media type names any.
    pub(super) async fn wrong_media_type(
        &self,
        layer: &StoredLayer<'_>,
        said: &Quoted,
    ) -> Option<StoreFault> {
        let is_unknown = classify::is_unknown_media_type(said.as_str());
        let says_plain = layer.media_type.rsplit('.').next() == Some("tar")
            && layer.media_type.starts_with("application/vnd.oci.");
        if !is_unknown && !says_plain {
            return None;
        }
        let found = Compression::of(&self.first_bytes(layer).await?);
        (is_unknown || found.is_some())
            .then(|| StoreFault::WrongMediaType { found, said: said.clone() })
    }

    async fn first_bytes(&self, layer: &StoredLayer<'_>) -> Option<Vec<u8>> {
        let connection = &self.store.connection;
        let request = ReadContentRequest { digest: layer.digest.to_string(), offset: 0, size: 4 };
        let read = async {
            let mut client = ContentClient::new(connection.channel());
            client.read(self.request(request)).await?.into_inner().message().await
        };
        Some(connection.within(CALL_LIMIT, read).await.ok()??.data)
    }
}
