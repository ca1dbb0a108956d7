//! What the agent's tasks share.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{config::Config, heartbeat::Heartbeat, state::State};
use crate::{
    diagnose::event::Probed,
    memo::lock,
    model::Job,
    node::{
        puller::NodeOptions,
        walk::{ManifestCache, StuckMount, WalkOptions},
    },
    probe::Prober,
    registry::RegistryLimits,
    verdict::kubelet_error::Search,
};

const LIMITS_POLL: Duration = Duration::from_millis(20);

/// Called before each round or probe, so that it can read `--auth-file` again.
pub type ReadOptions = Box<dyn Fn() -> NodeOptions + Send + Sync>;

pub struct Agent {
    state: Mutex<State>,
    options: ReadOptions,
    /// Only for the rounds. A tenant's manifests are not kept.
    pub manifests: Arc<ManifestCache>,
    /// For all that it probes unasked.
    pub limits: Arc<RegistryLimits>,
    pub stuck_mount: Arc<StuckMount>,
    pub round_wanted: Notify,
    /// `watch_running_images` has changed, so the pods must be read again.
    pub relist_wanted: Notify,
    pub heartbeat: Heartbeat,
    pub stop: CancellationToken,
}

impl Agent {
    pub fn new(config: Config, options: ReadOptions) -> Self {
        Self {
            state: Mutex::new(State::new(config)),
            options,
            manifests: Arc::default(),
            limits: RegistryLimits::for_agent().into(),
            stuck_mount: Arc::default(),
            round_wanted: Notify::new(),
            relist_wanted: Notify::new(),
            heartbeat: Heartbeat::new(),
            stop: CancellationToken::new(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn config(&self) -> Arc<Config> {
        self.state().config.clone()
    }

    pub fn options(&self) -> WalkOptions {
        let run_credential_providers = self.config().credential_providers;
        WalkOptions {
            node: NodeOptions { run_credential_providers, ..(self.options)() },
            limits: self.limits.clone(),
            stuck_mount: self.stuck_mount.clone(),
            stop: self.stop.clone(),
            ..WalkOptions::default()
        }
    }

    /// Without `--auth-file`, which is the operator's, and which kubelet would not use for a pod.
    pub fn tenant_options(&self) -> WalkOptions {
        let mut options = self.options();
        options.node.auth_file = None;
        options
    }

    /// One bounded probe of a pod's image, with freshly read settings, and the bytes that it
    /// downloaded. None if the agent stops first. `search` comes with its own budget.
    pub async fn probe_for_tenant(
        &self,
        job: &Job,
        search: Option<(Search, u64)>,
        time: Duration,
        bytes: u64,
    ) -> Option<(Probed, u64)> {
        let stop = self.stop.child_token();
        let options = WalkOptions { stop: stop.clone(), ..self.tenant_options() };
        let (prober, began) = (new_prober(options).await?, Instant::now());
        // A manifest need not give sizes, and a registry can make a download start again.
        let enforce = async {
            while began.elapsed() < time && prober.received() <= bytes {
                sleep(LIMITS_POLL).await;
            }
            stop.cancel();
            std::future::pending::<Infallible>().await
        };
        let probe = async {
            match search {
                Some((search, budget)) => prober.search(job, search, budget).await,
                None => prober.probe_for_pod(job).await,
            }
        };
        let found = tokio::select! {
            found = Box::pin(probe) => found,
            never = enforce => match never {},
        };
        (!self.stop.is_cancelled()).then(|| (found, prober.received()))
    }
}

/// Reads the node's settings again, unless it is stopped first. Dropping this future is safe,
/// because a prober holds nothing in containerd until it probes.
pub async fn new_prober(options: WalkOptions) -> Option<Prober> {
    options.stop.clone().run_until_cancelled(Box::pin(Prober::new(options))).await
}
