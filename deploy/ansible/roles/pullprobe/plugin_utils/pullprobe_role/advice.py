"""Says what to change in a kubespray inventory, from what that inventory already has."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from . import mirror_entries as entries
from .engine_advice import BY_MANAGER
from .inventory import HIDDEN, MIRRORS, MIRRORS_OF
from .mirror_entries import Entry
from .problem import Advice, Paste, Problem, and_list, as_yaml, assign, moved, origins, state
from .variables import true

EXAMPLE_CA = "/etc/ssl/registry-ca.pem"
EXAMPLE_CLIENT = [["/etc/ssl/registry-client.pem", "/etc/ssl/registry-client.key"]]
EXAMPLE_LOGIN = "(registry_username ~ ':' ~ registry_password) | b64encode"


def _entry_lines(entry: Entry) -> Iterator[str]:
    yield f"  - prefix: {as_yaml(entry['prefix'])}"
    if "server" in entry:
        yield f"    server: {as_yaml(entry['server'])}"
    yield "    mirrors:"
    for mirror in entry["mirrors"]:
        yield f"      - host: {as_yaml(mirror['host'])}"
        for field, value in mirror.items():
            if field == "header" and value:
                yield "        header:"
                yield from (f"          {name}: {as_yaml(text)}" for name, text in value.items())
            elif field != "host":
                yield f"        {field}: {as_yaml(value)}"


def _edit_mirrors(problem: Problem, change: Callable[[Entry, list[Entry]], None]) -> Advice:
    """Offer the failing registries' entries with a change."""
    present, edited = problem.inventory["mirrors"], {}
    for prefix in problem.prefixes:
        entry, mirrors = entries.editable(present, prefix, problem.host)
        change(entry, mirrors)
        edited[entry["prefix"]] = entry
    if present is None:
        yield f"{MIRRORS} is not set. Set it:"
        yield Paste([f"{MIRRORS}:", *(line for e in edited.values() for line in _entry_lines(e))])
        return
    for prefix, entry in edited.items():
        lines = list(_entry_lines(entry))
        keep = ", and keep its headers' values" if any(HIDDEN in line for line in lines) else ""
        if old := entries.find(present, prefix):
            hosts = and_list([mirror["host"] for mirror in old["mirrors"]] or ["no mirror"])
            yield f"{MIRRORS} lists {hosts} for {prefix}. Replace that entry{keep}:"
        else:
            yield from _other_prefix(problem, prefix)
            yield f"{MIRRORS} has no entry for {prefix}. Add this one{keep}:"
        yield Paste(lines)


def _other_prefix(problem: Problem, prefix: str) -> Advice:
    others = [
        entry["prefix"]
        for entry in problem.inventory["mirrors"] or []
        if any(entries.same_host(mirror["host"], prefix) for mirror in entry["mirrors"])
    ]
    if others:
        yield (
            f"The inventory lists this registry under the prefix {and_list(others)}, but a prefix "
            "must be the start of the image's name, with its port."
        )


def _untrusted(problem: Problem) -> Advice:
    cert_file = problem.values.get("https_proxy_cert_file")
    yield from origins(problem)
    if problem.is_file and cert_file:
        yield f"https_proxy_cert_file is {cert_file}. Add the CA to that file on the hosts."
    elif problem.is_file:
        yield (
            "https_proxy_cert_file is not set. Kubespray copies no CA, so put the CA on the hosts "
            "first, and then name its file:"
        )
        yield assign(https_proxy_cert_file=EXAMPLE_CA)
    else:
        yield from _untrusted_registry(problem, cert_file)


def _untrusted_registry(problem: Problem, cert_file: str | None) -> Advice:
    def files(mirror: Entry) -> list[str]:
        named = mirror.get("ca", [])
        return named if isinstance(named, list) else [named]

    def trust(_: Entry, mirrors: list[Entry]) -> None:
        for mirror in mirrors:
            mirror["ca"] = list(dict.fromkeys([*files(mirror), ca]))

    named = [file for mirror in problem.listed for file in files(mirror)]
    ca = cert_file if cert_file and cert_file not in named else EXAMPLE_CA
    if named:
        yield f"The `ca` in {MIRRORS} is {and_list(named)}, which does not verify {problem.host}."
    if ca == cert_file:
        yield (
            f"https_proxy_cert_file is {ca}, but containerd never gets it. That file must hold "
            "the CA, and a mirror must name it."
        )
    else:
        yield f"Kubespray copies no CA, so put the CA on the nodes first, for example as {ca}."
    yield from _edit_mirrors(problem, trust)


def _plain_http(problem: Problem) -> Advice:
    yield from origins(problem)
    if problem.is_file:
        yield from _new_locations(problem, lambda url: url.replace("https://", "http://", 1))
        return
    if any(
        mirror["host"].startswith("http://") and entries.same_host(mirror["host"], problem.host)
        for mirror in problem.listed
    ):
        yield (
            "The registry is listed with http://, but containerd falls back to the entry's "
            "`server`, which is https:// by default."
        )
    yield from _edit_mirrors(problem, lambda e, m: entries.use_plain_http(e, m, problem.host))


def _new_locations(problem: Problem, change: Callable[[str], str]) -> Advice:
    changed = {name: change(s["value"]) for name, s in problem.origins.items() if moved(s)}
    if changed:
        hidden = any("***" in value for value in changed.values())
        yield "Change it, and keep what *** stands for:" if hidden else "Change it:"
        yield assign(**changed)


def _client_certificate(problem: Problem) -> Advice:
    def present(_: Entry, mirrors: list[Entry]) -> None:
        for mirror in mirrors:
            mirror["client"] = EXAMPLE_CLIENT

    if problem.is_file:
        yield from origins(problem)
        yield "Kubespray sends no client certificate for a file, so use a server that needs none."
    elif pairs := [pair for mirror in problem.listed for pair in mirror.get("client", [])]:
        yield f"The `client` in {MIRRORS} is {as_yaml(pairs)}. Put an accepted certificate there."
    else:
        yield "Put the certificate and its key on the nodes first, for example at the paths below."
        yield from _edit_mirrors(problem, present)


def _name_mismatch(problem: Problem) -> Advice:
    yield from origins(problem)
    listed = any(entries.same_host(mirror["host"], problem.host) for mirror in problem.listed)
    variable = MIRRORS_OF[problem.inventory["manager"]]
    yield f"Use a name that the certificate holds{f', in {variable}' if listed else ''}."


def _login(problem: Problem) -> Advice:
    logins, sources = problem.inventory["logins"], problem.origins.values()
    if problem.is_file:
        yield from origins(problem)
        if any("***@" in url for url in (*problem.names, *(each["value"] for each in sources))):
            yield "Correct the login in that URL. It must be percent-encoded."
        else:
            yield "If it needs a login, put one in that URL as USER:PASSWORD@, percent-encoded."
        return

    known = next((logins[key] for key in (problem.host, *problem.prefixes) if key in logins), None)
    if known and problem.inventory["logins_ignored"]:
        yield "containerd_registry_auth has a login, but kubespray ignores it on containerd 2."
    elif known:
        yield "containerd_registry_auth has a login, but kubespray's own pull does not get it."
    yield from origins(problem)
    sending = [
        mirror["host"]
        for mirror in problem.listed
        if "authorization" in map(str.lower, mirror.get("header", ()))
        and entries.same_host(mirror["host"], problem.host)
    ]
    if sending:
        yield (
            f"{MIRRORS} already gives {and_list(sending)} an Authorization header, and the pull is "
            "refused with it. Check that the login may read these images, and that the value is "
            "`Basic ` and then USER:PASSWORD in base64."
        )
        return
    if not known and sources and not problem.elsewhere and not any(map(moved, sources)):
        yield "These images are public there, so check the names and versions that you set."
        return

    def send(_: Entry, mirrors: list[Entry]) -> None:
        for mirror in mirrors:
            value = f"Basic {{{{ {known or EXAMPLE_LOGIN} }}}}"
            mirror["header"] = {**mirror.get("header", {}), "Authorization": value}

    if not known:
        yield "Set registry_username and registry_password, for example in a vault."
    yield from _edit_mirrors(problem, send)


def _missing(problem: Problem) -> Advice:
    yield from origins(problem)
    if any(map(moved, problem.origins.values())) or problem.elsewhere:
        yield f"Add what {problem.host} lacks, or correct the name."
    else:
        yield f"Check the versions that you set: {state(problem, 'kube_version')}"


def _forgotten(problem: Problem) -> dict[str, str]:
    """Return new values for variables that are still public in an inventory that is offline."""
    public = {name: s for name, s in problem.origins.items() if not moved(s)}
    if problem.is_file:
        # As kubespray's contrib/offline lays the files out.
        hosts = {name: s["value"].partition("://")[2] for name, s in public.items()}
        offline = "files_repo" in problem.values
        return {name: f"{{{{ files_repo }}}}/{host}" for name, host in hosts.items() if offline}
    own = {
        source["value"]
        for source in problem.sources.values()
        if source["variable"].endswith("_image_repo")
        and moved(source)
        and "/" not in source["public_value"]
    }
    return dict.fromkeys(public, own.pop()) if len(own) == 1 and not problem.elsewhere else {}


def _out_of_reach(problem: Problem) -> Advice:
    yield from origins(problem)
    if forgotten := _forgotten(problem):
        yield "Other downloads come from a server of your own. To get these from it too:"
        yield assign(**forgotten)
        return
    if any(entries.same_host(mirror["host"], problem.host) for mirror in problem.elsewhere):
        variable = MIRRORS_OF[problem.inventory["manager"]]
        yield f"{variable} lists {problem.host}. Check that name and its port."
    elif any(map(moved, problem.origins.values())):
        yield "Check that name and its port."
    elif problem.origins:
        yield "If the hosts are offline, point that at a server of your own."
    yield state(problem, "http_proxy", "https_proxy")
    if problem.cause.startswith("dns."):
        yield state(problem, "upstream_dns_servers")


def _proxy_login(problem: Problem) -> Advice:
    yield state(problem, "http_proxy", "https_proxy")
    has_login = any("***@" in problem.values.get(n, "") for n in ("http_proxy", "https_proxy"))
    if has_login:
        yield "Correct the login there."
    else:
        yield "Put the proxy's login in both as USER:PASSWORD@."
    yield "Choose one that needs no percent-encoding, because systemd would not take the `%`."


def _proxy_denied(problem: Problem) -> Advice:
    if _forgotten(problem):
        yield from _out_of_reach(problem)
        return
    name = "no_proxy" if "no_proxy" in problem.values else "additional_no_proxy"
    host = problem.host if problem.host.endswith("]") else problem.host.rsplit(":", 1)[0]
    yield state(problem, "https_proxy" if "https_proxy" in problem.values else "http_proxy", name)
    yield f"If the hosts can reach {host} directly:"
    yield assign(**{name: ",".join(filter(None, (problem.values.get(name), host)))})


def _rate_limited(problem: Problem) -> Advice:
    yield from origins(problem)
    if true(problem.values.get("download_run_once")):
        yield "download_run_once is already set, so use a server of your own or a mirror."
    else:
        yield "download_run_once is not set. To have one host download for all:"
        yield assign(download_run_once=True)


def _unreadable_file(problem: Problem) -> Advice:
    yield f"Kubespray does not copy the files that {MIRRORS} names. Put them on the nodes first."


def _bad_hosts_file(problem: Problem) -> Advice:
    for prefix in problem.prefixes:
        if entry := entries.in_force(problem.inventory["mirrors"], prefix):
            yield f"Correct the entry for {entry['prefix']} in {MIRRORS}."
        else:
            yield f"{MIRRORS} has no entry for {prefix}, so kubespray leaves the node's file alone."


def _disk(problem: Problem) -> Advice:
    yield state(problem, "containerd_storage_dir")


def _snapshotter(problem: Problem) -> Advice:
    yield state(problem, "containerd_snapshotter", "containerd_storage_dir")


# The first pattern that matches a cause gives its advice.
BY_CAUSE: dict[str, Callable[[Problem], Advice]] = {
    "tls.unknown_authority": _untrusted,
    "tls.plain_http": _plain_http,
    "tls.client_cert_required": _client_certificate,
    "tls.name_mismatch": _name_mismatch,
    "config.ca_unreadable": _unreadable_file,
    "config.hosts_invalid": _bad_hosts_file,
    "config.no_hosts": _bad_hosts_file,
    "config.proxy_missing": _out_of_reach,
    "connect.proxy_auth": _proxy_login,
    "connect.proxy_denied": _proxy_denied,
    "connect.mtu": lambda _: iter(()),
    "connect.*": _out_of_reach,
    "dns.*": _out_of_reach,
    "auth.token_service": origins,
    "auth.*": _login,
    "*.not_found": _missing,
    "manifest.no_platform": _missing,
    "*.rate_limited": _rate_limited,
    "*.no_space": _disk,
    "*.disk_pressure": _disk,
    "unpack.snapshotter": _snapshotter,
    "file.*": origins,
}


def advise(problem: Problem, inventory_works: bool = False) -> list[str | Paste]:
    """Return sentences and YAML. `inventory_works` if the pull passes with its settings."""
    too_late = (
        f"An upgrade downloads before it writes {MIRRORS}, so put the new hosts.toml on the "
        "nodes first."
    )
    manager = problem.inventory["manager"]
    if manager in BY_MANAGER:
        too_late = (
            f"An upgrade downloads before it writes {problem.engine}'s settings, so put them on "
            "the nodes first."
        )
    if problem.before_rewrite and inventory_works:
        return [too_late]
    own = {} if problem.is_file else BY_MANAGER.get(manager, {})
    rules = (*own.items(), *BY_CAUSE.items())
    advisers = (f for pattern, f in rules if fnmatchcase(problem.cause, pattern))
    adviser = next(advisers, None)
    advice = list(adviser(problem)) if adviser else []
    pastes = [part for part in advice if isinstance(part, Paste)]
    edits_engine = any("    mirrors:" in paste.lines or adviser in own.values() for paste in pastes)
    return [*advice, too_late] if problem.before_rewrite and edits_engine else advice
