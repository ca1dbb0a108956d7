//! The `layers` and `unpack` stages on a runtime that has no way to try a layer.
//!
//! The probe reads each archive itself and writes nothing: it checks digests, diff IDs and entries,
//! and counts whether they fit.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;

use super::{
    fetch::Fetch,
    layers::{self, SAMPLE_BYTES},
    suspects::BlobState,
};
use crate::{
    model::{
        Depth, Digest, HeldLayers, Host, Job, Platform, Reference, Reused, Stage,
        observation::{
            AttemptFailure, Event, Fault, Footprint, HeldParts, ImageFault, ImageLayer, LayerCheck,
            NoSpaceProof, Presence, StoreFault, Want,
        },
    },
    node::{
        host::Need,
        layer::{Contents, LayerReader, LayerStore, examine},
    },
    registry::Plan,
    verdict::{hosts::leading_fault, in_probe},
};

/// Across all images. Each takes a thread, and for zstd a window of several mebibytes.
const MAX_ARCHIVES: usize = 3;

pub struct Checker {
    archive_slots: Semaphore,
}

impl Default for Checker {
    fn default() -> Self {
        Self { archive_slots: Semaphore::new(MAX_ARCHIVES) }
    }
}

impl Checker {
    pub async fn check(
        &self,
        fetch: &Fetch<'_>,
        job: &Job,
        plan: &Plan,
    ) -> Result<(), AttemptFailure> {
        let store = fetch.context.runtime.layer_store();
        let mut outcome = match store {
            Some(store) if job.depth == Depth::Full && !plan.is_artifact() => {
                fetch.context.unless_stopped(self.read_in_full(fetch, job, plan, store)).await?
            }
            _ => sample(fetch, job, plan, store).await,
        };
        let node = fetch.context.profile();
        let media_types = plan.layers.iter().map(|layer| layer.media_type.as_str());
        fetch.remark(in_probe::unchecked(media_types, node));
        if let Err(failure) = &mut outcome {
            in_probe::excuse_first_wait(failure, plan.layers.len(), node);
        }
        outcome
    }

    async fn read_in_full(
        &self,
        fetch: &Fetch<'_>,
        job: &Job,
        plan: &Plan,
        store: &LayerStore,
    ) -> Result<(), AttemptFailure> {
        let began = Instant::now();
        let diff_ids = fetch.read_diff_ids(plan).await?;
        job.max_bytes.inspect(|&budget| fetch.limit_to(budget));
        let held = held_layers(fetch);
        let skips_held = job.held_layers == HeldLayers::Reused && held < plan.layers.len();
        let reused = if skips_held { held } else { 0 };
        if let Err(AttemptFailure::Hosts(failures)) =
            fetch.read_blobs(plan, (0..reused).collect(), Some(SAMPLE_BYTES)).await
        {
            let fault = Some(leading_fault(&failures)).filter(|fault| !fault.is_probe_limit());
            fetch.remark(fault.map(|fault| Fault::InReusedLayer(Box::new(fault.clone()))));
        }
        // Each layer is a file of its own before it is unpacked.
        for at in held..plan.layers.len() {
            let need = Need { blobs: plan.bytes_of(at..at + 1), ..Need::default() };
            check_room(fetch, store, plan, at, Stage::Layers, need)?;
        }
        fetch.expect(plan.bytes_of(reused..plan.layers.len()));

        let read =
            |at| Box::pin(self.read_layer(fetch, plan, at, diff_ids.get(at), store, at >= held));
        let mut layers =
            stream::iter(reused..plan.layers.len()).map(read).buffered(fetch.parallel_downloads());
        let mut hosts = Vec::new();
        let mut unpacked = Footprint::default();
        let mut are_all_read = true;
        while let Some((host, contents)) = layers.try_next().await? {
            let at = reused + hosts.len();
            hosts.push(Some(host));
            if at >= held && store.sizes_count {
                unpacked = unpacked.plus(contents.footprint);
                let need = Need { blobs: plan.bytes_of(at..at + 1), unpacked };
                check_room(fetch, store, plan, at, Stage::Unpack, need)?;
            }
            let Contents { diff_id, flaw, .. } = contents;
            are_all_read &= diff_id.is_some();
            // The probe cannot decrypt one, so it takes it for broken.
            if !in_probe::is_encrypted(&plan.layers[at].media_type)
                && let Some(fault) = in_probe::fault(diff_ids.get(at), diff_id, flaw)
            {
                return Err(store_fault(fetch, plan, at, fault));
            }
        }
        let bytes = plan.bytes_of(0..reused);
        let check = match reused.try_into().unwrap_or(u32::MAX) {
            0 => LayerCheck::Verified,
            layers => LayerCheck::VerifiedAbove(Reused { layers, bytes }),
        };
        let count = hosts.len();
        fetch.passed_layers(check, hosts, began.elapsed());
        if are_all_read {
            fetch.passed(Event::Unpacked(Some(count)), Duration::ZERO);
        }
        Ok(())
    }

    /// `is_written`: the node lacks the layer, so its size counts.
    async fn read_layer(
        &self,
        fetch: &Fetch<'_>,
        plan: &Plan,
        at: usize,
        diff_id: Option<&Digest>,
        store: &LayerStore,
        is_written: bool,
    ) -> Result<(Host, Contents), AttemptFailure> {
        let _slot = self.archive_slots.acquire().await;
        let (descriptor, want) = plan.blob(at);
        let mut download = fetch.open(descriptor, want, None).await?;
        let expected = diff_id.unwrap_or(&descriptor.digest).clone();
        let space = store.space(is_written);
        let reader = LayerReader::spawn(move |layer| examine(layer, &expected, space));
        let mut hasher = descriptor.digest.hasher();
        while let Some(bytes) = download.next().await? {
            hasher.update(&bytes);
            fetch.count(bytes.len());
            download.while_storing(reader.add(bytes)).await;
        }
        download.check_digest(hasher.finish())?;
        Ok((download.host().clone(), reader.finish().await))
    }
}

async fn sample(
    fetch: &Fetch<'_>,
    job: &Job,
    plan: &Plan,
    store: Option<&LayerStore>,
) -> Result<(), AttemptFailure> {
    let states = async {
        let held = held_layers(fetch);
        (0..plan.layers.len())
            .map(|at| BlobState { is_held: at < held, is_unfinished: false })
            .collect()
    };
    layers::read(fetch, job, plan, states).await?;
    let bytes = plan.bytes_of(held_layers(fetch).min(plan.layers.len())..plan.layers.len());
    let tight =
        store.and_then(|store| store.disk.fullest()).filter(|usage| usage.free_bytes < bytes);
    fetch.remark(tight.map(|usage| Fault::Image(ImageFault::LargerThanFreeSpace { bytes, usage })));
    Ok(())
}

/// How many of the lowest layers the node has unpacked, once the config has been read.
fn held_layers(fetch: &Fetch<'_>) -> usize {
    let is_own = fetch.context.profile().platform == Platform::native();
    let store = fetch.context.runtime.layer_store().filter(|_| is_own);
    store.zip(fetch.diff_ids.get()).map_or(0, |(store, diff_ids)| store.held_layers(diff_ids))
}

fn check_room(
    fetch: &Fetch<'_>,
    store: &LayerStore,
    plan: &Plan,
    at: usize,
    stage: Stage,
    need: Need,
) -> Result<(), AttemptFailure> {
    let Some((usage, share)) = store.disk.cannot_hold(need) else { return Ok(()) };
    let fault =
        StoreFault::NoSpace { stage, proof: NoSpaceProof::Counted(share), usage: Some(usage) };
    Err(store_fault(fetch, plan, at, fault))
}

fn store_fault(fetch: &Fetch<'_>, plan: &Plan, at: usize, fault: StoreFault) -> AttemptFailure {
    let (descriptor, want) = plan.blob(at);
    let media_type = fetch.context.redactor().quote(&descriptor.media_type);
    Fault::Store(Box::new(fault), Some(ImageLayer { want, media_type })).into()
}

/// `image` is by digest, and `part` is what the attempt failed at.
pub async fn holdings(fetch: &Fetch<'_>, image: &Reference, part: &Want) -> HeldParts {
    let is_own = fetch.context.profile().platform == Platform::native();
    let cri = fetch.context.cri.as_ref().filter(|_| is_own && matches!(part, Want::Layer { .. }));
    HeldParts {
        // These runtimes fetch the manifests again even for an image that they have.
        image: match cri {
            Some(cri) => matches!(cri.presence(&image.clone().into()).await, Presence::Present),
            None => false,
        },
        unpacked: matches!(part, Want::Layer { number, .. } if *number <= held_layers(fetch)),
        // The count of room has left the node's own layers out.
        ..HeldParts::default()
    }
}
