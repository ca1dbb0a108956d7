//! Running a command's probes, with a progress bar, until they end or a signal comes.

use std::{fs::File, io, path::Path};

use super::{options, progress, repeat};
use crate::{
    cli::{
        args::{NodeArgs, OutputArgs, OutputFormat, ProbeArgs},
        error::{NodeError, UsageError, WhatIfError},
        signals,
    },
    model::{Depth, HeldLayers, Job, Platform, Report, SharedRun, profile::NodeProfile, text},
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

/// With several platforms, the report has every job's result for the first, then for the next.
pub async fn run(
    jobs: &[Job],
    args: &ProbeArgs,
    output: OutputArgs,
    node: &NodeArgs,
) -> Result<Report, UsageError> {
    let mut platforms = Vec::new();
    for platform in node.platforms.iter().map(Platform::normalised) {
        if !platforms.contains(&platform) {
            platforms.push(platform);
        }
    }
    let mut options = walk_options(args, &NodeArgs { platforms: Vec::new(), ..node.clone() })?;
    let mut probe_for = async |platform: Option<&Platform>| {
        options.node.platform = platform.cloned();
        let mut report = probe(|_| jobs.into(), options.clone(), args, output).await;
        for result in report.results.iter_mut().filter(|_| platforms.len() > 1) {
            result.platform = Some(report.node.platform.clone());
        }
        report
    };
    let mut report = probe_for(platforms.first()).await;
    for platform in platforms.iter().skip(1) {
        let next = probe_for(Some(platform)).await;
        report.results.extend(next.results);
        report.shared_run = next.shared_run;
        report.node.platform = text::list(&platforms);
    }
    Ok(report)
}

/// For jobs that depend on the node.
pub async fn run_with(
    jobs: impl FnOnce(&NodeProfile) -> Vec<Job>,
    args: &ProbeArgs,
    output: OutputArgs,
    node: &NodeArgs,
) -> Result<Report, UsageError> {
    Ok(probe(jobs, walk_options(args, node)?, args, output).await)
}

fn walk_options(args: &ProbeArgs, node: &NodeArgs) -> Result<WalkOptions, UsageError> {
    let node = options::read(node)?;
    let runtime_pull = args.runtime_pull;
    if runtime_pull && node.what_if.is_set() {
        return Err(NodeError::from(WhatIfError::RuntimePull).into());
    }
    if runtime_pull && args.repeat.is_some() {
        return Err(NodeError::RepeatedRuntimePull.into());
    }
    let shared_run = args.shared_run.as_deref().map(read_shared_run).transpose()?;
    let stop = signals::stop_on_signal();
    signals::refuse_to_suspend();
    Ok(WalkOptions {
        node,
        runtime_pull,
        rehearses: true,
        limits: RegistryLimits::for_run(shared_run).into(),
        stop,
        ..WalkOptions::default()
    })
}

async fn probe(
    jobs: impl FnOnce(&NodeProfile) -> Vec<Job>,
    options: WalkOptions,
    args: &ProbeArgs,
    output: OutputArgs,
) -> Report {
    if let Some(runs) = args.repeat {
        let schedule = repeat::Schedule {
            runs,
            interval: args.interval.unwrap_or_default(),
            images_at_once: args.jobs.into(),
            shows_progress: output.verbose == 0,
        };
        return Box::pin(repeat::run(jobs, options, &schedule)).await;
    }
    let stop = options.stop.clone();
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
    report
}

fn read_shared_run(path: &Path) -> Result<SharedRun, NodeError> {
    let bytes = File::open(path).and_then(read_bounded);
    let run = bytes.and_then(|bytes| serde_json::from_slice(&bytes).map_err(io::Error::other));
    run.map_err(|error| NodeError::SharedRun(path.into(), error))
}
