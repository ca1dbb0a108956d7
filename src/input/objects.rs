//! The images in Kubernetes objects. A pod spec is known by its shape, so any kind may embed one.

use std::{borrow::Cow, rc::Rc};

use super::{
    documents::{Node, SECRET_NAMES},
    error::InputError,
    images::{Images, ObjectId, User},
    secrets::{SecretNames, Secrets},
};
use crate::model::text;

/// What looks like a pod spec in these is data, a schema or a pattern to match pods against.
const NO_PODS: &[&str] = &["ConfigMap", "CustomResourceDefinition"];
const POLICY_GROUPS: &[&str] = &["kyverno.io/", "gatekeeper.sh/"];

/// A container or a volume that names an image.
pub struct ImageField<'a> {
    pub name: &'a str,
    pub image: &'a Node,
    pub pull_policy: Option<&'a str>,
}

/// The object that pod specs are being looked for in.
struct Owner {
    object: Option<Rc<ObjectId>>,
    is_custom: bool,
}

pub fn collect(
    documents: &[Node],
    images: &mut Images,
    secrets: &mut Secrets,
) -> Result<(), InputError> {
    documents.iter().try_for_each(|document| object(document, None, images, secrets))
}

/// `listed_kind` is for the items of a `PodList`, which carry no kind of their own.
fn object(
    node: &Node,
    listed_kind: Option<&str>,
    images: &mut Images,
    secrets: &mut Secrets,
) -> Result<(), InputError> {
    let kind = node.text("kind").or(listed_kind).filter(|kind| !kind.is_empty());
    if let Node::List(items) = node {
        return items.iter().try_for_each(|item| object(item, kind, images, secrets));
    }
    let group = node.text("apiVersion").unwrap_or_default();
    // In the core group, only a list has items.
    let core_list = (group == "v1").then_some("");
    if let Some(items) = node.get("items")
        && let Some(listed_kind) = kind.unwrap_or("List").strip_suffix("List").or(core_list)
    {
        return object(items, Some(listed_kind), images, secrets);
    }
    let is_custom = group.contains('.');
    let has_docker_type =
        node.text("type").is_some_and(|name| name.starts_with("kubernetes.io/docker"));
    match kind {
        Some("Secret") if is_custom => return Ok(()),
        Some("Secret") => return secrets.add_secret(node),
        Some(kind) if has_docker_type && !is_custom => {
            return Err(InputError::MisspeltSecret(text::printable(kind, 60)));
        }
        Some("ServiceAccount") if !is_custom => return secrets.add_account(node),
        Some(kind) if NO_PODS.contains(&kind) => return Ok(()),
        _ if POLICY_GROUPS.iter().any(|policy| group.contains(policy)) => return Ok(()),
        None | Some("Images") => inventory(node, images)?,
        Some(_) => {}
    }
    let id = |kind| ObjectId::new(kind, |key| node.get("metadata")?.text(key));
    let owner = Owner { object: kind.map(id).map(Rc::new), is_custom };
    pod_specs(node, &owner, &SecretNames::of_object(kind, node).into(), images)
}

/// What `kubeadm config images list` and `crictl images` print as YAML or JSON, a container
/// that `jsonpath` or `jq` took out of its pod, and a Compose file's services.
fn inventory(node: &Node, images: &mut Images) -> Result<(), InputError> {
    let listed = node
        .get("images")
        .map(Node::items)
        .unwrap_or_default()
        .iter()
        .flat_map(|item| item.get("repoTags").map_or(std::slice::from_ref(item), Node::items));
    // A chart's values have an `image` too, but beside sections and not beside a name.
    let is_flat =
        node.entries().iter().all(|(key, value)| value.as_text().is_some() || key == SECRET_NAMES);
    let container = node.get("image").filter(|_| is_flat || node.get("name").is_some());
    let services = node.get("services").map(Node::entries).unwrap_or_default();
    let services = services.iter().filter_map(|(_, service)| service.get("image"));
    listed
        .chain(container)
        .chain(services)
        .filter_map(Node::as_text)
        .try_for_each(|image| images.add(image, User::default()))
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

/// `outer` is what the maps around `node` name, since a custom resource may name its pods' secrets
/// once for all of them.
fn pod_specs(
    node: &Node,
    owner: &Owner,
    outer: &Rc<SecretNames>,
    images: &mut Images,
) -> Result<(), InputError> {
    let own = outer.overridden_by(node).map(Rc::new);
    let secrets = own.as_ref().unwrap_or(outer);
    for (key, value) in node.entries() {
        for ImageField { image, .. } in image_fields(key, value) {
            // A custom resource may have containers of its own design, with an image in parts.
            if !(owner.is_custom && matches!(image, Node::Map(_))) {
                let user = User {
                    owner: owner.object.as_ref().map(ToString::to_string),
                    secrets: Some(secrets.clone()),
                    object: owner.object.clone(),
                    ..User::default()
                };
                images.add(&name(image), user)?;
            }
        }
        if key != "metadata" {
            pod_specs(value, owner, secrets, images)?;
        }
    }
    node.items().iter().try_for_each(|item| pod_specs(item, owner, secrets, images))
}

/// The API server takes only a string. Anything else becomes a name that fails and says why.
/// It has no space, or the diagnosis would blame that.
fn name(image: &Node) -> Cow<'_, str> {
    match image {
        Node::Text(name) => name.into(),
        Node::Literal(value) => format!("<not-a-string:{value}>").into(),
        Node::List(_) => "<not-a-string:list>".into(),
        Node::Map(_) => "<not-a-string:map>".into(),
    }
}
