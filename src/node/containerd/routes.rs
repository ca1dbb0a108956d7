//! The hosts that containerd tries for a registry, in its order.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Resolver,
    hosts_dir::{HostsDir, HostsDirs},
    hosts_toml::HostEntry,
    legacy_mirrors::{legacy_hosts, upstream_host},
    outline::read_outline,
};
use crate::{
    model::{
        Host,
        containerd::{ContainerdNotice, HostsFiles, HostsToml, IgnoredFile, Rule},
        profile::{Address, BadFile, Endpoint, Notice, Puller, Route, Scheme, TlsFiles, WhatIf},
        runtime::{RouteFiles, RuntimeNotice},
    },
    node::host::{Environment, Root, TlsLoader, is_own_address},
};

pub struct Routes {
    dirs: HostsDirs,
    config_file: PathBuf,
    puller: Puller,
    /// An operator tries other directories than the node's.
    are_dirs_tried: bool,
    refuses_negative_serials: bool,
}

impl Routes {
    pub fn new(
        resolver: &Resolver,
        environment: &Environment,
        puller: Puller,
        what_if: &WhatIf,
        refuses_negative_serials: bool,
    ) -> Self {
        let dirs = HostsDirs {
            root: hosts_root(&environment.root, what_if),
            cwd: environment.cwd.clone(),
            rules: resolver.rules,
            registries: resolver.config.registries.clone(),
            uses_transfer: resolver.config.uses_transfer,
            distribution: resolver.distribution,
        };
        let config_file = resolver.config_file.clone();
        let are_dirs_tried = what_if.hosts_dirs.is_some();
        Self { dirs, config_file, puller, are_dirs_tried, refuses_negative_serials }
    }

    /// The registries that have settings, or something that looks like them.
    pub fn configured_registries(&self) -> BTreeSet<Host> {
        self.dirs.configured_registries()
    }

    /// Every directory that someone may have meant for this registry.
    pub fn likely_hosts_dirs(&self, registry: &Host) -> Vec<PathBuf> {
        self.dirs.likely_hosts_dirs(registry)
    }

    /// Only CRI's own puller knows the legacy tables.
    fn is_legacy(&self) -> bool {
        self.puller == Puller::Runtime
            && self.dirs.hosts_roots().is_empty()
            && !self.dirs.uses_transfer
    }

    /// Reads the registry's files, as containerd does for every pull.
    pub fn read(&self, registry: &Host) -> Route {
        let mut found = if self.is_legacy() {
            legacy_hosts(&self.dirs, &self.config_file, registry)
        } else {
            self.dirs.hosts_dir(registry)
        };
        // A client is told its directories each time, so others are not meant for it.
        if self.puller == Puller::Runtime {
            let missed = self.dirs.missed_files(registry, &found);
            found.notices.extend(missed);
        }
        if self.are_dirs_tried {
            found.notices.retain(|notice| !is_about_replaced_dir(notice));
        }
        let endpoint = |entry| Ok(Arc::new(self.endpoint(registry, entry)?));
        let files = HostsFiles {
            hosts_file: self.dirs.hosts_file_for(registry),
            hosts_toml: self.hosts_toml(registry, &found),
            is_read: !self.dirs.hosts_roots().is_empty(),
        };
        Route {
            registry: registry.clone(),
            files: RouteFiles::Containerd(files),
            endpoints: match found.obstacle {
                Some(obstacle) => Err(obstacle.into()),
                None => found.entries.into_iter().map(endpoint).collect(),
            },
            source: found.file.or(found.directory),
            notices: found.notices,
            after_reload: None,
        }
    }

    fn hosts_toml(&self, registry: &Host, found: &HostsDir) -> HostsToml {
        let in_force = found.directory.as_ref().map(|directory| directory.join("hosts.toml"));
        let file = in_force.unwrap_or_else(|| self.dirs.hosts_file_for(registry));
        if found.file.as_ref() == Some(&file) {
            read_outline(&self.dirs.root, &file).map_or(HostsToml::Other, HostsToml::InForce)
        } else if self.dirs.root.exists(&file) {
            HostsToml::Other
        } else {
            HostsToml::Absent
        }
    }

    fn endpoint(&self, registry: &Host, mut entry: HostEntry) -> Result<Endpoint, BadFile> {
        let (is_legacy, has) = (self.is_legacy(), |rule| self.dirs.rules.has(rule));
        let mut address = entry.address.take().unwrap_or_else(|| {
            let mut scheme = Scheme::Https;
            if registry.is_loopback() {
                let is_tls_port =
                    has(Rule::LoopbackTriesTls) && matches!(registry.port(), None | Some(443));
                scheme = if is_tls_port { Scheme::Https } else { Scheme::Http };
                entry.tls.set_skip_verify(true);
            }
            (entry.pulls, entry.resolves) = (true, true);
            Address { scheme, host: upstream_host(registry), path: "/v2".into() }
        });
        let falls_back_to_http = !is_legacy
            && has(Rule::TlsSettingsTryTls)
            && address.scheme == Scheme::Http
            && entry.tls != TlsFiles::default()
            && address.host.port().map_or(has(Rule::ClosedPortFallsBack), |port| port != 80);
        if falls_back_to_http {
            address.scheme = Scheme::Https;
        }
        let for_every_host = self.dirs.registries.headers.iter();
        let headers = for_every_host
            .flat_map(|(name, values)| values.iter().map(|value| (name.clone(), value.clone())));
        let token_headers = (headers.clone().filter(|_| !self.dirs.uses_transfer))
            .chain(entry.headers.iter().cloned())
            .filter(|_| has(Rule::HeadersReachTokenService))
            .collect();
        let loader = TlsLoader {
            root: &self.dirs.root,
            is_strict: !is_legacy,
            refuses_negative_serials: self.refuses_negative_serials,
        };
        let is_mirror = address.host != *registry && address.host != upstream_host(registry);
        Ok(Endpoint {
            keeps_tls_from_tokens: false,
            token_headers,
            is_mirror,
            is_told_registry: is_mirror,
            takes_kubelets_login: true,
            is_cache: is_mirror && is_cache(&address.host),
            address,
            shares_tokens: !is_legacy
                && entry.tls == TlsFiles::default()
                && entry.headers.is_empty()
                && entry.dial_timeout.is_none()
                && entry.rewrites.is_empty(),
            pulls: entry.pulls,
            resolves: entry.resolves,
            tls: Arc::new(loader.load(&entry.tls)?),
            falls_back_to_http,
            headers: headers.chain(entry.headers).collect(),
            dial_timeout: entry.dial_timeout,
            rewrites: entry.rewrites,
            moved_prefix: None,
            own_login: None,
            starts_pull_anew: false,
        })
    }
}

/// Google's cache of Docker Hub, or a peer-to-peer one on the node itself, such as Spegel or the
/// one inside k3s. One on a registry's usual ports is an offline mirror, to which people push.
fn is_cache(host: &Host) -> bool {
    let is_on_node = || host.is_loopback() || host.ip().is_some_and(is_own_address);
    host.name().ends_with("mirror.gcr.io")
        || (!matches!(host.port(), None | Some(80 | 443 | 5000)) && is_on_node())
}

/// Where `hosts.toml` is read. The operator's directory may be out of the daemon's sight, as it is
/// in a container or beside a snap's private `/tmp`.
fn hosts_root(daemons: &Root, what_if: &WhatIf) -> Root {
    let own = Root::own();
    let is_shared = |directory: &str| {
        let reached = daemons.resolve(Path::new(directory));
        reached.is_ok_and(|reached| own.same_file(&reached, Path::new(directory)))
    };
    let mut directories = what_if.hosts_dirs.iter().flat_map(|list| list.split(':'));
    if directories.all(is_shared) { daemons.clone() } else { own }
}

/// Whether `notice` only says that the node's own directory is not the one that is tried.
fn is_about_replaced_dir(notice: &Notice) -> bool {
    let Notice::Runtime(RuntimeNotice::Containerd(notice)) = notice else { return false };
    matches!(notice, ContainerdNotice::HostsIgnored { why: IgnoredFile::OutsideConfigPath, .. })
}

#[cfg(all(test, feature = "node"))]
mod tests {
    use super::*;
    use crate::{
        model::{Redactor, Reference, containerd::Rules},
        node::{
            containerd::{DaemonConfig, Installation},
            host::fixture,
        },
    };

    const CONFIG: &str = "/etc/containerd/config.toml";
    const WITH_PATH: &str =
        "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.registry]\nconfig_path = '/c'";

    fn urls(version: &str, files: &[(&str, &str)], image: &str) -> Vec<String> {
        let (base, root) = fixture(files);
        let mut node =
            Installation::read("/s".as_ref(), None, Some(base.path()), &Redactor::default());
        node.rules = Rules::of(version);
        node.config = DaemonConfig::load(&root, CONFIG.as_ref(), node.rules);
        let routes = Routes::new(
            &node.resolver(),
            &node.environment(),
            Puller::Runtime,
            &WhatIf::default(),
            false,
        );
        let reference: Reference = image.parse().unwrap();
        let endpoints = routes.read(&reference.registry).endpoints.unwrap();
        let fallback =
            |endpoint: &Endpoint| if endpoint.falls_back_to_http { " or http" } else { "" };
        endpoints
            .iter()
            .map(|endpoint| format!("{}{}", endpoint.url_of(&reference, "x"), fallback(endpoint)))
            .collect()
    }

    #[test]
    fn a_mirror_is_told_the_namespace() {
        let files = [(CONFIG, WITH_PATH), ("/c/_default/hosts.toml", "[host.m]")];
        assert_eq!(
            urls("1.7.24", &files, "nginx"),
            [
                "https://m/v2/library/nginx/x?ns=docker.io",
                "https://registry-1.docker.io/v2/library/nginx/x"
            ]
        );
    }

    #[test]
    fn loopback_depends_on_version_and_mode() {
        let first =
            |version, config| urls(version, &[(CONFIG, config)], "localhost:5000/a").remove(0);
        assert_eq!(first("1.6.20", WITH_PATH), "http://localhost:5000/v2/a/x");
        assert_eq!(first("1.7.24", WITH_PATH), "https://localhost:5000/v2/a/x or http");
        assert_eq!(first("1.7.24", "version = 2"), "http://localhost:5000/v2/a/x");
        assert_eq!(first("2.1.9", "version = 3"), "https://localhost:5000/v2/a/x or http");
    }

    #[test]
    fn plain_http_without_a_port_is_tried_over_tls_only_from_1_7_24() {
        let hosts = "[host.'http://m']\nskip_verify = true";
        let files = [(CONFIG, WITH_PATH), ("/c/quay.io/hosts.toml", hosts)];
        let first = |version| urls(version, &files, "quay.io/a").remove(0);
        assert_eq!(first("1.7.23"), "http://m/v2/a/x?ns=quay.io");
        assert_eq!(first("1.7.24"), "https://m/v2/a/x?ns=quay.io or http");
    }

    #[test]
    fn legacy_paths_get_no_v2() {
        let config = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.registry.mirrors.'*']\n\
            endpoint = ['m/p', 'http://quay.io']";
        assert_eq!(
            urls("1.7.24", &[(CONFIG, config)], "quay.io/a"),
            ["https://m/p/a/x?ns=quay.io", "http://quay.io/v2/a/x"]
        );
    }

    #[test]
    fn only_k3s_rewrites_and_never_upstream() {
        let hosts = "server = ''\n[host.m]\n[host.m.rewrite]\n'^team/(.*)' = '/cache/$1'";
        let files = [(CONFIG, WITH_PATH), ("/c/quay.io/hosts.toml", hosts)];
        assert_eq!(
            urls("v1.7.23-k3s2", &files, "quay.io/team/a"),
            ["https://m/v2/cache/a/x?ns=quay.io", "https://quay.io/v2/team/a/x"]
        );
        assert_eq!(urls("1.7.23", &files, "quay.io/team/a")[0], "https://m/v2/team/a/x?ns=quay.io");
    }
}
