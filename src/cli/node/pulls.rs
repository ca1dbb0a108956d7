//! `pullprobe pulls`.

use super::options;
use crate::{
    cli::{
        args::{NodeArgs, OutputArgs},
        error::Outcome,
        log, output,
    },
    probe,
    render::Answer,
};

pub async fn run(output: OutputArgs, node: &NodeArgs) -> Outcome {
    output::refuse_script(output)?;
    log::for_command(output.verbose);
    let pulls = probe::pulls(&options::read(node)?).await;
    output::print_answer(pulls.verdict.exit_code(), &Answer::Pulls(pulls), output)
}
