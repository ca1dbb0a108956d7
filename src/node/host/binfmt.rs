//! The kernel's `binfmt_misc`, with which a node runs programs for other processors.

use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::Root;

const DIRECTORY: &str = "/proc/sys/fs/binfmt_misc";
const AUTOFS_MAGIC: u16 = 0x0187;

/// One enabled entry.
#[derive(Debug)]
pub struct Handler {
    /// None if the kernel holds the interpreter open, so that the image need not have it.
    pub interpreter: Option<PathBuf>,
    takes: Takes,
}

#[derive(Debug)]
enum Takes {
    Extension(String),
    Magic { offset: usize, bytes: Vec<u8>, mask: Vec<u8> },
}

/// Those of the node whose files are `root`.
pub fn handlers(root: &Root) -> Vec<Handler> {
    // A look inside would make systemd mount it.
    if awaits_automount(root) {
        return Vec::new();
    }
    let status = root.read_text(Path::new(DIRECTORY).join("status")).unwrap_or_default();
    if status.trim() != "enabled" {
        return Vec::new();
    }
    let entries = root.list(DIRECTORY).into_iter().filter(|path| !path.ends_with("register"));
    entries.filter_map(|path| Handler::parse(&root.read_text(path).ok()?)).collect()
}

fn awaits_automount(root: &Root) -> bool {
    let Ok(path) = root.resolve(DIRECTORY.as_ref()) else { return false };
    let place = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    place
        .and_then(rustix::fs::fstatfs)
        .is_ok_and(|found| u16::try_from(found.f_type) == Ok(AUTOFS_MAGIC))
}

impl Handler {
    pub fn parse(text: &str) -> Option<Self> {
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
        let takes = match field("extension .") {
            Some(extension) => Takes::Extension(extension.into()),
            None => Takes::Magic {
                offset: field("offset ")?.parse().ok()?,
                bytes: from_hex(field("magic ")?)?,
                mask: from_hex(field("mask ").unwrap_or_default())?,
            },
        };
        let is_held_open = field("flags:").is_some_and(|flags| flags.contains('F'));
        let interpreter = field("interpreter ").filter(|_| !is_held_open).map(PathBuf::from);
        text.starts_with("enabled").then_some(Self { interpreter, takes })
    }

    /// `head` is the start of the file at `path`.
    pub fn takes(&self, path: &Path, head: &[u8]) -> bool {
        match &self.takes {
            Takes::Extension(extension) => path.extension() == Some(extension.as_ref()),
            Takes::Magic { offset, bytes, mask } => {
                let found = head.get(*offset..).unwrap_or_default();
                let mask = mask.iter().chain(std::iter::repeat(&0xff));
                let mut all = bytes.iter().zip(found).zip(mask);
                found.len() >= bytes.len()
                    && all.all(|((one, other), mask)| (one ^ other) & mask == 0)
            }
        }
    }
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let byte = |at: usize| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
    (0..text.len()).step_by(2).map(byte).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::host::fixture;

    #[test]
    fn an_enabled_handler_takes_what_its_masked_magic_matches() {
        let qemu = "enabled\ninterpreter /qemu\nflags: OCF\noffset 1\nmagic 454c02\nmask fffffe\n";
        let off = qemu.replace("enabled", "disabled");
        let jar = "enabled\ninterpreter /java\nflags: \nextension .jar\n";
        for (status, entry, path, head, expected) in [
            ("enabled\n", qemu, "/app", &b"\x7fEL\x03"[..], true),
            ("enabled\n", qemu, "/app", b"\x7fEL\x04", false),
            ("enabled\n", qemu, "/app", b"\x7fEL", false),
            ("enabled\n", &off, "/app", b"\x7fEL\x02", false),
            ("disabled\n", qemu, "/app", b"\x7fEL\x02", false),
            ("enabled\n", jar, "/app.jar", b"PK", true),
        ] {
            let (_base, root) = fixture(&[
                ("/proc/sys/fs/binfmt_misc/status", status),
                ("/proc/sys/fs/binfmt_misc/entry", entry),
            ]);
            let all = handlers(&root);
            assert_eq!(all.iter().any(|handler| handler.takes(path.as_ref(), head)), expected);
        }
    }
}
