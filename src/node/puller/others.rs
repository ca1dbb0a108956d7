//! One look at a node whose kubelet uses CRI-O or Docker Engine.

use std::sync::Arc;

use super::{
    Inspection, NodeOptions, Runtime, Settings,
    settings::{DaemonSite, RuntimeSettings, Surroundings},
};
use crate::{
    model::{
        Quoted, Redactor,
        docker::DockerFault,
        observation::{
            CallFailure, DaemonFault, OtherRuntime, RuntimeCheck, RuntimeState, SocketSource,
        },
        profile::{Distribution, Puller},
        runtime::{RuntimeKind, RuntimeProfile},
    },
    node::{
        cri::Cri,
        crio, docker,
        host::{DaemonProcess, Environment, distance_from_probe},
    },
};

/// None where the probe cannot follow it, and so pulls as a plain client.
pub async fn follow(
    other: &OtherRuntime,
    cri: Option<&Cri>,
    options: &NodeOptions,
    redactor: &Arc<Redactor>,
) -> Option<Inspection> {
    let tries_foreign_files =
        options.what_if.config.is_some() || options.what_if.hosts_dirs.is_some();
    let is_kubelets = options.puller == Puller::Runtime && other.witness != SocketSource::OneOfTwo;
    match other.kind {
        _ if tries_foreign_files || !is_kubelets => None,
        RuntimeKind::CriO => on_crio(other, cri, options).await,
        RuntimeKind::Docker => on_docker(other, options, redactor).await,
        _ => None,
    }
}

/// Why the socket does not answer. It fails a pull only where something says that kubelet uses it.
fn fault_of(other: &OtherRuntime) -> Option<DaemonFault> {
    let missing = Quoted::of("kubelet uses this socket, and it does not exist");
    Some(match (&other.state, other.witness) {
        (RuntimeState::Answers(_), _) => return None,
        (RuntimeState::Denied, _) => {
            DaemonFault::Denied { uid: rustix::process::geteuid().as_raw() }
        }
        (RuntimeState::Missing, SocketSource::Kubelet) => {
            DaemonFault::Unreachable(CallFailure::Gone(missing))
        }
        (RuntimeState::Missing, _) | (_, SocketSource::OnlySocket) => {
            DaemonFault::Unfollowed(other.clone())
        }
        (RuntimeState::Down(failure), _) => DaemonFault::Unreachable(failure.clone()),
    })
}

/// `environment` is None for a daemon that does not answer.
fn surroundings(
    daemon: &DaemonProcess,
    environment: Option<Environment>,
    options: &NodeOptions,
) -> Surroundings {
    let site = DaemonSite {
        process: daemon.process,
        root: daemon.root.clone(),
        cwd: daemon.cwd.clone(),
        environment,
        distribution: Distribution::Stock,
    };
    Surroundings::read(site, options)
}

async fn on_crio(
    other: &OtherRuntime,
    cri: Option<&Cri>,
    options: &NodeOptions,
) -> Option<Inspection> {
    let host_root = options.host_root.as_deref();
    let fault = fault_of(other);
    let installation = match &fault {
        Some(DaemonFault::Unfollowed(_)) => return None,
        Some(_) => crio::Installation::of_files(&other.socket, host_root),
        None => crio::Installation::of_daemon(&other.socket, cri?, host_root).await?,
    };
    let answers = fault.is_none();
    let around = surroundings(
        &installation.daemon,
        answers.then(|| installation.environment.clone()),
        options,
    );
    let refuses_negative_serials = around.go.refuses_negative_serials(true);
    let runtime = crio::Runtime::new(&installation, refuses_negative_serials);
    let crio::Installation { daemon, profile, notices, .. } = installation;
    let own = RuntimeSettings {
        registry_rules: crio::registry_rules(profile.version),
        limits: crio::limits(&profile, options.timeout),
        profile: RuntimeProfile::Crio(Box::new(profile)),
        refuses_negative_serials,
        parallel_downloads: 6,
        config_notices: notices,
        daemon_notices: Vec::from_iter(distance_from_probe(daemon.process).filter(|_| answers)),
    };
    Some(Inspection {
        settings: Settings::new(around, own, options),
        runtime: Runtime::Crio(Box::new(runtime)),
        cri: None,
        check: RuntimeCheck { fault, ..RuntimeCheck::default() },
    })
}

async fn on_docker(
    other: &OtherRuntime,
    options: &NodeOptions,
    redactor: &Arc<Redactor>,
) -> Option<Inspection> {
    let host_root = options.host_root.as_deref();
    let adapter = docker::Adapter::find(&other.socket);
    let of_adapter = fault_of(other).filter(|_| adapter.socket != other.socket);
    let mut installation = docker::Installation::read(adapter, host_root, redactor).await;
    let answers = installation.fault.is_none();
    let has_version = matches!(other.state, RuntimeState::Answers(Some(_)));
    let fault = match (installation.fault.take(), of_adapter) {
        // cri-dockerd has its version from a dockerd, which must then be another.
        (Some(_), _) if has_version => return None,
        (_, Some(DaemonFault::Unfollowed(_))) | (Some(DaemonFault::NotFound { .. }), Some(_)) => {
            return None;
        }
        (Some(DaemonFault::NotFound { .. }), None) if other.witness == SocketSource::Kubelet => {
            Some(DaemonFault::Unreachable(CallFailure::Gone(Quoted::of(
                "its socket does not exist",
            ))))
        }
        (None, Some(DaemonFault::Unreachable(_))) => {
            Some(DockerFault::AdapterDown(other.socket.clone()).into())
        }
        (own, of_adapter) => own.or(of_adapter),
    };
    let around = surroundings(
        &installation.daemon,
        answers.then(|| installation.environment.clone()),
        options,
    );
    let refuses_negative_serials = around.go.refuses_negative_serials(true);
    let eviction = around.eviction.as_ref();
    let attach = docker::Runtime::attach(
        &mut installation,
        eviction,
        refuses_negative_serials,
        host_root,
        options.timeout,
        redactor,
    );
    let (runtime, client) = attach.await;
    let docker::Installation { daemon, profile, notices, .. } = installation;
    let own = RuntimeSettings {
        profile: RuntimeProfile::Docker(Box::new(profile)),
        registry_rules: client.rules,
        limits: client.limits,
        refuses_negative_serials,
        parallel_downloads: 3,
        config_notices: notices,
        daemon_notices: Vec::from_iter(distance_from_probe(daemon.process).filter(|_| answers)),
    };
    let check = RuntimeCheck {
        fault: fault.or(client.fault.map(DaemonFault::from)),
        has_store: runtime.store().is_some(),
        ..RuntimeCheck::default()
    };
    let settings = Settings::new(around, own, options);
    Some(Inspection { settings, runtime: Runtime::Docker(Box::new(runtime)), cri: None, check })
}
