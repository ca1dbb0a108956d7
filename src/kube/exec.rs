//! Running a probe in a pod through the API server's exec, so that the caller's own RBAC applies.
//!
//! The library drops the exit status when a connection ends early, and a probe that finds a fault
//! exits with 1. So only a whole report counts as an answer.

use std::{io, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{AttachParams, AttachedProcess},
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use super::{
    agents::CONTAINER,
    client::with_timeout,
    error::ApiError,
    received::{self, BadReport},
};
use crate::model::{
    ReceivedReport,
    request::{GREETING, Request},
    text,
};

const MAX_ANSWER: u64 = 16 << 20;
/// For a probe that has been told to stop to clean up.
const STOP_LIMIT: Duration = Duration::from_secs(10);
/// The library's default of 1 KiB would send a program in thousands of messages.
const BUFFER: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ExecError {
    #[error("no answer in {}", text::duration(*.0))]
    Timeout(Duration),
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
    Failed(String),
    #[error("it printed nothing")]
    Empty,
    #[error(transparent)]
    BadReport(#[from] BadReport),
}

async fn start(
    client: &Client,
    pod: &Pod,
    command: Vec<String>,
) -> Result<AttachedProcess, ExecError> {
    let api = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let attach = AttachParams::default().container(CONTAINER).stdin(true);
    let attach = attach.max_stdin_buf_size(BUFFER).max_stdout_buf_size(BUFFER);
    with_timeout(api.exec(&pod.name_any(), command, &attach)).await.map_err(|error| match error {
        ApiError::Forbidden(_) => ExecError::Forbidden(error),
        error => ExecError::Api(error),
    })
}

/// One request to a probe that takes it on standard input.
pub struct Exchange<'a> {
    pub command: Vec<String>,
    /// For the loader, which stores them first.
    pub files: &'a [&'a [u8]],
    pub request: &'a Request,
    pub limit: Duration,
}

impl Exchange<'_> {
    pub async fn run(
        &self,
        client: &Client,
        pod: &Pod,
        stop: &CancellationToken,
    ) -> Result<ReceivedReport, ExecError> {
        let exchange = async {
            let mut process = start(client, pod, self.command.clone()).await?;
            let (stdin, stdout, stderr) = (process.stdin(), process.stdout(), process.stderr());
            let (stdin, stdout) = stdin.zip(stdout).ok_or(ExecError::Empty)?;
            let (stdout, stderr) = tokio::try_join!(self.talk(stdin, stdout, stop), read(stderr))?;
            let now = Timestamp::now();
            let mut answer = answer(process, &stdout, &stderr, self.request.jobs.len()).await?;
            if let Some(facts) = &mut answer.report.facts {
                facts.clock_ahead_seconds = facts.time.map(|it| it.duration_since(now).as_secs());
            }
            Ok(answer)
        };
        let give_up = async {
            stop.cancelled().await;
            tokio::time::sleep(STOP_LIMIT).await;
        };
        tokio::select! {
            answer = exchange => answer,
            () = tokio::time::sleep(self.limit) => Err(ExecError::Timeout(self.limit)),
            () = give_up => Err(ExecError::Stopped),
        }
    }

    /// The request holds secrets, so it goes only to a program that has asked for one.
    async fn talk(
        &self,
        mut stdin: impl AsyncWrite + Unpin,
        mut stdout: impl AsyncRead + Unpin,
        stop: &CancellationToken,
    ) -> Result<Vec<u8>, ExecError> {
        let upload = async {
            for file in self.files {
                stdin.write_all(&(file.len() as u64).to_le_bytes()).await?;
                stdin.write_all(file).await?;
            }
            std::future::pending::<io::Result<Vec<u8>>>().await
        };
        // A write to a process that has ended never returns, so none is waited for by itself.
        let mut greeting = [0; GREETING.len()];
        let is_greeted = tokio::select! {
            read = stdout.read_exact(&mut greeting) => read.is_ok(),
            failed = upload => return Ok(failed?),
            () = stop.cancelled() => return Err(ExecError::Stopped),
        };
        if !is_greeted {
            return Ok(Vec::new());
        }
        if greeting != GREETING.as_bytes() {
            return Err(ExecError::Failed("its pullprobe is of another release".into()));
        }
        let send = async {
            let line = serde_json::to_string(self.request).map_err(io::Error::other)? + "\n";
            stdin.write_all(line.as_bytes()).await?;
            stop.cancelled().await;
            stdin.write_all(b"\n").await?;
            std::future::pending::<io::Result<_>>().await
        };
        tokio::select! {
            answer = read(Some(stdout)) => answer,
            failed = send => Ok(failed?),
        }
    }
}

async fn answer(
    mut process: AttachedProcess,
    stdout: &[u8],
    stderr: &[u8],
    images: usize,
) -> Result<ReceivedReport, ExecError> {
    if !stdout.is_empty() {
        return Ok(received::parse(stdout, images)?);
    }
    if !stderr.is_empty() {
        return Err(ExecError::Failed(String::from_utf8_lossy(stderr).into_owned()));
    }
    let status = match process.take_status() {
        Some(status) => status.await,
        None => None,
    };
    Err(status.and_then(|it| it.message).map_or(ExecError::Empty, ExecError::Failed))
}

async fn read(stream: Option<impl AsyncRead + Unpin>) -> Result<Vec<u8>, ExecError> {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        stream.take(MAX_ANSWER).read_to_end(&mut bytes).await?;
    }
    if bytes.len() as u64 == MAX_ANSWER {
        return Err(ExecError::TooLarge);
    }
    Ok(bytes)
}
