//! Results for a pod whose own node was not probed.

use super::{catalog, kubelet_error::place_and_cause, pod, reference};
use crate::model::{
    Cause, Depth, Finding, ImageResult, KubeletError, LoginProblem, PullSecrets, Quoted, Redactor,
    Reference, Stage, StageResult, Status, Verdict, text,
};

/// From kubelet's error and the pod's secrets alone. `why` says what kept the probe from the node.
pub fn result(
    image: &str,
    error: Option<&KubeletError>,
    secrets: &PullSecrets,
    why: &Quoted,
) -> ImageResult {
    let (shown, parsed) = (reference::shown(image, &Redactor::default()), image.parse());
    let failure = match (&parsed, &secrets.malformed, error) {
        (Err(why), ..) => Some(reference::invalid(&shown, why)),
        (Ok(_), Some(problem), Some(_)) => Some(pod::malformed_secret(problem)),
        (Ok(image), None, Some(error)) => Some(kubelets(error, image, secrets)),
        (Ok(_), _, None) => None,
    };
    let basis = if failure.is_some() {
        "This rests on kubelet's error and the pod's secrets."
    } else {
        "Kubelet reports no error, so the pull may hang, wait its turn, or only be slow."
    };
    let not_seen = Finding::new(Cause::NotSeenFromNode, format!("Not seen from the node: {why}."));
    let not_seen = not_seen
        .and(basis)
        .about(why)
        .fix("For the probe's own verdict, mend that, or have the agent installed.");
    let stage = |&stage: &Stage| {
        let has_failed = failure.as_ref().is_some_and(|failure| failure.stage == stage);
        let status = if has_failed { Status::Fail } else { Status::Skip };
        let reason = (!has_failed).then(|| "not seen from the node".into());
        StageResult { stage, status, duration_ms: 0, reason }
    };
    ImageResult {
        stages: Stage::ALL.iter().map(stage).collect(),
        verdict: if failure.is_some() { Verdict::Fail } else { Verdict::Incomplete },
        warnings: [not_seen].into_iter().chain(secrets.unread.iter().map(unread)).collect(),
        reference: parsed.ok(),
        failure,
        ..ImageResult::empty(shown, Depth::Manifest)
    }
}

fn unread(LoginProblem { source, why }: &LoginProblem) -> Finding {
    let summary = format!("The pod's {source} could not be read: {why}");
    let fix = "To have it checked, get the permission to get secrets in that namespace.";
    Finding::new(Cause::CredentialsUnusable, summary).about(source).fix(fix)
}

fn kubelets(error: &KubeletError, image: &Reference, secrets: &PullSecrets) -> Finding {
    let logins = secrets.keyring.lookup(image);
    // A bare 401 does not say whether a login was sent, but the pod's secrets do.
    let guess = (error.stage() == Some(Stage::Auth)).then_some(
        if logins.is_empty() && secrets.unread.is_empty() {
            Cause::NoCredentials
        } else {
            Cause::BadCredentials
        },
    );
    let cause = error.cause().or(guess).unwrap_or(Cause::RuntimePullFailed);
    let entry = catalog::entry(cause);
    let summary = format!("Kubelet's last pull failed {}.", place_and_cause(error));
    let lead = if error.cause().is_none() && guess.is_some() { "Probably this: " } else { "" };
    let finding = Finding::new(cause, summary).and(format!("{lead}{}", entry.meaning));
    let sources = logins.iter().map(|login| &login.source).filter(|_| cause.stage() == Stage::Auth);
    let host = error.classified.as_ref().and_then(|it| it.host.clone());
    Finding { host, ..finding.with("logins", text::list(sources)).fix(entry.fix) }
}

/// Marks a result that stands for this pod's, since kubelet has the same error on both nodes.
pub fn borrowed(mut result: ImageResult, from: &str) -> ImageResult {
    let summary = format!("This pod's node was not probed. {from} was, and has the same error.");
    let fix = "To probe more nodes, run kubectl pullprobe why --nodes-per-error N.";
    result.warnings.push(Finding::new(Cause::OtherNode, summary).fix(fix));
    result
}

/// Where the probe could not finish, kubelet's own cause is the better answer.
pub fn lead_with_kubelets_cause(result: &mut ImageResult, error: &KubeletError) {
    let Some((cause, own)) = error.cause().zip(result.reason()) else { return };
    if result.verdict == Verdict::Incomplete && own.cause != cause {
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
