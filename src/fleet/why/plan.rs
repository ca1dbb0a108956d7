//! The probes that tell about every stuck pod: a few nodes for each distinct error.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    classify,
    fleet::problem::group_by,
    model::{
        Depth, FetchedSecret, ImageResult, KubeletError, Mistake, PodImage, Quoted, Report,
        StandInSecrets, TroubledPod, Wait,
        request::{Request, RequestedJob},
    },
};

const NO_NODE: &str = "it has no pod, and no node could be asked in its place";

pub struct Sampling {
    pub nodes_per_error: usize,
    pub depth: Option<Depth>,
}

/// One image that one pod waits for.
pub(super) struct StuckPull {
    /// The index of the pod.
    pub pod: usize,
    /// Empty for a workload that has no pod, if no node can be asked.
    pub node: String,
    pub image: PodImage,
    pub error: Option<KubeletError>,
    pub wait: Wait,
    is_being_pulled: bool,
    namespace: String,
}

/// Pulls of one image, with the same logins and the same error.
pub(super) struct Case {
    pub pulls: Vec<StuckPull>,
    /// The nodes that are asked, each with the index of the job in its request.
    pub probes: BTreeMap<String, usize>,
    /// What the registry told the machine that runs the command, where a node went unseen.
    pub from_caller: Option<ImageResult>,
}

/// By node: its report, or why it gave none.
pub type Answers = BTreeMap<String, Result<Report, Quoted>>;

/// Where the result for a pull comes from.
pub(super) enum Source<'a> {
    OwnNode(&'a ImageResult),
    /// A node on which kubelet has the same error.
    OtherNode(&'a str, &'a ImageResult),
    /// No node, for this reason.
    Unseen(Quoted),
}

impl Case {
    pub fn source<'a>(&'a self, pull: &StuckPull, answers: &'a Answers) -> Source<'a> {
        let probed = |node: &String| {
            let report = answers.get(node)?.as_ref().ok()?;
            report.results.get(*self.probes.get(node)?)
        };
        // Only an error that is understood shows that two nodes fare alike.
        let is_known = pull.error.as_ref().is_some_and(|error| error.stage().is_some());
        // A wrong build is the same everywhere, and a damaged copy is one node's.
        let is_wrong_build = |result: &ImageResult| {
            let mistake = result.failure.as_ref().and_then(|failure| failure.mistake.as_deref());
            pull.wait.start_failure().is_some() && mistake.is_some_and(Mistake::is_about_start)
        };
        let others = self.probes.keys().filter_map(|node| Some((node, probed(node)?)));
        let alike = others.filter(|(_, result)| is_known || is_wrong_build(result));
        let alike = alike.max_by_key(|(_, result)| result.verdict);
        let asked = answers.get(&pull.node).filter(|_| self.probes.contains_key(&pull.node));
        match (probed(&pull.node), asked, alike) {
            (Some(own), ..) => Source::OwnNode(own),
            (None, _, None) if pull.node.is_empty() => Source::Unseen(Quoted::of(NO_NODE)),
            (None, None, Some((node, result))) => Source::OtherNode(node, result),
            (None, asked, _) => {
                let others = self.probes.keys().filter_map(|node| answers.get(node));
                let why = asked.into_iter().chain(others).find_map(|answer| answer.as_ref().err());
                let unasked = || Quoted::of("it was not among the nodes probed");
                Source::Unseen(why.cloned().unwrap_or_else(unasked))
            }
        }
    }

    /// The first pull for which no node has answered.
    fn unseen(&self, answers: &Answers) -> Option<&StuckPull> {
        let mut pulls = self.pulls.iter().filter(|pull| pull.wait.start_failure().is_none());
        pulls.find(|pull| matches!(self.source(pull, answers), Source::Unseen(_)))
    }
}

pub struct Plan {
    pub(super) pods: Vec<(TroubledPod, Vec<FetchedSecret>)>,
    pub(super) cases: Vec<Case>,
    /// By node.
    pub requests: BTreeMap<String, Request>,
    /// The user asked for the view from where the command runs.
    pub is_callers_view: bool,
}

impl Plan {
    /// `pods` has each pod's secrets. Nodes in `preferred` are chosen first, as they cost least.
    pub fn new(
        pods: Vec<(TroubledPod, Vec<FetchedSecret>)>,
        sampling: &Sampling,
        preferred: &BTreeSet<String>,
    ) -> Self {
        let pulls = pods.iter().enumerate().flat_map(|(at, (pod, _))| stuck_pulls(at, pod));
        let likeness = |pull: &StuckPull| {
            let identity = &pods[pull.pod].0.identity;
            let has_secrets = pull.image.uses_pull_secrets() && !identity.secret_names.is_empty();
            let classified = pull.error.as_ref().map(|error| error.classified.clone());
            (
                (pull.image.image.clone(), pull.image.pull_policy, pull.image.uses_pull_secrets()),
                has_secrets.then_some((&identity.namespace, &identity.secret_names)),
                classified.map(|it| it.map(|it| (it.stage, it.cause, it.host))),
                pull.wait.start_failure().map(|failure| failure.launch.clone()),
            )
        };
        let (mut cases, mut requests) = (Vec::new(), BTreeMap::<String, Request>::new());
        for pulls in group_by(pulls, likeness) {
            let mut by_node: Vec<_> = group_by(&pulls, |pull| pull.node.clone());
            by_node.retain(|pulls| !pulls[0].node.is_empty());
            let cost = |node| (!preferred.contains(node), !requests.contains_key(node));
            by_node.sort_by_key(|pulls| (cost(&pulls[0].node), &pulls[0].node));
            let mut probes = BTreeMap::new();
            for pull in by_node.into_iter().take(sampling.nodes_per_error).map(|pulls| pulls[0]) {
                let request = requests.entry(pull.node.clone()).or_default();
                probes.insert(pull.node.clone(), request.jobs.len());
                add_job(request, pull, &pods[pull.pod].1, sampling.depth);
            }
            cases.push(Case { pulls, probes, from_caller: None });
        }
        Self { pods, cases, requests, is_callers_view: false }
    }

    /// What is left to ask from where the command runs, once the nodes have given `answers`.
    pub fn request_for_caller(&self, answers: &Answers, depth: Option<Depth>) -> Request {
        let mut request = Request::default();
        for pull in self.cases.iter().filter_map(|case| case.unseen(answers)) {
            add_job(&mut request, pull, &self.pods[pull.pod].1, depth);
        }
        request
    }

    /// `report` answers [`Self::request_for_caller`].
    pub fn add_callers_report(&mut self, answers: &Answers, report: Report) {
        let unseen = self.cases.iter_mut().filter(|case| case.unseen(answers).is_some());
        for (case, result) in unseen.zip(report.results) {
            case.from_caller = Some(result);
        }
    }

    /// The nodes that cannot get the sandbox image, and so can start no pod.
    pub fn nodes_without_sandbox(&self) -> BTreeSet<String> {
        let pulls = self.cases.iter().flat_map(|case| &case.pulls);
        pulls.filter(|pull| !pull.image.uses_pull_secrets()).map(|pull| pull.node.clone()).collect()
    }
}

fn stuck_pulls(at: usize, pod: &TroubledPod) -> impl Iterator<Item = StuckPull> {
    pod.pulls.iter().filter_map(move |pull| {
        let is_it = |it: &&PodImage| it.image == pull.image && it.pull_policy == pull.policy;
        Some(StuckPull {
            pod: at,
            node: node_to_ask(pod)?,
            image: pod.images.iter().find(is_it)?.clone(),
            error: match &pull.wait {
                Wait::Failed(text) => Some(classify::kubelet_error(text.as_ref())),
                Wait::Creating | Wait::Other | Wait::CannotStart(_) => None,
            },
            wait: pull.wait.clone(),
            is_being_pulled: pod.being_pulled.contains(&pull.image),
            namespace: pod.identity.namespace.clone(),
        })
    })
}

fn node_to_ask(pod: &TroubledPod) -> Option<String> {
    let node = pod.node.clone().filter(|_| pod.stand_in_secrets() != StandInSecrets::Borrowed);
    node.or_else(|| pod.stand_in.is_some().then(String::new))
}

fn add_job(
    request: &mut Request,
    pull: &StuckPull,
    secrets: &[FetchedSecret],
    depth: Option<Depth>,
) {
    let is_for_container = pull.image.uses_pull_secrets();
    let secrets = secrets.iter().filter(|_| is_for_container);
    let job = RequestedJob {
        image: pull.image.image.clone(),
        depth,
        pull_policy: pull.wait.pull_policy(pull.image.pull_policy),
        is_for_container,
        namespaces: vec![pull.namespace.clone()],
        secrets: secrets.map(|secret| request.add_secret(secret)).collect(),
        wait: pull.wait.clone(),
        is_being_pulled: pull.is_being_pulled,
        ..RequestedJob::default()
    };
    request.jobs.push(job);
}
