//! `pullprobe explain`.

use std::io::{self, IsTerminal};

use super::{
    args::ExplainArgs,
    error::{Outcome, UsageError},
    log, output,
};
use crate::{
    explain,
    model::{Report, Verdict},
    render::{Answer, ExplainReport},
};

#[cfg_attr(not(feature = "node"), expect(clippy::unused_async, reason = "only --probe waits"))]
pub async fn run(args: ExplainArgs) -> Outcome {
    #[cfg(not(feature = "node"))]
    if args.run_probe {
        return Err(UsageError::ClientBuild);
    }
    output::refuse_script(args.output)?;
    log::for_command(args.output.verbose);
    let explanation = if args.text.is_empty() || args.text == ["-"] {
        if io::stdin().is_terminal() {
            output::to_stderr("Paste the text, then press Ctrl-D.");
        }
        explain::read(io::stdin())
            .map_err(|source| UsageError::Input { name: "standard input".into(), source })?
    } else {
        explain::explain(&args.text.join(" "))
    };
    #[cfg(feature = "node")]
    let probed = if args.run_probe {
        super::node::check::named_by(&explanation, &args).await?
    } else {
        None
    };
    #[cfg(not(feature = "node"))]
    let probed = None;
    let unprobed =
        if explanation.is_empty() || args.run_probe { Verdict::Incomplete } else { Verdict::Pass };
    let code = probed.as_ref().map_or(unprobed, Report::verdict).exit_code();
    let answer = Answer::Explain(ExplainReport { explanation, probe: probed });
    output::print_with(code, &answer, None, args.output, args.probe.timeline)
}
