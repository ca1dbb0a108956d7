//! Reading what a workload's cure depends on. What may not be read is left out, and is no error.

mod jobs;
mod revisions;
mod secrets;
mod workload;

pub use secrets::{last_tries, namespace_with, stored_secrets};
pub use workload::live_workload;
