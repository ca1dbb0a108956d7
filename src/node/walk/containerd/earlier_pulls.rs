//! Pulls that containerd already has under way. Kubelet's next one waits behind them, and the
//! probe, in a namespace of its own, does not.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::{
    held::{has_unpacked, store_of_node},
    readings::{INTERVAL, Readings},
    traffic::{WATCH_LIMIT, concurrency, watch},
};
use crate::{
    model::{
        Awaited, chain_ids,
        observation::{Activity, Blob, Fault, Ingest, Presence, Want},
    },
    node::{
        containerd::store::Store,
        walk::{context::Target, fetch::Fetch},
    },
    registry::Plan,
    verdict::{
        containerd::earlier_pulls::{self, Needs},
        downloads::{self, STILL},
    },
};

const MEMORY: Duration = WATCH_LIMIT.saturating_add(Duration::from_secs(3));

/// All images share the readings, and so share one wait.
#[derive(Default)]
pub struct EarlierPulls(Mutex<Readings>);

impl EarlierPulls {
    /// Waits only while a download that this image depends on is neither seen to move nor to hang.
    pub async fn check(&self, fetch: &Fetch<'_>, plan: &Plan) -> Result<(), Fault> {
        let began = Instant::now();
        let Some(store) = kubelets_store(fetch) else { return Ok(()) };
        let slots = concurrency(&fetch.context.settings).downloads;
        loop {
            let activity = self.0.lock().await.activity(store, MEMORY).await?;
            if !activity.ingests.iter().any(Ingest::may_be_under_way) {
                return Ok(());
            }
            let needs = needs(fetch, store, plan, &activity).await;
            let Some(held_up) = earlier_pulls::held_up(&activity, &needs, slots) else {
                return Ok(());
            };
            let is_watched = activity.watched >= WATCH_LIMIT && held_up.ingest.idle >= WATCH_LIMIT;
            if held_up.is_sure || is_watched || began.elapsed() >= WATCH_LIMIT {
                return Err(Fault::HeldUp(Box::new(held_up)));
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }
}

fn kubelets_store<'a>(fetch: &Fetch<'a>) -> Option<&'a Store> {
    store_of_node(fetch).filter(|_| fetch.context.profile().is_daemons_pull())
}

/// Whether a pod that waits with no error is in kubelet's queue, behind any pull that hangs.
pub async fn check_queue(fetch: &Fetch<'_>, target: &Target<'_>) -> Result<(), Fault> {
    let (context, awaited, began) = (fetch.context, target.job.awaited, Instant::now());
    let store = kubelets_store(fetch).filter(|_| awaited != Awaited::No);
    let Some((store, cri)) = store.zip(context.cri.as_ref()) else { return Ok(()) };
    loop {
        let traffic = watch(store, &context.settings).await?;
        if let Some(held_up) = downloads::ahead_in_queue(&traffic, target.reference) {
            return Err(Fault::HeldUp(Box::new(held_up)));
        }
        let Activity { ingests, unpacking, .. } = &traffic.activity;
        let is_busy = ingests.iter().any(Ingest::may_be_under_way) || !unpacking.is_empty();
        if is_busy
            || awaited == Awaited::Perhaps
            || matches!(cri.presence(&target.reference.clone().into()).await, Presence::Present)
        {
            return Ok(());
        }
        if began.elapsed() >= STILL {
            return Err(Fault::NothingDownloaded);
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn needs(fetch: &Fetch<'_>, store: &Store, plan: &Plan, activity: &Activity) -> Needs {
    let documents = plan.documents.iter().enumerate().map(|(depth, digest)| Want::Manifest {
        blob: Blob { digest: digest.clone(), size: None, platform: None },
        is_child: depth > 0,
    });
    let config = plan.config.iter().map(|config| Want::Config(config.blob()));
    let layers = (0..plan.blobs().count()).map(|at| plan.blob(at).1);
    let mut needs = Needs::default();
    let chains = chain_ids(fetch.diff_ids.get().map_or(&[], Vec::as_slice));
    let begun = chains.take(plan.layers.len()).position(|it| activity.unpacking.contains(&it));
    if let Some(at) = begun
        && !has_unpacked(fetch, store, at + 1).await
    {
        needs.being_unpacked = Some(plan.blob(at).1);
    }
    for part in documents.chain(config).chain(layers).collect::<Vec<_>>() {
        let Some(Blob { digest, .. }) = part.blob() else { continue };
        let is_listed = activity.ingests.iter().any(|it| it.digest.as_ref() == Some(digest));
        if !is_listed && needs.downloads {
            continue;
        }
        if let Want::Layer { number, .. } = part
            && has_unpacked(fetch, store, number).await
        {
            continue;
        }
        needs.downloads = needs.downloads || !store.holds_blob(digest).await;
        if is_listed {
            needs.parts.push(part);
        }
    }
    needs
}
