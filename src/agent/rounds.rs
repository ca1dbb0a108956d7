//! Probing the watched images, again and again, without being a burden to any registry.

use std::{collections::HashSet, time::Duration};

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    config::Config,
    context::{Agent, new_prober},
    heap,
    state::TimedResult,
};
use crate::{
    diagnose,
    fleet::Problem,
    model::{
        Cause, Depth, Finding, ImageResult, Job, PullPolicy, Reference, Verdict, exponential, text,
    },
    node::walk::WalkOptions,
    probe::Prober,
    render,
};

const IMAGES_AT_ONCE: usize = 4;
/// The longest random delay after a start or a reload, which may happen on every node at once.
const MAX_START_DELAY: Duration = Duration::from_secs(5);
/// The wait after a round without containerd, as at boot. It doubles up to the interval.
const FIRST_RETRY: Duration = Duration::from_secs(10);

pub async fn run(agent: &Agent) {
    let start_delay =
        || (agent.config().interval / 10).min(MAX_START_DELAY).mul_f64(fastrand::f64());
    let (mut wait, mut misses) = (start_delay(), 0);
    loop {
        wait = tokio::select! {
            biased;
            () = agent.stop.cancelled() => return,
            () = agent.round_wanted.notified() => start_delay(),
            () = tokio::time::sleep(wait) => {
                Box::pin(round(agent)).await;
                heap::trim_after_probes();
                let is_missed = agent.state().node.as_ref().is_some_and(|it| it.runtime.is_none());
                misses = if is_missed { misses + 1 } else { 0 };
                mean_wait(agent.config().interval, misses).mul_f64(0.75 + fastrand::f64() / 2.0)
            }
        };
    }
}

/// `misses` is the number of rounds in a row that containerd has not answered in.
fn mean_wait(interval: Duration, misses: u32) -> Duration {
    let retry = |doublings| exponential(FIRST_RETRY, interval, doublings);
    misses.checked_sub(1).map_or(interval, retry)
}

async fn round(agent: &Agent) {
    let (began, config) = (Instant::now(), agent.config());
    let options = WalkOptions { manifests: Some(agent.manifests.clone()), ..agent.options() };
    let Some(prober) = new_prober(options).await else { return };
    // At full depth each image tests the unmount, and the first to leak a mount must be the last.
    let at_once = if config.depth == Depth::Full { 1 } else { IMAGES_AT_ONCE };
    // New settings have asked for a round of their own, and this one may have far to go.
    let is_wanted = || !agent.stop.is_cancelled() && agent.config() == config;
    stream::iter(begin(agent, &prober).into_iter().take_while(|_| is_wanted()))
        .for_each_concurrent(at_once, |(image, policy)| {
            Box::pin(check(agent, &prober, &config, image, policy))
        })
        .await;
    if !is_wanted() {
        return;
    }
    let mut state = agent.state();
    state.backoffs.end_round(began);
    state.rounds += 1;
    state.last_round = Some((Timestamp::now(), began.elapsed()));
}

/// Forgets what is no longer watched, and gives the images with the oldest result first, so that
/// one which is always refused cannot keep the rest of its registry paused for ever.
fn begin(agent: &Agent, prober: &Prober) -> Vec<(String, PullPolicy)> {
    let (node, mut state) = (prober.node(), agent.state());
    // A daemon that is down cannot say which image it uses, so the last known one is kept.
    if node.runtime.is_some() || state.sandbox_image.is_none() {
        state.sandbox_image = Some(prober.profile().sandbox_image().into());
    }
    state.node = Some(node);
    let mut images: Vec<_> =
        state.watched().map(|(image, policy)| (image.clone(), policy)).collect();
    let names: HashSet<_> = images.iter().map(|(image, _)| image).collect();
    state.results.retain(|image, _| names.contains(image));
    agent.manifests.keep_only(&names.iter().filter_map(|image| image.parse().ok()).collect());
    images.sort_by_key(|(image, _)| state.results.get(image).map(|checked| checked.at));
    images
}

async fn check(agent: &Agent, prober: &Prober, config: &Config, image: String, policy: PullPolicy) {
    let (last, is_paused) = {
        let state = agent.state();
        let is_paused = |reference: Reference| state.backoffs.is_paused(&reference.registry);
        let last = state.results.get(&image).map(|checked| checked.result.clone());
        (last, image.parse().is_ok_and(is_paused))
    };
    if is_paused && last.is_some() {
        return;
    }
    // Only at sample depth does the prober leave out the unmount once a mount is stuck.
    let deepest = if agent.stuck_mount.is_set() { Depth::Sample } else { Depth::Full };
    let job = Job { pull_policy: policy, ..Job::new(&image, config.depth.min(deepest)) };
    let result = probe(agent, prober, &job, last.as_ref()).await;
    if agent.stop.is_cancelled() {
        return;
    }
    log_change(last.as_ref(), &result);
    let mut state = agent.state();
    if let Some(pause) = state.backoffs.note(&result, config.interval) {
        let pause = text::duration(pause);
        tracing::warn!(
            "{} met a rate limit, so its registry is left alone for {pause}",
            result.image
        );
    }
    state.results.insert(image, TimedResult { result, at: Timestamp::now() });
}

async fn probe(
    agent: &Agent,
    prober: &Prober,
    job: &Job,
    last: Option<&ImageResult>,
) -> ImageResult {
    let cause = |result: &ImageResult| result.failure.as_ref().map(|failure| failure.cause);
    // The prober caches only usable manifests. An unusable one stays so until its digest changes.
    let is_unusable = |last: &&ImageResult| {
        matches!(cause(last), Some(Cause::NoPlatform | Cause::NotAManifest))
            && last.digest.is_some()
            && last.depth == job.depth
    };
    if let Some(last) = last.filter(is_unusable) {
        let head = prober.probe(&Job { depth: Depth::Manifest, ..job.clone() }).await;
        if head.verdict != Verdict::Fail && head.digest == last.digest {
            return last.clone();
        }
    }
    let mut result = prober.probe(job).await;
    // The sandbox image needs no pull, and may be all that is watched.
    if skips_unmount(job, &result) {
        result
            .warnings
            .extend(prober.busy_unmount().await.map(|busy| note_paused_test(agent, busy, job)));
    }
    if cause(&result) == Some(Cause::Busy) {
        result.failure = result.failure.map(|busy| note_paused_test(agent, busy, job));
    }
    result
}

/// The depth takes in the unmount, but the node has the image, so the probe did not get there.
pub fn skips_unmount(job: &Job, result: &ImageResult) -> bool {
    job.depth > Depth::Manifest
        && job.pull_policy == PullPolicy::IfNotPresent
        && result.present == Some(true)
}

fn note_paused_test(agent: &Agent, busy: Finding, job: &Job) -> Finding {
    if !agent.stuck_mount.is_set() {
        return busy;
    }
    diagnose::agent::unmount_test_paused(busy, &job.image, job.pull_policy)
}

fn log_change(last: Option<&ImageResult>, result: &ImageResult) {
    let before = last.map_or((Verdict::Pass, None), |last| (last.verdict, Problem::behind(last)));
    if before == (result.verdict, Problem::behind(result)) {
        return;
    }
    let line = render::line::line(result);
    if result.verdict == Verdict::Pass {
        tracing::info!("{line}");
    } else {
        tracing::warn!("{line}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_that_never_has_containerd_settles_at_the_interval() {
        let seconds = |misses| mean_wait(Duration::from_mins(5), misses).as_secs();
        assert_eq!([0, 1, 2, 5, 6, u32::MAX].map(seconds), [300, 10, 20, 160, 300, 300]);
    }
}
