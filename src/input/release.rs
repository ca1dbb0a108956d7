//! What is about to be applied to a cluster: the pods that it would bring, and its own secrets.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    rc::Rc,
};

use serde_json::{Value, json};

use super::{
    images::{Image, ObjectId, User},
    pod::pod_images,
    secrets::{DEFAULT, Secrets},
    whole::{Labels, WholeObjects},
};
use crate::model::{
    FetchedSecret, ImageUser, Mention, Place, PodImage, PullPolicy, Reference, SecretContent,
};

/// No `Debug`: it holds pull secrets.
pub struct Release {
    pub pods: Vec<DuePod>,
    secrets: Secrets,
    /// By a Secret's namespace and name, the kind of the object that an operator makes it from.
    secret_makers: HashMap<(String, String), String>,
    runtime_classes: HashMap<String, Value>,
}

/// A pod template, or else one image that is named outside any.
pub struct DuePod {
    pub namespace: String,
    pub object: Option<Rc<ObjectId>>,
    /// The object's own.
    pub labels: Labels,
    /// With `metadata` and `spec`.
    pub template: Option<Value>,
    pub images: Vec<PodImage>,
    /// By image.
    pub places: BTreeMap<String, Place>,
    pub mention: Mention,
    pub secret_names: Vec<String>,
    pub account: String,
}

/// By object and normalised image name, the first pod spec of that object to name the image.
type PodSpecUsers<'a> = HashMap<(&'a ObjectId, String), &'a User>;

impl Release {
    /// `namespace` is for the objects that name none.
    pub(super) fn new(
        images: &[Image],
        secrets: Secrets,
        whole: WholeObjects,
        namespace: &str,
    ) -> Self {
        let mut users = PodSpecUsers::new();
        for image in images {
            for user in image.users.iter().filter(|user| user.mention == Mention::PodSpec) {
                if let Some(object) = &user.object {
                    users.entry((&**object, normalised(&image.name))).or_insert(&**user);
                }
            }
        }
        let due = |user: &User| DuePod::new(user, &whole.labels, namespace);
        let mut pods = Vec::new();
        let mut covered = HashSet::new();
        for (object, template) in whole.templates {
            let Some(pod) = from_template(&object, template, &users, due) else { continue };
            let names = pod.images.iter().map(|image| normalised(&image.image));
            covered.extend(names.map(|name| (pod.object.clone(), name)));
            pods.push(pod);
        }
        for image in images {
            let surest = image.users.iter().map(|user| user.mention).min();
            for user in &image.users {
                // A pod spec shows how an image is pulled, which an argument does not.
                let adds_nothing = user.mention == Mention::Text && surest != Some(Mention::Text);
                let key = (user.object.clone(), normalised(&image.name));
                if !adds_nothing && covered.insert(key) {
                    pods.push(due(user).with_only(&image.name, user.place.as_ref()));
                }
            }
        }
        let secret_makers = whole.secret_makers.into_iter().map(|(maker, secret)| {
            ((maker.namespace.unwrap_or_else(|| namespace.into()), secret), maker.kind)
        });
        let secret_makers = secret_makers.collect();
        Self { pods, secrets, secret_makers, runtime_classes: whole.runtime_classes }
    }

    pub fn secret(&self, namespace: &str, name: &str) -> Option<&SecretContent> {
        self.secrets.contents.get(&(namespace.into(), name.into()))
    }

    /// Those that hold logins, in the order of their names.
    pub fn secrets(&self) -> Vec<FetchedSecret> {
        let mut all = Vec::new();
        for ((namespace, name), content) in self.secrets.contents.clone() {
            if matches!(content, SecretContent::Logins { .. }) {
                all.push(FetchedSecret { namespace, name, content });
            }
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// The kind of the object from which an operator would make this Secret.
    pub fn secret_maker(&self, namespace: &str, name: &str) -> Option<&str> {
        self.secret_makers.get(&(namespace.into(), name.into())).map(String::as_str)
    }

    /// The names of a service account's pull secrets.
    pub fn account(&self, namespace: &str, name: &str) -> Option<&[String]> {
        self.secrets.accounts.get(&(namespace.into(), name.into())).map(Vec::as_slice)
    }

    /// A RuntimeClass's `scheduling`.
    pub fn runtime_class(&self, name: &str) -> Option<&Value> {
        self.runtime_classes.get(name)
    }
}

impl DuePod {
    fn new(user: &User, labels: &HashMap<ObjectId, Labels>, namespace: &str) -> Self {
        let object = user.object.as_deref();
        let secrets = user.secrets.as_deref();
        Self {
            namespace: object.and_then(|id| id.namespace.as_deref()).unwrap_or(namespace).into(),
            object: user.object.clone(),
            labels: object.and_then(|id| labels.get(id)).cloned().unwrap_or_default(),
            template: None,
            images: Vec::new(),
            places: BTreeMap::new(),
            mention: user.mention,
            secret_names: secrets.map(|secrets| secrets.names.to_vec()).unwrap_or_default(),
            account: secrets.map_or(DEFAULT, |secrets| &*secrets.account).into(),
        }
    }

    fn with_only(self, image: &str, place: Option<&Place>) -> Self {
        let users = vec![ImageUser::Container("app".into())];
        Self {
            images: vec![PodImage { image: image.into(), pull_policy: PullPolicy::Always, users }],
            places: place.map(|place| (image.into(), place.clone())).into_iter().collect(),
            ..self
        }
    }

    /// Such as `deployment/web`.
    pub fn name(&self) -> String {
        let Some(object) = &self.object else { return "list".into() };
        let kind = object.kind.to_lowercase();
        object.name.as_ref().map_or_else(|| kind.clone(), |name| format!("{kind}/{name}"))
    }
}

/// None for what only looks like a pod spec, such as a policy's pattern, and so has no `users`.
fn from_template(
    object: &ObjectId,
    mut template: Value,
    users: &PodSpecUsers<'_>,
    due: impl Fn(&User) -> DuePod,
) -> Option<DuePod> {
    let user_of = |image: &str| users.get(&(object, normalised(image))).copied();
    let spec = &mut template["spec"];
    for (key, prefix) in [("containers", "container"), ("initContainers", "init")] {
        let Some(containers) = spec.get_mut(key).and_then(Value::as_array_mut) else { continue };
        // A custom resource may have a container that is only a patch, or that has no name.
        containers.retain(|container| container["image"].as_str().and_then(user_of).is_some());
        for (at, container) in containers.iter_mut().enumerate() {
            if container["name"].is_null() {
                container["name"] = json!(format!("{prefix}-{at}"));
            }
        }
    }
    // No pod is made with these.
    spec.as_object_mut()?.remove("ephemeralContainers");
    let images = pod_images(spec.clone());
    let mut pod = due(images.iter().find_map(|image| user_of(&image.image))?);
    // One object may have several pod specs with the same image, and each with its own secrets.
    let names = spec["imagePullSecrets"].as_array().into_iter().flatten();
    let names: Vec<_> = names.filter_map(|secret| secret["name"].as_str()).collect();
    if names.iter().any(|name| !name.is_empty()) {
        pod.secret_names = names.into_iter().map(String::from).collect();
    }
    if let Some(account) = spec["serviceAccountName"].as_str().filter(|name| !name.is_empty()) {
        pod.account = account.into();
    }
    let place =
        |image: &PodImage| Some((image.image.clone(), user_of(&image.image)?.place.clone()?));
    let places = images.iter().filter_map(place).collect();
    Some(DuePod { template: Some(template), images, places, ..pod })
}

fn normalised(image: &str) -> String {
    image.parse::<Reference>().map_or_else(|_| image.into(), |reference| reference.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{input::Inputs, model::text};

    const CHART: &str = "
kind: StatefulSet
metadata: {name: db}
spec:
  volumeClaimTemplates: [{metadata: {name: data}}]
  template:
    metadata: {labels: {app: db}}
    spec:
      serviceAccountName: db
      containers: [{name: db, image: a.test/db:1}, {name: typo, image: 1.5}]
      volumes: [{name: keys, secret: {secretName: keys, defaultMode: 0440}}]
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: web, namespace: other}
spec:
  imagePullSecrets: [{name: login}]
  template: {spec: {containers: [{image: a.test/web:1}, {name: patch}]}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
spec: {pattern: {spec: {containers: [{image: '*'}]}}}
---
kind: ServiceAccount
metadata: {name: db}
imagePullSecrets: [{name: vaulted}]
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata: {name: from-vault}
spec: {target: {name: vaulted}}
";

    #[test]
    fn each_image_is_in_its_template_or_else_alone() {
        let mut inputs = Inputs::for_release("shop");
        inputs.read(CHART.as_bytes()).unwrap();
        inputs.read("a.test/listed:1".as_bytes()).unwrap();
        let release = inputs.release().unwrap();
        let line = |pod: &DuePod| {
            let images = text::list(pod.images.iter().map(|image| &image.image));
            let DuePod { namespace, account, secret_names, .. } = pod;
            let has_template = pod.template.is_some();
            format!("{namespace}/{} {images} {account} {secret_names:?} {has_template}", pod.name())
        };
        assert_eq!(
            release.pods.iter().map(line).collect::<Vec<_>>(),
            [
                "shop/statefulset/db a.test/db:1 db [] true",
                r#"other/service/web a.test/web:1 default ["login"] true"#,
                "shop/statefulset/db <not-a-string:1.5> db [] false",
                "shop/list a.test/listed:1 default [] false",
            ]
        );
        let template = release.pods[0].template.as_ref().unwrap();
        assert_eq!(template["metadata"]["labels"]["app"], "db");
        let volumes = &template["spec"]["volumes"];
        assert_eq!(volumes[0]["secret"]["defaultMode"], 0o440);
        assert_eq!(volumes[1]["persistentVolumeClaim"]["claimName"], "data-db-0");
        assert_eq!(release.account("shop", "db"), Some(&["vaulted".to_owned()][..]));
        assert_eq!(release.secret_maker("shop", "vaulted"), Some("ExternalSecret"));
    }
}
