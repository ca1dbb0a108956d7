//! The pods that workloads' templates would become: as admission shows them, or else as written.

use std::collections::{HashMap, HashSet};

use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{PersistentVolumeClaimVolumeSource, Pod, PodSpec, PodTemplateSpec, Volume},
    node::v1::RuntimeClass,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, ObjectMeta},
};

use super::{
    admission,
    error::{ApiError, quote},
    list, workload,
};
use crate::model::{Quoted, inventory::Workload};

pub struct Template {
    pub owner: workload::Workload,
    pub pod: Pod,
    /// Why `pod` is as written, and not as admission would make it.
    pub unadmitted: Option<Quoted>,
    /// Why the nodes of its RuntimeClass are not known.
    pub unplaced: Option<Quoted>,
}

impl Template {
    pub fn new(owner: workload::Workload, namespace: String, template: PodTemplateSpec) -> Self {
        let written = template.metadata.unwrap_or_default();
        let metadata = ObjectMeta {
            namespace: Some(namespace),
            generate_name: Some(format!("{}-", owner.name)),
            labels: written.labels,
            annotations: written.annotations,
            ..ObjectMeta::default()
        };
        let pod = Pod { metadata, spec: template.spec, status: None };
        Self { owner, pod, unadmitted: None, unplaced: None }
    }
}

/// With the volumes that the controller adds, without which the pod would be invalid.
pub fn of_stateful_set(set: StatefulSet) -> Option<PodTemplateSpec> {
    let mut spec = set.spec?;
    let volumes = spec.template.spec.as_mut()?.volumes.get_or_insert_default();
    for name in spec.volume_claim_templates.iter().flatten().map(ResourceExt::name_any) {
        let claim_name = format!("{name}-{}-0", set.metadata.name.as_deref()?);
        let claim = PersistentVolumeClaimVolumeSource { claim_name, read_only: None };
        volumes.retain(|volume| volume.name != name);
        volumes.push(Volume { name, persistent_volume_claim: Some(claim), ..Volume::default() });
    }
    Some(spec.template)
}

/// Changes each pod as admission would. Where that cannot be seen, it applies the RuntimeClass.
pub async fn admit(client: &Client, templates: &mut [Template]) {
    let pods: Vec<_> = templates.iter().map(|template| &template.pod).collect();
    let answers = admission::dry_run(client, &pods).await;
    let mut with_class = Vec::new();
    for (template, answer) in templates.iter_mut().zip(answers) {
        match answer {
            Ok(admitted) => template.pod.spec = admitted.spec,
            Err(why) => {
                template.unadmitted = Some(why);
                let class =
                    template.pod.spec.as_ref().and_then(|spec| spec.runtime_class_name.clone());
                with_class.extend(class.map(|class| (class, template)));
            }
        }
    }
    if with_class.is_empty() {
        return;
    }
    let classes = runtime_classes(client).await;
    for (name, template) in with_class {
        let spec = template.pod.spec.get_or_insert_default();
        template.unplaced = schedule_by_name(&name, &classes, spec).err();
    }
}

pub async fn runtime_classes(client: &Client) -> Result<HashMap<String, RuntimeClass>, ApiError> {
    let by_name = |class: RuntimeClass| Some((class.name_any(), class));
    let classes = list::all(&Api::all(client.clone()), ListParams::default(), by_name).await;
    classes.map(HashMap::from_iter)
}

/// The error says why that class is not known.
pub fn schedule_by_name(
    name: &str,
    classes: &Result<HashMap<String, RuntimeClass>, ApiError>,
    spec: &mut PodSpec,
) -> Result<(), Quoted> {
    let classes = classes.as_ref().map_err(|error| quote(&error.to_string()))?;
    let class = classes.get(name).ok_or_else(|| quote(&format!("{name} does not exist")))?;
    schedule_by(class, spec);
    Ok(())
}

pub fn schedule_by(class: &RuntimeClass, spec: &mut PodSpec) {
    let rules = class.scheduling.clone().unwrap_or_default();
    spec.node_selector.get_or_insert_default().extend(rules.node_selector.unwrap_or_default());
    spec.tolerations.get_or_insert_default().extend(rules.tolerations.unwrap_or_default());
}

/// Clears the doubt about each template whose images all are in its own pods under the same names.
pub fn confirm_by_pods(templates: &mut [Workload], pods: &[Workload]) {
    let images = pods.iter().flat_map(|pod| {
        pod.images
            .iter()
            .map(|image| (pod.namespace.as_str(), pod.name.as_str(), image.image.as_str()))
    });
    let admitted: HashSet<_> = images.collect();
    for template in templates {
        let is_admitted =
            |image: &str| admitted.contains(&(&template.namespace, &template.name, image));
        if template.images.iter().all(|image| is_admitted(&image.image)) {
            template.names_in_doubt = None;
        }
    }
}
