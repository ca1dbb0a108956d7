//! What is wrong with a pod's pull secrets, and whether that is why a pull fails.

use crate::{
    diagnose::remedy::Command,
    model::{
        Cause, Finding, ImageResult, PodSecret, PodSecrets, Quoted, Redactor, Reference,
        SecretState, Stage, Verdict, text,
    },
    verdict::logins::needs_login,
};

/// `pod_images` holds every valid image name of the pod, since a secret may be for any of them.
pub fn findings(
    secrets: &PodSecrets,
    result: &ImageResult,
    pod_images: &[Reference],
) -> Vec<Finding> {
    let Some(reference) = &result.reference else { return Vec::new() };
    let has_login = !secrets.merged().keyring.lookup(reference).is_empty();
    let finding = |secret| {
        let finding = problem(secret, pod_images)?;
        Some(with_relevance(finding, relevance(result, has_login), secret, reference))
    };
    secrets.0.iter().filter_map(finding).collect()
}

fn problem(secret: &PodSecret, pod_images: &[Reference]) -> Option<Finding> {
    let redactor = Redactor::default();
    let name = redactor.quote(&secret.to_string());
    let found = |summary: String| {
        Finding::new(Cause::CredentialsUnusable, summary).about(&name).with("secret", &name)
    };
    match &secret.state {
        SecretState::Missing => Some(found(format!("The pull secret {name} does not exist."))),
        SecretState::WrongType(kind) => Some(found(format!(
            "The pull secret {name} has the type {kind}, and kubelet reads only \
             kubernetes.io/dockerconfigjson."
        ))),
        SecretState::Usable(keyring) => {
            if pod_images.iter().any(|image| !keyring.lookup(image).is_empty()) {
                return None;
            }
            let mut needed: Vec<_> =
                pod_images.iter().map(|it| redactor.quote(&it.name())).collect();
            needed.dedup();
            let keys = text::list(keyring.keys());
            let keys = redactor.quote(if keys.is_empty() { "nothing" } else { &keys });
            let summary = format!("No key in the pull secret {name} matches an image of the pod.");
            Some(found(summary).with("secret_has", &keys).with("pod_needs", needed))
        }
        // The probe itself reports these two, because they change its verdict.
        SecretState::Malformed(_) | SecretState::Unread(_) => None,
    }
}

/// What a secret that gives no login has to do with a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Relevance {
    ProbableCause,
    /// Another of the pod's secrets has a login for the image, and the registry refused that one.
    OtherLoginRefused,
    Unchecked,
    FailsElsewhere(Stage),
    NoLoginNeeded,
    NoPullNeeded,
}

fn relevance(result: &ImageResult, has_login: bool) -> Relevance {
    let is_resolved = result.digest.is_some();
    let Some(reason) = result.reason() else {
        return if is_resolved { Relevance::NoLoginNeeded } else { Relevance::NoPullNeeded };
    };
    let is_refused = needs_login(reason.cause)
        || !is_resolved && result.hosts.iter().filter_map(|host| host.cause).any(needs_login);
    if is_refused && has_login {
        Relevance::OtherLoginRefused
    } else if is_refused && result.verdict == Verdict::Fail {
        Relevance::ProbableCause
    } else if result.verdict == Verdict::Incomplete && (is_refused || !is_resolved) {
        Relevance::Unchecked
    } else {
        Relevance::FailsElsewhere(reason.stage)
    }
}

fn with_relevance(
    finding: Finding,
    relevance: Relevance,
    secret: &PodSecret,
    image: &Reference,
) -> Finding {
    let why_not = match relevance {
        Relevance::ProbableCause => return probable_cause(finding, secret, image),
        // This secret may be for another registry, and creating it again would destroy that login.
        Relevance::OtherLoginRefused => {
            let sentence = "This is probably not the cause: another of the pod's secrets has a \
                login for this image, and that was refused.";
            return finding.and(sentence).blamed(false).fix("Mend the refused login first.");
        }
        Relevance::Unchecked => {
            return finding.fix("Whether the image needs it could not be checked.");
        }
        Relevance::FailsElsewhere(stage) => {
            format!("the pull stops at {stage}, and no host refused it for want of a login")
        }
        Relevance::NoLoginNeeded => "the image needs no login from it".into(),
        Relevance::NoPullNeeded => "the node has the image, so kubelet does not pull it".into(),
    };
    let fix = if matches!(secret.state, SecretState::Missing) {
        "Create it or take it out of imagePullSecrets, to quiet kubelet's warning."
    } else {
        "Mend it, or take it out of imagePullSecrets if no image needs it."
    };
    finding.and(format!("This is not the cause: {why_not}.")).blamed(false).fix(fix)
}

fn probable_cause(finding: Finding, secret: &PodSecret, image: &Reference) -> Finding {
    // A secret that exists may serve another registry, or something else, so it is not replaced.
    let placeholder = Quoted::of("NEW-NAME");
    let (lead, name) = match secret.state {
        SecretState::Missing => ("Create it, in the pod's own namespace:", &secret.name),
        _ => ("Create another secret, and add its name to imagePullSecrets:", &placeholder),
    };
    let create =
        Command::CreatePullSecret { namespace: &secret.namespace, name, registry: &image.registry };
    finding
        .and("This is probably the cause, since the registry refuses the pull without it.")
        .blamed(true)
        .command(lead, create)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Keyring, samples};

    #[test]
    fn a_secret_is_blamed_only_for_a_refusal_that_no_other_login_met() {
        let cases = [
            (samples::failure(Cause::NoCredentials), false, Relevance::ProbableCause),
            (samples::failure(Cause::BadCredentials), true, Relevance::OtherLoginRefused),
            (samples::failure(Cause::TokenService), false, Relevance::FailsElsewhere(Stage::Auth)),
            (samples::result(None), false, Relevance::NoLoginNeeded),
        ];
        for (result, has_login, expected) in cases {
            assert_eq!(relevance(&result, has_login), expected);
        }
    }

    #[test]
    fn only_a_secret_that_is_missing_is_created_under_its_own_name() {
        let image: Reference = "a.test/app:1".parse().unwrap();
        let refused = ImageResult {
            reference: Some(image.clone()),
            ..samples::failure(Cause::NoCredentials)
        };
        for (state, created) in [
            (SecretState::Missing, "login"),
            (SecretState::WrongType(Quoted::of("Opaque")), "NEW-NAME"),
            (SecretState::Usable(Keyring::default()), "NEW-NAME"),
        ] {
            let secret = PodSecret {
                namespace: Quoted::of("shop"),
                name: Quoted::of("login"),
                uid: String::new(),
                state,
            };
            let found = findings(&PodSecrets(vec![secret]), &refused, std::slice::from_ref(&image));
            let fix = &found[0].fix;
            assert!(fix.contains(&format!("create secret docker-registry {created} ")), "{fix}");
        }
    }
}
