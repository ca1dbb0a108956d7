"""Words the fixes that differ on CRI-O and Docker Engine, in kubespray's variables for them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator

from . import crio, registries_conf, routes
from .mirror_entries import host_of, same_host
from .problem import Advice, Paste, Problem, and_list, as_yaml, assign, moved, origins, state
from .registries_conf import Table

Adviser = Callable[[Problem], Advice]


def _tables(problem: Problem) -> list[Table]:
    """Return the entries of crio_registries that the failing images go by."""
    tables = registries_conf.merged([entry] for entry in problem.values.get("crio_registries", ()))
    found = (registries_conf.find(tables, routes.normalised(name)) for name in problem.names)
    return list({table["prefix"]: table for table, covered in found if covered}.values())


def _source(problem: Problem) -> str:
    """Name the source whose settings count. A token service or a blob store has none of its own."""
    mirrors = [mirror["host"].partition("://")[2].partition("/")[0] for mirror in problem.listed]
    sources = [*mirrors, *problem.prefixes]
    return next((host for host in sources if same_host(host, problem.host)), sources[0])


def _entry_lines(entry: Table) -> Iterator[str]:
    yield f"  - prefix: {as_yaml(entry['prefix'])}"
    # Kubespray's template fails on an entry without `unqualified`.
    for field in ("location", "insecure", "blocked", "unqualified"):
        yield f"    {field}: {as_yaml(entry[field])}"
    if entry["mirrors"]:
        yield "    mirrors:"
    for mirror in entry["mirrors"]:
        yield f"      - location: {as_yaml(mirror['location'])}"
        yield f"        insecure: {as_yaml(mirror['insecure'])}"


def _crio_plain_http(problem: Problem) -> Advice:
    yield from origins(problem)
    host, edited = _source(problem), copy.deepcopy(_tables(problem))
    for entry in edited:
        sources = [s for s in (entry, *entry["mirrors"]) if same_host(s["location"], host)]
        for source in sources:
            source["insecure"] = True
        if sources:
            yield f"crio_registries has an entry for {entry['prefix']}. Replace it:"
            yield Paste(list(_entry_lines(entry)))
    if edited:
        return
    flags = {"insecure": True, "blocked": False, "unqualified": False}
    lines = list(_entry_lines({"prefix": host, "location": host, **flags, "mirrors": []}))
    if problem.values.get("crio_registries"):
        yield f"crio_registries has no entry for {host}. Add this one:"
        yield Paste(lines)
    else:
        yield "crio_registries is not set. Set it:"
        yield Paste(["crio_registries:", *lines])


def _docker_plain_http(problem: Problem) -> Advice:
    yield from origins(problem)
    host, mirrors = _source(problem), problem.values.get("docker_registry_mirrors", [])
    if problem.prefixes == [routes.HUB] and any(same_host(url, host) for url in mirrors):
        yield "docker_registry_mirrors has that mirror with https://. Change it:"
        plain = [u.replace("https://", "http://", 1) if same_host(u, host) else u for u in mirrors]
        yield assign(docker_registry_mirrors=plain)
        return
    listed = problem.values.get("docker_insecure_registries", [])
    yield f"docker_insecure_registries must have {host}, spelled as in the image's name:"
    yield assign(docker_insecure_registries=list(dict.fromkeys([*listed, host])))


def _certs_dir(problem: Problem) -> str:
    tree = "containers" if problem.inventory["manager"] == "crio" else "docker"
    return f"/etc/{tree}/certs.d/{_source(problem)}"


def _untrusted(problem: Problem) -> Advice:
    yield from origins(problem)
    if cert_file := problem.values.get("https_proxy_cert_file"):
        yield f"https_proxy_cert_file is {cert_file}, but {problem.engine} never gets it."
    yield f"Kubespray has no variable for {problem.engine}'s CAs, and copies none."
    if problem.inventory["manager"] == "docker" and _source(problem) == routes.HUB:
        yield "For Docker Hub, add the CA to the nodes' system roots, and restart docker."
    else:
        yield f"Put the CA on the nodes first, as {_certs_dir(problem)}/ca.crt."


def _client_certificate(problem: Problem) -> Advice:
    yield (
        "Kubespray has no variable for it. Put an accepted certificate and its key on the nodes "
        f"first, as client.cert and client.key in {_certs_dir(problem)}."
    )


def _unreadable_file(problem: Problem) -> Advice:
    yield f"Kubespray does not manage {_certs_dir(problem)}, so correct it on the nodes."


def _is_public(problem: Problem) -> bool:
    sources = problem.origins.values()
    return bool(sources) and not problem.elsewhere and not any(map(moved, sources))


def _crio_login(problem: Problem) -> Advice:
    yield from origins(problem)
    host, known = _source(problem), problem.inventory["logins"]
    if routes.key_host(host) in map(routes.key_host, known):
        yield f"crio_registry_auth has a login for {host}. Check that it may read these images."
    elif _is_public(problem):
        yield "These images are public there, so check the names and versions that you set."
    else:
        yield "Set registry_username and registry_password, for example in a vault."
        yield f"crio_registry_auth has no login for {host}. Add this one:"
        lines = [f"  - registry: {as_yaml(host)}"]
        lines += [f'    {part}: "{{{{ registry_{part} }}}}"' for part in ("username", "password")]
        yield Paste(lines if known else ["crio_registry_auth:", *lines])


def _docker_login(problem: Problem) -> Advice:
    yield from origins(problem)
    if _is_public(problem):
        yield "These images are public there, so check the names and versions that you set."
        return
    yield (
        "Kubespray has no variable for Docker's logins. Its pull and kubelet's read "
        f"{routes.ROOTS_LOGINS}, so put one for {and_list(problem.prefixes)} there on the nodes."
    )
    if problem.elsewhere:
        yield "A mirror gets only Docker Hub's login."


def _short_name(problem: Problem) -> Advice:
    listed = problem.values.get("crio_registries", ())
    search = [entry["prefix"] for entry in listed if entry["unqualified"]]
    yield from origins(problem)
    yield f"crio_registries has `unqualified: true` for {and_list(search or ['no registry'])}."
    yield "Write the registry in the image's name, or set that for exactly one entry."


def _policy(problem: Problem) -> Advice:
    if blocked := [table["prefix"] for table in _tables(problem) if table["blocked"]]:
        yield f"crio_registries has `blocked: true` for {and_list(blocked)}."
        yield "Lift that, or give the entry a mirror."
    else:
        yield state(problem, "crio_signature_policy")
        yield "Kubespray replaces /etc/containers/policy.json, and removes no registry's drop-in."


def _crio_invalid(problem: Problem) -> Advice:
    listed = problem.values.get("crio_registries", ())
    places = [s["location"] for entry in listed for s in (entry, *entry["mirrors"])]
    if schemes := [host_of(place) for place in places if "://" in place]:
        yield f"In crio_registries, write the `location` of {and_list(schemes)} without a scheme."
    yield f"Kubespray writes crio_registries to {crio.DROP_INS}/10-*.conf, and removes no file."


def _docker_invalid(_: Problem) -> Advice:
    yield (
        "Kubespray does not write daemon.json. It makes flags of docker_registry_mirrors, "
        "docker_insecure_registries and docker_options, and that file must not repeat them."
    )


def _stale(problem: Problem) -> Advice:
    yield f"Kubespray restarts {problem.engine} only when it changes one of its files."


def _stalled(problem: Problem) -> Advice:
    limit = problem.values.get("crio_pull_progress_timeout", "10s")
    if str(limit) not in ("0", "0s"):
        yield f"crio_pull_progress_timeout is {limit}. If the server is only slow, lift the limit:"
        yield assign(crio_pull_progress_timeout="0s")


def _store(name: str, default: str) -> dict[str, Adviser]:
    def where(problem: Problem) -> Advice:
        yield f"{name} is {problem.values.get(name, default)}."

    return dict.fromkeys(("*.no_space", "*.disk_pressure", "unpack.snapshotter"), where)


_SHARED: dict[str, Adviser] = {
    "tls.unknown_authority": _untrusted,
    "tls.client_cert_required": _client_certificate,
    "config.ca_unreadable": _unreadable_file,
    "config.stale": _stale,
    "auth.token_service": origins,
}
# For images, these come before advice.py's.
BY_MANAGER: dict[str, dict[str, Adviser]] = {
    "crio": {
        **_SHARED,
        **_store("crio_root", "/var/lib/containers/storage"),
        "tls.plain_http": _crio_plain_http,
        "auth.*": _crio_login,
        "reference.short_name": _short_name,
        "manifest.refused_by_policy": _policy,
        "config.hosts_invalid": _crio_invalid,
        "config.no_hosts": _crio_invalid,
        "layers.stalled": _stalled,
    },
    "docker": {
        **_SHARED,
        **_store("docker_daemon_graph", "/var/lib/docker"),
        "tls.plain_http": _docker_plain_http,
        "auth.*": _docker_login,
        "config.hosts_invalid": _docker_invalid,
        "config.no_hosts": _docker_invalid,
    },
}
