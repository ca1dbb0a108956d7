//! What the node's runtime calls things, and where it keeps them. Shared wording asks here.

use std::path::Path;

use super::vocabulary::{GENERIC, Vocabulary};
use crate::{
    diagnose::{containerd::place, crio, docker, remedy::then_restart},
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
        RuntimeProfile::Crio(_) | RuntimeProfile::Docker(_) => false,
        RuntimeProfile::Unfollowed(_) => node.puller == Puller::Caller,
    }
}

pub fn terms(node: &NodeProfile) -> &'static Vocabulary {
    match node.runtime {
        RuntimeProfile::Crio(_) => &crio::VOCABULARY,
        RuntimeProfile::Docker(_) => &docker::VOCABULARY,
        _ if is_containerds_pull(node) => &place::VOCABULARY,
        _ => &GENERIC,
    }
}

/// The name and the version of the release whose rules are followed.
pub fn release(node: &NodeProfile) -> String {
    match &node.runtime {
        RuntimeProfile::Containerd(containerd) => {
            format!("containerd {}", containerd.rules.version)
        }
        _ => terms(node).name.into(),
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
        _ => None,
    }
}

/// What the files of hosts are generated from, where they are.
pub fn hosts_source(node: &NodeProfile) -> Option<String> {
    match &node.runtime {
        RuntimeProfile::Containerd(_) => place::hosts_source(&ContainerdNode::of(node)?),
        RuntimeProfile::Crio(crio) if crio.is_openshift => {
            Some(crio::place::OPENSHIFT_HOSTS_SOURCE.into())
        }
        _ => None,
    }
}

/// Where the runtime's own login for `host` goes. It completes "Give the mirror a login, as …".
pub fn own_login(host: &Host, is_for_sandbox: bool, node: &NodeProfile) -> String {
    match &node.runtime {
        RuntimeProfile::Crio(crio) => crio::own_login(host, is_for_sandbox, crio),
        RuntimeProfile::Docker(_) => docker::OWN_LOGIN.into(),
        _ if is_containerds_pull(node) => place::mirror_login(host, node),
        _ => "an entry in the runtime's own auth file".into(),
    }
}

/// Where the runtime's proxy is set, if that is not its service's environment.
pub fn proxy_place(node: &NodeProfile) -> Option<String> {
    match &node.runtime {
        RuntimeProfile::Crio(crio) if crio.is_openshift => {
            Some(crio::place::OPENSHIFT_PROXY.into())
        }
        RuntimeProfile::Docker(docker) => docker::proxy_place(docker),
        _ => None,
    }
}

/// Where a route's hosts are changed, and what must then be restarted.
pub fn route_file(route: &Route, node: &NodeProfile) -> String {
    let RouteFiles::Containerd(files) = &route.files else {
        let file = route
            .source
            .as_ref()
            .map_or(terms(node).hosts_file.into(), |it| it.display().to_string());
        return hosts_source(node)
            .unwrap_or(format!("{file}; then reload {}", node.layout().daemon));
    };
    let generated = hosts_source(node).map(|source| source + &then_restart(node));
    generated.unwrap_or_else(|| place::route_file(route, files, node))
}

/// The setting that `--hosts-dir` stands in for.
pub fn tried_hosts_dirs(directories: &str) -> String {
    format!("config_path = \"{directories}\"")
}

/// A caution, if the daemon would not come back whole from a restart.
pub fn broken_config(node: &NodeProfile) -> Option<String> {
    let file = match &node.runtime {
        RuntimeProfile::Containerd(_) => return place::broken_config(&ContainerdNode::of(node)?),
        RuntimeProfile::Crio(crio) => &crio.registries.invalid.as_ref()?.0,
        RuntimeProfile::Docker(docker) if docker.config.is_invalid() => &docker.config_file,
        _ => return None,
    };
    let (file, runtime) = (file.display(), terms(node).name);
    Some(format!(
        "Correct {file} first. As it is on disk, {runtime} does not load it, and cannot start."
    ))
}
