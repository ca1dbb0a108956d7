//! What containerd has on record of kubelet's unpacked layers, and where their files are.

use std::{
    fs::File,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use containerd_client::services::v1::snapshots::{
    StatSnapshotRequest, UsageRequest, snapshots_client::SnapshotsClient,
};
use tonic::Code;

use super::{Store, bolt};
use crate::{
    classify,
    model::{Digest, Quoted, chain_ids, observation::Footprint},
    node::{containerd::api::scoped, cri::CallError},
};

const RECORDS: &str = "io.containerd.metadata.v1.bolt/meta.db";

/// What containerd says of a snapshot in kubelet's namespace.
pub enum Record {
    Held,
    Absent,
    /// containerd has it, and the snapshotter's own records do not.
    Forgotten(Quoted),
    /// The call failed.
    Unknown,
}

impl Store {
    pub async fn record(&self, chain_id: &Digest) -> Record {
        let key = chain_id.to_string();
        let request = StatSnapshotRequest { snapshotter: self.snapshotter.clone(), key };
        let mut client = SnapshotsClient::new(self.connection.channel());
        match self.connection.call(client.stat(scoped(request, &self.images_namespace, None))).await
        {
            Ok(_) => Record::Held,
            Err(CallError::Refused { text, said, .. })
                if classify::is_forgotten_snapshot(&text) =>
            {
                Record::Forgotten(said)
            }
            Err(error) if error.is(Code::NotFound) => Record::Absent,
            Err(_) => Record::Unknown,
        }
    }

    /// Whether kubelet's pull would find these layers unpacked, and skip them.
    pub async fn holds_snapshot(&self, diff_ids: &[Digest]) -> bool {
        let Some(chain_id) = chain_ids(diff_ids).last() else { return false };
        matches!(self.record(&chain_id).await, Record::Held)
    }

    /// How many of the lowest layers the node has unpacked.
    pub async fn held_layers(&self, diff_ids: &[Digest]) -> usize {
        let mut held = 0;
        for chain_id in chain_ids(diff_ids).collect::<Vec<_>>() {
            if !matches!(self.record(&chain_id).await, Record::Held) {
                break;
            }
            held += 1;
        }
        held
    }

    /// What a snapshot took on the disk when it was unpacked.
    pub async fn recorded_usage(&self, chain_id: &Digest) -> Option<Footprint> {
        let key = chain_id.to_string();
        let request = UsageRequest { snapshotter: self.snapshotter.clone(), key };
        let mut client = SnapshotsClient::new(self.connection.channel());
        let usage = client.usage(scoped(request, &self.images_namespace, None));
        let usage = self.connection.call(usage).await.ok()?;
        Some(Footprint {
            bytes: usage.size.try_into().ok()?,
            inodes: usage.inodes.try_into().ok()?,
        })
    }

    /// Whether each snapshot is a copy of its parent, with its own layer on top.
    pub fn copies_parents(&self) -> bool {
        self.snapshotter == "native"
    }

    /// Where a snapshot's files belong, as the daemon sees it. None unless they are in an ordinary
    /// directory. The API tells that only of a snapshot that is made for the purpose, so it is read
    /// from the databases of containerd and of the snapshotter.
    pub fn snapshot_dir(&self, chain_id: &Digest) -> Option<PathBuf> {
        if !self.has_plain_snapshots() {
            return None;
        }
        let open = |path: &Path| File::open(self.root.resolve(path).ok()?).ok();
        let key = chain_id.to_string();
        let buckets = ["v1", &self.images_namespace, "snapshots", &self.snapshotter, &key];
        let records = open(&self.data_dir.join(RECORDS))?;
        let name = bolt::get(&records, &buckets.map(str::as_bytes), b"name")?;

        let default = format!("io.containerd.snapshotter.v1.{}", self.snapshotter);
        let home = self.snapshotter_dir.clone().unwrap_or_else(|| self.data_dir.join(default));
        let id =
            bolt::get(&open(&home.join("metadata.db"))?, &[b"v1", b"snapshots", &name], b"id")?;
        let id = prost::encoding::decode_varint(&mut id.as_slice()).ok()?;
        let snapshot = home.join("snapshots").join(id.to_string());
        Some(if self.copies_parents() { snapshot } else { snapshot.join("fs") })
    }

    pub fn is_gone(&self, directory: &Path) -> bool {
        self.root.metadata(directory).is_err_and(|error| error.kind() == ErrorKind::NotFound)
    }

    /// The path by which the probe reaches one of the daemon's.
    pub fn reach(&self, path: &Path) -> Option<PathBuf> {
        self.root.resolve(path).ok()
    }

    /// The indexes of the layers whose directories make up a root of the lowest `layers`.
    pub fn mounted_layers(&self, layers: usize) -> std::ops::Range<usize> {
        if self.copies_parents() { layers.saturating_sub(1)..layers } else { 0..layers }
    }

    /// The node's own directories of these layers, lowest first, as the probe reaches them.
    pub async fn layer_dirs(&self, diff_ids: &[Digest]) -> Option<Vec<PathBuf>> {
        if !diff_ids.is_empty() && !self.holds_snapshot(diff_ids).await {
            return None;
        }
        let chain_ids: Vec<_> = chain_ids(diff_ids).collect();
        let mounted = &chain_ids[self.mounted_layers(chain_ids.len())];
        mounted.iter().map(|chain_id| self.reach(&self.snapshot_dir(chain_id)?)).collect()
    }
}
