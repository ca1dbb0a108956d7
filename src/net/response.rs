//! A response whose body is read under the limits, and whose connection is then used again.

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use http::{HeaderMap, StatusCode, header};
use hyper::body::Incoming;
use tokio::time::{Instant, timeout};

use super::{
    Opening, Request,
    connection::{Connection, io_error},
    connector::Connector,
    follow_up::MTU_PROOF,
    gate::Permit,
    pool::Pool,
};
use crate::model::observation::{NetError, NetFault, Phase, Silence, Timeout};

/// Below this many bytes a second, a download is not going to finish.
const LEAST_RATE: u64 = 1024;
/// Compressed bytes decoded at a time; each can become a thousand.
const DECODE_STEP: usize = 1024;
const MAX_GZIP_OVERHEAD: u64 = 1 << 20;
const DISCARD_LIMIT: usize = 64 << 10;

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub opening: Arc<Opening>,
    /// The longest silence so far.
    pub longest_wait: Duration,
    /// An earlier answer to this request, which the probe's own load does not explain.
    pub refused_before: Option<StatusCode>,
    body: Incoming,
    connector: Arc<Connector>,
    pool: Arc<Pool>,
    request: Request,
    connection: Option<Connection>,
    /// Given up as soon as no more will be read, since the reader may go on to another request.
    permit: Option<Permit>,
    began: Instant,
    received: u64,
    decoded: u64,
    /// When the rate was last checked, and the bytes received by then.
    window: (Instant, u64),
    gzip: Option<(MultiGzDecoder<Vec<u8>>, Bytes)>,
}

impl Response {
    pub(super) fn new(
        response: http::Response<Incoming>,
        request: &Request,
        connection: Connection,
        began: Instant,
        connector: Arc<Connector>,
        pool: Arc<Pool>,
    ) -> Self {
        let (head, body) = response.into_parts();
        let is_gzip = head
            .headers
            .get(header::CONTENT_ENCODING)
            .is_some_and(|coding| coding.as_bytes().eq_ignore_ascii_case(b"gzip"));
        Self {
            status: head.status,
            headers: head.headers,
            opening: connection.opening.clone(),
            longest_wait: began.elapsed(),
            refused_before: None,
            body,
            connector,
            pool,
            request: request.clone(),
            connection: Some(connection),
            permit: None,
            began,
            received: 0,
            decoded: 0,
            window: (Instant::now(), 0),
            gzip: is_gzip.then(|| (MultiGzDecoder::new(Vec::new()), Bytes::new())),
        }
    }

    pub(super) fn hold(&mut self, permit: Permit) {
        self.permit = Some(permit);
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    pub(super) fn began(&self) -> std::time::Instant {
        self.began.into_std()
    }

    pub fn took(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn header(&self, name: impl header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The size of the content, where the headers tell it.
    pub fn length(&self) -> Option<u64> {
        self.header(header::CONTENT_LENGTH).filter(|_| self.gzip.is_none())?.parse().ok()
    }

    /// The next piece of the body, decoded.
    pub async fn next(&mut self) -> Result<Option<Bytes>, NetFault> {
        let piece = self.next_decoded().await;
        if !matches!(piece, Ok(Some(_))) {
            self.permit = None;
        }
        piece
    }

    async fn next_decoded(&mut self) -> Result<Option<Bytes>, NetFault> {
        loop {
            if let Some((decoder, pending)) =
                self.gzip.as_mut().filter(|(_, pending)| !pending.is_empty())
            {
                let step = pending.split_to(pending.len().min(DECODE_STEP));
                if let Err(error) = decoder.write_all(&step).and_then(|()| decoder.flush()) {
                    return Err(self.fault(NetError::Malformed(
                        self.connector
                            .redactor
                            .quote(&format!("Content-Encoding: gzip, but {error}")),
                    )));
                }
                let piece = std::mem::take(decoder.get_mut());
                self.decoded += piece.len() as u64;
                // Otherwise no limit on the content would ever end it.
                if self.received > 2 * self.decoded + MAX_GZIP_OVERHEAD {
                    return Err(self.fault(NetError::Malformed(
                        self.connector
                            .redactor
                            .quote("Content-Encoding: gzip, but it expands to nothing"),
                    )));
                }
                return Ok(Some(piece.into()));
            }
            match (self.next_on_the_wire().await?, &mut self.gzip) {
                (Some(bytes), Some((_, pending))) => *pending = bytes,
                (piece, _) => return Ok(piece),
            }
        }
    }

    async fn next_on_the_wire(&mut self) -> Result<Option<Bytes>, NetFault> {
        let (wait, asked) = (self.connector.limits.body, Instant::now());
        let Some(connection) = &mut self.connection else { return Ok(None) };
        let Ok(frame) = timeout(wait.limit, connection.frame(&mut self.body)).await else {
            let mtu = if self.received < MTU_PROOF as u64 {
                let peer = self.opening.log.path.peer;
                Box::pin(self.connector.look_into_silence(&self.request, peer)).await
            } else {
                None
            };
            return Err(self.fault(
                mtu.unwrap_or(NetError::Silent(Silence { timeout: wait, trickles: false })),
            ));
        };
        self.longest_wait = self.longest_wait.max(asked.elapsed());
        let bytes = match frame {
            Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
            None => {
                if let Some(connection) = self.connection.take() {
                    self.pool.put_back(&self.request, connection);
                }
                return Ok(None);
            }
            Some(Err(error)) => {
                let is_framed = [header::CONTENT_LENGTH, header::TRANSFER_ENCODING]
                    .iter()
                    .any(|name| self.headers.contains_key(name));
                return match io_error(&error).map(io::Error::kind) {
                    // Go takes a bare close as the end of such a body; rustls wants a goodbye.
                    Some(io::ErrorKind::UnexpectedEof) if !is_framed => Ok(None),
                    kind => Err(self.fault(NetError::Closed {
                        during: Phase::Response,
                        reset: kind != Some(io::ErrorKind::UnexpectedEof),
                    })),
                };
            }
        };
        self.received += bytes.len() as u64;
        self.check_rate()?;
        Ok(Some(bytes))
    }

    fn check_rate(&mut self) -> Result<(), NetFault> {
        let wait = self.connector.limits.body;
        let window =
            (wait.limit * 3).min(Duration::from_mins(1)).max(wait.limit + Duration::from_secs(1));
        let (since, had) = self.window;
        if since.elapsed() < window {
            return Ok(());
        }
        self.window = (Instant::now(), self.received);
        if self.received - had >= LEAST_RATE * window.as_secs() {
            return Ok(());
        }
        let wait = Timeout {
            limit: window,
            is_failure: self.connector.limits.timeout.is_some(),
            runtime_waits: None,
        };
        Err(self.fault(NetError::Silent(Silence { timeout: wait, trickles: true })))
    }

    /// Reads until the body ends or has passed `limit`, so a longer result means that it was cut.
    pub async fn read_up_to(&mut self, limit: usize) -> Result<Vec<u8>, NetFault> {
        let mut all = Vec::new();
        while all.len() <= limit {
            let Some(piece) = self.next().await? else { break };
            all.extend_from_slice(&piece);
        }
        Ok(all)
    }

    /// The start of a body that is only evidence, so it is not waited for long.
    pub async fn skim(&mut self) -> Vec<u8> {
        let read = timeout(self.connector.limits.follow_up, self.read_up_to(DISCARD_LIMIT)).await;
        self.permit = None;
        read.ok().and_then(Result::ok).unwrap_or_default()
    }

    pub fn fault(&self, error: NetError) -> NetFault {
        self.opening.fault(error, self.took())
    }
}
