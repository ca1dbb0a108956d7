//! From an image's digest to the blobs that this node needs.

use std::{ops::Range, time::Instant};

use base64::{Engine as _, engine::general_purpose::STANDARD};

use super::{
    Descriptor, Session,
    download::Download,
    manifest::{self, Config, Malformed, ManifestKind},
    refusal::gist,
    resolve::MAX_MANIFEST,
    session::HostResult,
};
use crate::model::{
    Cause, Digest, Platform, Quoted,
    observation::{
        Detail, Event, HostFailures, NotAManifest, ProbeLimit, RegistryFault, TrailEntry, Transfer,
        TransferEnd, Want,
    },
};

const MAX_NESTING: usize = 8;
/// overlayfs mounts no more than 500.
const MAX_LAYERS: usize = 1000;
const MAX_SIBLINGS: usize = 8;
const MAX_PLATFORMS_SHOWN: usize = 100;
const MAX_CONFIG: usize = 8 << 20;

#[derive(Debug)]
pub struct Plan {
    /// The indexes and the manifest on the way to the layers.
    pub documents: Vec<Digest>,
    /// Schema 1 has none.
    pub config: Option<Descriptor>,
    pub layers: Vec<Descriptor>,
    /// Blobs that containerd downloads and does not unpack.
    pub others: Vec<Descriptor>,
}

impl Plan {
    pub fn bytes(&self) -> u64 {
        self.blobs().filter_map(|layer| layer.size).fold(0, u64::saturating_add)
    }

    /// The size of these layers.
    pub fn bytes_of(&self, layers: Range<usize>) -> u64 {
        self.layers[layers].iter().filter_map(|layer| layer.size).fold(0, u64::saturating_add)
    }

    /// How many of the lowest layers fit in `budget` bytes.
    pub fn layers_within(&self, budget: u64) -> usize {
        let totals = self.layers.iter().scan(0_u64, |total, layer| {
            *total = total.saturating_add(layer.size.unwrap_or(0));
            Some(*total)
        });
        totals.take_while(|&total| total <= budget).count()
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Descriptor> {
        self.layers.iter().chain(&self.others)
    }

    /// `at` counts through the layers, and on through the other blobs.
    pub fn blob(&self, at: usize) -> (&Descriptor, Want) {
        let descriptor =
            self.layers.get(at).unwrap_or_else(|| &self.others[at - self.layers.len()]);
        let of = self.layers.len() + self.others.len();
        (descriptor, Want::Layer { blob: descriptor.blob(), number: at + 1, of })
    }

    /// Something else than a container image, such as a Helm chart.
    pub fn is_artifact(&self) -> bool {
        self.config.as_ref().is_some_and(|config| !config.is_image_config())
    }
}

/// An index or a manifest as it was downloaded.
struct Fetched<'a> {
    download: Download<'a>,
    descriptor: &'a Descriptor,
    bytes: Vec<u8>,
}

impl Session<'_> {
    pub async fn plan(&self, root: &Descriptor, platform: &Platform) -> Result<Plan, HostFailures> {
        let began = Instant::now();
        let (mut descriptor, mut documents, mut siblings) = (root.clone(), Vec::new(), Vec::new());
        if self.takes_any_manifest() {
            descriptor.size = None;
        }
        let mut plan = loop {
            let depth = documents.len();
            documents.push(descriptor.digest.clone());
            let fetched = self.fetch_manifest(&descriptor, depth > 0).await?;
            if ManifestKind::of(&fetched.descriptor.media_type) != Some(ManifestKind::Index) {
                break self.read_manifest(&fetched, documents)?;
            }
            if depth == MAX_NESTING {
                return Err(fetched.over(ProbeLimit::IndexNesting(MAX_NESTING)).into());
            }
            let chosen = self.read_index(&fetched, platform, &mut siblings)?;
            drop(fetched);
            descriptor = chosen;
        };
        for sibling in &siblings {
            self.add_sibling(&mut plan, sibling).await?;
        }
        let event = Event::ManifestRead {
            platform: (plan.documents.len() > 1).then(|| platform.clone()),
            layers: plan.blobs().count(),
            bytes: plan.bytes(),
        };
        self.trace.add(TrailEntry::new(event, began.elapsed()));
        Ok(plan)
    }

    async fn fetch_manifest<'a>(
        &'a self,
        descriptor: &'a Descriptor,
        is_child: bool,
    ) -> Result<Fetched<'a>, HostFailures> {
        let want = Want::Manifest { blob: descriptor.blob(), is_child };
        // A schema 1 digest leaves out the signatures.
        let is_schema1 = ManifestKind::of(&descriptor.media_type) == Some(ManifestKind::Schema1);
        let checks_digest = !is_schema1 && (is_child || !self.takes_any_manifest());
        self.fetch(descriptor, want, MAX_MANIFEST, checks_digest).await
    }

    /// Whether the puller asks for the tag itself, and so never sees what a HEAD would say.
    fn takes_any_manifest(&self) -> bool {
        self.rules().gets_manifest_by_name && self.reference.tag().is_some()
    }

    async fn fetch<'a>(
        &'a self,
        descriptor: &'a Descriptor,
        want: Want,
        limit: usize,
        check_digest: bool,
    ) -> Result<Fetched<'a>, HostFailures> {
        let mut download = self.open(descriptor, want.clone(), None).await?;
        let mut fault = match download.read_all(limit, check_digest).await {
            Ok(bytes) => return Ok(Fetched { download, descriptor, bytes }),
            Err(fault) => fault,
        };
        drop(download);
        let may_be_size = matches!(
            fault.detail,
            Detail::Altered { digest: None, .. }
                | Detail::Transfer(Transfer { end: TransferEnd::Short, .. })
        );
        if may_be_size && let Some(size) = Box::pin(self.true_size(descriptor, want, limit)).await {
            let (media_type, starts) = (Quoted::default(), Quoted::default());
            fault.detail =
                Detail::NotAManifest { why: NotAManifest::WrongSize(size), media_type, starts };
        }
        Err(fault.into())
    }

    /// The size of the content that the digest names, if the descriptor gives another.
    async fn true_size(&self, descriptor: &Descriptor, want: Want, limit: usize) -> Option<u64> {
        let any_size = Descriptor { size: None, ..descriptor.clone() };
        let read =
            async { self.open(&any_size, want, None).await.ok()?.read_all(limit, true).await.ok() };
        let bytes =
            tokio::time::timeout(self.client.http.limits().follow_up, read).await.ok()??;
        Some(bytes.len() as u64).filter(|&size| Some(size) != descriptor.size)
    }

    /// The entry for `platform`. Other entries that the puller fetches as well go to `siblings`.
    fn read_index(
        &self,
        index: &Fetched<'_>,
        platform: &Platform,
        siblings: &mut Vec<Descriptor>,
    ) -> HostResult<Descriptor> {
        let fetches_all = self.rules().fetches_all_fitting;
        let platforms =
            if fetches_all { vec![platform.clone()] } else { platform.with_fallbacks() };
        let entries = manifest::parse_document(&index.bytes, ManifestKind::Index)
            .map_err(|why| self.malformed(index, &why))?
            .manifests;
        let Some(chosen) = manifest::choose(&entries, &platforms) else {
            let offers = entries.iter().filter_map(|entry| entry.platform.as_ref());
            let offers = offers.filter(|offer| offer.os != "unknown").take(MAX_PLATFORMS_SHOWN);
            let offered = offers.map(|offer| self.redactor().quote(&offer.to_string())).collect();
            let detail = Detail::NoPlatform { wanted: platform.clone(), offered };
            return Err(index.download.fault(Cause::NoPlatform, detail));
        };
        let others = manifest::fitting(&entries, &platforms).map(|(_, entry)| entry);
        let others = others.filter(|entry| fetches_all && entry.digest != chosen.digest);
        // Normalised, an entry's platform is the node's own, and no longer the registry's text.
        let normalised = |entry: &Descriptor| Descriptor {
            platform: entry.platform.as_ref().map(Platform::normalised),
            ..entry.clone()
        };
        siblings.extend(others.take(MAX_SIBLINGS - siblings.len()).map(normalised));
        Ok(normalised(chosen))
    }

    fn read_manifest(&self, fetched: &Fetched<'_>, documents: Vec<Digest>) -> HostResult<Plan> {
        let malformed = |why| self.malformed(fetched, &why);
        let (config, layers) = match ManifestKind::of(&fetched.descriptor.media_type) {
            Some(ManifestKind::Schema1) => {
                (None, manifest::parse_schema1(&fetched.bytes).map_err(malformed)?)
            }
            Some(kind @ ManifestKind::Manifest) => {
                let document = manifest::parse_document(&fetched.bytes, kind).map_err(malformed)?;
                let config = document.config.ok_or_else(|| malformed(Malformed::NoConfig))?;
                (Some(config), document.layers)
            }
            Some(ManifestKind::Index) | None => {
                return Err(self.refuse(
                    fetched,
                    NotAManifest::MediaType,
                    &fetched.descriptor.media_type,
                ));
            }
        };
        let (rules, has_layers) = (self.rules(), layers.iter().any(Descriptor::is_layer));
        let takes_artifact =
            rules.takes_artifacts_with_layers || (rules.takes_artifacts && !has_layers);
        let artifact = config.as_ref().filter(|config| !config.is_image_config());
        if let Some(config) = artifact.filter(|_| !takes_artifact) {
            let is_image = config.is_untyped_config(&layers);
            let why = if is_image { NotAManifest::UntypedConfig } else { NotAManifest::Artifact };
            return Err(self.refuse(fetched, why, &config.media_type));
        }
        if layers.len() > MAX_LAYERS {
            return Err(fetched.over(ProbeLimit::Layers { found: layers.len(), most: MAX_LAYERS }));
        }
        let is_image = artifact.is_none();
        let inherit = |blob| fetched.descriptor.pass_platform_to(blob);
        let (layers, others) =
            layers.into_iter().map(inherit).partition(|blob| is_image && blob.is_layer());
        Ok(Plan { documents, config: config.map(inherit), layers, others })
    }

    async fn add_sibling(&self, plan: &mut Plan, entry: &Descriptor) -> Result<(), HostFailures> {
        let bytes = self.fetch_manifest(entry, true).await?.bytes;
        let document = manifest::parse_document(&bytes, ManifestKind::Manifest).unwrap_or_default();
        for blob in document.config.into_iter().chain(document.layers).take(MAX_LAYERS) {
            let is_known = plan.blobs().chain(&plan.config).any(|old| old.digest == blob.digest);
            if !is_known && plan.others.len() < MAX_LAYERS {
                plan.others.push(entry.pass_platform_to(blob));
            }
        }
        Ok(())
    }

    fn malformed(&self, fetched: &Fetched<'_>, why: &Malformed) -> Box<RegistryFault> {
        let why = NotAManifest::Malformed(self.redactor().quote(&why.to_string()));
        self.refuse(fetched, why, &fetched.descriptor.media_type)
    }

    fn refuse(
        &self,
        fetched: &Fetched<'_>,
        why: NotAManifest,
        media_type: &str,
    ) -> Box<RegistryFault> {
        let shown = if why == NotAManifest::MediaType { fetched.bytes.len().min(8192) } else { 0 };
        let starts = self.redactor().quote(&gist(&fetched.bytes[..shown]));
        let media_type = self.redactor().quote(media_type);
        fetched
            .download
            .fault(Cause::NotAManifest, Detail::NotAManifest { why, media_type, starts })
    }

    /// The content that a descriptor carries in itself, where containerd takes that for a download.
    pub fn inline(&self, descriptor: &Descriptor) -> Option<Vec<u8>> {
        let data = descriptor.data.as_ref().filter(|_| self.rules().uses_inline_data)?;
        let bytes = STANDARD.decode(data).ok()?;
        (Digest::sha256(&bytes) == descriptor.digest).then_some(bytes)
    }

    pub async fn config(&self, descriptor: &Descriptor) -> Result<Config, HostFailures> {
        if let Some(config) = self.inline(descriptor).and_then(|bytes| manifest::parse(&bytes).ok())
        {
            return Ok(config);
        }
        let fetched =
            self.fetch(descriptor, Want::Config(descriptor.blob()), MAX_CONFIG, true).await?;
        Ok(manifest::parse(&fetched.bytes).map_err(|why| self.malformed(&fetched, &why))?)
    }
}

impl Descriptor {
    /// `blob`, marked as being for this manifest's platform.
    fn pass_platform_to(&self, blob: Self) -> Self {
        Self { platform: self.platform.clone(), ..blob }
    }
}

impl Fetched<'_> {
    fn over(&self, limit: ProbeLimit) -> Box<RegistryFault> {
        self.download.fault(Cause::NotAManifest, Detail::Limit(limit))
    }
}
