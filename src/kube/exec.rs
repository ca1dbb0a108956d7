//! Running a probe in a pod through the API server's exec, so that the caller's own RBAC applies.
//!
//! The library drops the exit status when a connection ends early, and a probe that finds a fault
//! exits with 1. So only what the probe reports counts as an answer.

use std::{io, pin::pin, process::Stdio, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, FusedFuture},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt, api::AttachParams};
use tokio::{
    io::{
        AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt,
        BufReader,
    },
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    agents::CONTAINER,
    client::{ConnectOptions, with_timeout},
    error::{ApiError, quote},
    received::{BadReport, Parts},
};
use crate::model::{
    Quoted,
    request::{GREETING, Request},
    text,
};

const MAX_ANSWER: u64 = 16 << 20;
const MAX_ERROR: u64 = 64 << 10;
/// For a probe that has been told to stop to clean up.
const STOP_LIMIT: Duration = Duration::from_secs(10);
/// The loader and the probe each print a line every few seconds. On a narrow link the library
/// reads none of them while it waits to write.
const SILENCE: Duration = Duration::from_mins(2);
/// The library's default of 1 KiB would send a program in thousands of messages.
const BUFFER: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ExecError {
    #[error("no answer in {}; a longer --wait may get one", text::duration(*.0))]
    Timeout(Duration),
    #[error("the connection to its pod was silent for {}", text::duration(SILENCE))]
    Silent,
    #[error("the probe or the connection to it ended before it had finished")]
    Cut,
    #[error("it was interrupted")]
    Stopped,
    #[error("exec failed: {0} (it takes get and create on pods/exec)")]
    Forbidden(ApiError),
    #[error("exec failed: {0}")]
    Api(ApiError),
    #[error(transparent)]
    Stream(#[from] io::Error),
    #[error("its answer is over the limit of {}", text::bytes(MAX_ANSWER))]
    TooLarge,
    /// It printed no report, and this is its standard error or its exit status.
    #[error("{0}")]
    Failed(Quoted),
    #[error("its pullprobe is of another release")]
    OtherRelease,
    #[error(transparent)]
    BadReport(#[from] BadReport),
}

impl ExecError {
    /// Whether the probe may still be running.
    pub fn leaves_probe(&self) -> bool {
        matches!(
            self,
            Self::Timeout(_) | Self::Silent | Self::Cut | Self::Stopped | Self::Stream(_)
        )
    }
}

/// What a node has reported.
pub struct Reply {
    pub parts: Parts,
    /// Why the rest is missing, if any is.
    pub cut_by: Option<ExecError>,
}

/// The ways to the API server.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub client: &'a Client,
    /// For kubectl, where WebSocket does not get through.
    pub options: &'a ConnectOptions,
}

/// A command that runs in a pod.
struct Process {
    stdin: Box<dyn AsyncWrite + Unpin>,
    stdout: Box<dyn AsyncRead + Unpin>,
    stderr: Box<dyn AsyncRead + Unpin>,
    /// Gives what the API server says of its end. Dropping it closes the connection.
    end: BoxFuture<'static, Option<String>>,
}

impl Process {
    async fn start(link: Link<'_>, pod: &Pod, command: &[String]) -> Result<Self, ExecError> {
        let api = Api::<Pod>::namespaced(link.client.clone(), &pod.namespace().unwrap_or_default());
        let attach = AttachParams::default().container(CONTAINER).stdin(true);
        let attach = attach.max_stdin_buf_size(BUFFER).max_stdout_buf_size(BUFFER);
        let name = pod.name_any();
        let started = with_timeout(api.exec(&name, command, &attach).map(Ok)).await;
        let mut process = match started.map_err(ExecError::Api)? {
            Ok(process) => process,
            Err(refusal @ (kube::Error::Api(_) | kube::Error::UpgradeConnection(_))) => {
                let error = match refusal.into() {
                    error @ ApiError::Forbidden(_) => ExecError::Forbidden(error),
                    error => ExecError::Api(error),
                };
                return Self::through_kubectl(link.options, pod, command).ok_or(error);
            }
            Err(error) => return Err(ExecError::Api(error.into())),
        };
        Ok(Self {
            stdin: Box::new(process.stdin().ok_or(ExecError::Cut)?),
            stdout: Box::new(process.stdout().ok_or(ExecError::Cut)?),
            stderr: Box::new(process.stderr().ok_or(ExecError::Cut)?),
            end: async move { process.take_status()?.await?.message }.boxed(),
        })
    }

    /// Where WebSocket is refused, kubectl falls back to SPDY, which no Rust library speaks.
    fn through_kubectl(options: &ConnectOptions, pod: &Pod, command: &[String]) -> Option<Self> {
        let mut kubectl = options.kubectl();
        kubectl.args(["exec", "--stdin", "--container", CONTAINER, "--namespace"]);
        kubectl
            .arg(pod.namespace()?)
            .arg(format!("pod/{}", pod.name_any()))
            .arg("--")
            .args(command);
        kubectl.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Ctrl-C must not reach it, since the probe has yet to report and clean up.
        let mut child = kubectl.process_group(0).spawn().ok()?;
        Some(Self {
            stdin: Box::new(child.stdin.take()?),
            stdout: Box::new(child.stdout.take()?),
            stderr: Box::new(child.stderr.take()?),
            end: async move { child.wait().await.ok().and(None) }.boxed(),
        })
    }
}

/// One request to a probe that takes it on standard input.
pub struct Exchange<'a> {
    pub command: Vec<String>,
    /// For the loader, which stores it first.
    pub upload: &'a [u8],
    pub request: &'a Request,
    /// From when the probe has started, so that a slow upload takes none of it.
    pub limit: Duration,
}

impl Exchange<'_> {
    pub async fn run(
        &self,
        link: Link<'_>,
        pod: &Pod,
        stop: &CancellationToken,
    ) -> Result<Reply, ExecError> {
        let started = stop.run_until_cancelled(Process::start(link, pod, &self.command)).await;
        let Process { stdin, stdout, mut stderr, end } = started.ok_or(ExecError::Stopped)??;
        let mut parts = Parts::new(self.request.jobs.len());
        let mut said = Vec::new();
        let outcome = {
            // Unread, it would hold up standard output.
            let mut drain = pin!(
                async {
                    let _ = (&mut stderr).take(MAX_ERROR).read_to_end(&mut said).await;
                    let _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
                }
                .fuse()
            );
            let mut talk = pin!(self.talk(stdin, stdout, &mut parts, stop));
            let outcome = tokio::select! {
                outcome = &mut talk => outcome,
                () = &mut drain => talk.await,
            };
            if matches!(outcome, Err(ExecError::Cut)) && !drain.is_terminated() {
                let _ = timeout(STOP_LIMIT, drain).await;
            }
            outcome
        };
        match outcome {
            Ok(()) => Ok(Reply { parts, cut_by: None }),
            Err(error @ ExecError::BadReport(_)) => Err(error),
            Err(error) if parts.has_results() => Ok(Reply { parts, cut_by: Some(error) }),
            Err(ExecError::Cut) if !said.is_empty() => {
                Err(ExecError::Failed(quote(&String::from_utf8_lossy(&said))))
            }
            Err(ExecError::Cut) => {
                let status = timeout(STOP_LIMIT, end).await.ok().flatten();
                Err(status.map_or(ExecError::Cut, |said| ExecError::Failed(quote(&said))))
            }
            Err(error) => Err(error),
        }
    }

    /// The request holds secrets, so it goes only to a program that has asked for one.
    async fn talk(
        &self,
        mut stdin: impl AsyncWrite + Unpin,
        stdout: impl AsyncRead + Unpin,
        parts: &mut Parts,
        stop: &CancellationToken,
    ) -> Result<(), ExecError> {
        let mut stdout = BufReader::new(stdout.take(MAX_ANSWER));
        // A write to a process that has ended fails or never returns, and its output says why.
        let upload = stdin.write_all(self.upload).then(|_| std::future::pending());
        let greeting = tokio::select! {
            line = next_line(&mut stdout) => line?,
            never = upload => never,
            () = stop.cancelled() => return Err(ExecError::Stopped),
        };
        if greeting != GREETING.as_bytes() {
            return Err(ExecError::OtherRelease);
        }
        let request = serde_json::to_string(self.request).map_err(io::Error::other)? + "\n";
        let send = async {
            let _ = stdin.write_all(request.as_bytes()).await;
            stop.cancelled().await;
            let _ = stdin.write_all(b"\n").await;
            std::future::pending().await
        };
        let receive = async {
            while !parts.is_whole() {
                parts.add(&next_line(&mut stdout).await?, Timestamp::now())?;
            }
            Ok(())
        };
        let outcome = tokio::select! {
            outcome = receive => outcome,
            never = send => never,
            () = sleep(self.limit) => Err(ExecError::Timeout(self.limit)),
            () = stop.cancelled().then(|()| sleep(STOP_LIMIT)) => Err(ExecError::Stopped),
        };
        if stdout.get_ref().limit() == 0 { Err(ExecError::TooLarge) } else { outcome }
    }
}

/// Skips the empty lines that keep the stream alive.
async fn next_line(stdout: &mut (impl AsyncBufRead + Unpin)) -> Result<Vec<u8>, ExecError> {
    let mut line = Vec::new();
    loop {
        let before = line.len();
        match timeout(SILENCE, stdout.read_until(b'\n', &mut line)).await {
            Err(_) if line.len() == before => return Err(ExecError::Silent),
            // A long line is still on its way.
            Err(_) => {}
            Ok(Err(error)) => return Err(error.into()),
            Ok(Ok(_)) if line == b"\n" => line.clear(),
            Ok(Ok(_)) if line.ends_with(b"\n") => return Ok(line),
            Ok(Ok(_)) => return Err(ExecError::Cut),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{request::RequestedJob, samples};

    #[tokio::test(start_paused = true)]
    async fn a_slow_upload_takes_none_of_the_limit_and_the_limit_keeps_what_has_come() {
        let request = Request { jobs: vec![RequestedJob::default(); 2], ..Request::default() };
        let limit = Duration::from_secs(30);
        let exchange = Exchange { command: Vec::new(), upload: b"", request: &request, limit };
        let (mut probe, stdout) = tokio::io::duplex(1 << 20);
        tokio::spawn(async move {
            for _ in 0..10 {
                sleep(Duration::from_mins(1)).await;
                probe.write_all(b"\n").await.unwrap();
            }
            let first = format!("{GREETING}\n{}\n", json!(samples::report()));
            probe.write_all(first.as_bytes()).await.unwrap();
            sleep(Duration::from_hours(1)).await;
        });
        let mut parts = Parts::new(2);
        let stop = CancellationToken::new();
        let outcome = exchange.talk(tokio::io::sink(), stdout, &mut parts, &stop).await;
        assert!(outcome.unwrap_err().to_string().contains("--wait"));
        assert!(parts.results[0].is_some() && parts.results[1].is_none());
    }
}
