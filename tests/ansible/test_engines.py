"""Who is asked about an image on CRI-O and Docker Engine, and what is made of the answers."""

from pathlib import Path
from typing import Any

import pytest
import tomllib
from pullprobe_role.engine_checks import EngineChecks
from pullprobe_role.engines import ENGINES
from pullprobe_role.ledger import Json
from pullprobe_role.routes import KUBELETS_LOGINS, Node
from pullprobe_role.summary import Summary
from pullprobe_role.text import render
from pullprobe_run import is_insecure, source_toml
from site_fixture import node, planned, variables

IMAGE = "docker.io/library/nginx:1"
MIRRORS = {
    "crio_registries": [{"location": "docker.io", "mirrors": [{"location": "m.test"}]}],
    "docker_registry_mirrors": ["https://m.test"],
}
RUNNING = [ENGINES["crio"].socket, ENGINES["docker"].socket, ENGINES["docker"].cri_socket]


def run(
    manager: str,
    view: str,
    causes: dict[str, str],
    found: Node | None = None,
    rewritten: bool = True,
    **inventory: Any,
) -> tuple[Json, list[str]]:
    """Return the answer, and the hosts and sockets that were asked. Others than `causes` pass."""
    asked = []

    def result(check: Json) -> Json:
        where = check["source"]["host"] if "source" in check else check["socket"]
        asked.append(where)
        cause, _, served = causes.get(where, "").partition(" ")
        words = {"summary": "Why.", "fix": "Edit hosts.toml.", "evidence": {"file": "certs.d/a"}}
        failure = {"cause": cause, "stage": cause.partition(".")[0], "host": where, **words}
        return {
            "image": check["images"][0],
            "verdict": "fail" if cause else "pass",
            "failure": failure if cause else None,
            "warnings": [],
            "present": "socket" in check and not cause,
            "hosts_needed": [where],
            "has_manifest": bool(served),
        }

    def module(checks: list[Json], shared_run: Json) -> dict[str, Any]:
        answers = [{"results": [result(check)], "rewritten": []} for check in checks]
        return {"checks": answers, "shared_run": shared_run}

    check = {"view": view, "engine": manager, "images": [IMAGE], "args": [], "rewritten": rewritten}
    checks = EngineChecks(ENGINES[manager], found or node(), variables(**inventory), module)
    return checks([check], {})["checks"][0], asked


@pytest.mark.parametrize(("manager", "tool"), [("crio", "crictl"), ("docker", "docker")])
@pytest.mark.parametrize("installed", [True, False])
def test_the_plan_has_the_managers_own_pulls(manager: str, tool: str, installed: bool) -> None:
    made = planned("worker1", {"has_engine": installed}, container_manager=manager)
    checks = [check for check in made["jobs"]["node"]["checks"] if "images" in check]
    assert [check["view"] for check in checks] == ([tool, "daemon"] if installed else ["network"])
    assert {check["engine"] for check in checks} == {manager}
    assert not made["left_out"]


@pytest.mark.parametrize(("tool", "engine"), [("docker", "docker"), ("nerdctl", None)])
def test_the_controller_pulls_with_its_own_tool(tool: str, engine: str | None) -> None:
    settings = {"download_run_once": True, "download_delegate": "localhost"}
    made = planned(
        "control1", None, container_manager="crio", image_command_tool_on_localhost=tool, **settings
    )
    assert made["jobs"]["controller"]["checks"][-1].get("engine") == engine


def test_a_controller_without_the_engine_is_left_out() -> None:
    assert "not found on the controller" in run("docker", "controller", {})[0]["skipped"]


@pytest.mark.parametrize(
    ("manager", "view", "socket"),
    [
        ("crio", "crictl", "/var/run/crio/crio.sock"),
        ("crio", "daemon", "/var/run/crio/crio.sock"),
        ("docker", "docker", "/run/docker.sock"),
        ("docker", "daemon", "/run/cri-dockerd.sock"),
    ],
)
def test_the_daemon_decides_unless_its_settings_will_change(
    manager: str, view: str, socket: str
) -> None:
    found = node(sockets=RUNNING)
    assert run(manager, view, {}, found)[1] == [socket]
    assert run(manager, view, {}, found, False, **MIRRORS)[1] == [socket]
    answer, asked = run(manager, view, {}, found, True, **MIRRORS)
    assert asked == ["m.test"]
    assert answer["rewritten"] == [f"{manager}_* (network stages only)"]


def test_an_image_that_the_engine_has_cannot_fail() -> None:
    answer, asked = run("crio", "network", {"docker.io": "dns.nxdomain"}, node(sockets=RUNNING))
    assert asked == ["docker.io", ENGINES["crio"].socket]
    assert answer["results"][0]["present"]


def test_the_daemon_does_not_speak_for_new_settings_that_cannot_be_followed() -> None:
    found = node({"/root/.config/containers/registries.conf": ""})
    assert run("crio", "daemon", {}, found)[0]["results"][0]["verdict"] == "pass"
    answer, _ = run("crio", "daemon", {}, found, True, **MIRRORS)
    assert answer["results"][0]["verdict"] == "incomplete"


def test_kubelets_login_does_not_pass_kubesprays_pull() -> None:
    found = node(keyrings={KUBELETS_LOGINS: ["docker.io"]})
    assert run("crio", "crictl", {}, found)[1] == ["docker.io"]
    assert run("crio", "daemon", {}, found)[1] == [ENGINES["crio"].socket]
    answer, _ = run("crio", "daemon", {"docker.io": "auth.no_credentials"}, found, True, **MIRRORS)
    assert answer["results"][0]["verdict"] == "pass"
    refused = dict.fromkeys(("m.test", "docker.io"), "auth.no_credentials")
    answer, _ = run("crio", "daemon", refused, found, True, **MIRRORS)
    assert answer["results"][0]["verdict"] == "incomplete"


@pytest.mark.parametrize(
    ("manager", "mirror", "hub", "verdict", "findings"),
    [
        ("crio", "", "dns.nxdomain", "pass", []),
        ("crio", "manifest.not_found", "", "pass", []),
        ("crio", "tls.expired", "", "pass", ["tls.expired"]),
        ("crio", "tls.expired", "dns.nxdomain", "fail", ["tls.expired", "dns.nxdomain"]),
        (
            "crio",
            "dns.nxdomain",
            "auth.token_service",
            "fail",
            ["auth.token_service", "dns.nxdomain"],
        ),
        ("crio", "layers.not_found", "", "fail", ["layers.not_found"]),
        ("crio", "dns.nxdomain served", "", "fail", ["dns.nxdomain"]),
        ("docker", "layers.not_found", "", "pass", ["layers.not_found"]),
        ("crio", "config.ca_unreadable", "", "incomplete", ["unchecked"]),
        ("docker", "manifest.no_platform", "", "incomplete", ["unchecked"]),
        ("docker", "layers.stalled", "", "incomplete", ["unchecked"]),
    ],
)
def test_sources_are_tried_as_the_engine_tries_them(
    manager: str, mirror: str, hub: str, verdict: str, findings: list[str]
) -> None:
    answer, _ = run(manager, "network", {"m.test": mirror, "docker.io": hub}, None, True, **MIRRORS)
    [result] = answer["results"]
    found = [each for each in (result["failure"], *result["warnings"]) if each]
    assert (result["verdict"], [each["cause"] for each in found]) == (verdict, findings)
    assert result["image"] == IMAGE
    assert "hosts.toml" not in str(found)
    assert "certs.d" not in str(found)


@pytest.mark.parametrize(
    ("inventory", "why"),
    [
        ({"crio_signature_policy": "/etc/p.json"}, "the policy in /etc/p.json"),
        ({"crio_registries": [{"location": "docker.io", "blocked": True}]}, "is blocked"),
    ],
)
def test_what_is_unchecked_is_no_pass_and_stops_nothing(
    inventory: dict[str, Any], why: str
) -> None:
    summary, (answer, _) = Summary(), run("crio", "network", {}, **inventory)
    made = planned("worker1", None, container_manager="crio", **inventory)
    summary.add("worker1", made, [{"host": "worker1", "checks": [answer]}])
    text = " ".join(render(summary, "sample").split())
    assert "INCOMPLETE unchecked" in text
    assert why in text
    assert not summary.stop_on


def test_a_bad_variable_is_the_checks_error() -> None:
    assert "needs a `location`" in run("crio", "network", {}, crio_registries=[{}])[0]["error"]


def test_only_the_first_certs_directory_counts(tmp_path: Path) -> None:
    for name in ("b/a.test/ca.crt", "b/a.test/x.pem", "b/a.test/me.cert", "c/a.test/other.crt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    source = {"host": "a.test", "certs_dirs": [str(tmp_path / tree) for tree in "abc"]}
    home = tmp_path / "b/a.test"
    assert tomllib.loads(source_toml(source, plain=False, verify=False)) == {
        "server": "https://a.test",
        "skip_verify": True,
        "ca": [f"{home}/ca.crt"],
        "client": [[f"{home}/me.cert", f"{home}/me.key"]],
        "host": {},
    }
    plain = tomllib.loads(source_toml(source, plain=True, verify=True))
    assert plain == {"server": "http://a.test", "host": {}}


@pytest.mark.parametrize(
    ("listed", "networks", "wanted"),
    [(True, [], True), (False, ["10.0.0.0/8"], True), (False, ["127.0.0.0/8", "::/0"], False)],
)
def test_a_host_is_insecure_by_name_or_address(
    listed: bool, networks: list[str], wanted: bool
) -> None:
    source = {"insecure": listed, "networks": networks, "resolves": "10.1.2.3:5000"}
    assert is_insecure(source) is wanted
