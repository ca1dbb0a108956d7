//! A workload that has no pod: the node and the secrets to probe with, and whether its fault is
//! over.

use std::{cmp::Reverse, collections::BTreeSet};

use crate::{
    classify,
    fleet::audit::fits,
    model::{
        Cause, FetchedSecret, ImageResult, KubeletError, SecretContent, SecretState, Stage,
        StandInSecrets, Status, TroubledPod, Verdict, Wait, inventory::ClusterNode,
    },
};

/// A pod that is gone keeps its node while that is ready. Otherwise a node is taken that the pod
/// could be given, since its secrets go there. Those in `preferred` cost least.
pub fn choose_nodes(pods: &mut [TroubledPod], nodes: &[ClusterNode], preferred: &BTreeSet<String>) {
    let is_usable = |node: &&ClusterNode| node.is_ready && node.platform.starts_with("linux/");
    let usable: Vec<_> = nodes.iter().filter(is_usable).collect();
    for pod in pods {
        let Some(stand_in) = &pod.stand_in else { continue };
        if usable.iter().any(|node| pod.node.as_ref() == Some(&node.name)) {
            continue;
        }
        let fitting = usable.iter().filter(|node| fits(&stand_in.placement, node));
        let best =
            fitting.min_by_key(|node| (!preferred.contains(&node.name), Reverse(node.created)));
        pod.node = best.map(|node| node.name.clone());
    }
}

/// The secrets to probe with for a deleted Job, by what kubelet's error shows of its own.
/// `of_namespace` are all the pull secrets there.
pub fn guess_secrets(pod: &mut TroubledPod, of_namespace: &[FetchedSecret]) -> Vec<FetchedSecret> {
    let causes = pod.pulls.iter().map(|pull| match &pull.wait {
        Wait::Failed(text) => classify::kubelet_error(text.as_ref()).cause(),
        _ => None,
    });
    let causes: Vec<_> = causes.collect();
    let all_are =
        |known: &[Cause]| causes.iter().all(|cause| cause.is_some_and(|own| known.contains(&own)));
    let images: Vec<_> = pod.pulls.iter().filter_map(|pull| pull.image.parse().ok()).collect();
    let has_login = |secret: &&FetchedSecret| match secret.parse().state {
        SecretState::Usable(keyring) => {
            images.iter().any(|image| !keyring.lookup(image).is_empty())
        }
        _ => false,
    };
    let borrowed: Vec<_> = of_namespace.iter().filter(has_login).cloned().collect();
    let (kind, secrets) = if all_are(&[Cause::NoCredentials, Cause::InsufficientScope]) {
        // It had no login for the image.
        (StandInSecrets::Own, Vec::new())
    } else if all_are(&[Cause::ManifestNotFound]) && !borrowed.is_empty() {
        // Its login worked, and any other that works gets the same answer.
        (StandInSecrets::Borrowed, borrowed)
    } else {
        let content = SecretContent::Unread("its spec was deleted with it".into());
        let namespace = pod.identity.namespace.clone();
        (
            StandInSecrets::Unknown,
            vec![FetchedSecret { namespace, name: "(if any)".into(), content }],
        )
    };
    if kind == StandInSecrets::Borrowed {
        pod.identity.secret_names = secrets.iter().map(|secret| secret.name.clone()).collect();
    }
    if let Some(stand_in) = &mut pod.stand_in {
        stand_in.secrets = kind;
    }
    secrets
}

/// For a pod that is gone. Kubelet will not try again, so its old error cannot outweigh a probe
/// that meets no fault and gets past the stage at which it failed.
pub(super) fn is_over(result: &ImageResult, error: &KubeletError) -> bool {
    let proof = match error.stage() {
        // A login is proved by what it then gets.
        Some(Stage::Auth) => Stage::Manifest,
        // The host of the layers may be another.
        Some(stage) if stage < Stage::Auth => Stage::Layers,
        other => other.unwrap_or(Stage::Layers),
    };
    let is_past = result.stages.iter().any(|own| (own.stage, own.status) == (proof, Status::Pass));
    result.verdict == Verdict::Pass || (result.verdict == Verdict::Incomplete && is_past)
}
