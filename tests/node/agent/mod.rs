//! The agent, as a process on a sealed node.

mod api;
pub mod cluster;
mod footprint;
mod kubelet_error;
mod leases;
mod logins;
mod monitoring;
mod pods;
mod registry_limits;
mod rounds;
mod running;
mod waiting;

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::TcpStream,
    process::Child,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    APP, REGISTRY,
    support::{Node, PullError, Registry, Run, wait_until},
};

const CONFIG: &str = "/etc/pullprobe/config.toml";
const SOCKET: &str = "/run/pullprobe/agent.sock";
const LOG: &str = "/var/log/agent.log";
const PAUSE: &str = "registry.example.test/pause:3";
const FAST: [&str; 2] = ["--interval", "200ms"];

/// Starts containerd with a sandbox image that it already has, and gives the registry that served it.
fn ready_node(node: &mut Node) -> Registry {
    let registry = sandbox_registry(node);
    assert!(node.pull(PAUSE).is_ok());
    registry
}

/// Makes [`PAUSE`] containerd's sandbox image, and serves it.
fn sandbox_registry(node: &mut Node) -> Registry {
    let registry = node.registry(REGISTRY);
    registry.push("pause:3");
    node.containerd.extra_config = if node.containerd.config_version < 3 {
        format!("[{{images}}]\nsandbox_image = {PAUSE:?}\n")
    } else {
        format!("[{{images}}.pinned_images]\nsandbox = {PAUSE:?}\n")
    };
    registry
}

/// What kubelet would put in the status of a pod that needs [`APP`].
#[track_caller]
fn kubelets_error(node: &mut Node) -> String {
    match node.pull(APP) {
        Err(PullError::Refused(error)) => error,
        other => panic!("the pull did not fail: {other:?}"),
    }
}

struct Agent(Child);

impl Agent {
    fn start(node: &Node, args: &[&[&str]]) -> Self {
        let mut command = node.command(&[&["agent"], &*args.concat()].concat());
        let mut agent = Self(command.stderr(File::create(LOG).unwrap()).spawn().unwrap());
        wait_until("the agent is ready", || {
            assert!(agent.0.try_wait().unwrap().is_none(), "the agent ended: {}", log());
            get("/readyz").starts_with("HTTP/1.1 200")
        });
        agent
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    fn stop(self, node: &Node) {
        self.signal(Signal::TERM);
        assert_eq!(node.finish(self.0).code, Some(0), "{}", log());
    }
}

fn log() -> String {
    fs::read_to_string(LOG).unwrap()
}

/// The whole response, or nothing if there is none.
fn get(path: &str) -> String {
    let mut response = String::new();
    if let Ok(mut stream) = TcpStream::connect("127.0.0.1:9742") {
        let _ = write!(stream, "GET {path} HTTP/1.1\r\nHost: agent\r\n\r\n");
        let _ = stream.read_to_string(&mut response);
    }
    response
}

/// The value of a series that holds a whole number.
fn metric(series: &str) -> Option<u64> {
    let (text, start) = (get("/metrics"), format!("pullprobe_{series} "));
    let value = text.lines().find_map(|line| line.strip_prefix(&start))?;
    Some(value.trim_end_matches(".0").parse().unwrap())
}

fn image_ok(image: &str) -> Option<u64> {
    metric(&format!("image_ok{{image=\"{image}\"}}"))
}

fn fails_with(image: &str, cause: &str) -> bool {
    let stage = cause.split('.').next().unwrap();
    metric(&format!("image_failure{{image=\"{image}\",stage=\"{stage}\",cause=\"{cause}\"}}"))
        == Some(1)
}

#[track_caller]
fn wait_rounds(count: u64) {
    let rounds = || metric("rounds_total").unwrap();
    let goal = rounds() + count;
    wait_until("more rounds have ended", || rounds() >= goal);
}

fn status(node: &Node, format: &str) -> Run {
    node.run(&["status", "-o", format])
}
