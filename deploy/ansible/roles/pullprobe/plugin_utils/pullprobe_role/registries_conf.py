"""Reads the `[[registry]]` tables of registries.conf. The controller may have no TOML parser."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

Table = dict[str, Any]

HEADER = re.compile(r"\[\[?\s*([^\]]*?)\s*\]")
SETTING = re.compile(r"""([\w-]+)\s*=\s*(?:"([^"\\]*)"|'([^']*)'|(true|false))\s*(?:#.*)?""")
UNREAD = {
    "": r"^(registry|credential-helpers)\s*=",
    # The first format's lists, unless they are empty.
    "registries.insecure": "[\"']",
    "registries.block": "[\"']",
}


def parse(text: str) -> list[Table] | None:
    """Return a file's tables, or nothing if it says where to pull in a form that is not read."""
    tables: list[Table] = []
    section = ""
    for line in map(str.strip, text.splitlines()):
        if not line or line.startswith("#"):
            continue
        if header := HEADER.match(line):
            section = header[1]
            if section == "registry":
                tables.append({"mirrors": []})
            elif section == "registry.mirror" and tables:
                tables[-1]["mirrors"].append({})
        elif section in ("registry", "registry.mirror"):
            setting = SETTING.fullmatch(line)
            if not (setting and tables):
                return None
            table = tables[-1] if section == "registry" else tables[-1]["mirrors"][-1]
            flag, string = setting[4], setting[2] or setting[3] or ""
            table[setting[1]] = flag == "true" if flag else string
        elif section in UNREAD and re.search(UNREAD[section], line):
            return None
    return tables


def prefix_of(table: Table) -> str:
    """Return the start of the names that a table is for."""
    return str(table.get("prefix") or table.get("location", "")).rstrip("/")


def merged(files: Iterable[list[Table]]) -> dict[str, Table]:
    """Return the tables by prefix. The first in a file wins, and a later file replaces it."""
    return {prefix_of(table): table for tables in files for table in reversed(tables)}


def find(tables: dict[str, Table], name: str) -> tuple[Table, str]:
    """Return the table for a full name, and the part of the name that its prefix covers."""
    for prefix in sorted(tables, key=len, reverse=True):
        pattern = re.escape(prefix)
        if prefix.startswith("*."):
            pattern = f"[^/:@]+{re.escape(prefix[1:])}"
        if found := re.match(f"{pattern}(?=[/:@]|$)", name):
            return tables[prefix], found[0]
    return {"mirrors": []}, ""
