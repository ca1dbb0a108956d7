//! The lower layers that the node has unpacked. Kubelet's pull skips them, and so may the probe.

use tokio::sync::OnceCell;

use super::held::store_of_node;
use crate::{
    model::{
        HeldLayers, Reused, Stage, chain_ids,
        observation::{AttemptFailure, Fault},
    },
    node::{
        containerd::store::Store,
        walk::{fetch::Fetch, layers::SAMPLE_BYTES},
    },
    registry::Plan,
    verdict::{containerd::unpacking::reused_layers, hosts::leading_fault},
};

/// A layer up to this size costs hardly more than its sample.
const SMALL_LAYER: u64 = 4 * SAMPLE_BYTES;

/// Decides, once for each image, how many of its lowest layers are reused.
pub struct Reuse<'a> {
    fetch: &'a Fetch<'a>,
    plan: &'a Plan,
    /// None if no layer is to be reused.
    store: Option<&'a Store>,
    layers: OnceCell<Result<usize, AttemptFailure>>,
}

impl<'a> Reuse<'a> {
    pub fn new(fetch: &'a Fetch<'a>, plan: &'a Plan, held_layers: HeldLayers) -> Self {
        let is_wanted =
            held_layers == HeldLayers::Reused && fetch.context.profile().is_daemons_pull();
        let store = store_of_node(fetch).filter(|_| is_wanted);
        Self { fetch, plan, store, layers: OnceCell::new() }
    }

    /// Reads the config first, which names the layers.
    pub async fn layers(&self) -> Result<usize, AttemptFailure> {
        self.layers.get_or_init(|| Box::pin(self.decide())).await.clone()
    }

    /// What [`Self::layers`] gave, or none before it has.
    pub fn decided(&self) -> usize {
        self.layers.get().and_then(|layers| layers.as_ref().ok()).copied().unwrap_or(0)
    }

    pub fn summary(&self) -> Option<Reused> {
        let layers = self.decided();
        let bytes = self.plan.bytes_of(0..layers);
        (layers > 0).then(|| Reused { layers: layers.try_into().unwrap_or(u32::MAX), bytes })
    }

    /// Whether the layer `at` is downloaded whole without waiting for the config, reused or not.
    /// That saves the first small ones a round trip.
    pub fn starts_early(&self, at: usize) -> bool {
        let is_small = self.plan.layers[at].size.is_some_and(|size| size <= SMALL_LAYER);
        self.store.is_none() || (is_small && at < self.fetch.parallel_downloads())
    }

    async fn decide(&self) -> Result<usize, AttemptFailure> {
        let waiting = (0..self.plan.layers.len()).filter(|&at| !self.starts_early(at)).count();
        self.fetch
            .session
            .expect_blobs_after_config(waiting.min(self.fetch.parallel_downloads() + 1));
        let diff_ids = self.fetch.read_diff_ids(self.plan).await?;
        let Some(store) = self.store else { return Ok(0) };
        let held = store.held_layers(&diff_ids).await;
        let reused = reused_layers(held, diff_ids.len(), self.fetch.unpacking());
        // A stand-in would hide that each new layer takes room for a copy of its parent too.
        if let Some(parent) = chain_ids(&diff_ids[..reused]).last()
            && store.copies_parents()
        {
            let copy = store.recorded_usage(&parent).await.unwrap_or_default().bytes;
            let copies = copy.saturating_mul((diff_ids.len() - reused) as u64);
            if store.check_room(Stage::Unpack, copies).is_err() {
                return Ok(0);
            }
        }
        Ok(reused)
    }

    /// Reads the first bytes of each reused layer. Only another node would meet a fault there.
    pub async fn sample(&self) {
        let Ok(reused) = self.layers().await else { return };
        let layers = (0..reused).filter(|&at| !self.starts_early(at)).collect();
        if let Err(failure) = self.fetch.read_blobs(self.plan, layers, Some(SAMPLE_BYTES)).await {
            self.note(&failure);
        }
    }

    /// Keeps a registry's fault in a reused layer as a warning.
    pub fn note(&self, failure: &AttemptFailure) {
        if let AttemptFailure::Hosts(failures) = failure {
            let fault = Some(leading_fault(failures)).filter(|fault| !fault.is_probe_limit());
            self.fetch.remark(fault.map(|fault| Fault::InReusedLayer(Box::new(fault.clone()))));
        }
    }
}
