//! The test of unpack and unmount with synthetic layers, made once for all images.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::{
    memo::lock,
    model::{
        Stage,
        observation::{Fault, StoreFault},
    },
    node::containerd::store::{DryUnmount, Mounting, Scratch, Store, StoreError, synthetic},
};

/// A busy unmount that nothing gave warning of, whose mount could not be detached. A further test
/// might leak another, so a long-running caller shares one of these between all its walkers.
#[derive(Default)]
pub struct StuckMount(Mutex<Option<Fault>>);

impl StuckMount {
    pub fn is_set(&self) -> bool {
        lock(&self.0).is_some()
    }

    /// Lets the tests go on. True if they had been given up.
    pub fn clear(&self) -> bool {
        lock(&self.0).take().is_some()
    }

    pub(super) fn note(&self, fault: &Fault) {
        if matches!(fault.store(), Some(StoreFault::Busy(busy)) if busy.not_detached.is_some()) {
            *lock(&self.0) = Some(fault.clone());
        }
    }
}

#[derive(Clone)]
pub struct TestResult {
    pub outcome: Result<Duration, Fault>,
    /// The fault showed only with the large layer.
    pub took_a_backlog: bool,
    /// The fault is that of an earlier test, whose mount is still stuck.
    pub is_old: bool,
    /// What only some images would meet, and what the probe could not remove afterwards.
    pub remarks: Vec<Fault>,
}

impl From<Result<Duration, Fault>> for TestResult {
    fn from(outcome: Result<Duration, Fault>) -> Self {
        Self { outcome, took_a_backlog: false, is_old: false, remarks: Vec::new() }
    }
}

pub struct UnmountTest {
    pub stuck: Arc<StuckMount>,
    /// Test even while a mount is stuck.
    retests: bool,
    result: OnceCell<TestResult>,
    result_with_backlog: OnceCell<TestResult>,
}

impl UnmountTest {
    pub fn new(stuck: Arc<StuckMount>, retests: bool) -> Self {
        Self { stuck, retests, result: OnceCell::new(), result_with_backlog: OnceCell::new() }
    }

    pub async fn result(&self, store: &Store, stop: &CancellationToken) -> TestResult {
        self.result_of(store, false, stop).await
    }

    /// With the large layer even where no scanner is in sight, to stand in for an image's own.
    pub async fn result_with_backlog(&self, store: &Store, stop: &CancellationToken) -> TestResult {
        self.result_of(store, true, stop).await
    }

    async fn result_of(
        &self,
        store: &Store,
        wants_backlog: bool,
        stop: &CancellationToken,
    ) -> TestResult {
        if let Some(stuck) = lock(&self.stuck.0).clone().filter(|_| !self.retests) {
            return TestResult { is_old: true, ..Err(stuck).into() };
        }
        let test = async {
            let result = Box::pin(run(store, wants_backlog, stop)).await;
            result.outcome.as_ref().err().inspect(|fault| self.stuck.note(fault));
            result
        };
        let result = if wants_backlog { &self.result_with_backlog } else { &self.result };
        result.get_or_init(|| test).await.clone()
    }
}

async fn run(store: &Store, wants_backlog: bool, stop: &CancellationToken) -> TestResult {
    let (began, observed) = (Instant::now(), |error: StoreError| error.observed(None));
    let scratch = async {
        store.check_room(Stage::Unpack, 0)?;
        Scratch::create(store).await
    };
    let scratch = match scratch.await {
        Ok(scratch) => scratch,
        Err(error) => return Err(observed(error)).into(),
    };
    let (mut remarks, mut took_a_backlog) = (Vec::new(), false);
    let layers = async {
        let mounting = store.mounting().await;
        // First, because on some snapshotters the steps after it have to mount.
        let small = match mounting {
            Mounting::Freely => DryUnmount::Untested,
            _ => synthetic::dry_unmount(&scratch, stop).await?,
        };
        let base = synthetic::unpack(&scratch, "", stop).await?;
        let refused = synthetic::unpack_upper(&scratch, &base, stop).await?;
        remarks.extend(refused.map(|fault| Fault::Store(Box::new(fault), None)));
        let large = match mounting {
            Mounting::Freely if store.scanners().await.may_exist() => {
                synthetic::unpack_large(&scratch, stop).await.map(|()| DryUnmount::Released)
            }
            Mounting::Never => synthetic::dry_unmount_large(&scratch, stop).await,
            Mounting::WhereNeeded if wants_backlog => {
                synthetic::dry_unmount_large(&scratch, stop).await
            }
            Mounting::Freely | Mounting::WhereNeeded => Ok(DryUnmount::Untested),
        };
        took_a_backlog = large.as_ref().is_err_and(|error| {
            matches!(error.fault(), Some(StoreFault::Busy(_) | StoreFault::Held(_)))
        });
        let is_tested = [small, large?] == [DryUnmount::Released; 2];
        match mounting {
            Mounting::WhereNeeded => synthetic::mount_empty(&scratch, stop).await?,
            Mounting::Never if !is_tested => return Err(store.not_mounted().await.into()),
            Mounting::Never | Mounting::Freely => {}
        }
        Ok(began.elapsed())
    };
    let outcome = layers.await.map_err(observed);
    remarks.extend(scratch.release().await);
    TestResult { outcome, took_a_backlog, is_old: false, remarks }
}
