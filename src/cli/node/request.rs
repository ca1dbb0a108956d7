//! Answering a client's request, in the agent's pod or in a short-lived one.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, Read},
    path::Path,
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::options;
use crate::{
    agent::{ProbeRequest, api::client},
    cli::{
        args::{AGENT_SOCKET, CheckArgs},
        error::{NodeError, Outcome, RequestError},
        output, signals,
    },
    input,
    kube::probe_pod::{SHADOWED, WORK_DIRECTORY},
    model::{
        Awaited, Depth, FetchedSecret, ImageResult, Job, PodSecrets, ReceivedReport, Verdict,
        request::{self, Request, RequestedJob},
    },
    node::{
        host::link_entries,
        walk::{StuckMount, WalkOptions},
    },
    probe::Prober,
    registry::RegistryLimits,
    verdict::{
        kubelet_error::{self, Search},
        pod::{PodVerdict, ProviderGap},
    },
};

/// The bound on the requests to each host holds whatever this is.
const IMAGES_AT_ONCE: usize = 24;

pub async fn run(args: &CheckArgs) -> Outcome {
    let node = options::read(&args.node)?;
    output::print(0, |out| out.write_all(request::GREETING.as_bytes()))?;
    let request = read().map_err(NodeError::Request)?;
    let stop = signals::stop_on_signal();
    let (on_input, in_time) = (stop.clone(), stop.clone());
    // A client that is killed closes the stream.
    std::thread::spawn(move || {
        let _ = io::stdin().read(&mut [0]);
        on_input.cancel();
    });
    let is_in_agents_pod = !args.link_node_files;
    if request.is_for_agent && is_in_agents_pod {
        return ask_agent(request, &stop).await;
    }
    let limit = Duration::from_secs(request.seconds);
    tokio::spawn(async move {
        tokio::time::sleep(limit).await;
        in_time.cancel();
    });
    let stuck_mount = Arc::<StuckMount>::default();
    let options = WalkOptions {
        node,
        stop,
        stuck_mount: stuck_mount.clone(),
        rehearses: true,
        limits: RegistryLimits::for_run(Some(request.shared_run.clone())).into(),
        ..Default::default()
    };
    let prober = Prober::new(options).await;
    if let Some(root) = args.node.host_root.as_ref().filter(|_| args.link_node_files) {
        for name in SHADOWED {
            link_entries(&root.join(name), &Path::new(WORK_DIRECTORY).join(name));
        }
    }
    let sandbox_image = prober.profile().sandbox_image();
    let job = |asked| job_of(asked, &request.secrets, sandbox_image);
    let jobs: Vec<_> = request.jobs.iter().map(job).collect();
    let samples = stream::iter(&jobs).enumerate().map(async |(at, job)| {
        let (mut result, verdict) = prober.probe_for_pod(job).await;
        // An audit has thousands of images, and shows no steps.
        if job.audit.is_some() {
            (result.trail, result.stages, result.timeline) = Default::default();
        }
        (at, (result, verdict))
    });
    let found: BTreeMap<_, _> = samples.buffer_unordered(IMAGES_AT_ONCE).collect().await;
    let mut found: Vec<_> = found.into_values().collect();
    let before = prober.received();
    for ((found, job), asked) in found.iter_mut().zip(&jobs).zip(&request.jobs) {
        let left = request.search_bytes.saturating_sub(prober.received() - before);
        let search = job.kubelet_error.as_ref().and_then(kubelet_error::search);
        let is_open =
            asked.depth.is_none() && left > 0 && kubelet_error::is_worth_searching(&found.0);
        if let Some(search) = search.filter(|_| is_open) {
            // While a mount is stuck, unpacking might leak another.
            let search = if stuck_mount.is_set() { Search::Download } else { search };
            *found = prober.probe_for_pod(&job.searching(search.depth(), left)).await;
        }
    }
    let lacked_provider = found.iter().any(lacked_provider);
    let mut report = prober.report(found.into_iter().map(|(result, _)| result).collect());
    if request.wants_facts {
        report.facts = Some(prober.facts(&report.results).await);
    }
    print(&ReceivedReport { report, lacked_provider })
}

/// The agent stops its probes when the call is dropped.
async fn ask_agent(request: Request, stop: &CancellationToken) -> Outcome {
    let first = request.jobs.first().cloned().unwrap_or_default();
    let asked = ProbeRequest {
        images: request.jobs.into_iter().map(|job| job.image).collect(),
        depth: first.depth,
        pull_policy: first.pull_policy,
        shared_run: Some(request.shared_run),
    };
    let socket = Path::new(AGENT_SOCKET);
    let answer = stop.run_until_cancelled(client::ask(socket, asked)).await;
    let answer = answer.unwrap_or_else(|| Err(client::Error::Lost("it was stopped".into())));
    let report = answer.map_err(|error| NodeError::AgentRefused(socket.into(), error))?;
    print(&ReceivedReport { report, lacked_provider: false })
}

fn print(answer: &ReceivedReport) -> Outcome {
    let json = serde_json::json!(answer);
    output::print(answer.report.verdict().exit_code(), |out| writeln!(out, "{json}"))
}

/// The parser's message is dropped, because it may quote a secret.
fn read() -> Result<Request, RequestError> {
    let mut line = Vec::new();
    io::stdin().lock().take(request::MAX_BYTES).read_until(b'\n', &mut line)?;
    serde_json::from_slice(&line).map_err(|error| RequestError::Malformed(error.column()))
}

fn job_of(asked: &RequestedJob, secrets: &[FetchedSecret], sandbox_image: &str) -> Job {
    let image = if asked.is_sandbox_image { sandbox_image } else { &asked.image };
    let own = asked.secrets.iter().filter_map(|&at| secrets.get(at)).map(FetchedSecret::parse);
    let job = Job {
        pull_policy: asked.pull_policy,
        secrets: Arc::new(PodSecrets(own.collect()).merged()),
        is_for_container: asked.is_for_container,
        audit: asked.audit.clone(),
        ..Job::new(image, asked.depth.unwrap_or(Depth::Sample))
    };
    let job = input::waiting_job(job, &asked.wait);
    if asked.is_being_pulled { Job { awaited: Awaited::Surely, ..job } } else { job }
}

fn lacked_provider((result, verdict): &(ImageResult, PodVerdict)) -> bool {
    result.verdict == Verdict::Incomplete && verdict.provider == Some(ProviderGap::NotRun)
}
