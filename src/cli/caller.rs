//! Answering a request from where the command runs, on behalf of pods whose nodes are out of reach.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;

use crate::{
    classify,
    model::{
        Depth, Platform, PullPolicy, Report, SharedRun, Wait,
        profile::Puller,
        request::{Request, RequestedJob},
    },
    node::{puller::NodeOptions, walk::WalkOptions},
    probe::Prober,
    registry::RegistryLimits,
    verdict::kubelet_error::{self, Search},
};

/// The longest wait in a network step. A laptop that is off its VPN should not hold up the answer.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Asks registries with this machine's network, proxy and roots, and only the request's secrets.
/// All of its requests share one bound on refused logins and on pull quota.
pub struct Caller {
    limits: Arc<RegistryLimits>,
    stop: CancellationToken,
}

impl Caller {
    /// `run` has what the command's nodes have used.
    pub fn new(run: SharedRun, stop: CancellationToken) -> Self {
        Self { limits: RegistryLimits::for_run(Some(run)).into(), stop }
    }

    /// One result for each job, in order. They tell what this machine met, and not what a node
    /// would: see `diagnose::from_caller`. Without a `platform`, the node's is taken to be amd64.
    pub async fn ask(&self, request: &Request, platform: Option<&Platform>) -> Report {
        let amd64 = || Platform { os: "linux".into(), architecture: "amd64".into(), variant: None };
        let node = NodeOptions {
            puller: Puller::OnBehalf,
            platform: Some(platform.cloned().unwrap_or_else(amd64)),
            timeout: Some(TIMEOUT),
            ..NodeOptions::default()
        };
        let stop = self.stop.child_token();
        let limits = self.limits.clone();
        let options = WalkOptions { node, limits, stop: stop.clone(), ..WalkOptions::default() };
        let prober = Box::pin(Prober::new(options)).await;
        let request =
            Request { jobs: request.jobs.iter().map(off_node).collect(), ..request.clone() };
        let mut results = BTreeMap::new();
        let answer = prober.answer(&request, |at, found| drop(results.insert(at, found.result)));
        let stop_in_time = async {
            tokio::time::sleep(Duration::from_secs(request.seconds)).await;
            stop.cancel();
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = Box::pin(answer) => {}
            () = stop_in_time, if request.seconds > 0 => {}
        }
        Report { shared_run: None, ..prober.report(results.into_values().collect()) }
    }
}

/// The job for a machine that holds no image and unpacks nothing.
fn off_node(job: &RequestedJob) -> RequestedJob {
    let search = match &job.wait {
        Wait::Failed(text) => kubelet_error::search(&classify::kubelet_error(text.as_ref())),
        Wait::Creating | Wait::Other | Wait::CannotStart(_) => None,
    };
    let depth = job.depth.or((search == Some(Search::Unpack)).then_some(Depth::Sample));
    RequestedJob { depth, pull_policy: PullPolicy::Always, ..job.clone() }
}
