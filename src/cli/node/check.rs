//! `pullprobe check`, the default command, and `explain --probe`.

use std::path::PathBuf;

use super::probe::{self, job};
use crate::{
    cli::{
        args::{CheckArgs, ExplainArgs},
        error::{Outcome, UsageError},
        files, log, output,
    },
    diagnose,
    explain::Explanation,
    input::{Inputs, Wanted},
    model::{Depth, Job, Report, text},
};

pub async fn run(args: CheckArgs) -> Outcome {
    log::for_command(args.output.verbose);
    #[cfg(not(feature = "node"))]
    if args.node.view != crate::cli::args::ViewArg::Caller || args.pod.is_some() {
        return Err(UsageError::ClientBuild);
    }
    #[cfg(feature = "node")]
    if let Some(name) = &args.pod {
        return super::pod::run(name, &args).await;
    }
    let named =
        args.images.iter().map(|image| Wanted { image: image.clone(), ..Wanted::default() });
    let depth = if args.files.is_empty() { Depth::Full } else { Depth::Sample };
    let mut jobs = Vec::new();
    let mut origins = Vec::new();
    for wanted in named.chain(wanted_in(&args.files)?) {
        origins.push((wanted.ignored_secrets, wanted.sources, wanted.mention));
        jobs.push(Job {
            is_for_container: !wanted.wanted_by.is_empty(),
            wanted_by: wanted.wanted_by,
            namespaces: wanted.namespaces.into_iter().collect(),
            secrets: wanted.secrets.into(),
            ..job(wanted.image, depth, &args.probe)
        });
    }
    let mut report = probe::run(&jobs, &args.probe, args.output, &args.node).await?;
    for (result, (secrets, sources, mention)) in
        report.results.iter_mut().zip(origins.iter().cycle())
    {
        diagnose::manifest_secrets::annotate(result, secrets);
        result.sources.clone_from(sources);
        diagnose::mention::soften(result, *mention);
    }
    output::print_probed(report, args.output, args.probe.timeline)
}

fn wanted_in(paths: &[PathBuf]) -> Result<Vec<Wanted>, UsageError> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let mut inputs = Inputs::default();
    files::read(paths, &mut inputs)?;
    let name = text::list(paths.iter().map(|path| files::name_of(path)));
    inputs.wanted().map_err(|source| UsageError::Input { name, source })
}

/// Probes the images that pasted errors name, if there are any.
pub async fn named_by(
    explanation: &Explanation,
    args: &ExplainArgs,
) -> Result<Option<Report>, UsageError> {
    let images = explanation.images().into_iter();
    let jobs: Vec<_> = images.map(|image| job(image, Depth::Full, &args.probe)).collect();
    if jobs.is_empty() {
        output::to_stderr("pullprobe: the text names no image, so there is nothing to probe");
        return Ok(None);
    }
    probe::run(&jobs, &args.probe, args.output, &args.node).await.map(Some)
}
