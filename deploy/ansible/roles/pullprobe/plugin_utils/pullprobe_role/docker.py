"""Says where Docker Engine pulls from, before and after kubespray's docker role has run."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from . import routes
from .mirror_entries import registry_of
from .routes import HUB, KUBELETS_LOGINS, ROOTS_LOGINS, Access, Node, Route, Stop
from .variables import Variables

DAEMON_JSON = "/etc/docker/daemon.json"
OPTIONS = "/etc/systemd/system/docker.service.d/docker-options.conf"
FILES = [DAEMON_JSON, OPTIONS]
CERTS_DIRS = ("/etc/docker/certs.d",)
LISTS = {"registry-mirror": "registry-mirrors", "insecure-registry": "insecure-registries"}
"""Each flag's key in daemon.json."""
UNFOLLOWED = re.compile(r"\b(https?-proxy|no-proxy|config-file|containerd-snapshotter)\b")


@dataclass(frozen=True)
class Docker:
    """The settings of Docker Engine with its classic image store."""

    node: Node
    mirrors: list[str]
    insecure: list[str]
    unchecked: str

    def _access(self, host: str, plain: bool = False, roots_logins: bool = False) -> Access:
        return Access(
            host,
            CERTS_DIRS,
            plain=plain,
            insecure=host in (re.sub("^https?://", "", each) for each in self.insecure),
            networks=routes.networks(self.insecure),
            resolves=host,
            roots_logins=roots_logins,
        )

    def route(self, image: str, kubelet: bool) -> Route:
        """Say where kubelet's pull of an image goes, or else that of `docker pull`."""
        if self.unchecked:
            return Route(unchecked=self.unchecked)
        name = routes.normalised(image)
        home, doubt = registry_of(name), ""
        if kubelet and routes.has_login(self.node, [KUBELETS_LOGINS], home):
            doubt = f"The login in {KUBELETS_LOGINS} was not tried."
        if home != HUB:
            return Route((Stop(name, self._access(home, roots_logins=True)),), doubts_refusal=doubt)
        stops = []
        for mirror in self.mirrors:
            url = re.fullmatch(r"(https?)://([^/@?#]+)/?", mirror)
            there = name.replace(HUB, url[2], 1) if url else ""
            if not url or routes.is_short(there):
                return Route(unchecked="A mirror is more, or less, than SCHEME://HOST.DOMAIN.")
            stops.append(Stop(there, self._access(url[2], plain=url[1] == "http")))
        if stops and routes.has_login(self.node, [ROOTS_LOGINS], HUB):
            doubt = "Docker sends Docker Hub's login to its mirrors, and this check does not."
        # Docker Hub is always verified, and with the system's roots alone.
        return Route((*stops, Stop(name, Access(HUB, roots_logins=True))), doubts_refusal=doubt)


def _daemon_json(node: Node) -> dict[str, Any] | None:
    try:
        config = json.loads(node["files"].get(DAEMON_JSON, "").strip() or "{}")
    except ValueError:
        return None
    return config if isinstance(config, dict) else None


def _settings(node: Node, flags: str) -> Docker:
    config = _daemon_json(node)
    if config is None:
        return Docker(node, [], [], f"{DAEMON_JSON} does not parse.")
    lists, unchecked = [], ""
    for flag, key in LISTS.items():
        given = re.findall(rf"""--{flag}[= ]+['"]?([^\s'"]+)""", flags)
        if given and key in config:
            unchecked = f"{DAEMON_JSON} has {key}, and dockerd does not start with --{flag} too."
        lists.append(given or [str(each) for each in config.get(key) or []])
    other = json.dumps(config).replace('"containerd-snapshotter": false', "")
    if found := UNFOLLOWED.search(f"{flags} {other}"):
        unchecked = unchecked or f"Only dockerd can apply its setting {found[1]}."
    return Docker(node, lists[0], lists[1], unchecked)


def present(node: Node, _: Variables) -> Docker:
    """Read the node's files."""
    return _settings(node, node["files"].get(OPTIONS, ""))


def coming(node: Node, variables: Variables) -> Docker:
    """Replace the node's flags with the inventory's. Kubespray leaves daemon.json alone."""
    flags = [str(variables.get("docker_options", ""))]
    for flag, key in LISTS.items():
        listed = variables.get(f"docker_{key.replace('-', '_')}", None) or []
        flags += [f"--{flag}={each}" for each in listed]
    return _settings(node, " ".join(flags))
