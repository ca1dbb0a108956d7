"""Writes the summary for people. Whatever a server said stays printable text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator
from itertools import groupby

from .advice import advise
from .problem import Paste, Problem, and_list
from .summary import Group, Summary, count

LEVELS = ("FAILED", "INCOMPLETE", "WARNING")
FETCHES = {
    "files": "kubespray's file downloads",
    "network": "the pull's network stages",
    "caller": "kubespray's pull (nerdctl)",
    "crictl": "kubespray's pull (crictl)",
    "docker": "kubespray's pull (docker)",
    "daemon": "kubelet's pull",
    "controller": "the controller's pull",
}
KUBESPRAYS_PULLS = frozenset(("caller", "crictl", "docker"))
WIDTH = 100
INDENT = " " * 13
MOST_NAMES = 12


def _printable(text: object) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def _joined(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _some(names: Iterable[str]) -> list[str]:
    listed = list(names)
    more = len(listed) - MOST_NAMES
    return [*listed[:MOST_NAMES], f"and {more} more"] if more > 1 else listed


def _row(label: str, paragraphs: Iterable[str], hang: str = "") -> Iterator[str]:
    """Wrap paragraphs beside a label. An indented one is a command, and must stay one line."""
    lead = f"  {label}".ljust(len(INDENT))
    for paragraph in map(_printable, paragraphs):
        lines = [paragraph]
        if not paragraph.startswith("  "):
            room = WIDTH - len(INDENT)
            lines = textwrap.wrap(
                paragraph,
                room,
                subsequent_indent=hang,
                break_long_words=False,
                break_on_hyphens=False,
            )
        for line in lines:
            yield lead + line
            lead = INDENT


def _advice(group: Group) -> Iterator[str]:
    if not (group.plan["inventory"] and group.views):
        return
    problem = Problem(
        cause=group.finding["cause"],
        host=group.finding["host"] or "",
        names=list(group.names),
        is_file="files" in group.views,
        inventory=group.plan["inventory"],
        sources=group.plan["sources"],
        before_rewrite=group.plan["upgrade"] and not KUBESPRAYS_PULLS.isdisjoint(group.views),
    )
    advice = advise(problem, inventory_works=group.rewritten and "daemon" in group.passing)
    label = "kubespray"
    for is_paste, parts in groupby(advice, lambda part: isinstance(part, Paste)):
        if is_paste:
            # From the first column, so that it can be pasted as it stands.
            lines = (line for part in parts if isinstance(part, Paste) for line in part.lines)
            yield from ("", *map(_printable, lines), "")
        else:
            yield from _row(label, [" ".join(map(str, parts))])
            label = ""


def _affects(group: Group) -> str:
    if group.later:
        return "kubelet's pull, which is needed once garbage collection has removed an image"
    affected = " and ".join(FETCHES[view] for view in group.views)
    return affected + "".join(f"; {FETCHES[view]} passes" for view in group.passing)


def _block(group: Group) -> Iterator[str]:
    finding = group.finding
    where = f" at {finding['host']}" if finding.get("host") else ""
    yield _printable(f"{group.level:<12} {finding['cause']}{where}")
    yield from _row("hosts", [", ".join(_some(group.hosts))])
    if group.level == "WARNING" and not group.later:
        yield from _row("why", [finding["summary"]])
        return
    yield from _row("files" if "files" in group.views else "images", _some(group.names))
    yield from _row("affects", [_affects(group)])
    yield from _row("why", [finding["summary"]])
    evidence = (
        f"{name.replace('_', ' ')}: {_joined(value)}"
        for name, value in finding.get("evidence", {}).items()
    )
    yield from _row("evidence", evidence, hang="  ")
    yield from _row("fix", finding.get("fix", "").split("\n"))
    yield from _advice(group)


def _checked(summary: Summary, depth: str) -> Iterator[str]:
    kinds = ((summary.images, "image", f" at {depth} depth"), (summary.files, "file", ""))
    for known, noun, how in kinds:
        if known:
            present = sum(known.values())
            yield (
                count(len(known), noun) + how + (f" ({present} already present)" if present else "")
            )
    for view, hosts in summary.views.items():
        yield f"{FETCHES[view]} on {count(len(hosts), 'host')}"


def _settings(summary: Summary) -> Iterator[str]:
    for changes, hosts in summary.rewritten.items():
        yield (
            f"{', '.join(_some(hosts))}: Checked with the inventory's settings, which kubespray "
            f"has yet to write: {', '.join(changes)}."
        )
    if summary.upgrade and summary.rewritten and not KUBESPRAYS_PULLS.isdisjoint(summary.views):
        what = "hosts.toml" if "caller" in summary.views else "settings"
        yield f"An upgrade downloads first, so kubespray's pull used the node's present {what}."


def _head(summary: Summary, depth: str) -> Iterator[str]:
    yield f"pullprobe: {summary.headline()}"
    if summary.ignored_logins:
        ignored = (
            f"containerd_registry_auth has a login for {', '.join(summary.ignored_logins)}, but "
            "kubespray does not give it to containerd 2. Use an Authorization `header` in "
            "containerd_registries_mirrors."
        )
        yield from _row("ignored", [ignored])
    if summary.ignored_proxies:
        ignored = (
            f"There is a `%` in {' and '.join(summary.ignored_proxies)}, which systemd does not "
            f"pass on to {and_list(summary.engines)}. Use a login that needs no encoding, or set "
            "the proxy in a later drop-in of your own, with each `%` doubled."
        )
        yield from _row("ignored", [ignored])
    if summary.ignored_insecure:
        ignored = (
            "CRI-O does not read crio_insecure_registries from 1.35. Use `insecure: true` in "
            "crio_registries."
        )
        yield from _row("ignored", [ignored])
    yield from _row("checked", _checked(summary, depth))
    yield from _row("settings", _settings(summary))
    for label, sentences in (("note", summary.notes), ("left out", summary.left_out)):
        yield from _row(label, (f"{', '.join(_some(h))}: {s}" for s, h in sentences.items()))
    if summary.hosts_needed:
        yield from _row("needs", [", ".join(sorted(summary.hosts_needed))])
        if not summary.hosts_needed_is_whole:
            yield from _row("", ["What failed or was already present may need more hosts."])


def _lists(summary: Summary) -> Iterator[str]:
    """Name what is lacking by its public name, which is what kubespray's scripts fetch."""
    lists = (
        (summary.missing_images, "image", "IMAGES_FROM_FILE", "manage-offline-container-images.sh"),
        (summary.missing_files, "file", "FILES_LIST", "manage-offline-files.sh"),
    )
    for names, noun, variable, script in lists:
        if names:
            what = count(len(names), noun)
            # The script for files first deletes all that it serves, so its list must stay whole.
            yield f"{'TO ADD':<12} {what}, to append to {variable} for contrib/offline/{script}"
            yield from map(_printable, sorted(names))
            yield ""


def render(summary: Summary, depth: str) -> str:
    """Write the whole summary, worst first."""
    lines = [*_head(summary, depth), ""]
    groups = sorted(summary.groups.values(), key=lambda g: (LEVELS.index(g.level), -len(g.hosts)))
    for group in groups:
        lines += _block(group)
        if lines[-1]:
            lines.append("")
    return "\n".join([*lines, *_lists(summary)]).rstrip()
