//! The two questions that the probe asks a runtime's socket in plain HTTP.

use std::path::Path;

use bytes::Bytes;
use http::{Request, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use tokio::{net::UnixStream, time::timeout};

use super::{HUNG_AFTER, socket_fault};
use crate::model::{
    Quoted,
    observation::{CallFailure, DaemonFault},
};

const MAX_BODY: usize = 4 << 20;

/// Other paths on these sockets act on containers even for a GET, so there is no way to name one.
#[derive(Clone, Copy)]
pub enum Page {
    Info,
    Config,
}

pub struct Reply {
    /// It may hold a password.
    pub body: Bytes,
    /// The process that made the socket. None in a PID namespace that the probe cannot see.
    pub peer: Option<i32>,
}

/// `socket` is as the node names it, and `reached` the probe's way to it.
pub async fn get(socket: &Path, reached: &Path, page: Page) -> Result<Reply, DaemonFault> {
    let stream =
        UnixStream::connect(reached).await.map_err(|error| socket_fault(socket, &error))?;
    let peer = stream.peer_cred().ok().and_then(|peer| peer.pid()).filter(|&pid| pid > 0);
    let failure = match timeout(HUNG_AFTER, exchange(stream, page)).await {
        Ok(Ok(body)) => return Ok(Reply { body, peer }),
        Ok(Err(error)) => CallFailure::Gone(Quoted::of(error)),
        Err(_) => CallFailure::Hung(HUNG_AFTER),
    };
    Err(DaemonFault::Unreachable(failure))
}

async fn exchange(stream: UnixStream, page: Page) -> Result<Bytes, tower::BoxError> {
    let path = match page {
        Page::Info => "/info",
        Page::Config => "/config",
    };
    let request =
        Request::get(path).header(header::HOST, "localhost").body(Empty::<Bytes>::new())?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    // It ends when the sender and the response are dropped.
    tokio::spawn(connection);
    let response = sender.send_request(request).await?;
    if !response.status().is_success() {
        return Err(format!("GET {path} answers {}", response.status()).into());
    }
    Ok(Limited::new(response.into_body(), MAX_BODY).collect().await?.to_bytes())
}
