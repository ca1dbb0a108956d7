//! Choosing the node for a workload that has no pod.

use std::{cmp::Reverse, collections::BTreeSet};

use crate::{
    fleet::audit::fits,
    model::{TroubledPod, inventory::ClusterNode},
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
