//! The rules about damage to the node's own copy of an image.

use crate::model::observation::{AttemptFailure, DamageKind, Fault, Footprint, Want};

/// Whether an unpacked layer is worth comparing with its archive. A file system may also count
/// less than it did for a sound layer, so this alone proves nothing.
pub fn is_suspect(recorded: Footprint, found: Footprint) -> bool {
    found.bytes < recorded.bytes || found.inodes < recorded.inodes
}

/// Whether no container can be expected to start from this copy. If one may, the probe cannot
/// tell.
pub fn stops_containers(kind: &DamageKind) -> bool {
    match kind {
        DamageKind::Forgotten(_) | DamageKind::NoDirectory(_) => true,
        DamageKind::Files(files) => files.examples.iter().any(|file| file.is_program),
        DamageKind::Discarded { is_pulled_again, .. } => !is_pulled_again,
    }
}

/// Whether the damage is still there after a pull that worked.
pub fn outlasts_a_pull(kind: &DamageKind) -> bool {
    !matches!(kind, DamageKind::Discarded { .. })
}

/// Of several damaged layers, the one with the least rank is reported. What a pull would restore
/// comes last, since that fix would leave the rest in place.
pub fn rank(kind: &DamageKind) -> impl Ord + use<> {
    (!outlasts_a_pull(kind), !stops_containers(kind))
}

/// Whether damage comes before the probe's own `failure`, on a node that has the lowest `held`
/// layers. Kubelet's pull never stores or unpacks those, and so does not meet a fault there.
pub fn leads(failure: &AttemptFailure, held: usize) -> bool {
    let AttemptFailure::Other(fault) = failure else { return false };
    matches!(**fault, Fault::Store(..))
        && matches!(fault.want(), Some(Want::Layer { number, .. }) if *number <= held)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{
        model::{
            Digest, PullPolicy,
            Verdict::{Fail, Incomplete, Pass},
            observation::{
                Blob, Damage, DamagedFile, DamagedFiles, ImageLayer, Presence, Pull, RuntimePull,
                StoreFault,
            },
        },
        verdict::{
            fixtures::{UPSTREAM, failed_later, failures, node, not_found, pull, said},
            judge,
        },
    };

    fn damage(kind: DamageKind) -> Fault {
        let damage = Damage { layer: 1, of: 2, chain_id: Digest::zero(), kind, users: None };
        Fault::Damage(Box::new(damage))
    }

    fn emptied(is_program: bool) -> DamageKind {
        let file = DamagedFile { path: said(), expected: 9, found: Some(0), is_program };
        DamageKind::Files(DamagedFiles { directory: "/d".into(), examples: vec![file], count: 1 })
    }

    fn discarded(is_pulled_again: bool) -> DamageKind {
        DamageKind::Discarded { blob: Digest::zero(), is_pulled_again }
    }

    #[test]
    fn a_damaged_copy_gets_no_pass_with_or_without_a_pull() {
        for (kind, expected) in [
            (DamageKind::Forgotten(said()), Fail),
            (DamageKind::NoDirectory("/d".into()), Fail),
            (emptied(true), Fail),
            (emptied(false), Incomplete),
            (discarded(false), Fail),
            (discarded(true), Incomplete),
        ] {
            let pulled = pull([failed_later(damage(kind.clone()))]);
            let present = Pull {
                presence: Presence::Present,
                pull_policy: PullPolicy::IfNotPresent,
                registry: None,
                damage: Some(damage(kind.clone())),
                ..pull([])
            };
            for pull in [pulled, present] {
                assert_eq!(judge(&pull, &node()).outcome.verdict(), expected, "{kind:?}");
            }
        }
    }

    #[test]
    fn a_damaged_program_is_reported_before_other_files_and_those_before_a_discarded_layer() {
        let ranks = [emptied(true), emptied(false), discarded(false)].map(|kind| rank(&kind));
        assert!(ranks[0] < ranks[1] && ranks[1] < ranks[2]);
    }

    #[test]
    fn a_real_pull_restores_only_what_was_discarded() {
        for (kind, expected) in [(emptied(true), Fail), (discarded(true), Pass)] {
            let runtime_pull = Some(RuntimePull::Ended { outcome: Ok(()), took: Duration::ZERO });
            let judged =
                judge(&Pull { runtime_pull, ..pull([failed_later(damage(kind))]) }, &node());
            assert_eq!((judged.outcome.verdict(), judged.warnings.len()), (expected, 0));
        }
    }

    #[test]
    fn damage_leads_only_over_a_fault_that_kubelet_would_skip() {
        let in_store = |number| {
            let blob = Blob { digest: Digest::zero(), size: None, platform: None };
            let layer =
                ImageLayer { want: Want::Layer { blob, number, of: 3 }, media_type: said() };
            Fault::Store(Box::new(StoreFault::Corrupt(said())), Some(layer)).into()
        };
        let missing = failures([not_found(UPSTREAM)]).into();
        let failures = [in_store(2), in_store(3), missing, Fault::Interrupted.into()];
        assert_eq!(failures.map(|failure| leads(&failure, 2)), [true, false, false, false]);
    }

    #[test]
    fn only_a_layer_that_shrank_is_suspect() {
        let recorded = Footprint { bytes: 8192, inodes: 3 };
        let found = [(8192, 3), (12288, 4), (4096, 3), (8192, 2)];
        let suspect =
            found.map(|(bytes, inodes)| is_suspect(recorded, Footprint { bytes, inodes }));
        assert_eq!(suspect, [false, false, true, true]);
    }
}
