//! `pullprobe show`: a saved answer as text or Markdown, with no cluster.

use std::io::{self, IsTerminal, Read};

use super::{
    args::ShowArgs,
    error::{Outcome, ShowError, UsageError},
    files, output,
};
use crate::{
    input,
    kube::received::{self, BadReport},
    model::About,
    render::{Answer, Detail},
};

const MAX_BYTES: u64 = 64 << 20;

/// It exits with 0 whatever the saved verdict is, since it has probed nothing. It has no
/// `-o script`, because the file may come from anyone.
pub fn run(args: &ShowArgs) -> Outcome {
    output::refuse_script(args.output)?;
    if args.file.as_os_str() == "-" && io::stdin().is_terminal() {
        output::to_stderr("Paste the JSON, then press Ctrl-D.");
    }
    let saved = files::open(&args.file).map_err(ShowError::from).and_then(read);
    let (answer, about) = saved.map_err(|why| UsageError::Show(files::name_of(&args.file), why))?;
    let detail = Detail { verbose: args.output.verbose > 0, timeline: args.timeline };
    output::print(0, |out| output::write_answer(&answer, &about, args.output.format, detail, out))
}

/// The file is untrusted: it is bounded, and each of its strings is made printable.
pub fn read(source: impl Read) -> Result<(Answer, About), ShowError> {
    let text = input::read_text(source, MAX_BYTES)?;
    // As it is copied from a ticket or a chat.
    let fenced = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let text = fenced.map_or(text.as_str(), |inner| inner.trim_start_matches("json"));
    match text.trim_start().chars().next() {
        None => return Err(ShowError::Empty),
        Some('{' | '[') => {}
        Some(_) => return Err(ShowError::NotJson),
    }
    let saved = received::clean(text.as_bytes()).map_err(|error| match error {
        BadReport::Json(error) => ShowError::Malformed(error),
        other => ShowError::Refused(other),
    })?;
    Ok(Answer::from_json(&saved)?)
}
