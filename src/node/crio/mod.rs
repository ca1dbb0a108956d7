//! All that is particular to CRI-O: its running config, `registries.conf`, its auth files and its
//! signature policy.

pub mod auth_file;
pub mod config;
mod files;
mod installation;
pub mod policy;
pub mod registries_conf;
mod routes;
mod rules;
mod runtime;
mod short_names;
pub mod signatures;

pub use installation::Installation;
pub use routes::Routes;
pub use rules::{limits, registry_rules};
pub use runtime::{Runtime, absent_name, ask_for_absent_name, sources_tried};
