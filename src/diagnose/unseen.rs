//! Results for a pod whose own node was not probed.

use super::{
    catalog,
    pod::{self, kubelet_error::place_and_cause},
    registry::reference,
};
use crate::{
    model::{
        Cause, Depth, Finding, ImageResult, KubeletError, LoginProblem, PullSecrets, Quoted,
        Redactor, Stage, StageResult, Status, text,
    },
    verdict::{
        mistakes,
        unseen::{self, Failure, KubeletsFailure},
    },
};

/// From kubelet's error and the pod's secrets alone. `why` says what kept the probe from the node.
pub fn result(
    image: &str,
    error: Option<&KubeletError>,
    secrets: &PullSecrets,
    why: &Quoted,
) -> ImageResult {
    let shown = reference::shown(image, &Redactor::default());
    let parsed = image.parse();
    let judgement = unseen::judge(&parsed, error, secrets);
    let failure = judgement.failure.map(|failure| match failure {
        Failure::InvalidName(why) => reference::invalid(&shown, why),
        Failure::MalformedSecret(problem) => {
            pod::malformed_secret(problem, parsed.as_ref().ok().map(|image| &image.registry))
        }
        Failure::Kubelets(failure) => {
            let mistake = parsed
                .as_ref()
                .ok()
                .and_then(|image| mistakes::of_kubelets_error(failure.error, image, secrets));
            mistake.into_iter().fold(kubelets(&failure), Finding::led_by)
        }
    });
    let basis = if failure.is_some() {
        "This rests on kubelet's error and the pod's secrets."
    } else {
        "Kubelet reports no error, so the pull may hang, wait its turn, or only be slow."
    };
    let stage = |&stage: &Stage| {
        let has_failed = failure.as_ref().is_some_and(|failure| failure.stage == stage);
        let status = if has_failed { Status::Fail } else { Status::Skip };
        let reason = (!has_failed).then(|| "not seen from the node".into());
        StageResult { stage, status, duration_ms: 0, reason }
    };
    ImageResult {
        stages: Stage::ALL.iter().map(stage).collect(),
        verdict: judgement.verdict,
        warnings: [not_seen(why, basis)]
            .into_iter()
            .chain(secrets.unread.iter().map(unread))
            .collect(),
        reference: parsed.ok(),
        failure,
        ..ImageResult::empty(shown, Depth::Manifest)
    }
}

/// `basis` says what the result rests on instead.
pub(super) fn not_seen(why: &Quoted, basis: &str) -> Finding {
    Finding::new(Cause::NotSeenFromNode, format!("Not seen from the node: {why}."))
        .and(basis)
        .about(why)
        .fix("For the node's own verdict, an admin can run kubectl pullprobe why.")
}

fn unread(LoginProblem { source, why }: &LoginProblem) -> Finding {
    let summary = format!("The pod's {source} could not be read: {why}");
    let fix = "To have it checked, get the permission to get secrets in that namespace.";
    Finding::new(Cause::CredentialsUnusable, summary).about(source).fix(fix)
}

fn kubelets(failure: &KubeletsFailure<'_>) -> Finding {
    let KubeletsFailure { error, cause, is_guess, ref logins } = *failure;
    let entry = catalog::entry(cause);
    let summary = format!("Kubelet's last pull failed {}.", place_and_cause(error));
    let lead = if is_guess { "Probably this: " } else { "" };
    let finding = Finding::new(cause, summary).and(format!("{lead}{}", entry.meaning));
    let host = error.classified.as_ref().and_then(|it| it.host.clone());
    Finding { host, ..finding.with("logins", text::list(logins)).fix(entry.fix) }
}

/// Marks a result that stands for this pod's, since kubelet has the same error on both nodes.
pub fn borrowed(mut result: ImageResult, from: &str) -> ImageResult {
    // An edit there is no change on this pod's node.
    result.warnings.iter_mut().for_each(|warning| warning.last_edit = None);
    let summary = format!("This pod's node was not probed. {from} was, and has the same error.");
    let fix = "To probe more nodes, run kubectl pullprobe why --nodes-per-error N.";
    result.warnings.push(Finding::new(Cause::OtherNode, summary).fix(fix));
    result
}

/// Where the probe could not finish, kubelet's own cause is the better answer.
pub fn lead_with_kubelets_cause(result: &mut ImageResult, error: &KubeletError) {
    if let Some(cause) = unseen::better_cause(result, error) {
        let summary = format!(
            "Kubelet's last pull failed {}. The probe could not confirm that.",
            place_and_cause(error)
        );
        let entry = catalog::entry(cause);
        let host = error.classified.as_ref().and_then(|it| it.host.clone());
        let finding = Finding::new(cause, summary).and(entry.meaning).fix(entry.fix);
        result.warnings.insert(0, Finding { host, ..finding });
    }
}
