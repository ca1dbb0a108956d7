//! CRI-O's files, and the command that starts it.

use std::{
    env, fs,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::{Daemon, Login, Node, seal, sh, stand_in, write};

pub const SOCKET: &str = "/var/run/crio/crio.sock";
pub const REGISTRIES: &str = "/etc/containers/registries.conf";
pub const POLICY: &str = "/etc/containers/policy.json";
/// No container is run, so the programs that CRI-O and podman only look for are stubs, here.
pub(super) const STUBS: &str = "/run/stubs";

/// Images, layers, downloads, and the namespaces' logins, which a pull deletes.
pub(super) const STORED: [&str; 7] = [
    "/var/lib/containers/storage/overlay/????????????????*",
    "/var/lib/containers/storage/overlay/l/*",
    "/var/lib/containers/storage/overlay-*/????????????????????????*",
    "/var/lib/containers/storage/artifacts/blobs/*/*",
    "/var/lib/containers/storage/*",
    "/var/tmp/*",
    "/etc/crio/auth/*.json",
];

const BASE: &str = r#"[crio]
storage_driver = "overlay"

[crio.runtime]
apparmor_profile = "unconfined"
cgroup_manager = "cgroupfs"
default_runtime = "runc"
disable_hostport_mapping = true
hooks_dir = []
irqbalance_config_restore_file = "disable"
pinns_path = "/bin/false"

[crio.runtime.runtimes.runc]
monitor_path = "/run/stubs/conmon"
runtime_path = "/run/stubs/runc"

[crio.network]
plugin_dirs = ["/run/stubs"]

[crio.nri]
enable_nri = false
"#;

/// Returns the socket.
pub(super) fn install() -> &'static str {
    for directory in ["/etc/containers", "/etc/crio"] {
        seal::tmpfs(directory, "");
    }
    for (name, version) in [("conmon", "2.1.13"), ("runc", "1.3.0"), ("netavark", "1.16.0")] {
        let stub = format!("#!/bin/sh\necho {name} version {version}\n");
        sh(&["chmod", "755", &write(&format!("{STUBS}/{name}"), stub)]);
    }
    write("/etc/crio/crio.conf.d/00-base.conf", BASE);
    registries(&["docker.io"], "");
    policy(POLICY, "insecureAcceptAnything", &[]);
    SOCKET
}

pub(super) fn is_real(daemon: &Daemon) -> bool {
    env::var_os("PULLPROBE_TEST_CRIO").is_some() && !daemon.stands_in
}

pub(super) fn command(daemon: &Daemon) -> Command {
    let mut command = if is_real(daemon) {
        let mut command = Command::new(format!("{}/crio", seal::BIN));
        command.env_clear();
        command
    } else {
        stand_in::crio::command()
    };
    command.stdin(Stdio::null());
    command
}

/// Sets a key of `[crio.image]`, once, in a drop-in of its own.
pub fn set(key: &str, value: &str) {
    write(&format!("/etc/crio/crio.conf.d/20-{key}"), format!("[crio.image]\n{key} = {value:?}\n"));
}

/// Replaces [`REGISTRIES`].
pub fn registries(search: &[&str], tables: &str) {
    write(REGISTRIES, format!("unqualified-search-registries = {search:?}\n\n{tables}"));
}

pub fn drop_in(name: &str, text: &str) -> String {
    write(&format!("{REGISTRIES}.d/{name}"), text)
}

pub fn remove_drop_ins() {
    let _ = fs::remove_dir_all(format!("{REGISTRIES}.d"));
}

/// A `[[registry]]`. Its mirrors follow it.
pub fn table(location: &str, settings: &str) -> String {
    format!("[[registry]]\nlocation = {location:?}\n{settings}\n")
}

pub fn mirror(location: &str, settings: &str) -> String {
    format!("[[registry.mirror]]\nlocation = {location:?}\n{settings}\n")
}

/// Writes a signature policy with one requirement for each scope, and returns its path.
pub fn policy(path: &str, default: &str, scopes: &[(&str, Value)]) -> String {
    let scopes: Value = scopes.iter().map(|(scope, rule)| (*scope, json!([rule]))).collect();
    let policy = json!({"default": [{"type": default}], "transports": {"docker": scopes}});
    write(path, policy.to_string())
}

impl Node {
    /// Writes a file of logins that kubelet knows nothing of, and returns its path.
    pub fn auth_file(&mut self, path: &str, logins: &[(&str, Login)]) -> String {
        for &(_, login) in logins {
            self.keep_secret(login);
        }
        let auths: Value =
            logins.iter().map(|(key, login)| (*key, json!({"auth": login.encoded()}))).collect();
        write(path, json!({"auths": auths}).to_string())
    }

    /// Makes `image` CRI-O's pause image. The real pull of it is then that for a pod's sandbox.
    pub fn crio_pause_image(&mut self, image: &str) {
        set("pause_image", image);
        self.daemon.pause_image = Some(image.to_owned());
    }
}
