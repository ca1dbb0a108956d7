//! Cures that change which image a workload asks for, or when it asks.

use super::{
    candidates::{Candidate, Proof},
    case::Case,
};
use crate::model::{
    Cause, Mistake, PullPolicy, Reference, Stage,
    cure::{Change, Completion, ImageOrigin, LiveWorkload, Revision},
};

/// The same release under its right name.
pub fn same_release(case: &Case) -> Option<Candidate> {
    let (image, proof) = match case.failure.mistake.as_deref()? {
        Mistake::InvalidName { meant } => (meant.as_str(), Proof::NoFailure(case.trial_of(meant))),
        Mistake::HostSpelling { meant, .. } => (meant.as_str(), Proof::Pass(case.trial_of(meant))),
        mistake => (mistake.new_image()?, Proof::Given),
    };
    Some(Candidate::new(vec![renamed(case, image)?], proof))
}

/// Where admission has rewritten the name and kept the tag, only the tag is changed.
pub fn renamed(case: &Case, image: &str) -> Option<Change> {
    let new: Reference = image.parse().ok()?;
    let old = case.reference().filter(|old| old.name() == new.name());
    let retagged = old.and_then(|old| {
        let name = case.written_image().unwrap_or(&case.image).strip_suffix(&old.suffix())?;
        Some(format!("{name}{}", new.suffix()))
    });
    let image = retagged.unwrap_or_else(|| image.into());
    Some(Change::SetImage { image, origin: ImageOrigin::SameRelease })
}

/// A name such as `app:latest` or `localhost/app`, as an image has that was built on the machine.
pub fn has_local_name(image: &Reference) -> bool {
    image.is_loaded_by_hand() || (image.is_docker_hub() && image.repository.starts_with("library/"))
}

/// For an image that was loaded onto the node and may not be used, or that may not be pulled.
pub fn pull_policy(case: &Case) -> Option<Candidate> {
    let is_local = has_local_name(&case.reference()?);
    let is_loaded =
        matches!(case.failure.mistake.as_deref(), Some(Mistake::PullsLoadedImage { .. }));
    let proof = match case.pull_policy {
        PullPolicy::Always if is_loaded && case.is_on_node => Proof::Given,
        // A local name would pull someone else's image.
        PullPolicy::Never if !is_local && case.failure.cause == Cause::NeverPull => {
            Proof::Pass(case.trial_of(&case.image))
        }
        _ => return None,
    };
    Some(Candidate::new(vec![Change::PullIfNotPresent { is_on_node: case.is_on_node }], proof))
}

/// The only other release that is ever offered.
pub fn last_revision(case: &Case) -> Option<Candidate> {
    let revision = last_that_ran(case.workload.as_ref()?)?;
    let mut images = case.containers.iter().map(|container| revision.template.image_of(container));
    let image = images.next()??;
    let is_one_image = images.all(|other| other == Some(image));
    if !is_one_image || case.written_image()? == image || !explains(case, &image.parse().ok()?) {
        return None;
    }
    let is_running = revision.has_ready_pod;
    let origin = ImageOrigin::Revision { number: revision.number, is_running };
    let trial = case.trial_of(image);
    let proof = if is_running { Proof::NoFailure(trial) } else { Proof::Pass(trial) };
    Some(Candidate::new(vec![Change::SetImage { image: image.into(), origin }], proof))
}

/// None once the newest revision has run, since going back from that can ruin its data.
fn last_that_ran(workload: &LiveWorkload) -> Option<&Revision> {
    let (newest, earlier) = workload.revisions.split_last()?;
    if newest.has_ready_pod {
        return None;
    }
    let running = earlier.iter().rfind(|revision| revision.has_ready_pod);
    match &workload.completion {
        Completion::Completed => None,
        Completion::Unknown => running,
        Completion::NeverCompleted { last: None } => running.or(earlier.last()),
        Completion::NeverCompleted { last: Some(name) } => {
            running.or(earlier.iter().find(|revision| revision.name == *name))
        }
    }
}

/// Whether the change from `earlier` can be what fails. A refusal or an unknown host is put down
/// to it only if the name has changed by a slip of the keyboard.
fn explains(case: &Case, earlier: &Reference) -> bool {
    use Cause::{LayerNotFound, ManifestNotFound, NoPlatform, NotAManifest, RefusedByPolicy};
    let failure = &case.failure;
    let is_about_image = failure.stage == Stage::Reference
        || [ManifestNotFound, NoPlatform, NotAManifest, RefusedByPolicy, LayerNotFound]
            .contains(&failure.cause);
    let is_slip = case.reference().is_some_and(|stuck| {
        (1..=2).contains(&strsim::damerau_levenshtein(&stuck.name(), &earlier.name()))
    });
    is_about_image || is_slip
}
