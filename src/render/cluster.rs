//! The answer of `cluster`, as text and as lines.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use super::{
    layout::{self, BOLD, MARGIN, WARNED},
    line,
};
use crate::{
    fleet::{ClusterReport, ImageGroups, NodeGroup, WarningGroup},
    model::{Verdict, text},
};

const NODES_SHOWN: usize = 12;

pub fn render(report: &ClusterReport, verbose: bool, out: &mut dyn Write) -> io::Result<()> {
    let names = |nodes: &[String]| {
        let shown = if verbose { nodes.len() } else { nodes.len().min(NODES_SHOWN) };
        let more = (shown < nodes.len()).then(|| format!("and {} more", nodes.len() - shown));
        text::list(nodes[..shown].iter().chain(&more))
    };
    for (at, image) in report.images.iter().enumerate() {
        let (mark, style) = layout::mark(report.verdict_of(image));
        let (gap, tally) = (if at == 0 { "" } else { "\n" }, tally(image, report.unanswered.len()));
        writeln!(out, "{gap}{style}{mark}{style:#} {BOLD}{}: {tally}{BOLD:#}", image.image)?;
        for NodeGroup { verdict, nodes, finding, .. } in &image.groups {
            let style = layout::mark(*verdict).1;
            match finding {
                Some(finding) => {
                    writeln!(out)?;
                    layout::field("nodes", style, &names(nodes), MARGIN, out)?;
                    let label = if *verdict == Verdict::Fail { "cause" } else { "why" };
                    layout::finding(label, style, finding, out)?;
                }
                None if verbose => {
                    writeln!(out)?;
                    layout::field(&verdict.to_string(), style, &names(nodes), MARGIN, out)?;
                }
                None => {}
            }
        }
        for WarningGroup { nodes, finding } in &image.warnings {
            writeln!(out)?;
            layout::field("nodes", WARNED, &names(nodes), MARGIN, out)?;
            layout::finding("warning", WARNED, finding, out)?;
        }
    }
    for (reason, nodes) in report.unanswered_by_reason() {
        writeln!(out, "\n{WARNED}?{WARNED:#} {BOLD}{} did not answer{BOLD:#}", nodes.len())?;
        layout::field("nodes", WARNED, &names(&nodes), MARGIN, out)?;
        layout::field("why", WARNED, reason, MARGIN, out)?;
    }
    Ok(())
}

/// Such as `47 pass; 3 fail at dns; 1 did not answer`.
fn tally(image: &ImageGroups, unanswered: usize) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for group in &image.groups {
        let stage = group.finding.as_ref().filter(|_| group.verdict == Verdict::Fail);
        *counts.entry((group.verdict, stage.map(|it| it.stage))).or_default() += group.nodes.len();
    }
    let part = |((verdict, stage), count)| match stage {
        Some(stage) => format!("{count} {verdict} at {stage}"),
        None => format!("{count} {verdict}"),
    };
    let unanswered = (unanswered > 0).then(|| format!("{unanswered} did not answer"));
    counts.into_iter().map(part).chain(unanswered).collect::<Vec<_>>().join("; ")
}

/// One line for each group: `STAGE IMAGE CAUSE HOST COUNT NODE,NODE…`.
pub fn render_lines(report: &ClusterReport, out: &mut dyn Write) -> io::Result<()> {
    for ImageGroups { image, groups, .. } in &report.images {
        for NodeGroup { verdict, nodes, finding, .. } in groups {
            let start = line::first_columns(*verdict, image, finding.as_ref());
            writeln!(out, "{start} {} {}", nodes.len(), nodes.join(","))?;
        }
    }
    report.unanswered_by_reason().iter().try_for_each(|(reason, nodes)| {
        writeln!(out, "unanswered - - - {} {} {reason}", nodes.len(), nodes.join(","))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Cause, Finding, Host, Node, Report, samples};

    #[test]
    fn nodes_are_grouped_by_cause() {
        let answer = |n: usize| {
            let finding = Finding {
                host: Some(Host::new("quay.io", None)),
                summary: format!("As seen on node {n}."),
                fix: "Fix it.".into(),
                ..samples::finding(if n < 14 { Cause::Nxdomain } else { Cause::Expired })
            };
            let mut result = samples::result((n < 15).then_some(finding));
            result.warnings.truncate((n == 16).into());
            let report = Report::new(Node::default(), vec![result]);
            (format!("n{n:02}"), (n < 17).then_some(report).ok_or("no agent pod is on the node"))
        };
        let report =
            ClusterReport::new(vec!["quay.io/app:1".into()], (0..19).map(answer).collect());
        let mut out = Vec::new();
        render(&report, false, &mut out).unwrap();
        writeln!(out).unwrap();
        render_lines(&report, &mut out).unwrap();
        insta::assert_snapshot!(anstream::adapter::strip_str(&String::from_utf8(out).unwrap()));
    }
}
