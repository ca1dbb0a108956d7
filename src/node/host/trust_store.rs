//! How this node's bundle of roots is built.

use std::{collections::HashSet, path::Path, sync::Arc, thread, time::Duration};

use super::Root;
use crate::model::profile::{Env, TrustStore, TrustTool};
use crate::{model::profile::ROOT_BUNDLES, net::tls::pem::certificate_blocks};

/// The first requests go out before the roots' sources, well over a hundred files, are read.
const HEAD_START: Duration = Duration::from_millis(20);

/// `env` is the daemon's.
pub fn trust_store(root: &Root, env: &Env) -> TrustStore {
    // Either variable alone leaves Go one way to the system's bundle.
    let is_replaced = ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().all(|name| env.get(name).is_some());
    let Some(tool) = tool(root).filter(|_| !is_replaced) else { return TrustStore::default() };
    let store = TrustStore { tool: Some(tool), has_hand_added_roots: Arc::default() };
    let (answer, own_root) = (store.has_hand_added_roots.clone(), root.clone());
    let work = move || {
        thread::sleep(HEAD_START);
        answer.set(has_hand_added_roots(&own_root, tool))
    };
    match thread::Builder::new().spawn(work) {
        Ok(_) => store,
        // A node that is in trouble may have no thread to spare.
        Err(_) => TrustStore::new(Some(tool), has_hand_added_roots(root, tool)),
    }
}

fn tool(root: &Root) -> Option<TrustTool> {
    let has = |paths: &[&str]| paths.iter().any(|path| root.exists(path));
    // The others have that bundle as a link, if at all.
    let has_own_bundle =
        has(&ROOT_BUNDLES[..1]) && root.link_target(ROOT_BUNDLES[0].as_ref()).is_none();
    let is_debian = has(&["/etc/ca-certificates.conf"]);
    if is_debian && has_own_bundle {
        Some(TrustTool::Debian)
    } else if has(&["/etc/pki/ca-trust", "/etc/pki/tls/certs/ca-bundle.crt"]) {
        Some(TrustTool::RedHat)
    } else if has(&["/etc/pki/trust", "/etc/ssl/ca-bundle.pem"]) {
        Some(TrustTool::Suse)
    } else if has(&["/etc/ca-certificates/trust-source"]) {
        Some(TrustTool::Arch)
    } else {
        is_debian.then_some(TrustTool::Debian)
    }
}

fn has_hand_added_roots(root: &Root, tool: TrustTool) -> bool {
    let (sources, name): (&[_], _) = match tool {
        TrustTool::Debian => (&["/usr/share/ca-certificates", tool.directory()], "*.crt"),
        TrustTool::RedHat => (&["/usr/share/pki/ca-trust-source", "/etc/pki/ca-trust/source"], "*"),
        // Their bundles are read-only, and their sources are not all plain PEM.
        TrustTool::Suse | TrustTool::Arch => return false,
    };
    let Some(bundle) = ROOT_BUNDLES.iter().find_map(|file| root.read(file.as_ref()).ok()) else {
        // The files of a daemon in a container go out of sight when it ends, and may have had any.
        return !root.exists("/etc");
    };
    let mut roots: HashSet<_> = certificate_blocks(&bundle).collect();
    for (source, depth) in sources.iter().flat_map(|it| ["", "*", "*/*"].map(|depth| (it, depth))) {
        for file in root.glob(&Path::new(source).join(depth).join(name)) {
            for known in certificate_blocks(&root.read(&file).unwrap_or_default()) {
                roots.remove(&known);
            }
        }
    }
    !roots.is_empty()
}

#[cfg(test)]
mod tests {
    use super::{super::root::fixture, *};

    #[test]
    fn each_family_is_known_by_its_files() {
        for (files, expected) in [
            (&["/etc/ca-certificates.conf", ROOT_BUNDLES[0]][..], Some(TrustTool::Debian)),
            (
                &["/etc/ca-certificates.conf", ROOT_BUNDLES[0], "/etc/pki/ca-trust/x"],
                Some(TrustTool::Debian),
            ),
            (&[ROOT_BUNDLES[1]], Some(TrustTool::RedHat)),
            (&["/etc/ssl/ca-bundle.pem"], Some(TrustTool::Suse)),
            (&["/etc/ca-certificates/trust-source/README"], Some(TrustTool::Arch)),
            (&[ROOT_BUNDLES[0]], None),
        ] {
            let (_base, root) = fixture(&files.iter().map(|&it| (it, "")).collect::<Vec<_>>());
            assert_eq!(trust_store(&root, &Env::default()).tool, expected, "{files:?}");
        }
    }

    #[test]
    fn a_root_with_no_source_was_added_by_hand() {
        let pem = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        for (source, expected) in [("corp/a.crt", false), ("a.pem", true)] {
            let source = format!("/usr/local/share/ca-certificates/{source}");
            let (_base, root) = fixture(&[(ROOT_BUNDLES[0], pem), (&source, pem)]);
            assert_eq!(has_hand_added_roots(&root, TrustTool::Debian), expected);
        }
    }

    #[test]
    fn files_that_went_out_of_sight_may_have_had_a_root_added_by_hand() {
        let (base, root) = fixture(&[("/etc/ca-certificates.conf", "")]);
        assert!(!has_hand_added_roots(&root, TrustTool::Debian));
        drop(base);
        assert!(has_hand_added_roots(&root, TrustTool::Debian));
    }
}
