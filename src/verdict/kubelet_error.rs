//! The rules about kubelet's last error: where to look for its fault, and what a pass is worth.

use super::Outcome;
use crate::model::{
    Cause, Depth, Digest, HeldLayers, ImageResult, Job, KubeletError, Stage, Status, Verdict,
    observation::{Edit, Fault, Pull, SettingKind},
};

/// The bytes that a search for the fault may download, unless the operator has said otherwise.
pub const DEFAULT_BUDGET: u64 = 2 << 30;

/// Where a fault may lie that a sample does not meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    /// On the way, so no byte need be stored.
    Download,
    /// In containerd's store or snapshotter.
    Unpack,
}

/// None if a sample takes the step at which kubelet failed.
pub fn search(error: &KubeletError) -> Option<Search> {
    match (error.stage(), error.cause()) {
        (_, Some(Cause::LayerNoSpace | Cause::StoreFailed)) => Some(Search::Unpack),
        // A resume opens a new connection in mid-download.
        (Some(Stage::Layers), _) | (_, Some(Cause::Reset)) => Some(Search::Download),
        (Some(Stage::Unpack | Stage::Unmount) | None, _) => Some(Search::Unpack),
        _ => None,
    }
}

/// The search that follows a sample. An image with no error to go by is unpacked.
pub fn search_after(sampled: &ImageResult, error: Option<&KubeletError>) -> Option<Search> {
    error.map_or(Some(Search::Unpack), search).filter(|_| is_worth_searching(sampled))
}

/// Whether a sample has read from each layer and met no fault, so that a search could add to it.
fn is_worth_searching(sampled: &ImageResult) -> bool {
    let mut stages = sampled.stages.iter();
    sampled.verdict != Verdict::Fail
        && stages.any(|it| (it.stage, it.status) == (Stage::Layers, Status::Pass))
}

/// Whether a fault that a search has met still stands when a later sample passes.
pub fn outlasts_a_sample(cause: Cause) -> bool {
    // A resume opens a new connection in mid-download.
    cause.stage() >= Stage::Layers || cause == Cause::Reset
}

impl Search {
    /// `job`, going this deep for at most `bytes`.
    pub fn job(self, job: &Job, bytes: u64) -> Job {
        let job = Job { max_bytes: Some(bytes), ..job.clone() };
        match self {
            Self::Download => Job { depth: Depth::Sample, reads_whole_layers: true, ..job },
            Self::Unpack => Job { depth: Depth::Full, held_layers: HeldLayers::Reused, ..job },
        }
    }
}

/// Whether a busy unmount that was seen earlier, and not tested again, can be this pull's fault.
pub fn may_be_a_busy_unmount(error: Option<&KubeletError>) -> bool {
    error.and_then(KubeletError::stage).is_none_or(|stage| stage == Stage::Unmount)
}

/// One of an image's blobs, as the node knows it.
pub struct Candidate<'a> {
    pub digest: &'a Digest,
    pub diff_id: Option<&'a Digest>,
    pub size: Option<u64>,
    /// A pull began to download it, and did not finish.
    pub is_unfinished: bool,
    /// Kubelet's pull would skip it.
    pub is_held: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suspicion {
    Named,
    Unfinished,
    /// Nothing points to it, but kubelet's pull needs it.
    Lacking,
}

/// The indexes of the blobs to download, the most suspect first. One failure leaves several
/// unfinished, and then the smallest goes first, so that the budget reaches the most.
pub fn suspects(error: &KubeletError, blobs: &[Candidate<'_>]) -> Vec<(Suspicion, usize)> {
    let suspicion = |blob: &Candidate<'_>| {
        let is_named = |named: &Digest| named == blob.digest || Some(named) == blob.diff_id;
        if error.digests.iter().any(is_named) || (blob.size.is_some() && blob.size == error.size) {
            Some(Suspicion::Named)
        } else if blob.is_held {
            None
        } else {
            Some(if blob.is_unfinished { Suspicion::Unfinished } else { Suspicion::Lacking })
        }
    };
    let ranked = blobs.iter().enumerate().filter_map(|(at, blob)| Some((suspicion(blob)?, at)));
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_by_key(|&(suspicion, at)| (suspicion, blobs[at].size.unwrap_or(u64::MAX)));
    ranked
}

/// Whether `fault` is one of the image or the registry, which any client would meet, and kubelet's
/// error is the same. It then holds on a runtime whose settings are not known.
pub(super) fn confirms(pull: &Pull, fault: &Fault) -> bool {
    let Some(error) = pull.kubelet_error.as_ref().and_then(|it| it.classified.as_ref()) else {
        return false;
    };
    let is_the_servers = fault.stage() >= Stage::Auth
        || matches!(fault.cause(), Cause::Expired | Cause::NameMismatch);
    let is_same_host =
        error.host.as_ref().zip(fault.host()).is_none_or(|(a, b)| a.name() == b.name());
    let is_same_cause = match error.cause {
        Some(cause) => cause == fault.cause(),
        None => error.stage == Stage::Auth && fault.stage() == Stage::Auth,
    };
    is_the_servers && is_same_host && is_same_cause
}

/// The newest edit of a setting that has a say in the step at which kubelet failed.
fn last_edit<'a>(error: &KubeletError, edits: &'a [Edit]) -> Option<&'a Edit> {
    let stage = error.stage()?;
    let has_a_say = |edit: &&Edit| match edit.kind {
        SettingKind::Route | SettingKind::Daemon => {
            (Stage::Config..=Stage::Manifest).contains(&stage)
        }
        SettingKind::Trust => matches!(stage, Stage::Config | Stage::Tls),
        SettingKind::Names => stage == Stage::Dns,
    };
    edits.iter().filter(has_a_say).max_by_key(|edit| edit.time)
}

/// A pod that kubelet cannot pull for gets no pass, unless the runtime has since made the pull.
pub(super) fn withhold_pass(outcome: Outcome, pull: &Pull) -> Outcome {
    match (outcome, &pull.kubelet_error) {
        (Outcome::Pass, Some(error)) if pull.runtime_pull.is_none() => {
            let edit = last_edit(error, &pull.edits).cloned().map(Box::new);
            Outcome::incomplete(Fault::DidNotRecur(Box::new(error.clone()), edit))
        }
        (outcome, _) => outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::Verdict::{Fail, Incomplete, Pass},
        verdict::{
            fixtures::{
                MIRROR, UPSTREAM, down, kubelet_error, node, not_found, passed, pull, registry,
                unresolved, untrusted,
            },
            judge,
        },
    };

    #[test]
    fn only_an_edit_with_a_say_in_the_failed_step_counts() {
        use SettingKind::{Daemon, Names, Route, Trust};
        let edits = [(Daemon, 1), (Route, 2), (Trust, 3), (Names, 4)].map(|(kind, second)| Edit {
            kind,
            file: "/etc/file".into(),
            time: jiff::Timestamp::from_second(second).unwrap(),
        });
        for (cause, expected) in [
            (Cause::Nxdomain, Some(Names)),
            (Cause::Refused, Some(Route)),
            (Cause::UnknownAuthority, Some(Trust)),
            (Cause::BadCredentials, Some(Route)),
            (Cause::Truncated, None),
            (Cause::Busy, None),
        ] {
            let found = last_edit(&kubelet_error(cause), &edits);
            assert_eq!(found.map(|edit| edit.kind), expected, "{cause}");
        }
        assert_eq!(last_edit(&KubeletError::default(), &edits), None);
    }

    #[test]
    fn only_a_fault_beyond_the_sample_is_searched_for() {
        for (cause, expected) in [
            (Cause::Truncated, Some(Search::Download)),
            (Cause::LayerDigestMismatch, Some(Search::Download)),
            (Cause::Reset, Some(Search::Download)),
            (Cause::LayerNoSpace, Some(Search::Unpack)),
            (Cause::Corrupt, Some(Search::Unpack)),
            (Cause::Busy, Some(Search::Unpack)),
            (Cause::Nxdomain, None),
            (Cause::BadCredentials, None),
        ] {
            assert_eq!(search(&kubelet_error(cause)), expected, "{cause}");
        }
        assert_eq!(search(&KubeletError::default()), Some(Search::Unpack));
    }

    #[test]
    fn the_named_layer_comes_first_then_the_unfinished_and_held_ones_never() {
        let digests = [0, 1, 2, 3, 4].map(|n| Digest::sha256(&[n]));
        let blob = |at: usize, is_unfinished, is_held| Candidate {
            digest: &digests[at],
            diff_id: (at == 3).then_some(&digests[4]),
            size: Some(100 - at as u64),
            is_unfinished,
            is_held,
        };
        let blobs = [
            blob(0, true, true),
            blob(1, false, false),
            blob(2, true, false),
            blob(3, false, true),
        ];
        let error = KubeletError { digests: vec![digests[4].clone()], ..KubeletError::default() };
        assert_eq!(
            suspects(&error, &blobs),
            [(Suspicion::Named, 3), (Suspicion::Unfinished, 2), (Suspicion::Lacking, 1)]
        );
        let blobs = [0, 1, 2].map(|at| blob(at, true, false));
        let error = KubeletError { size: Some(100), ..KubeletError::default() };
        assert!(suspects(&error, &blobs).into_iter().map(|(_, at)| at).eq([0, 2, 1]));
    }

    #[test]
    fn a_stuck_pod_gets_no_pass() {
        let truncated = || Some(kubelet_error(Cause::Truncated));
        for (attempt, kubelet_error, expected) in [
            (passed(), None, (Pass, None)),
            (passed(), truncated(), (Incomplete, Some(Cause::Truncated))),
            (passed(), Some(KubeletError::default()), (Incomplete, Some(Cause::RuntimePullFailed))),
            (unresolved([down(UPSTREAM)]), truncated(), (Fail, Some(Cause::Refused))),
        ] {
            let outcome = judge(&Pull { kubelet_error, ..pull([attempt]) }, &node()).outcome;
            assert_eq!((outcome.verdict(), outcome.cause()), expected);
        }
    }

    #[test]
    fn kubelets_error_confirms_only_the_same_fault_of_the_image_or_the_registry() {
        let at = |cause, host: &str| {
            let mut error = kubelet_error(cause);
            error.classified.as_mut().unwrap().host = host.parse().ok();
            Some(error)
        };
        for (met, kubelet_error, expected) in [
            (not_found(UPSTREAM), at(Cause::ManifestNotFound, UPSTREAM), true),
            (not_found(UPSTREAM), Some(kubelet_error(Cause::ManifestNotFound)), true),
            (not_found(UPSTREAM), at(Cause::ManifestNotFound, MIRROR), false),
            (not_found(UPSTREAM), at(Cause::Nxdomain, UPSTREAM), false),
            (not_found(UPSTREAM), None, false),
            // That runtime may have a proxy and CAs of its own.
            (down(UPSTREAM), at(Cause::Refused, UPSTREAM), false),
            (untrusted(UPSTREAM), at(Cause::UnknownAuthority, UPSTREAM), false),
        ] {
            let pull = Pull { kubelet_error, ..pull([passed()]) };
            assert_eq!(confirms(&pull, &registry(met)), expected, "{:?}", pull.kubelet_error);
        }
    }

    #[test]
    fn an_old_busy_unmount_does_not_explain_another_error() {
        let errors = [None, Some(Cause::Busy), Some(Cause::Truncated)];
        let may = errors.map(|cause| may_be_a_busy_unmount(cause.map(kubelet_error).as_ref()));
        assert_eq!(may, [true, true, false]);
    }
}
