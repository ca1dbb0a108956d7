"""Where CRI-O and Docker Engine pull from, by the node's files and the inventory."""

from pathlib import Path
from typing import Any

import pytest
from pullprobe_engine import read
from pullprobe_role import crio, docker, registries_conf
from pullprobe_role.routes import KUBELETS_LOGINS, ROOTS_LOGINS, InventoryError, Route, normalised
from site_fixture import node, variables

OWN = f"{crio.DROP_INS}/99-own.conf"
HUB = {"prefix": "docker.io", "location": "docker.io"}
MIRRORED = {**HUB, "mirrors": [{"location": "m.test/hub", "insecure": "True"}]}
NGINX = "docker.io/library/nginx:1"


def on_crio(image: str, files: dict[str, str] | None = None, **inventory: object) -> Route:
    return crio.coming(node(files), variables(**inventory)).route(image, kubelet=False)


def on_docker(image: str, files: dict[str, str] | None = None, **inventory: object) -> Route:
    return docker.coming(node(files), variables(**inventory)).route(image, kubelet=False)


def names(route: Route) -> list[str]:
    return [stop.name for stop in route.stops]


@pytest.mark.parametrize(
    ("image", "full"),
    [
        ("nginx", "docker.io/library/nginx:latest"),
        ("index.docker.io/nginx:1", NGINX),
        ("team/app@sha256:a", "docker.io/team/app@sha256:a"),
        ("a.test:5000/app", "a.test:5000/app:latest"),
    ],
)
def test_a_name_is_spelled_in_full(image: str, full: str) -> None:
    assert normalised(image) == full


@pytest.mark.parametrize(
    ("entries", "image", "sources"),
    [
        ([], "a.test/x:1", ["a.test/x:1"]),
        ([MIRRORED], "docker.io/nginx:1", ["m.test/hub/library/nginx:1", NGINX]),
        ([{**MIRRORED, "blocked": True}], NGINX, ["m.test/hub/library/nginx:1"]),
        ([{"prefix": "a.test/x", "location": "b.test/y"}], "a.test/x/z:1", ["b.test/y/z:1"]),
        ([{"prefix": "a.test/x", "location": "b.test/y"}], "a.test/xz:1", ["a.test/xz:1"]),
        ([{"prefix": "a.test", "location": "b.test"}], "a.test:5000/x:1", ["b.test:5000/x:1"]),
        ([{"prefix": "*.a.test", "location": "b.test"}], "c.d.a.test/x:1", ["b.test/x:1"]),
        ([MIRRORED, {"location": "docker.io/library"}], NGINX, [NGINX]),
        ([MIRRORED, HUB], NGINX, [NGINX]),
        ([MIRRORED, {"location": "m.test", "blocked": True}], NGINX, [NGINX]),
    ],
)
def test_crios_sources(entries: list[Any], image: str, sources: list[str]) -> None:
    assert names(on_crio(image, crio_registries=entries)) == sources


@pytest.mark.parametrize(
    ("table", "mirror", "by_tag", "by_digest"),
    [
        ("", "", 2, 2),
        ("mirror-by-digest-only = true", "", 1, 2),
        ("", "pull-from-mirror = 'digest-only' # why", 1, 2),
        ("", 'pull-from-mirror = "tag-only"', 2, 1),
    ],
)
def test_a_later_drop_in_of_the_nodes_wins_and_may_limit_its_mirrors(
    table: str, mirror: str, by_tag: int, by_digest: int
) -> None:
    text = f'[[registry]]\nlocation="a.test"\n{table}\n[[registry.mirror]]\nlocation="m.test"\n'
    files, entries = {OWN: text + mirror}, [{"location": "a.test", "blocked": True}]
    assert len(on_crio("a.test/x:1", files, crio_registries=entries).stops) == by_tag
    assert len(on_crio("a.test/x:1@sha256:a", files, crio_registries=entries).stops) == by_digest


@pytest.mark.parametrize(
    ("image", "files", "entries", "why"),
    [
        ("nginx:1", {}, [], "which has no registry"),
        ("nginx:1", {}, [{**HUB, "unqualified": True}], "which has docker.io"),
        (NGINX, {}, [{**HUB, "blocked": True}], "docker.io is blocked"),
        (NGINX, {}, [{**HUB, "location": "https://m.test"}], "is not HOST"),
        (NGINX, {OWN: "[[registry]]\nmirror = [{location = 'm.test'}]"}, [], OWN),
        (NGINX, {f"{crio.CRIO_CONF}.d/own": 'global_auth_file = "/a"'}, [], "crio.conf.d/own"),
        (NGINX, {OWN: "[registries.block]\nregistries = ['a.test']"}, [], OWN),
    ],
)
def test_what_only_crio_can_tell(
    image: str, files: dict[str, str], entries: list[Any], why: str
) -> None:
    route = on_crio(image, files, crio_registries=entries)
    assert why in route.unchecked
    assert not route.stops


def test_a_distributions_stock_file_has_no_tables() -> None:
    stock = '# [[registry]]\nunqualified-search-registries = ["a.test"]\n[aliases]\n"a" = "b"'
    assert registries_conf.parse(stock) == []


def test_kubesprays_own_files_are_no_change() -> None:
    written = """[[registry]]
        prefix = "docker.io"
        insecure = false
        blocked = false
        location = "docker.io"

        [[registry.mirror]]
        location = "m.test/hub"
        insecure = true"""
    files = {
        f"{crio.DROP_INS}/10-docker.io.conf": written,
        crio.AUTH_FILE: '{"auths": {"m.test": {"auth": "YTpi"}}}',
        crio.CRIO_CONF: "insecure_registries = ['a.test', '10.0.0.0/8']\nsignature_policy = \"\"",
    }
    inventory = variables(
        crio_registries=[MIRRORED],
        crio_registry_auth=[{"registry": "m.test", "username": "a", "password": "b"}],
        crio_insecure_registries=["a.test", "10.0.0.0/8"],
    )
    assert crio.present(node(files), inventory) == crio.coming(node(files), inventory)


def test_kubespray_resets_a_nodes_signature_policy() -> None:
    found = node({crio.POLICY: '{"default": [{"type": "reject"}]}'})
    assert crio.POLICY in crio.present(found, variables()).route(NGINX, True).doubts_pass
    assert not crio.coming(found, variables()).route(NGINX, True).doubts_pass


@pytest.mark.parametrize(("version", "insecure"), [("1.34.2", True), ("1.35.0", False)])
def test_crios_insecure_list_ends_with_1_34(version: str, insecure: bool) -> None:
    route = on_crio("a.test/x:1", crio_insecure_registries=["a.test"], crio_version=version)
    assert route.stops[0].access.insecure is insecure
    assert bool(route.stops[0].access.networks) is insecure


@pytest.mark.parametrize(
    ("keys", "image", "user"),
    [
        (["a.test", "a.test/x"], "a.test/x/y:1", 1),
        (["a.test", "a.test/x"], "a.test/z:1", 0),
        (["a.test/x", "b.test"], "a.test/z:1", None),
        (["https://index.docker.io/v1/"], NGINX, 0),
    ],
)
def test_crio_takes_the_most_specific_login(keys: list[str], image: str, user: int | None) -> None:
    logins = [{"registry": key, "username": i, "password": "b"} for i, key in enumerate(keys)]
    login = on_crio(image, crio_registry_auth=logins).stops[0].access.login
    assert login == {0: "MDpi", 1: "MTpi", None: ""}[user]


@pytest.mark.parametrize(("kubelet", "wanted"), [(True, [False, True]), (False, [False, False])])
def test_roots_login_reaches_only_kubelets_pull_from_the_registry_itself(
    kubelet: bool, wanted: list[bool]
) -> None:
    found = node(keyrings={ROOTS_LOGINS: ["docker.io", "m.test"], KUBELETS_LOGINS: ["docker.io"]})
    route = crio.coming(found, variables(crio_registries=[MIRRORED])).route(NGINX, kubelet)
    assert [stop.access.roots_logins for stop in route.stops] == wanted
    assert bool(route.doubts_refusal) is kubelet


@pytest.mark.parametrize("name", ["crio_registries", "crio_registry_auth"])
def test_a_bad_entry_is_named_but_not_quoted(name: str) -> None:
    with pytest.raises(InventoryError, match=name) as raised:
        on_crio(NGINX, None, **{name: [{"password": "hush"}]})
    assert "hush" not in str(raised.value)


def test_dockers_mirrors_serve_only_docker_hub() -> None:
    mirrors = ["http://m.test:81/", "https://n.test"]
    route = on_docker("nginx:1", docker_registry_mirrors=mirrors)
    assert names(route) == ["m.test:81/library/nginx:1", "n.test/library/nginx:1", NGINX]
    assert [stop.access.plain for stop in route.stops] == [True, False, False]
    assert [stop.access.roots_logins for stop in route.stops] == [False, False, True]
    assert not route.stops[-1].access.certs_dirs
    assert names(on_docker("a.test/x:1", docker_registry_mirrors=mirrors)) == ["a.test/x:1"]


@pytest.mark.parametrize(
    ("files", "inventory", "insecure"),
    [
        ({}, {"docker_insecure_registries": ["a.test:81"]}, True),
        ({}, {"docker_insecure_registries": ["a.test"]}, False),
        ({}, {"docker_options": "--insecure-registry a.test:81"}, True),
        ({docker.DAEMON_JSON: '{"insecure-registries": ["a.test:81"]}'}, {}, True),
        ({docker.OPTIONS: "--insecure-registry=a.test:81"}, {}, False),
    ],
)
def test_dockers_insecure_registries(
    files: dict[str, str], inventory: dict[str, Any], insecure: bool
) -> None:
    assert on_docker("a.test:81/x:1", files, **inventory).stops[0].access.insecure is insecure


@pytest.mark.parametrize(
    ("config", "mirror", "why"),
    [
        ("{", "https://m.test", "does not parse"),
        ('{"registry-mirrors": []}', "https://m.test", "does not start"),
        ('{"proxies": {"https-proxy": "hush"}}', "https://m.test", "setting https-proxy"),
        ('{"features": {"containerd-snapshotter": true}}', "https://m.test", "snapshotter"),
        ("", "https://m.test/hush", "A mirror"),
    ],
)
def test_what_only_dockerd_can_tell(config: str, mirror: str, why: str) -> None:
    route = on_docker(NGINX, {docker.DAEMON_JSON: config}, docker_registry_mirrors=[mirror])
    assert why in route.unchecked
    assert "hush" not in route.unchecked


def test_the_node_returns_no_login_of_a_docker_config(tmp_path: Path) -> None:
    config, drop_in = tmp_path / "config.json", tmp_path / "a.conf"
    config.write_text('{"auths": {"a.test": {"auth": "hush"}}, "credHelpers": {"b.test": "x"}}')
    drop_in.write_text("text")
    assert read([f"{tmp_path}/*.conf"], [str(config)], [f"{tmp_path}/none.sock"]) == {
        "files": {str(drop_in): "text"},
        "keyrings": {str(config): ["a.test", "b.test"]},
        "sockets": [],
    }
