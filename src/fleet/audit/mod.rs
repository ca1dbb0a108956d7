//! `audit`: which images to probe on which kinds of node, and whether a fresh node could pull all.

mod kinds;
mod placement;
mod plan;
mod platforms;
mod report;
#[cfg(test)]
mod tests;

pub use kinds::{Pools, Surveyed};
pub use placement::fits;
pub use plan::Plan;
pub use report::{AuditReport, AuditedImage, NotChecked};
