//! Docker Engine's settings, routes and faults, as plain values.

use std::path::PathBuf;

use super::{
    Cause, Quoted,
    containerd::ContainerdProfile,
    profile::{Address, CertsDir, DaemonProfile, Endpoint, FileState, Layout, Version},
};

pub const LAYOUT: Layout = Layout {
    name: "stock",
    daemon: "docker",
    socket: "/run/docker.sock",
    config: "/etc/docker/daemon.json",
    root: "/var/lib/docker",
    hosts_dir: "/etc/docker/certs.d",
    registries: None,
    env_files: &["/etc/systemd/system/docker.service.d/*.conf"],
    program: None,
    units: None,
    env_prefix: "",
    snap_service: None,
};

/// Before this release, the newer image store asks for tokens without a registry's TLS settings.
pub const TOKENS_TAKE_OWN_TLS: Version = Version(29, 5, 0);

#[derive(Clone, Debug, Default)]
pub struct DockerProfile {
    pub daemon: DaemonProfile,
    pub version: Version,
    pub storage_driver: Quoted,
    /// The daemon behind the image store. None with the classic store.
    pub store: Option<ContainerdProfile>,
    /// As the daemon reports them.
    pub registries: RegistrySettings,
    /// `daemon.json`, whether or not it exists.
    pub config_file: PathBuf,
    pub config: ConfigOutline,
    /// A flag lists insecure registries. The same key in the file would keep dockerd from starting.
    pub has_insecure_flag: bool,
    /// What sets a proxy's variable in place of the environment.
    pub proxy_source: Option<ProxySource>,
}

/// The settings that a reload changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RegistrySettings {
    /// For Docker Hub alone.
    pub mirrors: Vec<Address>,
    /// Names with their ports, and ranges of addresses.
    pub insecure: Vec<String>,
}

/// `daemon.json` as a fix finds it. No value is kept, as a proxy's may hold a password.
#[derive(Clone, Debug, Default)]
pub enum ConfigOutline {
    #[default]
    Absent,
    Invalid,
    /// It has a form that no script should edit.
    Opaque,
    Object {
        file: FileState,
        /// The offset just inside the list `insecure-registries`, or else inside the object.
        offset: usize,
        has_list: bool,
        /// Nothing is in that list or object yet.
        is_empty: bool,
    },
}

impl ConfigOutline {
    pub fn is_invalid(&self) -> bool {
        matches!(self, Self::Invalid)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxySource {
    ConfigFile,
    Flags,
}

impl DockerProfile {
    /// The settings that decide a pull and that no route's hosts show, in one line each.
    pub fn pull_rules(&self) -> Vec<String> {
        self.registries.insecure.iter().map(|entry| format!("insecure: {entry}")).collect()
    }
}

#[derive(Clone, Debug, Default)]
pub struct DockerRoute {
    /// For each host, the directory whose certificates count. Some hosts have none.
    pub certs_dirs: Vec<(Address, Option<CertsDir>)>,
    /// The hosts come from a file in the registry's directory, and not from the daemon's settings.
    pub has_own_file: bool,
}

impl DockerRoute {
    pub fn certs_dir(&self, endpoint: &Endpoint) -> Option<&CertsDir> {
        self.certs_dirs.iter().find(|(address, _)| *address == endpoint.address)?.1.as_ref()
    }

    pub fn takes_a_ca_for_each_host(&self) -> bool {
        self.certs_dirs.iter().all(|(_, directory)| directory.is_some())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DockerFault {
    /// dockerd answers, and cri-dockerd does not, at this socket.
    AdapterDown(PathBuf),
    /// The daemon behind the image store does not answer the probe, at this socket.
    StoreOutOfReach(PathBuf),
    /// The image has a zstd layer, which a release before 23 may not unpack.
    Zstd,
}

impl DockerFault {
    pub fn cause(&self) -> Cause {
        match self {
            Self::AdapterDown(_) => Cause::RuntimeUnreachable,
            Self::StoreOutOfReach(_) => Cause::RuntimeAbsent,
            Self::Zstd => Cause::UnknownSetting,
        }
    }

    pub fn fails_the_pull(&self) -> bool {
        matches!(self, Self::AdapterDown(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DockerNotice {
    /// dockerd keeps what it has loaded, and would not start again.
    ConfigInvalid(Quoted),
    /// A release before 28 differs from the probe in this point, on which the pull depends.
    OlderRelease(&'static str),
    /// `daemon.json` has other proxies than the daemon uses.
    ProxyNotLoaded,
    /// Its proxy has a login, which is in none of the places that the probe can read.
    ProxyLoginHidden,
}

impl DockerNotice {
    pub fn cause(&self) -> Cause {
        match self {
            Self::ConfigInvalid(_) => Cause::HostsInvalid,
            Self::OlderRelease(_) => Cause::UnknownSetting,
            Self::ProxyNotLoaded => Cause::ConfigStale,
            Self::ProxyLoginHidden => Cause::ConfigUnreadable,
        }
    }
}
