//! What every part of the walk shares.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize},
    },
    time::Instant,
};

use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::{
    memo::Memo,
    model::{
        Identity, Job, Redactor, Reference,
        observation::{CallFailure, DaemonLost, Fault, OtherPulls, Overrides, RuntimeCheck},
        profile::{Endpoint, NodeProfile, Route, RouteFor},
    },
    net::Client,
    node::{
        cri::Cri,
        puller::{self, Inspection, NodeOptions, Runtime, Settings},
    },
    registry::{RegistryClient, Session},
};

/// For a progress bar to read.
#[derive(Debug, Default)]
pub struct Progress {
    pub images_done: AtomicUsize,
    pub bytes_done: AtomicU64,
    pub bytes_known: AtomicU64,
}

/// One look at the node. It caches what it learns, so a later look needs a new one.
pub struct Context {
    pub settings: Settings,
    pub runtime: Runtime,
    pub check: Arc<RuntimeCheck>,
    pub cri: Option<Cri>,
    pub client: RegistryClient,
    pub progress: Progress,
    pub stop: CancellationToken,
    /// Asked only when a fix would move hosts onto or off a proxy.
    pub other_pulls: OnceCell<OtherPulls>,
    routes: Memo<String, Arc<Route>>,
}

/// Whether to remove what killed probes left, which writes to containerd.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sweep {
    Now,
    Never,
}

impl Context {
    pub async fn new(options: &NodeOptions, stop: CancellationToken, sweep: Sweep) -> Self {
        let redactor = Arc::new(Redactor::default());
        let Inspection { settings, runtime, cri, mut check } =
            puller::inspect(options, &redactor, &stop).await;
        if sweep == Sweep::Now {
            runtime.sweep().await;
        }
        let leaked = runtime.leaked_mounts().await;
        check.leaked_mounts =
            leaked.iter().map(|path| redactor.quote(&path.to_string_lossy())).collect();
        let http = Client::new(settings.client.clone(), redactor);
        Self {
            client: RegistryClient::new(http, settings.registry_rules.clone()),
            check: Arc::new(check),
            progress: Progress::default(),
            other_pulls: OnceCell::new(),
            routes: Memo::default(),
            settings,
            runtime,
            cri,
            stop,
        }
    }

    pub fn profile(&self) -> &NodeProfile {
        &self.settings.profile
    }

    pub fn redactor(&self) -> &Redactor {
        self.client.http.redactor()
    }

    /// For work that holds nothing in containerd, and so may simply be dropped.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Fault> {
        self.stop.run_until_cancelled(Box::pin(work)).await.ok_or(Fault::Interrupted)
    }

    pub async fn route(&self, wanted: RouteFor<'_>) -> Arc<Route> {
        let read = async {
            let mut route = self.runtime.route(wanted, &self.client.http).await;
            route.notices.extend(self.settings.unfollowed_name_source(&route));
            for endpoint in route.endpoints.iter().flatten() {
                endpoint.hide_headers_in(self.redactor());
            }
            Arc::new(route)
        };
        self.routes.get(self.runtime.route_key(wanted), Box::pin(read)).await
    }

    /// Waits a moment for a daemon that went away, since one that is back has only restarted.
    pub async fn look_for_daemon(&self, lost: &mut DaemonLost) {
        if let CallFailure::Gone(_) = lost.failure {
            lost.is_back = self.runtime.is_back().await;
        }
    }
}

/// What one attempt pulls, from where, and as whom.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub job: &'a Job,
    pub reference: &'a Reference,
    pub route: &'a Route,
    pub endpoints: &'a [Arc<Endpoint>],
    pub identity: &'a Identity,
    /// What the spans of every attempt count from.
    pub began: Instant,
}

impl<'a> Target<'a> {
    pub fn session(&self, context: &'a Context, overrides: &Overrides) -> Session<'a> {
        Session::new(&context.client, self.endpoints, self.reference, self.identity, overrides)
    }
}
