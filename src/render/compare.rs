//! The answer of `compare`: the verdicts that differ, and then the settings.

use std::io::{self, Write};

use super::layout::{self, BOLD, FAILED};
use crate::{
    fleet::compare::{Comparison, Difference},
    model::{Finding, Verdict, text},
};

pub fn render(compared: &Comparison, verbose: bool, out: &mut dyn Write) -> io::Result<()> {
    let [one, other] = &compared.nodes;
    let margin = (one.chars().count().max(other.chars().count()) + 4).min(44);
    let differing = compared.images.iter().filter(|image| image.differs()).count();
    let worst = compared.images.iter().flat_map(|image| image.verdicts).max();
    let verdicts = match (differing, worst) {
        (_, None) => String::new(),
        (0, Some(worst)) if compared.unmatched.is_empty() => {
            format!("give the same verdict ({worst}), and ")
        }
        (0, Some(_)) => format!("agree on {}, and ", text::count(compared.images.len(), "image")),
        (count, _) => format!("disagree on {}, and ", text::count(count, "image")),
    };
    let settings = match compared.differences.len() {
        0 => "differ in no setting".into(),
        count => format!("differ in {}", text::count(count, "setting")),
    };
    writeln!(out, "{BOLD}{one} and {other} {verdicts}{settings}.{BOLD:#}")?;
    if !compared.unmatched.is_empty() {
        let count = text::count(compared.unmatched.len(), "image");
        writeln!(
            out,
            "{BOLD}{count} could not be compared: probe the same images on both.{BOLD:#}"
        )?;
    }
    for (image, verdicts, findings) in rows(compared) {
        writeln!(out, "\n{BOLD}{image}{BOLD:#}")?;
        for ((node, verdict), finding) in compared.nodes.iter().zip(verdicts).zip(findings) {
            let said = match (verdict, finding) {
                (None, _) => "not in this report".into(),
                (Some(verdict), None) => verdict.to_string(),
                (Some(verdict), Some(found)) => {
                    format!("{verdict}: {}. {}", found.cause, found.summary)
                }
            };
            let style = layout::mark(verdict.unwrap_or(Verdict::Incomplete)).1;
            layout::field(node, style, &said, margin, out)?;
        }
    }
    for difference in &compared.differences {
        let explains = (!difference.explains.is_empty()).then(|| {
            format!(" {FAILED}probably explains {}{FAILED:#}", text::list(&difference.explains))
        });
        writeln!(out, "\n{BOLD}{}{BOLD:#}{}", title(difference), explains.unwrap_or_default())?;
        for (node, values) in compared.nodes.iter().zip(&difference.values) {
            let values = if values.is_empty() {
                "-".into()
            } else {
                layout::some_of(values.clone(), verbose)
            };
            layout::field(node, anstyle::Style::new(), &values, margin, out)?;
        }
    }
    if !compared.has_settings {
        writeln!(
            out,
            "\nA report is too old to hold its node's mirrors, proxy, roots and logins."
        )?;
    }
    Ok(())
}

fn title(Difference { topic, subject, .. }: &Difference) -> String {
    let subject = subject.as_ref().map(|subject| format!(" for {subject}"));
    topic.to_string().replace('_', " ") + &subject.unwrap_or_default()
}

/// The images on which the two disagree, and then those that a report lacks.
fn rows(
    compared: &Comparison,
) -> impl Iterator<Item = (&str, [Option<Verdict>; 2], &[Option<Finding>; 2])> {
    let differing = compared.images.iter().filter(|image| image.differs());
    let differing =
        differing.map(|image| (&*image.image, image.verdicts.map(Some), &image.findings));
    differing.chain(
        compared.unmatched.iter().map(|image| (&*image.image, image.verdicts, &image.findings)),
    )
}

/// `TOPIC SUBJECT ONE | OTHER`, after a `verdict` line for each image on which they do not agree.
pub fn render_lines(compared: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    for (image, verdicts, findings) in rows(compared) {
        let [one, other] = [0, 1].map(|at| match (&findings[at], verdicts[at]) {
            (Some(finding), _) => finding.cause.to_string(),
            (None, Some(verdict)) => verdict.to_string(),
            (None, None) => "-".into(),
        });
        writeln!(out, "verdict {} {one} | {other}", text::shell_word(image))?;
    }
    compared.differences.iter().try_for_each(|Difference { topic, subject, values, .. }| {
        let [one, other] = values.each_ref().map(text::list);
        writeln!(
            out,
            "{topic} {} {one} | {other}",
            text::shell_word(subject.as_deref().unwrap_or("-"))
        )
    })
}
