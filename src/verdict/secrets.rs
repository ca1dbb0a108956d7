//! Why a pod's pull secret gives no login for an image, and whether that is why its pull fails.

use super::{logins::needs_login, misplaced_logins::DOCKER_HUB};
use crate::model::{
    Cause, Finding, ImageResult, Keyring, Mistake, ObjectName, PodSecret, PodSecrets, Quoted,
    Reference, SecretFlaw, SecretState, Stage, Verdict, key_matches,
};

/// The most keys of a secret that a mistake names.
const MAX_KEYS: usize = 8;

/// None if the secret has a login for the image, or could not be read.
pub fn flaw(secret: &PodSecret, image: &Reference) -> Option<SecretFlaw> {
    match &secret.state {
        SecretState::Missing => Some(SecretFlaw::Missing),
        SecretState::WrongType(kind) => {
            Some(SecretFlaw::WrongType { secret_type: kind.to_string() })
        }
        SecretState::Malformed(_) => Some(SecretFlaw::Malformed),
        SecretState::Unread(_) => None,
        SecretState::Usable(keyring) => flaw_of_keys(keyring, image),
    }
}

fn flaw_of_keys(keyring: &Keyring, image: &Reference) -> Option<SecretFlaw> {
    let logins = keyring.lookup(image);
    if !logins.is_empty() {
        return logins
            .iter()
            .all(|login| login.secret.is_empty())
            .then_some(SecretFlaw::NoPassword);
    }
    let is_for_registry =
        |key: &&str| key.split_once('/').is_some_and(|(host, _)| key_matches(host, &image.name()));
    let shown = |key: &str| Quoted::of(key).to_string();
    let keys: Vec<_> = keyring.keys().filter(is_for_registry).take(MAX_KEYS).map(shown).collect();
    Some(if keys.is_empty() {
        SecretFlaw::OtherHost { keys: keyring.keys().take(MAX_KEYS).map(shown).collect() }
    } else {
        SecretFlaw::OtherPath { keys }
    })
}

/// The same, unless the secret is for another registry that one of `pod_images` is on.
pub fn mistake(secret: &PodSecret, image: &Reference, pod_images: &[Reference]) -> Option<Mistake> {
    let found = flaw(secret, image)?;
    let serves_pod = || pod_images.iter().any(|other| flaw(secret, other).is_none());
    if matches!(found, SecretFlaw::OtherHost { .. }) && serves_pod() {
        return None;
    }
    let secret =
        ObjectName { namespace: secret.namespace.to_string(), name: secret.name.to_string() };
    Some(Mistake::PullSecret { secret, registry: image.registry.clone(), flaw: found })
}

/// What a secret that gives no login has to do with a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relevance {
    ProbableCause,
    /// Another of the pod's secrets has a login for the image, and the registry refused that one.
    OtherLoginRefused,
    /// The refusal is known to come of something else, such as a firewall.
    OtherMistake,
    Unchecked,
    FailsElsewhere(Stage),
    NoLoginNeeded,
    NoPullNeeded,
}

/// `result` is as the probe gave it.
pub fn relevance(result: &ImageResult, secrets: &PodSecrets) -> Relevance {
    let is_resolved = result.digest.is_some();
    let Some(reason) = result.reason() else {
        return if is_resolved { Relevance::NoLoginNeeded } else { Relevance::NoPullNeeded };
    };
    let has_login = result.reference.as_ref().is_some_and(|image| {
        secrets.merged().keyring.lookup(image).iter().any(|login| !login.secret.is_empty())
    });
    let is_refused = needs_login(reason.cause)
        || !is_resolved && result.hosts.iter().filter_map(|host| host.cause).any(needs_login);
    if is_refused && has_login {
        Relevance::OtherLoginRefused
    } else if is_refused && reason.mistake.is_some() {
        Relevance::OtherMistake
    } else if is_refused && result.verdict == Verdict::Fail {
        Relevance::ProbableCause
    } else if result.verdict == Verdict::Incomplete && (is_refused || !is_resolved) {
        Relevance::Unchecked
    } else {
        Relevance::FailsElsewhere(reason.stage)
    }
}

/// The mistake in the pod's secrets behind the result's failure, where the probe found no other.
pub fn leading(
    result: &ImageResult,
    secrets: &PodSecrets,
    pod_images: &[Reference],
) -> Option<Mistake> {
    let failure = result.failure.as_ref()?;
    let image = result.reference.as_ref()?;
    if failure.cause == Cause::Nxdomain && failure.host.as_ref() == Some(&image.registry) {
        return misspelt_host(secrets, image).filter(|_| failure.script.is_none());
    }
    // A script is for a setting of the node's that explains the refusal, such as its proxy.
    let lacks_login = needs_login(failure.cause) && failure.script.is_none();
    let is_loaded = matches!(
        failure.mistake.as_deref(),
        Some(Mistake::NotLoaded { .. } | Mistake::PullsLoadedImage { .. })
    );
    if !lacks_login || is_loaded || relevance(result, secrets) != Relevance::ProbableCause {
        return None;
    }
    let flawed = secrets.0.iter().filter_map(|secret| mistake(secret, image, pod_images));
    let is_unread = |secret: &PodSecret| matches!(secret.state, SecretState::Unread(_));
    let has_none = !secrets.0.iter().any(is_unread) && wants_secret(result, failure, image);
    let no_secret = has_none.then(|| Mistake::NoSecret { registry: image.registry.clone() });
    flawed.min_by_key(distance).or(no_secret)
}

/// A secret for another host shows a slip of the keyboard only if no secret is for the image's own.
/// Names that differ in their digits are other registries, such as those of two cloud accounts.
fn misspelt_host(secrets: &PodSecrets, image: &Reference) -> Option<Mistake> {
    let written = image.registry.to_string();
    let letters = |host: &str| host.replace(|c: char| c.is_ascii_digit(), "");
    let is_slip = |host: &&str| {
        strsim::damerau_levenshtein(host, &written) == 1 && letters(host) != letters(&written)
    };
    if !secrets.merged().keyring.lookup(image).is_empty() {
        return None;
    }
    secrets.0.iter().find_map(|secret| {
        let SecretState::Usable(keyring) = &secret.state else { return None };
        let host = keyring.keys().filter_map(|key| key.split('/').next()).find(is_slip)?;
        let meant = format!("{host}/{}{}", image.repository, image.suffix());
        let meant = meant.parse::<Reference>().ok()?.to_string();
        let secret = ObjectName::parse(&secret.to_string());
        Some(Mistake::HostSpelling { secret, meant })
    })
}

/// Of several flawed secrets, the one that was most likely meant for the image has the least.
fn distance(mistake: &Mistake) -> u8 {
    match mistake {
        Mistake::PullSecret {
            flaw: SecretFlaw::NoPassword | SecretFlaw::OtherPath { .. }, ..
        } => 0,
        Mistake::PullSecret { flaw: SecretFlaw::OtherHost { .. }, .. } => 2,
        _ => 1,
    }
}

/// Whether the image's own registry asks for a login. A mirror's is the node's to give, and a fix
/// that was rehearsed is for a login that the node already has.
fn wants_secret(result: &ImageResult, failure: &Finding, image: &Reference) -> bool {
    let last = result.hosts.last();
    let is_registry = last.and_then(|last| last.host.as_ref()).is_none_or(|host| {
        host.name() == image.registry.name()
            || image.is_docker_hub() && DOCKER_HUB.contains(&host.name())
    });
    matches!(failure.cause, Cause::NoCredentials | Cause::InsufficientScope)
        && is_registry
        && last.is_none_or(|last| last.cause == Some(failure.cause))
        && !failure.rehearsed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{KeyringFormat, LoginSource, samples};

    fn secret(name: &str, state: SecretState) -> PodSecret {
        let name = Quoted::of(name);
        PodSecret { namespace: Quoted::of("shop"), name, uid: String::new(), state }
    }

    fn with_key(key: &str, password: &str) -> SecretState {
        let file = format!(r#"{{"{key}": {{"username": "ci", "password": "{password}"}}}}"#);
        let keyring =
            Keyring::parse(file.as_bytes(), KeyringFormat::Dockercfg, &LoginSource::Kubelet);
        SecretState::Usable(keyring.unwrap())
    }

    fn image() -> Reference {
        "a.test/team/app:1".parse().unwrap()
    }

    #[test]
    fn a_host_is_misspelt_only_beside_a_secret_for_one_that_is_one_slip_away() {
        for (keys, written, is_slip) in [
            (&["corp.test"][..], "crop.test", true),
            (&["https://corp.test/v2/"], "corp.tst", true),
            (&["corp.test", "crop.test"], "crop.test", false),
            (&["corp1.test"], "corp2.test", false),
            (&["shop.test"], "corp.test", false),
        ] {
            let secrets = keys.iter().map(|key| secret("login", with_key(key, "password")));
            let image = format!("{written}/app:1").parse().unwrap();
            let expected = is_slip.then(|| Mistake::HostSpelling {
                secret: ObjectName::parse("shop/login"),
                meant: "corp.test/app:1".into(),
            });
            assert_eq!(misspelt_host(&PodSecrets(secrets.collect()), &image), expected, "{keys:?}");
        }
    }

    fn failing(cause: Cause) -> ImageResult {
        let result = samples::failure(cause);
        ImageResult { reference: Some(image()), digest: None, hosts: Vec::new(), ..result }
    }

    #[test]
    fn a_secret_gives_no_login_for_one_reason() {
        let keys = |key: &str| vec![key.to_owned()];
        for (state, expected) in [
            (with_key("a.test", "word"), None),
            (with_key("https://a.test/team", "word"), None),
            (SecretState::Unread(Quoted::default()), None),
            (with_key("a.test", ""), Some(SecretFlaw::NoPassword)),
            (with_key("a.test/b", "word"), Some(SecretFlaw::OtherPath { keys: keys("a.test/b") })),
            (with_key("a.test:5", "word"), Some(SecretFlaw::OtherHost { keys: keys("a.test:5") })),
            (with_key("b.test/b", "word"), Some(SecretFlaw::OtherHost { keys: keys("b.test/b") })),
        ] {
            assert_eq!(flaw(&secret("login", state), &image()), expected);
        }
    }

    #[test]
    fn a_secret_leads_only_for_a_refusal_that_nothing_else_explains() {
        let missing = || secret("missing", SecretState::Missing);
        let keyed = |name, key| secret(name, with_key(key, "word"));
        let refused = || failing(Cause::NoCredentials);
        let mut firewalled = refused();
        let firewall = Mistake::RegistryFirewall { registry: image().registry };
        firewalled.failure.as_mut().unwrap().mistake = Some(Box::new(firewall));
        let pod_images = [image(), "sidecar.test/b:1".parse().unwrap()];
        for (result, secrets, expected) in [
            (refused(), vec![keyed("host", "b.test"), missing()], "missing"),
            (refused(), vec![missing(), keyed("path", "a.test/b")], "path"),
            (refused(), vec![keyed("host", "b.test")], "host"),
            (refused(), vec![keyed("sidecar", "sidecar.test")], "no secret"),
            (refused(), vec![], "no secret"),
            (refused(), vec![secret("unread", SecretState::Unread(Quoted::default()))], ""),
            (failing(Cause::ManifestForbidden), vec![], ""),
            (failing(Cause::BadCredentials), vec![missing(), keyed("stale", "a.test")], ""),
            (failing(Cause::TokenService), vec![missing()], ""),
            (failing(Cause::Nxdomain), vec![missing()], ""),
            (firewalled, vec![missing()], ""),
        ] {
            let found = leading(&result, &PodSecrets(secrets), &pod_images);
            let name = |mistake: &Mistake| {
                mistake.secret().map_or("no secret".to_owned(), |secret| secret.name.clone())
            };
            assert_eq!(found.as_ref().map(name).unwrap_or_default(), expected);
        }
    }
}
