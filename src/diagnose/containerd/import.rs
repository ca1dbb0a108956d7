//! Importing an archive of images into kubelet's namespace.

use std::path::Path;

use super::remedy::ctr;
use crate::{
    diagnose::remedy::quote::path_word,
    model::{Finding, containerd::ContainerdNode, profile::Distribution},
};

/// `lead` is the paragraph before the command.
pub fn import(finding: Finding, lead: &str, archive: &Path, node: &ContainerdNode<'_>) -> Finding {
    if node.distribution == Distribution::Talos {
        return finding.fix(
            "Talos cannot import an archive. Push the image to a registry that the node reaches, \
             or add it to the node's image cache.",
        );
    }
    let import = format!("{} -n k8s.io images import", ctr(node));
    let file = path_word(archive);
    let decompressor = match archive.extension().and_then(|extension| extension.to_str()) {
        Some("gz" | "tgz") => "gzip",
        Some("zst" | "tzst") => "zstd",
        Some("bz2" | "tbz") => "bzip2",
        Some("lz4") => "lz4",
        _ => return finding.fix(lead).line(format!("{import} {file}")),
    };
    finding.fix(lead).line(format!("{decompressor} -dc {file} | {import} -"))
}
