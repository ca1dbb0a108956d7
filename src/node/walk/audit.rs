//! What follows the resolve in an audit. It uses nothing that the node has.

use std::{collections::HashSet, sync::Mutex};

use tokio::time::timeout;

use super::{context::Target, fetch::Fetch};
use crate::{
    memo::lock,
    model::{
        Audit, Cause, Digest, Host,
        observation::{AttemptFailure, Fault, Forecast, HostFailures, Overrides},
    },
    registry::{Plan, Resolved},
    verdict::{
        self,
        audit::{expiring, shows_that_upstream_lacks_it, strangers},
    },
};

/// Enough to see which host serves a layer.
const SAMPLE_BYTES: u64 = 1 << 10;
/// Pods in mid-rollout run two, and a tag that moves often leaves more.
const MAX_OLD_DIGESTS: usize = 4;

#[derive(Default)]
pub struct Auditor {
    /// Registries behind a mirror that the node cannot reach, as on an offline site.
    out_of_reach: Mutex<HashSet<Host>>,
}

impl Auditor {
    pub async fn check(
        &self,
        fetch: &Fetch<'_>,
        target: &Target<'_>,
        resolved: &Resolved,
        audit: &Audit,
    ) -> Result<Plan, AttemptFailure> {
        let (on_mirror, outcome) = tokio::join!(
            self.only_on_mirror(fetch, target, resolved),
            Self::read(fetch, target, resolved, audit)
        );
        let trail = fetch.session.trace.trail();
        fetch.remark(on_mirror.into_iter().chain(expiring(&trail)).map(Fault::Forecast));
        outcome
    }

    async fn read(
        fetch: &Fetch<'_>,
        target: &Target<'_>,
        resolved: &Resolved,
        audit: &Audit,
    ) -> Result<Plan, AttemptFailure> {
        let now = &resolved.descriptor.digest;
        let running = if target.reference.tag().is_some() { &*audit.running } else { &[] };
        let moved = |running: Vec<Digest>, is_sure| {
            let forecast =
                Forecast::TagMoved { running: running.clone(), now: now.clone(), is_sure };
            fetch.remark((!running.is_empty()).then_some(Fault::Forecast(forecast)));
        };
        let is_spared = |failures: &HostFailures| {
            verdict::hosts::leading_fault(failures).cause == Cause::QuotaSpared
        };
        let platform = &fetch.context.profile().platform;
        let plan = fetch.session.plan(&resolved.descriptor, platform).await;
        if plan.as_ref().is_err_and(is_spared) {
            moved(strangers(running, std::slice::from_ref(now)), false);
        }
        let plan = plan?;
        let config = plan.config.iter().map(|config| config.digest.clone());
        let same_image: Vec<_> = plan.documents.iter().cloned().chain(config).collect();
        let (mut others, mut is_sure) = (Vec::new(), true);
        for (at, old) in strangers(running, &same_image).into_iter().enumerate() {
            if at >= MAX_OLD_DIGESTS {
                is_sure = false;
            } else {
                match has_same_child(fetch, target, &old, &plan).await {
                    Ok(true) => continue,
                    Ok(false) => {}
                    Err(failures) => is_sure &= !is_spared(&failures),
                }
            }
            others.push(old);
        }
        moved(others, is_sure);
        tokio::try_join!(fetch.read_diff_ids(&plan), fetch.read_layers(&plan, Some(SAMPLE_BYTES)))?;
        Ok(plan)
    }

    /// Asks the host that containerd would fall back to, with the login that it would show there.
    async fn only_on_mirror(
        &self,
        fetch: &Fetch<'_>,
        target: &Target<'_>,
        resolved: &Resolved,
    ) -> Option<Forecast> {
        let last = target.endpoints.last().filter(|last| !last.is_mirror)?;
        let (context, upstream) = (fetch.context, last.host());
        if !resolved.endpoint.is_mirror || lock(&self.out_of_reach).contains(&upstream) {
            return None;
        }
        let alone = Target { endpoints: std::slice::from_ref(last), ..*target };
        let session = alone.session(context, &Overrides::default());
        let answer = timeout(context.client.http.limits().follow_up, session.resolve()).await;
        let cause = match answer {
            Ok(outcome) => Some(verdict::hosts::leading_fault(&outcome.err()?).cause),
            Err(_) => None,
        };
        if cause.is_none_or(|cause| cause.stage().is_transport()) {
            lock(&self.out_of_reach).insert(upstream.clone());
        }
        let cause = cause.filter(|&cause| shows_that_upstream_lacks_it(cause))?;
        Some(Forecast::OnlyOnMirror { mirror: resolved.endpoint.host(), upstream, cause })
    }
}

/// Whether `old` is an index that leads this platform to the same manifest.
async fn has_same_child(
    fetch: &Fetch<'_>,
    target: &Target<'_>,
    old: &Digest,
    now: &Plan,
) -> Result<bool, HostFailures> {
    let (context, reference) = (fetch.context, &target.reference.at(old.clone()));
    let session = Target { reference, ..*target }.session(context, &Overrides::default());
    let resolved = session.resolve().await?;
    let plan = session.plan(&resolved.descriptor, &context.profile().platform).await?;
    Ok(plan.documents.last() == now.documents.last())
}
