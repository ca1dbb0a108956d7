//! Which of a node's images to borrow.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;

use crate::model::Reference;

/// Kubelet may keep one from this pod, and the node may have deleted another.
const MAX_TRIED: usize = 5;

/// The cluster's own come first, and a tenant's only if there is no other. `pods` are the node's.
pub fn candidates(node: &Node, pods: &[Pod]) -> Vec<String> {
    ranked(node, pods).into_iter().take(MAX_TRIED).collect()
}

/// The candidates for a pod that has to pull its image. Each registry gets a try before any gets a
/// second, since one may be the very problem. A pull by digest moves no tag on the node.
pub fn to_pull_again(node: &Node, pods: &[Pod]) -> Vec<String> {
    let listed = node.status.iter().flat_map(|status| status.images.iter().flatten());
    let statuses = pods.iter().filter_map(|pod| pod.status.as_ref()?.container_statuses.as_ref());
    let running = statuses.flatten().map(|status| vec![&status.image, &status.image_id]);
    // Each entry has the names of one image.
    let aliases: Vec<Vec<Reference>> = running
        .chain(listed.map(|image| image.names.iter().flatten().collect()))
        .map(|names| names.into_iter().filter_map(|name| name.parse().ok()).collect())
        .collect();
    let pinned = |name: Reference| {
        let same = aliases.iter().filter(|names| names.contains(&name)).flatten();
        let mut digests = same.filter(|alias| alias.digest().is_some());
        digests.find(|alias| alias.name() == name.name()).cloned().unwrap_or(name)
    };
    let mut chosen = Vec::<(usize, Reference)>::new();
    for name in ranked(node, pods).iter().filter_map(|name| name.parse().ok()).map(pinned) {
        // What `ctr images import` and `docker save` call an image that no registry has.
        let is_local = name.registry.to_string() == "localhost" || name.name().contains("/import-");
        if !is_local && !chosen.iter().any(|(_, known)| *known == name) {
            let turn = chosen.iter().filter(|(_, known)| known.registry == name.registry).count();
            chosen.push((turn, name));
        }
    }
    chosen.sort_by_key(|(turn, _)| *turn);
    chosen.iter().take(MAX_TRIED).map(|(_, name)| name.to_string()).collect()
}

fn ranked(node: &Node, pods: &[Pod]) -> Vec<String> {
    let listed = node.status.iter().flat_map(|status| status.images.iter().flatten());
    // A node lists its 50 largest, so the sandbox image is often not among them.
    let listed = listed.rev().filter_map(|image| {
        let mut names = image.names.iter().flatten().filter(|name| !name.contains("<none>"));
        let name = names.clone().find(|name| !name.contains('@')).or_else(|| names.next())?;
        let is_sandbox = name.rsplit('/').next().is_some_and(|last| last.starts_with("pause"));
        Some((if is_sandbox && is_clusters(name, pods) { 0 } else { 3 }, name))
    });
    let running = pods.iter().filter(|pod| {
        pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running"))
    });
    let in_use = running.flat_map(|pod| {
        let has_secrets = pod.spec.as_ref().is_some_and(|spec| spec.image_pull_secrets.is_some());
        let rank = match (is_system(pod), has_secrets) {
            (true, false) => 1,
            (false, false) => 2,
            (_, true) => 4,
        };
        images(pod).map(move |image| (rank, image))
    });
    let mut ranked: Vec<_> = listed.chain(in_use).collect();
    ranked.sort_by_key(|&(rank, _)| rank);
    let mut chosen = Vec::new();
    for (_, image) in ranked {
        if !chosen.contains(image) {
            chosen.push(image.clone());
        }
    }
    chosen
}

fn is_system(pod: &Pod) -> bool {
    pod.namespace().as_deref() == Some("kube-system")
}

fn images(pod: &Pod) -> impl Iterator<Item = &String> {
    pod.spec.iter().flat_map(|spec| &spec.containers).filter_map(|it| it.image.as_ref())
}

/// Whether it comes from the project's registry, or from one that the cluster's own pods use.
fn is_clusters(image: &str, pods: &[Pod]) -> bool {
    let registry = |name: &str| name.split('/').next().map(str::to_owned);
    let mut own = pods.iter().filter(|pod| is_system(pod)).flat_map(images);
    image.starts_with("registry.k8s.io/")
        || (!image.starts_with("docker.io/") && own.any(|it| registry(it) == registry(image)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_image_to_pull_again_has_a_registry_and_its_digest() {
        let pinned = format!("a.test/one@sha256:{}", "0".repeat(64));
        let names = [
            &["b.test/app:1"][..],
            &["a.test/two:1"],
            &[&pinned, "a.test/one:1"],
            &["localhost/pause:1"],
        ];
        let images = names.map(|names| json!({"names": names}));
        let node = serde_json::from_value(json!({"status": {"images": images}})).unwrap();
        assert_eq!(to_pull_again(&node, &[]), [&pinned, "b.test/app:1", "a.test/two:1"]);
    }

    #[test]
    fn the_clusters_own_images_are_borrowed_before_a_tenants() {
        let names = [
            &["a.test/big:1"][..],
            &["ecr.test/pause@sha256:0", "ecr.test/pause:3"],
            &["a.test/pause:1"],
        ];
        let node =
            json!({"metadata": {}, "status": {"images": names.map(|it| json!({"names": it}))}});
        let pod = |namespace, image, phase| {
            let spec = json!({"containers": [{"name": "c", "image": image}]});
            let pod = json!({"metadata": {"namespace": namespace}, "spec": spec, "status": {"phase": phase}});
            serde_json::from_value(pod).unwrap()
        };
        let pods = [
            pod("shop", "a.test/stuck:1", "Pending"),
            pod("shop", "a.test/web:1", "Running"),
            pod("kube-system", "ecr.test/kube-proxy:1", "Running"),
        ];
        assert_eq!(
            candidates(&serde_json::from_value(node).unwrap(), &pods),
            [
                "ecr.test/pause:3",
                "ecr.test/kube-proxy:1",
                "a.test/web:1",
                "a.test/pause:1",
                "a.test/big:1"
            ]
        );
    }
}
