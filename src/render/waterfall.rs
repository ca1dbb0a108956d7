//! Where a pull's time went, with a bar for each host and layer.

use std::{
    cmp::Reverse,
    io::{self, Write},
    time::Duration,
};

use super::layout::{self, BOLD, DIM, MARGIN, WARNED};
use crate::{
    fleet::group_by,
    model::{ImageResult, PullEstimate, Report, Stage, TimelineSpan, Verdict, text},
};

const HOST_WIDTH: usize = 32;
const BAR_WIDTH: u64 = 22;
const MAX_ROWS: usize = 24;
/// A rate over less data than this says more about latency.
const ENOUGH_FOR_A_RATE: u64 = 128 << 10;

/// Unasked, it draws only the slowest of the images that were slow. The time of a failed pull is
/// mostly that of its timeout, which the finding gives.
pub fn render(report: &Report, is_asked_for: bool, out: &mut dyn Write) -> io::Result<()> {
    let drawable = || report.results.iter().filter(|result| !result.timeline.is_empty());
    if is_asked_for {
        return drawable().try_for_each(|result| waterfall(result, report.results.len(), out));
    }
    let delay = |result: &ImageResult| {
        let slowest = result.slowest.as_ref().filter(|_| result.verdict == Verdict::Pass)?;
        slowest.slow.then_some(slowest.duration_ms)
    };
    let slow = drawable().filter(|result| delay(result).is_some());
    match (slow.max_by_key(|result| delay(result)), &report.results[..]) {
        (Some(result), all) => waterfall(result, all.len(), out),
        (None, [only @ ImageResult { pull_estimate: Some(found), .. }]) => {
            writeln!(out, "  {DIM}· {}{DIM:#}", estimate(*found, only))
        }
        (None, _) => Ok(()),
    }
}

fn time(millis: u64) -> String {
    text::duration(Duration::from_millis(millis))
}

fn estimate(PullEstimate { duration_ms, .. }: PullEstimate, result: &ImageResult) -> String {
    let node = if result.reused.is_some() { "on this node" } else { "with no layer on the node" };
    format!("kubelet's pull would take at least {} {node}", time(duration_ms))
}

fn end(span: &TimelineSpan) -> u64 {
    span.start_ms.saturating_add(span.duration_ms)
}

/// The time during which any of the spans was under way.
fn covered(spans: &[&TimelineSpan]) -> u64 {
    let add = |(sum, reached): (u64, u64), span: &&TimelineSpan| {
        (sum + end(span).saturating_sub(span.start_ms.max(reached)), reached.max(end(span)))
    };
    spans.iter().fold((0, 0), add).0
}

fn bytes(spans: &[&TimelineSpan]) -> u64 {
    spans.iter().filter_map(|span| span.bytes).fold(0, u64::saturating_add)
}

fn waterfall(result: &ImageResult, images: usize, out: &mut dyn Write) -> io::Result<()> {
    let total = result.timeline.iter().map(end).max().unwrap_or(0).max(1);
    let name = if images > 1 { format!("{}: ", result.image) } else { String::new() };
    writeln!(out)?;
    let heading = format!("{name}{} (░ waiting, █ moving data)", time(total));
    layout::field("timeline", BOLD, &heading, MARGIN, out)?;
    let mut rows = group_by(&result.timeline, |span| (span.stage, span.host.clone(), span.layer));
    let all = rows.len();
    rows.retain(|row| bytes(row) > 0 || covered(row) >= total / 100);
    rows.sort_by_key(|row| Reverse(covered(row)));
    rows.truncate(MAX_ROWS);
    rows.sort_by_key(|row| (row[0].start_ms, row[0].stage));
    rows.iter().try_for_each(|spans| row(spans, total, out))?;
    if rows.len() < all {
        writeln!(out, "  {DIM}· and {}{DIM:#}", text::count(all - rows.len(), "shorter step"))?;
    }
    if let Some(slowest) = &result.slowest {
        let (label, style) = if slowest.slow { ("slow", WARNED) } else { ("slowest", BOLD) };
        let doubt =
            if images > 1 { " Probe it alone to rule out the probe's own load." } else { "" };
        layout::field(label, style, &format!("{}{doubt}", slowest.summary), MARGIN, out)?;
        layout::field("fix", BOLD, slowest.fix.as_deref().unwrap_or_default(), MARGIN, out)?;
    }
    let estimate = result.pull_estimate.map(|found| estimate(found, result)).unwrap_or_default();
    layout::field("estimate", BOLD, &estimate, MARGIN, out)
}

fn row(spans: &[&TimelineSpan], total: u64, out: &mut dyn Write) -> io::Result<()> {
    let (first, took, bytes) = (spans[0], covered(spans), bytes(spans));
    let label = match (first.stage, first.layer) {
        (Stage::Layers, Some(layer)) if first.host.is_none() => format!("store {layer}"),
        (Stage::Layers, Some(layer)) => format!("layer {layer}"),
        (stage, Some(layer)) => format!("{stage} {layer}"),
        (stage, None) => stage.to_string(),
    };
    let host = text::printable(&text::list(&first.host), HOST_WIDTH);
    let host = if host.chars().count() > HOST_WIDTH {
        text::printable(&host, HOST_WIDTH - 1)
    } else {
        host
    };
    let size = if bytes > 0 { text::bytes(bytes) } else { String::new() };
    let rate = bytes.saturating_mul(1000).checked_div(took).filter(|_| bytes >= ENOUGH_FOR_A_RATE);
    let rate = rate.map(|rate| format!("{}/s", text::bytes(rate))).unwrap_or_default();
    let figures = format!("{:>7} {size:>10} {rate:>12}", time(took));
    let bar = bar(spans, total);
    writeln!(out, "  {label:<9} {host:<HOST_WIDTH$} {bar} {DIM}{}{DIM:#}", figures.trim_end())
}

/// Every span gets a cell, however short it is. Of several in one cell, the longest shows.
fn bar(spans: &[&TimelineSpan], total: u64) -> String {
    let cell = |millis: u64| (millis.saturating_mul(BAR_WIDTH) / total).min(BAR_WIDTH - 1);
    let draw = |at| {
        let covers = |span: &&&TimelineSpan| (cell(span.start_ms)..=cell(end(span))).contains(&at);
        match spans.iter().filter(covers).max_by_key(|span| span.duration_ms) {
            Some(span) if span.bytes.is_some() || span.activity == "store" => '█',
            Some(_) => '░',
            None => '·',
        }
    };
    (0..BAR_WIDTH).map(draw).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Node, samples};

    fn drawn(result: ImageResult, is_asked_for: bool) -> String {
        let mut out = anstream::StripStream::new(Vec::new());
        render(&Report::new(Node::default(), vec![result]), is_asked_for, &mut out).unwrap();
        String::from_utf8(out.into_inner()).unwrap()
    }

    #[test]
    fn a_slow_pull_is_drawn_within_the_width() {
        let text = drawn(samples::result(None), false);
        assert!(text.lines().all(|line| line.chars().count() <= layout::WIDTH));
        insta::assert_snapshot!(text);
    }

    #[test]
    fn a_quick_or_failed_pull_is_drawn_only_when_asked_for() {
        let mut quick = samples::result(None);
        quick.slowest.as_mut().unwrap().slow = false;
        for result in [quick, samples::report().results.remove(0)] {
            let is_drawn = [false, true].map(|asked| drawn(result.clone(), asked).contains('█'));
            assert_eq!(is_drawn, [false, true]);
        }
    }
}
