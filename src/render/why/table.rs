//! The first screen: a row for each mistake.

use std::io::{self, Write};

use textwrap::core::display_width;

use super::words::{Names, pod_count};
use crate::{
    diagnose::cure::{place, row},
    fleet::{group_by, why::Block},
    model::text,
    render::layout::{self, DIM},
};

/// With the headline, the titles and the tally, that is a terminal of 24 lines.
const MAX_LINES: usize = 16;
const MAX_NAMES: usize = 12;
const TITLES: [&str; 3] = ["WORKLOAD", "WHAT IS WRONG", "FIX IN"];
const GAP: usize = 2;
const NARROWEST: usize = 24;

struct Row {
    workloads: Vec<String>,
    wrong: String,
    place: String,
}

/// The lines of each of a row's cells.
type Cells = [Vec<String>; 3];

impl Row {
    fn of(block: &Block<'_>, names: Names) -> Self {
        let places = block.iter().map(|it| place(it.finding, it.cure, it.pod.managed_by.as_ref()));
        let place = match &group_by(places, String::clone)[..] {
            [only] => only[0].clone(),
            _ => "each workload".into(),
        };
        Self {
            workloads: names.workloads(block),
            wrong: row(block[0].finding, block[0].cure),
            place,
        }
    }

    /// It names at most `most` workloads.
    fn cells(&self, most: usize, widths: [usize; 3]) -> Cells {
        let mut workloads = self.workloads.clone();
        if workloads.len() > most {
            let more = workloads.len() - (most - 1).max(1);
            workloads.truncate(workloads.len() - more);
            workloads.push(format!("and {more} more"));
        }
        let wrapped =
            |text: &str, width| layout::wrap(text, width).into_iter().map(String::from).collect();
        [workloads, wrapped(&self.wrong, widths[1]), wrapped(&self.place, widths[2])]
    }
}

fn height(cells: &Cells) -> usize {
    cells.iter().map(Vec::len).max().unwrap_or(0)
}

/// Names are never cut, so the middle column takes what is left.
fn widths(rows: &[Row], room: usize) -> [usize; 3] {
    let widest = |cells: Vec<&str>| cells.into_iter().map(display_width).max().unwrap_or(0);
    let names = rows.iter().flat_map(|row| row.workloads.iter().take(MAX_NAMES));
    let first = widest(names.map(String::as_str).chain(["and 999 more"]).collect());
    let last = widest(rows.iter().map(|row| row.place.as_str()).chain([TITLES[2]]).collect());
    let last = last.min(room / 4);
    let middle = widest(rows.iter().map(|row| row.wrong.as_str()).chain([TITLES[1]]).collect());
    [first, middle.min(room.saturating_sub(first + last + 2 * GAP).max(NARROWEST)), last]
}

/// Gives the number of blocks that have a row.
pub(super) fn render(
    blocks: &[Block<'_>],
    names: Names,
    verbose: bool,
    out: &mut dyn Write,
) -> io::Result<usize> {
    let limit = if verbose { usize::MAX } else { MAX_LINES };
    let rows: Vec<_> = blocks.iter().take(limit).map(|block| Row::of(block, names)).collect();
    let indent = rows.len().to_string().len() + GAP;
    let widths = widths(&rows, layout::width() - indent);
    let lines = |most| rows.iter().map(|row| height(&row.cells(most, widths))).sum::<usize>();
    let most = (1..=MAX_NAMES).rfind(|&most| lines(most) <= limit).unwrap_or(1);

    let line = |cells: [&str; 3]| {
        let padded = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        padded.collect::<Vec<_>>().join(&" ".repeat(GAP)).trim_end().to_owned()
    };
    writeln!(out, "{:indent$}{DIM}{}{DIM:#}", "", line(TITLES))?;
    let mut used = 0;
    for (at, (row, block)) in rows.iter().zip(blocks).enumerate() {
        let cells = row.cells(most, widths);
        used += height(&cells);
        if used > limit && at > 0 {
            return tally(&blocks[at..], indent, out).map(|()| at);
        }
        let (_, style) = layout::mark(block[0].result.verdict);
        for index in 0..height(&cells) {
            let number = if index == 0 { (at + 1).to_string() } else { String::new() };
            let cells = cells.each_ref().map(|cell| cell.get(index).map_or("", String::as_str));
            writeln!(out, "{style}{number:indent$}{style:#}{}", line(cells))?;
        }
    }
    tally(&blocks[rows.len()..], indent, out).map(|()| rows.len())
}

/// For the blocks that have no row.
fn tally(blocks: &[Block<'_>], indent: usize, out: &mut dyn Write) -> io::Result<()> {
    const CAUSES_NAMED: usize = 2;
    if blocks.is_empty() {
        return Ok(());
    }
    let mut causes = group_by(blocks, |block| block[0].finding.cause);
    causes.sort_by_key(|same| std::cmp::Reverse(same.len()));
    let named = causes.iter().take(CAUSES_NAMED);
    let named =
        text::list(named.map(|same| format!("{} {}", same.len(), same[0][0].finding.cause)));
    let paragraph = format!(
        "-v shows {} in {}{} {named}.",
        text::count(blocks.len(), "more problem"),
        text::count(pod_count(&blocks.concat()), "pod"),
        if causes.len() > CAUSES_NAMED { ", among them" } else { ":" },
    );
    let lines = layout::wrap(&paragraph, layout::width() - indent);
    lines.iter().try_for_each(|line| writeln!(out, "{:indent$}{line}", ""))
}
