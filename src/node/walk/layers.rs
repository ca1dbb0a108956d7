//! The `layers` stage where nothing is stored, which is the same on every runtime.

use super::{
    fetch::Fetch,
    suspects::{self, BlobState},
};
use crate::{
    model::{
        Cause, Depth, Job,
        observation::{AttemptFailure, Fault, ImageFault},
    },
    registry::Plan,
    verdict::{hosts::leading_fault, kubelet_error::Suspicion},
};

pub const SAMPLE_BYTES: u64 = 64 << 10;

/// Reads each layer as deep as the job asks. `states` is awaited only in a search for kubelet's
/// error, once the config has been read.
pub async fn read(
    fetch: &Fetch<'_>,
    job: &Job,
    plan: &Plan,
    states: impl Future<Output = Vec<BlobState>>,
) -> Result<(), AttemptFailure> {
    let is_full = job.depth == Depth::Full;
    job.max_bytes.filter(|_| is_full).inspect(|&budget| fetch.limit_to(budget));
    // A layer's fault waits for the config, which tells whether the node has that layer.
    let layers = async { Ok(fetch.read_layers(plan, (!is_full).then_some(SAMPLE_BYTES)).await) };
    let read = async {
        tokio::try_join!(fetch.read_diff_ids(plan), layers)?.1?;
        if job.reads_whole_layers {
            suspects::read(fetch, job, plan, Suspicion::Lacking, &states.await).await?;
        }
        Ok(())
    };
    fetch.context.unless_stopped(read).await?
}

pub fn remark_on_artifact(fetch: &Fetch<'_>, plan: &Plan) {
    if let Some(config) = plan.config.as_ref().filter(|_| plan.is_artifact()) {
        let config_type = fetch.context.redactor().quote(&config.media_type);
        fetch.remark([Fault::Image(if config.is_untyped_config(&plan.others) {
            ImageFault::UntypedConfig(config_type)
        } else {
            ImageFault::Artifact { config_type }
        })]);
    }
}

/// The download that went past the budget is not at fault.
pub fn blame_budget(failure: AttemptFailure, fetch: &Fetch<'_>, plan: &Plan) -> AttemptFailure {
    let is_over = matches!(&failure, AttemptFailure::Hosts(failures) if leading_fault(failures).cause == Cause::OverBudget);
    fetch.over_budget(plan).filter(|_| is_over).map_or(failure, AttemptFailure::from)
}
