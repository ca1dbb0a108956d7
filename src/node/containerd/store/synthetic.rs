//! Layers that are known to be sound, to tell the node's faults from an image's.

use flate2::{Compression, write::GzEncoder};
use tar::EntryType;
use tokio_util::sync::CancellationToken;

use super::{DryUnmount, Scratch, Store, StoreError, StoredLayer};
use crate::model::{Digest, Stage, observation::StoreFault};

const TAR: &str = "application/vnd.oci.image.layer.v1.tar";
const GZIP: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
/// The large layer. ClamAV holds the mount for 200 files, and not for 3.
const DIRECTORIES: usize = 16;
const FILES_IN_EACH: usize = 16;
const FILE_BYTES: usize = 32 << 10;
/// It is left out on a disk with less than this to spare.
const ROOMY_BYTES: u64 = 64 << 20;
const ROOMY_INODES: u64 = 4096;
/// These hold all that a layer can have, so the upper layer would only cost time.
const FULL_FILE_SYSTEMS: [&str; 4] = ["ext4", "xfs", "btrfs", "tmpfs"];

/// Unpacks a few small files on top of `parent`, or of nothing, and names the new snapshot.
pub async fn unpack(
    scratch: &Scratch<'_>,
    parent: &str,
    stop: &CancellationToken,
) -> Result<String, StoreError> {
    let archive = small_archive();
    // As most layers are: containerd hands gzip to unpigz or igzip where it finds one.
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    std::io::Write::write_all(&mut gzip, &archive).expect("writing to memory");
    let bytes = gzip.finish().expect("writing to memory");
    let layer = StoredLayer {
        media_type: GZIP,
        digest: &scratch.store(&bytes).await?,
        size: bytes.len() as u64,
        diff_id: Some(&Digest::sha256(&archive)),
        counted: None,
    };
    scratch.unpack(&layer, parent, stop).await.map_err(of_sound_layer)
}

/// If a sound layer is refused as corrupt, the fault is the node's.
fn of_sound_layer(error: StoreError) -> StoreError {
    match error.fault() {
        Some(StoreFault::Corrupt(said)) => StoreFault::UnpacksNothing(said.clone()).into(),
        _ => error,
    }
}

/// Has containerd mount a snapshot and write nothing, which gives a scanner no file to hold.
pub async fn mount_empty(
    scratch: &Scratch<'_>,
    stop: &CancellationToken,
) -> Result<(), StoreError> {
    let archive = Archive::new(Vec::new()).into_inner().expect("writing to memory");
    let digest = scratch.store(&archive).await?;
    let snapshot = scratch.prepare("").await;
    let mounts = snapshot.map_err(|error| scratch.store.error(Stage::Unpack, error))?.mounts;
    let applied = scratch.apply(&plain(&digest, archive.len()), &mounts, stop).await;
    applied.map(drop).map_err(of_sound_layer)
}

/// Tests with the small layer, and with no mount, whether an unmount would be busy.
pub async fn dry_unmount(
    scratch: &Scratch<'_>,
    stop: &CancellationToken,
) -> Result<DryUnmount, StoreError> {
    dry_unmount_of(scratch, small_archive(), stop).await
}

/// The same with the large layer.
pub async fn dry_unmount_large(
    scratch: &Scratch<'_>,
    stop: &CancellationToken,
) -> Result<DryUnmount, StoreError> {
    if !has_room_for_large(scratch.store) {
        return Ok(DryUnmount::Untested);
    }
    dry_unmount_of(scratch, large_archive(), stop).await
}

async fn dry_unmount_of(
    scratch: &Scratch<'_>,
    archive: Vec<u8>,
    stop: &CancellationToken,
) -> Result<DryUnmount, StoreError> {
    let digest = scratch.store(&archive).await?;
    let layer = plain(&digest, archive.len());
    drop(archive);
    scratch.dry_unmount(&layer, stop).await
}

fn has_room_for_large(store: &Store) -> bool {
    let is_tight = store.disk.fullest().is_some_and(|usage| {
        usage.free_bytes < ROOMY_BYTES || usage.inodes > 0 && usage.free_inodes < ROOMY_INODES
    });
    !is_tight && store.check_room(Stage::Unpack, ROOMY_BYTES).is_ok()
}

fn plain(digest: &Digest, size: usize) -> StoredLayer<'_> {
    StoredLayer { media_type: TAR, digest, size: size as u64, diff_id: Some(digest), counted: None }
}

/// Unpacks a base layer with enough files to give an on-access scanner a backlog. It tests only
/// the unmount, so it has no other fault.
pub async fn unpack_large(
    scratch: &Scratch<'_>,
    stop: &CancellationToken,
) -> Result<(), StoreError> {
    if !has_room_for_large(scratch.store) {
        return Ok(());
    }
    match unpack_archive(scratch, large_archive(), "", stop).await {
        Err(StoreError::Fault(fault)) if !matches!(*fault, StoreFault::Busy(_)) => Ok(()),
        outcome => outcome,
    }
}

/// Unpacks whiteouts, links and another owner's file on top of the small layer. Gives the fault if
/// the node refuses them, which fails only the images that have such entries.
pub async fn unpack_upper(
    scratch: &Scratch<'_>,
    parent: &str,
    stop: &CancellationToken,
) -> Result<Option<StoreFault>, StoreError> {
    let store = scratch.store;
    if store.file_system().is_none_or(|kind| FULL_FILE_SYSTEMS.contains(&kind.as_str())) {
        return Ok(None);
    }
    let Err(error) = unpack_archive(scratch, upper_archive(), parent, stop).await else {
        return Ok(None);
    };
    let refusal = match error.fault() {
        Some(StoreFault::UnpackRefused(refusal)) => refusal.clone(),
        Some(StoreFault::Corrupt(said)) => store.refusal(said.clone()),
        Some(StoreFault::NotMounted(_)) => return Ok(None),
        _ => return Err(error),
    };
    Ok(Some(StoreFault::PlainLayersOnly(refusal)))
}

async fn unpack_archive(
    scratch: &Scratch<'_>,
    archive: Vec<u8>,
    parent: &str,
    stop: &CancellationToken,
) -> Result<(), StoreError> {
    let digest = scratch.store(&archive).await?;
    let layer = plain(&digest, archive.len());
    drop(archive);
    scratch.unpack(&layer, parent, stop).await.map(drop)
}

/// Looks into a layer that did not unpack: the node, and not the image, may be at fault.
pub async fn look_into(
    scratch: &Scratch<'_>,
    error: StoreError,
    layer: &StoredLayer<'_>,
    parent: &str,
    stop: &CancellationToken,
) -> StoreError {
    use StoreFault::{BadEntry, Busy, Corrupt, UnpackRefused, UnpacksNothing, WrongDiffId};
    let Some(fault @ (Corrupt(_) | UnpackRefused(_) | WrongDiffId { .. })) = error.fault() else {
        return error;
    };
    // Namespaces share a blob's file, and containerd keeps the one that it has.
    match stop.run_until_cancelled(scratch.store.damaged_blob(layer.digest)).await {
        Some(Some(damage)) => return damage.into(),
        Some(None) if !matches!(fault, WrongDiffId { .. }) => {}
        _ => return error,
    }
    if let Corrupt(said) = fault
        && let Some(wrong) = scratch.wrong_media_type(layer, said).await
    {
        return wrong.into();
    }
    let sound_layer = unpack(scratch, parent, stop).await;
    match (fault, sound_layer.as_ref().map_err(StoreError::fault)) {
        (UnpackRefused(refusal), Ok(_)) => BadEntry(refusal.clone()).into(),
        (Corrupt(said), Err(Some(UnpacksNothing(_)))) if layer.media_type.ends_with("gzip") => {
            UnpacksNothing(said.clone()).into()
        }
        // A mount that is left behind must be told of.
        (_, Err(Some(Busy(busy)))) if busy.not_detached.is_some() => Busy(busy.clone()).into(),
        _ => error,
    }
}

type Archive = tar::Builder<Vec<u8>>;

fn header(kind: EntryType, size: usize) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size as u64);
    header.set_mode(if kind.is_dir() { 0o755 } else { 0o644 });
    header
}

fn add(archive: &mut Archive, kind: EntryType, name: &str, content: &[u8]) {
    archive
        .append_data(&mut header(kind, content.len()), name, content)
        .expect("writing to memory");
}

/// A few regular files, which is what an on-access scanner opens.
fn small_archive() -> Vec<u8> {
    let mut archive = Archive::new(Vec::new());
    let text = b"Written by pullprobe to test containerd's unpack and unmount.\n".repeat(256);
    for name in ["pullprobe-synthetic-1", "pullprobe-synthetic-2", "pullprobe-synthetic-3"] {
        add(&mut archive, EntryType::Regular, name, &text);
    }
    archive.into_inner().expect("writing to memory")
}

/// No two files are alike, since a scanner skips what it has seen.
fn large_archive() -> Vec<u8> {
    let room = DIRECTORIES * FILES_IN_EACH * (FILE_BYTES + 1024);
    let (mut archive, mut content) = (Archive::new(Vec::with_capacity(room)), vec![0; FILE_BYTES]);
    for directory in (0..DIRECTORIES).map(|number| format!("pullprobe-synthetic-{number}")) {
        add(&mut archive, EntryType::Directory, &directory, &[]);
        for file in 0..FILES_IN_EACH {
            fastrand::fill(&mut content);
            add(&mut archive, EntryType::Regular, &format!("{directory}/{file}"), &content);
        }
    }
    archive.into_inner().expect("writing to memory")
}

/// On overlayfs a whiteout is a device node, and an opaque one an extended attribute.
fn upper_archive() -> Vec<u8> {
    let mut archive = Archive::new(Vec::new());
    add(&mut archive, EntryType::Directory, "pullprobe", &[]);
    add(&mut archive, EntryType::Regular, "pullprobe/.wh..wh..opq", &[]);
    add(&mut archive, EntryType::Regular, ".wh.pullprobe-synthetic-1", &[]);
    let mut owned = header(EntryType::Regular, 0);
    owned.set_uid(1000);
    archive.append_data(&mut owned, "pullprobe/file", &[][..]).expect("writing to memory");
    for (kind, name) in [(EntryType::Link, "pullprobe/hard"), (EntryType::Symlink, "symbolic")] {
        archive
            .append_link(&mut header(kind, 0), name, "pullprobe/file")
            .expect("writing to memory");
    }
    archive.into_inner().expect("writing to memory")
}
