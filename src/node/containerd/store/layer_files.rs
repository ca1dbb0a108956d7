//! The files of a layer that the node has unpacked, beside what they should be. No file is opened,
//! so none is touched or handed to a scanner.

use std::{
    collections::{BTreeMap, HashSet},
    ffi::OsStr,
    fs,
    io::{self, ErrorKind, Read},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Component, Path, PathBuf},
};

use tar::{EntryType, PaxExtensions};
use tokio_util::sync::CancellationToken;

use crate::{
    model::{
        Digest, Quoted,
        observation::{DamagedFile, DamagedFiles, Footprint},
    },
    node::{
        host::Root,
        layer::{Hashing, decompress},
    },
};

/// Of a long name, or of a PAX header.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// How many damaged files are kept count of, and the longest name among them.
const MAX_DAMAGED: usize = 5000;
const MAX_NAME_BYTES: usize = 1024;
const EXAMPLES: usize = 5;

/// What a directory takes, counted as containerd counts a snapshot. None if a part of it cannot be
/// read. It blocks.
pub fn disk_usage(directory: &Path, stop: &CancellationToken) -> Option<Footprint> {
    let own = |found: &fs::Metadata| Footprint { bytes: found.blocks() * 512, inodes: 1 };
    let mut total = own(&fs::symlink_metadata(directory).ok()?);
    let mut linked = HashSet::new();
    let mut pending = vec![directory.to_owned()];
    while let Some(next) = pending.pop() {
        if stop.is_cancelled() {
            return None;
        }
        for entry in fs::read_dir(next).ok()? {
            let entry = entry.ok()?;
            let found = entry.metadata().ok()?;
            if found.is_dir() {
                pending.push(entry.path());
            } else if found.nlink() > 1 && !linked.insert(found.ino()) {
                continue;
            }
            total = total.plus(own(&found));
        }
    }
    Some(total)
}

/// The files of one directory that are missing, or shorter than the archives so far have them.
#[derive(Clone)]
pub struct Comparison {
    root: Root,
    /// The directory has fewer inodes than it had. If not, a file that is not found is elsewhere.
    has_lost_files: bool,
    /// By their place on the disk, since links can give one file several names.
    damaged: BTreeMap<PathBuf, Difference>,
}

#[derive(Clone)]
struct Difference {
    name: PathBuf,
    expected: u64,
    found: Option<u64>,
    is_program: bool,
}

/// What the headers before an entry say of it.
#[derive(Default)]
struct Extensions {
    name: Option<Vec<u8>>,
    /// Its name and size in the archive are not those of the file.
    is_sparse: bool,
}

impl Comparison {
    pub fn new(directory: PathBuf, has_lost_files: bool) -> Self {
        Self { root: Root::at(directory), has_lost_files, damaged: BTreeMap::new() }
    }

    /// Takes in the next layer that was unpacked into the directory. None unless `layer` can be
    /// read to its end, and is the archive that `diff_id` names. It blocks.
    pub fn with_layer(mut self, layer: impl Read, diff_id: &Digest) -> Option<Self> {
        let mut hashed = Hashing { reader: decompress(layer).ok()?, hasher: diff_id.hasher() };
        self.add_entries(&mut hashed).ok()?;
        io::copy(&mut hashed, &mut io::sink()).ok()?;
        (hashed.hasher.finish() == *diff_id).then_some(self)
    }

    /// None if all is sound. `directory` is as the daemon sees it.
    pub fn damaged_files(self, directory: PathBuf) -> Option<DamagedFiles> {
        let mut damaged: Vec<_> = self.damaged.into_values().collect();
        damaged.sort_by_key(|file| !file.is_program);
        let count = damaged.len();
        let example = |Difference { name, expected, found, is_program }| DamagedFile {
            path: Quoted::of(name.display()),
            expected,
            found,
            is_program,
        };
        let examples = damaged.into_iter().take(EXAMPLES).map(example).collect();
        (count > 0).then_some(DamagedFiles { directory, examples, count })
    }

    fn add_entries(&mut self, archive: impl Read) -> io::Result<()> {
        let mut extensions = Extensions::default();
        // Raw entries, because the library would read a long name of any size into memory.
        for entry in tar::Archive::new(archive).entries()?.raw(true) {
            let mut entry = entry?;
            match entry.header().entry_type() {
                EntryType::GNULongName => {
                    let name = header_data(&mut entry)?;
                    extensions.name = name.split(|&byte| byte == 0).next().map(Vec::from);
                }
                EntryType::XHeader => extensions.read_pax(&header_data(&mut entry)?)?,
                EntryType::GNULongLink | EntryType::XGlobalHeader => {}
                _ => {
                    let Extensions { name, is_sparse } = std::mem::take(&mut extensions);
                    let name = name.unwrap_or_else(|| entry.header().path_bytes().into_owned());
                    if !is_sparse {
                        self.add_entry(&in_container(&name), entry.header());
                    }
                }
            }
        }
        Ok(())
    }

    /// An entry takes the place of whatever earlier ones put there.
    fn add_entry(&mut self, name: &Path, header: &tar::Header) {
        let Some((parent, file_name)) = name.parent().zip(name.file_name()) else { return };
        let parent = match self.root.resolve(parent) {
            Ok(parent) => parent,
            // No link is followed from here on, since it could lead out of the layer.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return self.note(name.to_owned(), name, header, None);
            }
            Err(_) => return,
        };
        let place = parent.join(file_name);
        match fs::symlink_metadata(&place) {
            Ok(found) if found.is_file() => self.note(place, name, header, Some(found.len())),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.note(place, name, header, None);
            }
            _ => self.replace(&place, name, header),
        }
    }

    /// `found` is the size of the file at `place`, if there is one.
    fn note(&mut self, place: PathBuf, name: &Path, header: &tar::Header, found: Option<u64>) {
        self.replace(&place, name, header);
        let file_name = name.file_name().unwrap_or_default().to_string_lossy();
        let expected = header.entry_size().unwrap_or(0);
        let is_file = header.entry_type().is_file()
            && !header.path_bytes().ends_with(b"/")
            && !file_name.starts_with(".wh.");
        let is_damaged = found.map_or(self.has_lost_files, |size| size < expected);
        let fits = self.damaged.len() < MAX_DAMAGED && name.as_os_str().len() <= MAX_NAME_BYTES;
        if is_file && is_damaged && fits {
            let is_program = header.mode().is_ok_and(|mode| mode & 0o111 != 0)
                || file_name.split('.').skip(1).any(|part| part == "so");
            self.damaged
                .insert(place, Difference { name: name.into(), expected, found, is_program });
        }
    }

    /// Forgets the earlier entries that this one overwrites or deletes.
    fn replace(&mut self, place: &Path, name: &Path, header: &tar::Header) {
        self.damaged.remove(place);
        let file_name = name.file_name().unwrap_or_default().as_bytes();
        let removed = match file_name.strip_prefix(b".wh.") {
            Some(b".wh..opq") => name.with_file_name(""),
            Some(deleted) => name.with_file_name(OsStr::from_bytes(deleted)),
            None if header.entry_type().is_symlink() => name.to_owned(),
            None => return,
        };
        self.damaged.retain(|_, earlier| !earlier.name.starts_with(&removed));
    }
}

impl Extensions {
    fn read_pax(&mut self, data: &[u8]) -> io::Result<()> {
        // The library ends a record at a newline, which an extended attribute may hold.
        for record in PaxExtensions::new(data).flatten() {
            match record.key_bytes() {
                b"path" => self.name = Some(record.value_bytes().into()),
                // Raw entries would lose their place in the archive.
                b"size" => return Err(ErrorKind::Unsupported.into()),
                key => self.is_sparse |= key.starts_with(b"GNU.sparse."),
            }
        }
        Ok(())
    }
}

fn header_data(entry: &mut tar::Entry<'_, impl Read>) -> io::Result<Vec<u8>> {
    if entry.size() > MAX_HEADER_BYTES {
        return Err(ErrorKind::InvalidData.into());
    }
    let mut data = Vec::new();
    entry.read_to_end(&mut data).map(|_| data)
}

/// An entry's name as an absolute path, which cannot climb above the root.
fn in_container(name: &[u8]) -> PathBuf {
    let mut path = PathBuf::from("/");
    for part in Path::new(OsStr::from_bytes(name)).components() {
        match part {
            Component::Normal(part) => path.push(part),
            Component::ParentDir => drop(path.pop()),
            _ => {}
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::node::host::fixture;

    fn archive(files: &[(&str, &str)]) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for (name, content) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(if name.starts_with("bin/") { 0o755 } else { 0o644 });
            archive.append_data(&mut header, name, content.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap()
    }

    fn damaged(directory: &Path, has_lost_files: bool, layers: &[&[(&str, &str)]]) -> Vec<String> {
        let add = |comparison: Comparison, files: &&[(&str, &str)]| {
            let layer = archive(files);
            comparison.with_layer(&*layer, &Digest::sha256(&layer)).unwrap()
        };
        let compared = layers.iter().fold(Comparison::new(directory.into(), has_lost_files), add);
        let files = compared.damaged_files(PathBuf::new()).map(|files| files.examples);
        files.iter().flatten().map(|file| file.path.to_string()).collect()
    }

    #[test]
    fn short_and_missing_files_are_damage_and_programs_come_first() {
        let long = format!("{}/name", "x".repeat(120));
        let (base, _) = fixture(&[("a.txt", "a"), ("bin/app", ""), ("empty", ""), (&long, "")]);
        let layer =
            [("a.txt", "abc"), ("bin/app", "elf"), ("empty", ""), ("d/gone", ""), (&long, "text")];
        let long = format!("/{long}");
        assert_eq!(damaged(base.path(), false, &[&layer]), ["/bin/app", "/a.txt", &long]);
        assert!(damaged(base.path(), true, &[&layer]).contains(&"/d/gone".to_owned()));
    }

    #[test]
    fn what_a_later_entry_replaces_or_deletes_is_no_damage() {
        let (base, _) = fixture(&[("twice", ""), ("usr/lib/a", "1"), ("now-a-file", "")]);
        symlink("/usr/lib", base.path().join("lib")).unwrap();
        let lower = [
            ("twice", "long"),
            ("twice", ""),
            ("usr/lib/a", "long"),
            ("now-a-file/old", "x"),
            ("deleted/file", "x"),
            ("opaque/file", "x"),
        ];
        let upper =
            [("lib/a", "1"), ("now-a-file", ""), (".wh.deleted", ""), ("opaque/.wh..wh..opq", "")];
        assert_eq!(damaged(base.path(), true, &[&lower, &upper]), [""; 0]);
    }

    #[test]
    fn only_the_layers_own_archive_is_proof() {
        let (base, _) = fixture(&[("app", "")]);
        let layer = archive(&[("app", "text")]);
        let comparison = Comparison::new(base.path().into(), false);
        assert!(comparison.clone().with_layer(&*layer, &Digest::zero()).is_none());
        assert!(comparison.with_layer(&layer[..1024], &Digest::sha256(&layer)).is_none());
    }

    #[test]
    fn a_hard_link_counts_once() {
        let (base, _) = fixture(&[("d/file", "text")]);
        let before = disk_usage(base.path(), &CancellationToken::new()).unwrap();
        fs::hard_link(base.path().join("d/file"), base.path().join("link")).unwrap();
        let after = disk_usage(base.path(), &CancellationToken::new()).unwrap();
        assert_eq!((before.inodes, after.inodes), (3, 3));
    }
}
