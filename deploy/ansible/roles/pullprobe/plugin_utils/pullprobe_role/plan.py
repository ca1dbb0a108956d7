"""Works out what each host fetches, and whose settings each fetch uses."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TypedDict

from ansible.errors import AnsibleActionFail

from . import downloads, inventory
from .downloads import CONTROL_PLANE_IMAGES, ENGINE_FILES, OTHER_ROLES_FILES, Download, Source
from .engines import ENGINES
from .variables import Variables, at_least, true

CERT_FILE = ["SSL_CERT_FILE"]


class Request(TypedDict):
    """The role's own variables and the host's place in the play."""

    host: str
    play_hosts: list[str]
    groups: dict[str, list[str]]
    limited: bool | str
    images: list[str]
    files: bool | str
    views: list[str]
    pull_policy: str
    next_run: str
    network_only: bool | str
    has_engine: bool | str


class Check(TypedDict, total=False):
    """One run of the probe: see library/pullprobe_run.py."""

    view: Literal["network", "caller", "crictl", "docker", "daemon", "controller", "files"]
    engine: str
    """The container_manager, unless it is containerd. See engine_checks.py."""
    images: list[str]
    files: list[str]
    """Keys of `downloads`, because a URL may hold a login and a plan is printed at -v."""
    args: list[str]
    unset: list[str]
    rewritten: bool
    """Kubespray writes the inventory's settings before this pull."""
    kubelet: bool
    """In a network check, the pull will be kubelet's."""
    later: bool
    """Kubespray loads these images from archives, so a failure is only a warning."""


class Job(TypedDict):
    """The checks to run on one machine."""

    host: str
    checks: list[Check]


class Plan(TypedDict):
    """What a host has to do, and what the summary needs to know about it."""

    jobs: dict[str, Job]
    note: str
    left_out: str
    uncached: list[str]
    """The archives that kubespray insists on, and that the controller lacks."""
    sources: dict[str, Source]
    inventory: inventory.Inventory | None
    upgrade: bool


def _distinct(items: Iterable[str], without: Iterable[str] = ()) -> list[str]:
    skipped = set(without)
    return [item for item in dict.fromkeys(items) if item not in skipped]


def _jobs(checks: dict[str, tuple[str, list[Check]]]) -> dict[str, Job]:
    return {
        name: {"host": host, "checks": wanted}
        for name, (host, listed) in checks.items()
        if (wanted := [check for check in listed if check.get("images") or check.get("files")])
    }


class Planner:
    """Plans for one host of a kubespray inventory."""

    def __init__(self, request: Request, variables: Variables) -> None:
        """Read what every part of the plan needs."""
        self.request, self.variables = request, variables
        self.host = request["host"]
        self.downloads = downloads.enabled(variables)
        self.groups = self._groups_of([self.host])
        self.skipped = variables.flag("skip_downloads")
        self.run_once = variables.flag("download_run_once")
        self.cached = self.run_once or variables.flag("download_force_cache")
        self.manager: str = variables.get("container_manager")
        self.engine = variables.flag("deploy_container_engine")
        self.delegate: str = variables.get("download_delegate") if self.cached else self.host
        play_hosts = request["play_hosts"]
        # One host of the play runs the delegate's checks.
        self.speaks_for_delegate = self.host == (
            self.delegate if self.delegate in play_hosts else play_hosts[0]
        )

    def _groups_of(self, hosts: Iterable[str]) -> set[str]:
        wanted = set(hosts)
        groups = self.request["groups"].items()
        return {name for name, members in groups if not wanted.isdisjoint(members)}

    def _delegated(self) -> list[Download]:
        """Return what the delegate is asked for, when it fetches for others."""
        request = self.request
        # scale.yml has a play of its own for the delegate, unless --limit leaves it out.
        scaled = request["next_run"] == "scale" and not true(request["limited"])
        takes_part = self.delegate in request["play_hosts"] or (
            scaled and self.delegate != "localhost"
        )
        if self.run_once and takes_part:
            return self.downloads
        groups = self._groups_of(request["play_hosts"])
        return [download for download in self.downloads if download.groups & groups]

    def _own(self) -> list[Download]:
        return [download for download in self.downloads if download.groups & self.groups]

    def files(self) -> Check:
        """Check the files that `get_url` fetches here, or on the delegate for every host."""
        wanted: list[Download] = []
        if true(self.request["files"]) and self.speaks_for_delegate:
            wanted = self._delegated() if self.cached else self._own()
            if self.skipped:
                wanted = [download for download in wanted if download.key in OTHER_ROLES_FILES]
            if self.engine or self.cached:
                wanted = wanted + [d for d in self.downloads if d.key in ENGINE_FILES]
        return {"view": "files", "files": _distinct(d.key for d in wanted if not d.is_image)}

    def _delegates_images(self) -> list[str]:
        if not (self.run_once and self.speaks_for_delegate):
            return []
        names = _distinct(download.name for download in self._delegated() if download.is_image)
        return [name for name in names if not self._archive(name).exists()]

    def _archive(self, image: str) -> Path:
        cache = Path(self.variables.get("download_cache_dir"), "images")
        return cache / f"{re.sub('[/:]', '_', image)}.tar"

    def _uncached(self) -> list[str]:
        loads = self.cached and not self.run_once and not self.skipped
        if not (loads and self.variables.flag("download_container")):
            return []
        archives = (self._archive(download.name) for download in self._own() if download.is_image)
        return _distinct(str(archive) for archive in archives if not archive.exists())

    def _kubelets_images(self) -> list[str]:
        unused = () if "kube_control_plane" in self.groups else CONTROL_PLANE_IMAGES
        return _distinct(d.name for d in self._own() if d.is_image and d.key not in unused)

    def _pulls(
        self, pulled: list[str], needed: list[str], loaded: list[str], elsewhere: bool = False
    ) -> list[Check]:
        """Check kubespray's pull of `pulled`, and kubelet's of all three lists."""
        request, variables = self.request, self.variables
        policy, always = ["--pull-policy", request["pull_policy"]], ["--pull-policy", "always"]
        # From 2.3 nerdctl has containerd 2 fetch for it, and containerd is not given the file.
        by_daemon = at_least(variables.get("nerdctl_version"), 2, 3) and at_least(
            variables.get("containerd_version"), 2
        )
        unset = CERT_FILE if by_daemon else []
        rewritten = self.engine and not elsewhere and request["next_run"] != "none"
        loaded = _distinct(loaded, pulled + needed) if "daemon" in request["views"] else []
        # It is there now. The question is whether it could be pulled after garbage collection.
        later: Check = {"images": loaded, "args": always, "later": True}

        if true(request["network_only"]) or not (elsewhere or true(request["has_engine"])):
            network: Check = {"view": "network", "rewritten": self.engine and not elsewhere}
            kubelet: Check = {**network, "kubelet": True, "unset": CERT_FILE}
            return [
                # The later check is the one to insist on pulling an image that is present.
                {**network, "images": pulled, "args": policy, "unset": unset},
                {**kubelet, "images": _distinct(needed, pulled), "args": policy},
                kubelet | later,
            ]
        # In these two modes kubespray pulls even what the node already has.
        repeats = self.run_once or variables.flag("download_always_pull")
        caller: Check = {
            "view": "caller",
            "images": pulled,
            "args": always if repeats else policy,
            "unset": unset,
            # An upgrade downloads before it touches the engine.
            "rewritten": rewritten and request["next_run"] != "upgrade",
        }
        daemon: Check = {"view": "daemon", "rewritten": rewritten}
        checks: list[Check] = [
            caller,
            {**daemon, "images": _distinct(pulled + needed), "args": policy},
            daemon | later,
        ]
        return [check for check in checks if check["view"] in request["views"]]

    def _through_engine(self, check: Check) -> Check:
        """Kubespray's tools for CRI-O and Docker fetch nothing themselves, but ask the daemon."""
        engine = ENGINES[self.manager]
        if check["view"] == "controller":
            tool = self.variables.get("image_command_tool_on_localhost", engine.tool)
            managers = [name for name, each in ENGINES.items() if each.tool == tool]
            return {**check, "engine": managers[0]} if managers else check
        view = engine.tool if check["view"] == "caller" else check["view"]
        return {**check, "view": view, "engine": self.manager}

    def images(self, extra: list[str]) -> tuple[list[Check], list[Check], str]:
        """Return the checks for this host, those for another that pulls, and a note on why."""
        own = _distinct(download.name for download in self._own() if download.is_image)
        has_kubelet = "k8s_cluster" in self.groups
        unlisted = downloads.unlisted_images(self.variables, self.downloads)
        extra = _distinct(extra + unlisted) if has_kubelet else []
        if self.skipped or not self.variables.flag("download_container"):
            cause = "skip_downloads is set" if self.skipped else "download_container is false"
            note = f"{cause}, so kubelet's pull is the only one."
            if self.skipped and true(self.request["files"]):
                note += " Files that must already be in place, such as kubeadm, were not checked."
            return self._pulls([], self._kubelets_images() + extra, []), [], note if own else ""
        if not self.cached:
            return self._pulls(own, extra, []), [], ""

        pulled, loaded = self._delegates_images(), self._kubelets_images() if has_kubelet else []
        note = "download_force_cache is set, so kubespray loads the images from archives."
        if self.run_once:
            note = f"download_run_once is set, so {self.delegate} pulls for every host."
        if self.delegate == self.host:
            return self._pulls(pulled, extra, loaded), [], note
        if self.delegate == "localhost":
            platform = f"linux/{self.variables.get('image_arch')}"
            args = ["--pull-policy", "always", "--platform", platform]
            there: list[Check] = [{"view": "controller", "images": pulled, "args": args}]
        else:
            there = self._pulls(pulled, [], [], elsewhere=True)
        return self._pulls([], extra, loaded), there, note

    def plan(self, extra: list[str]) -> Plan:
        """Plan every check."""
        manager = self.manager
        here, there, note = self.images(extra)
        left_out = ""
        if manager in ENGINES:
            here, there = ([self._through_engine(c) for c in checks] for checks in (here, there))
        elif manager != "containerd":
            if any(check["images"] for check in here + there):
                left_out = f"container_manager is {manager}, so no image was checked."
            here, there, note = [], [], ""
        (here if self.delegate == self.host else there).insert(0, self.files())
        other = "controller" if self.delegate == "localhost" else "delegate"
        return {
            "jobs": _jobs({"node": (self.host, here), other: (self.delegate, there)}),
            "note": note,
            "left_out": left_out,
            "uncached": self._uncached(),
            "sources": downloads.sources(self.variables, self.downloads),
            "inventory": inventory.public(self.variables),
            "upgrade": self.request["next_run"] == "upgrade",
        }


def plan(request: Request, variables: Variables | None = None) -> Plan:
    """Plan one host's checks, with kubespray's variables or from the plain list alone."""
    if not isinstance(request["images"], list):
        raise AnsibleActionFail(
            "pullprobe_images must be a list. On the command line, write it as JSON: "
            '-e \'{"pullprobe_images": ["nginx:1.27"]}\''
        )
    images = _distinct(str(image) for image in request["images"])
    if variables is not None:
        return Planner(request, variables).plan(images)
    network = true(request["network_only"])
    check: Check = {
        "view": "network" if network else "daemon",
        "images": images,
        "args": ["--pull-policy", request["pull_policy"]],
        "rewritten": network,
    }
    return {
        "jobs": _jobs({"node": (request["host"], [check])}),
        "note": "",
        "left_out": "",
        "uncached": [],
        "sources": {},
        "inventory": None,
        "upgrade": False,
    }
