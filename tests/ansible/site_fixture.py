"""A small kubespray inventory, and plans made from it."""

from typing import Any, cast

from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar
from pullprobe_role.plan import Plan, Request, plan
from pullprobe_role.routes import Node
from pullprobe_role.variables import Variables

GROUPS = {
    "k8s_cluster": ["control1", "worker1"],
    "kube_control_plane": ["control1"],
    "kube_node": ["worker1"],
    "etcd": ["control1", "etcd1"],
}


def image(name: str, group: str, **fields: object) -> dict[str, object]:
    """Make an entry of `downloads`."""
    stock = {"enabled": True, "container": True, "repo": f"{{{{ quay_image_repo }}}}/{name}"}
    return {**stock, "tag": 1, "groups": [group], **fields}


def file(name: str, group: str, **fields: object) -> dict[str, object]:
    """Make an entry of `downloads`."""
    stock = {"enabled": True, "url": f"{{{{ github_url }}}}/{name}", "dest": f"/releases/{name}"}
    return {**stock, "groups": [group], **fields}


DEFAULTS = {
    "kube_image_repo": "k8s.test",
    "kubeadm_image_repo": "{{ kube_image_repo }}",
    "quay_image_repo": "r.test",
    "github_url": "https://hub.test",
    "container_manager": "containerd",
    "deploy_container_engine": "{{ inventory_hostname != 'etcd1' }}",
    "containerd_version": "2.1.4",
    "nerdctl_version": "2.1.6",
    "image_arch": "arm64",
    "dns_domain": "cluster.local",
    "proxy_env": {},
    "skip_downloads": False,
    "download_container": True,
    "download_always_pull": False,
    "download_run_once": False,
    "download_delegate": "control1",
    "download_force_cache": False,
    "download_cache_dir": "/cache",
    "download_validate_certs": True,
    "skip_kubeadm_images": False,
    "kube_version": "1.33.5",
    "etcd_deployment_type": "host",
    "etcd_image_repo": "{{ quay_image_repo }}/coreos/etcd",
    "etcd_image_tag": "v3.5",
    "downloads": {
        "nginx": image("nginx", "kube_node", enabled="True", checksum="ignored"),
        "scaler": image("scaler", "kube_control_plane"),
        "off": image("off", "k8s_cluster", enabled="False", tag="{{ never_defined }}"),
        "etcd": file("etcd", "etcd", container="False"),
        "kubelet": file("kubelet", "k8s_cluster"),
        "kubectl": file("kubectl", "kube_control_plane"),
        "runc": file("runc", "k8s_cluster"),
    },
}
NGINX, SCALER, RUNC = "r.test/nginx:1", "r.test/scaler:1", "https://hub.test/runc"
KUBEADM = [
    f"k8s.test/kube-{name}:v1.33.5"
    for name in ("apiserver", "controller-manager", "scheduler", "proxy")
]


def variables(**inventory: object) -> Variables:
    """Lay an inventory's variables over the defaults."""
    return Variables(Templar(DataLoader()), DEFAULTS | inventory, lambda: DEFAULTS)


def request(host: str, **changes: object) -> Request:
    """Make the request that the role's defaults give."""
    stock = {
        "host": host,
        "play_hosts": ["control1", "worker1", "etcd1"],
        "groups": GROUPS,
        "limited": False,
        "images": [],
        "files": True,
        "views": ["caller", "daemon"],
        "pull_policy": "if-not-present",
        "next_run": "cluster",
        "network_only": False,
        "has_engine": True,
    }
    return cast(Request, stock | changes)


def planned(host: str, asked: dict[str, Any] | None = None, **inventory: object) -> Plan:
    """Plan for a host."""
    return plan(request(host, **(asked or {})), variables(inventory_hostname=host, **inventory))


def node(
    files: dict[str, str] | None = None,
    keyrings: dict[str, list[str]] | None = None,
    sockets: list[str] | None = None,
) -> Node:
    """Describe a node with CRI-O or Docker Engine, by default before the install."""
    return {"files": files or {}, "keyrings": keyrings or {}, "sockets": sockets or []}
