"""Says where CRI-O pulls from, before and after kubespray's cri-o role has run."""

from __future__ import annotations

import base64
import json
import re
from dataclasses import dataclass, replace

from . import registries_conf, routes
from .mirror_entries import registry_of
from .registries_conf import Table
from .routes import KUBELETS_LOGINS, ROOTS_LOGINS, Access, InventoryError, Node, Route, Stop
from .variables import Variables, at_least, true

REGISTRIES_CONF = "/etc/containers/registries.conf"
DROP_INS = f"{REGISTRIES_CONF}.d"
CRIO_CONF = "/etc/crio/crio.conf"
AUTH_FILE = "/etc/crio/config.json"
POLICY = "/etc/containers/policy.json"
ROOTS_CONF = "/root/.config/containers/registries.conf"
FILES = [
    *(REGISTRIES_CONF, f"{DROP_INS}/*.conf", ROOTS_CONF, f"{ROOTS_CONF}.d/*.conf"),
    *(CRIO_CONF, f"{CRIO_CONF}.d/*", AUTH_FILE, POLICY),
]
OVERRIDE = re.compile(r"(?m)^\s*(global_auth_file|insecure_registries|signature_policy)\s*=")
CERTS_DIRS = ("/root/.config/containers/certs.d", "/etc/containers/certs.d", "/etc/docker/certs.d")


@dataclass(frozen=True)
class Crio:
    """CRI-O's settings."""

    node: Node
    files: dict[str, list[Table] | None]
    search: list[str]
    logins: dict[str, str]
    insecure: list[str] | None
    """`insecure_registries`, in a release that has it."""
    policy: str

    def _login(self, name: str) -> str:
        """Return the most specific login. A key may hold a path."""
        host, _, path = name.partition("/")
        parts = [host, *re.split("[:@]", path)[0].split("/")]
        for length in range(len(parts), 0, -1):
            if (key := "/".join(parts[:length])) in self.logins:
                return self.logins[key]
        whole_hosts = (key for key in self.logins if "://" in key or "/" not in key)
        same = (key for key in whole_hosts if routes.key_host(key) == routes.key_host(host))
        return self.logins.get(next(same, ""), "")

    def _stop(self, name: str, source: Table, home: str, kubelet: bool) -> Stop:
        host = registry_of(name)
        access = Access(
            host,
            CERTS_DIRS,
            insecure=bool(source.get("insecure")) or home in (self.insecure or ()),
            networks=() if self.insecure is None else routes.networks(self.insecure),
            resolves=home,
            login=self._login(name),
            # Kubelet's login is dropped for a source on another domain.
            roots_logins=kubelet
            and host == home
            and routes.has_login(self.node, [ROOTS_LOGINS], host),
        )
        return Stop(name, access)

    def route(self, image: str, kubelet: bool) -> Route:
        """Say where kubelet's pull of an image goes, or else crictl's."""
        if routes.is_short(image):
            search = ", ".join(self.search) or "no registry"
            return Route(
                unchecked="The name has no registry, so CRI-O takes one from its aliases or its "
                f"search list, which has {search}. Write the name in full."
            )
        if unread := [file for file, tables in self.files.items() if tables is None]:
            return Route(unchecked=f"{unread[0]} has settings that only CRI-O can apply.")
        tables = registries_conf.merged(self.files[file] or [] for file in sorted(self.files))
        name = routes.normalised(image)
        home, (table, covered) = registry_of(name), registries_conf.find(tables, name)
        stops = []
        for source in (*_mirrors(table, "@" in name), table):
            there = str(source.get("location") or covered).rstrip("/") + name[len(covered) :]
            if routes.is_short(there) or "://" in there:
                return Route(unchecked=f"A location for {covered} is not HOST[:PORT][/PATH].")
            if not registries_conf.find(tables, there)[0].get("blocked"):
                stops.append(self._stop(there, source, home, kubelet))
        if not stops:
            return Route(unchecked=f"{covered} is blocked, so CRI-O has no source to ask.")
        has_more = kubelet and routes.has_login(self.node, [KUBELETS_LOGINS], home)
        return Route(
            tuple(stops),
            doubts_pass=self.policy and f"Only CRI-O can apply the policy in {self.policy}.",
            doubts_refusal=f"The login in {KUBELETS_LOGINS} was not tried." if has_more else "",
        )


def _mirrors(table: Table, by_digest: bool) -> list[Table]:
    if table.get("mirror-by-digest-only") and not by_digest:
        return []
    other = "tag-only" if by_digest else "digest-only"
    return [mirror for mirror in table["mirrors"] if mirror.get("pull-from-mirror") != other]


def has_insecure_list(version: object) -> bool:
    """Say whether a release still reads `insecure_registries`."""
    return not at_least(version, 1, 35)


def version(variables: Variables) -> str:
    """Return CRI-O's release, which follows Kubernetes's."""
    return str(variables.get("crio_version", "") or variables.get("kube_version"))


def _strings(toml: str, key: str) -> list[str]:
    found = re.search(rf"^\s*{key}\s*=\s*(\[[^\]]*\]|.*)", toml, re.MULTILINE)
    return re.findall(r"""["']([^"',\s]+)["']""", found[1]) if found else []


def _auths(text: str) -> dict[str, str]:
    try:
        return {key: entry["auth"] for key, entry in json.loads(text)["auths"].items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        return {}


def present(node: Node, variables: Variables) -> Crio:
    """Read the node's files."""
    files, config = node["files"], node["files"].get(CRIO_CONF, "")
    registries = {file: files[file] for file in sorted(files) if file.startswith(REGISTRIES_CONF)}
    key = "unqualified-search-registries"
    setters = [text for text in registries.values() if re.search(rf"(?m)^\s*{key}", text)]
    listed = _strings(config, "insecure_registries")
    unread: dict[str, None] = {
        file: None
        for file, text in files.items()
        if file.startswith(ROOTS_CONF)
        or (file.startswith(f"{CRIO_CONF}.d") and OVERRIDE.search(text))
    }
    demanding = re.search('"(reject|signedBy|sigstoreSigned)"', files.get(POLICY, ""))
    return Crio(
        node,
        {file: registries_conf.parse(text) for file, text in registries.items()} | unread,
        search=_strings(setters[-1], key) if setters else [],
        logins=_auths(files.get(AUTH_FILE, "")),
        insecure=listed if has_insecure_list(version(variables)) else None,
        policy="".join(_strings(config, "signature_policy")) or (POLICY if demanding else ""),
    )


def registries(variables: Variables) -> list[Table]:
    """Return crio_registries, with every field that kubespray's templates read."""
    try:
        return [
            {
                "prefix": str(entry.get("prefix", entry["location"])),
                "location": str(entry["location"]),
                **{flag: true(entry.get(flag)) for flag in ("insecure", "blocked", "unqualified")},
                "mirrors": [
                    {"location": str(mirror["location"]), "insecure": true(mirror.get("insecure"))}
                    for mirror in entry.get("mirrors", ())
                ],
            }
            for entry in variables.get("crio_registries", None) or []
        ]
    except (KeyError, TypeError, AttributeError):
        raise InventoryError(
            "Each entry of crio_registries, and each of its mirrors, needs a `location`."
        ) from None


def logins(variables: Variables) -> dict[str, str]:
    """Return crio_registry_auth as the auth file has it."""
    try:
        return {
            str(each["registry"]): base64.b64encode(
                f"{each['username']}:{each['password']}".encode()
            ).decode()
            for each in variables.get("crio_registry_auth", None) or []
        }
    except (KeyError, TypeError):
        raise InventoryError(
            "Each entry of crio_registry_auth needs `registry`, `username` and `password`."
        ) from None


def coming(node: Node, variables: Variables) -> Crio:
    """Lay the inventory over the node's files. Kubespray resets the policy, and keeps drop-ins."""
    now, entries = present(node, variables), registries(variables)
    written: dict[str, list[Table] | None] = {
        f"{DROP_INS}/10-{re.sub('[:/]', '_', entry['prefix'])}.conf": [
            {key: value for key, value in entry.items() if key != "unqualified"}
        ]
        for entry in entries
    }
    listed = [str(each) for each in variables.get("crio_insecure_registries", None) or []]
    return replace(
        now,
        files=now.files | written,
        search=[entry["prefix"] for entry in entries if entry["unqualified"]],
        logins=logins(variables),
        insecure=None if now.insecure is None else listed,
        policy=str(variables.get("crio_signature_policy", "")),
    )
