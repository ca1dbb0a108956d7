//! `/metrics`, `/healthz` and `/readyz`.

use std::{collections::VecDeque, convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, task::JoinHandle};

use super::{context::Agent, heap, metrics};

/// Anyone on the node can connect, so what they can hold is bounded.
const MAX_CONNECTIONS: usize = 64;
const CONNECTION_LIFE: Duration = Duration::from_secs(10);
const MAX_BUFFER: usize = 16 << 10;
/// The wait after `accept` fails, which it does at once and for as long as descriptors are short.
pub(super) const ACCEPT_PAUSE: Duration = Duration::from_millis(200);
const PLAIN: &str = "text/plain; charset=utf-8";

pub async fn serve(listener: TcpListener, agent: Arc<Agent>) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        // The oldest makes room, or idle connections could keep kubelet's liveness probe waiting.
        if open.len() == MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
            let _ = oldest.await;
        }
        let agent = agent.clone();
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(answer(&agent, &request)))
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(MAX_BUFFER)
            .serve_connection(TokioIo::new(stream), service);
        open.push_back(tokio::spawn(async move {
            let _ = tokio::time::timeout(CONNECTION_LIFE, connection).await;
            heap::trim();
        }));
    }
}

/// Health depends only on the agent, because a restart would not fix a registry or containerd.
fn answer(agent: &Agent, request: &Request<Incoming>) -> Response<Full<Bytes>> {
    let plain = |status, text: &str| (status, PLAIN, format!("{text}\n"));
    let (status, kind, body) = match request.uri().path() {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
            plain(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD")
        }
        "/metrics" => (StatusCode::OK, metrics::CONTENT_TYPE, metrics::render(&agent.state())),
        "/readyz" if agent.stop.is_cancelled() => {
            plain(StatusCode::SERVICE_UNAVAILABLE, "stopping")
        }
        "/healthz" | "/readyz" if agent.heartbeat.is_beating() => plain(StatusCode::OK, "ok"),
        "/healthz" | "/readyz" => plain(StatusCode::SERVICE_UNAVAILABLE, "the main loop is stuck"),
        _ => plain(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz"),
    };
    let response = Response::builder().status(status).header(header::CONTENT_TYPE, kind);
    response.body(body.into()).expect("the header is valid")
}
