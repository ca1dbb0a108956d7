//! What all calls to containerd's own API share.

use std::time::Duration;

use containerd_client::services::v1::version_client::VersionClient;
use tokio::time::timeout;
use tonic::{Extensions, Request, metadata::MetadataMap};

use crate::{
    model::{Identity, ImageName, observation::PullError},
    node::cri::{CallError, Connection, Cri},
};

/// Where kubelet's images are.
pub const CRI_NAMESPACE: &str = "k8s.io";
/// No such lease exists. Naming it keeps containerd from making one of its own, which it would leak
/// if the call were cancelled, and makes any attempt to store something fail.
const ABSENT_LEASE: &str = "pullprobe-stores-nothing";
/// A restart of the daemon takes less than this.
const RESTART_LIMIT: Duration = Duration::from_secs(3);

fn scope(namespace: &str, lease: Option<&str>) -> MetadataMap {
    let mut metadata = MetadataMap::new();
    for (key, value) in [("containerd-namespace", Some(namespace)), ("containerd-lease", lease)] {
        if let Some(value) = value.and_then(|value| value.parse().ok()) {
            metadata.insert(key, value);
        }
    }
    metadata
}

/// A request in a namespace, and under a lease if there is one.
pub fn scoped<T>(message: T, namespace: &str, lease: Option<&str>) -> Request<T> {
    Request::from_parts(scope(namespace, lease), Extensions::default(), message)
}

pub async fn version(connection: &Connection, limit: Duration) -> Result<String, CallError> {
    let mut client = VersionClient::new(connection.channel());
    let reply = timeout(limit, client.version(())).await.map_err(|_| CallError::HUNG)?;
    connection.note_answer();
    reply.map(|reply| reply.into_inner().version).map_err(|status| connection.error(&status))
}

/// Whether the daemon answers soon, as it does again after a restart.
pub async fn is_back(connection: &Connection) -> bool {
    let wait = async {
        while version(connection, RESTART_LIMIT).await.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    timeout(RESTART_LIMIT, wait).await.is_ok()
}

/// Has the daemon look for a digest that cannot exist, which runs its real DNS, proxy, TLS and
/// token code and stores nothing. The answer is `not found` on a sound path.
pub async fn ask_for_absent_digest(
    cri: &Cri,
    absent: &ImageName,
    identity: &Identity,
    limit: Duration,
) -> Result<(), PullError> {
    let metadata = scope(CRI_NAMESPACE, Some(ABSENT_LEASE));
    cri.pull_with(absent, identity, metadata, limit).await
}
