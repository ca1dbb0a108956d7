//! Fetching content by digest from the first host that will open it, resuming as containerd does.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, header};
use url::Url;

pub use self::budget::Budget;
use self::resume::Start;
use super::{Descriptor, Resumes, Session, send::Hop, session::HostResult};
use crate::{
    model::{
        Cause, Digest, Host, Quoted,
        observation::{
            Detail, HostFailures, NetError, NetFault, NotAManifest, Place, ProbeLimit,
            RegistryFault, Role, Transfer, TransferEnd, Want,
        },
        profile::Endpoint,
    },
    net::{Request, SLOW},
};

mod budget;
mod resume;
mod span;

const MAX_RESUMES: usize = 1000;
const MAX_FOREIGN_URLS: usize = 8;
/// For a blob whose descriptor gives no size.
const MAX_UNSIZED: u64 = 16 << 30;

pub struct Download<'a> {
    session: &'a Session<'a>,
    hop: Hop,
    descriptor: &'a Descriptor,
    /// Stop after about this many bytes.
    sample: Option<u64>,
    /// Going past it ends the download.
    pub budget: Option<&'a Budget>,
    pub got: u64,
    /// Bytes to pass over, because the host answered a resume from the start.
    skip: u64,
    first_break: Option<u64>,
    resumes: usize,
    stuck: usize,
    /// How much was in hand at the last resume, and when that was.
    last_resume: Option<(u64, Instant)>,
    range_ignored: bool,
    /// The `Content-Range` of a resume's 206 that did not say rightly where it starts.
    unsure_range: Option<Quoted>,
    began: Instant,
    /// How long its reader has waited for the content store.
    storing: Duration,
    is_recorded: bool,
}

impl<'a> Session<'a> {
    /// With `sample`, only about that many bytes are asked for and read.
    pub async fn open(
        &'a self,
        descriptor: &'a Descriptor,
        want: Want,
        sample: Option<u64>,
    ) -> Result<Download<'a>, HostFailures> {
        self.is_sampling.fetch_or(sample.is_some(), Ordering::Relaxed);
        let sample = sample.filter(|&bytes| descriptor.size.is_none_or(|size| size > bytes));
        let whole = self.rules().asks_for_ranges.then(|| "bytes=0-".to_owned());
        let range = sample.map(|bytes| format!("bytes=0-{}", bytes - 1)).or(whole.clone());
        let hop = match self.open_at(descriptor, &want, range).await {
            // containerd sends no such Range, so a host that dislikes it has not failed the pull.
            Err(failed)
                if sample.is_some() && failed.faults.iter().any(|one| one.status().is_some()) =>
            {
                self.open_at(descriptor, &want, whole).await?
            }
            outcome => outcome?,
        };
        if descriptor.size == Some(0) {
            let detail = Detail::NotAManifest {
                why: NotAManifest::NoSize,
                media_type: Quoted::default(),
                starts: Quoted::default(),
            };
            let place = Place::new(&hop.place.endpoint, want);
            return Err(place.fault(Cause::NotAManifest, detail, hop.response.took()).into());
        }
        let (got, skip, resumes, stuck) = (0, 0, 0, 0);
        Ok(Download {
            session: self,
            hop,
            descriptor,
            sample,
            budget: None,
            got,
            skip,
            first_break: None,
            resumes,
            stuck,
            last_resume: None,
            range_ignored: false,
            unsure_range: None,
            began: Instant::now(),
            storing: Duration::ZERO,
            is_recorded: false,
        })
    }

    /// A response that containerd could begin to read.
    async fn get(&self, place: &Place, request: Request, is_last: bool) -> HostResult<Hop> {
        let hop = self.send(place, request, is_last).await?;
        let name = hop.response.header(header::CONTENT_ENCODING).unwrap_or_default().to_lowercase();
        if !self.rules().decodes_content || ["", "identity", "gzip"].contains(&name.as_str()) {
            return Ok(hop);
        }
        let is_known = name
            .split([',', ' ', '\t'])
            .all(|one| ["", "identity", "gzip", "zstd", "deflate"].contains(&one));
        Err(hop.place.fault(
            hop.place.pick(Cause::ManifestServerError, Cause::LayerServerError),
            Detail::Encoding { name: self.redactor().quote(&name), is_known },
            hop.response.took(),
        ))
    }

    async fn open_at(
        &self,
        descriptor: &Descriptor,
        want: &Want,
        range: Option<String>,
    ) -> Result<Hop, HostFailures> {
        let with_headers = |mut request: Request| {
            request.headers.extend(
                HeaderValue::from_str(&format!("{}, */*", descriptor.media_type))
                    .ok()
                    .map(|accept| (header::ACCEPT, accept)),
            );
            match range.as_deref().and_then(|range| HeaderValue::from_str(range).ok()) {
                Some(range) => request.headers.insert(header::RANGE, range),
                None => request
                    .headers
                    .insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip")),
            };
            request
        };
        let urls = descriptor.urls.iter().filter_map(|url| url.parse::<Url>().ok());
        for url in
            urls.filter(|url| matches!(url.scheme(), "http" | "https")).take(MAX_FOREIGN_URLS)
        {
            let endpoint = Arc::new(Endpoint::foreign(&url));
            let place = Place {
                role: Role::Foreign,
                host: Host::of(&url),
                ..Place::new(&endpoint, want.clone())
            };
            match Box::pin(self.get(
                &place,
                with_headers(self.request(&endpoint, Method::GET, url, &[])),
                false,
            ))
            .await
            {
                Err(fault) if fault.status() == Some(StatusCode::NOT_FOUND) => {}
                outcome => return Ok(outcome?),
            }
        }
        let path = match want {
            _ if want.is_layer_stage() => format!("blobs/{}", descriptor.digest),
            Want::Manifest { is_child: false, .. } if self.rules().gets_manifest_by_name => {
                format!("manifests/{}", self.reference.object())
            }
            _ => format!("manifests/{}", descriptor.digest),
        };
        let mut faults = Vec::new();
        let hosts = self.content_hosts();
        for (at, endpoint) in hosts.iter().enumerate() {
            let request = with_headers(self.request(
                endpoint,
                Method::GET,
                endpoint.url_of(self.reference, &path),
                &endpoint.headers,
            ));
            match Box::pin(self.get(
                &Place::new(endpoint, want.clone()),
                request,
                at + 1 == hosts.len(),
            ))
            .await
            {
                Err(fault) if !self.stops_fallback(&fault) => faults.push(*fault),
                Err(fault) => {
                    faults.push(*fault);
                    return Err(HostFailures { faults, stops_fallback: true });
                }
                Ok(hop) => {
                    self.survive(faults);
                    return Ok(hop);
                }
            }
        }
        Err(self.all_failed(faults, want))
    }
}

impl Download<'_> {
    pub fn host(&self) -> &Host {
        &self.hop.place.host
    }

    pub fn is_sample(&self) -> bool {
        self.sample.is_some()
    }

    pub async fn next(&mut self) -> HostResult<Option<Bytes>> {
        loop {
            let is_enough = self.sample.is_some_and(|enough| self.got >= enough);
            if is_enough && self.hop.response.status != StatusCode::PARTIAL_CONTENT {
                return self.finish();
            }
            match self.hop.response.next().await {
                Ok(None) => return self.finish(),
                Ok(Some(_)) if is_enough => return self.finish(),
                Ok(Some(mut bytes)) => {
                    self.session.client.received.fetch_add(bytes.len() as u64, Ordering::Relaxed);
                    if let Some(budget) = self.budget
                        && !budget.spend(bytes.len() as u64)
                    {
                        return Err(self.over_limit(budget.limit));
                    }
                    let passed =
                        bytes.split_to(bytes.len().min(self.skip.try_into().unwrap_or(usize::MAX)));
                    self.skip -= passed.len() as u64;
                    self.got += bytes.len() as u64;
                    match self.descriptor.size {
                        Some(size) if self.got > size => return Err(self.altered(None)),
                        None if self.got > MAX_UNSIZED => return Err(self.over_limit(MAX_UNSIZED)),
                        _ if bytes.is_empty() => continue,
                        _ => self.stuck = 0,
                    }
                    return Ok(Some(bytes));
                }
                // With every byte in hand containerd asks for no more, whatever was announced.
                Err(NetFault { error: NetError::Closed { reset: false, .. }, .. })
                    if self.descriptor.size == Some(self.got) =>
                {
                    return self.finish();
                }
                Err(fault) => Box::pin(self.resume(fault)).await?,
            }
        }
    }

    async fn resume(&mut self, fault: NetFault) -> HostResult<()> {
        let rule = self.session.rules().resumes;
        match fault.error {
            NetError::Closed { reset: true, .. } if rule == Resumes::WhileBytesCome => {
                return Err(self.broken(TransferEnd::Reset));
            }
            NetError::Closed { .. } => {}
            NetError::Silent(silence) => return Err(self.broken(TransferEnd::Silent(silence))),
            _ => return Err(self.hop.place.net_fault(fault)),
        }
        self.first_break.get_or_insert(self.got);
        self.stuck += 1;
        let since_last = self.last_resume.replace((self.got, Instant::now()));
        let since_last = since_last.map(|(got, at)| (self.got - got, at.elapsed()));
        if !rule.allow(self.resumes, self.stuck, since_last) {
            return Err(self.broken(TransferEnd::Stuck { range_ignored: self.range_ignored }));
        }
        if self.resumes == MAX_RESUMES {
            return Err(self.fault(
                self.cause(Cause::Truncated),
                Detail::Limit(ProbeLimit::Resumes(MAX_RESUMES)),
            ));
        }
        self.resumes += 1;
        let reopened = self
            .session
            .open_at(self.descriptor, &self.hop.place.want, Some(format!("bytes={}-", self.got)))
            .await;
        self.hop = reopened.map_err(|HostFailures { mut faults, .. }| {
            let fault = Box::new(faults.pop().expect("some host has failed"));
            self.session.survive(faults);
            if fault.is_probe_limit() {
                fault
            } else {
                self.broken(TransferEnd::NotReopened(fault))
            }
        })?;
        let is_partial = self.hop.response.status == StatusCode::PARTIAL_CONTENT;
        let range = self.hop.response.header(header::CONTENT_RANGE).unwrap_or_default();
        let start = Start::of(is_partial, range, self.got, self.session.rules());
        let content_range = self.session.redactor().quote(range);
        if start == Start::Refused {
            return Err(self.broken(TransferEnd::Misplaced { content_range }));
        }
        if is_partial && !Start::is_stated(range, self.got) {
            self.unsure_range = Some(content_range);
        }
        self.range_ignored = start == Start::Beginning && !is_partial;
        if self.range_ignored && rule == Resumes::AfterProgress {
            return Err(self.broken(TransferEnd::Stuck { range_ignored: true }));
        }
        self.skip = if start == Start::Beginning { self.got } else { 0 };
        Ok(())
    }

    /// The fault for content that does not fit, where a resume may have put it in the wrong place.
    fn misplaced(&self) -> Option<Box<RegistryFault>> {
        Some(self.broken(TransferEnd::Misplaced { content_range: self.unsure_range.clone()? }))
    }

    /// The size of the whole content, by the host's word.
    fn announced_size(&self) -> Option<u64> {
        match self.hop.response.header(header::CONTENT_RANGE) {
            Some(range) => range.rsplit('/').next()?.parse().ok(),
            None => {
                self.hop.response.length().filter(|_| self.hop.response.status == StatusCode::OK)
            }
        }
    }

    fn finish(&self) -> HostResult<Option<Bytes>> {
        let size = if self.sample.is_some_and(|enough| self.got >= enough) {
            self.announced_size()
        } else {
            Some(self.got)
        };
        let is_page = self
            .hop
            .response
            .header(header::CONTENT_TYPE)
            .is_some_and(|kind| kind.contains("html"));
        match size.zip(self.descriptor.size) {
            Some((size, expected))
                if size < expected
                    && size == self.got
                    && !is_page
                    && self.hop.response.header(header::CONTENT_ENCODING).is_none()
                    && self.hop.place.want.is_layer_stage() =>
            {
                return Err(self.misplaced().unwrap_or_else(|| self.broken(TransferEnd::Short)));
            }
            Some((size, expected)) if size != expected => return Err(self.altered(None)),
            _ => {}
        }
        if self.first_break.is_some() {
            self.session.survive([*self.broken(TransferEnd::Completed)]);
        }
        if self.hop.response.longest_wait >= SLOW {
            let cause = self.hop.place.pick(Cause::ManifestStalled, Cause::LayerStalled);
            self.session.survive([*self.hop.place.fault(
                cause,
                Detail::Slow,
                self.hop.response.longest_wait,
            )]);
        }
        Ok(None)
    }

    /// Reads to the end without keeping anything, and checks the digest if all was read.
    pub async fn verify(&mut self, mut progress: impl FnMut(&[u8])) -> HostResult<()> {
        let mut hasher = self.descriptor.digest.hasher();
        while let Some(bytes) = self.next().await? {
            hasher.update(&bytes);
            progress(&bytes);
        }
        if self.is_sample() { Ok(()) } else { self.check_digest(hasher.finish()) }
    }

    /// `digest` is that of all that was read.
    pub fn check_digest(&self, digest: Digest) -> HostResult<()> {
        if digest == self.descriptor.digest { Ok(()) } else { Err(self.altered(Some(digest))) }
    }

    pub(super) async fn read_all(
        &mut self,
        limit: usize,
        check_digest: bool,
    ) -> HostResult<Vec<u8>> {
        let mut all = Vec::new();
        while let Some(bytes) = self.next().await? {
            if all.len() + bytes.len() > limit {
                return Err(self.over_limit(limit as u64));
            }
            all.extend_from_slice(&bytes);
        }
        self.record();
        let mut hasher = self.descriptor.digest.hasher();
        hasher.update(&all);
        let digest = hasher.finish();
        if !check_digest || digest == self.descriptor.digest {
            Ok(all)
        } else {
            Err(self.altered(Some(digest)))
        }
    }

    pub(super) fn fault(&self, cause: Cause, detail: Detail) -> Box<RegistryFault> {
        self.hop.place.fault(cause, detail, self.began.elapsed())
    }

    /// A blob's cause, or its counterpart for a manifest.
    fn cause(&self, for_blob: Cause) -> Cause {
        let for_manifest = match for_blob {
            Cause::LayerStalled => Cause::ManifestStalled,
            Cause::LayerDigestMismatch => Cause::ManifestDigestMismatch,
            _ => Cause::ManifestServerError,
        };
        self.hop.place.pick(for_manifest, for_blob)
    }

    fn over_limit(&self, limit: u64) -> Box<RegistryFault> {
        self.fault(
            self.hop.place.pick(Cause::NotAManifest, Cause::OverBudget),
            Detail::Limit(ProbeLimit::Bytes(limit)),
        )
    }

    fn broken(&self, end: TransferEnd) -> Box<RegistryFault> {
        let cause = self.cause(if matches!(end, TransferEnd::Silent(_)) {
            Cause::LayerStalled
        } else {
            Cause::Truncated
        });
        self.fault(
            cause,
            Detail::Transfer(Transfer {
                got: self.got,
                first_break: self.first_break.unwrap_or(self.got),
                resumes: self.resumes,
                end,
            }),
        )
    }

    /// The fault for content that is not what was asked for; `digest` is what it hashed to.
    pub fn altered(&self, digest: Option<Digest>) -> Box<RegistryFault> {
        if let Some(fault) = self.misplaced() {
            return fault;
        }
        let [content_type, encoding] =
            [header::CONTENT_TYPE, header::CONTENT_ENCODING].map(|name| {
                self.session.redactor().quote(self.hop.response.header(name).unwrap_or_default())
            });
        let size = self.announced_size().or(Some(self.got).filter(|_| !self.is_sample()));
        self.fault(
            self.cause(Cause::LayerDigestMismatch),
            Detail::Altered { digest, size, content_type, encoding },
        )
    }
}
