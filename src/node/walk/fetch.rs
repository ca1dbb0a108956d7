//! One attempt's downloads: the image's config, and blobs that are read without being stored.

use std::{
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::context::Context;
use crate::{
    memo::lock,
    model::{
        Digest, Host, Launch,
        observation::{
            AttemptFailure, Event, Fault, HostFailures, ImageFault, LayerCheck, Program,
            TrailEntry, Want,
        },
    },
    registry::{
        Descriptor, Plan, Session,
        download::{Budget, Download},
    },
};

const MAX_PARALLEL: usize = 4;
const SAMPLES_AT_ONCE: usize = 6;

pub struct Fetch<'a> {
    pub context: &'a Context,
    pub session: Session<'a>,
    pub downloaded: AtomicU64,
    /// What was noticed on the way, and did not end the attempt.
    pub remarks: Mutex<Vec<Fault>>,
    /// What each layer unpacks to, once the config has been read.
    pub diff_ids: OnceLock<Vec<Digest>>,
    /// Whether the config names a `rootfs.type` that runtimes know, once it has been read.
    pub has_known_rootfs: OnceLock<bool>,
    /// What the config says that a container starts, once it has been read.
    pub launch: OnceLock<Launch>,
    /// The files that this leads to, once every layer is unpacked.
    pub programs: OnceLock<Vec<Program>>,
    budget: OnceLock<Budget>,
}

impl<'a> Fetch<'a> {
    pub fn new(context: &'a Context, session: Session<'a>) -> Self {
        let (downloaded, remarks) = (AtomicU64::new(0), Mutex::default());
        Self {
            context,
            session,
            downloaded,
            remarks,
            diff_ids: OnceLock::new(),
            has_known_rootfs: OnceLock::new(),
            launch: OnceLock::new(),
            programs: OnceLock::new(),
            budget: OnceLock::new(),
        }
    }

    /// Ends each later download of a layer once the attempt has taken more than `bytes` in all.
    pub fn limit_to(&self, bytes: u64) {
        self.budget.get_or_init(|| Budget::new(bytes, self.downloaded.load(Ordering::Relaxed)));
    }

    /// The fault of an attempt that has gone past its budget.
    pub fn over_budget(&self, plan: &Plan) -> Option<Fault> {
        let (spent, budget) = self.budget.get()?.overrun()?;
        Some(Fault::Image(ImageFault::OverBudget { bytes: plan.bytes().max(spent), budget }))
    }

    /// Opens a layer, within the attempt's budget.
    pub async fn open<'b>(
        &'b self,
        descriptor: &'b Descriptor,
        want: Want,
        sample: Option<u64>,
    ) -> Result<Download<'b>, HostFailures> {
        let mut download = self.session.open(descriptor, want, sample).await?;
        download.budget = self.budget.get();
        Ok(download)
    }

    pub fn parallel_downloads(&self) -> usize {
        self.context.settings.parallel_downloads.min(MAX_PARALLEL)
    }

    pub fn remark(&self, faults: impl IntoIterator<Item = Fault>) {
        lock(&self.remarks).extend(faults);
    }

    pub fn passed(&self, event: Event, took: Duration) {
        self.session.trace.add(TrailEntry::new(event, took));
    }

    /// `hosts` has the one that served each layer, or none for a layer that the manifest carries.
    pub fn passed_layers(&self, check: LayerCheck, hosts: Vec<Option<Host>>, took: Duration) {
        let layers = hosts.len();
        let mut hosts: Vec<_> = hosts.into_iter().flatten().collect();
        hosts.sort();
        hosts.dedup();
        self.passed(Event::LayersRead { check, layers, hosts }, took);
    }

    /// Tells the progress bar of bytes that are to come.
    pub fn expect(&self, bytes: u64) {
        self.context.progress.bytes_known.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn count(&self, bytes: usize) {
        self.downloaded.fetch_add(bytes as u64, Ordering::Relaxed);
        self.context.progress.bytes_done.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    /// Reads the config for the digest that each layer must unpack to. Schema 1 gives none.
    pub async fn read_diff_ids(&self, plan: &Plan) -> Result<Vec<Digest>, AttemptFailure> {
        let Some(descriptor) = &plan.config else { return Ok(Vec::new()) };
        if let Some(ids) = self.diff_ids.get() {
            return Ok(ids.clone());
        }
        let config = self.session.config(descriptor).await?;
        let is_attestation =
            plan.layers.is_empty() && plan.others.iter().any(Descriptor::is_attestation);
        let foreign = config.foreign_platform(&self.context.profile().platform);
        if let Some(other) = foreign.filter(|_| !is_attestation) {
            let other = self.context.redactor().quote(&other.to_string());
            self.remark([Fault::Image(ImageFault::ForeignPlatform(other))]);
        }
        self.has_known_rootfs.get_or_init(|| config.rootfs.is_known());
        self.launch.get_or_init(|| config.launch());
        let (ids, layers) = (config.rootfs.diff_ids, plan.layers.len());
        if ids.len() == layers {
            Ok(self.diff_ids.get_or_init(|| ids).clone())
        } else if plan.is_artifact() && self.context.client.rules.takes_artifacts_with_layers {
            Ok(Vec::new())
        } else {
            let fault = if is_attestation {
                ImageFault::Attestation
            } else {
                self.miscount(plan, ids.len())
            };
            // Such a puller compares the two only when it has a layer to unpack.
            if layers == 0 && self.context.client.rules.takes_artifacts_with_layers {
                self.remark([Fault::Image(fault)]);
                return Ok(Vec::new());
            }
            Err(Fault::Image(fault).into())
        }
    }

    /// Why the manifest has another number of layers than the config's `diff_ids`.
    fn miscount(&self, plan: &Plan, diff_ids: usize) -> ImageFault {
        let layers = plan.layers.len();
        let is_odd = |blob: &&Descriptor| !blob.is_layer() && !blob.is_image_config();
        let odd: Vec<_> = plan.others.iter().filter(is_odd).collect();
        match odd.first() {
            Some(blob) if layers + odd.len() == diff_ids => {
                ImageFault::NotALayer(self.context.redactor().quote(&blob.media_type))
            }
            _ => ImageFault::Miscounted { layers, diff_ids },
        }
    }

    /// Reads every layer, or with `sample` about that many bytes of each.
    pub async fn read_layers(
        &self,
        plan: &Plan,
        sample: Option<u64>,
    ) -> Result<(), AttemptFailure> {
        let began = Instant::now();
        let sizes = plan.blobs().filter_map(|layer| layer.size);
        let expected = sizes.map(|size| sample.map_or(size, |most| size.min(most)));
        self.expect(expected.fold(0, u64::saturating_add));
        let hosts = self.read_blobs(plan, (0..plan.blobs().count()).collect(), sample).await?;
        let check = if sample.is_some() { LayerCheck::FirstBytes } else { LayerCheck::Verified };
        self.passed_layers(check, hosts, began.elapsed());
        Ok(())
    }

    /// Reads the blobs with these indexes, and gives the host that served each.
    pub async fn read_blobs(
        &self,
        plan: &Plan,
        indexes: Vec<usize>,
        sample: Option<u64>,
    ) -> Result<Vec<Option<Host>>, AttemptFailure> {
        let read = |at| {
            Box::pin(async move {
                let (descriptor, want) = plan.blob(at);
                if self.session.inline(descriptor).is_some() {
                    return Ok(None);
                }
                let mut download = self.open(descriptor, want, sample).await?;
                download.verify(|bytes| self.count(bytes.len())).await?;
                Ok(Some(download.host().clone()))
            })
        };
        let at_once = if sample.is_some() { SAMPLES_AT_ONCE } else { self.parallel_downloads() };
        stream::iter(indexes).map(read).buffered(at_once).try_collect().await
    }
}
