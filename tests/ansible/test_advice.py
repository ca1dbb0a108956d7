"""Advice starts from what the inventory has. tests/node/ansible/advice.rs shows that it cures."""

import re
from fnmatch import filter as matching
from pathlib import Path
from typing import Any

import pytest
import yaml
from pullprobe_role.advice import BY_CAUSE, advise
from pullprobe_role.engine_advice import BY_MANAGER
from pullprobe_role.problem import Paste, Problem
from pullprobe_role.summary import Summary
from pullprobe_role.text import render
from site_fixture import NGINX, RUNC, planned

OWN = "own.test:5000"
OFFLINE = {
    "registry_host": OWN,
    "kube_image_repo": "{{ registry_host }}",
    "quay_image_repo": "{{ registry_host }}",
}
BOTH = ["pull", "resolve"]


def advice(cause: str, host: str, name: str, **inventory: object) -> tuple[str, Any]:
    """Return the words, and the YAML as Ansible would read it."""
    made = planned("worker1", None, **inventory)
    assert made["inventory"]
    problem = Problem(cause, host, [name], "://" in name, made["inventory"], made["sources"])
    parts = advise(problem)
    assert "hush" not in str(parts)
    pasted = "\n".join(line for part in parts if isinstance(part, Paste) for line in part.lines)
    return " ".join(part for part in parts if isinstance(part, str)), yaml.safe_load(pasted)


def own_image(cause: str, **inventory: object) -> tuple[str, Any]:
    return advice(cause, OWN, f"{OWN}/nginx:1", **OFFLINE, **inventory)


def listing(prefix: str, **mirror: object) -> dict[str, object]:
    entry = {"prefix": prefix, "mirrors": [{"capabilities": BOTH, **mirror}]}
    return {"containerd_registries_mirrors": [entry]}


def test_of_variables_with_one_value_it_names_the_images_own() -> None:
    words, _ = own_image("manifest.not_found")
    assert f"quay_image_repo is {OWN}" in words
    assert "kube_image_repo" not in words


def test_an_offline_inventory_is_not_told_to_go_offline() -> None:
    words, pasted = own_image("dns.nxdomain")
    assert "Check that name" in words
    assert "of your own" not in words
    assert pasted is None


def test_a_variable_that_an_offline_inventory_forgot_is_offered() -> None:
    _, pasted = advice("dns.nxdomain", "r.test", NGINX, kube_image_repo=OWN)
    assert pasted == {"quay_image_repo": OWN}
    _, pasted = advice("connect.timeout", "hub.test", RUNC, files_repo="https://ci:hush@own.test")
    assert pasted == {"github_url": "{{ files_repo }}/hub.test"}


def test_an_entry_that_lists_the_public_registry_itself_is_no_mirror() -> None:
    itself = listing("r.test", host="https://r.test")
    _, pasted = advice("dns.nxdomain", "r.test", NGINX, kube_image_repo=OWN, **itself)
    assert pasted == {"quay_image_repo": OWN}


def test_a_header_that_is_there_is_not_asked_for_again() -> None:
    mirrors = listing(OWN, host=f"https://{OWN}", header={"authorization": "Basic hush"})
    words, pasted = own_image("auth.no_credentials", **mirrors)
    assert "already gives" in words
    assert pasted is None


@pytest.mark.parametrize(
    ("login", "expression"),
    [({"auth": "hush"}, "[1].auth }}"), ({"username": "a", "password": "hush"}, "[1].password)")],
)
def test_an_ignored_login_is_named_first_and_reused(login: dict[str, str], expression: str) -> None:
    logins = [{"registry": "other.test", "auth": "hush"}, {"registry": OWN, **login}]
    words, pasted = own_image("auth.no_credentials", containerd_registry_auth=logins)
    assert words.startswith("containerd_registry_auth has a login, but kubespray ignores it")
    mirror = pasted["containerd_registries_mirrors"][0]["mirrors"][0]
    assert f"containerd_registry_auth{expression}" in mirror["header"]["Authorization"]


def test_a_listed_plain_registry_gets_a_server_and_keeps_its_settings() -> None:
    mirrors = listing(OWN, host=f"http://{OWN}", skip_verify=True, header={"X-Key": "hush"})
    words, pasted = own_image("tls.plain_http", **mirrors)
    assert "is listed with http://" in words
    assert "Replace that entry, and keep its headers' values" in words
    mirror = {"host": f"http://{OWN}", "capabilities": BOTH, "skip_verify": True}
    mirror["header"] = {"X-Key": "KEEP THE PRESENT VALUE"}
    assert pasted == [{"prefix": OWN, "server": f"http://{OWN}", "mirrors": [mirror]}]


def test_a_plain_mirror_does_not_make_its_upstream_plain() -> None:
    _, pasted = advice("tls.plain_http", OWN, NGINX, **listing("r.test", host=f"https://{OWN}"))
    mirror = {"host": f"http://{OWN}", "capabilities": BOTH}
    assert pasted == [{"prefix": "r.test", "mirrors": [mirror]}]


def test_a_ca_is_added_to_the_one_that_is_there() -> None:
    mirrors = listing(OWN, host=f"https://{OWN}", ca="/old.pem")
    words, pasted = own_image("tls.unknown_authority", https_proxy_cert_file="/corp.pem", **mirrors)
    assert "/old.pem, which does not verify" in words
    assert pasted[0]["mirrors"][0]["ca"] == ["/old.pem", "/corp.pem"]


def test_docker_hub_is_listed_under_its_real_host() -> None:
    name = "docker.io/nginx:1"
    _, pasted = advice("tls.unknown_authority", "cdn.test", name, quay_image_repo="docker.io")
    entry = pasted["containerd_registries_mirrors"][0]
    assert (entry["prefix"], entry["mirrors"][0]["host"]) == (
        "docker.io",
        "https://registry-1.docker.io",
    )


@pytest.mark.parametrize(
    ("no_proxy", "wanted"),
    [
        ("node1,svc,svc.cluster.local", {"additional_no_proxy": "a.test,own.test"}),
        ("b.test", {"no_proxy": "b.test,own.test"}),
    ],
)
def test_a_host_joins_the_no_proxy_list_that_counts(no_proxy: str, wanted: object) -> None:
    proxy = {"https_proxy": "http://ci:hush@p.test", "additional_no_proxy": "a.test"}
    words, pasted = own_image("connect.proxy_denied", no_proxy=no_proxy, **proxy)
    assert "https_proxy is http://***@p.test" in words
    assert pasted == wanted


def test_a_plain_file_server_is_changed_where_its_url_is_set() -> None:
    inventory = {"files_repo": "https://own.test:81", "github_url": "{{ files_repo }}/hub.test"}
    name = "https://own.test:81/hub.test/runc"
    _, pasted = advice("tls.plain_http", "own.test:81", name, **inventory)
    assert pasted == {"files_repo": "http://own.test:81"}


FLAGS = {"blocked": False, "unqualified": False}
PLAIN_ENTRY = {"prefix": OWN, "location": OWN, "insecure": True, **FLAGS}
LOGIN = {
    "registry": OWN,
    "username": "{{ registry_username }}",
    "password": "{{ registry_password }}",
}
OTHER_LOGIN = {"registry": "a.test", "username": "a", "password": "hush"}


@pytest.mark.parametrize(
    ("manager", "cause", "inventory", "said", "pasted"),
    [
        ("crio", "tls.plain_http", {}, "Set it", {"crio_registries": [PLAIN_ENTRY]}),
        (
            "crio",
            "tls.plain_http",
            {"crio_registries": [{"location": "a.test"}]},
            "Add",
            [PLAIN_ENTRY],
        ),
        (
            "crio",
            "tls.plain_http",
            {"crio_registries": [{"location": OWN}]},
            "Replace",
            [PLAIN_ENTRY],
        ),
        ("crio", "auth.no_credentials", {}, "no login", {"crio_registry_auth": [LOGIN]}),
        ("crio", "auth.no_credentials", {"crio_registry_auth": [OTHER_LOGIN]}, "Add", [LOGIN]),
        (
            "crio",
            "auth.bad_credentials",
            {"crio_registry_auth": [{**OTHER_LOGIN, "registry": OWN}]},
            "has a login",
            None,
        ),
        ("crio", "tls.unknown_authority", {}, f"/etc/containers/certs.d/{OWN}/ca.crt", None),
        ("crio", "tls.client_cert_required", {}, "client.cert", None),
        ("crio", "layers.stalled", {}, "is 10s", {"crio_pull_progress_timeout": "0s"}),
        ("crio", "layers.no_space", {"crio_root": "/data"}, "crio_root is /data", None),
        ("crio", "reference.short_name", {}, "`unqualified: true` for no registry", None),
        ("crio", "manifest.refused_by_policy", {}, "crio_signature_policy is not set", None),
        (
            "crio",
            "manifest.refused_by_policy",
            {"crio_registries": [{"location": OWN, "blocked": True}]},
            f"`blocked: true` for {OWN}",
            None,
        ),
        (
            "crio",
            "config.hosts_invalid",
            {"crio_registries": [{"location": "https://a:hush@a.test"}]},
            "a.test without a scheme",
            None,
        ),
        (
            "docker",
            "tls.plain_http",
            {"docker_insecure_registries": ["a.test"]},
            "must have",
            {"docker_insecure_registries": ["a.test", OWN]},
        ),
        ("docker", "tls.unknown_authority", {}, f"/etc/docker/certs.d/{OWN}/ca.crt", None),
        ("docker", "auth.no_credentials", {}, "/root/.docker/config.json", None),
        ("docker", "unpack.no_space", {}, "docker_daemon_graph is /var/lib/docker", None),
        ("docker", "config.hosts_invalid", {}, "must not repeat", None),
        ("docker", "config.stale", {}, "restarts Docker Engine", None),
    ],
)
def test_a_fix_is_in_the_managers_own_variables(
    manager: str, cause: str, inventory: dict[str, object], said: str, pasted: object
) -> None:
    words, found = own_image(cause, container_manager=manager, **inventory)
    assert said in words
    assert found == pasted


@pytest.mark.parametrize(
    ("manager", "pasted"),
    [
        ("docker", {"docker_registry_mirrors": [f"http://{OWN}"]}),
        (
            "crio",
            [
                {
                    "prefix": "docker.io",
                    "location": "docker.io",
                    "insecure": False,
                    **FLAGS,
                    "mirrors": [{"location": f"{OWN}/hub", "insecure": True}],
                }
            ],
        ),
    ],
)
def test_an_engines_plain_mirror_leaves_docker_hub_verified(manager: str, pasted: object) -> None:
    inventory = {
        "container_manager": manager,
        "docker_registry_mirrors": [f"https://{OWN}"],
        "crio_registries": [{"location": "docker.io", "mirrors": [{"location": f"{OWN}/hub"}]}],
    }
    assert advice("tls.plain_http", OWN, "docker.io/nginx:1", **inventory)[1] == pasted


@pytest.mark.parametrize(("version", "ignored"), [("1.34.1", False), ("1.35.0", True)])
def test_an_insecure_list_that_crio_no_longer_reads_is_named(version: str, ignored: bool) -> None:
    summary = Summary()
    made = planned(
        "worker1", container_manager="crio", crio_version=version, crio_insecure_registries=[OWN]
    )
    summary.add("worker1", made, [])
    assert ("crio_insecure_registries" in render(summary, "sample")) is ignored


def causes() -> list[str]:
    page = (Path(__file__).parents[2] / "docs/causes.md").read_text()
    return re.findall(r"\*\*`(.+?)`\*\*", page)


def test_advice_is_only_for_causes_that_exist() -> None:
    patterns = [*BY_CAUSE, *(pattern for rules in BY_MANAGER.values() for pattern in rules)]
    assert [pattern for pattern in patterns if not matching(causes(), pattern)] == []


@pytest.mark.parametrize("manager", ["containerd", "crio", "docker"])
@pytest.mark.parametrize("name", [NGINX, RUNC, "not.kubesprays.test/app:1"])
def test_every_cause_gets_whole_sentences_and_valid_yaml(name: str, manager: str) -> None:
    for cause in causes():
        words, pasted = advice(cause, "cdn.test", name, container_manager=manager)
        assert manager == "containerd" or "containerd" not in words or name == RUNC, cause
        assert words.endswith(":" if pasted else ".") or not words, cause
