//! Downloading whole layers in search of the fault that kubelet met, the likeliest first.

use std::{sync::atomic::Ordering, time::Instant};

use tokio_util::sync::CancellationToken;

use super::{
    fetch::Fetch,
    held::{has_unpacked, store_of_node},
};
use crate::{
    model::{
        Job, KubeletError,
        observation::{AttemptFailure, Fault, ImageFault, LayerCheck},
    },
    registry::Plan,
    verdict::kubelet_error::{self, Candidate, Suspicion},
};

/// Reads, one at a time and without storing them, the blobs that are at least `least` suspect.
pub async fn read(
    fetch: &Fetch<'_>,
    job: &Job,
    plan: &Plan,
    least: Suspicion,
) -> Result<(), AttemptFailure> {
    let Some(error) = &job.kubelet_error else { return Ok(()) };
    let (began, budget) = (Instant::now(), job.max_bytes.unwrap_or(u64::MAX));
    let (received, spent) = (&fetch.context.client.received, CancellationToken::new());
    let before = received.load(Ordering::Relaxed);
    let (mut hosts, ranked) = (Vec::new(), ranked(fetch, error, plan).await);
    for (_, at) in ranked.into_iter().filter(|&(suspicion, _)| suspicion <= least) {
        let (descriptor, want) = plan.blob(at);
        if fetch.session.inline(descriptor).is_some() {
            continue;
        }
        // With no Range, as containerd asks for it: a layer larger than the budget may break early.
        let mut download = fetch.session.open(descriptor, want, None).await?;
        let count = |bytes: &[u8]| {
            fetch.count(bytes.len());
            if received.load(Ordering::Relaxed) - before > budget {
                spent.cancel();
            }
        };
        // A download may never have to wait, so the budget is asked first.
        tokio::select! {
            biased;
            () = spent.cancelled() => {}
            outcome = download.verify(count) => outcome?,
        }
        if spent.is_cancelled() {
            let bytes = plan.bytes().max(received.load(Ordering::Relaxed) - before);
            return Err(Fault::Image(ImageFault::OverBudget { bytes, budget }).into());
        }
        hosts.push(Some(download.host().clone()));
    }
    if !hosts.is_empty() {
        fetch.passed_layers(LayerCheck::Verified, hosts, began.elapsed());
    }
    Ok(())
}

async fn ranked(fetch: &Fetch<'_>, error: &KubeletError, plan: &Plan) -> Vec<(Suspicion, usize)> {
    let store = store_of_node(fetch);
    let unfinished = match store {
        Some(store) => store.downloads().await.unwrap_or_default().ingests,
        None => Vec::new(),
    };
    let mut blobs = Vec::new();
    for (at, blob) in plan.blobs().enumerate() {
        let (digest, diff_id) = (&blob.digest, fetch.diff_ids.get().and_then(|ids| ids.get(at)));
        let is_held = match store {
            Some(store) => {
                store.holds_blob(digest).await || has_unpacked(fetch, store, at + 1).await
            }
            None => false,
        };
        let is_unfinished = unfinished.iter().any(|it| it.digest.as_ref() == Some(digest));
        blobs.push(Candidate { digest, diff_id, size: blob.size, is_unfinished, is_held });
    }
    kubelet_error::suspects(error, &blobs)
}
