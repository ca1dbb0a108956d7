//! Finds the step at which a Kubernetes node fails to pull an image.
//!
//! The interfaces to build on are the command line and its JSON report. `ARCHITECTURE.md` has the
//! map of the modules.

// The modules that both builds share have items, arguments and match arms that only a node needs.
#![cfg_attr(not(feature = "node"), allow(dead_code, unused_imports, unused_variables))]
#![cfg_attr(not(feature = "node"), allow(clippy::unused_async, clippy::unused_self))]

#[cfg(feature = "node")]
mod agent;
mod classify;
mod cli;
mod diagnose;
mod explain;
mod fleet;
#[cfg(all(feature = "node", any(test, fuzzing)))]
pub mod fuzz;
mod input;
mod kube;
mod memo;
mod model;
mod net;
mod node;
mod probe;
mod registry;
mod render;
mod verdict;

pub use cli::main;
