//! An image's files, read from the directories of its unpacked layers without mounting them.
//!
//! The image may be a tenant's. Links are followed by hand and stay inside it, and only regular
//! files are opened.

use std::{
    cell::Cell,
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};

use crate::model::observation::Format;

const MAX_LINKS: usize = 40;
/// For all lookups in one image, each of which may ask every layer.
const MAX_STATS: usize = 20_000;

pub struct ImageFiles {
    /// The top layer first.
    layers: Vec<PathBuf>,
    stats_left: Cell<usize>,
}

pub struct Executable {
    /// Inside the image, with its links followed.
    pub path: PathBuf,
    /// Its first [`Format::HEAD_BYTES`].
    pub head: Vec<u8>,
}

/// What a name stands for once the layers are merged.
enum Entry {
    /// The layers' directories of that name, the top one first.
    Directory(Vec<PathBuf>),
    Link(PathBuf),
    Executable(PathBuf),
}

impl ImageFiles {
    /// `layers` has the lowest first. None unless each can be listed.
    pub fn new(mut layers: Vec<PathBuf>) -> Option<Self> {
        layers.reverse();
        let is_readable = layers.iter().all(|layer| fs::read_dir(layer).is_ok());
        is_readable.then_some(Self { layers, stats_left: Cell::new(MAX_STATS) })
    }

    /// The regular file at `path`, if someone may execute it.
    pub fn executable(&self, path: &Path) -> Option<Executable> {
        let mut pending = reversed(path);
        let mut inside = PathBuf::from("/");
        let mut parents = Vec::<Vec<PathBuf>>::new();
        let mut links = 0;
        while let Some(name) = pending.pop() {
            if name == ".." {
                parents.pop();
                inside.pop();
                continue;
            }
            match self.entry(parents.last().unwrap_or(&self.layers), &name)? {
                Entry::Directory(merged) => {
                    parents.push(merged);
                    inside.push(name);
                }
                Entry::Link(target) if links < MAX_LINKS => {
                    links += 1;
                    if target.is_absolute() {
                        parents.clear();
                        inside = "/".into();
                    }
                    pending.extend(reversed(&target));
                }
                Entry::Executable(file) if pending.is_empty() => {
                    return Some(Executable { path: inside.join(name), head: head(&file).ok()? });
                }
                Entry::Link(_) | Entry::Executable(_) => return None,
            }
        }
        None
    }

    /// None for anything else too, such as the device node that stands for a deleted file.
    fn entry(&self, directories: &[PathBuf], name: &OsStr) -> Option<Entry> {
        let mut merged = Vec::new();
        for path in directories.iter().map(|directory| directory.join(name)) {
            self.stats_left.set(self.stats_left.get().checked_sub(1)?);
            let found = match fs::symlink_metadata(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                found => found.ok()?,
            };
            if found.is_dir() {
                let hides_lower = is_opaque(&path);
                merged.push(path);
                if hides_lower {
                    break;
                }
            } else if !merged.is_empty() {
                break;
            } else if found.is_symlink() {
                return fs::read_link(path).ok().map(Entry::Link);
            } else {
                let is_executable = found.is_file() && found.mode() & 0o111 != 0;
                return is_executable.then_some(Entry::Executable(path));
            }
        }
        (!merged.is_empty()).then_some(Entry::Directory(merged))
    }
}

fn reversed(path: &Path) -> Vec<OsString> {
    let named = |part: &Component| matches!(part, Component::Normal(_) | Component::ParentDir);
    path.components().rev().filter(named).map(|part| part.as_os_str().to_owned()).collect()
}

fn is_opaque(directory: &Path) -> bool {
    ["trusted.overlay.opaque", "user.overlay.opaque"].into_iter().any(|name| {
        let mut value = [0_u8];
        rustix::fs::lgetxattr(directory, name, &mut value[..]).is_ok() && value == *b"y"
    })
}

fn head(file: &Path) -> io::Result<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut head = Vec::new();
    let file = File::from(rustix::fs::open(file, flags, Mode::empty())?);
    file.take(Format::HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

/// Each layer lists its files, all executable. Content that starts with `->` makes a link.
#[cfg(test)]
pub fn layered(layers: &[&[(&str, &str)]]) -> (tempfile::TempDir, ImageFiles) {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let base = tempfile::tempdir().unwrap();
    let directory = |at: usize| base.path().join(at.to_string());
    for (at, files) in layers.iter().enumerate() {
        for (name, content) in *files {
            let path = directory(at).join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            if let Some(target) = content.strip_prefix("->") {
                symlink(target, path).unwrap();
            } else {
                fs::write(&path, content).unwrap();
                fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
            }
        }
    }
    let files = ImageFiles::new((0..layers.len()).map(directory).collect()).unwrap();
    (base, files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upper_layers_win_and_links_stay_inside_the_image() {
        let (_base, files) = layered(&[
            &[("usr/bin/a", "old"), ("usr/bin/b", "b"), ("bin", "->usr/bin"), ("opt/c", "c")],
            &[("usr/bin/a", "new"), ("opt", "file"), ("up", "->../../bin/b"), ("loop", "->loop")],
            &[("host", "->/bin/sh"), ("usr/local/b", "->/bin/../bin/b")],
        ]);
        for (path, expected) in [
            ("/bin/a", Some(("/usr/bin/a", "new"))),
            ("/up", Some(("/usr/bin/b", "b"))),
            ("/usr/local/b", Some(("/usr/bin/b", "b"))),
            ("/opt/c", None),
            ("/host", None),
            ("/loop", None),
            ("/usr/bin", None),
        ] {
            let found = files.executable(path.as_ref()).map(|file| (file.path, file.head));
            assert_eq!(found, expected.map(|(path, head)| (path.into(), head.into())), "{path}");
        }
    }
}
