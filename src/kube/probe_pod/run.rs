//! Creating a pod, running one request in it, and removing it however that ends.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::{Api, Client};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    error::NoPod,
    objects::Objects,
    plan::{Plan, START_LIMIT, create},
    remove::{Probe, remove},
};
use crate::{
    kube::{
        client::with_timeout,
        exec::{Exchange, ExecError},
        pod::identity,
        status,
        waiting::CREATING,
    },
    model::{Quoted, ReceivedReport, request::Request, text},
};

/// A watch would have to be started again when it expires, and takes one more permission.
const POLL: Duration = Duration::from_millis(200);

impl Plan {
    /// Never drop this future: cancel `stop`, so that it can remove what it has made.
    pub async fn run(
        &self,
        client: &Client,
        request: &Request,
        stop: &CancellationToken,
    ) -> Result<ReceivedReport, NoPod> {
        let (mut answer, deadline) = (Err(NoPod::NoImage), Instant::now() + START_LIMIT);
        for image in 0..self.images.len() {
            if stop.is_cancelled() {
                return Err(ExecError::Stopped.into());
            }
            let objects = self.objects(image);
            answer = Box::pin(self.run_in(&objects, client, request, deadline, stop)).await;
            let probe = match answer {
                Err(NoPod::Exec(
                    ExecError::Timeout(_) | ExecError::Stream(_) | ExecError::Stopped,
                )) => Probe::MayRun,
                _ => Probe::HasEnded,
            };
            remove(client, &self.namespace, &objects.name, probe).await;
            if !matches!(answer, Err(NoPod::DidNotStart(_))) {
                break;
            }
        }
        answer
    }

    async fn run_in(
        &self,
        objects: &Objects<'_>,
        client: &Client,
        request: &Request,
        deadline: Instant,
        stop: &CancellationToken,
    ) -> Result<ReceivedReport, NoPod> {
        let owner = create::<ConfigMap>(client, objects.config_map(), false).await?.metadata;
        let mut pod = objects.pod();
        pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": owner.name, "uid": owner.uid}]);
        create::<Pod>(client, pod, false).await?;
        let started = stop.run_until_cancelled(started(client, objects, deadline)).await;
        let pod = started.ok_or(ExecError::Stopped)??;
        let files: Vec<_> = self.payload.files.iter().map(|(_, bytes)| &**bytes).collect();
        let exchange =
            Exchange { command: objects.command(), files: &files, request, limit: self.limit };
        Ok(exchange.run(client, &pod, stop).await?)
    }
}

async fn started(client: &Client, objects: &Objects<'_>, deadline: Instant) -> Result<Pod, NoPod> {
    let api = Api::<Pod>::namespaced(client.clone(), objects.namespace);
    loop {
        sleep(POLL).await;
        let pod = with_timeout(api.get(&objects.name)).await?;
        let status = pod.status.clone().unwrap_or_default();
        let state = status.container_statuses.into_iter().flatten().find_map(|it| it.state);
        let state = state.unwrap_or_default();
        if state.running.is_some() {
            return Ok(pod);
        }
        let reason = state.waiting.and_then(|waiting| waiting.reason);
        let has_failed = status.phase.is_some_and(|phase| phase != "Pending")
            || reason.is_some_and(|reason| !CREATING.contains(&&*reason));
        if has_failed || Instant::now() >= deadline {
            let warnings = status::warnings(client, &identity(&pod)).await;
            let said = Quoted::of(text::list(status::read(&pod, &warnings).waiting));
            return Err(if has_failed {
                NoPod::DidNotStart(said)
            } else {
                NoPod::Slow(START_LIMIT, said)
            });
        }
    }
}
