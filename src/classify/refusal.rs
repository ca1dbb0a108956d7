//! Reading why a registry refuses, from its answer or from a runtime's error that quotes it.
//!
//! Such text often repeats the image's name, which may hold any word. So every phrase has a space
//! in it, which no name has.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};

use crate::model::RefusalReason;

const FIREWALL: &[&str] = &[
    r"client with ip [^ ]+ is not allowed",
    r" ip (allow|white) ?list",
    r"(^| )(ip|ip address|source address)( [0-9a-f.:'\x22]+)? (is|has been|was) (blocked|banned)",
    r"(^| )(ip|ip address|source address)( [0-9a-f.:'\x22]+)? (is )?not (allow|permitt|whitelist)",
    r"not (allowed|permitted) from (this|your) (ip|address|network)",
    r"vpc service controls|policy\. vpcservicecontrols",
    // containerd leaves a token service's answer out. Azure's gives 401 for a missing role.
    r"\.azurecr\.[a-z]+/oauth2/token[^ ]* 403 ",
];
const LOCKED: &[&str] = &[
    r"too many (failed|invalid|incorrect) (login|log-in|sign-in|authentication|password)",
    r"recurrent (login|request) failures",
    r"(account|user)( [^ ]+)? (is|has been|was) (temporarily )?locked",
    r"account locked",
    r"fetch oauth token: [a-z ]+https://auth\.docker\.io/token[^ ]* 429 ",
];
const EXPIRED: &[&str] = &[
    r"(token|password|credentials?) (has |have |is |are )?expired",
    r"expired (access |refresh )?(token|password|credential)",
    r"token failed verification: expired",
];
const MISSING_ROLE: &[&str] = &[
    r"permission [^ ]+ denied (on|for) resource",
    r"not authorized to perform",
    r"caller does not have permission",
    r"does not match expected scopes",
    r"fetch oauth token: [a-z ]+https://[a-z0-9.-]*(pkg\.dev|gcr\.io)/v2/token[^ ]* 403 ",
];
/// As Google and Amazon name them. It is narrow, because a runtime's error is not redacted.
const PERMISSION: &str =
    r"(?:artifactregistry|storage)\.[a-z]{1,20}\.[a-zA-Z]{1,30}|ecr:[A-Z][a-zA-Z]{1,40}";

pub fn refusal_reason(text: &str) -> Option<RefusalReason> {
    static PHRASES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [FIREWALL, LOCKED, EXPIRED, MISSING_ROLE].map(|phrases| {
            RegexBuilder::new(&phrases.join("|")).case_insensitive(true).build().expect("valid")
        })
    });
    static NAMED: LazyLock<Regex> = LazyLock::new(|| Regex::new(PERMISSION).expect("valid"));
    // Most refusals have no body, and then nothing needs to be compiled.
    if !text.contains(' ') {
        return None;
    }
    let [firewall, locked, expired, missing_role] = &*PHRASES;
    if firewall.is_match(text) {
        Some(RefusalReason::Firewall)
    } else if locked.is_match(text) {
        Some(RefusalReason::LockedAccount)
    } else if expired.is_match(text) {
        Some(RefusalReason::ExpiredLogin)
    } else if missing_role.is_match(text) {
        let permission = NAMED.find(text).map(|found| found.as_str().to_owned());
        Some(RefusalReason::MissingRole { permission })
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use RefusalReason::{ExpiredLogin, Firewall, LockedAccount};

    #[test]
    fn a_refusal_is_read_by_its_phrases_and_never_by_a_name() {
        let role = |permission: Option<&str>| {
            Some(RefusalReason::MissingRole { permission: permission.map(String::from) })
        };
        let token = |kind: &str, url: &str, status: &str| {
            format!(
                "failed to fetch {kind} token: unexpected status from GET request to \
                 https://{url}?scope=repository%3Aapp%3Apull: {status}"
            )
        };
        for (text, expected) in [
            ("DENIED: client with IP '192.0.2.7' is not allowed access.", Some(Firewall)),
            ("The organization has an IP allow list enabled", Some(Firewall)),
            ("Your IP address 192.0.2.7 is not permitted", Some(Firewall)),
            (&token("anonymous", "a.azurecr.io/oauth2/token", "403 Forbidden"), Some(Firewall)),
            (&token("oauth", "a.azurecr.io/oauth2/token", "401 Unauthorized"), None),
            ("too many failed login attempts for username or IP address", Some(LockedAccount)),
            ("This request is blocked due to recurrent login failures", Some(LockedAccount)),
            (&token("oauth", "auth.docker.io/token", "429 Too Many Requests"), Some(LockedAccount)),
            (&token("anonymous", "auth.docker.io/token", "429 Too Many Requests"), None),
            ("DENIED: Your authorization token has expired.", Some(ExpiredLogin)),
            (
                "Permission \"artifactregistry.repositories.downloadArtifacts\" denied on resource",
                role(Some("artifactregistry.repositories.downloadArtifacts")),
            ),
            (
                "User: node is not authorized to perform: ecr:BatchGetImage on resource",
                role(Some("ecr:BatchGetImage")),
            ),
            (&token("oauth", "eu-docker.pkg.dev/v2/token", "403 Forbidden"), role(None)),
            (&token("anonymous", "eu-docker.pkg.dev/v2/token", "403 Forbidden"), None),
            ("UNAUTHORIZED: incorrect username or password", None),
            ("DENIED: no access to team/ip-allowlist, token-expired or account-locked", None),
            ("certificate has expired or is not yet valid", None),
        ] {
            assert_eq!(refusal_reason(text), expected, "{text}");
        }
    }
}
