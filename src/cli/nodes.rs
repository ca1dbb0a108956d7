//! Running a request on each of some nodes: in its agent's pod, or else in a short-lived one.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use futures_util::{
    StreamExt,
    stream::{self, FuturesUnordered},
};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use k8s_openapi::api::core::v1::Pod;
use tokio_util::sync::CancellationToken;

use super::{
    caller::Caller,
    cluster_args::ReachArgs,
    consent,
    error::{Outcome, UsageError},
    output, signals,
};
use crate::{
    diagnose::unfinished,
    fleet::Run,
    kube::{
        Client, agents,
        exec::{Exchange, ExecError, Link, Reply},
        probe_pod::{NoPod, Plan, Planner, payload::Payload, sweep},
    },
    model::{Quoted, ReceivedReport, SharedRun, request::Request, text},
    render,
};

/// Tenants cannot enter a pod here, and Pod Security usually leaves it alone.
const SYSTEM_NAMESPACE: &str = "kube-system";
/// Each is sent the whole probe over the user's own link.
const PODS_AT_ONCE: usize = 8;

pub type Requests = BTreeMap<String, Request>;
pub type Answers = BTreeMap<String, Result<ReceivedReport, NoPod>>;

pub struct Nodes<'a> {
    client: &'a Client,
    args: &'a ReachArgs,
    planner: Planner<'a>,
    namespaces: Vec<String>,
    /// The user is asked once, however many rounds a command has.
    consent: Cell<Option<bool>>,
    /// Each pod that the user has been told of: its node, its namespace, and whether it pulls.
    announced: RefCell<BTreeSet<(String, String, bool)>>,
    stop: OnceCell<CancellationToken>,
    /// What the nodes that were asked last have left for the caller.
    left: RefCell<SharedRun>,
}

impl<'a> Nodes<'a> {
    /// `own` is the user's namespace, for pods that may not go in the system's.
    pub fn new(client: &'a Client, args: &'a ReachArgs, own: &str) -> Result<Self, UsageError> {
        let read = |path: &std::path::PathBuf| {
            Payload::read(path)
                .map(Rc::new)
                .map_err(|why| UsageError::ProbeBinary(path.clone(), why))
        };
        let given = args.probe_binary.iter().map(read).collect::<Result<_, _>>()?;
        let mut namespaces = match &args.pod_namespace {
            Some(chosen) => vec![chosen.clone()],
            None => vec![SYSTEM_NAMESPACE.into(), own.into()],
        };
        namespaces.dedup();
        let planner = Planner::new(client, namespaces.clone(), given, args.wait);
        Ok(Self {
            client,
            args,
            planner,
            namespaces,
            consent: Cell::default(),
            announced: RefCell::default(),
            stop: OnceCell::new(),
            left: RefCell::default(),
        })
    }

    /// The view from this machine. It sends no login that a node has had refused so far.
    pub fn caller(&self) -> Caller {
        Caller::new(self.left.borrow().clone(), self.stop().clone())
    }

    /// Removes what a killed run has left.
    pub async fn sweep(&self) {
        for namespace in self.namespaces.iter().filter(|_| !self.args.dry_run) {
            sweep(self.client, namespace).await;
        }
    }

    /// So that the probe stops in time to report what it has.
    pub fn seconds(&self) -> u64 {
        let wait = self.args.wait.as_secs();
        (wait - (wait / 4).min(20)).max(1)
    }

    /// `agents` are by node, and `no_sandbox` are the nodes that can start no pod.
    pub async fn ask(
        &self,
        requests: &Requests,
        agents: &BTreeMap<String, Pod>,
        no_sandbox: &BTreeSet<String>,
    ) -> Answers {
        let mut run = new_run(requests);
        let mut answers = self.ask_agents(requests, agents, &mut run).await;
        let is_settled = |node: &String| matches!(answers.get(node), Some(Ok(answer)) if !answer.lacked_provider);
        let open: Vec<_> = requests.keys().filter(|node| !is_settled(node)).collect();
        let stop = self.stop();
        run.forget_tries();
        let (plans, mut later) = self.plan(open, no_sandbox).await;
        if stop.is_cancelled() || !self.is_allowed(&plans).await {
            later.extend(plans.into_iter().map(|plan| (plan.node, Err(NoPod::Declined))));
        } else {
            let plans = plans.into_iter().map(|plan| (plan.node.clone(), plan)).collect();
            let ask = async |plan: Plan, request: Request| {
                let agent = agents.get(&plan.node);
                let flags = agent.and_then(|agent| agents::own_flag(agent, "--socket"));
                plan.run(self.link(), &request, flags.as_slice(), stop).await
            };
            later.extend(self.in_turn(plans, requests, &mut run, PODS_AT_ONCE, ask).await);
        }
        for (node, answer) in later {
            if answer.is_ok() || !matches!(answers.get(&node), Some(Ok(_))) {
                answers.insert(node, answer);
            }
        }
        answers
    }

    /// As [`Self::ask`], but it starts no pod, and so leaves out a node that has no agent.
    pub async fn ask_only_agents(
        &self,
        requests: &Requests,
        agents: &BTreeMap<String, Pod>,
    ) -> Answers {
        self.ask_agents(requests, agents, &mut new_run(requests)).await
    }

    /// Prints the objects for these nodes, and why any other would get none.
    pub async fn dry_run(&self, nodes: Vec<&String>, no_sandbox: &BTreeSet<String>) -> Outcome {
        let (plans, refused) = self.plan(nodes, no_sandbox).await;
        for (node, why) in refused.iter().filter_map(|(node, it)| Some((node, it.as_ref().err()?)))
        {
            output::to_stderr(&text::printable(
                &format!("pullprobe: no pod on {node}: {why}"),
                2000,
            ));
        }
        let items: Vec<_> = plans.iter().flat_map(Plan::preview).collect();
        let list = serde_json::json!({"apiVersion": "v1", "kind": "List", "items": items});
        output::print(0, |out| render::json::render(&list, out))
    }

    async fn ask_agents(
        &self,
        requests: &Requests,
        agents: &BTreeMap<String, Pod>,
        run: &mut Run,
    ) -> Answers {
        let ask = async |(node, agent): (&String, &Pod), request: Request| {
            let command = agents::command(agent);
            let exchange =
                Exchange { command, upload: &[], request: &request, limit: self.args.wait };
            let answer = exchange.run(self.link(), agent, self.stop()).await;
            if let Err(error) = &answer {
                let error = text::printable(&error.to_string(), 300);
                tracing::debug!("the agent on {node} gave no answer: {error}");
            }
            answer.map_err(NoPod::Exec)
        };
        let asked = agents.iter().filter(|(node, _)| requests.contains_key(*node));
        let asked = asked.map(|agent| (agent.0.clone(), agent)).collect();
        self.in_turn(asked, requests, run, usize::MAX, ask).await
    }

    fn link(&self) -> Link<'_> {
        Link { client: self.client, options: &self.args.connect }
    }

    fn stop(&self) -> &CancellationToken {
        self.stop.get_or_init(signals::stop_on_signal)
    }

    async fn plan(
        &self,
        nodes: Vec<&String>,
        no_sandbox: &BTreeSet<String>,
    ) -> (Vec<Plan>, Answers) {
        let plan = async |node: &String| match no_sandbox.get(node) {
            Some(_) => (node.clone(), Err(NoPod::NoSandbox)),
            None => (node.clone(), self.planner.plan(node).await),
        };
        let planned = stream::iter(nodes).map(plan).buffered(PODS_AT_ONCE);
        let (mut plans, mut refused) = (Vec::new(), Answers::new());
        for (node, planned) in planned.collect::<Vec<_>>().await {
            match planned {
                Ok(plan) => plans.push(plan),
                Err(why) => drop(refused.insert(node, Err(why))),
            }
        }
        (plans, refused)
    }

    async fn is_allowed(&self, plans: &[Plan]) -> bool {
        if plans.is_empty() {
            return true;
        }
        if self.consent.get() == Some(false) {
            return false;
        }
        // A second round on the same nodes is no news.
        let new_places = plans.iter().filter(|plan| {
            self.announced.borrow_mut().insert((
                plan.node.clone(),
                plan.namespace.clone(),
                plan.must_pull,
            ))
        });
        if new_places.count() == 0 {
            return true;
        }
        let is_agreed = self.args.yes || self.consent.get().is_some();
        let is_allowed = consent::ask(plans, is_agreed, self.stop()).await;
        self.consent.set(Some(is_allowed));
        is_allowed
    }

    /// Asks each node when the run allows it. `waiting` has the way to each.
    async fn in_turn<T>(
        &self,
        mut waiting: Vec<(String, T)>,
        requests: &Requests,
        run: &mut Run,
        most: usize,
        ask: impl AsyncFn(T, Request) -> Result<Reply, NoPod>,
    ) -> Answers {
        let mut answers = Answers::new();
        if waiting.is_empty() {
            return answers;
        }
        let bar = progress_bar(waiting.len());
        let at_once = most.min(self.args.nodes_at_once.into());
        // Names sort by pool, and the first nodes should have each pool's logins among them.
        fastrand::shuffle(&mut waiting);
        let ask = async |node: String, way, request| (node, ask(way, request).await);
        let mut asked = FuturesUnordered::new();
        loop {
            while asked.len() < at_once
                && let Some(at) = waiting.iter().position(|(node, _)| run.may_start(node))
            {
                let (node, way) = waiting.swap_remove(at);
                let request = Request { shared_run: run.start(&node), ..requests[&node].clone() };
                asked.push(ask(node, way, request));
            }
            let Some((node, reply)) = asked.next().await else { return answers };
            let mut answer = reply.map(|reply| whole(reply, &requests[&node], self.args.wait));
            run.end(&node, answer.as_mut().ok().and_then(|it| it.report.shared_run.take()));
            self.left.replace(run.for_caller());
            answers.insert(node, answer);
            bar.inc(1);
        }
    }
}

/// A result for every job. Those that were not finished are `incomplete`, and say why.
fn whole(Reply { parts, cut_by }: Reply, request: &Request, wait: Duration) -> ReceivedReport {
    let why_missing = || match &cut_by {
        Some(ExecError::Timeout(_)) | None => unfinished::out_of_time(wait),
        Some(error) => unfinished::lost(&Quoted::of(error)),
    };
    let lacked_provider = parts.results.iter().flatten().any(|job| job.lacked_provider);
    let mut report = parts.report;
    for (sent, job) in parts.results.into_iter().zip(&request.jobs) {
        report.results.push(match sent {
            Some(mut sent) if sent.is_late => {
                unfinished::name_the_wait(&mut sent.result, wait);
                sent.result
            }
            Some(sent) => sent.result,
            None => unfinished::result(job, why_missing()),
        });
    }
    ReceivedReport { report, lacked_provider }
}

fn new_run(requests: &Requests) -> Run {
    let key = ring::rand::generate::<[u8; 16]>(&ring::rand::SystemRandom::new());
    let key = key.expect("the system has random numbers").expose();
    Run::new(requests, u128::from_le_bytes(key).to_string())
}

/// The library draws only on a terminal.
fn progress_bar(nodes: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} probing: {pos} of {len} nodes done");
    let bar = ProgressBar::new(nodes as u64).with_style(style.expect("valid"));
    let bar = bar.with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
