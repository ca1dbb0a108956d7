//! Unpacking one layer: Prepare, Apply, Commit.

use std::{
    path::{Path, PathBuf},
    sync::atomic::Ordering,
    time::Duration,
};

use containerd_client::{
    services::v1::{
        ApplyRequest,
        diff_client::DiffClient,
        snapshots::{
            CommitSnapshotRequest, PrepareSnapshotRequest, snapshots_client::SnapshotsClient,
        },
    },
    types::{Descriptor, Mount},
};
use tokio_util::sync::CancellationToken;

use super::{Scratch, Store, StoreError, holders::HolderWatch, scratch::Snapshot};
use crate::{
    classify,
    memo::lock,
    model::{
        Digest, Quoted, Stage,
        observation::{BusyMount, Footprint, StoreFault},
    },
    node::{cri::CallError, host::Need},
};

/// Apply reports no progress, and cancelling it early would hide a busy unmount.
const APPLY_LIMIT: Duration = Duration::from_mins(10);
/// After Ctrl-C, a small layer is let finish, which is the cleanest way to stop.
const GRACE: Duration = Duration::from_millis(500);

/// A blob in the scratch namespace.
pub struct StoredLayer<'a> {
    pub media_type: &'a str,
    pub digest: &'a Digest,
    pub size: u64,
    pub diff_id: Option<&'a Digest>,
    /// What it takes unpacked, if the disk is so tight that this was counted.
    pub counted: Option<Footprint>,
}

impl Scratch<'_> {
    /// Makes the snapshot for the lowest layer while that is on its way.
    pub async fn prepare_base(&self) {
        let mut base = self.base.lock().await;
        *base = Some(self.prepare("").await);
    }

    async fn snapshot_on(&self, parent: &str) -> Result<Snapshot, StoreError> {
        let ready = if parent.is_empty() { self.base.lock().await.take() } else { None };
        let snapshot = match ready {
            Some(snapshot) => snapshot,
            None => self.prepare(parent).await,
        };
        snapshot.map_err(|error| self.store.refused(error))
    }

    pub(super) async fn prepare(&self, parent: &str) -> Result<Snapshot, CallError> {
        let Store { connection, snapshotter, .. } = self.store;
        let key = self.name("unpack");
        let request = self.request(PrepareSnapshotRequest {
            snapshotter: snapshotter.clone(),
            key: key.clone(),
            parent: parent.into(),
            ..PrepareSnapshotRequest::default()
        });
        let mut client = SnapshotsClient::new(connection.channel());
        let mounts = connection.call(client.prepare(request)).await?.mounts;
        Ok(Snapshot { key, mounts })
    }

    /// Unpacks on top of the snapshot `parent`, or of nothing, and names the new snapshot.
    pub async fn unpack(
        &self,
        layer: &StoredLayer<'_>,
        parent: &str,
        stop: &CancellationToken,
    ) -> Result<String, StoreError> {
        let _alone = match layer.counted {
            Some(_) => {
                let turn = stop.run_until_cancelled(self.store.tight_unpack.lock()).await;
                Some(turn.ok_or(StoreError::Stopped)?)
            }
            None => None,
        };
        let unpacked = layer.counted.unwrap_or(Footprint { bytes: layer.size, inodes: 0 });
        self.store.check_need(Stage::Unpack, Need { blobs: 0, unpacked })?;
        let Snapshot { key, mounts } = self.snapshot_on(parent).await?;
        let target = self.store.target(&mounts, parent.is_empty()).await?;
        let applied = self.apply(layer, &target, stop).await?;
        if let Some(expected) = layer.diff_id.filter(|expected| expected.to_string() != applied) {
            let got = self.store.connection.redactor.quote(&applied);
            return Err(StoreFault::WrongDiffId { expected: expected.clone(), got }.into());
        }
        *lock(&self.top) = mounts;
        self.commit(key).await
    }

    /// The directories that hold what has been unpacked so far, the lowest first. None where
    /// snapshots are no plain directories.
    pub fn layer_dirs(&self) -> Option<Vec<PathBuf>> {
        let mounts = lock(&self.top);
        let directories: Vec<&str> = match &mounts[..] {
            [] => Vec::new(),
            [only] if only.r#type == "bind" => vec![&only.source],
            [only] if only.r#type == "overlay" => {
                let option =
                    |name: &str| only.options.iter().find_map(|text| text.strip_prefix(name));
                option("lowerdir=")?.rsplit(':').chain([option("upperdir=")?]).collect()
            }
            _ => return None,
        };
        directories.into_iter().map(|directory| self.store.reach(directory.as_ref())).collect()
    }

    /// An empty snapshot, to be the parent of a layer whose real one is in kubelet's namespace.
    /// With a parent, containerd unpacks as it does any layer above the base.
    pub async fn stand_in(&self) -> Result<String, StoreError> {
        self.commit(self.snapshot_on("").await?.key).await
    }

    async fn commit(&self, key: String) -> Result<String, StoreError> {
        let Store { connection, snapshotter, .. } = self.store;
        let name = self.name("layer");
        let request = CommitSnapshotRequest {
            snapshotter: snapshotter.clone(),
            name: name.clone(),
            key,
            ..CommitSnapshotRequest::default()
        };
        connection
            .call(SnapshotsClient::new(connection.channel()).commit(self.request(request)))
            .await
            .map_err(|error| self.store.refused(error))?;
        Ok(name)
    }

    /// The digest of what was unpacked.
    pub(super) async fn apply(
        &self,
        layer: &StoredLayer<'_>,
        mounts: &[Mount],
        stop: &CancellationToken,
    ) -> Result<String, StoreError> {
        let store = self.store;
        let size = layer.size.try_into().unwrap_or(i64::MAX);
        let diff = Descriptor {
            media_type: layer.media_type.into(),
            digest: layer.digest.to_string(),
            size,
            ..Descriptor::default()
        };
        let request = self.request(ApplyRequest {
            diff: Some(diff),
            mounts: mounts.into(),
            ..ApplyRequest::default()
        });
        let mut client = DiffClient::new(store.connection.channel());
        let mut watch =
            HolderWatch::new(store.root.clone(), store.process, store.connection.redactor.clone());
        let uses_tmpmount = store.uses_tmpmount(mounts);
        let limit = APPLY_LIMIT + Duration::from_secs(layer.size >> 20);
        let stopped = async {
            stop.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let outcome = tokio::select! {
            biased;
            reply = store.connection.within(limit, client.apply(request)) => Ok(reply),
            shortage = store.disk.watch() => {
                Err(StoreFault::Pressure(Stage::Unpack, shortage).into())
            }
            () = stopped => Err(StoreError::Stopped),
            never = watch.run(), if uses_tmpmount => match never {},
        };
        let (error, has_ended) = match outcome {
            Ok(Ok(reply)) => {
                let applied = reply.into_inner().applied;
                return Ok(applied.map(|applied| applied.digest).unwrap_or_default());
            }
            Ok(Err(error)) => {
                if let CallError::Refused { text, said, .. } = &error
                    && let Some(mount) = classify::busy_mount(text)
                {
                    return Err(store.busy(&mount, said.clone(), watch).await);
                }
                let has_ended = matches!(error, CallError::Refused { .. });
                (store.error(Stage::Unpack, error), has_ended)
            }
            Err(error) => (error, false),
        };
        if !has_ended {
            self.needs_gc.store(true, Ordering::Relaxed);
        }
        store.await_unmount(mounts).await;
        if matches!(error.fault(), Some(StoreFault::NoSpace { .. })) {
            store.free_space_of(mounts).await;
        }
        Err(error)
    }
}

impl Store {
    /// The error for a failed call to the snapshotter, which is no fault of a layer's archive.
    fn refused(&self, error: CallError) -> StoreError {
        let error = self.error(Stage::Unpack, error);
        match error.fault() {
            Some(StoreFault::Corrupt(said)) => {
                StoreFault::UnpackRefused(self.refusal(said.clone())).into()
            }
            _ => error,
        }
    }

    async fn busy(&self, mount: &Path, said: Quoted, watch: HolderWatch) -> StoreError {
        let holders = watch.finish(mount).await;
        let watchers = self.scanners().await.found.clone();
        // The daemon named this mount in its answer to our own call, so it is ours.
        let not_detached = self.detach(mount).await.err().map(Quoted::of);
        let mount = mount.into();
        StoreFault::Busy(BusyMount { mount, said, holders, watchers, not_detached }).into()
    }
}
