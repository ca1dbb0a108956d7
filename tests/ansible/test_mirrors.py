"""The certs.d and proxy that a node is checked with, before kubespray has written them."""

from pathlib import Path
from typing import Any

import pytest
import tomllib
from pullprobe_run import (
    ProbeError,
    hosts_toml,
    new_logins,
    proxy_changes,
    stage_hosts_dir,
    without_lost_logins,
)

MIRROR = {"host": "https://mirror.test", "capabilities": "pull"}


def test_every_setting_of_a_mirror_is_written() -> None:
    mirror = {
        **MIRROR,
        "skip_verify": "True",
        "ca": "ca.pem",
        "client": [["/etc/both.pem", ""]],
        "header": {"Authorization": 'Basic "é\\', "X-Team": ["a", 1]},
    }
    text = hosts_toml({"prefix": "docker.io", "mirrors": [mirror]}, Path("/certs.d/docker.io"))
    assert tomllib.loads(text) == {
        "server": "https://docker.io",
        "host": {
            "https://mirror.test": {
                "capabilities": ["pull"],
                "skip_verify": True,
                "override_path": False,
                "ca": ["/certs.d/docker.io/ca.pem"],
                "client": [["/etc/both.pem", ""]],
                "header": {"Authorization": ['Basic "é\\'], "X-Team": ["a", "1"]},
            }
        },
    }


def test_the_inventory_is_laid_over_the_nodes_files_without_changing_them(tmp_path: Path) -> None:
    real, staged = tmp_path / "real", tmp_path / "staged"
    for name in ("docker.io", "quay.io"):
        (real / name).mkdir(parents=True)
        (real / name / "hosts.toml").write_text("old")
    stage_hosts_dir(staged, real, [{"prefix": "docker.io", "mirrors": [MIRROR]}])
    assert "mirror.test" in (staged / "docker.io/hosts.toml").read_text()
    assert (staged / "quay.io/hosts.toml").read_text() == "old"
    assert (real / "docker.io/hosts.toml").read_text() == "old"


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ({"prefix": "a", "mirrors": [{"header": {"Authorization": "hush"}}]}, "lacks 'host'"),
        ({"prefix": "a", "mirrors": [{**MIRROR, "header": "hush"}]}, "shape"),
        ({"prefix": "../a", "mirrors": []}, "prefix"),
        ("hush", "shape"),
    ],
)
def test_a_bad_entry_is_named_but_not_quoted(tmp_path: Path, entry: object, complaint: str) -> None:
    mirrors: list[Any] = [entry]
    with pytest.raises(ProbeError, match=f"Entry 1 .*{complaint}") as raised:
        stage_hosts_dir(tmp_path / "staged", tmp_path / "real", mirrors)
    assert "hush" not in str(raised.value)


def test_only_a_file_that_will_change_is_reported(tmp_path: Path) -> None:
    same = """server="https://a.test"
    [host."https://mirror.test"]
      capabilities=["pull"]
      skip_verify=false
      override_path=false
      ca=["ca.pem"]
    """
    for prefix in ("a.test", "b.test"):
        (tmp_path / "real" / prefix).mkdir(parents=True)
        (tmp_path / "real" / prefix / "hosts.toml").write_text(same)
    mirrors = [{**MIRROR, "ca": "ca.pem"}]
    entries = [{"prefix": prefix, "mirrors": mirrors} for prefix in ("a.test", "b.test", "c.test")]
    assert stage_hosts_dir(tmp_path / "staged", tmp_path / "real", entries) == ["b.test", "c.test"]


@pytest.mark.parametrize(
    ("drop_ins", "inventory", "changes"),
    [
        ({}, {"HTTP_PROXY": "a"}, {"HTTP_PROXY": "a"}),
        ({}, {"HTTP_PROXY": "a", "HTTPS_PROXY": "b"}, {"HTTP_PROXY": "a", "HTTPS_PROXY": "b"}),
        (
            {"http-proxy": ' "HTTPS_PROXY=a" "NO_PROXY=b"'},
            {"HTTPS_PROXY": "a", "NO_PROXY": "b"},
            {},
        ),
        (
            {"http-proxy": '"HTTP_PROXY=a" "HTTPS_PROXY=a"'},
            {"HTTP_PROXY": "a"},
            {"HTTPS_PROXY": ""},
        ),
        # Kubespray leaves the file alone if the inventory has no proxy.
        ({"http-proxy": '"HTTPS_PROXY=a"'}, {}, {}),
        ({"http-proxy": '"HTTPS_PROXY=a"'}, {"HTTPS_PROXY": "u:%40@a"}, {"HTTPS_PROXY": ""}),
        ({}, {"HTTPS_PROXY": "u:%%40@a"}, {"HTTPS_PROXY": "u:%40@a"}),
        ({"zz-own": "HTTPS_PROXY=own"}, {"HTTPS_PROXY": "a"}, {}),
        ({"10-own": "https_proxy=own"}, {"HTTPS_PROXY": "a"}, {"HTTPS_PROXY": "a"}),
    ],
)
def test_each_proxy_variable_is_tried_as_systemd_will_set_it(
    tmp_path: Path, drop_ins: dict[str, str], inventory: dict[str, str], changes: dict[str, str]
) -> None:
    for name, line in drop_ins.items():
        (tmp_path / f"{name}.conf").write_text(f"[Service]\nEnvironment={line}\n")
    assert proxy_changes(tmp_path / "http-proxy.conf", inventory) == changes


def test_a_lost_login_leaves_the_config_and_nothing_else_does() -> None:
    config = """[cri.registry.configs."a.test".auth]
        password = "[b"

        username = "a"
      [cri.registry.configs."b.test".auth]
        auth = "YTpi"
      [nri]
        disable = false"""
    coming, lost = without_lost_logins(config, ["b.test"])
    assert lost == ["a.test"]
    assert tomllib.loads(coming) == {
        "cri": {"registry": {"configs": {"b.test": {"auth": {"auth": "YTpi"}}}}},
        "nri": {"disable": False},
    }


def test_a_login_is_new_unless_the_config_has_it_for_that_registry() -> None:
    config = """[plugins.cri.registry.configs."a.test".auth]
        password = "b"
        username = "a"
    """
    assert new_logins(config, {"a.test": "YTpi"}) == []
    assert new_logins(config, {"a.test": "YTpj", "b.test": "YTpi"}) == ["a.test", "b.test"]
