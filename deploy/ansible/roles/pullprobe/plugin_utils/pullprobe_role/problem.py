"""A finding together with its inventory, and the phrases that all advice is made of."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from . import mirror_entries as entries
from .downloads import Source
from .inventory import Inventory, engine_name
from .mirror_entries import Entry


@dataclass(frozen=True)
class Paste:
    """Lines of YAML for the inventory."""

    lines: list[str]


Advice = Iterator[str | Paste]


@dataclass(frozen=True)
class Problem:
    """A cause at a host, and the inventory of the first machine that met it."""

    cause: str
    host: str
    names: list[str]
    is_file: bool
    inventory: Inventory
    sources: Mapping[str, Source]
    before_rewrite: bool = False
    """The pull is an upgrade's download, which still uses the node's own settings."""

    @property
    def engine(self) -> str:
        """The name of the daemon that pulls."""
        return engine_name(self.inventory["manager"])

    @property
    def values(self) -> Mapping[str, Any]:
        """The inventory's plain variables."""
        return self.inventory["values"]

    @property
    def origins(self) -> dict[str, Source]:
        """The variables that place the failing downloads."""
        found = (self.sources.get(name) for name in self.names)
        return {source["variable"]: source for source in found if source and source["variable"]}

    @property
    def prefixes(self) -> list[str]:
        """The registries of the failing images."""
        return [] if self.is_file else list(dict.fromkeys(map(entries.registry_of, self.names)))

    @property
    def listed(self) -> list[Entry]:
        """The inventory's mirrors for those registries."""
        found = (entries.in_force(self.inventory["mirrors"], prefix) for prefix in self.prefixes)
        return [mirror for entry in found if entry for mirror in entry["mirrors"]]

    @property
    def elsewhere(self) -> list[Entry]:
        """Those of them that are not the registry itself."""
        mirrors = self.inventory["mirrors"]
        return [mirror for prefix in self.prefixes for mirror in entries.elsewhere(mirrors, prefix)]


def and_list(items: Iterable[str]) -> str:
    """Join distinct items as a sentence would."""
    *others, last = dict.fromkeys(items)
    return f"{', '.join(others)} and {last}" if others else last


def as_yaml(value: object) -> str:
    """Write a value. JSON's strings, booleans and arrays are YAML's too."""
    return json.dumps(value, ensure_ascii=False)


def assign(**values: object) -> Paste:
    """Offer new values for variables."""
    return Paste([f"{name}: {as_yaml(value)}" for name, value in values.items()])


def state(problem: Problem, *names: str) -> str:
    """Give the present value of each variable."""
    values = problem.values
    stated = (
        f"{name} is {values[name]}" if values.get(name) else f"{name} is not set" for name in names
    )
    return f"{and_list(stated)}."


def moved(source: Source) -> bool:
    """Say whether a download comes from somewhere other than its public home."""
    return source["value"] != source["public_value"] or source["variable"] == "files_repo"


def origins(problem: Problem) -> Advice:
    """Name the variables that place the failing downloads."""
    if problem.origins:
        yield and_list(f"{name} is {s['value']}" for name, s in problem.origins.items()) + "."
