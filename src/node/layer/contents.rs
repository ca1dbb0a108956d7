//! What a runtime would find on unpacking a layer: its diff ID, its size, and any flaw.

use std::io::{self, BufRead, BufReader, Read};

use super::{
    Space,
    footprint::{Counted, add_entries},
    reader::decompress,
};
use crate::model::{Digest, Hasher, Quoted, observation::Footprint};

/// What may follow an archive's last entry. It counts towards the diff ID.
const MAX_PADDING: u64 = 1 << 30;

#[derive(Debug, Default)]
pub struct Contents {
    /// A lower bound.
    pub footprint: Footprint,

    /// None if the probe could not read it to its end.
    pub diff_id: Option<Digest>,
    /// Why neither CRI-O nor Docker's classic store could unpack it.
    pub flaw: Option<Quoted>,
}

/// Hashes all that is read through it.
pub struct Hashing<R> {
    pub reader: R,
    pub hasher: Hasher,
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}

/// `expected` is the diff ID that the image's config gives the layer.
pub fn examine(layer: impl Read, expected: &Digest, space: Space) -> Contents {
    let mut layer = BufReader::with_capacity(64 << 10, layer);
    let head = layer.fill_buf().unwrap_or_default();
    let mut contents = Contents::default();
    // Runtimes read bzip2 and xz too, and the probe does not.
    if head.starts_with(b"BZh") || head.starts_with(b"\xfd7zXZ") {
        return contents;
    }
    let Ok(reader) = decompress(layer) else { return contents };
    let mut archive = Hashing { reader: BufReader::new(reader), hasher: expected.hasher() };
    let mut repeated = None;
    let counted = add_entries(&mut archive, space, &mut contents.footprint, &mut repeated);
    contents.flaw = repeated.map(|path| {
        Quoted::of(format!(
            "it has {} twice (\"duplicates of file paths not supported\")",
            String::from_utf8_lossy(&path)
        ))
    });
    let most = match counted {
        Ok(Counted::TooLarge) => return contents,
        Ok(Counted::Whole) => MAX_PADDING,
        Ok(Counted::UpToOddEntry) | Err(_) => space.free_bytes,
    };
    let rest = io::copy(&mut (&mut archive).take(most), &mut io::sink());
    let diff_id = archive.hasher.finish();
    match (counted, rest) {
        // Its window may only be larger than the probe's limit.
        (Err(error), _) if error.to_string().contains("too much memory") => {}
        (Err(error), _) => contents.flaw = Some(Quoted::of(error)),
        (Ok(_), Ok(bytes)) if bytes < most => contents.diff_id = Some(diff_id),
        // Bytes after the end of the compressed stream stop some runtimes and not others.
        (Ok(_), _) => {}
    }
    contents
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const SPACE: Space = Space { free_bytes: 1 << 20, block_size: 4096 };

    fn archive(bytes: usize) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes as u64);
        builder.append_data(&mut header, "file", &*vec![7; bytes]).unwrap();
        builder.into_inner().unwrap()
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn the_diff_id_is_that_of_the_whole_archive_in_any_compression() {
        let plain = [archive(5000), vec![0; 8192]].concat();
        for layer in [plain.clone(), gzip(&plain), zstd::encode_all(&*plain, 1).unwrap()] {
            let contents = examine(&*layer, &Digest::zero(), SPACE);
            assert_eq!(contents.diff_id, Some(Digest::sha256(&plain)));
            assert_eq!((contents.footprint.bytes, contents.flaw), (8192, None));
        }
    }

    #[test]
    fn a_path_that_is_there_twice_is_a_flaw() {
        let long = |end: &str| format!("{}/{end}", "d".repeat(150));
        let huge = |end: &str| format!("{}/{end}", "d".repeat(9000));
        for (paths, is_twice) in [
            (["a/b".into(), "a/b/".into()], true),
            (["a/b".into(), "a/c".into()], false),
            ([long("x"), long("x")], true),
            ([long("x"), long("y")], false),
            ([huge("x"), huge("y")], false),
        ] {
            for is_pax in [false, true] {
                let mut builder = tar::Builder::new(Vec::new());
                for path in &paths {
                    let mut header = tar::Header::new_gnu();
                    header.set_size(0);
                    if is_pax {
                        builder.append_pax_extensions([("path", path.as_bytes())]).unwrap();
                    }
                    builder
                        .append_data(&mut header, if is_pax { "short" } else { path }, io::empty())
                        .unwrap();
                }
                let contents = examine(&*builder.into_inner().unwrap(), &Digest::zero(), SPACE);
                assert_eq!(contents.flaw.is_some(), is_twice, "{is_pax} {}", paths[1]);
            }
        }
    }

    #[test]
    fn a_flaw_is_claimed_only_where_no_runtime_could_unpack() {
        let sound = archive(5000);
        let zipped = gzip(&sound);
        for (what, layer, has_flaw) in [
            ("not an archive", gzip(&[b'x'; 2000]), true),
            ("an entry cut short", gzip(&sound[..2000]), true),
            ("a stream cut short", zipped[..zipped.len() / 2].to_vec(), true),
            ("no end blocks", gzip(&sound[..512 + 5120]), false),
            ("xz", b"\xfd7zXZ\0 and so on".to_vec(), false),
            ("larger than the disk", gzip(&archive(2 << 20)), false),
            ("empty", Vec::new(), false),
        ] {
            let contents = examine(&*layer, &Digest::zero(), SPACE);
            assert_eq!(contents.flaw.is_some(), has_flaw, "{what}: {contents:?}");
        }
    }
}
