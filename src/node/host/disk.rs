//! Free bytes and inodes where the runtime writes, and how far the probe may use them.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use super::Root;
use crate::model::{
    observation::{DiskThreshold, Footprint, Shortage, Usage},
    profile::{Eviction, Threshold},
};

/// A cancelled unpack writes on for a moment, so the probe stops this far short of a threshold, or
/// halfway to it if that is nearer.
const MARGIN: Footprint = Footprint { bytes: 512 << 20, inodes: 20_000 };
/// Where kubelet sets no threshold, the probe leaves the margin to the disk's other users, or one
/// part in this many of what was free if that is less.
const RESERVE_PARTS: u64 = 4;

/// What is to be written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Need {
    /// Bytes in the content store.
    pub blobs: u64,
    /// In the snapshotter's directory.
    pub unpacked: Footprint,
}

/// One file system.
struct Volume {
    path: PathBuf,
    reached: PathBuf,
    device: u64,
    holds_blobs: bool,
    holds_snapshots: bool,
    /// Each threshold, and how much is free where the probe stops short of it.
    limits: Vec<(DiskThreshold, u64)>,
    /// What root could write before the probe had stored anything.
    room_at_first: Footprint,
}

pub struct Disk {
    volumes: Vec<Volume>,
}

impl Disk {
    /// `eviction` is None where no kubelet runs.
    pub fn new(root: &Root, snapshots: &Path, blobs: &Path, eviction: Option<&Eviction>) -> Self {
        let eviction = eviction.cloned().unwrap_or_default();
        let volume = |path: &Path| {
            // containerd 2 makes its content store's directory only for the first blob.
            let reached = root.resolve(path.ancestors().find(|up| root.exists(up))?).ok()?;
            Some(Volume {
                path: path.into(),
                device: reached.metadata().ok()?.dev(),
                holds_blobs: path == blobs,
                holds_snapshots: path == snapshots,
                limits: limits(&usage(path, &reached)?, &eviction),
                room_at_first: room_for_root(&reached)?,
                reached,
            })
        };
        let mut volumes: Vec<_> = [snapshots, blobs].into_iter().filter_map(volume).collect();
        volumes.dedup_by(|second, first| {
            let is_same = first.device == second.device;
            first.holds_blobs |= is_same;
            is_same
        });
        Self { volumes }
    }

    pub fn fullest(&self) -> Option<Usage> {
        // ramfs, and some FUSE file systems, state no size.
        let all = self.volumes.iter().filter_map(Volume::usage).filter(|usage| usage.bytes > 0);
        all.min_by_key(|usage| if usage.is_out_of_inodes() { 0 } else { usage.free_bytes })
    }

    /// Whether writing this keeps clear of kubelet's thresholds, and of a full disk.
    pub fn check(&self, need: Need) -> Result<(), Shortage> {
        self.volumes.iter().find_map(|volume| volume.shortage(need, |_| true)).map_or(Ok(()), Err)
    }

    /// Whether writing this would near a full disk, with no threshold of kubelet's on the way, or
    /// is more than the whole disk.
    pub fn nears_full(&self, need: Need) -> bool {
        let is_near = |volume: &Volume| volume.shortage(need, DiskThreshold::is_reserve).is_some();
        self.volumes.iter().any(is_near) || self.cannot_hold(need).is_some()
    }

    /// The file system that cannot hold this even with the probe's own data gone, and its share of
    /// it. Where kubelet has a threshold, it makes room by itself, so only the disk's size tells.
    pub fn cannot_hold(&self, need: Need) -> Option<(Usage, Footprint)> {
        self.volumes.iter().find_map(|volume| {
            let share = volume.share_of(need);
            let room = volume.room()?;
            let is_exceeded = |(threshold, _): &(DiskThreshold, u64)| match threshold {
                DiskThreshold::ReservedBytes(_) => share.bytes > room.bytes,
                DiskThreshold::ReservedInodes(_) => share.inodes > room.inodes,
                DiskThreshold::EvictsForBytes(_) => {
                    volume.usage().is_some_and(|it| share.bytes > it.bytes)
                }
                DiskThreshold::EvictsForInodes(_) | DiskThreshold::DeletesImages(_) => false,
            };
            volume.limits.iter().any(is_exceeded).then_some((volume.usage()?, share))
        })
    }

    /// The most bytes that the snapshots' file system can take, and the size of its blocks.
    pub fn snapshot_space(&self) -> Option<(u64, u64)> {
        let volume = self.volumes.iter().find(|volume| volume.holds_snapshots)?;
        Some((volume.room()?.bytes, rustix::fs::statvfs(&volume.reached).ok()?.f_frsize))
    }

    /// Ends when the disk nears a limit.
    pub async fn watch(&self) -> Shortage {
        let is_tight = self.check(Need { blobs: 0, unpacked: MARGIN }).is_err();
        loop {
            if let Err(shortage) = self.check(Need::default()) {
                return shortage;
            }
            tokio::time::sleep(Duration::from_millis(if is_tight { 1 } else { 10 })).await;
        }
    }
}

impl Volume {
    fn usage(&self) -> Option<Usage> {
        usage(&self.path, &self.reached)
    }

    /// The larger of now and at first, since other images of this run may be on the disk now.
    fn room(&self) -> Option<Footprint> {
        let now = room_for_root(&self.reached)?;
        Some(Footprint {
            bytes: now.bytes.max(self.room_at_first.bytes),
            inodes: now.inodes.max(self.room_at_first.inodes),
        })
    }

    fn share_of(&self, need: Need) -> Footprint {
        let unpacked = if self.holds_snapshots { need.unpacked } else { Footprint::default() };
        unpacked.plus(Footprint { bytes: if self.holds_blobs { need.blobs } else { 0 }, inodes: 0 })
    }

    /// The first of the limits that `counts` which writing this would reach.
    fn shortage(&self, need: Need, counts: fn(DiskThreshold) -> bool) -> Option<Shortage> {
        let usage = self.usage()?;
        let share = self.share_of(need);
        let is_reached = |&&(threshold, stop): &&(DiskThreshold, u64)| match threshold {
            _ if !counts(threshold) => false,
            DiskThreshold::EvictsForInodes(_) | DiskThreshold::ReservedInodes(_) => {
                usage.free_inodes.saturating_sub(share.inodes) <= stop
            }
            _ => usage.free_bytes.saturating_sub(share.bytes) <= stop,
        };
        let &(threshold, _) = self.limits.iter().find(is_reached)?;
        Some(Shortage { usage, threshold, needed: share.bytes })
    }
}

/// The gravest of kubelet's comes first.
fn limits(usage: &Usage, eviction: &Eviction) -> Vec<(DiskThreshold, u64)> {
    let limit = |kind: fn(u64) -> DiskThreshold,
                 thresholds: &[Threshold],
                 total,
                 free: u64,
                 margin: u64| {
        let least = thresholds.iter().map(|threshold| threshold.of(total)).max()?;
        let stop = least.saturating_add(margin.min(free.saturating_sub(least) / 2));
        (total > 0 && least > 0).then_some((kind(least), stop))
    };
    let reserve = |kind: fn(u64) -> DiskThreshold, total: u64, free: u64, margin: u64| {
        let stop = margin.min(free / RESERVE_PARTS);
        (total > 0).then_some((kind(stop), stop))
    };
    let Usage { bytes, free_bytes, inodes, free_inodes, .. } = *usage;
    let in_bytes = |kind, thresholds| limit(kind, thresholds, bytes, free_bytes, MARGIN.bytes);
    // Past that threshold, kubelet is deleting images already.
    let image_gc = eviction.image_gc.filter(|least| least.of(bytes) < free_bytes);
    let evicts_for_bytes = in_bytes(DiskThreshold::EvictsForBytes, &eviction.bytes);
    let evicts_for_inodes =
        limit(DiskThreshold::EvictsForInodes, &eviction.inodes, inodes, free_inodes, MARGIN.inodes);
    [
        evicts_for_bytes,
        evicts_for_inodes,
        in_bytes(DiskThreshold::DeletesImages, image_gc.as_slice()),
        reserve(DiskThreshold::ReservedBytes, bytes, free_bytes, MARGIN.bytes)
            .filter(|_| evicts_for_bytes.is_none()),
        reserve(DiskThreshold::ReservedInodes, inodes, free_inodes, MARGIN.inodes)
            .filter(|_| evicts_for_inodes.is_none()),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn usage(path: &Path, reached: &Path) -> Option<Usage> {
    let found = rustix::fs::statvfs(reached).ok()?;
    Some(Usage {
        path: path.to_owned(),
        free_bytes: found.f_bavail.saturating_mul(found.f_frsize),
        bytes: found.f_blocks.saturating_mul(found.f_frsize),
        free_inodes: found.f_ffree,
        inodes: found.f_files,
    })
}

/// What containerd can write, with the blocks that ext4 keeps for root.
fn room_for_root(reached: &Path) -> Option<Footprint> {
    let found = rustix::fs::statvfs(reached).ok()?;
    Some(Footprint { bytes: found.f_bfree.saturating_mul(found.f_frsize), inodes: found.f_ffree })
}
