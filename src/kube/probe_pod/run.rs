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
        agents::CONTAINER,
        client::with_timeout,
        exec::{Exchange, ExecError, Link, Reply},
        pod::identity,
        status,
        waiting::CREATING,
    },
    model::{Quoted, request::Request, text},
};

/// A watch would have to be started again when it expires, and takes one more permission.
const POLL: Duration = Duration::from_millis(200);

impl Plan {
    /// Never drop this future: cancel `stop`, so that it can remove what it has made.
    /// `flags` are further ones for the probe.
    pub async fn run(
        &self,
        link: Link<'_>,
        request: &Request,
        flags: &[String],
        stop: &CancellationToken,
    ) -> Result<Reply, NoPod> {
        let deadline = Instant::now() + START_LIMIT;
        let mut first_failure = None;
        for image in 0..self.images.len() {
            if stop.is_cancelled() {
                return Err(ExecError::Stopped.into());
            }
            let objects = self.objects(image);
            let run = async {
                // The probe is compressed while the pod starts.
                let (pod, upload) = tokio::join!(
                    start(link.client, &objects, deadline, stop),
                    self.payload.upload()
                );
                let command = [&objects.command(), flags].concat();
                let exchange = Exchange { command, upload, request, limit: self.limit };
                Ok::<_, NoPod>(exchange.run(link, &pod?, stop).await?)
            };
            let answer = Box::pin(run).await;
            let probe = match &answer {
                Ok(Reply { cut_by: Some(_), .. }) => Probe::MayRun,
                Err(NoPod::Exec(error)) if error.leaves_probe() => Probe::MayRun,
                _ => Probe::HasEnded,
            };
            remove(link.client, &self.namespace, &objects.name, probe).await;
            match answer {
                Err(failure @ NoPod::DidNotStart(_)) => {
                    first_failure = first_failure.or(Some(failure));
                }
                // Admission may refuse another image than the one that it was asked about.
                Err(NoPod::Api(error)) if error.is_lasting() => {
                    first_failure = first_failure.or(Some(error.into()));
                }
                Err(failure @ NoPod::Slow(..)) => return Err(self.with_rule(failure)),
                answer => return answer,
            }
        }
        Err(self.with_rule(first_failure.unwrap_or(NoPod::NoImage)))
    }

    fn with_rule(&self, failure: NoPod) -> NoPod {
        let is_pull = self.must_pull && !matches!(failure, NoPod::Api(_));
        if is_pull { NoPod::MustPull(failure.into()) } else { failure }
    }
}

async fn start(
    client: &Client,
    objects: &Objects<'_>,
    deadline: Instant,
    stop: &CancellationToken,
) -> Result<Pod, NoPod> {
    let owner = create::<ConfigMap>(client, objects.config_map(), false).await?.metadata;
    let mut pod = objects.pod();
    let owner =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": owner.name, "uid": owner.uid});
    pod["metadata"]["ownerReferences"] = json!([owner]);
    create::<Pod>(client, pod, false).await?;
    stop.run_until_cancelled(started(client, objects, deadline)).await.ok_or(ExecError::Stopped)?
}

async fn started(client: &Client, objects: &Objects<'_>, deadline: Instant) -> Result<Pod, NoPod> {
    let api = Api::<Pod>::namespaced(client.clone(), objects.namespace);
    loop {
        sleep(POLL).await;
        let pod = with_timeout(api.get(&objects.name)).await?;
        let status = pod.status.clone().unwrap_or_default();
        // Such as `OutOfpods`, which no other image would change.
        if let (Some(reason), Some("Failed")) = (&status.reason, status.phase.as_deref()) {
            let message = status.message.unwrap_or_default();
            return Err(NoPod::Rejected(Quoted::of(format!("{reason}: {message}"))));
        }
        let mut containers = status.container_statuses.into_iter().flatten();
        let own = containers.find(|container| container.name == CONTAINER);
        let state = own.and_then(|container| container.state).unwrap_or_default();
        if state.running.is_some() {
            return Ok(pod);
        }
        let waiting = state.waiting.unwrap_or_default();
        let failure = waiting.reason.filter(|reason| !CREATING.contains(&reason.as_str()));
        if let Some(reason) = failure {
            let message = waiting.message.unwrap_or_else(|| objects.image.into());
            return Err(NoPod::DidNotStart(Quoted::of(format!("{reason}: {message}"))));
        }
        let has_ended = status.phase.is_some_and(|phase| phase != "Pending");
        if has_ended || Instant::now() >= deadline {
            let warnings = status::warnings(client, &identity(&pod)).await;
            let said = Quoted::of(text::list(status::read(&pod, &warnings).waiting));
            return Err(if has_ended {
                NoPod::DidNotStart(said)
            } else {
                NoPod::Slow(START_LIMIT, said)
            });
        }
    }
}
