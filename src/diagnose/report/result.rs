//! One image's or file's result, and the node's, as the report has them.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    finding::Wording,
    overview::{self, Overview},
    rehearsal, trail, what_if,
};
use crate::{
    diagnose::{
        context::PullContext,
        remedy,
        runtime::{dispatch, terms::terms},
    },
    model::{
        Depth, Finding, ImageResult, Job, Mention, Node, Quoted, Reused, SettingsView,
        observation::{
            ConnectionLog, DaemonFault, Event, FileFetch, LayerCheck, OtherRuntime, Presence, Pull,
            RuntimeCheck, RuntimePull, RuntimeState, TrailEntry,
        },
        profile::{EnvSource, NodeProfile},
        text,
    },
    verdict::{Judgement, Outcome, Problem, file::FileJudgement},
};

pub fn node(node: &NodeProfile, runtime: &RuntimeCheck) -> Node {
    let version = node.daemon().and_then(|daemon| daemon.reported_version.as_ref());
    let other = match &runtime.fault {
        Some(DaemonFault::Unfollowed(OtherRuntime {
            state: RuntimeState::Answers(Some(said)),
            ..
        })) => Some(said.to_string()),
        _ => None,
    };
    Node {
        name: node.name.to_string(),
        runtime: version.map(|version| format!("{} {version}", terms(node).name)).or(other),
        snapshotter: version.and(dispatch::storage_driver(node)),
        platform: node.platform.to_string(),
        view: match node.env_source {
            EnvSource::Daemon(_) | EnvSource::ServiceFiles => SettingsView::Daemon,
            EnvSource::Caller => SettingsView::Caller,
        },
        what_if: what_if::changes(node),
        leaked_tmpmounts: runtime.leaked_mounts.iter().map(ToString::to_string).collect(),
    }
}

/// `image` is the job's name as it may be shown.
pub fn result(
    image: String,
    job: &Job,
    pull: &Pull,
    judgement: &Judgement,
    node: &NodeProfile,
) -> ImageResult {
    let walk = pull.registry.as_ref();
    let leading = walk.zip(judgement.leading).map(|(walk, at)| &walk.attempts[at]);
    let context = pull.reference.as_ref().ok().zip(walk).map(|(reference, walk)| PullContext {
        node,
        reference,
        is_for_container: job.is_for_container,
        route: &walk.route,
        logins: &walk.logins,
        resolved_by: leading.and_then(|attempt| {
            Some(&attempt.hosts.iter().find(|host| host.cause.is_none())?.endpoint.address)
        }),
        connections: leading.map_or(&[], |attempt| &attempt.connections),
    });
    let overview = Overview {
        hosts: leading.map(overview::hosts).unwrap_or_default(),
        identities: walk.map(|walk| overview::identities(walk, judgement)).unwrap_or_default(),
        judgement,
    };
    let wording = Wording {
        node,
        runtime: &pull.runtime,
        image: &image,
        pull: context.as_ref().zip(Some(&overview)),
    };
    let (mut failure, mut warnings) = findings(&judgement.outcome, &judgement.warnings, &wording);
    let problems = judgement.outcome.problem().into_iter().chain(&judgement.warnings);
    for (problem, finding) in problems.zip(failure.iter_mut().chain(&mut warnings)) {
        if let Some(context) = &context {
            rehearsal::vet(finding, &problem.fault, &pull.rehearsals, context);
        }
    }
    if let Some(failure) = &mut failure {
        rehearsal::apply(&pull.rehearsals, judgement, &wording, failure, &mut warnings);
    }
    for finding in failure.iter_mut().chain(&mut warnings) {
        what_if::drop_script(finding, node);
    }
    ImageResult {
        platform: None,
        reference: pull.reference.clone().ok(),
        digest: judgement.digest().cloned(),
        verdict: judgement.outcome.verdict(),
        stages: judgement.stages.iter().map(|stage| trail::stage(stage, node)).collect(),
        depth: pull.depth,
        present: match (&pull.runtime_pull, &pull.presence) {
            (Some(RuntimePull::Ended { outcome: Ok(()), .. }), _)
            | (_, Presence::Present | Presence::Withheld) => Some(true),
            (_, Presence::Absent) => Some(false),
            (_, Presence::Unknown | Presence::NoAnswer(_) | Presence::Interrupted) => None,
        },
        wanted_by: job.wanted_by.iter().map(|name| text::printable(name, 400)).collect(),
        hosts: overview.hosts,
        hosts_needed: leading.map(|it| hosts_needed(&it.connections)).unwrap_or_default(),
        identities: overview.identities,
        downloaded_bytes: leading.map_or(0, |attempt| attempt.downloaded_bytes),
        reused: reused(&judgement.trail),
        quota_remaining: leading.and_then(|attempt| attempt.quota),
        rate_limit: None,
        trail: judgement.trail.iter().map(|entry| trail::step(entry, Some(pull), node)).collect(),
        timeline: Vec::new(),
        slowest: None,
        pull_estimate: None,
        repeats: None,
        sources: Vec::new(),
        mention: Mention::default(),
        image,
        failure: failure.map(|failure| remedy::with_cure(failure, &warnings, &judgement.warnings)),
        warnings,
    }
}

/// `url` is as it may be shown.
pub fn file_result(
    url: &Quoted,
    fetch: &FileFetch,
    judgement: &FileJudgement,
    node: &NodeProfile,
) -> ImageResult {
    let wording = Wording { node, runtime: &RuntimeCheck::default(), image: "", pull: None };
    let (failure, warnings) = findings(&judgement.outcome, &judgement.warnings, &wording);
    ImageResult {
        verdict: judgement.outcome.verdict(),
        failure,
        warnings,
        stages: judgement.stages.iter().map(|stage| trail::stage(stage, node)).collect(),
        hosts_needed: hosts_needed(&fetch.connections),
        trail: judgement.trail.iter().map(|entry| trail::step(entry, None, node)).collect(),
        ..ImageResult::empty(url.to_string(), Depth::Sample)
    }
}

/// The failure, and the warnings. The reason for an incomplete verdict is the first of those.
fn findings(
    outcome: &Outcome,
    warnings: &[Problem],
    wording: &Wording<'_>,
) -> (Option<Finding>, Vec<Finding>) {
    let (failure, reason) = match outcome {
        Outcome::Pass => (None, None),
        Outcome::Incomplete(reason) => (None, Some(&**reason)),
        Outcome::Fail(problem) => (Some(wording.finding(problem)), None),
    };
    (failure, reason.into_iter().chain(warnings).map(|it| wording.finding(it)).collect())
}

/// The last pull counts: one that failed on a stand-in parent is made again in full.
fn reused(trail: &[TrailEntry]) -> Option<Reused> {
    trail.iter().rev().find_map(|entry| match entry.event {
        Event::LayersRead {
            check: check @ (LayerCheck::Stored { .. } | LayerCheck::VerifiedAbove(_)),
            ..
        } => Some(check.reused()),
        _ => None,
    })?
}

fn hosts_needed(connections: &[Arc<ConnectionLog>]) -> Vec<String> {
    let hosts = connections.iter().map(|log| log.path.target_with_port().to_string());
    hosts.collect::<BTreeSet<_>>().into_iter().collect()
}
