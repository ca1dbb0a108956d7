//! The sources that dockerd tries for a registry, in its order.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use super::config::LOOPBACK;
use crate::{
    model::{
        Host,
        docker::{
            DockerNotice, DockerProfile, DockerRoute, LAYOUT, RegistrySettings, TOKENS_TAKE_OWN_TLS,
        },
        profile::{Address, BadFile, CertsDir, Endpoint, PendingRoute, Route, RouteFault, Scheme},
        runtime::RouteFiles,
    },
    net::{Client, insecure},
    node::{
        containerd::Routes as StoreRoutes,
        host::{Root, TlsLoader, certs_dir},
    },
};

pub struct Routes {
    pub root: Root,
    pub profile: DockerProfile,
    /// The settings after a reload.
    pub pending: RegistrySettings,
    /// How the newer image store reads `certs.d`. None with the classic one.
    pub of_store: Option<StoreRoutes>,
    pub refuses_negative_serials: bool,
}

impl Routes {
    /// The registries that have certificates, mirrors, or leave to be insecure.
    pub fn configured_registries(&self) -> BTreeSet<Host> {
        let RegistrySettings { mirrors, insecure } = &self.profile.registries;
        let insecure = insecure.iter().filter_map(|entry| entry.parse().ok());
        let hub = (!mirrors.is_empty()).then(hub);
        insecure
            .chain(hub)
            .chain(certs_dir::hosts(&self.root, &[LAYOUT.hosts_dir.into()]))
            .collect()
    }

    pub async fn read(&self, registry: &Host, client: &Client) -> Route {
        let mut route = self.with(&self.profile.registries, registry, client).await;
        if self.pending != self.profile.registries {
            let pending =
                self.with(&self.pending, registry, client).await.endpoints.unwrap_or_default();
            let key = |it: &Arc<Endpoint>| (it.address.clone(), it.tls.files.skip_verify);
            if !route.endpoints.iter().flatten().map(key).eq(pending.iter().map(key)) {
                let file = self.profile.config_file.clone();
                route.after_reload = Some(PendingRoute { file, endpoints: pending });
            }
        }
        route
    }

    async fn with(&self, settings: &RegistrySettings, registry: &Host, client: &Client) -> Route {
        let mirrors = if *registry == hub() { &settings.mirrors[..] } else { &[] };
        let entries = [&settings.insecure[..], &LOOPBACK.map(String::from)].concat();
        let mut hosts = Vec::new();
        for address in mirrors.iter().cloned().chain([Address::of_registry(registry)]) {
            let is_hub = *registry == hub() && !mirrors.contains(&address);
            let is_insecure = !is_hub && insecure::is_listed(&entries, &address.host, client).await;
            hosts.push(ListedHost { is_mirror: mirrors.contains(&address), address, is_insecure });
        }
        let is_set_up = hosts.iter().any(|host| host.is_mirror || host.is_insecure);
        let source = is_set_up.then(|| self.profile.daemon.config_files.first().cloned()).flatten();
        match &self.of_store {
            Some(routes) => self.of_store(routes.read(registry), settings, &hosts, source),
            None => self.classic(registry, &hosts, source),
        }
    }

    fn directory_of(&self, host: &Host) -> CertsDir {
        certs_dir::find(&self.root, &[LAYOUT.hosts_dir.into()], LAYOUT.hosts_dir, host)
    }

    fn classic(&self, registry: &Host, hosts: &[ListedHost], source: Option<PathBuf>) -> Route {
        let refuses_negative_serials = self.refuses_negative_serials;
        let loader = TlsLoader { root: &self.root, is_strict: false, refuses_negative_serials };
        // Docker Hub itself never gets a directory, nor does a host that is not verified.
        let directory = |host: &ListedHost| {
            let is_read = !host.is_insecure && (host.is_mirror || *registry != hub());
            is_read.then(|| self.directory_of(&host.address.host))
        };
        let endpoint = |host: &ListedHost| -> Result<_, BadFile> {
            let files = directory(host).map(|directory| {
                certs_dir::load(&loader, &directory, certs_dir::BrokenLink::Fails)
            });
            let mut tls = files.transpose()?.unwrap_or_default();
            tls.files.skip_verify = host.is_insecure;
            Ok(Arc::new(Endpoint {
                is_mirror: host.is_mirror,
                starts_pull_anew: true,
                tls: Arc::new(tls),
                falls_back_to_http: host.is_insecure && !host.is_mirror,
                ..Endpoint::at(host.address.clone())
            }))
        };
        let certs_dirs = hosts.iter().map(|host| (host.address.clone(), directory(host))).collect();
        Route {
            registry: registry.clone(),
            endpoints: hosts
                .iter()
                .map(endpoint)
                .collect::<Result<_, _>>()
                .map_err(RouteFault::File),
            source,
            files: RouteFiles::Docker(DockerRoute { certs_dirs, has_own_file: false }),
            notices: Vec::new(),
            after_reload: None,
        }
    }

    /// The daemon's own settings count only beside a `route` of one host, and only if it has any.
    fn of_store(
        &self,
        mut route: Route,
        settings: &RegistrySettings,
        hosts: &[ListedHost],
        source: Option<PathBuf>,
    ) -> Route {
        let has_own_file =
            route.source.as_ref().is_some_and(|it| it.extension().is_some_and(|end| end == "toml"));
        if let Ok(endpoints) = &mut route.endpoints {
            if let ([own], true) = (&endpoints[..], *settings != RegistrySettings::default()) {
                *endpoints = hosts.iter().map(|host| Arc::new(host.like(own))).collect();
                route.source = route.source.filter(|_| has_own_file).or(source);
            }
            for endpoint in endpoints.iter_mut().map(Arc::make_mut) {
                endpoint.takes_kubelets_login &= !endpoint.is_mirror;
                endpoint.keeps_tls_from_tokens = self.profile.version < TOKENS_TAKE_OWN_TLS;
            }
        }
        let differs_in = if has_own_file {
            Some("the file of hosts in the registry's directory")
        } else if hosts.iter().any(|host| host.is_mirror) {
            Some("mirrors")
        } else {
            let is_listed =
                |host: &ListedHost| settings.insecure.contains(&host.address.host.to_string());
            hosts
                .iter()
                .any(|host| host.is_insecure && !is_listed(host))
                .then_some("ranges of insecure registries")
        };
        let differs_in = differs_in.filter(|_| self.profile.version.0 < 28);
        route.notices.extend(differs_in.map(|point| DockerNotice::OlderRelease(point).into()));
        // Every host gets the registry's own files, unless a file of hosts or `_default` is in
        // force.
        let directory =
            (!has_own_file && !route.uses_default()).then(|| self.directory_of(&route.registry));
        let endpoints = route.endpoints.iter().flatten();
        let certs_dirs = endpoints.map(|it| (it.address.clone(), directory.clone())).collect();
        Route { files: RouteFiles::Docker(DockerRoute { certs_dirs, has_own_file }), ..route }
    }
}

/// A host as the daemon's settings have it.
struct ListedHost {
    address: Address,
    is_mirror: bool,
    is_insecure: bool,
}

impl ListedHost {
    /// With the certificates of the registry's `own` endpoint.
    fn like(&self, own: &Endpoint) -> Endpoint {
        let mut endpoint = own.clone();
        if self.is_mirror {
            endpoint.address = self.address.clone();
            (endpoint.is_mirror, endpoint.is_told_registry) = (true, true);
        }
        if self.is_insecure {
            Arc::make_mut(&mut endpoint.tls).files.set_skip_verify(true);
            endpoint.falls_back_to_http = endpoint.address.scheme == Scheme::Https;
        }
        endpoint
    }
}

fn hub() -> Host {
    Host::new("docker.io", None)
}
