"""Runs a host's checks so that hosts take turns at a server until it is known to take the login.

Otherwise every host would have sent a wrong login before the first refusal came back.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator
from typing import Any

from . import mirror_entries
from .ledger import Answer, Json, Ledger
from .stand_in import UNCHECKED

REFUSALS = ("auth.bad_credentials", "connect.proxy_auth")
BEFORE_LOGIN = ("reference", "runtime", "config", "dns", "connect", "tls")

Module = Callable[[list[Json], Json], dict[str, Any]]
"""Runs library/pullprobe_run.py with these checks and this `shared_run`."""


def _answer(result: Json) -> Answer | None:
    """Say how far a login got. There is no answer for what the host already has."""
    if result["verdict"] == "pass":
        return "accepted" if result["hosts_needed"] else None
    reason = result["failure"] or result["warnings"][0]
    if reason["cause"] == UNCHECKED:
        return None
    if reason["cause"] in REFUSALS:
        return "refused"
    return "unreached" if reason["stage"] in BEFORE_LOGIN else "accepted"


def _kind(check: Json) -> str:
    return "files" if "files" in check else "images"


class Turns:
    """One job of one host."""

    def __init__(self, ledger: Ledger, module: Module, logins: object) -> None:
        """`logins` are the inventory's for this host. Another host's answer is no guide to them."""
        self._ledger = ledger
        self._module = module
        self._logins = logins

    def _server(self, check: Json, wanted: Any) -> str:
        """Name the server of an image or a file, together with the logins that it may get."""
        if "files" in check:
            server = wanted["url"].split("/")[:3]
        else:
            server = mirror_entries.registry_of(wanted)
        parts = [check["view"], check.get("kubelet"), server, self._logins]
        return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()

    def _only(self, checks: list[Json], servers: set[str]) -> list[Json]:
        return [
            {**check, _kind(check): kept}
            for check in checks
            if (kept := [w for w in check[_kind(check)] if self._server(check, w) in servers])
        ]

    def _answers(self, check: Json, outcome: Json) -> Iterator[tuple[str, Answer]]:
        results = {result["image"]: result for result in outcome.get("results", ())}
        for wanted in check[_kind(check)]:
            result = results.get(wanted["name"] if "files" in check else wanted)
            if answer := _answer(result) if result else "unreached":
                yield self._server(check, wanted), answer

    def _ask(self, checks: list[Json]) -> dict[str, Any]:
        if not checks:
            return {"changed": False, "checks": []}
        given = self._ledger.shared_run()
        reply = self._module(checks, given)
        outcomes = reply.get("checks", [{}] * len(checks))
        pairs = zip(checks, outcomes, strict=True)
        answers = {answer for check, outcome in pairs for answer in self._answers(check, outcome)}
        self._ledger.record(reply.pop("shared_run", given), answers)
        return reply

    def run(self, checks: list[Json]) -> dict[str, Any]:
        """Ask the untried servers in this host's turn, and then the others at once."""
        servers = {self._server(check, w) for check in checks for w in check[_kind(check)]}
        if not self._ledger.untried(servers):
            return self._ask(checks)
        with self._ledger.turn():
            untried = self._ledger.untried(servers)
            first = self._ask(self._only(checks, untried))
        if "checks" not in first:
            return first
        rest = self._ask(self._only(checks, servers - untried))
        return {**rest, "checks": first["checks"] + rest["checks"]} if "checks" in rest else rest
