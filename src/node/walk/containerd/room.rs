//! Whether an image fits on a disk that the probe must not fill to find out.

use std::{collections::HashSet, sync::OnceLock};

use crate::{
    model::{
        Stage,
        observation::{Footprint, StoreFault},
    },
    node::{
        containerd::store::Store,
        host::Need,
        layer::{Counter, Space},
        walk::fetch::Fetch,
    },
    registry::Plan,
};

/// Free space of this many times an image's compressed size leaves little doubt that it fits.
pub const ROOMY: u64 = 32;
/// With less than this to spare beyond that, a layer is counted before it is unpacked, because an
/// unpack could fill the disk faster than it can be stopped.
const SPARE: Footprint = Footprint { bytes: 2 << 30, inodes: 200_000 };

/// What the layers of one image take.
pub struct Room<'a> {
    fetch: &'a Fetch<'a>,
    store: &'a Store,
    plan: &'a Plan,
    /// None where a count says nothing of the disk.
    space: Option<Space>,
    is_tight: bool,
    counts: Vec<OnceLock<Footprint>>,
}

impl<'a> Room<'a> {
    /// For the lowest `layers` of `plan`.
    pub fn new(fetch: &'a Fetch<'a>, store: &'a Store, plan: &'a Plan, layers: usize) -> Self {
        let most = Footprint { bytes: plan.bytes().saturating_mul(ROOMY), inodes: 0 };
        Self {
            fetch,
            store,
            plan,
            space: store.space(),
            is_tight: store.disk.nears_full(Need { blobs: 0, unpacked: most.plus(SPARE) }),
            counts: vec![OnceLock::new(); layers],
        }
    }

    /// A counter for a layer that is about to be downloaded, if the disk is tight.
    pub fn counter(&self) -> Option<Counter> {
        self.space.filter(|_| self.is_tight).map(Counter::new)
    }

    pub async fn note(&self, at: usize, counter: Counter) {
        let _ = self.counts[at].set(counter.finish().await);
    }

    pub fn counted(&self, at: usize) -> Option<Footprint> {
        self.counts[at].get().copied()
    }

    /// The first layer above the `reused` ones that a pull has no room for, with its index. A pull
    /// keeps every blob until the last layer is unpacked.
    pub async fn first_misfit(&self, reused: usize) -> Option<(usize, StoreFault)> {
        // They tell whether the node has the lower layers, which a pull would not write again.
        self.fetch.read_diff_ids(self.plan).await.ok()?;
        let layers = &self.plan.layers[..self.counts.len()];
        let mut need = Need::default();
        let mut stored = HashSet::new();
        for (at, layer) in layers.iter().enumerate().skip(reused) {
            if stored.insert(&layer.digest) && !self.store.holds_blob(&layer.digest).await {
                need.blobs = need.blobs.saturating_add(layer.size.unwrap_or(0));
            }
            if let Some(fault) = self.store.no_space_for(Stage::Layers, need) {
                return Some((at, fault));
            }
        }
        for at in reused..layers.len() {
            need.unpacked = need.unpacked.plus(self.count(at).await?);
            if let Some(fault) = self.store.no_space_for(Stage::Unpack, need) {
                return Some((at, fault));
            }
        }
        None
    }

    /// A layer that was not counted on its way to the store is downloaded for it, and not stored.
    async fn count(&self, at: usize) -> Option<Footprint> {
        if let Some(counted) = self.counted(at) {
            return Some(counted);
        }
        let counter = Counter::new(self.space?);
        let (descriptor, want) = self.plan.blob(at);
        if let Some(bytes) = self.fetch.session.inline(descriptor) {
            counter.add(bytes.into()).await;
        } else {
            let mut download = self.fetch.open(descriptor, want, None).await.ok()?;
            while let Some(bytes) = download.next().await.ok()? {
                self.fetch.count(bytes.len());
                if !counter.add(bytes).await {
                    break;
                }
            }
        }
        Some(counter.finish().await)
    }
}
