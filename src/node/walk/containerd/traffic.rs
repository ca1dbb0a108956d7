//! Watching the downloads that containerd has under way.

use std::time::Duration;

use tokio::time::Instant;

use super::readings::{INTERVAL, Readings};
use crate::{
    model::{
        DownloadState,
        containerd::{ContainerdNode, Rule},
        observation::{Activity, Concurrency, Fault, Ingest, Traffic},
    },
    node::{containerd::store::Store, puller::Settings},
    verdict::downloads::{self, STILL},
};

/// Long enough for a download that has only just stopped to count as still.
pub(super) const WATCH_LIMIT: Duration = STILL.saturating_add(Duration::from_secs(2));

/// For a rate.
const SHORTEST_WATCH: Duration = Duration::from_secs(2);

pub(super) fn concurrency(settings: &Settings) -> Concurrency {
    let node = ContainerdNode::of(&settings.profile);
    let is_shared = node.is_some_and(|node| node.containerd.rules.has(Rule::SharesDownloadSlots));
    Concurrency {
        pulls: settings.kubelet.as_ref().map_or(Some(1), |kubelet| kubelet.pulling.at_once),
        downloads: is_shared.then_some(settings.parallel_downloads),
    }
}

async fn with_pulls(activity: Activity, store: &Store, settings: &Settings) -> Traffic {
    let is_busy = activity.ingests.iter().any(Ingest::may_be_under_way);
    let pulls = if is_busy { store.leased_pulls().await } else { Vec::new() };
    Traffic { activity, pulls, concurrency: concurrency(settings) }
}

/// Watches until each download has been seen to move or to hang.
pub async fn watch(store: &Store, settings: &Settings) -> Result<Traffic, Fault> {
    let (began, mut readings) = (Instant::now(), Readings::default());
    let mut traffic = Traffic { concurrency: concurrency(settings), ..Traffic::default() };
    loop {
        traffic.activity = readings.activity(store, Duration::MAX).await?;
        let judged = downloads::judge(&traffic, STILL);
        let is_clear = judged.iter().all(|download| download.state != DownloadState::Unclear);
        let wanted = if is_clear { SHORTEST_WATCH } else { WATCH_LIMIT };
        if judged.is_empty() || began.elapsed() >= wanted {
            return Ok(with_pulls(traffic.activity, store, settings).await);
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// One more reading, for a caller that keeps them from look to look.
pub async fn read_once(
    store: &Store,
    settings: &Settings,
    earlier: &mut Readings,
    memory: Duration,
) -> Result<Traffic, Fault> {
    Ok(with_pulls(earlier.activity(store, memory).await?, store, settings).await)
}
