//! The guides that need the cluster of `tests/boot/kubernetes`.

use std::{os::unix::fs::symlink, sync::Once};

use serde_json::json;

use super::{
    REGISTRY,
    reader::{HOME, Reader, copy},
};
use crate::{
    CI, STALE,
    kubernetes::{NODE2, Tenant, binary, eventually, kubectl, runnable},
    support::{Node, Response, booted, checkout, sh, write},
};

/// It wants no credentials, and node2 lacks its CA.
const PUBLIC: &str = "images.example.com";
const HOSTS_OF_NODE2: &str = "var/lib/rancher/k3s/agent/etc/containerd/certs.d";

fn start_registries(node: &Node) {
    let registry = node.registry(REGISTRY);
    registry.require(CI);
    let image = runnable().build();
    for name in ["shop/web:v1.4.2", "shop/api:2.0", "shop/pay:3.1"] {
        registry.push_image(name, &image);
    }
    let tags = json!({"name": "shop/web", "tags": ["v1.4.2"]});
    registry.answer("/web/tags/", Response::json(200, &tags));
    node.registry(PUBLIC).push("tools/backup:1.0");
    let hosts = [REGISTRY, PUBLIC].map(|name| format!("{} {name}\n", node.address(name)));
    write(&format!("{NODE2}/etc/hosts"), hosts.concat());
    write(&format!("{NODE2}/{HOSTS_OF_NODE2}/{REGISTRY}/ca.crt"), node.public_ca.pem());
}

/// Runs `body` with the namespace `shop`, which has the objects of `scene` and two pull secrets.
fn in_shop(scene: &str, body: impl FnOnce(&Node, Reader<'_>)) {
    static REGISTRIES: Once = Once::new();
    booted("kubernetes", |node| {
        REGISTRIES.call_once(|| start_registries(node));
        node.keep_secret(CI);
        node.keep_secret(STALE);
        kubectl(&["delete", "namespace", "shop", "--ignore-not-found"]);
        let shop = Tenant::new("shop");
        shop.pull_secret("shop-registry", REGISTRY, CI);
        shop.pull_secret("pay-registry", REGISTRY, STALE);
        let objects = checkout(&format!("tests/node/guides/files/{scene}"));
        kubectl(&["apply", "-n=shop", "-f", &objects]);
        body(node, Reader::new(node, &binary()));
    });
}

#[test]
#[ignore = "make test-guides"]
fn a_pod_is_stuck() {
    in_shop("stuck.yaml", |_, reader| reader.follow("stuck-pod.md"));
}

#[test]
#[ignore = "make test-guides"]
fn gate_a_deploy_and_audit_a_cluster() {
    in_shop("running.yaml", |node, reader| {
        node.registry("new.example.com").push("shop/reports:0.9");
        copy("tests/node/guides/files/chart", "chart");
        eventually("web runs", || {
            kubectl(&["get", "pods", "-n=shop"]).contains("Running").then_some(())
        });
        reader.follow("pipeline.md");
    });
}

#[test]
#[ignore = "make test-guides"]
fn watch_a_cluster() {
    in_shop("watched.yaml", |_, reader| {
        for directory in ["deploy", "dist"] {
            symlink(checkout(directory), format!("{HOME}/{directory}")).unwrap();
        }
        // The reader imports it on node1.
        let socket = format!("{NODE2}/run/k3s/containerd/containerd.sock");
        let image = checkout("dist/pullprobe-image.tar");
        sh(&["ctr", "-a", &socket, "-n", "k8s.io", "images", "import", &image]);
        reader.follow("watch-cluster.md");
    });
}
