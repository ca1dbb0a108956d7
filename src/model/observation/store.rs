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
    UnpackRefused(SnapshotRefusal),
    /// The layer's archive cannot be read.
    Corrupt(Quoted),
    /// The layer's media type does not say how to read it.
    WrongMediaType {
        found: Option<Compression>,
        said: Quoted,
    },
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
        proof: NoSpaceProof,
        usage: Option<Usage>,
    },
    /// The probe stopped short of one of kubelet's thresholds, or of a full disk.
    Pressure(Stage, Shortage),
    /// The store hashed the bytes to something else.
    WrongDigest(Option<Digest>),
    WrongDiffId {
        expected: Digest,
        got: Quoted,
    },
    Busy(BusyMount),
    /// The test that makes no mount has found what would keep one busy.
    Held(HeldFiles),
    /// Going on takes a mount, which these scanners could keep busy and the probe cannot detach.
    NotMounted(Vec<Holder>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// By a blob's first four bytes.
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 0x08, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum NoSpaceProof {
    /// containerd's error.
    Refused(Quoted),
    /// The least that the pull would write.
    Counted(Footprint),
}

impl StoreFault {
    pub fn cause(&self) -> Cause {
        match self {
            Self::WriteRefused(_) | Self::Damaged { .. } | Self::WrongDigest(_) => {
                Cause::StoreFailed
            }
            Self::UnpackRefused(_)
            | Self::BadEntry(_)
            | Self::PlainLayersOnly(_)
            | Self::UnpacksNothing(_) => Cause::SnapshotterFailed,
            Self::Corrupt(_) | Self::WrongMediaType { .. } => Cause::Corrupt,
            Self::NoSpace { stage: Stage::Unpack, .. } => Cause::UnpackNoSpace,
            Self::NoSpace { .. } => Cause::LayerNoSpace,
            Self::Pressure(Stage::Unpack, _) => Cause::UnpackDiskPressure,
            Self::Pressure(..) => Cause::LayerDiskPressure,
            Self::WrongDiffId { .. } => Cause::DiffIdMismatch,
            Self::Busy(_) | Self::Held(_) => Cause::Busy,
            Self::NotMounted(_) => Cause::Scanner,
        }
    }

    /// The probe held back to protect the node, which says nothing of the real pull.
    pub fn is_probe_limit(&self) -> bool {
        match self {
            Self::Pressure(..) | Self::NotMounted(_) => true,
            Self::Held(held) => held.may_miss_mounts,
            _ => false,
        }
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

/// Files under `tmpmounts` that were held for longer than containerd retries an unmount.
#[derive(Clone, Debug)]
pub struct HeldFiles {
    pub directory: PathBuf,
    pub holders: Vec<Holder>,
    /// The scanners that watch containerd's root.
    pub watchers: Vec<Holder>,
    /// They watch only a mount that exists, and no leak shows that they reach a pull's new one.
    pub may_miss_mounts: bool,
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
    /// There are some, and each has marked a mount, and not a directory or the file system.
    pub watch_one_mount: bool,
}

impl Scanners {
    pub fn may_exist(&self) -> bool {
        !self.found.is_empty() || !self.is_complete
    }
}

/// What files take on a disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    pub bytes: u64,
    pub inodes: u64,
}

impl Footprint {
    #[must_use]
    pub fn plus(self, more: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(more.bytes),
            inodes: self.inodes.saturating_add(more.inodes),
        }
    }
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

/// What must stay free: by what kubelet does with less, or else for the disk's other users.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskThreshold {
    EvictsForBytes(u64),
    EvictsForInodes(u64),
    DeletesImages(u64),
    ReservedBytes(u64),
    ReservedInodes(u64),
}

impl DiskThreshold {
    /// It is the probe's own, and not kubelet's.
    pub fn is_reserve(self) -> bool {
        matches!(self, Self::ReservedBytes(_) | Self::ReservedInodes(_))
    }
}

#[derive(Clone, Debug)]
pub struct Shortage {
    pub usage: Usage,
    pub threshold: DiskThreshold,
    /// What the next step would write, where that is known.
    pub needed: u64,
}
