//! The answer of `why`: a block for each cause, and then what the other pods are waiting for.

use std::io::{self, Write};

use super::{
    layout::{self, BOLD, MARGIN, PASSED, WARNED},
    line,
};
use crate::{
    fleet::{
        Problem, group_by,
        why::{Block, PodAnswer, WhyReport},
    },
    model::{Cause, Finding, ImageResult, Verdict, text},
};

const SHOWN: usize = 6;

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
    if blocks.is_empty() {
        let state = match (report.pods_checked, report.other_pods.len()) {
            (0, _) => "It has no pods.".into(),
            (all, 0) => format!("Of {}, none is waiting for anything.", text::count(all, "pod")),
            (_, others) => format!("{} held up by something else:", pods_are(others)),
        };
        writeln!(out, "{PASSED}✓{PASSED:#} {BOLD}{subject} has no pull problem.{BOLD:#} {state}")?;
    }
    for (at, block) in blocks.iter().enumerate() {
        write!(out, "{}", if at == 0 { "" } else { "\n" })?;
        render_block(block, verbose, out)?;
    }
    if !blocks.is_empty() && !report.other_pods.is_empty() {
        let others = pods_are(report.other_pods.len());
        writeln!(out, "\n{BOLD}{others} held up by something other than a pull:{BOLD:#}")?;
    }
    let groups = group_by(&report.other_pods, |pod| (&pod.workload, pod.waiting.first()));
    for pods in groups {
        let heading = format!("{} ({})", pods[0].workload, text::count(pods.len(), "pod"));
        let lines = [std::slice::from_ref(&heading), &pods[0].waiting].concat();
        layout::field("waiting", WARNED, &lines.join("\n"), MARGIN, out)?;
    }
    Ok(())
}

fn pod_count<'a>(results: impl IntoIterator<Item = &'a (&'a PodAnswer, &'a ImageResult)>) -> usize {
    group_by(results, |(pod, _)| &pod.name).len()
}

fn pods_are(count: usize) -> String {
    format!("{} {}", text::count(count, "pod"), if count == 1 { "is" } else { "are" })
}

fn render_block(block: &Block<'_>, verbose: bool, out: &mut dyn Write) -> io::Result<()> {
    let (first, most) = (block[0].1, if verbose { usize::MAX } else { SHOWN });
    let Some(reason) = first.reason() else { return Ok(()) };
    let shorten = |names| layout::some_of(names, verbose);
    let (mark, style) = layout::mark(first.verdict);
    let pods = text::count(pod_count(block), "pod");
    let verdict = match first.verdict {
        Verdict::Fail => format!("cannot pull, failing at {}", reason.stage),
        _ => "could not be fully checked".into(),
    };
    writeln!(out, "{style}{mark}{style:#} {BOLD}{pods} {verdict}{BOLD:#}")?;

    let workloads = group_by(block, |(pod, _)| &pod.workload).into_iter();
    let workloads = workloads.map(|it| match pod_count(it.iter().copied()) {
        1 => it[0].0.workload.clone(),
        count => format!("{} ({count} pods)", it[0].0.workload),
    });
    layout::field("workloads", BOLD, &shorten(workloads.collect()), MARGIN, out)?;
    let images = group_by(block, |(_, result)| &result.image);
    let names = images.iter().map(|it| it[0].1.image.clone()).collect();
    layout::field("images", BOLD, &shorten(names), MARGIN, out)?;
    let nodes = group_by(block, |(pod, _)| &pod.node);
    let probed = nodes.iter().filter(|it| it[0].0.seen_from_node).count();
    let coverage = (probed < nodes.len()).then(|| format!(" ({probed} of {} probed)", nodes.len()));
    let names = shorten(nodes.iter().map(|it| it[0].0.node.clone()).collect());
    layout::field("nodes", BOLD, &(names + &coverage.unwrap_or_default()), MARGIN, out)?;
    layout::finding(
        if first.verdict == Verdict::Fail { "cause" } else { "why" },
        style,
        reason,
        out,
    )?;

    // One problem may read differently for each workload, as with two tags that are missing.
    let summaries =
        block.iter().filter_map(|(pod, it)| Some((&pod.workload, &it.reason()?.summary)));
    let others = group_by(summaries.filter(|it| *it.0 != block[0].0.workload), |it| it.0);
    for (workload, summary) in
        others.iter().map(|it| it[0]).filter(|it| *it.1 != reason.summary).take(most)
    {
        layout::field("also", style, &format!("{workload}: {summary}"), MARGIN, out)?;
    }
    for warning in warnings(block, verbose).into_iter().take(most) {
        layout::finding("note", WARNED, warning, out)?;
    }
    Ok(())
}

/// Those that bear on the answer, each once.
fn warnings<'a>(block: &Block<'a>, verbose: bool) -> Vec<&'a Finding> {
    let all = block.iter().flat_map(|(_, result)| {
        let skipped = usize::from(result.verdict == Verdict::Incomplete);
        result.warnings.iter().skip(skipped).map(move |it| (it, skipped > 0))
    });
    let matters = |&(warning, is_unsure): &(&Finding, bool)| match warning.cause {
        Cause::OtherNode => false,
        Cause::CredentialsUnusable | Cause::NotSeenFromNode => true,
        _ => verbose || is_unsure,
    };
    let groups = group_by(all.filter(matters).map(|it| it.0), |&warning| Problem::of(warning));
    groups.into_iter().map(|group| group[0]).collect()
}

/// `STAGE IMAGE CAUSE HOST POD NODE SUMMARY`.
pub fn render_lines(report: &WhyReport, out: &mut dyn Write) -> io::Result<()> {
    for (pod, result) in report.blocks().into_iter().flatten() {
        let start = line::first_columns(result.verdict, &result.image, result.reason());
        let summary = result.reason().map(|reason| &*reason.summary).unwrap_or_default();
        writeln!(out, "{start} {} {} {summary}", pod.name, pod.node)?;
    }
    report.other_pods.iter().try_for_each(|pod| {
        let node = line::or_dash(pod.node.as_ref());
        writeln!(out, "waiting - - - {} {node} {}", pod.name, pod.waiting.join("; "))
    })
}
