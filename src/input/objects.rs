//! The images in Kubernetes objects. A pod spec is known by its shape, so any kind may embed one.

use std::{borrow::Cow, rc::Rc};

use super::{
    documents::{Node, SECRET_NAMES},
    error::InputError,
    file::InputFile,
    images::{Images, ObjectId, User},
    outside::{Named, Scope},
    secrets::{SecretNames, Secrets},
};
use crate::model::{Mention, text};

/// What looks like a pod spec in these is a pattern to match pods against.
const POLICY_GROUPS: &[&str] = &["kyverno.io/", "gatekeeper.sh/"];

/// A container or a volume that names an image.
pub struct ImageField<'a> {
    pub name: &'a str,
    pub image: &'a Node,
    pub pull_policy: Option<&'a str>,
}

/// The object that images are being looked for in.
struct Owner {
    object: Option<Rc<ObjectId>>,
    is_custom: bool,
    /// What looks like a pod spec in a ConfigMap is data.
    has_pods: bool,
}

/// Gathers the images and the secrets of one file's objects.
pub struct Collector<'a> {
    pub file: &'a InputFile,
    pub images: &'a mut Images,
    pub secrets: &'a mut Secrets,
}

impl Collector<'_> {
    /// `listed_kind` is for the items of a `PodList`, which carry no kind of their own.
    pub fn object(&mut self, node: &Node, listed_kind: Option<&str>) -> Result<(), InputError> {
        let kind = node.text("kind").or(listed_kind).filter(|kind| !kind.is_empty());
        if let Node::List(items) = node {
            return items.iter().try_for_each(|item| self.object(item, kind));
        }
        let group = node.text("apiVersion").unwrap_or_default();
        // In the core group, only a list has items.
        let core_list = (group == "v1").then_some("");
        if let Some(items) = node.get("items")
            && let Some(listed_kind) = kind.unwrap_or("List").strip_suffix("List").or(core_list)
        {
            return self.object(items, Some(listed_kind));
        }
        let is_custom = group.contains('.');
        let has_docker_type =
            node.text("type").is_some_and(|name| name.starts_with("kubernetes.io/docker"));
        let mut scope = if is_custom { Scope::CustomResource } else { Scope::Containers };
        match kind {
            Some("Secret") if is_custom => return Ok(()),
            Some("Secret") => return self.secrets.add_secret(node),
            Some(kind) if has_docker_type && !is_custom => {
                return Err(InputError::MisspeltSecret(text::printable(kind, 60)));
            }
            Some("ServiceAccount") if !is_custom => return self.secrets.add_account(node),
            Some("CustomResourceDefinition") => return Ok(()),
            _ if POLICY_GROUPS.iter().any(|policy| group.contains(policy)) => return Ok(()),
            Some("ConfigMap") => scope = Scope::Text,
            None | Some("Images") => self.inventory(node)?,
            Some(_) => {}
        }
        let id = |kind| ObjectId::new(kind, |key| node.get("metadata")?.text(key));
        let has_pods = kind != Some("ConfigMap");
        let owner = Owner { object: kind.map(id).map(Rc::new), is_custom, has_pods };
        self.walk(node, "", scope, &owner, &SecretNames::of_object(kind, node).into())
    }

    /// What `kubeadm config images list` and `crictl images` print as YAML or JSON, a container
    /// that `jsonpath` or `jq` took out of its pod, and a Compose file's services.
    fn inventory(&mut self, node: &Node) -> Result<(), InputError> {
        let listed = node.get("images").map(Node::items).unwrap_or_default().iter();
        let listed = listed
            .flat_map(|item| item.get("repoTags").map_or(std::slice::from_ref(item), Node::items));
        // A chart's values have an `image` too, but beside sections and not beside a name.
        let is_flat = node
            .entries()
            .iter()
            .all(|(key, value)| value.as_text().is_some() || key == SECRET_NAMES);
        let container = node.get("image").filter(|_| is_flat || node.get("name").is_some());
        let services = node.get("services").map(Node::entries).unwrap_or_default();
        let services = services.iter().filter_map(|(_, service)| service.get("image"));
        for image in listed.chain(container).chain(services) {
            let Some(name) = image.as_text() else { continue };
            let place = self.file.place(image.line());
            self.images.add(name, User { place, ..User::default() })?;
        }
        Ok(())
    }

    /// `label` is what `node` is the value of. `outer` is what the maps around it name, since a
    /// custom resource may name its pods' secrets once for all of them.
    fn walk(
        &mut self,
        node: &Node,
        label: &str,
        scope: Scope,
        owner: &Owner,
        outer: &Rc<SecretNames>,
    ) -> Result<(), InputError> {
        let own = outer.overridden_by(node).map(Rc::new);
        let secrets = own.as_ref().unwrap_or(outer);
        let user = |mention, place| User {
            owner: owner.object.as_ref().map(ToString::to_string),
            secrets: Some(secrets.clone()),
            object: owner.object.clone(),
            place,
            mention,
        };
        for Named { name, mention, place } in scope.names(node, label, self.file) {
            self.images.add(name, user(mention, place))?;
        }
        let variable = node.text("name");
        for (key, value) in node.entries().iter().filter(|(key, _)| key != "metadata") {
            for ImageField { image, .. } in image_fields(key, value).filter(|_| owner.has_pods) {
                // A custom resource may have containers of its own design, with an image in parts.
                if !(owner.is_custom && matches!(image, Node::Map(_))) {
                    let place = self.file.place(image.line());
                    self.images.add(&name(image), user(Mention::PodSpec, place))?;
                }
            }
            let is_value = key == "value" && scope == Scope::Text;
            let label = variable.filter(|_| is_value).unwrap_or(key);
            self.walk(value, label, scope.within(key), owner, secrets)?;
        }
        let mut before = None;
        for item in node.items() {
            let flag = before.filter(|word: &&str| word.starts_with('-') && !word.contains('='));
            self.walk(item, flag.unwrap_or(label), scope, owner, secrets)?;
            before = item.as_text();
        }
        Ok(())
    }
}

/// The items of a pod spec's list `key` that name an image. This is the one place that knows where
/// a pod spec keeps its images, for files and for live pods alike.
pub fn image_fields<'a>(key: &str, list: &'a Node) -> impl Iterator<Item = ImageField<'a>> {
    list.items().iter().filter_map(move |item| {
        let (image, pull_policy) = match key {
            "volumes" => {
                let source = item.get("image")?;
                (source.get("reference")?, source.text("pullPolicy"))
            }
            "containers" | "initContainers" | "ephemeralContainers" => {
                (item.get("image")?, item.text("imagePullPolicy"))
            }
            _ => return None,
        };
        Some(ImageField { name: item.text("name").unwrap_or_default(), image, pull_policy })
    })
}

/// The API server takes only a string. Anything else becomes a name that fails and says why.
/// It has no space, or the diagnosis would blame that.
fn name(image: &Node) -> Cow<'_, str> {
    match image {
        Node::Text(name, _) => name.into(),
        Node::Literal(value, _) => format!("<not-a-string:{value}>").into(),
        Node::List(_) => "<not-a-string:list>".into(),
        Node::Map(_) => "<not-a-string:map>".into(),
    }
}
