//! Watching one node's pods, for the images that they are waiting for or running.

use std::{collections::HashSet, path::Path, time::Duration};

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client,
    runtime::watcher::{self, Event},
};

use super::{
    client::{self, ConnectOptions},
    error::{ApiError, ConnectError, quote},
    failed_starts::with_waiting_images,
    pod::identity,
    running::{self, RunningPod},
};
use crate::model::{PodIdentity, WaitingImage};

pub const LIST_TIMEOUT: Duration = Duration::from_mins(1);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// A watch is resumed this often, which is how an API server that has vanished is noticed.
const WATCH_SECONDS: u32 = 120;

pub enum Change {
    Connected(Client),
    /// A pod that was deleted waits for no image, and runs none.
    Pod(PodIdentity, Vec<WaitingImage>, Option<RunningPod>),
    /// The uids of all the pods that there are.
    Listed(HashSet<String>),
}

#[derive(Debug, thiserror::Error)]
pub enum WatchError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Api(#[from] ApiError),
}

/// Reports every change, until the watch expires or fails. The library's watcher could recover by
/// itself, but would not say when it had, so the caller starts it again.
pub async fn run(
    kubeconfig: Option<&Path>,
    node: &str,
    reads_running: bool,
    report: impl Fn(Change),
) -> Result<(), WatchError> {
    let options = ConnectOptions {
        kubeconfig: kubeconfig.map(Into::into),
        request_timeout: Some(REQUEST_TIMEOUT),
        has_own_retries: true,
        ..ConnectOptions::default()
    };
    let client = client::connect(&options).await?;
    report(Change::Connected(client.clone()));
    let fields = format!("spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed");
    // From the API server's cache: a consistent list may read every pod of the cluster from etcd.
    let config = watcher::Config::default().fields(&fields).any_semantic().timeout(WATCH_SECONDS);
    let mut events = watcher::watcher(Api::<Pod>::all(client), config).boxed();
    let mut listing = Some(HashSet::new());
    loop {
        let limit = if listing.is_some() { LIST_TIMEOUT } else { Duration::MAX };
        let next = tokio::time::timeout(limit, events.next()).await;
        match next.map_err(|_| ApiError::Timeout(limit))? {
            Some(Ok(Event::Init)) => listing = Some(HashSet::new()),
            Some(Ok(Event::InitApply(pod) | Event::Apply(pod))) => {
                if let Some(uids) = &mut listing {
                    uids.extend(pod.metadata.uid.clone());
                }
                let running = reads_running.then(|| running::read(&pod)).flatten();
                report(Change::Pod(identity(&pod), with_waiting_images(&pod), running));
            }
            Some(Ok(Event::InitDone)) => report(Change::Listed(listing.take().unwrap_or_default())),
            Some(Ok(Event::Delete(pod))) => report(Change::Pod(identity(&pod), Vec::new(), None)),
            Some(Err(watcher::Error::WatchError(status))) if status.code == 410 => return Ok(()),
            Some(Err(
                watcher::Error::InitialListFailed(error)
                | watcher::Error::WatchStartFailed(error)
                | watcher::Error::WatchFailed(error),
            )) => return Err(ApiError::from(error).into()),
            Some(Err(error)) => {
                return Err(ApiError::Other(quote(&error.to_string())).into());
            }
            None => return Ok(()),
        }
    }
}
