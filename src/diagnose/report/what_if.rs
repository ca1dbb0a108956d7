//! Settings that an operator is only trying.

use std::path::Path;

use crate::{
    diagnose::{
        runtime::terms::{config_file, tried_hosts_dirs},
        words::puller,
    },
    model::{
        Finding,
        profile::{CaFile, NodeProfile, Proxy},
        text,
    },
};

/// Each way in which the settings differ from the node's.
pub fn changes(node: &NodeProfile) -> Vec<String> {
    let what_if = &node.what_if;
    let config = what_if.config.iter().map(|candidate| {
        let replaced =
            config_file(node).map_or("the runtime's config".into(), Path::to_string_lossy);
        format!("{} in place of {replaced}", candidate.path.display())
    });
    let hosts_dirs = what_if.hosts_dirs.as_deref().map(tried_hosts_dirs);
    let no_proxy = what_if.no_proxy.iter().map(|list| format!("NO_PROXY = \"{list}\""));
    (config.chain(hosts_dirs).chain(proxies(node)).chain(no_proxy))
        .chain(what_if.ca_files.iter().map(|file| ca_file(file, node)))
        .map(|change| text::printable(&change, 2000))
        .collect()
}

/// The proxies that are tried, in one line if both schemes get the same.
fn proxies(node: &NodeProfile) -> Vec<String> {
    let describe = |proxy: Option<&Proxy>| {
        proxy.map(|proxy| {
            let login = if proxy.login.is_some() { " (with a login)" } else { "" };
            format!("{proxy}{login}")
        })
    };
    let https = node.what_if.https_proxy.as_ref().map(|_| describe(node.proxy.https.as_ref()));
    let http = node.what_if.http_proxy.as_ref().map(|_| describe(node.proxy.http.as_ref()));
    let line = |names: &str, proxy: Option<String>| {
        proxy.map_or_else(|| format!("no {names}"), |proxy| format!("{names} = {proxy}"))
    };
    match (https, http) {
        (Some(None), Some(None)) => vec!["no proxy".into()],
        (Some(https), Some(http)) if https == http => {
            vec![line("HTTPS_PROXY and HTTP_PROXY", https)]
        }
        (https, http) => [("HTTPS_PROXY", https), ("HTTP_PROXY", http)]
            .into_iter()
            .filter_map(|(name, tried)| Some(line(name, tried?)))
            .collect(),
    }
}

fn ca_file(CaFile { path, anchors, needs_converting }: &CaFile, node: &NodeProfile) -> String {
    let advice = if *needs_converting {
        let puller = puller(node);
        format!(" (save it as plain PEM before you install it: {puller} cannot read it as it is)")
    } else {
        String::new()
    };
    format!("{} from {}{advice}", text::count(anchors.len(), "more root"), path.display())
}

/// A script is for the node as it is, so none may be made from settings that it does not have.
pub fn drop_script(finding: &mut Finding, node: &NodeProfile) {
    if node.what_if.is_set() {
        finding.script = None;
    }
}
