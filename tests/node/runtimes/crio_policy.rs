//! CRI-O's signature policy.

use std::fs;

use serde_json::json;

use crate::{
    APP, REGISTRY, TAG,
    support::{
        DAEMON_HOME, Node, Response, Run,
        Runtime::Crio,
        Signer, Site,
        crio::{self, POLICY},
        fails, fails_somehow, incomplete, passes, write,
    },
};

const REFUSED: &str = "manifest.refused_by_policy";
const ACCEPT: &str = "insecureAcceptAnything";

#[test]
#[ignore = "needs podman or CRI-O"]
fn crios_own_file_counts_and_in_it_the_closest_scope() {
    Crio.sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        let file = crio::policy("/etc/crio/policy.json", "reject", &[]);
        crio::set("signature_policy", &file);
        node.check(APP, fails(REFUSED).mentions(&[&file]).pull_says("rejected by policy"));
        let team = format!("{REGISTRY}/team");
        let scopes = [(REGISTRY, json!({"type": "reject"})), (&team, json!({"type": ACCEPT}))];
        crio::policy(&file, "reject", &scopes);
        node.check(APP, passes());
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_policy_that_is_invalid_or_missing_stops_every_pull() {
    Crio.sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.start();
        write(POLICY, json!({"default": [{"type": ACCEPT}], "comment": "ours"}).to_string());
        node.check(APP, fails_somehow().mentions(&[POLICY]).pull_says("invalid policy"));
        fs::remove_file(POLICY).unwrap();
        node.check(APP, fails_somehow().mentions(&["policy.json"]).pull_says("policy.json"));
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_policy_in_the_daemons_home_is_not_missing_without_root() {
    Crio.sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        fs::remove_file(POLICY).unwrap();
        crio::policy(&format!("{DAEMON_HOME}/.config/containers/policy.json"), ACCEPT, &[]);
        node.check(APP, passes());
        node.without_root();
        let run = node.probe(&["-o", "json", APP]);
        assert_eq!(run.assert(3, &["runtime.denied"]).stage("manifest"), "pass", "{run}");
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_policy_that_the_daemons_home_displaces_fails_nothing_without_root() {
    Crio.sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        crio::policy(POLICY, "reject", &[]);
        crio::policy(&format!("{DAEMON_HOME}/.config/containers/policy.json"), ACCEPT, &[]);
        node.check(APP, passes());
        node.without_root();
        node.check(APP, incomplete("runtime.denied").mentions(&[POLICY]));
    });
}

/// Probes a pod of `namespace`, from a file and from an API server.
fn probe_pod(node: &mut Node, namespace: &str) -> [Run; 2] {
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "web", "namespace": namespace, "uid": "1"},
        "spec": {
            "nodeName": "node1",
            "containers": [{"name": "app", "image": APP, "imagePullPolicy": "Always"}],
        },
    });
    let api = node.server(Site::https(&format!("api-{namespace}.example.test")));
    api.answer("/pods/web", Response::json(200, &pod));
    let ca = write("/run/api.crt", node.public_ca.pem());
    let config = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": api.url, "certificate-authority": ca}}],
    });
    let (config, name) = (write("/run/kubeconfig", config.to_string()), format!("{namespace}/web"));
    [
        node.probe(&["-o", "json", "-f", &write("/run/pod.json", pod.to_string())]),
        node.probe(&["-o", "json", "--pod", &name, "--kubeconfig", &config]),
    ]
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_namespaces_policy_holds_for_its_pods_alone() {
    Crio.sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        let file = crio::policy("/etc/crio/policies/shop.json", "reject", &[]);
        for (namespace, pulls) in [("shop", false), ("blog", true)] {
            for run in probe_pod(node, namespace) {
                let facts: &[&str] = if pulls { &[] } else { &[REFUSED, &file] };
                run.assert(i32::from(!pulls), facts);
            }
            node.daemon.namespace = Some(namespace);
            assert_eq!(node.pull(APP).is_ok(), pulls, "the scenario is wrong");
        }
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_namespaces_policy_replaces_the_nodes() {
    Crio.sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        crio::policy(POLICY, "reject", &[]);
        crio::policy("/etc/crio/policies/shop.json", ACCEPT, &[]);
        node.check(APP, fails(REFUSED).mentions(&[POLICY]));
        for run in probe_pod(node, "shop") {
            run.assert(0, &[]);
        }
        node.daemon.namespace = Some("shop");
        node.pull(APP).unwrap();
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_required_signature_must_be_there_and_be_looked_for() {
    Crio.sealed(|node| {
        let (registry, signer) = (node.registry(REGISTRY), Signer::generate());
        let image = registry.push(TAG);
        signer.sign(&registry, &format!("{REGISTRY}/team/app"), &image);
        registry.push("team/app:unsigned");
        crio::policy(POLICY, ACCEPT, &[(REGISTRY, signer.requirement())]);
        let missing = || fails(REFUSED).pull_says("A signature was required");
        node.check(APP, missing().mentions(&["use-sigstore-attachments"]));

        Signer::use_attachments();
        let unsigned = format!("{REGISTRY}/team/app:unsigned");
        node.check(&unsigned, missing().mentions(&["signature", POLICY]));
        let run = node.probe(&[APP]);
        assert!(matches!(run.code, Some(0 | 3)), "{run}");
        node.pull(APP).unwrap();
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_signature_by_another_key_is_no_pass() {
    Crio.sealed(|node| {
        let registry = node.registry(REGISTRY);
        Signer::generate().sign(&registry, &format!("{REGISTRY}/team/app"), &registry.push(TAG));
        Signer::use_attachments();
        crio::policy(POLICY, ACCEPT, &[(REGISTRY, Signer::generate().requirement())]);
        let run = node.probe(&[APP]);
        assert!(matches!(run.code, Some(1 | 3)) && run.stdout.contains("signature"), "{run}");
        let error = node.pull(APP).unwrap_err().to_string();
        assert!(error.contains("verification failed"), "{error}");
    });
}
