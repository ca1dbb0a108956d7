//! Results that rest on a probe from the caller's machine, where no node could be asked.

use super::{catalog, forecast, pod::kubelet_error::place_and_cause, unseen};
use crate::{
    model::{
        AgentFinding, Cause, Finding, ImageResult, KubeletError, PullSecrets, Quoted, Verdict,
    },
    verdict::from_caller::{self, Comparison},
};

const BASIS: &str = "This rests on what the node reported, the pod's secrets, and what the \
                     registry told this machine.";

/// What is known of a stuck pull without a probe on its node.
pub struct Unseen<'a> {
    pub image: &'a str,
    pub kubelet_error: Option<&'a KubeletError>,
    /// It has probed on the node, so it says more than kubelet's error.
    pub agent: Option<&'a AgentFinding>,
    pub secrets: &'a PullSecrets,
    /// What kept the probe from the node.
    pub why: &'a Quoted,
}

/// The answer for a stuck pod. `caller` is this machine's own result for the image.
pub fn beside_node(caller: Option<&ImageResult>, known: &Unseen<'_>) -> ImageResult {
    // Where the two agree, kubelet's error also has the registry's own words.
    let kubelets_cause = known.kubelet_error.and_then(KubeletError::cause);
    let of_agent = known.agent.filter(|agent| Some(agent.cause) != kubelets_cause);
    let of_agent = of_agent.map(AgentFinding::as_error);
    let error = of_agent.as_ref().or(known.kubelet_error);
    let mut result = unseen::result(known.image, error, known.secrets, known.why);
    if let Some((failure, agent)) = result.failure.as_mut().zip(known.agent)
        && failure.cause == agent.cause
        && failure.mistake.is_none()
    {
        *failure = agents(agent);
    }
    // With a bad name or a malformed secret, no registry is asked.
    let was_asked =
        |caller: &&ImageResult| caller.reference.is_some() && known.secrets.malformed.is_none();
    let Some(caller) = caller.filter(was_asked) else { return result };
    let Some(error) = error else { return with_no_error(result, caller) };
    result.warnings[0] = unseen::not_seen(known.why, BASIS);
    let mut logins = caller.reference.iter().flat_map(|image| known.secrets.keyring.lookup(image));
    let has_login = logins.any(|login| !login.secret.is_empty());
    let comparison = from_caller::compare(caller, error, has_login);
    match comparison {
        Comparison::Agrees | Comparison::Explains => {
            let is_guess = comparison == Comparison::Explains;
            let failure = caller.failure.clone().map(for_the_pod);
            let failure = failure.map(|it| if is_guess { it.and(EXPLAINS) } else { it });
            let failure = failure.map(|it| it.with("event", known.agent.map(|agent| &agent.text)));
            let warnings = [result.warnings, own_warnings(caller, 0)].concat();
            ImageResult { failure, warnings, ..caller.clone() }
        }
        Comparison::PullsNow => {
            let warnings = [vec![pulls_now(error)], result.warnings].concat();
            ImageResult { verdict: comparison.verdict(), warnings, ..caller.clone() }
        }
        _ => {
            let sentence = difference(comparison, caller, error);
            result.failure = result.failure.map(|failure| failure.and(sentence));
            let second = caller.failure.clone().filter(|_| comparison == Comparison::SecondFault);
            result.warnings.extend(second.map(for_the_pod));
            result
        }
    }
}

const EXPLAINS: &str = "Kubelet's own error shows no step, so this is the likely cause.";

/// Without this machine's address and script, which a reader would take for the node's.
fn for_the_pod(mut finding: Finding) -> Finding {
    finding.evidence.shift_remove("source");
    Finding { script: None, ..finding }
}

fn agents(agent: &AgentFinding) -> Finding {
    let entry = catalog::entry(agent.cause);
    let place = agent.host.as_ref().map(|host| format!(" at {host}")).unwrap_or_default();
    let summary = format!("The agent on the node found {}{place}.", agent.cause);
    let finding = Finding::new(agent.cause, summary).and(entry.meaning).fix(entry.fix);
    Finding { host: agent.host.clone(), ..finding.with("event", &agent.text) }
}

/// Kubelet's pull is still under way, so nothing that the caller met is known to fail it.
fn with_no_error(mut result: ImageResult, caller: &ImageResult) -> ImageResult {
    let met = caller.failure.clone().filter(|met| met.cause == Cause::ManifestNotFound);
    result.warnings.extend(met.map(|met| met.and("That is the answer that this machine got.")));
    result
}

fn pulls_now(error: &KubeletError) -> Finding {
    let summary = format!(
        "The node's last pull failed {}, but this machine can pull the image with the pod's \
         secrets. Either that has been fixed since, or the node gets another answer, as from a \
         mirror or a rule on its address.",
        place_and_cause(error)
    );
    let finding = Finding::new(error.cause().unwrap_or(Cause::RuntimePullFailed), summary).fix(
        "Kubelet tries again within five minutes, or at once in a new pod. If that fails too, ask \
         an admin to run kubectl pullprobe why.",
    );
    Finding { host: error.classified.as_ref().and_then(|error| error.host.clone()), ..finding }
}

/// What the caller's result adds to the node's own error.
fn difference(comparison: Comparison, caller: &ImageResult, error: &KubeletError) -> String {
    let reason = caller.reason();
    let cause = reason.map(|reason| reason.cause.to_string()).unwrap_or_default();
    match (comparison, reason) {
        (Comparison::OnlyNodeFails, _) if error.cause() == Some(Cause::NoPlatform) => {
            "The image has a manifest for another platform than the node's.".into()
        }
        (Comparison::OnlyNodeFails, _) => "This machine can pull the image with the pod's \
            secrets, so its name and the secrets are right."
            .into(),
        (Comparison::SameOnTheWay, _) => "This machine meets the same, so check the image's name \
            and the registry first, unless only the cluster is meant to reach and trust it."
            .into(),
        (Comparison::SecondFault, _) => format!("This machine meets a second fault, {cause}."),
        (Comparison::LacksLogin, _) => "The registry wants a login that the pod's secrets do not \
            give, so this machine could check no more. The node may have one of its own."
            .into(),
        (_, Some(reason)) if reason.cause == Cause::NotSeenFromNode => reason.summary.clone(),
        _ => {
            format!("This machine could not check that ({cause}), which says nothing of the node.")
        }
    }
}

/// Those after the first `skipped` that hold for the pod too.
fn own_warnings(caller: &ImageResult, skipped: usize) -> Vec<Finding> {
    let warnings = caller.warnings.iter().skip(skipped);
    warnings
        .filter(|warning| from_caller::concerns_the_pod(warning))
        .cloned()
        .map(for_the_pod)
        .collect()
}

/// The answer for an image that no node has tried. `why` says what kept the probe from the nodes,
/// and is None where the user asked for the caller's view.
pub fn before_deploy(caller: ImageResult, why: Option<&Quoted>) -> ImageResult {
    let verdict = from_caller::before_deploy(&caller, why.is_none());
    let reason = caller.reason().cloned().map(for_the_pod);
    let not_seen = why.map(|why| forecast::not_probed(why.as_str()));
    let others = own_warnings(&caller, usize::from(caller.verdict == Verdict::Incomplete));
    let (failure, gap) = match reason {
        Some(failure) if verdict == Verdict::Fail => (Some(failure), None),
        Some(reason) => (None, Some(unchecked(reason))),
        None => (None, None),
    };
    // A result has one warning that its node was not seen.
    let has_own = gap.as_ref().is_some_and(|gap| gap.cause == Cause::NotSeenFromNode);
    let not_seen = not_seen.filter(|_| !has_own);
    let warnings = gap.into_iter().chain(not_seen).chain(others).collect();
    ImageResult { verdict, failure, warnings, ..caller }
}

/// What kept the caller from a verdict that holds for a node.
fn unchecked(reason: Finding) -> Finding {
    match reason.cause {
        Cause::NotSeenFromNode => reason,
        _ if from_caller::has_no_secret(&reason) => {
            reason.and("The nodes may have a login of their own.")
        }
        Cause::NoPlatform => reason.and("The nodes may be of another platform."),
        _ if from_caller::concerns_the_pod(&reason) => reason.and("A node may get another answer."),
        _ => reason.and("That is on the machine that ran this, and says nothing of the nodes."),
    }
}
