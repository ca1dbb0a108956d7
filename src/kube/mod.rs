//! The Kubernetes API: pods, their pull secrets and Events, and running a request on a node.
//!
//! It returns the plain types of `model`, and words no cause.

pub mod about;
mod accounts;
mod admission;
pub mod agents;
pub mod client;
pub mod cluster;
pub mod cure;
mod error;
#[cfg(feature = "node")]
pub mod events;
pub mod exec;
mod failed_starts;
pub mod inventory;
#[cfg(feature = "node")]
pub mod leases;
mod list;
pub mod placement;
pub mod pod;
mod podless;
pub mod probe_pod;
mod pull_events;
pub mod received;
pub mod release;
#[cfg(feature = "node")]
pub mod running;
pub mod scope;
pub mod secrets;
pub mod selector;
pub mod status;
mod templates;
pub mod troubled;
pub mod waiting;
#[cfg(feature = "node")]
pub mod watch;
pub mod workload;

pub use error::{ApiError, ConnectError};
pub use kube::Client;
