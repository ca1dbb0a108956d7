//! One look at the node: which runtime it has, and that runtime's settings.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use tokio_util::sync::CancellationToken;

use super::{
    Inspection, NodeOptions, Runtime, Settings,
    settings::{DaemonSite, RuntimeSettings, Surroundings},
};
#[cfg(feature = "node")]
use super::{
    choice::{Choice, Found, choose},
    others,
};
#[cfg(feature = "node")]
use crate::node::{
    containerd::{Daemon, Installation},
    host::distance_from_probe,
};
use crate::{
    model::{
        Quoted, Redactor,
        containerd::Rules,
        observation::{DaemonFault, RuntimeCheck},
        profile::{Notice, Puller},
        runtime::{RuntimeKind, RuntimeProfile},
    },
    node::containerd::{self, Resolver},
};

/// It only reads, so it may be dropped at any point.
pub async fn inspect(
    options: &NodeOptions,
    redactor: &Arc<Redactor>,
    stop: &CancellationToken,
) -> Inspection {
    #[cfg(feature = "node")]
    if options.puller != Puller::OnBehalf {
        return inspect_node(options, redactor, stop).await;
    }
    let fault = DaemonFault::NotFound { tried: Vec::new() };
    as_client(RuntimeProfile::Absent, &options.hosts_dir, fault, options)
}

#[cfg(feature = "node")]
async fn inspect_node(
    options: &NodeOptions,
    redactor: &Arc<Redactor>,
    stop: &CancellationToken,
) -> Inspection {
    let began = Instant::now();
    let choice = stop.run_until_cancelled(Box::pin(choose(options, redactor))).await;
    let Choice { socket, found, passed_over } = choice.unwrap_or(Choice {
        socket: PathBuf::new(),
        found: Found::Silent(DaemonFault::Interrupted),
        passed_over: None,
    });
    let is_caller = options.puller == Puller::Caller;
    let mut inspection = match found {
        Found::Containerd(daemon) => on_containerd(&socket, Ok(&daemon), options, redactor),
        Found::Other(other, cri) => {
            let followed = Box::pin(others::follow(&other, cri.as_ref(), options, redactor));
            let inspection =
                stop.run_until_cancelled(followed).await.flatten().unwrap_or_else(|| {
                    let hosts_dirs =
                        if is_caller { &options.hosts_dir } else { certificate_dirs(other.kind) };
                    let profile = RuntimeProfile::Unfollowed(socket);
                    as_client(profile, hosts_dirs, DaemonFault::Unfollowed(other), options)
                });
            Inspection { cri, ..inspection }
        }
        Found::Silent(fault @ DaemonFault::NotFound { .. }) if is_caller => {
            as_client(RuntimeProfile::Absent, &options.hosts_dir, fault, options)
        }
        Found::Silent(fault) => on_containerd(&socket, Err(fault), options, redactor),
    };
    // What this CRI says of an image is then not what kubelet is told.
    inspection.cri.take_if(|_| {
        inspection.settings.profile.notices.iter().any(Notice::is_other_image_service)
    });
    inspection.check.passed_over = passed_over;
    inspection.check.took = began.elapsed();
    inspection
}

/// Without a daemon that answers, it goes by containerd's files.
#[cfg(feature = "node")]
fn on_containerd(
    socket: &Path,
    found: Result<&Daemon, DaemonFault>,
    options: &NodeOptions,
    redactor: &Redactor,
) -> Inspection {
    let daemon = found.as_ref().ok().copied();
    let mut installation =
        Installation::read(socket, daemon, options.host_root.as_deref(), redactor);
    installation.assume(&options.what_if, redactor);
    if options.puller == Puller::Caller {
        installation.config.keep_only_hosts_dir(&options.hosts_dir, installation.rules);
    }
    let site = DaemonSite {
        process: installation.process,
        root: installation.root.clone(),
        cwd: installation.cwd.clone(),
        environment: daemon.map(|_| installation.environment()),
        distribution: installation.distribution,
    };
    let around = Surroundings::read(site, options);
    let profile = containerd::read_profile(&installation, &around.environment, &options.what_if);
    let profile = RuntimeProfile::Containerd(Box::new(profile));
    let (mut own, routes) =
        resolve_with(&installation.resolver(), options.puller, profile, &around, options);
    if daemon.is_some() && options.puller == Puller::Runtime {
        own.daemon_notices.extend(distance_from_probe(installation.process));
    }
    if options.what_if.config.is_none() {
        own.daemon_notices.extend(installation.stale_files(&around.environment));
    }
    let mut runtime = containerd::Runtime::new(routes, &installation, &around.environment);
    let eviction = around.eviction.clone();
    let settings = Settings::new(around, own, options);
    let fault = match found {
        Ok(daemon) => runtime
            .attach(
                daemon,
                &installation,
                &settings.profile,
                &settings.environment,
                eviction.as_ref(),
            )
            .map(DaemonFault::from),
        Err(fault) => Some(fault),
    };
    Inspection {
        settings,
        check: RuntimeCheck {
            fault,
            has_store: runtime.store.is_some(),
            ..RuntimeCheck::default()
        },
        runtime: Runtime::Containerd(Box::new(runtime)),
        cri: daemon.and_then(Daemon::cri),
    }
}

/// `fault` is why no runtime is followed.
fn as_client(
    profile: RuntimeProfile,
    hosts_dirs: &str,
    fault: DaemonFault,
    options: &NodeOptions,
) -> Inspection {
    let root = options.root();
    let rules = match options.puller {
        // A containerd on this machine says nothing about the node's.
        Puller::OnBehalf => Rules::assumed(2, false),
        Puller::Runtime | Puller::Caller | Puller::GetUrl => containerd::client_rules(&root),
    };
    let resolver = Resolver::of_client(hosts_dirs, rules);
    let distribution = resolver.distribution;
    let site = DaemonSite { process: None, root, cwd: "/".into(), environment: None, distribution };
    let around = Surroundings::read(site, options);
    let (own, routes) = resolve_with(&resolver, Puller::Caller, profile, &around, options);

    Inspection {
        settings: Settings::new(around, own, options),
        runtime: Runtime::Client(Box::new(routes)),
        cri: None,
        check: RuntimeCheck { fault: Some(fault), ..RuntimeCheck::default() },
    }
}

fn resolve_with(
    resolver: &Resolver,
    puller: Puller,
    profile: RuntimeProfile,
    around: &Surroundings,
    options: &NodeOptions,
) -> (RuntimeSettings, containerd::Routes) {
    let Surroundings { environment, go, .. } = around;
    let refuses_negative_serials = resolver.refuses_negative_serials(go);
    let settings = RuntimeSettings {
        profile,
        registry_rules: resolver.registry_rules(&environment.env),
        limits: resolver.limits(options.timeout),
        refuses_negative_serials,
        parallel_downloads: resolver.config.downloads,
        config_notices: resolver.config.notices.clone(),
        daemon_notices: Vec::new(),
    };
    let routes = containerd::Routes::new(
        resolver,
        environment,
        puller,
        &options.what_if,
        refuses_negative_serials,
    );
    (settings, routes)
}

/// These runtimes keep a registry's CA and client certificate as containerd's loose files are kept.
fn certificate_dirs(runtime: RuntimeKind) -> &'static str {
    match runtime {
        RuntimeKind::CriO => "/etc/containers/certs.d:/etc/docker/certs.d",
        RuntimeKind::Docker => "/etc/docker/certs.d",
        RuntimeKind::Containerd | RuntimeKind::Unknown => "",
    }
}

/// What is wrong with `text` as a config to try, if it does not parse.
pub fn check_config(text: &str) -> Result<(), Quoted> {
    containerd::check_toml(text).map(drop).map_err(Quoted::of)
}
