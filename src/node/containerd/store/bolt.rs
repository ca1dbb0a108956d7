//! Looking up one key in a bbolt database that its daemon has open.
//!
//! It takes no lock and writes nothing. A transaction never overwrites the pages of the one before
//! it, so a lookup is sound if the newest transaction is the same before and after it.

use std::{fs::File, os::unix::fs::FileExt};

const MAGIC: u32 = 0xED0C_DAED;
const VERSION: u32 = 2;
/// The size of a page's header, of each of its elements, and of a bucket's header.
const HEADER: usize = 16;
const BRANCH_PAGE: u16 = 1;
const LEAF_PAGE: u16 = 2;
const BUCKET_FLAG: u32 = 1;
/// A meta page up to its checksum, without the page's header.
const META_BYTES: usize = 56;

const MAX_TREE_DEPTH: usize = 32;
/// Of one page with its overflow.
const MAX_PAGE_BYTES: usize = 4 << 20;
const MAX_TRIES: usize = 8;

/// The bytes of a database.
pub trait Source {
    fn bytes_at(&self, offset: u64, length: usize) -> Option<Vec<u8>>;
}

impl Source for File {
    fn bytes_at(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    }
}

impl Source for &[u8] {
    fn bytes_at(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        Some(self.get(usize::try_from(offset).ok()?..)?.get(..length)?.to_vec())
    }
}

/// The value of `key` in these nested `buckets`. None if it is absent, or cannot be read.
pub fn get(source: &impl Source, buckets: &[&[u8]], key: &[u8]) -> Option<Vec<u8>> {
    for _ in 0..MAX_TRIES {
        let meta = Meta::newest(source)?;
        let value = Tree { source, meta }.get(buckets, key);
        if Meta::newest(source)? == meta {
            return value;
        }
    }
    None
}

/// One committed transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Meta {
    page_size: usize,
    root: u64,
    transaction: u64,
}

impl Meta {
    /// The first two pages each hold one.
    fn newest(source: &impl Source) -> Option<Self> {
        let first = Self::read(source, 0)?;
        let second = Self::read(source, first.page_size as u64)?;
        Some(if second.transaction > first.transaction { second } else { first })
    }

    fn read(source: &impl Source, offset: u64) -> Option<Self> {
        let bytes = source.bytes_at(offset + HEADER as u64, META_BYTES + 8)?;
        let is_valid = u32::from_ne_bytes(array(&bytes, 0)?) == MAGIC
            && u32::from_ne_bytes(array(&bytes, 4)?) == VERSION
            && u64::from_ne_bytes(array(&bytes, META_BYTES)?) == fnv1a(&bytes[..META_BYTES]);
        is_valid.then_some(Self {
            page_size: length(&bytes, 8)?,
            root: u64::from_ne_bytes(array(&bytes, 16)?),
            transaction: u64::from_ne_bytes(array(&bytes, 48)?),
        })
    }
}

struct Tree<'a, S> {
    source: &'a S,
    meta: Meta,
}

/// What a leaf holds for one key.
enum Entry {
    Value(Vec<u8>),
    Bucket(Vec<u8>),
}

impl<S: Source> Tree<'_, S> {
    fn get(&self, buckets: &[&[u8]], key: &[u8]) -> Option<Vec<u8>> {
        let mut page = self.page(self.meta.root)?;
        for name in buckets {
            let Entry::Bucket(bucket) = self.find(page, name)? else { return None };
            page = match u64::from_ne_bytes(array(&bucket, 0)?) {
                // A small bucket carries its one page.
                0 => bucket.get(HEADER..)?.to_vec(),
                root => self.page(root)?,
            };
        }
        let Entry::Value(value) = self.find(page, key)? else { return None };
        Some(value)
    }

    fn page(&self, number: u64) -> Option<Vec<u8>> {
        let offset = number.checked_mul(self.meta.page_size as u64)?;
        let overflow = length(&self.source.bytes_at(offset, HEADER)?, 12)?;
        let size = overflow.checked_add(1)?.checked_mul(self.meta.page_size)?;
        self.source.bytes_at(offset, Some(size).filter(|&size| size <= MAX_PAGE_BYTES)?)
    }

    /// Descends from a bucket's root page.
    fn find(&self, mut page: Vec<u8>, key: &[u8]) -> Option<Entry> {
        for _ in 0..MAX_TREE_DEPTH {
            match u16::from_ne_bytes(array(&page, 8)?) {
                BRANCH_PAGE => page = self.page(child(&page, key)?)?,
                LEAF_PAGE => return entry(&page, key),
                _ => return None,
            }
        }
        None
    }
}

/// Each element with the rest of the page, since it gives its key's place from its own.
fn elements(page: &[u8]) -> impl Iterator<Item = &[u8]> {
    let count = array(page, 10).map_or(0, u16::from_ne_bytes);
    (1..=usize::from(count)).map_while(|number| page.get(number * HEADER..))
}

/// The page under a branch that would hold `key`. Each element has the least key of its child.
fn child(branch: &[u8], key: &[u8]) -> Option<u64> {
    let mut chosen = None;
    for element in elements(branch) {
        let least = element.get(length(element, 0)?..)?.get(..length(element, 4)?)?;
        if least > key {
            break;
        }
        chosen = Some(u64::from_ne_bytes(array(element, 8)?));
    }
    chosen
}

fn entry(leaf: &[u8], key: &[u8]) -> Option<Entry> {
    for element in elements(leaf) {
        let data = element.get(length(element, 4)?..)?;
        let (found, rest) = data.split_at_checked(length(element, 8)?)?;
        if found == key {
            let value = rest.get(..length(element, 12)?)?.to_vec();
            let is_bucket = u32::from_ne_bytes(array(element, 0)?) & BUCKET_FLAG != 0;
            return Some(if is_bucket { Entry::Bucket(value) } else { Entry::Value(value) });
        }
    }
    None
}

fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

fn length(bytes: &[u8], at: usize) -> Option<usize> {
    u32::from_ne_bytes(array(bytes, at)?).try_into().ok()
}

fn fnv1a(bytes: &[u8]) -> u64 {
    let add = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, add)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pages of 256 bytes. In the newer transaction, `v1` has a branch over four small buckets.
    const DATABASE: &[u8] = include_bytes!("../../../../fuzz/seeds/node_files/bolt.db");

    fn id(database: &[u8], bucket: &str) -> Option<u8> {
        get(&database, &[b"v1", bucket.as_bytes()], b"id").map(|value| value[0])
    }

    #[test]
    fn finds_a_key_under_either_side_of_a_branch() {
        let found = ["a", "b", "m", "z", "0", "c"].map(|bucket| id(DATABASE, bucket));
        assert_eq!(found, [Some(b'1'), Some(b'2'), Some(b'3'), Some(b'4'), None, None]);
    }

    #[test]
    fn a_torn_or_short_database_gives_nothing() {
        let mut torn = DATABASE.to_vec();
        torn[256 + HEADER + 48] += 1;
        assert_eq!([id(&torn, "a"), id(&DATABASE[..1024], "a")], [None, None]);
    }
}
