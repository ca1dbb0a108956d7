//! Which nodes are alike for an image, so that a probe on one can speak for the others.
//!
//! What differs between the nodes of one pool is left out, such as `NO_PROXY` and a cache's
//! address. Otherwise each node would be a kind of its own.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::json;

use crate::{
    model::{
        NameServers, key_matches,
        observation::SettingsSurvey,
        profile::{ANY_REGISTRY, Endpoint, NodeProfile, Route},
    },
    node::host::is_own_address,
};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct NodeKind {
    /// What bears on every image.
    common: String,
    name_servers: NameServers,
    /// By registry.
    routes: BTreeMap<String, String>,
    /// The keys of kubelet's own logins and providers.
    login_keys: Vec<String>,
}

impl NodeKind {
    /// None if containerd does not answer.
    pub fn new(node: &NodeProfile, survey: &SettingsSurvey) -> Option<Self> {
        let version = node.daemon()?.reported_version.as_ref()?;
        let proxies = [&node.proxy.https, &node.proxy.http];
        let proxies = proxies.map(|proxy| proxy.as_ref().map(ToString::to_string));
        let mut logins: Vec<_> = survey.runtime_logins.iter().map(ToString::to_string).collect();
        logins.sort_unstable();
        let keys = survey.logins.iter().flat_map(|list| &list.keys);
        Some(Self {
            common: json!([node.platform.to_string(), version.as_str(), proxies, logins])
                .to_string(),
            name_servers: NameServers::of(&node.resolver).without_own(is_own_address),
            routes: survey.routes.iter().map(|it| (it.registry.to_string(), hosts(it))).collect(),
            login_keys: keys.map(ToString::to_string).collect(),
        })
    }

    /// Equal on nodes that are alike for `image`, which is a name in full.
    pub fn for_image(&self, image: &str) -> String {
        let registry = image.split('/').next().unwrap_or_default();
        let route = self.routes.get(registry).or_else(|| self.routes.get(ANY_REGISTRY));
        // A login for Docker Hub is usually kept under `index.docker.io`.
        let is_for_hub = |key: &str| registry == "docker.io" && key.contains(registry);
        let has_login =
            self.login_keys.iter().any(|key| key_matches(key, image) || is_for_hub(key));
        format!(
            "{} {} {} {has_login}",
            self.common,
            json!(self.name_servers),
            route.map_or("-", String::as_str)
        )
    }
}

fn hosts(route: &Route) -> String {
    let host = |it: &Arc<Endpoint>| {
        let url = (!it.is_cache).then(|| it.url("").to_string());
        json!([url, it.pulls, it.resolves, it.tls.files.skip_verify, it.tls.anchors.len()])
    };
    let endpoints = route.endpoints.as_ref().ok();
    json!(endpoints.map(|all| all.iter().map(host).collect::<Vec<_>>())).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_tells_nodes_apart_only_for_the_images_that_it_bears_on() {
        let route = |registry: &str| NodeKind {
            routes: [(registry.into(), "a mirror".into())].into(),
            ..NodeKind::default()
        };
        let login = |key: &str| NodeKind { login_keys: vec![key.into()], ..NodeKind::default() };
        let name_servers = serde_json::from_value(json!(["10.0.0.2"])).unwrap();
        for (node, expected) in [
            (route("quay.io"), [true, false]),
            (route(ANY_REGISTRY), [true, true]),
            (login("*.io"), [true, true]),
            (NodeKind { name_servers, ..NodeKind::default() }, [true, true]),
            (login("quay.io/other"), [false, false]),
            (login("index.docker.io"), [false, true]),
        ] {
            let differs = |image| node.for_image(image) != NodeKind::default().for_image(image);
            let images = ["quay.io/team/app:1", "docker.io/library/nginx:1"];
            assert_eq!(images.map(differs), expected, "{node:?}");
        }
    }
}
