//! Writing to standard output and standard error.

use std::{
    io::{self, Write},
    mem::ManuallyDrop,
};

use jiff::Timestamp;

use super::{
    args::{OutputArgs, OutputFormat},
    error::{Outcome, UsageError},
};
use crate::{
    kube::{self, Client},
    model::{About, Cluster, Verdict},
    render::{self, Answer, Detail},
};

/// For a command that has no script. It is called before the work, which may take minutes.
pub fn refuse_script(output: OutputArgs) -> Result<(), UsageError> {
    if output.format == OutputFormat::Script { Err(UsageError::NoScript) } else { Ok(()) }
}

pub fn to_stderr(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Writes the answer, and gives back `code`. A reader that has gone away changes no verdict.
pub fn print(code: u8, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Outcome {
    let mut out = io::BufWriter::new(anstream::stdout().lock());
    match render(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            let problem = UsageError::Write(error);
            if code != Verdict::Fail.exit_code() {
                return Err(problem);
            }
            to_stderr(&format!("pullprobe: {problem}"));
            Ok(code)
        }
        _ => Ok(code),
    }
}

pub fn print_report(report: crate::model::Report, output: OutputArgs) -> Outcome {
    print_probed(report, output, false)
}

/// With `timeline`, the text has a waterfall for every image.
pub fn print_probed(report: crate::model::Report, output: OutputArgs, timeline: bool) -> Outcome {
    let code = report.verdict().exit_code();
    // The process ends next, which frees a long report sooner than dropping it would.
    print_with(code, &ManuallyDrop::new(Answer::Check(report)), None, output, timeline)
}

/// For a command that asks no cluster.
pub fn print_answer(code: u8, answer: &Answer, output: OutputArgs) -> Outcome {
    print_with(code, answer, None, output, false)
}

/// The API server is asked about itself and the nodes only for the formats that show them.
pub async fn print_from_cluster(
    code: u8,
    answer: &Answer,
    client: &Client,
    mut cluster: Cluster,
    output: OutputArgs,
) -> Outcome {
    if matches!(output.format, OutputFormat::Json | OutputFormat::Markdown) {
        cluster.nodes.extend(answer.nodes());
        kube::about::complete(client, &mut cluster).await;
    }
    print_with(code, answer, Some(cluster), output, false)
}

pub fn print_with(
    code: u8,
    answer: &Answer,
    cluster: Option<Cluster>,
    output: OutputArgs,
    timeline: bool,
) -> Outcome {
    let version = Some(env!("CARGO_PKG_VERSION").into());
    let about = About { version, time: Some(Timestamp::now()), cluster };
    let detail = Detail { verbose: output.verbose > 0, timeline };
    print(code, |out| write_answer(answer, &about, output.format, detail, out))
}

pub fn write_answer(
    answer: &Answer,
    about: &About,
    format: OutputFormat,
    detail: Detail,
    out: &mut dyn Write,
) -> io::Result<()> {
    if let Some(columns) = terminal_columns().filter(|_| format == OutputFormat::Text) {
        render::fit_terminal(columns);
    }
    match (format, answer) {
        (OutputFormat::Text, _) => answer.write_text(about, detail, out),
        (OutputFormat::Markdown, _) => render::markdown::render(answer, about, detail, out),
        (OutputFormat::Json, _) => answer.write_json(about, out),
        (OutputFormat::Line, _) => answer.write_lines(out),
        (OutputFormat::Script, Answer::Check(report)) => render::script::render(report, out),
        (OutputFormat::Script, _) => Err(io::Error::other(UsageError::NoScript)),
    }
}

fn terminal_columns() -> Option<usize> {
    let given = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let measured = || rustix::termios::tcgetwinsize(io::stdout()).ok().map(|it| it.ws_col.into());
    given.or_else(measured).filter(|&columns| columns > 0)
}
