//! Choosing the change that cures a workload: what is worth trying, and what the trials show.

mod candidates;
mod case;
mod images;
mod logins;
mod target;
#[cfg(test)]
mod tests;
mod trials;

pub use candidates::Trial;
pub use case::{Case, Standing, may_be_the_workloads};
pub use target::target;
pub use trials::{Choice, Trials, candidates};
