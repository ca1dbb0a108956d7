//! Damage to the node's own copy of an image, which kubelet's pull reuses without a check.

use std::path::PathBuf;

use crate::model::{Digest, Quoted};

#[derive(Clone, Debug)]
pub struct Damage {
    /// The damaged layer's number, from 1.
    pub layer: usize,
    /// How many layers the image has.
    pub of: usize,
    /// The name of that layer's snapshot.
    pub chain_id: Digest,
    pub kind: DamageKind,
    /// None if the runtime did not list them, or if the fix does not need them.
    pub users: Option<LayerUsers>,
}

#[derive(Clone, Debug)]
pub enum DamageKind {
    /// The runtime has the snapshot on record, and its storage driver answers this for it.
    Forgotten(Quoted),
    /// The snapshot is on record, and this directory of it is gone.
    NoDirectory(PathBuf),
    Files(DamagedFiles),
    /// The image is on record, and this layer of it is neither unpacked nor stored.
    Discarded {
        blob: Digest,
        /// The pull policy makes a pull all the same, which fetches the layer.
        is_pulled_again: bool,
    },
}

/// Files of an unpacked layer that are not as the layer's archive has them.
#[derive(Clone, Debug)]
pub struct DamagedFiles {
    pub directory: PathBuf,
    /// The first few, with programs before other files.
    pub examples: Vec<DamagedFile>,
    pub count: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DamagedFile {
    /// As a container sees it.
    pub path: Quoted,
    /// Its size in the archive.
    pub expected: u64,
    /// Its size on the node. None if it is gone.
    pub found: Option<u64>,
    /// It is executable, or a shared library.
    pub is_program: bool,
}

/// What keeps a layer on the node.
#[derive(Clone, Debug)]
pub struct LayerUsers {
    /// The name of the layer's snapshot. Of several damaged layers, it is the lowest.
    pub chain_id: Digest,
    pub images: Vec<StoredImage>,
    /// Those with a container of one of the images, running or not, as `NAMESPACE/NAME`.
    pub pods: Vec<Quoted>,
}

/// One of the node's images.
#[derive(Clone, Debug)]
pub struct StoredImage {
    /// The digest of its config.
    pub id: Digest,
    /// Its tags, and then its names by digest.
    pub names: Vec<Quoted>,
}
