//! Error text from containerd, kubelet, Go, Docker and CRI-O, read as a stage, a cause and a host.
//!
//! This is the only module that matches such text as strings: it crosses gRPC and log files with
//! no type left on it.
//!
//! `chain` splits an error into its links, and looks each up in the tables of `steps` and `faults`.
//! `conclusion` lets the innermost fault decide. `messages` finds such errors in a log.

mod activity;
mod agent_event;
mod chain;
mod conclusion;
mod error;
mod faults;
mod host;
mod image;
mod kubelet_error;
mod messages;
mod normalize;
mod pattern;
mod refusal;
mod rules;
mod sources;
mod start;
mod steps;

pub use activity::{Activity, pulled_by};
pub use agent_event::agent_finding;
pub use error::{
    busy_mount, committed_digest, error, is_forgotten_snapshot, is_unknown_media_type,
    mount_directory, unpack_error,
};
pub use kubelet_error::kubelet_error;
pub use messages::{
    Context, Message, context, ends_message, has_other_subject, messages, says_pull_failed,
};
pub use refusal::refusal_reason;
pub use rules::release as release_rules;
pub use sources::{crio_sources, runtime};
pub use start::{exec_error, is_log_error, start_error, start_symptom};
