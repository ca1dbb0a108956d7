//! A host's directory in a `certs.d`, as CRI-O and Docker's classic store read it.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{Root, TlsLoader};
use crate::model::{
    Host,
    profile::{BadFile, CertsDir, FileKind, FileProblem, TlsFiles, TlsSettings},
};

/// The first of `parents` that has a directory for `host`, even an empty one. Otherwise where one
/// belongs in `usual`.
pub fn find(root: &Root, parents: &[PathBuf], usual: &str, host: &Host) -> CertsDir {
    let mut all = parents.iter().map(|parent| parent.join(host.to_string()));
    match all.find(|directory| root.exists(directory)) {
        Some(path) => CertsDir { path, exists: true },
        None => CertsDir { path: Path::new(usual).join(host.to_string()), exists: false },
    }
}

/// What a runtime does with a `*.crt` that is a link to nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BrokenLink {
    Skipped,
    Fails,
}

/// `*.crt` are CAs, and one with no certificate in it is passed over. `*.cert` and `*.key` are a
/// client's pair.
pub fn load(
    loader: &TlsLoader<'_>,
    directory: &CertsDir,
    broken_link: BrokenLink,
) -> Result<TlsSettings, BadFile> {
    let listed = loader.root.list(&directory.path);
    let mut files = TlsFiles::default();
    for file in &listed {
        let other_half = match file.extension().and_then(|extension| extension.to_str()) {
            Some("crt") if broken_link == BrokenLink::Fails || loader.root.exists(file) => {
                files.ca.push(file.clone());
                continue;
            }
            Some("cert") => {
                files.clients.push((file.clone(), file.with_extension("key")));
                file.with_extension("key")
            }
            Some("key") => file.with_extension("cert"),
            _ => continue,
        };
        if !listed.contains(&other_half) {
            let problem = FileProblem::HalfOfAPair;
            return Err(BadFile { path: file.clone(), kind: FileKind::Client, problem });
        }
    }
    loader.load(&files)
}

/// The hosts that have a directory in one of `parents`.
pub fn hosts(root: &Root, parents: &[PathBuf]) -> BTreeSet<Host> {
    let all = parents.iter().flat_map(|parent| root.list(parent));
    all.filter_map(|directory| directory.file_name()?.to_str()?.parse().ok()).collect()
}

/// Every directory in which someone may have left a CA for `host`: with any port, and for any
/// runtime.
pub fn likely(root: &Root, host: &Host) -> Vec<PathBuf> {
    let is_hub = |name: &str| name == "docker.io" || name.ends_with(".docker.io");
    let is_meant = |directory: &PathBuf| {
        let named = directory.file_name().and_then(|name| name.to_str()?.parse::<Host>().ok());
        named.is_some_and(|it| it.name() == host.name() || is_hub(it.name()) && is_hub(host.name()))
    };
    root.glob("/etc/*/certs.d/*".as_ref()).into_iter().filter(is_meant).collect()
}
