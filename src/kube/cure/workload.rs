//! A workload's template, who manages it, and how it gets new pods.

use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
        core::v1::{Pod, ServiceAccount},
    },
};
use kube::{Api, Client, Resource, api::ObjectMeta};
use serde::de::DeserializeOwned;

use super::{
    jobs,
    revisions::{self, controller, template},
};
use crate::{
    kube::{
        client::with_timeout,
        pod::MIRROR_ANNOTATION,
        secrets,
        workload::{Kind, Workload},
    },
    model::cure::{
        Completion, LiveWorkload, Manager, ManagerKind, Obstacle, Rollout, is_object_name,
    },
};

const HOOK_ANNOTATIONS: [&str; 2] = ["helm.sh/hook", "argocd.argoproj.io/hook"];

/// `workload` is such as `deployment/web`. None if it is deleted, or may not be read.
pub async fn live_workload(
    client: &Client,
    namespace: &str,
    workload: &str,
) -> Option<LiveWorkload> {
    let Workload { kind, name } = workload.parse().ok()?;
    let (metadata, mut live) = match kind {
        Kind::Pod => bare_pod(get(client, namespace, &name).await?),
        Kind::Deployment => deployment(client, get(client, namespace, &name).await?).await?,
        Kind::ReplicaSet => replica_set(get(client, namespace, &name).await?)?,
        Kind::StatefulSet => stateful_set(client, get(client, namespace, &name).await?).await?,
        Kind::DaemonSet => daemon_set(client, get(client, namespace, &name).await?).await?,
        Kind::Job => jobs::job(client, get(client, namespace, &name).await?).await?,
        Kind::CronJob => jobs::cron_job(client, get(client, namespace, &name).await?).await?,
    };
    live.manager = manager(&metadata);
    if let Some(obstacle) = owners_obstacle(&metadata, kind) {
        live.obstacle = Some(obstacle);
        if matches!(live.rollout, Rollout::Recreate { .. }) {
            live.rollout = Rollout::Wait;
        }
    }
    let account: Option<ServiceAccount> = get(client, namespace, &live.template.account).await;
    let listed = account.and_then(|account| account.image_pull_secrets).unwrap_or_default();
    live.account_secrets = secrets::listed(&listed).collect();
    Some(live)
}

async fn get<K>(client: &Client, namespace: &str, name: &str) -> Option<K>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    K: Clone + DeserializeOwned + std::fmt::Debug,
{
    if !is_object_name(name) {
        return None;
    }
    with_timeout(Api::<K>::namespaced(client.clone(), namespace).get(name)).await.ok()
}

/// A Job that was made by hand from a CronJob has that as its owner, and so has a static pod its
/// node. Neither is an operator.
pub(super) fn manager(object: &ObjectMeta) -> Option<Manager> {
    let owner = controller(object).filter(|owner| !["CronJob", "Node"].contains(&&*owner.kind));
    if let Some(owner) = owner {
        let name = format!("{}/{}", owner.kind, owner.name);
        return Some(Manager::new(ManagerKind::Operator, &name));
    }
    let labels = object.labels.clone().unwrap_or_default();
    Manager::of(&labels, &object.annotations.clone().unwrap_or_default())
}

fn owners_obstacle(object: &ObjectMeta, kind: Kind) -> Option<Obstacle> {
    let has = |key: &str| object.annotations.as_ref().is_some_and(|all| all.contains_key(key));
    if has(MIRROR_ANNOTATION) {
        Some(Obstacle::StaticPod)
    } else if manager(object).is_some_and(|manager| manager.kind == ManagerKind::Operator) {
        Some(Obstacle::Operator)
    } else {
        let is_hook =
            matches!(kind, Kind::Pod | Kind::Job) && HOOK_ANNOTATIONS.into_iter().any(has);
        is_hook.then_some(Obstacle::Hook)
    }
}

fn bare_pod(pod: Pod) -> (ObjectMeta, LiveWorkload) {
    let mut live = LiveWorkload { template: template(pod.spec.as_ref()), ..Default::default() };
    if jobs::has_not_run(&pod) {
        live.rollout = Rollout::Recreate { uid: pod.metadata.uid.clone().unwrap_or_default() };
    } else {
        live.obstacle = Some(Obstacle::HasRun);
    }
    (pod.metadata, live)
}

async fn deployment(client: &Client, object: Deployment) -> Option<(ObjectMeta, LiveWorkload)> {
    let spec = object.spec?;
    let conditions = object.status.and_then(|status| status.conditions).unwrap_or_default();
    // The reason stays when pods fail later, and changes with the next rollout.
    let progress = conditions.iter().find(|condition| condition.type_ == "Progressing");
    let completion = match progress.and_then(|condition| condition.reason.as_deref()) {
        Some("NewReplicaSetAvailable") => Completion::Completed,
        Some(
            "NewReplicaSetCreated"
            | "FoundNewReplicaSet"
            | "ReplicaSetUpdated"
            | "ProgressDeadlineExceeded",
        ) => Completion::NeverCompleted { last: None },
        _ => Completion::Unknown,
    };
    let live = LiveWorkload {
        template: template(spec.template.spec.as_ref()),
        rollout: Rollout::Automatic,
        obstacle: (spec.paused == Some(true)).then_some(Obstacle::Paused),
        revisions: revisions::of_deployment(client, &object.metadata, &spec.selector).await,
        completion,
        ..Default::default()
    };
    Some((object.metadata, live))
}

fn replica_set(object: ReplicaSet) -> Option<(ObjectMeta, LiveWorkload)> {
    let template = template(object.spec?.template?.spec.as_ref());
    let live = LiveWorkload { template, rollout: Rollout::DeletePods, ..Default::default() };
    Some((object.metadata, live))
}

/// Whatever its strategy, it may wait for a stuck pod to be ready before it replaces any.
async fn stateful_set(client: &Client, object: StatefulSet) -> Option<(ObjectMeta, LiveWorkload)> {
    let spec = object.spec?;
    let status = object.status.unwrap_or_default();
    let strategy = spec.update_strategy.and_then(|strategy| strategy.type_);
    let completion = if status.current_revision == status.update_revision {
        Completion::Completed
    } else if strategy.as_deref() == Some("OnDelete") {
        Completion::Unknown
    } else {
        Completion::NeverCompleted { last: status.current_revision }
    };
    let live = LiveWorkload {
        template: template(spec.template.spec.as_ref()),
        rollout: Rollout::DeletePods,
        revisions: revisions::of_set(client, &object.metadata, &spec.selector).await,
        completion,
        ..Default::default()
    };
    Some((object.metadata, live))
}

async fn daemon_set(client: &Client, object: DaemonSet) -> Option<(ObjectMeta, LiveWorkload)> {
    let spec = object.spec?;
    let strategy = spec.update_strategy.and_then(|strategy| strategy.type_);
    let is_manual = strategy.as_deref() == Some("OnDelete");
    let live = LiveWorkload {
        template: template(spec.template.spec.as_ref()),
        rollout: if is_manual { Rollout::DeletePods } else { Rollout::Automatic },
        revisions: revisions::of_set(client, &object.metadata, &spec.selector).await,
        ..Default::default()
    };
    Some((object.metadata, live))
}
