//! The store of a running daemon, and its errors.

use std::path::{Path, PathBuf};

use containerd_client::services::v1::{ListNamespacesRequest, namespaces_client::NamespacesClient};
use tokio::sync::{Mutex, OnceCell};

use crate::{
    classify,
    model::{
        Cause, Quoted, Stage,
        observation::{
            CallFailure, DaemonLost, Fault, Footprint, ImageLayer, NoSpaceProof, Scanners,
            SnapshotRefusal, StoreFault,
        },
        profile::Eviction,
    },
    node::{
        containerd::{Daemon, Installation, api::CRI_NAMESPACE},
        cri::{CallError, Connection},
        host::{Disk, Mount, Need, Process, Root},
        layer::{Space, UNCOMPRESSED},
    },
};

/// Less than any pull takes.
const LEAST_PULL: Need = Need { blobs: 1, unpacked: Footprint { bytes: 1, inodes: 4 } };

/// How far the probe lets containerd mount a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mounting {
    /// The probe can detach a busy mount, so it unpacks just as a pull does.
    Freely,
    /// It cannot, and nothing points to a scanner.
    WhereNeeded,
    /// It cannot, and there is a scanner, or an unmount has failed before.
    Never,
}

pub struct Store {
    pub connection: Connection,
    pub disk: Disk,
    /// Where the node's own images are.
    pub images_namespace: String,
    pub(super) snapshotter: String,
    pub(super) snapshotter_dir: Option<PathBuf>,
    pub(super) content_dir: Option<PathBuf>,
    pub(super) data_dir: PathBuf,
    pub(super) tmpmounts: PathBuf,
    /// The daemon's process, if it is in sight, and its files.
    pub(super) process: Option<Process>,
    pub(super) root: Root,
    pub(super) scanners: OnceCell<Scanners>,
    pub(super) mounting: OnceCell<Mounting>,
    /// Held while a layer unpacks on a tight disk, since two that fit alone may not fit together.
    pub(super) tight_unpack: Mutex<()>,
}

#[derive(Clone, Debug)]
pub enum StoreError {
    Fault(Box<StoreFault>),
    /// The daemon went away, hung, or did not finish a call in this stage.
    Lost(CallFailure, Stage),
    /// The probe was told to stop.
    Stopped,
}

impl From<StoreFault> for StoreError {
    fn from(fault: StoreFault) -> Self {
        Self::Fault(Box::new(fault))
    }
}

impl StoreError {
    pub fn fault(&self) -> Option<&StoreFault> {
        if let Self::Fault(fault) = self { Some(fault) } else { None }
    }

    /// `layer` is the one in hand, if it is the image's.
    pub fn observed(self, layer: Option<ImageLayer>) -> Fault {
        match self {
            Self::Fault(fault) => Fault::Store(fault, layer),
            Self::Lost(failure, stage) => Fault::DaemonLost(DaemonLost::new(failure, stage)),
            Self::Stopped => Fault::Interrupted,
        }
    }
}

impl Store {
    /// `eviction` is None where no kubelet runs.
    pub fn new(daemon: &Daemon, node: &Installation, eviction: Option<&Eviction>) -> Self {
        let snapshotter_dir = daemon.snapshotter_dir(&node.config.snapshotter);
        let [snapshots, blobs] = [snapshotter_dir.clone(), daemon.content_dir()]
            .map(|directory| directory.unwrap_or_else(|| node.data_dir.clone()));
        Self {
            connection: daemon.connection.clone(),
            images_namespace: CRI_NAMESPACE.into(),
            disk: Disk::new(&node.root, &snapshots, &blobs, eviction),
            snapshotter: node.config.snapshotter.clone(),
            snapshotter_dir,
            content_dir: daemon.content_dir(),
            data_dir: node.data_dir.clone(),
            tmpmounts: node.data_dir.join("tmpmounts"),
            process: node.process,
            root: node.root.clone(),
            scanners: OnceCell::new(),
            mounting: OnceCell::new(),
            tight_unpack: Mutex::new(()),
        }
    }

    /// Whether kubelet pulls through it directly. Only then are its downloads and damage looked at.
    pub fn serves_kubelet(&self) -> bool {
        self.images_namespace == CRI_NAMESPACE
    }

    /// Fails unless writing `bytes` more in `stage` keeps clear of the disk's limits.
    pub fn check_room(&self, stage: Stage, bytes: u64) -> Result<(), StoreError> {
        let need = match stage {
            Stage::Layers => Need { blobs: bytes, ..Need::default() },
            _ => Need { blobs: 0, unpacked: Footprint { bytes, inodes: 0 } },
        };
        self.check_need(stage, need)
    }

    pub(super) fn check_need(&self, stage: Stage, need: Need) -> Result<(), StoreError> {
        self.disk.check(need).map_err(|shortage| {
            let full = self.no_space_for(stage, LEAST_PULL);
            full.unwrap_or(StoreFault::Pressure(stage, shortage)).into()
        })
    }

    /// The fault, if a pull that writes this much must run out of space.
    pub fn no_space_for(&self, stage: Stage, need: Need) -> Option<StoreFault> {
        let (usage, share) = self.disk.cannot_hold(need)?;
        Some(StoreFault::NoSpace { stage, proof: NoSpaceProof::Counted(share), usage: Some(usage) })
    }

    /// What layers are unpacked into. None where their files' sizes do not tell what they take.
    pub fn space(&self) -> Option<Space> {
        let (free_bytes, block_size) = self.disk.snapshot_space()?;
        (self.has_plain_snapshots() && UNCOMPRESSED.contains(&self.file_system()?.as_str()))
            .then_some(Space { free_bytes, block_size })
    }

    /// Whether a snapshot is an ordinary directory, and not a volume of its own.
    pub(super) fn has_plain_snapshots(&self) -> bool {
        ["overlayfs", "native"].contains(&self.snapshotter.as_str())
    }

    pub(super) fn mount_under(&self, directory: &Path) -> Option<Mount> {
        Mount::under(&self.root.resolve(directory).ok()?, self.process.unwrap_or_else(Process::own))
    }

    /// The type of the file system that holds the snapshots.
    pub(super) fn file_system(&self) -> Option<String> {
        let mut directories = self.snapshotter_dir.as_deref().into_iter().chain([&*self.data_dir]);
        Some(directories.find_map(|it| self.mount_under(it))?.file_system)
    }

    pub(super) fn refusal(&self, said: Quoted) -> SnapshotRefusal {
        SnapshotRefusal { said, file_system: self.file_system().map(Quoted::of) }
    }

    pub(super) async fn namespaces(&self) -> Result<Vec<String>, CallError> {
        let mut client = NamespacesClient::new(self.connection.channel());
        let all = self.connection.call(client.list(ListNamespacesRequest::default())).await?;
        Ok(all.namespaces.into_iter().map(|namespace| namespace.name).collect())
    }

    /// The error for a failed call in `stage`, which is `layers` or `unpack`.
    pub(super) fn error(&self, stage: Stage, error: CallError) -> StoreError {
        let (text, said) = match error {
            CallError::Refused { text, said, .. } => (text, said),
            CallError::NoAnswer(failure) => return StoreError::Lost(failure, stage),
        };
        let classify =
            if stage == Stage::Unpack { classify::unpack_error } else { classify::error };
        let cause = classify(&text).and_then(|found| found.cause);
        StoreError::from(match (cause, stage) {
            (Some(Cause::LayerNoSpace | Cause::UnpackNoSpace), _) => {
                let proof = NoSpaceProof::Refused(said);
                StoreFault::NoSpace { stage, proof, usage: self.disk.fullest() }
            }
            (Some(Cause::SnapshotterFailed), Stage::Unpack) => {
                StoreFault::UnpackRefused(self.refusal(said))
            }
            (_, Stage::Unpack) => StoreFault::Corrupt(said),
            _ => StoreFault::WriteRefused(said),
        })
    }
}
