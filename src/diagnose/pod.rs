//! What a pod's own settings have to do with its pull.

pub(super) mod kubelet_error;
pub mod manifest_secrets;
mod secrets;

use super::runtime::terms::terms;
use crate::model::{
    Cause, Depth, Finding, Host, ImageResult, KubeletError, LoginProblem, LoginSource, Mistake,
    ObjectName, PodDetails, PodImage, PodReport, PodSecrets, PullPolicy, Quoted, Reference, Report,
    SecretFlaw, Stage, Verdict, Wait, profile::NodeProfile,
};

pub fn never_pulled(node: &NodeProfile) -> Finding {
    let summary = "The image is not on the node, and imagePullPolicy: Never forbids pulling it \
                   (ErrImageNeverPull).";
    let fix = format!(
        "Load it on every node that may run the pod{how}, under exactly this name; or use \
         IfNotPresent.",
        how = terms(node).import_hint
    );
    Finding::new(Cause::NeverPull, summary).fix(fix)
}

pub(in crate::diagnose) const WITHHELD: &str = "The node has the image, but kubelet has no record \
                                                that this pod's logins may pull it, and so wants a \
                                                new pull (KubeletEnsureSecretPulledImages).";

pub fn never_pulled_and_withheld() -> Finding {
    Finding::new(Cause::NeverPull, WITHHELD)
        .and("imagePullPolicy: Never forbids that (ErrImageNeverPull).")
        .fix("Give the pod a pull secret for the image, and use IfNotPresent.")
}

pub fn presence_unknown(node: &NodeProfile) -> Finding {
    let summary = "imagePullPolicy: Never forbids a pull, and no runtime could be asked whether \
                   the node has the image.";
    Finding::new(Cause::NeverPull, summary).fix(format!(
        "Run as root on the pod's node, with {runtime} started.",
        runtime = terms(node).name
    ))
}

/// `registry` is the one in the image's name.
pub fn malformed_secret(
    LoginProblem { source, why }: &LoginProblem,
    registry: Option<&Host>,
) -> Finding {
    let summary =
        format!("Kubelet cannot read {source}, and fails every pull of the pod over it: {why}.");
    let fix = "Correct the secret: each auth field in it must be USER:PASSWORD in base64. Or take \
        it out of imagePullSecrets.";
    let finding = Finding::new(Cause::CredentialsUnusable, summary).about(source).fix(fix);
    let (LoginSource::PullSecret(name), Some(registry)) = (source, registry) else {
        return finding;
    };
    finding.with_mistake(Mistake::PullSecret {
        secret: ObjectName::parse(name.as_str()),
        registry: registry.clone(),
        flaw: SecretFlaw::Malformed,
    })
}

/// Adds what the pod has to do with each result. The results are in the order of `pod.images`.
pub fn annotate(report: &mut Report, pod: &PodDetails, is_on_this_node: bool) {
    let references: Vec<_> = report.results.iter().filter_map(|it| it.reference.clone()).collect();
    for (result, image) in report.results.iter_mut().zip(&pod.images) {
        if !is_on_this_node {
            result.warnings.push(other_node(pod.node.as_ref(), &report.node.name));
        }
        annotate_result(result, image, &pod.secrets, &references);
    }
    report.pod = Some(PodReport {
        name: pod.name.to_string(),
        node: pod.node.as_ref().map(Quoted::to_string),
        summary: summary(report, pod, is_on_this_node),
        waiting: pod.status.waiting.iter().map(Quoted::to_string).collect(),
    });
}

/// `references` are all of the pod's images.
pub fn annotate_result(
    result: &mut ImageResult,
    image: &PodImage,
    secrets: &PodSecrets,
    references: &[Reference],
) {
    if image.uses_pull_secrets() {
        secrets::annotate(result, secrets, references);
    }
    if is_side_loaded(result, image.pull_policy) {
        result.failure = result.failure.take().map(|failure| failure.and(SIDE_LOADED));
    }
}

/// Puts `crictl` in the place of the node's own command, for a plugin's user who has neither that
/// command nor its flags. The results of a released agent name it too.
pub fn for_plugin(result: &mut ImageResult) {
    const REAL_PULL: &str = "pullprobe IMAGE --runtime-pull";
    for finding in result.failure.iter_mut().chain(&mut result.warnings) {
        finding.fix = (finding.fix)
            .replace(&format!("{REAL_PULL} or `crictl pull`"), REAL_PULL)
            .replace(REAL_PULL, "crictl pull IMAGE");
    }
}

/// For an image that passes while its pod waits for it with no error.
pub fn under_way(result: &ImageResult) -> String {
    match result.depth {
        Depth::Manifest => {
            format!("{} resolves; at this depth, no download is looked at", result.image)
        }
        _ => format!("{} can be pulled, and no download hangs on its node", result.image),
    }
}

/// For the image of a pod that failed to pull it, and is gone.
pub fn pulls_now(error: &KubeletError, is_seen_from_node: bool) -> Finding {
    let place = if is_seen_from_node { "on the node" } else { "from this machine" };
    let failed = kubelet_error::place_and_cause(error);
    let summary = format!("The image now pulls {place}. The last run failed {failed}.");
    let finding = Finding::new(error.cause().unwrap_or(Cause::RuntimePullFailed), summary);
    Finding { did_not_recur: true, ..finding.fix("Its pod is gone, so run it again.") }
}

const SIDE_LOADED: &str = "The node has the image, probably side-loaded, but imagePullPolicy: \
                           Always (the default for :latest) makes kubelet ask the registry first.";

/// Whether the node has the image, and the pull fails only because the registry must be asked.
fn is_side_loaded(result: &ImageResult, pull_policy: PullPolicy) -> bool {
    pull_policy == PullPolicy::Always
        && result.present == Some(true)
        && result.digest.is_none()
        && !result.hosts.is_empty()
        && result
            .failure
            .as_ref()
            .is_some_and(|failure| failure.stage > Stage::Config && failure.mistake.is_none())
}

fn other_node(node: Option<&Quoted>, here: &str) -> Finding {
    let (summary, fix) = match node {
        Some(node) => (
            format!(
                "This is not the pod's node: it is bound to {node}, and this is {here}. The \
                 verdict is for this machine."
            ),
            format!("Run pullprobe on {node}, or ask every node's agent with pullprobe cluster."),
        ),
        None => (
            format!(
                "The pod is not scheduled to any node yet. The verdict is for this machine, \
                 {here}."
            ),
            "See below what the scheduler is waiting for.".into(),
        ),
    };
    Finding::new(Cause::OtherNode, summary).fix(fix)
}

fn summary(report: &Report, pod: &PodDetails, is_on_this_node: bool) -> String {
    let PodDetails { name, status, .. } = pod;
    let has_failed = pod.waiting_images.iter().any(|it| matches!(it.wait, Wait::Failed(_)));
    let cannot_start = pod.waiting_images.iter().any(|image| image.wait.start_failure().is_some());
    match report.verdict() {
        Verdict::Fail if cannot_start && !has_failed => {
            format!("{name} has an image that cannot be pulled or started here.")
        }
        Verdict::Fail => format!("{name} has an image that cannot be pulled here."),
        Verdict::Incomplete if has_failed => {
            format!("Kubelet's last pull for {name} failed, and the probe could not confirm why.")
        }
        Verdict::Incomplete => {
            format!("Whether pulling is the problem of {name} could not be fully checked.")
        }
        Verdict::Pass if !is_on_this_node => {
            format!("Every image of {name} pulls here, but this is not its node.")
        }
        Verdict::Pass if has_failed => {
            format!(
                "Every image of {name} pulls now, though kubelet's last try failed. It tries \
                 again within five minutes, or at once in a new pod."
            )
        }
        Verdict::Pass => {
            let rest = if status.waiting.is_empty() {
                "It is not waiting for anything."
            } else {
                "It is waiting for:"
            };
            format!("Every image of {name} pulls, so pulling is not this pod's problem. {rest}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::samples;

    #[test]
    fn a_plugins_user_is_sent_to_crictl_for_the_real_pull() {
        let finding = samples::finding(Cause::UnknownSetting).fix(
            "Run pullprobe IMAGE --runtime-pull. On the node, pullprobe IMAGE --runtime-pull or \
             `crictl pull` does.",
        );
        let mut result = samples::result(Some(finding));
        for_plugin(&mut result);
        let fix = result.failure.unwrap().fix;
        assert_eq!(fix, "Run crictl pull IMAGE. On the node, crictl pull IMAGE does.");
    }
}
