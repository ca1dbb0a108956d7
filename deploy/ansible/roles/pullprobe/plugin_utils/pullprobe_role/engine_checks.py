"""Runs image checks on a node with CRI-O or Docker Engine.

The daemon's view decides wherever the daemon already has the settings that a pull will meet.
Elsewhere the probe's own client stands in, and asks each of the image's sources by its name there.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import asdict
from typing import Any

from . import routes, stand_in
from .engines import Engine
from .ledger import Json
from .mirror_entries import registry_of
from .routes import Access, InventoryError, Node, Route
from .turns import Module
from .variables import Variables


class _FailedError(Exception):
    """The module or the probe gave no answer."""


class EngineChecks:
    """Takes the place of library/pullprobe_run.py, and calls it as often as a check needs."""

    def __init__(self, engine: Engine, node: Node, variables: Variables, module: Module) -> None:
        """`node` is the machine that `module` runs on."""
        self._engine, self._node, self._variables, self._module = engine, node, variables, module
        self._shared_run: Json = {}

    def __call__(self, checks: list[Json], shared_run: Json) -> dict[str, Any]:
        """Answer as the module would."""
        self._shared_run = shared_run
        answers: list[Json] = []
        for check in checks:
            try:
                answers.append(self._images(check) if "engine" in check else self._run([check])[0])
            except (_FailedError, InventoryError) as error:
                answers.append({"error": str(error)})
        return {"changed": False, "checks": answers, "shared_run": self._shared_run}

    def _run(self, checks: list[Json]) -> list[Json]:
        reply = self._module(checks, self._shared_run)
        if "checks" not in reply:
            raise _FailedError(reply.get("msg", "The module gave no answer."))
        self._shared_run = reply["shared_run"]
        answers: list[Json] = reply["checks"]
        for answer in answers:
            if "error" in answer:
                raise _FailedError(answer["error"])
        return answers

    def _daemon(self, check: Json, **changes: object) -> Json:
        engine = self._engine
        by_cri = check["view"] == "daemon" and engine.cri_socket in self._node["sockets"]
        socket = engine.cri_socket if by_cri else engine.socket
        return self._run([{**check, "socket": socket, **changes}])[0]

    def _images(self, check: Json) -> Json:
        engine, view = self._engine, check["view"]
        if view == "controller":
            if engine.socket in self._node["sockets"]:
                return self._daemon(check)
            return {"skipped": f"{engine.name} was not found on the controller, which pulls."}
        kubelet = view == "daemon" or bool(check.get("kubelet"))
        now = engine.present(self._node, self._variables)
        then = engine.coming(self._node, self._variables) if check.get("rewritten") else now
        planned = {image: then.route(image, kubelet) for image in check["images"]}
        changed = [
            image
            for image, route in planned.items()
            # Any change may concern an image whose sources are unknown.
            if route != now.route(image, kubelet) or (route.unchecked and then != now)
        ]
        apart = [
            image
            for image in planned
            if view == "network" or image in changed or not (kubelet or self._same_logins(image))
        ]
        results: list[Json] = []
        rewritten = [f"{engine.variables} (network stages only)"] if changed else []
        if rest := [image for image in planned if image not in apart]:
            answer = self._daemon(check, images=rest)
            results += answer["results"]
            rewritten += answer["rewritten"]
        asked = self._walk(check, {image: planned[image] for image in apart})
        held = self._held(check, [r["image"] for r in asked if r["verdict"] != "pass"])
        results += [held.get(result["image"], result) for result in asked]
        return {"results": results, "rewritten": rewritten, "view": view, "later": "later" in check}

    def _same_logins(self, image: str) -> bool:
        """Say whether kubelet's view, which the probe has, holds for kubespray's pull too."""
        return not routes.has_login(self._node, self._engine.kubelets_alone, registry_of(image))

    def _held(self, check: Json, images: list[str]) -> dict[str, Json]:
        """Return the results of the images that need no pull, because the engine has them."""
        if not images or "always" in check["args"]:
            return {}
        if self._engine.socket not in self._node["sockets"]:
            return {}
        results = self._daemon(check, images=images, rewritten=False)["results"]
        return {r["image"]: r for r in results if r["present"] and r["verdict"] == "pass"}

    def _walk(self, check: Json, planned: dict[str, Route]) -> list[Json]:
        """Ask every image's first source, then the second of those that go on, and so forth."""
        met: defaultdict[str, list[Json]] = defaultdict(list)
        going = [image for image, route in planned.items() if route.stops]
        while going:
            stops = {image: planned[image].stops[len(met[image])] for image in going}
            names: defaultdict[Access, dict[str, None]] = defaultdict(dict)
            for stop in stops.values():
                names[stop.access][stop.name] = None
            answers = self._run(
                [{**check, "images": list(names[way]), "source": asdict(way)} for way in names]
            )
            found = {
                (way, result["image"]): result
                for way, answer in zip(names, answers, strict=True)
                for result in answer["results"]
            }
            for image, stop in stops.items():
                met[image].append(found[stop.access, stop.name])
            going = [
                image
                for image in going
                if len(met[image]) < len(planned[image].stops)
                and stand_in.goes_on(self._engine, met[image][-1])
            ]
        return [
            stand_in.conclude(self._engine, image, route, met[image])
            if route.stops
            else stand_in.unchecked(image, route.unchecked)
            for image, route in planned.items()
        ]
