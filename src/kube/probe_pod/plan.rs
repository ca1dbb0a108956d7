//! Deciding all about a pod before anything is created.

use std::{cell::RefCell, rc::Rc, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, LimitRangeItem, Node, Pod};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject, ListParams, PostParams},
};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{
    error::NoPod,
    images,
    objects::{Objects, new_name},
    payload::{Payload, own_directory},
    resources, rights,
};
use crate::{
    kube::{ApiError, agents::CONTAINER, client::with_timeout, list},
    model::Quoted,
};

/// For the pod to start.
pub const START_LIMIT: Duration = Duration::from_secs(45);
/// For the probe to be sent, over a link of 2 Mbit/s that eight pods share, with room to spare.
const UPLOAD_LIMIT: Duration = Duration::from_mins(10);

pub struct Planner<'a> {
    client: &'a Client,
    /// Where a pod may go, the best first.
    namespaces: Vec<String>,
    /// How long the probe may run.
    limit: Duration,
    payloads: RefCell<Vec<Rc<Payload>>>,
    /// For each namespace.
    terms: OnceCell<Vec<Terms>>,
}

/// What a namespace asks of the user and of a pod.
struct Terms {
    namespace: String,
    missing_permission: Option<String>,
    limit_ranges: Vec<LimitRangeItem>,
}

pub struct Plan {
    pub namespace: String,
    pub node: String,
    /// There is at least one, and they are tried in turn.
    pub images: Vec<String>,
    pub payload: Rc<Payload>,
    pub limit: Duration,
    /// Admission makes the pod pull its image, though the node has it.
    pub must_pull: bool,
    is_critical: bool,
    resources: Value,
}

impl<'a> Planner<'a> {
    pub fn new(
        client: &'a Client,
        namespaces: Vec<String>,
        given: Vec<Rc<Payload>>,
        limit: Duration,
    ) -> Self {
        Self { client, namespaces, limit, payloads: given.into(), terms: OnceCell::new() }
    }

    pub async fn plan(&self, name: &str) -> Result<Plan, NoPod> {
        let permitted = self.permitted().await?;
        let node = match with_timeout(Api::<Node>::all(self.client.clone()).get(name)).await {
            Err(ApiError::Forbidden(_)) => return Err(NoPod::Permission("get nodes".into())),
            node => node?,
        };
        let status = node.status.clone().unwrap_or_default();
        let system = status.node_info.unwrap_or_default();
        let holds = |condition: &str| {
            status
                .conditions
                .iter()
                .flatten()
                .find(|it| it.type_ == condition)
                .map(|it| &*it.status)
        };
        if system.operating_system != "linux" {
            return Err(NoPod::NotLinux(Quoted::of(system.operating_system)));
        }
        // Kubelet still starts a pod of the host's network while only the pod network is down.
        let waits_for_network = status.conditions.iter().flatten().any(|it| {
            it.type_ == "Ready"
                && it.message.as_ref().is_some_and(|it| it.contains("NetworkReady=false"))
        });
        if holds("Ready") != Some("True") && !(holds("Ready") == Some("False") && waits_for_network)
        {
            return Err(NoPod::NotReady);
        }
        let (pods, are_all) = self.pods_on(name, &permitted).await;
        let places = status.allocatable.as_ref().and_then(|all| all.get("pods")?.0.parse().ok());
        if let Some(places) = places.filter(|&places| pods.len() >= places) {
            return Err(NoPod::Full(places));
        }
        // Under pressure kubelet admits only a critical pod, but evicts for one on a full node.
        let is_under_pressure =
            ["DiskPressure", "PIDPressure"].iter().any(|name| holds(name) == Some("True"));
        let images = images::candidates(&node, &pods);
        if images.is_empty() {
            return Err(NoPod::NoImage);
        }
        let payload = self.payload(&system.architecture)?;
        let mut refusal = NoPod::Declined;
        for terms in permitted {
            let resources = resources::fitted(&terms.limit_ranges, payload.bytes());
            // Kubelet would also evict to make room for a critical pod's requests.
            let asks_nothing = resources["requests"] == resources::fitted(&[], 0)["requests"];
            let mut plan = Plan {
                namespace: terms.namespace.clone(),
                node: name.into(),
                images: images.clone(),
                payload: payload.clone(),
                limit: self.limit,
                must_pull: false,
                is_critical: is_under_pressure && are_all && places.is_some() && asks_nothing,
                resources,
            };
            let namespace = Quoted::of(&terms.namespace);
            refusal = match plan.rehearse(self.client).await {
                Ok(()) if plan.must_pull => {
                    plan.images = images::to_pull_again(&node, &pods);
                    if !plan.images.is_empty() {
                        return Ok(plan);
                    }
                    return Err(NoPod::NoImageToPull);
                }
                Ok(()) => return Ok(plan),
                Err(ApiError::Forbidden(why)) if why.as_str().contains("violates PodSecurity") => {
                    NoPod::NotAdmitted(namespace)
                }
                Err(error) if error.is_lasting() => NoPod::Refused(namespace, error),
                // What may pass is no reason to go where tenants can enter the pod.
                Err(error) => return Err(NoPod::Refused(namespace, error)),
            };
        }
        Err(refusal)
    }

    /// There is at least one. Otherwise the last namespace, which is the user's own, is named.
    async fn permitted(&self) -> Result<Vec<&Terms>, NoPod> {
        let read = async |namespace: &String| {
            let missing_permission = rights::missing(self.client, namespace).await;
            let limit_ranges = match missing_permission {
                None => resources::ranges(self.client, namespace).await,
                Some(_) => Vec::new(),
            };
            Terms { namespace: namespace.clone(), missing_permission, limit_ranges }
        };
        let read_all = || futures_util::future::join_all(self.namespaces.iter().map(read));
        let all = self.terms.get_or_init(read_all).await;
        let permitted: Vec<_> =
            all.iter().filter(|terms| terms.missing_permission.is_none()).collect();
        match all.last().and_then(|terms| terms.missing_permission.clone()) {
            Some(permission) if permitted.is_empty() => Err(NoPod::Permission(permission)),
            _ => Ok(permitted),
        }
    }

    /// As many of the node's pods as may be seen, and whether those are all.
    async fn pods_on(&self, node: &str, permitted: &[&Terms]) -> (Vec<Pod>, bool) {
        let fields = format!("spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed");
        let list = async |api: Api<Pod>| {
            list::all(&api, ListParams::default().fields(&fields), Some).await
        };
        if let Ok(all) = list(Api::all(self.client.clone())).await {
            return (all, true);
        }
        let mut pods = Vec::new();
        for Terms { namespace, .. } in permitted {
            pods.extend(
                list(Api::namespaced(self.client.clone(), namespace)).await.unwrap_or_default(),
            );
        }
        (pods, false)
    }

    fn payload(&self, architecture: &str) -> Result<Rc<Payload>, NoPod> {
        let mut known = self.payloads.borrow_mut();
        if !known.iter().any(|payload| payload.architecture == architecture) {
            known.extend(Payload::find(architecture).map(Rc::new));
        }
        known.iter().find(|payload| payload.architecture == architecture).cloned().ok_or_else(
            || NoPod::NoProbe {
                architecture: Quoted::of(architecture),
                directory: own_directory(),
            },
        )
    }
}

impl Plan {
    /// Asks admission in a dry run, and learns what it makes of the pod. A policy may allow only
    /// some registries, so the images that it refuses are dropped.
    async fn rehearse(&mut self, client: &Client) -> Result<(), ApiError> {
        let admitted = loop {
            match create::<Pod>(client, self.objects(0).pod(), true).await {
                Err(error) if error.is_lasting() && self.images.len() > 1 => {
                    if error.to_string().contains("violates PodSecurity") {
                        return Err(error);
                    }
                    self.images.remove(0);
                }
                outcome => break outcome?,
            }
        };
        let mut containers = admitted.data["spec"]["containers"].as_array().into_iter().flatten();
        self.must_pull = containers.any(|container| {
            container["name"] == CONTAINER && container["imagePullPolicy"] == "Always"
        });
        create::<ConfigMap>(client, self.objects(0).config_map(), true).await.map(drop)
    }

    /// With a new name, and the image at this index.
    pub(super) fn objects(&self, image: usize) -> Objects<'_> {
        Objects {
            name: new_name(),
            namespace: &self.namespace,
            node: &self.node,
            image: &self.images[image],
            payload: &self.payload,
            life: (START_LIMIT + UPLOAD_LIMIT).saturating_add(self.limit),
            is_critical: self.is_critical,
            resources: &self.resources,
        }
    }

    /// What would be created first.
    pub fn preview(&self) -> [Value; 2] {
        let objects = self.objects(0);
        [objects.config_map(), objects.pod()]
    }
}

/// Sends the object as it stands, with fields that the library's types may lack.
pub(super) async fn create<K: Resource<DynamicType = ()>>(
    client: &Client,
    object: Value,
    dry_run: bool,
) -> Result<DynamicObject, ApiError> {
    let object: DynamicObject = serde_json::from_value(object).expect("our own object");
    let namespace = object.metadata.namespace.as_deref().unwrap_or_default();
    let api = Api::namespaced_with(client.clone(), namespace, &ApiResource::erase::<K>(&()));
    with_timeout(api.create(&PostParams { dry_run, ..PostParams::default() }, &object)).await
}
