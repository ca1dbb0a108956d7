"""Groups every host's answers by cause."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from . import mirror_entries
from .inventory import engine_name
from .stand_in import UNCHECKED

Json = Mapping[str, Any]
Level = Literal["FAILED", "INCOMPLETE", "WARNING"]
Names = dict[str, None]
"""A set that keeps its order."""

NOT_RUN = "pullprobe could not run"
UNCACHED = {
    "cause": "kubespray's cache lacks images",
    "summary": "download_force_cache is set without download_run_once, so kubespray pulls nothing, "
    "and stops unless the controller has these archives.",
    "fix": "Copy them there, or set download_run_once to have kubespray fill the cache.",
}
MISSING = ("manifest.not_found", "manifest.no_platform", "layers.not_found", "file.not_found")


@dataclass
class Group:
    """One cause at one server, in the same fetches. The first finding speaks for the rest."""

    level: Level
    finding: Json
    views: tuple[str, ...]
    passing: tuple[str, ...]
    later: bool
    """It is a failure of a pull that kubelet needs only once the image is gone."""
    plan: Json
    rewritten: bool
    """On the first host, the inventory's settings are not yet the node's."""
    hosts: Names = field(default_factory=dict)
    names: Names = field(default_factory=dict)


def _findings(result: Json) -> Iterator[tuple[Level, Json, bool]]:
    """Yield each finding's level, the finding, and whether it is of a later pull."""
    warnings = list(result["warnings"])
    if result["verdict"] != "pass":
        failed = result["verdict"] == "fail"
        level: Level = "FAILED" if failed else "INCOMPLETE"
        finding = result["failure"] if failed else warnings.pop(0)
        yield (
            "WARNING" if result["later"] and failed else level,
            finding,
            result["later"] and failed,
        )
    for warning in warnings:
        yield "WARNING", warning, False


def count(number: int, noun: str) -> str:
    """Write a number with its noun."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


class Summary:
    """Every host's answers, grouped."""

    def __init__(self) -> None:
        """Start with no hosts."""
        self.groups: dict[tuple[object, ...], Group] = {}
        self.checked: Names = {}
        # Each of these lists hosts: by view, by sentence, or by the setting that will change.
        self.views: defaultdict[str, Names] = defaultdict(dict)
        self.left_out: defaultdict[str, Names] = defaultdict(dict)
        self.notes: defaultdict[str, Names] = defaultdict(dict)
        self.rewritten: defaultdict[tuple[str, ...], Names] = defaultdict(dict)
        # By name, whether every host already has it.
        self.images: dict[str, bool] = {}
        self.files: dict[str, bool] = {}
        self.hosts_needed: set[str] = set()
        self.hosts_needed_is_whole = True
        self.missing_images: Names = {}
        self.missing_files: Names = {}
        self.ignored_logins: Names = {}
        self.ignored_proxies: Names = {}
        self.ignored_insecure = False
        self.engines: Names = {}
        self.upgrade = False
        self.stop_on = ""

    def add(self, host: str, plan: Json | None, runs: list[Json]) -> None:
        """Add what a host of the play found. It has no plan if it dropped out of the play."""
        if plan is None:
            self.left_out["Unreachable, or an earlier task failed."][host] = None
            return
        self.upgrade |= plan["upgrade"]
        if plan["inventory"] and plan["inventory"]["logins_ignored"]:
            self.ignored_logins |= dict.fromkeys(plan["inventory"]["logins"])
        if plan["inventory"]:
            self.ignored_proxies |= dict.fromkeys(plan["inventory"]["proxies_ignored"])
            self.ignored_insecure |= plan["inventory"]["insecure_ignored"]
            self.engines[engine_name(plan["inventory"]["manager"])] = None
        if plan["left_out"]:
            self.left_out[plan["left_out"]][host] = None
        elif plan["note"] or not runs:
            self.notes[plan["note"] or "Nothing to fetch."][host] = None
        if plan["uncached"]:
            group = self._group(Group("FAILED", UNCACHED, (), (), False, plan, False))
            group.names |= dict.fromkeys(plan["uncached"])
            self.checked[host] = group.hosts[host] = None
            self.stop_on = self.stop_on or host
        for run in runs:
            for group in self._add_run(run, plan):
                group.hosts[run["host"]] = None
                if group.level == "FAILED":
                    self.stop_on = self.stop_on or host

    def _group(self, new: Group) -> Group:
        finding = new.finding
        key: tuple[object, ...] = (new.level, finding["cause"], finding.get("host"), new.later)
        if new.level != "WARNING":
            reason = finding["summary"] if finding["cause"] in (NOT_RUN, UNCHECKED) else ""
            key += (new.views, new.passing, reason)
        return self.groups.setdefault(key, new)

    def _add_run(self, run: Json, plan: Json) -> Iterator[Group]:
        host = run["host"]
        by_name: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        rewritten: Names = {}
        for check in run["checks"]:
            if "skipped" in check:
                self.left_out[check["skipped"]][host] = None
            if "error" in check:
                self.checked[host] = None
                finding: Json = {"cause": NOT_RUN, "summary": check["error"]}
                yield self._group(Group("FAILED", finding, (), (), False, plan, False))
            rewritten |= dict.fromkeys(check.get("rewritten", ()))
            for result in check.get("results", ()):
                self.checked[host] = self.views[check["view"]][host] = None
                by_name[result["image"]][check["view"]] = {**result, "later": check["later"]}
        if rewritten:
            self.rewritten[tuple(rewritten)][host] = None

        for name, results in by_name.items():
            self._add_download(name, results, plan)
            passing = tuple(view for view, result in results.items() if result["verdict"] == "pass")
            seen: defaultdict[tuple[Level, bool, str, str], dict[str, Json]] = defaultdict(dict)
            for view, result in results.items():
                for level, finding, later in _findings(result):
                    seen[level, later, finding["cause"], finding["host"]][view] = finding
            for (level, later, _, _), findings in seen.items():
                # kubelet's view comes last, and its fix is the one that names containerd's files.
                last, views = list(findings.values())[-1], tuple(findings)
                group = self._group(
                    Group(level, last, views, passing, later, plan, bool(rewritten))
                )
                group.names[name] = None
                yield group

    def _add_download(self, name: str, results: Mapping[str, Json], plan: Json) -> None:
        is_file = "files" in results
        known = self.files if is_file else self.images
        present = all(result["present"] for result in results.values())
        known[name] = known.get(name, True) and present
        for result in results.values():
            self.hosts_needed.update(result["hosts_needed"] or ())
            self.hosts_needed_is_whole &= result["verdict"] == "pass" and bool(
                result["hosts_needed"]
            )
        source = plan["sources"].get(name)
        failures = (result["failure"] for result in results.values() if result["failure"])
        if not source or not any(failure["cause"] in MISSING for failure in failures):
            return
        registry = mirror_entries.registry_of(name)
        mirrored = not is_file and mirror_entries.elsewhere(plan["inventory"]["mirrors"], registry)
        if source["public_name"] != name or mirrored:
            (self.missing_files if is_file else self.missing_images)[source["public_name"]] = None

    def hosts_at(self, level: Level) -> list[str]:
        """Name the hosts that have a finding of this level."""
        found = {host for g in self.groups.values() if g.level == level for host in g.hosts}
        return [host for host in self.checked if host in found]

    def hosts_left_out(self) -> list[str]:
        """Name the hosts on which something could not be checked at all."""
        return sorted({host for hosts in self.left_out.values() for host in hosts})

    def headline(self) -> str:
        """Give the outcome in one sentence, with no outside text in it."""
        what = {(True, True): "image and file", (False, True): "file"}
        check = f"The {what.get((bool(self.images), bool(self.files)), 'image')} check"
        hosts = count(len(self.checked), "host")
        if failed := self.hosts_at("FAILED"):
            return f"{check} failed on {len(failed)} of {hosts}."
        if not self.checked:
            return "Nothing was checked."
        left_out = self.hosts_left_out()
        rest = f", and left out {count(len(left_out), 'host')}" if left_out else ""
        if incomplete := self.hosts_at("INCOMPLETE"):
            return f"{check} is incomplete on {len(incomplete)} of {hosts}{rest}."
        passed = len(self.checked.keys() - left_out)
        return f"{check} passed on {count(passed, 'host')}{rest}."
