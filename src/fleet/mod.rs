//! Many results at once: grouping them by problem, and the verdict over many nodes. It does no I/O.

pub mod audit;
mod cluster;
pub mod compare;
pub mod cure;
mod problem;
mod run;
pub mod why;

pub use cluster::{ClusterReport, ImageGroups, NodeGroup, WarningGroup};
pub use problem::{Problem, group_by};
pub use run::Run;
