//! Asking from where the command runs, in place of the nodes that cannot be asked.

use std::collections::{BTreeMap, HashMap};

use super::{
    judge::{Answer, Answers},
    placement::{ARCHITECTURE_LABELS, fits_platform, is_for_linux},
    plan::Plan,
};
use crate::model::{
    ImageResult, Platform, Quoted,
    inventory::{ClusterNode, Operator, Placement, Requirement, Workload},
    request::{Request, RequestedJob},
};

/// Those that Kubernetes is built for, the commonest first.
const ARCHITECTURES: [&str; 5] = ["amd64", "arm64", "ppc64le", "s390x", "arm"];

/// Stand-ins for nodes that cannot be listed, one for each platform. Of each workload's rules of
/// scheduling, only the platform is kept. Without `platforms`, it gets the commonest that it
/// allows.
pub fn assume_nodes(workloads: &mut [Workload], platforms: &[Platform]) -> Vec<ClusterNode> {
    let node = |platform: String, architecture: &str| ClusterNode {
        name: platform.clone(),
        labels: [("kubernetes.io/os", "linux"), ("beta.kubernetes.io/os", "linux")]
            .into_iter()
            .chain(ARCHITECTURE_LABELS.map(|label| (label, architecture)))
            .map(|(label, value)| (label.into(), value.into()))
            .collect(),
        platform,
        is_ready: true,
        ..ClusterNode::default()
    };
    let nodes: Vec<_> = if platforms.is_empty() {
        ARCHITECTURES.iter().map(|name| node(format!("linux/{name}"), name)).collect()
    } else {
        platforms.iter().map(|given| node(given.to_string(), &given.architecture)).collect()
    };
    let most = platforms.len().max(1);
    for workload in workloads.iter_mut().filter(|workload| is_for_linux(&workload.bounds)) {
        let fitting = nodes.iter().filter(|node| fits_platform(&workload.bounds, node));
        let values: Vec<_> = fitting.take(most).map(|node| node.name.clone()).collect();
        if !values.is_empty() {
            let required = vec![Requirement { label: None, operator: Operator::In, values }];
            workload.bounds = Placement { required, ..Placement::default() };
        }
        workload.placement = Some(workload.bounds.clone());
    }
    nodes
}

/// The jobs of the nodes that gave no answer. Here they differ only in their platform.
#[derive(Default)]
pub struct Fallback {
    /// By platform.
    pub requests: BTreeMap<String, Request>,
    nodes: Vec<Unseen>,
}

struct Unseen {
    node: String,
    platform: String,
    /// For each of its jobs, the index in its platform's request. Only a node has a sandbox image.
    jobs: Vec<Option<usize>>,
    why: Option<Quoted>,
}

impl Fallback {
    /// `unseen` has the reason for each node, or None if the user asked for this view.
    pub fn new(plan: &Plan, unseen: &BTreeMap<String, Option<Quoted>>) -> Self {
        let mut fallback = Self::default();
        let mut known = HashMap::new();
        for kind in &plan.kinds {
            let Some((own, why)) = plan.requests.get(&kind.node).zip(unseen.get(&kind.node)) else {
                continue;
            };
            let request = fallback.requests.entry(kind.platform.clone()).or_default();
            request.seconds = own.seconds;
            let mut add = |job: &RequestedJob| {
                let secrets = job.secrets.iter().map(|&at| request.add_secret(&own.secrets[at]));
                let secrets: Vec<_> = secrets.collect();
                let key = (&kind.platform, job.image.clone(), job.depth, secrets.clone());
                *known.entry(key).or_insert_with(|| {
                    request.jobs.push(RequestedJob { secrets, ..job.clone() });
                    request.jobs.len() - 1
                })
            };
            let jobs = own.jobs.iter().map(|job| (!job.is_sandbox_image).then(|| add(job)));
            fallback.nodes.push(Unseen {
                node: kind.node.clone(),
                platform: kind.platform.clone(),
                jobs: jobs.collect(),
                why: why.clone(),
            });
        }
        fallback
    }

    /// `results` are by platform.
    pub fn answers(self, results: &BTreeMap<String, Vec<ImageResult>>) -> Answers {
        let answer = |unseen: Unseen| {
            let result = |job: &Option<usize>| results.get(&unseen.platform)?.get((*job)?).cloned();
            let results = unseen.jobs.iter().map(result).collect();
            (unseen.node, Answer::FromCaller { results, why_unseen: unseen.why })
        };
        self.nodes.into_iter().map(answer).collect()
    }
}
