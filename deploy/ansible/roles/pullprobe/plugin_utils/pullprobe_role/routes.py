"""The places where CRI-O or Docker Engine looks for an image, in terms that suit both."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, TypedDict

from .mirror_entries import registry_of

HUB = "docker.io"
HUB_NAMES = (HUB, "index.docker.io", "registry-1.docker.io")
LOOPBACK = "127.0.0.0/8"
ROOTS_LOGINS = "/root/.docker/config.json"
KUBELETS_LOGINS = "/var/lib/kubelet/config.json"


class Node(TypedDict):
    """What library/pullprobe_engine.py found."""

    files: dict[str, str]
    keyrings: dict[str, list[str]]
    sockets: list[str]


@dataclass(frozen=True)
class Access:
    """How an engine reaches one host. See `Probe.source` in library/pullprobe_run.py."""

    host: str
    certs_dirs: tuple[str, ...] = ()
    plain: bool = False
    insecure: bool = False
    networks: tuple[str, ...] = ()
    """The host is also insecure if `resolves` has an address in one of these."""
    resolves: str = ""
    login: str = ""
    roots_logins: bool = False
    """Root's Docker config counts."""


@dataclass(frozen=True)
class Stop:
    """One source of an image: its name there, and the way to it."""

    name: str
    access: Access


@dataclass(frozen=True)
class Route:
    """An image's sources, in order. Each text says why a result could not be trusted."""

    stops: tuple[Stop, ...] = ()
    unchecked: str = ""
    doubts_pass: str = ""
    doubts_refusal: str = ""


class Settings(Protocol):
    """An engine's settings, as they are or as they will be."""

    def route(self, image: str, kubelet: bool) -> Route:
        """Say where kubelet's pull of an image goes, or else kubespray's."""


class InventoryError(Exception):
    """A variable is not as kubespray expects. The text holds no secret."""


def is_short(image: str) -> bool:
    """Say whether a name lacks a registry."""
    return not image.startswith(f"{registry_of(image)}/")


def normalised(image: str) -> str:
    """Spell a name in full."""
    host, path = (HUB, image) if is_short(image) else image.split("/", 1)
    if host in HUB_NAMES[:2]:
        host, path = HUB, path if "/" in path else f"library/{path}"
    return f"{host}/{path}{'' if re.search('[:@]', path) else ':latest'}"


def key_host(key: str) -> str:
    """Return the registry that a key of a Docker config is for."""
    host = re.sub(r"^https?://", "", key).partition("/")[0]
    return HUB if host in HUB_NAMES else host


def has_login(node: Node, files: Iterable[str], host: str) -> bool:
    """Say whether one of the node's Docker configs has a login for a registry."""
    keys = (key for file in files for key in node["keyrings"].get(file, ()))
    return key_host(host) in map(key_host, keys)


def networks(entries: Iterable[str]) -> tuple[str, ...]:
    """Pick the address ranges out of a list of insecure registries."""

    def is_network(entry: str) -> bool:
        try:
            ipaddress.ip_network(entry, strict=False)
        except ValueError:
            return False
        return "/" in entry

    return tuple(sorted({LOOPBACK, *filter(is_network, entries)}))
