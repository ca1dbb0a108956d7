//! The signature policy. A required signature is looked for, and never verified.

use std::sync::Arc;

use crate::{
    model::{
        Depth, Digest, Reference,
        crio::{CrioFault, Demand, PolicyRule, Source},
        observation::{Fault, Overrides},
        profile::Endpoint,
        runtime::RouteFiles,
    },
    node::{
        crio::Runtime,
        walk::{context::Target, fetch::Fetch},
    },
    registry::Plan,
    verdict::hosts::leading_fault,
};

/// A signature is for the manifest of the node's platform, so only the `plan` leads to it.
pub async fn check_policy(
    fetch: &Fetch<'_>,
    runtime: &Runtime,
    target: &Target<'_>,
    endpoint: &Arc<Endpoint>,
    plan: Option<&Plan>,
) -> Result<(), Fault> {
    let RouteFiles::Crio(route) = &target.route.files else { return Ok(()) };
    let Some((name, source)) = route.source_of(endpoint) else { return Ok(()) };
    let fault = match (name.demand.clone(), plan.and_then(|plan| plan.documents.last())) {
        (Demand::Rejects(rule), _) => CrioFault::Rejected(rule),
        (Demand::Differs(rule), None) => CrioFault::DiffersByNamespace(rule),
        (Demand::Signature { rule, .. }, None) if target.job.depth == Depth::Manifest => {
            CrioFault::NotVerified(rule)
        }
        (Demand::Signature { rule, needs_gpg }, Some(manifest)) => {
            let signed = Signed { fetch, target, source, manifest };
            signed.look(runtime, rule, needs_gpg).await
        }
        _ => return Ok(()),
    };
    if fault.fails_the_pull() {
        return Err(Fault::Runtime(fault.into()));
    }
    fetch.remark([Fault::Runtime(fault.into())]);
    Ok(())
}

/// A manifest that must be signed, at the source that served it.
struct Signed<'a> {
    fetch: &'a Fetch<'a>,
    target: &'a Target<'a>,
    source: &'a Source,
    manifest: &'a Digest,
}

impl Signed<'_> {
    async fn look(&self, runtime: &Runtime, rule: PolicyRule, needs_gpg: bool) -> CrioFault {
        let places = runtime.routes.files.signature_places(&self.source.name, self.manifest);
        let places = places
            .filter(|it| !it.may_be_in_lookaside && !self.fetch.session.log().serves_signatures);
        let Some(places) = places else { return CrioFault::NotVerified(rule) };
        let looks_beside_image = places.looks_beside_image;
        if needs_gpg || !looks_beside_image || self.lacks_attachment().await == Some(true) {
            CrioFault::Unsigned { rule, needs_gpg, looks_beside_image }
        } else {
            CrioFault::NotVerified(rule)
        }
    }

    /// Sigstore keeps a signature under a tag that is named after the manifest.
    async fn lacks_attachment(&self) -> Option<bool> {
        let tag = self.manifest.to_string().replace(':', "-");
        let reference: Reference =
            format!("{}:{tag}.sig", self.target.reference.name()).parse().ok()?;
        let endpoints = std::slice::from_ref(self.source.endpoint()?);
        let target = Target { reference: &reference, endpoints, ..*self.target };
        let failures =
            target.session(self.fetch.context, &Overrides::default()).resolve().await.err()?;
        Some(leading_fault(&failures).is_not_found())
    }
}
