//! The bound on the requests in flight to one host, and turns at having the host alone.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, OwnedSemaphorePermit, RwLock, Semaphore},
    time::Instant,
};

use super::Load;
use crate::memo::lock;

const MAX_REQUESTS: usize = 16;
const MAX_DOWNLOADS: usize = 6;
/// A bound that was lowered grows by one after this many answers.
const ANSWERS_TO_GROW: usize = 50;
/// A limit on the rate may still count a request that ended this long ago.
const RECENT: Duration = Duration::from_secs(1);

/// A request never waits here while it holds another's place, so none can wait for itself.
pub struct Gate {
    downloads: Arc<Semaphore>,
    places: Arc<Semaphore>,
    exclusive_lock: Arc<RwLock<()>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The places that the bound has been lowered by, and how many of them are still in use.
    withdrawn: usize,
    owed: usize,
    answers: usize,
    in_flight: Vec<Arc<InFlight>>,
    last: Option<(Load, Instant)>,
}

struct InFlight {
    load: Load,
    /// The most requests in flight beside it and with it, while any was another pull's.
    most_in_flight: AtomicUsize,
}

/// The right to one request, until its response has been read.
pub struct Permit {
    gate: Arc<Gate>,
    request: Arc<InFlight>,
    /// Another pull's request had only just ended.
    pub follows_another: bool,
    place: Option<OwnedSemaphorePermit>,
    _download: Option<OwnedSemaphorePermit>,
    shared: Option<OwnedRwLockReadGuard<()>>,
    exclusive: Option<OwnedRwLockWriteGuard<()>>,
}

impl Default for Gate {
    fn default() -> Self {
        Self {
            downloads: Semaphore::new(MAX_DOWNLOADS).into(),
            places: Semaphore::new(MAX_REQUESTS).into(),
            exclusive_lock: Arc::default(),
            state: Mutex::default(),
        }
    }
}

impl Gate {
    pub async fn enter(self: &Arc<Self>, load: Load) -> Permit {
        let mut permit = self.queue(load).await;
        permit.shared = Some(self.exclusive_lock.clone().read_owned().await);
        self.admit(permit)
    }

    /// Waits until nothing else is in flight, and keeps it so until [`Permit::share`].
    pub async fn enter_alone(self: &Arc<Self>, load: Load) -> Permit {
        let mut permit = self.queue(load).await;
        permit.exclusive = Some(self.exclusive_lock.clone().write_owned().await);
        self.admit(permit)
    }

    async fn queue(self: &Arc<Self>, load: Load) -> Permit {
        let download =
            if load.is_download { self.downloads.clone().acquire_owned().await.ok() } else { None };
        Permit {
            place: self.places.clone().acquire_owned().await.ok(),
            gate: self.clone(),
            request: Arc::new(InFlight { load, most_in_flight: AtomicUsize::new(0) }),
            follows_another: false,
            _download: download,
            shared: None,
            exclusive: None,
        }
    }

    fn admit(&self, mut permit: Permit) -> Permit {
        let (mut state, load) = (lock(&self.state), permit.request.load);
        permit.follows_another =
            state.last.is_some_and(|(last, at)| !load.goes_with(last) && at.elapsed() < RECENT);
        let has_other_pulls = state.in_flight.iter().any(|other| !load.goes_with(other.load));
        state.in_flight.push(permit.request.clone());
        for request in state.in_flight.iter().filter(|_| has_other_pulls) {
            request.most_in_flight.fetch_max(state.in_flight.len(), Ordering::Relaxed);
        }
        permit
    }

    /// A place for work that can be left undone, while the host is not busy, and its bound has not
    /// been lowered.
    pub fn spare_place(&self) -> Option<OwnedSemaphorePermit> {
        let is_idle = self.places.available_permits() > MAX_REQUESTS / 2;
        let is_free = is_idle && lock(&self.state).withdrawn == 0;
        is_free.then(|| self.places.clone().try_acquire_owned().ok())?
    }

    pub fn in_flight(&self) -> usize {
        lock(&self.state).in_flight.len()
    }

    /// Lowers the bound to half of a number of requests that was too many.
    pub fn narrow(&self, most_in_flight: usize) {
        let mut state = lock(&self.state);
        let more = (MAX_REQUESTS - (most_in_flight / 2).max(1)).saturating_sub(state.withdrawn);
        state.withdrawn += more;
        state.owed += more - self.places.forget_permits(more);
        state.answers = 0;
    }

    pub fn note_answer(&self) {
        let mut state = lock(&self.state);
        state.answers += 1;
        if state.answers >= ANSWERS_TO_GROW && state.withdrawn > 0 && state.owed == 0 {
            (state.answers, state.withdrawn) = (0, state.withdrawn - 1);
            self.places.add_permits(1);
        }
    }
}

impl Permit {
    /// The most requests that were in flight at once, if more than one pull would have made.
    pub fn most_in_flight(&self) -> Option<usize> {
        Some(self.request.most_in_flight.load(Ordering::Relaxed))
            .filter(|&most_in_flight| most_in_flight > 0)
    }

    /// Lets others in again.
    pub fn share(&mut self) {
        if let Some(exclusive) = self.exclusive.take() {
            self.shared = Some(exclusive.downgrade());
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = lock(&self.gate.state);
        state.in_flight.retain(|request| !Arc::ptr_eq(request, &self.request));
        state.last = Some((self.request.load, Instant::now()));
        if let Some(place) = self.place.take().filter(|_| state.owed > 0) {
            place.forget();
            state.owed -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::task::unconstrained;

    use super::*;

    fn fill(gate: &Arc<Gate>, load: Load) -> Vec<Permit> {
        std::iter::from_fn(|| unconstrained(gate.enter(load)).now_or_never()).collect()
    }

    #[tokio::test]
    async fn the_bound_is_lower_for_downloads_and_after_a_refusal() {
        let gate = Arc::<Gate>::default();
        assert_eq!(fill(&gate, Load { pull: None, is_download: true }).len(), MAX_DOWNLOADS);
        let passes = fill(&gate, Load::default());
        assert_eq!(passes.len(), MAX_REQUESTS);
        gate.narrow(10);
        gate.narrow(16);
        drop(passes);
        assert_eq!(fill(&gate, Load::default()).len(), 5);
        (0..ANSWERS_TO_GROW).for_each(|_| gate.note_answer());
        assert_eq!(fill(&gate, Load::default()).len(), 6);
    }

    #[tokio::test]
    async fn a_crowd_is_more_than_one_pull_would_make() {
        for (pulls, expected) in
            [([Some(1), Some(1)], None), ([Some(1), Some(2)], Some(2)), ([None, None], Some(2))]
        {
            let gate = Arc::<Gate>::default();
            let [one, other] = pulls.map(|pull| Load { pull, is_download: false });
            let first = gate.enter(one).await;
            drop(gate.enter(other).await);
            assert_eq!(first.most_in_flight(), expected);
        }
    }
}
