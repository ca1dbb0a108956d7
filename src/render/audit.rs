//! The answer of `audit`: a block for each cause, with the workloads that it would stop.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use super::{
    layout::{self, BOLD, MARGIN, WARNED},
    line,
};
use crate::{
    fleet::{
        Problem,
        audit::{AuditReport, AuditedImage},
        group_by,
    },
    model::{Finding, Verdict, text},
};

pub fn render(report: &AuditReport, verbose: bool, out: &mut dyn Write) -> io::Result<()> {
    let (mark, style) = layout::mark(report.verdict());
    writeln!(out, "{style}{mark}{style:#} {BOLD}{}{BOLD:#}", headline(report))?;
    let reasons = report.images.iter().filter_map(|image| Some((image, image.reason()?)));
    for block in group_by(reasons, |&(image, reason)| (image.verdict, Problem::of(reason))) {
        render_block(&block, block[0].0.verdict, verbose, out)?;
    }
    let warnings = report.images.iter().flat_map(|image| {
        let skipped = usize::from(image.verdict == Verdict::Incomplete);
        image.warnings.iter().skip(skipped).map(move |warning| (image, warning))
    });
    for block in group_by(warnings, |&(_, warning)| Problem::of(warning)) {
        render_block(&block, Verdict::Pass, verbose, out)?;
    }
    writeln!(out)?;
    for gaps in group_by(&report.not_checked, |gap| &gap.reason) {
        let what = layout::some_of(gaps.iter().map(|gap| gap.what.clone()).collect(), verbose);
        layout::field("left out", WARNED, &format!("{what}: {}", gaps[0].reason), MARGIN, out)?;
    }
    let kinds = report.node_kinds.iter().map(|kind| {
        let nodes = text::count(kind.nodes, "node");
        format!("{}, for {nodes} ({}, {})", kind.node, kind.platform, kind.runtime)
    });
    layout::field("probed on", BOLD, &kinds.collect::<Vec<_>>().join("\n"), MARGIN, out)?;
    layout::field("hosts", BOLD, &text::list(&report.hosts_needed), MARGIN, out)
}

fn headline(report: &AuditReport) -> String {
    let count = |wanted: fn(&AuditedImage) -> bool| {
        report
            .images
            .iter()
            .filter(|it| wanted(it))
            .map(|it| &it.image)
            .collect::<BTreeSet<_>>()
            .len()
    };
    let all = text::count(count(|_| true), "image");
    let start = match (count(|it| it.verdict == Verdict::Fail), report.verdict()) {
        (0, Verdict::Pass) if report.images.is_empty() => {
            "No image is pulled here, or is due to be".into()
        }

        (0, Verdict::Pass) => format!("A fresh node could pull all of {all}"),
        (0, _) => format!("Of {all} none fails, but not all could be checked"),
        (failed, _) => format!("A fresh node could not pull {failed} of {all}"),
    };
    match count(|it| it.verdict == Verdict::Pass && !it.warnings.is_empty()) {
        0 => format!("{start}."),
        1 => format!("{start}. 1 passes with a warning."),
        warned => format!("{start}. {warned} pass with warnings."),
    }
}

/// `Pass` stands for a warning.
fn render_block(
    block: &[(&AuditedImage, &Finding)],
    verdict: Verdict,
    verbose: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let names = |of: fn(&AuditedImage) -> Vec<String>| {
        let all: BTreeSet<_> = block.iter().flat_map(|(image, _)| of(image)).collect();
        layout::some_of(all.into_iter().collect(), verbose)
    };
    let (label, effect, style) = match verdict {
        Verdict::Fail => ("cause", "stops", layout::mark(verdict).1),
        Verdict::Incomplete => ("unsure", "affects", WARNED),
        Verdict::Pass => ("warning", "affects", WARNED),
    };
    writeln!(out)?;
    layout::field("images", style, &names(|it| vec![it.image.clone()]), MARGIN, out)?;
    layout::field(effect, BOLD, &names(|it| it.wanted_by.iter().cloned().collect()), MARGIN, out)?;
    if verdict != Verdict::Pass {
        layout::field("nodes", BOLD, &names(|it| it.nodes.iter().cloned().collect()), MARGIN, out)?;
        let secrets = names(|image| image.refused_secrets.iter().cloned().collect());
        if !secrets.is_empty() {
            layout::field("refused", BOLD, &secrets, MARGIN, out)?;
        }
    }
    layout::finding(label, style, block[0].1, out)
}

/// `STAGE IMAGE CAUSE HOST WORKLOAD,WORKLOAD…`. A pass has the cause of its first warning.
pub fn render_lines(report: &AuditReport, out: &mut dyn Write) -> io::Result<()> {
    report.images.iter().try_for_each(|image| {
        let finding = image.reason().or(image.warnings.first());
        let start = line::first_columns(image.verdict, &image.image, finding);
        let wanted_by: Vec<_> = image.wanted_by.iter().map(|it| it.replace(' ', "-")).collect();
        writeln!(out, "{start} {}", wanted_by.join(","))
    })
}
