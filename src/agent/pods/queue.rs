//! Which stuck image to probe next, and which pods need an Event. Tenants make the pods, so each
//! namespace has a bounded share of the work.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::probes::Searched;
use crate::{
    agent::state::StuckAt,
    model::{
        Cause, ErrorText, ImageResult, Launch, PodDiagnosis, PodIdentity, PullPolicy, Wait,
        WaitingImage, exponential,
    },
};

const PROBES_AT_ONCE: usize = 4;
const NAMESPACE_PROBES_AT_ONCE: usize = 2;
pub const NAMESPACE_IMAGES: usize = 64;
/// A namespace may start this many probes in a burst, and earns one more in each `PROBE_COST`.
const NAMESPACE_BURST: u32 = 20;
const PROBE_COST: Duration = Duration::from_secs(30);
const FIRST_REPEAT: Duration = Duration::from_secs(30);
const LONGEST_REPEAT: Duration = Duration::from_mins(10);
/// The API server deletes an Event after an hour, and a pod may be stuck for longer.
pub const REWRITE_AFTER: Duration = Duration::from_mins(10);
/// More than any valid name has.
pub const MAX_NAME: usize = 1024;
/// A pod whose probe takes longer is told what kubelet's error says.
const ANSWER_WITHIN: Duration = Duration::from_secs(6);

/// Pods share a probe only if they would pull with the same credentials.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub namespace: String,
    pub image: String,
    pub policy: PullPolicy,
    pub is_sandbox: bool,
    secrets: Vec<String>,
    /// Only for containers that did not start.
    launch: Option<Launch>,
}

impl Key {
    fn new(pod: &PodIdentity, pull: &WaitingImage, is_sandbox: bool) -> Self {
        Self {
            namespace: pod.namespace.clone(),
            image: pull.image.clone(),
            policy: pull.policy,
            is_sandbox,
            secrets: if is_sandbox { Vec::new() } else { pod.secret_names.clone() },
            launch: pull.wait.start_failure().map(|failure| failure.launch.clone()),
        }
    }
}

pub struct Task {
    pub key: Key,
    /// Any one of the pods, for its secrets.
    pub pod: Arc<PodIdentity>,
    pub wait: Wait,
    pub searched: Option<Box<Searched>>,
}

/// A pod that has an error of kubelet's, and still no Event.
pub struct Overdue {
    pub key: Key,
    pub pod: Arc<PodIdentity>,
    pub error: ErrorText,
}

struct StuckPod {
    pod: Arc<PodIdentity>,
    /// The last Event written on it, and when.
    reported: Option<(PodDiagnosis, Instant)>,
    changes: u32,
    /// When it is to be told what kubelet's error says, unless it has been told more by then.
    deadline: Option<Instant>,
}

/// An image that some pods of one namespace cannot pull.
struct StuckImage {
    /// By the pod's uid.
    pods: HashMap<String, StuckPod>,
    due: Instant,
    /// Probes since a pod last joined.
    probes: u32,
    is_running: bool,
    /// A pod has joined since the last probe started.
    has_newcomer: bool,
    /// With kubelet's newest error, or `Creating` while a fault is only suspected.
    wait: Wait,
    /// The last probe got no answer to its request for the manifest.
    request_hangs: bool,
    stuck_at: Option<StuckAt>,
    searched: Option<Box<Searched>>,
}

#[derive(Default)]
pub struct Queue {
    images: HashMap<Key, StuckImage>,
    /// When each namespace has its whole burst back. This outlives its pods.
    refilled_at: HashMap<String, Instant>,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.images.is_empty()
    }

    fn count(&self, namespace: &str, counts: impl Fn(&StuckImage) -> bool) -> usize {
        self.images
            .iter()
            .filter(|(key, entry)| key.namespace == namespace && counts(entry))
            .count()
    }

    /// A pod is added when its pull fails, and removed when it no longer waits for the image.
    pub fn update(&mut self, pod: &Arc<PodIdentity>, pulls: &[WaitingImage]) {
        let is_for = |key: &Key, pull: &WaitingImage| {
            if key.is_sandbox {
                pull.wait == Wait::Creating
            } else {
                let is_same_kind = key.launch.is_some() == pull.wait.start_failure().is_some();
                key.image == pull.image
                    && key.policy == pull.policy
                    && pull.wait != Wait::Other
                    && is_same_kind
            }
        };
        self.retain(|key, other| other != pod.uid || pulls.iter().any(|pull| is_for(key, pull)));
        let failing =
            pulls.iter().filter(|pull| matches!(pull.wait, Wait::Failed(_) | Wait::CannotStart(_)));
        for pull in failing.take(NAMESPACE_IMAGES) {
            self.add(Key::new(pod, pull, false), pod, &pull.wait);
        }
    }

    /// Adds a pod that waits for an image with no error, and no download.
    pub fn suspect(&mut self, pod: &Arc<PodIdentity>, pull: &WaitingImage) {
        let key = Key::new(pod, pull, false);
        // Another pod's error is not this one's.
        if self.images.get(&key).is_none_or(|entry| entry.wait == Wait::Creating) {
            self.add(key, pod, &Wait::Creating);
        }
    }

    /// Adds a pod that has no sandbox, on a node that lacks the image for one.
    pub fn suspect_sandbox(&mut self, pod: &Arc<PodIdentity>, image: &WaitingImage) {
        self.add(Key::new(pod, image, true), pod, &Wait::Creating);
    }

    pub fn request_hangs(&self, pod: &PodIdentity, pull: &WaitingImage) -> bool {
        let entry = self.images.get(&Key::new(pod, pull, false));
        entry.is_some_and(|entry| entry.request_hangs && entry.wait == Wait::Creating)
    }

    fn add(&mut self, key: Key, pod: &Arc<PodIdentity>, wait: &Wait) {
        // Most crashes are not the image's, so they leave room for the pulls that fail.
        let most = if key.launch.is_some() { NAMESPACE_IMAGES / 2 } else { NAMESPACE_IMAGES };
        let is_full = || self.count(&key.namespace, |_| true) >= most;
        if key.image.len() > MAX_NAME || (!self.images.contains_key(&key) && is_full()) {
            return;
        }
        let now = Instant::now();
        let entry = self.images.entry(key).or_insert_with(|| StuckImage {
            pods: HashMap::new(),
            due: now,
            probes: 0,
            is_running: false,
            has_newcomer: false,
            wait: wait.clone(),
            request_hangs: false,
            stuck_at: None,
            searched: None,
        });
        let is_news = matches!(
            (&entry.wait, wait),
            (Wait::Creating, Wait::Failed(_)) | (Wait::Failed(None), Wait::Failed(Some(_)))
        );
        if is_news || matches!(wait, Wait::Failed(Some(_)) | Wait::CannotStart(_)) {
            entry.wait = wait.clone();
        }
        if is_news || !entry.pods.contains_key(&pod.uid) {
            let new = || StuckPod { pod: pod.clone(), reported: None, changes: 0, deadline: None };
            let stuck = entry.pods.entry(pod.uid.clone()).or_insert_with(new);
            stuck.deadline = matches!(wait, Wait::Failed(_)).then_some(now + ANSWER_WITHIN);
            (entry.due, entry.probes, entry.has_newcomer) = (entry.due.min(now), 0, true);
        }
    }

    /// None if the probe found nothing wrong with a pod that only waits.
    pub fn set_stuck_at(&mut self, key: &Key, at: Option<StuckAt>) {
        if let Some(entry) = self.images.get_mut(key) {
            entry.stuck_at = at;
        }
    }

    /// Counts only until a probe has answered.
    pub fn presume_stuck_at(&mut self, key: &Key, at: StuckAt) {
        if let Some(entry) = self.images.get_mut(key) {
            entry.stuck_at.get_or_insert(at);
        }
    }

    /// The uid of each pod, once for each image that it is known to be stuck for.
    pub fn stuck_pods(&self) -> impl Iterator<Item = (&str, StuckAt)> {
        self.images.values().flat_map(|entry| {
            let has_failed = matches!(entry.wait, Wait::Failed(_));
            let at = entry.stuck_at.or(has_failed.then(StuckAt::default));
            entry.pods.keys().filter_map(move |uid| Some((uid.as_str(), at?)))
        })
    }

    /// Each pod is given once.
    pub fn next_overdue(&mut self) -> Option<Overdue> {
        let now = Instant::now();
        self.images.iter_mut().find_map(|(key, entry)| {
            let Wait::Failed(Some(error)) = &entry.wait else { return None };
            let mut untold = entry.pods.values_mut().filter(|stuck| stuck.reported.is_none());
            let stuck = untold.find(|stuck| stuck.deadline.is_some_and(|at| at <= now))?;
            stuck.deadline = None;
            Some(Overdue { key: key.clone(), pod: stuck.pod.clone(), error: error.clone() })
        })
    }

    /// Forgets the pods that went while the watch was down.
    pub fn keep_only(&mut self, uids: &HashSet<String>) {
        self.retain(|_, uid| uids.contains(uid));
    }

    fn retain(&mut self, stays: impl Fn(&Key, &str) -> bool) {
        self.images.retain(|key, entry| {
            entry.pods.retain(|uid, _| stays(key, uid));
            entry.is_running || !entry.pods.is_empty()
        });
    }

    /// First probes come before repeats, and the namespace that has had the least comes first.
    pub fn start(&mut self) -> Option<Task> {
        let now = Instant::now();
        self.refilled_at.retain(|_, at| *at > now);
        let running = self.images.iter().filter(|(_, entry)| entry.is_running);
        let running: Vec<_> = running.map(|(key, _)| &key.namespace).collect();
        let debt =
            |key: &Key| self.refilled_at.get(&key.namespace).map_or(Duration::ZERO, |&at| at - now);
        let may_start = |(key, entry): &(&Key, &StuckImage)| {
            // Repeats and crashes leave half of the burst for pulls that have no answer yet.
            let is_urgent = entry.probes == 0 && key.launch.is_none();
            let credit = if is_urgent { NAMESPACE_BURST } else { NAMESPACE_BURST / 2 };
            let own = running.iter().filter(|namespace| ***namespace == key.namespace).count();
            !entry.is_running
                && entry.due <= now
                && running.len() < PROBES_AT_ONCE
                && own < NAMESPACE_PROBES_AT_ONCE
                && debt(key) + PROBE_COST <= PROBE_COST * credit
        };
        let ready = self.images.iter().filter(may_start);
        let key =
            ready.min_by_key(|(key, entry)| (entry.probes > 0, debt(key), entry.due))?.0.clone();
        *self.refilled_at.entry(key.namespace.clone()).or_insert(now) += PROBE_COST;
        let entry = self.images.get_mut(&key)?;
        let pod = entry.pods.values().next()?.pod.clone();
        (entry.is_running, entry.has_newcomer) = (true, false);
        Some(Task { key, pod, wait: entry.wait.clone(), searched: entry.searched.take() })
    }

    /// The pods that lack their `diagnosis`, each with it and the number of changes before it.
    pub fn unreported(
        &self,
        key: &Key,
        diagnosis: impl Fn(&PodIdentity) -> Option<PodDiagnosis>,
    ) -> Vec<(Arc<PodIdentity>, PodDiagnosis, u32)> {
        let pods = self.images.get(key).into_iter().flat_map(|entry| entry.pods.values());
        let unreported = |stuck: &StuckPod| {
            let diagnosis = diagnosis(&stuck.pod)?;
            let changes = match &stuck.reported {
                Some((reported, _)) if *reported != diagnosis => stuck.changes + 1,
                Some((_, at)) if at.elapsed() < REWRITE_AFTER => return None,
                _ => stuck.changes,
            };
            Some((stuck.pod.clone(), diagnosis, changes))
        };
        pods.filter_map(unreported).collect()
    }

    pub fn mark_reported(
        &mut self,
        key: &Key,
        pod: &PodIdentity,
        diagnosis: &PodDiagnosis,
        changes: u32,
    ) {
        if let Some(stuck) = self.images.get_mut(key).and_then(|it| it.pods.get_mut(&pod.uid)) {
            (stuck.reported, stuck.changes) = (Some((diagnosis.clone(), Instant::now())), changes);
        }
    }

    /// Sets the next probe: later each time, and as late as can be after a 429.
    pub fn finish(&mut self, task: Task, result: Option<&ImageResult>) {
        let is_rate_limited = result.is_some_and(|result| result.rate_limit.is_some());
        let cause = result.and_then(|result| Some(result.failure.as_ref()?.cause));
        if let Some(entry) = self.images.get_mut(&task.key) {
            let wait = exponential(FIRST_REPEAT, LONGEST_REPEAT, entry.probes);
            let wait = if is_rate_limited { LONGEST_REPEAT } else { wait };
            entry.due = Instant::now() + wait.mul_f64(1.0 + fastrand::f64() / 4.0);
            entry.probes = entry.probes.saturating_add(1);
            // A pod came while the others' Events were being written, or kubelet has said more.
            let is_untold = entry.pods.values().any(|stuck| stuck.reported.is_none());
            if entry.has_newcomer && (is_untold || entry.wait != task.wait) {
                (entry.due, entry.probes) = (Instant::now(), 0);
            }
            (entry.is_running, entry.searched) = (false, task.searched);
            entry.request_hangs = cause == Some(Cause::ManifestStalled);
        }
        self.retain(|_, _| true);
    }
}

#[cfg(test)]
mod tests;
