//! What a ticket says of the cluster and its nodes. What cannot be read is left out.

use std::collections::HashMap;

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::{Node, NodeSystemInfo};
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::{client::with_timeout, list, workload::is_name};
use crate::model::{Cluster, text};

/// More nodes than this are read by listing them all.
const MAX_READ_BY_NAME: usize = 16;

/// Adds the release of Kubernetes, and what the API server knows of each of `cluster.nodes`.
pub async fn complete(client: &Client, cluster: &mut Cluster) {
    let names: Vec<_> = cluster.nodes.iter().map(|node| node.name.as_str()).collect();
    let (version, systems) =
        tokio::join!(with_timeout(client.apiserver_version()), systems(client, &names));
    let shown = |value: &str| text::printable(value, 200);
    cluster.version = version.ok().map(|version| shown(&version.git_version));
    for node in &mut cluster.nodes {
        let Some(system) = systems.get(&node.name) else { continue };
        let runtime = system.container_runtime_version.replace("://", " ");
        let platform = format!("{}/{}", system.operating_system, system.architecture);
        node.runtime.get_or_insert(shown(&runtime));
        node.platform.get_or_insert(shown(&platform));
        node.os_image = Some(shown(&system.os_image));
    }
}

async fn systems(client: &Client, names: &[&str]) -> HashMap<String, NodeSystemInfo> {
    let api = Api::<Node>::all(client.clone());
    let system = |node: Node| Some((node.name_any(), node.status?.node_info?));
    if names.len() > MAX_READ_BY_NAME {
        let listed = list::all(&api, ListParams::default(), system).await;
        return listed.into_iter().flatten().collect();
    }
    let reads = names.iter().filter(|name| is_name(name)).map(|name| with_timeout(api.get(name)));
    join_all(reads).await.into_iter().flatten().filter_map(system).collect()
}
