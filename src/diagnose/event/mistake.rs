//! What an Event says of a mistake that no new pull secret would fix.

use crate::{
    diagnose::{
        mistake::{FIREWALL_FIX, LOCKED_FIX, role_for},
        origin::{LOCALHOST, NOT_LOADED},
    },
    model::{Mistake, ObjectName, SecretFlaw, text},
};

/// The mistake and its fix. It names nothing of the node's, and quotes no registry: a new name is
/// the pod's own in another spelling, or comes from a fixed table.
pub fn advice(mistake: &Mistake) -> Option<String> {
    let (what, fix): (String, String) = match mistake {
        Mistake::PullSecret { secret, flaw: SecretFlaw::Expired { .. }, .. } => (
            format!("The token in the pull secret \"{}\" has expired.", shown(&secret.name)),
            "Put a new token there, and have a job renew it.".into(),
        ),
        Mistake::ExpiredLogin { .. } => (
            "The registry token that kubelet sent has expired.".into(),
            "Renew it in the pod's pull secret. If it is the node's, an operator must.".into(),
        ),
        Mistake::ProviderFails { .. } => (
            "The node's credential provider for this image fails, and gives kubelet no login."
                .into(),
            "An operator must repair it. The agent's log on this node has the reason.".into(),
        ),
        Mistake::MirrorPassword { .. } => (
            "The login that the node is set to send to that host is rejected.".into(),
            "An operator must correct the Authorization header in the node's registry settings."
                .into(),
        ),
        Mistake::RegistryFirewall { .. } => (
            "The registry's firewall does not allow the node's address, whatever the login.".into(),
            FIREWALL_FIX.into(),
        ),
        Mistake::MissingRole { registry, secret, .. } => (
            format!(
                "{} may not read this repository, or it does not exist.",
                account(secret.as_ref())
            ),
            format!("Grant that account {}.", role_for(registry)),
        ),
        Mistake::LockedAccount { secret, .. } => (
            format!("{} is locked after too many failed logins.", account(secret.as_ref())),
            LOCKED_FIX.into(),
        ),
        Mistake::TagSpelling { image, .. } => {
            ("The registry spells this tag differently.".into(), use_name(image))
        }
        Mistake::NameMoved { image } => {
            ("Its publisher has moved the image.".into(), use_name(image))
        }
        Mistake::NotLoaded { .. } => (NOT_LOADED.meaning.into(), NOT_LOADED.fix.into()),
        Mistake::LocalhostIsTheNode { .. } => (LOCALHOST.meaning.into(), LOCALHOST.fix.into()),
        Mistake::PullsLoadedImage { .. } => (
            "It was loaded onto the node, and imagePullPolicy: Always asks a registry all the same."
                .into(),
            "Set imagePullPolicy: IfNotPresent.".into(),
        ),
        _ => return None,
    };
    Some(format!("{what} Fix: {fix}"))
}

fn account(secret: Option<&ObjectName>) -> String {
    secret.map_or("The account that kubelet logs in with".into(), |secret| {
        format!("The account in the pull secret \"{}\"", shown(&secret.name))
    })
}

fn use_name(image: &str) -> String {
    format!("Use \"{}\", which resolves.", shown(image))
}

fn shown(name: &str) -> String {
    text::printable(name, 400)
}
