//! The agents' pods.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, api::ListParams};

use super::{error::ApiError, list};
use crate::model::request::Place;

pub const NAMESPACE: &str = "pullprobe";
pub const CONTAINER: &str = "pullprobe";
const PROGRAM: &str = "/pullprobe";
const LABEL: &str = "app.kubernetes.io/name=pullprobe";

pub async fn list(api: &Api<Pod>) -> Result<Vec<Pod>, ApiError> {
    list::all(api, ListParams::default().labels(LABEL), Some).await
}

/// By node. Anyone can put the label on a pod, so they are looked for in one namespace only.
pub async fn running_in(client: &Client, namespace: &str) -> BTreeMap<String, Pod> {
    let pods = list(&Api::namespaced(client.clone(), namespace)).await.unwrap_or_default();
    by_node(pods.into_iter().filter(is_running).collect())
}

/// Where a rollout has two pods on one node, the one that runs.
pub fn by_node(mut pods: Vec<Pod>) -> BTreeMap<String, Pod> {
    pods.sort_by_key(is_running);
    let placed = |pod: Pod| Some((pod.spec.as_ref()?.node_name.clone()?, pod));
    let mut agents = BTreeMap::new();
    agents.extend(pods.into_iter().filter_map(placed));
    agents
}

pub fn is_running(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    phase == Some("Running")
        && pod.metadata.deletion_timestamp.is_none()
        && waiting_for(pod).is_none()
}

/// Such as `CrashLoopBackOff`, through which the pod's phase stays `Running`.
pub fn waiting_for(pod: &Pod) -> Option<&str> {
    let mut containers = pod.status.as_ref()?.container_statuses.iter().flatten();
    let agent = containers.find(|container| container.name == CONTAINER)?;
    agent.state.as_ref()?.waiting.as_ref()?.reason.as_deref()
}

/// What answers a request in the agent's pod. It reaches containerd and the agent as that does.
pub fn command(agent: &Pod) -> Vec<String> {
    let own = ["--socket", "--api-socket", "--host-root"].map(|name| own_flag(agent, name));
    let ours = [PROGRAM.into()].into_iter().chain(Place::Agent.arguments());
    ours.chain(own.into_iter().flatten()).collect()
}

/// One of the agent's flags as `--name=value`, with `$(VARIABLE)` replaced as kubelet does.
pub fn own_flag(agent: &Pod, name: &str) -> Option<String> {
    let mut containers = agent.spec.as_ref()?.containers.iter();
    let container = containers.find(|container| container.name == CONTAINER)?;
    let mut words = container.command.iter().chain(&container.args).flatten();
    let mut flag = loop {
        match words.next()?.strip_prefix(name) {
            Some("") => break format!("{name}={}", words.next()?),
            Some(rest) if rest.starts_with('=') => break format!("{name}{rest}"),
            _ => {}
        }
    };
    for variable in container.env.iter().flatten().rev() {
        if let Some(value) = &variable.value {
            flag = flag.replace(&format!("$({})", variable.name), value);
        }
    }
    Some(flag)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_request_follows_the_agents_own_sockets() {
        let args = ["agent", "--socket", "$(RUN)/c.sock", "--api-socket=/a.sock", "--depth=full"];
        let env = json!([{"name": "RUN", "value": "/data"}]);
        let pod = json!({"spec": {"containers": [{"name": CONTAINER, "args": args, "env": env}]}});
        let command = command(&serde_json::from_value(pod).unwrap());
        assert_eq!(command[4..], ["--socket=/data/c.sock", "--api-socket=/a.sock"]);
    }

    #[test]
    fn an_agent_that_keeps_crashing_is_not_running() {
        let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        let agent = json!({"name": CONTAINER, "state": state});
        let pod = json!({"status": {"phase": "Running", "containerStatuses": [agent]}});
        let pod = serde_json::from_value(pod).unwrap();
        assert_eq!((is_running(&pod), waiting_for(&pod)), (false, Some("CrashLoopBackOff")));
    }
}
