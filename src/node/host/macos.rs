//! What macOS keeps outside the files that Go reads on Linux. Elsewhere this adds nothing.

use std::path::Path;

use crate::{
    model::profile::{NameSource, ResolverSettings, SystemRoots},
    net::tls::pem::parse_anchor,
};

const IS_MACOS: bool = cfg!(target_os = "macos");

/// A company's CA is in the keychain, and in no bundle.
pub fn add_keychain(roots: &mut SystemRoots) {
    if IS_MACOS {
        let keychain = Path::new("the keychain");
        let found = rustls_native_certs::load_native_certs().certs.into_iter();
        roots.add(keychain, found.filter_map(|der| parse_anchor(der, keychain)).collect());
    }
}

/// A VPN's name servers are not in `resolv.conf`. Its servers still tell why a name has no address.
pub fn add_system_resolver(resolver: &mut ResolverSettings) {
    if IS_MACOS {
        resolver.order = vec![NameSource::Files, NameSource::System, NameSource::Dns];
    }
}
