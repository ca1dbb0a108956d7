//! An explanation for people to read, and as one line for each error.

use std::io::{self, Write};

use super::{
    layout::{self, BOLD, FAILED},
    line::or_dash,
};
use crate::{
    diagnose::pasted,
    explain::{Explained, Explanation},
    fleet::group_by,
    model::text,
};

/// Two spaces, the longest label and two more.
const MARGIN: usize = 11;

/// Writes styled text; the caller's stream strips the styles where they are unwanted.
pub fn render(explanation: &Explanation, out: &mut dyn Write) -> io::Result<()> {
    let groups = groups(&explanation.errors);
    for group in &groups {
        problem(group, out)?;
        writeln!(out)?;
    }
    if explanation.is_empty() {
        writeln!(out, "{BOLD}No pull error found in this text.{BOLD:#}")?;
    }
    for note in &explanation.notes {
        field("note", note, out)?;
    }
    if !explanation.is_empty() {
        let gap = if explanation.notes.is_empty() { "" } else { "\n" };
        let errors = text::count(explanation.errors.len(), "pull error");
        writeln!(
            out,
            "{gap}{errors}, {}; read from the text alone.",
            text::count(groups.len(), "problem")
        )?;
    }
    Ok(())
}

/// `STAGE IMAGE CAUSE HOST SUMMARY`, with `-` for what the text does not give.
pub fn render_lines(explanation: &Explanation, out: &mut dyn Write) -> io::Result<()> {
    if explanation.is_empty() {
        return writeln!(out, "No pull error found in this text.");
    }
    for Explained { image, stage, cause, host, summary, .. } in &explanation.errors {
        let image = or_dash(image.as_deref().map(text::shell_word));
        let (stage, cause, host) = (or_dash(*stage), or_dash(*cause), or_dash(host.as_ref()));
        writeln!(out, "{stage} {image} {cause} {host} {summary}")?;
    }
    Ok(())
}

fn groups(errors: &[Explained]) -> Vec<Vec<&Explained>> {
    group_by(errors, |&error| {
        (error.stage, error.cause, &error.host, &error.summary, &error.unknown)
    })
}

fn problem(group: &[&Explained], out: &mut dyn Write) -> io::Result<()> {
    let first = group[0];
    let images: Vec<_> = group.iter().filter_map(|error| error.image.as_deref()).collect();
    let subject = match images[..] {
        [] => "a pull fails".to_owned(),
        [image] => format!("{image} fails"),
        _ => format!("{} images fail", images.len()),
    };
    let stage = first.stage.map(|stage| format!(" at {stage}")).unwrap_or_default();
    writeln!(out, "{FAILED}✗{FAILED:#} {BOLD}{subject}{stage}{BOLD:#} (line {})", first.line)?;
    if images.len() > 1 {
        field("images", &images.join("\n"), out)?;
    }
    let host = first.host.as_ref().map(|host| format!(" at {host}")).unwrap_or_default();
    let cause = match first.cause {
        Some(cause) => format!("{cause}{host}\n"),
        None if host.is_empty() => String::new(),
        None => format!("{}{host}\n", first.stage.map(|s| s.to_string()).unwrap_or_default()),
    };
    field("cause", &(cause + &first.summary), out)?;
    field("fix", &first.fix, out)?;
    field("unknown", &first.unknown, out)?;
    // One image stands for its group. The command is never wrapped, so that it can be copied.
    let command = pasted::confirm_command(first.stage, images.first().copied());
    let command = command.as_deref().unwrap_or("pullprobe IMAGE");
    writeln!(out, "  {BOLD}confirm{BOLD:#}  on the node, as root: {command}")
}

fn field(label: &str, value: &str, out: &mut dyn Write) -> io::Result<()> {
    layout::field(label, BOLD, value, MARGIN, out)
}
