//! A cure as the fix of a finding: what to change, how that was tried, and what to type.

use super::{
    kubectl::{Kubectl, quoted},
    steps::{Step, edit_command, obstacle, steps},
};
use crate::model::{
    Finding, Mistake, SecretFlaw,
    cure::{
        Change, Cure, ImageOrigin, Manager, ManagerKind, Obstacle, Proposal, RestartReason,
        Rollout, Target,
    },
    text::shell_word,
};

/// More than this many pods are left to the script.
const NAMES_TYPED: usize = 4;

/// For a workload that is in a file, and so gets no commands.
pub fn in_manifest(finding: Finding, proposal: &Proposal) -> Finding {
    with_advice_kept(finding, proposal).fix(format!("{}.", what(proposal)))
}

pub fn in_cluster(finding: Finding, cure: &Cure, kubectl: &Kubectl) -> Finding {
    let steps = steps(&[cure]);
    let finding = with_advice_kept(finding, &cure.proposal);
    let what = what(&cure.proposal);
    let lines = typed(&steps, &cure.target, kubectl);
    let only_waits = cure.proposal.restart_reason().is_some_and(|reason| !reason.needs_new_pods());
    let finding = if lines.is_empty() && only_waits {
        finding
    } else if lines.is_empty() {
        finding.fix(format!("{what}."))
    } else {
        finding.fix(format!("{what}:")).lines(lines)
    };
    notes(cure, &steps).into_iter().fold(finding, Finding::fix)
}

/// For a pull that passes now. `finding` has kubelet's cause.
pub fn already_fixed(finding: &Finding, cure: &Cure, kubectl: &Kubectl) -> Finding {
    let change = match cure.proposal.restart_reason() {
        Some(RestartReason::SecretChanged(name)) => format!(
            "The secret {}/{name} was written after kubelet's last try, and the image pulls with \
             it.",
            cure.target.namespace
        ),
        Some(RestartReason::NodeChanged(file)) => format!(
            "{file} was written on the node after kubelet's last try, and the image pulls now."
        ),
        _ => "Kubelet's last try found no such image, and the node finds it now.".into(),
    };
    let fixed = Finding { did_not_recur: true, ..Finding::new(finding.cause, change) };
    in_cluster(fixed, cure, kubectl)
}

/// For a mistake in a workload that has no cure.
pub fn with_manager(finding: Finding, manager: &Manager) -> Finding {
    finding.fix(format!("{manager} manages the workload, so make any change to it there."))
}

/// The finding's own advice stays where the cure may be only a stopgap.
fn with_advice_kept(finding: Finding, proposal: &Proposal) -> Finding {
    let mistake = finding.mistake.as_deref();
    let has_expired =
        matches!(mistake, Some(Mistake::PullSecret { flaw: SecretFlaw::Expired { .. }, .. }));
    let has_moved = matches!(mistake, Some(Mistake::NameMoved { .. }));
    let keeps = |change: &Change| match change {
        Change::SetImage { origin, .. } => has_moved || *origin != ImageOrigin::SameRelease,
        Change::NewCredentials { .. } => has_expired,
        Change::Restart { reason } => *reason == RestartReason::DidNotRecur,
        _ => false,
    };
    let fix = if proposal.changes.iter().any(keeps) { finding.fix } else { String::new() };
    Finding { fix, script: None, rehearsed: proposal.tried, ..finding }
}

/// Sentences, the last with no full stop.
pub(super) fn what(proposal: &Proposal) -> String {
    let changes = proposal.changes.iter().enumerate();
    let sentences = changes.map(|(at, change)| sentence(change, proposal.tried, at == 0));
    sentences.collect::<Vec<_>>().join(". ")
}

fn sentence(change: &Change, tried: bool, is_first: bool) -> String {
    let pulls = if tried {
        "pulls this image (tried from here)"
    } else {
        "is for this registry, but was not seen to pull the image"
    };
    match change {
        Change::AddSecret { name } if is_first => {
            format!("Secret {name} {pulls}. Add it to imagePullSecrets")
        }
        Change::AddSecret { .. } => "Add that to imagePullSecrets".into(),
        Change::RemoveSecret { name } if is_first => {
            format!(
                "The image pulls without secret {name} (tried from here). Take it out of \
                imagePullSecrets"
            )
        }
        Change::RemoveSecret { name } => format!("Take {name} out of that list"),
        Change::CopySecret { from, to, .. } => {
            format!("The login in secret {from} {pulls}. Copy it into a pull secret named {to}")
        }
        Change::NewCredentials { secret, replaces: Some(_), .. } => {
            format!("Write a current login into secret {secret}")
        }
        Change::NewCredentials { secret, registry, .. } => {
            format!(
                "If the image's name is right, create secret {secret} with a login for {registry}"
            )
        }
        Change::SetImage { image, origin: ImageOrigin::SameRelease } if is_first && tried => {
            format!("Use {image}, which the registry has")
        }
        Change::SetImage { image, origin: ImageOrigin::SameRelease } if is_first => {
            format!("Use {image}")
        }
        Change::SetImage { image, origin: ImageOrigin::SameRelease } => {
            format!("The tag is misspelt too, so use {image}")
        }
        Change::SetImage { image, origin: ImageOrigin::Revision { number, is_running } } => {
            let state = if *is_running { "which still runs" } else { "the one before this" };
            let trial = if tried { "tried from here" } else { "not tried" };
            format!("To go back to revision {number}, {state}, use {image} ({trial})")
        }
        Change::PullIfNotPresent { is_on_node: true } => {
            "The node has the image. Set imagePullPolicy: IfNotPresent, so that it is used".into()
        }
        Change::PullIfNotPresent { is_on_node: false } => {
            "The registry has the image (tried from here). Set imagePullPolicy: IfNotPresent".into()
        }
        Change::Restart { reason } => restart(reason, tried, pulls),
        Change::AwaitRollout => {
            "This pod is of an earlier revision, and goes when the newest one runs".into()
        }
        Change::Unknown => "A newer release of pullprobe has a fix".into(),
    }
}

fn restart(reason: &RestartReason, tried: bool, pulls: &str) -> String {
    match reason {
        RestartReason::ServiceAccount => format!("That secret {pulls}. Replace the pod"),
        RestartReason::Template => {
            let state = if tried { "has been fixed" } else { "has changed" };
            format!("The workload {state} since, but a stuck pod is not replaced. Replace it")
        }
        RestartReason::SecretChanged(name) if !tried => format!(
            "Secret {name} was written after that, and could not be tried from here. Have kubelet \
             try it"
        ),
        _ => "Skip kubelet's back-off".into(),
    }
}

/// What needs a secret's content, or many names, is left to the script.
fn typed(steps: &[Step<'_>], target: &Target, kubectl: &Kubectl) -> Vec<String> {
    let start = kubectl.in_namespace(&target.namespace);
    let script = kubectl.script_command(&["-n", &target.namespace, &target.workload]) + " | sh";
    let mut lines = Vec::new();
    for step in steps {
        match step {
            Step::WriteLogin { .. } => {
                return vec![
                    "export REGISTRY_USERNAME=USER REGISTRY_PASSWORD=PASSWORD".into(),
                    script,
                ];
            }
            Step::CopySecret { .. } | Step::Recreate { .. } => return vec![script],
            Step::Delete { objects, .. } if objects.len() > NAMES_TYPED => return vec![script],
            Step::Edit(edit) => match edit_command(target, edit) {
                (command, Some(patch)) => {
                    let patch = shell_word(&patch);
                    lines.extend([format!("{start} {command} \\"), format!("  {patch}")]);
                }
                (command, None) => lines.push(format!("{start} {command}")),
            },
            // A person is slower than a controller.
            Step::AwaitController => {}
            Step::Delete { kind, objects } => {
                let names = quoted(objects.iter().map(|object| &object.name));
                lines.push(format!("{start} delete {kind} {names}"));
            }
        }
    }
    lines
}

/// What the steps leave to a person or to time, and who would undo them.
pub(super) fn notes(cure: &Cure, steps: &[Step<'_>]) -> Vec<String> {
    let target = &cure.target;
    let obstacle = obstacle(cure);
    let rest = match (obstacle, &target.rollout, steps.last()) {
        (Some(obstacle), ..) => Some(by_hand(obstacle, target)),
        (None, _, Some(Step::Recreate { .. })) => Some(format!(
            "That creates the {} again, of which nothing has run.",
            if target.kind() == "pod" { "pod" } else { "Job" }
        )),
        (None, Rollout::DeleteJobs { .. }, Some(Step::Edit(_) | Step::Delete { .. })) => {
            Some("The CronJob pulls again at its next run.".into())
        }
        (None, _, Some(Step::Edit(_) | Step::Delete { .. })) => None,
        _ if target.pods.is_empty() || cure.proposal.changes.contains(&Change::AwaitRollout) => {
            None
        }
        _ => Some("This pod is best not deleted. Kubelet tries again within five minutes.".into()),
    };
    let manager = target.managed_by.as_ref().filter(|_| cure.proposal.edits_spec());
    let manager = manager.filter(|_| obstacle != Some(Obstacle::Operator));
    let of_workload = manager.map(|manager| undone(manager, "the workload"));
    let of_secret = cure.proposal.changes.iter().find_map(|change| match change {
        Change::NewCredentials { managed_by, .. } => {
            Some(undone(managed_by.as_ref()?, "the secret"))
        }
        _ => None,
    });
    let is_left = target.obstacle == Some(Obstacle::Operator)
        && matches!(cure.proposal.changes[..], [Change::CopySecret { .. }]);
    let unpatched = target.managed_by.as_ref().filter(|_| is_left);
    let unpatched =
        unpatched.map(|owner| format!("{owner} owns the workload, so that is not patched."));
    [rest, of_workload.or(unpatched), of_secret].into_iter().flatten().collect()
}

fn undone(manager: &Manager, object: &str) -> String {
    let (event, source) = match manager.kind {
        ManagerKind::HelmRelease | ManagerKind::HelmChart => ("upgrade", "in its values"),
        ManagerKind::ArgoCd | ManagerKind::FluxHelmRelease | ManagerKind::FluxKustomization => {
            ("sync", "in its source")
        }
        ManagerKind::Operator => ("sync", "there"),
    };
    format!("{manager} manages {object}. Make the change {source}, or its next {event} undoes it.")
}

fn by_hand(obstacle: Obstacle, target: &Target) -> String {
    let manager = target.managed_by.as_ref().map(ToString::to_string).unwrap_or_default();
    match obstacle {
        Obstacle::Operator => {
            return format!("Do that in {manager}, whose operator would undo a patch at once.");
        }
        Obstacle::StaticPod => "This is a static pod: do that in its manifest on the node.",
        Obstacle::Hook => "This is a hook: do that in its source, and run the release again.",
        Obstacle::Finished => "The Job has ended, so it must then be created again.",
        Obstacle::HasRun => {
            "Its spec cannot change, and part of it has run: do that in its manifest, and create \
             it again when that is safe."
        }
        Obstacle::Paused => "The Deployment is paused: do that, and then resume its rollout.",
        Obstacle::Admission => {
            "The template does not have this name, so an admission webhook has set it: do that in \
             the webhook's settings."
        }
        Obstacle::Unread => "The workload is deleted or could not be read, so deploy it again.",
    }
    .into()
}
