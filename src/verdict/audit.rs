//! The rules of an audit: what it warns of, and what a result says of a fresh node.

use std::time::Duration;

use crate::model::{
    Cause, Digest, ImageResult, Stage, Verdict,
    observation::{Event, Forecast, TrailEntry},
};

const SOON: Duration = Duration::from_hours(14 * 24);

/// The verdict on a running image. A rate limit ends, and a runtime that is down is this node's own
/// trouble, so neither shows what a fresh node would meet.
pub fn for_a_fresh_node(result: &ImageResult) -> Verdict {
    let says_nothing = result.reason().is_some_and(|reason| {
        reason.stage == Stage::Runtime || reason.cause == Cause::ManifestRateLimited
    });
    if says_nothing { Verdict::Incomplete } else { result.verdict }
}

/// The running digests that name none of `same_image`: an index, its child and that one's config.
pub fn strangers(running: &[Digest], same_image: &[Digest]) -> Vec<Digest> {
    running.iter().filter(|digest| !same_image.contains(digest)).cloned().collect()
}

/// A registry that cannot be reached from the node may well have the image.
pub fn shows_that_upstream_lacks_it(cause: Cause) -> bool {
    matches!(cause, Cause::ManifestNotFound | Cause::InsufficientScope)
}

pub fn expiring(trail: &[TrailEntry]) -> impl Iterator<Item = Forecast> {
    trail.iter().filter_map(|entry| {
        // Without an issuer it is not verified, and its dates do not matter.
        let Event::Handshake { issuer: Some(_), expires: Some(expires), checked_at } = entry.event
        else {
            return None;
        };
        let left = expires.duration_since(checked_at).try_into().ok().filter(|&it| it < SOON)?;
        Some(Forecast::ExpiresSoon { host: entry.host.clone()?, left })
    })
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::{
        model::{Host, samples},
        verdict::fixtures::said,
    };

    #[test]
    fn only_a_fault_that_a_fresh_node_would_meet_is_a_failure() {
        for (cause, expected) in [
            (None, Verdict::Pass),
            (Some(Cause::ManifestNotFound), Verdict::Fail),
            (Some(Cause::Nxdomain), Verdict::Fail),
            (Some(Cause::ManifestRateLimited), Verdict::Incomplete),
            (Some(Cause::RuntimeUnreachable), Verdict::Incomplete),
        ] {
            let result = samples::result(cause.map(samples::finding));
            assert_eq!(for_a_fresh_node(&result), expected, "{cause:?}");
        }
    }

    #[test]
    fn an_index_and_its_child_are_the_same_image() {
        let [index, child, old] = [1, 2, 3].map(|n| Digest::sha256(&[n]));
        let image = [index.clone(), child.clone()];
        assert_eq!(strangers(&[index, child, old.clone()], &image), [old]);
    }

    #[test]
    fn only_a_verified_certificate_with_under_two_weeks_left_expires_soon() {
        for (days, issuer, expected) in [(13, Some(said()), 1), (15, Some(said()), 0), (1, None, 0)]
        {
            let expires = Timestamp::new(days * 86_400, 0).ok();
            let event = Event::Handshake { issuer, expires, checked_at: Timestamp::UNIX_EPOCH };
            let trail = [TrailEntry::at(&Host::new("a.test", None), event, Duration::ZERO)];
            assert_eq!(expiring(&trail).count(), expected, "{days}");
        }
    }

    #[test]
    fn an_upstream_that_is_out_of_reach_lacks_nothing() {
        let causes = [Cause::ManifestNotFound, Cause::ConnectTimeout, Cause::ManifestRateLimited];
        assert_eq!(causes.map(shows_that_upstream_lacks_it), [true, false, false]);
    }
}
