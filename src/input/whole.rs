//! What a cluster needs of Kubernetes objects beyond their images: whole pod templates, for
//! admission and the scheduler, and what else the objects would bring about.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    documents::{self, Document},
    images::ObjectId,
};

/// Kinds whose operator makes a Secret, and where each may name it. By default it has their name.
const SECRET_MAKERS: [(&str, &str); 3] = [
    ("ExternalSecret", "/spec/target/name"),
    ("SealedSecret", "/spec/template/metadata/name"),
    ("VaultStaticSecret", "/spec/destination/name"),
];

pub type Labels = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(from = "Value")]
pub struct WholeObjects {
    /// Each has `metadata` and `spec`, as written.
    pub templates: Vec<(ObjectId, Value)>,
    pub labels: HashMap<ObjectId, Labels>,
    /// Objects from which an operator makes a Secret, with that Secret's name.
    pub secret_makers: Vec<(ObjectId, String)>,
    /// By name, each one's `scheduling`.
    pub runtime_classes: HashMap<String, Value>,
}

impl Document for WholeObjects {
    fn is_useful(&self) -> bool {
        true
    }
}

impl From<Value> for WholeObjects {
    fn from(document: Value) -> Self {
        let mut objects = Self::default();
        objects.add(&document, None);
        objects
    }
}

impl WholeObjects {
    /// `text` has been read for its images already. If it has what JSON cannot hold, such as a map
    /// for a key, those images are left without their templates.
    pub fn read(&mut self, text: &str) {
        for document in documents::parse::<Self>(text).ok().flatten().unwrap_or_default() {
            self.templates.extend(document.templates);
            self.labels.extend(document.labels);
            self.secret_makers.extend(document.secret_makers);
            self.runtime_classes.extend(document.runtime_classes);
        }
    }

    /// `listed_kind` is for the items of a `PodList`, which carry no kind of their own.
    fn add(&mut self, object: &Value, listed_kind: Option<&str>) {
        let kind = object["kind"].as_str().or(listed_kind).filter(|kind| !kind.is_empty());
        if let Some(items) = object.as_array().or(object["items"].as_array()) {
            let listed_kind = kind.and_then(|kind| kind.strip_suffix("List"));
            return items.iter().for_each(|item| self.add(item, listed_kind));
        }
        let Some(kind) = kind else { return };
        let metadata = &object["metadata"];
        let id = ObjectId::new(kind, |key| metadata[key].as_str());
        let name = id.name.clone().unwrap_or_default();
        if let Some((_, field)) = SECRET_MAKERS.iter().find(|(maker, _)| *maker == kind) {
            let secret = object.pointer(field).and_then(Value::as_str).unwrap_or(&name);
            self.secret_makers.push((id.clone(), secret.into()));
        }
        if kind == "RuntimeClass" {
            self.runtime_classes.insert(name.clone(), object["scheduling"].clone());
        }
        let mut templates = Vec::new();
        find_templates(object, &mut templates);
        for mut template in templates {
            add_claimed_volumes(&mut template["spec"], &object["spec"], &name);
            self.templates.push((id.clone(), template));
        }
        let labels = metadata["labels"].as_object().into_iter().flatten();
        let labels = labels.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into())));
        self.labels.insert(id, labels.collect());
    }
}

/// A pod spec is known by its shape, and its pod's metadata is beside it.
fn find_templates(parent: &Value, found: &mut Vec<Value>) {
    let fields = parent.as_object().into_iter().flatten();
    let fields = fields.filter(|(key, _)| !["metadata", "status"].contains(&key.as_str()));
    let items = parent.as_array().into_iter().flatten();
    for child in fields.map(|(_, value)| value).chain(items) {
        if child["containers"].is_array() {
            found.push(json!({"metadata": parent["metadata"], "spec": child}));
        } else {
            find_templates(child, found);
        }
    }
}

/// The volumes that a StatefulSet's controller adds, without which the pod would be invalid.
fn add_claimed_volumes(pod_spec: &mut Value, owner_spec: &Value, owner: &str) {
    let claims = owner_spec["volumeClaimTemplates"].as_array().into_iter().flatten();
    for name in claims.filter_map(|claim| claim["metadata"]["name"].as_str()) {
        let mut volumes = pod_spec["volumes"].as_array().cloned().unwrap_or_default();
        volumes.retain(|volume| volume["name"] != name);
        let claim = json!({"claimName": format!("{name}-{owner}-0")});
        volumes.push(json!({"name": name, "persistentVolumeClaim": claim}));
        pod_spec["volumes"] = volumes.into();
    }
}
