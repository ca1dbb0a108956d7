//! From an image's name to its digest, host by host.

use std::{sync::Arc, time::Instant};

use http::{HeaderValue, Method, header};

use super::{
    Descriptor, Fallback, Session,
    manifest::{self, ManifestKind},
    quota,
    refusal::gist,
    refusal_cause::refusal_cause,
    send::Hop,
    session::HostResult,
};
use crate::{
    memo::lock,
    model::{
        Cause, Digest, Quoted,
        observation::{
            Detail, Event, HostFailures, HostOutcome, NotAManifest, Place, RegistryFault,
            TrailEntry, Want,
        },
        profile::Endpoint,
        tag_spelling::is_respelling,
    },
};

/// containerd's own limit.
pub const MAX_MANIFEST: usize = 4_393_216;
const ACCEPT: &str = "application/vnd.docker.distribution.manifest.v2+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, */*";
const MAX_TAG_LIST: usize = 256 << 10;
const NEAREST_TAGS: usize = 5;

pub struct Resolved {
    pub descriptor: Descriptor,
    pub endpoint: Arc<Endpoint>,
}

impl Session<'_> {
    fn resolvers(&self) -> impl DoubleEndedIterator<Item = &Arc<Endpoint>> {
        self.endpoints.iter().filter(|endpoint| {
            endpoint.pulls && (endpoint.resolves || self.reference.tag().is_none())
        })
    }

    async fn ask(&self, endpoint: &Arc<Endpoint>, method: Method, path: &str) -> HostResult<Hop> {
        let mut request = self.request(
            endpoint,
            method,
            endpoint.url_of(self.reference, path),
            &endpoint.headers,
        );
        request.headers.append(header::ACCEPT, HeaderValue::from_static(ACCEPT));
        let is_last = self.resolvers().next_back().is_some_and(|last| Arc::ptr_eq(last, endpoint));
        let place = Place::new(endpoint, Want::Resolve);
        let prefetch = async {
            self.prefetch_token(&place).await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            outcome = Box::pin(self.send(&place, request, is_last)) => outcome,
            never = prefetch => never,
        }
    }

    pub async fn resolve(&self) -> Result<Resolved, HostFailures> {
        let (path, mut faults) = (format!("manifests/{}", self.reference.object()), Vec::new());
        for endpoint in self.resolvers() {
            let (outcome, is_final) = match self.ask(endpoint, Method::HEAD, &path).await {
                Ok(hop) => {
                    let outcome = self.read_descriptor(hop, &path).await;
                    let is_too_large = |fault: &RegistryFault| {
                        matches!(
                            fault.detail,
                            Detail::NotAManifest { why: NotAManifest::TooLarge, .. }
                        )
                    };
                    let goes_on = |fault: &RegistryFault| {
                        is_too_large(fault) || self.rules().fallback == Fallback::NameOnly
                    };
                    let is_final = !outcome.as_ref().is_err_and(|fault| goes_on(fault));
                    (outcome, is_final)
                }
                Err(fault) => {
                    let is_final = self.stops_fallback(&fault)
                        || fault.status().is_some_and(|status| status.is_redirection());
                    (Err(fault), is_final)
                }
            };
            let cause = outcome.as_ref().err().map(|fault| fault.cause);
            lock(&self.log).hosts.push(HostOutcome { endpoint: endpoint.clone(), cause });
            match outcome {
                Ok(resolved) => {
                    self.survive(faults);
                    self.prepare(&resolved.endpoint);
                    return Ok(resolved);
                }
                Err(fault) => {
                    self.add_to_trail(&fault);
                    faults.push(*fault);
                }
            }
            if is_final {
                return Err(HostFailures { faults, stops_fallback: true });
            }
        }
        Err(self.all_failed(faults, &Want::Resolve))
    }

    /// Whether each of these manifests is still on some host. A HEAD spends no pull quota.
    pub async fn has_manifests(&self, digests: &[Digest]) -> bool {
        'manifests: for digest in digests {
            let path = format!("manifests/{digest}");
            for endpoint in self.endpoints {
                if let Ok(mut hop) = self.ask(endpoint, Method::HEAD, &path).await {
                    hop.response.skim().await;
                    continue 'manifests;
                }
            }
            return false;
        }
        true
    }

    /// Asks one host for a small blob, through its challenge and redirects. It spends no quota. It
    /// is a GET, since some registries answer a HEAD themselves.
    pub async fn ask_for_blob(&self, endpoint: &Arc<Endpoint>, blob: &Digest) -> HostResult<()> {
        let mut hop = self.ask(endpoint, Method::GET, &format!("blobs/{blob}")).await?;
        hop.response.skim().await;
        Ok(())
    }

    async fn read_descriptor(&self, mut hop: Hop, path: &str) -> HostResult<Resolved> {
        let (began, waited, endpoint) =
            (Instant::now(), hop.response.took(), hop.place.endpoint.clone());
        lock(&self.log).quota = quota::remaining(&hop.response);
        let (mut size, mut body) = (hop.response.length(), Vec::new());
        let announced = hop
            .response
            .header("docker-content-digest")
            .filter(|digest| !digest.is_empty() && size.is_some());
        let mut digest = match (self.reference.digest(), announced.map(str::parse::<Digest>)) {
            (Some(digest), _) => Some(digest.clone()),
            (None, Some(Err(_))) => {
                return Err(self.not_a_manifest(&hop, NotAManifest::BadDigestHeader, b""));
            }
            (None, announced) => announced.and_then(Result::ok),
        };
        let method = if digest.is_none() || size.is_none() {
            if hop.response.request().method == Method::HEAD {
                hop.response.skim().await;
                hop = self.ask(&endpoint, Method::GET, path).await?;
            }
            body = hop
                .response
                .read_up_to(MAX_MANIFEST)
                .await
                .map_err(|fault| hop.place.net_fault(fault))?;
            size = Some(body.len() as u64);
            digest.get_or_insert_with(|| Digest::sha256(&body));
            Method::GET
        } else {
            hop.response.skim().await;
            hop.response.request().method.clone()
        };
        let media_type =
            manifest::media_type(hop.response.header(header::CONTENT_TYPE).unwrap_or_default());
        let objection = match (size, ManifestKind::of(media_type)) {
            (Some(size), _) if size > MAX_MANIFEST as u64 => Some(NotAManifest::TooLarge),
            (_, None) => Some(NotAManifest::MediaType),
            (_, Some(ManifestKind::Schema1))
                if !body.is_empty() && manifest::parse_schema1(&body).is_err() =>
            {
                Some(NotAManifest::MediaType)
            }
            (_, Some(ManifestKind::Schema1)) if !self.rules().converts_schema1 => {
                Some(NotAManifest::Schema1)
            }
            _ => None,
        };
        let (Some(digest), None) = (digest, &objection) else {
            return Err(self.not_a_manifest(
                &hop,
                objection.unwrap_or(NotAManifest::BadDigestHeader),
                &body,
            ));
        };
        let event = Event::DigestFound { method, digest: digest.clone() };
        self.trace.add(TrailEntry::at(&hop.place.host, event, waited + began.elapsed()));
        Ok(Resolved { descriptor: Descriptor::new(media_type, digest, size), endpoint })
    }

    fn not_a_manifest(&self, hop: &Hop, why: NotAManifest, body: &[u8]) -> Box<RegistryFault> {
        let media_type =
            self.redactor().quote(hop.response.header(header::CONTENT_TYPE).unwrap_or_default());
        let starts = self.redactor().quote(&gist(&body[..body.len().min(8192)]));
        hop.place.fault(
            Cause::NotAManifest,
            Detail::NotAManifest { why, media_type, starts },
            hop.response.took(),
        )
    }

    /// Each host's fault for a name that cannot exist, in the order in which the puller meets them.
    /// None if a host claims to have it.
    pub async fn faults_for_absent_name(&self) -> Option<Vec<RegistryFault>> {
        let mut faults = Vec::new();
        let tries_blobs = self.rules().fallback == Fallback::EachBlob;
        for kind in ["manifests"].into_iter().chain(tries_blobs.then_some("blobs")) {
            for endpoint in self.resolvers() {
                faults.push(
                    *self
                        .ask(endpoint, Method::HEAD, &format!("{kind}/{}", self.reference.object()))
                        .await
                        .err()?,
                );
            }
        }
        Some(faults)
    }

    /// Adds what a refused HEAD could not say: the error in the body, and the tags that do exist.
    pub async fn look_into(&self, fault: &mut RegistryFault) {
        let (endpoint, cause) = (fault.place.endpoint.clone(), fault.cause);
        let Some(refusal) = fault.refusal_mut().filter(|refusal| refusal.method == Method::HEAD)
        else {
            return;
        };
        let path = format!("manifests/{}", self.reference.object());
        // Asking again with a refused login would only bring its lock-out nearer.
        let again = async {
            if cause == Cause::BadCredentials {
                return None;
            }
            Some(self.ask(&endpoint, Method::GET, &path).await.map(drop))
        };
        let tags = async {
            self.reference.tag().filter(|_| cause == Cause::ManifestNotFound)?;
            let body = self
                .ask(&endpoint, Method::GET, "tags/list")
                .await
                .ok()?
                .response
                .read_up_to(MAX_TAG_LIST)
                .await
                .ok()?;
            serde_json::from_value::<Vec<String>>(
                serde_json::from_slice::<serde_json::Value>(&body).ok()?.get("tags")?.clone(),
            )
            .ok()
        };
        let limit = self.client.http.limits().follow_up;
        let (again, tags) =
            tokio::join!(tokio::time::timeout(limit, again), tokio::time::timeout(limit, tags));
        match again.ok().flatten() {
            Some(Ok(())) => refusal.get_works = true,
            Some(Err(again)) => {
                if let Some(again) = again.refusal().filter(|again| again.status == refusal.status)
                {
                    refusal.said = again.said.clone();
                    refusal.reason.clone_from(&again.reason);
                    refusal.wants_tls = again.wants_tls;
                }
            }
            None => {}
        }
        refusal.nearest_tags = self.nearest_tags(tags.ok().flatten().unwrap_or_default());
        // The body may tell a policy from other refusals.
        if let Detail::Refused(refusal) = &fault.detail {
            fault.cause = refusal_cause(&fault.place, refusal);
        }
    }

    fn nearest_tags(&self, mut tags: Vec<String>) -> Vec<Quoted> {
        tags.retain(|tag| {
            tag.len() <= 128
                && tag.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-".contains(&b))
        });
        let wanted = self.reference.tag().unwrap_or_default();
        tags.sort_by_cached_key(|tag| {
            (!is_respelling(wanted, tag), strsim::osa_distance(tag, wanted))
        });
        tags.iter().take(NEAREST_TAGS).map(|tag| self.redactor().quote(tag)).collect()
    }
}
