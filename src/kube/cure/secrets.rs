//! The secrets that might cure a pull, and when kubelet last read a pod's.

use std::collections::{BTreeSet, HashMap};

use futures_util::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Event, Secret};
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::workload::manager;
use crate::{
    kube::{client::with_timeout, list},
    model::{
        FetchedSecret, KeyringFormat, SecretContent,
        cure::{StoredSecret, is_object_name},
    },
};

const PULL_SECRET_TYPES: [&str; 2] = ["kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg"];
/// Where people put a Docker config, in a secret of any type.
const CONFIG_KEYS: [&str; 3] = [".dockerconfigjson", "config.json", "dockerconfigjson"];
const READS_AT_ONCE: usize = 8;
/// Kubelet limits its Events. A failure this long after the last `Pulling` is of a later try.
const LONGEST_REFUSAL: SignedDuration = SignedDuration::from_secs(10);

/// The namespace's pull secrets, and those of `named` that hold a Docker config.
pub async fn stored_secrets(
    client: &Client,
    namespace: &str,
    named: &BTreeSet<&str>,
) -> Vec<StoredSecret> {
    let api = Api::<Secret>::namespaced(client.clone(), namespace);
    let mut found = Vec::new();
    for kind in PULL_SECRET_TYPES {
        let of_type = ListParams::default().fields(&format!("type={kind}"));
        found.extend(list::all(&api, of_type, |secret| stored(&secret)).await.unwrap_or_default());
    }
    let is_listed = |name: &str| found.iter().any(|secret| secret.fetched.name == name);
    let unlisted = named.iter().filter(|name| is_object_name(name) && !is_listed(name));
    let get = async |name: &&str| stored(&with_timeout(api.get(name)).await.ok()?);
    let others: Vec<_> = stream::iter(unlisted).map(get).buffered(READS_AT_ONCE).collect().await;
    found.extend(others.into_iter().flatten());
    found
}

fn stored(secret: &Secret) -> Option<StoredSecret> {
    let kind = secret.type_.as_deref().unwrap_or_default();
    let (keys, format) = match kind {
        "kubernetes.io/dockercfg" => (&[".dockercfg"][..], KeyringFormat::Dockercfg),
        _ => (&CONFIG_KEYS[..], KeyringFormat::ConfigJson),
    };
    let data = secret.data.as_ref()?;
    let (key, file) = keys.iter().find_map(|&key| data.get_key_value(key))?;
    let content = SecretContent::Logins {
        uid: secret.uid().unwrap_or_default(),
        format,
        file: String::from_utf8_lossy(&file.0).into(),
    };
    Some(StoredSecret {
        fetched: FetchedSecret { namespace: secret.namespace()?, name: secret.name_any(), content },
        key: key.clone(),
        is_pull_secret: PULL_SECRET_TYPES.contains(&kind),
        version: secret.resource_version().filter(|_| secret.immutable != Some(true)),
        written: written(secret),
        manager: manager(&secret.metadata),
    })
}

/// The API server records when each of a secret's writers last changed a field of its own.
fn written(secret: &Secret) -> Option<Timestamp> {
    let writers = secret.managed_fields().iter().filter(|writer| {
        writer.fields_v1.as_ref().is_some_and(|fields| fields.0.get("f:data").is_some())
    });
    let times = writers.filter_map(|writer| writer.time.as_ref());
    times.chain(&secret.metadata.creation_timestamp).map(|time| time.0).max()
}

/// A namespace that has a pull secret of this name, among those in which the user may see it.
pub async fn namespace_with(client: &Client, name: &str) -> Option<String> {
    if !is_object_name(name) {
        return None;
    }
    let fields = format!("metadata.name={name},type={}", PULL_SECRET_TYPES[0]);
    let chosen = ListParams::default().fields(&fields);
    // A secret that was created without `-n` is usually in `default`.
    for api in [Api::<Secret>::namespaced(client.clone(), "default"), Api::all(client.clone())] {
        let listed = with_timeout(api.list_metadata(&chosen)).await;
        if let Some(secret) = listed.iter().flat_map(|list| &list.items).next() {
            return secret.namespace();
        }
    }
    None
}

/// When kubelet began its last pull for each pod of a namespace, by the uid in the pod's Events.
pub async fn last_tries(client: &Client, namespace: &str) -> HashMap<String, Timestamp> {
    let api = Api::<Event>::namespaced(client.clone(), namespace);
    let began = |event: Event| {
        let time = event.last_timestamp?.0;
        let is_failed_pull = event.message?.starts_with("Failed to pull image");
        let time = match event.reason.as_deref()? {
            "Pulling" => time,
            "Failed" if is_failed_pull => time.checked_sub(LONGEST_REFUSAL).ok()?,
            _ => return None,
        };
        Some((event.involved_object.uid?, time))
    };
    let of_pods = ListParams::default().fields("involvedObject.kind=Pod");
    let mut tries = list::all(&api, of_pods, began).await.unwrap_or_default();
    tries.sort_by_key(|&(_, time)| time);
    tries.into_iter().collect()
}
