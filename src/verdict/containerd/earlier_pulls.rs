//! Whether a download that containerd already has under way holds up the next pull.

use crate::{
    model::{
        DownloadState,
        observation::{Activity, HeldUp, Ingest, Obstacle, Want},
    },
    verdict::downloads::{STILL, state},
};

/// What kubelet's pull of an image would have to fetch.
#[derive(Debug, Default)]
pub struct Needs {
    /// Those of its parts that containerd lists a download of.
    pub parts: Vec<Want>,
    /// A layer that another pull has begun to unpack. It locks the layer, whatever its blob.
    pub being_unpacked: Option<Want>,
    /// The node lacks some part.
    pub downloads: bool,
}

/// None if the pull would not wait, or only for downloads that move.
pub fn held_up(activity: &Activity, needs: &Needs, slots: Option<usize>) -> Option<HeldUp> {
    let open = activity.ingests.iter().filter(|ingest| ingest.may_be_under_way());
    let open: Vec<_> = open.map(|ingest| (ingest, state(ingest, activity, slots, STILL))).collect();
    let held =
        |obstacle, ingest: &Ingest, is_sure| HeldUp { obstacle, ingest: ingest.clone(), is_sure };
    let by_part = needs.parts.iter().filter_map(|part| {
        let digest = &part.blob()?.digest;
        let &(ingest, progress) = open.iter().find(|(it, _)| it.digest.as_ref() == Some(digest))?;
        (progress != DownloadState::Moving)
            .then(|| held(Obstacle::Part(part.clone()), ingest, progress == DownloadState::Stalled))
    });
    let count = |wanted| open.iter().filter(|&&(_, progress)| progress == wanted).count();
    // One that moves will give its slot back.
    let by_slots = slots
        .filter(|&slots| {
            needs.downloads && open.len() >= slots && count(DownloadState::Moving) == 0
        })
        .zip(open.iter().min_by_key(|(ingest, _)| ingest.idle))
        .map(|(slots, (latest, _))| {
            held(Obstacle::Slots(slots), latest, count(DownloadState::Stalled) >= slots)
        });
    // Nothing shows which download that pull waits for, or that it has not ended.
    let by_unpack = (needs.being_unpacked.as_ref())
        .filter(|layer| !needs.parts.contains(layer))
        .zip(open.iter().find(|(_, progress)| *progress != DownloadState::Moving))
        .map(|(layer, (ingest, _))| held(Obstacle::Unpack(layer.clone()), ingest, false));
    by_part.chain(by_slots).chain(by_unpack).min_by_key(|held_up| !held_up.is_sure)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{
        model::{
            Digest,
            containerd::{Rule, Rules},
            observation::{
                IngestState::{self, Left, Open, Unknown},
                Link,
            },
            profile::Version,
        },
        verdict::fixtures::layer,
    };

    const SILENT: Link = Link { received: 0, silent_for: Duration::from_secs(30) };
    const FLOWING: Link = Link { received: 50_000, silent_for: Duration::ZERO };
    const TRICKLING: Link = Link { received: 5, silent_for: Duration::ZERO };

    fn ours(state: IngestState, idle: u64) -> Ingest {
        let idle = Duration::from_secs(idle);
        Ingest { digest: Some(Digest::zero()), offset: 0, total: None, age: idle, idle, state }
    }

    fn other(idle: u64) -> Ingest {
        Ingest { digest: Some(Digest::sha256(b"other")), offset: 1 << 20, ..ours(Open, idle) }
    }

    fn seen(ingests: &[Ingest], links: &[Link]) -> Activity {
        let (ingests, links) = (ingests.to_vec(), Some(links.to_vec()));
        Activity { ingests, links, watched: Duration::from_secs(1), ..Activity::default() }
    }

    #[test]
    fn a_part_is_held_up_only_by_a_download_that_is_open_and_gets_nothing() {
        let still = || ours(Open, 30);
        let blind = |ingest| Activity { links: None, ..seen(&[ingest], &[]) };
        let moved = Activity { moved: vec![(Digest::zero(), 1 << 20)], ..blind(ours(Open, 0)) };
        let queue = [still(), other(1), other(1), other(1)];
        for (activity, expected) in [
            (seen(&[still()], &[SILENT]), Some(true)),
            (seen(&[still(), other(1)], &[SILENT, FLOWING]), Some(true)),
            (Activity { watched: STILL, ..seen(&[still()], &[]) }, Some(true)),
            (seen(&[still()], &[]), Some(false)),
            (seen(&[ours(Open, 3)], &[SILENT]), Some(false)),
            (seen(&[still()], &[TRICKLING]), Some(false)),
            (Activity { elsewhere: 1, ..seen(&[still()], &[SILENT, FLOWING]) }, Some(false)),
            (seen(&[ours(Unknown, 30)], &[SILENT]), Some(false)),
            (blind(still()), Some(false)),
            (seen(&queue, &[SILENT, FLOWING, FLOWING]), Some(false)),
            (seen(&queue, &[FLOWING; 3]), None),
            (seen(&[still()], &[SILENT, FLOWING]), None),
            (seen(&[ours(Left, 3000)], &[SILENT]), None),
            (seen(&[other(30)], &[SILENT]), None),
            (moved, None),
            (seen(&[Ingest { offset: 9, total: Some(9), ..still() }], &[SILENT]), None),
        ] {
            let needs = Needs { parts: vec![layer()], downloads: true, ..Needs::default() };
            let found = held_up(&activity, &needs, Some(3));
            assert_eq!(found.map(|it| it.is_sure), expected, "{activity:?}");
        }
    }

    #[test]
    fn a_layer_that_another_pull_unpacks_from_another_blob_is_in_doubt_while_a_download_stands() {
        for (link, expected) in [(SILENT, Some(false)), (FLOWING, None)] {
            let needs = Needs { being_unpacked: Some(layer()), ..Needs::default() };
            let found = held_up(&seen(&[other(30)], &[link]), &needs, None);
            assert_eq!(found.map(|it| it.is_sure), expected);
        }
    }

    #[test]
    fn other_images_hold_a_pull_up_only_by_taking_every_shared_slot() {
        let hung = |count| seen(&vec![other(30); count], &[SILENT; 3]);
        let at = |version| Rules { version, k3s: false };
        let (old, new) = (at(Version(2, 0, 7)), at(Version(2, 1, 0)));
        for (activity, containerd, downloads, expected) in [
            (hung(3), &new, true, Some(true)),
            (hung(5), &new, true, Some(true)),
            (hung(2), &new, true, None),
            (hung(3), &old, true, None),
            (hung(3), &new, false, None),
            (Activity { links: None, ..hung(3) }, &new, true, Some(false)),
            (Activity { links: Some(vec![FLOWING; 3]), ..hung(3) }, &new, true, None),
        ] {
            let needs = Needs { downloads, ..Needs::default() };
            let found =
                held_up(&activity, &needs, containerd.has(Rule::SharesDownloadSlots).then_some(3));
            assert_eq!(found.map(|it| it.is_sure), expected, "{activity:?}");
        }
    }
}
