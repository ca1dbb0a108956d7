//! The flags of the commands that reach nodes through the API server.

use std::{path::PathBuf, time::Duration};

use clap::{Args, ValueHint};

use super::{
    args::{OutputArgs, RequestArgs, ViewArg},
    values::{bytes, count_up_to, duration, namespace, secret_name},
};
use crate::{
    fleet::audit::Rewrite,
    kube::client::ConnectOptions,
    model::{Depth, Platform},
};

#[derive(Debug, Args)]
pub struct ClusterArgs {
    #[command(flatten)]
    pub request: RequestArgs,
    /// Ask only the nodes with these labels, such as topology.kubernetes.io/zone=a
    #[arg(long, value_name = "SELECTOR", short_alias = 'l', alias = "selector")]
    pub node_selector: Option<String>,
    /// Where the agents are [default: pullprobe, or else the namespace that has agents]
    #[arg(long, value_name = "NAMESPACE", short_alias = 'n', alias = "namespace")]
    #[arg(value_parser = namespace)]
    pub agent_namespace: Option<String>,
    /// Start a short-lived pod on each node that has no agent
    #[arg(long)]
    pub start_pods: bool,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub reach: ReachArgs,
}

#[derive(Debug, Args)]
pub struct WhyArgs {
    /// Pods or workloads, such as deploy/web job/migrate, or deploy web api [default: the whole
    /// namespace]
    #[arg(value_name = "TYPE/NAME")]
    pub workload: Vec<String>,
    #[command(flatten)]
    pub scope: ScopeArgs,
    /// How far to go [default: sample, and then as deep as kubelet's error points]
    #[arg(long)]
    pub depth: Option<Depth>,
    /// What one node may download in search of kubelet's fault
    #[arg(long, value_name = "BYTES", default_value = "1GiB", value_parser = bytes)]
    pub max_download: u64,
    /// Nodes to probe for each distinct image and error
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = count_up_to(5000))]
    pub nodes_per_error: u16,
    /// With caller, ask the registries from this machine with the pods' secrets, and start nothing
    /// in the cluster
    #[arg(long, value_enum, default_value_t)]
    pub view: super::args::ViewArg,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub reach: ReachArgs,
}

#[derive(Debug, Args)]
pub struct AuditArgs {
    /// Check what is about to be applied, and not what runs: a file, a directory, or - for standard
    /// input. Nothing is applied
    #[arg(short = 'f', long = "file", alias = "filename", value_name = "PATH")]
    #[arg(value_hint = ValueHint::AnyPath)]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub scope: ScopeArgs,
    /// Fail on a warning too
    #[arg(long)]
    pub strict: bool,
    /// From where to probe. caller asks the registries from here, with the workloads' secrets, and
    /// starts nothing in the cluster
    #[arg(long, value_enum, default_value_t, hide_possible_values = true)]
    pub view: ViewArg,
    /// A platform of the nodes, for one who may not list them [default: linux/amd64]
    #[arg(long = "platform", value_name = "OS/ARCH")]
    pub platforms: Vec<Platform>,
    /// Check each image under the name that it would have after a move to another registry
    #[arg(long = "rewrite", value_name = "OLD=NEW")]
    pub rewrites: Vec<Rewrite>,
    /// A further pull secret of each workload's namespace, as for the registry of --rewrite
    #[arg(long = "pull-secret", value_name = "NAME", value_parser = secret_name)]
    pub pull_secrets: Vec<String>,
    /// Nodes without an agent, in each pool, whose settings are read to tell kinds of node apart
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = count_up_to(5000))]
    pub survey_nodes: u16,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub reach: ReachArgs,
}

#[derive(Debug, Args)]
pub struct CompareArgs {
    /// A node's name, or a file with a report that was saved with -o json
    #[arg(value_name = "NODE", value_hint = ValueHint::FilePath)]
    pub one: String,
    /// The other node or report
    #[arg(value_name = "NODE", value_hint = ValueHint::FilePath)]
    pub other: String,
    /// Images to probe on both [default: those of a saved report]
    #[arg(value_name = "IMAGE")]
    pub images: Vec<String>,
    /// How far to go
    #[arg(long, default_value = "sample")]
    pub depth: Depth,
    /// Where the agents are
    #[arg(long, value_name = "NAMESPACE", default_value = "pullprobe", value_parser = namespace)]
    pub agent_namespace: String,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub reach: ReachArgs,
}

#[derive(Debug, Args)]
pub struct ScopeArgs {
    /// The namespace [default: the context's]
    #[arg(short, long, value_parser = namespace)]
    pub namespace: Option<String>,
    /// Every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only the objects with these labels, such as app=web
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// Where the agents are. Only pods there are trusted with pull secrets
    #[arg(long, value_name = "NAMESPACE", default_value = "pullprobe", value_parser = namespace)]
    pub agent_namespace: String,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Reaching the nodes")]
pub struct ReachArgs {
    /// Nodes to ask at once
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = count_up_to(512))]
    pub nodes_at_once: u16,
    /// How long one node's probe may take. What it has finished by then is kept
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = duration)]
    pub wait: Duration,
    /// Where to start short-lived pods [default: kube-system, or else the namespace in use]
    #[arg(long, value_name = "NAMESPACE", value_parser = namespace)]
    pub pod_namespace: Option<String>,
    /// A static Linux build to send to nodes of its architecture
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub probe_binary: Vec<PathBuf>,
    /// Print the objects that would be created, and probe nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Start pods without asking
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub connect: ConnectOptions,
}
