//! `--output markdown`: a heading, the text of the answer, and where and when it was given.
//!
//! Whatever is not fixed wording is written as code. No escape keeps GitHub and GitLab from making
//! a link of a URL or a mention of `@name`, and both leave code alone.

use std::io::{self, Write};

use super::{
    answer::{Answer, Detail},
    layout,
};
use crate::{
    fleet::group_by,
    model::{About, NodeSummary, text},
};

/// Of nodes that are alike.
const NAMES_SHOWN: usize = 6;

pub fn render(
    answer: &Answer,
    about: &About,
    detail: Detail,
    out: &mut dyn Write,
) -> io::Result<()> {
    let command = answer.command();
    match answer.verdict() {
        Some(verdict) => {
            writeln!(out, "## {} pullprobe {command}: {verdict}", layout::mark(verdict).0)?;
        }
        None => writeln!(out, "## pullprobe {command}")?,
    }
    let mut plain = anstream::StripStream::new(Vec::new());
    answer.write_text(about, detail, &mut plain)?;
    write_block(&String::from_utf8_lossy(&plain.into_inner()), out)?;
    match about.cluster.as_ref().filter(|cluster| !cluster.nodes.is_empty()) {
        Some(cluster) => write_nodes(&cluster.nodes, out)?,
        None => write_nodes(&answer.nodes(), out)?,
    }
    write_origin(about, out)
}

fn write_block(content: &str, out: &mut dyn Write) -> io::Result<()> {
    let fence = backticks_around(content, 3);
    writeln!(out, "\n{fence}text\n{}\n{fence}", content.trim_matches('\n'))
}

/// A row for each kind of node, so that a large cluster makes a short table.
fn write_nodes(nodes: &[NodeSummary], out: &mut dyn Write) -> io::Result<()> {
    if nodes.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n| Nodes | Runtime | Platform | System |\n|---|---|---|---|")?;
    let cell = |value: Option<&str>| value.map_or_else(|| "unknown".into(), code);
    for alike in group_by(nodes, |&node| (&node.runtime, &node.platform, &node.os_image)) {
        let shown = alike.iter().take(NAMES_SHOWN).map(|node| code(&node.name));
        let more = alike.len().checked_sub(NAMES_SHOWN).filter(|&more| more > 0);
        let names = text::list(shown.chain(more.map(|more| format!("and {more} more"))));
        let runtime = cell(alike[0].runtime.as_deref());
        let platform = cell(alike[0].platform.as_deref());
        let system = cell(alike[0].os_image.as_deref());
        writeln!(out, "| {names} | {runtime} | {platform} | {system} |")?;
    }
    Ok(())
}

fn write_origin(about: &About, out: &mut dyn Write) -> io::Result<()> {
    let cluster = about.cluster.clone().unwrap_or_default();
    let time = about.time.map(|time| format!("{time:.0}"));
    let facts = [
        ("Context", cluster.context),
        ("API server", cluster.server),
        ("Kubernetes", cluster.version),
        ("pullprobe", about.version.clone()),
        ("Time", time),
    ];
    writeln!(out)?;
    for (label, value) in facts {
        if let Some(value) = value {
            writeln!(out, "- {label}: {}", code(&value))?;
        }
    }
    Ok(())
}

/// A code span that is safe in a table too. There a bar ends the cell even within code, and
/// renderers differ on how one is escaped, so it is replaced.
fn code(value: &str) -> String {
    let value = text::printable(value.trim(), 300).replace('|', "¦");
    let ticks = backticks_around(&value, 1);
    let space = if ticks.len() > 1 || value.is_empty() { " " } else { "" };
    format!("{ticks}{space}{value}{space}{ticks}")
}

/// A run that is longer than any in `content`, which so cannot close it.
fn backticks_around(content: &str, at_least: usize) -> String {
    let longest = content.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}
