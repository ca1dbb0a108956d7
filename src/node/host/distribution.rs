//! Telling which distribution a node runs.

pub mod rancher;
pub mod service;

use std::path::{Path, PathBuf};

use super::{Process, Root};
use crate::model::profile::{Distribution, Env};

pub struct Detected {
    pub distribution: Distribution,
    /// The systemd unit that starts containerd, if it is known.
    pub unit: Option<String>,
    /// The `registries.yaml` of k3s or RKE2.
    pub registries_file: Option<PathBuf>,
}

/// The one whose `daemon` uses `socket`. `data_dir` and the files at hand tell RKE2 from k3s.
pub fn detect_distribution(
    socket: &Path,
    data_dir: Option<&Path>,
    daemon: Option<Process>,
    root: &Root,
) -> Detected {
    let distribution = by_socket(socket, data_dir, daemon, root);
    let service = service::Service::find(distribution, daemon, root);
    let registries_file = distribution.layout().registries.map(|usual| {
        let settings = rancher::settings(&service, root);
        settings.path(&["private-registry"]).unwrap_or(usual.as_ref()).to_owned()
    });
    Detected { distribution, unit: service.unit, registries_file }
}

fn by_socket(
    socket: &Path,
    data_dir: Option<&Path>,
    daemon: Option<Process>,
    root: &Root,
) -> Distribution {
    let fits =
        |known: &Distribution| socket.ends_with(known.layout().socket.trim_start_matches('/'));
    let is_named = |name: &str| data_dir.is_some_and(|dir| dir.iter().any(|part| part == name));
    // A data directory that was moved may have neither name.
    let is_rke2 = || {
        let traces = [Distribution::Rke2.layout().config, "/etc/rancher/rke2"];
        is_named("rke2") || (!is_named("k3s") && traces.iter().any(|path| root.exists(path)))
    };
    let is_talos = || {
        let config = Path::new(Distribution::Talos.layout().config);
        daemon.map_or(root.exists(config), |it| it.flags().path(&["config", "c"]) == Some(config))
    };
    let release = || Env::parse_file(&root.read_text("/etc/os-release").unwrap_or_default());
    match Distribution::ALL.into_iter().find(fits) {
        Some(Distribution::K3s) if is_rke2() => Distribution::Rke2,
        // The first of those that use the stock socket.
        Some(Distribution::Talos) if !is_talos() => match release().get("ID") {
            Some("bottlerocket") => Distribution::Bottlerocket,
            _ => Distribution::Stock,
        },
        found => found.unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::host::fixture;

    #[test]
    fn files_tell_apart_those_that_share_a_socket() {
        use Distribution::{K3s, Rke2, Stock, Talos};
        for (socket_of, data_dir, file, expected) in [
            (Stock, None, "/etc/containerd/config.toml", Stock),
            (Stock, None, "/etc/cri/containerd.toml", Talos),
            (K3s, Some("/data/agent/containerd"), "/etc/rancher/k3s/config.yaml", K3s),
            (K3s, Some("/data/agent/containerd"), "/etc/rancher/rke2/config.yaml", Rke2),
            (K3s, Some(K3s.layout().root), "/etc/rancher/rke2/config.yaml", K3s),
            (K3s, Some(Rke2.layout().root), "/other", Rke2),
        ] {
            let (_base, root) = fixture(&[(file, "")]);
            let socket = socket_of.layout().socket.as_ref();
            assert_eq!(by_socket(socket, data_dir.map(Path::new), None, &root), expected, "{file}");
        }
    }
}
