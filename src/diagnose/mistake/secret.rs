//! Pull secrets that give no login that works.

use jiff::Timestamp;

use crate::{
    diagnose::remedy::Command,
    model::{Cause, Finding, Host, ObjectName, Quoted, SecretFlaw, text},
};

const RENEW: &str = "Such tokens are short-lived, so have a job renew it, or use a credential \
                     provider on the nodes.";

pub fn row(name: &str, flaw: &SecretFlaw) -> Option<String> {
    Some(match flaw {
        SecretFlaw::Missing => format!("secret {name} does not exist"),
        SecretFlaw::InOtherNamespace { namespace } => {
            format!("secret {name} is in namespace {namespace}")
        }
        SecretFlaw::WrongType { secret_type } => {
            format!("secret {name} has the type {secret_type}")
        }
        SecretFlaw::OtherHost { .. } => format!("secret {name} is for another host"),
        SecretFlaw::OtherPath { .. } => format!("secret {name} is for another path"),
        SecretFlaw::NoPassword => format!("secret {name} holds no password"),
        SecretFlaw::Malformed => format!("secret {name} is malformed"),
        SecretFlaw::Expired { .. } => format!("the token in secret {name} has expired"),
        SecretFlaw::Refused => format!("the login in secret {name} is refused"),
        SecretFlaw::RefusedForPublicImage => format!("secret {name} is refused, and not needed"),
        SecretFlaw::Unknown => return None,
    })
}

pub fn none(cause: Cause, registry: &Host) -> Finding {
    let summary = format!(
        "The pod has no pull secret for {registry}, and the repository is private or does not \
         exist."
    );
    Finding::new(cause, summary).fix(format!(
        "Check the image's name. If it is right, list a pull secret for {registry} in the pod's \
         imagePullSecrets. One that is added to its service account reaches only new pods."
    ))
}

/// `source` is where the token is kept.
pub fn expired(cause: Cause, source: &str, at: Option<Timestamp>) -> Finding {
    let when = at.map(|at| format!(" (at {at})")).unwrap_or_default();
    Finding::new(cause, format!("The token in {source} has expired{when}."))
        .fix(format!("Put a new token there. {RENEW}"))
}

pub fn flawed(
    cause: Cause,
    secret: &ObjectName,
    registry: &Host,
    flaw: &SecretFlaw,
) -> Option<Finding> {
    let found = |rest: &str| Finding::new(cause, format!("The pull secret {secret} {rest}"));
    let create = |finding: Finding, lead: &str, name: &str| {
        let namespace = &Quoted::of(&secret.namespace);
        let name = &Quoted::of(name);
        finding.command(lead, Command::CreatePullSecret { namespace, name, registry })
    };
    let create_it =
        |rest: &str| create(found(rest), "Create it, in the pod's own namespace:", &secret.name);
    // A secret that exists may serve another registry, or something else, so it is not replaced.
    let create_another = |rest: &str| {
        let lead = "If the image's name is right, create another secret, and add its name to \
                    imagePullSecrets:";
        create(found(rest), lead, "NEW-NAME")
    };
    let rejected =
        || Finding::new(cause, format!("{registry} rejects the login in secret {secret}."));
    Some(match flaw {
        SecretFlaw::Missing => create_it("does not exist."),
        SecretFlaw::InOtherNamespace { namespace } => create_it(&format!(
            "does not exist. Namespace {namespace} has one of that name, but a pod can use only \
             the secrets of its own namespace."
        )),
        SecretFlaw::WrongType { secret_type } => create_another(&format!(
            "has the type {secret_type}, and kubelet reads only kubernetes.io/dockerconfigjson."
        )),
        SecretFlaw::OtherHost { keys } if keys.is_empty() => create_another("holds no login."),
        SecretFlaw::OtherHost { keys } => {
            create_another(&format!("is for {}, and the image is on {registry}.", text::list(keys)))
        }
        SecretFlaw::OtherPath { keys } => create_another(&format!(
            "is only for {}, and the image is not under that path.",
            text::list(keys)
        )),
        SecretFlaw::NoPassword => create_another(&format!(
            "names {registry}, but holds no user name and password for it. A Docker config looks \
             like this where a credential helper keeps them."
        )),
        SecretFlaw::Expired { at } => expired(cause, &format!("secret {secret}"), *at),
        SecretFlaw::Refused => {
            rejected().fix(format!("Put a current login for {registry} in that secret."))
        }
        SecretFlaw::RefusedForPublicImage => rejected()
            .and("The image is public, but kubelet never pulls anonymously while it has a login.")
            .fix("Take that secret out of imagePullSecrets, or put a current login in it."),
        SecretFlaw::Malformed | SecretFlaw::Unknown => return None,
    })
}
