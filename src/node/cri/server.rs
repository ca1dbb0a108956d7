//! Whatever listens on a runtime's socket, before it is known which runtime that is.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use k8s_cri::v1::{VersionRequest, VersionResponse, runtime_service_client::RuntimeServiceClient};
use tokio::{net::UnixStream, time::timeout};

use super::{Connection, Cri, HUNG_AFTER};
use crate::model::{
    Quoted, Redactor,
    observation::{CallFailure, DaemonFault},
};

pub struct Server {
    pub connection: Connection,
    /// None when it lives in a PID namespace that the probe cannot see.
    pub pid: Option<i32>,
    /// What it calls itself. None if it does not serve CRI.
    pub version: Option<VersionResponse>,
}

impl Server {
    /// `socket` is as the node names it, and `reached` the probe's way to it.
    pub async fn connect(
        socket: &Path,
        reached: PathBuf,
        redactor: &Arc<Redactor>,
    ) -> Result<Self, DaemonFault> {
        let stream =
            UnixStream::connect(&reached).await.map_err(|error| socket_fault(socket, &error))?;
        let pid = stream.peer_cred().ok().and_then(|peer| peer.pid()).filter(|&pid| pid > 0);
        drop(stream);
        let connection = Connection::new(reached, redactor.clone());
        let mut client = RuntimeServiceClient::new(connection.channel());
        let reply = timeout(HUNG_AFTER, client.version(VersionRequest::default())).await;
        let reply = reply.map_err(|_| DaemonFault::Unreachable(CallFailure::Hung(HUNG_AFTER)))?;
        Ok(Self { connection, pid, version: reply.ok().map(tonic::Response::into_inner) })
    }

    /// None unless it serves images too. Kubelet may get those from another socket.
    pub async fn cri(&self) -> Option<Cri> {
        self.version.as_ref()?;
        let cri = Cri(self.connection.clone());
        cri.serves_images().await.then_some(cri)
    }
}

/// The fault when `socket` cannot be opened.
pub fn socket_fault(socket: &Path, error: &io::Error) -> DaemonFault {
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
            DaemonFault::NotFound { tried: vec![socket.into()] }
        }
        io::ErrorKind::PermissionDenied => {
            DaemonFault::Denied { uid: rustix::process::geteuid().as_raw() }
        }
        _ => DaemonFault::Unreachable(CallFailure::Gone(Quoted::of(error))),
    }
}
