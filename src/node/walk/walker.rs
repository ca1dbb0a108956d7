//! One image, from its name to all that can be seen of its pull.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use futures_util::future::OptionFuture;
use tokio_util::sync::CancellationToken;

use super::{
    ManifestCache, Progress, StuckMount,
    attempt::{Attempts, resolve_anonymously},
    audit::Auditor,
    context::{Context, Sweep, Target},
    cross_check::CrossChecker,
    edits,
    hints::HintFinder,
    logins, other_names,
    rehearsal::Rehearser,
    runtime::{self, LayerChecker},
    survey,
};
#[cfg(feature = "node")]
use super::{origin::SignFinder, start};
use crate::{
    model::{
        Depth, Host, Identity, ImageName, Job, Redactor,
        observation::{
            Fault, Hint, Presence, Pull, PullError, RegistryWalk, RootSurvey, RuntimeCheck,
            RuntimePull, SettingsSurvey,
        },
        profile::NodeProfile,
    },
    node::puller::NodeOptions,
    registry::RegistryLimits,
    verdict::{self, Outcome},
};

/// CRI reports no progress, so only the whole pull can be bounded.
const RUNTIME_PULL_LIMIT: Duration = Duration::from_mins(30);
/// Enough for containerd to time out on a few hosts.
const RUNTIME_PULL_LIMIT_AFTER_A_FAULT: Duration = Duration::from_mins(2);

#[derive(Clone, Default)]
pub struct WalkOptions {
    pub node: NodeOptions,
    /// After the walk, make kubelet's real pull, which keeps the image.
    pub runtime_pull: bool,
    /// After a failure, walk again with each fix that is a change of settings.
    pub rehearses: bool,
    pub manifests: Option<Arc<ManifestCache>>,
    pub limits: Arc<RegistryLimits>,
    pub stuck_mount: Arc<StuckMount>,
    /// Test the unmount even while a mount is stuck.
    pub retests_unmount: bool,
    /// Ends every walk once it has cleaned up. Never drop a walk instead.
    pub stop: CancellationToken,
}

pub struct Walker {
    context: Context,
    attempts: Attempts,
    hints: HintFinder,
    #[cfg(feature = "node")]
    signs: SignFinder,
    rehearser: Option<Rehearser>,
    makes_runtime_pull: bool,
    stuck_mount: Arc<StuckMount>,
}

impl Walker {
    /// Finds the daemon, reads its settings, and sweeps what killed probes left.
    pub async fn new(options: WalkOptions) -> Self {
        let mut context = Context::new(&options.node, options.stop, Sweep::Now).await;
        context.client.limits = options.limits;
        let layers =
            LayerChecker::new(&context.runtime, &options.stuck_mount, options.retests_unmount);
        Self {
            context,
            attempts: Attempts {
                cross_checker: CrossChecker::default(),
                layers,
                auditor: Auditor::default(),
                manifests: options.manifests,
            },
            hints: HintFinder::default(),
            #[cfg(feature = "node")]
            signs: SignFinder::default(),
            rehearser: options.rehearses.then(Rehearser::default),
            makes_runtime_pull: options.runtime_pull,
            stuck_mount: options.stuck_mount,
        }
    }

    pub fn profile(&self) -> &NodeProfile {
        self.context.profile()
    }

    pub fn runtime(&self) -> &RuntimeCheck {
        &self.context.check
    }

    pub fn redactor(&self) -> &Redactor {
        self.context.redactor()
    }

    pub fn progress(&self) -> &Progress {
        &self.context.progress
    }

    /// The node's settings, with the routes of these registries too.
    pub async fn survey(&self, registries: Vec<Host>) -> (SettingsSurvey, RootSurvey) {
        let settings = survey::settings(&self.context, registries).await;
        let roots = survey::roots(&self.context, &settings);
        (settings, roots)
    }

    /// Whether an earlier walk left a mount that could not be removed.
    pub fn has_stuck_mount(&self) -> bool {
        self.stuck_mount.is_set()
    }

    pub fn limits(&self) -> &RegistryLimits {
        &self.context.client.limits
    }

    /// The bytes of content that registries have sent.
    pub fn received(&self) -> u64 {
        self.context.client.received.load(Ordering::Relaxed)
    }

    /// Closes the connections that the last `walks`, all under way, cannot need at this depth.
    pub fn keep_connections_for(&self, walks: usize, depth: Depth) {
        let downloads =
            if depth == Depth::Manifest { 0 } else { self.context.settings.parallel_downloads };
        self.context
            .client
            .http
            .keep_connections(walks.saturating_mul(downloads.saturating_add(1)));
    }

    pub async fn walk(&self, job: &Job) -> Pull {
        let mut pull = Pull {
            depth: job.depth,
            pull_policy: job.pull_policy,
            malformed_secret: job.secrets.malformed.clone(),
            kubelet_error: job.kubelet_error.clone(),
            reference: job.image.parse(),
            runtime: self.context.check.clone(),
            presence: Presence::Unknown,
            damage: None,
            start: None,
            registry: None,
            load_signs: None,
            edits: Vec::new(),
            runtime_pull: None,
            rehearsals: Vec::new(),
        };
        if let Ok(name) = job.image.parse() {
            self.walk_name(job, &name, &mut pull).await;
            #[cfg(feature = "node")]
            Box::pin(self.signs.look(&self.context, job, &mut pull)).await;
        }
        self.progress().images_done.fetch_add(1, Ordering::Relaxed);
        pull
    }

    /// The synthetic layer's fault, for a caller whose images all pass without a pull.
    pub async fn test_unmount(&self) -> Option<Fault> {
        self.attempts.layers.test_unmount(&self.context).await
    }

    async fn walk_name(&self, job: &Job, name: &ImageName, pull: &mut Pull) {
        let context = &self.context;
        if matches!(verdict::start::runtime(&pull.runtime, self.profile()), Outcome::Fail(_)) {
            return;
        }
        let early = verdict::start::only_asks_registry(job)
            .then(|| Box::pin(self.walk_registry(job, name)));
        let (early, presence) = tokio::join!(OptionFuture::from(early), self.presence(job, name));
        pull.presence = presence;
        #[cfg(feature = "node")]
        let job = &*Box::pin(start::look_into(context, job, name, pull)).await;
        if let Some(outcome) = verdict::start::before_registry(pull, self.profile()) {
            if matches!(outcome, Outcome::Pass) {
                pull.damage = self.damage(job, name).await;
            }
            return;
        }
        let walked = match early {
            Some(walked) => walked,
            None => Box::pin(self.walk_registry(job, name)).await,
        };
        let Some((walk, identities)) = walked else { return };
        let is_excused = |attempt| verdict::judge_attempt(attempt, self.profile()).node_has_image;
        if walk.attempts.iter().any(is_excused) {
            pull.damage = self.damage(job, name).await;
        }
        if job.kubelet_error.is_some() && self.profile().is_daemons_pull() {
            pull.edits = edits::find(context, &walk.route);
        }
        pull.registry = Some(walk);
        if self.makes_runtime_pull {
            let walked = verdict::judge(pull, self.profile());
            let may_be_sent = |(at, _): &(usize, _)| {
                !walked.attempts.get(*at).is_some_and(verdict::logins::was_withheld)
            };
            let identities = identities.iter().enumerate().filter(may_be_sent);
            let identities: Vec<_> = identities.map(|(_, identity)| identity.clone()).collect();
            pull.runtime_pull = self.runtime_pull(name, &identities, &walked.outcome).await;
        }
        if let Some(rehearser) = &self.rehearser {
            pull.rehearsals = Box::pin(rehearser.rehearse(context, job, pull, &identities)).await;
        }
    }

    /// Gives the identities that kubelet has for it too. None if it was stopped before it began.
    async fn walk_registry(
        &self,
        job: &Job,
        name: &ImageName,
    ) -> Option<(RegistryWalk, Vec<Identity>)> {
        let (context, reference) = (&self.context, &name.reference);
        let began = Instant::now();
        let find = async {
            let (identities, mut search) = logins::find(context, job, reference).await;
            let request = logins::request(job, &identities, &search);
            let route = runtime::route(context, name, &request).await;
            logins::add_those_of(&route, &mut search);
            (route, identities, search)
        };
        let (route, identities, logins) = context.unless_stopped(find).await.ok()?;
        let mut walk = RegistryWalk {
            route: route.clone(),
            logins,
            took: began.elapsed(),
            attempts: Vec::new(),
            hints: Vec::new(),
            anonymous_retry: None,
            other_name: None,
        };
        if let Ok(endpoints) = &route.endpoints {
            let identity = &Identity::Anonymous;
            let target = Target { job, reference, route: &route, endpoints, identity, began };
            self.try_identities(&target, &identities, &mut walk).await;
        }
        let pending = route.after_reload.iter().map(|pending| pending.file.clone());
        walk.hints.extend(pending.map(|file| Fault::Hint(Hint::NotReloaded { file })));
        Some((walk, identities))
    }

    async fn presence(&self, job: &Job, name: &ImageName) -> Presence {
        let (Some(cri), None) = (&self.context.cri, &job.audit) else { return Presence::Unknown };
        let ask = async {
            match cri.presence(name).await {
                Presence::Present if logins::is_withheld(&self.context, job, name).await => {
                    Presence::Withheld
                }
                presence => presence,
            }
        };
        let presence = self.context.unless_stopped(ask).await;
        let mut presence = presence.unwrap_or(Presence::Interrupted);
        if let Presence::NoAnswer(lost) = &mut presence {
            self.context.look_for_daemon(lost).await;
        }
        presence
    }

    /// For a pull that passes only because the node has the image.
    async fn damage(&self, job: &Job, name: &ImageName) -> Option<Fault> {
        if job.depth == Depth::Manifest {
            return None;
        }
        let read = self.attempts.layers.damage(&self.context, job, name);
        self.context.unless_stopped(read).await.unwrap_or_else(Some)
    }

    /// Tries each identity as kubelet does, and then follows up the attempt that got furthest.
    async fn try_identities(
        &self,
        target: &Target<'_>,
        identities: &[Identity],
        walk: &mut RegistryWalk,
    ) {
        let (context, mut verdicts) = (&self.context, Vec::new());
        for identity in identities {
            let attempt = self.attempts.make(context, &Target { identity, ..*target }).await;
            let judged = verdict::judge_attempt(&attempt, self.profile());
            let goes_on = verdict::logins::next_login_may_differ(&judged);
            walk.attempts.push(attempt);
            verdicts.push(judged);
            if !goes_on {
                break;
            }
        }
        let Some(at) = verdict::logins::furthest(&verdicts) else { return };
        let (registry, connections) = (&target.reference.registry, &walk.attempts[at].connections);
        let hints = self.hints.find(context, registry, &verdicts[at], connections);
        walk.hints = context.unless_stopped(hints).await.unwrap_or_default();
        if verdict::logins::wants_anonymous_retry(&verdicts[at]) {
            let retry = resolve_anonymously(context, target);
            walk.anonymous_retry = context.unless_stopped(retry).await.ok();
        }
        let target = Target { identity: &identities[at], ..*target };
        if verdicts[at].digest.is_none() {
            let other_name = other_names::find(context, &target, &verdicts[at]);
            walk.other_name = context.unless_stopped(other_name).await.ok().flatten();
        } else if target.job.audit.is_some() {
            let warning = other_names::old_name(context, &target);
            walk.hints.extend(context.unless_stopped(warning).await.ok().flatten());
        }
    }

    async fn runtime_pull(
        &self,
        name: &ImageName,
        identities: &[Identity],
        walked: &Outcome,
    ) -> Option<RuntimePull> {
        let Some(cri) = &self.context.cri else { return Some(RuntimePull::NoCri) };
        if identities.is_empty() || !verdict::runtime_pull::is_safe_after(walked) {
            return None;
        }
        let limit = match walked {
            Outcome::Pass => RUNTIME_PULL_LIMIT,
            Outcome::Fail(_) | Outcome::Incomplete(_) => RUNTIME_PULL_LIMIT_AFTER_A_FAULT,
        };
        let (began, mut outcome) = (Instant::now(), Ok(()));
        for identity in identities {
            let pull = cri.pull(name, identity, limit);
            let Ok(ended) = self.context.unless_stopped(pull).await else {
                return Some(RuntimePull::Interrupted);
            };
            outcome = ended;
            if !matches!(outcome, Err(PullError::Failed { .. })) {
                break;
            }
        }
        let took = began.elapsed();
        if let Err(PullError::NoAnswer(lost)) = &mut outcome {
            self.context.look_for_daemon(lost).await;
        }
        Some(RuntimePull::Ended { outcome, took })
    }
}
