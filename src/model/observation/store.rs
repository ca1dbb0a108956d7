//! What was seen when containerd did not store, unpack or unmount a layer.

use std::path::PathBuf;

use super::Want;
use crate::model::{Cause, Digest, Quoted, Stage};

/// One of the image's own layers, as against the probe's synthetic one.
#[derive(Clone, Debug)]
pub struct ImageLayer {
    pub want: Want,
    pub media_type: Quoted,
}

#[derive(Clone, Debug)]
pub enum StoreFault {
    /// The content store refuses the bytes, with space to spare.
    WriteRefused(Quoted),
    SnapshotterRefused(SnapshotRefusal),
    /// The layer's archive cannot be read.
    Corrupt(Quoted),
    /// A sound layer unpacks where this one does not, though its archive can be read.
    BadEntry(SnapshotRefusal),
    /// Plain files unpack, and a synthetic layer with what many upper layers have does not.
    PlainLayersOnly(SnapshotRefusal),
    /// Even a sound gzip layer is refused as corrupt.
    UnpacksNothing(Quoted),
    /// The node's own copy of a blob cannot be read, or is not what its digest names.
    Damaged {
        digest: Digest,
        said: Option<Quoted>,
    },
    NoSpace {
        stage: Stage,
        said: Quoted,
        usage: Option<Usage>,
    },
    /// The probe stopped short of one of kubelet's thresholds.
    Pressure(Stage, Shortage),
    /// The store hashed the bytes to something else.
    WrongDigest(Option<Digest>),
    WrongDiffId {
        expected: Digest,
        got: Quoted,
    },
    Busy(BusyMount),
}

impl StoreFault {
    pub fn cause(&self) -> Cause {
        match self {
            Self::WriteRefused(_) | Self::Damaged { .. } | Self::WrongDigest(_) => {
                Cause::StoreFailed
            }
            Self::SnapshotterRefused(_)
            | Self::BadEntry(_)
            | Self::PlainLayersOnly(_)
            | Self::UnpacksNothing(_) => Cause::SnapshotterFailed,
            Self::Corrupt(_) => Cause::Corrupt,
            Self::NoSpace { stage: Stage::Unpack, .. } => Cause::UnpackNoSpace,
            Self::NoSpace { .. } => Cause::LayerNoSpace,
            Self::Pressure(Stage::Unpack, _) => Cause::UnpackDiskPressure,
            Self::Pressure(..) => Cause::LayerDiskPressure,
            Self::WrongDiffId { .. } => Cause::DiffIdMismatch,
            Self::Busy(_) => Cause::Busy,
        }
    }

    /// The probe held back to protect the node, which says nothing of the real pull.
    pub fn is_probe_limit(&self) -> bool {
        matches!(self, Self::Pressure(..))
    }
}

#[derive(Clone, Debug)]
pub struct SnapshotRefusal {
    pub said: Quoted,
    /// The type of the one that holds the snapshots.
    pub file_system: Option<Quoted>,
}

#[derive(Clone, Debug)]
pub struct BusyMount {
    pub mount: PathBuf,
    pub said: Quoted,
    pub holders: Vec<Holder>,
    /// The scanners that watch containerd's root.
    pub watchers: Vec<Holder>,
    /// Why the probe's own mount is still there, if it is.
    pub not_detached: Option<Quoted>,
}

/// A process that keeps a mount busy, or may do so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub pid: i32,
    pub name: Quoted,
    pub owner: Option<Owner>,
    pub how: Hold,
    pub path: Quoted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Unit(Quoted),
    /// By `NAMESPACE/NAME`, or else by its uid.
    Pod(Quoted),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    WorkingDirectory,
    OpenFile,
    MappedFile,
    Fanotify,
    Inotify,
}

/// The processes that are told of files written where containerd unpacks.
#[derive(Clone, Debug)]
pub struct Scanners {
    pub found: Vec<Holder>,
    /// False if the search ran out of time.
    pub is_complete: bool,
}

/// The space on one file system.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub path: PathBuf,
    pub free_bytes: u64,
    pub bytes: u64,
    pub free_inodes: u64,
    /// Zero on file systems that make inodes as they go.
    pub inodes: u64,
}

impl Usage {
    pub fn is_out_of_inodes(&self) -> bool {
        self.inodes > 0 && self.free_inodes < 4
    }
}

/// What kubelet does when less than this is free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskThreshold {
    EvictsForBytes(u64),
    EvictsForInodes(u64),
    DeletesImages(u64),
}

#[derive(Clone, Debug)]
pub struct Shortage {
    pub usage: Usage,
    pub threshold: DiskThreshold,
    /// What the next step would write, where that is known.
    pub needed: u64,
}

/// overlayfs has fewer directories than containerd has snapshots on record.
#[derive(Clone, Debug)]
pub struct LostSnapshots {
    pub directory: PathBuf,
    pub recorded: usize,
    pub found: usize,
}
