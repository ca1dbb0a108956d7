//! The agent's end of the socket.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::{
    net::{UnixListener, UnixStream},
    sync::{mpsc, oneshot},
};
use tonic::{Request, Response, Status, transport::Server};

use super::{
    proto::{
        AskRequest, AskResponse, StatusRequest, StatusResponse,
        agent_service_server::{AgentService, AgentServiceServer},
    },
    wire::Wire,
};
use crate::agent::{
    asks::{Ask, ProbeRequest},
    context::Agent,
    http::ACCEPT_PAUSE,
};

const MAX_IMAGES: usize = 1000;

/// Removes the socket's file when it is dropped.
pub struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Replaces a socket that nobody listens on, and nothing else.
pub async fn bind(path: &Path) -> io::Result<(UnixListener, SocketFile)> {
    if let Some(directory) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    }
    if let Ok(found) = path.symlink_metadata() {
        if !found.file_type().is_socket() {
            return Err(io::Error::other("it exists, and is not a socket"));
        }
        match UnixStream::connect(path).await {
            Ok(_) => return Err(io::Error::other("another agent is listening on it")),
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                fs::remove_file(path)?;
            }
            Err(error) => return Err(error),
        }
    }
    let (listener, file) = (UnixListener::bind(path)?, SocketFile(path.into()));
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok((listener, file))
}

/// Returns once the agent is stopping and every answer is out.
pub async fn serve(listener: UnixListener, agent: Arc<Agent>, asks: mpsc::Sender<Ask>) {
    let callers = futures_util::stream::unfold(listener, |listener| async {
        Some((Ok::<_, io::Error>(next_caller(&listener).await), listener))
    });
    let stop = agent.stop.clone().cancelled_owned();
    let served = Server::builder()
        // So that a caller that has gone silent is noticed, and its probes stop.
        .http2_keepalive_interval(Some(Duration::from_mins(1)))
        .serve_with_incoming_shutdown(AgentServiceServer::new(Api { agent, asks }), callers, stop);
    if let Err(error) = served.await {
        tracing::error!("the API has stopped: {error}");
    }
}

/// The caller's uid is checked too, because the file's mode is set late and may be loosened.
async fn next_caller(listener: &UnixListener) -> UnixStream {
    let trusted = [0, rustix::process::geteuid().as_raw()];
    loop {
        match listener.accept().await {
            Ok((stream, _)) if stream.peer_cred().is_ok_and(|it| trusted.contains(&it.uid())) => {
                return stream;
            }
            Ok(_) => {}
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

struct Api {
    agent: Arc<Agent>,
    asks: mpsc::Sender<Ask>,
}

#[tonic::async_trait]
impl AgentService for Api {
    async fn status(&self, _: Request<StatusRequest>) -> Result<Response<StatusResponse>, Status> {
        let status = self.agent.state().status();
        Ok(Response::new(status.encode()))
    }

    async fn ask(&self, request: Request<AskRequest>) -> Result<Response<AskResponse>, Status> {
        let request = ProbeRequest::decode(request.into_inner())
            .map_err(|error| Status::invalid_argument(error.to_string()))?;
        if !(1..=MAX_IMAGES).contains(&request.images.len()) {
            return Err(Status::invalid_argument(format!("give from 1 to {MAX_IMAGES} images")));
        }
        // A caller that hangs up drops this future. The probes run elsewhere, and are told to stop.
        let (stop, (answer, answered)) = (self.agent.stop.child_token(), oneshot::channel());
        let _stop_if_dropped = stop.clone().drop_guard();
        let stopping = || Status::unavailable("the agent is stopping");
        let limit = request.limit_seconds.map_or(Duration::MAX, Duration::from_secs);
        let in_time = stop.clone();
        self.asks.send(Ask { request, stop, answer }).await.map_err(|_| stopping())?;
        let mut answered = std::pin::pin!(answered);
        let report = if let Ok(report) = tokio::time::timeout(limit, &mut answered).await {
            report.map_err(|_| stopping())?
        } else {
            in_time.cancel();
            answered.await.map_err(|_| Status::deadline_exceeded("no probe began in time"))?
        };
        Ok(Response::new(AskResponse { report: Some(report.encode()) }))
    }
}
