//! Combinations of daemon.json's mirrors, insecure registries and proxies, and of certs.d.

use std::{fmt, fs};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    PER_DAEMON, compare_all,
    generate::{ClientCert, Fault, Host, PathPrefix, Proxying, Reach, Scheme, choice, rng},
    served::{self, Served},
    turns::{self, Common, Turn},
};
use crate::support::{DAEMON_HOME, HUB, Image, Node, Proxy, Runtime, write};

const CERTS: &str = "/etc/docker/certs.d";

choice! {
    /// Whose image it is, and where its mirrors are listed.
    Target { DockerHub: 8, OtherWithoutMirrors: 7, OtherWithHubsMirrors: 1, OtherWithHostsToml: 3 }
}
choice! {
    /// How an insecure host is listed.
    Insecure { ByName: 8, ByRange: 3, WithoutPort: 1, Unlisted: 2 }
}
choice!(CaName { Crt: 18, Pem: 1, Cert: 1 });

#[derive(Clone, Copy, Debug)]
struct Daemon {
    runtime: Runtime,
    proxying: Proxying,
    proxies_in_daemon_json: bool,
    binds_socket: bool,
}

impl Daemon {
    fn generate(runtime: Runtime, seed: u64, number: u64) -> Self {
        let rng = &mut rng(seed, 0, number);
        let proxying = Proxying::draw(rng);
        Self { runtime, proxying, proxies_in_daemon_json: rng.bool(), binds_socket: rng.bool() }
    }

    /// Returns the settings that no combination changes, too.
    fn set_up(self, node: &mut Node) -> (Proxy, Value) {
        node.use_runtime(self.runtime);
        node.daemon.binds_socket = self.binds_socket;
        let (proxy, env) = served::proxy(node, self.proxying);
        // A key that is left out keeps its value at a reload.
        let mut settings = json!({"registry-mirrors": [], "insecure-registries": []});
        if self.proxies_in_daemon_json {
            let key = |variable: &str| variable.to_lowercase().replace('_', "-");
            settings["proxies"] = env.into_iter().map(|(name, it)| (key(name), it)).collect();
        } else {
            node.daemon.env = env;
        }
        (proxy, settings)
    }
}

struct Combination<'a> {
    daemon: Daemon,
    proxy: &'a Proxy,
    settings: &'a Value,
    common: Common,
    target: Target,
    insecure: Insecure,
    ca_name: CaName,
    mirrors: Vec<Host>,
    upstream: Host,
}

impl<'a> Combination<'a> {
    fn generate(seed: u64, number: u64, daemon: Daemon, fixed: &'a (Proxy, Value)) -> Self {
        let rng = &mut rng(seed, 1, number);
        let target = Target::draw(rng);
        let mirrors = if target == Target::OtherWithoutMirrors { 0 } else { rng.u8(..3) };
        let mut host = || {
            let mut host = Host { prefix: PathPrefix::None, ..Host::draw(rng) };
            // The classic store tries for 50 s; a test of its own has that.
            if host.fault == Fault::CutAlways && daemon.runtime == Runtime::Docker {
                host.fault = Fault::NoLayer;
            }
            host
        };
        let (mirrors, mut upstream) = ((0..mirrors).map(|_| host()).collect(), host());
        if target == Target::DockerHub {
            (upstream.scheme, upstream.custom_port) = (Scheme::Https, false);
            upstream.client_cert = ClientCert::NotAsked;
            if !matches!(upstream.reach, Reach::ProxyOnly | Reach::NoListener) {
                upstream.reach = Reach::Anyone;
            }
        }
        Self {
            daemon,
            proxy: &fixed.0,
            settings: &fixed.1,
            common: Common::draw(rng, number),
            target,
            insecure: Insecure::draw(rng),
            ca_name: CaName::draw(rng),
            mirrors,
            upstream,
        }
    }

    fn write_settings(&self, node: &Node, upstream: &Served, mirrors: &[Served]) {
        let mut settings = self.settings.clone();
        let hosts = mirrors.iter().chain([upstream]);
        let listed = hosts.filter(|it| it.is_insecure()).filter_map(|it| match self.insecure {
            Insecure::ByName => Some(it.authority.clone()),
            Insecure::ByRange => Some(format!("{}/32", node.address(&it.name))),
            Insecure::WithoutPort => Some(it.name.clone()),
            Insecure::Unlisted => None,
        });
        settings["insecure-registries"] = listed.collect();
        if self.target == Target::OtherWithHostsToml {
            let table = |it: &Served| format!("[host.{:?}]\n{}", it.url, it.hosts_toml_settings());
            let toml =
                upstream.hosts_toml_settings() + &mirrors.iter().map(table).collect::<String>();
            write(&format!("{CERTS}/{}/hosts.toml", upstream.authority), toml);
        } else {
            settings["registry-mirrors"] = mirrors.iter().map(|it| &*it.url).collect();
        }
        node.daemon_json(settings);
    }
}

impl Turn for Combination<'_> {
    fn common(&self) -> &Common {
        &self.common
    }

    fn clear(&self, node: &mut Node) {
        // Its client for tokens keeps connections, which would lead to an earlier Docker Hub.
        if node.runtime == Runtime::DockerOnContainerd && self.target == Target::DockerHub {
            node.start();
            node.stop(Signal::TERM);
            node.start();
        }

        node.daemon_json(self.settings.clone());
        node.retire(HUB);
        let _ = fs::remove_dir_all(CERTS);
    }

    fn set_up(&self, node: &mut Node, image: &Image) -> String {
        let label = |role: &str| format!("{role}-{}", self.common.number);
        let is_hub = self.target == Target::DockerHub;
        let upstream = if is_hub {
            Served::start_as(HUB.into(), node, self.proxy, &label("hub"), &self.upstream, image)
        } else {
            Served::start(node, self.proxy, &label("upstream"), &self.upstream, image)
        };
        let serve = |(index, host)| {
            Served::start(node, self.proxy, &label(&format!("mirror{index}")), host, image)
        };
        let mirrors: Vec<_> = self.mirrors.iter().enumerate().map(serve).collect();
        let domain = if is_hub { "docker.io" } else { &upstream.authority };
        let ca = format!("ca.{:?}", self.ca_name).to_lowercase();
        upstream.write_certificates(&format!("{CERTS}/{domain}"), &ca);
        for mirror in &mirrors {
            mirror.write_certificates(&format!("{CERTS}/{}", mirror.authority), &ca);
        }
        self.write_settings(node, &upstream, &mirrors);

        // dockerd has no logins of its own, so these must not count.
        self.common.log_in(node, domain, &format!("{DAEMON_HOME}/.docker/config.json"), &[domain]);
        let path = self.common.path(image);
        if is_hub { path } else { format!("{domain}/{path}") }
    }
}

impl fmt::Debug for Combination<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { daemon, common, target, insecure, ca_name, .. } = self;
        writeln!(f, "{daemon:?}\n{common:?}\n{target:?}, insecure: {insecure:?}, CA: {ca_name:?}")?;
        for mirror in &self.mirrors {
            writeln!(f, "mirror {mirror:?}")?;
        }
        write!(f, "upstream {:?}", self.upstream)
    }
}

fn compare_on(runtime: Runtime) {
    compare_all(&format!("{runtime:?}"), |node, seed, numbers| {
        let daemon = Daemon::generate(runtime, seed, numbers[0] / PER_DAEMON);
        let fixed = daemon.set_up(node);
        let generate = |&number| Combination::generate(seed, number, daemon, &fixed);
        turns::compare(node, seed, numbers.iter().map(generate))
    });
}

#[test]
#[ignore = "needs dockerd"]
fn the_verdict_is_the_classic_stores() {
    compare_on(Runtime::Docker);
}

#[test]
#[ignore = "needs dockerd"]
fn the_verdict_is_the_containerd_stores() {
    compare_on(Runtime::DockerOnContainerd);
}
