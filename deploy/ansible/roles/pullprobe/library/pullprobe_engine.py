"""Reads CRI-O's or Docker Engine's registry settings. Nodes may have a Python as old as 3.7."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: pullprobe_engine
short_description: Read the files that say where a container engine pulls from
description:
  - Private to the pullprobe role. The task must set C(no_log), for the logins.
options:
  files: {description: Files to return. A name may be a pattern., type: list, elements: path}
  keyrings: {description: Docker configs. Only their keys are returned., type: list, elements: path}
  sockets: {description: Sockets to look for., type: list, elements: path}
"""


def _text(file: Path) -> str | None:
    try:
        return file.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return None


def _keys(file: Path) -> list[str]:
    try:
        config = json.loads(_text(file) or "{}")
        return [*config.get("auths", ()), *config.get("credHelpers", ())]
    except (ValueError, AttributeError, TypeError):
        return []


def read(files: list[str], keyrings: list[str], sockets: list[str]) -> dict[str, Any]:
    """Return what there is of each."""
    found = (each for path in map(Path, files) for each in path.parent.glob(path.name))
    return {
        "files": {str(file): text for file in found for text in [_text(file)] if text is not None},
        "keyrings": {file: _keys(Path(file)) for file in keyrings},
        "sockets": [socket for socket in sockets if os.access(socket, os.F_OK)],
    }


def main() -> None:
    """Ansible's entry point."""
    names = ("files", "keyrings", "sockets")
    module = AnsibleModule(
        argument_spec={name: {"type": "list", "elements": "path", "default": []} for name in names},
        supports_check_mode=True,
    )
    module.exit_json(changed=False, node=read(*(module.params[name] for name in names)))


if __name__ == "__main__":
    main()
