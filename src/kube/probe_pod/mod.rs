//! A short-lived pod that runs the probe on a node which may be unable to pull anything.
//!
//! It borrows an image that the node has, takes its command from a ConfigMap, and is sent the
//! probe over exec.

mod error;
mod images;
mod objects;
mod owner;
pub mod payload;
mod plan;
mod remove;
mod resources;
mod rights;
mod run;
mod sweep;

pub use error::NoPod;
pub use objects::{SHADOWED, WORK_DIRECTORY};
pub use owner::is_ours;
pub use plan::{Plan, Planner};
pub use sweep::sweep;
