//! The client's dealings with an API server, which here is only a script.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    sync::atomic::{AtomicBool, Ordering},
};

use serde_json::{Value, json};

use crate::{
    agent::cluster::{Cluster, refusal, waiting_pod},
    support::{Answer, Response, items, sealed, write},
};

const NO_HOST: &str = "dial tcp: lookup nowhere.test: no such host";

fn stuck(name: &str) -> Value {
    let mut pod = waiting_pod("shop", "nowhere.test/app:1", "ErrImagePull", NO_HOST);
    (pod["metadata"]["name"], pod["metadata"]["uid"]) = (json!(name), json!(name));
    pod
}

fn page(pods: &[Value], next: &str) -> Response {
    Response::json(200, &json!({"metadata": {"continue": next}, "items": pods}))
}

#[test]
fn every_page_of_pods_is_read_and_an_expired_list_starts_again() {
    sealed(|node| {
        let (cluster, has_expired) = (Cluster::with(node, &[]), AtomicBool::new(false));
        cluster.api.answer("/nodes/", refusal(403));
        cluster.api.rule(move |request| {
            let is_list = request.path() == "/api/v1/namespaces/shop/pods";
            (is_list && request.parameter("labelSelector").is_empty()).then(|| {
                match &*request.parameter("continue").concat() {
                    "" => page(&[stuck("first")], "2"),
                    "2" => page(&[], "3"),
                    _ if !has_expired.swap(true, Ordering::Relaxed) => refusal(410),
                    _ => page(&[stuck("last")], ""),
                }
            })
        });
        let run = node.run(&["why", "-n", "shop", "-o", "json"]);
        let report = run.assert(1, &["dns.nxdomain", "permission to get nodes"]).report();
        let names = items(&report["pods"]).iter().map(|pod| &pod["name"]);
        assert!(names.eq(["shop/first", "shop/last"]) && report["pods_checked"] == 2, "{run}");
    });
}

#[test]
fn a_context_brings_its_namespace_its_proxy_and_its_credential_plugin() {
    sealed(|node| {
        let (api, proxy) = (node.server("api.example.test"), node.proxy());
        api.rule(|request| {
            let is_known = request.header("authorization") == Some("Bearer from-plugin");
            Some(if is_known { page(&[], "") } else { refusal(401) })
        });
        let version = "client.authentication.k8s.io/v1";
        let reply = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "from-plugin"}});
        let plugin = write("/run/bin/login", format!("#!/bin/sh\necho '{reply}'"));
        fs::set_permissions(&plugin, fs::Permissions::from_mode(0o755)).unwrap();
        let ca = write("/run/ca.pem", node.public_ca.pem());
        let context = json!({"cluster": "it", "user": "me", "namespace": "shop"});
        let cluster =
            json!({"server": api.url, "certificate-authority": ca, "proxy-url": proxy.url()});
        let exec = json!({"apiVersion": version, "command": plugin, "interactiveMode": "Never"});
        let kubeconfig = json!({
            "current-context": "absent",
            "contexts": [{"name": "lab", "context": context}],
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "me", "user": {"exec": exec}}],
        });
        let file = write("/run/kubeconfig", kubeconfig.to_string());
        node.dns.set("api.example.test", Answer::NoSuchName);
        let run = node.run(&["why", "--kubeconfig", &file, "--context", "lab"]);
        run.assert(0, &["Namespace shop has no pull problem"]);
        node.run(&["why", "--kubeconfig", &file]).assert(2, &[]);
    });
}

#[test]
fn a_node_that_no_probe_fits_or_that_is_down_or_full_is_named_with_what_is_missing() {
    for (architecture, ready, places, term) in [
        ("riscv64", "True", "110", "pullprobe-linux-riscv64"),
        ("amd64", "Unknown", "110", "not ready"),
        ("amd64", "True", "1", "its most pods"),
    ] {
        sealed(|node| {
            let cluster = Cluster::with(node, &[stuck("web")]);
            let status = json!({
                "nodeInfo": {"architecture": architecture, "operatingSystem": "linux"},
                "conditions": [{"type": "Ready", "status": ready}],
                "allocatable": {"pods": places},
                "images": [{"names": ["registry.k8s.io/pause:3.10"]}],
            });
            cluster.api.answer("/nodes/", Response::json(200, &json!({"status": status})));
            cluster.api.answer("/pullprobe/pods", page(&[], ""));
            cluster.api.answer("/kube-system/pods", page(&[], ""));
            node.run(&["why", "-n", "shop", "-o", "json"]).assert(1, &["dns.nxdomain", term]);
            let mut posts = cluster.api.log().into_iter().filter(|(it, _)| it.method == "POST");
            assert!(posts.all(|(it, _)| it.path().ends_with("accessreviews")));
        });
    }
}
