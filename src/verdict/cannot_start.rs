//! The rules for a container that did not start: a wrong build, a damaged copy, or neither.
//!
//! The node's own copy of the image is judged first, and settles most cases. Where it does not,
//! the registry's image is unpacked afresh and compared with it.

use super::{Note, Outcome, Problem, program::refused};
use crate::model::{
    Depth, Platform, Stage, StartSymptom,
    observation::{Fault, ImageFault, NodeImage, Program, PullAttempt, StartCheck, StartFault},
};

/// None if the registry's image is needed to tell.
pub fn by_node_copy(check: &StartCheck, platform: &Platform) -> Option<Outcome> {
    if let Some(fault) = wrong_build(check, platform) {
        return Some(Outcome::fail(Fault::from(fault)));
    }
    if let Some(damage) = &check.damage {
        return Some(Outcome::of((**damage).clone()));
    }
    let image = check.image.as_ref();
    let has_files = image.is_some_and(|image| image.programs.is_some());
    match check.symptom {
        _ if suspect(check, platform).is_some() => None,
        Some(StartSymptom::NotCreated(_)) => None,
        Some(StartSymptom::ExecFormat) if !has_files => None,
        Some(StartSymptom::UnknownUser) => Some(match image.and_then(|image| image.user.clone()) {
            Some(user) => Outcome::fail(Fault::from(StartFault::UnknownUser(user))),
            None => Outcome::Pass,
        }),
        _ => Some(Outcome::Pass),
    }
}

/// Whether damage could explain the failure. Looking for it reads the whole image.
pub fn may_be_damaged(check: &StartCheck, platform: &Platform) -> bool {
    let points_at_image = check.symptom.is_some_and(|symptom| symptom != StartSymptom::Other);
    wrong_build(check, platform).is_none()
        && (points_at_image || suspect(check, platform).is_some())
}

/// What no damage to the node's copy could have made.
fn wrong_build(check: &StartCheck, platform: &Platform) -> Option<StartFault> {
    if let Some(program) = suspect(check, platform) {
        return (!program.format.may_be_damage()).then(|| StartFault::WrongBuild(program.clone()));
    }
    match (check.symptom?, check.image.as_ref()?) {
        (StartSymptom::NoCommand, _) => Some(StartFault::NoCommand),
        (StartSymptom::ExecFormat, NodeImage { programs: None, foreign_platform, .. }) => {
            foreign_platform.clone().map(StartFault::WrongPlatform)
        }
        _ => None,
    }
}

/// The program in the node's copy that explains a crash.
fn suspect<'a>(check: &'a StartCheck, platform: &Platform) -> Option<&'a Program> {
    let programs = check.image.as_ref()?.programs.as_ref()?;
    match check.symptom {
        Some(StartSymptom::ExecFormat) => refused(programs, platform, true),
        None => refused(programs, platform, false),
        Some(_) => None,
    }
}

/// The outcome once the registry has been asked, and the pull's own problem if that does not lead.
/// `attempt` is the one that got furthest.
pub fn by_comparison(
    check: &StartCheck,
    pulled: Outcome,
    attempt: Option<&PullAttempt>,
    depth: Depth,
    platform: &Platform,
) -> (Outcome, Option<Problem>) {
    let suspect = suspect(check, platform);
    if let Outcome::Fail(problem) = &pulled {
        let is_in_image = problem.fault.registry().is_none() && problem.fault.stage() > Stage::Auth;
        if is_in_image || check.image.is_none() {
            return (pulled, None);
        }
    }
    let fresh = attempt.map_or(&[][..], |attempt| &attempt.programs);
    let digest = attempt.and_then(|attempt| attempt.digest.as_ref());
    let is_same_image =
        check.image.as_ref().zip(digest).is_some_and(|(own, digest)| own.digests.contains(digest));
    let fail = |fault: StartFault| Outcome::fail(Fault::from(fault));
    let outcome = if let Some(own) = suspect.cloned() {
        match fresh.iter().find(|program| program.path == own.path) {
            Some(fresh) if fresh.format == own.format => fail(StartFault::WrongBuild(own)),
            Some(_) if is_same_image => fail(StartFault::DamagedCopy(own)),
            // A deeper probe can still tell.
            None if depth < Depth::Full && matches!(pulled, Outcome::Pass) => {
                Outcome::incomplete(Fault::from(StartFault::BuildOrCopy(own)))
            }
            _ => fail(StartFault::BuildOrCopy(own)),
        }
    } else {
        let symptom = check.symptom.unwrap_or(StartSymptom::ExecFormat);
        let refused =
            refused(fresh, platform, true).filter(|_| symptom == StartSymptom::ExecFormat);
        let mut remarks = attempt.iter().flat_map(|attempt| &attempt.remarks);
        match (refused, remarks.find(|remark| stops_a_container(remark))) {
            (Some(program), _) => fail(StartFault::WrongBuild(program.clone())),
            (None, Some(remark)) => Outcome::fail(remark.clone()),
            (None, None) => Outcome::incomplete(Fault::from(StartFault::Unexplained(symptom))),
        }
    };
    let mut displaced = pulled.problem().cloned();
    if let Some(problem) = &mut displaced {
        problem.notes.retain(|note| *note != Note::PresentAnyway);
    }
    (outcome, displaced)
}

/// Whether a pull gets past this, and a container does not.
fn stops_a_container(remark: &Fault) -> bool {
    use ImageFault::{Artifact, Attestation, ForeignPlatform, NotALayer, UntypedConfig};
    matches!(
        remark,
        Fault::AtContainerStart(..)
            | Fault::Image(
                Artifact { .. }
                    | UntypedConfig(_)
                    | Attestation
                    | NotALayer(_)
                    | ForeignPlatform(_)
            )
    )
}

#[cfg(test)]
mod tests {
    use StartSymptom::{ExecFormat, NoCommand, NotCreated, Other, UnknownUser};

    use super::*;
    use crate::{
        model::{
            Cause::{self, Corrupt, LayerDamaged, NoPlatform, NotRunnable, Refused},
            Digest,
            Verdict::{Fail, Incomplete, Pass},
            observation::{Format, StoreFault},
        },
        verdict::fixtures::{UPSTREAM, down, elf, passed, program, registry, said, store},
    };

    fn amd64() -> Platform {
        "linux/amd64".parse().unwrap()
    }

    fn check(symptom: Option<StartSymptom>, program: Option<Program>) -> StartCheck {
        let image = NodeImage {
            digests: passed().digest.into_iter().collect(),
            user: Some(said()),
            programs: program.map(|program| vec![program]),
            ..NodeImage::default()
        };
        StartCheck { symptom, image: Some(image), damage: None }
    }

    #[test]
    fn the_nodes_copy_settles_all_but_what_damage_could_explain() {
        let empty = || Some(program(Format::Empty));
        let damage = Some(Box::new(store(StoreFault::Corrupt(said()))));
        let damaged = StartCheck { damage, ..check(Some(ExecFormat), empty()) };
        for (check, expected, reads_whole_image) in [
            (check(Some(ExecFormat), Some(elf(183))), Some((Fail, Some(NoPlatform))), false),
            (check(Some(ExecFormat), Some(elf(3))), Some((Fail, Some(NoPlatform))), false),
            (check(Some(ExecFormat), Some(elf(62))), Some((Pass, None)), true),
            (check(Some(ExecFormat), empty()), None, true),
            (check(Some(ExecFormat), None), None, true),
            (damaged, Some((Fail, Some(Corrupt))), true),
            (check(None, Some(elf(183))), Some((Fail, Some(NoPlatform))), false),
            (check(None, Some(elf(3))), Some((Pass, None)), false),
            (check(Some(Other), Some(elf(183))), Some((Pass, None)), false),
            (check(Some(NoCommand), None), Some((Fail, Some(NotRunnable))), false),
            (check(Some(UnknownUser), None), Some((Fail, Some(NotRunnable))), true),
            (check(Some(NotCreated(Corrupt)), Some(elf(62))), None, true),
        ] {
            let outcome = by_node_copy(&check, &amd64());
            assert_eq!(outcome.map(|end| (end.verdict(), end.cause())), expected, "{check:?}");
            assert_eq!(may_be_damaged(&check, &amd64()), reads_whole_image, "{check:?}");
        }
    }

    #[test]
    fn the_registrys_image_tells_a_wrong_build_from_a_damaged_copy() {
        let emptied = || check(Some(ExecFormat), Some(program(Format::Empty)));
        let unmade = || check(Some(NotCreated(Cause::SnapshotterFailed)), None);
        let gone = StartCheck { image: None, ..unmade() };
        let fresh = |program| PullAttempt { programs: vec![program], ..passed() };
        let moved = PullAttempt { digest: Some(Digest::sha256(b"moved")), ..fresh(elf(62)) };
        let cut_off = || Outcome::of(registry(down(UPSTREAM)));
        let broken = Outcome::of(store(StoreFault::Corrupt(said())));
        let (pass, full) = (|| Outcome::Pass, Depth::Full);
        for (check, pulled, attempt, depth, verdict, cause) in [
            (emptied(), pass(), fresh(elf(62)), full, Fail, LayerDamaged),
            (emptied(), pass(), fresh(program(Format::Empty)), full, Fail, NotRunnable),
            (emptied(), pass(), moved, full, Fail, NotRunnable),
            (emptied(), pass(), passed(), Depth::Sample, Incomplete, NotRunnable),
            (emptied(), cut_off(), passed(), Depth::Sample, Fail, NotRunnable),
            (unmade(), pass(), fresh(elf(62)), full, Incomplete, Cause::SnapshotterFailed),
            (unmade(), cut_off(), passed(), full, Incomplete, Cause::SnapshotterFailed),
            (unmade(), broken, passed(), full, Fail, Corrupt),
            (gone, cut_off(), passed(), full, Fail, Refused),
        ] {
            let (outcome, _) = by_comparison(&check, pulled, Some(&attempt), depth, &amd64());
            assert_eq!((outcome.verdict(), outcome.cause()), (verdict, Some(cause)), "{check:?}");
        }
    }
}
