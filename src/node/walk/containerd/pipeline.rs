//! Storing and unpacking a whole image. One layer unpacks while the next ones download.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use super::{
    labels,
    room::{ROOMY, Room},
};
use crate::{
    model::{
        Host, Stage,
        observation::{
            AttemptFailure, Event, Fault, ImageFault, ImageLayer, LayerCheck, StoreFault, Work,
        },
    },
    node::{
        containerd::store::{Scratch, Store, StoreError, StoredLayer, synthetic},
        walk::fetch::Fetch,
    },
    registry::Plan,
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
    pub room: Room<'a>,
    /// Shared with the other images.
    pub download_slots: &'a Semaphore,
    /// Cancelled by the first fault, as well as by the caller.
    pub stop: CancellationToken,
}

impl Pipeline<'_> {
    pub async fn run(&self) -> Result<(), AttemptFailure> {
        let outcome = self.store_all().await;
        if let Err(AttemptFailure::Other(fault)) = &outcome
            && let Some(StoreFault::Pressure(_, shortage)) = fault.store()
            && shortage.threshold.is_reserve()
            && let Some((at, no_space)) =
                self.fetch.context.unless_stopped(self.room.first_misfit()).await?
        {
            let fault = self.fault(at, no_space.into());
            self.fetch.remark([self.fetch.unpacking().defers(&fault).ok_or(fault)?]);
        }
        outcome
    }

    async fn store_all(&self) -> Result<(), AttemptFailure> {
        let sizes = self.plan.layers[..self.layers].iter().filter_map(|layer| layer.size);
        let bytes = sizes.fold(0, u64::saturating_add);
        self.store.check_room(Stage::Layers, bytes).map_err(|error| self.failure(0, error))?;
        self.fetch.context.progress.bytes_known.fetch_add(bytes, Ordering::Relaxed);
        let scratch = Scratch::create(self.store).await.map_err(|error| self.failure(0, error))?;
        let expire = async {
            tokio::time::sleep(Scratch::LIFE).await;
            self.stop.cancel();
            std::future::pending().await
        };
        let (senders, stored): (Vec<_>, Vec<_>) =
            (0..self.layers).map(|_| oneshot::channel()).unzip();
        let work = async {
            tokio::join!(self.download_all(&scratch, senders), self.unpack_all(&scratch, stored)).1
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            never = expire => never,
        };
        self.fetch.remark(scratch.release().await);
        let (layers, took) = outcome?;
        self.fetch.passed(Event::Unpacked(Some(layers)), took);
        Ok(())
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

    async fn download_all(&self, scratch: &Scratch<'_>, senders: Vec<oneshot::Sender<Stored>>) {
        let began = Instant::now();
        let (turns, lead) = (Semaphore::new(self.fetch.parallel_downloads()), Semaphore::new(1));
        let download = async |(at, sender): (usize, oneshot::Sender<Stored>)| {
            let queue = async {
                (turns.acquire().await, lead.acquire().await, self.download_slots.acquire().await)
            };
            let (_turn, lead, _slot) = self.stop.run_until_cancelled(queue).await?;
            let arrived = Notify::new();
            let give_way = async {
                if self.plan.layers[at].size.is_some_and(|size| size >= LARGE_LAYER) {
                    let _ = tokio::time::timeout(HEAD_START, arrived.notified()).await;
                }
                drop(lead);
                std::future::pending().await
            };
            let outcome = tokio::select! {
                outcome = Box::pin(self.download(scratch, at, &arrived)) => outcome,
                never = give_way => never,
            };
            let host = outcome.as_ref().ok().map(|(host, _)| host.clone());
            let _ = sender.send(outcome.map(|(_, size)| size));
            host
        };
        let hosts = join_all(senders.into_iter().enumerate().map(download)).await;
        if let Some(hosts) = hosts.into_iter().collect() {
            let bytes = self.fetch.downloaded.load(Ordering::Relaxed);
            self.fetch.passed_layers(LayerCheck::Stored { bytes }, hosts, began.elapsed());
        }
    }

    /// Streams one layer into the content store. Gives the host that served it, and its size.
    async fn download(
        &self,
        scratch: &Scratch<'_>,
        at: usize,
        arrived: &Notify,
    ) -> Result<(Option<Host>, u64), AttemptFailure> {
        let ((descriptor, want), session) = (self.plan.blob(at), &self.fetch.session);
        let failed = |error| self.failure(at, error);
        if let Some(bytes) = session.inline(descriptor) {
            scratch.store(&bytes).await.map_err(failed)?;
            return Ok((None, bytes.len() as u64));
        }
        let mut download = self.unless_stopped(self.fetch.open(descriptor, want, None)).await??;
        let mut writer = download.while_storing(scratch.writer()).await.map_err(failed)?;
        let counter = self.room.counter();
        let copy = async {
            while let Some(bytes) = self.unless_stopped(download.next()).await?? {
                self.store.check_room(Stage::Layers, 0).map_err(failed)?;
                download.while_storing(writer.write(&bytes)).await.map_err(failed)?;
                self.fetch.count(bytes.len());
                if let Some(counter) = &counter {
                    self.unless_stopped(download.while_storing(counter.add(bytes))).await?;
                }
            }
            Ok(())
        };
        if let Err(failure) = copy.await {
            writer.abandon().await;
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

    /// Takes the layers in order, so the lowest one that fails is the one reported. Gives how many
    /// were unpacked, and the time spent on that.
    async fn unpack_all(
        &self,
        scratch: &Scratch<'_>,
        stored: Vec<oneshot::Receiver<Stored>>,
    ) -> Result<(usize, Duration), AttemptFailure> {
        let _stop_downloads = self.stop.drop_guard_ref();
        let diff_ids = self.unless_stopped(self.fetch.read_diff_ids(self.plan)).await??;
        let (mut parent, mut took) = (String::new(), Duration::ZERO);
        let mut deferred_at = None;
        for (at, (stored, descriptor)) in stored.into_iter().zip(&self.plan.layers).enumerate() {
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
        Ok((deferred_at.unwrap_or(self.layers), took))
    }

    /// While the last layer of a large image unpacks, the other blobs can go. Not on a tight disk:
    /// a real pull keeps them, and may run out of space for it.
    async fn discard_unpacked(&self, scratch: &Scratch<'_>, at: usize) {
        let (layers, bytes) = (&self.plan.layers, self.plan.bytes());
        let is_roomy = || self.store.disk.fullest().is_some_and(|it| it.free_bytes / ROOMY > bytes);
        if at > 0 && at + 1 == layers.len() && bytes >= LARGE_LAYER && is_roomy() {
            let earlier = layers[..at].iter().map(|layer| &layer.digest);
            Box::pin(scratch.discard(earlier.filter(|&digest| *digest != layers[at].digest))).await;
        }
    }
}
