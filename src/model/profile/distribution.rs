//! The Kubernetes distributions.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Distribution {
    K3s,
    Rke2,
    K0s,
    MicroK8s,
    Talos,
    Bottlerocket,
    #[default]
    Stock,
}

impl Distribution {
    /// Stock comes last: beside one of the others, it is Docker's containerd and not kubelet's.
    pub const ALL: [Self; 7] = [
        Self::K3s,
        Self::Rke2,
        Self::K0s,
        Self::MicroK8s,
        Self::Talos,
        Self::Bottlerocket,
        Self::Stock,
    ];

    /// RKE2 is built on k3s. Both ship k3s's fork of containerd, and generate its config.
    pub fn is_k3s_family(self) -> bool {
        matches!(self, Self::K3s | Self::Rke2)
    }
}

/// Where a distribution keeps its runtime.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    pub name: &'static str,
    /// The name of the runtime's process, and of its unit where it has one of its own.
    pub daemon: &'static str,
    pub socket: &'static str,
    pub config: &'static str,
    pub root: &'static str,
    /// Where people put `hosts.toml`, whether or not the daemon was told.
    pub hosts_dir: &'static str,
    /// The file from which the distribution generates containerd's registry settings.
    pub registries: Option<&'static str>,
    /// Patterns for the files that give the daemon its environment; the usual one first.
    pub env_files: &'static [&'static str],
    /// The program that starts containerd, where that is not the init system.
    pub program: Option<&'static str>,
    /// That program's usual systemd units: on a server, and on a worker.
    pub units: Option<[&'static str; 2]>,
    /// That program passes a variable with this prefix on to the runtime alone.
    pub env_prefix: &'static str,
    pub snap_service: Option<&'static str>,
}
