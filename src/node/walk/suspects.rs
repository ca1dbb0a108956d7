//! Downloading whole layers in search of the fault that kubelet met, the likeliest first.

use std::{sync::atomic::Ordering, time::Instant};

use tokio_util::sync::CancellationToken;

use super::fetch::Fetch;
use crate::{
    model::{
        Job, KubeletError,
        observation::{AttemptFailure, Fault, ImageFault, LayerCheck},
    },
    registry::Plan,
    verdict::kubelet_error::{self, Candidate, Suspicion},
};

/// How far the node has got with one of an image's blobs.
#[derive(Clone, Copy, Default)]
pub struct BlobState {
    pub is_held: bool,
    pub is_unfinished: bool,
}

/// Reads, one at a time and without storing them, the blobs that are at least `least` suspect.
/// `states` is empty where the runtime does not show them.
pub async fn read(
    fetch: &Fetch<'_>,
    job: &Job,
    plan: &Plan,
    least: Suspicion,
    states: &[BlobState],
) -> Result<(), AttemptFailure> {
    let Some(error) = &job.kubelet_error else { return Ok(()) };
    let (began, budget) = (Instant::now(), job.max_bytes.unwrap_or(u64::MAX));
    let (received, spent) = (&fetch.context.client.received, CancellationToken::new());
    let before = received.load(Ordering::Relaxed);
    let mut hosts = Vec::new();
    let ranked = ranked(fetch, error, plan, states);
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

fn ranked(
    fetch: &Fetch<'_>,
    error: &KubeletError,
    plan: &Plan,
    states: &[BlobState],
) -> Vec<(Suspicion, usize)> {
    let mut blobs = Vec::new();
    for (at, blob) in plan.blobs().enumerate() {
        let BlobState { is_held, is_unfinished } = states.get(at).copied().unwrap_or_default();
        let diff_id = fetch.diff_ids.get().and_then(|ids| ids.get(at));
        blobs.push(Candidate {
            digest: &blob.digest,
            diff_id,
            size: blob.size,
            is_unfinished,
            is_held,
        });
    }
    kubelet_error::suspects(error, &blobs)
}
