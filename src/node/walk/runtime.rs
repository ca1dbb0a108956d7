//! The steps of the walk that each runtime takes in its own store.

use std::{path::PathBuf, sync::Arc, time::Duration};

#[cfg(feature = "node")]
use super::{containerd, crio, in_probe};
use super::{
    context::{Context, Target},
    fetch::Fetch,
    layers,
};
#[cfg(feature = "node")]
use crate::node::containerd::store::Store;
use crate::{
    model::{
        Digest, ImageName, Job, Reference,
        observation::{AttemptFailure, Fault, HeldParts, Traffic, Want},
        profile::{PullRequest, Route, RouteFor},
    },
    node::puller::{Inspection, Runtime},
    registry::{Plan, Resolved},
};

#[cfg(feature = "node")]
pub use super::containerd::{Readings, StuckMount, damage_of_image};

/// A client build mounts nothing.
#[cfg(not(feature = "node"))]
#[derive(Default)]
pub struct StuckMount;

#[cfg(not(feature = "node"))]
impl StuckMount {
    pub fn is_set(&self) -> bool {
        false
    }
}

/// Checks layers, and holds what the images of one look at the node share for that.
pub enum LayerChecker {
    #[cfg(feature = "node")]
    Containerd(Box<containerd::Checker>),
    /// The runtime has no way to try a layer, so the probe reads each archive itself.
    #[cfg(feature = "node")]
    InProbe(in_probe::Checker),
    /// There is no store, so layers are only read.
    Client,
}

impl LayerChecker {
    pub fn new(runtime: &Runtime, stuck: &Arc<StuckMount>, retests_unmount: bool) -> Self {
        match runtime {
            #[cfg(feature = "node")]
            _ if runtime.layer_store().is_some() => Self::InProbe(in_probe::Checker::default()),
            #[cfg(feature = "node")]
            Runtime::Containerd(_) | Runtime::Docker(_) | Runtime::Crio(_) => {
                Self::Containerd(Box::new(containerd::Checker::new(stuck.clone(), retests_unmount)))
            }
            Runtime::Client(_) => Self::Client,
        }
    }

    /// What can be done for the layers while the manifest is on its way. It only reads.
    pub async fn prepare(&self, context: &Context) {
        #[cfg(feature = "node")]
        if let Self::Containerd(_) = self {
            containerd::Checker::prepare(context).await;
        }
    }

    /// The `layers`, `unpack` and `unmount` stages. It may hold data in the store, so it must not
    /// be dropped.
    pub async fn check(
        &self,
        fetch: &Fetch<'_>,
        target: &Target<'_>,
        plan: &Plan,
    ) -> Result<(), AttemptFailure> {
        layers::remark_on_artifact(fetch, plan);
        let outcome = match self {
            #[cfg(feature = "node")]
            Self::Containerd(checker) => checker.check(fetch, target, plan).await,
            #[cfg(feature = "node")]
            Self::InProbe(checker) => Box::pin(checker.check(fetch, target.job, plan)).await,
            Self::Client => {
                Box::pin(layers::read(fetch, target.job, plan, async { Vec::new() })).await
            }
        };
        outcome.map_err(|failure| layers::blame_budget(failure, fetch, plan))
    }

    /// What an audit adds to its sample of the layers. It must not be dropped either.
    pub async fn check_for_audit(
        &self,
        fetch: &Fetch<'_>,
        job: &Job,
        plan: &Plan,
    ) -> Result<(), AttemptFailure> {
        match self {
            #[cfg(feature = "node")]
            Self::Containerd(checker) => checker.check_for_audit(fetch, job, plan).await,
            _ => Ok(()),
        }
    }

    /// What the node already has of `part`. `image` is by digest.
    pub async fn holdings(&self, fetch: &Fetch<'_>, image: &Reference, part: &Want) -> HeldParts {
        match self {
            #[cfg(feature = "node")]
            Self::Containerd(_) => containerd::holdings(fetch, image, part).await,
            #[cfg(feature = "node")]
            Self::InProbe(_) => in_probe::holdings(fetch, image, part).await,
            Self::Client => HeldParts::default(),
        }
    }

    /// The damage to the image that the node has under this name.
    pub async fn damage(&self, context: &Context, job: &Job, name: &ImageName) -> Option<Fault> {
        match self {
            #[cfg(feature = "node")]
            Self::Containerd(_) => {
                containerd::damage_of_image(context, name, containerd::reads_files(job)).await
            }
            _ => None,
        }
    }

    /// The fault of a test that needs no image.
    pub async fn test_unmount(&self, context: &Context) -> Option<Fault> {
        match self {
            #[cfg(feature = "node")]
            Self::Containerd(checker) => checker.test_unmount(context).await,
            _ => None,
        }
    }
}

/// The sources that the running daemon tries for `name`.
pub async fn route(context: &Context, name: &ImageName, request: &PullRequest<'_>) -> Arc<Route> {
    let written = context.route(RouteFor::Image(name, request)).await;
    #[cfg(feature = "node")]
    if let Runtime::Crio(runtime) = &context.runtime {
        return Box::pin(crio::as_loaded(context, runtime, name, request, written)).await;
    }
    written
}

/// The digest of the config of an image on the node. Mostly that is its ID.
pub async fn config_digest(context: &Context, id: &Digest) -> Digest {
    #[cfg(feature = "node")]
    if let Runtime::Docker(docker) = &context.runtime
        && let Some(store) = docker.store()
        && let Some(config) = store.config_under(id).await
    {
        return config;
    }
    id.clone()
}

/// The runtime's policy on an image whose name has resolved, and again once it has a `plan`.
pub async fn check_policy(
    fetch: &Fetch<'_>,
    target: &Target<'_>,
    resolved: &Resolved,
    plan: Option<&Plan>,
) -> Result<(), Fault> {
    #[cfg(feature = "node")]
    if let Runtime::Crio(runtime) = &fetch.context.runtime {
        let check = crio::check_policy(fetch, runtime, target, &resolved.endpoint, plan);
        return fetch.context.unless_stopped(check).await?;
    }
    Ok(())
}

#[cfg(feature = "node")]
fn downloading_store(node: &Inspection) -> Option<&Store> {
    node.runtime.containerd_store().filter(|store| store.serves_kubelet())
}

/// Watches until each download has been seen to move or to hang. None if the runtime shows none.
#[cfg(feature = "node")]
pub async fn watch_downloads(node: &Inspection) -> Option<Result<Traffic, Fault>> {
    Some(containerd::watch(downloading_store(node)?, &node.settings).await)
}

/// One more reading of the downloads. None if the runtime shows none.
#[cfg(feature = "node")]
pub async fn read_downloads_once(
    node: &Inspection,
    earlier: &mut Readings,
    memory: Duration,
) -> Option<Result<Traffic, Fault>> {
    Some(containerd::read_once(downloading_store(node)?, &node.settings, earlier, memory).await)
}

/// The directories of the node's own copy of these layers, the lowest first.
#[cfg(feature = "node")]
pub async fn layer_dirs(context: &Context, diff_ids: &[Digest]) -> Option<Vec<PathBuf>> {
    context.runtime.containerd_store()?.layer_dirs(diff_ids).await
}
