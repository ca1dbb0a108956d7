//! Patches for Talos's machine config, a line each. Talos has no shell and no file to edit.

use std::path::Path;

use super::{place::TALOS_CUSTOMIZATION, quote::string as quoted};
use crate::model::Host;

pub const APPLY: &str = "talosctl -n NODE patch machineconfig --patch @patch.yaml";
pub const REBOOT: &str = "talosctl -n NODE reboot  # drain the node first";

fn lines(text: &str) -> Vec<String> {
    text.lines().map(String::from).collect()
}

pub fn trusted_root(name: &str, ca: &Path) -> Vec<String> {
    let mut patch = lines(&format!("apiVersion: v1alpha1\nkind: TrustedRootsConfig\nname: {name}"));
    patch.extend(["certificates: |".into(), format!("  THE PEM TEXT OF {}", ca.display())]);
    patch
}

pub fn variables<'a>(variables: impl Iterator<Item = (&'a str, String)>) -> Vec<String> {
    let pairs = variables.map(|(name, value)| format!("    {name}: {}", quoted(value)));
    lines("machine:\n  env:").into_iter().chain(pairs).collect()
}

pub fn tls(host: &Host, setting: &str) -> Vec<String> {
    vec![format!("machine: {{registries: {{config: {{\"{host}\": {{tls: {{{setting}}}}}}}}}}}")]
}

pub fn plain_http(registry: &Host, url: &str, has_own_path: bool) -> Vec<String> {
    let path = if has_own_path { ", overridePath: true" } else { "" };
    let mirror = format!("\"{registry}\": {{endpoints: [{}]{path}}}", quoted(url));
    vec![format!("machine: {{registries: {{mirrors: {{{mirror}}}}}}}")]
}

pub fn time_server() -> Vec<String> {
    lines("machine: {time: {servers: [NTP_SERVER]}}")
}

/// Talos merges this one file into containerd's config.
pub fn cri_config(toml: &[String]) -> Vec<String> {
    let mut patch = lines(&format!(
        "machine:\n  files:\n  - path: {TALOS_CUSTOMIZATION}\n    op: create\n    content: |"
    ));
    patch.extend(toml.iter().map(|line| format!("      {line}")));
    patch
}
