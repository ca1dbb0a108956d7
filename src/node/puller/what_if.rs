//! Laying the settings that an operator wants to try over the node's own.

use crate::model::{
    Secret,
    profile::{Env, SystemRoots, WhatIf},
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
