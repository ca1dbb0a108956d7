//! What the node already has. Kubelet's pull skips it, and relies on it.

use futures_util::future::join_all;

use crate::{
    model::{
        Platform, Reference,
        observation::{Fault, HeldParts, Presence, Want},
    },
    node::{
        containerd::store::Store,
        walk::{context::Context, fetch::Fetch, suspects::BlobState},
    },
    registry::Plan,
};

/// What the node holds is for its own platform.
pub fn node_store(context: &Context) -> Option<&Store> {
    context.runtime.containerd_store().filter(|_| context.profile().platform == Platform::native())
}

pub fn store_of_node<'a>(fetch: &Fetch<'a>) -> Option<&'a Store> {
    node_store(fetch.context)
}

/// Whether the node has the image's first `layers` unpacked.
pub async fn has_unpacked(fetch: &Fetch<'_>, store: &Store, layers: usize) -> bool {
    match fetch.diff_ids.get().and_then(|ids| ids.get(..layers)) {
        Some(ids) => store.holds_snapshot(ids).await,
        None => false,
    }
}

/// `image` is by digest, and `part` is what the attempt failed at.
pub async fn holdings(fetch: &Fetch<'_>, image: &Reference, part: &Want) -> HeldParts {
    let (Some(store), Some(blob)) = (store_of_node(fetch), part.blob()) else {
        return HeldParts::default();
    };
    HeldParts {
        image: match &fetch.context.cri {
            Some(cri) => matches!(cri.presence(&image.clone().into()).await, Presence::Present),
            None => false,
        },
        blob: store.holds_blob(&blob.digest).await,
        unpacked: match part {
            Want::Layer { number, .. } => has_unpacked(fetch, store, *number).await,
            _ => false,
        },
        base_layer: has_unpacked(fetch, store, 1).await,
    }
}

/// Kubelet's pull reads the node's copy of an index, manifest or config, whatever its state.
pub async fn check_documents(fetch: &Fetch<'_>, plan: &Plan) -> Result<(), Fault> {
    let Some(store) = store_of_node(fetch) else { return Ok(()) };
    let digests = plan.documents.iter().chain(plan.config.iter().map(|config| &config.digest));
    let faults = join_all(digests.map(|digest| store.damaged_blob(digest))).await;
    let first = faults.into_iter().flatten().next();
    first.map(|fault| Fault::Store(Box::new(fault), None)).map_or(Ok(()), Err)
}

/// How far the node has got with each of the plan's blobs.
pub async fn blob_states(fetch: &Fetch<'_>, plan: &Plan) -> Vec<BlobState> {
    let Some(store) = store_of_node(fetch) else { return Vec::new() };
    let ingests = store.downloads().await.unwrap_or_default().ingests;
    let mut states = Vec::new();
    for (at, blob) in plan.blobs().enumerate() {
        states.push(BlobState {
            is_held: store.holds_blob(&blob.digest).await
                || has_unpacked(fetch, store, at + 1).await,
            is_unfinished: ingests
                .iter()
                .any(|ingest| ingest.digest.as_ref() == Some(&blob.digest)),
        });
    }
    states
}
