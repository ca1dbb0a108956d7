//! Workloads that have no pod to look at: a Job whose pods were deleted, a CronJob between its
//! runs, or a Deployment that is scaled to zero. A pod is made up for each, from its Events and
//! its template.

mod choose;
mod gone;
mod jobs;
mod search;
#[cfg(test)]
mod tests;

pub use search::Search;
