//! The settings that a pull uses, read once. Reading them writes nothing.
//!
//! They come from the running daemon: its command line, environment and root under `/proc`. The
//! caller's own count only under `--view caller`, or when no daemon answers.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{NodeOptions, what_if};
use crate::{
    model::{
        Platform, Quoted,
        profile::{
            ChangedFile, Distribution, EnvSource, Eviction, NodeProfile, Notice, ProxySettings,
            Puller, Route, SystemRoots, Unfollowed,
        },
        runtime::RuntimeProfile,
    },
    net::{ClientSettings, Limits, tls::Trust},
    node::{
        credentials::{Credentials, LoginFiles},
        host::{
            DEFAULT_ROOT_DIR, Environment, GoSettings, Kubelet, Process, Root, load_resolver,
            load_roots, macos, node_name, trust_store,
        },
    },
    registry::RegistryRules,
};

pub struct Settings {
    pub profile: NodeProfile,
    pub environment: Environment,
    pub kubelet: Option<Kubelet>,
    pub credentials: Credentials,
    pub client: ClientSettings,
    pub registry_rules: RegistryRules,
    /// How many of one image's layers the puller downloads at a time.
    pub parallel_downloads: usize,
}

/// Where a runtime's daemon runs.
pub struct DaemonSite {
    /// None if it is out of sight.
    pub process: Option<Process>,
    pub root: Root,
    pub cwd: PathBuf,
    /// None if it does not answer.
    pub environment: Option<Environment>,
    pub distribution: Distribution,
}

/// What the puller has around it, whichever runtime that is.
pub struct Surroundings {
    pub environment: Environment,
    pub go: GoSettings,
    /// Kubelet's disk thresholds, or None where no kubelet runs.
    pub eviction: Option<Eviction>,
    name: String,
    distribution: Distribution,
    kubelet: Option<Kubelet>,
    credentials: Credentials,
}

/// What a runtime's own settings say of a pull.
pub struct RuntimeSettings {
    pub profile: RuntimeProfile,
    pub registry_rules: RegistryRules,
    pub limits: Limits,
    pub refuses_negative_serials: bool,
    pub parallel_downloads: usize,
    pub config_notices: Vec<Notice>,
    /// About the running daemon.
    pub daemon_notices: Vec<Notice>,
}

impl Surroundings {
    pub fn read(site: DaemonSite, options: &NodeOptions) -> Self {
        let DaemonSite { process, root, cwd, environment, distribution } = site;
        let beside = process.unwrap_or_else(Process::own);
        let mut kubelet = match options.puller {
            Puller::OnBehalf => None,
            Puller::Runtime | Puller::Caller | Puller::GetUrl => Kubelet::find(beside, &root),
        };
        let auth_file = options.auth_file.clone();
        let (mut environment, credentials) = match options.puller {
            Puller::Runtime => {
                let environment =
                    environment.unwrap_or_else(|| Environment::of_caller(options.root(), cwd));
                lend_environment(&environment, distribution, kubelet.as_mut());
                let files = LoginFiles::of_kubelet(kubelet.as_ref(), &environment.root);
                let credentials = Credentials::read(files, auth_file)
                    .with_providers(kubelet.as_ref(), options.run_credential_providers);
                (environment, credentials)
            }
            Puller::Caller | Puller::GetUrl => {
                let cwd = std::env::current_dir().unwrap_or(cwd);
                let environment = Environment::of_caller(options.root(), cwd);
                let credentials = Credentials::read(LoginFiles::of_caller(&environment), auth_file)
                    .with_docker_logins(&environment.root);
                (environment, credentials)
            }
            Puller::OnBehalf => (Environment::of_caller(root.clone(), cwd), Credentials::default()),
        };
        what_if::change_env(&mut environment.env, &options.what_if);
        let may_be_hidden =
            process.is_none() && root.exists(Path::new(DEFAULT_ROOT_DIR).join("pods"));
        let eviction = kubelet.as_ref().map(|kubelet| kubelet.eviction.clone());
        Self {
            go: GoSettings::of(process, &environment.env),
            eviction: eviction.or_else(|| may_be_hidden.then(Kubelet::default_eviction)),
            name: node_name(process, &environment.root),
            environment,
            distribution,
            kubelet,
            credentials,
        }
    }
}

impl Settings {
    pub fn new(around: Surroundings, runtime: RuntimeSettings, options: &NodeOptions) -> Self {
        let Surroundings { environment, go, name, distribution, kubelet, credentials, .. } = around;
        let Environment { root, env, .. } = &environment;
        let proxy = ProxySettings::from_env(env);
        let mut roots = load_roots(root, env);
        let trust_store = trust_store(root, env);
        macos::add_keychain(&mut roots);
        let new_root_files = changed_root_files(&roots, &environment);
        let roots = Arc::new(what_if::add_roots(roots, &options.what_if));
        let mut resolver = load_resolver(root, &name);
        macos::add_system_resolver(&mut resolver);
        resolver.edns = go.uses_edns();
        let image_service = (kubelet.as_ref().zip(runtime.profile.socket()))
            .filter(|_| options.puller == Puller::Runtime)
            .and_then(|(kubelet, socket)| other_image_service(kubelet, socket));
        let notices = (runtime.config_notices.into_iter())
            .chain(proxy.malformed.iter().map(|&variable| Notice::ProxyMalformed { variable }))
            .chain(runtime.daemon_notices)
            .chain(go.unfollowed().chain(image_service).map(Notice::Unfollowed))
            .collect();
        Self {
            client: ClientSettings {
                resolver: resolver.clone(),
                proxy: proxy.clone(),
                trust: Trust {
                    roots: roots.clone(),
                    refuses_negative_serials: runtime.refuses_negative_serials,
                    reads_common_name: false,
                },
                key_share: go.key_share(),
                limits: runtime.limits,
                address_turn: options.address_turn,
                is_on_behalf: options.puller == Puller::OnBehalf,
            },
            profile: NodeProfile {
                name: Quoted::of(name),
                puller: options.puller,
                distribution,
                platform: options.platform.clone().unwrap_or_else(Platform::native),
                runtime: runtime.profile,
                env_source: environment.source.clone(),
                trust_store,
                new_root_files,
                what_if: options.what_if.clone(),
                login_file: credentials.first_file.clone(),
                has_host_root: options.host_root.is_some(),
                proxy,
                roots,
                resolver,
                notices,
            },
            registry_rules: runtime.registry_rules,
            parallel_downloads: runtime.parallel_downloads,
            environment,
            kubelet,
            credentials,
        }
    }

    /// A notice, if the node may resolve one of the route's hosts in a way that the probe does not.
    pub fn unfollowed_name_source(&self, route: &Route) -> Option<Notice> {
        let mut hosts = route.endpoints.iter().flatten().map(|endpoint| &endpoint.address.host);
        let source =
            hosts.find_map(|host| self.profile.resolver.multicast_source_for(host.name()))?;
        Some(Notice::Unfollowed(Unfollowed::MulticastDns(Quoted::of(source))))
    }
}

/// Some if kubelet does not ask for images at `probed`.
fn other_image_service(kubelet: &Kubelet, probed: &Path) -> Option<Unfollowed> {
    let socket = kubelet.image_socket.as_deref()?;
    let runtimes = [Some(probed), kubelet.runtime_socket.as_deref()];
    let is_same = |runtime: &Path| runtime == socket || kubelet.root.same_file(runtime, socket);
    (!runtimes.into_iter().flatten().any(is_same)).then(|| Unfollowed::ImageService(socket.into()))
}

/// k3s overwrites its own environment, which its runtime has inherited.
fn lend_environment(
    daemons: &Environment,
    distribution: Distribution,
    kubelet: Option<&mut Kubelet>,
) {
    let stands_in = match daemons.source {
        EnvSource::Daemon(_) => distribution.is_k3s_family(),
        EnvSource::ServiceFiles => true,
        EnvSource::Caller => false,
    };
    if let Some(kubelet) = kubelet.filter(|kubelet| stands_in && kubelet.env.is_empty()) {
        kubelet.env = daemons.env.clone();
        kubelet.env_is_guess = true;
    }
}

fn changed_root_files(roots: &SystemRoots, environment: &Environment) -> Vec<ChangedFile> {
    let mut files: Vec<_> = roots.anchors.iter().map(|anchor| &anchor.file).collect();
    files.dedup();
    files.into_iter().filter_map(|file| environment.changed(file)).collect()
}
