"""What the hosts of a play hand to each other, and when they take turns."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from pullprobe_role.ledger import Json, Ledger
from pullprobe_role.turns import Turns
from pullprobe_run import file_logins

HOSTS = [f"node{number}" for number in range(6)]
A, B = "a.test/app:1", "b.test/app:1"
PASSED = {"verdict": "pass", "hosts_needed": ["a.test:443"]}
PRESENT = {"verdict": "pass", "hosts_needed": None}


def failed(cause: str) -> Json:
    return {"verdict": "fail", "failure": {"cause": cause, "stage": cause.partition(".")[0]}}


def calls_of(
    directory: Path, host: str, result_of: Callable[[str], Json], logins: str = ""
) -> list[list[str]]:
    """Run a job, and return the images of each call of the module."""
    calls = []

    def module(checks: list[Json], _: Json) -> dict[str, Any]:
        [check] = checks
        calls.append(check["images"])
        results = [{**result_of(image), "image": image} for image in check["images"]]
        return {"checks": [{"results": results}]}

    turns = Turns(Ledger(directory, host, HOSTS), module, logins)
    reply = turns.run([{"view": "daemon", "images": [A, B]}])
    assert sorted(r["image"] for check in reply["checks"] for r in check["results"]) == [A, B]
    return calls


@pytest.mark.parametrize(
    ("result", "turns"),
    [(PASSED, 2), (failed("auth.bad_credentials"), 2), (failed("dns.timeout"), 4), (PRESENT, 6)],
)
def test_hosts_take_turns_at_a_server_until_its_answer_is_known(
    tmp_path: Path, result: Json, turns: int
) -> None:
    calls = [calls_of(tmp_path, host, lambda i: result if i == B else PASSED) for host in HOSTS]
    assert calls[2:] == [[[B], [A]]] * (turns - 2) + [[[A, B]]] * (len(HOSTS) - turns)


def test_hosts_with_other_logins_take_turns_of_their_own(tmp_path: Path) -> None:
    def result_of(image: str) -> Json:
        return PRESENT if image == B else PASSED

    for host in HOSTS[:2]:
        calls_of(tmp_path, host, result_of)
    assert calls_of(tmp_path, "node2", result_of) == [[B], [A]]
    assert calls_of(tmp_path, "node3", result_of, logins="other") == [[A, B]]


def test_one_hosts_refusal_binds_only_itself_and_its_spending_stays_its_own(tmp_path: Path) -> None:
    first, second, third = (Ledger(tmp_path, host, HOSTS) for host in HOSTS[:3])
    refusal = {"spent": 3, "refused_logins": ["id"], "file_refusals": {"file": PASSED}}
    for _ in range(2):
        first.record(refusal, set())
    assert first.shared_run().items() >= refusal.items()
    assert (third.shared_run()["refused_logins"], third.shared_run()["file_refusals"]) == ([], {})
    second.record(refusal, set())
    shared = {"key": first.shared_run()["key"], "share": {"index": 2, "of": 6}, "spent": 0}
    assert third.shared_run() == refusal | shared


def test_a_download_sends_the_proxys_login_only_if_it_goes_that_way() -> None:
    env = {"https_proxy": "http://ci:hush@proxy.test", "no_proxy": "own.test"}
    assert list(file_logins("https://far.test/a@b", env, "key")) == ["connect.proxy_auth"]
    assert list(file_logins("https://u:p@own.test:8443/a", env, "key")) == ["auth.bad_credentials"]
    assert file_logins("http://far.test/a", env, "key") == {}
