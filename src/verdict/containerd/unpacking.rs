//! When containerd unpacks an image, and so which faults of unpacking are faults of the pull.

use crate::model::{
    Stage,
    containerd::{ContainerdProfile, Rule},
    observation::{Fault, StoreFault},
};

/// A base layer that is smaller than this may give a scanner no backlog.
const SMALL_LAYER: u64 = 1 << 20;
/// The size of the large synthetic layer.
const LARGE_SYNTHETIC: u64 = 8 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unpacking {
    /// Only this way makes labels of a layer's annotations.
    #[default]
    WhileDownloading,
    AfterDownloading,
    AtContainerStart,
}

impl Unpacking {
    /// Where the unpacker leaves an image alone, the local puller unpacks it by an older route, and
    /// the transfer service not at all.
    pub fn of(has_known_rootfs: bool, containerd: &ContainerdProfile) -> Self {
        if has_known_rootfs || !containerd.rules.has(Rule::SkipsUnknownRootfs) {
            Self::WhileDownloading
        } else if containerd.uses_transfer {
            Self::AtContainerStart
        } else {
            Self::AfterDownloading
        }
    }

    /// The warning that `fault` becomes, if the pull does not meet it.
    pub fn defers(self, fault: &Fault) -> Option<Fault> {
        let Fault::Store(fault, layer) = fault else { return None };
        let is_deferred = self == Self::AtContainerStart
            && fault.cause().stage() >= Stage::Unpack
            && !fault.is_probe_limit();
        is_deferred.then(|| Fault::AtContainerStart(fault.clone(), layer.clone()))
    }
}

/// How many of an image's `layers` the probe leaves to the node, which has the lowest `held`
/// unpacked. With all of them held, there would be nothing left to test. The other ways to unpack
/// download every layer first.
pub fn reused_layers(held: usize, layers: usize, unpacking: Unpacking) -> usize {
    if held < layers && unpacking == Unpacking::WhileDownloading { held } else { 0 }
}

/// Whether a layer may have met this fault only because its stand-in parent is empty, as one does
/// that has a hard link to a file of a lower layer.
pub fn may_need_real_parent(fault: &Fault) -> bool {
    matches!(fault.store(), Some(StoreFault::BadEntry(_) | StoreFault::Corrupt(_)))
}

/// Whether a fault that took the large synthetic layer to show is one of an image whose base layer
/// has this size. If not, it is a warning.
pub fn gives_a_backlog(base_layer: Option<u64>) -> bool {
    base_layer.is_none_or(|size| size >= SMALL_LAYER)
}

/// Whether a scanner that keeps up with the large synthetic layer can be taken to keep up with a
/// base layer of this size.
pub fn is_covered_by_synthetic(base_layer: Option<u64>) -> bool {
    base_layer.is_some_and(|size| size <= LARGE_SYNTHETIC)
}

#[cfg(test)]
mod tests {
    use Unpacking::{AfterDownloading, AtContainerStart, WhileDownloading};

    use super::*;
    use crate::{
        model::{containerd::Rules, profile::Version},
        verdict::fixtures::{pressure, said, store},
    };

    #[test]
    fn an_unknown_rootfs_type_changes_the_route_from_2_1() {
        for (is_known, version, uses_transfer, expected) in [
            (true, Version(2, 1, 0), true, WhileDownloading),
            (false, Version(2, 0, 7), false, WhileDownloading),
            (false, Version(2, 1, 0), false, AfterDownloading),
            (false, Version(2, 1, 0), true, AtContainerStart),
        ] {
            let rules = Rules { version, k3s: false };
            let containerd = ContainerdProfile { rules, uses_transfer, ..Default::default() };
            assert_eq!(Unpacking::of(is_known, &containerd), expected);
        }
    }

    #[test]
    fn only_a_fault_of_unpacking_waits_for_the_container() {
        for (unpacking, fault, expected) in [
            (AtContainerStart, store(StoreFault::Corrupt(said())), true),
            (AfterDownloading, store(StoreFault::Corrupt(said())), false),
            (AtContainerStart, store(StoreFault::WriteRefused(said())), false),
            (AtContainerStart, store(pressure()), false),
            (AtContainerStart, Fault::Interrupted, false),
        ] {
            assert_eq!(unpacking.defers(&fault).is_some(), expected, "{fault:?}");
        }
    }

    #[test]
    fn lower_layers_are_reused_only_where_the_pull_skips_them_and_has_more_to_do() {
        for (held, unpacking, expected) in [
            (0, WhileDownloading, 0),
            (2, WhileDownloading, 2),
            (3, WhileDownloading, 0),
            (2, AfterDownloading, 0),
            (2, AtContainerStart, 0),
        ] {
            assert_eq!(reused_layers(held, 3, unpacking), expected, "{held} {unpacking:?}");
        }
    }

    #[test]
    fn older_releases_skip_a_layer_that_the_node_has() {
        let versions = [(6, 36), (6, 37), (7, 22), (7, 23)].map(|(y, z)| Version(1, y, z));
        assert_eq!(
            versions.map(|version| Rules { version, k3s: false }.has(Rule::PreparesHeldLayers)),
            [false, true, false, true]
        );
    }

    #[test]
    fn the_synthetic_layer_does_not_speak_for_a_larger_one() {
        let covered = [Some(3 << 20), Some(30 << 20), None].map(is_covered_by_synthetic);
        assert_eq!(covered, [true, false, false]);
    }

    #[test]
    fn a_small_base_layer_may_get_past_a_scanner() {
        assert_eq!([Some(300_000), Some(3 << 20), None].map(gives_a_backlog), [false, true, true]);
    }
}
