//! The points in which one puller's dealings with a registry differ from another's.

use std::{collections::BTreeMap, time::Duration};

use crate::model::{Login, LoginSource};

#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a rule of its own")]
pub struct RegistryRules {
    /// Some proxies and registries go by it, so the probe's own starts with this.
    pub user_agent: String,
    pub challenge_from: ChallengeFrom,
    pub fallback: Fallback,
    /// A HEAD of the name that gets an error is followed by a GET.
    pub falls_back_to_get: bool,
    /// The manifest is fetched by the image's tag, and so may be any that the host sends.
    pub gets_manifest_by_name: bool,
    pub resumes: Resumes,
    /// For a POST to a token service, which alone can carry an identity token.
    pub token_client_id: &'static str,
    /// A password goes there by POST too, and by GET only if that is refused.
    pub posts_passwords: bool,
    /// Any host is asked again after one of these.
    pub retried_statuses: &'static [u16],
    /// The wait before that, unless `Retry-After` names one. It doubles. None is no wait at all.
    pub first_retry_pause: Option<Duration>,
    /// For one URL, with challenges and retries.
    pub max_requests: usize,
    /// The last host is asked again after an early close.
    pub retries_transport_errors: bool,
    /// The last host is asked again after 500, 503 or 504.
    pub retries_server_errors: bool,
    /// Any host is asked again for a blob after any server error.
    pub retries_blobs: bool,
    /// A host that never answers is left for the next one.
    pub leaves_silent_host: bool,
    pub login_follows_to_other_ports: bool,
    /// A host that is tried over TLS first drops to HTTP when port 443 does not answer.
    pub closed_port_falls_back: bool,
    /// Such a host drops to HTTP after any failure, and the hosts that it names never do.
    pub any_failure_falls_back: bool,
    pub renews_expired_token: bool,
    pub renews_rejected_token: bool,
    pub converts_schema1: bool,
    /// Every download starts with a `Range` header.
    pub asks_for_ranges: bool,
    /// A 206 in answer to a resume is the rest of the blob, whatever its `Content-Range` says.
    pub trusts_partial_status: bool,
    pub decodes_content: bool,
    /// A descriptor's `data` stands in for a download.
    pub uses_inline_data: bool,
    /// Every entry of an index for the node's exact platform is fetched, and no fallback platform.
    pub fetches_all_fitting: bool,
    /// An artifact pulls, if it has no image layers.
    pub takes_artifacts: bool,
    /// An artifact pulls even with image layers, which are then not unpacked.
    pub takes_artifacts_with_layers: bool,
    /// The runtime's own logins, by host as it is written.
    pub logins: BTreeMap<String, RuntimeLogin>,
    /// Where those come from.
    pub logins_source: Option<LoginSource>,
    /// The name of the file that gives a host its headers.
    pub headers_file: &'static str,
}

/// The answer from which a puller learns how to log in to a host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ChallengeFrom {
    #[default]
    AnyRequest,
    /// An anonymous `GET /v2/`, which comes first.
    Ping {
        /// Any status but 200 and 401 fails the pull from that host.
        must_answer: bool,
    },
}

/// When a download that breaks off is taken up again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Resumes {
    /// After a close and not after a reset, until several in a row bring nothing.
    #[default]
    WhileBytesCome,
    /// Once freely, and then only after a mebibyte or a minute. The host must heed `Range`.
    AfterProgress,
    /// This often, however far each gets.
    AtMost(usize),
}

/// What is asked of the next host when one fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fallback {
    #[default]
    EachBlob,
    /// Only the name. The host that resolves it must serve everything.
    NameOnly,
}

#[derive(Clone, Debug)]
pub enum RuntimeLogin {
    Usable(Login),
    /// The runtime then answers no challenge of that host, not even anonymously.
    Undecodable,
}
