//! Finding the pods that are not running well, and among them those that wait for a pull.

use std::{
    cell::{OnceCell, RefCell},
    collections::{HashMap, HashSet},
};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::{
    error::ApiError,
    failed_starts, list,
    pod::identity,
    podless, probe_pod, pull_events,
    scope::{self, EmptyScope},
    status,
    waiting::{images, waiting_images},
    workload::{self, Kind, Workload},
};
use crate::model::{ErrorText, PodImage, TroubledPod, Wait, WaitingImage};

/// A pod that has waited this long with no Event may have outlived its `Pulling`.
const LONG_WAIT: SignedDuration = SignedDuration::from_secs(30);

pub struct Query {
    /// None for all.
    pub namespace: Option<String>,
    pub selector: Option<String>,
    /// Empty for all.
    pub workloads: Vec<Workload>,
}

pub struct Found {
    /// With those that run well.
    pub pod_count: usize,
    pub pods: Vec<TroubledPod>,
    /// There are no pods, and this kept it from being known whether the namespace exists.
    pub namespace_unseen: Option<ApiError>,
    /// This kept the Events or the Jobs from being searched for pods that are gone.
    pub gone_pods_unseen: Option<ApiError>,
}

/// The pods whose own status tells how their pulls went.
#[derive(Default)]
struct LivePods {
    uids: HashSet<String>,
    /// Only those among the named.
    owners: HashSet<Workload>,
}

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("cannot list pods: {0}")]
    Pods(ApiError),
    #[error("{0}: {1}")]
    Workload(Workload, ApiError),
    #[error(transparent)]
    Empty(#[from] EmptyScope),
}

impl Query {
    pub async fn run(&self, client: &Client) -> Result<Found, QueryError> {
        let live = RefCell::default();
        let (pod_count, mut pods) = self.pods(client, &live).await.map_err(QueryError::Pods)?;
        let live = live.into_inner();
        let unlisted = OnceCell::new();
        let search = podless::Search {
            client,
            namespace: self.namespace.as_deref(),
            selector: self.selector.as_deref(),
            named: &self.workloads,
            live_pods: &live.uids,
            with_pods: &live.owners,
            unlisted: &unlisted,
        };
        let podless = Box::pin(search.run(|pod| troubled(pod, Vec::new(), Timestamp::now()))).await;
        let podless = podless.map_err(|(workload, error)| QueryError::Workload(workload, error))?;
        pods.retain(|pod| {
            !podless.iter().any(|gone| pod.uid().as_ref() == Some(&gone.identity.uid))
        });
        let mut namespace_unseen = None;
        if pod_count == 0 && podless.is_empty() {
            // A workload that exists shows that its namespace does.
            let namespace = self.namespace.as_deref().filter(|_| self.workloads.is_empty());
            namespace_unseen =
                scope::check_empty(client, namespace, self.selector.as_deref()).await?;
        }
        let mut events = events(client, &pods).await;
        let read = |pod: &Pod| {
            let own = events.remove(&identity(pod).event_uid).unwrap_or_default();
            troubled(pod, own, Timestamp::now())
        };
        let mut pods: Vec<_> = pods.iter().map(read).chain(podless).collect();
        failed_starts::confirm(client, &mut pods).await;
        Ok(Found { pod_count, pods, namespace_unseen, gone_pods_unseen: unlisted.into_inner() })
    }

    async fn pods(
        &self,
        client: &Client,
        live: &RefCell<LivePods>,
    ) -> Result<(usize, Vec<Pod>), ApiError> {
        let mut chosen = ListParams { label_selector: self.selector.clone(), ..Default::default() };
        let api = match &self.namespace {
            Some(namespace) => Api::namespaced(client.clone(), namespace),
            None => Api::all(client.clone()),
        };
        let mut wanted = Vec::new();
        for workload in &self.workloads {
            let namespace = self.namespace.as_deref().unwrap_or_default();
            let all = workload.with_jobs(client, namespace).await;
            wanted.extend(all.into_iter().map(|owner| (owner, workload)));
        }
        if let [Workload { kind: Kind::Pod, name }] = &self.workloads[..] {
            chosen.field_selector = Some(format!("metadata.name={name}"));
        }
        let keep = |mut pod: Pod| {
            let owners = workload::owners(&pod);
            let named = wanted.iter().filter(|(owner, _)| owners.contains(owner));
            let named: Vec<_> = named.map(|&(_, workload)| workload.clone()).collect();
            let is_wanted = wanted.is_empty() || !named.is_empty();
            if is_live(&pod) {
                let mut live = live.borrow_mut();
                live.uids.insert(identity(&pod).event_uid);
                live.owners.extend(named);
            }
            if !is_wanted || probe_pod::is_ours(&pod.metadata) {
                return None;
            }
            pod.metadata.managed_fields = None;
            let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
            let is_fine = phase == Some("Succeeded")
                || (phase != Some("Pending") && status::read(&pod, &[]).waiting.is_empty());
            Some((!is_fine && pod.metadata.deletion_timestamp.is_none()).then(|| Box::new(pod)))
        };
        let pods = list::all(&api, chosen, keep).await?;
        Ok((pods.len(), pods.into_iter().flatten().map(|pod| *pod).collect()))
    }
}

/// Kubelet may clear the states of the containers of a pod that it ends at its deadline.
fn is_live(pod: &Pod) -> bool {
    let reason = pod.status.as_ref().and_then(|status| status.reason.as_deref());
    let is_cleared = reason == Some("DeadlineExceeded") && waiting_images(pod).is_empty();
    pod.metadata.deletion_timestamp.is_none() && !is_cleared
}

/// By uid. A namespace whose Events may not be read has none.
async fn events(client: &Client, pods: &[Pod]) -> HashMap<String, Vec<Event>> {
    let mut events: HashMap<_, _> =
        pods.iter().map(|pod| (identity(pod).event_uid, Vec::new())).collect();
    let mut namespaces: Vec<_> = pods.iter().filter_map(ResourceExt::namespace).collect();
    namespaces.dedup();
    for namespace in namespaces {
        let api = Api::namespaced(client.clone(), &namespace);
        let wanted = |event: Event| {
            let uid = event.involved_object.uid.clone().filter(|uid| events.contains_key(uid))?;
            Some((uid, event))
        };
        let found =
            list::all(&api, ListParams::default().fields("involvedObject.kind=Pod"), wanted);
        for (uid, event) in found.await.unwrap_or_default() {
            events.entry(uid).or_default().push(event);
        }
    }
    events
}

pub fn troubled(pod: &Pod, mut events: Vec<Event>, now: Timestamp) -> TroubledPod {
    status::newest_first(&mut events);
    let is_warning = |event: &&Event| event.type_.as_deref() == Some("Warning");
    let warnings: Vec<_> = events.iter().filter(is_warning).cloned().collect();
    let age = pod.creation_timestamp().map_or(SignedDuration::MAX, |it| now.duration_since(it.0));
    let pull = |image: WaitingImage| match image.wait {
        Wait::Failed(None) => {
            let start = format!("Failed to pull image \"{}\": ", image.image);
            let mut said = warnings.iter().filter_map(|event| event.message.as_deref());
            let text = said.find(|message| message.starts_with(&start)).map(ErrorText::new);
            Some(WaitingImage { wait: Wait::Failed(text), ..image })
        }
        Wait::Failed(Some(_)) => Some(image),
        Wait::Creating => may_be_pulling(pod, &image.image, &events, age).then_some(image),
        Wait::Other | Wait::CannotStart(_) => None,
    };
    let mut pulls: Vec<_> = waiting_images(pod).into_iter().filter_map(pull).collect();
    let is_pulling = |image: &str| pull_events::is_pulling(pod, image, &events) == Some(true);
    let first = pulls.iter().filter(|it| it.wait == Wait::Creating && is_pulling(&it.image));
    let being_pulled = first.map(|it| it.image.clone()).collect();
    // A container that is to start again keeps its old state while kubelet pulls.
    let images = images(pod);
    for PodImage { image, pull_policy: policy, .. } in &images {
        if is_pulling(image) && !pulls.iter().any(|it| it.image == *image) {
            pulls.push(WaitingImage {
                image: image.clone(),
                policy: *policy,
                wait: Wait::Creating,
            });
        }
    }
    failed_starts::add_to(&mut pulls, pod);
    let mut status = status::read(pod, &warnings);
    if events.iter().any(|event| event.reason.as_deref() == Some("Pulling")) {
        status.sandbox_error = None;
    }
    TroubledPod {
        identity: identity(pod),
        workload: workload::owners(pod).pop().map(|it| it.to_string()).unwrap_or_default(),
        node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
        images,
        pulls,
        being_pulled,
        status,
        ..TroubledPod::default()
    }
}

fn may_be_pulling(pod: &Pod, image: &str, events: &[Event], age: SignedDuration) -> bool {
    const NO_OBSTACLE: [&str; 2] = [status::AGENTS_REASON, "FailedToRetrieveImagePullSecret"];
    let is_obstacle = |event: &Event| {
        event.type_.as_deref() == Some("Warning")
            && event.reason.as_deref().is_some_and(|reason| !NO_OBSTACLE.contains(&reason))
    };
    let is_pulling_another = |event: &Event| event.reason.as_deref() == Some("Pulling");
    pull_events::is_pulling(pod, image, events).unwrap_or_else(|| {
        age >= LONG_WAIT && !events.iter().any(|it| is_obstacle(it) || is_pulling_another(it))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The pod is `age` seconds old, and `events` has the oldest first.
    fn waits(reason: &str, age: i64, events: &[(&str, &str, &str)]) -> Vec<Wait> {
        let state = json!({"waiting": {"reason": reason}});
        let pod = json!({
            "metadata": {"creationTimestamp": "1970-01-01T00:00:00Z"},
            "spec": {"containers": [{"name": "web", "image": "app"}]},
            "status": {"containerStatuses": [{"name": "web", "state": state}]},
        });
        let event = |&(kind, reason, message): &(&str, &str, &str)| Event {
            type_: Some(kind.into()),
            reason: Some(reason.into()),
            message: Some(message.into()),
            ..Event::default()
        };
        let (pod, now) = (serde_json::from_value(pod).unwrap(), Timestamp::new(age, 0).unwrap());
        let found = troubled(&pod, events.iter().map(event).collect(), now);
        found.pulls.into_iter().map(|pull| pull.wait).collect()
    }

    #[test]
    fn a_pod_that_is_being_created_is_probed_only_if_it_may_be_pulling() {
        let pulling = ("Normal", "Pulling", "Pulling image \"app\"");
        let pulled = ("Normal", "Pulled", "Successfully pulled image \"app\"");
        let no_volume = ("Warning", "FailedMount", "");
        for (age, events, expected) in [
            (1, &[pulling][..], true),
            (99, &[no_volume, pulling], true),
            (99, &[], true),
            (1, &[], false),
            (99, &[pulling, pulled], false),
            (99, &[no_volume], false),
            (99, &[("Normal", "Pulling", "Pulling image \"other\"")], false),
        ] {
            assert_eq!(!waits("ContainerCreating", age, events).is_empty(), expected, "{events:?}");
        }
    }

    #[test]
    fn a_container_that_starts_again_is_probed_while_kubelet_pulls_for_it() {
        let pulling = ("Normal", "Pulling", "Pulling image \"app\"");
        let pulled = ("Normal", "Pulled", "Successfully pulled image \"app\"");
        assert_eq!(waits("CrashLoopBackOff", 99, &[pulled, pulling]), [Wait::Creating]);
        assert_eq!(waits("CrashLoopBackOff", 99, &[pulling, pulled]), []);
    }

    #[test]
    fn a_bare_back_off_takes_its_error_from_the_events() {
        let said = "Failed to pull image \"app\": no such host";
        let events = [("Warning", "Failed", said), ("Warning", "Failed", "Error: ErrImagePull")];
        assert_eq!(
            waits("ImagePullBackOff", 1, &events),
            [Wait::Failed(Some(ErrorText::new(said)))]
        );
    }
}
