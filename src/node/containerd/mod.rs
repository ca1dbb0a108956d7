//! All that is particular to containerd: its config, the order of its hosts, its store and its
//! mounts.

mod api;
mod candidate;
mod config;
mod daemon;
mod discover;
mod hosts_dir;
pub mod hosts_toml;
mod installation;
mod legacy_mirrors;
mod outline;
mod profile;
mod registries_yaml;
mod resolver;
mod routes;
mod runtime;
pub mod store;
mod toml_text;
mod verifiers;

pub use api::{ask_for_absent_digest, is_back};
pub use config::DaemonConfig;
pub use daemon::Daemon;
pub use discover::{installed_socket, sockets_of_running_daemons, usual_sockets};
pub use installation::{Installation, client_rules};
pub use profile::read_profile;
pub use resolver::Resolver;
pub use routes::Routes;
pub use runtime::Runtime;
pub use toml_text::check as check_toml;
