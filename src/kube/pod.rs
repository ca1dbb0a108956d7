//! A pod of the API, turned into the plain types of `model`.

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};

use super::{
    client::with_timeout,
    error::{ApiError, quote},
    failed_starts::with_waiting_images,
    secrets, status,
    waiting::images,
};
use crate::model::{PodDetails, PodIdentity};

/// On the API server's copy of a static pod, this holds the uid that kubelet knows the pod by.
pub const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
const MAX_UID: usize = 64;

/// Fetches a pod with its pull secrets and its warning Events.
pub async fn fetch(client: &Client, namespace: &str, name: &str) -> Result<PodDetails, ApiError> {
    let pod = with_timeout(Api::<Pod>::namespaced(client.clone(), namespace).get(name)).await?;
    let identity = identity(&pod);
    let (secrets, warnings) =
        tokio::join!(secrets::fetch(client, &identity), status::warnings(client, &identity));
    Ok(PodDetails {
        name: quote(&format!("{namespace}/{name}")),
        node: pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).map(quote),
        node_address: pod.status.as_ref().and_then(|it| it.host_ip.as_deref()?.parse().ok()),
        images: images(&pod),
        waiting_images: with_waiting_images(&pod),
        secrets,
        status: status::read(&pod, &warnings),
    })
}

pub fn identity(pod: &Pod) -> PodIdentity {
    let metadata = &pod.metadata;
    let uid = metadata.uid.clone().unwrap_or_default();
    let mirrored = metadata.annotations.as_ref().and_then(|all| all.get(MIRROR_ANNOTATION));
    PodIdentity {
        namespace: metadata.namespace.clone().unwrap_or_else(|| "default".into()),
        name: metadata.name.clone().unwrap_or_default(),
        event_uid: mirrored.filter(|it| it.len() <= MAX_UID).unwrap_or(&uid).clone(),
        uid,
        secret_names: secrets::names(pod).collect(),
    }
}
