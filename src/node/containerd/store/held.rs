//! What kubelet's namespace holds, and whether it is sound. A real pull builds on it; the probe's
//! own namespace does not, so damage there shows only when it is looked for. Nothing here writes.

use std::collections::HashSet;

use bytes::Bytes;
use containerd_client::services::v1::{
    InfoRequest, ReadContentRequest, ReadContentResponse,
    content_client::ContentClient,
    snapshots::{Kind, ListSnapshotsRequest, snapshots_client::SnapshotsClient},
};
use tonic::{Code, Streaming};

use super::{Store, scratch::PREFIX};
use crate::{
    model::{Digest, observation::StoreFault},
    node::{
        containerd::api::scoped,
        cri::{CALL_LIMIT, CallError},
    },
};

/// One of kubelet's blobs, as containerd reads it out.
pub struct HeldBlob<'a> {
    store: &'a Store,
    pieces: Streaming<ReadContentResponse>,
}

impl HeldBlob<'_> {
    pub async fn next(&mut self) -> Result<Option<Bytes>, CallError> {
        let piece = self.store.connection.within(CALL_LIMIT, self.pieces.message()).await?;
        Ok(piece.map(|piece| piece.data.into()))
    }
}

impl Store {
    /// Whether kubelet's pull would find this blob on the node, and not download it.
    pub async fn holds_blob(&self, digest: &Digest) -> bool {
        let namespaces = self.namespaces().await.unwrap_or_default();
        // By default a blob is shared with every namespace, such as ctr's or Docker's.
        for namespace in namespaces.iter().filter(|name| !name.starts_with(PREFIX)) {
            if self.has_record(namespace, digest).await {
                return true;
            }
        }
        false
    }

    async fn has_record(&self, namespace: &str, digest: &Digest) -> bool {
        self.look_up_blob(namespace, digest).await.is_ok()
    }

    /// Whether containerd says that kubelet's namespace has no such blob.
    pub async fn lacks_blob(&self, digest: &Digest) -> bool {
        self.look_up_blob(&self.images_namespace, digest)
            .await
            .is_err_and(|error| error.is(Code::NotFound))
    }

    async fn look_up_blob(&self, namespace: &str, digest: &Digest) -> Result<(), CallError> {
        let request = scoped(InfoRequest { digest: digest.to_string() }, namespace, None);
        let mut client = ContentClient::new(self.connection.channel());
        self.connection.call(client.info(request)).await.map(drop)
    }

    pub async fn open_blob(&self, digest: &Digest) -> Result<HeldBlob<'_>, CallError> {
        let request = ReadContentRequest { digest: digest.to_string(), offset: 0, size: 0 };
        let mut client = ContentClient::new(self.connection.channel());
        let pieces = self
            .connection
            .call(client.read(scoped(request, &self.images_namespace, None)))
            .await?;
        Ok(HeldBlob { store: self, pieces })
    }

    /// The fault, if this blob is on record and its file is gone or holds something else.
    pub async fn damaged_blob(&self, digest: &Digest) -> Option<StoreFault> {
        if !self.has_record(&self.images_namespace, digest).await {
            return None;
        }
        let said = match self.hash_blob(digest).await {
            Ok(found) if found != *digest => None,
            Err(CallError::Refused { said, .. }) => Some(said),
            _ => return None,
        };
        // Garbage collection may have taken it in between.
        let fault = StoreFault::Damaged { digest: digest.clone(), said };
        self.has_record(&self.images_namespace, digest).await.then_some(fault)
    }

    async fn hash_blob(&self, digest: &Digest) -> Result<Digest, CallError> {
        let mut blob = self.open_blob(digest).await?;
        let mut hasher = digest.hasher();
        while let Some(piece) = blob.next().await? {
            hasher.update(&piece);
        }
        Ok(hasher.finish())
    }

    /// The snapshots that are being written, or are containers' roots.
    pub(super) async fn active_snapshots(&self) -> Result<HashSet<String>, CallError> {
        let request = ListSnapshotsRequest {
            snapshotter: self.snapshotter.clone(),
            filters: vec!["kind==active".into()],
        };
        let list = async {
            let mut client = SnapshotsClient::new(self.connection.channel());
            let mut pages =
                client.list(scoped(request, &self.images_namespace, None)).await?.into_inner();
            let mut names = HashSet::new();
            while let Some(page) = pages.message().await? {
                let wanted = page.info.into_iter().filter(|info| info.kind() == Kind::Active);
                names.extend(wanted.map(|info| info.name));
            }
            Ok(names)
        };
        self.connection.within(CALL_LIMIT, list).await
    }
}
