//! Remedies that are a line or two to type, and change none of the node's settings.

use std::{path::Path, sync::Arc};

use super::{
    place::{hosts_source, is_talos, then_restart},
    plan::{Plan, Step},
    quote::path_word,
    talos,
};
use crate::model::{
    Digest, Finding, Host, PullPolicy, Quoted, Reference,
    profile::{Distribution, Endpoint, NodeProfile},
    text::{self, shell_word},
};

/// A remedy that reads the same on every node.
#[derive(Clone, Copy)]
pub enum Command<'a> {
    UseImageName(&'a str),
    CopyImage {
        from: &'a Reference,
        to: &'a Arc<Endpoint>,
    },
    /// Write a mirror's project into its path.
    OverridePath(&'a Endpoint),
    RemoveBlob(&'a Digest),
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
            Command::RemoveBlob(digest) => {
                finding.line(format!("ctr -n k8s.io content rm {digest}"))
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
            (Command::RemoveBlob(digest), true) => self
                .fix(format!(
                    "Talos cannot remove one blob. Find the images that hold {digest}, and have \
                     them removed, so that the next pull fetches it again:"
                ))
                .line("talosctl -n NODE image list"),
            (Command::RemoveBlob(digest), false) => {
                let step = Step::RemoveBlob { ctr: ctr(node), digest: digest.clone() };
                self.follow(lead, &Plan::of([step]), node)
            }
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

/// The `ctr` that reaches this node's containerd.
fn ctr(node: &NodeProfile) -> String {
    let containerd = &node.containerd;
    match node.distribution {
        Distribution::K3s => "k3s ctr".into(),
        Distribution::K0s => "k0s ctr".into(),
        Distribution::MicroK8s => "microk8s ctr".into(),
        Distribution::Rke2 => {
            let home = containerd.config_file.ancestors().nth(4).unwrap_or("/".as_ref());
            format!("{} -a {}", path_word(&home.join("bin/ctr")), path_word(&containerd.socket))
        }
        _ if containerd.socket == Path::new(Distribution::Stock.layout().socket) => "ctr".into(),
        Distribution::Talos | Distribution::Bottlerocket | Distribution::Stock => {
            format!("ctr -a {}", path_word(&containerd.socket))
        }
    }
}
