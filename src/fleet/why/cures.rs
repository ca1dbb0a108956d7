//! From the answer for each pod to a case for each workload, and from its cure back to the answer.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use super::{
    plan::{Plan, StuckPull},
    report::WhyReport,
};
use crate::{
    diagnose::{
        cure::{self as words, Kubectl},
        mistake, reference,
    },
    fleet::{
        cure::{self, Case, Standing, may_be_the_workloads},
        problem::{Problem, group_by},
    },
    model::{
        Cause, FetchedSecret, ImageResult, ImageUser, Mistake, ObjectName, PodPresence, Redactor,
        SecretFlaw, TroubledPod, Verdict,
        cure::{Cure, Instance, LiveWorkload, Proposal, RestartReason},
        text,
    },
};

const PATH_LIMIT: usize = 400;

/// What the API server has said, beyond the pods and their secrets.
#[derive(Default)]
pub struct Surroundings {
    /// By namespace and workload.
    pub workloads: BTreeMap<(String, String), LiveWorkload>,
    /// When kubelet last began a pull, by the uid in a pod's Events.
    pub last_tries: HashMap<String, Timestamp>,
    /// For the name of a missing secret, another namespace that has one.
    pub elsewhere: BTreeMap<String, String>,
}

/// What to read for [`Surroundings`].
#[derive(Default)]
pub struct Wanted {
    pub workloads: BTreeSet<(String, String)>,
    /// Those with a pod whose mistake may have been fixed since kubelet's last try.
    pub namespaces: BTreeSet<String>,
    pub missing_secrets: BTreeSet<String>,
}

/// One result that a change to its workload might cure.
struct Stuck<'a> {
    /// The indexes of the pod in the report, and of the result in the pod.
    at: (usize, usize),
    pod: &'a TroubledPod,
    secrets: &'a [FetchedSecret],
    pull: &'a StuckPull,
}

/// The results of one workload that have one image and one problem.
pub struct Cases<'a> {
    pub cases: Vec<Case>,
    groups: Vec<Vec<Stuck<'a>>>,
}

fn standing(result: &ImageResult) -> Option<Standing> {
    let is_unseen = result.warnings.iter().any(|warning| warning.cause == Cause::NotSeenFromNode);
    match (result.verdict, is_unseen) {
        (Verdict::Fail, false) => Some(Standing::Fails),
        (Verdict::Fail, true) => Some(Standing::FailedUnseen),
        (Verdict::Incomplete, true) => Some(Standing::Unconfirmed),
        _ => result.reason()?.did_not_recur.then_some(Standing::PassesOnNode),
    }
}

/// A template has neither a sandbox nor an ephemeral container.
fn containers(pull: &StuckPull) -> Vec<ImageUser> {
    let is_in_template =
        |user: &&ImageUser| !matches!(user, ImageUser::Sandbox | ImageUser::EphemeralContainer(_));
    pull.image.users.iter().filter(is_in_template).cloned().collect()
}

fn missing_secret(result: &ImageResult) -> Option<&ObjectName> {
    match result.reason()?.mistake.as_deref()? {
        Mistake::PullSecret { secret, flaw: SecretFlaw::Missing, .. } => Some(secret),
        _ => None,
    }
}

impl Surroundings {
    fn workload_of(&self, pod: &TroubledPod) -> Option<&LiveWorkload> {
        self.workloads.get(&(pod.identity.namespace.clone(), pod.workload.clone()))
    }

    /// The node's file that was written after kubelet's last try for `pod`.
    fn edited_file(&self, pod: &TroubledPod, result: &ImageResult) -> Option<String> {
        let edit = result.reason()?.last_edit.as_ref()?;
        let last_try = self.last_tries.get(&pod.identity.event_uid)?;
        (edit.time > *last_try).then(|| text::printable(&edit.file, PATH_LIMIT))
    }

    fn is_outdated(&self, pod: &TroubledPod) -> bool {
        self.workload_of(pod).is_some_and(|live| {
            let mut others = live.revisions.iter().filter(|old| old.template != live.template);
            others.any(|old| old.pods.contains(&pod.identity.name))
        })
    }
}

impl WhyReport {
    fn result(&self, (pod, result): (usize, usize)) -> &ImageResult {
        &self.pods[pod].results[result]
    }

    fn stuck<'a>(&self, plan: &'a Plan) -> Vec<Stuck<'a>> {
        let answers = self.pods.iter().enumerate();
        let places: HashMap<_, _> =
            answers.map(|(at, pod)| ((pod.name.as_str(), pod.workload.as_str()), at)).collect();
        let find = |pull: &'a StuckPull| {
            let (pod, secrets) = &plan.pods[pull.pod];
            let namespace = &pod.identity.namespace;
            let name = format!("{namespace}/{}", pod.identity.name);
            let workload = format!("{namespace}/{}", pod.workload);
            let place = *places.get(&(name.as_str(), workload.as_str()))?;
            let image = reference::shown(&pull.image.image, &Redactor::default());
            let user = pull.image.users.first()?.to_string();
            let results = &self.pods[place].results;
            let is_it = |own: &ImageResult| own.image == image && own.wanted_by.contains(&user);
            let at = (place, results.iter().position(is_it)?);
            let result = self.result(at);
            let may_have_cure = standing(result).is_some()
                && result.reason().is_some_and(may_be_the_workloads)
                && !containers(pull).is_empty();
            may_have_cure.then_some(Stuck { at, pod, secrets, pull })
        };
        plan.cases.iter().flat_map(|case| &case.pulls).filter_map(find).collect()
    }

    pub fn wanted(&self, plan: &Plan) -> Wanted {
        let mut wanted = Wanted::default();
        for stuck in self.stuck(plan) {
            let namespace = &stuck.pod.identity.namespace;
            let result = self.result(stuck.at);
            wanted.workloads.insert((namespace.clone(), stuck.pod.workload.clone()));
            wanted.missing_secrets.extend(missing_secret(result).map(|secret| secret.name.clone()));
            let has_edit = result.reason().is_some_and(|reason| reason.last_edit.is_some());
            if standing(result) != Some(Standing::Fails) && (has_edit || !stuck.secrets.is_empty())
            {
                wanted.namespaces.insert(namespace.clone());
            }
        }
        wanted
    }

    pub fn cases<'a>(&self, plan: &'a Plan, around: &Surroundings) -> Cases<'a> {
        let groups = group_by(self.stuck(plan), |stuck| {
            let Stuck { pod, pull, .. } = *stuck;
            let result = self.result(stuck.at);
            (
                (&pod.identity.namespace, &pod.workload, &pod.identity.secret_names),
                (&pull.image.image, &pull.image.users, around.is_outdated(pod)),
                (result.verdict, Problem::behind(result), result.present),
                around.edited_file(pod, result),
            )
        });
        let case = |group: Vec<Stuck<'a>>| {
            let Stuck { at, pod, secrets, pull } = group[0];
            let result = self.result(at);
            let tries =
                group.iter().map(|stuck| around.last_tries.get(&stuck.pod.identity.event_uid));
            let tries: Option<Vec<_>> = tries.collect();
            let namespace = pod.identity.namespace.clone();
            let failure = result.reason()?.clone();
            let case = Case {
                standing: standing(result)?,
                containers: containers(pull),
                pull_policy: pull.image.pull_policy,
                is_on_node: result.present == Some(true),
                kubelet_error: pull.error.clone(),
                last_try: tries.and_then(|tries| tries.into_iter().max().copied()),
                edited_file: around.edited_file(pod, result),
                workload: around.workload_of(pod).cloned(),
                is_outdated: around.is_outdated(pod),
                ..Case::new(namespace, pull.image.image.clone(), secrets.to_vec(), failure)
            };
            Some((case, group))
        };
        let (cases, groups) = groups.into_iter().filter_map(case).unzip();
        Cases { cases, groups }
    }

    /// `proposals` are in the order of `cases`.
    pub fn add_cures(
        &mut self,
        cases: &Cases<'_>,
        proposals: Vec<Option<Proposal>>,
        around: &Surroundings,
        kubectl: &Kubectl,
    ) {
        for pod in self.pods.iter_mut().filter(|pod| pod.seen_from_node) {
            for result in &mut pod.results {
                let failure = result.failure.take();
                result.failure = failure.map(|it| words::with_node_shell(it, &pod.node, kubectl));
            }
        }
        for ((case, group), proposal) in cases.cases.iter().zip(&cases.groups).zip(proposals) {
            let existing = group.iter().filter(|stuck| stuck.pod.presence == PodPresence::Exists);
            let pods = existing.map(|stuck| &stuck.pod.identity);
            let pods = pods.map(|pod| Instance { name: pod.name.clone(), uid: pod.uid.clone() });
            let cure = proposal.map(|proposal| Cure {
                image: self.result(group[0].at).image.clone(),
                target: cure::target(case, &proposal, &group[0].pod.workload, pods.collect()),
                proposal,
            });
            for stuck in group {
                let pod = &mut self.pods[stuck.at.0];
                pod.managed_by = case.workload.as_ref().and_then(|live| live.manager.clone());
                let result = &mut pod.results[stuck.at.1];
                if let Some(found) = deeper_mistake(result, case, cure.as_ref(), around) {
                    mistake::lead(result, found);
                }
                word(result, case, cure.as_ref(), kubectl);
            }
            self.cures.extend(cure);
        }
    }
}

/// The mistake that only the API server shows.
fn deeper_mistake(
    result: &ImageResult,
    case: &Case,
    cure: Option<&Cure>,
    around: &Surroundings,
) -> Option<Mistake> {
    if cure.and_then(|cure| cure.proposal.restart_reason()) == Some(&RestartReason::ServiceAccount)
    {
        let live = case.workload.as_ref()?;
        let mut secrets = live.account_secrets.clone();
        secrets.retain(|name| case.secrets.iter().all(|own| own.name != *name));
        let name = live.template.account.clone();
        let account = ObjectName { namespace: case.namespace.clone(), name };
        return Some(Mistake::LateServiceAccount { account, secrets });
    }
    let secret = missing_secret(result)?.clone();
    let namespace = around.elsewhere.get(&secret.name).filter(|&other| *other != case.namespace)?;
    let flaw = SecretFlaw::InOtherNamespace { namespace: namespace.clone() };
    Some(Mistake::PullSecret {
        secret,
        registry: result.reference.as_ref()?.registry.clone(),
        flaw,
    })
}

fn word(result: &mut ImageResult, case: &Case, cure: Option<&Cure>, kubectl: &Kubectl) {
    let finding = match result.failure.take() {
        Some(failure) => failure,
        None if result.warnings.is_empty() => return,
        None => result.warnings.remove(0),
    };
    let manager = case.workload.as_ref().and_then(|live| live.manager.as_ref());
    let finding = match (cure, manager) {
        (Some(cure), _) if cure.proposal.is_already_fixed() => {
            result.verdict = Verdict::Pass;
            words::already_fixed(&finding, cure, kubectl)
        }
        (Some(cure), _) => words::in_cluster(finding, cure, kubectl),
        (None, Some(manager)) => words::with_manager(finding, manager),
        (None, None) => finding,
    };
    match result.verdict {
        Verdict::Fail => result.failure = Some(finding),
        Verdict::Incomplete | Verdict::Pass => result.warnings.insert(0, finding),
    }
}
