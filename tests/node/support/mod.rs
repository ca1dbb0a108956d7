//! A sealed Kubernetes node for black-box tests: see docs/testing.md.
//!
//! [`sealed`] hands a test a [`Node`]. The test puts hosts around it and files on it, then calls
//! [`Node::check`], which judges the probe against a real CRI pull.

mod booted;
mod containerd;
pub mod crio;
mod distribution;
mod dns;
pub mod docker;
mod expect;
mod firewall;
mod grpc;
mod http;
mod image;
mod judge;
mod node;
mod pki;
mod probe;
mod processes;
mod proxy;
mod registry;
mod runtime;
mod seal;
mod server;
mod sigstore;
pub mod stand_in;

use std::{
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
    thread::sleep,
    time::{Duration, Instant},
};

pub use booted::{booted, checkout};
pub use containerd::{Layout, Version};
pub use distribution::Distribution;
pub use dns::{Answer, NameServer};
pub use expect::{Expect, agrees, fails, fails_somehow, incomplete, passes};
pub use grpc::PullError;
pub use http::{Cut, Request, Response};
pub use image::{Compression, Image, ImageSpec, sha256, tar};
pub use node::{BUNDLE, CDN, HUB, Login, Node, TOKEN_SERVICE, write};
pub use pki::Cert;
pub use probe::{Run, items};
pub use proxy::Proxy;
pub use registry::{Registry, TokenStyle};
pub use runtime::{DAEMON_HOME, Daemon, Runtime};
pub use seal::sealed;
pub use server::{Server, Site};
pub use sigstore::Signer;

/// Waits for `condition`, and fails the test if it does not come to hold.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_within(Duration::from_mins(1), condition), "gave up waiting until {what}");
}

fn holds_within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        sleep(Duration::from_millis(20));
    }
    true
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn sh(command: &[&str]) -> String {
    let output = Command::new(command[0]).args(&command[1..]).output();
    let output = output.unwrap_or_else(|error| {
        panic!("cannot run {}: {error} (`make deps` installs it)", command[0])
    });
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
