//! Files as another process sees them.
//!
//! An absolute symbolic link under `/proc/PID/root` or `--host-root` would lead back into the
//! probe's own root, so links are followed by hand. `openat2` could do it, but only from Linux 5.6.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::{self, File, Metadata},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};

use crate::model::profile::{FileState, Snapshot};

const MAX_LINKS: usize = 40;
const MAX_FILE_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Root(PathBuf);

impl Root {
    pub fn own() -> Self {
        Self("/".into())
    }

    /// Our own root where `base` is just another way to it, so that it outlives that process.
    pub fn at(base: impl Into<PathBuf>) -> Self {
        let base = base.into();
        let mounts = |process: &Path| fs::read_link(process.join("ns/mnt")).ok();
        let inode = |path: &Path| fs::metadata(path).ok().map(|found| (found.dev(), found.ino()));
        let same_mounts = base
            .parent()
            .and_then(mounts)
            .is_some_and(|ns| Some(ns) == mounts("/proc/self".as_ref()));
        if same_mounts && inode(&base) == inode("/".as_ref()) { Self::own() } else { Self(base) }
    }

    /// Where it is, as the probe sees it.
    pub(super) fn base(&self) -> &Path {
        &self.0
    }

    /// The path by which the probe reaches `path`.
    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        if *self == Self::own() { Ok(self.0.join(path)) } else { self.walk(path, |_| ()) }
    }

    fn walk(&self, path: &Path, mut visit: impl FnMut(&Metadata)) -> io::Result<PathBuf> {
        fn reversed(path: &Path) -> impl Iterator<Item = OsString> {
            let named =
                |part: &Component| matches!(part, Component::Normal(_) | Component::ParentDir);
            path.components().rev().filter(named).map(|part| part.as_os_str().to_owned())
        }
        let mut pending: Vec<_> = reversed(path).collect();
        let (mut inside, mut links) = (PathBuf::new(), 0);
        while let Some(part) = pending.pop() {
            if part == ".." {
                inside.pop();
                continue;
            }
            let here = self.0.join(&inside).join(&part);
            let found = fs::symlink_metadata(&here)?;
            visit(&found);
            if !found.is_symlink() {
                inside.push(part);
                continue;
            }
            links += 1;
            if links > MAX_LINKS {
                return Err(rustix::io::Errno::LOOP.into());
            }
            let target = fs::read_link(here)?;
            if target.is_absolute() {
                inside.clear();
            }
            pending.extend(reversed(&target));
        }
        Ok(self.0.join(inside))
    }

    /// Whether only root could have put this file, and everything on the way to it, in place.
    pub fn is_root_owned(&self, path: &Path) -> io::Result<bool> {
        let mut owned = true;
        self.walk(path, |part| {
            let sticky = part.is_dir() && part.mode() & 0o1000 != 0;
            owned &= part.uid() == 0 && (part.is_symlink() || sticky || part.mode() & 0o022 == 0);
        })?;
        Ok(owned)
    }

    /// Reads a file of bounded size, and never waits on a pipe.
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        read_bounded(self.open(path)?)
    }

    /// Reads a file's last `bytes`.
    pub fn read_tail(&self, path: &Path, bytes: u64) -> io::Result<Vec<u8>> {
        let mut file = self.open(path)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
        read_bounded(file.take(bytes))
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
        Ok(rustix::fs::open(self.resolve(path)?, flags, Mode::empty())?.into())
    }

    pub fn read_text(&self, path: impl AsRef<Path>) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.read(path.as_ref())?).into_owned())
    }

    /// For a file that a fix may edit. The state is taken first, so no later change is missed.
    pub fn read_with_state(&self, path: &Path) -> Option<(FileState, String)> {
        let state = self.state(path)?;
        let text = self.read_text(path).ok()?;
        Some((FileState { lines: text.lines().count(), ..state }, text))
    }

    /// Its lines are not counted.
    fn state(&self, path: &Path) -> Option<FileState> {
        let found = self.metadata(path).ok()?;
        Some(FileState {
            path: path.to_owned(),
            size: found.size(),
            modified: found.mtime(),
            nanoseconds: found.mtime_nsec(),
            lines: 0,
            is_linked: found.nlink() > 1 || self.link_target(path).is_some(),
        })
    }

    /// The state of each file that one of `patterns` matches.
    pub fn snapshot(&self, mut patterns: Vec<PathBuf>) -> Snapshot {
        patterns.sort();
        patterns.dedup();
        let paths: BTreeSet<_> = patterns.iter().flat_map(|pattern| self.glob(pattern)).collect();
        Snapshot { files: paths.iter().filter_map(|path| self.state(path)).collect(), patterns }
    }

    /// What is the same for two paths that links lead to one place, even if nothing is there yet:
    /// the device and inode of the last thing on the way that exists, and the rest of the way.
    pub fn identity(&self, path: &Path) -> Option<(u64, u64, PathBuf)> {
        let mut path = path.to_owned();
        let mut rest = PathBuf::new();
        for _ in 0..MAX_LINKS {
            if let Ok(found) = self.metadata(&path) {
                return Some((found.dev(), found.ino(), rest));
            }
            let target = self.link_target(&path);
            if target.is_none() {
                rest = Path::new(path.file_name()?).join(rest);
            }
            path.pop();
            path.extend(target);
        }
        None
    }

    pub fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        fs::metadata(self.resolve(path)?)
    }

    pub fn same_file(&self, one: &Path, other: &Path) -> bool {
        let inode = |path| self.metadata(path).ok().map(|found| (found.dev(), found.ino()));
        inode(one).is_some() && inode(one) == inode(other)
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.metadata(path.as_ref()).is_ok()
    }

    /// The target of `path` itself, if it is a symbolic link.
    pub fn link_target(&self, path: &Path) -> Option<PathBuf> {
        fs::read_link(self.resolve(path.parent()?).ok()?.join(path.file_name()?)).ok()
    }

    /// A directory's entries, sorted; none if it cannot be listed.
    pub fn list(&self, directory: impl AsRef<Path>) -> Vec<PathBuf> {
        let directory = directory.as_ref();
        let entries =
            self.resolve(directory).and_then(fs::read_dir).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.map(|entry| directory.join(entry.file_name())).collect();
        paths.sort();
        paths
    }

    /// The existing paths that match an absolute pattern, sorted.
    pub fn glob(&self, pattern: &Path) -> Vec<PathBuf> {
        let mut found = vec![PathBuf::new()];
        for part in pattern.components() {
            let text = part.as_os_str().to_string_lossy();
            match glob::Pattern::new(&text.replace("**", "*")) {
                Ok(glob) if text.contains(['*', '?', '[']) => {
                    let fits = |path: &PathBuf| {
                        path.file_name().is_some_and(|name| glob.matches(&name.to_string_lossy()))
                    };
                    found = found
                        .iter()
                        .flat_map(|directory| self.list(directory))
                        .filter(fits)
                        .collect();
                }
                _ => found.iter_mut().for_each(|path| path.push(part)),
            }
        }
        found.retain(|path| self.exists(path));
        found
    }
}

pub fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    // Most files then take one read, where an empty buffer grows from 32 bytes.
    let mut bytes = Vec::with_capacity(8 << 10);
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "larger than the limit of 8 MiB"));
    }
    Ok(bytes)
}

/// A root that holds just these files.
#[cfg(test)]
pub fn fixture(files: &[(&str, &str)]) -> (tempfile::TempDir, Root) {
    let base = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = base.path().join(path.trim_start_matches('/'));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let root = Root::at(base.path());
    (base, root)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_stay_inside_the_root() {
        let (base, root) = fixture(&[("/etc/passwd", "inside")]);
        symlink("/etc/passwd", base.path().join("absolute")).unwrap();
        symlink("../../../../etc", base.path().join("climbing")).unwrap();
        symlink("/loop", base.path().join("loop")).unwrap();
        assert_eq!(root.read_text("/absolute").unwrap(), "inside");
        assert_eq!(root.read_text("/climbing/passwd").unwrap(), "inside");
        assert!(root.read_text("/loop").is_err());
    }

    #[test]
    fn links_to_one_place_have_one_identity_even_if_it_is_empty() {
        let (base, root) = fixture(&[("/a/file", ""), ("/b/file", "")]);
        symlink("a", base.path().join("c")).unwrap();
        symlink("../a/new", base.path().join("b/link")).unwrap();
        let identity = |path: &str| root.identity(path.as_ref()).unwrap();
        assert_eq!(identity("/c/file"), identity("/a/file"));
        assert_eq!(identity("/b/link"), identity("/c/new"));
        assert_ne!(identity("/b/new"), identity("/a/new"));
    }

    #[test]
    fn globs_in_order() {
        let (_base, root) = fixture(&[("/d/b.toml", ""), ("/d/a.toml", ""), ("/d/c.txt", "")]);
        assert_eq!(root.glob("/d/*.toml".as_ref()), ["/d/a.toml", "/d/b.toml"].map(PathBuf::from));
    }
}
