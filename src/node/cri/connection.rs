//! gRPC calls to a runtime's socket, none of which waits for ever.

use std::{path::PathBuf, sync::Arc, time::Duration};

use hyper_util::rt::TokioIo;
use k8s_cri::v1::{VersionRequest, runtime_service_client::RuntimeServiceClient};
use tokio::{
    net::UnixStream,
    time::{Instant, timeout_at},
};
use tonic::{
    Code, Status,
    transport::{Channel, Endpoint},
};

use super::silence::Silence;
use crate::model::{Quoted, Redactor, observation::CallFailure};

/// A daemon that cannot say its version in this time is hung.
pub const HUNG_AFTER: Duration = Duration::from_secs(10);
/// For a call that may wait for garbage collection.
pub const CALL_LIMIT: Duration = Duration::from_mins(1);
/// The end of a limit, which is counted only once the probe itself is running.
const LAST_STRETCH: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Connection {
    channel: Channel,
    /// The probe's way to the socket.
    pub reached: PathBuf,
    pub redactor: Arc<Redactor>,
    /// Of the whole daemon, and of its image service alone.
    silence: Arc<Silence>,
    pub(super) image_silence: Arc<Silence>,
}

#[derive(Clone, Debug)]
pub enum CallError {
    /// The daemon answered with an error. `text` is raw, for classifying; `said` is for showing.
    Refused {
        code: Code,
        text: String,
        said: Quoted,
    },
    NoAnswer(CallFailure),
}

impl CallError {
    pub const HUNG: Self = Self::NoAnswer(CallFailure::Hung(HUNG_AFTER));

    pub fn is(&self, expected: Code) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == expected)
    }
}

impl From<CallError> for CallFailure {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused { said, .. } => Self::Refused(said),
            CallError::NoAnswer(failure) => failure,
        }
    }
}

impl Connection {
    pub fn new(socket: PathBuf, redactor: Arc<Redactor>) -> Self {
        let reached = socket.clone();
        let connect = move |_| {
            let socket = socket.clone();
            async move { UnixStream::connect(socket).await.map(TokioIo::new) }
        };
        Self {
            channel: Endpoint::from_static("http://localhost")
                .connect_with_connector_lazy(tower::service_fn(connect)),
            reached,
            redactor,
            silence: Arc::default(),
            image_silence: Arc::default(),
        }
    }

    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }

    pub fn error(&self, status: &Status) -> CallError {
        // Only a failure on our side of the socket has a source.
        let causes = std::iter::successors(std::error::Error::source(status), |one| one.source());
        match causes.last() {
            Some(cause) => {
                CallError::NoAnswer(CallFailure::Gone(self.redactor.quote(&cause.to_string())))
            }
            None => CallError::Refused {
                code: status.code(),
                text: status.message().into(),
                said: self.redactor.quote(status.message()),
            },
        }
    }

    /// For a caller that has had an answer on the bare channel.
    pub fn note_answer(&self) {
        self.silence.end();
    }

    /// Even a refusal shows life, so CRI need not be on.
    fn ping(&self) -> impl Future<Output = ()> + use<> {
        let mut client = RuntimeServiceClient::new(self.channel());
        async move { drop(client.version(VersionRequest::default()).await) }
    }

    /// Ends when the daemon stops answering.
    async fn until_hung(&self, mut last_heard: Instant) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            // A probe that was suspended must not take its own pause for the daemon's.
            let deadline = (last_heard + HUNG_AFTER).max(Instant::now() + HUNG_AFTER / 2);
            if timeout_at(deadline, self.ping()).await.is_err() {
                return self.silence.begin(self.ping());
            }
            last_heard = Instant::now();
        }
    }

    /// Waits for a call, for as long as the daemon shows life and no longer than `limit`. A daemon
    /// that was found hung is not called until it answers again.
    pub async fn within<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, CallError> {
        if self.silence.lasts() {
            return Err(CallError::HUNG);
        }
        let began = Instant::now();
        // A slow disk can hold up the probe's thread while the reply waits on the socket.
        let out_of_time = async {
            tokio::time::sleep(limit.saturating_sub(LAST_STRETCH)).await;
            tokio::time::sleep(limit.min(LAST_STRETCH)).await;
        };
        let reply = tokio::select! {
            biased;
            reply = Box::pin(call) => Some(reply),
            () = Box::pin(self.until_hung(began)) => return Err(CallError::HUNG),
            () = out_of_time => None,
        };
        let reply = reply.ok_or(CallError::NoAnswer(CallFailure::Unfinished(limit)))?;
        reply.map_err(|status| self.error(&status))
    }

    pub async fn call<T>(
        &self,
        call: impl Future<Output = Result<tonic::Response<T>, Status>>,
    ) -> Result<T, CallError> {
        self.within(CALL_LIMIT, call).await.map(tonic::Response::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{advance, sleep};

    use super::*;

    const LIMIT: Duration = Duration::from_secs(3);

    fn connection() -> Connection {
        Connection::new("/nonexistent".into(), Arc::default())
    }

    #[tokio::test(start_paused = true)]
    async fn the_probes_own_pause_does_not_use_up_a_limit() {
        let call = async {
            sleep(Duration::from_millis(1)).await;
            advance(2 * LIMIT).await;
            sleep(Duration::from_millis(1)).await;
            Ok(())
        };
        assert!(connection().within(LIMIT, call).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_that_outlasts_its_limit_is_unfinished() {
        let call = async {
            sleep(LIMIT + Duration::from_millis(10)).await;
            Ok(())
        };
        let reply = connection().within(LIMIT, call).await;
        assert!(matches!(reply, Err(CallError::NoAnswer(CallFailure::Unfinished(LIMIT)))));
    }
}
