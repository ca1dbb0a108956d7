//! How long to wait. Slow is not broken: only containerd's own limits, or `--timeout`, make a
//! failure.

use std::time::Duration;

use super::Request;
use crate::model::{observation::Timeout, profile::Endpoint};

/// A silence of this length earns a warning.
pub const SLOW: Duration = Duration::from_secs(10);
const GIVE_UP: Duration = Duration::from_mins(1);
const FOLLOW_UP: Duration = Duration::from_secs(3);
/// Go's limit.
const HANDSHAKE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// `--timeout`, which takes the place of every other limit.
    pub timeout: Option<Duration>,
    pub handshake: Duration,
    pub headers: Timeout,
    /// The same, for a layer.
    pub download_headers: Timeout,
    /// The same, for a request that only leads to a token.
    pub login_headers: Timeout,
    pub body: Timeout,
    /// For an experiment after a fault.
    pub follow_up: Duration,
}

impl Limits {
    /// The last two are how long the puller waits for a response to begin and to go on, if it has
    /// a limit at all.
    pub fn new(
        timeout: Option<Duration>,
        for_headers: Option<Duration>,
        for_body: Option<Duration>,
    ) -> Self {
        let wait = |runtime_waits| wait(timeout, runtime_waits);
        Self {
            timeout,
            handshake: timeout.unwrap_or(HANDSHAKE),
            headers: wait(for_headers),
            download_headers: wait(for_headers),
            login_headers: wait(for_headers),
            body: wait(for_body),
            follow_up: timeout.map_or(FOLLOW_UP, |timeout| timeout.min(FOLLOW_UP)),
        }
    }

    /// For a puller whose limit on a download's progress also ends the wait for its response.
    #[must_use]
    pub fn with_progress_from_the_request(self) -> Self {
        Self { download_headers: self.body, ..self }
    }

    /// For a puller that gives its first request, and each for a token, no more than `limit`.
    #[must_use]
    pub fn with_login_limit(self, limit: Duration) -> Self {
        Self { login_headers: wait(self.timeout, Some(limit)), ..self }
    }

    pub fn headers_of(&self, request: &Request) -> Timeout {
        if request.is_for_login {
            self.login_headers
        } else if request.load.is_download {
            self.download_headers
        } else {
            self.headers
        }
    }

    pub fn dial(&self, configured: Option<Duration>) -> Duration {
        self.timeout.or(configured).unwrap_or(Endpoint::DEFAULT_DIAL_TIMEOUT)
    }
}

fn wait(timeout: Option<Duration>, runtime_waits: Option<Duration>) -> Timeout {
    let fatal = timeout.or(runtime_waits.filter(|&waits| waits <= GIVE_UP));
    Timeout { limit: fatal.unwrap_or(GIVE_UP), is_failure: fatal.is_some(), runtime_waits }
}
