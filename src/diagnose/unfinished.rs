//! Results for the images that a node had not finished when its answer ended.

use std::time::Duration;

use super::registry::reference;
use crate::{
    model::{Cause, Depth, Finding, ImageResult, Quoted, Redactor, request::RequestedJob, text},
    verdict::unseen::unchecked,
};

/// `wait` is how long the client waits for a node.
pub fn out_of_time(wait: Duration) -> Finding {
    let summary = format!("The probe had no answer within the wait of {}.", text::duration(wait));
    let minutes = (wait.as_secs() / 60).saturating_mul(3).max(5);
    Finding::new(Cause::Interrupted, summary)
        .fix(format!("Allow more time, as in kubectl pullprobe why --wait {minutes}m."))
}

pub fn lost(why: &Quoted) -> Finding {
    Finding::new(Cause::Interrupted, format!("The node sent no result for it: {why}."))
        .fix("Run it again.")
}

/// For a job of which nothing was heard.
pub fn result(job: &RequestedJob, why: Finding) -> ImageResult {
    let shown = reference::shown(&job.image, &Redactor::default());
    unchecked(&job.image, shown, job.depth.unwrap_or(Depth::Sample), why)
}

/// The probe knows only that it was stopped. This says that the client's wait did it.
pub fn name_the_wait(result: &mut ImageResult, wait: Duration) {
    for warning in result.warnings.iter_mut().filter(|found| found.cause == Cause::Interrupted) {
        let Finding { summary, fix, .. } = out_of_time(wait);
        warning.summary = summary;
        warning.fix = fix;
    }
}
