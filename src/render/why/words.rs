//! How the table, the blocks and the script name workloads and their state.

use crate::{
    fleet::{
        group_by,
        why::{Entry, WhyReport},
    },
    model::{PodPresence, Verdict},
};

/// How workloads are named: with their namespace only in an answer for the whole cluster.
#[derive(Clone, Copy)]
pub struct Names {
    has_namespace: bool,
}

impl Names {
    pub fn of(report: &WhyReport) -> Self {
        Self { has_namespace: report.namespace.is_none() }
    }

    /// As short as kubectl takes it.
    pub fn workload(self, entry: &Entry<'_>) -> String {
        let (namespace, name) = entry.pod.workload.split_once('/').unwrap_or_default();
        let short = [("deployment/", "deploy/"), ("statefulset/", "sts/"), ("daemonset/", "ds/")];
        let shortened = short
            .iter()
            .find_map(|(long, short)| Some(format!("{short}{}", name.strip_prefix(long)?)));
        let name = shortened.unwrap_or_else(|| name.into());
        if self.has_namespace { format!("{namespace}/{name}") } else { name }
    }

    pub fn workloads(self, block: &[Entry<'_>]) -> Vec<String> {
        by_workload(block).iter().map(|entries| self.workload(&entries[0])).collect()
    }
}

pub fn by_workload<'a>(entries: &[Entry<'a>]) -> Vec<Vec<Entry<'a>>> {
    group_by(entries.iter().copied(), |&Entry { pod, .. }| &pod.workload)
}

/// A template, or a pod that is gone, is not counted.
pub fn pod_count(entries: &[Entry<'_>]) -> usize {
    let pods = entries.iter().map(|entry| entry.pod);
    group_by(pods.filter(|pod| pod.presence == PodPresence::Exists), |&pod| &pod.name).len()
}

/// What their common verdict says of these entries.
pub fn state(entries: &[Entry<'_>]) -> &'static str {
    let has_pulled = |entry: &Entry<'_>| entry.result.cannot_start();
    match entries[0].result.verdict {
        Verdict::Fail if entries.iter().all(has_pulled) => "cannot start",
        Verdict::Fail if entries.iter().any(has_pulled) => "cannot pull or start",
        Verdict::Fail => "cannot pull",
        Verdict::Incomplete => "could not be fully checked",
        Verdict::Pass => "can pull now",
    }
}
