//! One line for each image: `STAGE IMAGE CAUSE HOST SUMMARY`.
//!
//! The first word is the failing stage, or `pass`, or `incomplete`; `-` stands for nothing.

use std::io::{self, Write};

use crate::model::{Finding, ImageResult, Report, Verdict, text};

pub fn render(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let line = if report.node.what_if.is_empty() { line } else { what_if_line };
    report.results.iter().try_for_each(|result| writeln!(out, "{}", line(result)))
}

/// The mark starts the summary, since some readers keep only the start of a line.
fn what_if_line(result: &ImageResult) -> String {
    let (start, whole) =
        (first_columns(result.verdict, &result.image, result.reason()), line(result));
    let summary = whole.strip_prefix(&start).unwrap_or_default();
    format!("{start} [what if: not the node's real settings]{summary}")
}

pub fn line(result: &ImageResult) -> String {
    let start = first_columns(result.verdict, &result.image, result.reason());
    let platform = result.platform.as_ref().map(|it| format!(" [{it}]")).unwrap_or_default();
    match result.reason() {
        Some(reason) => format!("{start}{platform} {}", reason.summary),
        None if result.warnings.is_empty() => {
            format!("{} {}{platform}", result.verdict, text::shell_word(&result.image))
        }
        None => {
            let causes = result.warnings.iter().map(|warning| warning.cause);
            format!("{start}{platform} warnings: {}", text::list(causes))
        }
    }
}

/// `STAGE IMAGE CAUSE HOST`.
pub fn first_columns(verdict: Verdict, image: &str, reason: Option<&Finding>) -> String {
    let first = match reason {
        Some(reason) if verdict == Verdict::Fail => reason.stage.to_string(),
        _ => verdict.to_string(),
    };
    let cause = or_dash(reason.map(|reason| reason.cause));
    let host = or_dash(reason.and_then(|reason| reason.host.as_ref()));
    format!("{first} {} {cause} {host}", text::shell_word(image))
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
