"""Calls library/pullprobe_run.py, with the settings that may hold logins."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.plugins.action import ActionBase

sys.path.append(str(Path(__file__).parents[1] / "plugin_utils"))
from pullprobe_role import downloads, inventory, variables
from pullprobe_role.engine_checks import EngineChecks
from pullprobe_role.engines import ENGINES
from pullprobe_role.ledger import Json, Ledger
from pullprobe_role.routes import KUBELETS_LOGINS, ROOTS_LOGINS
from pullprobe_role.turns import Module, Turns


class ActionModule(ActionBase):  # type: ignore[misc]  # Ansible has no type information.
    """Ansible's entry point."""

    def run(self, tmp: None = None, task_vars: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Run the checks of one job."""
        super().run(tmp, task_vars)
        settings = variables.of_task(self._task, self._templar, task_vars or {})
        args = dict(self._task.args)
        args |= inventory.secrets(settings, variables.true(args.pop("kubespray")))
        checks = [
            {**check, "files": [downloads.file_request(settings, key) for key in check["files"]]}
            if "files" in check
            else check
            for check in args["checks"]
        ]

        def module(checks: list[Json], shared_run: Json) -> dict[str, Any]:
            given = {**args, "checks": checks, "shared_run": shared_run}
            reply: dict[str, Any] = self._execute_module(
                "pullprobe_run", given, task_vars=task_vars
            )
            reply.pop("invocation", None)
            return reply

        run: Module = module
        logins = [args["mirrors"], args.get("logins")]
        if engine := next(
            (ENGINES[check["engine"]] for check in checks if "engine" in check), None
        ):
            wanted = {
                "files": engine.files,
                "keyrings": [KUBELETS_LOGINS, ROOTS_LOGINS],
                "sockets": [engine.socket, engine.cri_socket],
            }
            found = self._execute_module("pullprobe_engine", wanted, task_vars=task_vars)
            if "node" not in found:
                return {"failed": True, "msg": f"Cannot read the settings of {engine.name}."}
            args["proxy_file"] = engine.proxy_file
            run = EngineChecks(engine, found["node"], settings, module)
            logins = [settings.get(name, None) for name in engine.logins_go_by]

        # Ansible makes this directory for one run, and removes it at the end.
        directory = Path(constants.DEFAULT_LOCAL_TMP)
        hosts = sorted(settings.get("ansible_play_hosts_all"))
        ledger = Ledger(directory, settings.get("inventory_hostname"), hosts)
        result = Turns(ledger, run, logins).run(checks)
        self._remove_tmp_path(self._connection._shell.tmpdir)
        return result
