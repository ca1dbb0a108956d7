//! What a stalled download means for each pod that waits with no error.

use std::time::Duration;

use super::downloads::{self, repository};
use crate::model::{
    Cause, DownloadState, Finding, ImageResult, PullPolicy,
    observation::{AwaitedImage, Traffic, WaitingPod},
};

/// Longer than a probe waits, because an Event stays on the pod after a pause has ended.
pub const STILL: Duration = Duration::from_secs(30);

/// Each has the index of the pod's image that it is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullState {
    /// Nothing is known against its pull.
    Unhindered,
    Stalled(usize),
    Queued(usize),
    /// It needs a pull and has its sandbox, yet containerd downloads nothing. A request may hang.
    Idle(usize),
}

/// One for each pod.
pub fn judge(pods: &[WaitingPod], traffic: &Traffic) -> Vec<PullState> {
    let downloads = downloads::judge(traffic, STILL);
    let asks_in_vain = |pod: &WaitingPod| pod.images.iter().any(|image| image.request_hangs);
    let in_vain = pods.iter().filter(|pod| asks_in_vain(pod)).count();
    let is_blocked = downloads::blocks_every_pull(&downloads, traffic)
        || (downloads.is_empty() && traffic.concurrency.pulls.is_some_and(|it| in_vain >= it));
    let has = |image: &AwaitedImage, state| downloads::has(&downloads, &image.reference, state);
    let standing = |pod: &WaitingPod| {
        // What hangs is then another tag's pull, or one that kubelet did not begin.
        if pod.images.iter().any(|image| has(image, DownloadState::Moving)) {
            return PullState::Unhindered;
        }
        let hangs = |image: &AwaitedImage| {
            needs_pull(image)
                && has(image, DownloadState::Stalled)
                && !is_behind_another_tag(pod, image, pods)
        };
        if let Some(at) = pod.images.iter().position(hangs) {
            return PullState::Stalled(at);
        }
        let images = pod.images.iter().enumerate();
        let waiting = images.filter(|(_, image)| needs_pull(image) && !image.has_failed);
        // A container whose image is present may have started since the status was written.
        let next = waiting.min_by_key(|(_, image)| image.is_present);
        match next.filter(|_| pod.sandbox_since.is_some()) {
            Some((at, _)) if is_blocked && !asks_in_vain(pod) => PullState::Queued(at),
            Some((at, _)) if downloads.is_empty() => PullState::Idle(at),
            _ => PullState::Unhindered,
        }
    };
    pods.iter().map(standing).collect()
}

/// The probe's own request that hung, on a runtime that it does not follow. It proves nothing.
pub fn stall_on_other_runtime(result: &ImageResult) -> Option<&Finding> {
    result.reason().filter(|reason| reason.cause == Cause::RuntimeAbsent)?;
    result.warnings.iter().find(|warning| warning.cause == Cause::ManifestStalled)
}

fn needs_pull(image: &AwaitedImage) -> bool {
    match image.policy {
        PullPolicy::Always => true,
        PullPolicy::IfNotPresent => !image.is_present,
        PullPolicy::Never => false,
    }
}

/// containerd does not say which tag it pulls. Kubelet began with the pod that was ready first,
/// and not with one that is in back-off, unless it is the only one.
fn is_behind_another_tag(pod: &WaitingPod, image: &AwaitedImage, pods: &[WaitingPod]) -> bool {
    let rank = |pod: &WaitingPod, image: &AwaitedImage| {
        (image.has_failed, pod.sandbox_since.unwrap_or(i64::MAX))
    };
    let all = pods.iter().flat_map(|other| other.images.iter().map(move |it| (other, it)));
    let own = repository(&image.reference);
    let rivals = all.filter(|(_, it)| needs_pull(it) && repository(&it.reference) == own);
    let first = rivals.min_by_key(|&(pod, image)| rank(pod, image));
    first.is_some_and(|(other, first)| {
        first.reference != image.reference && rank(other, first) < rank(pod, image)
    })
}

#[cfg(test)]
mod tests {
    use PullState::{Idle, Queued, Stalled, Unhindered};

    use super::*;
    use crate::{
        model::observation::{Concurrency, Link},
        verdict::fixtures::traffic,
    };

    const HUNG: &str = "a.test/hung";

    fn absent(name: &str) -> AwaitedImage {
        let (reference, policy) = (name.parse().unwrap(), PullPolicy::IfNotPresent);
        AwaitedImage {
            reference,
            policy,
            is_present: false,
            has_failed: false,
            request_hangs: false,
        }
    }

    fn pod(sandbox_since: Option<i64>, images: &[AwaitedImage]) -> WaitingPod {
        WaitingPod { sandbox_since, images: images.into() }
    }

    #[test]
    fn a_stalled_download_is_put_on_its_own_pod_and_the_rest_queue() {
        let present = |policy| AwaitedImage { is_present: true, policy, ..absent("b.test/app") };
        let failed = |name| AwaitedImage { has_failed: true, ..absent(name) };
        let cases = [
            (pod(Some(1), &[absent("a.test:5000/hung:1")]), Stalled(0)),
            (pod(Some(2), &[absent("b.test/app"), absent("a.test:5000/hung:1")]), Stalled(1)),
            (pod(Some(3), &[absent("a.test:5000/hung:2")]), Queued(0)),
            (pod(Some(4), &[present(PullPolicy::Always), absent("b.test/other")]), Queued(1)),
            (pod(Some(5), &[present(PullPolicy::Always)]), Queued(0)),
            (pod(Some(6), &[present(PullPolicy::IfNotPresent)]), Unhindered),
            (pod(None, &[absent("b.test/app")]), Unhindered),
            (pod(Some(0), &[failed("a.test/hung:typo")]), Unhindered),
        ];
        let (pods, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        assert_eq!(judge(&pods, &traffic(&[HUNG])), expected);
        assert_eq!(judge(&[pod(Some(0), &[failed(HUNG)])], &traffic(&[HUNG])), [Stalled(0)]);
    }

    #[test]
    fn a_hung_pull_is_not_put_on_another_tag_or_on_a_pod_whose_own_download_moves() {
        let pods = [pod(Some(1), &[absent("a.test/hung:1")]), pod(Some(2), &[absent(HUNG)])];
        let parallel = Traffic { concurrency: Concurrency::default(), ..traffic(&[HUNG]) };
        assert_eq!(judge(&pods, &parallel), [Stalled(0), Unhindered]);

        let mut both = traffic(&[HUNG, "b.test/app"]);
        let own = &mut both.activity.ingests[1];
        own.idle = Duration::ZERO;
        both.activity.moved = vec![(own.digest.clone().unwrap(), 8 << 20)];
        assert_eq!(judge(&[pod(Some(1), &[absent("b.test/app")])], &both), [Unhindered]);
    }

    #[test]
    fn pods_queue_behind_a_request_that_hangs() {
        let hangs = AwaitedImage { request_hangs: true, ..absent(HUNG) };
        let pods = [pod(Some(1), &[hangs]), pod(Some(2), &[absent("b.test/app")])];
        assert_eq!(judge(&pods, &traffic(&[])), [Idle(0), Queued(0)]);
    }

    #[test]
    fn no_pod_queues_behind_a_pull_that_moves_or_where_pulls_are_parallel() {
        let pods = [pod(Some(1), &[absent(HUNG)]), pod(Some(2), &[absent("b.test/app")])];
        let mut slow = traffic(&[HUNG]);
        slow.activity.links = Some(vec![Link { received: 9, silent_for: Duration::from_secs(20) }]);
        let parallel = Traffic { concurrency: Concurrency::default(), ..traffic(&[HUNG]) };
        for (traffic, expected) in [
            (slow, [Unhindered, Unhindered]),
            (parallel, [Stalled(0), Unhindered]),
            (traffic(&[]), [Idle(0), Idle(0)]),
        ] {
            assert_eq!(judge(&pods, &traffic), expected, "{traffic:?}");
        }
    }
}
