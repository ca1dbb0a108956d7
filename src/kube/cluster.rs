//! Finding the nodes that `cluster` asks, and their agents.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::{
    agents::{self, NAMESPACE, is_running, waiting_for},
    client::with_timeout,
    error::ApiError,
    probe_pod::NoPod,
};
use crate::model::text;

pub struct ClusterQuery {
    pub namespace: Option<String>,
    pub selector: Option<String>,
}

/// Why no node could be asked.
#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("cannot list nodes: {0}")]
    ListNodes(ApiError),
    #[error("cannot look for agents in {place}: {source}")]
    ListAgents { place: String, source: ApiError },
    #[error("there are agents in {}: choose with --agent-namespace", text::list(.0))]
    SeveralNamespaces(BTreeSet<String>),
    #[error("no node matches {selector:?}")]
    NoNode { selector: String },
}

/// Why one node has no report.
#[derive(Debug, thiserror::Error)]
pub enum NoAnswer {
    #[error("no agent pod is in {place}; is the DaemonSet installed? --start-pods needs none")]
    NotInstalled { place: String },
    #[error("no agent pod is on the node")]
    NoAgent,
    #[error("its agent's pod is not running")]
    NotRunning,
    #[error("its agent's pod is not running ({reason})")]
    Waiting { reason: String },
    #[error(transparent)]
    NoPod(#[from] NoPod),
}

impl ClusterQuery {
    /// By node: its running agent, or why it has none.
    pub async fn run(
        &self,
        client: &Client,
    ) -> Result<BTreeMap<String, Result<Pod, NoAnswer>>, ClusterError> {
        let (nodes, agents) = tokio::join!(self.nodes(client), self.agents(client));
        let agents = agents?;
        let nodes = match (nodes, &self.selector) {
            (Ok(nodes), _) => nodes,
            (Err(problem), None) if !agents.is_empty() => {
                tracing::warn!("{problem}; so nodes that have no agent are not shown");
                agents.keys().cloned().collect()
            }
            (Err(problem), _) => return Err(problem),
        };
        if nodes.is_empty() {
            return Err(ClusterError::NoNode {
                selector: self.selector.clone().unwrap_or_default(),
            });
        }
        let agent_of = |node: String| {
            let agent = match agents.get(&node) {
                None if agents.is_empty() => {
                    let place = self.namespace.as_deref().unwrap_or("any namespace").into();
                    Err(NoAnswer::NotInstalled { place })
                }
                None => Err(NoAnswer::NoAgent),
                Some(pod) if !is_running(pod) => Err(match waiting_for(pod) {
                    Some(reason) => NoAnswer::Waiting { reason: reason.into() },
                    None => NoAnswer::NotRunning,
                }),
                Some(pod) => Ok(pod.clone()),
            };
            (node, agent)
        };
        Ok(nodes.into_iter().map(agent_of).collect())
    }

    async fn nodes(&self, client: &Client) -> Result<BTreeSet<String>, ClusterError> {
        let chosen = ListParams { label_selector: self.selector.clone(), ..ListParams::default() };
        let nodes = with_timeout(Api::<Node>::all(client.clone()).list_metadata(&chosen)).await;
        let nodes = nodes.map_err(ClusterError::ListNodes)?;
        Ok(nodes.iter().map(ResourceExt::name_any).collect())
    }

    /// By node.
    async fn agents(&self, client: &Client) -> Result<BTreeMap<String, Pod>, ClusterError> {
        let list = async |api: Api<Pod>, place: &str| {
            let pods = agents::list(&api).await;
            pods.map_err(|source| ClusterError::ListAgents { place: place.into(), source })
        };
        let first = self.namespace.as_deref().unwrap_or(NAMESPACE);
        let mut pods = list(Api::namespaced(client.clone(), first), first).await?;
        if pods.is_empty() && self.namespace.is_none() {
            pods = list(Api::all(client.clone()), "all namespaces").await?;
            // Anyone can put the label on a pod, so do not guess which ones are the real agents.
            let namespaces: BTreeSet<_> = pods.iter().filter_map(ResourceExt::namespace).collect();
            let names = text::list(&namespaces);
            match namespaces.len() {
                0 => {}
                1 => tracing::warn!("namespace {NAMESPACE} has no agents; asking those in {names}"),
                _ => return Err(ClusterError::SeveralNamespaces(namespaces)),
            }
        }
        Ok(agents::by_node(pods))
    }
}
