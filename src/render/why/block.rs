//! One mistake, with its fix: in short beside others, and with the trail and evidence when alone.

use std::io::{self, Write};

use super::words::{Names, by_workload, pod_count, state};
use crate::{
    diagnose,
    fleet::{
        Problem, group_by,
        why::{Block, Entry},
    },
    model::{Cause, Finding, Verdict, text},
    render::{
        layout::{self, BOLD, DIM, MARGIN, WARNED},
        trail,
    },
};

/// Where the text of a short block starts.
const INDENT: usize = 3;
const NOTES_SHOWN: usize = 6;

pub(super) fn in_short(
    block: &Block<'_>,
    number: usize,
    names: Names,
    out: &mut dyn Write,
) -> io::Result<()> {
    let Entry { pod, result, finding, .. } = block[0];
    let (_, style) = layout::mark(result.verdict);
    let place = if pod.node.is_empty() { String::new() } else { format!(" on {}", pod.node) };
    let heading =
        format!("{}{place} · {} · {}", names.workload(&block[0]), result.image, finding.cause);
    for (at, line) in layout::wrap(&heading, layout::width() - INDENT).iter().enumerate() {
        let number = if at == 0 { number.to_string() } else { String::new() };
        writeln!(out, "{style}{number:<2}{style:#} {BOLD}{line}{BOLD:#}")?;
    }
    // Where the mistake is known, the other secrets of the pod are beside the point.
    let notes = warnings(block, false).into_iter().filter(|_| finding.mistake.is_none());
    let notes = notes.take(1).map(|warning| warning.summary.clone());
    let paragraphs =
        [finding.summary.clone()].into_iter().chain(notes).chain([finding.fix.clone()]);
    let paragraphs: Vec<_> = paragraphs.chain(likewise(block)).collect();
    layout::field("", DIM, &paragraphs.join("\n"), INDENT, out)
}

/// The fix that is shown is that of the first workload.
fn likewise(block: &Block<'_>) -> Option<String> {
    let others = by_workload(block).split_off(1);
    let is_scripted = |entry: &Entry<'_>| entry.cure.is_some_and(diagnose::cure::is_scripted);
    let scripted = others.iter().filter(|entries| entries.iter().any(is_scripted)).count();
    (scripted > 0).then(|| {
        let more = text::count(scripted, "more workload");
        format!("kubectl pullprobe why -o script also has the commands for {more}.")
    })
}

pub(super) fn in_full(
    block: &Block<'_>,
    names: Names,
    verbose: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let Entry { result, finding, .. } = block[0];
    let (mark, style) = layout::mark(result.verdict);
    let pods = match pod_count(block) {
        0 => format!("{} with no pod", text::count(by_workload(block).len(), "workload")),
        count => text::count(count, "pod"),
    };
    let (label, failing_at) = match result.verdict {
        Verdict::Fail => ("cause", format!(", failing at {}", finding.stage)),
        Verdict::Incomplete => ("why", String::new()),
        Verdict::Pass => ("fixed", String::new()),
    };
    let state = state(block);
    writeln!(out, "{style}{mark}{style:#} {BOLD}{pods} {state}{failing_at}{BOLD:#}")?;
    scope(block, names, verbose, out)?;
    layout::answer(label, style, finding, out)?;
    let most = if verbose { usize::MAX } else { NOTES_SHOWN };
    // One mistake may read differently for each workload, as with a tag that two images lack.
    let others = by_workload(block).into_iter().map(|entries| entries[0]);
    for other in others.filter(|other| other.finding.summary != finding.summary).take(most) {
        let line = format!("{}: {}", names.workload(&other), other.finding.summary);
        layout::field("also", style, &line, MARGIN, out)?;
    }
    layout::field("likewise", BOLD, &likewise(block).unwrap_or_default(), MARGIN, out)?;
    if result.verdict == Verdict::Pass {
        return Ok(());
    }
    if !result.trail.is_empty() {
        writeln!(out)?;
        if result.warnings.iter().any(|warning| warning.cause == Cause::NotSeenFromNode) {
            writeln!(out, "  {DIM}from this machine:{DIM:#}")?;
        }
        trail::render(result, verbose, out)?;
    }
    if layout::has_grounds(finding) {
        writeln!(out)?;
        layout::grounds(finding, out)?;
    }
    let mut notes = warnings(block, verbose).into_iter().take(most);
    notes.try_for_each(|warning| layout::finding("note", WARNED, warning, out))
}

/// The workloads, images and nodes that have the mistake.
fn scope(block: &Block<'_>, names: Names, verbose: bool, out: &mut dyn Write) -> io::Result<()> {
    let shorten = |names| layout::some_of(names, verbose);
    let workloads = by_workload(block).into_iter().map(|entries| match pod_count(&entries) {
        0 | 1 => names.workload(&entries[0]),
        count => format!("{} ({count} pods)", names.workload(&entries[0])),
    });
    layout::field("workloads", BOLD, &shorten(workloads.collect()), MARGIN, out)?;
    let images = group_by(block.iter().map(|entry| &entry.result.image), |&image| image);
    let images = images.iter().map(|same| same[0].clone()).collect();
    layout::field("images", BOLD, &shorten(images), MARGIN, out)?;
    let placed = block.iter().map(|entry| entry.pod).filter(|pod| !pod.node.is_empty());
    let nodes = group_by(placed, |&pod| &pod.node);
    let probed = nodes.iter().filter(|pods| pods[0].seen_from_node).count();
    let is_sample = (1..nodes.len()).contains(&probed);
    let coverage = is_sample.then(|| format!(" ({probed} of {} probed)", nodes.len()));
    let nodes = shorten(nodes.iter().map(|pods| pods[0].node.clone()).collect());
    layout::field("nodes", BOLD, &(nodes + &coverage.unwrap_or_default()), MARGIN, out)
}

/// Those that bear on the answer, each once.
fn warnings<'a>(block: &Block<'a>, verbose: bool) -> Vec<&'a Finding> {
    let mut shown = Vec::new();
    for &Entry { result, finding, .. } in block {
        let matters = |warning: &&Finding| match warning.cause {
            Cause::OtherNode | Cause::NotSeenFromNode => false,
            _ if verbose => true,
            Cause::CredentialsUnusable => {
                finding.mistake.is_none() || warning.subject != finding.subject
            }
            _ => result.verdict == Verdict::Incomplete,
        };
        let skipped = usize::from(result.verdict != Verdict::Fail);
        shown.extend(result.warnings.iter().skip(skipped).filter(matters));
    }
    group_by(shown, |&warning| Problem::of(warning)).into_iter().map(|same| same[0]).collect()
}
