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
        audit::{AuditReport, AuditedImage, CopyReason, Fixable, ImageCopy},
        group_by,
    },
    model::{Finding, Verdict, text},
};

pub fn render(report: &AuditReport, verbose: bool, out: &mut dyn Write) -> io::Result<()> {
    let (mark, style) = layout::mark(report.verdict());
    writeln!(out, "{style}{mark}{style:#} {BOLD}{}{BOLD:#}", headline(report))?;
    let reasons = report.images.iter().filter_map(|image| Some((image, image.reason()?)));
    for block in
        group_by(reasons, |&(image, reason)| (image.verdict, Fixable::of(reason), &image.cure))
    {
        render_block(&block, block[0].0.verdict, verbose, out)?;
    }
    let warnings = report
        .images
        .iter()
        .flat_map(|image| image.other_warnings().map(move |warning| (image, warning)));
    for block in group_by(warnings, |&(_, warning)| Fixable::of(warning)) {
        render_block(&block, Verdict::Pass, verbose, out)?;
    }
    render_copies(&report.to_copy, out)?;
    writeln!(out)?;
    for gaps in group_by(&report.not_checked, |gap| &gap.reason) {
        let what = layout::some_of(gaps.iter().map(|gap| gap.what.clone()).collect(), verbose);
        layout::field("left out", WARNED, &format!("{what}: {}", gaps[0].reason), MARGIN, out)?;
    }
    let kinds = report.node_kinds.iter().map(|kind| {
        let nodes = text::count(kind.nodes, "node");
        format!("{}, for {nodes} ({}, {})", kind.node, kind.platform, kind.runtime)
    });
    let here =
        report.caller_platforms.iter().map(|platform| format!("this machine, as {platform}"));
    layout::field(
        "probed on",
        BOLD,
        &kinds.chain(here).collect::<Vec<_>>().join("\n"),
        MARGIN,
        out,
    )?;
    layout::field("hosts", BOLD, &hosts(report), MARGIN, out)
}

fn hosts(report: &AuditReport) -> String {
    let list = text::list(&report.hosts_needed);
    if !report.hosts_are_partial || list.is_empty() {
        list
    } else if report.caller_platforms.is_empty() {
        format!("{list}\nThis list is partial: not every pull was followed to its end.")
    } else {
        format!("{list}\nThis list is partial: a node may use a mirror, or be sent to other hosts.")
    }
}

/// The commands that copy the images.
fn render_copies(copies: &[ImageCopy], out: &mut dyn Write) -> io::Result<()> {
    let command = |copy: &ImageCopy| {
        let names = [&copy.from, &copy.to].map(|name| format!("docker://{name}"));
        let [from, to] = names.each_ref().map(|name| text::shell_word(name));
        format!("  skopeo copy --all --preserve-digests {from} {to}")
    };
    for alike in group_by(copies, |copy| copy.reason) {
        let count = text::count(alike.len(), "image");
        let (label, lead) = match alike[0].reason {
            CopyReason::Missing => ("to copy", format!("{count} that the new registry lacks:")),
            CopyReason::Differs => {
                ("differ", format!("{count} with another digest there, which a copy replaces:"))
            }
        };
        let lines: Vec<_> = [lead].into_iter().chain(alike.into_iter().map(command)).collect();
        writeln!(out)?;
        layout::field(label, BOLD, &lines.join("\n"), MARGIN, out)?;
    }
    Ok(())
}

/// The workloads of a block, each with its file and line where it has them.
fn users(block: &[(&AuditedImage, &Finding)], verbose: bool) -> String {
    let mut all = BTreeSet::new();
    for (image, _) in block {
        let placed: BTreeSet<_> = image.sources.iter().map(|source| &source.object).collect();
        all.extend(image.wanted_by.iter().filter(|name| !placed.contains(name)).cloned());
        all.extend(
            image.sources.iter().map(|source| format!("{} ({})", source.object, source.place)),
        );
    }
    layout::some_of(all.into_iter().collect(), verbose)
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
    let has_gap = report.not_checked.iter().any(|entry| entry.is_a_gap);
    let is_sure = !has_gap && report.images.iter().all(|image| image.verdict == Verdict::Pass);
    let saw_no_node = report.node_kinds.is_empty() && !report.caller_platforms.is_empty();
    let start = match count(|image| image.verdict == Verdict::Fail) {
        0 if is_sure && report.images.is_empty() => {
            "No image is pulled here, or is due to be".into()
        }
        0 if is_sure && saw_no_node => {
            format!("This machine could pull all of {all}. No node was asked")
        }
        0 if is_sure => format!("A fresh node could pull all of {all}"),
        0 if saw_no_node => format!("Of {all} none fails, but no node was seen"),
        0 => format!("Of {all} none fails, but not all could be checked"),
        failed => format!("A fresh node could not pull {failed} of {all}"),
    };
    let warned = match count(|image| {
        image.verdict == Verdict::Pass && image.other_warnings().next().is_some()
    }) {
        0 => String::new(),
        1 => " 1 passes with a warning.".into(),
        warned => format!(" {warned} pass with warnings."),
    };
    let strict = if report.fails_on_a_warning() { " A warning fails a strict audit." } else { "" };
    format!("{start}.{warned}{strict}")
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
    layout::field(effect, BOLD, &users(block, verbose), MARGIN, out)?;
    let managers = names(|image| image.managed_by.iter().map(ToString::to_string).collect());
    layout::field("from", BOLD, &managers, MARGIN, out)?;
    if verdict != Verdict::Pass {
        layout::field("nodes", BOLD, &names(|it| it.nodes.iter().cloned().collect()), MARGIN, out)?;
        let secrets = names(|image| image.refused_secrets.iter().cloned().collect());
        if !secrets.is_empty() {
            layout::field("refused", BOLD, &secrets, MARGIN, out)?;
        }
    }
    // Where the mistake is known, the registry's dialogue only buries its fix.
    let mut finding = block[0].1.clone();
    if finding.mistake.is_some() && !verbose {
        finding.evidence.clear();
    }
    layout::finding(label, style, &finding, out)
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
