//! Counting what a layer takes once it is unpacked, without writing it.
//!
//! The count is a lower bound: it leaves out the file system's own records, and ends at the first
//! thing that it cannot read. So a layer that it finds too large is too large.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hasher},
    io::{self, Read},
};

use tar::EntryType;

use super::reader::{LayerReader, decompress};
use crate::model::observation::Footprint;

/// How many names are kept, to tell an entry that replaces an earlier one.
const MAX_NAMES: usize = 200_000;
/// How much of a long name, or of a PAX header, tells one name from another.
const MAX_NAME_BYTES: u64 = 8 << 10;
/// What an archive may hold beside its files' content.
const MAX_HEADER_BYTES: u64 = 4 << 30;

/// The file system that a layer is counted for.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    /// Counting ends once a layer is past this.
    pub free_bytes: u64,
    pub block_size: u64,
}

/// These neither compress nor share what is written, so a file takes at least its size.
pub const UNCOMPRESSED: [&str; 4] = ["ext3", "ext4", "xfs", "tmpfs"];

/// Counts a layer that comes in pieces.
pub type Counter = LayerReader<Footprint>;

impl Counter {
    pub fn new(space: Space) -> Self {
        Self::spawn(move |layer| count(layer, space))
    }
}

pub fn count(layer: impl Read, space: Space) -> Footprint {
    let mut total = Footprint::default();
    let _ = decompress(layer).and_then(|archive| add_entries(archive, space, &mut total));
    total
}

/// How far the count of an archive got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Counted {
    Whole,
    /// Its files are more than the space.
    TooLarge,
    /// Up to an entry after which Go may find the next one elsewhere than this reader would.
    UpToOddEntry,
}

pub(super) fn add_entries(
    archive: impl Read,
    space: Space,
    total: &mut Footprint,
) -> io::Result<Counted> {
    let mut archive =
        tar::Archive::new(archive.take(space.free_bytes.saturating_add(MAX_HEADER_BYTES)));
    let mut bytes_by_name = HashMap::new();
    let mut name = DefaultHasher::new();
    // Raw entries, because the library would read a long name of any size into memory.
    for entry in archive.entries()?.raw(true) {
        let mut entry = entry?;
        let kind = entry.header().entry_type();
        if matches!(kind, EntryType::GNULongName | EntryType::XHeader) {
            let mut long_name = Vec::new();
            entry.take(MAX_NAME_BYTES).read_to_end(&mut long_name)?;
            name.write(&long_name);
            if kind == EntryType::XHeader && long_name.windows(6).any(|key| key == b" size=") {
                return Ok(Counted::UpToOddEntry);
            }
            continue;
        }
        if matches!(kind, EntryType::GNULongLink | EntryType::XGlobalHeader) {
            continue;
        }
        // Go reads no content for these kinds, whatever size they claim.
        let has_no_content =
            matches!(kind.as_byte(), b'1'..=b'6') || entry.header().path_bytes().ends_with(b"/");
        if kind == EntryType::GNUSparse || (has_no_content && entry.size() > 0) {
            return Ok(Counted::UpToOddEntry);
        }
        let path = entry.header().path_bytes().into_owned();
        name.write(&path);
        let name = std::mem::take(&mut name).finish();
        let is_whiteout =
            path.rsplit(|&byte| byte == b'/').next().is_some_and(|last| last.starts_with(b".wh."));
        if kind == EntryType::Link || is_whiteout {
            continue;
        }
        match bytes_by_name.remove(&name) {
            Some(replaced) => total.bytes -= replaced,
            None => total.inodes += 1,
        }
        // By what is there, since a header can claim any size.
        let most = space.free_bytes.saturating_sub(total.bytes).saturating_add(1);
        let size = io::copy(&mut (&mut entry).take(most), &mut io::sink())?;
        let bytes = size.next_multiple_of(space.block_size.max(1));
        total.bytes += bytes;
        if total.bytes > space.free_bytes {
            return Ok(Counted::TooLarge);
        }
        if bytes_by_name.len() < MAX_NAMES {
            bytes_by_name.insert(name, bytes);
        }
    }
    Ok(Counted::Whole)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const SPACE: Space = Space { free_bytes: 1 << 20, block_size: 4096 };

    fn archive(entries: &[(EntryType, &str, usize)]) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for &(kind, name, size) in entries {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(kind);
            header.set_size(size as u64);
            archive.append_data(&mut header, name, &*vec![0; size]).unwrap();
        }
        archive.into_inner().unwrap()
    }

    #[test]
    fn only_what_stays_on_the_disk_counts_in_any_compression() {
        let long = "x".repeat(120);
        let plain = archive(&[
            (EntryType::Directory, "d", 0),
            (EntryType::Regular, "d/replaced", 100_000),
            (EntryType::Regular, "d/replaced", 4097),
            (EntryType::Link, "d/hard", 0),
            (EntryType::Regular, "d/.wh.gone", 0),
            (EntryType::Regular, &format!("{long}/a"), 1),
            (EntryType::Regular, &format!("{long}/b"), 0),
        ]);
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&plain).unwrap();
        for layer in [gzip.finish().unwrap(), zstd::encode_all(&*plain, 1).unwrap(), plain] {
            assert_eq!(count(&*layer, SPACE), Footprint { bytes: 3 * 4096, inodes: 4 });
        }
    }

    #[test]
    fn counting_ends_past_the_free_space_and_believes_no_header() {
        let layer = archive(&[(EntryType::Regular, "a", 3 << 20), (EntryType::Regular, "b", 1)]);
        assert_eq!(count(&*layer, SPACE), Footprint { bytes: (1 << 20) + 4096, inodes: 1 });
        assert_eq!(count(&layer[..1024], SPACE), Footprint { bytes: 4096, inodes: 1 });
        assert_eq!(count(&b"no archive"[..], SPACE), Footprint::default());
    }
}
