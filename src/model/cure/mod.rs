//! Fixes that are made in a workload or its namespace, and not on a node.
//!
//! One [`Cure`] gives the text, the script and the trial, so the three cannot differ.

mod change;
mod facts;
mod manager;
mod target;

pub use change::{Change, ImageOrigin, Proposal, RestartReason};
pub use facts::{Completion, LiveWorkload, Revision, StoredSecret, Template};
pub use manager::{Manager, ManagerKind};
pub use target::{Cure, Instance, Obstacle, Rollout, Target, is_object_name};
