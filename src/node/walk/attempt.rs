//! One whole try at the pull, under one identity.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use super::{
    ManifestCache,
    audit::Auditor,
    context::{Context, Target},
    cross_check::{CrossChecker, only_new_mirror_has_image},
    fetch::Fetch,
    runtime::{self, LayerChecker},
};
use crate::{
    memo::lock,
    model::{
        Cause, Depth, Host, Identity,
        observation::{
            AttemptFailure, CrossCheck, Event, Fault, HostFailures, Override, Overrides,
            PullAttempt, TrailEntry,
        },
    },
    registry::{Fallback, Plan, Resolved},
    verdict::{self, cross_check::Comparison},
};

/// How often the daemon's answer may send an attempt back to its start.
const MAX_RESTARTS: usize = 4;

/// Makes attempts, and holds what they share.
pub struct Attempts {
    pub cross_checker: CrossChecker,
    pub layers: LayerChecker,
    pub auditor: Auditor,
    pub manifests: Option<Arc<ManifestCache>>,
}

impl Attempts {
    pub async fn make(&self, context: &Context, target: &Target<'_>) -> PullAttempt {
        let each_for_manifest = context.client.rules.fallback == Fallback::NameOnly;
        let mut attempt = self.make_once(context, target).await;
        let mut later =
            verdict::hosts::sources_after(&attempt, target.endpoints, each_for_manifest);
        while let Some(endpoints) = later {
            let next = Box::pin(self.make_once(context, &Target { endpoints, ..*target })).await;
            later = verdict::hosts::sources_after(&next, endpoints, each_for_manifest);
            attempt = verdict::hosts::joined(attempt, next);
        }
        attempt
    }

    async fn make_once(&self, context: &Context, target: &Target<'_>) -> PullAttempt {
        let mut overrides = Overrides::default();
        loop {
            let fetch = Fetch::new(context, target.session(context, &overrides));
            if target.job.depth != Depth::Manifest && target.job.audit.is_none() {
                // The config comes beside the layers.
                fetch.session.expect_blobs_after_manifests(fetch.parallel_downloads() + 1);
            }
            let mut attempt = PullAttempt::default();
            attempt.cross_check.overrides = overrides.clone();
            match self.try_once(&fetch, target, &mut attempt).await {
                Some((host, found)) => drop(overrides.0.insert(host, found)),
                None => return Box::pin(self.finish(&fetch, target, attempt)).await,
            }
        }
    }

    /// Fills in `attempt`, or gives the override with which to start again.
    async fn try_once(
        &self,
        fetch: &Fetch<'_>,
        target: &Target<'_>,
        attempt: &mut PullAttempt,
    ) -> Option<(Host, Override)> {
        let (context, check) = (fetch.context, &mut attempt.cross_check);
        let may_restart = check.overrides.0.len() < MAX_RESTARTS;
        let resolve = async {
            let resolved = fetch.session.resolve().await;
            (self.cross_check(fetch, target, &resolved, check).await, resolved)
        };
        let (comparison, resolved) = match context.unless_stopped(resolve).await {
            Ok(outcome) => outcome,
            Err(interrupted) => {
                attempt.failure = Some(interrupted.into());
                return None;
            }
        };
        attempt.digest = resolved.as_ref().ok().map(|resolved| resolved.descriptor.digest.clone());
        attempt.failure = match (comparison, resolved) {
            (Comparison::Retry(host, found), _) if may_restart => return Some((host, found)),
            (_, Err(failures)) => Some(failures.into()),
            (Comparison::Overrules(_), Ok(_)) => None,
            (_, Ok(resolved)) => Box::pin(self.fetch(fetch, target, &resolved)).await.err(),
        };
        // Blob stores come into sight only now.
        let (connections, overrides) = (fetch.session.trace.connections(), &check.overrides);
        let unloaded = self.cross_checker.host_with_unloaded_root(context, &connections, overrides);
        context.unless_stopped(unloaded).await.ok().flatten().filter(|_| may_restart)
    }

    /// Asks the daemon if there is reason to, and notes its answer in `check`.
    async fn cross_check(
        &self,
        fetch: &Fetch<'_>,
        target: &Target<'_>,
        resolved: &Result<Resolved, HostFailures>,
        check: &mut CrossCheck,
    ) -> Comparison {
        let (context, connections) = (fetch.context, fetch.session.trace.connections());
        let (checker, profile) = (&self.cross_checker, context.profile());
        if let Some((host, found)) =
            checker.host_with_unloaded_root(context, &connections, &check.overrides).await
        {
            return Comparison::Retry(host, found);
        }
        if let Ok(resolved) = resolved {
            check.only_new_mirror_has_image =
                only_new_mirror_has_image(context, target, resolved).await;
        }
        let failures = resolved.as_ref().err();
        let lead = failures.map(verdict::hosts::leading_fault);
        if verdict::cross_check::is_worth_asking(failures, &check.overrides, target.route, profile)
        {
            check.answer = checker.ask(context, target, lead, &check.overrides).await;
        }
        verdict::cross_check::compare(check, lead, profile.runtime.reported_error())
    }

    /// Everything after the name has resolved.
    async fn fetch(
        &self,
        fetch: &Fetch<'_>,
        target: &Target<'_>,
        resolved: &Resolved,
    ) -> Result<(), AttemptFailure> {
        let context = fetch.context;
        let verify = context.runtime.admit(
            &context.settings.environment,
            target.reference,
            &resolved.descriptor,
            context.redactor(),
        );
        match context.unless_stopped(verify).await? {
            Some(fault) if fault.was_run() => return Err(Fault::Verifier(fault).into()),
            not_run => fetch.remark(not_run.map(Fault::Verifier)),
        }
        runtime::check_policy(fetch, target, resolved, None).await?;
        if target.job.depth == Depth::Manifest {
            return Ok(());
        }
        if let Some(audit) = &target.job.audit {
            let check = self.auditor.check(fetch, target, resolved, audit);
            let plan = context.unless_stopped(check).await??;
            runtime::check_policy(fetch, target, resolved, Some(&plan)).await?;
            return self.layers.check_for_audit(fetch, target.job, &plan).await;
        }
        let steps = async {
            let plan = context.unless_stopped(self.plan(fetch, target, resolved)).await??;
            runtime::check_policy(fetch, target, resolved, Some(&plan)).await?;
            self.layers.check(fetch, target, &plan).await
        };
        let prepare = async {
            self.layers.prepare(context).await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            outcome = steps => outcome,
            never = prepare => never,
        }
    }

    async fn plan(
        &self,
        fetch: &Fetch<'_>,
        target: &Target<'_>,
        resolved: &Resolved,
    ) -> Result<Arc<Plan>, HostFailures> {
        let (Target { reference, identity, .. }, root) = (target, &resolved.descriptor);
        let cache = self.manifests.as_ref();
        // A manifest may be deleted under an index that has not changed.
        if let Some(plan) = cache.and_then(|cache| cache.get(reference, identity, &root.digest))
            && fetch.session.has_manifests(&plan.documents[1..]).await
        {
            return Ok(plan);
        }
        let plan = Arc::new(fetch.session.plan(root, &fetch.context.profile().platform).await?);
        cache.inspect(|cache| cache.put(reference, identity, &plan));
        Ok(plan)
    }

    /// Looks into the failure, if there was one, and gathers what the attempt has seen.
    async fn finish(
        &self,
        fetch: &Fetch<'_>,
        target: &Target<'_>,
        mut attempt: PullAttempt,
    ) -> PullAttempt {
        let (context, session) = (fetch.context, &fetch.session);
        let log = session.log();
        attempt.spans = session.trace.spans.take(target.began);
        (attempt.survived, attempt.hosts) = (log.survived, log.hosts);
        if !verdict::cross_check::overrules(&attempt, context.profile()) {
            self.follow_up(fetch, target, &mut attempt).await;
        }
        if let Some((digest, part)) =
            attempt.digest.clone().zip(verdict::held::part_at_fault(&attempt))
            && target.job.audit.is_none()
        {
            attempt.holdings =
                Box::pin(self.layers.holdings(fetch, &target.reference.at(digest), part)).await;
        }
        PullAttempt {
            gave_login: log.login_used.is_some(),
            login: match target.identity {
                Identity::Kubelet(login) => Some(login.name()),
                Identity::Runtime | Identity::Anonymous => log.login_used,
            },
            challenged: log.challenged,
            quota: log.quota,
            remarks: std::mem::take(&mut lock(&fetch.remarks)),
            programs: fetch.programs.get().cloned().unwrap_or_default(),
            trail: session.trace.trail(),
            connections: session.trace.connections(),
            downloaded_bytes: fetch.downloaded.load(Ordering::Relaxed),
            ..attempt
        }
    }

    async fn follow_up(&self, fetch: &Fetch<'_>, target: &Target<'_>, attempt: &mut PullAttempt) {
        let context = fetch.context;
        // A host that failed to resolve the name is on the trail already.
        if let Some(lead) = verdict::hosts::lead(attempt).filter(|_| attempt.digest.is_some()) {
            fetch.session.add_to_trail(lead);
        }
        match &mut attempt.failure {
            Some(AttemptFailure::Hosts(failures)) => {
                let (check, leader) = (&mut attempt.cross_check, verdict::hosts::leader(failures));
                let fault = &mut failures.faults[leader];
                let look = async {
                    target.session(context, &check.overrides).look_into(fault).await;
                    self.cross_checker.reaches_blob_store(context, fault).await
                };
                check.reaches_blob_store = context.unless_stopped(look).await.ok().flatten();
                // What the body says may have changed the cause.
                if let Some(host) =
                    attempt.hosts.get_mut(leader).filter(|_| attempt.digest.is_none())
                {
                    host.cause = Some(fault.cause);
                }
            }
            Some(AttemptFailure::Other(fault)) => match &mut **fault {
                Fault::DaemonLost(lost) => context.look_for_daemon(lost).await,
                Fault::Store(fault, layer) => {
                    let event = Event::StoreFailed(fault.clone(), layer.clone());
                    fetch.session.trace.add(TrailEntry::new(event, Duration::ZERO));
                }
                _ => {}
            },
            None => {}
        }
    }
}

/// Whether the name resolves with no login at all, not even one in a configured header.
pub async fn resolve_anonymously(context: &Context, target: &Target<'_>) -> Result<(), Cause> {
    let endpoints: Vec<_> =
        target.endpoints.iter().map(|it| Arc::new(it.without_login())).collect();
    let anonymous = Target { endpoints: &endpoints, identity: &Identity::Anonymous, ..*target };
    let outcome = anonymous.session(context, &Overrides::default()).resolve().await;
    outcome.map(drop).map_err(|failures| verdict::hosts::leading_fault(&failures).cause)
}
