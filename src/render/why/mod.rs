//! The answer of `why`: a row for each mistake, a block for each, and then the other pods.

mod block;
mod script;
mod table;
#[cfg(test)]
mod tests;
mod words;

use std::io::{self, Write};

pub use script::render as render_script;

use self::words::{Names, by_workload, pod_count, state};
use super::{
    layout::{self, BOLD, DIM, MARGIN, WARNED},
    line,
};
use crate::{
    diagnose,
    fleet::{
        group_by,
        why::{Block, Entry, WhyReport},
    },
    model::{Cause, text},
};

/// Groups of pods that wait for something else, without `-v`.
const OTHERS_SHOWN: usize = 5;

pub fn render(report: &WhyReport, verbose: bool, out: &mut dyn Write) -> io::Result<()> {
    let subject = &report.subject;
    if let Some(why) = &report.namespace_unseen {
        let (mark, style) = layout::mark(report.verdict());
        writeln!(
            out,
            "{style}{mark}{style:#} {BOLD}{subject} has no pods, or does not exist.{BOLD:#}"
        )?;
        return layout::field("why", style, why, MARGIN, out);
    }
    let blocks = report.blocks();
    let names = Names::of(report);
    match &blocks[..] {
        [] => {
            let state = match (report.pods_checked, report.other_pods.len()) {
                (0, _) => "It has no pods.".into(),
                (all, 0) => {
                    format!("Of {}, none is waiting for anything.", text::count(all, "pod"))
                }
                (_, others) => format!("{} held up by something else:", pods_are(others)),
            };
            let headline = format!("{BOLD}{subject} has no pull problem.{BOLD:#}");
            let (mark, style) = layout::mark(report.verdict());
            writeln!(out, "{style}{mark}{style:#} {headline} {state}")?;
        }
        [only] => block::in_full(only, names, verbose, out)?,
        _ => several(report, &blocks, names, verbose, out)?,
    }
    not_seen(&blocks, verbose, out)?;
    if let Some(unlisted) = &report.gone_pods_unseen {
        let note = format!("Jobs, hooks and CronJobs that have no pod: {}", unlisted.reason);
        layout::field("unchecked", WARNED, &note, MARGIN, out)?;
    }
    if !blocks.is_empty() && !report.other_pods.is_empty() {
        let others = pods_are(report.other_pods.len());
        writeln!(out, "\n{BOLD}{others} held up by something other than a pull:{BOLD:#}")?;
    }
    other_pods(report, verbose, out)
}

fn pods_are(count: usize) -> String {
    format!("{} {}", text::count(count, "pod"), if count == 1 { "is" } else { "are" })
}

fn several(
    report: &WhyReport,
    blocks: &[Block<'_>],
    names: Names,
    verbose: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let all = blocks.concat();
    let by_verdict = group_by(all.iter().copied(), |entry| entry.result.verdict);
    let part = |entries: &Vec<Entry<'_>>| {
        let workloads = text::count(by_workload(entries).len(), "workload");
        let pods = match pod_count(entries) {
            0 => String::new(),
            count => format!(" ({})", text::count(count, "pod")),
        };
        format!("{workloads}{pods} {}", state(entries))
    };
    let headline = format!("{}: {}.", report.subject, text::list(by_verdict.iter().map(part)));
    let (mark, style) = layout::mark(report.verdict());
    for (at, line) in layout::wrap(&headline, layout::width() - 2).iter().enumerate() {
        let mark = if at == 0 { mark } else { ' ' };
        writeln!(out, "{style}{mark}{style:#} {BOLD}{line}{BOLD:#}")?;
    }
    let workloads = by_workload(&all);
    let is_scripted = |entry: &Entry<'_>| entry.cure.is_some_and(diagnose::cure::is_scripted);
    let scripted = workloads.iter().filter(|entries| entries.iter().any(is_scripted)).count();
    if scripted > 0 {
        let share = if scripted == workloads.len() { "all".into() } else { scripted.to_string() };
        writeln!(out, "  The fix for {share} of them: {BOLD}{}{BOLD:#}", report.script_command)?;
    }
    writeln!(out)?;
    let shown = table::render(blocks, names, verbose, out)?;
    for (at, block) in blocks[..shown].iter().enumerate() {
        writeln!(out)?;
        if verbose {
            block::in_full(block, names, verbose, out)?;
        } else {
            block::in_short(block, at + 1, names, out)?;
        }
    }
    Ok(())
}

/// It is said once, however many pods and nodes it holds for.
fn not_seen(blocks: &[Block<'_>], verbose: bool, out: &mut dyn Write) -> io::Result<()> {
    let is_told = blocks.iter().any(|block| block[0].finding.cause == Cause::NotSeenFromNode);
    let warnings = blocks.iter().flatten().flat_map(|entry| &entry.result.warnings);
    let unseen = warnings.filter(|warning| warning.cause == Cause::NotSeenFromNode);
    let reasons = group_by(unseen, |&warning| &warning.subject);
    let most = if verbose { usize::MAX } else { usize::from(!is_told) };
    for warning in reasons.iter().take(most).map(|same| same[0]) {
        writeln!(out)?;
        if verbose {
            layout::finding("note", WARNED, warning, out)?;
        } else {
            for line in layout::wrap(&warning.summary, layout::width()) {
                writeln!(out, "{DIM}{line}{DIM:#}")?;
            }
        }
    }
    Ok(())
}

fn other_pods(report: &WhyReport, verbose: bool, out: &mut dyn Write) -> io::Result<()> {
    let groups = group_by(&report.other_pods, |pod| (&pod.workload, pod.waiting.first()));
    let is_all = verbose || report.pods.is_empty();
    let (shown, hidden) =
        groups.split_at(groups.len().min(if is_all { usize::MAX } else { OTHERS_SHOWN }));
    for pods in shown {
        let heading = format!("{} ({})", pods[0].workload, text::count(pods.len(), "pod"));
        let lines = [std::slice::from_ref(&heading), &pods[0].waiting].concat();
        layout::field("waiting", WARNED, &lines.join("\n"), MARGIN, out)?;
    }
    match hidden.iter().map(Vec::len).sum() {
        0 => Ok(()),
        more => layout::field("with -v", DIM, &text::count(more, "more pod"), MARGIN, out),
    }
}

/// `STAGE IMAGE CAUSE HOST POD NODE SUMMARY`.
pub fn render_lines(report: &WhyReport, out: &mut dyn Write) -> io::Result<()> {
    for Entry { pod, result, finding, .. } in report.blocks().into_iter().flatten() {
        let start = line::first_columns(result.verdict, &result.image, result.reason());
        let node = line::or_dash(Some(&pod.node).filter(|node| !node.is_empty()));
        writeln!(out, "{start} {} {node} {}", pod.name, finding.summary)?;
    }
    report.other_pods.iter().try_for_each(|pod| {
        let node = line::or_dash(pod.node.as_ref());
        writeln!(out, "waiting - - - {} {node} {}", pod.name, pod.waiting.join("; "))
    })
}
