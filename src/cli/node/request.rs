//! Answering a client's request, in the agent's pod or in a short-lived one.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, Read, Write},
    path::Path,
    thread,
    time::Duration,
};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::options;
use crate::{
    agent::{ProbeRequest, api::client},
    cli::{
        args::AnswerArgs,
        error::{NodeError, Outcome, RequestError},
        log, signals,
    },
    diagnose::event::Probed,
    kube::probe_pod::{SHADOWED, WORK_DIRECTORY},
    model::{
        Report, Verdict,
        request::{self, Place, ReportPart, Request},
    },
    node::{host::link_entries, walk::WalkOptions},
    probe::Prober,
    registry::RegistryLimits,
    verdict::pod::ProviderGap,
};

/// A load balancer closes a connection that is idle. kubectl pings every 5 s.
const KEEP_ALIVE: Duration = Duration::from_secs(3);

pub async fn run(args: AnswerArgs) -> Outcome {
    log::for_command(0);
    let node = options::read(&args.node)?;
    send(request::GREETING);
    thread::spawn(|| {
        loop {
            thread::sleep(KEEP_ALIVE);
            send("\n");
        }
    });
    let request = read().map_err(NodeError::Request)?;
    let stop = signals::stop_on_signal();
    let on_input = stop.clone();
    // A client that is killed closes the stream.
    thread::spawn(move || {
        let _ = io::stdin().read(&mut [0]);
        on_input.cancel();
    });
    let began = Instant::now();
    let limit = Duration::from_secs(request.seconds);
    let part = |report| ReportPart { is_late: began.elapsed() >= limit, ..ReportPart::of(report) };
    if request.is_for_agent && args.place == Place::Agent {
        let report = ask_agent(&args.api.api_socket, request, &stop).await?;
        send_part(&ReportPart { is_last: true, ..part(report) });
        return Ok(0);
    }
    let in_time = stop.clone();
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
    if let (Some(root), Place::ShortLived) = (&args.node.host_root, args.place) {
        for name in SHADOWED {
            link_entries(&root.join(name), &Path::new(WORK_DIRECTORY).join(name));
        }
    }
    let mut kept = BTreeMap::new();
    let found = |first_job, probed: Probed| {
        let lacked_provider = lacked_provider(&probed);
        if request.wants_facts {
            kept.insert(first_job, probed.result.clone());
        }
        let report = prober.report(vec![probed.result]);
        send_part(&ReportPart { first_job, lacked_provider, ..part(report) });
    };
    prober.answer(&request, found).await;
    let mut report = prober.report(Vec::new());
    if request.wants_facts {
        report.facts = Some(prober.facts(&kept.into_values().collect::<Vec<_>>()).await);
    }
    // The client removes the pod as soon as it has the last part.
    drop(prober);
    send_part(&ReportPart { is_last: true, ..part(report) });
    Ok(0)
}

/// The agent stops its probes when the call is dropped.
async fn ask_agent(
    socket: &Path,
    request: Request,
    stop: &CancellationToken,
) -> Result<Report, NodeError> {
    let first = request.jobs.first().cloned().unwrap_or_default();
    let asked = ProbeRequest {
        images: request.jobs.into_iter().map(|job| job.image).collect(),
        depth: first.depth,
        pull_policy: first.pull_policy,
        shared_run: Some(request.shared_run),
        limit_seconds: Some(request.seconds),
    };
    let answer = stop.run_until_cancelled(client::ask(socket, asked)).await;
    let answer = answer.unwrap_or_else(|| Err(client::Error::Lost("it was stopped".into())));
    answer.map_err(|error| NodeError::AgentRefused(socket.into(), error))
}

fn send_part(part: &ReportPart) {
    send(&format!("{}\n", serde_json::json!(part)));
}

/// A client that has gone has also closed standard input, which stops the probe.
fn send(line: &str) {
    let _ = io::stdout().lock().write_all(line.as_bytes());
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
