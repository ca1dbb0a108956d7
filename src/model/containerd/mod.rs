//! containerd as plain values: its version rules, its settings and its own faults.

mod candidate;
mod fault;
mod layout;
mod node;
mod notice;
mod profile;
mod route;
mod rules;
mod setup;

pub use candidate::{CandidateFault, ConfigFlaw};
pub use fault::ContainerdFault;
pub use node::ContainerdNode;
pub use notice::{ContainerdNotice, IgnoredFile, IgnoredKey};
pub use profile::ContainerdProfile;
pub use route::{HostsFiles, HostsToml};
pub use rules::{Rule, Rules};
pub use setup::{ConfigFiles, HostsDirRisk, RegistriesYaml, Setup};
