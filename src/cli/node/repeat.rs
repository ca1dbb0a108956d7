//! `--repeat`: the same probes again and again, each time with a new look at the node.
//!
//! A new prober remembers no address, connection, token or dead host. That makes a run a fresh
//! pull, and keeps memory flat.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};

use super::progress::Runs;
use crate::{
    diagnose,
    model::{Job, Reference, Report, profile::NodeProfile},
    node::{
        puller::NodeOptions,
        walk::{ManifestCache, WalkOptions},
    },
    probe::Prober,
    verdict::repeats::{Stop, Tally},
};

pub struct Schedule {
    pub runs: u16,
    /// From the end of one run to the start of the next.
    pub interval: Duration,
    pub images_at_once: usize,
    pub shows_progress: bool,
}

pub async fn run(
    jobs: impl FnOnce(&NodeProfile) -> Vec<Job>,
    options: WalkOptions,
    schedule: &Schedule,
) -> Report {
    let (manifests, stop) = (Arc::<ManifestCache>::default(), &options.stop);
    let new_prober = |turn: u16| {
        Box::pin(Prober::new(WalkOptions {
            node: NodeOptions { address_turn: Some(turn.into()), ..options.node.clone() },
            manifests: Some(manifests.clone()),
            // Where a fault comes and goes, any change would seem to cure it.
            rehearses: false,
            ..options.clone()
        }))
    };
    let mut prober = new_prober(0).await;
    let (jobs, report) = (jobs(prober.profile()), prober.report(Vec::new()));
    let mut tallies: Vec<_> = jobs.iter().map(|_| Tally::default()).collect();
    let progress = Runs::new(schedule.runs, schedule.shows_progress);
    for done in 1..=schedule.runs {
        let open = jobs.iter().zip(&mut tallies).filter(|(_, tally)| tally.stop.is_none());
        let probe = async |(job, tally): (_, &mut Tally)| {
            let (result, visits) = prober.probe_as_run(job, jobs.len() == 1).await;
            tally.add(result, visits);
        };
        stream::iter(open).for_each_concurrent(schedule.images_at_once, probe).await;
        progress.show(done, tallies.iter().map(|tally| tally.count.failed).sum());
        if options.stuck_mount.is_set() {
            for tally in &mut tallies {
                tally.stop.get_or_insert(Stop::StuckMount);
            }
        }
        let is_over = done == schedule.runs || tallies.iter().all(|tally| tally.stop.is_some());
        if is_over || stop.is_cancelled() {
            break;
        }
        manifests.keep_only(&with_quota(&jobs, &tallies));
        drop(prober);
        if stop.run_until_cancelled(tokio::time::sleep(schedule.interval)).await.is_none() {
            break;
        }
        prober = new_prober(done).await;
        // A look that was cut short may have missed the daemon.
        if stop.is_cancelled() {
            break;
        }
    }
    let result = |tally| diagnose::repeats::result(tally, schedule.runs.into());
    let results = tallies.iter().filter_map(result).collect();
    Report { results, shared_run: options.limits.usage(), ..report }
}

/// The images whose manifests are fetched only once, since each GET of one counts as a pull.
fn with_quota(jobs: &[Job], tallies: &[Tally]) -> HashSet<Reference> {
    let counted = jobs.iter().zip(tallies).filter(|(_, tally)| tally.has_quota());
    counted.filter_map(|(job, _)| job.image.parse().ok()).collect()
}
