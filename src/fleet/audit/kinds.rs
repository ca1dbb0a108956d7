//! Kinds of node. The API server shows a node's platform, runtime and pool. Only a look on the
//! node shows its registry settings.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde::{Deserialize, Serialize};

use super::placement::fits;
use crate::{
    fleet::problem::group_by,
    model::{
        KindKey, NodeFacts,
        inventory::{ClusterNode, Workload},
        text,
    },
};

/// Nodes are set up alike if they agree in these.
const POOL_LABELS: [&str; 8] = [
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "karpenter.sh/nodepool",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
    "node-role.kubernetes.io/control-plane",
    "kubernetes.io/os",
];
/// Where every node's settings differ, the audit must not become a probe of every node.
const MAX_KINDS_IN_A_POOL: usize = 5;

/// By node: its facts, or None if it gave none.
pub type Surveyed = BTreeMap<String, Option<NodeFacts>>;

/// Each has its best node to probe from first.
pub struct Pools(Vec<Vec<ClusterNode>>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeKind {
    /// The one that is probed.
    pub node: String,
    pub platform: String,
    pub runtime: String,
    /// How many it stands for, and how many of those had their settings read.
    pub nodes: usize,
    pub surveyed: usize,
    #[serde(skip)]
    pub members: Vec<ClusterNode>,
}

impl Pools {
    pub fn new(mut nodes: Vec<ClusterNode>, agents: &BTreeSet<String>) -> Self {
        nodes.retain(|node| node.platform.starts_with("linux/"));
        // The newest is the most like a fresh one.
        nodes.sort_by_key(|it| Reverse((it.is_ready, agents.contains(&it.name), it.created)));
        let mut pools = group_by(nodes, |node| {
            let pool = POOL_LABELS.map(|label| node.labels.get(label).cloned());
            (node.platform.clone(), node.runtime.clone(), node.os_image.clone(), pool)
        });
        // A node that is down or still joining may be alone in its pool.
        if pools.first().is_some_and(|pool| pool[0].is_ready) {
            pools.retain(|pool| pool[0].is_ready);
        }
        Self(pools)
    }

    /// Every node with an agent, and of the others up to `most` in each pool, from new to old.
    pub fn to_survey(&self, agents: &BTreeSet<String>, most: usize) -> BTreeSet<String> {
        let mut chosen = BTreeSet::new();
        for pool in &self.0 {
            let ready = pool.iter().filter(|node| node.is_ready).map(|node| node.name.clone());
            let (mut own, others): (Vec<_>, Vec<_>) = ready.partition(|name| agents.contains(name));
            let count = most.min(others.len());
            let spread = |at: usize| at * (others.len() - 1) / (count - 1).max(1);
            own.extend((0..count).map(|at| others[spread(at)].clone()));
            if own.len() > 1 {
                chosen.extend(own);
            }
        }
        chosen
    }

    /// The best node of each pool.
    pub fn firsts(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|pool| &pool[0].name)
    }

    /// A node that was not surveyed counts with the commonest kind of its pool. Also gives the
    /// nodes that are known to differ, and for which no probe is left.
    pub(super) fn into_kinds(self, surveyed: &Surveyed) -> (Vec<NodeKind>, Vec<String>) {
        let facts = |node: &ClusterNode| surveyed.get(&node.name)?.as_ref();
        let (mut kinds, mut left_out) = (Vec::new(), Vec::new());
        for pool in self.0 {
            let (known, mut rest): (Vec<_>, Vec<_>) =
                pool.into_iter().partition(|it| facts(it).is_some());
            let mut groups = group_by(known, |node| facts(node).map(|facts| kind_key(facts, node)));
            groups.sort_by_key(|group| Reverse(group.len()));
            let mut counts: Vec<_> = groups.iter().map(Vec::len).collect();
            let rare = groups.drain(MAX_KINDS_IN_A_POOL.min(groups.len())..);
            left_out.extend(rare.flatten().map(|node| node.name));
            // One that failed the survey would fail the probe too.
            rest.sort_by_key(|node| surveyed.contains_key(&node.name));
            if let Some(commonest) = groups.first_mut() {
                commonest.extend(rest);
            } else {
                (groups, counts) = (vec![rest], vec![0]);
            }
            kinds.extend(groups.into_iter().zip(counts).map(|(members, surveyed)| NodeKind {
                node: members[0].name.clone(),
                platform: text::printable(&members[0].platform, 100),
                runtime: text::printable(&members[0].runtime, 100),
                nodes: members.len(),
                surveyed,
                members,
            }));
        }
        (kinds, left_out)
    }
}

/// Splits kinds until no workload's secrets would go to a node that it may not run on.
pub(super) fn keep_secrets_apart(kinds: &mut Vec<NodeKind>, workloads: &[&Workload]) {
    let may_run = |workload: &Workload, node: &ClusterNode| {
        workload.nodes.contains(&node.name) || fits(&workload.bounds, node)
    };
    let mut at = 0;
    while let Some(kind) = kinds.get_mut(at) {
        let is_misled = |workload: &&&Workload| {
            kind.members.iter().position(|node| may_run(workload, node)).is_some_and(|it| it > 0)
        };
        let Some(workload) = workloads.iter().find(is_misled) else {
            at += 1;
            continue;
        };
        let members: Vec<_> = kind.members.extract_if(.., |node| may_run(workload, node)).collect();
        let surveyed = kind.surveyed.saturating_sub(kind.members.len());
        (kind.nodes, kind.surveyed) = (kind.members.len(), kind.surveyed - surveyed);
        let (platform, runtime) = (kind.platform.clone(), kind.runtime.clone());
        let (node, nodes) = (members[0].name.clone(), members.len());
        kinds.push(NodeKind { node, platform, runtime, nodes, surveyed, members });
    }
}

/// A cache such as Spegel is on each node's own address, which makes no other kind of it.
fn kind_key(facts: &NodeFacts, node: &ClusterNode) -> (KindKey, String) {
    let is_own = |name: &str| {
        let name = name.trim_matches(['[', ']']);
        name == node.name || node.addresses.iter().any(|address| address == name)
    };
    (facts.kind.clone().without_own(is_own), facts.puller.clone())
}
