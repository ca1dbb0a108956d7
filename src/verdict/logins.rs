//! The rules about kubelet's logins: when the next one is tried, and whose attempt counts.

use super::{AttemptVerdict, Note, Outcome, hosts, misplaced_logins};
use crate::model::{
    Cause, Stage,
    observation::{Detail, Presence, PullAttempt, RegistryFault, RegistryWalk, Role},
};

/// Kubelet tries its next login after any failure. This says whether that could end differently.
pub fn next_login_may_differ(attempt: &AttemptVerdict) -> bool {
    let depends_on_login = |fault: &RegistryFault| {
        fault.stage() == Stage::Auth || (fault.place.login.is_some() && fault.status().is_some())
    };
    // A front end may turn a login away with a web page or a redirect in place of a status.
    let was_turned_away = attempt.gave_login
        && matches!(attempt.outcome, Outcome::Fail(_))
        && attempt.lead.as_ref().is_some_and(|lead| !lead.place.want.is_layer_stage());
    let has_failed = attempt.outcome.problem().is_some();
    was_turned_away || (has_failed && attempt.faults.iter().any(depends_on_login))
}

/// The index of the attempt that got furthest; of equal ones, the first. Among those that did not
/// resolve the name, one with a real login says more than one with a blank login.
pub fn furthest(attempts: &[AttemptVerdict]) -> Option<usize> {
    let progress = |attempt: &AttemptVerdict| {
        let stopped_at = attempt.outcome.cause().map(Cause::stage);
        (stopped_at.is_none(), attempt.digest.is_some(), attempt.gave_login, stopped_at)
    };
    (0..attempts.len()).rev().max_by_key(|&at| progress(&attempts[at]))
}

/// Whether the attempt's login is one that hosts have refused too often to be sent again.
pub fn was_withheld(attempt: &AttemptVerdict) -> bool {
    attempt.faults.iter().any(|fault| matches!(fault.detail, Detail::LoginWithheld(_)))
}

/// Whether this is a refusal that a better login would overcome.
pub fn needs_login(cause: Cause) -> bool {
    (cause.stage() == Stage::Auth && cause != Cause::TokenService)
        || cause == Cause::ManifestForbidden
}

/// Whether a login was refused, so that the image may be public and fail only because of it.
pub fn wants_anonymous_retry(attempt: &AttemptVerdict) -> bool {
    let is_about_identity = |fault: &RegistryFault| {
        fault.stage() == Stage::Auth || fault.cause == Cause::ManifestForbidden
    };
    matches!((&attempt.outcome, &attempt.lead), (Outcome::Fail(_), Some(_)))
        && attempt.digest.is_none()
        && attempt.faults.iter().any(is_about_identity)
        && attempt.faults.iter().any(|fault| fault.place.login.is_some())
}

/// Whether the failure of an attempt that does not count deserves a warning. A blank login's
/// refusal is no second problem.
pub fn is_worth_a_warning(attempt: &AttemptVerdict) -> bool {
    attempt.gave_login || attempt.outcome.cause().is_some_and(|cause| cause.stage() != Stage::Auth)
}

/// The outcome of the attempt at index `at`, in the light of the other logins. A refusal that an
/// unread login could overturn is no failure.
pub fn with_other_logins(
    judged: &AttemptVerdict,
    walk: &RegistryWalk,
    at: usize,
    presence: &Presence,
) -> Outcome {
    let (Outcome::Fail(problem), Some(lead)) = (&judged.outcome, &judged.lead) else {
        return judged.outcome.clone();
    };
    let mut problem = (**problem).clone();
    if walk.anonymous_retry == Some(Ok(())) {
        problem.notes.push(Note::WorksAnonymously(lead.place.login.clone()));
    }
    let depends_on_login = |fault: &RegistryFault| login_may_change(fault, &walk.attempts[at]);
    if depends_on_login(lead) && lead.place.endpoint.takes_kubelets_login {
        problem.notes.extend(misplaced_logins::notes(lead, &walk.route.registry, &walk.logins));
    }
    problem.notes.push(Note::Overview);
    problem.notes.extend(hosts::notes(lead, &judged.faults));
    problem.notes.extend(matches!(presence, Presence::Present).then_some(Note::PresentAnyway));
    problem.notes.extend(matches!(presence, Presence::Withheld).then_some(Note::Withheld));
    if !walk.logins.unread.is_empty() && judged.faults.iter().any(depends_on_login) {
        Outcome::incomplete(problem.with(Note::UnreadLogins))
    } else {
        Outcome::fail(problem)
    }
}

/// Whether another login might get another answer. containerd shows one only to a host that asks.
fn login_may_change(fault: &RegistryFault, attempt: &PullAttempt) -> bool {
    if fault.stage() == Stage::Auth && fault.cause != Cause::TokenService {
        return true;
    }
    let Some(&token_grants_pull) = attempt.challenged.get(&fault.place.endpoint.host()) else {
        return false;
    };
    // Registries hide an image from strangers behind any status, or behind a login page.
    let lists_tags = fault.refusal().is_some_and(|refusal| !refusal.nearest_tags.is_empty());
    let may_be_hidden = !token_grants_pull && attempt.digest.is_none() && !lists_tags;
    let is_registry = matches!(fault.place.role, Role::Endpoint | Role::TokenService { .. });
    match fault.status().map(|status| status.as_u16()) {
        Some(401 | 403 | 429) => is_registry,
        Some(_) => may_be_hidden,
        None => may_be_hidden && matches!(fault.detail, Detail::NotAManifest { .. }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{
            Host, LoginProblem, LoginSource,
            Verdict::{Fail, Incomplete, Pass},
        },
        verdict::{
            fixtures::{
                MIRROR, UPSTREAM, bad_login, down, failed_later, failures, in_layer, node,
                not_found, passed, refused, unresolved, walk, with_login,
            },
            judge_attempt,
        },
    };

    fn judged(attempt: &PullAttempt) -> AttemptVerdict {
        judge_attempt(attempt, &node())
    }

    fn no_login() -> RegistryFault {
        refused(UPSTREAM, Cause::NoCredentials, 401)
    }

    #[test]
    fn the_next_login_is_tried_only_if_it_could_matter() {
        for (attempt, gave_login, expected) in [
            (passed(), true, false),
            (PullAttempt { survived: vec![bad_login(MIRROR)], ..passed() }, true, false),
            (unresolved([down(UPSTREAM)]), false, false),
            (unresolved([down(UPSTREAM)]), true, true),
            (unresolved([bad_login(MIRROR), down(UPSTREAM)]), false, true),
            (unresolved([with_login(not_found(UPSTREAM))]), true, true),
            (failed_later(failures([in_layer(down(UPSTREAM))])), true, false),
        ] {
            let attempt = PullAttempt { gave_login, ..attempt };
            assert_eq!(next_login_may_differ(&judged(&attempt)), expected, "{attempt:?}");
        }
    }

    #[test]
    fn the_attempt_that_got_furthest_counts() {
        let refused = || unresolved([bad_login(UPSTREAM)]);
        for (attempts, expected) in [
            ([refused(), passed()], 1),
            ([refused(), refused()], 0),
            ([PullAttempt { gave_login: true, ..refused() }, unresolved([not_found(UPSTREAM)])], 0),
            ([refused(), unresolved([not_found(UPSTREAM)])], 1),
            ([unresolved([not_found(UPSTREAM)]), failed_later(failures([down(UPSTREAM)]))], 1),
        ] {
            assert_eq!(furthest(&attempts.each_ref().map(judged)), Some(expected));
        }
    }

    #[test]
    fn an_anonymous_retry_follows_only_a_refused_login() {
        for (fault, expected) in [
            (bad_login(UPSTREAM), true),
            (with_login(refused(UPSTREAM, Cause::ManifestForbidden, 403)), true),
            (with_login(not_found(UPSTREAM)), false),
            (no_login(), false),
        ] {
            assert_eq!(wants_anonymous_retry(&judged(&unresolved([fault]))), expected);
        }
    }

    #[test]
    fn a_blank_logins_refusal_is_no_second_problem() {
        for (fault, gave_login, expected) in [
            (no_login(), false, false),
            (bad_login(UPSTREAM), true, true),
            (down(UPSTREAM), false, true),
        ] {
            let attempt = PullAttempt { gave_login, ..unresolved([fault]) };
            assert_eq!(is_worth_a_warning(&judged(&attempt)), expected);
        }
    }

    #[test]
    fn a_refusal_that_an_unread_login_could_change_is_incomplete() {
        // None: the host asked for no login. Otherwise, whether its token allows the pull.
        let status = |status| unresolved([refused(UPSTREAM, Cause::ManifestForbidden, status)]);
        for (attempt, challenged, has_unread, verdict) in [
            (unresolved([no_login()]), Some(false), false, Fail),
            (unresolved([no_login()]), Some(false), true, Incomplete),
            (status(403), Some(false), true, Incomplete),
            (status(403), None, true, Fail),
            (status(404), Some(false), true, Incomplete),
            (status(404), Some(true), true, Fail),
            (status(429), Some(true), true, Incomplete),
            (status(500), Some(false), true, Incomplete),
            (failed_later(failures([in_layer(not_found(UPSTREAM))])), Some(false), true, Fail),
            (unresolved([down(UPSTREAM)]), Some(false), true, Fail),
            (passed(), Some(false), true, Pass),
        ] {
            let challenged = challenged.map(|grants| (Host::new(UPSTREAM, None), grants));
            let mut walk =
                walk([PullAttempt { challenged: challenged.into_iter().collect(), ..attempt }]);
            let unread = LoginProblem::new(LoginSource::Kubelet, "not root");
            walk.logins.unread.extend(has_unread.then_some(unread));
            let outcome =
                with_other_logins(&judged(&walk.attempts[0]), &walk, 0, &Presence::Absent);
            assert_eq!(outcome.verdict(), verdict, "{:?}", walk.attempts);
        }
    }
}
