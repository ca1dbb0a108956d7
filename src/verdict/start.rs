//! The rules that end a pull before any registry is asked.

use super::{Outcome, cannot_start};
use crate::model::{
    Cause, Depth, Job, KubeletError, PullPolicy,
    observation::{DaemonFault, Fault, Presence, Pull, RuntimeCheck},
    profile::{NodeProfile, Puller},
};

/// The `runtime` stage. `Incomplete` lets the walk go on, since the network can still be checked.
pub fn runtime(check: &RuntimeCheck, node: &NodeProfile) -> Outcome {
    match (&check.fault, node.puller) {
        // The caller's own pull needs no containerd.
        (None, _)
        | (
            Some(DaemonFault::NotFound { .. } | DaemonFault::Unfollowed(_)),
            Puller::Caller | Puller::OnBehalf,
        ) => Outcome::Pass,
        (Some(fault), _) => Outcome::of(Fault::Daemon(fault.clone())),
    }
}

/// None if kubelet would go on to the registry.
pub fn before_registry(pull: &Pull, node: &NodeProfile) -> Option<Outcome> {
    if let Err(why) = &pull.reference {
        return Some(Outcome::of(Fault::InvalidName(why.clone())));
    }
    let runtime = runtime(&pull.runtime, node);
    match pull.start.as_ref().map(|start| cannot_start::by_node_copy(start, &node.platform)) {
        // Whatever the pull policy, the registry's image is compared with the node's.
        Some(None) if matches!(pull.presence, Presence::Present) => return None,
        None | Some(None | Some(Outcome::Pass)) => {}
        Some(settled) => return settled,
    }
    match (&pull.presence, pull.pull_policy, &runtime) {
        // Why the runtime could not be asked says more than that it was not.
        (.., Outcome::Fail(_)) | (Presence::Unknown, PullPolicy::Never, Outcome::Incomplete(_)) => {
            Some(runtime)
        }
        (Presence::Interrupted, ..) => Some(Outcome::of(Fault::Interrupted)),
        (Presence::NoAnswer(lost), ..) => Some(Outcome::of(Fault::DaemonLost(lost.clone()))),
        // Some kubelets parse the secrets even for an image that the node has.
        (Presence::Present, PullPolicy::IfNotPresent | PullPolicy::Never, _) => {
            let kubelets_cause = pull.kubelet_error.as_ref().and_then(KubeletError::cause);
            let has_failed = kubelets_cause == Some(Cause::CredentialsUnusable);
            Some(malformed_secret(pull).filter(|_| has_failed).unwrap_or(Outcome::Pass))
        }
        (Presence::Absent, PullPolicy::Never, _) => Some(Outcome::of(Fault::NeverPull)),
        (Presence::Withheld, PullPolicy::Never, _) => Some(Outcome::of(Fault::NeverPullWithheld)),
        (Presence::Unknown, PullPolicy::Never, _) => Some(Outcome::of(Fault::PresenceUnknown)),
        _ => malformed_secret(pull),
    }
}

/// Whether the registry is asked whatever the node has, and nothing is stored. Such a walk need not
/// wait to hear from the runtime.
pub fn only_asks_registry(job: &Job) -> bool {
    (job.pull_policy, job.depth) == (PullPolicy::Always, Depth::Manifest)
        && job.start_failure.is_none()
        && job.secrets.malformed.is_none()
}

fn malformed_secret(pull: &Pull) -> Option<Outcome> {
    pull.malformed_secret.clone().map(Fault::MalformedSecret).map(Outcome::of)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        model::{
            LoginProblem, LoginSource,
            PullPolicy::{Always, IfNotPresent, Never},
            Verdict::{Fail, Incomplete, Pass},
            containerd::ContainerdFault,
        },
        verdict::fixtures::{kubelet_error, node, pull},
    };

    fn absent() -> DaemonFault {
        DaemonFault::NotFound { tried: Vec::new() }
    }

    #[test]
    fn only_the_caller_can_do_without_containerd() {
        for (fault, puller, verdict) in [
            (None, Puller::Runtime, Pass),
            (Some(absent()), Puller::Runtime, Incomplete),
            (Some(absent()), Puller::Caller, Pass),
            (Some(DaemonFault::Denied { uid: 1 }), Puller::Caller, Incomplete),
            (
                Some(DaemonFault::from(ContainerdFault::CriDisabled { disabled_in: None })),
                Puller::Runtime,
                Fail,
            ),
        ] {
            let check = RuntimeCheck { fault, ..RuntimeCheck::default() };
            assert_eq!(runtime(&check, &NodeProfile { puller, ..node() }).verdict(), verdict);
        }
    }

    #[test]
    fn the_pull_policy_decides_whether_a_registry_is_asked() {
        use Presence::{Absent, Present, Unknown, Withheld};
        for (presence, pull_policy, fault, expected) in [
            (Present, Always, None, None),
            (Present, IfNotPresent, None, Some((Pass, None))),
            (Present, Never, None, Some((Pass, None))),
            (Withheld, IfNotPresent, None, None),
            (Withheld, Never, None, Some((Fail, Some(Cause::NeverPull)))),
            (Absent, IfNotPresent, None, None),
            (Absent, Never, None, Some((Fail, Some(Cause::NeverPull)))),
            (Unknown, IfNotPresent, Some(absent()), None),
            (Unknown, Never, None, Some((Incomplete, Some(Cause::NeverPull)))),
            (Unknown, Never, Some(absent()), Some((Incomplete, Some(Cause::RuntimeAbsent)))),
        ] {
            let runtime = Arc::new(RuntimeCheck { fault, ..RuntimeCheck::default() });
            let pull = Pull { pull_policy, runtime, presence, ..pull([]) };
            let outcome = before_registry(&pull, &node());
            assert_eq!(outcome.map(|it| (it.verdict(), it.cause())), expected, "{pull_policy:?}");
        }
    }

    #[test]
    fn only_a_walk_that_is_sure_to_be_made_and_stores_nothing_begins_early() {
        let job = |pull_policy, depth| Job { pull_policy, ..Job::new("app", depth) };
        for (pull_policy, depth, expected) in [
            (Always, Depth::Manifest, true),
            (Always, Depth::Sample, false),
            (Always, Depth::Full, false),
            (IfNotPresent, Depth::Manifest, false),
            (Never, Depth::Manifest, false),
        ] {
            assert_eq!(
                only_asks_registry(&job(pull_policy, depth)),
                expected,
                "{pull_policy:?} {depth:?}"
            );
        }
    }

    #[test]
    fn a_malformed_secret_fails_a_pull_that_is_made_or_that_kubelet_has_failed_over_it() {
        for (presence, kubelets_cause, verdict) in [
            (Presence::Absent, None, Fail),
            (Presence::Present, None, Pass),
            (Presence::Present, Some(Cause::CredentialsUnusable), Fail),
        ] {
            let malformed_secret = Some(LoginProblem::new(LoginSource::Kubelet, "broken"));
            let pull = Pull {
                presence,
                pull_policy: IfNotPresent,
                malformed_secret,
                kubelet_error: kubelets_cause.map(kubelet_error),
                ..pull([])
            };
            assert_eq!(before_registry(&pull, &node()).unwrap().verdict(), verdict);
        }
    }
}
