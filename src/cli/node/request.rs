//! Answering a client's request, in the agent's pod or in a short-lived one.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, Read},
    path::Path,
    time::Duration,
};

use tokio_util::sync::CancellationToken;

use super::options;
use crate::{
    agent::{ProbeRequest, api::client},
    cli::{
        args::{AGENT_SOCKET, CheckArgs},
        error::{NodeError, Outcome, RequestError},
        output, signals,
    },
    diagnose::event::Probed,
    kube::probe_pod::{SHADOWED, WORK_DIRECTORY},
    model::{
        ReceivedReport, Verdict,
        request::{self, Request},
    },
    node::{host::link_entries, walk::WalkOptions},
    probe::Prober,
    registry::RegistryLimits,
    verdict::pod::ProviderGap,
};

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
    let options = WalkOptions {
        node,
        stop,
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
    let mut found = BTreeMap::new();
    prober.answer(&request, |at, probed| drop(found.insert(at, probed))).await;
    let lacked_provider = found.values().any(lacked_provider);
    let mut report = prober.report(found.into_values().map(|probed| probed.result).collect());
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

fn lacked_provider(Probed { result, verdict, .. }: &Probed) -> bool {
    result.verdict == Verdict::Incomplete && verdict.provider == Some(ProviderGap::NotRun)
}
