//! Black-box tests of the binary on a sealed node, judged by a real runtime: see docs/testing.md.
//!
//! They are one test binary, because linking is slow. A new subject is a new module here.

mod support;

mod agent;
mod ansible;
mod audit;
mod auth;
mod bench;
mod cannot_start;
mod certificates;
mod cleanup;
mod client;
mod credentials;
mod daemon_config;
mod damage;
mod differential;
mod disk;
mod explain;
mod faults;
mod front_ends;
mod guides;
mod healthy;
mod held;
mod hostile;
mod hosts_toml;
mod hung_pulls;
mod incidents;
mod inputs;
mod kubernetes;
mod layers;
mod leading;
mod limits;
mod load;
mod loader;
mod manifests;
mod mirrors;
mod mistakes;
mod network;
mod new_roots;
mod on_behalf;
mod other_runtimes;
mod output;
mod platforms;
mod proxies;
mod quota;
mod refused_logins;
mod rehearsals;
mod repeat;
mod runtime;
mod runtimes;
mod scale;
mod scanner;
mod scripts;
mod systemd;
mod timing;
mod trust;
mod unsteady;
mod urls;
mod verifiers;
mod views;
mod what_if;

use support::{Cert, Login, Node, Site};

const REGISTRY: &str = "registry.example.test";
const MIRROR: &str = "mirror.example.test";
/// An image's name on [`REGISTRY`], and then in full.
const TAG: &str = "team/app:1.0";
const APP: &str = "registry.example.test/team/app:1.0";
/// The same for Docker Hub.
const NGINX_TAG: &str = "library/nginx:1.27";
const NGINX: &str = "nginx:1.27";

const CI: Login = Login { user: "ci", password: "right-horse-battery" };
const STALE: Login = Login { user: "ci", password: "last-years-password" };

/// Serves [`APP`] under a CA that the node does not trust, and returns that CA.
fn app_under_private_ca(node: &Node) -> Cert {
    let ca = Cert::root("Example Corp Root");
    node.registry(Site::https(REGISTRY).cert(ca.issue(REGISTRY))).push(TAG);
    ca
}

/// A `hosts.toml` table for `https://{host}`.
fn host_table(host: &str, settings: &str) -> String {
    format!("[host.\"https://{host}\"]\n{settings}\n")
}
