//! Trying cures for workloads, from where the command runs.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, stream};

use super::caller::Caller;
use crate::{
    fleet::cure::{Case, Choice, Trial, Trials, candidates, may_be_the_workloads},
    kube::{Client, cure::stored_secrets},
    model::{
        Depth, FetchedSecret,
        cure::{Proposal, StoredSecret},
        request::{Request, RequestedJob},
    },
};

pub const READS_AT_ONCE: usize = 8;
/// For one round of trials. A laptop often has no way to a cluster's registry.
const ROUND_SECONDS: u64 = 10;
/// In one run. What would need more is offered as untried, or not at all.
const MAX_TRIALS: usize = 200;

/// The cure for each case. `unapplied` are secrets that come with the workloads' manifests.
pub async fn propose(
    client: Option<&Client>,
    caller: &Caller,
    cases: &[Case],
    unapplied: &[FetchedSecret],
) -> Vec<Option<Proposal>> {
    let stored = secrets(client, cases, unapplied).await;
    let of_case = |case: &Case| match stored.get(case.namespace.as_str()) {
        Some(stored) if may_be_the_workloads(&case.failure) => candidates(case, stored),
        _ => Vec::new(),
    };
    let candidates: Vec<_> = cases.iter().map(of_case).collect();
    let mut trials = Trials::default();
    let mut left = MAX_TRIALS;
    // A round has one trial for each case, so that no login is sent once another has worked.
    loop {
        let mut proposals = Vec::new();
        let mut wanted = BTreeMap::new();
        for (case, candidates) in cases.iter().zip(&candidates) {
            match trials.choose(case, candidates) {
                Choice::Made(proposal) => proposals.push(proposal),
                Choice::Try(trial) => drop(wanted.insert(trial.key(), trial)),
            }
        }
        if wanted.is_empty() {
            return proposals;
        }
        let wanted: Vec<_> = wanted.into_values().collect();
        let made = &wanted[..wanted.len().min(left)];
        left -= made.len();
        let report = caller.ask(&request(made), None).await;
        for (at, trial) in wanted.iter().enumerate() {
            trials.record(trial, report.results.get(at));
        }
    }
}

/// By namespace, for those that have a case which they might cure.
async fn secrets<'a>(
    client: Option<&Client>,
    cases: &'a [Case],
    unapplied: &[FetchedSecret],
) -> BTreeMap<&'a str, Vec<StoredSecret>> {
    let mut named = BTreeMap::<_, BTreeSet<_>>::new();
    for case in cases.iter().filter(|case| may_be_the_workloads(&case.failure)) {
        named.entry(case.namespace.as_str()).or_default().extend(case.secret_names());
    }
    let read = async |(namespace, names): (&'a str, BTreeSet<&'a str>)| {
        let own: Vec<_> = unapplied.iter().filter(|new| new.namespace == namespace).collect();
        let mut stored = match client {
            Some(client) => stored_secrets(client, namespace, &names).await,
            None => Vec::new(),
        };
        stored.retain(|old| own.iter().all(|new| new.name != old.fetched.name));
        stored.extend(own.into_iter().cloned().map(StoredSecret::unapplied));
        (namespace, stored)
    };
    stream::iter(named).map(read).buffer_unordered(READS_AT_ONCE).collect().await
}

/// Up to the manifest's `HEAD`, which spends no pull quota.
fn request(trials: &[&Trial]) -> Request {
    let mut request = Request { seconds: ROUND_SECONDS, ..Request::default() };
    for trial in trials {
        let job = RequestedJob {
            image: trial.image.clone(),
            depth: Some(Depth::Manifest),
            is_for_container: true,
            secrets: trial.secrets.iter().map(|secret| request.add_secret(secret)).collect(),
            ..RequestedJob::default()
        };
        request.jobs.push(job);
    }
    request
}
