//! A node's settings as plain values. They are read once, and then do not change.

mod daemon;
mod distribution;
mod endpoint;
mod env;
mod eviction;
mod node;
mod notice;
mod outline;
mod proxy;
mod resolver;
mod route;
mod setup;
mod trust;
mod version;
mod what_if;

pub use daemon::{DaemonProfile, Restart};
pub use distribution::{Distribution, Layout};
pub use endpoint::{Address, Endpoint, InvalidAddress, Scheme};
pub use env::{Env, EnvSource};
pub use eviction::{Eviction, Threshold};
pub use node::{ChangedFile, NodeProfile, Puller};
pub use notice::{Notice, Unfollowed};
pub use outline::{FileState, Header, Key, Outline, Snapshot};
pub use proxy::{Proxy, ProxyKind, ProxySettings};
pub use resolver::{HOSTS, NameSource, RESOLV_CONF, ResolverSettings};
pub use route::{ANY_REGISTRY, PendingRoute, PullRequest, Route, RouteFault, RouteFor};
pub use setup::{ServiceFiles, TrustStore, TrustTool};
pub use trust::{
    Anchor, BadFile, CertsDir, FileKind, FileProblem, KeyShare, ROOT_BUNDLES, ROOT_DIRECTORIES,
    SystemRoots, TlsFiles, TlsSettings, is_negative_serial,
};
pub use version::Version;
pub use what_if::{CaFile, CandidateConfig, WhatIf};
