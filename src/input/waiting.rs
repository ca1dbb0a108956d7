//! The job for an image that a pod waits for.

use crate::{
    classify::kubelet_error,
    model::{Awaited, Job, Wait},
};

/// `job`, with what the pod's status says of its pull.
pub fn waiting_job(job: Job, wait: &Wait) -> Job {
    let kubelet_error = match wait {
        Wait::Failed(text) => Some(kubelet_error(text.as_ref())),
        Wait::Creating | Wait::Other | Wait::CannotStart(_) => None,
    };
    let awaited = if *wait == Wait::Creating { Awaited::Perhaps } else { Awaited::No };
    let start_failure = wait.start_failure().cloned().map(Box::new);
    Job { kubelet_error, start_failure, awaited, ..job }
}
