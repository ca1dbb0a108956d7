//! The text of the Event on a stuck pod.
//!
//! A tenant reads it, and that tenant chose the image's name and perhaps its registry's answers. So
//! it holds only the stage, the cause, the registry or mirror, the names of the pod's own secrets,
//! and fixed wording.

mod logins;
mod mistake;
mod probed;
mod start;
#[cfg(test)]
mod tests;

pub use probed::{Probed, Reach};

use super::{
    catalog::{self, Entry},
    pod::kubelet_error::place_and_cause,
    registry::reference,
};
use crate::{
    model::{
        Cause, Finding, Host, ImageResult, KubeletError, Mistake, PodDiagnosis, PodIdentity,
        PodSecrets, PullSecrets, Redactor, Reference, Stage, Verdict, text,
    },
    verdict::{logins::needs_login, mistakes, waiting_pods},
};

/// Whose image it is.
#[derive(Clone, Copy)]
pub enum NeededBy<'a> {
    Pod(&'a PodIdentity, &'a PodSecrets),
    Sandbox,
}

/// None if nothing is known to be wrong. A pod whose pull has failed always has one.
pub fn diagnosis(probed: &Probed, needed_by: NeededBy<'_>) -> Option<PodDiagnosis> {
    let Probed { result, verdict, .. } = probed;
    if verdict.is_about_start {
        return start::diagnosis(result, verdict.start_symptom);
    }
    let (outcome, cause) = match (result.verdict, result.reason(), &verdict.kubelet_error) {
        (Verdict::Fail, Some(failure), error) => {
            (failed(result, failure, error.as_ref()), Some(failure.cause))
        }
        (_, reason, Some(error)) => (
            unconfirmed(probed, reason, error, needed_by),
            error.cause().or(reason.map(|it| it.cause)),
        ),
        _ => return hangs_on_other_runtime(result),
    };
    let is_about_login = |cause| needs_login(cause) || cause == Cause::CredentialsUnusable;
    let causes = [cause, result.reason().map(|it| it.cause)];
    let lacks_login = causes.into_iter().flatten().any(is_about_login);
    let known = cause.filter(|&cause| !is_the_probes_own(cause)).map(catalog::entry);
    let (meaning, fix) = known.map_or((None, None), |it| (Some(it.meaning), Some(it.fix)));
    let (subject, logins) = match needed_by {
        NeededBy::Pod(pod, secrets) => ("Image", logins::advice(probed, pod, secrets, lacks_login)),
        NeededBy::Sandbox => ("The node's sandbox image", logins::for_sandbox(lacks_login)),
    };
    let image = text::printable(&result.image, 400);
    let opening = format!("{subject} \"{image}\" {outcome}");
    if let Some(advice) = known_mistake(probed, needed_by).as_ref().and_then(mistake::advice) {
        return Some(PodDiagnosis(format!("{opening} {advice}")));
    }
    // Where a login is at fault, what to do about this pod's is more use than the general advice.
    let is_login_at_fault = cause.is_some_and(is_about_login);
    let meaning = meaning.filter(|_| !(is_login_at_fault && logins.names_mistake));
    let fix = fix.filter(|_| !(is_login_at_fault && logins.has_steps));
    let fix = fix.map(|fix| format!("Fix: {fix}"));
    let parts = [Some(&*opening), meaning, fix.as_deref()].into_iter().flatten();
    let parts: Vec<_> = parts.chain(logins.sentences.iter().map(String::as_str)).collect();
    Some(PodDiagnosis(parts.join(" ")))
}

/// The probe's, or where that has no verdict, the one that kubelet's error shows.
fn known_mistake(probed: &Probed, needed_by: NeededBy<'_>) -> Option<Mistake> {
    let Probed { result, verdict, .. } = probed;
    if let Some(found) = result.reason().and_then(|reason| reason.mistake.as_deref()) {
        return Some(found.clone());
    }
    let is_open = result.failure.is_none() && !verdict.did_not_recur;
    let error = verdict.kubelet_error.as_ref().filter(|_| is_open)?;
    let secrets = match needed_by {
        NeededBy::Pod(_, secrets) => secrets.merged(),
        NeededBy::Sandbox => PullSecrets::default(),
    };
    mistakes::of_kubelets_error(error, result.reference.as_ref()?, &secrets)
}

/// For a pod that has waited too long for its probe.
pub fn pending(image: &str, error: &KubeletError) -> Option<PodDiagnosis> {
    error.stage()?;
    let entry = error.cause().map(catalog::entry);
    let general = entry.map(|Entry { meaning, fix }| format!("{meaning} Fix: {fix}"));
    let found = image
        .parse::<Reference>()
        .ok()
        .and_then(|image| mistakes::of_kubelets_error(error, &image, &PullSecrets::default()));
    let advice = found.as_ref().and_then(mistake::advice).or(general);
    let advice = advice.map(|advice| format!(" {advice}"));
    Some(about(
        image,
        &format!(
            "failed in kubelet's last pull {}. pullprobe is still looking into that.{}",
            place_and_cause(error),
            advice.unwrap_or_default()
        ),
    ))
}

pub fn stalled(image: &str) -> PodDiagnosis {
    let outcome = format!(
        "fails at layers: {}. Its download gets no more bytes, and kubelet reports no error while \
         it waits. Fix: Use another node, or have an operator end the pull. pullprobe pulls lists \
         it on the node, and restarting the runtime ends it. If it happens again, check the link, \
         its MTU and any proxy that scans whole files.",
        Cause::LayerStalled
    );
    about(image, &outcome)
}

/// For a pod that waits with no error, on a runtime whose own mirrors and proxy are not known.
fn hangs_on_other_runtime(result: &ImageResult) -> Option<PodDiagnosis> {
    let stall = waiting_pods::stall_on_other_runtime(result)?;
    let outcome = format!(
        "probably hangs at manifest: {}{}. pullprobe's own request from this node gets no answer, \
         though the node's runtime may take another way. Fix: {}",
        stall.cause,
        place(result, stall.host.as_ref()),
        catalog::entry(stall.cause).fix
    );
    Some(about(&result.image, &outcome))
}

pub fn queued(image: &str) -> PodDiagnosis {
    let Entry { meaning, fix } = catalog::entry(Cause::Queued);
    about(image, &format!("is queued: {}. {meaning} Fix: {fix}", Cause::Queued))
}

fn about(image: &str, outcome: &str) -> PodDiagnosis {
    let image = text::printable(&reference::shown(image, &Redactor::default()), 400);
    PodDiagnosis(format!("Image \"{image}\" {outcome}"))
}

fn failed(result: &ImageResult, failure: &Finding, error: Option<&KubeletError>) -> String {
    let place = place(result, failure.host.as_ref());
    // An earlier step of kubelet's error is often that of a mirror which containerd passed over.
    let differs = |error: &&KubeletError| {
        error.stage().is_some_and(|stage| stage >= Stage::Layers && stage != failure.stage)
    };
    let kubelets = error.filter(differs).map(place_and_cause);
    let kubelets = kubelets.map(|it| format!(" Kubelet's last pull failed elsewhere, {it}."));
    format!("fails at {}: {}{place}.{}", failure.stage, failure.cause, kubelets.unwrap_or_default())
}

fn unconfirmed(
    probed: &Probed,
    reason: Option<&Finding>,
    error: &KubeletError,
    needed_by: NeededBy<'_>,
) -> String {
    let has_unread_secret =
        matches!(needed_by, NeededBy::Pod(_, secrets) if !secrets.merged().unread.is_empty());
    let gap = reason.filter(|_| !probed.verdict.did_not_recur).map(|reason| reason.cause);
    let second_look = match (gap, probed.reach) {
        _ if has_unread_secret && error.cause() == Some(Cause::CredentialsUnusable) => {
            "Kubelet probably cannot parse a pull secret: each auth field must be USER:PASSWORD in \
             base64."
                .into()
        }
        (Some(cause), _) if is_the_probes_own(cause) => {
            format!("That did not recur before pullprobe had to stop ({cause}).")
        }
        (Some(cause), _) => format!("pullprobe could not confirm that, and stopped at {cause}."),
        (None, Reach::SampleOnly) => "That did not recur in a sample of each layer, and the \
            agent's full_depth_budget allows no deeper look."
            .into(),
        (None, Reach::Unsearched) => {
            "That did not recur in a sample of each layer, and pullprobe could not look deeper."
                .into()
        }
        (None, reach) => {
            let how = match reach {
                Reach::Downloaded => "downloaded the layers",
                Reach::Unpacked => "downloaded and unpacked the image",
                Reach::Sample | Reach::SampleOnly | Reach::Unsearched => "took the same step",
            };
            format!("That did not recur when pullprobe {how}, so it comes and goes, or is fixed.")
        }
    };
    let host = error.classified.as_ref().and_then(|it| it.host.as_ref());
    let place = place(&probed.result, host);
    format!("failed in kubelet's last pull {}{place}. {second_look}", place_and_cause(error))
}

/// It tells of the probe's limits, and its advice is not for a tenant.
fn is_the_probes_own(cause: Cause) -> bool {
    matches!(
        cause,
        Cause::Interrupted
            | Cause::ProbeLimit
            | Cause::OverBudget
            | Cause::LayerDiskPressure
            | Cause::UnpackDiskPressure
    )
}

/// Proxies, token services and blob stores are not named, nor is an address that the pod did not
/// give, because they describe the operator's network.
fn place(result: &ImageResult, host: Option<&Host>) -> String {
    let Some(host) = host else { return String::new() };
    let is_registry = result.reference.as_ref().is_some_and(|it| it.registry == *host);
    let was_tried = result.hosts.iter().any(|attempt| attempt.host.as_ref() == Some(host));
    if is_registry || was_tried && host.ip().is_none() {
        format!(" at {}", text::printable(&host.to_string(), 260))
    } else if was_tried {
        " at a mirror".into()
    } else {
        " at another host on the way (a proxy, token service or blob store)".into()
    }
}
