//! Reading the node's own copy of the layers that kubelet would reuse. It changes nothing.

use std::{ops::Range, path::Path};

use tokio_util::sync::CancellationToken;

use super::held::{node_store, store_of_node};
use crate::{
    model::{
        Depth, Digest, ImageName, Job, chain_ids,
        observation::{AttemptFailure, Damage, DamageKind, Fault, LayerUsers},
    },
    node::{
        containerd::store::{
            Record, Store,
            layer_files::{self, Comparison},
        },
        layer::LayerReader,
        walk::{context::Context, fetch::Fetch},
    },
    registry::Plan,
    verdict::damage::{is_suspect, leads, outlasts_a_pull, rank, stops_containers},
};

/// Whether a job goes as far as each file of the node's layers.
pub fn reads_files(job: &Job) -> bool {
    job.depth == Depth::Full || job.reads_whole_layers
}

/// The damage to the image that the node has under this name. It asks no registry.
pub async fn damage_of_image(
    context: &Context,
    name: &ImageName,
    reads_files: bool,
) -> Option<Fault> {
    let store = node_store(context).filter(|store| store.serves_kubelet())?;
    let id = context.cri.as_ref()?.image_id(name).await?.parse().ok()?;
    let diff_ids = store.diff_ids_of(&id).await?;
    let copy =
        NodeCopy { context, store, id: &id, diff_ids: &diff_ids, reads_files, registry: None };
    copy.damage(store.held_layers(&diff_ids).await).await
}

/// Adds the damage to what the node has of `plan` to the `outcome` of the probe's own pull.
pub async fn check(
    fetch: &Fetch<'_>,
    job: &Job,
    plan: &Plan,
    outcome: Result<(), AttemptFailure>,
) -> Result<(), AttemptFailure> {
    let (Some(store), Some(config), Some(diff_ids)) =
        (store_of_node(fetch), &plan.config, fetch.diff_ids.get())
    else {
        return outcome;
    };
    if matches!(&outcome, Err(AttemptFailure::Other(fault)) if matches!(**fault, Fault::DaemonLost(_)))
    {
        return outcome;
    }
    let copy = NodeCopy {
        context: fetch.context,
        store,
        id: &config.digest,
        diff_ids,
        reads_files: reads_files(job),
        registry: Some((fetch, plan)),
    };
    let read = async {
        let held = store.held_layers(diff_ids).await;
        (held, copy.damage(held).await)
    };
    match (fetch.context.unless_stopped(read).await, outcome) {
        (Err(interrupted), Ok(())) => Err(interrupted.into()),
        (Ok((held, Some(damage))), Err(failure)) if !leads(&failure, held) => {
            fetch.remark([damage]);
            Err(failure)
        }
        (Ok((_, Some(damage))), _) => Err(damage.into()),
        (_, outcome) => outcome,
    }
}

/// What the node has of one image.
struct NodeCopy<'a> {
    context: &'a Context,
    store: &'a Store,
    /// The digest of the image's config.
    id: &'a Digest,
    diff_ids: &'a [Digest],
    reads_files: bool,
    /// Where to get a layer's archive if the node has discarded it. None if no pull is made.
    registry: Option<(&'a Fetch<'a>, &'a Plan)>,
}

impl NodeCopy<'_> {
    /// The lowest `held` layers are on record as unpacked. It names the gravest damage, and the
    /// users of the lowest, since a fix must begin there.
    async fn damage(&self, held: usize) -> Option<Fault> {
        let chain_ids: Vec<_> = chain_ids(self.diff_ids).collect();
        let mounted = self.store.mounted_layers(held);
        let mut found = self.in_directories(mounted.clone(), &chain_ids).await;
        if !found.is_empty() {
            // These are not mounted, but the next pull would copy them.
            let below = self.in_directories(0..mounted.start, &chain_ids).await;
            found.splice(..0, below);
        }
        if let Some(chain_id) = chain_ids.get(held) {
            found.extend(self.in_records(held, chain_id).await);
        }
        let lowest = found.first()?.0;
        let (at, kind) = found.into_iter().min_by_key(|(_, kind)| rank(kind))?;
        let users =
            if outlasts_a_pull(&kind) { self.users(&chain_ids[lowest]).await } else { None };
        let chain_id = chain_ids[at].clone();
        let damage = Damage { layer: at + 1, of: chain_ids.len(), chain_id, kind, users };
        Some(Fault::Damage(Box::new(damage)))
    }

    /// The damage to these layers, up to the first that is enough to stop a container.
    async fn in_directories(
        &self,
        layers: Range<usize>,
        chain_ids: &[Digest],
    ) -> Vec<(usize, DamageKind)> {
        let mut found = Vec::new();
        for at in layers {
            let Some(kind) = self.in_directory(at, &chain_ids[at]).await else { continue };
            let is_enough = stops_containers(&kind);
            found.push((at, kind));
            if is_enough {
                break;
            }
        }
        found
    }

    /// The damage that keeps the layer `at`, and those above it, from being on record as unpacked.
    async fn in_records(&self, at: usize, chain_id: &Digest) -> Option<(usize, DamageKind)> {
        match self.store.record(chain_id).await {
            Record::Absent => self.discarded(at).await,
            // Garbage collection removes the two records one after the other, so it is asked again.
            Record::Forgotten(_) => match self.store.record(chain_id).await {
                Record::Forgotten(said) => Some((at, DamageKind::Forgotten(said))),
                _ => None,
            },
            Record::Held | Record::Unknown => None,
        }
    }

    /// A layer from `first` on that a container of the node's image would need, and cannot get.
    async fn discarded(&self, first: usize) -> Option<(usize, DamageKind)> {
        if !self.context.cri.as_ref()?.has_image(self.id).await {
            return None;
        }
        let mut lacking = None;
        for blobs in self.store.blobs_of(self.id).await {
            // One whole set of blobs is enough.
            lacking = Some(self.first_lacking(&blobs, first).await?);
        }
        let (at, blob) = lacking?;
        Some((at, DamageKind::Discarded { blob, is_pulled_again: self.registry.is_some() }))
    }

    async fn first_lacking(&self, blobs: &[Digest], first: usize) -> Option<(usize, Digest)> {
        for (at, blob) in blobs.iter().enumerate().take(self.diff_ids.len()).skip(first) {
            if self.store.lacks_blob(blob).await {
                return Some((at, blob.clone()));
            }
        }
        None
    }

    async fn in_directory(&self, at: usize, chain_id: &Digest) -> Option<DamageKind> {
        let directory = self.store.snapshot_dir(chain_id)?;
        let kind = if self.store.is_gone(&directory) {
            DamageKind::NoDirectory(directory.clone())
        } else if self.reads_files {
            let compared = Box::pin(self.compare(at, chain_id, &directory)).await?;
            DamageKind::Files(compared.damaged_files(directory.clone())?)
        } else {
            return None;
        };
        // Garbage collection may have taken the snapshot meanwhile.
        (self.store.snapshot_dir(chain_id) == Some(directory)).then_some(kind)
    }

    /// None if the directory takes what it took when it was unpacked, or if there is no proof.
    async fn compare(&self, at: usize, chain_id: &Digest, directory: &Path) -> Option<Comparison> {
        let recorded = self.store.recorded_usage(chain_id).await?;
        let directory = self.store.reach(directory)?;
        let stop = CancellationToken::new();
        let _stop_when_dropped = stop.drop_guard_ref();
        let count = {
            let (directory, stop) = (directory.clone(), stop.clone());
            tokio::task::spawn_blocking(move || layer_files::disk_usage(&directory, &stop))
        };
        let found = count.await.ok()??;
        if !is_suspect(recorded, found) {
            return None;
        }
        tracing::debug!("layer {} has shrunk, so it is compared with its archive", at + 1);
        let manifests = self.store.blobs_of(self.id).await;
        let mut comparison = Comparison::new(directory, found.inodes < recorded.inodes);
        for layer in if self.store.copies_parents() { 0 } else { at }..=at {
            comparison = self.with_layer(&comparison, layer, &manifests).await?;
        }
        Some(comparison)
    }

    /// Takes the archive from the node if it has a sound one, and else from the registry.
    async fn with_layer(
        &self,
        so_far: &Comparison,
        at: usize,
        manifests: &[Vec<Digest>],
    ) -> Option<Comparison> {
        let reader = || {
            let (so_far, diff_id) = (so_far.clone(), self.diff_ids[at].clone());
            LayerReader::spawn(move |layer| so_far.with_layer(layer, &diff_id))
        };
        let mut blobs: Vec<_> = manifests.iter().filter_map(|blobs| blobs.get(at)).collect();
        blobs.extend(self.registry.map(|(_, plan)| &plan.layers[at].digest));
        blobs.dedup();
        for digest in blobs {
            let Ok(mut blob) = self.store.open_blob(digest).await else { continue };
            let reader = reader();
            while let Ok(Some(piece)) = blob.next().await
                && reader.add(piece).await
            {}
            if let Some(compared) = reader.finish().await {
                return Some(compared);
            }
        }
        let (fetch, plan) = self.registry?;
        let (descriptor, want) = plan.blob(at);
        let mut download = fetch.open(descriptor, want, None).await.ok()?;
        let reader = reader();
        while let Some(piece) = download.next().await.ok()? {
            fetch.count(piece.len());
            if !reader.add(piece).await {
                break;
            }
        }
        reader.finish().await
    }

    async fn users(&self, chain_id: &Digest) -> Option<LayerUsers> {
        let cri = self.context.cri.as_ref()?;
        let mut images = Vec::new();
        for image in cri.stored_images().await? {
            let diff_ids = self.store.diff_ids_of(&image.id).await.unwrap_or_default();
            if chain_ids(&diff_ids).any(|other| other == *chain_id) {
                images.push(image);
            }
        }
        images.sort_by_key(|image| image.names.first().map(ToString::to_string));
        let pods = cri.pods_of(&images).await?;
        Some(LayerUsers { chain_id: chain_id.clone(), images, pods })
    }
}
