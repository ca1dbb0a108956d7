//! Removing the objects that a killed client has left.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::{
    Client, ResourceExt,
    api::{ListParams, ObjectMeta},
};

use super::{
    owner,
    remove::{Probe, apis, remove},
};
use crate::kube::list;

/// A client makes its pod at once after its ConfigMap.
const WITHOUT_A_POD: SignedDuration = SignedDuration::from_mins(2);

/// It leaves alone what another run may be using, and does nothing where it may not list.
pub async fn sweep(client: &Client, namespace: &str) {
    let ((pods, config_maps), ours) =
        (apis(client, namespace), ListParams::default().labels(&owner::selector()));
    let metadata = |it: ConfigMap| Some(it.metadata);
    // A pod's ConfigMap has its name, so it goes with it even where none may be listed.
    let config_maps = list::all(&config_maps, ours.clone(), metadata).await.unwrap_or_default();
    let Ok(pods) = list::all(&pods, ours, Some).await else { return };
    let now = Timestamp::now();
    let age =
        |it: &ObjectMeta| it.creation_timestamp.as_ref().map(|made| now.duration_since(made.0));
    let has_ended = |pod: &&Pod| {
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        let life = pod.spec.as_ref().and_then(|spec| spec.active_deadline_seconds);
        // A node that is down ends no pod.
        let is_overdue =
            life.is_some_and(|it| age(&pod.metadata) > Some(SignedDuration::from_secs(it)));
        matches!(phase, Some("Succeeded" | "Failed"))
            || is_overdue
            || owner::has_lost_its_client(&pod.metadata)
    };
    let is_orphan = |it: &&ObjectMeta| {
        !pods.iter().any(|pod| pod.metadata.name == it.name)
            && (age(it) > Some(WITHOUT_A_POD) || owner::has_lost_its_client(it))
    };
    let orphans = config_maps.iter().filter(is_orphan).filter_map(|it| it.name.clone());
    let left: BTreeSet<_> =
        pods.iter().filter(has_ended).map(ResourceExt::name_any).chain(orphans).collect();
    join_all(left.iter().map(|name| remove(client, namespace, name, Probe::HasEnded))).await;
}
