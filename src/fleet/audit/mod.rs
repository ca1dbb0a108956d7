//! `audit`: which images to probe on which kinds of node, and whether a fresh node could pull all.

mod cures;
mod fallback;
mod image;
mod judge;
mod kinds;
mod placement;
mod plan;
mod platforms;
mod report;
mod rewrite;
#[cfg(test)]
mod tests;

pub use cures::{Cures, Failure};
pub use fallback::{Fallback, assume_nodes};
pub use image::{AuditedImage, Fixable};
pub use judge::{Answer, Answers, failures};
pub use kinds::{Pools, Surveyed};
pub use placement::fits;
pub use plan::Plan;
pub use report::{AuditReport, NotChecked};
pub use rewrite::{CopyReason, ImageCopy, Rewrite, rewrite};
