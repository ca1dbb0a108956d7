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
    floor: Arc<RwLock<()>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The places that the bound has been lowered by, and how many of them are still in use.
    withdrawn: usize,
    owed: usize,
    answers: usize,
    present: Vec<Arc<Visit>>,
    last: Option<(Load, Instant)>,
}

struct Visit {
    load: Load,
    /// The most requests in flight beside it and with it, while any was another pull's.
    crowd: AtomicUsize,
}

/// The right to one request, until its response has been read.
pub struct Pass {
    gate: Arc<Gate>,
    visit: Arc<Visit>,
    /// Another pull's request had only just ended.
    pub follows_another: bool,
    place: Option<OwnedSemaphorePermit>,
    _download: Option<OwnedSemaphorePermit>,
    shared: Option<OwnedRwLockReadGuard<()>>,
    sole: Option<OwnedRwLockWriteGuard<()>>,
}

impl Default for Gate {
    fn default() -> Self {
        Self {
            downloads: Semaphore::new(MAX_DOWNLOADS).into(),
            places: Semaphore::new(MAX_REQUESTS).into(),
            floor: Arc::default(),
            state: Mutex::default(),
        }
    }
}

impl Gate {
    pub async fn enter(self: &Arc<Self>, load: Load) -> Pass {
        let mut pass = self.queue(load).await;
        pass.shared = Some(self.floor.clone().read_owned().await);
        self.admit(pass)
    }

    /// Waits until nothing else is in flight, and keeps it so until [`Pass::share`].
    pub async fn enter_alone(self: &Arc<Self>, load: Load) -> Pass {
        let mut pass = self.queue(load).await;
        pass.sole = Some(self.floor.clone().write_owned().await);
        self.admit(pass)
    }

    async fn queue(self: &Arc<Self>, load: Load) -> Pass {
        let download =
            if load.is_download { self.downloads.clone().acquire_owned().await.ok() } else { None };
        Pass {
            place: self.places.clone().acquire_owned().await.ok(),
            gate: self.clone(),
            visit: Arc::new(Visit { load, crowd: AtomicUsize::new(0) }),
            follows_another: false,
            _download: download,
            shared: None,
            sole: None,
        }
    }

    fn admit(&self, mut pass: Pass) -> Pass {
        let (mut state, load) = (lock(&self.state), pass.visit.load);
        pass.follows_another =
            state.last.is_some_and(|(last, at)| !load.goes_with(last) && at.elapsed() < RECENT);
        let is_crowded = state.present.iter().any(|other| !load.goes_with(other.load));
        state.present.push(pass.visit.clone());
        for visit in state.present.iter().filter(|_| is_crowded) {
            visit.crowd.fetch_max(state.present.len(), Ordering::Relaxed);
        }
        pass
    }

    /// A place for work that can be left undone, while the host is neither busy nor wary.
    pub fn spare_place(&self) -> Option<OwnedSemaphorePermit> {
        let is_idle = self.places.available_permits() > MAX_REQUESTS / 2;
        let is_free = is_idle && lock(&self.state).withdrawn == 0;
        is_free.then(|| self.places.clone().try_acquire_owned().ok())?
    }

    /// Lowers the bound to half of a crowd that was too many.
    pub fn narrow(&self, crowd: usize) {
        let mut state = lock(&self.state);
        let more = (MAX_REQUESTS - (crowd / 2).max(1)).saturating_sub(state.withdrawn);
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

impl Pass {
    /// The most requests that were in flight at once, if more than one pull would have made.
    pub fn crowd(&self) -> Option<usize> {
        Some(self.visit.crowd.load(Ordering::Relaxed)).filter(|&crowd| crowd > 0)
    }

    /// Lets others in again.
    pub fn share(&mut self) {
        if let Some(sole) = self.sole.take() {
            self.shared = Some(sole.downgrade());
        }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut state = lock(&self.gate.state);
        state.present.retain(|visit| !Arc::ptr_eq(visit, &self.visit));
        state.last = Some((self.visit.load, Instant::now()));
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

    fn fill(gate: &Arc<Gate>, load: Load) -> Vec<Pass> {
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
            assert_eq!(first.crowd(), expected);
        }
    }
}
