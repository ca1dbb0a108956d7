"""What differs between kubespray's container managers other than containerd."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from . import crio, docker
from .routes import KUBELETS_LOGINS, ROOTS_LOGINS, Node, Settings
from .variables import Variables


@dataclass(frozen=True)
class Engine:
    """A value of container_manager."""

    name: str
    tool: Literal["crictl", "docker"]
    """What kubespray pulls with. It only asks the daemon."""
    socket: str
    cri_socket: str
    proxy_file: str
    variables: str
    logins_go_by: tuple[str, ...]
    """The variables that decide which login is sent, and where."""
    files: list[str]
    kubelets_alone: tuple[str, ...]
    """The logins that kubelet has and the tool lacks."""
    keeps_to_one_source: bool
    """The source that serves the manifest must serve the layers too."""
    present: Callable[[Node, Variables], Settings]
    coming: Callable[[Node, Variables], Settings]


ENGINES = {
    "crio": Engine(
        name="CRI-O",
        tool="crictl",
        socket="/var/run/crio/crio.sock",
        cri_socket="/var/run/crio/crio.sock",
        proxy_file="/etc/systemd/system/crio.service.d/http-proxy.conf",
        variables="crio_*",
        logins_go_by=("crio_registries", "crio_registry_auth"),
        files=crio.FILES,
        kubelets_alone=(KUBELETS_LOGINS, ROOTS_LOGINS),
        keeps_to_one_source=True,
        present=crio.present,
        coming=crio.coming,
    ),
    "docker": Engine(
        name="Docker Engine",
        tool="docker",
        socket="/run/docker.sock",
        cri_socket="/run/cri-dockerd.sock",
        proxy_file="/etc/systemd/system/docker.service.d/http-proxy.conf",
        variables="docker_*",
        logins_go_by=("docker_registry_mirrors",),
        files=docker.FILES,
        kubelets_alone=(KUBELETS_LOGINS,),
        keeps_to_one_source=False,
        present=docker.present,
        coming=docker.coming,
    ),
}
