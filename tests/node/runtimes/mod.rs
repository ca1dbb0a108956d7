//! Nodes on CRI-O and on Docker Engine. The tests are ignored by default, because they need
//! podman and dockerd: `make test-runtimes` gets those.

mod crio_logins;
mod crio_policy;
mod crio_registries;
mod crio_scripts;
mod docker_scripts;
mod docker_settings;
mod finding;
mod layers;
mod plays;
mod shared_scripts;
mod sockets;

use crate::support::Runtime;

const DOCKER: [Runtime; 2] = [Runtime::Docker, Runtime::DockerOnContainerd];
const ALL: [Runtime; 3] = [Runtime::Crio, Runtime::Docker, Runtime::DockerOnContainerd];

/// Where `runtime` looks for the CAs of `host`.
fn certs_d(runtime: Runtime, host: &str) -> String {
    let owner = if runtime == Runtime::Crio { "containers" } else { "docker" };
    format!("/etc/{owner}/certs.d/{host}")
}

/// Lets a file that is written next be seen as newer than the daemon.
fn let_time_pass() {
    std::thread::sleep(std::time::Duration::from_secs(2));
}
