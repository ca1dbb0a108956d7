//! The changes to a pod's spec, as a strategic merge patch. That merges lists by name, so it keeps
//! the other containers and secrets, and changes nothing the second time.

use serde_json::{Map, Value, json};

use crate::model::{
    ImageUser,
    cure::{Change, Cure},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Edit<'a> {
    added: Vec<&'a str>,
    removed: Vec<&'a str>,
    images: Vec<(&'a ImageUser, &'a str)>,
    if_not_present: Vec<&'a ImageUser>,
}

impl<'a> Edit<'a> {
    /// `cures` are of one workload.
    pub fn of(cures: &[&'a Cure]) -> Self {
        let mut edit = Self::default();
        for &cure in cures {
            let containers = &cure.target.containers;
            let inherited = cure.target.inherited_secrets.iter().map(String::as_str);
            for change in &cure.proposal.changes {
                match change {
                    Change::AddSecret { name } => {
                        edit.added.extend(inherited.clone().chain([name.as_str()]));
                    }
                    Change::RemoveSecret { name } => {
                        edit.added.extend(inherited.clone());
                        edit.removed.push(name);
                    }
                    Change::SetImage { image, .. } => {
                        edit.images.extend(containers.iter().map(|user| (user, image.as_str())));
                    }
                    Change::PullIfNotPresent { .. } => edit.if_not_present.extend(containers),
                    _ => {}
                }
            }
        }
        let mut seen = edit.removed.clone();
        edit.added.retain(|&name| {
            let is_new = !seen.contains(&name);
            seen.push(name);
            is_new
        });
        edit
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// `CONTAINER=IMAGE` for `kubectl set image`, if that makes the whole edit.
    pub fn only_images(&self) -> Option<Vec<String>> {
        let assignment = |&(user, image): &(&ImageUser, &str)| match user {
            ImageUser::Container(name) | ImageUser::InitContainer(name) => {
                Some(format!("{name}={image}"))
            }
            _ => None,
        };
        let rest = Self { images: Vec::new(), ..self.clone() };
        let assignments = self.images.iter().map(assignment).collect::<Option<Vec<_>>>();
        assignments.filter(|all| !all.is_empty() && rest.is_empty())
    }

    /// For a workload of this kind, such as `deployment`.
    pub fn patch(&self, kind: &str) -> Value {
        let spec = Value::Object(self.pod_spec());
        match kind {
            "pod" => json!({"spec": spec}),
            "cronjob" => json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": spec}}}}}),
            _ => json!({"spec": {"template": {"spec": spec}}}),
        }
    }

    /// Also takes out what the API server has added, and would refuse in a new Job or pod.
    pub fn patch_for_copy(&self, kind: &str) -> Value {
        let mut patch = self.patch(kind);
        if kind == "pod" {
            patch["spec"]["ephemeralContainers"] = Value::Null;
        } else {
            let labels =
                json!({"controller-uid": null, "batch.kubernetes.io/controller-uid": null});
            patch["spec"]["selector"] = Value::Null;
            patch["spec"]["template"]["metadata"] = json!({"labels": labels});
            patch["metadata"] = json!({"labels": labels});
        }
        patch
    }

    fn pod_spec(&self) -> Map<String, Value> {
        let mut spec = Map::new();
        let mut push = |list: &str, item: Value| {
            let list = spec.entry(list).or_insert_with(|| json!([]));
            list.as_array_mut().into_iter().for_each(|list| list.push(item.clone()));
        };
        for name in &self.added {
            push("imagePullSecrets", json!({"name": name}));
        }
        for name in &self.removed {
            push("imagePullSecrets", json!({"name": name, "$patch": "delete"}));
        }
        let images = self.images.iter().map(|&(user, image)| (user, ["image", "reference"], image));
        let policies = self.if_not_present.iter();
        let policies =
            policies.map(|&user| (user, ["imagePullPolicy", "pullPolicy"], "IfNotPresent"));
        for (user, [field, of_volume], value) in images.chain(policies) {
            match user {
                ImageUser::Container(name) => {
                    push("containers", json!({"name": name, field: value}));
                }
                ImageUser::InitContainer(name) => {
                    push("initContainers", json!({"name": name, field: value}));
                }
                ImageUser::Volume(name) => {
                    push("volumes", json!({"name": name, "image": {of_volume: value}}));
                }
                ImageUser::Sandbox | ImageUser::EphemeralContainer(_) => {}
            }
        }
        spec
    }
}
