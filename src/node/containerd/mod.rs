//! All that is particular to containerd: its config, the order of its hosts, its store and its
//! mounts. A client build has only what reads its files.

#[cfg(feature = "node")]
mod api;
#[cfg(feature = "node")]
mod candidate;
mod config;
#[cfg(feature = "node")]
mod daemon;
#[cfg(feature = "node")]
mod discover;
#[cfg(feature = "node")]
mod embedded;
mod hosts_dir;
pub mod hosts_toml;
#[cfg(feature = "node")]
mod installation;
mod legacy_mirrors;
mod outline;
#[cfg(feature = "node")]
mod profile;
#[cfg(feature = "node")]
mod registries_yaml;
mod resolver;
mod routes;
#[cfg(feature = "node")]
mod runtime;
#[cfg(feature = "node")]
pub mod store;
mod toml_text;
#[cfg(feature = "node")]
mod verifiers;

pub use config::DaemonConfig;
pub use resolver::{Resolver, client_rules};
pub use routes::Routes;
pub use toml_text::check as check_toml;
#[cfg(feature = "node")]
pub use {
    api::{ask_for_absent_digest, is_back},
    daemon::Daemon,
    discover::{installed_socket, sockets_of_running_daemons, usual_sockets},
    embedded::Embedded,
    installation::Installation,
    profile::read_profile,
    runtime::Runtime,
};
