//! Starting and stopping the agent.
//!
//! Every probe runs in the one future of [`run`], which ends only when they all have. A probe is
//! told to stop and is never dropped, so that it can clean up. The two servers are tasks of their
//! own, and only read the state or pass a request on, so they answer whatever the probes are doing.

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use sd_notify::NotifyState;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use super::{
    api, asks,
    config::{ConfigError, ConfigSource},
    context::{Agent, ReadOptions},
    heap,
    heartbeat::notify_systemd,
    http, pods, reload, rounds,
    running::RunningImages,
};
use crate::kube::leases::OwnPod;

/// How long the last answers get to reach their callers.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);

pub struct Setup {
    pub config: ConfigSource,
    pub options: ReadOptions,
    pub metrics_address: SocketAddr,
    pub api_socket: PathBuf,
    /// The node whose pods are watched.
    pub node_name: Option<String>,
    pub kubeconfig: Option<PathBuf>,
    pub own_pod: Option<OwnPod>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot handle signals: {0}")]
    Signals(io::Error),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("--api-socket {}: {}", .0.display(), .1)]
    ApiSocket(PathBuf, io::Error),
    #[error("--metrics-listen {0}: {1}; choose another port (in the chart, metrics.port)")]
    MetricsAddressInUse(SocketAddr, io::Error),
    #[error("--metrics-listen {0}: {1}")]
    MetricsAddress(SocketAddr, io::Error),
}

/// Runs until SIGTERM or SIGINT. It fails only at the start.
pub async fn run(setup: Setup) -> Result<(), StartError> {
    heap::tune();
    let listen = |kind| signal(kind).map_err(StartError::Signals);
    let (mut terminations, mut interrupts, hangups) = (
        listen(SignalKind::terminate())?,
        listen(SignalKind::interrupt())?,
        listen(SignalKind::hangup())?,
    );
    let content = setup.config.read();
    let config = setup.config.config(&content)?;
    let (socket, address) = (setup.api_socket.display(), setup.metrics_address);
    let (api_listener, _socket_file) = api::server::bind(&setup.api_socket)
        .await
        .map_err(|error| StartError::ApiSocket(setup.api_socket.clone(), error))?;
    let http_listener = TcpListener::bind(address).await.map_err(|error| {
        if error.kind() == io::ErrorKind::AddrInUse {
            StartError::MetricsAddressInUse(address, error)
        } else {
            StartError::MetricsAddress(address, error)
        }
    })?;
    let address = http_listener.local_addr().unwrap_or(address);
    tracing::info!("watching {config}; metrics on {address}, API on {socket}");

    let agent = Arc::new(Agent::new(config, setup.options));
    let (ask, asked) = mpsc::channel(1);
    let api = tokio::spawn(api::server::serve(api_listener, agent.clone(), ask));
    tokio::spawn(http::serve(http_listener, agent.clone()));
    notify_systemd(&NotifyState::Ready);

    let stop_on_signal = async {
        tokio::select! {
            _ = terminations.recv() => {}
            _ = interrupts.recv() => {}
        }
        tracing::info!("stopping");
        notify_systemd(&NotifyState::Stopping);
        agent.stop.cancel();
    };
    let pods = async {
        if let Some(node) = &setup.node_name {
            let running = RunningImages::new(&agent, node, setup.own_pod.as_ref());
            let stuck = pods::run(&agent, node, setup.kubeconfig.as_deref(), &running);
            tokio::join!(stuck, running.run());
        } else if agent.config().watch_running_images {
            tracing::warn!("watch_running_images does nothing without --node-name or NODE_NAME");
        }
    };
    let work = async {
        tokio::join!(
            stop_on_signal,
            reload::run(&agent, &setup.config, content, hangups),
            rounds::run(&agent),
            asks::run(&agent, asked),
            pods,
        )
    };
    tokio::select! {
        _ = work => {}
        never = agent.heartbeat.beat() => match never {},
    }
    let _ = tokio::time::timeout(SHUTDOWN_GRACE, api).await;
    Ok(())
}
