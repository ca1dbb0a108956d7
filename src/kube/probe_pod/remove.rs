//! Deleting a short-lived pod and its ConfigMap, though the API server may be busy.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::{Api, Client, api::DeleteParams};
use tokio::time::{Instant, sleep};

use crate::kube::{ApiError, client::with_timeout};

/// Long enough for an API server to restart, or for its queue to drain.
const PATIENCE: Duration = Duration::from_mins(1);
/// What the API server's `Retry-After` usually asks for. It doubles with each try.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

/// What is known of the probe in the pod.
#[derive(Clone, Copy)]
pub(super) enum Probe {
    HasEnded,
    /// It needs the pod's grace period to clean up.
    MayRun,
}

pub(super) async fn remove(client: &Client, namespace: &str, name: &str, probe: Probe) {
    let (pods, config_maps) = apis(client, namespace);
    let options = match probe {
        // The API server then forgets the pod at once, even if its node is down.
        Probe::HasEnded => DeleteParams::default().grace_period(0),
        Probe::MayRun => DeleteParams::default(),
    };
    let pod = keep_trying(|| with_timeout(pods.delete(name, &options)));
    let config_map = keep_trying(|| with_timeout(config_maps.delete(name, &options)));
    let (pod, config_map) = tokio::join!(pod, config_map);
    if let Err(error) = pod.and(config_map) {
        tracing::warn!(
            "cannot remove the pod and ConfigMap {namespace}/{name}: {error}. The next run will, \
             or: kubectl delete pod,configmap {name} -n {namespace} --ignore-not-found"
        );
    }
}

pub(super) fn apis(client: &Client, namespace: &str) -> (Api<Pod>, Api<ConfigMap>) {
    (Api::namespaced(client.clone(), namespace), Api::namespaced(client.clone(), namespace))
}

/// Repeats a delete for as long as its error may pass.
async fn keep_trying<T, F>(delete: impl Fn() -> F) -> Result<(), ApiError>
where
    F: Future<Output = Result<T, ApiError>>,
{
    let deadline = Instant::now() + PATIENCE;
    let mut pause = FIRST_PAUSE;
    loop {
        match delete().await {
            Ok(_) | Err(ApiError::NotFound(_)) => return Ok(()),
            Err(error @ ApiError::Forbidden(_)) => return Err(error),
            Err(error) if Instant::now() >= deadline => return Err(error),
            Err(_) => sleep(pause).await,
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

#[cfg(test)]
mod tests {
    use std::{
        convert::Infallible,
        sync::{Arc, Mutex},
    };

    use kube::client::Body;
    use serde_json::json;

    use super::*;

    /// Removes a pod through an API server that answers `code` for a while. Gives the paths that
    /// were deleted, and the number of requests.
    async fn remove_while_refused(code: u16, lasting: Duration) -> (Vec<String>, usize) {
        let recovery = Instant::now() + lasting;
        let log = Arc::new(Mutex::new((Vec::new(), 0)));
        let shared = log.clone();
        let server = tower::service_fn(move |request: http::Request<Body>| {
            let (deleted, requests) = &mut *shared.lock().unwrap();
            let code = if Instant::now() < recovery { code } else { 200 };
            deleted.extend((code == 200).then(|| request.uri().path().to_owned()));
            *requests += 1;
            let status = json!({"kind": "Status", "code": code, "message": "said"}).to_string();
            let response = http::Response::builder().status(code);
            std::future::ready(Ok::<_, Infallible>(
                response.body(Body::from(status.into_bytes())).unwrap(),
            ))
        });
        remove(&Client::new(server, "default"), "ops", "probe", Probe::HasEnded).await;
        let (mut deleted, requests) = log.lock().unwrap().clone();
        deleted.sort();
        (deleted, requests)
    }

    #[tokio::test(start_paused = true)]
    async fn a_delete_outlasts_a_busy_or_restarting_api_server() {
        let both =
            ["configmaps", "pods"].map(|kind| format!("/api/v1/namespaces/ops/{kind}/probe"));
        for code in [429, 500, 503] {
            let (deleted, requests) = remove_while_refused(code, Duration::from_secs(30)).await;
            assert_eq!(deleted, both, "{code}");
            assert!(requests < 20, "{requests} requests to a busy server");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_lasting_refusal_ends_the_tries() {
        let for_ever = Duration::from_hours(1);
        assert_eq!(remove_while_refused(403, for_ever).await, (Vec::new(), 2));
        assert!(remove_while_refused(429, for_ever).await.0.is_empty());
    }
}
