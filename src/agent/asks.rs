//! Probes that a caller of the API asks for.

use futures_util::StreamExt;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;

use super::{
    context::{Agent, new_prober},
    heap, rounds,
};
use crate::{
    model::{
        Cause, Depth, ImageResult, Job, PullPolicy, Report, SharedRun, Stage, Status, Verdict,
    },
    node::walk::WalkOptions,
    registry::RegistryLimits,
};

const ASKS_AT_ONCE: usize = 4;
const IMAGES_AT_ONCE: usize = 4;

#[derive(Debug)]
pub struct ProbeRequest {
    pub images: Vec<String>,
    /// By default, that of the agent's rounds.
    pub depth: Option<Depth>,
    pub pull_policy: PullPolicy,
    pub shared_run: Option<SharedRun>,
    /// After this long the probes stop, and the answer holds what they have.
    pub limit_seconds: Option<u64>,
}

pub struct Ask {
    pub request: ProbeRequest,
    pub stop: CancellationToken,
    pub answer: oneshot::Sender<Report>,
}

pub async fn run(agent: &Agent, asks: mpsc::Receiver<Ask>) {
    let asks = ReceiverStream::new(asks).take_until(agent.stop.cancelled());
    asks.for_each_concurrent(ASKS_AT_ONCE, |ask| async {
        if let Some(report) = Box::pin(answer(agent, ask.request, ask.stop)).await {
            let _ = ask.answer.send(report);
        }
        heap::trim_after_probes();
    })
    .await;
}

/// It shares no cache with the rounds, and tests the unmount even when they have stopped that.
async fn answer(agent: &Agent, request: ProbeRequest, stop: CancellationToken) -> Option<Report> {
    let depth = request.depth.unwrap_or_else(|| agent.config().depth);
    let job = |image| Job { pull_policy: request.pull_policy, ..Job::new(image, depth) };
    let jobs: Vec<_> = request.images.into_iter().map(job).collect();
    let options = WalkOptions { retests_unmount: true, stop: stop.clone(), ..agent.options() };
    let limits = RegistryLimits::for_run(request.shared_run).into();
    let prober = new_prober(WalkOptions { rehearses: true, limits, ..options }).await?;
    let mut report = prober.probe_all(&jobs, IMAGES_AT_ONCE).await;
    if report.verdict() == Verdict::Pass {
        // An account may have been unlocked, with no change to its login.
        agent.limits.logins.end_pauses();
    }
    let mut has_unmounted = unmounts(&report.results);
    let mut results = jobs.iter().zip(&mut report.results);
    if agent.stuck_mount.is_set()
        && let Some((_, result)) = results.find(|(job, result)| rounds::skips_unmount(job, result))
    {
        let busy = prober.busy_unmount().await;
        has_unmounted = busy.is_none() && !stop.is_cancelled();
        result.warnings.extend(busy);
    }
    if has_unmounted && agent.stuck_mount.clear() {
        tracing::info!("the unmount works again, so rounds go back to testing it");
        agent.round_wanted.notify_one();
    }
    Some(report)
}

fn unmounts(results: &[ImageResult]) -> bool {
    let mut stages = results.iter().flat_map(|result| &result.stages);
    stages.any(|stage| (stage.stage, stage.status) == (Stage::Unmount, Status::Pass))
        && results.iter().filter_map(ImageResult::reason).all(|why| why.cause != Cause::Busy)
}
