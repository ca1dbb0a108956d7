//! Whether the user may start a short-lived pod in a namespace, and remove it again.

use futures_util::future::join_all;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::{Api, Client, api::PostParams};

use crate::kube::client::with_timeout;

/// An exec over WebSocket takes `get` on `pods/exec` as well. Without that, kubectl makes it.
const NEEDED: [(&str, &str); 6] = [
    ("create", "pods"),
    ("create", "pods/exec"),
    ("create", "configmaps"),
    ("get", "pods"),
    ("delete", "pods"),
    ("delete", "configmaps"),
];

/// The first permission that is missing. One that cannot be asked about counts as given.
pub async fn missing(client: &Client, namespace: &str) -> Option<String> {
    let api = Api::<SelfSubjectAccessReview>::all(client.clone());
    let ask = async |(verb, path): (&str, &str)| {
        let mut parts = path.split('/').map(String::from);
        let attributes = ResourceAttributes {
            namespace: Some(namespace.into()),
            verb: Some(verb.into()),
            resource: parts.next(),
            subresource: parts.next(),
            ..ResourceAttributes::default()
        };
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            ..Default::default()
        };
        let review = SelfSubjectAccessReview { spec, ..Default::default() };
        let status = with_timeout(api.create(&PostParams::default(), &review)).await.ok()?.status?;
        (!status.allowed).then(|| format!("{verb} {path} in namespace {namespace}"))
    };
    join_all(NEEDED.map(ask)).await.into_iter().flatten().next()
}
