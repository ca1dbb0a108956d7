//! Findings about what is not applied yet: an input's objects, or names in another registry.

use crate::model::{Cause, Finding, Host, Mistake, SecretFlaw};

/// For the failure of a new name. Its mistake is dropped, since no spelling is at fault.
pub fn not_copied(failure: Finding, registry: &Host) -> Finding {
    let summary = match failure.cause {
        Cause::LayerNotFound => format!("The copy on {registry} lacks a layer."),
        Cause::InsufficientScope => {
            format!("The image is not on {registry} yet, or the pull secret may not read it.")
        }
        _ => format!("The image is not on {registry} yet."),
    };
    let finding = Finding::new(failure.cause, summary).about(registry);
    Finding { host: failure.host, ..finding.fix("Copy it, with the command in the list to copy.") }
}

pub fn copy_differs(registry: &Host) -> Finding {
    let summary = format!("The tag has another digest on {registry} than under its old name.");
    Finding::new(Cause::TagMoved, summary)
        .and("It is another build, or the copy left out platforms or converted the manifest.")
        .about(registry)
        .fix("Unless that is meant, copy it again, with the command in the list to copy.")
}

/// For an image that lacks the platform which the nodes were only taken to have.
pub fn platform_is_assumed(finding: Finding) -> Finding {
    finding.fix("If the nodes have another, run pullprobe audit --platform OS/ARCH.")
}

/// For a refusal that these secrets, which could not be read, might overcome. Each needs a fix of
/// its own.
pub fn for_want_of(finding: Finding, unread: &[String]) -> Finding {
    finding.about(unread.join(", "))
}

/// Says which name of the input stands behind a finding about another.
pub fn admitted_as(finding: Finding, written: Option<&str>) -> Finding {
    match written {
        Some(written) => {
            finding.and(format!("Admission gives the pod this name in place of {written}."))
        }
        None => finding.and("Admission adds this image to the pod."),
    }
}

/// For a mistake in a secret of the input. Applying that would undo a fix made in the cluster.
pub fn of_secret_in_input(finding: Finding) -> Finding {
    let Some(Mistake::PullSecret { secret, registry, flaw }) = finding.mistake.as_deref() else {
        return finding;
    };
    let change = match flaw {
        SecretFlaw::WrongType { .. } => "give it the type kubernetes.io/dockerconfigjson, and put \
                                         the Docker config under the key .dockerconfigjson"
            .into(),
        SecretFlaw::OtherHost { .. } | SecretFlaw::OtherPath { .. } => {
            format!("add credentials under the key {registry}")
        }
        SecretFlaw::Malformed => "make each auth field USER:PASSWORD in base64".into(),
        SecretFlaw::Expired { .. } | SecretFlaw::Refused => {
            format!("give it current credentials for {registry}")
        }
        _ => return finding,
    };
    let fix = format!("The secret {} is in the input, so change it there: {change}.", secret.name);
    Finding { fix: String::new(), ..finding }.fix(fix)
}
