//! The root certificates that Ansible's `get_url` loads: OpenSSL's, and a few of its own.

use std::path::Path;

use super::Root;
use crate::{
    model::profile::{Env, ROOT_BUNDLES, SystemRoots},
    net::tls::pem::parse_anchors,
};

/// Ansible reads these by the files' extensions.
const ANSIBLES_DIRECTORIES: [&str; 3] =
    ["/etc/pki/ca-trust/extracted/pem", "/usr/share/ca-certificates/cacert.org", "/etc/ansible"];
/// It reads this one so too, unless it is OpenSSL's own.
const RED_HATS_DIRECTORY: &str = "/etc/pki/tls/certs";

pub fn load_python_roots(root: &Root, env: &Env) -> SystemRoots {
    let mut roots = SystemRoots::default();
    let read = |file: &Path| parse_anchors(&root.read(file).unwrap_or_default(), file);
    let system = ROOT_BUNDLES.into_iter().find(|file| root.exists(file));
    let bundle = Path::new(env.get("SSL_CERT_FILE").or(system).unwrap_or(ROOT_BUNDLES[0]));
    roots.add(bundle, read(bundle));
    let mut add = |directory: &str, is_loaded: fn(&Path) -> bool| {
        let files = root.list(directory).into_iter().filter(|file| is_loaded(file));
        let mut found: Vec<_> = files.flat_map(|file| read(&file)).collect();
        found.retain(|new| roots.anchors.iter().all(|old| old.der != new.der));
        if root.exists(directory) {
            roots.add(directory.as_ref(), found);
        }
    };
    for directory in env.get("SSL_CERT_DIR").unwrap_or("/etc/ssl/certs").split(':') {
        add(directory, is_named_by_hash);
    }
    let is_openssls = match env.get("SSL_CERT_DIR") {
        Some(directory) => directory == RED_HATS_DIRECTORY,
        None => root.exists("/etc/pki/tls/openssl.cnf"),
    };
    let red_hats = (!is_openssls).then_some(RED_HATS_DIRECTORY);
    for directory in ANSIBLES_DIRECTORIES.into_iter().chain(red_hats) {
        add(directory, |file| ["pem", "cer", "crt"].iter().any(|it| has_extension(file, it)));
    }
    roots
}

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|own| own == extension)
}

/// Go reads every file in the directory. OpenSSL finds only the links that `openssl rehash` makes.
fn is_named_by_hash(file: &Path) -> bool {
    let name = file.file_name().and_then(|name| name.to_str()?.split_once('.'));
    name.is_some_and(|(hash, number)| {
        hash.len() == 8 && u32::from_str_radix(hash, 16).is_ok() && number.parse::<u8>().is_ok()
    })
}
