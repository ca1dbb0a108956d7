//! `pullprobe status` and `pullprobe ask`: the local agent's answers.

use crate::{
    agent::{ProbeRequest, api::client},
    cli::{
        args::{AskArgs, OutputArgs, OutputFormat, RequestArgs, SocketArgs, StatusArgs},
        error::{NodeError, Outcome},
        output,
    },
    model::{Verdict, text},
    render::Answer,
};

pub async fn ask(args: AskArgs) -> Outcome {
    let RequestArgs { images, depth, pull_policy } = args.request;
    let pull_policy = pull_policy.unwrap_or_default();
    let request =
        ProbeRequest { images, depth, pull_policy, shared_run: None, limit_seconds: None };
    match client::ask(&args.api.api_socket, request).await {
        Ok(report) => output::print_report(report, args.output),
        Err(error) => unanswered(error, &args.api, args.output),
    }
}

pub async fn status(args: StatusArgs) -> Outcome {
    output::refuse_script(args.output)?;
    let status = match client::status(&args.api.api_socket).await {
        Ok(status) => status,
        Err(error) => return unanswered(error, &args.api, args.output),
    };
    output::print_answer(status.verdict().exit_code(), &Answer::Status(status), args.output)
}

/// Without an answer the verdict is `incomplete`. With `-o line` the reason goes to standard
/// output, because node-problem-detector reads nothing else.
fn unanswered(error: client::Error, api: &SocketArgs, output: OutputArgs) -> Outcome {
    let problem = text::printable(&format!("{}: {error}", api.api_socket.display()), 2000);
    let code = Verdict::Incomplete.exit_code();
    if matches!(error, client::Error::Refused(_)) {
        Err(NodeError::AgentRefused(api.api_socket.clone(), error).into())
    } else if output.format == OutputFormat::Line {
        output::print(code, |out| writeln!(out, "incomplete - - - {problem}"))
    } else {
        output::to_stderr(&format!("pullprobe: {problem}"));
        Ok(code)
    }
}
