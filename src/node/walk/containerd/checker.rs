//! The `layers`, `unpack` and `unmount` stages on containerd, at each depth.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::{OnceCell, Semaphore};

use super::{
    damage,
    earlier_pulls::{EarlierPulls, check_queue},
    held, labels,
    pipeline::Pipeline,
    reuse::Reuse,
    room::Room,
    unmount::{StuckMount, TestResult, UnmountTest},
};
use crate::{
    memo::lock,
    model::{
        Cause, Depth, HeldLayers, Job,
        observation::{AttemptFailure, Event, Fault, ImageFault, Work},
    },
    node::{
        containerd::store::{Mounting, Store},
        walk::{
            context::{Context, Target},
            fetch::Fetch,
            layers, suspects,
        },
    },
    registry::Plan,
    verdict::{
        containerd::unpacking::{gives_a_backlog, is_covered_by_synthetic, may_need_real_parent},
        kubelet_error::{Search, Suspicion, may_be_a_busy_unmount, search},
    },
};

/// Across all images, which bounds the memory that buffers take.
const MAX_DOWNLOADS: usize = 6;

pub struct Checker {
    unmount_test: UnmountTest,
    download_slots: Semaphore,
    earlier_pulls: EarlierPulls,
}

impl Checker {
    /// `retests`: test the unmount even while a mount is stuck.
    pub fn new(stuck: Arc<StuckMount>, retests: bool) -> Self {
        Self {
            unmount_test: UnmountTest::new(stuck, retests),
            download_slots: Semaphore::new(MAX_DOWNLOADS),
            earlier_pulls: EarlierPulls::default(),
        }
    }

    /// Learns now what [`Self::check`] would first have to wait for.
    pub async fn prepare(context: &Context) {
        if let Some(store) = context.runtime.containerd_store() {
            tokio::join!(store.scanners(), store.mounting());
        }
    }

    pub async fn check(
        &self,
        fetch: &Fetch<'_>,
        target: &Target<'_>,
        plan: &Plan,
    ) -> Result<(), AttemptFailure> {
        let context = fetch.context;
        let job = target.job;
        let serves_kubelet = context.runtime.containerd_store().is_none_or(Store::serves_kubelet);
        if serves_kubelet {
            context.unless_stopped(held::check_documents(fetch, plan)).await??;
        }
        let scanners = async { Some(&context.runtime.containerd_store()?.scanners().await.found) };
        let (scanners, outcome) = tokio::join!(scanners, Box::pin(self.walk(fetch, job, plan)));
        let are_named = matches!(&outcome, Err(AttemptFailure::Other(fault))
            if matches!(fault.cause(), Cause::Busy | Cause::Scanner));
        let scanners = scanners.filter(|found| !found.is_empty() && !are_named);
        fetch.remark(scanners.cloned().map(Fault::Scanners));
        if !serves_kubelet {
            return outcome;
        }
        Box::pin(damage::check(fetch, job, plan, outcome)).await?;
        context.unless_stopped(self.earlier_pulls.check(fetch, plan)).await??;
        Ok(context.unless_stopped(check_queue(fetch, target)).await??)
    }

    /// What an audit adds to its sample of the layers.
    pub async fn check_for_audit(
        &self,
        fetch: &Fetch<'_>,
        job: &Job,
        plan: &Plan,
    ) -> Result<(), AttemptFailure> {
        fetch.context.unless_stopped(labels::check_all(fetch, plan)).await??;
        self.unpack_synthetic(fetch, job, plan).await
    }

    /// The synthetic layer's fault.
    pub async fn test_unmount(&self, context: &Context) -> Option<Fault> {
        let store = context.runtime.containerd_store()?;
        self.unmount_test.result(store, &context.stop).await.outcome.err()
    }

    async fn walk(&self, fetch: &Fetch<'_>, job: &Job, plan: &Plan) -> Result<(), AttemptFailure> {
        let context = fetch.context;
        let is_full = job.depth == Depth::Full;
        if let Some(store) =
            context.runtime.containerd_store().filter(|_| is_full && !plan.layers.is_empty())
        {
            return self.walk_in_full(fetch, job, store, plan).await;
        }
        layers::read(fetch, job, plan, held::blob_states(fetch, plan)).await?;
        if context.runtime.containerd_store().is_some() {
            labels::check_all(fetch, plan).await?;
        }
        self.unpack_synthetic(fetch, job, plan).await
    }

    /// Of an image that is over the budget, the lower layers that fit are still unpacked.
    async fn walk_in_full(
        &self,
        fetch: &Fetch<'_>,
        job: &Job,
        store: &Store,
        plan: &Plan,
    ) -> Result<(), AttemptFailure> {
        let (context, budget) = (fetch.context, job.max_bytes.unwrap_or(u64::MAX));
        if job.kubelet_error.as_ref().and_then(search) == Some(Search::Download) {
            let read = async {
                fetch.read_diff_ids(plan).await?;
                let states = held::blob_states(fetch, plan).await;
                suspects::read(fetch, job, plan, Suspicion::Unfinished, &states).await
            };
            context.unless_stopped(read).await??;
        }
        fetch.limit_to(budget);
        let reuse = Reuse::new(fetch, plan, job.held_layers);
        if plan.bytes() > budget {
            context.unless_stopped(reuse.layers()).await??;
        }
        let reused_bytes = plan.bytes_of(0..reuse.decided());
        let bytes = plan.bytes() - reused_bytes;
        let layers = plan.layers_within(budget.saturating_add(reused_bytes));
        if bytes <= budget {
            let others = (plan.layers.len()..plan.blobs().count()).collect();
            context.unless_stopped(fetch.read_blobs(plan, others, None)).await??;
        }
        if layers > reuse.decided() {
            match self.unpack_image(fetch, job, store, plan, layers, &reuse).await {
                Err(AttemptFailure::Other(fault))
                    if reuse.decided() > 0
                        && store.mounts_upper_layers()
                        && may_need_real_parent(&fault) =>
                {
                    let none = Reuse::new(fetch, plan, HeldLayers::Pulled);
                    Box::pin(self.unpack_image(fetch, job, store, plan, layers, &none)).await?;
                }
                outcome => outcome?,
            }
        }
        if bytes > budget {
            return Err(Fault::Image(ImageFault::OverBudget { bytes, budget }).into());
        }
        Ok(())
    }

    /// Stores and unpacks the lowest `layers`, but for those that are reused. A probe that cannot
    /// detach a mount makes none for them, so the synthetic layers test the unmount.
    async fn unpack_image(
        &self,
        fetch: &Fetch<'_>,
        job: &Job,
        store: &Store,
        plan: &Plan,
        layers: usize,
        reuse: &Reuse<'_>,
    ) -> Result<(), AttemptFailure> {
        let stop = fetch.context.stop.child_token();
        let mounting = store.mounting().await;
        let pull_mounts = || reuse.decided() == 0 || store.mounts_upper_layers();
        let mut unmount = Ok(Some(Duration::ZERO));
        if mounting != Mounting::Freely {
            // The config tells whether the pull unpacks at all, and from which layer on.
            let reused = fetch.context.unless_stopped(reuse.layers()).await??;
            if pull_mounts() {
                let result = self.unmount_test.result_with_backlog(store, &stop).await;
                unmount = apply_to_image(result, fetch, job, layer_size(plan, reused));
            }
        }
        // Any other fault of that test, the image's own layers show better.
        if let Err(AttemptFailure::Other(busy)) = &unmount
            && busy.cause() == Cause::Busy
        {
            return Err(AttemptFailure::Other(busy.clone()));
        }
        let room = Room::new(fetch, store, plan, layers);
        let download_slots = &self.download_slots;
        let start_failure = job.start_failure.as_deref();
        let pipeline = Pipeline {
            fetch,
            store,
            plan,
            layers,
            reuse,
            room,
            start_failure,
            download_slots,
            stop,
            scratch: OnceCell::new(),
        };
        let outcome = pipeline.run().await;
        if let Err(AttemptFailure::Other(fault)) = &outcome {
            self.unmount_test.stuck.note(fault);
        }
        lock(&fetch.remarks).iter().for_each(|fault| self.unmount_test.stuck.note(fault));
        outcome?;
        if unmount?.is_none() {
            return Ok(());
        }
        if !pull_mounts() {
            fetch.passed(Event::NothingMounted, Duration::ZERO);
            return Ok(());
        }
        if mounting == Mounting::Never
            && !is_covered_by_synthetic(layer_size(plan, reuse.decided()))
        {
            return Err(Fault::Store(Box::new(store.not_mounted().await), None).into());
        }
        fetch.passed(Event::Unmounted, Duration::ZERO);
        Ok(())
    }

    /// The synthetic layers stand in for those of `plan`. It holds data in containerd, so it must
    /// not be dropped.
    async fn unpack_synthetic(
        &self,
        fetch: &Fetch<'_>,
        job: &Job,
        plan: &Plan,
    ) -> Result<(), AttemptFailure> {
        let Some(store) = fetch.context.runtime.containerd_store() else { return Ok(()) };
        let began = Instant::now();
        let result = self.unmount_test.result(store, &fetch.context.stop).await;
        let work = Work::Unpack { layer: None, bytes: 0 };
        fetch.session.trace.spans.add_local(work, began.elapsed());
        if let Some(took) = apply_to_image(result, fetch, job, layer_size(plan, 0))? {
            fetch.passed(Event::Unpacked(None), took);
            fetch.passed(Event::Unmounted, Duration::ZERO);
        }
        let bytes = plan.bytes();
        let tight = store.disk.fullest().filter(|usage| usage.free_bytes < bytes);
        fetch.remark(
            tight.map(|usage| Fault::Image(ImageFault::LargerThanFreeSpace { bytes, usage })),
        );
        Ok(())
    }
}

/// What the synthetic test means for this image: its fault, or the time that it took if it counts
/// as passed. A fault that this pull would not meet becomes a warning. `mounted_size` is that of
/// the first layer that the pull mounts.
fn apply_to_image(
    result: TestResult,
    fetch: &Fetch<'_>,
    job: &Job,
    mounted_size: Option<u64>,
) -> Result<Option<Duration>, AttemptFailure> {
    fetch.remark(result.remarks);
    match result.outcome {
        Ok(took) => return Ok(Some(took)),
        Err(fault) if result.took_a_backlog && !gives_a_backlog(mounted_size) => {
            fetch.remark([fault]);
            return Ok(Some(Duration::ZERO));
        }
        Err(fault) if result.is_old && !may_be_a_busy_unmount(job.kubelet_error.as_ref()) => {
            fetch.remark([fault]);
        }
        Err(fault) => fetch.remark([fetch.unpacking().defers(&fault).ok_or(fault)?]),
    }
    Ok(None)
}

fn layer_size(plan: &Plan, at: usize) -> Option<u64> {
    plan.layers.get(at).map_or(Some(0), |layer| layer.size)
}
