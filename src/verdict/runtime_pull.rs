//! `--runtime-pull`: kubelet's real pull, made after the walk, has the last word.

use super::{Note, Outcome, Problem, damage::outlasts_a_pull};
use crate::model::{
    Cause, Stage,
    observation::{CallFailure, DaemonLost, Disagreement, Fault, PullError, RuntimePull},
};

/// False if the walk stopped to protect the node or a pull quota, or because it was told to.
pub fn is_safe_after(walked: &Outcome) -> bool {
    use Cause::{Interrupted, LayerDiskPressure, QuotaSpared, UnpackDiskPressure};
    !matches!(
        walked.cause(),
        Some(LayerDiskPressure | UnpackDiskPressure | QuotaSpared | Interrupted)
    )
}

/// Whether the walk failed, and the real pull's error does not name the same cause.
pub fn failed_otherwise(pull: &RuntimePull, walked: &Outcome) -> bool {
    let RuntimePull::Ended { outcome: Err(PullError::Failed { classified, .. }), .. } = pull else {
        return false;
    };
    matches!(walked, Outcome::Fail(_))
        && classified.as_ref().and_then(|found| found.cause) != walked.cause()
}

/// The outcome after the real pull, and the walk's own problem as a warning if it no longer leads.
pub fn after(pull: &RuntimePull, walked: Outcome) -> (Outcome, Option<Problem>) {
    let problem = walked.problem().cloned();
    let error = match pull {
        RuntimePull::NoCri if problem.is_none() => {
            return (Outcome::of(Fault::NoRuntimeToPull), None);
        }
        RuntimePull::NoCri => return (walked, None),
        RuntimePull::Interrupted => return (Outcome::of(Fault::Interrupted), None),
        RuntimePull::Ended { outcome: Ok(()), .. } => {
            return match problem.as_ref().map(|problem| &problem.fault) {
                Some(Fault::Damage(damage)) if outlasts_a_pull(&damage.kind) => (walked, None),
                Some(Fault::Damage(_)) => (Outcome::Pass, None),
                _ => (Outcome::Pass, problem.map(|it| it.with(Note::RuntimePullWorked))),
            };
        }
        RuntimePull::Ended { outcome: Err(error), .. } => error.clone(),
    };
    match (error, walked) {
        (PullError::Failed { said, .. }, Outcome::Fail(problem)) => {
            (Outcome::fail(problem.with(Note::RuntimePullFailed(said))), None)
        }
        // The real pull lacked the same login that the probe did.
        (PullError::Failed { .. }, Outcome::Incomplete(it)) if it.fault.stage() == Stage::Auth => {
            (Outcome::Incomplete(it), None)
        }
        (PullError::Failed { said, classified }, _) => {
            let (cause, host) = classified.map_or((None, None), |found| (found.cause, found.host));
            let cause = cause.unwrap_or(Cause::RuntimePullFailed);
            (Outcome::fail(Fault::Disagreement(Disagreement::Fails { cause, host, said })), problem)
        }
        // A pull that hangs is no news after a fault.
        (PullError::NoAnswer(DaemonLost { failure: CallFailure::Unfinished(_), .. }), walked)
            if problem.is_some() =>
        {
            (walked, None)
        }
        (PullError::NoAnswer(lost), _) => (Outcome::of(Fault::DaemonLost(lost)), None),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{
        model::Verdict::{Fail, Incomplete, Pass},
        verdict::fixtures::{UPSTREAM, bad_login, down, pressure, registry, said, silent, store},
    };

    #[test]
    fn no_real_pull_follows_a_walk_that_spared_the_disk() {
        for (fault, expected) in [
            (store(pressure()), false),
            (Fault::Interrupted, false),
            (registry(down(UPSTREAM)), true),
        ] {
            assert_eq!(is_safe_after(&Outcome::of(fault)), expected);
        }
    }

    #[test]
    fn the_real_pull_has_the_last_word() {
        let ended = |outcome| RuntimePull::Ended { outcome, took: Duration::ZERO };
        let failed = || ended(Err(PullError::Failed { said: said(), classified: None }));
        let hangs = || {
            let lost = DaemonLost::new(CallFailure::Unfinished(Duration::ZERO), Stage::Runtime);
            ended(Err(PullError::NoAnswer(DaemonLost { was_pulling: true, ..lost })))
        };
        let cut_off = || Outcome::of(registry(down(UPSTREAM)));
        let gave_up = || Outcome::of(registry(silent(UPSTREAM, false)));
        let unread_login = Outcome::incomplete(registry(bad_login(UPSTREAM)));
        for (pull, walked, verdict, cause, has_warning) in [
            (ended(Ok(())), cut_off(), Pass, None, true),
            (failed(), cut_off(), Fail, Some(Cause::Refused), false),
            (failed(), Outcome::Pass, Fail, Some(Cause::RuntimePullFailed), false),
            (failed(), gave_up(), Fail, Some(Cause::RuntimePullFailed), true),
            (failed(), unread_login, Incomplete, Some(Cause::BadCredentials), false),
            (hangs(), cut_off(), Fail, Some(Cause::Refused), false),
            (hangs(), Outcome::Pass, Incomplete, Some(Cause::Interrupted), false),
            (RuntimePull::NoCri, Outcome::Pass, Incomplete, Some(Cause::RuntimeAbsent), false),
            (RuntimePull::NoCri, cut_off(), Fail, Some(Cause::Refused), false),
        ] {
            let (outcome, warning) = after(&pull, walked);
            assert_eq!(
                (outcome.verdict(), outcome.cause(), warning.is_some()),
                (verdict, cause, has_warning)
            );
        }
    }
}
