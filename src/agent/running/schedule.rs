//! Which running image has the next turn. Tenants make the pods, so each namespace has a bounded
//! share of the images and of the turns, and cannot hold up another's.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use super::claim::Claim;
use crate::model::KindKey;
use crate::{kube::running::RunningPod, model::PodIdentity};

const TURNS_AT_ONCE: usize = 4;
const NAMESPACE_IMAGES: usize = 64;
const NODE_IMAGES: usize = 512;
/// In each interval. It leaves a full namespace as many again for images that come and go.
const NAMESPACE_TURNS: u32 = 128;

/// Pull secrets by name, so that only the agent that probes has to read them.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SecretNames {
    pub namespace: String,
    pub names: Vec<String>,
}

/// What one probe speaks for, on every node that has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    pub image: String,
    /// None for pods that have only the node's own logins, whatever their namespace.
    pub secrets: Option<Arc<SecretNames>>,
    pub node_kind: String,
}

/// The text from which the Lease gets its name. Agents of different releases must agree on it.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let secrets = self.secrets.as_ref().map(|it| (&it.namespace, &it.names));
        serde_json::json!([self.image, secrets, self.node_kind]).fmt(f)
    }
}

pub struct Turn {
    pub subject: Subject,
    pub claim: Claim,
    /// `NAMESPACE/KIND/NAME` of one user on this node. None if the claim is to be released.
    pub workload: Option<String>,
    /// Whose turn it takes.
    namespace: String,
}

struct Pod {
    namespace: String,
    secrets: Option<Arc<SecretNames>>,
    running: RunningPod,
}

struct Entry {
    /// One workload for each namespace that has the image, or that was the last to have it.
    users: BTreeMap<String, String>,
    is_wanted: bool,
    claim: Claim,
    /// None during its turn.
    due: Option<Instant>,
}

/// A namespace takes one turn at a time.
struct LastTurn {
    began: Instant,
    is_running: bool,
}

pub struct Schedule {
    /// By uid.
    pods: HashMap<String, Pod>,
    /// None while the runtime does not answer. Such a node leaves the work to others.
    node_kind: Option<KindKey>,
    has_changed: bool,
    entries: BTreeMap<Subject, Entry>,
    last_turns: HashMap<String, LastTurn>,
    skipped: usize,
    random: fastrand::Rng,
}

impl Schedule {
    pub fn new(seed: u64) -> Self {
        Self {
            pods: HashMap::new(),
            node_kind: None,
            has_changed: false,
            entries: BTreeMap::new(),
            last_turns: HashMap::new(),
            skipped: 0,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// `running` is None for a pod that does not run, or no longer.
    pub fn update(&mut self, pod: &PodIdentity, running: Option<RunningPod>) {
        let Some(running) = running else {
            self.has_changed |= self.pods.remove(&pod.uid).is_some();
            return;
        };
        if self.pods.get(&pod.uid).is_some_and(|known| known.running == running) {
            return;
        }
        let (namespace, names) = (pod.namespace.clone(), pod.secret_names.clone());
        let secrets = (!names.is_empty())
            .then(|| Arc::new(SecretNames { namespace: namespace.clone(), names }));
        self.pods.insert(pod.uid.clone(), Pod { namespace, secrets, running });
        self.has_changed = true;
    }

    /// Forgets the pods that went while the watch was down.
    pub fn keep_only(&mut self, uids: &HashSet<String>) {
        self.pods.retain(|uid, _| uids.contains(uid));
        self.has_changed = true;
    }

    pub fn set_node_kind(&mut self, kind: Option<KindKey>) {
        self.has_changed |= self.node_kind != kind;
        self.node_kind = kind;
    }

    pub fn is_empty(&self) -> bool {
        self.pods.is_empty() && self.entries.is_empty()
    }

    /// The images of this node's pods that take no part.
    pub fn skipped(&self) -> usize {
        self.skipped
    }

    /// Namespaces take turns to add an image, so a full node is at the cost of the largest.
    fn admit(&mut self, now: Instant, interval: Duration) {
        let mut by_namespace = BTreeMap::<_, BTreeMap<_, &String>>::new();
        for Pod { namespace, secrets, running } in self.pods.values() {
            let own = by_namespace.entry(namespace).or_default();
            for image in &running.images {
                let first = own.entry((image, secrets)).or_insert(&running.workload);
                *first = (*first).min(&running.workload);
            }
        }
        let mut wanted = Vec::new();
        for (namespace, own) in by_namespace {
            wanted.extend(own.into_iter().enumerate().map(|(rank, it)| (rank, namespace, it)));
        }
        wanted.sort_by_key(|&(rank, ..)| rank);
        let mut admitted = BTreeMap::<_, BTreeMap<_, _>>::new();
        self.skipped = 0;
        for (rank, namespace, ((image, secrets), workload)) in wanted {
            let kind = self.node_kind.as_ref().filter(|_| rank < NAMESPACE_IMAGES);
            let subject = kind
                .map(|kind| Subject {
                    image: image.clone(),
                    secrets: secrets.clone(),
                    node_kind: kind.for_image(image),
                })
                .filter(|it| admitted.len() < NODE_IMAGES || admitted.contains_key(it));
            if let Some(subject) = subject {
                admitted.entry(subject).or_default().insert(namespace.clone(), workload.clone());
            } else {
                self.skipped += 1;
            }
        }
        // A claim is released only at its next turn. Otherwise short-lived pods would pass an image
        // from node to node, with a probe on each.
        self.entries.retain(|subject, entry| {
            entry.is_wanted = admitted.contains_key(subject);
            entry.is_wanted || entry.claim.is_held() || entry.due.is_none()
        });
        for (subject, users) in admitted {
            if let Some(entry) = self.entries.get_mut(&subject) {
                entry.users = users;
            } else {
                // Every node may get the image, or a new agent, at the same moment.
                let due = Some(now + interval.mul_f64(self.random.f64()));
                let entry = Entry { users, is_wanted: true, claim: Claim::Unknown, due };
                self.entries.insert(subject, entry);
            }
        }
    }

    /// The namespace that has waited longest goes first. An image of several takes any one's turn.
    pub fn start(&mut self, now: Instant, interval: Duration) -> Option<Turn> {
        if std::mem::take(&mut self.has_changed) {
            self.admit(now, interval);
        }
        self.last_turns.retain(|_, last| last.is_running || now - last.began < interval);
        if self.last_turns.values().filter(|last| last.is_running).count() >= TURNS_AT_ONCE {
            return None;
        }
        let rest = interval / NAMESPACE_TURNS;
        let is_ready = |last: &LastTurn| !last.is_running && now - last.began >= rest;
        let due = self.entries.iter().filter(|(_, it)| it.due.is_some_and(|due| due <= now));
        let (.., subject, namespace) = due
            .flat_map(|(subject, it)| it.users.keys().map(move |user| (it.due, subject, user)))
            .map(|(due, subject, user)| (self.last_turns.get(user), due, subject, user))
            .filter(|(last, ..)| last.is_none_or(is_ready))
            .min_by_key(|&(last, due, ..)| (last.map(|last| last.began), due))?;
        let (subject, namespace) = (subject.clone(), namespace.clone());
        self.last_turns.insert(namespace.clone(), LastTurn { began: now, is_running: true });
        let entry = self.entries.get_mut(&subject)?;
        entry.due = None;
        let user = entry.users.first_key_value().filter(|_| entry.is_wanted);
        let workload = user.map(|(namespace, workload)| format!("{namespace}/{workload}"));
        Some(Turn { subject, claim: entry.claim.clone(), workload, namespace })
    }

    pub fn finish(&mut self, turn: Turn, now: Instant, interval: Duration) {
        if let Some(last) = self.last_turns.get_mut(&turn.namespace) {
            last.is_running = false;
        }
        let Some(entry) = self.entries.get_mut(&turn.subject) else { return };
        if entry.is_wanted || turn.claim.is_held() {
            let jitter = interval.mul_f64(self.random.f64() / 4.0);
            entry.due = Some(now + turn.claim.wait(interval) + jitter);
            entry.claim = turn.claim;
        } else {
            self.entries.remove(&turn.subject);
        }
    }

    /// When to call [`Self::start`] again, unless a pod changes or a turn ends before.
    pub fn next_look(&self, now: Instant, interval: Duration) -> Instant {
        let due = self.entries.values().filter_map(|entry| entry.due).min();
        due.unwrap_or(now + interval).clamp(now + interval / NAMESPACE_TURNS, now + interval)
    }
}

#[cfg(test)]
mod tests;
