//! CRI-O. Its settings are not followed, but it is known how it talks to a registry.

use std::time::Duration;

use crate::registry::{ChallengeFrom, Fallback, RegistryRules};

/// The rules of containers/image, where they differ from a plain client's. A tag is still resolved
/// by HEAD, since a GET would spend pull quota.
pub fn registry_rules(plain: RegistryRules) -> RegistryRules {
    RegistryRules {
        challenge_from: ChallengeFrom::Ping,
        fallback: Fallback::NameOnly,
        token_client_id: None,
        retried_statuses: &[429],
        first_retry_pause: Some(Duration::from_secs(2)),
        max_requests: 5,
        retries_transport_errors: false,
        retries_server_errors: false,
        ..plain
    }
}
