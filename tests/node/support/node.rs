//! The node's files, and the hosts around it.

use std::{fs, net::Ipv4Addr, path::Path, process::Child};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, json};

use super::{
    Answer, Cert, Daemon, NameServer, Registry, Runtime, Server, Site,
    containerd::Containerd,
    lock,
    proxy::{Addresses, Proxy},
    registry::{TOKEN_SIGNATURE, URL_SIGNATURE},
    seal,
};

pub const BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";
pub const HUB: &str = "registry-1.docker.io";
pub const TOKEN_SERVICE: &str = "auth.docker.io";
pub const CDN: &str = "production.cloudflare.docker.com";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Login {
    pub user: &'static str,
    pub password: &'static str,
}

impl Login {
    /// As in a Basic header, or a Docker config's `auth`.
    pub fn encoded(self) -> String {
        STANDARD.encode(format!("{}:{}", self.user, self.password))
    }
}

pub struct Node {
    /// Its settings take effect when it starts, which the first probe or pull sees to.
    pub containerd: Containerd,
    /// Kubelet's, which [`Self::use_runtime`] chooses.
    pub runtime: Runtime,
    /// CRI-O or dockerd, if kubelet uses one.
    pub daemon: Daemon,
    /// The name server in `/etc/resolv.conf`, at 127.0.0.53.
    pub dns: NameServer,
    /// Stands for the public CAs: it is in [`BUNDLE`], and signs for hosts by default.
    pub public_ca: Cert,
    /// What kubelet would offer containerd, in order. With none, the pull is anonymous.
    pub logins: Vec<Login>,
    /// The probe's environment, beside `PATH` and `HOME`.
    pub shell: Vec<(&'static str, String)>,
    /// A command that the probe is run under, such as `setpriv` or `unshare`.
    pub launcher: Vec<String>,
    pub(super) secrets: Vec<String>,
    pub(super) processes: Vec<Child>,
    pub(super) failed_checks: usize,
    docker_logins: Map<String, serde_json::Value>,
    addresses: Addresses,
}

impl Node {
    pub(super) fn new() -> Self {
        #[expect(deprecated, reason = "the fakes need no post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let public_ca = Cert::root("Public Root CA");
        write(BUNDLE, Cert::root("Another Public Root CA").pem() + &public_ca.pem());
        write("/etc/resolv.conf", "nameserver 127.0.0.53\noptions timeout:2 attempts:1\n");
        write("/etc/hosts", "127.0.0.1 localhost node1\n");
        write("/etc/hostname", "node1\n");
        write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
        Self {
            containerd: Containerd::new(),
            runtime: Runtime::Containerd,
            daemon: Daemon::default(),
            dns: NameServer::start("127.0.0.53", Answer::NoSuchName),
            public_ca,
            logins: Vec::new(),
            shell: Vec::new(),
            launcher: Vec::new(),
            secrets: Vec::new(),
            processes: Vec::new(),
            failed_checks: 0,
            docker_logins: Map::new(),
            addresses: Addresses::default(),
        }
    }

    /// The address of `name`, which from the first call on resolves. Nothing listens there yet.
    pub fn address(&self, name: &str) -> Ipv4Addr {
        if let Ok(literal) = name.replace("localhost", "127.0.0.1").parse() {
            return literal;
        }
        let mut addresses = lock(&self.addresses);
        let next =
            u32::from(Ipv4Addr::new(198, 18, 1, 1)) + u32::try_from(addresses.len()).unwrap();
        *addresses.entry(name.to_owned()).or_insert_with(|| {
            self.dns.set(name, Answer::Addresses(vec![Ipv4Addr::from(next).into()]));
            next.into()
        })
    }

    /// Frees `name` for another server, at the next address that it is given.
    pub fn retire(&self, name: &str) {
        let mut addresses = lock(&self.addresses);
        if let Some(address) = addresses.remove(name) {
            addresses.insert(address.to_string(), address);
            self.dns.set(name, Answer::NoSuchName);
        }
    }

    /// A web server that answers 404 until it is given rules.
    pub fn server(&self, site: impl Into<Site>) -> Server {
        let site = site.into();
        let address = self.address(&site.name);
        Server::start(site, address, &self.public_ca)
    }

    pub fn registry(&self, site: impl Into<Site>) -> Registry {
        Registry::on(self.server(site))
    }

    /// Docker Hub's three hosts: [`HUB`], [`TOKEN_SERVICE`] and [`CDN`].
    pub fn docker_hub(&self) -> Registry {
        let hub = self.registry(HUB);
        hub.use_tokens(&self.server(TOKEN_SERVICE));
        hub.redirect_blobs(&self.server(CDN));
        hub
    }

    /// An HTTP proxy that reaches every host of this node, even one that the node cannot resolve.
    pub fn proxy(&self) -> Proxy {
        Proxy::start(self.address(Proxy::NAME), self.addresses.clone())
    }

    /// Writes the `hosts.toml` of a registry name, such as `docker.io`, and returns its path.
    pub fn hosts_toml(&self, registry: &str, text: impl AsRef<str>) -> String {
        self.hosts_file(registry, "hosts.toml", text)
    }

    /// Writes a file beside a registry's `hosts.toml`, and returns its path.
    pub fn hosts_file(&self, registry: &str, name: &str, text: impl AsRef<str>) -> String {
        write(&format!("{}/{registry}/{name}", self.containerd.layout.hosts), text.as_ref())
    }

    /// Adds to kubelet's Docker config and to [`Self::logins`].
    pub fn docker_login(&mut self, key: &str, login: Login) {
        self.docker_logins.insert(key.to_owned(), json!({"auth": login.encoded()}));
        write("/var/lib/kubelet/config.json", json!({"auths": self.docker_logins}).to_string());
        self.logins.push(login);
        self.keep_secret(login);
    }

    /// Empties kubelet's Docker config and [`Self::logins`].
    pub fn docker_logout(&mut self) {
        self.docker_logins.clear();
        self.logins.clear();
        let _ = fs::remove_file("/var/lib/kubelet/config.json");
    }

    /// From now on, a probe that prints this password, plain or encoded, fails the test.
    pub fn keep_secret(&mut self, login: Login) {
        self.secrets.extend([login.password.to_owned(), login.encoded()]);
    }

    pub(super) fn secret_in(&self, text: &str) -> Option<&str> {
        let mut all =
            self.secrets.iter().map(String::as_str).chain([TOKEN_SIGNATURE, URL_SIGNATURE]);
        all.find(|secret| text.contains(secret))
    }

    /// Puts containerd's root on a file system of its own, with tmpfs options such as `size=8m`.
    pub fn disk(&self, options: &str) {
        seal::tmpfs(&self.containerd.layout.root, options);
    }
}

/// Replaces a file, making its directory if need be, and returns its path.
pub fn write(path: &str, content: impl AsRef<[u8]>) -> String {
    fs::create_dir_all(Path::new(path).parent().unwrap()).unwrap();
    // It may be a link out of the node's private directories, as /etc/resolv.conf often is.
    let _ = fs::remove_file(path);
    fs::write(path, content).unwrap_or_else(|error| panic!("{path}: {error}"));
    path.to_owned()
}
