//! The key that says which nodes are alike, so that a probe on one can speak for the others.

use std::{collections::BTreeMap, net::IpAddr};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Digest, Host, NameServers, key_matches,
    observation::{RootSurvey, SettingsSurvey},
    profile::{ANY_REGISTRY, Endpoint, NodeProfile, Route},
};

/// The settings that bear on a node's pulls. It holds no secret.
///
/// Agents compare a few of them, for [one image](Self::for_image). An audit compares
/// [all](Self::without_own).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct KindKey {
    platform: String,
    runtime_version: String,
    /// For HTTPS and for HTTP, without logins.
    proxies: [Option<String>; 2],
    no_proxy: Vec<String>,
    name_servers: NameServers,
    /// By registry. None if its settings do not load.
    routes: BTreeMap<String, Option<Vec<SourceKey>>>,
    /// The hosts that the runtime has a login of its own for.
    runtime_logins: Vec<String>,
    /// The keys of kubelet's own logins and providers.
    login_keys: Vec<String>,
    sandbox_image: String,
    /// The runtime's other rules for a pull, such as a signature policy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rules: Vec<String>,
    /// Stands for the system's roots and each route's own.
    roots: Option<Digest>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
struct SourceKey {
    /// None for a cache, which is on each node's own address.
    url: Option<String>,
    host: Option<Host>,
    pulls: bool,
    resolves: bool,
    skips_verifying: bool,
    cas: usize,
    client_certificates: usize,
    header_names: Vec<String>,
}

impl KindKey {
    /// `is_own` tells the node's own addresses.
    pub fn new(
        node: &NodeProfile,
        survey: &SettingsSurvey,
        is_own: impl Fn(IpAddr) -> bool,
    ) -> Self {
        let version = node.daemon().and_then(|daemon| daemon.reported_version.as_ref());
        let proxies = [&node.proxy.https, &node.proxy.http];
        let mut runtime_logins: Vec<_> =
            survey.runtime_logins.iter().map(ToString::to_string).collect();
        runtime_logins.sort_unstable();
        let login_keys = survey.logins.iter().flat_map(|list| &list.keys);
        let no_proxy = survey.no_proxy.iter().flat_map(|list| list.as_str().split(','));
        let routes = survey.routes.iter();
        Self {
            platform: node.platform.to_string(),
            runtime_version: version.map(ToString::to_string).unwrap_or_default(),
            proxies: proxies.map(|proxy| proxy.as_ref().map(ToString::to_string)),
            no_proxy: no_proxy.map(|entry| entry.trim().into()).collect(),
            name_servers: NameServers::of(&node.resolver).without_own(is_own),
            routes: routes.map(|route| (route.registry.to_string(), sources(route))).collect(),
            runtime_logins,
            login_keys: login_keys.map(ToString::to_string).collect(),
            sandbox_image: node.sandbox_image().into(),
            rules: node.runtime.pull_rules(),
            roots: None,
        }
    }

    #[must_use]
    pub fn with_roots(self, roots: &RootSurvey) -> Self {
        let lists = [&roots.system].into_iter().chain(&roots.by_route).map(|list| {
            let mut fingerprints: Vec<_> = list.iter().map(|(_, root)| root.to_string()).collect();
            fingerprints.sort_unstable();
            fingerprints.dedup();
            fingerprints
        });
        let all = json!(lists.collect::<Vec<_>>()).to_string();
        Self { roots: Some(Digest::sha256(all.as_bytes())), ..self }
    }

    /// Leaves out the node's own name and addresses, which would make it a kind of its own.
    #[must_use]
    pub fn without_own(mut self, is_own: impl Fn(&str) -> bool) -> Self {
        self.no_proxy.retain(|entry| !is_own(entry));
        self.name_servers = self.name_servers.without_own(|server| is_own(&server.to_string()));
        for source in self.routes.values_mut().flatten().flatten() {
            if source.host.take_if(|host| is_own(host.name())).is_some() {
                source.url = None;
            }
        }
        self
    }

    /// Equal on nodes that are alike for `image`, which is a name in full. It leaves out what
    /// differs within one pool, such as `NO_PROXY`. Leases are named after it, so a change would
    /// make agents of two releases probe everything twice.
    pub fn for_image(&self, image: &str) -> String {
        let registry = image.split('/').next().unwrap_or_default();
        let route = self.routes.get(registry).or_else(|| self.routes.get(ANY_REGISTRY));
        let route = route.map_or("-".into(), |sources| {
            let sources = sources.as_ref().map(|all| all.iter().map(SourceKey::for_lease));
            json!(sources.map(Vec::from_iter)).to_string()
        });
        // A login for Docker Hub is usually kept under `index.docker.io`.
        let is_for_hub = |key: &str| registry == "docker.io" && key.contains(registry);
        let has_login =
            self.login_keys.iter().any(|key| key_matches(key, image) || is_for_hub(key));
        let common =
            json!([self.platform, self.runtime_version, self.proxies, self.runtime_logins]);
        format!("{common} {} {route} {has_login}{}", json!(self.name_servers), self.rules.concat())
    }
}

impl SourceKey {
    fn new(endpoint: &Endpoint) -> Self {
        Self {
            url: (!endpoint.is_cache).then(|| endpoint.url("").to_string()),
            host: Some(endpoint.host()),
            pulls: endpoint.pulls,
            resolves: endpoint.resolves,
            skips_verifying: endpoint.tls.files.skip_verify,
            cas: endpoint.tls.anchors.len(),
            client_certificates: endpoint.tls.clients.len(),
            header_names: endpoint.headers.iter().map(|(name, _)| name.clone()).collect(),
        }
    }

    fn for_lease(&self) -> serde_json::Value {
        json!([self.url, self.pulls, self.resolves, self.skips_verifying, self.cas])
    }
}

fn sources(route: &Route) -> Option<Vec<SourceKey>> {
    let endpoints = route.endpoints.as_ref().ok()?;
    Some(endpoints.iter().map(|endpoint| SourceKey::new(endpoint)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(fields: serde_json::Value) -> KindKey {
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn a_setting_tells_nodes_apart_only_for_the_images_that_it_bears_on() {
        let mirror = json!([{"url": "https://mirror.test/v2"}]);
        for (fields, expected) in [
            (json!({"routes": {"quay.io": mirror}}), [true, false]),
            (json!({"routes": {ANY_REGISTRY: mirror}}), [true, true]),
            (json!({"login_keys": ["*.io"]}), [true, true]),
            (json!({"name_servers": ["10.0.0.2"]}), [true, true]),
            (json!({"login_keys": ["quay.io/other"]}), [false, false]),
            (json!({"login_keys": ["index.docker.io"]}), [false, true]),
            (json!({"no_proxy": ["node-7"]}), [false, false]),
        ] {
            let node = key(fields);
            let differs = |image| node.for_image(image) != KindKey::default().for_image(image);
            let images = ["quay.io/team/app:1", "docker.io/library/nginx:1"];
            assert_eq!(images.map(differs), expected, "{node:?}");
        }
    }

    #[test]
    fn the_text_that_names_a_lease_stays_as_it_is() {
        let source = json!({"url": "https://m.test/v2", "pulls": true, "cas": 1});
        let node = key(json!({
            "platform": "linux/amd64", "runtime_version": "v2.1.9", "routes": {"a.test": [source]}
        }));
        assert_eq!(
            node.for_image("a.test/app:1"),
            r#"["linux/amd64","v2.1.9",[null,null],[]] [] [["https://m.test/v2",true,false,false,1]] false"#
        );
    }
}
