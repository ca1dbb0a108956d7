//! Counting what a layer takes once it is unpacked, without writing it.
//!
//! The count is a lower bound: it leaves out the file system's own records, and ends at the first
//! thing that it cannot read. So a layer that it finds too large is too large.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{self, Read},
};

use tar::{EntryType, PaxExtensions};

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
    let _ =
        decompress(layer).and_then(|archive| add_entries(archive, space, &mut total, &mut None));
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

/// The name that the headers before an entry give it.
#[derive(Default)]
enum LongName {
    #[default]
    Absent,
    Whole(Vec<u8>),
    /// The start of a header that is too long to keep.
    Cut(Vec<u8>),
}

impl LongName {
    fn take_from(&mut self, kind: EntryType, header: &[u8]) {
        if header.len() as u64 == MAX_NAME_BYTES {
            *self = Self::Cut(header.into());
        } else if kind == EntryType::GNULongName {
            *self = Self::Whole(header.split(|&byte| byte == 0).next().unwrap_or_default().into());
        } else {
            let is_name = |key: &[u8]| key == b"path" || key == b"GNU.sparse.name";
            let records = PaxExtensions::new(header).flatten();
            if let Some(record) = records.filter(|record| is_name(record.key_bytes())).last() {
                *self = Self::Whole(record.value_bytes().into());
            }
        }
    }
}

/// Without `.` and doubled or trailing slashes. `/a` and `a` stay apart, as they do for Go.
fn clean(path: &[u8]) -> Vec<u8> {
    let root = path.starts_with(b"/").then_some(&b""[..]);
    let parts = path.split(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b"."));
    root.into_iter().chain(parts).collect::<Vec<_>>().join(&b'/')
}

/// `repeated` gets the first path that the archive has twice.
pub(super) fn add_entries(
    archive: impl Read,
    space: Space,
    total: &mut Footprint,
    repeated: &mut Option<Vec<u8>>,
) -> io::Result<Counted> {
    let mut archive =
        tar::Archive::new(archive.take(space.free_bytes.saturating_add(MAX_HEADER_BYTES)));
    let mut bytes_by_name = HashMap::new();
    let mut long_name = LongName::Absent;
    // Raw entries, because the library would read a long name of any size into memory.
    for entry in archive.entries()?.raw(true) {
        let mut entry = entry?;
        let kind = entry.header().entry_type();
        if matches!(kind, EntryType::GNULongName | EntryType::XHeader) {
            let mut header = Vec::new();
            entry.take(MAX_NAME_BYTES).read_to_end(&mut header)?;
            if kind == EntryType::XHeader && header.windows(6).any(|key| key == b" size=") {
                return Ok(Counted::UpToOddEntry);
            }
            long_name.take_from(kind, &header);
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
        let (path, is_whole) = match std::mem::take(&mut long_name) {
            LongName::Absent => (clean(&entry.header().path_bytes()), true),
            LongName::Whole(path) => (clean(&path), true),
            LongName::Cut(start) => (start, false),
        };
        let name = BuildHasherDefault::<DefaultHasher>::new().hash_one(&path);
        let is_whiteout =
            path.rsplit(|&byte| byte == b'/').next().is_some_and(|last| last.starts_with(b".wh."));
        let takes_room = kind != EntryType::Link && !is_whiteout;
        match bytes_by_name.remove(&name) {
            Some(replaced) => {
                total.bytes -= replaced;
                if is_whole {
                    repeated.get_or_insert(path);
                }
            }
            None => total.inodes += u64::from(takes_room),
        }
        // By what is there, since a header can claim any size.
        let most = space.free_bytes.saturating_sub(total.bytes).saturating_add(1);
        let size = io::copy(&mut (&mut entry).take(most), &mut io::sink())?;
        let bytes = if takes_room { size.next_multiple_of(space.block_size.max(1)) } else { 0 };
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
