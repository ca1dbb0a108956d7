//! The report for people: the verdict, the cause and the fix, and then the trail and the evidence.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use super::{
    layout::{self, BOLD, DIM, FAILED, MARGIN, PASSED, WARNED},
    trail,
};
use crate::{
    fleet::{Problem, group_by},
    model::{Cause, Depth, Finding, ImageResult, Mention, Report, Stage, Status, Verdict, text},
};

pub fn render(report: &Report, verbose: bool, out: &mut dyn Write) -> io::Result<()> {
    if report.results.iter().any(ImageResult::is_file) {
        layout::heading_for("as Ansible's get_url", &report.node, out)?;
    } else {
        layout::heading(&report.node, out)?;
    }
    let is_many = report.results.len() > 1;
    let mut groups = group_by(&report.results, |&result| (result.verdict, Problem::behind(result)));
    groups.sort_by_key(|group| std::cmp::Reverse(group[0].verdict));
    let mut shown = Vec::new();
    for group in &groups {
        writeln!(out)?;
        let first = group[0];
        match (first.reason(), is_many) {
            (None, true) if !verbose => {
                group.iter().try_for_each(|result| headline(&[result], out))?;
            }
            (None, _) => group.iter().try_for_each(|result| {
                headline(&[result], out).and_then(|()| trail::render(result, verbose, out))
            })?,
            (Some(reason), _) => {
                headline(group, out)?;
                shown.push(reason);
                let (label, style) = if first.verdict == Verdict::Fail {
                    ("cause", FAILED)
                } else {
                    ("why", WARNED)
                };
                layout::answer(label, style, reason, out)?;
                others(group, reason, out)?;
                writeln!(out)?;
                if group.len() > 1 {
                    writeln!(out, "  {DIM}the first of them:{DIM:#}")?;
                }
                trail::render(first, verbose, out)?;
                if layout::has_grounds(reason) {
                    writeln!(out)?;
                    layout::grounds(reason, out)?;
                }
            }
        }
        warnings(group, is_many, verbose, &mut shown, out)?;
    }
    if let Some(pod) = &report.pod {
        writeln!(out)?;
        layout::field(
            "pod",
            BOLD,
            &[std::slice::from_ref(&pod.summary), &pod.waiting].concat().join("\n"),
            MARGIN,
            out,
        )?;
    }
    if is_many {
        writeln!(
            out,
            "\n{BOLD}{}{BOLD:#}",
            tally(
                &report.results,
                groups.iter().filter(|group| group[0].verdict == Verdict::Fail).count()
            )
        )?;
    }
    Ok(())
}

/// A finding with neither a host nor a subject may be about anything, so only an exact copy of it
/// counts as a repeat. Otherwise the report could hide a second problem.
fn is_repeat(finding: &Finding, other: &Finding) -> bool {
    let is_located = finding.host.is_some() || finding.subject.is_some();
    if is_located { Problem::of(finding) == Problem::of(other) } else { finding == other }
}

fn name(result: &ImageResult) -> String {
    let platform = result.platform.as_ref().map(|it| format!(" for {it}")).unwrap_or_default();
    match &result.reference {
        Some(reference) => format!("{reference}{platform}"),
        None if result.is_file() => result.image.clone(),
        None => format!("\"{}\"", result.image),
    }
}

/// `3 images`, or `3 files`.
fn counted(number: usize, one: &ImageResult) -> String {
    text::count(number, if one.is_file() { "file" } else { "image" })
}

/// With the file and the line, for an image that needs a look.
fn wanted_by(result: &ImageResult) -> Option<String> {
    const SHOWN: usize = 3;
    let needs_a_look = result.verdict != Verdict::Pass || result.is_excused();
    let sources = if needs_a_look { &result.sources[..] } else { &[] };
    if result.wanted_by.is_empty() {
        return sources.first().map(|source| format!("named at {}", source.place));
    }
    let placed = |object: &String| match sources.iter().find(|source| source.object == *object) {
        Some(source) => format!("{object} ({})", source.place),
        None => object.clone(),
    };
    let more = result.wanted_by.len().checked_sub(SHOWN).filter(|&more| more > 0);
    let shown = result.wanted_by.iter().take(SHOWN).map(placed);
    let objects = text::list(shown.chain(more.map(|more| format!("and {more} more"))));
    let verb = if result.mention == Mention::Text { "mentioned" } else { "wanted" };
    Some(format!("{verb} by {objects}"))
}

fn headline(group: &[&ImageResult], out: &mut dyn Write) -> io::Result<()> {
    let first = group[0];
    let (subject, s) =
        if group.len() == 1 { (name(first), "s") } else { (counted(group.len(), first), "") };
    let is_unprobed = first
        .stages
        .iter()
        .all(|stage| stage.stage < Stage::Config || stage.status == Status::Skip);
    let (mark, style, verdict) = match (first.verdict, &first.failure) {
        (_, Some(failure)) => ('✗', FAILED, format!("fail{s} at {}", failure.stage)),
        (Verdict::Incomplete, _) => ('?', WARNED, "could not be fully checked".into()),
        _ if first.is_excused() => (
            '!',
            WARNED,
            format!("may be optional, and does not pull: {}", first.warnings[0].cause),
        ),
        _ if is_unprobed => ('✓', PASSED, "needs no pull".into()),
        _ if first.depth == Depth::Full || first.is_file() => ('✓', PASSED, "passes".into()),
        _ => ('✓', PASSED, format!("passes at {} depth", first.depth)),
    };
    let presence = |result: &ImageResult| {
        result
            .present
            .map(|present| if present { "the node already has it" } else { "the node has no copy" })
    };
    let aside = presence(first)
        .filter(|_| group.len() == 1 && !first.is_excused())
        .map(|presence| format!(" {DIM}({presence}){DIM:#}"))
        .unwrap_or_default();
    writeln!(out, "{style}{mark}{style:#} {BOLD}{subject} {verdict}{BOLD:#}{aside}")?;
    for result in group {
        if group.len() > 1 {
            writeln!(
                out,
                "    {}{}",
                name(result),
                if result.present == Some(true) { " (the node already has it)" } else { "" }
            )?;
        }
        let indent = if group.len() > 1 { 6 } else { 2 };
        for line in wanted_by(result)
            .iter()
            .flat_map(|objects| layout::wrap(objects, layout::width() - indent))
        {
            writeln!(out, "{:indent$}{DIM}{line}{DIM:#}", "")?;
        }
    }
    Ok(())
}

/// Adds a line for each further image of a group that the first image's finding does not cover.
fn others(group: &[&ImageResult], first: &Finding, out: &mut dyn Write) -> io::Result<()> {
    // Failures at other stages concern the host or the node, whichever image met them.
    if !(Stage::Auth..=Stage::Layers).contains(&first.stage) && first.stage != Stage::File {
        return Ok(());
    }
    let line = |result: &&ImageResult| {
        let reason = result.reason()?;
        if let Some(target) = &reason.push_to {
            return Some(format!("push {} to {target}", name(result)));
        }
        // The same words are not printed twice.
        let summary = Some(&reason.summary).filter(|&summary| *summary != first.summary)?;
        Some(format!("{}: {}", name(result), summary.split_inclusive(". ").next()?.trim()))
    };
    let lines: Vec<_> = group[1..].iter().filter_map(line).collect();
    layout::field("likewise", BOLD, &lines.join("\n"), MARGIN, out)
}

/// In a report of many images, each warning is shown once. One image shows all of its own.
fn warnings<'a>(
    group: &[&'a ImageResult],
    is_many: bool,
    verbose: bool,
    shown: &mut Vec<&'a Finding>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut quiet = BTreeSet::new();
    for result in group {
        // The first warning of an incomplete result was shown as its reason.
        for warning in result.warnings.iter().skip((result.verdict == Verdict::Incomplete).into()) {
            if is_many && shown.iter().any(|earlier| is_repeat(warning, earlier)) {
                continue;
            }
            if !verbose && changes_nothing(warning, result) {
                quiet.insert(warning.cause.to_string());
                continue;
            }
            shown.push(warning);
            writeln!(out)?;
            let has_same_fix = |it: &Finding| it.rehearsed && it.script == warning.script;
            let is_told = warning.script.is_some() && result.failure.iter().any(has_same_fix);
            let fix = if is_told { "The same as above.".into() } else { warning.fix.clone() };
            layout::finding("warning", WARNED, &Finding { fix, ..warning.clone() }, out)?;
            let has_it = |it: &&&ImageResult| it.warnings.iter().any(|own| is_repeat(own, warning));
            let affected: Vec<_> = group.iter().filter(has_it).map(|it| name(it)).collect();
            if affected.len() < group.len() {
                layout::field("for", BOLD, &text::list(affected), MARGIN, out)?;
            }
        }
    }
    if !quiet.is_empty() {
        writeln!(out)?;
        layout::field("with -v", DIM, &text::list(quiet), MARGIN, out)?;
    }
    Ok(())
}

/// Whether the reader would do the same without this warning.
fn changes_nothing(warning: &Finding, result: &ImageResult) -> bool {
    let Some(failure) = &result.failure else { return false };
    match warning.cause {
        Cause::Leaked | Cause::Scanner => failure.stage < Stage::Layers,
        // It has become the failure's mistake.
        Cause::CredentialsUnusable
            if failure.mistake.is_some() && warning.subject == failure.subject =>
        {
            true
        }
        // Its fix has become the failure's.
        _ if warning.rehearsed && failure.rehearsed => warning.script.is_none(),
        _ => warning.is_unrelated,
    }
}

fn tally(results: &[ImageResult], problems: usize) -> String {
    let count = |verdict| results.iter().filter(|result| result.verdict == verdict).count();
    let excused = results.iter().filter(|result| result.is_excused()).count();
    let mut parts = vec![format!("{} pass", count(Verdict::Pass) - excused)];
    parts.extend((excused > 0).then(|| format!("{excused} may be optional")));
    parts.extend(
        (problems > 0).then(|| {
            format!("{} fail ({})", count(Verdict::Fail), text::count(problems, "problem"))
        }),
    );
    parts.extend(
        Some(count(Verdict::Incomplete))
            .filter(|&count| count > 0)
            .map(|count| format!("{count} incomplete")),
    );
    format!("{}: {}", counted(results.len(), &results[0]), text::list(parts))
}
