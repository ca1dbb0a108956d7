//! What must be done, in order, to apply cures to one workload and have its pods pull again.

use super::{edit::Edit, kubectl::quoted};
use crate::model::cure::{Change, Cure, Instance, Obstacle, RestartReason, Rollout, Target};

#[derive(Debug, PartialEq, Eq)]
pub enum Step<'a> {
    WriteLogin {
        secret: &'a str,
        registry: &'a str,
        replaces: Option<&'a str>,
    },
    CopySecret {
        from: &'a str,
        key: &'a str,
        to: &'a str,
    },
    Edit(Edit<'a>),
    /// Until the controller has seen the edit, it would make a pod from the old template.
    AwaitController,
    /// Delete the Job or the pod, and create it again with the edit.
    Recreate {
        uid: &'a str,
        edit: Edit<'a>,
    },
    /// `kind` is `pod` or `job`.
    Delete {
        kind: &'static str,
        objects: Vec<&'a Instance>,
    },
}

impl Target {
    /// Such as `deployment`.
    pub(super) fn kind(&self) -> &str {
        self.workload.split('/').next().unwrap_or_default()
    }

    pub(super) fn name(&self) -> &str {
        self.workload.rsplit('/').next().unwrap_or_default()
    }
}

fn needs_new_pods(cure: &Cure) -> bool {
    cure.proposal.edits_spec()
        || cure.proposal.restart_reason().is_some_and(RestartReason::needs_new_pods)
}

/// Why a person must finish the cure.
pub fn obstacle(cure: &Cure) -> Option<Obstacle> {
    let target = &cure.target;
    let is_blocked = cure.proposal.edits_spec()
        || (needs_new_pods(cure) && target.rollout == Rollout::Wait)
        || matches!(target.obstacle, Some(Obstacle::Finished))
        || (target.obstacle.is_some() && target.pods.is_empty());
    target.obstacle.filter(|_| is_blocked)
}

/// Whether a script makes all of the cure.
pub fn is_scripted(cure: &Cure) -> bool {
    obstacle(cure).is_none() && !steps(&[cure]).is_empty()
}

/// `cures` are of one workload.
pub fn steps<'a>(cures: &[&'a Cure]) -> Vec<Step<'a>> {
    let mut steps = Vec::new();
    let changes = cures.iter().flat_map(|&cure| &cure.proposal.changes);
    for step in changes.filter_map(secret_step) {
        if !steps.contains(&step) {
            steps.push(step);
        }
    }
    let is_applied = |cure: &&Cure| {
        obstacle(cure).is_none() && !cure.proposal.changes.contains(&Change::AwaitRollout)
    };
    let applied: Vec<_> = cures.iter().copied().filter(is_applied).collect();
    steps.extend(rollout(&applied));
    steps
}

fn secret_step(change: &Change) -> Option<Step<'_>> {
    match change {
        Change::NewCredentials { secret, registry, replaces, .. } => {
            Some(Step::WriteLogin { secret, registry, replaces: replaces.as_deref() })
        }
        Change::CopySecret { from, key, to } => Some(Step::CopySecret { from, key, to }),
        _ => None,
    }
}

fn rollout<'a>(cures: &[&'a Cure]) -> Vec<Step<'a>> {
    let Some(&first) = cures.first() else { return Vec::new() };
    let target = &first.target;
    let edit = Edit::of(cures);
    let mut pods: Vec<_> = cures.iter().flat_map(|&cure| &cure.target.pods).collect();
    pods.sort_by_key(|&pod| &pod.name);
    pods.dedup();
    let delete =
        |kind, objects: Vec<_>| (!objects.is_empty()).then_some(Step::Delete { kind, objects });
    let is_edited = !edit.is_empty();
    // The image is the one part of a pod that may change, and kubelet then pulls at once.
    if target.kind() == "pod" && edit.only_images().is_some() {
        return vec![Step::Edit(edit)];
    }
    let after = match &target.rollout {
        Rollout::Recreate { uid } => return vec![Step::Recreate { uid, edit }],
        Rollout::Automatic if is_edited => Vec::new(),
        Rollout::DeletePods if is_edited && !pods.is_empty() => {
            [Step::AwaitController].into_iter().chain(delete("pod", pods)).collect()
        }
        Rollout::Automatic | Rollout::DeletePods => delete("pod", pods).into_iter().collect(),
        Rollout::DeleteJobs { jobs } if cures.iter().any(|cure| needs_new_pods(cure)) => {
            delete("job", jobs.iter().collect()).into_iter().collect()
        }
        Rollout::DeleteJobs { .. } | Rollout::Wait => Vec::new(),
    };
    is_edited.then_some(Step::Edit(edit)).into_iter().chain(after).collect()
}

/// The arguments of kubectl that make an edit in place, and the JSON that follows them, if any.
pub fn edit_command(target: &Target, edit: &Edit<'_>) -> (String, Option<String>) {
    let workload = target.workload.as_str();
    if let Some(images) = edit.only_images() {
        let images = images.iter().map(String::as_str);
        return (quoted(["set", "image", workload].into_iter().chain(images)), None);
    }
    let patch = edit.patch(target.kind()).to_string();
    (quoted(["patch", workload, "-p"]), Some(patch))
}
