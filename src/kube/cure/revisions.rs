//! The templates that a workload has had, and the pods of each.

use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::{ControllerRevision, ReplicaSet},
        core::v1::{Pod, PodSpec},
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, ObjectMeta},
    core::Selector,
};
use serde::de::DeserializeOwned;

use crate::{
    input,
    kube::{list, secrets},
    model::cure::{Revision, Template},
};

const NUMBER_ANNOTATION: &str = "deployment.kubernetes.io/revision";
const HASH_LABEL: &str = "controller-revision-hash";

pub fn template(spec: Option<&PodSpec>) -> Template {
    let mut images = Vec::new();
    for image in input::pod_images(serde_json::to_value(spec).unwrap_or_default()) {
        images.extend(image.users.into_iter().map(|user| (user, image.image.clone())));
    }
    let listed = spec.and_then(|spec| spec.image_pull_secrets.as_deref()).unwrap_or_default();
    let account = spec.and_then(|spec| spec.service_account_name.clone());
    Template {
        images,
        secrets: secrets::listed(listed).collect(),
        account: account.filter(|name| !name.is_empty()).unwrap_or_else(|| "default".into()),
    }
}

pub fn controller(object: &ObjectMeta) -> Option<&OwnerReference> {
    object.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

pub fn is_owned_by(object: &ObjectMeta, owner: &ObjectMeta) -> bool {
    controller(object).is_some_and(|controller| Some(&controller.uid) == owner.uid.as_ref())
}

/// The objects in `owner`'s namespace that `selector` chooses. None if they may not be listed.
pub async fn selected<K>(
    client: &Client,
    owner: &ObjectMeta,
    selector: &LabelSelector,
) -> Option<Vec<K>>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    K: Clone + DeserializeOwned + std::fmt::Debug,
{
    let api = Api::<K>::namespaced(client.clone(), owner.namespace.as_deref()?);
    let chosen = ListParams::default().labels_from(&Selector::try_from(selector.clone()).ok()?);
    let slim = |mut object: K| {
        object.meta_mut().managed_fields = None;
        Some(object)
    };
    list::all(&api, chosen, slim).await.ok()
}

pub async fn of_deployment(
    client: &Client,
    deployment: &ObjectMeta,
    selector: &LabelSelector,
) -> Vec<Revision> {
    let (sets, pods) = tokio::join!(
        selected::<ReplicaSet>(client, deployment, selector),
        selected::<Pod>(client, deployment, selector),
    );
    let (Some(sets), Some(pods)) = (sets, pods) else { return Vec::new() };
    let read = |set: &ReplicaSet| {
        let number = set.annotations().get(NUMBER_ANNOTATION)?.parse().ok()?;
        let spec = set.spec.as_ref()?.template.as_ref()?.spec.as_ref();
        let own = pods.iter().filter(|pod| is_owned_by(&pod.metadata, &set.metadata));
        Some(revision(set.name_any(), number, spec, own))
    };
    in_order(sets.iter().filter(|set| is_owned_by(&set.metadata, deployment)).filter_map(read))
}

/// Of a StatefulSet or a DaemonSet.
pub async fn of_set(client: &Client, set: &ObjectMeta, selector: &LabelSelector) -> Vec<Revision> {
    let (records, pods) = tokio::join!(
        selected::<ControllerRevision>(client, set, selector),
        selected::<Pod>(client, set, selector),
    );
    let (Some(records), Some(pods)) = (records, pods) else { return Vec::new() };
    let read = |record: &ControllerRevision| {
        let spec = record.data.as_ref()?.0.pointer("/spec/template/spec")?;
        let spec = serde_json::from_value(spec.clone()).ok()?;
        // A StatefulSet's pod has the record's name in that label, and a DaemonSet's its hash.
        let marks = [record.metadata.name.as_ref(), record.labels().get(HASH_LABEL)];
        let own = pods.iter().filter(|pod| {
            pod.labels().get(HASH_LABEL).is_some_and(|mark| marks.contains(&Some(mark)))
        });
        Some(revision(record.name_any(), record.revision, Some(&spec), own))
    };
    in_order(records.iter().filter(|record| is_owned_by(&record.metadata, set)).filter_map(read))
}

pub fn revision<'a>(
    name: String,
    number: i64,
    spec: Option<&PodSpec>,
    pods: impl Iterator<Item = &'a Pod> + Clone,
) -> Revision {
    Revision {
        name,
        number,
        template: template(spec),
        has_ready_pod: pods.clone().any(is_ready),
        pods: pods.map(ResourceExt::name_any).collect(),
    }
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn in_order(revisions: impl Iterator<Item = Revision>) -> Vec<Revision> {
    let mut revisions: Vec<_> = revisions.collect();
    revisions.sort_by_key(|revision| revision.number);
    revisions
}
