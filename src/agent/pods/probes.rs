//! The probes of one stuck image: a sample, and then as deep as kubelet's error points.

use std::time::Duration;

use tokio::{sync::Mutex, time::timeout};

use super::budget::DownloadBudget;
use crate::{
    agent::context::Agent,
    diagnose::event::{Probed, Reach},
    model::{Cause, Digest, Job, KubeletError},
    verdict::kubelet_error::{outlasts_a_sample, search_after},
};

/// A tenant's own registry can be as slow as it likes, and send as much.
const SAMPLE_LIMIT: Duration = Duration::from_mins(2);
const SAMPLE_BYTES: u64 = 96 << 20;
const SEARCH_LIMIT: Duration = Duration::from_mins(10);
/// For manifests and what is under way when the budget runs out.
const SPARE_BYTES: u64 = 8 << 20;
/// Waiting longer for another search to end would hold a slot that another namespace may need.
const TURN_LIMIT: Duration = Duration::from_secs(20);
/// For an image whose search was cut short.
const MAX_SEARCHES: u32 = 3;

/// An earlier search of whole layers, which stands while the image and the error do.
#[derive(Clone)]
pub struct Searched {
    subject: (Option<Digest>, Option<Cause>),
    count: u32,
    found: Probed,
}

pub struct Probes<'a> {
    agent: &'a Agent,
    /// Held for the whole of a search, so that two cannot spend the same bytes.
    budget: Mutex<DownloadBudget>,
}

impl<'a> Probes<'a> {
    pub fn new(agent: &'a Agent) -> Self {
        Self { agent, budget: Mutex::default() }
    }

    /// None if the agent stops first.
    pub async fn run(
        &self,
        namespace: &str,
        job: &Job,
        searched: &mut Option<Box<Searched>>,
    ) -> Option<Probed> {
        let (sampled, _) =
            self.agent.probe_for_tenant(job, None, SAMPLE_LIMIT, SAMPLE_BYTES).await?;
        let set = self.agent.config().full_depth_budget;
        // A budget that the operator has set asks for a search whatever the error.
        let asked_for = || search_after(&sampled.result, None).filter(|_| set > Some(0));
        let search = search_after(&sampled.result, job.kubelet_error.as_ref()).or_else(asked_for);
        let Some(search) = search else { return Some(sampled) };
        let cause = job.kubelet_error.as_ref().and_then(KubeletError::cause);
        let subject = (sampled.result.digest.clone(), cause);
        let earlier = searched.clone().filter(|it| it.subject == subject);
        let unsearched = Probed { reach: Reach::Unsearched, ..sampled };
        if let Some(earlier) = earlier.as_ref().filter(|it| it.is_final()) {
            return Some(earlier.lasting().unwrap_or(unsearched));
        }
        let Ok(mut budget) = timeout(TURN_LIMIT, self.budget.lock()).await else {
            return Some(earlier.and_then(|it| it.lasting()).unwrap_or(unsearched));
        };
        let left = budget.left_for(namespace, set);
        if left == 0 {
            let shallow = Probed { reach: Reach::SampleOnly, ..unsearched };
            return Some(earlier.and_then(|it| it.lasting()).unwrap_or(shallow));
        }
        let most = left.saturating_add(SPARE_BYTES);
        let (found, bytes) =
            self.agent.probe_for_tenant(job, Some((search, left)), SEARCH_LIMIT, most).await?;
        budget.add(namespace, bytes);
        let count = earlier.map_or(0, |earlier| earlier.count) + 1;
        *searched = Some(Box::new(Searched { subject, count, found: found.clone() }));
        Some(found)
    }
}

impl Searched {
    fn is_final(&self) -> bool {
        let Probed { result, reach, .. } = &self.found;
        let is_whole = result.reason().is_none_or(|it| it.cause != Cause::OverBudget)
            && (*reach != Reach::Unsearched || result.failure.is_some());
        (is_whole && self.lasting().is_some()) || self.count >= MAX_SEARCHES
    }

    /// None if the search met something that a later sample has disproved, or that soon passes.
    fn lasting(&self) -> Option<Probed> {
        let Probed { result, verdict, .. } = &self.found;
        let lasts = match (&result.failure, result.reason()) {
            (Some(failure), _) => result.rate_limit.is_none() && outlasts_a_sample(failure.cause),
            (None, Some(reason)) => verdict.did_not_recur || reason.cause == Cause::OverBudget,
            (None, None) => true,
        };
        lasts.then(|| self.found.clone())
    }
}
