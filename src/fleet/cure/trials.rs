//! The order in which cures are tried, and what the registry's answers make of them.

use std::collections::{HashMap, HashSet};

use super::{
    candidates::{Candidate, Proof, Trial},
    case::{Case, Standing},
    images,
    logins::Logins,
};
use crate::model::{
    Cause, Host, ImageResult, KubeletError, Mistake, Reference, Stage, Verdict,
    cure::{Change, Proposal, RestartReason, Rollout, StoredSecret},
};

/// What may cure `case`, the best first. `stored` are the secrets of its namespace.
pub fn candidates(case: &Case, stored: &[StoredSecret]) -> Vec<Candidate> {
    if case.is_outdated {
        return outdated(case, stored);
    }
    let logins = Logins::of(case, stored);
    let changed = logins.as_ref().and_then(Logins::changed_secret);
    let changed = changed.map(|name| RestartReason::SecretChanged(name.into()));
    if case.standing == Standing::PassesOnNode {
        let failed_on = case.kubelet_error.as_ref().and_then(KubeletError::cause);
        let pushed =
            (failed_on == Some(Cause::ManifestNotFound)).then_some(RestartReason::ImagePushed);
        let edited = case.edited_file.clone().map(RestartReason::NodeChanged);
        let reason = changed.or(edited).or(pushed).unwrap_or(RestartReason::DidNotRecur);
        return vec![restart(reason, Proof::Given)];
    }
    let mut found = Vec::new();
    // A probe on the node has already had the secret as it is now.
    if let Some(reason) = changed.filter(|_| case.standing != Standing::Fails) {
        found.push(restart(reason, Proof::NoFailure(case.trial_of(&case.image))));
    }
    if case.standing == Standing::Unconfirmed {
        let retry = restart(RestartReason::DidNotRecur, Proof::Pass(case.trial_of(&case.image)));
        found.extend(case.kubelet_error.is_some().then_some(retry));
    } else {
        found.extend(images::same_release(case));
        found.extend(images::pull_policy(case));
        found.extend(logins.iter().flat_map(Logins::candidates));
        found.extend(images::last_revision(case));
        found.extend(logins.as_ref().and_then(Logins::new_credentials));
    }
    found
}

fn restart(reason: RestartReason, proof: Proof) -> Candidate {
    Candidate::new(vec![Change::Restart { reason }], proof)
}

/// The pod's mistake is no longer the template's, so a patch of the template would be wrong.
fn outdated(case: &Case, stored: &[StoredSecret]) -> Vec<Candidate> {
    let Some(live) = case.workload.as_ref().filter(|live| live.rollout != Rollout::Automatic)
    else {
        return vec![Candidate::new(vec![Change::AwaitRollout], Proof::None)];
    };
    let own = &live.template.secrets;
    let names = if own.is_empty() { &live.account_secrets } else { own };
    let secrets =
        stored.iter().filter(|secret| secret.is_pull_secret).map(|secret| &secret.fetched);
    let secrets = secrets.filter(|secret| names.contains(&secret.name)).cloned().collect();
    let trial = case.written_image().map(|image| Trial { image: image.into(), secrets });
    let proofs = trial.map(Proof::Pass).into_iter().chain([Proof::None]);
    proofs.map(|proof| restart(RestartReason::Template, proof)).collect()
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Outcome {
    Pulls,
    /// The registry shows the repository, which lacks the tag. It may have another spelling.
    LacksTag(Option<String>),
    Fails,
    /// The registry gave no answer that bears on the cure.
    Unclear,
}

pub enum Choice<'a> {
    /// It depends on this trial.
    Try(&'a Trial),
    Made(Option<Proposal>),
}

/// An image, with the namespace and the name of each secret.
type Key = (String, Vec<(String, String)>);

/// What has been tried. Workloads that share an image and a secret share a trial.
#[derive(Default)]
pub struct Trials {
    outcomes: HashMap<Key, Outcome>,
    unreachable: HashSet<Host>,
}

impl Trial {
    pub fn key(&self) -> Key {
        let names = self.secrets.iter().map(|it| (it.namespace.clone(), it.name.clone()));
        (self.image.clone(), names.collect())
    }

    fn registry(&self) -> Option<Host> {
        self.image.parse().ok().map(|image: Reference| image.registry)
    }
}

impl Trials {
    /// `result` is None for a trial that was not made.
    pub fn record(&mut self, trial: &Trial, result: Option<&ImageResult>) {
        let failure = result.and_then(|result| result.failure.as_ref());
        if failure.is_some_and(|failure| (Stage::Dns..=Stage::Tls).contains(&failure.stage)) {
            self.unreachable.extend(trial.registry());
        }
        self.outcomes.insert(trial.key(), result.map_or(Outcome::Unclear, outcome));
    }

    fn outcome(&self, trial: &Trial) -> Option<Outcome> {
        let is_unreachable = trial.registry().is_some_and(|host| self.unreachable.contains(&host));
        self.outcomes.get(&trial.key()).cloned().or(is_unreachable.then_some(Outcome::Unclear))
    }

    /// The first candidate that passes, or else the first that may be offered untried.
    pub fn choose<'a>(&self, case: &Case, candidates: &'a [Candidate]) -> Choice<'a> {
        let mut untried = None;
        for candidate in candidates {
            if let Some(control) = &candidate.control {
                match self.outcome(control) {
                    None => return Choice::Try(control),
                    Some(Outcome::Pulls) => continue,
                    Some(_) => {}
                }
            }
            let trial = match &candidate.proof {
                Proof::Given => return Choice::Made(Some(candidate.proposal(true))),
                Proof::None => return Choice::Made(untried.or(Some(candidate.proposal(false)))),
                Proof::Pass(trial) | Proof::NoFailure(trial) => trial,
            };
            let adds_login = trial.image == case.image && case.failure.stage == Stage::Auth;
            match self.outcome(trial) {
                None => return Choice::Try(trial),
                Some(Outcome::Pulls) => return Choice::Made(Some(candidate.proposal(true))),
                // The login was one mistake, and the tag is a second.
                Some(Outcome::LacksTag(spelled)) if adds_login => {
                    let renamed = spelled.and_then(|image| images::renamed(case, &image));
                    let mut proposal = candidate.proposal(renamed.is_some());
                    proposal.changes.extend(renamed);
                    return Choice::Made(Some(proposal));
                }
                Some(Outcome::Unclear) if matches!(candidate.proof, Proof::NoFailure(_)) => {
                    untried.get_or_insert_with(|| candidate.proposal(false));
                }
                Some(_) => {}
            }
        }
        Choice::Made(untried)
    }
}

fn outcome(result: &ImageResult) -> Outcome {
    let Some(failure) = &result.failure else {
        return if result.verdict == Verdict::Pass { Outcome::Pulls } else { Outcome::Unclear };
    };
    match (failure.mistake.as_deref(), failure.cause) {
        (Some(Mistake::TagSpelling { image, .. }), _) => Outcome::LacksTag(Some(image.clone())),
        (Some(Mistake::NoSuchTag { .. }), _) => Outcome::LacksTag(None),
        (Some(Mistake::RegistryFirewall { .. }), _)
        | (_, Cause::TokenService | Cause::ManifestRateLimited | Cause::ManifestServerError) => {
            Outcome::Unclear
        }
        _ if matches!(failure.stage, Stage::Reference | Stage::Auth | Stage::Manifest) => {
            Outcome::Fails
        }
        _ => Outcome::Unclear,
    }
}
