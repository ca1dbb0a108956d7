//! The pod that admission would make of a workload's template, by a server-side dry run.
//!
//! A webhook may replace an image's name, or add a container or a pull secret. The API server adds
//! the service account's secrets and the RuntimeClass's rules of scheduling.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use k8s_openapi::api::{
    authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
    core::v1::Pod,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PostParams},
    core::Request,
};
use serde::Serialize;
use tokio::time::Instant;

use super::{
    client::with_timeout,
    error::{ApiError, quote},
};
use crate::model::Quoted;

/// Each dry run calls the cluster's webhooks, which real pods are waiting for too.
const CALLS_AT_ONCE: usize = 4;
/// No dry run starts after this long, since a dead webhook makes each one wait.
const TIME_LIMIT: Duration = Duration::from_mins(1);

/// For each pod, what it would become, or why that is not known. Nothing is stored.
pub async fn dry_run<P: Resource + Serialize>(
    client: &Client,
    pods: &[&P],
) -> Vec<Result<Pod, Quoted>> {
    let deadline = Instant::now() + TIME_LIMIT;
    let namespaces: BTreeSet<_> = pods.iter().filter_map(|pod| pod.namespace()).collect();
    let reviews = stream::iter(namespaces).map(async |namespace| {
        let is_denied = Instant::now() < deadline && is_denied(client, &namespace).await;
        (namespace, is_denied)
    });
    let denied: HashMap<_, _> = reviews.buffer_unordered(CALLS_AT_ONCE).collect().await;
    let params = PostParams { dry_run: true, ..PostParams::default() };
    let admit = async |pod: &P| {
        let namespace = pod.namespace().unwrap_or_default();
        if denied.get(&namespace) == Some(&true) {
            return Err(quote("a dry run needs the permission to create pods in its namespace"));
        }
        if Instant::now() >= deadline {
            return Err(quote("the time for dry runs ran out; audit fewer namespaces at once"));
        }
        let admitted = with_timeout(create(client, &namespace, &params, pod)).await;
        let admitted = admitted.map_err(|error| quote(&format!("its dry run failed: {error}")))?;
        Ok(Pod { spec: admitted.spec, ..Pod::default() })
    };
    stream::iter(pods).map(|pod| admit(pod)).buffered(CALLS_AT_ONCE).collect().await
}

/// Sends the pod as it stands, with fields that the library's types may lack.
async fn create(
    client: &Client,
    namespace: &str,
    params: &PostParams,
    pod: &impl Serialize,
) -> kube::Result<Pod> {
    let body = serde_json::to_vec(pod).map_err(kube::Error::SerdeError)?;
    let request = Request::new(Pod::url_path(&(), Some(namespace))).create(params, body);
    client.request(request.map_err(kube::Error::BuildRequest)?).await
}

/// One question spares the cluster's audit log a refusal for each workload.
async fn is_denied(client: &Client, namespace: &str) -> bool {
    let attributes = ResourceAttributes {
        namespace: Some(namespace.into()),
        verb: Some("create".into()),
        resource: Some("pods".into()),
        ..ResourceAttributes::default()
    };
    let spec =
        SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
    let review = SelfSubjectAccessReview { spec, ..Default::default() };
    let answer =
        with_timeout(Api::all(client.clone()).create(&PostParams::default(), &review)).await;
    answer.is_ok_and(|review| review.status.is_some_and(|status| !status.allowed))
}

/// Whether the cluster has a mutating webhook or policy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mutators {
    Absent,
    Present,
    /// They cannot be listed.
    Unknown,
}

pub async fn mutators(client: &Client) -> Mutators {
    let kinds = [
        ("v1", "MutatingWebhookConfiguration"),
        ("v1", "MutatingAdmissionPolicyBinding"),
        ("v1beta1", "MutatingAdmissionPolicyBinding"),
        ("v1alpha1", "MutatingAdmissionPolicyBinding"),
    ];
    for (version, kind) in kinds {
        let kind = GroupVersionKind::gvk("admissionregistration.k8s.io", version, kind);
        let api = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::from_gvk(&kind));
        match with_timeout(api.list(&ListParams::default().limit(1))).await {
            Ok(list) if list.items.is_empty() => {}
            // The cluster does not serve this version.
            Err(ApiError::NotFound(_)) => {}
            Ok(_) => return Mutators::Present,
            Err(_) => return Mutators::Unknown,
        }
    }
    Mutators::Absent
}
