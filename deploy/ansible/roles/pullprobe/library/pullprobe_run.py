"""Runs pullprobe on a node, once for each view. Nodes may have a Python as old as 3.7."""

from __future__ import annotations

import base64
import hashlib
import hmac
import ipaddress
import json
import netrc
import os
import platform
import re
import socket
import tempfile
import urllib.request
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.parsing.convert_bool import boolean

DOCUMENTATION = """
module: pullprobe_run
short_description: Run pullprobe, once for each view
description:
  - Private to the pullprobe role. The task must set C(no_log), for the logins.
  - An image or file that fails is part of the answer, and does not fail the task.
options:
  binary: {description: The path of pullprobe., type: path, required: true}
  checks: {description: From the pullprobe_plan action., type: list, elements: dict, required: true}
  args: {description: Arguments for image checks., type: list, elements: str, default: []}
  hosts_dir: {description: The node's certs.d., type: path, required: true}
  proxy_file: {description: Where kubespray sets the engine's proxy., type: path, required: true}
  mirrors: {description: As containerd_registries_mirrors., type: raw}
  caller_env: {description: The environment of kubespray's own downloads., type: raw}
  daemon_env: {description: The proxy variables that the engine will get., type: raw}
  config_file: {description: The node's config.toml., type: path, required: true}
  extra_config: {description: What the inventory adds to config.toml by hand., type: raw}
  shared_run: {description: This host's part of the play's ledger. It is returned., type: raw}
  logins: {description: The logins that containerd will get. Base64 by registry., type: raw}
"""

RUNTIME_STAGES = ("runtime", "unpack", "unmount")
KEPT_FIELDS = ("image", "verdict", "failure", "warnings", "present", "hosts_needed")
PRESENT: dict[str, Any] = {
    **dict.fromkeys(KEPT_FIELDS),
    "verdict": "pass",
    "warnings": [],
    "present": True,
}
SCHEMA_VERSION = 1
SHARED_FIELDS = ("key", "share", "spent", "refused_logins")
PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY")
LOGIN_TABLE = re.compile(
    r'^[ \t]*\[.*\.configs\."(.+)"\.auth\].*\n?(?:(?![ \t]*\[).+\n?|\n)*', re.MULTILINE
)
HUB_NAMES = ("docker.io", "registry-1.docker.io")
HUB_KEY = "https://index.docker.io/v1/"
FILE_REFUSALS = 2
"""After this many on one host, a login is not sent for the other files."""


class ProbeError(Exception):
    """The probe gave no report. The text holds no secret."""


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _toml(value: object) -> str:
    # JSON's strings, booleans and arrays are TOML's too.
    return json.dumps(value, ensure_ascii=False)


def hosts_toml(registry: dict[str, Any], home: Path) -> str:
    """Render one entry of containerd_registries_mirrors, as if the file lay in `home`."""

    def located(file: str) -> str:
        return str(home / file) if file else ""

    lines = [f"server = {_toml(registry.get('server', 'https://' + registry['prefix']))}"]
    for mirror in registry["mirrors"]:
        table = f"host.{_toml(mirror['host'])}"
        lines += [f"[{table}]", f"capabilities = {_toml(_listed(mirror['capabilities']))}"]
        for flag in ("skip_verify", "override_path"):
            lines.append(f"{flag} = {_toml(boolean(mirror.get(flag), strict=False))}")
        if "ca" in mirror:
            lines.append(f"ca = {_toml([located(file) for file in _listed(mirror['ca'])])}")
        if "client" in mirror:
            pairs = [[located(file) for file in pair] for pair in mirror["client"]]
            lines.append(f"client = {_toml(pairs)}")
        if "header" in mirror:
            lines.append(f"[{table}.header]")
            for name, values in mirror["header"].items():
                lines.append(f"{_toml(name)} = {_toml([str(value) for value in _listed(values)])}")
    return "\n".join(lines) + "\n"


def _says(file: Path, text: str) -> bool:
    """Say whether a hosts.toml holds `text`, apart from its layout."""

    def bare(toml: str) -> str:
        return re.sub(r'[\s"]', "", toml)

    try:
        return bare(file.read_text(encoding="utf-8", errors="replace")) == bare(text)
    except OSError:
        return False


def stage_hosts_dir(staged: Path, real: Path, mirrors: list[dict[str, Any]]) -> list[str]:
    """Make `staged` what `real` will be once kubespray has written the inventory's mirrors.

    Returns the prefixes whose file will change.
    """
    staged.mkdir()
    changes = {}
    for number, registry in enumerate(mirrors, 1):
        entry = f"Entry {number} of containerd_registries_mirrors"
        try:
            prefix = registry["prefix"]
            text = hosts_toml(registry, real / prefix)
        except KeyError as missing:
            raise ProbeError(f"{entry} lacks {missing}.") from None
        except (TypeError, AttributeError):
            raise ProbeError(f"{entry} does not have the shape that kubespray expects.") from None
        if Path(prefix).is_absolute() or ".." in Path(prefix).parts:
            raise ProbeError(f"{entry} has a prefix that is no registry's name.")
        (staged / prefix).mkdir(parents=True, exist_ok=True)
        (staged / prefix / "hosts.toml").write_text(text, encoding="utf-8")
        changes[prefix] = not _says(real / prefix / "hosts.toml", hosts_toml(registry, Path()))
    for existing in real.glob("*"):
        if not (staged / existing.name).exists():
            (staged / existing.name).symlink_to(existing)
    return [prefix for prefix, changed in changes.items() if changed]


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""


def new_logins(config: str, logins: dict[str, str]) -> list[str]:
    """Name the registries whose login is not yet in containerd's config."""
    pairs = re.findall(r'password = "(.*)"\s+username = "(.*)"', config)
    present = [base64.b64encode(f"{user}:{word}".encode()).decode() for word, user in pairs]
    present += re.findall(r'auth = "(.*)"', config)
    return [name for name, login in logins.items() if name not in config or login not in present]


def without_lost_logins(config: str, kept: list[str]) -> tuple[str, list[str]]:
    """Return containerd's config with only the logins for `kept`, and the other registries."""
    lost = [name for name in LOGIN_TABLE.findall(config) if name not in kept]
    return LOGIN_TABLE.sub(lambda table: "" if table[1] in lost else table[0], config), lost


def _proxy_variables(drop_ins: dict[str, str]) -> dict[str, str]:
    """Read a daemon's proxy variables from drop-ins, by file name, as systemd and Go do."""
    env: dict[str, str] = {}
    for _, text in sorted(drop_ins.items()):
        for line in re.findall(r"^\s*Environment\s*=(.*)", text, re.MULTILINE):
            if not line.strip():
                env.clear()
            for word in map("".join, re.findall(r"""\"([^"]*)"|'([^']*)'|(\S+)""", line)):
                # systemd takes a single `%` for a specifier, and drops the assignment.
                if "%" not in word.replace("%%", ""):
                    name, _, value = word.replace("%%", "%").partition("=")
                    env[name] = value
    return {name: env.get(name) or env.get(name.lower(), "") for name in PROXY_VARIABLES}


def proxy_with(file: Path, env: dict[str, str]) -> dict[str, str]:
    """Return a daemon's proxy variables once kubespray has written `env` to its drop-in `file`."""
    drop_ins = {each.name: _text(each) for each in file.parent.glob("*.conf")}
    if env:
        drop_ins[file.name] = "Environment=" + " ".join(f'"{k}={v}"' for k, v in env.items())
    return _proxy_variables(drop_ins)


def proxy_changes(file: Path, env: dict[str, str]) -> dict[str, str]:
    """Return those of them that change."""
    present = proxy_with(file, {})
    return {name: value for name, value in proxy_with(file, env).items() if value != present[name]}


def _both_cases(env: dict[str, str]) -> dict[str, str]:
    return {**env, **{name.lower(): value for name, value in env.items()}}


def source_toml(source: dict[str, Any], plain: bool, verify: bool) -> str:
    """Render a hosts.toml that asks one host, with the files that CRI-O or Docker has for it."""
    host = "registry-1.docker.io" if source["host"] == "docker.io" else source["host"]
    lines = [f"server = {_toml(('http://' if plain else 'https://') + host)}"]
    if not plain:
        directories = (Path(tree, source["host"]) for tree in source["certs_dirs"])
        found = next((each for each in directories if os.access(each, os.F_OK)), None)
        files = sorted(found.glob("*")) if found else []
        roots = [str(file) for file in files if file.suffix == ".crt"]
        # Half a pair names a file that is missing, and so fails here as it does there.
        stems = sorted({str(f.with_suffix("")) for f in files if f.suffix in (".cert", ".key")})
        pairs = [[f"{stem}.cert", f"{stem}.key"] for stem in stems]
        settings = {"skip_verify": not verify, "ca": roots, "client": pairs}
        lines += [f"{name} = {_toml(value)}" for name, value in settings.items() if value]
    return "\n".join([*lines, "[host]", ""])


def is_insecure(source: dict[str, Any]) -> bool:
    """Say whether the engine takes a host unverified, for its name or for its address."""
    if source["insecure"] or not source["networks"]:
        return bool(source["insecure"])
    try:
        found = socket.getaddrinfo(urlsplit(f"//{source['resolves']}").hostname, None)
        addresses = [ipaddress.ip_address(each[4][0]) for each in found]
    except (OSError, ValueError):
        return False
    networks = [ipaddress.ip_network(each, strict=False) for each in source["networks"]]
    return any(address in network for address in addresses for network in networks)


def file_logins(url: str, env: dict[str, str], key: str) -> dict[str, str]:
    """Return a hash of each login that a download sends, by the cause that its refusal has."""
    scheme, _, rest = url.partition("://")
    server = rest.partition("/")[0]
    proxy = env.get(f"{scheme}_proxy", env.get(f"{scheme.upper()}_PROXY", ""))
    exempt = {"no": env.get("no_proxy", env.get("NO_PROXY", ""))}
    # `get_url` decides with this function, which the type stubs lack.
    bypasses = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
    if bypasses(server.rpartition("@")[2], exempt):
        proxy = ""
    return {
        cause: hmac.new(key.encode(), address.encode(), "sha256").hexdigest()
        for cause, address in (("auth.bad_credentials", server), ("connect.proxy_auth", proxy))
        if "@" in address
    }


def with_netrc(file: dict[str, Any]) -> dict[str, Any]:
    """Add the login from .netrc, which `get_url` sends unasked if the URL has none."""
    try:
        parts = urlsplit(file["url"])
        logins = netrc.netrc(os.environ.get("NETRC"))
        user, _, password = logins.authenticators(parts.hostname or "") or ("", "", "")
    except (OSError, ValueError, netrc.NetrcParseError):
        return file
    if "@" in parts.netloc or not (user and password):
        return file
    netloc = f"{quote(user, safe='')}:{quote(password, safe='')}@{parts.netloc}"
    return {**file, "url": parts._replace(netloc=netloc).geturl(), "send_login": True}


def _progress(result: dict[str, Any]) -> dict[str, bool]:
    stages = {stage["stage"]: stage["status"] for stage in result.get("stages") or ()}
    return {"has_manifest": stages.get("manifest") == "pass"}


def _reason_stage(result: dict[str, Any]) -> str | None:
    if result["verdict"] == "pass":
        return None
    reason: dict[str, str] = result["failure"] or next(iter(result["warnings"]), {})
    return reason.get("stage")


class Probe:
    """The binary and the settings that all checks share."""

    def __init__(self, module: AnsibleModule, scratch: Path) -> None:
        """`scratch` is an empty directory that only this user can read."""
        self.module = module
        self.params = module.params
        self.scratch = scratch
        self.shared_run: dict[str, Any] = module.params["shared_run"]
        self.hosts_dir = Path(module.params["hosts_dir"])
        self.staged = scratch / "certs.d"
        self.no_daemon = ["--socket", str(scratch / "none.sock")]

    def _results(
        self, args: list[str], env: dict[str, str], lines: str | None = None
    ) -> list[dict[str, Any]]:
        binary = self.params["binary"]
        try:
            code, output, errors = self.module.run_command(
                [binary, *args],
                data=lines,
                environ_update=env,
                expand_user_and_vars=False,
                handle_exceptions=False,
            )
        except OSError as error:
            raise ProbeError(f"Cannot run {binary}: {error.strerror}.") from None
        try:
            # A fix should name the file that will exist, not its stand-in.
            output = output.replace(str(self.scratch / "config.toml"), self.params["config_file"])
            output = output.replace(str(self.scratch / "config.json"), "the engine's auth file")
            report = json.loads(output.replace(str(self.staged), str(self.hosts_dir)))
            version, results = report["schema_version"], report["results"]
        except (ValueError, KeyError, TypeError):
            said = " ".join(errors.split())[:500]
            raise ProbeError(f"{binary} ended with code {code} and no report. {said}") from None
        if version != SCHEMA_VERSION:
            raise ProbeError(f"{binary} writes reports of version {version}: update the role.")
        if "shared_run" in report:
            refused = {*self.shared_run["refused_logins"], *report["shared_run"]["refused_logins"]}
            self.shared_run.update(
                spent=report["shared_run"]["spent"], refused_logins=list(refused)
            )
        return [
            {**{field: result.get(field) for field in KEPT_FIELDS}, **_progress(result)}
            for result in results
        ]

    def _private_file(self, name: str, text: str) -> str:
        file = self.scratch / name
        file.touch(0o600)
        file.write_text(text, encoding="utf-8")
        return str(file)

    def _pull(
        self, images: list[str], args: list[str], env: dict[str, str]
    ) -> list[dict[str, Any]]:
        shared = {name: self.shared_run[name] for name in SHARED_FIELDS}
        args = [*args, "--shared-run", self._private_file("shared-run.json", json.dumps(shared))]
        command = ["check", "--output", "json", *self.params["args"], *args, "--", *images]
        return self._results(command, env)

    def _caller_env(self, check: dict[str, Any]) -> dict[str, str]:
        return {
            name: str(value)
            for name, value in (self.params["caller_env"] or {}).items()
            if name not in check.get("unset", ())
        }

    def _auth_file(self) -> list[str]:
        if not self.params["logins"]:
            return []
        auths = {registry: {"auth": login} for registry, login in self.params["logins"].items()}
        return ["--auth-file", self._private_file("logins.json", json.dumps({"auths": auths}))]

    def _kubelets(
        self, check: dict[str, Any], args: list[str], changes: list[str]
    ) -> dict[str, Any]:
        """Replace only what differs, because a what-if cannot ask containerd to confirm."""
        if not check.get("rewritten"):
            return {"results": self._pull(check["images"], args, {})}
        params, config = self.params, _text(Path(self.params["config_file"]))
        logins = params["logins"] or {}
        new = new_logins(config, logins)
        if new:
            args = args + self._auth_file()
            changes = changes + [f"the login for {name}" for name in new]
        kept = [*logins, *LOGIN_TABLE.findall(params["extra_config"] or "")]
        coming, lost = without_lost_logins(config, kept)
        if lost:
            args = [*args, "--containerd-config", self._private_file("config.toml", coming)]
            changes = changes + [f"no login for {name}" for name in lost]
        return self._with_coming_proxy(check, args, changes)

    def _with_coming_proxy(
        self, check: dict[str, Any], args: list[str], changes: list[str]
    ) -> dict[str, Any]:
        proxy = proxy_changes(Path(self.params["proxy_file"]), self._coming_env(check))
        if proxy:
            # By way of the environment, so that no login is on a command line.
            args = [*args, "--proxy-env", ",".join(proxy)]
            changes = [*changes, "the proxy"]
        results = self._pull(check["images"], args, _both_cases(proxy))
        return {"results": results, "rewritten": changes}

    def _coming_env(self, check: dict[str, Any]) -> dict[str, str]:
        return (self.params["daemon_env"] or {}) if check.get("rewritten") else {}

    def engine(self, check: dict[str, Any]) -> dict[str, Any]:
        """Check pulls by CRI-O or Docker Engine, with the proxy that will be in force."""
        given = any(arg.startswith("--socket") for arg in self.params["args"])
        named = [] if given else ["--socket", check["socket"]]
        return self._with_coming_proxy(check, check["args"] + named, [])

    def source(self, check: dict[str, Any]) -> dict[str, Any]:
        """Ask one host with the probe's own client, as CRI-O or Docker Engine would."""
        source = check["source"]
        env = _both_cases(proxy_with(Path(self.params["proxy_file"]), self._coming_env(check)))
        if not source["roots_logins"]:
            key = HUB_KEY if source["host"] in HUB_NAMES else source["host"]
            auths = {key: {"auth": source["login"]}} if source["login"] else {}
            self._private_file("config.json", json.dumps({"auths": auths}))
            env["DOCKER_CONFIG"] = str(self.scratch)
        directory = self.scratch / "sources" / source["host"]
        directory.mkdir(parents=True)
        args = [*check["args"], "--view", "caller", "--hosts-dir", str(directory.parent)]

        def ask(images: list[str], plain: bool, verify: bool) -> list[dict[str, Any]]:
            text = source_toml(source, plain, verify)
            (directory / "hosts.toml").write_text(text, encoding="utf-8")
            return self._pull(images, args + self.no_daemon, env)

        insecure = is_insecure(source)
        results = {r["image"]: r for r in ask(check["images"], source["plain"], not insecure)}
        unreached = [
            image
            for image, result in results.items()
            if _reason_stage(result) in ("connect", "tls") and not result["has_manifest"]
        ]
        if insecure and unreached and not source["plain"]:
            results.update((r["image"], r) for r in ask(unreached, True, False))
        return {"results": list(results.values())}

    def run(self, check: dict[str, Any]) -> dict[str, Any]:
        """Run a check of any kind."""
        if "source" in check:
            return self.source(check)
        if "socket" in check:
            return self.engine(check)
        return self.files(check) if check["view"] == "files" else self.images(check)

    def images(self, check: dict[str, Any]) -> dict[str, Any]:
        """Check pulls, with the settings that will be in force."""
        view, images, args = check["view"], check["images"], check["args"]
        mirrors = self.params["mirrors"] or []
        rewritten = check.get("rewritten")
        changed = stage_hosts_dir(self.staged, self.hosts_dir, mirrors) if rewritten else []
        changes = [f"hosts.toml for {prefix}" for prefix in changed]
        hosts_dir = ["--hosts-dir", str(self.staged if changed else self.hosts_dir)]

        if view == "daemon":
            return self._kubelets(check, args + (hosts_dir if changed else []), changes)

        env = self._caller_env(check)
        args = [*args, "--view", "caller", *hosts_dir]
        args += self._auth_file() if check.get("kubelet") else []
        results = self._pull(images, args + (self.no_daemon if view == "controller" else []), env)
        # A containerd that is already here knows which images are present. In the network check
        # its faults do not count, because kubespray is about to replace it.
        blocked = [r["image"] for r in results if _reason_stage(r) in RUNTIME_STAGES]
        if view == "network" and blocked:
            again = self._pull(blocked, args + self.no_daemon, env)
            results = list({result["image"]: result for result in results + again}.values())
        return {"results": results, "rewritten": changes}

    def _has(self, file: dict[str, Any]) -> bool:
        """Say whether `get_url` would keep the file that is there, and send no request."""
        algorithm, _, wanted = str(file["checksum"]).partition(":")
        if not (wanted and Path(file["dest"]).is_file() and os.access(file["dest"], os.R_OK)):
            return False
        try:
            digest = hashlib.new(algorithm)
        except ValueError:
            return False
        with Path(file["dest"]).open("rb") as content:
            for block in iter(lambda: content.read(1 << 20), b""):
                digest.update(block)
        return digest.hexdigest() == re.sub(r"\W", "", wanted).lower()

    def _urls(self, files: list[dict[str, Any]], env: dict[str, str]) -> list[dict[str, Any]]:
        """Ask for files. URLs may hold logins, so they go on standard input."""
        results = []
        by_flags: dict[tuple[str, ...], dict[str, str]] = {}
        for file in files:
            flags = ["--timeout", f"{file['timeout']}s"]
            flags += [] if file["verify"] else ["--no-verify"]
            flags += ["--send-login"] if file["send_login"] else []
            by_flags.setdefault(tuple(flags), {})[file["url"].strip()] = file["name"]
        for shared, names in by_flags.items():
            command = ["url", "--output", "json", "-f", "-", *shared]
            found = self._results(command, env, "\n".join(names))
            if len(found) != len(names):
                raise ProbeError("The URL of a download is empty, or has a line break in it.")
            results += [{**result, "image": name} for result, name in zip(found, names.values())]
        return results

    def _downloads(self, files: list[dict[str, Any]], env: dict[str, str]) -> list[dict[str, Any]]:
        """Ask for one file at a time with each login, until it is taken or has been refused."""
        refusals = self.shared_run["file_refusals"]
        key = self.shared_run["key"]
        sent = [file_logins(file["url"], {**os.environ, **env}, key) for file in files]
        uses = Counter(login for logins in sent for login in logins.values())
        counts: Counter[str] = Counter()
        # Logins that got no refusal. A server that is out of reach refuses nothing either.
        harmless: set[str] = set()
        results, together = [], []
        for file, logins in zip(files, sent):
            refused = [refusals[login] for login in logins.values() if login in refusals]
            if refused:
                results.append({**refused[0], "image": file["name"]})
            elif harmless.issuperset(logins.values()):
                together.append(file)
            else:
                [result] = self._urls([file], env)
                results.append(result)
                login = logins.get((result["failure"] or {}).get("cause", ""))
                if login is None:
                    harmless.update(logins.values())
                    continue
                counts[login] += 1
                if counts[login] == min(FILE_REFUSALS, uses[login]):
                    refusals[login] = result
        return results + self._urls(together, env)

    def files(self, check: dict[str, Any]) -> dict[str, Any]:
        """Check what `get_url` would fetch."""
        results, foreign, wanted = [], [], []
        for file in map(with_netrc, check["files"]):
            if self._has(file):
                results.append({**PRESENT, "image": file["name"]})
            elif re.match(r"(file|ftp):", file["url"]):
                foreign.append(file["name"])
            else:
                wanted.append(file)
        results += self._downloads(wanted, self._caller_env(check))
        skipped = f"pullprobe checks only HTTP and HTTPS, and not {', '.join(foreign)}."
        return {"results": results, **({"skipped": skipped} if foreign else {})}


def main() -> None:
    """Ansible's entry point."""
    module = AnsibleModule(
        argument_spec={
            "binary": {"type": "path", "required": True},
            "checks": {"type": "list", "elements": "dict", "required": True},
            "args": {"type": "list", "elements": "str", "default": []},
            "hosts_dir": {"type": "path", "required": True},
            "proxy_file": {"type": "path", "required": True},
            "config_file": {"type": "path", "required": True},
            # Raw, because Ansible's type errors quote the value.
            "mirrors": {"type": "raw"},
            "caller_env": {"type": "raw"},
            "daemon_env": {"type": "raw"},
            "logins": {"type": "raw"},
            "extra_config": {"type": "raw"},
            "shared_run": {"type": "raw"},
        },
        supports_check_mode=True,
    )
    answers: list[dict[str, Any]] = []
    for check in module.params["checks"]:
        if platform.system() != "Linux":
            answers.append({"skipped": f"pullprobe does not run on {platform.system()}."})
            continue
        with tempfile.TemporaryDirectory(dir=module.tmpdir) as scratch:
            try:
                answer = Probe(module, Path(scratch)).run(check)
                answers.append({**answer, "view": check["view"], "later": "later" in check})
            except ProbeError as error:
                answers.append({"error": str(error)})
    module.exit_json(changed=False, checks=answers, shared_run=module.params["shared_run"])


if __name__ == "__main__":
    main()
