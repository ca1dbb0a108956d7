//! The Ansible role on a node that has each runtime.

use serde_json::json;

use super::certs_d;
use crate::{
    ansible::{ONE_WORKER, PREFLIGHT, assert_summary, internet, play},
    support::{Cert, Runtime, write},
};

/// The host to which registry.k8s.io redirects is intercepted, until its CA is on the node.
fn play_on(runtime: Runtime, manager: &str) {
    runtime.sealed(|node| {
        let ca = Cert::root("Example Corp Inspection CA");
        internet(node, &ca);
        let (variables, pause) =
            (json!({"container_manager": manager}), "registry.k8s.io/pause:3.10");
        let before = node.inventory();
        let run = play(node, PREFLIGHT, &variables, &ONE_WORKER);
        let summary = assert_summary(&run, 2, &["FAILED tls.unknown_authority"]);
        assert!(!summary.contains("containerd"), "{summary}");
        node.assert_store_is(&before);
        assert!(node.pull(pause).is_err(), "the scenario is wrong");

        write(&format!("{}/ca.crt", certs_d(runtime, "registry.k8s.io")), ca.pem());
        let run = play(node, PREFLIGHT, &variables, &ONE_WORKER);
        assert_summary(&run, 0, &["passed on 1 host"]);
        node.pull(pause).unwrap();
    });
}

#[test]
#[ignore = "needs Ansible, and podman or CRI-O"]
fn on_crio() {
    play_on(Runtime::Crio, "crio");
}

#[test]
#[ignore = "needs Ansible and dockerd"]
fn on_docker() {
    play_on(Runtime::Docker, "docker");
}
