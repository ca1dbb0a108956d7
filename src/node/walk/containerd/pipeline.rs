//! Storing and unpacking an image's layers. One layer unpacks while the next ones download.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use tokio::sync::{Notify, OnceCell, Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use super::{
    labels,
    reuse::Reuse,
    room::{ROOMY, Room},
};
use crate::{
    model::{
        Digest, Host, Stage, StartFailure,
        observation::{
            AttemptFailure, Event, Fault, ImageFault, ImageLayer, LayerCheck, StoreFault, Work,
        },
    },
    node::{
        containerd::store::{Scratch, Store, StoreError, StoredLayer, Writer, synthetic},
        walk::{fetch::Fetch, programs},
    },
    registry::{Plan, download::Download},
};

/// Layers unpack in order, so on a fast link three at once would only delay the first. A large one
/// has the link to itself for this long; on a slow link the next ones then join in.
const HEAD_START: Duration = Duration::from_millis(500);
const LARGE_LAYER: u64 = 16 << 20;

/// A layer's size once it is in the content store.
type Stored = Result<u64, AttemptFailure>;

pub struct Pipeline<'a> {
    pub fetch: &'a Fetch<'a>,
    pub store: &'a Store,
    pub plan: &'a Plan,
    /// How many of its layers to take, from the lowest.
    pub layers: usize,
    pub reuse: &'a Reuse<'a>,
    pub room: Room<'a>,
    pub start_failure: Option<&'a StartFailure>,
    /// Shared with the other images.
    pub download_slots: &'a Semaphore,
    /// Cancelled by the first fault, as well as by the caller.
    pub stop: CancellationToken,
    /// Made on first use, so that the requests for layers need not wait for its lease.
    pub scratch: OnceCell<Result<Scratch<'a>, StoreError>>,
}

impl<'a> Pipeline<'a> {
    pub async fn run(mut self) -> Result<(), AttemptFailure> {
        let outcome = Box::pin(self.store_all()).await;
        if let Err(AttemptFailure::Other(fault)) = &outcome
            && let Some(StoreFault::Pressure(_, shortage)) = fault.store()
            && shortage.threshold.is_reserve()
            && let Some((at, no_space)) = self
                .fetch
                .context
                .unless_stopped(self.room.first_misfit(self.reuse.decided()))
                .await?
        {
            let fault = self.fault(at, no_space.into());
            self.fetch.remark([self.fetch.unpacking().defers(&fault).ok_or(fault)?]);
        }
        outcome
    }

    async fn store_all(&mut self) -> Result<(), AttemptFailure> {
        if self.store.check_room(Stage::Layers, self.plan.bytes_of(0..self.layers)).is_err() {
            self.check_room_above_reused().await?;
        }

        let expire = async {
            tokio::time::sleep(Scratch::LIFE).await;
            self.stop.cancel();
            std::future::pending().await
        };
        let (senders, stored): (Vec<_>, Vec<_>) =
            (0..self.layers).map(|_| oneshot::channel()).unzip();
        let work = async {
            let download = self.download_all(senders);
            let prepare = async {
                if let Ok(scratch) = self.scratch().await {
                    scratch.prepare_base().await;
                }
            };
            let sample = self.unless_stopped(self.reuse.sample());
            // The layers that are needed go first.
            tokio::join!(biased; download, prepare, self.unpack_all(stored), sample).2
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            never = expire => never,
        };
        if let Some(Ok(scratch)) = self.scratch.take() {
            self.fetch.remark(scratch.release().await);
        }
        let (layers, took) = outcome?;
        self.fetch.passed(Event::Unpacked(Some(layers)), took);
        Ok(())
    }

    async fn scratch(&self) -> Result<&Scratch<'a>, AttemptFailure> {
        let scratch = self.scratch.get_or_init(|| Box::pin(Scratch::create(self.store))).await;
        scratch.as_ref().map_err(|error| self.failure(0, error.clone()))
    }

    async fn check_room_above_reused(&self) -> Result<(), AttemptFailure> {
        let reused = self.unless_stopped(self.reuse.layers()).await??;
        let bytes = self.plan.bytes_of(reused..self.layers);
        self.store.check_room(Stage::Layers, bytes).map_err(|error| self.failure(reused, error))
    }

    /// `at` is the index of the layer in hand.
    fn failure(&self, at: usize, error: StoreError) -> AttemptFailure {
        self.fault(at, error).into()
    }

    fn fault(&self, at: usize, error: StoreError) -> Fault {
        let (descriptor, want) = self.plan.blob(at);
        let media_type = self.fetch.context.redactor().quote(&descriptor.media_type);
        error.observed(Some(ImageLayer { want, media_type }))
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Fault> {
        self.stop.run_until_cancelled(work).await.ok_or(Fault::Interrupted)
    }

    async fn download_all(&self, senders: Vec<oneshot::Sender<Stored>>) {
        let began = Instant::now();
        let (turns, lead) = (Semaphore::new(self.fetch.parallel_downloads()), Semaphore::new(1));
        let download = async |(at, sender): (usize, oneshot::Sender<Stored>)| {
            if !self.reuse.starts_early(at)
                && at < self.stop.run_until_cancelled(self.reuse.layers()).await?.ok()?
            {
                return None;
            }
            let size = self.plan.bytes_of(at..at + 1);
            self.fetch.context.progress.bytes_known.fetch_add(size, Ordering::Relaxed);
            let queue = async {
                (turns.acquire().await, lead.acquire().await, self.download_slots.acquire().await)
            };
            let (_turn, lead, _slot) = self.stop.run_until_cancelled(queue).await?;
            let arrived = Notify::new();
            let give_way = async {
                if size >= LARGE_LAYER {
                    let _ = tokio::time::timeout(HEAD_START, arrived.notified()).await;
                }
                drop(lead);
                std::future::pending().await
            };
            let outcome = tokio::select! {
                outcome = Box::pin(self.download(at, &arrived)) => outcome,
                never = give_way => never,
            };
            let served = outcome.as_ref().ok().cloned();
            let _ = sender.send(outcome.map(|(_, size)| size));
            served
        };
        let served = join_all(senders.into_iter().enumerate().map(download)).await;
        // Small layers may be here before the config is.
        let _ = self.unless_stopped(self.reuse.layers()).await;
        let reused = self.reuse.decided();
        if let Some(served) = served.into_iter().skip(reused).collect::<Option<Vec<_>>>() {
            let (hosts, sizes): (Vec<_>, Vec<_>) = served.into_iter().unzip();
            let bytes = sizes.into_iter().fold(0, u64::saturating_add);
            let check = LayerCheck::Stored { bytes, reused: self.reuse.summary() };
            self.fetch.passed_layers(check, hosts, began.elapsed());
        }
    }

    /// Streams one layer into the content store. Gives the host that served it, and its size.
    async fn download(
        &self,
        at: usize,
        arrived: &Notify,
    ) -> Result<(Option<Host>, u64), AttemptFailure> {
        let (descriptor, _) = self.plan.blob(at);
        let failed = |error| self.failure(at, error);
        if let Some(bytes) = self.fetch.session.inline(descriptor) {
            self.scratch().await?.store(&bytes).await.map_err(failed)?;
            return Ok((None, bytes.len() as u64));
        }
        let (mut download, mut writer) = self.open(at).await?;
        let counter = self.room.counter();
        let copy = async {
            while let Some(bytes) = self.unless_stopped(download.next()).await?? {
                if writer.sends_with(bytes.len()) {
                    self.store.check_room(Stage::Layers, 0).map_err(failed)?;
                }
                download.while_storing(writer.write(&bytes)).await.map_err(failed)?;
                self.fetch.count(bytes.len());
                if let Some(counter) = &counter {
                    self.unless_stopped(download.while_storing(counter.add(bytes))).await?;
                }
            }
            Ok(())
        };
        if let Err(failure) = copy.await {
            download.while_storing(writer.abandon()).await;
            return Err(failure);
        }
        // The commit waits for the disk, and the next layer can use that time.
        arrived.notify_one();
        let committed = download.while_storing(writer.commit(&descriptor.digest)).await;
        committed.map_err(|error| match error.fault() {
            Some(StoreFault::WrongDigest(got)) => download.altered(got.clone()).into(),
            _ => failed(error),
        })?;
        if let Some(counter) = counter {
            self.unless_stopped(download.while_storing(self.room.note(at, counter))).await?;
        }
        Ok((Some(download.host().clone()), download.got))
    }

    /// Asks the host for a layer, while containerd gets ready to store it.
    async fn open(&self, at: usize) -> Result<(Download<'_>, Writer<'_>), AttemptFailure> {
        let (descriptor, want) = self.plan.blob(at);
        let ask = async {
            let opened = self.unless_stopped(self.fetch.open(descriptor, want, None)).await??;
            Ok((opened, Instant::now()))
        };
        let get_ready =
            async { self.scratch().await?.writer().await.map_err(|error| self.failure(at, error)) };
        match tokio::join!(ask, get_ready) {
            (Ok((mut download, answered)), writer) => {
                download.waited_for_store(answered.elapsed());
                Ok((download, writer?))
            }
            (Err(failure), writer) => {
                if let Ok(writer) = writer {
                    writer.abandon().await;
                }
                Err(failure)
            }
        }
    }

    /// Takes the layers in order, so the lowest one that fails is the one reported. Gives how many
    /// were unpacked, and the time spent on that.
    async fn unpack_all(
        &self,
        mut stored: Vec<oneshot::Receiver<Stored>>,
    ) -> Result<(usize, Duration), AttemptFailure> {
        let stop_downloads = self.stop.drop_guard_ref();
        let scratch = self.scratch().await?;
        let reused = self.unless_stopped(self.reuse.layers()).await??;
        let diff_ids = self.unless_stopped(self.fetch.read_diff_ids(self.plan)).await??;
        let mut parent = self.parent_above(scratch, reused).await?;
        let mut took = Duration::ZERO;
        let mut deferred_at = None;
        let needed = stored.split_off(reused);
        for (at, stored) in (reused..).zip(needed) {
            let descriptor = &self.plan.layers[at];
            let size = stored.await.map_err(|_| Fault::Interrupted)??;
            if deferred_at.is_some() {
                continue;
            }
            labels::check(self.fetch, self.plan, at).await?;
            if descriptor.media_type.ends_with("+encrypted") {
                return Err(Fault::Image(ImageFault::Encrypted).into());
            }
            let layer = StoredLayer {
                media_type: &descriptor.media_type,
                digest: &descriptor.digest,
                size,
                diff_id: diff_ids.get(at),
                counted: self.room.counted(at),
            };
            let began = Instant::now();
            let unpack = scratch.unpack(&layer, &parent, &self.stop);
            let (unpacked, ()) = tokio::join!(unpack, self.discard_unpacked(scratch, at));
            took += began.elapsed();
            let work = Work::Unpack { layer: Some(at + 1), bytes: size };
            self.fetch.session.trace.spans.add_local(work, began.elapsed());
            match unpacked {
                Ok(name) => parent = name,
                Err(error) => {
                    let error = synthetic::look_into(scratch, error, &layer, &parent, &self.stop);
                    let fault = self.fault(at, Box::pin(error).await);
                    // If the pull does not meet it, the other layers must still download.
                    self.fetch.remark([self.fetch.unpacking().defers(&fault).ok_or(fault)?]);
                    deferred_at = Some(at);
                }
            }
        }
        // Those that began before they were known to be reused.
        for early in stored {
            if let Ok(Err(failure)) = early.await {
                self.reuse.note(&failure);
            }
        }
        if deferred_at.is_none() && self.layers == self.plan.layers.len() {
            self.unless_stopped(self.read_programs(scratch, diff_ids.get(..reused))).await?;
        }
        stop_downloads.disarm();
        Ok((deferred_at.unwrap_or(self.layers) - reused, took))
    }

    /// The snapshot to unpack on, which stands in for the `reused` layers. Empty with none.
    async fn parent_above(
        &self,
        scratch: &Scratch<'_>,
        reused: usize,
    ) -> Result<String, AttemptFailure> {
        if reused == 0 {
            return Ok(String::new());
        }
        for at in 0..reused {
            labels::check(self.fetch, self.plan, at).await?;
        }
        scratch.stand_in().await.map_err(|error| self.failure(reused, error))
    }

    /// Reads what the image starts. `reused` are the lower layers, which are the node's own.
    async fn read_programs(&self, scratch: &Scratch<'_>, reused: Option<&[Digest]>) -> Option<()> {
        let mut layers = self.store.layer_dirs(reused?).await?;
        layers.extend(scratch.layer_dirs()?);
        let Fetch { context, launch, programs, .. } = self.fetch;
        programs.set(programs::read(context, layers, launch.get()?, self.start_failure).await?).ok()
    }

    /// While the last layer of a large image unpacks, the other blobs can go. Not on a tight disk:
    /// a real pull keeps them, and may run out of space for it.
    async fn discard_unpacked(&self, scratch: &Scratch<'_>, at: usize) {
        let (layers, first) = (&self.plan.layers, self.reuse.decided());
        let bytes = self.plan.bytes_of(first..layers.len());
        let is_roomy = || self.store.disk.fullest().is_some_and(|it| it.free_bytes / ROOMY > bytes);
        if at > first && at + 1 == layers.len() && bytes >= LARGE_LAYER && is_roomy() {
            let earlier = layers[first..at].iter().map(|layer| &layer.digest);
            Box::pin(scratch.discard(earlier.filter(|&digest| *digest != layers[at].digest))).await;
        }
    }
}
