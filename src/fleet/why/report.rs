//! The answer of `why`, field for field as `--output json` prints it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    plan::{Answers, Case, Plan, Source, StuckPull},
    stand_in,
};
use crate::{
    classify,
    diagnose::{
        self,
        from_caller::{self, Unseen},
        unseen,
    },
    model::{
        Cause, FetchedSecret, ImageResult, PodPresence, PodSecrets, Quoted, SCHEMA_VERSION,
        TroubledPod, Verdict,
        cure::{Cure, Manager},
        text,
    },
};

#[derive(Debug, Serialize, Deserialize)]
pub struct WhyReport {
    schema_version: u32,
    /// What was asked about, such as `deployment/web`.
    #[serde(default = "unknown_subject")]
    pub subject: String,
    /// None for the whole cluster.
    #[serde(default)]
    pub namespace: Option<String>,
    /// With those that run well, which are not listed.
    pub pods_checked: usize,
    /// Those that have a pull problem, or have had one until just now.
    pub pods: Vec<PodAnswer>,
    /// One for each image of each workload that has one.
    #[serde(default)]
    pub cures: Vec<Cure>,
    /// The command that prints the cures as a script.
    #[serde(default)]
    pub script_command: String,
    /// Those that are held up by something else.
    pub other_pods: Vec<OtherPod>,
    /// No pod was found, and this is why it is not known whether the namespace exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_unseen: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gone_pods_unseen: Option<Unlisted>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PodAnswer {
    /// `NAMESPACE/NAME`.
    pub name: String,
    pub node: String,
    /// `NAMESPACE/KIND/NAME`.
    pub workload: String,
    /// Who would undo a patch of the workload. It is looked up only where a patch may be the fix.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub managed_by: Option<Manager>,
    /// Every result comes from a probe on that node.
    pub seen_from_node: bool,
    pub results: Vec<ImageResult>,
    /// If it does not exist, `node` is one that it ran on or could run on, or empty.
    #[serde(default)]
    pub presence: PodPresence,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct OtherPod {
    pub name: String,
    pub node: Option<String>,
    pub workload: String,
    /// What it is waiting for, by its own status.
    pub waiting: Vec<String>,
}

/// Earlier releases did not save the subject.
fn unknown_subject() -> String {
    "What was checked".into()
}

/// Why the Events and the Jobs could not be searched for pods that are gone.
#[derive(Debug, Serialize, Deserialize)]
pub struct Unlisted {
    pub reason: String,
    /// The user may see only pods, and is answered for those.
    pub is_refusal: bool,
}

impl WhyReport {
    pub fn new(plan: &Plan, answers: &Answers, pods_checked: usize) -> Self {
        let mut results: Vec<_> = plan.pods.iter().map(|_| Vec::new()).collect();
        for case in &plan.cases {
            for pull in &case.pulls {
                results[pull.pod].push(result(plan, case, pull, answers));
            }
        }
        let (mut pods, mut other_pods) = (Vec::new(), Vec::new());
        for ((pod, _), results) in plan.pods.iter().zip(results) {
            if is_only_a_sound_template(pod, &results) {
                continue;
            }
            let shown =
                |name: &str| text::printable(&format!("{}/{name}", pod.identity.namespace), 600);
            let (name, workload) = (shown(&pod.identity.name), shown(&pod.workload));
            let node = pod.node.as_ref().map(|node| text::printable(node, 253));
            let passes = results.iter().all(|(result, _)| result.verdict == Verdict::Pass);
            if passes && pod.presence != PodPresence::Gone {
                let under_way = results.iter().map(|(result, _)| diagnose::pod::under_way(result));
                let waiting = pod.status.waiting.iter().map(Quoted::to_string).chain(under_way);
                other_pods.push(OtherPod { name, node, workload, waiting: waiting.collect() });
            } else {
                let (results, seen): (_, Vec<_>) = results.into_iter().unzip();
                let (node, seen_from_node) = (node.unwrap_or_default(), !seen.contains(&false));
                pods.push(PodAnswer {
                    name,
                    node,
                    workload,
                    managed_by: None,
                    seen_from_node,
                    results,
                    presence: pod.presence,
                });
            }
        }
        Self {
            schema_version: SCHEMA_VERSION,
            subject: unknown_subject(),
            pods_checked,
            namespace: None,
            pods,
            cures: Vec::new(),
            script_command: String::new(),
            other_pods,
            namespace_unseen: None,
            gone_pods_unseen: None,
        }
    }

    pub fn verdict(&self) -> Verdict {
        let results = self.pods.iter().flat_map(|pod| &pod.results);
        let has_gap = self.gone_pods_unseen.as_ref().is_some_and(|unlisted| !unlisted.is_refusal);
        let doubt = (self.namespace_unseen.is_some() || has_gap).then_some(Verdict::Incomplete);
        results.map(|result| result.verdict).chain(doubt).max().unwrap_or(Verdict::Pass)
    }
}

/// A template is no pod, so it is listed only for a problem. One that nobody asked about must fail.
fn is_only_a_sound_template(pod: &TroubledPod, results: &[(ImageResult, bool)]) -> bool {
    let tolerated = if pod.is_precaution() { Verdict::Incomplete } else { Verdict::Pass };
    pod.presence == PodPresence::Unmade
        && results.iter().all(|(result, _)| result.verdict <= tolerated)
}

/// Also tells whether it was seen from the pod's own node.
fn result(plan: &Plan, case: &Case, pull: &StuckPull, answers: &Answers) -> (ImageResult, bool) {
    let (pod, secrets) = &plan.pods[pull.pod];
    let secrets = PodSecrets(secrets.iter().map(FetchedSecret::parse).collect());
    let source = case.source(pull, answers);
    let from_node = |mut result| {
        if let Some(error) = &pull.error {
            unseen::lead_with_kubelets_cause(&mut result, error);
        }
        result
    };
    // A pod that was never made has no error, so this machine's result is all that there is.
    let unmade = case.from_caller.as_ref().filter(|_| pod.presence == PodPresence::Unmade);
    let mut result = match &source {
        Source::OwnNode(result) => from_node((*result).clone()),
        Source::OtherNode(node, result) => from_node(unseen::borrowed((*result).clone(), node)),
        Source::Unseen(why) if let Some(failure) = pull.wait.start_failure() => {
            diagnose::start::unseen(&pull.image.image, failure, why)
        }
        Source::Unseen(_) if let Some(caller) = unmade => caller.clone(),
        Source::Unseen(why) => {
            let image = &pull.image.image;
            let own = Some(secrets.merged()).filter(|_| pull.image.uses_pull_secrets());
            let agent = classify::agent_finding(&pod.status.agent_events, image);
            let known = Unseen {
                image,
                kubelet_error: pull.error.as_ref(),
                agent: agent.as_ref(),
                secrets: &own.unwrap_or_default(),
                why,
            };
            from_caller::beside_node(case.from_caller.as_ref(), &known)
        }
    };
    if let Some(error) = pull.error.as_ref().filter(|_| pod.presence == PodPresence::Gone)
        && stand_in::is_over(&result, error)
    {
        let now = diagnose::pod::pulls_now(error, !matches!(source, Source::Unseen(_)));
        result.warnings.retain(|warning| warning.cause == Cause::NotSeenFromNode);
        result.warnings.insert(0, now);
        result.verdict = Verdict::Pass;
    }
    let names: BTreeSet<_> = pod.images.iter().map(|image| &image.image).collect();
    let references: Vec<_> = names.into_iter().filter_map(|name| name.parse().ok()).collect();
    diagnose::pod::annotate_result(&mut result, &pull.image, &secrets, &references);
    if let (Source::Unseen(why), Some(_)) = (&source, unmade) {
        let is_asked_for = plan.is_callers_view && !pod.is_precaution();
        result = from_caller::before_deploy(result, Some(why).filter(|_| !is_asked_for));
    }
    diagnose::pod::for_plugin(&mut result);
    let users = pull.image.users.iter().map(|user| text::printable(&user.to_string(), 400));
    result.wanted_by = users.collect();
    (result, matches!(source, Source::OwnNode(_)))
}
