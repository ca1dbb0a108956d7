//! What each call adds to the stock client: fresh credentials, a limit on silence, and errors that
//! name the server.

use std::{sync::Arc, time::Duration};

use futures_util::stream;
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited, StreamBody};
use kube::{
    Client,
    client::{Body, retry::RetryPolicy},
};
use tokio::time::timeout;
use tower::{BoxError, ServiceBuilder, ServiceExt, service_fn};

use super::credentials::Credentials;
use crate::{
    kube::error::{ApiError, innermost, is_denial, quote},
    model::text,
};

/// As many as kubectl makes. The stock client's 15 would hide a lasting 503 for minutes.
const RETRIES: u32 = 10;
/// The pauses of a server that sends no `Retry-After`.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const MAX_ERROR_BYTES: usize = 64 << 10;

pub struct Calls {
    pub stock: Client,
    pub credentials: Credentials,
    /// The server, and any proxy on the way to it.
    pub route: String,
    /// For the start of an answer, and then for each part. A long list may take any time.
    pub silence: Duration,
    pub should_retry: bool,
}

impl Calls {
    pub fn into_client(self) -> Client {
        let namespace = self.stock.default_namespace().to_owned();
        let calls = Arc::new(self);
        Client::new(service_fn(move |request| calls.clone().call(request)), namespace)
    }

    async fn call(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> Result<Response<impl hyper::body::Body<Data = bytes::Bytes, Error = BoxError>>, BoxError>
    {
        let is_upgrade = request.headers().contains_key(header::UPGRADE);
        let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
        let retries = if self.should_retry { RETRIES } else { 0 };
        let policy = RetryPolicy::new(FIRST_PAUSE, LONGEST_PAUSE, retries, true)?;
        let calls = self.clone();
        let attempt = service_fn(move |request| calls.clone().attempt(request));
        let service = ServiceBuilder::new().retry(policy).service(attempt);
        let response = service.oneshot(request).await?;
        if !is_upgrade && is_trouble(&response) {
            return Err(self.trouble(response).await.into());
        }
        let silence = if is_watch { Duration::MAX } else { self.silence };
        Ok(response.map(|body| {
            StreamBody::new(stream::unfold((body, self), move |(mut body, calls)| async move {
                let frame = match timeout(silence, body.frame()).await {
                    Ok(frame) => frame?.map_err(|error| calls.failed(&error)),
                    Err(_) => Err(calls.timed_out()),
                };
                Some((frame, (body, calls)))
            }))
        }))
    }

    async fn attempt(
        self: Arc<Self>,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, BoxError> {
        let authorization = self.credentials.header().await;
        if let Some(value) = authorization.map_err(|error| other(&error.to_string()))? {
            request.headers_mut().insert(header::AUTHORIZATION, value);
        }
        let sent = timeout(self.silence, self.stock.send(request)).await;
        let mut response = sent.map_err(|_| self.timed_out())?.map_err(|e| self.failed(&e))?;
        // kubectl tries again after any 5xx that asks for it, and the library only after two.
        let asks_to_retry = response.headers().contains_key(header::RETRY_AFTER);
        if response.status().is_server_error() && asks_to_retry {
            *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
        }
        Ok(response)
    }

    fn timed_out(&self) -> BoxError {
        let time = text::duration(self.silence);
        other(&format!("{} did not answer in {time} (--request-timeout)", self.route)).into()
    }

    fn failed(&self, error: &kube::Error) -> BoxError {
        other(&format!("cannot reach {}: {}", self.route, innermost(error))).into()
    }

    async fn trouble(&self, response: Response<Body>) -> ApiError {
        let status = response.status();
        if status == StatusCode::UNAUTHORIZED {
            return other(&format!(
                "{} did not accept {} ({status})",
                self.route, self.credentials
            ));
        }
        let body = Limited::new(response.into_body(), MAX_ERROR_BYTES).collect();
        let body = timeout(self.silence, body).await.ok().and_then(Result::ok);
        let body = body.map(http_body_util::Collected::to_bytes).unwrap_or_default();
        let json: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        let plain = String::from_utf8_lossy(&body);
        let message = json["message"].as_str().unwrap_or(&plain);
        if is_denial(message) {
            return ApiError::Refused(quote(message));
        }
        let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
        other(format!("{} answered {status}: {message}", self.route).trim_end_matches([':', ' ']))
    }
}

/// Whether it is about the server, the way to it or the credentials, and not about an object.
fn is_trouble(response: &Response<Body>) -> bool {
    let kind = response.headers().get(header::CONTENT_TYPE);
    let is_json = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    match response.status().as_u16() {
        ..300 | 403 | 404 => false,
        401 | 429 | 500.. => true,
        _ => !is_json,
    }
}

fn other(text: &str) -> ApiError {
    ApiError::Other(quote(text))
}
