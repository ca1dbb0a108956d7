"""Turns what the probe's own client met at each source into the engine's result."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from .engines import Engine
from .routes import Route

Json = Mapping[str, Any]

UNCHECKED = "unchecked"
STAGES = ("reference", "runtime", "config", "dns", "connect", "tls", "auth", "manifest", "layers")
# The client is containerd's kind. These engines skip a bad CA file, take a lone manifest of any
# platform, and have their own patience and their own way to resume.
CLIENTS_OWN = (
    *("runtime.*", "config.ca_unreadable", "config.hosts_invalid", "config.no_hosts"),
    *("manifest.no_platform", "*.stalled", "layers.truncated", "unpack.*", "unmount.*"),
)
CONTAINERDS = re.compile(r"containerd|hosts\.toml|certs\.d|--hosts-dir|--auth-file")


def unchecked(image: str, why: str) -> dict[str, Any]:
    """Return the result for an image that only the engine itself can judge."""
    finding = {"cause": UNCHECKED, "stage": "config", "host": None, "summary": why}
    fields: Json = {"failure": None, "present": False, "hosts_needed": []}
    return {"image": image, "verdict": "incomplete", "warnings": [finding], **fields}


def _clients_own(finding: Json) -> bool:
    return any(fnmatchcase(finding["cause"], pattern) for pattern in CLIENTS_OWN)


def _depth(failure: Json) -> int:
    return STAGES.index(failure["stage"]) if failure["stage"] in STAGES else len(STAGES)


def goes_on(engine: Engine, result: Json) -> bool:
    """Say whether the engine would try the next source after this."""
    if result["verdict"] != "fail" or _clients_own(result["failure"]):
        return False
    # A blob store that is out of reach fails in an early stage, though the manifest was served.
    served = result["has_manifest"] or result["failure"]["stage"] == "layers"
    return not (engine.keeps_to_one_source and served)


def _reworded(engine: Engine, finding: Json) -> dict[str, Any]:
    """Leave out what is about containerd's files."""
    evidence, fix = finding.get("evidence", {}).items(), finding.get("fix", "")
    return {
        **finding,
        "summary": re.sub("containerd|[Yy]our client", engine.name, finding["summary"]),
        "evidence": {name: value for name, value in evidence if not CONTAINERDS.search(str(value))},
        "fix": "" if CONTAINERDS.search(fix) else fix,
    }


def conclude(engine: Engine, image: str, route: Route, results: list[Json]) -> dict[str, Any]:
    """Judge an image by the results at its sources, in the order in which they were asked."""
    last = results[-1]
    failures = [result["failure"] for result in results if result["failure"]]
    failure = last["failure"]
    if failure and _clients_own(failure):
        met = f"A client in its place met {failure['cause']}: {failure['summary']}"
        return unchecked(image, f"Only {engine.name} can tell. {met}")
    if failure and route.doubts_refusal and any(each["stage"] == "auth" for each in failures):
        return unchecked(image, f"The pull was refused. {route.doubts_refusal}")
    if last["verdict"] == "pass" and route.doubts_pass:
        return unchecked(image, f"The image can be fetched. {route.doubts_pass}")
    if failure and goes_on(engine, last):
        # Offline, the mirror's fault matters, and not that the registry is out of reach.
        failure = max(failures, key=_depth)
    passed_over = [f for f in failures if f is not failure and f["cause"] != "manifest.not_found"]
    own = [w for w in last["warnings"] if last["verdict"] == "incomplete" or not _clients_own(w)]
    return {
        "image": image,
        "verdict": last["verdict"],
        "failure": failure and _reworded(engine, failure),
        "warnings": [_reworded(engine, warning) for warning in own + passed_over],
        "present": False,
        "hosts_needed": last["hosts_needed"],
    }
