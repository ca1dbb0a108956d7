//! The words and the script for a workload's cure.
//!
//! A cure becomes `steps`, which `text` words for people and `script` writes for a shell.

mod edit;
mod kubectl;
mod node;
mod script;
mod steps;
mod table;
#[cfg(test)]
mod tests;
mod text;

pub use kubectl::Kubectl;
pub use node::with_node_shell;
pub use script::{Unfixed, script};
pub use steps::is_scripted;
pub use table::{place, row};
pub use text::{already_fixed, in_cluster, in_manifest, with_manager};
