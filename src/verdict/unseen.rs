//! The verdict on a pod's image where no probe gives one: from kubelet's error and the secrets.

use crate::model::{
    Cause, Depth, Finding, ImageResult, InvalidReference, KubeletError, LoginProblem, LoginSource,
    PullSecrets, Reference, Stage, Verdict,
};

/// Why the pull fails, as far as that shows from outside the node.
pub enum Failure<'a> {
    InvalidName(&'a InvalidReference),
    MalformedSecret(&'a LoginProblem),
    Kubelets(KubeletsFailure<'a>),
}

/// Kubelet's last error, and what it is taken to mean.
pub struct KubeletsFailure<'a> {
    pub error: &'a KubeletError,
    pub cause: Cause,
    /// The error names no cause, and the pod's secrets suggest this one.
    pub is_guess: bool,
    /// The pod's logins for the image, if the pull failed for want of a good one.
    pub logins: Vec<LoginSource>,
}

pub struct UnseenJudgement<'a> {
    /// Never a pass, since nothing was tried.
    pub verdict: Verdict,
    pub failure: Option<Failure<'a>>,
}

pub fn judge<'a>(
    image: &'a Result<Reference, InvalidReference>,
    error: Option<&'a KubeletError>,
    secrets: &'a PullSecrets,
) -> UnseenJudgement<'a> {
    let failure = match (image, &secrets.malformed, error) {
        (Err(why), ..) => Some(Failure::InvalidName(why)),
        (Ok(_), Some(problem), Some(_)) => Some(Failure::MalformedSecret(problem)),
        (Ok(image), None, Some(error)) => Some(Failure::Kubelets(kubelets(error, image, secrets))),
        (Ok(_), _, None) => None,
    };
    let verdict = if failure.is_some() { Verdict::Fail } else { Verdict::Incomplete };
    UnseenJudgement { verdict, failure }
}

fn kubelets<'a>(
    error: &'a KubeletError,
    image: &Reference,
    secrets: &PullSecrets,
) -> KubeletsFailure<'a> {
    let logins = secrets.keyring.lookup(image);
    // A bare 401 does not say whether a login was sent, but the pod's secrets do.
    let is_guess = error.cause().is_none() && error.stage() == Some(Stage::Auth);
    let cause = match error.cause() {
        Some(cause) => cause,
        None if !is_guess => Cause::RuntimePullFailed,
        None if logins.is_empty() && secrets.unread.is_empty() => Cause::NoCredentials,
        None => Cause::BadCredentials,
    };
    let logins = logins.into_iter().filter(|_| cause.stage() == Stage::Auth);
    KubeletsFailure { error, cause, is_guess, logins: logins.map(|login| login.source).collect() }
}

/// The result for an image of which nothing was seen. `why` says what was in the way.
pub fn unchecked(image: &str, shown: String, depth: Depth, why: Finding) -> ImageResult {
    ImageResult {
        verdict: Verdict::Incomplete,
        reference: image.parse().ok(),
        warnings: vec![why],
        ..ImageResult::empty(shown, depth)
    }
}

/// Kubelet's own cause, where the probe could not finish and so that is the better answer.
pub fn better_cause(result: &ImageResult, error: &KubeletError) -> Option<Cause> {
    let own = result.reason().filter(|_| result.verdict == Verdict::Incomplete)?;
    error.cause().filter(|&cause| cause != own.cause)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{Classified, Keyring, KeyringFormat, samples},
        verdict::fixtures::{kubelet_error, login},
    };

    fn with_login() -> PullSecrets {
        let file = br#"{"auths": {"a.test": {"username": "ci", "password": "password"}}}"#;
        let keyring = Keyring::parse(file, KeyringFormat::ConfigJson, &login().source).unwrap();
        PullSecrets { keyring, ..PullSecrets::default() }
    }

    #[test]
    fn a_failure_needs_a_bad_name_or_an_error_of_kubelets() {
        let problem = || LoginProblem::new(login().source, "why");
        let none = PullSecrets::default;
        let malformed = || PullSecrets { malformed: Some(problem()), ..none() };
        let unread = PullSecrets { unread: vec![problem()], ..none() };
        let classified = Some(Classified { stage: Stage::Auth, cause: None, host: None });
        let bare_401 = KubeletError { classified, ..KubeletError::default() };
        let nxdomain = kubelet_error(Cause::Nxdomain);
        let unclear = KubeletError::default();
        // The cause, whether it is a guess, and how many logins are named.
        for (image, error, secrets, expected) in [
            ("a.test/app", None, none(), None),
            ("a.test/app", None, malformed(), None),
            ("a.test/App", None, none(), Some((Cause::ReferenceInvalid, false, 0))),
            (
                "a.test/app",
                Some(&unclear),
                malformed(),
                Some((Cause::CredentialsUnusable, false, 0)),
            ),
            ("a.test/app", Some(&unclear), none(), Some((Cause::RuntimePullFailed, false, 0))),
            ("a.test/app", Some(&nxdomain), with_login(), Some((Cause::Nxdomain, false, 0))),
            ("a.test/app", Some(&bare_401), with_login(), Some((Cause::BadCredentials, true, 1))),
            ("b.test/app", Some(&bare_401), with_login(), Some((Cause::NoCredentials, true, 0))),
            ("a.test/app", Some(&bare_401), unread, Some((Cause::BadCredentials, true, 0))),
        ] {
            let parsed = image.parse();
            let judged = judge(&parsed, error, &secrets);
            let found = judged.failure.map(|failure| match failure {
                Failure::InvalidName(_) => (Cause::ReferenceInvalid, false, 0),
                Failure::MalformedSecret(_) => (Cause::CredentialsUnusable, false, 0),
                Failure::Kubelets(own) => (own.cause, own.is_guess, own.logins.len()),
            });
            assert_eq!(found, expected, "{image} {error:?}");
            assert_eq!(judged.verdict, expected.map_or(Verdict::Incomplete, |_| Verdict::Fail));
        }
    }

    #[test]
    fn kubelets_cause_leads_only_where_the_probe_could_not_finish() {
        let incomplete = |cause| ImageResult {
            verdict: Verdict::Incomplete,
            warnings: vec![samples::finding(cause)],
            ..samples::result(None)
        };
        let truncated = || kubelet_error(Cause::Truncated);
        for (result, error, expected) in [
            (incomplete(Cause::OverBudget), truncated(), Some(Cause::Truncated)),
            (incomplete(Cause::OverBudget), KubeletError::default(), None),
            (incomplete(Cause::Truncated), truncated(), None),
            (samples::failure(Cause::Refused), truncated(), None),
            (samples::result(None), truncated(), None),
        ] {
            assert_eq!(better_cause(&result, &error), expected);
        }
    }
}
