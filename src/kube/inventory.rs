//! Listing all that runs, or is due to run, with its images and pull secrets.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    fmt::Debug,
};

use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::{DaemonSet, Deployment},
        batch::v1::{CronJob, Job},
        core::v1::{Pod, PodTemplateSpec, ServiceAccount},
    },
};
use kube::{Api, Client, Resource, ResourceExt, api::ListParams};
use serde::de::DeserializeOwned;

use super::{
    admission::{self, Mutators},
    error::ApiError,
    list,
    placement::placement,
    pod::MIRROR_ANNOTATION,
    probe_pod,
    scope::{self, EmptyScope},
    secrets,
    templates::{self, Template},
    waiting::images,
    workload::{self, Kind},
};
use crate::model::{
    ImageUser, PodImage,
    inventory::{Placement, Running, Workload},
    text,
};

pub struct Lister<'a> {
    pub client: &'a Client,
    /// None for all.
    pub namespace: Option<&'a str>,
    pub selector: Option<&'a str>,
}

#[derive(Default)]
pub struct Inventory {
    pub workloads: Vec<Workload>,
    pub gaps: Vec<Gap>,
    /// What was not seen, but keeps no audit from passing.
    pub notes: Vec<Gap>,
}

/// A kind of object, or a workload, that could not be read.
pub struct Gap {
    pub what: String,
    pub why: String,
}

impl Gap {
    fn unlisted((what, error): (String, ApiError)) -> Self {
        Self { what, why: error.to_string() }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("cannot list pods: {0}")]
    Pods(ApiError),
    #[error(transparent)]
    Empty(#[from] EmptyScope),
}

/// The pull secrets of service accounts, by namespace and name.
type Accounts = HashMap<(String, String), Vec<String>>;
type Listed<T> = Result<Vec<T>, (String, ApiError)>;

impl Lister<'_> {
    /// It fails if the pods cannot be listed, or if the namespace or the selector is mistaken.
    pub async fn run(&self) -> Result<Inventory, ListError> {
        let has_ended = |job: &Job| {
            let mut conditions = job.status.iter().flat_map(|it| it.conditions.iter().flatten());
            conditions.any(|it| ["Complete", "Failed"].contains(&&*it.type_) && it.status == "True")
        };
        let account = |it: ServiceAccount| {
            let key = (it.namespace()?, it.name_any());
            Some((key, secrets::listed(&it.image_pull_secrets?).collect::<Vec<_>>()))
        };
        let (deployments, sets, daemons, jobs, schedules, accounts) = tokio::join!(
            self.templates(Kind::Deployment, |it: Deployment| Some(it.spec?.template)),
            self.templates(Kind::StatefulSet, templates::of_stateful_set),
            self.templates(Kind::DaemonSet, |it: DaemonSet| Some(it.spec?.template)),
            self.templates(Kind::Job, |it: Job| Some(
                (!has_ended(&it)).then_some(it.spec)??.template
            )),
            self.templates(Kind::CronJob, |it: CronJob| Some(it.spec?.job_template.spec?.template)),
            self.list(ListParams::default(), account),
        );
        let mut gaps = Vec::new();
        let accounts: Option<HashMap<_, _>> =
            accounts.map(HashMap::from_iter).map_err(|gap| gaps.push(Gap::unlisted(gap))).ok();
        let mut templates = Vec::new();
        for listed in [deployments, sets, daemons, jobs, schedules] {
            match listed {
                Ok(listed) => templates.extend(listed),
                Err(gap) => gaps.push(Gap::unlisted(gap)),
            }
        }
        templates::admit(self.client, &mut templates).await;
        let has_unadmitted = templates.iter().any(|template| template.unadmitted.is_some());
        let may_rewrite =
            has_unadmitted && admission::mutators(self.client).await != Mutators::Absent;
        let mut workloads = Vec::new();
        for template in templates {
            match workload_of_template(template, accounts.as_ref()) {
                Ok(workload) => workloads.extend(workload),
                Err(gap) => gaps.push(gap),
            }
        }
        let pods = self.pods(&workloads).await.map_err(|(_, error)| ListError::Pods(error))?;
        // A webhook may add secrets to each pod that is made from a template.
        let by_name: HashMap<_, _> =
            pods.iter().map(|pod| ((&pod.namespace, &pod.name), pod)).collect();
        for template in workloads.iter_mut().filter(|template| template.names_in_doubt.is_some()) {
            let pod = by_name.get(&(&template.namespace, &template.name));
            if let Some(pod) = pod.filter(|_| template.secret_names.is_empty()) {
                template.secret_names.clone_from(&pod.secret_names);
            }
            template.names_in_doubt.take_if(|_| !may_rewrite);
        }
        templates::confirm_by_pods(&mut workloads, &pods);
        workloads.extend(pods);
        if workloads.is_empty() {
            // What could not be listed may match the selector.
            let selector = self.selector.filter(|_| gaps.is_empty());
            let unseen = scope::check_empty(self.client, self.namespace, selector).await?;
            gaps.extend(
                unseen.map(|error| Gap::unlisted(("whether the namespace exists".into(), error))),
            );
        }
        Ok(Inventory { workloads, gaps, notes: Vec::new() })
    }

    async fn list<K, T>(&self, chosen: ListParams, keep: impl Fn(K) -> Option<T>) -> Listed<T>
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
        list::all(&api, chosen, keep).await.map_err(|error| (K::plural(&()).into(), error))
    }

    fn chosen(&self) -> ListParams {
        ListParams { label_selector: self.selector.map(Into::into), ..ListParams::default() }
    }

    async fn templates<K>(
        &self,
        kind: Kind,
        template: impl Fn(K) -> Option<PodTemplateSpec>,
    ) -> Listed<Template>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
            + Clone
            + DeserializeOwned
            + Debug,
    {
        let read = |object: K| {
            let owner = workload::Workload { kind, name: object.name_any() };
            Some(Template::new(owner, object.namespace()?, template(object)?))
        };
        self.list(self.chosen(), read).await
    }

    /// Pods that are alike become one workload as each page is read, which bounds the memory.
    async fn pods(&self, templates: &[Workload]) -> Listed<Workload> {
        let listed: HashMap<_, _> =
            templates.iter().map(|it| ((it.namespace.clone(), it.name.clone()), it)).collect();
        let alike = RefCell::new(HashMap::<_, Workload>::new());
        let add = |pod: Pod| {
            let (namespace, mut owners) = (pod.namespace()?, workload::owners(&pod));
            let spec = pod.spec.as_ref().filter(|_| !probe_pod::is_ours(&pod.metadata))?;
            let template =
                owners.iter().find_map(|it| listed.get(&(namespace.clone(), it.to_string())));
            let is_static = pod.annotations().contains_key(MIRROR_ANNOTATION);
            let is_replaced = !pod.owner_references().is_empty() && !is_static;
            let is_placed_anew = spec.node_name.is_none() || (is_replaced && template.is_none());
            let mut new = workload_of(&pod, namespace, owners.pop()?.to_string());
            new.bounds = template.map_or_else(|| placement(spec, false), |it| it.bounds.clone());
            new.placement = is_placed_anew.then(|| placement(spec, false));
            let images: Vec<_> =
                new.images.iter().map(|it| (it.image.clone(), it.pull_policy)).collect();
            let key = (new.namespace.clone(), new.name.clone(), images, new.secret_names.clone());
            let mut alike = alike.borrow_mut();
            let known = alike.entry(key).or_insert_with(|| new.clone());
            known.placement = known.placement.take().or(new.placement);
            known.nodes.extend(spec.node_name.clone());
            known.running.extend(running(&pod, &new.images));
            None::<()>
        };
        self.list(self.chosen().fields("status.phase!=Succeeded,status.phase!=Failed"), add)
            .await?;
        let mut pods: Vec<_> = alike.into_inner().into_values().collect();
        pods.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        Ok(pods)
    }
}

/// None if its secrets are those of a service account, and `accounts` could not be listed.
fn workload_of_template(
    template: Template,
    accounts: Option<&Accounts>,
) -> Result<Option<Workload>, Gap> {
    let Template { owner, pod, unadmitted, unplaced } = template;
    let namespace = pod.namespace().unwrap_or_default();
    if let Some(why) = unplaced {
        let why = format!("its RuntimeClass cannot be read: {why}");
        return Err(Gap { what: text::printable(&format!("{namespace}/{owner}"), 600), why });
    }
    let Some(spec) = &pod.spec else { return Ok(None) };
    let placed = Placement { is_per_node: owner.kind == Kind::DaemonSet, ..placement(spec, true) };
    let mut workload = workload_of(&pod, namespace.clone(), owner.to_string());
    if unadmitted.is_some() && workload.secret_names.is_empty() {
        let Some(accounts) = accounts else { return Ok(None) };
        let account = spec.service_account_name.clone().filter(|name| !name.is_empty());
        let inherited = accounts.get(&(namespace, account.unwrap_or_else(|| "default".into())));
        workload.secret_names = inherited.cloned().unwrap_or_default();
    }
    Ok(Some(Workload {
        placement: Some(placed.clone()),
        bounds: placed,
        names_in_doubt: unadmitted,
        ..workload
    }))
}

fn workload_of(pod: &Pod, namespace: String, name: String) -> Workload {
    let mut images = images(pod);
    let is_lasting = |user: &ImageUser| !matches!(user, ImageUser::EphemeralContainer(_));
    images.retain(|image| image.users.iter().any(is_lasting));
    let secret_names = secrets::names(pod).collect();
    Workload { namespace, name, images, secret_names, ..Workload::default() }
}

fn running(pod: &Pod, images: &[PodImage]) -> BTreeSet<Running> {
    let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
    let statuses =
        pod.status.iter().flat_map(|it| [&it.init_container_statuses, &it.container_statuses]);
    let running = statuses.flatten().flatten().filter_map(|status| {
        let has_name = |user: &ImageUser| {
            matches!(user, ImageUser::InitContainer(it) | ImageUser::Container(it) if *it == status.name)
        };
        let image = images.iter().find(|image| image.users.iter().any(has_name))?;
        // `REPOSITORY@DIGEST`, or the config's digest for an image that was loaded by hand.
        let digest = status.image_id.rsplit(['@', '/']).next().filter(|it| !it.is_empty())?;
        Some(Running { image: image.image.clone(), node: node?.clone(), digest: digest.into() })
    });
    running.collect()
}
