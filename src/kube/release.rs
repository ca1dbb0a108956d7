//! The workloads that a release would bring, as the cluster would run them. Nothing is applied.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures_util::{StreamExt, stream};
use k8s_openapi::api::{
    core::v1::{Pod, PodSpec},
    node::v1::RuntimeClass,
};
use kube::{Client, api::DynamicObject};
use serde_json::{Map, Value, json};

use super::{
    accounts::{Accounts, PodLogins},
    admission::{self, Mutators},
    error::{ApiError, quote},
    inventory::{Gap, Inventory},
    placement::placement,
    scope, secrets, templates,
    waiting::images,
    workload::is_name,
};
use crate::{
    input::{DuePod, Release},
    model::{
        FetchedSecret, PodImage, Quoted, SecretContent,
        cure::Manager,
        inventory::{Placement, Workload, Written},
        text,
    },
};

const READS_AT_ONCE: usize = 8;
/// Admission adds the account's secrets only to a pod that names none. This keeps them out.
const NO_SECRET: &str = "pullprobe-no-secret";
const SCHEDULING_FIELDS: [&str; 5] = ["nodeName", "nodeSelector", "affinity", "tolerations", "os"];

/// A release, and what the cluster has of the things that it needs.
pub struct Preview<'a> {
    client: &'a Client,
    release: &'a Release,
    /// The namespaces that do not exist yet.
    absent: BTreeSet<&'a str>,
    accounts: Accounts,
    mutators: Mutators,
}

impl<'a> Preview<'a> {
    pub async fn new(client: &'a Client, release: &'a Release) -> Self {
        let namespaces: BTreeSet<_> = release.pods.iter().map(|pod| &*pod.namespace).collect();
        let if_absent = async |name: &'a str| {
            let is_absent =
                !is_name(name) || matches!(scope::exists(client, name).await, Ok(false));
            is_absent.then_some(name)
        };
        let absent = stream::iter(namespaces).map(if_absent).buffer_unordered(READS_AT_ONCE);
        let (absent, mutators) =
            tokio::join!(absent.collect::<Vec<_>>(), admission::mutators(client));
        let absent: BTreeSet<_> = absent.into_iter().flatten().collect();
        let present = release.pods.iter().filter(|pod| !absent.contains(&*pod.namespace));
        let accounts = Accounts::fetch(client, present).await;
        Self { client, release, absent, accounts, mutators }
    }

    pub async fn inventory(&self) -> Inventory {
        let pods = &self.release.pods;
        let logins: Vec<_> =
            pods.iter().map(|pod| self.accounts.logins(pod, self.release)).collect();
        let admitted = self.admit(&logins).await;
        let needs_class = |(pod, answer): (&DuePod, &Option<Result<Pod, Quoted>>)| {
            class_of(pod).is_some() && !matches!(answer, Some(Ok(_)))
        };
        let classes = if pods.iter().zip(&admitted).any(needs_class) {
            templates::runtime_classes(self.client).await
        } else {
            Ok(HashMap::new())
        };
        let mut inventory = Inventory::default();
        inventory.notes.extend(self.absent.iter().map(|namespace| Gap {
            what: format!("admission in namespace {}", quote(namespace)),
            why: "the namespace does not exist yet, so names were checked as written".into(),
        }));
        for ((due, logins), answer) in pods.iter().zip(logins).zip(admitted) {
            let what = text::printable(&format!("{}/{}", due.namespace, due.name()), 600);
            let (admitted, refusal) = match answer {
                Some(Ok(pod)) => (pod.spec, None),
                Some(Err(why)) => (None, Some(why)),
                None => (None, None),
            };
            let mut workload = match self.workload(due, logins, admitted, &classes) {
                Ok(workload) => workload,
                Err(why) => {
                    inventory.gaps.push(Gap { what, why });
                    continue;
                }
            };
            // A pipeline may not list webhooks, and must still be told of a missing tag.
            match (refusal, self.mutators) {
                (None, _) | (_, Mutators::Absent) => {}
                (why, Mutators::Present) if due.template.is_some() => workload.names_in_doubt = why,
                (Some(why), _) => inventory.notes.push(Gap {
                    what: format!("admission of {what}"),
                    why: format!("names were checked as written, since {why}"),
                }),
            }
            inventory.workloads.push(workload);
        }
        inventory
    }

    /// For each pod, the outcome of its dry run, if one could tell anything.
    async fn admit(&self, logins: &[PodLogins]) -> Vec<Option<Result<Pod, Quoted>>> {
        let draft = |(due, logins): (&DuePod, &PodLogins)| {
            let may_change = due.template.is_some() || self.mutators != Mutators::Absent;
            let is_possible = !self.absent.contains(&*due.namespace);
            (may_change && is_possible).then(|| self.draft(due, logins))
        };
        let drafts: Vec<_> = self.release.pods.iter().zip(logins).map(draft).collect();
        let valid: Vec<_> = drafts.iter().flatten().flatten().collect();
        let mut answers = admission::dry_run(self.client, &valid).await.into_iter();
        let answer = |draft: &Option<Result<DynamicObject, Quoted>>| match draft.as_ref()? {
            Ok(_) => answers.next(),
            Err(why) => Some(Err(why.clone())),
        };
        drafts.iter().map(answer).collect()
    }

    /// The pod for a dry run. It refers to nothing that only the release would create.
    fn draft(&self, due: &DuePod, logins: &PodLogins) -> Result<DynamicObject, Quoted> {
        let template = due.template.clone().unwrap_or_else(|| lone_template(due));
        let mut spec = template["spec"].as_object().cloned().unwrap_or_default();
        for field in ["serviceAccount", "priorityClassName", "priority", "preemptionPolicy"] {
            spec.remove(field);
        }
        if class_of(due).is_some_and(|class| self.release.runtime_class(class).is_some()) {
            spec.remove("runtimeClassName");
        }
        let account = if logins.account_exists { &*due.account } else { "default" };
        spec.insert("serviceAccountName".into(), account.into());
        let is_overridden =
            !logins.account_exists || self.release.account(&due.namespace, &due.account).is_some();
        let placeholder = (logins.names.is_empty() && is_overridden).then_some(NO_SECRET);
        let names = logins.names.iter().map(String::as_str).chain(placeholder);
        spec.insert("imagePullSecrets".into(), names.map(|name| json!({"name": name})).collect());
        let owner = due.object.as_ref().and_then(|object| object.name.as_deref());
        let metadata = json!({
            "namespace": due.namespace,
            "generateName": format!("{}-", owner.filter(|name| is_name(name)).unwrap_or("pod")),
            "labels": template["metadata"]["labels"],
            "annotations": template["metadata"]["annotations"],
        });
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        serde_json::from_value(pod).map_err(|_| quote("a label or an annotation is not a string"))
    }

    /// The error says why it is not known where the pod may run.
    fn workload(
        &self,
        due: &DuePod,
        mut logins: PodLogins,
        admitted: Option<PodSpec>,
        classes: &Result<HashMap<String, RuntimeClass>, ApiError>,
    ) -> Result<Workload, String> {
        let is_admitted = admitted.is_some();
        let mut pulled = due.images.clone();
        let mut spec = if let Some(spec) = admitted {
            let pod = Pod { spec: Some(spec), ..Pod::default() };
            pulled = images(&pod);
            // What admission adds to a made-up pod says nothing of the real one.
            pulled.retain(|image| due.template.is_some() || as_written(due, image).is_some());
            logins.names = secrets::names(&pod).filter(|name| name != NO_SECRET).collect();
            logins.unknown.take_if(|_| logins.account_exists);
            pod.spec.unwrap_or_default()
        } else {
            scheduling_as_written(due)?
        };
        if let Some(name) = class_of(due) {
            let unreadable = |why: String| format!("its RuntimeClass cannot be read: {why}");
            match self.release.runtime_class(name) {
                Some(rules) => {
                    let scheduling = serde_json::from_value(rules.clone());
                    let scheduling = scheduling.map_err(|_| unreadable("it is invalid".into()))?;
                    let class = RuntimeClass { scheduling, ..RuntimeClass::default() };
                    templates::schedule_by(&class, &mut spec);
                }
                None if is_admitted => {}
                None => templates::schedule_by_name(name, classes, &mut spec)
                    .map_err(|why| unreadable(why.to_string()))?,
            }
        }
        let is_per_node = due.object.as_ref().is_some_and(|object| object.kind == "DaemonSet");
        let placed = Placement { is_per_node, ..placement(&spec, true) };
        let is_in_input = |name: &&String| self.release.secret(&due.namespace, name).is_some();
        Ok(Workload {
            namespace: due.namespace.clone(),
            name: due.name(),
            written: written(due, &pulled),
            images: pulled,
            secrets_in_input: logins.names.iter().filter(is_in_input).cloned().collect(),
            secret_names: logins.names,
            unknown_account: logins.unknown.map(|why| (due.account.clone(), why)),
            mention: due.mention,
            manager: Manager::of(&due.labels, &BTreeMap::new()),
            placement: Some(placed.clone()),
            bounds: placed,
            ..Workload::default()
        })
    }

    /// Each workload's pull secrets: the release's own first, and then its namespace's.
    pub async fn secrets(&self, workloads: &[Workload]) -> Vec<Vec<FetchedSecret>> {
        let mut cache = secrets::SecretCache::default();
        for workload in workloads {
            let namespace = &*workload.namespace;
            for name in &workload.secret_names {
                let missing = self.absent.contains(namespace).then_some(&SecretContent::Missing);
                if let Some(content) = self.release.secret(namespace, name).or(missing) {
                    cache.assume(namespace, name, content);
                }
            }
        }
        let mut all = cache.of_workloads(self.client, workloads).await;
        for (workload, fetched) in workloads.iter().zip(&mut all) {
            for secret in fetched.iter_mut() {
                let maker = self.release.secret_maker(&secret.namespace, &secret.name);
                if let (Some(kind), SecretContent::Missing) = (maker, &secret.content) {
                    let why = format!("the input's {kind} will make it");
                    secret.content = SecretContent::Unread(why);
                }
            }
            fetched.extend(workload.unknown_account.iter().map(|(account, why)| FetchedSecret {
                namespace: workload.namespace.clone(),
                name: format!("(any of service account {account})"),
                content: SecretContent::Unread(why.to_string()),
            }));
        }
        all
    }
}

fn class_of(due: &DuePod) -> Option<&str> {
    due.template.as_ref()?["spec"]["runtimeClassName"].as_str().filter(|name| !name.is_empty())
}

/// A pod for an image that is named outside any pod spec. Every level of Pod Security admits it.
fn lone_template(due: &DuePod) -> Value {
    let security = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let image = due.images.first().map(|image| &image.image);
    json!({"spec": {"containers": [{"name": "app", "image": image, "securityContext": security}]}})
}

/// Only the fields that choose nodes, since the rest need not be valid for a pull to be checked.
fn scheduling_as_written(due: &DuePod) -> Result<PodSpec, String> {
    let Some(template) = &due.template else { return Ok(PodSpec::default()) };
    let field = |name: &str| (name.to_owned(), template["spec"][name].clone());
    let mut spec: Map<_, _> = SCHEDULING_FIELDS.into_iter().map(field).collect();
    spec.insert("containers".into(), json!([]));
    serde_json::from_value(spec.into()).map_err(|error| {
        format!("its rules of scheduling are invalid: {}", quote(&error.to_string()))
    })
}

/// The input's image for the same container or volume. None for one that admission added.
fn as_written<'a>(due: &'a DuePod, pulled: &PodImage) -> Option<&'a PodImage> {
    due.images.iter().find(|image| image.users.iter().any(|user| pulled.users.contains(user)))
}

fn written(due: &DuePod, pulled: &[PodImage]) -> BTreeMap<String, Written> {
    let of = |image: &PodImage| {
        let name = as_written(due, image).map(|written| written.image.clone());
        let place = match &name {
            Some(name) => due.places.get(name),
            None => due.places.values().min(),
        };
        (image.image.clone(), Written { name, place: place.cloned() })
    };
    pulled.iter().map(of).collect()
}
