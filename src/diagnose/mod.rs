//! All wording of causes, for the probe, `explain` and Events alike.
//!
//! It is pure: it reads no file and no clock. What was seen is stated, and what is inferred says
//! "probably".

pub mod agent;
mod auth;
mod brief;
mod brief_store;
mod builder;
pub mod catalog;
mod chain;
mod connect;
mod context;
mod disagreement;
mod disk;
mod dns;
mod earlier_pulls;
pub mod event;
mod facts;
mod file;
mod finding;
pub mod forecast;
mod handshake;
mod hint;
mod image;
mod kubelet_error;
mod manifest;
pub mod manifest_secrets;
mod misplaced_login;
mod net;
mod notice;
mod overview;
pub mod pasted;
pub mod pod;
mod pod_secrets;
pub mod pulls;
pub mod reference;
mod refusal;
mod registry;
mod rehearsal;
mod remedy;
pub mod repeats;
mod result;
mod runtime;
mod settings;
#[cfg(test)]
mod tests;
pub mod timing;
mod trail;
mod transfer;
mod unmount;
mod unpack;
pub mod unseen;
mod verifier;
mod what_if;
mod words;

pub use facts::facts;
pub use finding::node_finding;
pub use result::{file_result, node, result};
pub use settings::settings_report;
