"""Reads the settings that kubespray will give the container engine and its own downloads."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any, TypedDict

from . import crio
from .engines import ENGINES
from .routes import HUB, InventoryError
from .variables import Variables, at_least, redacted

MIRRORS = "containerd_registries_mirrors"
MIRRORS_OF = {"containerd": MIRRORS, "crio": "crio_registries", "docker": "docker_registry_mirrors"}
# Kubespray keeps this default in its containerd role, which has not been loaded at the check.
DEFAULT_MIRRORS = [
    {
        "prefix": "docker.io",
        "mirrors": [{"host": "https://registry-1.docker.io", "capabilities": ["pull", "resolve"]}],
    }
]
HIDDEN = "KEEP THE PRESENT VALUE"
PUBLIC_MIRROR_FIELDS = ("capabilities", "skip_verify", "override_path", "ca", "client")
PLAIN_VARIABLES = (
    "additional_no_proxy",
    "containerd_snapshotter",
    "containerd_storage_dir",
    "containerd_version",
    "crio_pull_progress_timeout",
    "crio_root",
    "crio_signature_policy",
    "docker_daemon_graph",
    "download_run_once",
    "https_proxy_cert_file",
    "kube_version",
    "upstream_dns_servers",
)


class Inventory(TypedDict):
    """What advice may quote. Nothing here is secret."""

    manager: str
    values: dict[str, Any]
    mirrors: list[dict[str, Any]] | None
    """In the shape of containerd_registries_mirrors, whatever the manager."""
    logins: dict[str, str]
    logins_ignored: bool
    proxies_ignored: list[str]
    insecure_ignored: bool


def engine_name(manager: str) -> str:
    """Name the daemon of a container_manager."""
    return ENGINES[manager].name if manager in ENGINES else manager


def _logins(variables: Variables) -> list[tuple[int, Mapping[str, Any]]]:
    return [
        (index, login)
        for index, login in enumerate(variables.get("containerd_registry_auth", None) or [])
        if isinstance(login, Mapping)
        and "registry" in login
        and ("auth" in login or {"username", "password"} <= login.keys())
    ]


def _ignores_logins(variables: Variables) -> bool:
    return at_least(variables.get("containerd_version"), 2)


def secrets(variables: Variables, kubespray: bool) -> dict[str, Any]:
    """Return the arguments of library/pullprobe_run.py that may hold logins."""
    if not kubespray:
        return {"mirrors": variables.get(MIRRORS, [])}
    proxy = {
        name.upper(): str(variables.get(name))
        for name in ("http_proxy", "https_proxy", "no_proxy")
        if name in variables
    }
    shared = {
        "caller_env": variables.get("proxy_env"),
        "daemon_env": proxy if proxy.keys() - {"NO_PROXY"} else {},
    }
    if variables.get("container_manager") in ENGINES:
        return {**shared, "mirrors": []}
    logins = {
        login["registry"]: base64.b64encode(
            f"{login['username']}:{login['password']}".encode()
        ).decode()
        if "password" in login and "username" in login
        else login["auth"]
        for _, login in ([] if _ignores_logins(variables) else _logins(variables))
    }
    return {
        **shared,
        "mirrors": variables.get(MIRRORS, DEFAULT_MIRRORS),
        "logins": logins,
        "extra_config": str(variables.get("containerd_extra_args", "")),
    }


def _public_entry(entry: Mapping[str, Any]) -> dict[str, Any]:
    shown: dict[str, Any] = {"prefix": str(entry["prefix"])}
    if "server" in entry:
        shown["server"] = redacted(entry["server"])
    shown["mirrors"] = [
        {"host": redacted(mirror["host"])}
        | {field: mirror[field] for field in PUBLIC_MIRROR_FIELDS if field in mirror}
        | ({"header": dict.fromkeys(mirror["header"].keys(), HIDDEN)} if "header" in mirror else {})
        for mirror in entry["mirrors"]
    ]
    return shown


def _public_mirrors(variables: Variables) -> list[dict[str, Any]] | None:
    if MIRRORS not in variables:
        return None
    try:
        return [_public_entry(entry) for entry in variables.get(MIRRORS)]
    except (KeyError, TypeError, AttributeError):
        return []  # The module says which entry is wrong.


def _login_expression(index: int, login: Mapping[str, Any]) -> str:
    entry = f"containerd_registry_auth[{index}]"
    if "username" in login and "password" in login:
        return f"({entry}.username ~ ':' ~ {entry}.password) | b64encode"
    return f"{entry}.auth"


def _crio(variables: Variables, described: Inventory) -> None:
    try:
        entries, logins = crio.registries(variables), crio.logins(variables)
    except InventoryError:
        entries, logins = [], {}  # The check says what is wrong.
    mirrors: dict[str, list[dict[str, str]]] = {}
    for entry in entries:
        for source in (*entry["mirrors"], entry):
            source["location"] = redacted(source["location"])
            listed = mirrors.setdefault(entry["prefix"].partition("/")[0], [])
            listed.append({"host": f"https://{source['location']}"})
    described["values"]["crio_registries"] = entries
    described["mirrors"] = [{"prefix": key, "mirrors": hosts} for key, hosts in mirrors.items()]
    described["logins"] = dict.fromkeys(logins, "")
    if variables.get("crio_insecure_registries", None):
        described["insecure_ignored"] = not crio.has_insecure_list(crio.version(variables))


def _docker(variables: Variables, described: Inventory) -> None:
    for name in ("docker_registry_mirrors", "docker_insecure_registries"):
        described["values"][name] = [redacted(each) for each in variables.get(name, None) or []]
    mirrors = [{"host": url} for url in described["values"]["docker_registry_mirrors"]]
    described["mirrors"] = [{"prefix": HUB, "mirrors": mirrors}]


def _containerd(variables: Variables, described: Inventory) -> None:
    described["mirrors"] = _public_mirrors(variables)
    described["logins"] = {
        str(login["registry"]): _login_expression(i, login) for i, login in _logins(variables)
    }
    described["logins_ignored"] = bool(described["logins"]) and _ignores_logins(variables)


def public(variables: Variables) -> Inventory:
    """Describe the inventory without its secrets."""
    values = {name: variables.get(name) for name in PLAIN_VARIABLES if name in variables}
    for name in ("http_proxy", "https_proxy", "files_repo"):
        if variables.get(name, ""):
            values[name] = redacted(variables.get(name))
    # Kubespray computes no_proxy unless the inventory sets it, and then ends it in this way.
    computed = f",svc,svc.{variables.get('dns_domain', '')}"
    if "no_proxy" in variables and not str(variables.get("no_proxy")).endswith(computed):
        values["no_proxy"] = variables.get("no_proxy")
    manager = variables.get("container_manager")
    described: Inventory = {
        "manager": manager if manager in ENGINES else "containerd",
        "values": values,
        "mirrors": None,
        "logins": {},
        "logins_ignored": False,
        "insecure_ignored": False,
        # Kubespray writes them to a unit as they are, where `%` starts a specifier.
        "proxies_ignored": [
            name for name in ("http_proxy", "https_proxy") if "%" in str(variables.get(name, ""))
        ],
    }
    {"crio": _crio, "docker": _docker}.get(manager, _containerd)(variables, described)
    return described
