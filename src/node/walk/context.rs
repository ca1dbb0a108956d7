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
        Host, Identity, Job, Redactor, Reference,
        observation::{CallFailure, DaemonLost, Fault, OtherPulls, Overrides, RuntimeCheck},
        profile::{Endpoint, NodeProfile, Route},
    },
    net::Client,
    node::{
        containerd::{self, store::Store},
        cri::Cri,
        puller::{self, NodeOptions, Runtime, Settings},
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
    pub runtime: Arc<RuntimeCheck>,
    pub cri: Option<Cri>,
    pub store: Option<Store>,
    pub client: RegistryClient,
    pub progress: Progress,
    pub stop: CancellationToken,
    /// Asked only when a fix would move hosts onto or off a proxy.
    pub other_pulls: OnceCell<OtherPulls>,
    routes: Memo<Host, Arc<Route>>,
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
        let (settings, Runtime { mut check, cri, store }) =
            puller::inspect(options, &redactor, &stop).await;
        if let Some(store) = &store {
            if sweep == Sweep::Now {
                store.sweep().await;
            }
            let leaked = store.leaked_mounts().await;
            check.leaked_mounts =
                leaked.iter().map(|path| redactor.quote(&path.to_string_lossy())).collect();
        }
        let http = Client::new(settings.client.clone(), redactor);
        Self {
            client: RegistryClient::new(http, settings.registry_rules.clone()),
            runtime: Arc::new(check),
            progress: Progress::default(),
            other_pulls: OnceCell::new(),
            routes: Memo::default(),
            settings,
            cri,
            store,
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

    pub async fn route(&self, registry: &Host) -> Arc<Route> {
        let read = async {
            let route = self.settings.read_route(registry);
            for endpoint in route.endpoints.iter().flatten() {
                endpoint.hide_headers_in(self.redactor());
            }
            Arc::new(route)
        };
        self.routes.get(registry.clone(), read).await
    }

    /// Waits a moment for a daemon that went away, since one that is back has only restarted.
    pub async fn look_for_daemon(&self, lost: &mut DaemonLost) {
        if let (Some(store), CallFailure::Gone(_)) = (&self.store, &lost.failure) {
            lost.is_back = containerd::is_back(&store.connection).await;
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
