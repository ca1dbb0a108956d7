//! A running containerd, and what it says of itself.

use std::path::{Path, PathBuf};

use containerd_client::services::v1::{
    Plugin, PluginsRequest, introspection_client::IntrospectionClient,
};
use futures_util::{
    FutureExt,
    future::{OptionFuture, join, try_join},
};
use tonic::Code;

use super::api;
use crate::{
    model::{Quoted, observation::DaemonFault},
    node::{
        cri::{self, CallError, Connection, Cri, CriStatus, HUNG_AFTER, Server},
        host::Process,
    },
};

const SNAPSHOTTER: &str = "io.containerd.snapshotter.v1";

pub struct Daemon {
    pub connection: Connection,
    pub version: String,
    /// None when it lives in a PID namespace that the probe cannot see.
    pub process: Option<Process>,
    pub cri_status: CriStatus,
    plugins: Vec<Plugin>,
}

impl Daemon {
    /// None if `server` lacks containerd's own API.
    pub async fn connect(server: &Server) -> Result<Option<Self>, DaemonFault> {
        let connection = server.connection.clone();
        let redactor = &server.connection.redactor;
        let unreachable = |error: CallError| DaemonFault::Unreachable(error.into());
        let mut introspection = IntrospectionClient::new(connection.channel());
        // A CRI that has answered once is asked at once. Otherwise its plugin's state comes first.
        let early_status =
            OptionFuture::from(server.version.is_some().then(|| cri::status(&connection)));
        let plugins = connection.call(introspection.plugins(PluginsRequest::default()));
        let rest = join(plugins, early_status).map(Ok);
        let (version, (plugins, early_status)) =
            match try_join(api::version(&connection, HUNG_AFTER), rest).await {
                Err(error) if error.is(Code::Unimplemented) => return Ok(None),
                answers => answers.map_err(unreachable)?,
            };
        let plugins = plugins.map_err(unreachable)?.plugins;
        let process = server.pid.map(Process::with_pid);
        let mut daemon =
            Self { connection, version, process, cri_status: CriStatus::Disabled, plugins };
        if let Some(plugin) = daemon.plugin("io.containerd.grpc.v1", "cri") {
            let status = match (&plugin.init_err, early_status) {
                (Some(error), _) => Ok(CriStatus::Failed(redactor.quote(&error.message))),
                (None, Some(status)) => status,
                (None, None) => cri::status(&daemon.connection).await,
            };
            daemon.cri_status = status.map_err(DaemonFault::Unreachable)?;
        }
        Ok(Some(daemon))
    }

    pub fn cri(&self) -> Option<Cri> {
        matches!(self.cri_status, CriStatus::Serving(_)).then(|| Cri(self.connection.clone()))
    }

    fn plugin(&self, kind: &str, id: &str) -> Option<&Plugin> {
        self.plugins.iter().find(|plugin| plugin.r#type == kind && plugin.id == id)
    }

    pub fn content_dir(&self) -> Option<PathBuf> {
        self.plugin("io.containerd.content.v1", "content")?.exports.get("root").map(PathBuf::from)
    }

    pub fn data_dir(&self) -> Option<PathBuf> {
        self.content_dir()?.parent().map(Path::to_owned)
    }

    pub fn snapshotter_dir(&self, name: &str) -> Option<PathBuf> {
        self.plugin(SNAPSHOTTER, name)?.exports.get("root").map(PathBuf::from)
    }

    /// Why the snapshotter cannot be used, if so.
    pub fn snapshotter_error(&self, name: &str) -> Option<Quoted> {
        let why = match self.plugin(SNAPSHOTTER, name) {
            Some(plugin) => &plugin.init_err.as_ref()?.message,
            None => "containerd has no such snapshotter",
        };
        Some(self.connection.redactor.quote(why))
    }
}
