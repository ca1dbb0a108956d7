//! How a proposal reaches the pods of one workload.

use super::case::Case;
use crate::model::{
    ImageUser, Reference,
    cure::{
        Change, ImageOrigin, Instance, LiveWorkload, Obstacle, Proposal, Target, is_object_name,
    },
};

/// `workload` is such as `deployment/web`, and `pods` are the stuck ones that still exist.
pub fn target(case: &Case, proposal: &Proposal, workload: &str, pods: Vec<Instance>) -> Target {
    let live = case.workload.as_ref();
    let mut inherited_secrets = Vec::new();
    if let Some(live) = live.filter(|live| live.template.secrets.is_empty()) {
        let of_pods = case.secrets.iter().map(|secret| &secret.name);
        for name in live.account_secrets.iter().chain(of_pods) {
            if is_object_name(name) && !inherited_secrets.contains(name) {
                inherited_secrets.push(name.clone());
            }
        }
    }
    // A pod that has run may still be given another image.
    let is_allowed = |live: &LiveWorkload| {
        live.obstacle == Some(Obstacle::HasRun)
            && workload.starts_with("pod/")
            && matches!(proposal.changes[..], [Change::SetImage { .. }])
            && !case.containers.iter().any(|user| matches!(user, ImageUser::Volume(_)))
    };
    let obstacle = match live {
        None => Some(Obstacle::Unread),
        Some(live) if live.obstacle.is_some() && !is_allowed(live) => live.obstacle,
        Some(_) => (!proposal.changes.iter().all(|change| fits_template(case, change)))
            .then_some(Obstacle::Admission),
    };
    Target {
        namespace: case.namespace.clone(),
        workload: workload.into(),
        managed_by: live.and_then(|live| live.manager.clone()),
        containers: case.containers.clone(),
        inherited_secrets,
        pods,
        rollout: live.map(|live| live.rollout.clone()).unwrap_or_default(),
        obstacle,
    }
}

/// A patch would add a container that the template lacks, and a name that admission has made must
/// not be written into it.
fn fits_template(case: &Case, change: &Change) -> bool {
    let has_containers = case.workload.as_ref().is_some_and(|live| {
        case.containers.iter().all(|container| live.template.image_of(container).is_some())
    });
    let name = |image: &str| image.parse().ok().map(|image: Reference| image.name());
    match change {
        Change::SetImage { image, origin: ImageOrigin::SameRelease } => {
            let is_as_written = |written| written == case.image || name(written) == name(image);
            has_containers && case.written_image().is_some_and(is_as_written)
        }
        Change::SetImage { .. } | Change::PullIfNotPresent { .. } => has_containers,
        _ => true,
    }
}
