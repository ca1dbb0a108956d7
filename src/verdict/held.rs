//! What the node already has. The probe fetches it afresh, and kubelet's pull does not.

use super::{Note, Outcome, Problem, hosts::leading_fault};
use crate::model::{
    Cause,
    observation::{
        AttemptFailure, Detail, Fault, HeldParts, NotAManifest, PullAttempt, RegistryFault,
        StoreFault, Want,
    },
};

/// The part of the image that an attempt failed at, if having it already could excuse that.
pub fn part_at_fault(attempt: &PullAttempt) -> Option<&Want> {
    match attempt.failure.as_ref()? {
        AttemptFailure::Hosts(failures) => {
            let fault = leading_fault(failures);
            let is_fault = fault.cause != Cause::QuotaSpared;
            Some(&fault.place.want)
                .filter(|want| is_fault && want.blob().is_some() && !is_in_content(fault))
        }
        AttemptFailure::Other(fault) => match &**fault {
            // The next new image would meet a busy unmount, so nothing excuses one.
            Fault::Store(fault, Some(layer)) if !matches!(**fault, StoreFault::Busy(_)) => {
                Some(&layer.want)
            }
            _ => None,
        },
    }
}

/// Whether the fault is in what a document says. The node's copy has the same digest, and so says
/// the same. A failed pull may have left that copy.
fn is_in_content(fault: &RegistryFault) -> bool {
    matches!(
        fault.detail,
        Detail::NoPlatform { .. }
            | Detail::NotAManifest {
                why: NotAManifest::Malformed(_)
                    | NotAManifest::Artifact
                    | NotAManifest::UntypedConfig,
                ..
            }
    )
}

/// The outcome in the light of what the node holds, and the warning if that makes it a pass.
pub fn excuse(attempt: &PullAttempt, outcome: Outcome) -> (Outcome, Option<Problem>) {
    let excused = part_at_fault(attempt).and(outcome.problem()).and_then(|problem| {
        Some((problem.clone(), what_helps(problem.fault.store(), attempt.holdings)?))
    });
    match excused {
        Some((problem, note @ Note::NodeHasImage)) => (Outcome::Pass, Some(problem.with(note))),
        Some((problem, note)) => (Outcome::incomplete(problem.with(note)), None),
        None => (outcome, None),
    }
}

/// `store` is None for a fault in downloading.
fn what_helps(store: Option<&StoreFault>, holdings: HeldParts) -> Option<Note> {
    let HeldParts { image, blob, unpacked, base_layer } = holdings;
    let or_image =
        |has_it: bool, note| if image { Some(Note::NodeHasImage) } else { has_it.then_some(note) };
    match store {
        None => or_image(blob || unpacked, Note::NodeHasPart),
        Some(StoreFault::NoSpace { .. } | StoreFault::Pressure(..)) => {
            or_image(base_layer, Note::NodeHasBase)
        }
        // An image whose layer is not unpacked would have to unpack it, and fail in the same way.
        Some(_) => or_image(true, Note::NodeHasPart).filter(|_| unpacked),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{
            Platform,
            Verdict::{Fail, Incomplete, Pass},
            observation::BusyMount,
        },
        verdict::{
            fixtures::{
                UPSTREAM, failed_later, failures, in_layer, node, not_found, pressure, said, store,
            },
            judge_attempt,
        },
    };

    #[test]
    fn a_fault_in_what_the_node_has_is_no_failure() {
        let missing = || failed_later(failures([in_layer(not_found(UPSTREAM))]));
        let corrupt = || failed_later(store(StoreFault::Corrupt(said())));
        let busy = failed_later(store(StoreFault::Busy(BusyMount {
            mount: "/m".into(),
            said: said(),
            holders: Vec::new(),
            watchers: Vec::new(),
            not_detached: None,
        })));
        let nothing = HeldParts::default();
        let all = HeldParts { image: true, blob: true, unpacked: true, base_layer: true };
        for (attempt, holdings, verdict, note) in [
            (missing(), nothing, Fail, None),
            (missing(), HeldParts { image: true, ..nothing }, Pass, Some(Note::NodeHasImage)),
            (missing(), HeldParts { blob: true, ..nothing }, Incomplete, Some(Note::NodeHasPart)),
            (missing(), HeldParts { base_layer: true, ..nothing }, Fail, None),
            (corrupt(), HeldParts { unpacked: false, ..all }, Fail, None),
            (corrupt(), HeldParts { image: false, ..all }, Incomplete, Some(Note::NodeHasPart)),
            (corrupt(), all, Pass, Some(Note::NodeHasImage)),
            (
                failed_later(store(pressure())),
                HeldParts { base_layer: true, ..nothing },
                Incomplete,
                Some(Note::NodeHasBase),
            ),
            (busy, all, Fail, None),
        ] {
            let judged = judge_attempt(&PullAttempt { holdings, ..attempt }, &node());
            let problem = judged.outcome.problem().or(judged.warnings.first()).unwrap();
            assert_eq!(judged.outcome.verdict(), verdict, "{holdings:?}");
            assert_eq!(problem.notes.first(), note.as_ref(), "{holdings:?}");
        }
    }

    #[test]
    fn the_nodes_copy_excuses_no_fault_in_what_a_document_says() {
        let unreadable = |why| Detail::NotAManifest { why, media_type: said(), starts: said() };
        for detail in [
            Detail::NoPlatform { wanted: Platform::native(), offered: Vec::new() },
            unreadable(NotAManifest::Malformed(said())),
            unreadable(NotAManifest::Artifact),
        ] {
            let fault = RegistryFault { detail, ..in_layer(not_found(UPSTREAM)) };
            let holdings = HeldParts { blob: true, ..HeldParts::default() };
            let attempt = PullAttempt { holdings, ..failed_later(failures([fault])) };
            assert_eq!(judge_attempt(&attempt, &node()).outcome.verdict(), Fail);
        }
    }
}
