//! Other processes on the node: a kubelet that only exists, and an on-access virus scanner.

use std::{
    collections::HashMap,
    env,
    ffi::CString,
    fs::{self, File},
    io::{self, Read},
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::process::CommandExt,
    },
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use super::{Node, seal, wait_until, write};

const SCAN: &str = "PULLPROBE_SCAN_DIRECTORY";
const BACKLOG: &str = "PULLPROBE_SCAN_BACKLOG";
const SCANNER_READY: &str = "/run/scanner.ready";

impl Node {
    /// Starts a process that runs until the node ends, and returns its pid.
    pub fn spawn(&mut self, command: &mut Command) -> u32 {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn();
        let child = child.unwrap_or_else(|error| panic!("{command:?}: {error} (see `make deps`)"));
        let pid = child.id();
        self.processes.push(child);
        pid
    }

    /// A process with kubelet's name and these flags, owned by `uid`.
    pub fn kubelet(&mut self, uid: u32, flags: &[&str]) {
        let mut command = Command::new(seal::install("/bin/sh", "kubelet"));
        command.arg(write("/run/idle", "read -r line\n")).args(flags);
        self.spawn(command.env("HOME", "/var/lib/kubelet-home").uid(uid));
    }

    /// The same for k3s, which holds a kubelet and has overwritten its environment.
    pub fn k3s(&mut self, flags: &[&str]) {
        let mut command = Command::new(seal::install("/bin/sh", "k3s"));
        self.spawn(command.arg(write("/run/idle", "read -r line\n")).args(flags).env_clear());
    }

    /// A process called `name` that holds each file written under `tmpmounts` open for a while.
    pub fn scanner(&mut self, name: &str) -> u32 {
        // fanotify watches a whole file system, so containerd gets one to itself.
        self.disk("");
        self.scanner_in_place(name)
    }

    /// The same, where containerd already has a file system to itself.
    pub fn scanner_in_place(&mut self, name: &str) -> u32 {
        let root = self.containerd.layout.root.clone();
        self.scanner_of(&root, name, 0)
    }

    /// One that watches the file system of `directory`, and keeps up with `files` in each mount.
    pub fn scanner_of(&mut self, directory: &str, name: &str, files: usize) -> u32 {
        let _ = fs::remove_file(SCANNER_READY);
        let mut command = Command::new(seal::install(&format!("{}/node-tests", seal::BIN), name));
        command.args(seal::this_test()).env(SCAN, directory).env(BACKLOG, files.to_string());
        let pid = self.spawn(&mut command);
        wait_until("the scanner watches", || Path::new(SCANNER_READY).exists());
        pid
    }
}

/// Never returns in the process that [`Node::scanner`] starts, nor in CRI-O's stand-in.
pub(super) fn play_role_if_asked() {
    super::stand_in::crio::play_role_if_asked();
    if let Ok(directory) = env::var(SCAN) {
        scan(&directory, env::var(BACKLOG).unwrap().parse().unwrap());
    }
}

fn scan(directory: &str, keeps_up_with: usize) -> ! {
    // Longer than the 2.5 s for which containerd retries an unmount.
    const HOLD: Duration = Duration::from_secs(6);
    let mut events = watch(directory).expect("the scanner needs fanotify");
    write(SCANNER_READY, "");
    let mut seen = HashMap::<String, usize>::new();
    loop {
        let Some(file) = next_file(&mut events) else { continue };
        let path = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap();
        let path = path.to_string_lossy();
        let Some((_, inside)) = path.split_once("/tmpmounts/") else { continue };
        let files = seen.entry(inside.split('/').next().unwrap().to_owned()).or_default();
        *files += 1;
        if *files > keeps_up_with {
            thread::spawn(move || {
                thread::sleep(HOLD);
                drop(file);
            });
        }
    }
}

#[expect(unsafe_code, reason = "rustix has no fanotify")]
fn watch(directory: &str) -> io::Result<File> {
    let checked = |result| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) };
    let path = CString::new(directory)?;
    let flags = libc::FAN_MARK_ADD | libc::FAN_MARK_FILESYSTEM;
    // SAFETY: `path` outlives the call that reads it, and nothing else owns the new descriptor.
    unsafe {
        let fd = checked(libc::fanotify_init(libc::FAN_CLASS_NOTIF, 0))?;
        checked(libc::fanotify_mark(
            fd,
            flags,
            libc::FAN_CLOSE_WRITE,
            libc::AT_FDCWD,
            path.as_ptr(),
        ))?;
        Ok(File::from_raw_fd(fd))
    }
}

#[expect(unsafe_code, reason = "fanotify hands descriptors over as numbers")]
fn next_file(events: &mut File) -> Option<OwnedFd> {
    const FD: usize = std::mem::offset_of!(libc::fanotify_event_metadata, fd);
    let mut event = [0; size_of::<libc::fanotify_event_metadata>()];
    events.read_exact(&mut event).ok()?;
    let fd = i32::from_ne_bytes(event[FD..FD + 4].try_into().unwrap());
    // SAFETY: the kernel opened this descriptor for the event's reader alone.
    (fd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(fd) })
}
