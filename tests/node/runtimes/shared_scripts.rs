//! Scripts for a CA and for a proxy, on each runtime.

use serde_json::json;

use super::ALL;
use crate::{
    APP, NGINX, NGINX_TAG, REGISTRY, TAG, app_under_private_ca,
    scripts::{
        OTHER, OTHER_HOST,
        operator::{CALLS, assert_stops, on_node, repair, script_for},
        read, serve_other,
    },
    support::{Answer, Cert, HUB, Node, Runtime, Site, write},
};

const CA_FILE: &str = "/run/the 'new' $(ca).pem";
const DRAINED: (&str, &str) = ("NODE_IS_DRAINED", "yes");

/// A node with Debian's trust store, and a registry that works and must go on working.
pub fn on_node_with(runtime: Runtime, body: impl FnOnce(&mut Node)) {
    on_node(|node| {
        node.use_runtime(runtime);
        serve_other(node);
        body(node);
    });
}

/// Only the proxy of the caller's shell reaches [`APP`], and it refuses [`OTHER`].
fn behind_proxy(node: &mut Node) {
    node.registry(REGISTRY).push(TAG);
    node.dns.set(REGISTRY, Answer::NoSuchName);
    let proxy = node.proxy();
    proxy.deny(OTHER_HOST);
    node.shell.push(("HTTPS_PROXY", proxy.url()));
}

#[test]
#[ignore = "needs podman and dockerd"]
fn a_ca_for_a_registry_needs_no_restart() {
    for runtime in ALL {
        on_node_with(runtime, |node| {
            write(CA_FILE, app_under_private_ca(node).pem());
            assert!(!repair(node, APP, OTHER, &[("CA_FILE", CA_FILE)]).contains("systemctl"));
        });
    }
}

#[test]
#[ignore = "needs podman and dockerd"]
fn a_ca_for_docker_hub() {
    for runtime in ALL {
        on_node_with(runtime, |node| {
            let ca = Cert::root("Example Corp Inspection CA");
            node.registry(Site::https(HUB).cert(ca.issue(HUB))).push(NGINX_TAG);
            repair(node, NGINX, OTHER, &[("CA_FILE", &write(CA_FILE, ca.pem())), DRAINED]);
        });
    }
}

/// With containerd's store, a CA in `certs.d` does not count for the request for a token.
#[test]
#[ignore = "needs dockerd"]
fn a_ca_for_dockers_token_service_joins_the_roots() {
    on_node_with(Runtime::DockerOnContainerd, |node| {
        let ca = Cert::root("Example Corp Root");
        let registry = node.registry(Site::https(REGISTRY).cert(ca.issue(REGISTRY)));
        registry.push(TAG);
        let tokens = "tokens.example.test";
        registry.use_tokens(&node.server(Site::https(tokens).cert(ca.issue(tokens))));
        write(&format!("/etc/docker/certs.d/{REGISTRY}/ca.crt"), ca.pem());
        let script = repair(node, APP, OTHER, &[DRAINED]);
        assert!(script.contains("update-ca-certificates"), "{script}");
    });
}

#[test]
#[ignore = "needs podman and dockerd"]
fn a_ca_for_the_host_of_the_blobs() {
    for runtime in ALL {
        on_node_with(runtime, |node| {
            let (ca, store) = (Cert::root("Example Corp Root"), "s3.example.test");
            let registry = node.registry(REGISTRY);
            registry.push(TAG);
            registry.redirect_blobs(&node.server(Site::https(store).cert(ca.issue(store))));
            repair(node, APP, OTHER, &[("CA_FILE", &write(CA_FILE, ca.pem())), DRAINED]);
        });
    }
}

#[test]
#[ignore = "needs podman and dockerd"]
fn a_proxy_spares_the_registries_that_the_node_reaches_without_it() {
    for runtime in ALL {
        on_node_with(runtime, |node| {
            behind_proxy(node);
            // Restarting CRI-O stops no container.
            let inputs: &[_] = if runtime == Runtime::Crio { &[] } else { &[DRAINED] };
            let script = repair(node, APP, OTHER, inputs);
            assert!(script.contains(&format!("systemctl restart {}", runtime.unit())), "{script}");
        });
    }
}

#[test]
#[ignore = "needs dockerd"]
fn dockerd_is_restarted_only_on_a_drained_node_or_with_live_restore() {
    on_node_with(Runtime::Docker, |node| {
        behind_proxy(node);
        assert_stops(&script_for(node, APP), &[], "NODE_IS_DRAINED");
        assert!(!read(CALLS).contains("restart"));
    });
    on_node_with(Runtime::Docker, |node| {
        behind_proxy(node);
        node.daemon_json(json!({"live-restore": true}));
        repair(node, APP, OTHER, &[]);
    });
}
