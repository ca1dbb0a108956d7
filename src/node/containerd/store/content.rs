//! Streaming a blob into the content store.

use std::{sync::atomic::Ordering, time::Duration};

use containerd_client::services::v1::{
    DeleteContentRequest, WriteAction, WriteContentRequest, WriteContentResponse,
    content_client::ContentClient,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Streaming};

use super::{Scratch, StoreError};
use crate::{
    classify,
    model::{
        Digest, Quoted, Stage,
        observation::{CallFailure, StoreFault},
    },
    node::cri::{CALL_LIMIT, CallError},
};

/// Large messages are about twice as fast as small ones.
const CHUNK: usize = 512 << 10;
const MAX_UNANSWERED: usize = 2;
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

/// End it with `commit` or `abandon`: a stream that is merely dropped can leak its ingest.
pub struct Writer<'a> {
    scratch: &'a Scratch<'a>,
    requests: mpsc::Sender<WriteContentRequest>,
    replies: Streaming<WriteContentResponse>,
    buffer: Vec<u8>,
    sent: i64,
    unanswered: usize,
}

impl<'a> Scratch<'a> {
    /// The digest is given only at the commit. Given now, it would skip the write of a blob that
    /// any namespace has.
    pub async fn writer(&'a self) -> Result<Writer<'a>, StoreError> {
        let (requests, stream) = mpsc::channel(MAX_UNANSWERED + 1);
        let _ = requests.try_send(WriteContentRequest {
            r#ref: self.name("blob"),
            ..WriteContentRequest::default()
        });
        let connection = &self.store.connection;
        let replies = connection
            .call(
                ContentClient::new(connection.channel())
                    .write(self.request(ReceiverStream::new(stream))),
            )
            .await;
        let replies = replies.map_err(|error| self.store.error(Stage::Layers, error))?;
        Ok(Writer { scratch: self, requests, replies, buffer: Vec::new(), sent: 0, unanswered: 1 })
    }

    /// Has containerd remove blobs now, which spares the release that time. What fails here, the
    /// release still removes.
    pub async fn discard(&self, digests: impl Iterator<Item = &Digest>) {
        let connection = &self.store.connection;
        let mut client = ContentClient::new(connection.channel());
        for digest in digests {
            let request = self.request(DeleteContentRequest { digest: digest.to_string() });
            if connection
                .call(client.delete(request))
                .await
                .is_err_and(|error| !error.is(Code::NotFound))
            {
                return;
            }
        }
        let _ = self.collect().await;
    }

    pub async fn store(&self, bytes: &[u8]) -> Result<Digest, StoreError> {
        let (mut writer, digest) = (self.writer().await?, Digest::sha256(bytes));
        writer.write(bytes).await?;
        writer.commit(&digest).await.map(|()| digest)
    }
}

impl Writer<'_> {
    /// Whether a write of this many bytes reaches the disk, and not only the buffer.
    pub fn sends_with(&self, bytes: usize) -> bool {
        self.buffer.len() + bytes >= CHUNK
    }

    pub async fn write(&mut self, mut bytes: &[u8]) -> Result<(), StoreError> {
        while !bytes.is_empty() {
            if self.sent > 0 {
                self.buffer.reserve_exact(CHUNK - self.buffer.len());
            }
            let (now, later) = bytes.split_at(bytes.len().min(CHUNK - self.buffer.len()));
            self.buffer.extend_from_slice(now);
            bytes = later;
            if self.buffer.len() == CHUNK {
                self.send(WriteAction::Write, String::new(), MAX_UNANSWERED - 1)
                    .await
                    .map_err(|error| self.error(error))?;
            }
        }
        Ok(())
    }

    /// containerd hashes what it writes, so the probe need not.
    pub async fn commit(mut self, digest: &Digest) -> Result<(), StoreError> {
        let outcome = match self.send(WriteAction::Commit, digest.to_string(), 0).await {
            // An image may hold one layer twice.
            Err(error) if error.is(Code::AlreadyExists) => Ok(()),
            Err(CallError::Refused { code: Code::FailedPrecondition, text, .. })
                if classify::committed_digest(&text).is_some() =>
            {
                Err(StoreFault::WrongDigest(classify::committed_digest(&text)).into())
            }
            outcome => outcome.map_err(|error| self.error(error)),
        };
        if outcome.is_ok() {
            self.close().await;
        } else {
            self.abandon().await;
        }
        outcome
    }

    pub async fn abandon(self) {
        // containerd 2 collects no ingest until the store has held a blob.
        self.scratch.needs_gc.store(true, Ordering::Relaxed);
        self.close().await;
    }

    /// Closes our half of the stream, and waits for the daemon to close its own.
    async fn close(self) {
        let Self { scratch, requests, mut replies, .. } = self;
        drop(requests);
        if tokio::time::timeout(DRAIN_LIMIT, async {
            while let Ok(Some(_)) = replies.message().await {}
        })
        .await
        .is_err()
        {
            scratch.needs_gc.store(true, Ordering::Relaxed);
        }
    }

    /// Sends the buffer, and reads replies until no more than `pending` are due.
    async fn send(
        &mut self,
        action: WriteAction,
        expected: String,
        pending: usize,
    ) -> Result<(), CallError> {
        let (data, offset) = (std::mem::take(&mut self.buffer), self.sent);
        self.sent += i64::try_from(data.len()).expect("one chunk");
        let total = if action == WriteAction::Commit { self.sent } else { 0 };
        // If the stream has ended, its last reply says why.
        let _ = self.requests.try_send(WriteContentRequest {
            action: action.into(),
            total,
            expected,
            offset,
            data,
            ..WriteContentRequest::default()
        });
        self.unanswered += 1;
        let connection = &self.scratch.store.connection;
        while self.unanswered > pending {
            let reply = connection.within(CALL_LIMIT, self.replies.message()).await?;
            reply.ok_or_else(|| {
                CallError::NoAnswer(CallFailure::Gone(Quoted::of("the stream ended early")))
            })?;
            self.unanswered -= 1;
        }
        Ok(())
    }

    fn error(&self, error: CallError) -> StoreError {
        self.scratch.store.error(Stage::Layers, error)
    }
}
