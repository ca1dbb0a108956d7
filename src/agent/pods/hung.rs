//! Pods that wait with no error: behind a download that hangs, or for the sandbox image.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use super::{
    queue::{MAX_NAME, NAMESPACE_IMAGES, Queue, REWRITE_AFTER},
    writer::Writer,
};
use crate::{
    agent::{heap, state::StuckAt},
    diagnose::event,
    model::{Cause, PodDiagnosis, PodIdentity, Wait, WaitingImage, observation::Ingest},
    node::walk::{DownloadWatcher, Readings},
    verdict::waiting_pods::{self, PullState, STILL},
};

/// Most pods have started by then.
const FIRST_LOOK: Duration = Duration::from_secs(3);
const INTERVAL: Duration = Duration::from_secs(5);
/// While nothing is being downloaded, for pods that have waited longer than this.
const LONG_INTERVAL: Duration = Duration::from_secs(20);
const MEMORY: Duration = STILL.saturating_add(INTERVAL).saturating_add(INTERVAL);
/// With no download for this long, the registry is asked whether it answers at all.
const IDLE: Duration = Duration::from_secs(15);

struct Waiter {
    pod: Arc<PodIdentity>,
    images: Arc<[WaitingImage]>,
    since: Instant,
    idle_since: Option<Instant>,
    /// By the last look, its download has stalled, or it waits behind one that has.
    hangs_with: Option<Cause>,
    reported: Option<(PodDiagnosis, Instant)>,
}

#[derive(Default)]
pub struct Waiters {
    /// By uid.
    pods: RefCell<HashMap<String, Waiter>>,
    arrived: Notify,
}

impl Waiters {
    pub fn update(&self, pod: &Arc<PodIdentity>, images: &[WaitingImage]) {
        let pulled = images.iter().filter(|image| {
            matches!(image.wait, Wait::Creating | Wait::Failed(_)) && image.image.len() <= MAX_NAME
        });
        let without_text = |it: &WaitingImage| match it.wait {
            Wait::Failed(_) => WaitingImage { wait: Wait::Failed(None), ..it.clone() },
            _ => it.clone(),
        };
        let images: Arc<[_]> = pulled.take(NAMESPACE_IMAGES).map(without_text).collect();
        let mut pods = self.pods.borrow_mut();
        if images.is_empty() {
            pods.remove(&pod.uid);
        } else if let Some(known) = pods.get_mut(&pod.uid) {
            known.images = images;
        } else {
            let (pod, since) = (pod.clone(), Instant::now());
            let waiter =
                Waiter { pod, images, since, idle_since: None, hangs_with: None, reported: None };
            pods.insert(waiter.pod.uid.clone(), waiter);
            self.arrived.notify_one();
        }
    }

    pub fn keep_only(&self, uids: &HashSet<String>) {
        self.pods.borrow_mut().retain(|uid, _| uids.contains(uid));
    }

    /// By uid.
    pub fn hung_pods(&self) -> Vec<(String, StuckAt)> {
        let hung =
            |(uid, it): (&String, &Waiter)| it.hangs_with.map(|why| (uid.clone(), why.into()));
        self.pods.borrow().iter().filter_map(hung).collect()
    }

    /// Wakes `queued` after each look, which may have put pods in the queue.
    pub async fn watch(
        &self,
        writer: &Writer<'_>,
        queue: &RefCell<Queue>,
        queued: &Notify,
    ) -> Infallible {
        let (mut readings, mut last) = (Readings::default(), None);
        loop {
            let Some(due) = self.next_look(last) else {
                readings = Readings::default();
                self.arrived.notified().await;
                continue;
            };
            if due > Instant::now() {
                tokio::select! {
                    () = sleep_until(due) => {}
                    () = self.arrived.notified() => {}
                }
                continue;
            }
            let is_downloading = Box::pin(self.look(writer, queue, &mut readings)).await;
            last = Some((Instant::now(), is_downloading));
            queued.notify_one();
            heap::trim();
        }
    }

    /// `last` is when the last look ended, and whether it saw a download.
    fn next_look(&self, last: Option<(Instant, bool)>) -> Option<Instant> {
        let due = |waiter: &Waiter| {
            let first = waiter.since + FIRST_LOOK;
            let Some((ended, is_downloading)) = last.filter(|&(ended, _)| ended >= first) else {
                // However many pods arrive, looks stay apart.
                return last.map_or(first, |(ended, _)| first.max(ended + FIRST_LOOK));
            };
            let is_new = ended - waiter.since < LONG_INTERVAL;
            ended + if is_downloading || is_new { INTERVAL } else { LONG_INTERVAL }
        };
        self.pods.borrow().values().map(due).min()
    }

    /// Tells whether containerd is downloading.
    async fn look(
        &self,
        writer: &Writer<'_>,
        queue: &RefCell<Queue>,
        readings: &mut Readings,
    ) -> bool {
        let watcher = DownloadWatcher::new(&writer.agent.options().node).await;
        let Ok(traffic) = watcher.read_once(readings, MEMORY).await else { return false };
        let own = |waiter: &Waiter| (waiter.pod.clone(), waiter.images.clone());
        let waiters: Vec<_> = self.pods.borrow().values().map(own).collect();
        let sandbox_image = watcher
            .missing_sandbox_image()
            .await
            .map(|image| [WaitingImage::sandbox(image.into())]);
        let (mut seen, mut names) = (Vec::new(), Vec::new());
        for (pod, images) in &waiters {
            let (mut waiting, mut known) = watcher.waiting_pod(&pod.event_uid, images).await;
            let is_creating = images.iter().all(|image| image.wait == Wait::Creating);
            if let Some(sandbox) = &sandbox_image
                && is_creating
                && waiting.sandbox_since.is_none()
            {
                queue.borrow_mut().suspect_sandbox(pod, &sandbox[0]);
                (waiting, known) = watcher.waiting_pod(&pod.event_uid, sandbox).await;
            }
            for (image, name) in waiting.images.iter_mut().zip(&known) {
                image.request_hangs = queue.borrow().request_hangs(pod, name);
            }
            seen.push(waiting);
            names.push(known);
        }
        let states = waiting_pods::judge(&seen, &traffic);
        for (((pod, _), names), state) in waiters.iter().zip(names).zip(states) {
            let is_idle = self.note(pod, state);
            match state {
                PullState::Stalled(at) => {
                    self.tell(writer, pod, event::stalled(&names[at].image)).await;
                }
                PullState::Queued(at) => {
                    self.tell(writer, pod, event::queued(&names[at].image)).await;
                }
                PullState::Idle(at) if is_idle => queue.borrow_mut().suspect(pod, names[at]),
                PullState::Idle(_) | PullState::Unhindered => {}
            }
        }
        traffic.activity.ingests.iter().any(Ingest::may_be_under_way)
    }

    /// Tells whether the pod has been idle for long.
    fn note(&self, pod: &PodIdentity, state: PullState) -> bool {
        let mut pods = self.pods.borrow_mut();
        let Some(waiter) = pods.get_mut(&pod.uid) else { return false };
        waiter.hangs_with = match state {
            PullState::Stalled(_) => Some(Cause::LayerStalled),
            PullState::Queued(_) => Some(Cause::Queued),
            PullState::Idle(_) | PullState::Unhindered => None,
        };
        let is_idle = matches!(state, PullState::Idle(_));
        waiter.idle_since = is_idle.then(|| waiter.idle_since.unwrap_or_else(Instant::now));
        waiter.idle_since.is_some_and(|since| since.elapsed() >= IDLE)
    }

    async fn tell(&self, writer: &Writer<'_>, pod: &PodIdentity, diagnosis: PodDiagnosis) {
        let is_told = |waiter: &Waiter| {
            let reported = waiter.reported.as_ref();
            reported.is_some_and(|(said, at)| *said == diagnosis && at.elapsed() < REWRITE_AFTER)
        };
        if self.pods.borrow().get(&pod.uid).is_none_or(is_told) {
            return;
        }
        if writer.write(pod, &diagnosis, 0, &diagnosis.0).await
            && let Some(waiter) = self.pods.borrow_mut().get_mut(&pod.uid)
        {
            waiter.reported = Some((diagnosis, Instant::now()));
        }
    }
}
