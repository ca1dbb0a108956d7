//! Taking the schedule's turns: claiming an image, probing it, and keeping what was found.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::Notify,
    time::{sleep, sleep_until, timeout},
};

use super::{
    claim::{self, Claim, Reply, Request, Step},
    schedule::{Schedule, Subject, Turn},
};
use crate::{
    agent::{backoff::Backoffs, context::Agent, heap, running_result::RunningResult},
    kube::{
        ApiError, Client,
        leases::{Found, Leases, OwnPod},
        running::RunningPod,
        secrets,
    },
    model::{Depth, ImageResult, Job, KindKey, PodIdentity, PodSecrets, Reference, Verdict, text},
    node::host::is_own_address,
    node::walk::survey_settings,
    render,
};

/// A tenant's own registry can be as slow as it likes, and send as much.
const PROBE_LIMIT: Duration = Duration::from_mins(2);
const PROBE_BYTES: u64 = 16 << 20;
/// The wait after containerd did not answer, as at boot.
const KIND_RETRY: Duration = Duration::from_secs(30);
/// An API server that is down must not hold up a shutdown.
const RELEASE_LIMIT: Duration = Duration::from_secs(3);

pub struct RunningImages<'a> {
    agent: &'a Agent,
    node: &'a str,
    own_pod: Option<&'a OwnPod>,
    /// None until the watch has connected.
    client: RefCell<Option<Client>>,
    schedule: RefCell<Schedule>,
    changed: Notify,
    /// By the namespace of the secrets, so that one tenant's 429 does not pause another's login.
    backoffs: RefCell<HashMap<Option<String>, Backoffs>>,
    has_claimed: Cell<bool>,
}

impl<'a> RunningImages<'a> {
    pub fn new(agent: &'a Agent, node: &'a str, own_pod: Option<&'a OwnPod>) -> Self {
        Self {
            agent,
            node,
            own_pod,
            client: RefCell::default(),
            schedule: RefCell::new(Schedule::new(fastrand::u64(..))),
            changed: Notify::new(),
            backoffs: RefCell::default(),
            has_claimed: Cell::new(false),
        }
    }

    pub fn connect(&self, client: Client) {
        *self.client.borrow_mut() = Some(client);
    }

    pub fn update(&self, pod: &PodIdentity, running: Option<RunningPod>) {
        self.schedule.borrow_mut().update(pod, running);
        self.changed.notify_one();
    }

    pub fn keep_only(&self, uids: &HashSet<String>) {
        self.schedule.borrow_mut().keep_only(uids);
        self.changed.notify_one();
    }

    /// Runs until the agent stops. It makes no request until a pod is reported as running.
    pub async fn run(&self) {
        let first_pod = async {
            while self.schedule.borrow().is_empty() {
                self.changed.notified().await;
            }
            self.release_all().await;
        };
        if self.agent.stop.run_until_cancelled(Box::pin(first_pod)).await.is_none() {
            return;
        }
        tokio::select! {
            () = self.work() => {}
            never = Box::pin(self.follow_node_kind()) => match never {},
        }
        if self.has_claimed.get() {
            let _ = timeout(RELEASE_LIMIT, Box::pin(self.release_all())).await;
        }
    }

    fn interval(&self) -> Duration {
        self.agent.config().interval
    }

    fn leases(&self) -> Option<Leases<'a>> {
        Some(Leases::new(self.client.borrow().clone()?, self.node, self.own_pod))
    }

    async fn release_all(&self) {
        if let Some(leases) = self.leases() {
            self.note(&leases.release_all().await);
        }
    }

    /// Logs only the first of a row of failures.
    fn note(&self, outcome: &Result<(), ApiError>) {
        let before = self.agent.state().claims_ok.replace(outcome.is_ok());
        if let (Err(error), None | Some(true)) = (outcome, before) {
            tracing::warn!("cannot use Leases, and so cannot take on running images: {error}");
        }
    }

    async fn follow_node_kind(&self) -> Infallible {
        loop {
            let mut kind = None;
            if self.agent.config().watch_running_images {
                let (profile, survey) = survey_settings(&self.agent.tenant_options().node).await;
                let answers =
                    profile.daemon().is_some_and(|daemon| daemon.reported_version.is_some());
                kind = answers.then(|| KindKey::new(&profile, &survey, is_own_address));
            }
            let longest = if kind.is_some() { Duration::MAX } else { KIND_RETRY };
            self.schedule.borrow_mut().set_node_kind(kind);
            self.changed.notify_one();
            heap::trim();
            sleep(self.interval().min(longest)).await;
        }
    }

    async fn work(&self) {
        let mut turns = FuturesUnordered::new();
        while !self.agent.stop.is_cancelled() {
            let (now, interval) = (Instant::now(), self.interval());
            let next = || self.schedule.borrow_mut().start(now, interval);
            turns.extend(std::iter::from_fn(next).map(|turn| Box::pin(self.take(turn))));
            self.agent.state().running_skipped = self.schedule.borrow().skipped();
            let look = self.schedule.borrow().next_look(now, interval);
            tokio::select! {
                Some(()) = turns.next() => heap::trim_after_probes(),
                () = self.changed.notified() => {}
                () = sleep_until(look.into()) => {}
                () = self.agent.stop.cancelled() => {}
            }
        }
        turns.collect::<()>().await;
    }

    async fn take(&self, mut turn: Turn) {
        let (stop, name) = (&self.agent.stop, turn.subject.to_string());
        if let Some(workload) = &turn.workload {
            let outcome = stop.run_until_cancelled(self.claim(&name, &mut turn.claim)).await;
            if outcome == Some(Step::Probe) {
                self.check(&turn.subject, workload).await;
            }
        } else if let Claim::Held { version } = std::mem::take(&mut turn.claim)
            && let Some(leases) = self.leases()
            && let Some(outcome) = stop.run_until_cancelled(leases.release(&name, &version)).await
        {
            self.note(&outcome);
        }
        if !turn.claim.is_held() {
            self.agent.state().running.remove(&name);
        }
        self.schedule.borrow_mut().finish(turn, Instant::now(), self.interval());
    }

    async fn claim(&self, name: &str, claim: &mut Claim) -> Step {
        let Some(leases) = self.leases() else { return Step::Wait };
        let (mut step, interval) = (Step::Ask(claim.begin()), self.interval());
        // Reads may work where writes do not, so only the last outcome is noted.
        let mut last = Ok(());
        while let Step::Ask(request) = step {
            let reply = match request {
                Request::Read => leases.read(name).await.map(|found| match found {
                    Some(Found { is_own, version }) => Reply::Found { is_own, version },
                    None => Reply::Absent,
                }),
                Request::Write(over) => {
                    self.has_claimed.set(true);
                    let written = leases.write(name, over.as_deref(), claim::term(interval)).await;
                    written
                        .map(|it| it.map_or(Reply::Overtaken, |version| Reply::Written { version }))
                }
            };
            let reply = reply.unwrap_or_else(|error| {
                last = Err(error);
                Reply::Failed
            });
            step = claim.advance(reply, Instant::now(), interval);
        }
        self.note(&last);
        step
    }

    /// During a pause the claim is kept, or another node would ask the same registry.
    async fn check(&self, subject: &Subject, workload: &str) {
        let name = subject.to_string();
        if self.is_paused(subject) {
            // A failure stands, but a pass that cannot be checked may be out of date.
            let results = &mut self.agent.state().running;
            if results.get(&name).is_none_or(|last| last.verdict == Verdict::Pass) {
                results.insert(name, RunningResult::paused(&subject.image, workload));
            }
            return;
        }
        let began = tokio::time::Instant::now();
        let Some(result) = self.probe(subject).await else { return };
        self.back_off(subject, &result, began);
        let found = RunningResult::new(&result, workload);
        let now = (found.verdict, found.cause);
        let last = self.agent.state().running.insert(name, found);
        if last.map_or((Verdict::Pass, None), |last| (last.verdict, last.cause)) == now {
            return;
        }
        let line = format!("running image of {workload}: {}", render::line::line(&result));
        if result.verdict == Verdict::Pass {
            tracing::info!("{line}");
        } else {
            tracing::warn!("{line}");
        }
    }

    async fn probe(&self, subject: &Subject) -> Option<ImageResult> {
        let mut secrets = PodSecrets::default();
        if let Some(own) = &subject.secrets {
            let client = self.client.borrow().clone()?;
            let (namespace, secret_names) = (own.namespace.clone(), own.names.clone());
            let pod = PodIdentity { namespace, secret_names, ..PodIdentity::default() };
            secrets = self.agent.stop.run_until_cancelled(secrets::fetch(&client, &pod)).await?;
        }
        // The default policy, `Always`, is what ignores the node's own copy.
        let job = Job {
            secrets: Arc::new(secrets.merged()),
            is_for_container: true,
            namespaces: subject.secrets.iter().map(|own| own.namespace.clone()).collect(),
            ..Job::new(&subject.image, Depth::Manifest)
        };
        Some(self.agent.probe_for_tenant(&job, None, PROBE_LIMIT, PROBE_BYTES).await?.0.result)
    }

    /// A pause of the rounds counts for every login, but a tenant's 429 never pauses the rounds.
    fn is_paused(&self, subject: &Subject) -> bool {
        let Ok(Reference { registry, .. }) = subject.image.parse() else { return false };
        let own = self.backoffs.borrow();
        own.get(&login_scope(subject)).is_some_and(|it| it.is_paused(&registry))
            || self.agent.state().backoffs.is_paused(&registry)
    }

    fn back_off(&self, subject: &Subject, result: &ImageResult, began: tokio::time::Instant) {
        let (mut all, interval) = (self.backoffs.borrow_mut(), self.interval());
        if let Some(pause) = all.entry(login_scope(subject)).or_default().note(result, interval) {
            let (image, pause) = (&result.image, text::duration(pause));
            tracing::warn!("{image} met a rate limit, so its login is left unused for {pause}");
        }
        // Within a term of a pause's end, each of its images has had a turn to renew it.
        if let Some(long_ago) = began.checked_sub(claim::term(interval)) {
            all.values_mut().for_each(|backoffs| backoffs.end_round(long_ago));
        }
        all.retain(|_, backoffs| !backoffs.is_empty());
    }
}

fn login_scope(subject: &Subject) -> Option<String> {
    subject.secrets.as_ref().map(|secrets| secrets.namespace.clone())
}
