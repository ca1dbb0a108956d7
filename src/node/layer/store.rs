//! The directories of a runtime that has no API for its layers. They are only looked at.

use std::path::{Path, PathBuf};

use super::{Space, UNCOMPRESSED};
use crate::{
    model::Digest,
    node::host::{Disk, Mount, Process, Root},
};

/// How much of a layer is read where the disk's size says nothing about what fits.
const MAX_UNPACKED_BYTES: u64 = 256 << 30;

/// The names under which a runtime keeps each of an image's layers, from their diff IDs.
pub type LayerIds = fn(&[Digest]) -> Vec<String>;

pub struct LayerStore {
    /// Of the unpacked layers, and of the files that they are first downloaded to.
    pub disk: Disk,
    root: Root,
    /// It has an entry for each layer that is unpacked.
    index_dir: PathBuf,
    layer_ids: LayerIds,
    /// Whether an unpacked file takes at least its size.
    pub sizes_count: bool,
}

impl LayerStore {
    pub fn new(
        root: &Root,
        daemon: Option<Process>,
        index_dir: PathBuf,
        temporary_dir: &Path,
        layer_ids: LayerIds,
    ) -> Self {
        let existing = index_dir.ancestors().find(|directory| root.exists(directory));
        let reached = existing.and_then(|directory| root.resolve(directory).ok());
        let mount = reached.and_then(|it| Mount::under(&it, daemon.unwrap_or_else(Process::own)));
        Self {
            // Nothing is written, so kubelet's thresholds hold nothing back.
            disk: Disk::new(root, &index_dir, temporary_dir, None),
            root: root.clone(),
            sizes_count: mount.is_some_and(|it| UNCOMPRESSED.contains(&it.file_system.as_str())),
            index_dir,
            layer_ids,
        }
    }

    /// How many of an image's lowest layers the node has unpacked.
    pub fn held_layers(&self, diff_ids: &[Digest]) -> usize {
        let is_held = |id: &&String| self.root.exists(self.index_dir.join(id));
        (self.layer_ids)(diff_ids).iter().take_while(is_held).count()
    }

    /// What a layer is counted for. `is_written`: the pull would have to unpack it.
    pub fn space(&self, is_written: bool) -> Space {
        let known = self.disk.snapshot_space().filter(|_| self.sizes_count && is_written);
        let (free_bytes, block_size) = known.unwrap_or((MAX_UNPACKED_BYTES, 1));
        Space { free_bytes, block_size }
    }
}
