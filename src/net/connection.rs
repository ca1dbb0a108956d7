//! An open connection, and one request on it.

use std::{error::Error, future::poll_fn, io, pin::pin, sync::Arc, task::Poll};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderValue, header};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::{Frame, Incoming},
    client::conn::http1,
};
use hyper_util::rt::TokioIo;
use url::Position;

use super::{Opening, Request, stream::Stream};
use crate::model::{
    Redactor,
    observation::{ClientCertificate, NetError, Phase},
    profile::{Proxy, ProxyKind},
};

const MAX_HEADERS: usize = 500;
const MAX_HEAD_BYTES: usize = 256 << 10;

pub struct Http1 {
    sender: http1::SendRequest<Full<Bytes>>,
    driver: Driver,
}

/// What reads and writes the socket, until that is closed. It runs while its own request is waited
/// for: as a task it would send nothing until every other image's work had paused.
struct Driver(Option<Box<http1::Connection<TokioIo<Stream>, Full<Bytes>>>>);

impl Driver {
    async fn until<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            if let Poll::Ready(done) = work.as_mut().poll(context) {
                return Poll::Ready(done);
            }
            // Once it is dropped, what waits for it learns that it has ended.
            self.0.take_if(|driver| driver.poll_unpin(context).is_ready());
            work.as_mut().poll(context)
        })
        .await
    }
}

impl Http1 {
    /// As lenient with a response's head as Go is.
    pub async fn over(stream: Stream) -> Result<Self, NetError> {
        let (sender, driver) = http1::Builder::new()
            .title_case_headers(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .max_headers(MAX_HEADERS)
            .max_buf_size(MAX_HEAD_BYTES)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|_| NetError::Closed { during: Phase::Response, reset: false })?;
        Ok(Self { sender, driver: Driver(Some(Box::new(driver))) })
    }
}

pub struct Connection {
    http: Http1,
    pub opening: Arc<Opening>,
    has_answered: bool,
}

impl Connection {
    pub fn new(http: Http1, opening: Arc<Opening>) -> Self {
        Self { http, opening, has_answered: false }
    }

    /// Sends `request`, and waits for the head of the response.
    pub async fn exchange(
        &mut self,
        request: &Request,
        redactor: &Redactor,
    ) -> Result<http::Response<Incoming>, NetError> {
        let message = self
            .message(request)
            .map_err(|error| NetError::Malformed(redactor.quote(&error.to_string())))?;
        let Http1 { sender, driver } = &mut self.http;
        let sent = async {
            sender.ready().await?;
            sender.send_request(message).await
        };
        let response = driver.until(sent).await.map_err(|error| self.error(&error, redactor))?;
        self.has_answered = true;
        // hyper takes any list that ends with "chunked", and Go only that word alone.
        let codings: Vec<_> =
            response.headers().get_all(header::TRANSFER_ENCODING).iter().collect();
        match codings[..] {
            [] => Ok(response),
            [only] if only.as_bytes().eq_ignore_ascii_case(b"chunked") => Ok(response),
            _ => Err(NetError::Malformed(
                redactor.quote(&format!("Go refuses Transfer-Encoding {codings:?}")),
            )),
        }
    }

    /// The next frame of a response's `body`.
    pub async fn frame(&mut self, body: &mut Incoming) -> Option<hyper::Result<Frame<Bytes>>> {
        self.http.driver.until(body.frame()).await
    }

    fn message(&self, request: &Request) -> http::Result<http::Request<Full<Bytes>>> {
        let route = &self.opening.log.path;
        // Plain HTTP goes to a proxy as it is, with no tunnel.
        let forwarder =
            route.proxy.as_ref().filter(|proxy| !route.is_tls && proxy.kind != ProxyKind::Socks5);
        let (host, path) =
            (request.authority(), &request.url[Position::BeforePath..Position::AfterQuery]);
        let target =
            if forwarder.is_some() { format!("http://{host}{path}") } else { path.to_owned() };
        let builder =
            http::Request::builder().method(&request.method).uri(target).header(header::HOST, host);
        let mut message = builder.body(request.body.clone().into())?;
        for (name, value) in request.headers.iter().filter(|(name, _)| **name != header::HOST) {
            message.headers_mut().append(name, value.clone());
        }
        if let Some(login) = forwarder.and_then(Proxy::encoded_login) {
            let value = HeaderValue::try_from(format!("Basic {}", login.expose()))?;
            message.headers_mut().insert(header::PROXY_AUTHORIZATION, value);
        }
        Ok(message)
    }

    fn error(&self, error: &hyper::Error, redactor: &Redactor) -> NetError {
        let cause = io_error(error);
        let is = |kind| cause.is_some_and(|cause| cause.kind() == kind);
        let certificate = self.opening.log.client_certificate;
        if error.is_parse() {
            NetError::Malformed(redactor.quote(&error.to_string()))
        } else if certificate != ClientCertificate::NotAskedFor
            && (is(io::ErrorKind::InvalidData) || !self.has_answered)
        {
            // In TLS 1.3 the server judges the client's certificate after the handshake has ended.
            let said = cause.map_or_else(|| error.to_string(), ToString::to_string);
            let sent = certificate == ClientCertificate::Sent;
            NetError::ClientCertificate { sent, said: redactor.quote(&said) }
        } else {
            NetError::Closed { during: Phase::Response, reset: is(io::ErrorKind::ConnectionReset) }
        }
    }
}

pub fn io_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a io::Error> {
    std::iter::successors(Some(error), |&error| error.source())
        .find_map(|error| error.downcast_ref())
}
