//! The root certificates that Go loads, and the files that they come from.

use std::{collections::HashSet, path::Path};

use super::Root;
use crate::{
    model::profile::{Env, ROOT_BUNDLES, ROOT_DIRECTORIES, SystemRoots},
    net::tls::pem::{certificate_blocks, parse_anchor},
};

pub fn load_roots(root: &Root, env: &Env) -> SystemRoots {
    let (mut roots, mut seen) = (SystemRoots::default(), HashSet::new());
    // A directory mostly repeats the bundle, so only a certificate that is new is parsed.
    let mut read = |file: &Path| {
        let pem = root.read(file).ok()?;
        let new = certificate_blocks(&pem).filter(|der| seen.insert(der.clone()));
        Some(new.filter_map(|der| parse_anchor(der, file)).collect::<Vec<_>>())
    };

    let bundles = env.get("SSL_CERT_FILE").map_or(ROOT_BUNDLES.into(), |file| vec![file]);
    let found = bundles.iter().map(Path::new).find_map(|file| Some((file, read(file)?)));
    let (bundle, anchors) = found.unwrap_or((bundles[0].as_ref(), Vec::new()));
    roots.add(bundle, anchors);
    let directories = env
        .get("SSL_CERT_DIR")
        .map_or(ROOT_DIRECTORIES.into(), |list| list.split(':').collect::<Vec<_>>());
    for directory in directories.into_iter().filter(|directory| root.exists(directory)) {
        let is_alias = |file: &Path| {
            root.link_target(file).is_some_and(|target| target.components().count() == 1)
        };
        let files =
            root.list(directory).into_iter().filter(|file| file != bundle && !is_alias(file));
        roots.add(directory.as_ref(), files.filter_map(|file| read(&file)).flatten().collect());
    }
    roots
}

#[cfg(test)]
mod tests {
    use super::{super::root::fixture, *};

    fn pem() -> String {
        rcgen::generate_simple_self_signed(["a.test".to_owned()]).unwrap().cert.pem()
    }

    #[test]
    fn a_variable_replaces_only_its_own_list() {
        let broken = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        let bundle = format!("{broken}{}{}", pem(), pem());
        let (_base, root) = fixture(&[
            ("/etc/ssl/cert.pem", &bundle),
            ("/etc/ssl/certs/x", &pem()),
            ("/own.pem", &pem()),
        ]);
        let sources = |env: Env| load_roots(&root, &env).sources;
        let certs = ("/etc/ssl/certs".into(), 1);
        assert_eq!(sources(Env::default()), [("/etc/ssl/cert.pem".into(), 2), certs.clone()]);
        let own = [("SSL_CERT_FILE", "/own.pem")].into_iter().collect();
        assert_eq!(sources(own), [("/own.pem".into(), 1), certs]);
    }
}
