//! Where each distribution keeps its containerd.

use crate::model::profile::{Distribution, Layout};

impl Distribution {
    pub fn layout(self) -> &'static Layout {
        match self {
            Self::K3s => &K3S,
            Self::Rke2 => &RKE2,
            Self::K0s => &K0S,
            Self::MicroK8s => &MICROK8S,
            Self::Talos => &TALOS,
            Self::Bottlerocket => &BOTTLEROCKET,
            Self::Stock => &STOCK,
        }
    }
}

const K3S: Layout = Layout {
    name: "k3s",
    socket: "/run/k3s/containerd/containerd.sock",
    config: "/var/lib/rancher/k3s/agent/etc/containerd/config.toml",
    root: "/var/lib/rancher/k3s/agent/containerd",
    hosts_dir: "/var/lib/rancher/k3s/agent/etc/containerd/certs.d",
    registries: Some("/etc/rancher/k3s/registries.yaml"),
    env_files: &[
        "/etc/systemd/system/k3s*.service.env",
        "/etc/default/k3s*",
        "/etc/sysconfig/k3s*",
    ],
    program: Some("k3s"),
    units: Some(["k3s", "k3s-agent"]),
    env_prefix: "CONTAINERD_",
    ..STOCK
};

const RKE2: Layout = Layout {
    name: "RKE2",
    socket: K3S.socket,
    config: "/var/lib/rancher/rke2/agent/etc/containerd/config.toml",
    root: "/var/lib/rancher/rke2/agent/containerd",
    hosts_dir: "/var/lib/rancher/rke2/agent/etc/containerd/certs.d",
    registries: Some("/etc/rancher/rke2/registries.yaml"),
    env_files: &["/etc/default/rke2-*", "/etc/sysconfig/rke2-*"],
    program: Some("rke2"),
    units: Some(["rke2-server", "rke2-agent"]),
    env_prefix: "CONTAINERD_",
    ..STOCK
};

const K0S: Layout = Layout {
    name: "k0s",
    socket: "/run/k0s/containerd.sock",
    config: "/etc/k0s/containerd.toml",
    root: "/var/lib/k0s/containerd",
    env_files: &["/etc/systemd/system/k0s*.service.d/*.conf"],
    program: Some("k0s"),
    units: Some(["k0scontroller", "k0sworker"]),
    env_prefix: "CONTAINERD_",
    ..STOCK
};

const MICROK8S: Layout = Layout {
    name: "MicroK8s",
    socket: "/var/snap/microk8s/common/run/containerd.sock",
    config: "/var/snap/microk8s/current/args/containerd.toml",
    root: "/var/snap/microk8s/common/var/lib/containerd",
    hosts_dir: "/var/snap/microk8s/current/args/certs.d",
    env_files: &["/var/snap/microk8s/current/args/containerd-env"],
    snap_service: Some("microk8s.daemon-containerd"),
    ..STOCK
};

const TALOS: Layout = Layout {
    name: "Talos",
    config: "/etc/cri/containerd.toml",
    hosts_dir: "/etc/cri/conf.d/hosts",
    env_files: &[],
    ..STOCK
};

const BOTTLEROCKET: Layout =
    Layout { name: "Bottlerocket", env_files: &["/etc/network/proxy.env"], ..STOCK };

const STOCK: Layout = Layout {
    name: "stock",
    daemon: "containerd",
    socket: "/run/containerd/containerd.sock",
    config: "/etc/containerd/config.toml",
    root: "/var/lib/containerd",
    hosts_dir: "/etc/containerd/certs.d",
    registries: None,
    env_files: &["/etc/systemd/system/containerd.service.d/*.conf"],
    program: None,
    units: None,
    env_prefix: "",
    snap_service: None,
};
