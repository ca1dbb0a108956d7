//! What is kept of the probe of a running image: only what the metrics need.

use jiff::Timestamp;

use crate::{
    model::{Cause, Host, ImageResult, Stage, Status, Verdict},
    verdict,
};

#[derive(Clone, Debug)]
pub struct RunningResult {
    pub image: String,
    /// `NAMESPACE/KIND/NAME` of one of its users.
    pub workload: String,
    pub verdict: Verdict,
    /// None for a pass.
    pub cause: Option<(Stage, Cause)>,
    /// The stages that ran, with their milliseconds.
    pub stages: Vec<(Stage, u64)>,
    pub quota_remaining: Option<u64>,
    /// The one that expires first. A tenant's registry can redirect to any number of hosts.
    pub certificate: Option<(Timestamp, Host)>,
}

impl RunningResult {
    pub fn new(result: &ImageResult, workload: &str) -> Self {
        let cause = result.reason().map(|reason| (reason.stage, reason.cause));
        let ran = result.stages.iter().filter(|stage| stage.status != Status::Skip);
        let certificates =
            result.trail.iter().filter_map(|it| Some((it.certificate_expires?, it.host.clone()?)));
        Self {
            image: result.image.clone(),
            workload: workload.into(),
            verdict: verdict::audit::for_a_fresh_node(result),
            cause,
            stages: ran.map(|stage| (stage.stage, stage.duration_ms)).collect(),
            quota_remaining: result.quota_remaining,
            certificate: certificates.min(),
        }
    }

    /// Of an image that is not probed, because its registry is paused.
    pub fn paused(image: &str, workload: &str) -> Self {
        Self {
            image: image.into(),
            workload: workload.into(),
            verdict: Verdict::Incomplete,
            cause: Some((Stage::Manifest, Cause::ManifestRateLimited)),
            stages: Vec::new(),
            quota_remaining: None,
            certificate: None,
        }
    }
}
