//! Reading the Events and the templates, and making up a pod for each workload that has none.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashSet},
    fmt::Debug,
};

use jiff::Timestamp;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        batch::v1::{CronJob, Job},
        core::v1::{
            Container, Event, LocalObjectReference, Pod, PodSpec, PodTemplateSpec, ServiceAccount,
        },
    },
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    choose::{History, Podless},
    gone::{self, Creation, GonePod, Pulled},
    jobs::{JobRun, Schedule},
};
use crate::{
    kube::{
        admission,
        client::with_timeout,
        error::ApiError,
        list,
        placement::placement,
        templates::{self, Template},
        workload::{Kind, Workload, is_name},
    },
    model::{PodPresence, PullPolicy, StandIn, StandInSecrets, TroubledPod, Wait, WaitingImage},
};

pub struct Search<'a> {
    pub client: &'a Client,
    /// None for all.
    pub namespace: Option<&'a str>,
    pub selector: Option<&'a str>,
    /// Empty for all.
    pub named: &'a [Workload],
    /// The uids of the pods whose own status tells how their pulls went.
    pub live_pods: &'a HashSet<String>,
    /// The workloads that have such a pod.
    pub with_pods: &'a HashSet<Workload>,
    /// Receives the reason for which a list could not be read.
    pub unlisted: &'a OnceCell<ApiError>,
}

impl Search<'_> {
    /// `read` turns a pod into what `why` needs. It fails if a named workload has left no trace.
    pub async fn run(
        &self,
        read: impl Fn(&Pod) -> TroubledPod,
    ) -> Result<Vec<TroubledPod>, (Workload, ApiError)> {
        let mut found = Vec::new();
        for (namespace, history) in self.histories().await {
            let podless = history.podless(self.named, Timestamp::now()).into_iter();
            // The labels of a deleted Job are not known.
            let is_chosen = |one: &Podless| self.selector.is_none() || one.template.is_some();
            found.extend(podless.filter(is_chosen).map(|one| (namespace.clone(), one)));
        }
        // A pod of a StatefulSet comes again under its old name.
        found
            .retain(|(_, one)| one.owner.kind != Kind::Pod || !self.with_pods.contains(&one.owner));
        let namespace = self.namespace.unwrap_or_default();
        for owner in self.named.iter().filter(|&owner| !self.with_pods.contains(owner)) {
            if found.iter().any(|(_, one)| one.owner == *owner) {
                continue;
            }
            let object = owner.get(self.client, namespace).await;
            let template = template_of(owner.kind, object.map_err(|error| (owner.clone(), error))?);
            if template.is_some() && self.selector.is_none() {
                let podless = Podless { owner: owner.clone(), template, last_pod: None };
                found.push((namespace.into(), podless));
            }
        }
        Ok(self.stand_ins(found, read).await)
    }

    /// By namespace.
    async fn histories(&self) -> BTreeMap<String, History> {
        let mut all = BTreeMap::<String, History>::new();
        let may_be_gone = |workload: &Workload| match workload.kind {
            Kind::Job | Kind::CronJob => true,
            Kind::Pod => !self.with_pods.contains(workload),
            _ => false,
        };
        if !self.named.is_empty() && !self.named.iter().any(may_be_gone) {
            return all;
        }
        let of_gone_pod = |event: Event| {
            let is_gone = !self.live_pods.contains(event.involved_object.uid.as_ref()?);
            (is_gone && gone::is_about_pull(&event)).then_some(event)
        };
        let chosen =
            ListParams { label_selector: self.selector.map(Into::into), ..Default::default() };
        let (warnings, jobs, schedules) = tokio::join!(
            self.list(events("Pod", "type=Warning"), of_gone_pod),
            self.list::<Job, _>(chosen.clone(), JobRun::of),
            self.list::<CronJob, _>(chosen, Schedule::of),
        );
        for (namespace, jobs) in jobs {
            all.entry(namespace).or_default().jobs = jobs;
        }
        for (namespace, schedules) in schedules {
            all.entry(namespace).or_default().schedules = schedules;
        }
        if warnings.is_empty() {
            return all;
        }
        let (mut pulled, mut creations) = tokio::join!(
            self.list(events("Pod", "reason=Pulled"), |event: Event| Pulled::of(&event)),
            self.list(events("Job", "reason=SuccessfulCreate"), |event: Event| Creation::of(
                &event
            )),
        );
        for (namespace, warnings) in warnings {
            let history = all.entry(namespace.clone()).or_default();
            history.pulled = pulled.remove(&namespace).unwrap_or_default();
            history.creations = creations.remove(&namespace).unwrap_or_default();
            history.gone = gone::pods(&warnings, &history.pulled);
        }
        all
    }

    /// What `keep` makes of each object, by namespace.
    async fn list<K, T>(
        &self,
        chosen: ListParams,
        keep: impl Fn(K) -> Option<T>,
    ) -> BTreeMap<String, Vec<T>>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
            + Clone
            + DeserializeOwned
            + Debug,
    {
        let api = match self.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        };
        let listed =
            list::all(&api, chosen, |object: K| Some((object.namespace()?, keep(object)?)));
        let mut all = BTreeMap::<_, Vec<_>>::new();
        let listed = listed.await.unwrap_or_else(|error| {
            if !matches!(error, ApiError::NotFound(_)) {
                self.unlisted.get_or_init(|| error);
            }
            Vec::new()
        });
        for (namespace, kept) in listed {
            all.entry(namespace).or_default().push(kept);
        }
        all
    }

    async fn stand_ins(
        &self,
        found: Vec<(String, Podless)>,
        read: impl Fn(&Pod) -> TroubledPod,
    ) -> Vec<TroubledPod> {
        let mut pods = Vec::new();
        let mut templates = Vec::new();
        let mut last_pods = Vec::new();
        for (namespace, Podless { owner, template, last_pod }) in found {
            if let Some(template) = template {
                templates.push(Template::new(owner, namespace, template));
                last_pods.push(last_pod);
            } else if let Some(last_pod) = last_pod {
                let template = Template::new(owner, namespace, from_events(&last_pod));
                let mut pod = stand_in(template, Some(last_pod), &read);
                if let Some(stand_in) = &mut pod.stand_in
                    && pod.identity.secret_names.is_empty()
                {
                    stand_in.secrets = StandInSecrets::Unknown;
                }
                pods.push(pod);
            }
        }
        templates::admit(self.client, &mut templates).await;
        let has_unadmitted = templates.iter().any(|template| template.unadmitted.is_some());
        let may_rewrite =
            has_unadmitted && admission::mutators(self.client).await != admission::Mutators::Absent;
        for (mut template, last_pod) in templates.into_iter().zip(last_pods) {
            let is_precaution = self.named.is_empty() && last_pod.is_none();
            if template.unadmitted.is_some() {
                // A name that no pod may ever get must not fail a namespace.
                if is_precaution && may_rewrite {
                    continue;
                }
                self.add_secrets_of_account(&mut template.pod).await;
            }
            let mut pod = stand_in(template, last_pod, &read);
            if let Some(stand_in) = &mut pod.stand_in {
                stand_in.is_precaution = is_precaution;
            }
            pods.push(pod);
        }
        pods
    }

    /// As admission would, for a pod that names none of its own.
    async fn add_secrets_of_account(&self, pod: &mut Pod) {
        let namespace = pod.namespace().unwrap_or_default();
        let spec = pod.spec.get_or_insert_default();
        let name = spec.service_account_name.as_deref().filter(|name| is_name(name));
        if spec.image_pull_secrets.as_ref().is_none_or(Vec::is_empty) {
            let api = Api::<ServiceAccount>::namespaced(self.client.clone(), &namespace);
            let account = with_timeout(api.get(name.unwrap_or("default"))).await;
            spec.image_pull_secrets = account.ok().and_then(|account| account.image_pull_secrets);
        }
    }
}

fn events(kind: &str, field: &str) -> ListParams {
    ListParams::default().fields(&format!("involvedObject.kind={kind},{field}"))
}

/// None if no pod is to come of it.
fn template_of(kind: Kind, object: DynamicObject) -> Option<PodTemplateSpec> {
    let path = match kind {
        Kind::Pod => return None,
        Kind::StatefulSet => return templates::of_stateful_set(object.try_parse().ok()?),
        Kind::Job if !object.data["status"]["completionTime"].is_null() => return None,
        Kind::CronJob => "/spec/jobTemplate/spec/template",
        _ => "/spec/template",
    };
    PodTemplateSpec::deserialize(object.data.pointer(path)?).ok()
}

/// As much of a deleted pod's spec as its Events show. It is known to fit only its old node.
fn from_events(pod: &GonePod) -> PodTemplateSpec {
    let container = |pull: &WaitingImage| {
        let policy = if pull.policy == PullPolicy::Never { "Never" } else { "IfNotPresent" };
        Container {
            name: "(deleted)".into(),
            image: Some(pull.image.clone()),
            image_pull_policy: Some(policy.into()),
            ..Container::default()
        }
    };
    let secret = |name: &String| LocalObjectReference { name: name.clone() };
    let spec = PodSpec {
        containers: pod.pulls.iter().map(container).collect(),
        image_pull_secrets: Some(pod.missing_secrets.iter().map(secret).collect()),
        node_name: pod.node.clone(),
        ..PodSpec::default()
    };
    PodTemplateSpec { metadata: None, spec: Some(spec) }
}

/// It waits for the images that its last pod lacked, or else for all.
fn stand_in(
    template: Template,
    last_pod: Option<GonePod>,
    read: impl Fn(&Pod) -> TroubledPod,
) -> TroubledPod {
    let spec = template.pod.spec.as_ref();
    let placement = spec.map(|spec| placement(spec, true)).unwrap_or_default();
    let mut pod = read(&template.pod);
    pod.workload = template.owner.to_string();
    pod.identity.name = template.owner.name;
    pod.stand_in = Some(StandIn { placement, ..StandIn::default() });
    pod.presence = PodPresence::Unmade;
    let wait_of = |image: &str| {
        let failed = last_pod.as_ref()?.pulls.iter().find(|pull| pull.image == image)?;
        Some(failed.wait.clone())
    };
    let pulls = pod.images.iter().map(|image| WaitingImage {
        image: image.image.clone(),
        policy: image.pull_policy,
        wait: wait_of(&image.image).unwrap_or_default(),
    });
    pod.pulls = pulls.collect();
    let has_failed = |pull: &WaitingImage| pull.wait != Wait::Other;
    if let Some(last_pod) = last_pod.filter(|_| pod.pulls.iter().any(has_failed)) {
        pod.pulls.retain(has_failed);
        pod.identity.name = last_pod.name;
        pod.identity.uid = last_pod.uid;
        pod.node = last_pod.node;
        pod.presence = PodPresence::Gone;
    }
    pod
}
