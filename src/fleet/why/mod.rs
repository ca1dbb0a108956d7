//! `why`: which stuck pods to probe on which nodes, and the answer for each pod.

mod plan;
mod report;
#[cfg(test)]
mod tests;

pub use plan::{Answers, Plan, Sampling};
pub use report::{Block, PodAnswer, WhyReport};
