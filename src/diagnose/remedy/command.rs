//! Remedies that are a line or two to type, and change none of the node's settings.

use std::{path::Path, sync::Arc};

use super::{
    place::{is_talos, then_restart},
    quote::path_word,
    talos,
};
use crate::{
    diagnose::runtime::terms::hosts_source,
    model::{
        Finding, Host, PullPolicy, Quoted, Reference,
        observation::LocalCluster,
        profile::{Endpoint, NodeProfile},
        text::{self, shell_word},
    },
};

/// A remedy that reads the same on every node.
#[derive(Clone, Copy)]
pub enum Command<'a> {
    UseImageName(&'a str),
    CopyImage {
        from: &'a Reference,
        to: &'a Arc<Endpoint>,
    },
    LoadImage {
        cluster: LocalCluster,
        image: &'a str,
        /// The name of one of its nodes.
        node: &'a str,
    },
    /// Write a mirror's project into its path.
    OverridePath(&'a Endpoint),
    ExcludeFromScanning(&'a Path),
    DetachMount(&'a Path),
    SyncClock,
    CreatePullSecret {
        namespace: &'a Quoted,
        name: &'a Quoted,
        registry: &'a Host,
    },
    RetestUnmount {
        image: &'a str,
        pull_policy: PullPolicy,
    },
}

impl Finding {
    /// `lead` is the paragraph before the lines to type.
    pub(in crate::diagnose) fn command(self, lead: &str, command: Command<'_>) -> Self {
        let finding = self.fix(lead);
        match command {
            Command::UseImageName(name) => finding.line(shell_word(name)),
            Command::CopyImage { from, to } => {
                let to = text::printable(&to.push_name(from), 2000);
                let words = [from.to_string(), to.clone()].map(|name| format!("docker://{name}"));
                let [source, target] = words.each_ref().map(|name| shell_word(name));
                Self { push_to: Some(to), ..finding }
                    .line(format!("skopeo copy --all {source} {target}"))
            }
            Command::OverridePath(Endpoint { address, .. }) => finding
                .line(format!("[host.\"{}://{}/v2/PROJECT\"]", address.scheme, address.host))
                .line("  override_path = true"),
            Command::LoadImage { cluster, image, node } => {
                let image = shell_word(image);
                let name = shell_word(cluster.name_in(node).unwrap_or("CLUSTER"));
                finding.line(match cluster {
                    LocalCluster::Kind => format!("kind load docker-image {image} --name {name}"),
                    LocalCluster::Minikube => format!("minikube image load {image} -p {name}"),
                    LocalCluster::K3d => format!("k3d image import {image} --cluster {name}"),
                })
            }
            Command::ExcludeFromScanning(directory) => finding.line(path_word(directory)),
            Command::DetachMount(mount) => {
                finding.line(format!("umount -l {0} && rmdir {0}", path_word(mount)))
            }
            Command::SyncClock => finding.line("timedatectl set-ntp true"),
            Command::CreatePullSecret { namespace, name, registry } => {
                let registry = registry.to_string();
                let [namespace, name, registry] =
                    [namespace.as_str(), name.as_str(), &registry].map(shell_word);
                let create = format!("kubectl -n {namespace} create secret docker-registry {name}");
                finding
                    .line(format!("{create} --docker-server={registry} \\"))
                    .line("  --docker-username=USER --docker-password=PASSWORD")
            }
            Command::RetestUnmount { image, pull_policy } => {
                // A sandbox image is often side-loaded, so a pull would never reach the unmount.
                let policy = match pull_policy {
                    PullPolicy::IfNotPresent => " --pull-policy if-not-present",
                    PullPolicy::Always | PullPolicy::Never => "",
                };
                finding.line(format!("pullprobe ask --depth sample{policy} {}", shell_word(image)))
            }
        }
    }

    /// For the node's own shell.
    pub(super) fn run(self, lead: &str, command: Command<'_>, node: &NodeProfile) -> Self {
        match (command, is_talos(node)) {
            (Command::SyncClock, true) => self.patch(lead, talos::time_server()),
            (Command::DetachMount(_), true) => self.fix(lead).line(talos::REBOOT),
            (Command::OverridePath(Endpoint { address, .. }), is_talos) => {
                let Some(source) = hosts_source(node) else { return self.command(lead, command) };
                let url = format!("[\"{}://{}/v2/PROJECT\"]", address.scheme, address.host);
                let entry = if is_talos {
                    vec![format!("endpoints: {url}"), "overridePath: true".into()]
                } else {
                    vec![format!("endpoint: {url}")]
                };
                let place =
                    format!("That goes in the mirror's entry in {source}{}.", then_restart(node));
                self.fix(lead).lines(entry).fix(place)
            }
            _ => self.command(lead, command),
        }
    }
}
