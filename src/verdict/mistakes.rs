//! What someone got wrong, as far as a refusal, the walk or kubelet's error shows it.
//!
//! A pod's secrets that gave no login at all are judged in `secrets`.

use jiff::Timestamp;

use super::{AttemptVerdict, Note, Outcome, Problem, logins::needs_login, origin};
use crate::model::{
    Cause, Host, KubeletError, LoginName, LoginSource, Mistake, ObjectName, PullSecrets, Reference,
    RefusalReason, SecretFlaw, Stage,
    observation::{Detail, Fault, OtherName, RegistryFault, RegistryWalk, Role, Want},
};

/// From one host's answer, and the login that it was given.
pub fn of_refusal(fault: &RegistryFault, image: &Reference) -> Option<Mistake> {
    let place = &fault.place;
    let is_mirror = place.endpoint.is_mirror;
    let refuser = if is_mirror { place.endpoint.host() } else { image.registry.clone() };
    let reason = fault.refusal().and_then(|refusal| refusal.reason.as_ref());
    if fault.is_probe_limit() || fault.cause == Cause::RefusedByPolicy {
        return None;
    }
    if fault.cause == Cause::ManifestNotFound {
        return no_such_tag(fault, image).filter(|_| !is_mirror);
    }
    if reason == Some(&RefusalReason::Firewall) {
        return Some(Mistake::RegistryFirewall { registry: refuser });
    }
    // A blob store is never given a login, and speaks of its own tokens.
    let is_registry = matches!(place.role, Role::Endpoint | Role::TokenService { .. });
    let login = place.login.as_ref().filter(|_| is_registry)?;
    let secret = secret_of(&login.source);
    if reason == Some(&RefusalReason::LockedAccount) {
        return Some(Mistake::LockedAccount { registry: refuser, secret });
    }
    if !needs_login(fault.cause) {
        return None;
    }
    let expired_at = fault.refusal().and_then(|refusal| expired_at(login, refusal.at));
    // With another cause, what expired is the token that the registry itself had issued.
    let says_expired =
        reason == Some(&RefusalReason::ExpiredLogin) && fault.cause != Cause::InsufficientScope;
    let is_fresh = matches!(login.source, LoginSource::Provider(_));
    if (says_expired || expired_at.is_some()) && !is_fresh {
        return Some(expired(&login.source, &image.registry, expired_at));
    }
    match (reason, fault.cause, &login.source) {
        (Some(RefusalReason::MissingRole { permission }), ..) => {
            Some(Mistake::MissingRole { registry: refuser, secret, permission: permission.clone() })
        }
        (_, Cause::InsufficientScope, _)
            if is_fresh && !matches!(fault.detail, Detail::Denied(_)) =>
        {
            Some(Mistake::MissingRole { registry: refuser, secret, permission: None })
        }
        (_, Cause::BadCredentials, LoginSource::HostsHeader(_)) => {
            Some(Mistake::MirrorPassword { mirror: place.endpoint.host() })
        }
        // A mirror is shown the registry's login too, which may be right for the registry.
        (_, Cause::BadCredentials, _) if !is_mirror => Some(Mistake::PullSecret {
            secret: secret?,
            registry: refuser,
            flaw: SecretFlaw::Refused,
        }),
        _ => None,
    }
}

/// Notes the mistake that the rest of the walk shows behind `attempt`'s outcome. It takes the place
/// of [`of_refusal`]'s, and of guesses at a login that was meant for the pull.
///
/// Where that mistake is another host's, the fault that no longer leads is given back.
pub fn lead(
    outcome: &mut Outcome,
    attempt: &AttemptVerdict,
    walk: &RegistryWalk,
) -> Option<Problem> {
    let has_failed = matches!(outcome, Outcome::Fail(_));
    let (Outcome::Fail(problem) | Outcome::Incomplete(problem)) = outcome else { return None };
    let lead = attempt.lead.as_ref()?;
    if let Some(mistake) = of_walk(lead, walk) {
        let is_guess =
            |note: &Note| matches!(note, Note::LoginUnderOtherKey { .. } | Note::LoginDisplaced(_));
        problem.notes.retain(|note| !is_guess(note));
        problem.notes.insert(0, Note::Mistake(mistake));
        return None;
    }
    let mirror = refused_header(lead, &attempt.faults).filter(|_| has_failed)?;
    let in_its_place =
        Problem::from(Fault::Registry(Box::new(mirror.clone()))).with(Note::Overview);
    let mut passed_over = std::mem::replace(&mut **problem, in_its_place);
    passed_over.notes.retain(|note| *note != Note::Overview);
    Some(passed_over)
}

/// A mirror that rejects its own header is why the pull went on to a host that shows no sign of
/// the image's repository. That mirror may be the only one to have it.
fn refused_header<'a>(
    lead: &RegistryFault,
    faults: &'a [RegistryFault],
) -> Option<&'a RegistryFault> {
    let lists_tags = lead.refusal().is_some_and(|refusal| !refusal.nearest_tags.is_empty());
    let knows_no_image = match lead.cause {
        Cause::ManifestNotFound => !lists_tags,
        Cause::NoCredentials | Cause::InsufficientScope => lead.place.login.is_none(),
        _ => false,
    };
    let is_refused_header = |fault: &&RegistryFault| {
        let source = fault.place.login.as_ref().map(|login| &login.source);
        fault.cause == Cause::BadCredentials
            && matches!(source, Some(LoginSource::HostsHeader(_)))
            && !fault.is_probe_limit()
    };
    faults
        .iter()
        .find(is_refused_header)
        .filter(|_| knows_no_image && lead.place.want == Want::Resolve)
}

fn of_walk(lead: &RegistryFault, walk: &RegistryWalk) -> Option<Mistake> {
    match &walk.other_name {
        Some(OtherName::Moved(image)) => Some(Mistake::NameMoved { image: image.to_string() }),
        Some(OtherName::Respelled { tag, image }) => {
            Some(Mistake::TagSpelling { tag: tag.to_string(), image: image.to_string() })
        }
        None => broken_provider(lead, walk),
    }
}

/// From kubelet's error alone, and the pod's secrets.
pub fn of_kubelets_error(
    error: &KubeletError,
    image: &Reference,
    secrets: &PullSecrets,
) -> Option<Mistake> {
    let cause = error.cause();
    let is_refusal = error.stage() == Some(Stage::Auth)
        || matches!(cause, Some(Cause::ManifestForbidden | Cause::ManifestRateLimited));
    if !is_refusal {
        return origin::of_kubelets_error(error, image);
    }
    let registry = image.registry.clone();
    let logins = secrets.keyring.lookup(image);
    let source = logins.iter().find(|login| !login.secret.is_empty()).map(|login| &login.source);
    let secret = source.and_then(secret_of);
    let was_refused = cause.is_none_or(|cause| needs_login(cause) && cause != Cause::NoCredentials);
    match &error.refusal {
        Some(RefusalReason::Firewall) => Some(Mistake::RegistryFirewall { registry }),
        Some(RefusalReason::LockedAccount) => Some(Mistake::LockedAccount { registry, secret }),
        _ if !was_refused => None,
        Some(RefusalReason::ExpiredLogin) => {
            Some(expired(source.unwrap_or(&LoginSource::Kubelet), &registry, None))
        }
        Some(RefusalReason::MissingRole { permission }) => {
            Some(Mistake::MissingRole { registry, secret, permission: permission.clone() })
        }
        None if cause == Some(Cause::BadCredentials) => {
            Some(Mistake::PullSecret { secret: secret?, registry, flaw: SecretFlaw::Refused })
        }
        None => None,
    }
}

fn secret_of(source: &LoginSource) -> Option<ObjectName> {
    let LoginSource::PullSecret(name) = source else { return None };
    Some(ObjectName::parse(name.as_str()))
}

fn expired_at(login: &LoginName, now: Timestamp) -> Option<Timestamp> {
    login.expires.filter(|&expires| expires < now)
}

fn expired(source: &LoginSource, registry: &Host, at: Option<Timestamp>) -> Mistake {
    match secret_of(source) {
        Some(secret) => {
            let flaw = SecretFlaw::Expired { at };
            Mistake::PullSecret { secret, registry: registry.clone(), flaw }
        }
        None => Mistake::ExpiredLogin { source: source.to_string(), at },
    }
}

/// Only a list of tags shows that the repository is there.
fn no_such_tag(fault: &RegistryFault, image: &Reference) -> Option<Mistake> {
    let lists_tags = !fault.refusal()?.nearest_tags.is_empty();
    let tag = image.tag().filter(|_| lists_tags && fault.place.want == Want::Resolve)?;
    Some(Mistake::NoSuchTag { repository: image.name(), tag: tag.into() })
}

/// A provider that matches the image was meant to give the login which the registry did not get.
fn broken_provider(lead: &RegistryFault, walk: &RegistryWalk) -> Option<Mistake> {
    let is_firewall =
        lead.refusal().is_some_and(|refusal| refusal.reason == Some(RefusalReason::Firewall));
    let lacked_login = needs_login(lead.cause) && lead.place.login.is_none() && !is_firewall;
    let provider = walk.logins.unusable.iter().find_map(|problem| match &problem.source {
        LoginSource::Provider(name) => Some(name.to_string()),
        _ => None,
    });
    Some(Mistake::ProviderFails { provider: provider.filter(|_| lacked_login)? })
}

#[cfg(test)]
mod tests;
