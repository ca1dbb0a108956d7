//! How CRI-O talks to a registry, which is how containers/image does.

use std::time::Duration;

use crate::{
    model::{crio::CrioProfile, profile::Version},
    net::Limits,
    registry::{ChallengeFrom, Fallback, RegistryRules, Resumes},
};

/// From here on, what does not pull as an image is tried again as an OCI artifact.
const TAKES_ARTIFACTS: Version = Version(1, 33, 0);

/// A tag is first asked for by HEAD, unlike CRI-O, since that shows the pull quota and spends none.
pub fn registry_rules(version: Version) -> RegistryRules {
    RegistryRules {
        user_agent: format!("cri-o/{version}"),
        challenge_from: ChallengeFrom::Ping { must_answer: true },
        fallback: Fallback::NameOnly,
        falls_back_to_get: true,
        gets_manifest_by_name: true,
        resumes: Resumes::AfterProgress,
        token_client_id: "containers/image",
        retried_statuses: &[429],
        first_retry_pause: Some(Duration::from_secs(2)),
        max_requests: 5,
        any_failure_falls_back: true,
        renews_expired_token: true,
        renews_rejected_token: true,
        converts_schema1: true,
        takes_artifacts_with_layers: version >= TAKES_ARTIFACTS,
        ..RegistryRules::default()
    }
}

/// Only `pull_progress_timeout` ends a wait, and only once layers are on their way.
pub fn limits(crio: &CrioProfile, timeout: Option<Duration>) -> Limits {
    Limits::new(timeout, None, crio.progress_timeout).with_progress_from_the_request()
}
