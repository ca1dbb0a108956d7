//! The commands, and their exit codes. This is only wiring.

mod args;
mod audit;
mod audit_cures;
mod caller;
mod cluster;
mod cluster_args;
mod command;
mod compare;
mod complete;
mod consent;
mod cures;
mod documents;
mod error;
mod explain;
mod files;
mod help;
mod log;
mod node;
mod nodes;
mod output;
mod run;
pub mod show;
mod signals;
pub mod values;
mod why;
mod why_cures;

pub use run::main;
