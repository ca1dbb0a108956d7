//! What a probe from the caller's machine shows about a pull on a node that it could not reach.
//!
//! A registry says the same of a name and a secret to everyone. Each has its own way to it.

use crate::model::{
    Cause, Finding, Host, ImageResult, KubeletError, Mistake, RefusalReason, Stage, Verdict,
};

/// How the caller's result stands to the error that the node reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// The registry refuses the caller as it did the node, so the caller's finding is the answer.
    Agrees,
    /// The node's error shows no step, and the registry's refusal would explain it.
    Explains,
    /// Both meet the same fault on the way. Only the node's own finding could say how to fix it.
    SameOnTheWay,
    /// The registry refuses the caller for a reason that the node has not met.
    SecondFault,
    /// The caller can pull, and what the node met may have been fixed since.
    PullsNow,
    /// The caller can pull, and the node failed at something of its own.
    OnlyNodeFails,
    /// The caller has no login, and the node may have one of its own.
    LacksLogin,
    /// The caller's network or limits kept it from an answer.
    Unanswered,
}

impl Comparison {
    /// Never a pass, since the node has reported a failure and was not seen.
    pub fn verdict(self) -> Verdict {
        if self == Self::PullsNow { Verdict::Incomplete } else { Verdict::Fail }
    }
}

/// `has_login` says whether the pod's secrets have one for the image.
pub fn compare(caller: &ImageResult, node: &KubeletError, has_login: bool) -> Comparison {
    let is_firewalled = node.refusal == Some(RefusalReason::Firewall);
    if pulls(caller) {
        let is_fixed = may_be_fixed(node) && !is_firewalled;
        return if is_fixed { Comparison::PullsNow } else { Comparison::OnlyNodeFails };
    }
    let Some(failure) = &caller.failure else { return Comparison::Unanswered };
    let host = node.classified.as_ref().and_then(|error| error.host.as_ref());
    let is_same_way = !is_firewalled && host.is_none_or(|host| went_to(caller, host));
    let is_same = is_same_way && node.cause() == Some(failure.cause);
    let lacks_login = wants_login(failure) && !has_login;
    // The answer to a HEAD has no body, so kubelet's 403 does not say that it is about a login.
    let is_about_login = node.stage() == Some(Stage::Auth)
        || (node.cause() == Some(Cause::ManifestForbidden) && has_login);
    let node_gave_login = node.cause() == Some(Cause::BadCredentials) || node.refusal.is_some();
    if lacks_login && node_gave_login {
        Comparison::LacksLogin
    } else if is_same && failure.stage.is_transport() && !is_the_certificates_own(failure.cause) {
        Comparison::SameOnTheWay
    } else if is_same && !is_about_address(failure) {
        Comparison::Agrees
    } else if !holds_anywhere(failure) {
        Comparison::Unanswered
    } else if node.stage().is_none() {
        Comparison::Explains
    } else if is_same_way && is_about_login && wants_login(failure) {
        Comparison::Agrees
    } else if lacks_login {
        Comparison::LacksLogin
    } else {
        Comparison::SecondFault
    }
}

/// The verdict on an image that no node has tried. `caller` has the mistakes in the pod's secrets.
/// With `is_wanted`, the user has asked for the caller's view, and so leaves the node's own logins
/// and platform out of it.
pub fn before_deploy(caller: &ImageResult, is_wanted: bool) -> Verdict {
    let Some(failure) = &caller.failure else {
        return if is_wanted { caller.verdict } else { Verdict::Incomplete };
    };
    let needs_node = failure.cause == Cause::NoPlatform || has_no_secret(failure);
    let fails = if needs_node { is_wanted } else { holds_anywhere(failure) };
    if fails { Verdict::Fail } else { Verdict::Incomplete }
}

/// Whether the registry wants a login, and nothing shows that the pod was meant to give one.
pub fn has_no_secret(failure: &Finding) -> bool {
    match failure.mistake.as_deref() {
        Some(mistake) => matches!(mistake, Mistake::NoSecret { .. }),
        None => failure.cause == Cause::NoCredentials,
    }
}

/// Whether one of the caller's warnings is about the image or its secrets, and not this machine.
pub fn concerns_the_pod(warning: &Finding) -> bool {
    (Stage::Auth..=Stage::Layers).contains(&warning.stage)
        || matches!(warning.cause, Cause::ExpiresSoon | Cause::CredentialsUnusable)
}

/// Whether the caller got all that it asked for. Kubelet's error alone keeps that from a pass.
fn pulls(caller: &ImageResult) -> bool {
    caller.reason().is_none_or(|reason| reason.did_not_recur)
}

/// Whether a change to a secret or in the registry could have ended the node's error.
fn may_be_fixed(node: &KubeletError) -> bool {
    node.stage().is_none_or(|stage| stage == Stage::Auth)
        || matches!(
            node.cause(),
            Some(
                Cause::CredentialsUnusable
                    | Cause::ManifestNotFound
                    | Cause::ManifestForbidden
                    | Cause::RefusedByPolicy
                    | Cause::LayerNotFound
            )
        )
}

/// Whether any machine that had only the pod's secrets would get this answer.
fn holds_anywhere(failure: &Finding) -> bool {
    let is_about_image = matches!(
        failure.cause,
        Cause::ReferenceInvalid
            | Cause::CredentialsUnusable
            | Cause::ManifestNotFound
            | Cause::RefusedByPolicy
            | Cause::LayerNotFound
    );
    (is_about_image || wants_login(failure)) && !is_about_address(failure)
}

fn wants_login(failure: &Finding) -> bool {
    let names_secret = failure.mistake.as_deref().and_then(Mistake::secret).is_some();
    match failure.cause {
        Cause::NoCredentials | Cause::BadCredentials | Cause::InsufficientScope => true,
        Cause::ManifestForbidden => names_secret,
        _ => false,
    }
}

/// The caller's address is not the node's.
fn is_about_address(failure: &Finding) -> bool {
    matches!(failure.mistake.as_deref(), Some(Mistake::RegistryFirewall { .. }))
}

fn is_the_certificates_own(cause: Cause) -> bool {
    matches!(cause, Cause::Expired | Cause::NameMismatch)
}

/// If not, the node goes another way, such as through a mirror or a proxy.
fn went_to(caller: &ImageResult, host: &Host) -> bool {
    let needed = caller.hosts_needed.iter().filter_map(|needed| needed.parse::<Host>().ok());
    let registry = caller.reference.as_ref().map(|reference| reference.registry.clone());
    needed.chain(registry).any(|known| known.name() == host.name())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        Cause::{
            BadCredentials, Busy, ConnectTimeout, Expired, InsufficientScope, ManifestForbidden,
            ManifestNotFound, NoCredentials, NoPlatform, NotSeenFromNode, Nxdomain,
            UnknownAuthority,
        },
        Classified, ObjectName, SecretFlaw, samples,
        samples::failure,
    };

    fn with_mistake(cause: Cause, mistake: Mistake) -> ImageResult {
        samples::result(Some(Finding { mistake: Some(mistake.into()), ..samples::finding(cause) }))
    }

    fn with_flaw(cause: Cause, flaw: SecretFlaw) -> ImageResult {
        let secret = ObjectName::parse("shop/login");
        with_mistake(
            cause,
            Mistake::PullSecret { secret, registry: Host::new("a.test", None), flaw },
        )
    }

    fn firewalled() -> ImageResult {
        let registry = Host::new("a.test", None);
        with_mistake(ManifestForbidden, Mistake::RegistryFirewall { registry })
    }

    fn incomplete(cause: Cause, did_not_recur: bool) -> ImageResult {
        let warnings = vec![Finding { did_not_recur, ..samples::finding(cause) }];
        ImageResult { verdict: Verdict::Incomplete, warnings, ..samples::result(None) }
    }

    fn error(stage: Stage, cause: Option<Cause>, host: Option<&str>) -> KubeletError {
        let host = host.map(|host| Host::new(host, None));
        KubeletError { classified: Some(Classified { stage, cause, host }), ..Default::default() }
    }

    #[test]
    fn only_the_registrys_own_answer_speaks_for_the_node() {
        use Comparison as C;
        let met = |cause: Cause| error(cause.stage(), Some(cause), None);
        let bare_401 = || error(Stage::Auth, None, None);
        let at_mirror = error(Stage::Auth, Some(BadCredentials), Some("mirror.elsewhere.test"));
        let expired = || with_flaw(ManifestForbidden, SecretFlaw::Expired { at: None });
        let at_firewall =
            || KubeletError { refusal: Some(RefusalReason::Firewall), ..met(ManifestForbidden) };
        let pulled = |cause| incomplete(cause, true);
        let table = vec![
            (failure(ManifestNotFound), met(ManifestNotFound), C::Agrees),
            (failure(BadCredentials), met(ManifestForbidden), C::Agrees),
            (expired(), met(ManifestForbidden), C::Agrees),
            (expired(), bare_401(), C::Agrees),
            (failure(Expired), met(Expired), C::Agrees),
            (failure(NoPlatform), met(NoPlatform), C::Agrees),
            (failure(ManifestNotFound), KubeletError::default(), C::Explains),
            (failure(Nxdomain), met(Nxdomain), C::SameOnTheWay),
            (failure(UnknownAuthority), met(UnknownAuthority), C::SameOnTheWay),
            (failure(ManifestNotFound), met(Nxdomain), C::SecondFault),
            (failure(ManifestNotFound), bare_401(), C::SecondFault),
            (failure(BadCredentials), at_mirror, C::SecondFault),
            (pulled(BadCredentials), met(BadCredentials), C::PullsNow),
            (samples::result(None), KubeletError::default(), C::PullsNow),
            (pulled(ConnectTimeout), met(ConnectTimeout), C::OnlyNodeFails),
            (pulled(ManifestForbidden), at_firewall(), C::OnlyNodeFails),
            (failure(BadCredentials), at_firewall(), C::SecondFault),
            (pulled(Busy), met(Busy), C::OnlyNodeFails),
            (pulled(NoPlatform), met(NoPlatform), C::OnlyNodeFails),
            (failure(Nxdomain), bare_401(), C::Unanswered),
            (failure(Nxdomain), KubeletError::default(), C::Unanswered),
            (failure(ManifestForbidden), bare_401(), C::Unanswered),
            (firewalled(), met(ManifestForbidden), C::Unanswered),
            (failure(NoPlatform), bare_401(), C::Unanswered),
            (incomplete(NotSeenFromNode, false), met(ManifestNotFound), C::Unanswered),
        ];
        for (row, (caller, node, expected)) in table.into_iter().enumerate() {
            assert_eq!(compare(&caller, &node, true), expected, "row {row}");
        }
        // The pod has no login.
        for (caller, node, expected) in [
            (NoCredentials, bare_401(), C::Agrees),
            (InsufficientScope, met(InsufficientScope), C::Agrees),
            (InsufficientScope, met(BadCredentials), C::LacksLogin),
            (InsufficientScope, met(ManifestNotFound), C::LacksLogin),
            (NoCredentials, met(ManifestForbidden), C::LacksLogin),
            (ManifestNotFound, met(ManifestNotFound), C::Agrees),
        ] {
            assert_eq!(compare(&failure(caller), &node, false), expected, "{caller} {node:?}");
        }
    }

    #[test]
    fn before_a_deploy_only_what_holds_on_every_node_fails() {
        use Verdict::{Fail, Incomplete, Pass};
        let no_secret = Mistake::NoSecret { registry: Host::new("a.test", None) };
        // Where the caller's view only stands in, and where it was asked for.
        let table = [
            (samples::result(None), [Incomplete, Pass]),
            (failure(ManifestNotFound), [Fail, Fail]),
            (failure(BadCredentials), [Fail, Fail]),
            (with_flaw(NoCredentials, SecretFlaw::Missing), [Fail, Fail]),
            (failure(NoCredentials), [Incomplete, Fail]),
            (with_mistake(InsufficientScope, no_secret), [Incomplete, Fail]),
            (failure(InsufficientScope), [Fail, Fail]),
            (failure(NoPlatform), [Incomplete, Fail]),
            (failure(Nxdomain), [Incomplete, Incomplete]),
            (firewalled(), [Incomplete, Incomplete]),
            (incomplete(NotSeenFromNode, false), [Incomplete, Incomplete]),
        ];
        for (row, (caller, expected)) in table.into_iter().enumerate() {
            let found = [false, true].map(|is_wanted| before_deploy(&caller, is_wanted));
            assert_eq!(found, expected, "row {row}");
        }
    }
}
