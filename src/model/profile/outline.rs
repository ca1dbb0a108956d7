//! Where things stand in a file that a fix may edit. No value is kept, as any may be a password.

use std::path::PathBuf;

/// A file as it was when the probe read it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileState {
    pub path: PathBuf,
    /// The size and the time tell whether it has changed since. A checksum would do that too, but
    /// would let the reader of a report test guesses at a password in the file.
    pub size: u64,
    /// In seconds since 1970.
    pub modified: i64,
    pub nanoseconds: i64,
    pub lines: usize,
    /// It is a symbolic link, or has a hard link, so others may read it under another name.
    pub is_linked: bool,
}

/// The files that matched some patterns when the probe looked.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub patterns: Vec<PathBuf>,
    pub files: Vec<FileState>,
}

/// The tables and keys of a TOML file. Lines count from 1.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    pub file: FileState,
    pub headers: Vec<Header>,
    pub keys: Vec<Key>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub table: Vec<String>,
    pub line: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    /// That of the header above it.
    pub table: Vec<String>,
    /// A dotted key has several parts.
    pub name: Vec<String>,
    pub first_line: usize,
    pub last_line: usize,
}

impl Outline {
    pub fn header(&self, table: &[&str]) -> Option<&Header> {
        self.headers.iter().find(|header| header.table == table)
    }

    /// containerd ignores the case of a key.
    pub fn key(&self, table: &[&str], name: &str) -> Option<&Key> {
        self.keys.iter().find(|key| key.table == table && key.name[0].eq_ignore_ascii_case(name))
    }

    /// `table`, or one above it, is written as a value or with dotted keys. TOML then allows it no
    /// header.
    pub fn is_inline(&self, table: &[&str]) -> bool {
        self.keys.iter().any(|key| {
            let start = key.table.iter().chain(&key.name[..1]);
            key.table.len() < table.len() && start.zip(table).all(|(own, part)| own == part)
        })
    }
}
