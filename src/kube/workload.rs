//! Workloads as kubectl names them, and which pods are theirs.

use std::{fmt, str::FromStr};

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
    batch::v1::{CronJob, Job},
    core::v1::Pod,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, ObjectMeta},
};

use super::{client::with_timeout, error::ApiError, list};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::VariantArray,
)]
#[strum(ascii_case_insensitive)]
pub enum Kind {
    #[strum(to_string = "pod", serialize = "pods", serialize = "po")]
    Pod,
    #[strum(to_string = "deployment", serialize = "deployments", serialize = "deploy")]
    Deployment,
    #[strum(to_string = "replicaset", serialize = "replicasets", serialize = "rs")]
    ReplicaSet,
    #[strum(to_string = "statefulset", serialize = "statefulsets", serialize = "sts")]
    StatefulSet,
    #[strum(to_string = "daemonset", serialize = "daemonsets", serialize = "ds")]
    DaemonSet,
    #[strum(to_string = "job", serialize = "jobs")]
    Job,
    #[strum(to_string = "cronjob", serialize = "cronjobs", serialize = "cj")]
    CronJob,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Workload {
    pub kind: Kind,
    pub name: String,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidWorkload {
    #[error("give a pod, deployment, replicaset, statefulset, daemonset, job or cronjob")]
    Kind,
    #[error("that is no name of a Kubernetes object")]
    Name,
    #[error("give either TYPE/NAME for each, or one TYPE and then only names")]
    Mixed,
}

impl FromStr for Workload {
    type Err = InvalidWorkload;

    /// A bare name is a pod's.
    fn from_str(text: &str) -> Result<Self, InvalidWorkload> {
        let (kind, name) = text.split_once('/').unwrap_or(("pod", text));
        // As in `deployment.apps/web`, which `kubectl get -o name` prints.
        let kind = kind.split('.').next().unwrap_or(kind).parse();
        let kind = kind.map_err(|_| InvalidWorkload::Kind)?;
        is_name(name).then(|| Self { kind, name: name.into() }).ok_or(InvalidWorkload::Name)
    }
}

/// As for kubectl: `deploy/a job/b`, or `deploy a b`. Otherwise a bare name is a
/// pod's. The error has the word that is wrong.
pub fn parse_all(words: &[String]) -> Result<Vec<Workload>, (String, InvalidWorkload)> {
    let is_kind = |word: &str| format!("{word}/a").parse::<Workload>().is_ok();
    let typed: Vec<_> = match words {
        [kind, names @ ..] if !names.is_empty() && !kind.contains('/') && is_kind(kind) => {
            if let Some(name) = names.iter().find(|name| name.contains('/')) {
                return Err((name.clone(), InvalidWorkload::Mixed));
            }
            names.iter().map(|name| format!("{kind}/{name}")).collect()
        }
        _ => words.into(),
    };
    let mut all = Vec::new();
    for word in typed {
        let workload = word.parse().map_err(|why| (word, why))?;
        if !all.contains(&workload) {
            all.push(workload);
        }
    }
    Ok(all)
}

/// Whether it can be part of a URL's path as it stands.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-.".contains(&b))
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

pub fn controller(object: &ObjectMeta) -> Option<Workload> {
    let owner = object.owner_references.iter().flatten().find(|it| it.controller == Some(true))?;
    Some(Workload { kind: owner.kind.parse().ok()?, name: owner.name.clone() })
}

/// The pod and its owners, the outermost last. Those beyond the first are known by the names that
/// their controllers give, so that it takes no right to read them.
pub fn owners(pod: &Pod) -> Vec<Workload> {
    let own = Workload { kind: Kind::Pod, name: pod.name_any() };
    let owner = controller(&pod.metadata);
    let outer = owner.as_ref().and_then(|owner| {
        if owner.kind != Kind::ReplicaSet {
            return owner.cron_job();
        }
        let (name, suffix) = owner.name.rsplit_once('-')?;
        let is_deployed = pod.labels().get("pod-template-hash")? == suffix;
        is_deployed.then(|| Workload { kind: Kind::Deployment, name: name.into() })
    });
    [own].into_iter().chain(owner).chain(outer).collect()
}

impl Workload {
    /// The CronJob that made this Job, by its name.
    pub fn cron_job(&self) -> Option<Self> {
        let (name, suffix) = self.name.rsplit_once('-').filter(|_| self.kind == Kind::Job)?;
        // The minute for which it was scheduled, since 1970.
        let is_scheduled = suffix.len() == 8 && suffix.parse::<u32>().is_ok();
        is_scheduled.then(|| Self { kind: Kind::CronJob, name: name.into() })
    }

    /// Itself, and for a CronJob also the Jobs that were made from it by hand, if they may be read.
    pub async fn with_jobs(&self, client: &Client, namespace: &str) -> Vec<Self> {
        let mut all = Vec::new();
        if self.kind == Kind::CronJob {
            let own = |job: Job| {
                let is_own = controller(&job.metadata).as_ref() == Some(self);
                is_own.then(|| Self { kind: Kind::Job, name: job.name_any() })
            };
            let api = Api::namespaced(client.clone(), namespace);
            all = list::all(&api, ListParams::default(), own).await.unwrap_or_default();
        }
        all.push(self.clone());
        all
    }

    pub async fn get(&self, client: &Client, namespace: &str) -> Result<DynamicObject, ApiError> {
        let resource = match self.kind {
            Kind::Pod => ApiResource::erase::<Pod>(&()),
            Kind::Deployment => ApiResource::erase::<Deployment>(&()),
            Kind::ReplicaSet => ApiResource::erase::<ReplicaSet>(&()),
            Kind::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
            Kind::DaemonSet => ApiResource::erase::<DaemonSet>(&()),
            Kind::Job => ApiResource::erase::<Job>(&()),
            Kind::CronJob => ApiResource::erase::<CronJob>(&()),
        };
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
        with_timeout(api.get(&self.name)).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::text;

    #[test]
    fn a_workload_is_named_as_for_kubectl() {
        for (typed, expected) in [
            ("web-0", Some("pod/web-0")),
            ("deploy/web", Some("deployment/web")),
            ("Deployment.apps/web", Some("deployment/web")),
            ("cj/nightly", Some("cronjob/nightly")),
            ("service/web", None),
            ("pod/../secrets", None),
            ("pod/", None),
        ] {
            let parsed = typed.parse().ok().map(|it: Workload| it.to_string());
            assert_eq!(parsed.as_deref(), expected);
        }
    }

    #[test]
    fn several_are_named_as_for_kubectl() {
        for (typed, expected) in [
            ("deploy/a cj/b deployment/a", Ok("deployment/a, cronjob/b")),
            ("deploy a b", Ok("deployment/a, deployment/b")),
            ("web-0 web-1 sts/db", Ok("pod/web-0, pod/web-1, statefulset/db")),
            ("job", Ok("pod/job")),
            ("deploy a job/b", Err("job/b")),
            ("deploy/a svc/b", Err("svc/b")),
        ] {
            let words: Vec<_> = typed.split(' ').map(String::from).collect();
            let parsed = parse_all(&words).map(text::list).map_err(|(word, _)| word);
            assert_eq!(parsed, expected.map(String::from).map_err(String::from));
        }
    }

    #[test]
    fn a_pods_outer_owners_are_known_by_their_names() {
        for (kind, name, expected) in [
            ("ReplicaSet", "web-a-5d8f", "pod/p, replicaset/web-a-5d8f, deployment/web-a"),
            ("ReplicaSet", "web-a", "pod/p, replicaset/web-a"),
            ("Job", "nightly-29975100", "pod/p, job/nightly-29975100, cronjob/nightly"),
            ("Job", "migrate-2", "pod/p, job/migrate-2"),
            ("Node", "node1", "pod/p"),
        ] {
            let owner = json!({"apiVersion": "", "uid": "", "kind": kind, "name": name, "controller": true});
            let labels = json!({"pod-template-hash": "5d8f"});
            let pod =
                json!({"metadata": {"name": "p", "labels": labels, "ownerReferences": [owner]}});
            assert_eq!(text::list(owners(&serde_json::from_value(pod).unwrap())), expected);
        }
    }
}
