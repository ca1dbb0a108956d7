//! Refusals that a new password would not end.

use crate::model::{Cause, Finding, Host, ObjectName};

pub const FIREWALL_FIX: &str = "Have the node's outgoing address added to the allow list in the \
                                registry's firewall, or reach the registry by its private \
                                endpoint. Behind NAT or a proxy, it sees their address.";
pub const LOCKED_FIX: &str = "Find what keeps sending a wrong password, such as an old pull secret \
                              or a CI job, and correct it. Then wait for the lock to end, or have \
                              the account unlocked: until then the right password fails too.";

pub fn firewall(cause: Cause, registry: &Host) -> Finding {
    let summary = format!(
        "The firewall of {registry} does not allow the address that the pull comes from. It \
         refuses before it looks at any login."
    );
    Finding::new(cause, summary).fix(FIREWALL_FIX)
}

pub fn missing_role(
    cause: Cause,
    registry: &Host,
    secret: Option<&ObjectName>,
    permission: Option<&str>,
) -> Finding {
    let lacking = permission.map_or("a role".into(), |name| format!("the permission {name}"));
    let summary = format!(
        "{registry} accepts {}, but its account lacks {lacking} for this repository. A repository \
         that does not exist may look the same.",
        login(secret)
    );
    Finding::new(cause, summary).fix(format!("Grant that account {}.", role_for(registry)))
}

pub fn locked(cause: Cause, registry: &Host, secret: Option<&ObjectName>) -> Finding {
    let summary = format!(
        "{registry} has locked out {} after too many failed logins, by its account or from this \
         address.",
        login(secret)
    );
    Finding::new(cause, summary).fix(LOCKED_FIX)
}

fn login(secret: Option<&ObjectName>) -> String {
    secret
        .map_or("the login that was sent".into(), |secret| format!("the login in secret {secret}"))
}

/// What lets an account pull from this registry, in its vendor's words.
pub fn role_for(registry: &Host) -> &'static str {
    let name = registry.name();
    if name.ends_with("pkg.dev") || name.ends_with("gcr.io") {
        "the role Artifact Registry Reader on the repository"
    } else if name.contains(".ecr.") {
        "ecr:BatchGetImage and ecr:GetDownloadUrlForLayer on the repository"
    } else if name.contains(".azurecr.") {
        "the role AcrPull on the registry"
    } else if name == "ghcr.io" {
        "read access to the package, and its token the scope read:packages"
    } else {
        "a role that may read the repository"
    }
}
