//! The settings that a pull uses, read once. Reading them writes nothing.
//!
//! They come from the running daemon: its command line, environment and root under `/proc`. The
//! caller's own count only under `--view caller`, or when no daemon answers.

use std::{path::Path, sync::Arc};

use super::{NodeOptions, what_if};
use crate::{
    model::{
        Host, Platform, Quoted,
        observation::{DaemonFault, RuntimeKind},
        profile::{
            ChangedFile, ContainerdProfile, EnvSource, Eviction, NodeProfile, Notice,
            ProxySettings, Puller, Route, SystemRoots, Unfollowed,
        },
    },
    net::{ClientSettings, tls::Trust},
    node::{
        containerd::{Installation, Routes, Verifiers, read_setup},
        credentials::{Credentials, LoginFiles},
        host::{
            DEFAULT_ROOT_DIR, Environment, GoSettings, Kubelet, Process, Root, load_resolver,
            load_roots, node_name,
        },
    },
    registry::RegistryRules,
};

pub struct Settings {
    pub profile: NodeProfile,
    pub environment: Environment,
    pub kubelet: Option<Kubelet>,
    pub credentials: Credentials,
    pub routes: Routes,
    pub verifiers: Verifiers,
    pub client: ClientSettings,
    pub registry_rules: RegistryRules,
    /// How many of one image's layers the puller downloads at a time.
    pub parallel_downloads: usize,
}

impl Settings {
    /// Under `--view caller` this leaves in `containerd` only what a client of it would use.
    /// `fault` is why no daemon answers.
    pub fn read(
        containerd: &mut Installation,
        fault: Option<&DaemonFault>,
        options: &NodeOptions,
    ) -> Self {
        let daemon_answers = fault.is_none();
        let is_displaced = if let Some(DaemonFault::NotContainerd { runtime }) = fault {
            containerd.config.keep_only_hosts_dir(certificate_dirs(runtime.kind), containerd.rules);
            true
        } else {
            false
        };
        // Like a client, another runtime reads none of containerd's directories and tables.
        let routes_of = if is_displaced { Puller::Caller } else { options.puller };
        let mut kubelet =
            Kubelet::find(containerd.process.unwrap_or_else(Process::own), &containerd.root);
        let callers_root = || options.host_root.as_ref().map_or_else(Root::own, Root::at);
        let auth_file = options.auth_file.clone();
        let (mut environment, credentials, distance) = match options.puller {
            Puller::Containerd => {
                let environment = if daemon_answers {
                    containerd.environment()
                } else {
                    Environment::of_caller(callers_root(), containerd.cwd.clone())
                };
                lend_environment(&environment, containerd, kubelet.as_mut());
                let files = LoginFiles::of_kubelet(kubelet.as_ref(), &environment.root);
                let credentials = Credentials::read(files, auth_file)
                    .with_providers(kubelet.as_ref(), options.run_credential_providers);
                (
                    environment,
                    credentials,
                    containerd.distance_from_probe().filter(|_| daemon_answers),
                )
            }
            Puller::Caller | Puller::GetUrl => {
                containerd.config.keep_only_hosts_dir(&options.hosts_dir, containerd.rules);
                let cwd = std::env::current_dir().unwrap_or_else(|_| containerd.cwd.clone());
                let environment = Environment::of_caller(callers_root(), cwd);
                let credentials = Credentials::read(LoginFiles::of_caller(&environment), auth_file);
                (environment, credentials, None)
            }
        };
        let tried = &options.what_if;
        what_if::change_env(&mut environment.env, tried);
        let Environment { root, env, .. } = &environment;
        let (go, name) =
            (GoSettings::of(containerd.process, env), node_name(containerd.process, root));
        let (proxy, roots) = (ProxySettings::from_env(env), load_roots(root, env));
        let new_root_files = changed_root_files(&roots, &environment);
        let roots = Arc::new(what_if::add_roots(roots, tried));
        let mut resolver = load_resolver(root, &name);
        resolver.edns = go.uses_edns();
        let notices = (containerd.config.notices.iter().cloned())
            .chain(proxy.malformed.iter().map(|&variable| Notice::ProxyMalformed { variable }))
            .chain(distance)
            .chain(
                containerd.stale_files(&environment).into_iter().filter(|_| tried.config.is_none()),
            )
            .chain(go.unfollowed().map(Notice::Unfollowed))
            .collect();
        let refuses_negative_serials = containerd.refuses_negative_serials(&go);
        let setup = Arc::new(read_setup(containerd, &environment));
        let mut of_daemon =
            ContainerdProfile { is_displaced, setup, ..containerd.profile(&environment) };
        // What is tried is tried on the files as they stand, whatever the daemon has loaded.
        of_daemon.has_newer_config &= !tried.is_set();
        let of_hosts = what_if::hosts_environment(&environment, tried);
        Self {
            client: ClientSettings {
                resolver: resolver.clone(),
                proxy: proxy.clone(),
                trust: Trust {
                    roots: roots.clone(),
                    refuses_negative_serials,
                    reads_common_name: false,
                },
                key_share: go.key_share(),
                limits: containerd.limits(options.timeout),
                address_turn: options.address_turn,
            },
            profile: NodeProfile {
                name: Quoted::of(name),
                puller: options.puller,
                distribution: containerd.distribution,
                platform: options.platform.clone().unwrap_or_else(Platform::native),
                containerd: of_daemon,
                env_source: environment.source.clone(),
                new_root_files,
                what_if: tried.clone(),
                login_file: credentials.first_file.clone(),
                has_host_root: options.host_root.is_some(),
                proxy,
                roots,
                resolver,
                notices,
            },
            verifiers: Verifiers::find(containerd.config.verifiers.as_ref(), &environment),
            routes: Routes::new(containerd, &of_hosts, routes_of, refuses_negative_serials),
            registry_rules: containerd.registry_rules(env),
            parallel_downloads: containerd.config.downloads,
            environment,
            kubelet,
            credentials,
        }
    }

    pub fn read_route(&self, registry: &Host) -> Route {
        let mut route = self.routes.read(registry);
        route.notices.retain(|it| !what_if::is_about_replaced_dir(it, &self.profile.what_if));
        let mut hosts = route.endpoints.iter().flatten().map(|endpoint| &endpoint.address.host);
        let source = hosts.find_map(|host| self.profile.resolver.multicast_source_for(host.name()));
        let unfollowed = source.map(|source| Unfollowed::MulticastDns(Quoted::of(source)));
        route.notices.extend(unfollowed.map(Notice::Unfollowed));
        route
    }

    /// Kubelet's disk thresholds, or None where no kubelet runs.
    pub fn eviction(&self, containerd: &Installation) -> Option<Eviction> {
        let may_be_hidden = containerd.process.is_none()
            && containerd.root.exists(Path::new(DEFAULT_ROOT_DIR).join("pods"));
        let seen = self.kubelet.as_ref().map(|kubelet| kubelet.eviction.clone());
        seen.or_else(|| may_be_hidden.then(Kubelet::default_eviction))
    }
}

/// These runtimes keep a registry's CA and client certificate as containerd's loose files are kept.
fn certificate_dirs(runtime: RuntimeKind) -> &'static str {
    match runtime {
        RuntimeKind::CriO => "/etc/containers/certs.d:/etc/docker/certs.d",
        RuntimeKind::Docker => "/etc/docker/certs.d",
        RuntimeKind::Containerd | RuntimeKind::Unknown => "",
    }
}

/// k3s overwrites its own environment, which its containerd has inherited.
fn lend_environment(
    daemons: &Environment,
    containerd: &Installation,
    kubelet: Option<&mut Kubelet>,
) {
    let stands_in = match daemons.source {
        EnvSource::Daemon(_) => containerd.distribution.is_k3s_family(),
        EnvSource::ServiceFiles => true,
        EnvSource::Caller => false,
    };
    if let Some(kubelet) = kubelet.filter(|kubelet| stands_in && kubelet.env.is_empty()) {
        (kubelet.env, kubelet.env_is_guess) = (daemons.env.clone(), true);
    }
}

fn changed_root_files(roots: &SystemRoots, environment: &Environment) -> Vec<ChangedFile> {
    let mut files: Vec<_> = roots.anchors.iter().map(|anchor| &anchor.file).collect();
    files.dedup();
    files.into_iter().filter_map(|file| environment.changed(file)).collect()
}
