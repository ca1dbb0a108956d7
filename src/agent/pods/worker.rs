//! Watching the node's pods, running the queue's probes, and writing the Events.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    path::Path,
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::{
    hung::Waiters,
    probes::Probes,
    queue::{Overdue, Queue, Task},
    writer::Writer,
};
use crate::{
    agent::{
        context::Agent,
        heap,
        running::RunningImages,
        state::{PodWatch, StuckAt},
    },
    classify,
    diagnose::event::{self, NeededBy, Probed},
    kube::{
        secrets,
        watch::{self, Change},
    },
    model::{Cause, Depth, Job, KubeletError, PodIdentity, PodSecrets, Verdict, Wait, exponential},
    render,
};

const FIRST_WATCH_RETRY: Duration = Duration::from_secs(1);
const LONGEST_WATCH_RETRY: Duration = Duration::from_secs(30);
const QUEUE_POLL: Duration = Duration::from_secs(1);

struct Pods<'a> {
    agent: &'a Agent,
    writer: Writer<'a>,
    probes: Probes<'a>,
    queue: RefCell<Queue>,
    waiters: Waiters,
    running: &'a RunningImages<'a>,
    changed: Notify,
}

/// The one watch of the node's pods also feeds `running`.
pub async fn run<'a>(
    agent: &'a Agent,
    node: &'a str,
    kubeconfig: Option<&Path>,
    running: &'a RunningImages<'a>,
) {
    let pods = Pods {
        agent,
        writer: Writer { agent, node, client: RefCell::default() },
        probes: Probes::new(agent),
        queue: RefCell::default(),
        waiters: Waiters::default(),
        running,
        changed: Notify::new(),
    };
    tokio::select! {
        () = pods.work() => {}
        never = pods.watch(kubeconfig) => match never {},
        never = pods.tell_the_overdue() => match never {},
        never = pods.waiters.watch(&pods.writer, &pods.queue, &pods.changed) => match never {},
    }
}

impl Pods<'_> {
    /// Watches the pods, and starts again whenever the watch ends.
    async fn watch(&self, kubeconfig: Option<&Path>) -> Infallible {
        let mut failures = 0_u32;
        loop {
            let began = Instant::now();
            let (node, reads_running) =
                (self.writer.node, self.agent.config().watch_running_images);
            let ended = tokio::select! {
                ended = watch::run(kubeconfig, node, reads_running, |it| self.apply(it)) => ended,
                () = self.agent.relist_wanted.notified() => Ok(()),
            };
            if let Err(error) = ended
                && self.set_watch(PodWatch::Failing)
            {
                tracing::warn!("cannot watch pods, and will keep trying: {error}");
            }
            let has_worked = began.elapsed() > watch::LIST_TIMEOUT;
            failures = if has_worked { 0 } else { failures.saturating_add(1) };
            let wait = exponential(FIRST_WATCH_RETRY, LONGEST_WATCH_RETRY, failures);
            sleep(wait.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    /// Tells whether the state changed, so that only changes are logged.
    fn set_watch(&self, state: PodWatch) -> bool {
        std::mem::replace(&mut self.agent.state().pod_watch, state) != state
    }

    fn apply(&self, change: Change) {
        match change {
            Change::Connected(client) => {
                self.running.connect(client.clone());
                *self.writer.client.borrow_mut() = Some(client);
            }
            Change::Pod(pod, pulls, running) => {
                self.running.update(&pod, running);
                let pod = Arc::new(pod);
                self.queue.borrow_mut().update(&pod, &pulls);
                self.waiters.update(&pod, &pulls);
                self.changed.notify_one();
            }
            Change::Listed(uids) => {
                self.queue.borrow_mut().keep_only(&uids);
                self.waiters.keep_only(&uids);
                self.running.keep_only(&uids);
                self.changed.notify_one();
                if self.set_watch(PodWatch::Working) {
                    tracing::info!("watching the pods of {}", self.writer.node);
                }
                heap::trim();
            }
        }
    }

    async fn work(&self) {
        let mut running = FuturesUnordered::new();
        while !self.agent.stop.is_cancelled() {
            let next = || self.queue.borrow_mut().start();
            running.extend(std::iter::from_fn(next).map(|task| Box::pin(self.handle(task))));
            self.count_stuck_pods();
            let is_idle = self.queue.borrow().is_empty();
            tokio::select! {
                Some(()) = running.next() => heap::trim_after_probes(),
                () = self.changed.notified() => {}
                () = sleep(QUEUE_POLL), if !is_idle => {}
                () = self.agent.stop.cancelled() => {}
            }
        }
        running.collect::<()>().await;
    }

    /// A pod counts once. A hung pull comes first, as newer than any error, and then the earliest
    /// stage that is known.
    fn count_stuck_pods(&self) {
        let (queue, mut pods) = (self.queue.borrow(), HashMap::new());
        for (uid, at) in queue.stuck_pods() {
            let first: &mut StuckAt = pods.entry(uid.to_owned()).or_insert(at);
            if (at.cause.is_none(), at) < (first.cause.is_none(), *first) {
                *first = at;
            }
        }
        pods.extend(self.waiters.hung_pods());
        let mut counts = BTreeMap::new();
        for at in pods.into_values() {
            *counts.entry(at).or_default() += 1;
        }
        self.agent.state().stuck_pods = counts;
    }

    async fn handle(&self, mut task: Task) {
        let probed = self.diagnose(&mut task).await;
        self.queue.borrow_mut().finish(task, probed.as_ref().map(|probed| &probed.result));
    }

    /// Probes the image and writes the Events. None if the probes gave no answer this time.
    async fn diagnose(&self, task: &mut Task) -> Option<Probed> {
        let (client, stop, key) = (self.writer.client()?, &self.agent.stop, &task.key);
        let secrets = if key.is_sandbox {
            PodSecrets::default()
        } else {
            stop.run_until_cancelled(secrets::fetch(&client, &task.pod)).await?
        };
        let kubelet_error = match &task.wait {
            Wait::Failed(text) => Some(classify::kubelet_error(text.as_ref())),
            Wait::Creating | Wait::Other | Wait::CannotStart(_) => None,
        };
        // A pod that only waits costs no pull quota.
        let start_failure = task.wait.start_failure().cloned().map(Box::new);
        let is_stuck = kubelet_error.is_some() || start_failure.is_some() || key.is_sandbox;
        let job = Job {
            pull_policy: task.wait.pull_policy(key.policy),
            secrets: Arc::new(secrets.merged()),
            is_for_container: !key.is_sandbox,
            namespaces: vec![key.namespace.clone()],
            kubelet_error,
            start_failure,
            ..Job::new(&key.image, if is_stuck { Depth::Sample } else { Depth::Manifest })
        };
        let probed = self.probes.run(&key.namespace, &job, &mut task.searched).await?;
        self.queue.borrow_mut().set_stuck_at(key, stuck_at(&probed));
        stop.run_until_cancelled(self.write_events(task, &probed, &secrets)).await;
        Some(probed)
    }

    async fn write_events(&self, Task { key, .. }: &Task, probed: &Probed, secrets: &PodSecrets) {
        let diagnosis = |pod: &PodIdentity| {
            let by = if key.is_sandbox { NeededBy::Sandbox } else { NeededBy::Pod(pod, secrets) };
            event::diagnosis(probed, by)
        };
        let unreported = self.queue.borrow().unreported(key, diagnosis);
        let detail = log_line(probed);
        for (pod, diagnosis, changes) in unreported {
            // The rest would fail too, and the next probe tries again.
            if !self.writer.write(&pod, &diagnosis, changes, &detail).await {
                return;
            }
            self.queue.borrow_mut().mark_reported(key, &pod, &diagnosis, changes);
        }
    }

    /// Gives kubelet's own cause to each pod whose probe is slow, or has not had its turn.
    async fn tell_the_overdue(&self) -> Infallible {
        loop {
            let next = self.queue.borrow_mut().next_overdue();
            let Some(Overdue { key, pod, error }) = next else {
                sleep(QUEUE_POLL).await;
                continue;
            };
            let error = classify::kubelet_error(Some(&error));
            self.queue.borrow_mut().presume_stuck_at(&key, by_kubelet(&error));
            if let Some(said) = event::pending(&key.image, &error) {
                self.writer.write(&pod, &said, 0, &said.0).await;
            }
            heap::trim_after_probes();
        }
    }
}

fn by_kubelet(error: &KubeletError) -> StuckAt {
    StuckAt { stage: error.stage(), cause: error.cause() }
}

/// As in the Event: the probe's failure, or else kubelet's.
fn stuck_at(Probed { result, verdict, .. }: &Probed) -> Option<StuckAt> {
    let failure = result.failure.as_ref().filter(|_| result.verdict == Verdict::Fail);
    let found = failure.map(|it| StuckAt { stage: Some(it.stage), cause: Some(it.cause) });
    found.or_else(|| verdict.kubelet_error.as_ref().map(by_kubelet))
}

/// With why a provider gave no login, which the Event sends an operator here for.
fn log_line(Probed { result, verdict, .. }: &Probed) -> String {
    let unusable = result.warnings.iter().filter(|it| it.cause == Cause::CredentialsUnusable);
    let reasons = unusable.filter(|_| verdict.provider.is_some()).map(|it| it.summary.clone());
    [render::line::line(result)].into_iter().chain(reasons).collect::<Vec<_>>().join(" ")
}
