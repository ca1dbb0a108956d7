//! What the node's runtime calls things, and where it keeps them. Shared wording asks here.

use std::path::Path;

use super::vocabulary::{GENERIC, Vocabulary};
use crate::{
    diagnose::{containerd::place, remedy::then_restart},
    model::{
        Host,
        containerd::{ContainerdNode, Rule},
        profile::{NodeProfile, Puller, Route},
        runtime::{RouteFiles, RuntimeProfile},
    },
};

/// Whether the pull goes by containerd's settings. A caller's client does, on any node.
fn is_containerds_pull(node: &NodeProfile) -> bool {
    match node.runtime {
        RuntimeProfile::Containerd(_) | RuntimeProfile::Absent => true,
        RuntimeProfile::Unfollowed(_) => node.puller == Puller::Caller,
    }
}

pub fn terms(node: &NodeProfile) -> &'static Vocabulary {
    if is_containerds_pull(node) { &place::VOCABULARY } else { &GENERIC }
}

/// The name and the version of the release whose rules are followed.
pub fn release(node: &NodeProfile) -> String {
    match &node.runtime {
        RuntimeProfile::Containerd(containerd) => {
            format!("containerd {}", containerd.rules.version)
        }
        RuntimeProfile::Unfollowed(_) | RuntimeProfile::Absent => terms(node).name.into(),
    }
}

/// The end of a sentence, where a later release would renew a token that expired.
pub fn upgrade_for_tokens(node: &NodeProfile) -> &'static str {
    match &node.runtime {
        RuntimeProfile::Containerd(containerd)
            if !containerd.rules.has(Rule::RenewsRejectedToken) =>
        {
            ", or upgrade containerd (1.6.32, 1.7.16 or later)"
        }
        _ => "",
    }
}

/// The file that a config which is only tried would replace, or that holds the runtime's logins.
pub fn config_file(node: &NodeProfile) -> Option<&Path> {
    match &node.runtime {
        RuntimeProfile::Containerd(containerd) => Some(&containerd.config_file),
        RuntimeProfile::Unfollowed(_) | RuntimeProfile::Absent => None,
    }
}

/// What the files of hosts are generated from, where they are.
pub fn hosts_source(node: &NodeProfile) -> Option<String> {
    place::hosts_source(&ContainerdNode::of(node)?)
}

/// Where the login for `mirror` goes. It completes "Give the mirror a login, as …".
pub fn mirror_login(mirror: &Host, node: &NodeProfile) -> String {
    if is_containerds_pull(node) {
        place::mirror_login(mirror, node)
    } else {
        "an entry in the runtime's own auth file".into()
    }
}

/// Where a route's hosts are changed, and what must then be restarted.
pub fn route_file(route: &Route, node: &NodeProfile) -> String {
    let RouteFiles::Containerd(files) = &route.files;
    let generated = hosts_source(node).map(|source| source + &then_restart(node));
    generated.unwrap_or_else(|| place::route_file(route, files, node))
}

/// The setting that `--hosts-dir` stands in for.
pub fn tried_hosts_dirs(directories: &str) -> String {
    format!("config_path = \"{directories}\"")
}

/// A caution, if the daemon would not come back whole from a restart.
pub fn broken_config(node: &NodeProfile) -> Option<String> {
    place::broken_config(&ContainerdNode::of(node)?)
}
