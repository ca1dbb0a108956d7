"""What the probes of one `ansible-playbook` share, so that many hosts do no more harm than two.

Ansible runs each host's task in a process of its own, so the ledger is a file under a lock.
"""

from __future__ import annotations

import fcntl
import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Literal, TypedDict

Json = Mapping[str, Any]
Answer = Literal["accepted", "refused", "unreached"]

WITNESSES = 2
"""One host's refusal may be its own fault. After this many, no other host sends that login."""
ENOUGH: dict[str, int] = {"accepted": WITNESSES, "refused": WITNESSES, "unreached": 4}
"""How many hosts must get one answer from a server before the others stop taking turns."""


class State(TypedDict):
    """The file's content. A login appears only as a hash under `key`."""

    key: str
    spent: dict[str, int]
    """Pulls of a quota, by host."""
    refused_on: dict[str, list[str]]
    """Hosts, by login."""
    file_refusals: dict[str, Json]
    """The result that a login of a file's download got."""
    answers: dict[str, dict[str, list[str]]]
    """Hosts, by server and then by answer."""


class Ledger:
    """One host's access to the ledger."""

    def __init__(self, directory: Path, host: str, hosts: list[str]) -> None:
        """`directory` is private, and lasts for the run. `hosts` are those of the whole play."""
        self._directory = directory
        self._host = host
        self._share = {"index": hosts.index(host), "of": len(hosts)}

    @contextmanager
    def _locked(self, name: str) -> Iterator[None]:
        with (self._directory / f"pullprobe-{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    @contextmanager
    def _state(self) -> Iterator[State]:
        file = self._directory / "pullprobe-ledger.json"
        with self._locked("ledger"):
            state: State = {
                "key": secrets.token_hex(32),
                "spent": {},
                "refused_on": {},
                "file_refusals": {},
                "answers": {},
            }
            if file.exists():
                state = json.loads(file.read_text(encoding="utf-8"))
            yield state
            file.write_text(json.dumps(state), encoding="utf-8")

    def turn(self) -> AbstractContextManager[None]:
        """Wait until no other host is asking an untried server."""
        return self._locked("turn")

    def untried(self, servers: set[str]) -> set[str]:
        """Pick the servers of which too few hosts know whether they take the login."""
        with self._state() as state:
            tried = {
                server
                for server, answers in state["answers"].items()
                if any(len(hosts) >= ENOUGH[answer] for answer, hosts in answers.items())
            }
        return servers - tried

    def shared_run(self) -> dict[str, Any]:
        """Return the argument `shared_run` of library/pullprobe_run.py."""
        with self._state() as state:
            refused = [
                login
                for login, hosts in state["refused_on"].items()
                if len(hosts) >= WITNESSES or self._host in hosts
            ]
        files = state["file_refusals"]
        return {
            "key": state["key"],
            "share": self._share,
            "spent": state["spent"].get(self._host, 0),
            "refused_logins": [login for login in refused if login not in files],
            "file_refusals": {login: files[login] for login in refused if login in files},
        }

    def record(self, shared_run: Json, answers: set[tuple[str, Answer]]) -> None:
        """Keep what the module made of its `shared_run`, and what each server answered."""
        with self._state() as state:
            state["spent"][self._host] = shared_run["spent"]
            state["file_refusals"] |= shared_run["file_refusals"]
            logins = (*shared_run["refused_logins"], *shared_run["file_refusals"])
            lists = [state["refused_on"].setdefault(login, []) for login in logins]
            for server, answer in answers:
                lists.append(state["answers"].setdefault(server, {}).setdefault(answer, []))
            for hosts in lists:
                if self._host not in hosts:
                    hosts.append(self._host)
