//! Running the chosen command.

use std::process::ExitCode;

use tokio::runtime::Builder;

use super::{
    audit, cluster,
    command::{self, Command},
    compare, complete, documents,
    error::{Outcome, UsageError},
    explain, node, output, show, why,
};
use crate::model::text;

const USAGE: u8 = 2;
/// Threads beside the main one. A node in trouble has no cores to spare, and each costs memory.
const WORKERS: usize = 2;

/// Runs the `pullprobe` command with this process's arguments.
pub fn main() -> ExitCode {
    let command = command::parse();
    ExitCode::from(block_on(command).unwrap_or_else(|error| {
        output::to_stderr(&format!("pullprobe: {}", text::printable(&error.to_string(), 2000)));
        USAGE
    }))
}

async fn run(command: Command) -> Outcome {
    match command {
        Command::Explain(args) => explain::run(args).await,
        Command::Cluster(args) => cluster::run(args).await,
        Command::Audit(args) => Box::pin(audit::run(args)).await,
        Command::Compare(args) => compare::run(args).await,
        Command::Why(args) => why::run(args).await,
        Command::Show(args) => show::run(&args),
        Command::Complete { words } => output::print(0, |out| complete::for_kubectl(&words, out)),
        Command::Completions { shell } => {
            output::print(0, |out| documents::completions(shell, out))
        }
        Command::Version => {
            output::print(0, |out| write!(out, "{}", command::definition().render_version()))
        }
        Command::Manual => output::print(0, documents::manual),
        Command::Check(args) => node::check::run(args).await,
        #[cfg(feature = "node")]
        Command::Url(args) => node::url::run(args).await,
        #[cfg(feature = "node")]
        Command::Settings { output, node } => node::settings::run(output, &node).await,
        #[cfg(feature = "node")]
        Command::Pulls { output, node } => node::pulls::run(output, &node).await,
        #[cfg(feature = "node")]
        Command::Agent(args) => node::agent::run(args).await,
        #[cfg(feature = "node")]
        Command::Status(args) => node::remote::status(args).await,
        #[cfg(feature = "node")]
        Command::Ask(args) => node::remote::ask(args).await,
        #[cfg(feature = "node")]
        Command::Answer(args) => node::request::run(args).await,
        #[cfg(not(feature = "node"))]
        Command::Answer(_)
        | Command::Url(_)
        | Command::Settings { .. }
        | Command::Pulls { .. }
        | Command::Agent(_)
        | Command::Status(_)
        | Command::Ask(_) => Err(UsageError::ClientBuild),
    }
}

fn block_on(command: Command) -> Outcome {
    let runtime = match command {
        // A probe's steps follow each other, and a second thread would have to be woken for each.
        Command::Check(_) => Builder::new_current_thread().enable_all().build(),
        _ => Builder::new_multi_thread().worker_threads(WORKERS).enable_all().build(),
    };
    let runtime = runtime.map_err(UsageError::Start)?;
    let outcome = runtime.block_on(Box::pin(run(command)));
    // Waiting could hang, because a read in `/proc` blocks while its process is stuck.
    runtime.shutdown_background();
    outcome
}
