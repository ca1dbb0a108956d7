//! `why`: which stuck pods to probe on which nodes, and the answer for each pod.

mod plan;
mod report;
mod stand_in;
#[cfg(test)]
mod tests;

pub use plan::{Answers, Plan, Sampling};
pub use report::{Block, PodAnswer, WhyReport};
pub use stand_in::choose_nodes;
