//! What is wrong with a pod's pull secrets, and whether that is why a pull fails.

use crate::{
    diagnose::mistake,
    model::{
        Cause, Finding, ImageResult, Mistake, PodSecret, PodSecrets, Quoted, Reference, SecretFlaw,
        SecretState, text,
    },
    verdict::secrets::{self, Relevance},
};

/// Adds a warning for each secret that gives no login, and lets the likeliest lead the failure.
///
/// `pod_images` holds every valid image name of the pod, since a secret may be for any of them.
pub fn annotate(result: &mut ImageResult, secrets: &PodSecrets, pod_images: &[Reference]) {
    let Some(image) = result.reference.clone() else { return };
    let relevance = secrets::relevance(result, secrets);
    let warning = |secret| warning(secret, &image, pod_images, relevance);
    let leading = secrets::leading(result, secrets, pod_images);
    // Then it is the image that is wrong, and not the secret.
    if !matches!(leading, Some(Mistake::HostSpelling { .. })) {
        result.warnings.extend(secrets.0.iter().filter_map(warning));
    }
    if let Some(mistake) = leading {
        result.failure = result.failure.take().map(|failure| lead(failure, mistake));
    }
}

fn lead(failure: Finding, mistake: Mistake) -> Finding {
    // The secret's login was seen to work under the right key, which is a smaller change.
    let is_under_other_key =
        matches!(mistake, Mistake::PullSecret { flaw: SecretFlaw::OtherHost { .. }, .. });
    let rehearsed_fix = (failure.rehearsed && is_under_other_key).then(|| failure.fix.clone());
    let led = failure.led_by(mistake);
    match rehearsed_fix {
        Some(fix) => Finding { fix, rehearsed: true, ..led },
        None => led,
    }
}

/// None for a secret that serves some image of the pod, and for one that is malformed. The probe
/// itself reports that, because it changes its verdict.
fn warning(
    secret: &PodSecret,
    image: &Reference,
    pod_images: &[Reference],
    relevance: Relevance,
) -> Option<Finding> {
    if pod_images.iter().any(|other| secrets::flaw(secret, other).is_none()) {
        return None;
    }
    let found = secrets::mistake(secret, image, pod_images)?;
    let worded = mistake::word(&Finding::new(Cause::CredentialsUnusable, ""), &found)?;
    let mut finding = worded.with_mistake(found).with("secret", Quoted::of(secret));
    if let SecretState::Usable(keyring) = &secret.state {
        let mut needed: Vec<_> = pod_images.iter().map(|image| Quoted::of(image.name())).collect();
        needed.dedup();
        let keys = text::list(keyring.keys());
        let keys = Quoted::of(if keys.is_empty() { "nothing" } else { &keys });
        finding = finding.with("secret_has", keys).with("pod_needs", needed);
    }
    Some(with_relevance(finding, relevance, secret))
}

fn with_relevance(finding: Finding, relevance: Relevance, secret: &PodSecret) -> Finding {
    let without_fix = |finding: Finding| Finding { fix: String::new(), ..finding };
    let why_not = match relevance {
        Relevance::ProbableCause => {
            let sentence =
                "This is probably the cause, since the registry refuses the pull without it.";
            return finding.and(sentence).blamed(true);
        }
        // This secret may be for another registry, and creating it again would destroy that login.
        Relevance::OtherLoginRefused => {
            let sentence = "This is probably not the cause: another of the pod's secrets has a \
                login for this image, and that was refused.";
            let finding = without_fix(finding).and(sentence).blamed(false);
            return finding.fix("Fix the refused login first.");
        }
        Relevance::Unchecked => {
            return without_fix(finding).fix("Whether the image needs it could not be checked.");
        }
        Relevance::OtherMistake => {
            let sentence = "This is probably not the cause: the refusal has another reason.";
            return without_fix(finding).and(sentence).blamed(false).fix("Fix that first.");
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
        "Fix it, or take it out of imagePullSecrets if no image needs it."
    };
    without_fix(finding).and(format!("This is not the cause: {why_not}.")).blamed(false).fix(fix)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Keyring, samples};

    #[test]
    fn the_secret_leads_and_only_a_missing_one_is_created_under_its_own_name() {
        let image: Reference = "a.test/app:1".parse().unwrap();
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
            let mut result = ImageResult {
                reference: Some(image.clone()),
                warnings: Vec::new(),
                ..samples::failure(Cause::NoCredentials)
            };
            annotate(&mut result, &PodSecrets(vec![secret]), std::slice::from_ref(&image));
            let Finding { cause, subject, fix, .. } = result.failure.unwrap();
            assert_eq!((cause, subject.as_deref()), (Cause::NoCredentials, Some("shop/login")));
            assert!(fix.contains(&format!("create secret docker-registry {created} ")), "{fix}");
            assert_eq!(result.warnings[0].evidence["is_the_cause"], true);
        }
    }
}
