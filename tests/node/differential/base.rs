//! A sound base that the node already has, with all that could be taken for damage.

use tar::EntryType;

use super::generate::Held;
use crate::support::{ImageSpec, Node, Registry, Runtime, sh};

pub const REGISTRY: &str = "base.example.test";

/// Two layers. The second is too large to be taken whole in place of a sample.
pub fn layers(runtime: Runtime) -> Vec<Vec<u8>> {
    // The other stores refuse a layer that has a path twice.
    let again = if matches!(runtime, Runtime::Crio | Runtime::Docker) { "once" } else { "twice" };
    let mut noise = vec![0; 300_000];
    fastrand::fill(&mut noise);
    let long_name = format!("{}/name", "long".repeat(40));
    let lower = layer(&[
        (EntryType::Regular, "unique", &noise[..16]),
        (EntryType::Regular, "usr/lib/empty.so", b""),
        (EntryType::Regular, "usr/lib/shortened.so", b"the first release"),
        (EntryType::Symlink, "lib", b"usr/lib"),
        (EntryType::Regular, "twice", b"the earlier entry"),
        (EntryType::Regular, again, b""),
        (EntryType::Regular, "deleted/file", b"text"),
        (EntryType::Regular, "opaque/file", b"text"),
        (EntryType::Regular, &long_name, b"text"),
        (EntryType::Regular, "zeros", &[0; 1 << 14]),
    ]);
    let upper = layer(&[
        (EntryType::Regular, ".wh.deleted", b""),
        (EntryType::Directory, "opaque", b""),
        (EntryType::Regular, "opaque/.wh..wh..opq", b""),
        (EntryType::Regular, "usr/lib/shortened.so", b""),
        (EntryType::Regular, "noise", &noise),
        (EntryType::Link, "hard", b"noise"),
        (EntryType::Regular, "zeros", &[0; 1 << 14]),
    ]);
    vec![lower, upper]
}

/// A link's content is its target.
pub fn layer(entries: &[(EntryType, &str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(kind, name, content) in entries {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(0o755);
        if kind.is_symlink() || kind.is_hard_link() {
            header.set_size(0);
            archive.append_link(&mut header, name, str::from_utf8(content).unwrap()).unwrap();
        } else {
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, name, content).unwrap();
        }
    }
    archive.into_inner().unwrap()
}

/// Has the node pull an image of `layers`.
pub fn hold(node: &mut Node, registry: &Registry, number: u64, held: Held, layers: Vec<Vec<u8>>) {
    registry.push_image(&format!("base:{number}"), &ImageSpec::with_layers(layers).build());
    node.pull(&format!("{REGISTRY}/base:{number}")).unwrap();
    if held == Held::BaseWithHoles {
        // As a copy to another disk does: the files are the same, and take fewer blocks.
        let dig = ["-name", "zeros", "-exec", "fallocate", "--dig-holes", "{}", ";"];
        sh(&[&["find", node.runtime.store()], &dig[..]].concat());
    }
}
