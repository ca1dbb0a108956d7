//! The node's real containerd: its settings and its process.

use std::{
    fmt::{self, Write},
    fs::{self, File},
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use super::{grpc::Client, seal, sh, wait_until, write};

const LOG: &str = "/var/log/containerd.log";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// Where a Kubernetes distribution keeps containerd's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub socket: String,
    pub config: String,
    pub root: String,
    pub hosts: String,
}

impl Layout {
    pub fn stock() -> Self {
        Self {
            socket: "/run/containerd/containerd.sock".into(),
            config: "/etc/containerd/config.toml".into(),
            root: "/var/lib/containerd".into(),
            hosts: "/etc/containerd/certs.d".into(),
        }
    }

    /// `product` is `k3s` or `rke2`.
    pub fn rancher(product: &str) -> Self {
        let agent = format!("/var/lib/rancher/{product}/agent");
        Self {
            socket: "/run/k3s/containerd/containerd.sock".into(),
            config: format!("{agent}/etc/containerd/config.toml"),
            root: format!("{agent}/containerd"),
            hosts: format!("{agent}/etc/containerd/certs.d"),
        }
    }

    pub fn k0s() -> Self {
        Self {
            socket: "/run/k0s/containerd.sock".into(),
            config: "/etc/k0s/containerd.toml".into(),
            root: "/var/lib/k0s/containerd".into(),
            hosts: "/etc/k0s/certs.d".into(),
        }
    }

    pub fn talos() -> Self {
        let (config, hosts) = ("/etc/cri/containerd.toml".into(), "/etc/cri/conf.d/hosts".into());
        Self { config, hosts, ..Self::stock() }
    }

    pub fn microk8s() -> Self {
        Self {
            socket: "/var/snap/microk8s/common/run/containerd.sock".into(),
            config: "/var/snap/microk8s/current/args/containerd.toml".into(),
            root: "/var/snap/microk8s/common/var/lib/containerd".into(),
            hosts: "/var/snap/microk8s/current/args/certs.d".into(),
        }
    }
}

pub struct Containerd {
    pub version: Version,
    pub layout: Layout,
    /// The config file's `version`: by default the one that this containerd writes itself. 0 leaves it out.
    pub config_version: u32,
    /// CRI's `config_path`: by default `{hosts}`, which stands for the layout's hosts directory.
    pub config_path: Option<&'static str>,
    pub disabled_plugins: Vec<&'static str>,
    pub imports: Vec<&'static str>,
    /// TOML for the end of the config. `{images}` stands for CRI's table of image settings.
    pub extra_config: String,
    /// The whole file but for `disabled_plugins`, with the same placeholders.
    pub whole_config: Option<String>,
    pub env: Vec<(&'static str, String)>,
    /// Leaves `/proc` no environment to show, as k3s does when it sets its process title.
    pub hides_env: bool,
    /// A start leaves the config file as it is, or absent.
    pub keeps_config: bool,
    running: Option<(Child, Client)>,
}

impl Containerd {
    pub(super) fn new() -> Self {
        let printed = sh(&["containerd", "--version"]);
        let numbers = regex::Regex::new(r" v?(\d+)\.(\d+)\.(\d+)").unwrap();
        let (_, parts) = numbers.captures(&printed).expect("a version").extract();
        let [major, minor, patch] = parts.map(|part| part.parse().unwrap());
        Self {
            version: Version(major, minor, patch),
            layout: Layout::stock(),
            config_version: match (major, minor) {
                (1, _) => 2,
                (2, ..=2) => 3,
                _ => 4,
            },
            config_path: Some("{hosts}"),
            // It would create /opt/containerd, which is not private to the node.
            disabled_plugins: vec!["io.containerd.internal.v1.opt"],
            imports: Vec::new(),
            extra_config: String::new(),
            whole_config: None,
            env: Vec::new(),
            hides_env: false,
            keeps_config: false,
            running: None,
        }
    }

    pub fn use_snapshotter(&mut self, name: &str) {
        let table = if self.config_version < 3 { "{images}.containerd" } else { "{images}" };
        writeln!(self.extra_config, "[{table}]\nsnapshotter = {name:?}").unwrap();
    }

    /// With the local puller, which unpacks to any snapshotter. `discards`: a layer's blob goes
    /// once the layer is unpacked.
    pub fn set_unpacking(&mut self, snapshotter: &str, discards: bool) {
        self.use_snapshotter(snapshotter);
        writeln!(self.extra_config, "discard_unpacked_layers = {discards}").unwrap();
        if self.version >= Version(2, 1, 0) {
            self.extra_config += "use_local_image_pull = true\n";
        }
    }

    /// Fills in `{images}` and `{hosts}`.
    pub fn expand(&self, toml: &str) -> String {
        let plugin = if self.config_version < 3 { "grpc.v1.cri" } else { "cri.v1.images" };
        toml.replace("{images}", &format!("plugins.\"io.containerd.{plugin}\""))
            .replace("{hosts}", &self.layout.hosts)
    }

    /// Writes the config file, which a running daemon does not read again.
    pub fn write_config(&self) {
        let mut config = format!("disabled_plugins = {:?}\n", self.disabled_plugins);
        if let Some(whole) = &self.whole_config {
            write(&self.layout.config, config + &self.expand(whole));
            return;
        }
        if self.config_version > 0 {
            writeln!(config, "version = {}", self.config_version).unwrap();
        }
        if !self.imports.is_empty() {
            writeln!(config, "imports = {:?}", self.imports).unwrap();
        }
        if let Some(path) = self.config_path {
            writeln!(config, "[{{images}}.registry]\nconfig_path = {path:?}").unwrap();
        }
        write(&self.layout.config, self.expand(&(config + &self.extra_config)));
    }

    /// Starts the daemon, unless it is running, and returns a client of it.
    pub fn start(&mut self) -> &Client {
        if self.running.is_none() {
            self.running = Some(self.launch());
        }
        &self.running.as_ref().unwrap().1
    }

    fn launch(&self) -> (Child, Client) {
        if !self.keeps_config {
            self.write_config();
        }
        let log = File::options().create(true).append(true).open(LOG).unwrap();
        let mut command = Command::new(format!("{}/containerd", seal::BIN));
        // Stock nodes rely on the defaults; distributions pass their paths as flags.
        if self.layout != Layout::stock() {
            let Layout { socket, config, root, .. } = &self.layout;
            command.args(["-c", config, "-a", socket, "--root", root]);
        }
        command.env_clear();
        if !self.hides_env {
            command.env("PATH", seal::PATH).envs(self.env.clone());
        }
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().unwrap();
        let client = Client::new(&self.layout);
        wait_until("containerd answers", || {
            let exit = child.try_wait().unwrap();
            assert!(
                exit.is_none(),
                "containerd did not start:\n{}",
                fs::read_to_string(LOG).unwrap()
            );
            client.is_ready()
        });
        (child, client)
    }

    /// Signals the running daemon: `KILL` leaves a dead socket, `STOP` a hung one.
    pub fn signal(&mut self, signal: Signal) {
        self.start();
        kill_process(Pid::from_child(&self.running.as_ref().unwrap().0), signal).unwrap();
    }

    /// Ends the daemon if it runs, and leaves no socket, config or setting of it.
    pub fn remove(&mut self) {
        if let Some((mut daemon, _)) = self.running.take() {
            daemon.kill().unwrap();
            daemon.wait().unwrap();
        }
        for file in [&self.layout.socket, &self.layout.config] {
            let _ = fs::remove_file(file);
        }
        *self = Self::new();
    }

    pub fn restart(&mut self) {
        self.signal(Signal::TERM);
        self.running.take().unwrap().0.wait().unwrap();
        self.start();
    }
}
