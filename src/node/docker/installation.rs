//! The node's Docker Engine as it is installed: dockerd, its settings, and cri-dockerd before it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    config::{self, DaemonConfig},
    info::{Info, StoreInfo},
};
use crate::{
    model::{
        Quoted, Redactor, Secret,
        docker::{
            ConfigOutline, DockerNotice, DockerProfile, LAYOUT, ProxySource, RegistrySettings,
        },
        go_duration,
        observation::{CallFailure, DaemonFault},
        profile::{DaemonProfile, Notice, Restart, Version},
    },
    node::{
        cri::{
            http::{self, Page},
            socket_fault,
        },
        host::{DaemonProcess, Environment, Flags, Process, Root},
    },
};

/// What `/info` shows in place of a proxy's login.
const MASK: &str = "xxxxx:xxxxx@";

/// cri-dockerd, which turns kubelet's calls into dockerd's.
pub struct Adapter {
    /// dockerd's.
    pub socket: PathBuf,
    /// It cancels a pull that makes no progress for so long.
    pub progress_deadline: Duration,
    sandbox_image: String,
}

impl Adapter {
    /// `socket` is kubelet's, or dockerd's own where an operator names that.
    pub fn find(socket: &Path) -> Self {
        let own = Process::own().namespace("pid");
        let mut named = Process::all().filter(|it| it.name().as_deref() == Some("cri-dockerd"));
        let process = named.find(|it| it.is_root() && it.namespace("pid") == own);
        let flags = process.map(Process::flags).unwrap_or_default();
        let endpoint = flags.get(&["docker-endpoint"]).and_then(|url| url.strip_prefix("unix://"));
        let deadline = flags.get(&["image-pull-progress-deadline"]).and_then(go_duration);
        let sandbox_image = flags.get(&["pod-infra-container-image"]);
        Self {
            socket: if socket.ends_with("docker.sock") {
                socket.into()
            } else {
                endpoint.unwrap_or(LAYOUT.socket).into()
            },
            progress_deadline: deadline.unwrap_or(Duration::from_mins(1)),
            sandbox_image: sandbox_image.unwrap_or("registry.k8s.io/pause:3.10").into(),
        }
    }
}

pub struct Installation {
    pub adapter: Adapter,
    pub daemon: DaemonProcess,
    /// With the proxy that is in effect, wherever that is set.
    pub environment: Environment,
    pub profile: DockerProfile,
    /// The settings after a reload.
    pub pending: RegistrySettings,
    /// None with the classic store.
    pub image_store: Option<StoreInfo>,
    pub flags: Flags,
    pub notices: Vec<Notice>,
    /// Why dockerd did not answer.
    pub fault: Option<DaemonFault>,
}

impl Installation {
    pub async fn read(adapter: Adapter, host_root: Option<&Path>, redactor: &Redactor) -> Self {
        let (info, process, fault) = match ask(&adapter.socket, host_root).await {
            Ok((info, process)) => (info, process, None),
            Err(fault) => (Info::default(), None, Some(fault)),
        };
        let daemon = DaemonProcess::new(process, host_root);
        let mut environment = daemon.environment(&LAYOUT);
        let flags = daemon.process.map(Process::flags).unwrap_or_default();
        let config_file =
            daemon.cwd.join(flags.path(&["config-file"]).unwrap_or(LAYOUT.config.as_ref()));
        let written = daemon.root.read_with_state(&config_file);
        let parsed = DaemonConfig::parse(written.as_ref().map_or("", |(_, text)| text));
        let outline = match (written, &parsed) {
            (Some((file, text)), Ok(_)) => config::outline(file, &text),
            (_, Err(_)) => ConfigOutline::Invalid,
            _ if daemon.root.exists(&config_file) => ConfigOutline::Opaque,
            _ => ConfigOutline::Absent,
        };
        let mut notices = Vec::new();
        let config = parsed.unwrap_or_else(|problem| {
            notices.push(DockerNotice::ConfigInvalid(problem).into());
            DaemonConfig::default()
        });
        let data_dir = Some(info.docker_root_dir.clone()).filter(|path| path.is_absolute());
        let mut profile = DockerProfile {
            daemon: DaemonProfile {
                socket: adapter.socket.clone(),
                reported_version: fault.is_none().then(|| redactor.quote(&info.server_version)),
                config_files: Vec::from_iter(
                    daemon.root.exists(&config_file).then(|| config_file.clone()),
                ),
                config_is_reported: fault.is_none(),
                data_dir: data_dir.unwrap_or(LAYOUT.root.into()),
                sandbox_image: adapter.sandbox_image.clone(),
                // A daemon that is down has no containers to stop.
                restart: if info.live_restore_enabled
                    || matches!(fault, Some(DaemonFault::Unreachable(CallFailure::Gone(_))))
                {
                    Restart::KeepsContainers
                } else {
                    Restart::StopsContainers
                },
                ..daemon.profile(&LAYOUT, &environment, vec![config_file.clone()])
            },
            version: Version::parse(&info.server_version).unwrap_or(Version(28, 0, 0)),
            storage_driver: redactor.quote(&info.driver),
            store: None,
            registries: info.registries(),
            config_file,
            config: outline,
            has_insecure_flag: flags.get(&["insecure-registry"]).is_some(),
            proxy_source: None,
        };
        if fault.is_none() {
            notices.extend(take_proxies(&info, &config, &flags, &mut environment, &mut profile));
        }
        let pending = config.after_reload(&profile.registries);
        let image_store = info.image_store();
        Self { adapter, daemon, environment, profile, pending, image_store, flags, notices, fault }
    }
}

async fn ask(
    socket: &Path,
    host_root: Option<&Path>,
) -> Result<(Info, Option<Process>), DaemonFault> {
    let root = host_root.map_or_else(Root::own, Root::at);
    let reached = root.resolve(socket).map_err(|error| socket_fault(socket, &error))?;
    let reply = http::get(socket, &reached, Page::Info).await?;
    let info = serde_json::from_slice(&reply.body).map_err(|_| {
        DaemonFault::Unreachable(CallFailure::Refused(Quoted::of("its /info cannot be read")))
    })?;
    // Where systemd has made the socket, the peer is systemd.
    let peer =
        reply.peer.map(Process::with_pid).filter(|it| it.name().as_deref() == Some("dockerd"));
    let serving = || Process::serving("dockerd", socket, host_root.unwrap_or("/".as_ref()));
    Ok((info, peer.or_else(serving)))
}

/// Puts the proxies that are in effect into the environment. `/info` says which those are, but
/// masks a login, which is then taken from where the proxy is set.
fn take_proxies(
    info: &Info,
    config: &DaemonConfig,
    flags: &Flags,
    environment: &mut Environment,
    profile: &mut DockerProfile,
) -> Vec<Notice> {
    let mut notices = Vec::new();
    for (variable, key, reported) in [
        ("HTTP_PROXY", "http-proxy", &info.http_proxy),
        ("HTTPS_PROXY", "https-proxy", &info.https_proxy),
        ("NO_PROXY", "no-proxy", &info.no_proxy),
    ] {
        let (env, reported) = (&environment.env, reported.expose());
        let in_file = config.proxies.get(key).map(Secret::expose).filter(|it| !it.is_empty());
        let candidates = [
            (flags.get(&[key]), Some(ProxySource::Flags)),
            (in_file, Some(ProxySource::ConfigFile)),
            (env.get(variable).or(env.get(&variable.to_lowercase())), None),
        ];
        let found = candidates
            .into_iter()
            .find(|(value, _)| value.is_some_and(|it| is_shown_as(it, reported)));
        if found.is_none() && reported.contains(MASK) {
            notices.push(DockerNotice::ProxyLoginHidden.into());
        }
        let (value, source) = match found {
            Some((value, source)) => (value.unwrap_or_default().to_owned(), source),
            None => (reported.replace(MASK, ""), None),
        };
        if in_file.is_some_and(|written| !is_shown_as(written, reported))
            && environment.changed(&profile.config_file).is_some()
        {
            notices.push(DockerNotice::ProxyNotLoaded.into());
        }
        let source = source.or(in_file.map(|_| ProxySource::ConfigFile));
        profile.proxy_source = profile.proxy_source.or(source);
        if source.is_some() || found.is_none() {
            let others = env.iter().filter(|(other, _)| !other.eq_ignore_ascii_case(variable));
            environment.env = others.chain([(variable, &*value)]).collect();
        }
    }
    notices.dedup();
    notices
}

fn is_shown_as(value: &str, reported: &str) -> bool {
    let after_login = |url: &'_ str| url.rsplit_once('@').map(|(_, rest)| rest.to_owned());
    value == reported || (reported.contains(MASK) && after_login(value) == after_login(reported))
}
