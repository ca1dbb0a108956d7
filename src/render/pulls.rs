//! The answer of `pulls`, as a table and as lines.

use std::{
    cmp::Reverse,
    io::{self, Write},
    time::Duration,
};

use super::layout::{self, DIM};
use crate::model::{Digest, Download, DownloadState, PullsReport, Verdict, text};

const HEADINGS: [&str; 6] = ["STATE", "LAYER", "STORED", "RATE", "LAST BYTE", "IMAGE"];

pub fn render(report: &PullsReport, out: &mut dyn Write) -> io::Result<()> {
    layout::heading(&report.node, out)?;
    if report.downloads.is_empty() && report.verdict == Verdict::Pass {
        return writeln!(out, "\nNo download is under way.");
    }
    let rows: Vec<_> = worst_first(report).map(cells).collect();
    let width =
        |at: usize| rows.iter().map(|row| row[at].len()).fold(HEADINGS[at].len(), usize::max);
    let line = |row: [&str; 6]| {
        let cells = row.iter().enumerate().map(|(at, cell)| format!("{cell:0$}", width(at)));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    if !rows.is_empty() {
        writeln!(out, "\n{DIM}{}{DIM:#}", line(HEADINGS))?;
    }
    for row in &rows {
        writeln!(out, "{}", line(row.each_ref().map(String::as_str)))?;
    }
    if let Some(finding) = &report.finding {
        writeln!(out)?;
        layout::finding("cause", layout::mark(report.verdict).1, finding, out)?;
    }
    Ok(())
}

/// `STATE LAYER BYTES TOTAL BYTES_PER_SECOND IDLE_MS IMAGES`.
pub fn render_lines(report: &PullsReport, out: &mut dyn Write) -> io::Result<()> {
    if let (Some(finding), []) = (&report.finding, &report.downloads[..]) {
        return writeln!(out, "{} - - - - - {}", report.verdict, finding.cause);
    }
    let number = |number: Option<u64>| or_dash(number.map(|it| it.to_string()));
    for download in worst_first(report) {
        let Download { state, bytes, idle_ms, .. } = download;
        let layer = or_dash(download.layer.as_ref().map(ToString::to_string));
        let (total, rate) = (number(download.total_bytes), number(download.bytes_per_second));
        let images = or_dash(Some(download.images.join(",")));
        writeln!(out, "{state} {layer} {bytes} {total} {rate} {idle_ms} {images}")?;
    }
    Ok(())
}

fn worst_first(report: &PullsReport) -> impl Iterator<Item = &Download> {
    let mut downloads: Vec<_> = report.downloads.iter().collect();
    downloads.sort_by_key(|it| (it.state != DownloadState::Stalled, Reverse(it.age_ms)));
    downloads.into_iter()
}

fn cells(download: &Download) -> [String; 6] {
    let total = download.total_bytes.map(|total| format!(" of {}", text::bytes(total)));
    [
        download.state.to_string(),
        or_dash(download.layer.as_ref().map(Digest::short)),
        text::bytes(download.bytes) + &total.unwrap_or_default(),
        or_dash(download.bytes_per_second.map(|rate| text::bytes(rate) + "/s")),
        text::duration(Duration::from_millis(download.idle_ms)) + " ago",
        or_dash(Some(text::printable(&text::list(&download.images), 2000))),
    ]
}

fn or_dash(text: Option<String>) -> String {
    text.filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into())
}
