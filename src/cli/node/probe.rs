//! Running a command's probes, with a progress bar, until they end or a signal comes.

use std::{fs::File, io, path::Path};

use super::{options, progress, repeat};
use crate::{
    cli::{
        args::{NodeArgs, OutputArgs, OutputFormat, ProbeArgs},
        error::{NodeError, UsageError, WhatIfError},
        signals,
    },
    model::{Depth, HeldLayers, Job, Report, SharedRun, profile::NodeProfile},
    node::{host::read_bounded, walk::WalkOptions},
    probe::Prober,
    registry::RegistryLimits,
};

pub fn job(image: String, default_depth: Depth, args: &ProbeArgs) -> Job {
    Job {
        pull_policy: args.pull_policy.unwrap_or_default(),
        held_layers: if args.depth.is_some() { HeldLayers::Pulled } else { HeldLayers::Reused },
        ..Job::new(image, args.depth.unwrap_or(default_depth))
    }
}

pub async fn run(
    jobs: &[Job],
    args: &ProbeArgs,
    output: OutputArgs,
    node: &NodeArgs,
) -> Result<Report, UsageError> {
    run_with(|_| jobs.into(), args, output, node).await
}

/// For jobs that depend on the node.
pub async fn run_with(
    jobs: impl FnOnce(&NodeProfile) -> Vec<Job>,
    args: &ProbeArgs,
    output: OutputArgs,
    node: &NodeArgs,
) -> Result<Report, UsageError> {
    let (node, runtime_pull) = (options::read(node)?, args.runtime_pull);
    if runtime_pull && node.what_if.is_set() {
        return Err(NodeError::from(WhatIfError::RuntimePull).into());
    }
    if runtime_pull && args.repeat.is_some() {
        return Err(NodeError::RepeatedRuntimePull.into());
    }
    let shared_run = args.shared_run.as_deref().map(read_shared_run).transpose()?;
    let stop = signals::stop_on_signal();
    signals::refuse_to_suspend();
    let options = WalkOptions {
        node,
        runtime_pull,
        rehearses: true,
        limits: RegistryLimits::for_run(shared_run).into(),
        stop: stop.clone(),
        ..WalkOptions::default()
    };
    if let Some(runs) = args.repeat {
        let schedule = repeat::Schedule {
            runs,
            interval: args.interval.unwrap_or_default(),
            images_at_once: args.jobs.into(),
            shows_progress: output.verbose == 0,
        };
        return Ok(Box::pin(repeat::run(jobs, options, &schedule)).await);
    }
    let prober = Prober::new(options).await;
    let jobs = jobs(prober.profile());
    let progress_bar = progress::draw(prober.progress(), jobs.len(), &stop);
    let mut report = tokio::select! {
        report = prober.probe_all(&jobs, args.jobs.into()) => report,
        never = progress_bar, if output.verbose == 0 => match never {},
    };
    if output.format == OutputFormat::Json {
        report.facts = Some(prober.facts(&report.results).await);
    }
    Ok(report)
}

fn read_shared_run(path: &Path) -> Result<SharedRun, NodeError> {
    let bytes = File::open(path).and_then(read_bounded);
    let run = bytes.and_then(|bytes| serde_json::from_slice(&bytes).map_err(io::Error::other));
    run.map_err(|error| NodeError::SharedRun(path.into(), error))
}
