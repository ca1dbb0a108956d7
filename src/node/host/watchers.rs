//! The processes that watch a directory with fanotify or inotify.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    os::unix::fs::MetadataExt,
    time::Instant,
};

use super::{Mount, Process};

/// A watcher opens its queue at its start, so a server's many sockets need not be read.
const MAX_DESCRIPTORS: usize = 256;
/// Access, modify, close, open and create, which both interfaces number alike, and fanotify's
/// permission to open and to read.
const FILE_EVENTS: u64 = 0x3_013b;

/// A directory, by what a mark can name it with.
pub struct WatchTarget {
    pub inode: u64,
    pub mount: Mount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interface {
    Fanotify,
    /// fanotify with a mark on the mount alone, which does not cover a new mount of its files.
    FanotifyOnMount,
    Inotify,
}

pub struct Watchers {
    pub found: Vec<(Process, Interface)>,
    /// False if time ran out before the last process.
    pub is_complete: bool,
}

/// Those of `processes` that are told of files written in one of `targets`.
pub fn find_watchers(
    processes: impl Iterator<Item = Process>,
    targets: &[WatchTarget],
    deadline: Instant,
) -> Watchers {
    let mut found = Vec::new();
    for process in processes {
        if Instant::now() > deadline {
            return Watchers { found, is_complete: false };
        }
        // Root also owns this entry of a process that has given root up.
        if fs::metadata(process.path("fd")).is_ok_and(|entry| entry.uid() == 0) {
            found.extend(interface(process, targets).map(|interface| (process, interface)));
        }
    }
    Watchers { found, is_complete: true }
}

fn interface(process: Process, targets: &[WatchTarget]) -> Option<Interface> {
    process.descriptors().ok()?.take(MAX_DESCRIPTORS).find_map(|(number, target)| {
        let interface = match target.to_str()? {
            "anon_inode:[fanotify]" => Interface::Fanotify,
            "anon_inode:inotify" => Interface::Inotify,
            _ => return None,
        };
        let marks = File::open(process.path(&format!("fdinfo/{number}"))).ok()?;
        let marks = BufReader::new(marks).lines().map_while(Result::ok);
        let mut covering = marks.filter(|mark| covers(mark, targets)).peekable();
        covering.peek()?;
        let is_on_mount = covering.all(|mark| mark.starts_with("fanotify mnt_id:"));
        Some(if is_on_mount { Interface::FanotifyOnMount } else { interface })
    })
}

/// `mark` is a line of `fdinfo`. One on a directory does not reach below that directory.
fn covers(mark: &str, targets: &[WatchTarget]) -> bool {
    if !mark.starts_with("fanotify ") && !mark.starts_with("inotify ") {
        return false;
    }
    let field = |name: &str| {
        let value = mark.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix(':'))?;
        u64::from_str_radix(value, 16).ok()
    };
    let (mount_id, device, inode) = (field("mnt_id"), field("sdev"), field("ino"));
    let names = |target: &WatchTarget| {
        mount_id == Some(target.mount.id)
            || device == Some(target.mount.device) && inode.is_none_or(|it| it == target.inode)
    };
    targets.iter().any(names) && field("mask").is_some_and(|mask| mask & FILE_EVENTS != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mark_for_files_in_that_directory_covers_it() {
        let mount = Mount { id: 0x24, device: 0x80_0001, file_system: "ext4".into() };
        let targets = [WatchTarget { inode: 0xabc, mount }];
        for (mark, expected) in [
            ("fanotify sdev:800001 mflags:0 mask:8 ignored_mask:0", true),
            ("fanotify sdev:800002 mflags:0 mask:8 ignored_mask:0", false),
            ("fanotify mnt_id:24 mflags:0 mask:10000 ignored_mask:0", true),
            ("fanotify mnt_id:25 mflags:0 mask:10000 ignored_mask:0", false),
            // Only programs that are run.
            ("fanotify mnt_id:24 mflags:0 mask:40000 ignored_mask:0", false),
            ("fanotify ino:abc sdev:800001 mflags:0 mask:8000021 ignored_mask:0", true),
            ("fanotify ino:abc sdev:800001 mflags:0 mask:0 ignored_mask:8000021", false),
            ("inotify wd:3 ino:abc sdev:800001 mask:3c8 ignored_mask:0", true),
            ("inotify wd:3 ino:2 sdev:800001 mask:3c8 ignored_mask:0", false),
            ("inotify wd:3 ino:abc sdev:17 mask:3c8 ignored_mask:0", false),
            ("fanotify flags:10 event-flags:0", false),
            ("mnt_id:\t24", false),
        ] {
            assert_eq!(covers(mark, &targets), expected, "{mark}");
        }
    }
}
