//! Changes to `daemon.json`, or to the flags that take its place.

use crate::{
    diagnose::remedy::{
        change::EnvChange,
        environment::{self, Value},
        plan::{JsonAddition, Plan, Step},
        quote,
    },
    model::{
        docker::{ConfigOutline, DockerProfile, DockerRoute, ProxySource},
        profile::{Endpoint, NodeProfile, Scheme},
    },
};

const KEY: &str = "insecure-registries";

/// None where `insecure-registries` would not make dockerd speak HTTP to this host.
pub fn plain_http(
    route: &DockerRoute,
    endpoint: &Endpoint,
    docker: &DockerProfile,
) -> Option<Plan> {
    let host = endpoint.address.host_under(Scheme::Http);
    if endpoint.is_mirror && !route.has_own_file {
        let advice = format!(
            "Write that mirror as http://{host} in registry-mirrors, or kubespray's \
                docker_registry_mirrors."
        );
        return Some(Plan::of([Step::by_hand(advice, []), Step::Reload]));
    }
    if route.has_own_file || host != endpoint.address.host {
        return None;
    }
    // The same key in the file and in a flag keeps dockerd from starting.
    if docker.has_insecure_flag || docker.daemon.has_kubespray {
        let advice = if docker.daemon.has_kubespray {
            "Add it to docker_insecure_registries in kubespray's inventory, which becomes this \
             flag in docker.service.d/docker-options.conf (not to daemon.json: dockerd refuses a \
             key that is in both):"
        } else {
            "Add this to dockerd's flags in its unit (not to daemon.json: dockerd refuses a key \
             that is in both):"
        };
        let flag = Step::by_hand(advice, [format!("--insecure-registry={host}")]);
        return Some(Plan::of([flag, Step::RestartWithNewUnit]));
    }
    let step = addition(&quote::string(&host), docker).map_or_else(
        || Step::by_hand(format!("Add {host} to {KEY} in {}.", docker.config_file.display()), []),
        Step::AddToJson,
    );
    Some(Plan::of([step, Step::Reload]))
}

fn addition(entry: &str, docker: &DockerProfile) -> Option<JsonAddition> {
    let file = docker.config_file.clone();
    let (name, list) = (file.display(), format!("\"{KEY}\": [{entry}]"));
    let (at, advice, text) = match &docker.config {
        ConfigOutline::Absent => (None, format!("Create {name} with:"), format!("{{{list}}}")),
        ConfigOutline::Object { file: state, offset, has_list, is_empty } => {
            let (place, text) = if *has_list {
                (format!("the [ of {KEY}"), entry)
            } else {
                ("the first {".into(), &*list)
            };
            let comma = if *is_empty { "" } else { "," };
            (
                Some((state.clone(), *offset)),
                format!("In {name}, add after {place}:"),
                format!("{text}{comma}"),
            )
        }
        ConfigOutline::Invalid | ConfigOutline::Opaque => return None,
    };
    Some(JsonAddition { file, at, text, advice })
}

/// None where dockerd takes its proxy from the environment.
pub fn proxy_plan(
    change: &EnvChange<'_>,
    docker: &DockerProfile,
    node: &NodeProfile,
) -> Option<Plan> {
    let source = docker.proxy_source.filter(|_| !matches!(change, EnvChange::GoSwitch(_)))?;
    let line = |(name, value): &(&str, Value)| {
        let key = name.to_lowercase().replace('_', "-");
        match source {
            ProxySource::ConfigFile => format!("\"{key}\": {}", quote::string(value.shown())),
            ProxySource::Flags => format!("--{key}={}", value.shown()),
        }
    };
    let (advice, restart) = match source {
        ProxySource::ConfigFile => (
            format!(
                "Set this under proxies in {}, which overrides the environment:",
                docker.config_file.display()
            ),
            Step::Restart,
        ),
        ProxySource::Flags => (
            "Set this among dockerd's flags in its unit, which override the environment:".into(),
            Step::RestartWithNewUnit,
        ),
    };
    Some(Plan::of([
        Step::by_hand(advice, environment::variables(change, node).iter().map(line)),
        restart,
    ]))
}
