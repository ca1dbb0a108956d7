//! How a pull ends, and which faults prove that it fails.

use crate::model::{
    Cause, Host, LoginName, LoginSource, Mistake, Quoted, Status, Verdict,
    observation::{DaemonFault, Disagreement, Fault, ImageFault, Origin},
};

/// A fault, with what the rules have found out about it. Each becomes one finding.
#[derive(Clone, Debug)]
pub struct Problem {
    pub fault: Fault,
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note {
    /// What someone got wrong. It rewords the finding, so it comes before the other notes.
    Mistake(Mistake),
    /// Another host served the pull, so this only costs time.
    PassedOver,
    NodeHasImage,
    /// The node has the part that failed.
    NodeHasPart,
    /// The node has the lower layers, of which the probe's second copy took room.
    NodeHasBase,
    /// It was met over TLS that the probe could not verify, and so without a login.
    BeyondUnverified,
    /// The image is public, and this login is what stops the pull.
    WorksAnonymously(Option<LoginName>),
    /// containerd went on to `docker.io`, so its own error is about that web site.
    EndsAtWebSite,
    /// No host is Docker Hub's own registry, which that web site was meant to be.
    HubNeverAsked,
    /// A mirror resolved the tag to content that upstream does not have either.
    OnlyMirrorKnowsDigest,
    /// The node has a login that was probably meant for this pull, under `key` and not `needed`.
    LoginUnderOtherKey {
        source: LoginSource,
        key: Quoted,
        needed: Host,
    },
    /// This source has a login for the pull, and another source takes its place.
    LoginDisplaced(LoginSource),
    /// The finding should say how every host and identity fared.
    Overview,
    /// The node has an image of this name, so `IfNotPresent` would start the pod.
    PresentAnyway,
    /// The node has it, and kubelet wants a pull all the same.
    Withheld,
    /// Kubelet may have a login that the probe could not read.
    UnreadLogins,
    /// The image is meant to reach the node in this way, so the registry's fault is a symptom.
    NotFromRegistry {
        origin: Origin,
        is_present: bool,
    },
    PerhapsNotFromRegistry(Origin),
    RuntimePullWorked,
    RuntimePullFailed(Quoted),
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        Self { fault, notes: Vec::new() }
    }
}

impl Problem {
    #[must_use]
    pub fn with(mut self, note: Note) -> Self {
        self.notes.push(note);
        self
    }
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Pass,
    /// The probe cannot tell, for this reason.
    Incomplete(Box<Problem>),
    Fail(Box<Problem>),
}

impl Outcome {
    /// The outcome of a pull that `fault` has ended.
    pub fn of(fault: Fault) -> Self {
        if proves_failure(&fault) { Self::fail(fault) } else { Self::incomplete(fault) }
    }

    pub fn fail(problem: impl Into<Problem>) -> Self {
        Self::Fail(Box::new(problem.into()))
    }

    pub fn incomplete(problem: impl Into<Problem>) -> Self {
        Self::Incomplete(Box::new(problem.into()))
    }

    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Pass => Verdict::Pass,
            Self::Incomplete(_) => Verdict::Incomplete,
            Self::Fail(_) => Verdict::Fail,
        }
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Pass => Status::Pass,
            Self::Incomplete(_) => Status::Skip,
            Self::Fail(_) => Status::Fail,
        }
    }

    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Pass => None,
            Self::Incomplete(problem) | Self::Fail(problem) => Some(problem),
        }
    }

    pub fn cause(&self) -> Option<Cause> {
        self.problem().map(|problem| problem.fault.cause())
    }
}

/// Whether kubelet's pull fails on `fault` too. If not, it only kept the probe from finishing.
fn proves_failure(fault: &Fault) -> bool {
    match fault {
        Fault::InvalidName(_)
        | Fault::NeverPull
        | Fault::NeverPullWithheld
        | Fault::MalformedSecret(_) => true,
        Fault::Daemon(fault) => match fault {
            DaemonFault::NotFound { .. }
            | DaemonFault::Denied { .. }
            | DaemonFault::Unfollowed(_)
            | DaemonFault::Interrupted => false,
            DaemonFault::Unreachable(_) => true,
            DaemonFault::Runtime(fault) => fault.fails_the_pull(),
        },
        // A daemon that is back, or only slow, has not failed the next pull.
        Fault::DaemonLost(lost) => lost.cause() == Cause::RuntimeUnreachable,
        Fault::BadFile(bad) => !bad.is_probe_limit(),
        Fault::Runtime(fault) => fault.fails_the_pull(),
        Fault::Registry(fault) => !fault.is_probe_limit(),
        Fault::File(fault) => !fault.is_probe_limit(),
        Fault::Disagreement(Disagreement::Fails { cause, .. }) => *cause != Cause::RuntimeDisagrees,
        Fault::Verifier(fault) => fault.was_run(),
        Fault::Image(fault) => {
            matches!(
                fault,
                ImageFault::Miscounted { .. }
                    | ImageFault::NotALayer(_)
                    | ImageFault::Attestation
                    | ImageFault::LabelTooLong { .. }
            )
        }
        Fault::HeldUp(held_up) => held_up.is_sure,
        Fault::Damage(damage) => super::damage::stops_containers(&damage.kind),
        Fault::Store(fault, _) => !fault.is_probe_limit(),
        Fault::Disagreement(Disagreement::GetsPast { .. } | Disagreement::MirrorInDoubt)
        | Fault::Interrupted
        | Fault::PresenceUnknown
        | Fault::DidNotRecur(..)
        | Fault::NothingDownloaded
        | Fault::Notice(_)
        | Fault::Hint(_)
        | Fault::Forecast(_)
        | Fault::Detour(_)
        | Fault::NoRuntimeToPull
        | Fault::DownloadsHidden
        | Fault::AtContainerStart(..)
        | Fault::Start(_)
        | Fault::Scanners(_)
        | Fault::InReusedLayer(_)
        | Fault::LeakedMounts
        | Fault::Leftover { .. } => false,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{
        model::{
            Stage,
            Verdict::{Fail, Incomplete},
            containerd::ContainerdFault,
            observation::{CallFailure, DaemonLost, Detail, ProbeLimit, RegistryFault, StoreFault},
            profile::{BadFile, FileKind, FileProblem},
        },
        verdict::fixtures::{UPSTREAM, layer, pressure, refused, registry, said, silent, store},
    };

    #[test]
    fn only_what_kubelet_would_meet_too_is_a_failure() {
        let lost = |failure, stage, is_back| {
            Fault::DaemonLost(DaemonLost { is_back, ..DaemonLost::new(failure, stage) })
        };
        let file =
            |problem| Fault::BadFile(BadFile { path: "/ca".into(), kind: FileKind::Ca, problem });
        let over_limit = RegistryFault {
            detail: Detail::Limit(ProbeLimit::Resumes(1)),
            ..refused(UPSTREAM, Cause::Truncated, 200)
        };
        let slow = || CallFailure::Unfinished(Duration::from_mins(1));
        for (fault, verdict) in [
            (Fault::Daemon(DaemonFault::Denied { uid: 1 }), Incomplete),
            (Fault::Daemon(DaemonFault::from(ContainerdFault::NoUnpackConfig)), Fail),
            (lost(CallFailure::Gone(said()), Stage::Layers, false), Fail),
            (lost(CallFailure::Gone(said()), Stage::Layers, true), Incomplete),
            (lost(slow(), Stage::Unpack, false), Incomplete),
            (lost(slow(), Stage::Runtime, false), Fail),
            (file(FileProblem::NoCertificate), Fail),
            (file(FileProblem::UnreadableForProbe(said())), Incomplete),
            (registry(refused(UPSTREAM, Cause::ManifestNotFound, 404)), Fail),
            (registry(silent(UPSTREAM, true)), Fail),
            (registry(silent(UPSTREAM, false)), Incomplete),
            (registry(over_limit), Incomplete),
            (store(StoreFault::Corrupt(said())), Fail),
            (store(pressure()), Incomplete),
            (Fault::Image(ImageFault::Miscounted { layers: 1, diff_ids: 2 }), Fail),
            (
                Fault::Image(ImageFault::LabelTooLong { layer: layer(), key: said(), bytes: 4097 }),
                Fail,
            ),
            (Fault::Image(ImageFault::Encrypted), Incomplete),
            (Fault::Interrupted, Incomplete),
        ] {
            assert_eq!(Outcome::of(fault.clone()).verdict(), verdict, "{fault:?}");
        }
    }
}
