//! What the text renderers share: the width, the styles, and labelled paragraphs.

use std::{
    io::{self, Write},
    sync::OnceLock,
};

use anstyle::{AnsiColor, Style};
use serde_json::Value;

use crate::model::{Finding, Node, SettingsView, Verdict, text};

/// The longest line, however wide the terminal is.
pub const WIDTH: usize = 100;
const NARROWEST: usize = 60;
pub const PASSED: Style = AnsiColor::Green.on_default();
pub const FAILED: Style = AnsiColor::Red.on_default().bold();
pub const WARNED: Style = AnsiColor::Yellow.on_default();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

static COLUMNS: OnceLock<usize> = OnceLock::new();

/// Has all text that follows wrapped to a terminal of this many columns.
pub fn fit_terminal(columns: usize) {
    COLUMNS.get_or_init(|| columns.clamp(NARROWEST, WIDTH));
}

pub fn width() -> usize {
    COLUMNS.get().copied().unwrap_or(WIDTH)
}

pub fn mark(verdict: Verdict) -> (char, Style) {
    match verdict {
        Verdict::Pass => ('✓', PASSED),
        Verdict::Incomplete => ('?', WARNED),
        Verdict::Fail => ('✗', FAILED),
    }
}

/// Breaks only at spaces, so that a path or a name can be copied.
pub fn wrap(paragraph: &str, width: usize) -> Vec<std::borrow::Cow<'_, str>> {
    let options = textwrap::Options::new(width)
        .break_words(false)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(paragraph, options)
}

/// Writes `value` beside a label, from column `margin`. Lines that start with two spaces are
/// commands, and are not wrapped.
pub fn field(
    label: &str,
    style: Style,
    value: &str,
    margin: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut label = Some(label);
    for paragraph in value.lines() {
        let lines = if paragraph.starts_with("  ") {
            vec![paragraph.into()]
        } else {
            wrap(paragraph, width() - margin)
        };
        for line in lines {
            match label.take() {
                Some(label) => writeln!(
                    out,
                    "  {style}{label}{style:#}{:pad$}{line}",
                    "",
                    pad = (margin - 2).saturating_sub(label.chars().count()).max(1)
                )?,
                None => writeln!(out, "{:margin$}{line}", "")?,
            }
        }
    }
    Ok(())
}

pub fn heading(node: &Node, out: &mut dyn Write) -> io::Result<()> {
    heading_for(node.runtime.as_deref().unwrap_or("no runtime"), node, out)
}

pub fn heading_for(puller: &str, node: &Node, out: &mut dyn Write) -> io::Result<()> {
    let view = (node.view == SettingsView::Caller).then_some("the caller's settings");
    let parts =
        [Some(&*node.name), Some(puller), node.snapshotter.as_deref(), Some(&*node.platform), view];
    writeln!(out, "{DIM}{}{DIM:#}", parts.into_iter().flatten().collect::<Vec<_>>().join(" · "))?;
    if node.what_if.is_empty() {
        return Ok(());
    }
    let changes = format!("These are not the node's real settings:\n{}", node.what_if.join("\n"));
    field("what if", WARNED, &changes, MARGIN, out)
}

/// `cause at host`.
fn title(finding: &Finding) -> String {
    format!(
        "{}{}",
        finding.cause,
        finding.host.as_ref().map(|host| format!(" at {host}")).unwrap_or_default()
    )
}

/// Where the text of a finding starts.
pub const MARGIN: usize = 12;

pub fn finding(
    label: &str,
    style: Style,
    finding: &Finding,
    out: &mut dyn Write,
) -> io::Result<()> {
    answer(label, style, finding, out)?;
    grounds(finding, out)
}

/// The summary's first sentence, and the rest.
fn split_summary(finding: &Finding) -> (&str, &str) {
    let summary = &finding.summary;
    // A full stop within quotes is part of a name, such as "Example Inc. Root".
    let mut stops = summary.match_indices(". ").map(|(at, _)| at + 1);
    let end = stops.find(|&end| summary[..end].matches('"').count().is_multiple_of(2));
    let (first, rest) = summary.split_at(end.unwrap_or(summary.len()));
    (first, rest.trim_start())
}

/// The cause in one sentence, and the next step.
pub fn answer(label: &str, style: Style, finding: &Finding, out: &mut dyn Write) -> io::Result<()> {
    field(label, style, &format!("{}\n{}", title(finding), split_summary(finding).0), MARGIN, out)?;
    field("fix", BOLD, &finding.fix, MARGIN, out)
}

pub fn has_grounds(finding: &Finding) -> bool {
    !(split_summary(finding).1.is_empty() && finding.evidence.is_empty())
}

/// What [`answer`] leaves out.
pub fn grounds(finding: &Finding, out: &mut dyn Write) -> io::Result<()> {
    field("details", BOLD, split_summary(finding).1, MARGIN, out)?;
    let key_width = finding.evidence.keys().map(String::len).max().unwrap_or(0) + 2;
    let mut label = "evidence";
    for (key, value) in &finding.evidence {
        let mut key = key.replace('_', " ");
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for item in items.iter().map(plain) {
            for line in wrap(&item, width().saturating_sub(MARGIN + key_width).max(30)) {
                writeln!(
                    out,
                    "  {BOLD}{:1$}{BOLD:#}{DIM}{key:key_width$}{DIM:#}{line}",
                    std::mem::take(&mut label),
                    MARGIN - 2
                )?;
                key.clear();
            }
        }
    }
    Ok(())
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| text::printable(&value.to_string(), 2000), String::from)
}

/// The first few, or with `all` every one.
pub fn some_of(names: Vec<String>, all: bool) -> String {
    const SHOWN: usize = 6;
    let more = names.len().checked_sub(SHOWN).filter(|&more| more > 0 && !all);
    let shown = names.len() - more.unwrap_or(0);
    text::list(names.into_iter().take(shown).chain(more.map(|more| format!("and {more} more"))))
}
