//! What containerd calls things, and where each of its settings is changed on this node.

use crate::{
    diagnose::{
        remedy::place::{Owner, TALOS_CUSTOMIZATION, owner, then_restart},
        runtime::vocabulary::Vocabulary,
    },
    model::{
        Host,
        containerd::{ContainerdNode, HostsFiles},
        profile::{Distribution, NodeProfile, Route},
    },
};

pub const VOCABULARY: Vocabulary = Vocabulary {
    name: "containerd",
    capitalised: "containerd",
    said_key: "containerd_said",
    waits_key: "containerd_waits",
    hosts_file: "hosts.toml",
    logins_table: "registry.configs",
    other_clients: "curl and ctr",
    not_asked: "no runtime to ask",
    import_hint: " (ctr -n k8s.io images import)",
    hosts_layout: "config_path names a directory, which holds a directory for each registry, which \
                   holds the file hosts.toml.",
    loose_ca: "a loose certificate counts only as *.crt, in the registry's own directory under \
               config_path, with no hosts.toml beside it",
    range_fix: "Set concurrent_layer_fetch_buffer = 0 in containerd's config, or have the registry \
                take Range. containerd 2.1.0 to 2.1.2 always send it, so upgrade those.",
    decoder: "containerd 2",
    unverified: "skip_verify",
    has_host_options: true,
};

/// Where a change to containerd's config lasts. Distributions write the file itself at each start.
pub fn config_source(node: &ContainerdNode<'_>) -> String {
    let containerd = node.containerd;
    let beside = |name| containerd.config_file.with_file_name(name).display().to_string();
    match node.distribution {
        Distribution::K3s | Distribution::Rke2 if containerd.config_version >= 3 => {
            beside("config-v3.toml.tmpl")
        }
        Distribution::K3s | Distribution::Rke2 => beside("config.toml.tmpl"),
        Distribution::MicroK8s => beside("containerd-template.toml"),
        Distribution::K0s if containerd.daemon.config_files.len() > 1 => {
            "a .toml file in /etc/k0s/containerd.d".into()
        }
        Distribution::Bottlerocket => {
            "settings.container-runtime or settings.container-registry".into()
        }
        Distribution::Talos => format!("{TALOS_CUSTOMIZATION} under machine.files"),
        Distribution::K0s | Distribution::Stock => containerd.config_file.display().to_string(),
    }
}

/// What the `hosts.toml` files are generated from, where they are.
pub fn hosts_source(node: &ContainerdNode<'_>) -> Option<String> {
    let Owner::Daemon(distribution) = owner(node) else { return None };
    match (distribution, &node.containerd.registries_file) {
        (Distribution::Talos, _) => Some("machine.registries of the machine config".into()),
        (Distribution::Bottlerocket, _) => Some("settings.container-registry".into()),
        (_, Some(file)) => Some(file.display().to_string()),
        (_, None) => distribution.layout().registries.map(String::from),
    }
}

/// Where the login for `mirror` goes.
pub fn mirror_login(mirror: &Host, node: &NodeProfile) -> String {
    let then = then_restart(node);
    match (owner(node), ContainerdNode::of(node).as_ref().and_then(hosts_source)) {
        (Owner::Daemon(Distribution::Talos), _) => {
            format!("machine.registries.config.\"{mirror}\".auth in the machine config{then}")
        }
        (Owner::Daemon(Distribution::Bottlerocket), _) => {
            format!("an entry for {mirror} in settings.container-registry.credentials{then}")
        }
        (_, Some(file)) => format!("configs.\"{mirror}\".auth in {file}{then}"),
        (_, None) => "an Authorization header in its hosts.toml entry".into(),
    }
}

/// The file that names a route's hosts, and the restart if a change to that file needs one.
pub fn route_file(route: &Route, files: &HostsFiles, node: &NodeProfile) -> String {
    let source = route.source.as_ref().unwrap_or(&files.hosts_file);
    let then = if source.ends_with("hosts.toml") { String::new() } else { then_restart(node) };
    format!("{}{then}", source.display())
}

pub fn broken_config(node: &ContainerdNode<'_>) -> Option<String> {
    let config = &node.containerd.setup.config;
    let is_stale =
        node.notices.iter().any(|notice| notice.is_stale(&node.containerd.daemon.config_files));
    (config.is_broken || (is_stale && !config.disables_cri.is_empty())).then(|| {
        format!(
            "Check {} before any restart. As it is on disk, it cannot be read or leaves containerd \
             without its CRI plugin.",
            node.containerd.config_file.display()
        )
    })
}
