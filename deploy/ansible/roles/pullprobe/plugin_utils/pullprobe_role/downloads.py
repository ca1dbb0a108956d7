"""Lists the images and files that kubespray downloads.

This follows kubespray's download role, which cannot be asked: it fetches files as it goes.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, TypedDict
from urllib.parse import quote

from .variables import Variables, redacted, true

KUBEADM_COMPONENTS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy")
# Kubespray gives these to every node, though they run only on the control plane.
CONTROL_PLANE_IMAGES = frozenset(f"kubeadm_{name}" for name in (*KUBEADM_COMPONENTS[:3], "etcd"))
# The roles that install these files fetch them too, even under skip_downloads.
ENGINE_FILES = frozenset(
    (
        *("containerd", "runc", "crictl", "nerdctl", "crio", "skopeo", "cri_dockerd"),
        *("crun", "youki", "kata_containers", "gvisor_runsc", "gvisor_containerd_shim"),
    )
)
OTHER_ROLES_FILES = frozenset(
    ("etcd", "helm", "yq", "argocd_install", "gateway_api_crds", "prometheus_operator_crds")
)


class Source(TypedDict):
    """Where a download comes from. Nothing here is secret."""

    variable: str
    value: str
    public_value: str
    public_name: str


@dataclass(frozen=True)
class Download:
    """An enabled entry. `name` is an image's reference, or a file's redacted URL."""

    key: str
    name: str
    is_image: bool
    groups: frozenset[str]
    variable: str


def _field(variables: Variables, key: str, entry: Mapping[str, Any], field: str) -> Any:
    return variables.expand(entry.get(field), f"downloads.{key}.{field}")


def _entry(variables: Variables, key: str, entry: Mapping[str, Any]) -> Download:
    def field(name: str) -> Any:
        return _field(variables, key, entry, name)

    is_image = true(field("container"))
    if not is_image:
        name = redacted(field("url"))
    elif field("sha256"):
        name = f"{field('repo')}@sha256:{field('sha256')}"
    else:
        name = f"{field('repo')}:{field('tag')}"
    variable = variables.origin(entry.get("repo" if is_image else "url"))
    return Download(key, name, is_image, frozenset(field("groups") or ()), variable)


def _kubeadm_images(variables: Variables) -> list[Download]:
    """Return what `kubeadm config images list` prints, except CoreDNS and pause."""
    tag = f"v{variables.get('kube_version')}".replace("+", "_")
    repository = variables.get("kubeadm_image_repo")
    images = [(c, f"{repository}/{c}:{tag}", "kubeadm_image_repo") for c in KUBEADM_COMPONENTS]
    if variables.get("etcd_deployment_type") == "kubeadm":
        repository = variables.get("etcd_image_repo").removesuffix("/etcd")
        name = f"{repository}/etcd:{variables.get('etcd_image_tag')}"
        images.append(("etcd", name, "etcd_image_repo"))
    groups = frozenset(["k8s_cluster"])
    return [
        Download(f"kubeadm_{key}", name, True, groups, variables.origin(f"{{{{ {variable} }}}}"))
        for key, name, variable in images
    ]


def _etcdctl(variables: Variables, entry: Mapping[str, Any]) -> Download:
    """Return etcd's archive, which is fetched for etcdctl even where etcd is an image."""
    name, variable = (
        redacted(_field(variables, "etcd", entry, "url")),
        variables.origin(entry["url"]),
    )
    return Download("etcd", name, False, frozenset(["kube_control_plane"]), variable)


def enabled(variables: Variables) -> list[Download]:
    """Return the downloads of every group."""
    entries = variables.table("downloads")
    own_list = variables.flag("skip_kubeadm_images")
    if own_list:
        entries |= variables.table("kubeadm_images")
    listed = [
        _entry(variables, key, entry)
        for key, entry in entries.items()
        if true(_field(variables, key, entry, "enabled"))
    ]
    in_kubeadm = variables.get("etcd_deployment_type") == "kubeadm"
    if in_kubeadm and variables.get("container_manager") != "docker" and "etcd" in entries:
        listed.append(_etcdctl(variables, entries["etcd"]))
    return listed if own_list else listed + _kubeadm_images(variables)


def unlisted_images(variables: Variables, listed: list[Download]) -> list[str]:
    """Name the images that kubelet will pull, though kubespray does not download them."""
    # Cilium always runs Envoy. Up to 2.31, kubespray lists that image only with Hubble.
    envoy, keys = "cilium_hubble_envoy", {download.key for download in listed}
    entries = variables.table("downloads")
    if "cilium" in keys and envoy in entries.keys() - keys:
        return [_entry(variables, envoy, entries[envoy]).name]
    return []


def sources(variables: Variables, downloads: list[Download]) -> dict[str, Source]:
    """Say, by name, which variable places each download, and where it is published."""
    upstream = variables.upstream()
    public = {(each.key, each.is_image): each.name for each in enabled(upstream)}
    return {
        download.name: {
            "variable": download.variable,
            "value": redacted(variables.get(download.variable, "")),
            "public_value": redacted(upstream.get(download.variable, "")),
            "public_name": public.get((download.key, download.is_image), download.name),
        }
        for download in downloads
    }


def _with_login(url: str, user: object, password: object) -> str:
    login = ":".join(quote(str(part or ""), safe="") for part in (user, password))
    return re.sub(r"://(?:[^/]*@)?", lambda _: f"://{login}@", url, count=1)


def file_request(variables: Variables, key: str) -> dict[str, Any]:
    """Return what kubespray gives `get_url` for a file. Its `url` may hold a login."""
    entry = {**variables.get("download_defaults", {}), **variables.table("downloads")[key]}

    def field(name: str) -> Any:
        return _field(variables, key, entry, name)

    url, dest = str(field("url")), PurePosixPath(field("dest"))
    if variables.flag("download_run_once") or variables.flag("download_force_cache"):
        dest = PurePosixPath(variables.get("download_cache_dir"), dest.name)
    user = field("username")
    return {
        "name": redacted(url),
        "url": _with_login(url, user, field("password")) if user else url,
        "dest": str(dest),
        "checksum": str(field("checksum") or ""),
        "verify": variables.flag("download_validate_certs"),
        "send_login": true(field("force_basic_auth")),
        "timeout": int(field("timeout") or 10),
    }
