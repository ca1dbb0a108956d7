//! The flags of each command. Nothing here looks at the machine.
//!
//! A client build parses the node's commands too, so that it can say why it cannot run them.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::{Args, ValueEnum, ValueHint};

use super::values::{address, count_up_to, duration};
use crate::model::{Depth, Platform, PullPolicy, request::Place};

/// The flag that names a config to try.
pub const CONFIG_FLAG: &str = "--containerd-config";
/// What each registry's directory under `--hosts-dir` holds.
pub const HOSTS_FILE: &str = "hosts.toml";

const AGENT_SOCKET: &str = "/run/pullprobe/agent.sock";

#[derive(Debug, Args)]
pub struct CheckArgs {
    /// Images to probe, named as in a pod spec
    #[arg(value_name = "IMAGE", required_unless_present_any = ["files", "pod"])]
    pub images: Vec<String>,
    /// Take images from a list, from Kubernetes YAML or JSON, or from a directory of those; - is
    /// standard input
    #[arg(short = 'f', long = "file", value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// Probe a pod's images, with its own pull secrets and pull policy
    #[arg(long, value_name = "NAMESPACE/NAME", conflicts_with_all = ["images", "files"])]
    pub pod: Option<String>,
    /// The kubeconfig for --pod [default: $KUBECONFIG, ~/.kube/config, or the in-cluster account]
    #[arg(long, value_name = "PATH", requires = "pod", value_hint = ValueHint::FilePath)]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context for --pod
    #[arg(long, value_name = "NAME", requires = "pod")]
    pub context: Option<String>,
    #[command(flatten)]
    pub probe: ProbeArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub node: NodeArgs,
}

#[derive(Debug, Args)]
#[expect(clippy::doc_markdown, reason = "the comments are shown as help")]
pub struct UrlArgs {
    /// URLs to probe. Give one that holds a login with --file, since others can read arguments
    #[arg(value_name = "URL", required_unless_present = "files")]
    pub urls: Vec<String>,
    /// Take URLs from a list, one a line; - is standard input
    #[arg(short = 'f', long = "file", value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// Take any certificate, as validate_certs: false does
    #[arg(long)]
    pub no_verify: bool,
    /// Send a URL's login unasked, and on to wherever it redirects, as force_basic_auth does
    #[arg(long)]
    pub send_login: bool,
    /// The longest wait without progress in any network step [default: 10s, as in get_url]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// URLs to probe at once
    #[arg(short, long, value_name = "N", default_value_t = 8, value_parser = count_up_to(256))]
    pub jobs: u16,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub what_if: NetworkWhatIfArgs,
}

#[derive(Debug, Args)]
pub struct ExplainArgs {
    /// The text; - or nothing reads standard input
    #[arg(value_name = "TEXT")]
    pub text: Vec<String>,
    /// Then probe the images that the text names, on this node
    #[arg(long = "probe")]
    pub run_probe: bool,
    #[command(flatten)]
    pub probe: ProbeArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub node: NodeArgs,
}

#[derive(Debug, Args)]
pub struct ProbeArgs {
    /// How far to go [default: full, but reusing lower layers that the node has; sample with
    /// --file]
    #[arg(long)]
    pub depth: Option<Depth>,
    /// Whether an image that is already on the node is probed [default: always, or the pod's own]
    #[arg(long, value_name = "POLICY")]
    pub pull_policy: Option<PullPolicy>,
    /// Afterwards have containerd make kubelet's real pull, which keeps the image
    #[arg(long)]
    pub runtime_pull: bool,
    /// Images to probe at once
    #[arg(short, long, value_name = "N", default_value_t = 8, value_parser = count_up_to(256))]
    pub jobs: u16,
    /// Probe this many times, each time afresh and at the next address of each host, and count the
    /// failures
    #[arg(long, value_name = "N", value_parser = count_up_to(10_000))]
    pub repeat: Option<u16>,
    /// The pause between the runs of --repeat, such as 10s [default: none]
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "repeat")]
    pub interval: Option<Duration>,
    /// Draw where the time went, even if the pull was not slow
    #[arg(long)]
    pub timeline: bool,
    /// A JSON file that makes this probe one of several nodes' in a run, which share a pull quota
    /// and their refused logins
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub shared_run: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Args)]
pub struct OutputArgs {
    /// How to print the answer
    #[arg(short = 'o', long = "output", value_name = "FORMAT", value_enum, default_value_t)]
    pub format: OutputFormat,
    /// Also show the steps of images that pass, and log each request to standard error
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub verbose: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum ViewArg {
    /// The running containerd's, as in kubelet's pull
    #[default]
    Daemon,
    /// This machine's, as in a pull by Docker, ctr or nerdctl from this shell
    Caller,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Node")]
pub struct NodeArgs {
    /// Whose settings to use
    #[arg(long, value_enum, default_value_t)]
    pub view: ViewArg,
    /// A directory of hosts.toml directories, or a list with colons: the client's with --view
    /// caller, and otherwise a config_path to try in place of the node's
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub hosts_dir: Vec<String>,
    /// containerd's socket [default: kubelet's, or the usual one of each distribution]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub socket: Option<String>,
    /// Where the node's root is mounted, when run from a container
    #[arg(long, value_name = "DIR", env = "PULLPROBE_HOST_ROOT", value_hint = ValueHint::DirPath)]
    pub host_root: Option<PathBuf>,
    /// The platform to choose from an index; given several, each image is probed for each
    /// [default: this machine's]
    #[arg(long = "platform", value_name = "OS/ARCH", value_delimiter = ',')]
    pub platforms: Vec<Platform>,
    /// A Docker config.json with logins to try after the node's own
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub auth_file: Option<PathBuf>,
    /// The longest wait without progress in any network step, such as 5s; exceeding it is a
    /// failure [default: containerd's own limits]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
    #[command(flatten)]
    pub what_if: WhatIfArgs,
}

pub const WHAT_IF_HEADING: &str = "What if (try a change; the node stays as it is)";

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = WHAT_IF_HEADING)]
pub struct WhatIfArgs {
    #[command(flatten)]
    pub network: NetworkWhatIfArgs,
    /// Use this shell's value of these variables in place of containerd's; an unset one is none
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true)]
    #[arg(conflicts_with_all = ["proxy", "no_proxy"])]
    pub proxy_env: Vec<ProxyVariable>,
    /// Use this file in place of containerd's config.toml
    #[arg(long = "containerd-config", value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub runtime_config: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum ProxyVariable {
    #[value(name = "HTTPS_PROXY")]
    Https,
    #[value(name = "HTTP_PROXY")]
    Http,
    #[value(name = "NO_PROXY")]
    Exemptions,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = WHAT_IF_HEADING)]
pub struct NetworkWhatIfArgs {
    /// Also trust the CAs in this file (PEM or DER)
    #[arg(long = "ca-file", value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub ca_files: Vec<PathBuf>,
    /// Use this as HTTPS_PROXY and HTTP_PROXY; '' is none. If this shell has a login for that
    /// proxy, it is used
    // Not parsed by clap, whose message would repeat a password.
    #[arg(long, value_name = "URL")]
    pub proxy: Option<String>,
    /// Use this as NO_PROXY
    #[arg(long, value_name = "LIST")]
    pub no_proxy: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum OutputFormat {
    /// For people: the answer, the trail and the fix
    #[default]
    Text,
    /// For a ticket or a CI job's summary: the text, with the nodes, the release and the time
    Markdown,
    /// The whole report, for programs
    Json,
    /// One line an image, stage first
    Line,
    /// The shell script that makes the fix; only for why, check and ask
    Script,
}

#[derive(Debug, Args)]
pub struct ShowArgs {
    /// An answer that any command saved with -o json; - is standard input
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub file: PathBuf,
    /// Draw where the time went, even if the pull was not slow
    #[arg(long)]
    pub timeline: bool,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Debug, Args)]
pub struct AgentArgs {
    /// An image to watch, beside the config file's and the node's sandbox image
    #[arg(long = "image", value_name = "IMAGE")]
    pub images: Vec<String>,
    /// The config file, read again when it changes [default: /etc/pullprobe/config.toml, if any]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub config: Option<PathBuf>,
    /// The mean wait between rounds [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub interval: Option<Duration>,
    /// How far each round goes [default: sample]
    #[arg(long)]
    pub depth: Option<Depth>,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9742", value_parser = address)]
    pub metrics_listen: SocketAddr,
    #[command(flatten)]
    pub api: SocketArgs,
    /// Watch this Kubernetes node's pods, and write an Event on those that cannot pull
    #[arg(long, value_name = "NAME", env = "NODE_NAME")]
    pub node_name: Option<String>,
    /// The kubeconfig for watching pods [default: $KUBECONFIG, or the in-cluster account]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub kubeconfig: Option<PathBuf>,
    /// Run kubelet's credential provider plugins
    #[arg(long)]
    pub credential_providers: bool,
    /// Bytes an hour for downloading stuck pods' whole layers; 0 for never [default: 2GiB]
    #[arg(long, value_name = "BYTES")]
    #[cfg(feature = "node")]
    pub full_depth_budget: Option<crate::agent::config::Bytes>,
    /// How to write the log
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    /// Log each request
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub verbose: u8,
    #[command(flatten)]
    pub node: NodeArgs,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Args)]
pub struct SocketArgs {
    /// The agent's socket
    #[arg(long, value_name = "PATH", default_value = AGENT_SOCKET)]
    #[arg(value_hint = ValueHint::FilePath)]
    pub api_socket: PathBuf,
}

#[derive(Debug, Args)]
pub struct AnswerArgs {
    /// The kind of pod that this is
    #[arg(long)]
    pub place: Place,
    #[command(flatten)]
    pub api: SocketArgs,
    #[command(flatten)]
    pub node: NodeArgs,
}

#[derive(Debug, Args)]
pub struct StatusArgs {
    #[command(flatten)]
    pub api: SocketArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

/// What an agent is asked, on this node or on all of them.
#[derive(Debug, Args)]
pub struct RequestArgs {
    /// Images to probe, named as in a pod spec
    #[arg(value_name = "IMAGE", required = true)]
    pub images: Vec<String>,
    /// How far to go [default: as far as the agent's rounds]
    #[arg(long)]
    pub depth: Option<Depth>,
    /// Whether an image that is already on the node is probed [default: always]
    #[arg(long, value_name = "POLICY")]
    pub pull_policy: Option<PullPolicy>,
}

#[derive(Debug, Args)]
pub struct AskArgs {
    #[command(flatten)]
    pub request: RequestArgs,
    #[command(flatten)]
    pub api: SocketArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}
