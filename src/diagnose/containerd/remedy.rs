//! The remedies that only containerd has.

mod config;
pub mod hosts;
mod hosts_dir;

use std::path::{Path, PathBuf};

use crate::{
    diagnose::remedy::{
        place::{Owner, owner, restart},
        plan::{Plan, Step, Task},
        quote::{self, path_word},
        talos,
    },
    model::{Digest, Finding, containerd::ContainerdNode, profile::Distribution},
};

pub enum Change<'a> {
    /// Make a registry's directory, or its `hosts.toml`, appear where containerd looks for it.
    LinkHosts {
        found: &'a Path,
        expected: PathBuf,
    },
    /// Have containerd read this registry's directory, and so all that lie beside it.
    SetConfigPath(&'a Path),
    /// Have the main config import this file.
    Import(&'a Path),
    EnableCri,
    /// Let the transfer service unpack to the node's snapshotter.
    AddUnpackConfig,
    /// Take a damaged blob out of the content store.
    RemoveBlob(&'a Digest),
}

impl Finding {
    /// `lead` is the paragraph before the steps, and ends with a colon.
    pub(in crate::diagnose) fn change(
        self,
        lead: &str,
        change: &Change<'_>,
        node: &ContainerdNode<'_>,
    ) -> Self {
        let plan = match (owner(node), change) {
            (Owner::Daemon(Distribution::Talos), _) => {
                return self.change_on_talos(lead, change, node);
            }
            (Owner::Daemon(Distribution::Bottlerocket), Change::RemoveBlob(digest)) => {
                return self.fix(lead).line(format!("ctr -n k8s.io content rm {digest}"));
            }
            (Owner::Daemon(Distribution::Bottlerocket), _) => {
                return self.without_bottlerocket_key(node);
            }
            (_, Change::LinkHosts { found, expected }) => hosts_dir::link(found, expected, node),
            (_, Change::SetConfigPath(directory)) => config::config_path(directory, node),
            (_, Change::Import(file)) => config::import(file, node),
            (_, Change::EnableCri) => config::enable_cri(node),
            (_, Change::AddUnpackConfig) => config::add_unpack_config(node),
            (_, Change::RemoveBlob(digest)) => Plan::of([Step::Run(remove_blob(digest, node))]),
        };
        self.follow(lead, &plan, node)
    }

    fn change_on_talos(self, lead: &str, change: &Change<'_>, node: &ContainerdNode<'_>) -> Self {
        let lines = match change {
            Change::SetConfigPath(directory) => {
                let root = quote::string(directory.parent().unwrap_or(directory).display());
                config::registry_lines(&[], "config_path", &root, node)
            }
            Change::Import(file) => vec![format!("imports = {}", config::imports(file, node))],
            Change::AddUnpackConfig => config::unpack_config(node),
            Change::EnableCri | Change::LinkHosts { .. } => {
                return self.fix(lead).lines(restart(node));
            }
            Change::RemoveBlob(digest) => {
                let lead = format!(
                    "Talos cannot remove one blob. Find the images that hold {digest}, and have \
                     them removed, so that the next pull fetches it again:"
                );
                return self.fix(lead).line("talosctl -n NODE image list");
            }
        };
        self.patch(lead, talos::cri_config(&lines))
    }
}

fn remove_blob(digest: &Digest, node: &ContainerdNode<'_>) -> Task {
    let ctr = format!("{} -n k8s.io", ctr(node));
    let remove = format!("{ctr} content rm {digest}");
    // Until containerd collects its garbage, the blob's file stays, and a pull may take it back.
    let collect = collect_garbage(node);
    Task {
        effect: format!(
            "removes the damaged {digest}; the next pull fetches it, so there is no undo"
        ),
        check: (format!("blobs=$({ctr} content ls -q)"), "ctr cannot reach containerd."),
        commands: vec![format!("case $blobs in *{digest}*) {remove} ;; esac"), collect.clone()],
        lines: vec![remove, collect],
    }
}

/// The command that has containerd collect its garbage now.
pub(super) fn collect_garbage(node: &ContainerdNode<'_>) -> String {
    let ctr = format!("{} -n k8s.io", ctr(node));
    format!("{ctr} leases rm --sync \"$({ctr} leases create)\"")
}

/// The `ctr` that reaches this node's containerd.
pub(super) fn ctr(node: &ContainerdNode<'_>) -> String {
    let containerd = node.containerd;
    match node.distribution {
        Distribution::K3s => "k3s ctr".into(),
        Distribution::K0s => "k0s ctr".into(),
        Distribution::MicroK8s => "microk8s ctr".into(),
        Distribution::Rke2 => {
            let home = containerd.config_file.ancestors().nth(4).unwrap_or("/".as_ref());
            format!(
                "{} -a {}",
                path_word(&home.join("bin/ctr")),
                path_word(&containerd.daemon.socket)
            )
        }
        _ if containerd.daemon.socket == Path::new(Distribution::Stock.layout().socket) => {
            "ctr".into()
        }
        Distribution::Talos | Distribution::Bottlerocket | Distribution::Stock => {
            format!("ctr -a {}", path_word(&containerd.daemon.socket))
        }
    }
}
