//! Whether a download that containerd has under way moves or hangs.
//!
//! An offset moves in steps of 1 MiB, so one that stands still may be a slow download's. What
//! containerd's connections receive tells the two apart: each download has one to itself.

use std::time::Duration;

use crate::model::{
    DownloadState, Quoted, Reference, Verdict,
    observation::{Activity, HeldUp, Ingest, IngestState, LeasedPull, Link, Obstacle, Traffic},
};

/// With no byte for this long, a download hangs.
pub const STILL: Duration = Duration::from_secs(10);
/// A connection that is in use has been silent for less than this.
const PAUSE: Duration = Duration::from_secs(2);
/// Below this it is a trickle, as for the probe's own downloads.
const LEAST_BYTES_PER_SECOND: u64 = 1 << 10;

/// What a connection got while it was watched, from its count of bytes at each reading. One that
/// opened meanwhile counts only once it keeps receiving: it may be another pull's short request.
pub fn received(counts: &[Option<u64>]) -> u64 {
    let seen: Vec<_> = counts.iter().flatten().collect();
    let gains = seen.windows(2).filter(|pair| pair[1] > pair[0]).count();
    match (counts.first(), seen.first().zip(seen.last())) {
        (Some(before), Some((first, last))) if before.is_some() || gains >= 2 => {
            last.saturating_sub(**first)
        }
        _ => 0,
    }
}

/// It has stalled once nothing has arrived for `still`. A trickle is `Unclear`.
pub(super) fn state(
    ingest: &Ingest,
    activity: &Activity,
    slots: Option<usize>,
    still: Duration,
) -> DownloadState {
    // With every byte in hand, containerd is only writing them to disk.
    if ingest.total == Some(ingest.offset) || (gain(ingest, activity) > 0 && ingest.idle < still) {
        return DownloadState::Moving;
    }
    let Some(links) = &activity.links else { return DownloadState::Unclear };
    let least = LEAST_BYTES_PER_SECOND * activity.watched.as_secs().max(1);
    let flows = |link: &&Link| link.silent_for < PAUSE && link.received >= least;
    if links.iter().filter(flows).count() >= with_slot(activity, slots) + activity.elsewhere {
        return DownloadState::Moving;
    }
    let heard = links.iter().filter(|link| link.silent_for < still).count();
    let stepping = open(activity).filter(|other| other.offset > 0 && other.idle < still).count();
    let may_be_queued = heard > 0 && open(activity).count() > with_slot(activity, slots);
    // A download that has just been resumed still shows the time of its old last write.
    let has_lasted = ingest.idle >= still && (links.len() > heard || activity.watched >= still);
    if ingest.state == IngestState::Open && has_lasted && heard <= stepping && !may_be_queued {
        DownloadState::Stalled
    } else {
        DownloadState::Unclear
    }
}

fn open(activity: &Activity) -> impl Iterator<Item = &Ingest> {
    activity.ingests.iter().filter(|ingest| ingest.may_be_under_way())
}

fn with_slot(activity: &Activity, slots: Option<usize>) -> usize {
    open(activity).count().min(slots.unwrap_or(usize::MAX))
}

/// The bytes by which its offset grew while it was watched.
fn gain(ingest: &Ingest, activity: &Activity) -> u64 {
    let own = activity.moved.iter().find(|(digest, _)| ingest.digest.as_ref() == Some(digest));
    own.map_or(0, |&(_, bytes)| bytes)
}

#[derive(Clone, Debug)]
pub struct DownloadVerdict<'a> {
    pub ingest: &'a Ingest,
    pub pulls: Vec<&'a LeasedPull>,
    pub state: DownloadState,
    /// None where the connections cannot be told apart, and it made no whole step.
    pub bytes_per_second: Option<u64>,
    pub since_last_byte: Duration,
}

/// Each download under way. One that gets any bytes at all is moving, however slowly.
pub fn judge(traffic: &Traffic, still: Duration) -> Vec<DownloadVerdict<'_>> {
    let (activity, slots) = (&traffic.activity, traffic.concurrency.downloads);
    let links = activity.links.as_deref().unwrap_or_default();
    let heard = links.iter().filter(|link| link.silent_for < still && link.received > 0).count();
    let all_get_bytes = heard >= with_slot(activity, slots) + activity.elsewhere;
    let is_alone = open(activity).count() + activity.elsewhere == 1 && activity.links.is_some();
    let per_second = |bytes: u64| {
        let rate = (u128::from(bytes) * 1000).checked_div(activity.watched.as_millis())?;
        u64::try_from(rate).ok()
    };
    let judge = |ingest| {
        let state = match state(ingest, activity, slots, still) {
            DownloadState::Unclear if all_get_bytes => DownloadState::Moving,
            state => state,
        };
        let silences = links.iter().map(|link| link.silent_for);
        let (bytes, silence) = match state {
            DownloadState::Stalled => (Some(0), silences.filter(|&it| it >= still).min()),
            _ if is_alone => (Some(links.iter().map(|link| link.received).sum()), silences.min()),
            DownloadState::Moving => {
                let silence = silences.filter(|&it| it < still).max();
                (Some(gain(ingest, activity)).filter(|&bytes| bytes > 0), silence)
            }
            DownloadState::Unclear => (None, None),
        };
        let has_it =
            |pull: &&LeasedPull| ingest.digest.as_ref().is_some_and(|it| pull.parts.contains(it));
        DownloadVerdict {
            ingest,
            pulls: traffic.pulls.iter().filter(has_it).collect(),
            state,
            bytes_per_second: bytes.and_then(per_second),
            since_last_byte: silence.map_or(ingest.idle, |it| it.min(ingest.idle)),
        }
    };
    open(activity).map(judge).collect()
}

/// `downloads` is None where the daemon could not be asked for them.
pub fn verdict(downloads: Option<&[DownloadVerdict<'_>]>) -> Verdict {
    let Some(downloads) = downloads else { return Verdict::Incomplete };
    let of_one = |download: &DownloadVerdict<'_>| match download.state {
        DownloadState::Moving => Verdict::Pass,
        DownloadState::Unclear => Verdict::Incomplete,
        DownloadState::Stalled => Verdict::Fail,
    };
    downloads.iter().map(of_one).max().unwrap_or(Verdict::Pass)
}

/// Whether a pull of this image's repository has a download in that state.
pub fn has(downloads: &[DownloadVerdict<'_>], image: &Reference, state: DownloadState) -> bool {
    let chosen = downloads.iter().filter(|it| it.state == state);
    let mut names = chosen.flat_map(|it| &it.pulls).flat_map(|pull| &pull.repositories);
    let own = repository(image);
    names.any(|name| name.as_str() == own)
}

/// As containerd's labels have it.
pub(super) fn repository(image: &Reference) -> String {
    format!("{}/{}", image.registry.name(), image.repository)
}

/// What a pod that waits for `image` with no error may be queued behind.
pub fn ahead_in_queue(traffic: &Traffic, image: &Reference) -> Option<HeldUp> {
    let judged = judge(traffic, STILL);
    if has(&judged, image, DownloadState::Moving) {
        return None;
    }
    let held_up = |state, is_sure| {
        let ingest = judged.iter().find(|it| it.state == state)?.ingest.clone();
        Some(HeldUp { obstacle: Obstacle::KubeletsQueue, ingest, is_sure })
    };
    if blocks_every_pull(&judged, traffic) {
        return held_up(DownloadState::Stalled, true);
    }
    held_up(DownloadState::Unclear, false).filter(|_| traffic.concurrency.pulls == Some(1))
}

/// Whether stalled pulls leave a new one no turn at kubelet, or no slot in containerd.
pub fn blocks_every_pull(downloads: &[DownloadVerdict<'_>], traffic: &Traffic) -> bool {
    let stalled = || downloads.iter().filter(|it| it.state == DownloadState::Stalled);
    let holds = |pull: &&LeasedPull| {
        stalled().any(|it| it.ingest.digest.as_ref().is_some_and(|it| pull.parts.contains(it)))
    };
    // A pull that was cut short may leave its lease, so one repository counts once.
    let mut pulls: Vec<_> = traffic.pulls.iter().filter(holds).map(|it| &it.repositories).collect();
    pulls.sort_by_key(|names| names.first().map(Quoted::as_str));
    pulls.dedup();
    let pulls = pulls.len().max(stalled().count().min(1));
    traffic.concurrency.pulls.is_some_and(|turns| pulls >= turns)
        || traffic.concurrency.downloads.is_some_and(|slots| stalled().count() >= slots)
}

#[cfg(test)]
mod tests {
    use DownloadState::{Moving, Stalled, Unclear};

    use super::*;
    use crate::{
        model::observation::Concurrency,
        verdict::fixtures::{SILENT, ingest, traffic},
    };

    const TRICKLING: Link = Link { received: 40, silent_for: Duration::from_secs(3) };

    #[test]
    fn a_download_that_gets_any_bytes_moves() {
        for (count, links, expected) in [
            (1, Some(vec![SILENT]), (Stalled, Some(0), 40)),
            (1, Some(vec![SILENT, TRICKLING]), (Moving, Some(20), 3)),
            (2, Some(vec![TRICKLING; 2]), (Moving, None, 3)),
            (2, Some(vec![SILENT, TRICKLING]), (Unclear, None, 60)),
            (1, None, (Unclear, None, 60)),
        ] {
            let mut traffic = traffic(&["a.test/one", "a.test/two"][..count]);
            traffic.activity.links = links;
            let first = judge(&traffic, STILL).remove(0);
            let found = (first.state, first.bytes_per_second, first.since_last_byte.as_secs());
            assert_eq!(found, expected, "{traffic:?}");
        }
    }

    #[test]
    fn another_pulls_short_request_is_no_download() {
        for (counts, expected) in [
            (&[Some(10), Some(10), Some(11)][..], 1),
            (&[None, Some(6000)], 0),
            (&[None, Some(3000), Some(6000), Some(6000)], 0),
            (&[None, Some(3000), Some(3001), Some(3002)], 2),
        ] {
            assert_eq!(received(counts), expected, "{counts:?}");
        }
    }

    #[test]
    fn the_rate_of_one_among_several_is_that_of_its_offset() {
        let mut traffic = traffic(&["a.test/one", "a.test/two"]);
        let fast = Ingest { idle: Duration::ZERO, ..ingest("a.test/one") };
        traffic.activity.moved = vec![(fast.digest.clone().unwrap(), 8 << 20)];
        traffic.activity.ingests[0] = fast;
        let judged = judge(&traffic, STILL);
        assert_eq!((judged[0].state, judged[0].bytes_per_second), (Moving, Some(4 << 20)));
        assert_eq!((judged[1].state, verdict(Some(&judged))), (Stalled, Verdict::Fail));
    }

    #[test]
    fn having_no_downloads_is_a_pass_only_if_that_was_seen() {
        assert_eq!(verdict(Some(&[])), Verdict::Pass);
        assert_eq!(verdict(None), Verdict::Incomplete);
    }

    #[test]
    fn a_pod_queues_behind_a_download_that_is_not_seen_to_move() {
        for (links, image, expected) in [
            (Some(vec![SILENT]), "b.test/app", Some(true)),
            (None, "b.test/app", Some(false)),
            (Some(vec![TRICKLING]), "b.test/app", None),
            (Some(vec![TRICKLING]), "a.test/one", None),
        ] {
            let mut traffic = traffic(&["a.test/one"]);
            traffic.activity.links = links;
            let found = ahead_in_queue(&traffic, &image.parse().unwrap());
            assert_eq!(found.map(|it| it.is_sure), expected, "{traffic:?}");
        }
    }

    #[test]
    fn stalled_pulls_block_others_only_by_taking_every_turn_or_every_slot() {
        let names = ["a.test/one", "a.test/two", "a.test/three"];
        for (stalled, pulls, downloads, expected) in [
            (0, Some(1), Some(3), false),
            (1, Some(1), None, true),
            (1, Some(2), Some(3), false),
            (2, Some(2), None, true),
            (2, None, Some(3), false),
            (3, None, Some(3), true),
            (3, None, None, false),
        ] {
            let concurrency = Concurrency { pulls, downloads };
            let traffic = Traffic { concurrency, ..traffic(&names[..stalled]) };
            let blocks = blocks_every_pull(&judge(&traffic, STILL), &traffic);
            assert_eq!(blocks, expected, "{stalled} {concurrency:?}");
        }
    }
}
