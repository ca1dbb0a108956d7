//! Laying the settings that an operator wants to try over the node's own.

use std::path::Path;

use crate::{
    model::{
        Secret,
        profile::{Env, IgnoredFile, Notice, SystemRoots, WhatIf},
    },
    node::host::{Environment, Root},
};

pub fn change_env(env: &mut Env, what_if: &WhatIf) {
    for (name, value) in [
        ("HTTPS_PROXY", what_if.https_proxy.as_ref().map(Secret::expose)),
        ("HTTP_PROXY", what_if.http_proxy.as_ref().map(Secret::expose)),
        ("NO_PROXY", what_if.no_proxy.as_deref()),
    ] {
        let Some(value) = value else { continue };
        // Go falls back to the name in lower case, which would bring an unset variable back.
        let others = env.iter().filter(|(other, _)| !other.eq_ignore_ascii_case(name));
        *env = others.chain([(name, value)]).collect();
    }
}

pub fn add_roots(mut roots: SystemRoots, what_if: &WhatIf) -> SystemRoots {
    for file in &what_if.ca_files {
        roots.add(&file.path, file.anchors.clone());
    }
    roots
}

/// Where `hosts.toml` is read. The operator's directory may be out of the daemon's sight, as it is
/// in a container or beside a snap's private `/tmp`.
pub fn hosts_environment(daemon: &Environment, what_if: &WhatIf) -> Environment {
    let own = Root::own();
    let is_shared = |directory: &str| {
        let reached = daemon.root.resolve(Path::new(directory));
        reached.is_ok_and(|reached| own.same_file(&reached, Path::new(directory)))
    };
    let mut directories = what_if.config_path.iter().flat_map(|list| list.split(':'));
    let root = if directories.all(is_shared) { daemon.root.clone() } else { own };
    Environment { root, ..daemon.clone() }
}

/// Whether `notice` only says that the node's own directory is not the one that is tried.
pub fn is_about_replaced_dir(notice: &Notice, what_if: &WhatIf) -> bool {
    what_if.config_path.is_some()
        && matches!(notice, Notice::HostsIgnored { why: IgnoredFile::OutsideConfigPath, .. })
}
