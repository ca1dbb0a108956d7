//! Probes for pods: a sample of each image, and then a search as deep as kubelet's error points.

use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::Prober;
use crate::{
    diagnose::event::{Probed, Reach},
    input,
    model::{
        Awaited, Depth, FetchedSecret, Job, PodSecrets, Verdict,
        request::{Request, RequestedJob},
    },
    verdict::{
        self,
        kubelet_error::{Search, search_after},
    },
};

/// The bound on the requests to each host holds whatever this is.
const IMAGES_AT_ONCE: usize = 24;

impl Prober {
    /// One probe, at the job's own depth.
    pub async fn probe_for_pod(&self, job: &Job) -> Probed {
        let (result, pull, judgement) = self.examine(job, false).await;
        Probed { result, verdict: verdict::pod::judge(&pull, &judgement), reach: Reach::Sample }
    }

    /// Looks for kubelet's fault in whole layers, of which it downloads at most `bytes`.
    pub async fn search(&self, job: &Job, wanted: Search, bytes: u64) -> Probed {
        let (search, reach) = match wanted {
            Search::Download => (wanted, Reach::Downloaded),
            // Unpacking might leak another mount.
            Search::Unpack if self.0.has_stuck_mount() => (Search::Download, Reach::Unsearched),
            Search::Unpack => (wanted, Reach::Unpacked),
        };
        Probed { reach, ..self.probe_for_pod(&search.job(job, bytes)).await }
    }

    /// Probes a request's jobs, and calls `found` with each one's index as soon as it has a result.
    /// A job that is then searched gets a second call, whose result replaces the first.
    pub async fn answer(&self, request: &Request, mut found: impl FnMut(usize, Probed)) {
        let sandbox_image = self.profile().sandbox_image();
        let job = |asked| job_of(asked, &request.secrets, sandbox_image);
        let jobs: Vec<_> = request.jobs.iter().map(job).collect();
        let samples = (0..jobs.len()).map(|at| {
            let sample = self.probe_for_pod(&jobs[at]);
            async move { (at, sample.await) }
        });
        let mut samples = stream::iter(samples).buffer_unordered(IMAGES_AT_ONCE);
        let mut searches = Vec::new();
        while let Some((at, mut sampled)) = samples.next().await {
            let result = &mut sampled.result;
            if let (None, Some(error)) = (request.jobs[at].depth, &jobs[at].kubelet_error) {
                searches.extend(search_after(result, Some(error)).map(|search| (at, search)));
            }
            let is_undecided =
                jobs[at].start_failure.is_some() && result.verdict == Verdict::Incomplete;
            if is_undecided && request.jobs[at].depth.is_none() {
                searches.extend(search_after(result, None).map(|search| (at, search)));
            }
            // An audit has thousands of images, and shows no steps.
            if jobs[at].audit.is_some() {
                (result.trail, result.stages, result.timeline) = Default::default();
            }
            found(at, sampled);
        }
        searches.sort_by_key(|(at, _)| *at);
        let before = self.received();
        for (at, search) in searches {
            let left = request.search_bytes.saturating_sub(self.received() - before);
            if left > 0 {
                found(at, self.search(&jobs[at], search, left).await);
            }
        }
    }
}

fn job_of(asked: &RequestedJob, secrets: &[FetchedSecret], sandbox_image: &str) -> Job {
    let image = if asked.is_sandbox_image { sandbox_image } else { &asked.image };
    let own = asked.secrets.iter().filter_map(|&at| secrets.get(at)).map(FetchedSecret::parse);
    let job = Job {
        pull_policy: asked.pull_policy,
        secrets: Arc::new(PodSecrets(own.collect()).merged()),
        is_for_container: asked.is_for_container,
        namespaces: asked.namespaces.clone(),
        audit: asked.audit.clone(),
        ..Job::new(image, asked.depth.unwrap_or(Depth::Sample))
    };
    let job = input::waiting_job(job, &asked.wait);
    if asked.is_being_pulled { Job { awaited: Awaited::Surely, ..job } } else { job }
}
