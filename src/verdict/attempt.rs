//! The verdict on one attempt, under one identity.

use super::{
    Note, Outcome, Problem,
    cross_check::{self, Comparison},
    held, hosts, program,
};
use crate::model::{
    Digest, Stage,
    observation::{
        AttemptFailure, CrossCheck, Detail, Disagreement, Fault, ImageFault, Override, PullAttempt,
        RegistryFault,
    },
    profile::NodeProfile,
};

#[derive(Clone, Debug)]
pub struct AttemptVerdict {
    pub outcome: Outcome,
    /// The host's fault behind the outcome, if that is what it was.
    pub lead: Option<RegistryFault>,
    /// That one, and all that other hosts had.
    pub faults: Vec<RegistryFault>,
    pub warnings: Vec<Problem>,
    /// None unless the name resolves for the daemon too.
    pub digest: Option<Digest>,
    /// The daemon was asked, and its answer fits.
    pub is_confirmed: bool,
    /// A host asked for a login, and there was one to give.
    pub gave_login: bool,
    /// It passes only because the node has the image.
    pub node_has_image: bool,
}

pub fn judge_attempt(attempt: &PullAttempt, node: &NodeProfile) -> AttemptVerdict {
    let comparison = cross_check::of_attempt(attempt, node);
    let is_confirmed = matches!(comparison, Comparison::Agrees);
    let (mut lead, mut digest) = (hosts::lead(attempt).cloned(), attempt.digest.clone());
    let mut faults = attempt.survived.clone();
    if let Some(AttemptFailure::Hosts(failures)) = &attempt.failure {
        faults.extend(failures.faults.iter().cloned());
    }
    let outcome = match (comparison, &attempt.failure, &lead) {
        (Comparison::Overrules(outcome), ..) => {
            (lead, digest) = (None, None);
            outcome
        }
        (_, _, Some(lead)) => outcome_of_host_fault(lead, &attempt.cross_check),
        (_, Some(AttemptFailure::Other(fault)), _) => Outcome::of((**fault).clone()),
        _ => Outcome::Pass,
    };
    let (outcome, excused) = held::excuse(attempt, outcome);
    let outcome = unless_unverified(outcome, &attempt.remarks);
    faults.retain(|fault| !lead.as_ref().is_some_and(|lead| lead.is_like(fault)));

    let survived = faults.iter().filter(|fault| hosts::is_worth_a_warning(fault, lead.as_ref()));
    let survived = survived.map(|fault| passed_over(fault, digest.is_some()));
    let detours = attempt.connections.iter().flat_map(|log| &log.detours);
    let others = (detours.cloned().map(Fault::Detour))
        .chain(attempt.cross_check.overrides.0.values().filter_map(trusted_by_daemon))
        .chain(program::remarks(attempt, &node.platform));
    let node_has_image = excused.is_some();
    let warnings = survived.chain(others.map(Problem::from)).chain(excused).collect();
    faults.extend(lead.clone());
    let lead = lead.filter(|_| !node_has_image);
    let gave_login = attempt.gave_login;
    AttemptVerdict {
        outcome,
        lead,
        faults,
        warnings,
        digest,
        is_confirmed,
        gave_login,
        node_has_image,
    }
}

/// A check of the runtime's that the probe could not make may yet refuse the pull.
fn unless_unverified(outcome: Outcome, remarks: &[Fault]) -> Outcome {
    match (
        &outcome,
        remarks.iter().find(|remark| {
            matches!(
                remark,
                Fault::Verifier(_) | Fault::Runtime(_) | Fault::Image(ImageFault::Encrypted)
            )
        }),
    ) {
        (Outcome::Pass, Some(not_run)) => Outcome::of(not_run.clone()),
        _ => outcome,
    }
}

fn outcome_of_host_fault(fault: &RegistryFault, check: &CrossCheck) -> Outcome {
    let is_refusal = matches!(fault.stage(), Stage::Tls | Stage::Auth) || fault.status().is_some();
    let fault = Box::new(fault.clone());
    match check.reaches_blob_store.clone() {
        Some(said) => Outcome::of(Fault::Disagreement(Disagreement::GetsPast { fault, said })),
        // Over unverified TLS the probe sends no login and no certificate, and containerd does.
        None if is_refusal && check.overrides.skips_verifying() => {
            Outcome::incomplete(Problem::from(Fault::Registry(fault)).with(Note::BeyondUnverified))
        }
        None => Outcome::of(Fault::Registry(fault)),
    }
}

/// A fault that did not decide the pull.
fn passed_over(fault: &RegistryFault, name_resolved: bool) -> Problem {
    let problem = Problem::from(Fault::Registry(Box::new(fault.clone())));
    let was_served_by_same_host = matches!(fault.detail, Detail::Slow | Detail::Transfer(_));
    if name_resolved && !was_served_by_same_host { problem.with(Note::PassedOver) } else { problem }
}

fn trusted_by_daemon(found: &Override) -> Option<Fault> {
    let Override::Unverified { fault, said } = found.clone() else { return None };
    Some(Fault::Disagreement(Disagreement::GetsPast { fault, said }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{
            Cause, Host,
            Verdict::{Fail, Incomplete},
            observation::{VerifierEnd, VerifierFault, VerifierNotRun},
        },
        verdict::fixtures::{
            MIRROR, UPSTREAM, down, node, not_found, passed, said, unresolved, untrusted,
        },
    };

    #[test]
    fn a_refusal_is_no_failure_where_containerd_would_have_asked_differently() {
        let trusts = Override::Unverified { fault: Box::new(untrusted(UPSTREAM)), said: said() };
        let mut unverified = CrossCheck::default();
        unverified.overrides.0.insert(Host::new(UPSTREAM, None), trusts);
        let reaches = CrossCheck { reaches_blob_store: Some(said()), ..CrossCheck::default() };
        for (fault, check, expected) in [
            (not_found(UPSTREAM), CrossCheck::default(), (Fail, Cause::ManifestNotFound)),
            (not_found(UPSTREAM), unverified.clone(), (Incomplete, Cause::ManifestNotFound)),
            (down(UPSTREAM), unverified, (Fail, Cause::Refused)),
            (untrusted(UPSTREAM), reaches, (Incomplete, Cause::RuntimeDisagrees)),
        ] {
            let outcome = outcome_of_host_fault(&fault, &check);
            assert_eq!((outcome.verdict(), outcome.cause().unwrap()), expected);
        }
    }

    #[test]
    fn a_verifier_that_was_not_run_withholds_only_a_pass() {
        let end = VerifierEnd::NotRun(VerifierNotRun::NotRootOwned);
        let remarks = vec![Fault::Verifier(VerifierFault { program: "/v".into(), end })];
        for (attempt, verdict) in [(passed(), Incomplete), (unresolved([down(UPSTREAM)]), Fail)] {
            let attempt = PullAttempt { remarks: remarks.clone(), ..attempt };
            assert_eq!(judge_attempt(&attempt, &node()).outcome.verdict(), verdict);
        }
    }

    #[test]
    fn other_hosts_faults_are_warnings_and_cost_time_only_on_a_pull_that_goes_on() {
        for (attempt, notes) in [
            (PullAttempt { survived: vec![down(MIRROR)], ..passed() }, vec![Note::PassedOver]),
            (unresolved([down(MIRROR), not_found(UPSTREAM)]), vec![]),
        ] {
            let warnings = judge_attempt(&attempt, &node()).warnings;
            let [only] = &warnings[..] else { panic!("{warnings:?}") };
            assert_eq!((only.fault.cause(), &only.notes), (Cause::Refused, &notes));
        }
    }
}
