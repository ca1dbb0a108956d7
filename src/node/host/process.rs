//! What `/proc` tells about a running process.

#[cfg(feature = "node")]
mod status;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::Root;
use crate::model::profile::Env;

/// The probe's own environment.
pub fn own_env() -> Env {
    let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
    std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
}

/// A command line, read as Go's flag packages read it.
#[derive(Clone, Debug, Default)]
pub struct Flags(pub Vec<String>);

impl Flags {
    /// Every value given for any of `names`, as `--name value` or `--name=value`.
    pub fn all(&self, names: &[&str]) -> Vec<&str> {
        let value = |(at, word): (usize, &'_ String)| {
            let flag = word.strip_prefix('-')?.trim_start_matches('-');
            match flag.split_once('=') {
                Some((name, value)) => {
                    names.contains(&name).then(|| &self.0[at][word.len() - value.len()..])
                }
                None => self.0.get(at + 1).filter(|_| names.contains(&flag)).map(String::as_str),
            }
        };
        self.0.iter().enumerate().filter_map(value).collect()
    }

    pub fn get(&self, names: &[&str]) -> Option<&str> {
        self.all(names).pop()
    }

    /// A flag that is true by itself, and takes a value only after `=`.
    pub fn switch(&self, name: &str) -> Option<bool> {
        let state = |word: &String| match word.strip_prefix("--")?.strip_prefix(name)? {
            "" => Some(true),
            rest => Some(["true", "t", "1"].contains(&&*rest.strip_prefix('=')?.to_lowercase())),
        };
        self.0.iter().rev().find_map(state)
    }

    /// To containerd and kubelet, an empty path is one that was not given.
    pub fn path(&self, names: &[&str]) -> Option<&Path> {
        self.get(names).filter(|value| !value.is_empty()).map(Path::new)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: i32,
    /// The `/proc` that lists it: the probe's own, or the node's under `--host-root`.
    table: &'static Path,
}

impl Process {
    /// The process with this pid in the probe's own PID namespace.
    pub fn with_pid(pid: i32) -> Self {
        Self { pid, table: Path::new("/proc") }
    }

    pub fn own() -> Self {
        Self::with_pid(rustix::process::getpid().as_raw_nonzero().get())
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Self::own().and_all_others()
    }

    /// Every process in the same `/proc`.
    pub fn and_all_others(self) -> impl Iterator<Item = Self> {
        let entries = fs::read_dir(self.table).into_iter().flatten().flatten();
        entries.filter_map(move |entry| {
            Some(Self { pid: entry.file_name().to_str()?.parse().ok()?, ..self })
        })
    }

    pub fn path(self, entry: &str) -> PathBuf {
        self.table.join(self.pid.to_string()).join(entry)
    }

    /// Each open descriptor's number, and what it leads to.
    pub fn descriptors(self) -> io::Result<impl Iterator<Item = (u32, PathBuf)>> {
        Ok(fs::read_dir(self.path("fd"))?.flatten().filter_map(|entry| {
            Some((entry.file_name().to_str()?.parse().ok()?, fs::read_link(entry.path()).ok()?))
        }))
    }

    pub fn link(self, entry: &str) -> Option<PathBuf> {
        fs::read_link(self.path(entry)).ok()
    }

    pub fn text(self, entry: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&fs::read(self.path(entry)).ok()?).into_owned())
    }

    pub fn name(self) -> Option<String> {
        Some(self.text("comm")?.trim_end().to_owned())
    }

    pub fn flags(self) -> Flags {
        Flags(
            self.text("cmdline")
                .unwrap_or_default()
                .split_terminator('\0')
                .map(String::from)
                .collect(),
        )
    }

    pub fn env(self) -> Option<Env> {
        Some(self.text("environ")?.split('\0').filter_map(|pair| pair.split_once('=')).collect())
    }

    pub fn root(self) -> Option<Root> {
        fs::metadata(self.path("root/.")).is_ok().then(|| Root::at(self.path("root")))
    }

    /// The identity of one of its namespaces, such as `net`.
    pub fn namespace(self, kind: &str) -> Option<PathBuf> {
        self.link(&format!("ns/{kind}"))
    }
}

/// A client build takes no process for a node's, and so finds no kubelet.
#[cfg(not(feature = "node"))]
impl Process {
    pub fn is_root(self) -> bool {
        false
    }

    pub fn start_ticks(self) -> Option<u64> {
        None
    }
}

/// The host name of the machine that `daemon` runs on, whose files are at `root`.
pub fn node_name(daemon: Option<Process>, root: &Root) -> String {
    let own = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let same_host = daemon.map_or(*root == Root::own(), |daemon| {
        daemon.namespace("uts") == Process::own().namespace("uts")
    });
    let written = (!same_host).then(|| root.read_text("/etc/hostname").ok()).flatten();
    written.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).unwrap_or(own)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_come_in_both_spellings() {
        let flags =
            Flags(["containerd", "-c", "a", "--root=/r=1", "--config=b"].map(String::from).into());
        assert_eq!(flags.all(&["config", "c"]), ["a", "b"]);
        assert_eq!(flags.get(&["root"]), Some("/r=1"));
        assert_eq!(flags.get(&["state"]), None);
    }

    #[test]
    fn an_empty_value_takes_back_a_path_but_is_still_a_value() {
        let flags = Flags(["--config=a", "--config=", "--root=/r"].map(String::from).into());
        assert_eq!(flags.path(&["config"]), None);
        assert_eq!(flags.get(&["config"]), Some(""));
        assert_eq!(flags.path(&["root"]), Some(Path::new("/r")));
    }
}
