//! All wording of causes, for the probe, `explain` and Events alike.
//!
//! It is pure: it reads no file and no clock. What was seen is stated, and what is inferred says
//! "probably".

pub mod agent;
mod brief;
mod builder;
pub mod catalog;
mod containerd;
mod context;
mod crio;
pub mod cure;
mod docker;
pub mod event;
mod file;
pub mod forecast;
pub mod from_caller;
pub mod mention;
pub mod mistake;
mod net;
mod origin;
pub mod pasted;
pub mod pod;
mod registry;
pub mod release;
mod remedy;
pub mod repeats;
mod report;
mod runtime;
pub mod start;
#[cfg(test)]
mod tests;
pub mod unfinished;
pub mod unseen;
mod words;

pub use pod::manifest_secrets;
pub use registry::reference;
pub use report::{
    facts::facts,
    finding::node_finding,
    pulls,
    result::{file_result, node, result},
    settings::settings_report,
    timing,
};
