//! What ends a command with exit code 2.

use std::io;

use crate::{
    input::InputError,
    kube::{
        ConnectError, cluster::ClusterError, probe_pod::payload::BadProbe, troubled::QueryError,
        workload::InvalidWorkload,
    },
};

/// A command's exit code, unless it could not do its work.
pub type Outcome = Result<u8, UsageError>;

/// Bad usage, or an input that cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum UsageError {
    #[error("cannot start: {0}")]
    Start(io::Error),
    #[error("cannot write the report: {0}")]
    Write(io::Error),
    #[error("this command has no -o script. On the node, run: pullprobe IMAGE -o script")]
    NoScript,
    #[error("{name}: {source}")]
    Input { name: String, source: InputError },
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error(transparent)]
    Query(#[from] QueryError),
    #[error(transparent)]
    Inventory(#[from] crate::kube::inventory::ListError),
    #[error("--selector: {0}")]
    Selector(#[from] crate::kube::selector::InvalidSelector),
    #[error("cannot list {0}: {1}")]
    List(&'static str, crate::kube::ApiError),
    #[error("{0}: {1}")]
    Saved(String, crate::kube::received::BadReport),
    #[error("{0}: {1}")]
    Show(String, ShowError),
    #[error("{0}: {1}")]
    Workload(String, InvalidWorkload),
    #[error("a workload is named within one namespace, so -A cannot go with it")]
    WorkloadInAllNamespaces,
    #[error("--probe-binary {}: {}", .0.display(), .1)]
    ProbeBinary(std::path::PathBuf, BadProbe),
    #[error(transparent)]
    Node(#[from] NodeError),
    #[cfg(not(feature = "node"))]
    #[error(
        "this is a client build, which cannot look at a node. To probe images from this machine, \
         run pullprobe --view caller IMAGE. To probe a node or to run or ask its agent, use the \
         Linux build on that node"
    )]
    ClientBuild,
}

/// Why a file cannot be shown.
#[derive(Debug, thiserror::Error)]
pub enum ShowError {
    #[error(transparent)]
    Unreadable(#[from] InputError),
    #[error("it is empty")]
    Empty,
    #[error("it is not JSON; save the answer with -o json, and without standard error")]
    NotJson,
    #[error("its JSON is malformed or cut short: {0}")]
    Malformed(serde_json::Error),
    #[error(transparent)]
    Refused(crate::kube::received::BadReport),
    #[error(transparent)]
    NotAnAnswer(#[from] crate::render::NotAnAnswer),
}

/// The errors that only the node's commands have.
#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error(transparent)]
    WhatIf(#[from] WhatIfError),
    #[error(
        "--repeat cannot go with --runtime-pull: that keeps the image, so no later run would be a \
         fresh pull"
    )]
    RepeatedRuntimePull,
    #[error("--platform can be given more than once only with images or --file")]
    SeveralPlatforms,
    #[error("--host-root {}: {}", .0.display(), .1)]
    HostRoot(std::path::PathBuf, io::Error),
    #[error("--shared-run {}: {}", .0.display(), .1)]
    SharedRun(std::path::PathBuf, io::Error),
    #[error("--auth-file {}: {}", .0.display(), .1)]
    AuthFile(std::path::PathBuf, AuthFileError),
    #[error("--pod {0}: give NAMESPACE/NAME, such as default/web-0")]
    PodName(String),
    #[error("--pod {0}: {1}")]
    PodConnect(String, ConnectError),
    #[error("--pod {0}: {1}")]
    PodFetch(String, crate::kube::ApiError),
    #[error("the request cannot be read: {0}")]
    Request(RequestError),
    #[cfg(feature = "node")]
    #[error("--image {0}")]
    AgentImage(crate::agent::config::InvalidImageName),
    #[cfg(feature = "node")]
    #[error(transparent)]
    AgentStart(crate::agent::StartError),
    #[cfg(feature = "node")]
    #[error("{}: {}", .0.display(), .1)]
    AgentRefused(std::path::PathBuf, crate::agent::api::client::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum AuthFileError {
    #[error(transparent)]
    Unreadable(#[from] InputError),
    #[error(transparent)]
    Malformed(crate::model::InvalidKeyring),
    #[error("it holds no login under \"auths\" (credential helpers are not run)")]
    NoLogin,
}

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("it is malformed or cut short at byte {0}")]
    Malformed(usize),
}

/// None of these repeats a proxy's URL or a config's text, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum WhatIfError {
    #[error("{flag} {}: {source}", path.display())]
    File { flag: &'static str, path: std::path::PathBuf, source: WhatIfFileError },
    #[error(
        "--proxy: give a URL such as http://HOST:PORT, without quotes or spaces, and \
         percent-encode special characters in a password"
    )]
    ProxyUrl,
    #[error("--no-proxy: give names, .domains and CIDR ranges with commas between, and no login")]
    LoginInNoProxy,
    #[error("--containerd-config cannot go with --view caller: a client does not read that file")]
    ConfigForCaller,
    #[error(
        "--runtime-pull cannot go with {WHAT_IF_FLAGS}: containerd pulls with its own settings"
    )]
    RuntimePull,
    #[error("the agent reports on the node as it is, so it does not take {WHAT_IF_FLAGS}")]
    Agent,
}

const WHAT_IF_FLAGS: &str = "--ca-file, --proxy, --no-proxy, --proxy-env, --containerd-config, or \
    --hosts-dir without --view caller";

#[derive(Debug, thiserror::Error)]
pub enum WhatIfFileError {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error(
        "it holds no certificate in PEM or DER form (for a .p7b or .pfx, use openssl pkcs7 \
         -print_certs or openssl pkcs12 -nokeys)"
    )]
    NoCertificate,
    #[error(
        "only {read} of its {begun} certificates can be read: one is cut short or altered, or its \
         BEGIN or END has no line to itself"
    )]
    DamagedCertificate { read: usize, begun: usize },
    #[error(
        "it holds a hosts.toml itself; give the directory above, which has one for each registry"
    )]
    OneRegistrysDirectory,
    #[error("it is UTF-16 or binary, and containerd reads only UTF-8")]
    NotUtf8,
    #[error("it is not valid TOML: {0}")]
    NotToml(crate::model::Quoted),
}
