//! The rules in their order: from all that was seen of a pull to its verdict.

use std::time::Duration;

use super::{
    AttemptVerdict, Outcome, Problem, SkipReason, StageVerdict, cannot_start, judge_attempt,
    kubelet_error, logins, mistakes, origin, runtime_pull,
    stages::judge_stages,
    start,
    unseen_settings::{bears_on, may_follow_other_files, withhold_verdict, would_change},
    warnings::{distinct, is_same},
};
use crate::model::{
    Depth, Digest, Quoted, Stage, Status,
    observation::{
        DaemonFault, Event, Fault, Presence, Pull, PullError, RegistryWalk, RuntimePull, TrailEntry,
    },
    profile::{NodeProfile, Notice},
};

#[derive(Clone, Debug)]
pub struct Judgement {
    pub outcome: Outcome,
    /// None of them repeats the outcome's own problem.
    pub warnings: Vec<Problem>,
    pub stages: Vec<StageVerdict>,
    pub trail: Vec<TrailEntry>,
    /// One for each of the pull's attempts.
    pub attempts: Vec<AttemptVerdict>,
    /// The index of the attempt that counts.
    pub leading: Option<usize>,
}

impl Judgement {
    pub fn digest(&self) -> Option<&Digest> {
        self.attempts[self.leading?].digest.as_ref()
    }

    /// For each 429 that the pull met, its `Retry-After` if it had one.
    pub fn rate_limits(&self) -> impl Iterator<Item = Option<&str>> {
        let faults = self.attempts.iter().flat_map(|attempt| &attempt.faults);
        faults.filter(|fault| fault.is_rate_limit()).map(|fault| {
            fault.refusal().and_then(|refusal| refusal.header("retry-after")).map(Quoted::as_str)
        })
    }
}

pub fn judge(pull: &Pull, node: &NodeProfile) -> Judgement {
    let observed = pull.registry.iter().flat_map(|walk| &walk.attempts);
    let attempts: Vec<_> = observed.map(|attempt| judge_attempt(attempt, node)).collect();
    let (leading, mut warnings) = (logins::furthest(&attempts), Vec::new());
    let mut outcome = match (start::before_registry(pull, node), &pull.registry) {
        (Some(outcome), _) => outcome,
        (None, Some(walk)) => judge_walk(pull, walk, &attempts, node, &mut warnings),
        (None, None) => Outcome::of(Fault::Interrupted),
    };
    if let (Outcome::Pass, Some(damage)) = (&outcome, &pull.damage) {
        outcome = Outcome::of(damage.clone());
    }
    if let (Some(start), Some(walk)) = (&pull.start, &pull.registry)
        && cannot_start::by_node_copy(start, &node.platform).is_none()
    {
        let attempt = leading.map(|at| &walk.attempts[at]);
        let (compared, displaced) =
            cannot_start::by_comparison(start, outcome, attempt, pull.depth, &node.platform);
        outcome = compared;
        warnings.extend(displaced);
    }
    outcome = origin::note(outcome, pull, node);
    let is_other_runtime = matches!(pull.runtime.fault, Some(DaemonFault::Unfollowed(_)));
    if let Some(real_pull) = &pull.runtime_pull {
        if is_other_runtime && runtime_pull::failed_otherwise(real_pull, &outcome) {
            warnings.extend(outcome.problem().cloned());
            outcome = Outcome::Pass;
        }
        let (after, overturned) = runtime_pull::after(real_pull, outcome);
        outcome = after;
        warnings.extend(overturned);
    }
    // What could not be checked without the daemon is never a pass.
    let mut stopped_at = None;
    if let (Ok(_), Outcome::Incomplete(gap)) =
        (&pull.reference, start::runtime(&pull.runtime, node))
    {
        match outcome.problem() {
            _ if is_other_runtime && is_settled_by_cri(pull, node) => warnings.push(*gap),
            None => outcome = Outcome::Incomplete(gap),
            Some(met) if is_other_runtime && kubelet_error::confirms(pull, &met.fault) => {
                warnings.push(*gap);
            }
            // The runtime may not meet this fault, since its own settings were not seen.
            Some(met)
                if is_other_runtime && !matches!(met.fault, Fault::Interrupted)
                    || may_follow_other_files(&met.fault, &pull.runtime) =>
            {
                stopped_at = Some(met.fault.stage()).filter(|&stage| stage > Stage::Runtime);
                warnings.insert(0, met.clone());
                outcome = Outcome::Incomplete(gap);
            }
            Some(_) => warnings.insert(0, *gap),
        }
    }
    if let (Ok(_), Some(runtime)) = (&pull.reference, pull.runtime.passed_over.clone()) {
        warnings.insert(0, Fault::Daemon(DaemonFault::Unfollowed(runtime)).into());
    }
    let mut warnings = distinct(warnings);
    warnings.retain(|it| !outcome.problem().is_some_and(|lead| is_same(&lead.fault, &it.fault)));
    let trail = trail(pull, leading, &outcome);
    let node_has_image = leading.is_some_and(|at| attempts[at].node_has_image);
    let stages = judge_stages(Stage::ALL, &outcome, &trail, |stage| {
        let stopped = (stopped_at == Some(stage)).then_some(SkipReason::CouldNotFinish);
        stopped.or_else(|| left_out(pull, node, node_has_image, stage))
    });
    // Last, because each stage that passed did pass.
    let outcome = kubelet_error::withhold_pass(outcome, pull);
    Judgement { outcome, warnings, stages, trail, attempts, leading }
}

/// Whether the runtime's own answers decide the pull, so that its settings do not matter.
fn is_settled_by_cri(pull: &Pull, node: &NodeProfile) -> bool {
    match &pull.runtime_pull {
        Some(RuntimePull::Ended { outcome, .. }) => !matches!(outcome, Err(PullError::NoAnswer(_))),
        Some(RuntimePull::NoCri | RuntimePull::Interrupted) => false,
        None => {
            matches!(pull.presence, Presence::Present | Presence::Withheld | Presence::Absent)
                && start::before_registry(pull, node).is_some()
        }
    }
}

fn judge_walk(
    pull: &Pull,
    walk: &RegistryWalk,
    attempts: &[AttemptVerdict],
    node: &NodeProfile,
    warnings: &mut Vec<Problem>,
) -> Outcome {
    let unusable = walk.logins.unusable.iter().cloned().map(Notice::CredentialsUnusable);
    let has_passed = attempts.iter().any(|attempt| matches!(attempt.outcome, Outcome::Pass));
    let of_node = node.notices.iter().filter(|notice| bears_on(notice, &walk.route, has_passed));
    let faults = || attempts.iter().flat_map(|attempt| &attempt.faults);
    let of_route = walk.route.notices.iter().filter(|notice| would_change(notice, faults()));
    let notices = of_node.chain(of_route).cloned().chain(unusable);
    warnings.extend(notices.map(Fault::Notice).map(Problem::from));
    if let Err(fault) = &walk.route.endpoints {
        warnings.extend(walk.hints.iter().cloned().map(Problem::from));
        return Outcome::of(fault.clone().into());
    }
    let Some(at) = logins::furthest(attempts) else { return Outcome::of(Fault::Interrupted) };
    let others = attempts
        .iter()
        .enumerate()
        .filter(|&(other, judged)| other != at && logins::is_worth_a_warning(judged));
    warnings.extend(others.filter_map(|(_, other)| other.outcome.problem().cloned()));
    warnings.extend(attempts[at].warnings.iter().cloned());
    warnings.extend(walk.hints.iter().cloned().map(Problem::from));
    if pull.depth > Depth::Manifest && !pull.runtime.leaked_mounts.is_empty() {
        warnings.push(Fault::LeakedMounts.into());
    }
    let mut outcome = logins::with_other_logins(&attempts[at], walk, at, &pull.presence);
    warnings.extend(mistakes::lead(&mut outcome, &attempts[at], walk));
    // With no daemon at all, that is the reason to give.
    if matches!(
        (&outcome, start::runtime(&pull.runtime, node)),
        (Outcome::Pass, Outcome::Incomplete(_))
    ) {
        return outcome;
    }
    let (outcome, unproven) = withhold_verdict(outcome, &attempts[at], &walk.route, node);
    warnings.extend(unproven);
    outcome
}

/// The hops before the registry, those of the attempt that counts, and where the pull stopped.
fn trail(pull: &Pull, leading: Option<usize>, outcome: &Outcome) -> Vec<TrailEntry> {
    let mut trail = Vec::new();
    if pull.reference.is_ok() {
        trail.push(TrailEntry::new(Event::NameParsed, Duration::ZERO));
        if pull.runtime.fault.is_none() {
            trail.push(TrailEntry::new(Event::DaemonAnswered, pull.runtime.took));
        }
    }
    if let Some(walk) = pull.registry.as_ref().filter(|walk| walk.route.endpoints.is_ok()) {
        trail.push(TrailEntry::new(Event::RouteChosen, walk.took));
        trail.extend(leading.iter().flat_map(|&at| walk.attempts[at].trail.iter().cloned()));
    }
    if let Some(RuntimePull::Ended { outcome, took }) = &pull.runtime_pull {
        trail.push(TrailEntry::new(Event::RuntimePull { worked: outcome.is_ok() }, *took));
    }
    if let Outcome::Fail(problem) = outcome {
        let stage = problem.fault.stage();
        let shows_it =
            |it: &TrailEntry| (it.event.stage(), it.event.status()) == (stage, Status::Fail);
        if !trail.iter().any(shows_it) {
            let host = problem.fault.host().cloned();
            let event = match problem.fault {
                Fault::Damage(_) => Event::DamageFound,
                Fault::Start(_) => Event::CannotStart(stage),
                _ => Event::Stopped(stage),
            };
            trail.push(TrailEntry { event, host, took: Duration::ZERO });
        }
    }
    trail
}

/// Why `stage` was never meant to run, if so.
fn left_out(
    pull: &Pull,
    node: &NodeProfile,
    node_has_image: bool,
    stage: Stage,
) -> Option<SkipReason> {
    let lacks_daemon = pull.reference.is_ok()
        && !pull.runtime.has_store
        && !matches!(start::runtime(&pull.runtime, node), Outcome::Fail(_));
    let needs_no_pull = matches!(start::before_registry(pull, node), Some(Outcome::Pass))
        || pull.start.is_some()
            && pull.registry.is_none()
            && matches!(pull.presence, Presence::Present);
    match stage {
        _ if stage >= Stage::Layers && pull.depth == Depth::Manifest => {
            Some(SkipReason::BeyondDepth)
        }
        Stage::Runtime | Stage::Unpack | Stage::Unmount if lacks_daemon => {
            Some(SkipReason::NoRuntime)
        }
        _ if stage >= Stage::Config && needs_no_pull => Some(SkipReason::AlreadyPresent),
        _ if stage >= Stage::Layers && node_has_image => Some(SkipReason::NodeHasImage),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        model::{
            Cause, PullPolicy,
            Verdict::{Fail, Incomplete, Pass},
            crio::CrioFault,
            observation::{
                DaemonFault, OtherRuntime, Presence, PullAttempt, RuntimeCheck, RuntimeState,
                SocketSource,
            },
            profile::{Route, RouteFault},
            runtime::RuntimeKind,
        },
        verdict::fixtures::{
            UPSTREAM, bad_login, down, kubelet_error, node, not_found, passed, pull, route, said,
            unresolved,
        },
    };

    fn without_daemon(pull: Pull) -> Pull {
        let fault = Some(DaemonFault::NotFound { tried: Vec::new() });
        Pull { runtime: Arc::new(RuntimeCheck { fault, ..RuntimeCheck::default() }), ..pull }
    }

    fn with_leak(depth: Depth) -> Pull {
        let check = RuntimeCheck { leaked_mounts: vec![said()], ..RuntimeCheck::default() };
        Pull { depth, runtime: Arc::new(check), ..pull([passed()]) }
    }

    #[test]
    fn one_fault_leads_and_the_rest_are_warnings() {
        use Cause::{
            BadCredentials, Interrupted, Leaked, ManifestNotFound, Refused, RuntimeAbsent,
        };
        let with_login = |fault| PullAttempt { gave_login: true, ..unresolved([fault]) };
        let (refused, missing) =
            (|| with_login(bad_login(UPSTREAM)), || with_login(not_found(UPSTREAM)));
        for (pull, verdict, cause, warnings) in [
            (pull([passed()]), Pass, None, vec![]),
            (pull([refused(), passed()]), Pass, None, vec![BadCredentials]),
            (pull([refused(), missing()]), Fail, Some(ManifestNotFound), vec![BadCredentials]),
            (pull([missing(), missing()]), Fail, Some(ManifestNotFound), vec![]),
            (without_daemon(pull([passed()])), Incomplete, Some(RuntimeAbsent), vec![]),
            (
                without_daemon(pull([unresolved([down(UPSTREAM)])])),
                Fail,
                Some(Refused),
                vec![RuntimeAbsent],
            ),
            (Pull { registry: None, ..pull([]) }, Incomplete, Some(Interrupted), vec![]),
            (with_leak(Depth::Sample), Pass, None, vec![Leaked]),
            (with_leak(Depth::Manifest), Pass, None, vec![]),
        ] {
            let judged = judge(&pull, &node());
            let warned: Vec<_> = judged.warnings.iter().map(|it| it.fault.cause()).collect();
            assert_eq!(
                (judged.outcome.verdict(), judged.outcome.cause(), warned),
                (verdict, cause, warnings)
            );
        }
    }

    #[test]
    fn without_root_a_fault_in_crios_files_is_no_verdict() {
        use Cause::{Refused, RefusedByPolicy, RuntimeDenied};
        let blocked = || {
            let mut pull = pull([]);
            let fault = CrioFault::Blocked { prefix: UPSTREAM.into(), file: Some("/f".into()) };
            let endpoints = Err(RouteFault::Runtime(fault.into()));
            pull.registry.as_mut().unwrap().route = Arc::new(Route { endpoints, ..route() });
            pull
        };
        let denied = || Some(DaemonFault::Denied { uid: 1 });
        for (fault, pull, expected) in [
            (None, blocked(), (Fail, RefusedByPolicy, vec![])),
            (denied(), blocked(), (Incomplete, RuntimeDenied, vec![RefusedByPolicy])),
            (denied(), pull([unresolved([down(UPSTREAM)])]), (Fail, Refused, vec![RuntimeDenied])),
        ] {
            let runtime = Arc::new(RuntimeCheck { fault, ..RuntimeCheck::default() });
            let Judgement { outcome, warnings, .. } = judge(&Pull { runtime, ..pull }, &node());
            let warned: Vec<_> = warnings.iter().map(|it| it.fault.cause()).collect();
            assert_eq!((outcome.verdict(), outcome.cause().unwrap(), warned), expected);
        }
    }

    #[test]
    fn only_another_runtimes_own_answer_gives_a_verdict() {
        use Cause::{Refused, RuntimeAbsent};
        let runtime = OtherRuntime {
            kind: RuntimeKind::CriO,
            socket: "/run/crio/crio.sock".into(),
            state: RuntimeState::Missing,
            witness: SocketSource::Kubelet,
        };
        let fault = Some(DaemonFault::Unfollowed(runtime.clone()));
        let other = Arc::new(RuntimeCheck { fault, ..RuntimeCheck::default() });
        let by_hand =
            Arc::new(RuntimeCheck { passed_over: Some(runtime), ..RuntimeCheck::default() });
        let cut_off = || pull([unresolved([down(UPSTREAM)])]);
        let never =
            Pull { pull_policy: PullPolicy::Never, presence: Presence::Unknown, ..pull([]) };
        let asked =
            |presence, pull_policy| Pull { presence, pull_policy, registry: None, ..pull([]) };
        let pulled = |outcome| Pull {
            runtime_pull: Some(RuntimePull::Ended { outcome, took: Duration::ZERO }),
            ..cut_off()
        };
        let error =
            |cause| PullError::Failed { said: said(), classified: kubelet_error(cause).classified };
        for (runtime, pull, verdict, warnings) in vec![
            (&other, asked(Presence::Present, PullPolicy::IfNotPresent), Pass, vec![RuntimeAbsent]),
            (&other, asked(Presence::Absent, PullPolicy::Never), Fail, vec![RuntimeAbsent]),
            (&other, Pull { presence: Presence::Present, ..pull([passed()]) }, Incomplete, vec![]),
            (&other, pulled(Ok(())), Pass, vec![Refused, RuntimeAbsent]),
            (&other, pulled(Err(error(Refused))), Fail, vec![RuntimeAbsent]),
            (
                &other,
                pulled(Err(error(Cause::ManifestNotFound))),
                Fail,
                vec![Refused, RuntimeAbsent],
            ),
            (&other, pull([passed()]), Incomplete, vec![]),
            (&other, cut_off(), Incomplete, vec![Refused]),
            (&other, never, Incomplete, vec![]),
            (&other, Pull { reference: "A b".parse(), ..pull([]) }, Fail, vec![]),
            (&by_hand, pull([passed()]), Pass, vec![RuntimeAbsent]),
            (&by_hand, cut_off(), Fail, vec![RuntimeAbsent]),
        ] {
            let judged = judge(&Pull { runtime: runtime.clone(), ..pull }, &node());
            let warned: Vec<_> = judged.warnings.iter().map(|it| it.fault.cause()).collect();
            assert_eq!((judged.outcome.verdict(), warned), (verdict, warnings));
            assert!(verdict != Incomplete || judged.outcome.cause() == Some(RuntimeAbsent));
        }
    }

    #[test]
    fn a_stage_that_was_left_out_says_why() {
        let present = Pull {
            presence: Presence::Present,
            pull_policy: PullPolicy::IfNotPresent,
            registry: None,
            ..pull([])
        };
        for (pull, reason) in [
            (Pull { depth: Depth::Manifest, ..pull([passed()]) }, SkipReason::BeyondDepth),
            (without_daemon(pull([passed()])), SkipReason::NoRuntime),
            (present, SkipReason::AlreadyPresent),
            (pull([unresolved([down(UPSTREAM)])]), SkipReason::NotReached),
        ] {
            assert_eq!(judge(&pull, &node()).stages.last().unwrap().skipped, Some(reason));
        }
    }
}
