//! Fetching a pod's `imagePullSecrets`.

use std::collections::{HashMap, HashSet, hash_map::Entry};

use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::{LocalObjectReference, Pod, Secret};
use kube::{Api, Client, api::ListParams};

use super::client::with_timeout;
use crate::model::{
    FetchedSecret, KeyringFormat, PodIdentity, PodSecrets, SecretContent, inventory::Workload,
};

const MAX_SECRETS: usize = 32;
const READS_AT_ONCE: usize = 8;
const MAX_NAME: usize = 253;

/// The secrets' names, up to the first that is past the limit. The API server bounds neither their
/// number nor their length.
pub fn names(pod: &Pod) -> impl Iterator<Item = String> {
    listed(
        pod.spec.as_ref().and_then(|spec| spec.image_pull_secrets.as_deref()).unwrap_or_default(),
    )
}

pub fn listed(secrets: &[LocalObjectReference]) -> impl Iterator<Item = String> + use<'_> {
    let names = secrets.iter().map(|secret| &secret.name).filter(|name| !name.is_empty());
    names.take(MAX_SECRETS + 1).map(|name| name.chars().take(MAX_NAME + 1).collect())
}

pub async fn fetch(client: &Client, pod: &PodIdentity) -> PodSecrets {
    let fetched = SecretCache::default().of_pod(client, pod).await;
    PodSecrets(fetched.iter().map(FetchedSecret::parse).collect())
}

/// So that a secret which many pods name is read once. It is by namespace and name.
#[derive(Default)]
pub struct SecretCache(HashMap<(String, String), SecretContent>);

impl SecretCache {
    /// Takes this for the secret's content, without asking the cluster.
    pub fn assume(&mut self, namespace: &str, name: &str, content: &SecretContent) {
        self.0.entry((namespace.into(), name.into())).or_insert_with(|| content.clone());
    }

    pub async fn of_workloads(
        &mut self,
        client: &Client,
        workloads: &[Workload],
    ) -> Vec<Vec<FetchedSecret>> {
        let identity = |workload: &Workload| PodIdentity {
            namespace: workload.namespace.clone(),
            secret_names: workload.secret_names.clone(),
            ..PodIdentity::default()
        };
        let identities: Vec<_> = workloads.iter().map(identity).collect();
        self.fill(client, &identities).await;
        let mut all = Vec::new();
        for identity in &identities {
            all.push(self.of_pod(client, identity).await);
        }
        all
    }

    /// Reads many at once, where [`Self::of_pod`] would read them in turn.
    async fn fill(&mut self, client: &Client, pods: &[PodIdentity]) {
        let names = pods.iter().flat_map(|pod| {
            let names = pod.secret_names.iter().take(MAX_SECRETS).filter(|name| can_exist(name));
            names.map(|name| (pod.namespace.clone(), name.clone()))
        });
        let read = async |(namespace, name): (String, String)| {
            let content = get(&Api::namespaced(client.clone(), &namespace), &name).await;
            ((namespace, name), content)
        };
        let names: HashSet<_> = names.filter(|key| !self.0.contains_key(key)).collect();
        let reads = stream::iter(names).map(read);
        self.0.extend(reads.buffer_unordered(READS_AT_ONCE).collect::<Vec<_>>().await);
    }

    /// The first pull secrets of a namespace, or none if they may not be listed.
    pub async fn of_namespace(&mut self, client: &Client, namespace: &str) -> Vec<FetchedSecret> {
        let api = Api::<Secret>::namespaced(client.clone(), namespace);
        let chosen = ListParams::default().fields("type=kubernetes.io/dockerconfigjson");
        let listed = with_timeout(api.list_metadata(&chosen)).await.into_iter().flatten();
        let secret_names =
            listed.filter_map(|secret| secret.metadata.name).take(MAX_SECRETS).collect();
        let all =
            PodIdentity { namespace: namespace.into(), secret_names, ..PodIdentity::default() };
        self.of_pod(client, &all).await
    }

    pub async fn of_pod(&mut self, client: &Client, pod: &PodIdentity) -> Vec<FetchedSecret> {
        let api = Api::<Secret>::namespaced(client.clone(), &pod.namespace);
        let mut secrets = Vec::new();
        for (at, name) in pod.secret_names.iter().enumerate() {
            let (namespace, name) = (pod.namespace.clone(), name.clone());
            let content = match self.0.entry((namespace.clone(), name.clone())) {
                _ if at >= MAX_SECRETS => SecretContent::Unread(format!(
                    "it and those after it are past the limit of {MAX_SECRETS}"
                )),
                _ if !can_exist(&name) => SecretContent::Missing,
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(new) => new.insert(get(&api, &name).await).clone(),
            };
            secrets.push(FetchedSecret { namespace, name, content });
        }
        secrets
    }
}

async fn get(api: &Api<Secret>, name: &str) -> SecretContent {
    match with_timeout(api.get_opt(name)).await {
        Ok(found) => found.map_or(SecretContent::Missing, read),
        Err(error) => SecretContent::Unread(error.to_string()),
    }
}

/// A pod may name anything as a secret, and the name would become part of a URL.
fn can_exist(name: &str) -> bool {
    name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-.".contains(&b))
        && !name.starts_with('.')
        && name.len() <= MAX_NAME
}

fn read(secret: Secret) -> SecretContent {
    let (key, format) = match secret.type_.as_deref().unwrap_or("Opaque") {
        "kubernetes.io/dockerconfigjson" => (".dockerconfigjson", KeyringFormat::ConfigJson),
        "kubernetes.io/dockercfg" => (".dockercfg", KeyringFormat::Dockercfg),
        other => return SecretContent::OtherType(other.into()),
    };
    let file = secret.data.and_then(|mut data| data.remove(key)).unwrap_or_default();
    let (uid, file) = (secret.metadata.uid.unwrap_or_default(), String::from_utf8_lossy(&file.0));
    SecretContent::Logins { uid, format, file: file.into() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SecretState;

    #[test]
    fn only_the_two_docker_types_count() {
        let state = |kind: &str, data: &str| {
            let data =
                [(".dockerconfigjson".to_owned(), k8s_openapi::ByteString(data.into()))].into();
            let content =
                read(Secret { type_: Some(kind.into()), data: Some(data), ..Secret::default() });
            let sent = FetchedSecret { namespace: "n".into(), name: "s".into(), content };
            let received: FetchedSecret = serde_json::from_value(serde_json::json!(sent)).unwrap();
            received.parse().state
        };
        let (docker, login) =
            ("kubernetes.io/dockerconfigjson", r#"{"auths": {"quay.io": {"auth": "dTpw"}}}"#);
        let SecretState::Usable(keyring) = state(docker, login) else { panic!("not usable") };
        assert!(keyring.keys().eq(["quay.io"]));
        assert!(matches!(state("Opaque", login), SecretState::WrongType(_)));
        assert!(matches!(
            state(docker, r#"{"auths": {"quay.io": {"auth": "?"}}}"#),
            SecretState::Malformed(_)
        ));
    }
}
