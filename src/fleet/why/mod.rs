//! `why`: which stuck pods to probe on which nodes, and the answer for each pod.

mod blocks;
mod cures;
mod plan;
mod report;
mod stand_in;
#[cfg(test)]
mod tests;

pub use blocks::{Block, Entry};
pub use cures::{Surroundings, Wanted};
pub use plan::{Answers, Plan, Sampling};
pub use report::{Unlisted, WhyReport};
pub use stand_in::{choose_nodes, guess_secrets};
