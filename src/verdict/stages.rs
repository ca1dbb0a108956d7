//! The status of each stage. One that did not run is skipped, with the reason.

use std::time::Duration;

use super::Outcome;
use crate::model::{
    Cause, Stage, Status,
    observation::{Event, TrailEntry},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkipReason {
    BeyondDepth,
    NoRuntime,
    /// The node has the image, and the pull policy asks no more.
    AlreadyPresent,
    /// The node has the image at this digest, so its pull stops at the manifest.
    NodeHasImage,
    PlainHttp,
    /// The probe stopped in this stage, without a verdict.
    CouldNotFinish,
    /// A later stage failed while this one was still under way.
    CutShort,
    /// It failed, and that fault does not lead.
    FailedElsewhere,
    NotReached,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StageVerdict {
    pub stage: Stage,
    pub status: Status,
    pub skipped: Option<SkipReason>,
    pub took: Duration,
}

/// `left_out` says why a stage was never meant to run, if so.
pub fn judge_stages(
    stages: &[Stage],
    outcome: &Outcome,
    trail: &[TrailEntry],
    left_out: impl Fn(Stage) -> Option<SkipReason>,
) -> Vec<StageVerdict> {
    let entries = |stage| trail.iter().filter(move |entry| entry.event.stage() == stage);
    let settles = |entry: &TrailEntry| {
        entry.event.status() == Status::Pass && !matches!(entry.event, Event::Redirected { .. })
    };
    let has_passed = |stage| entries(stage).any(settles);
    let stopped_at = outcome.cause().map(Cause::stage);
    let judge = |&stage: &Stage| {
        let skip = |reason| (Status::Skip, Some(reason));
        let (status, skipped) = match outcome {
            Outcome::Fail(_) if stopped_at == Some(stage) => (Status::Fail, None),
            _ if stopped_at == Some(stage) && stage > Stage::Config => {
                skip(SkipReason::CouldNotFinish)
            }
            _ if has_passed(stage) => (Status::Pass, None),
            _ if stage == Stage::Tls && has_passed(Stage::Auth) => skip(SkipReason::PlainHttp),
            _ if stopped_at == Some(Stage::Unmount) && stage >= Stage::Layers => {
                skip(SkipReason::CutShort)
            }
            _ if entries(stage).any(|entry| entry.event.status() == Status::Fail) => {
                skip(left_out(stage).unwrap_or(SkipReason::FailedElsewhere))
            }
            _ => skip(left_out(stage).unwrap_or(SkipReason::NotReached)),
        };
        StageVerdict { stage, status, skipped, took: entries(stage).map(|entry| entry.took).sum() }
    };
    stages.iter().map(judge).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{Host, observation::Access},
        verdict::fixtures::{MIRROR, UPSTREAM, down, not_found, registry, silent},
    };

    #[test]
    fn a_stage_passes_only_on_a_hop_of_its_own() {
        use SkipReason as Why;
        use Status::{Fail, Pass, Skip};
        let admitted = || Event::Admitted(Access::NotChallenged);
        let to = Host::new(UPSTREAM, None);
        let redirect =
            Event::Redirected { stage: Stage::Layers, status: 307, to, to_plain_http: false };
        let cut_off = || Outcome::of(registry(down(UPSTREAM)));
        let gave_up = Outcome::of(registry(silent(UPSTREAM, false)));
        for (outcome, event, stage, expected) in [
            (Outcome::Pass, admitted(), Stage::Auth, (Pass, None)),
            (Outcome::Pass, admitted(), Stage::Tls, (Skip, Some(Why::PlainHttp))),
            (Outcome::Pass, admitted(), Stage::Unpack, (Skip, Some(Why::BeyondDepth))),
            (cut_off(), redirect, Stage::Layers, (Skip, Some(Why::NotReached))),
            // Another host was reached.
            (
                cut_off(),
                Event::Connected(([10, 0, 0, 1], 443).into()),
                Stage::Connect,
                (Fail, None),
            ),
            (
                Outcome::of(registry(not_found(MIRROR))),
                Event::RegistryFailed(Box::new(down(UPSTREAM))),
                Stage::Connect,
                (Skip, Some(Why::FailedElsewhere)),
            ),
            (gave_up, admitted(), Stage::Manifest, (Skip, Some(Why::CouldNotFinish))),
        ] {
            let left_out = |stage| (stage == Stage::Unpack).then_some(Why::BeyondDepth);
            let stages = judge_stages(
                Stage::ALL,
                &outcome,
                &[TrailEntry::new(event, Duration::ZERO)],
                left_out,
            );
            let found = stages.iter().find(|it| it.stage == stage).unwrap();
            assert_eq!((found.status, found.skipped), expected, "{stage}");
        }
    }
}
