//! What stands between `why` and a node: a narrow link, no WebSocket, and admission rules.

use std::{env, fs, net::Ipv4Addr, os::unix::fs::PermissionsExt, time::Duration};

use serde_json::{Value, json};

use super::{
    Tenant, apply, assert_holds,
    balancer::{API, Balancer},
    beside_kubectl::Laptop,
    binary, eventually, kubectl, render, roll_out,
    why::{assert_nothing_is_left, why},
    with_agents, without, without_agents,
};
use crate::support::{Node, Response, Run, items, sh, write};

/// Each pod's result, in the order of their names. All must have been seen from the node.
#[track_caller]
fn seen_from_node(run: &Run) -> Vec<Value> {
    let report = run.report();
    let pods = items(&report["pods"]);
    assert!(!pods.is_empty() && pods.iter().all(|pod| pod["seen_from_node"] == true), "{run}");
    pods.iter().map(|pod| pod["results"][0].clone()).collect()
}

/// A registry that has no image, and never answers the probe about the repository `hangs`.
fn hang_or_refuse(node: &Node, host: &str) {
    node.registry(host).rule(|request| {
        let is_probe = request.header("user-agent")?.contains("pullprobe");
        if is_probe && request.path().contains("/hangs/") {
            std::thread::park();
        }
        Some(Response::status(404))
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn an_agent_is_asked_through_its_own_sockets_and_answers_within_the_wait() {
    with_agents(|node| {
        hang_or_refuse(node, "sockets.test");
        let laptop = Laptop::new(node, "default", &json!({}), None);
        roll_out(&render(&["extraArgs={--api-socket=/run/pullprobe/own.sock}"]));
        let command = [&*binary(), "cluster", "--node-selector=kubernetes.io/hostname=node1"];
        let images = ["--wait=16s", "sockets.test/absent:1", "sockets.test/hangs:1"];
        laptop.run(&[command, images].concat()).assert(1, &["manifest.not_found", "--wait"]);

        roll_out(&render(&["extraArgs={--socket=/run/elsewhere.sock}"]));
        let tenant = Tenant::new("sockets");
        tenant.pod("web", "sockets.test/absent:1", |_| {});
        tenant.await_stuck(1);
        let run = laptop.why(&["-n=sockets", "-o=json"]);
        assert_holds(&seen_from_node(&run)[0].to_string(), &["/run/elsewhere.sock"]);
        assert_eq!(run.stderr, "", "no pod is started");
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_narrow_link_that_closes_when_idle_loses_only_what_is_unfinished() {
    without_agents(|node| {
        hang_or_refuse(node, "narrow.test");
        let tenant = Tenant::new("narrow");
        tenant.pod("a", "narrow.test/absent:1", |_| {});
        tenant.pod("b", "narrow.test/hangs:1", |_| {});
        tenant.await_stuck(2);
        let link = Balancer::start(Ipv4Addr::LOCALHOST, Duration::from_secs(7), 2_000_000);
        let server = format!("https://127.0.0.1:{}", link.port);
        let cluster = json!({"server": server, "tls-server-name": API});

        // The upload alone takes longer than the wait.
        let run = Laptop::new(node, "narrow", &cluster, None).why(&["-o=json", "--wait=24s"]);
        let results = seen_from_node(&run);
        assert_eq!(results[0]["failure"]["cause"], "manifest.not_found", "{run}");
        assert_holds(&results[1]["warnings"].to_string(), &["runtime.interrupted", "--wait"]);
        assert!((link.sent() as u64) < fs::metadata(binary()).unwrap().len() / 2);
        assert_nothing_is_left();
    });
}

/// An exec over WebSocket is a GET, and one over SPDY a POST.
#[test]
#[ignore = "make test-kubernetes"]
fn where_websocket_is_refused_kubectl_carries_the_probe() {
    without_agents(|node| {
        let tenant = Tenant::new("spdy");
        tenant.pod("web", "spdy.test/app:1", |_| {});
        tenant.await_stuck(1);
        let rules = json!([
            {"apiGroups": [""], "resources": ["pods", "configmaps", "nodes"], "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create"]},
        ]);
        let api = "rbac.authorization.k8s.io/v1";
        let role = json!({"apiVersion": api, "kind": "ClusterRole", "metadata": {"name": "spdy"}, "rules": rules});
        apply(&role.to_string());
        kubectl(&["create", "clusterrolebinding", "spdy", "--clusterrole=spdy", "--user=ann"]);
        let run = Laptop::new(node, "spdy", &json!({}), None).why(&["--as=ann", "-o=json"]);
        assert_eq!(seen_from_node(&run)[0]["failure"]["stage"], "dns", "{run}");
        assert_nothing_is_left();
    });
}

/// Restarts the API server with these further flags.
fn restart_api_server(flags: &str) {
    let real = sh(&["sh", "-c", "command -v kube-apiserver"]);
    let script = format!("#!/bin/sh\nexec {} \"$@\" {flags}\n", real.trim());
    let wrapper = write("/run/wrappers/kube-apiserver", script);
    fs::set_permissions(wrapper, fs::Permissions::from_mode(0o755)).unwrap();
    write("/run/kube-apiserver.env", format!("PATH=/run/wrappers:{}", env::var("PATH").unwrap()));
    without("kube-apiserver", || {});
    sh(&["timeout", "120", "sh", "-c", "until kubectl get --raw /readyz; do sleep 0.5; done"]);
}

const POLICY: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-host-pid}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: \"request.namespace != 'kube-system'\"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-host-pid}
spec: {policyName: no-host-pid, validationActions: [Deny]}
";

const LIMIT_RANGE: &str = "
apiVersion: v1
kind: LimitRange
metadata: {name: bounds, namespace: ruled}
spec:
  limits: [{type: Container, min: {cpu: 10m, memory: 16Mi}, max: {cpu: 500m, memory: 200Mi}}]
";

#[test]
#[ignore = "make test-kubernetes"]
fn the_pod_gets_past_a_policy_a_limit_range_and_always_pull_images() {
    struct Restore;
    impl Drop for Restore {
        fn drop(&mut self) {
            kubectl(&["delete", "--ignore-not-found", "-f", &write("/run/policy.yaml", POLICY)]);
            restart_api_server("");
        }
    }
    without_agents(|node| {
        let _restore = Restore;
        let tenant = Tenant::new("ruled");
        tenant.pod("web", "ruled.test/absent:1", |_| {});
        tenant.await_stuck(1);
        kubectl(&["label", "namespace/ruled", "pod-security.kubernetes.io/enforce=privileged"]);
        apply(LIMIT_RANGE);
        apply(POLICY);
        restart_api_server("--enable-admission-plugins=AlwaysPullImages");
        // It names the rule, whether or not an earlier test has left an image that can be pulled.
        let run = why(node, &["-n=ruled"]);
        assert_holds(
            &format!("{}{}", run.assert(1, &[]).stdout, run.stderr),
            &["AlwaysPullImages"],
        );

        node.registry("pullable.test").push("app:1");
        let mounts = json!([{"name": "sleep", "mountPath": "/sleep"}]);
        let busybox = sh(&["sh", "-c", "command -v busybox"]);
        tenant.pod("fine", "pullable.test/app:1", |spec| {
            spec["volumes"] = json!([{"name": "sleep", "hostPath": {"path": busybox.trim()}}]);
            spec["containers"][0]["volumeMounts"] = mounts;
            spec["containers"][0]["command"] = json!(["/sleep", "inf"]);
        });
        eventually("it runs", || {
            kubectl(&["get", "pod/fine", "-n=ruled"]).contains("Running").then_some(())
        });
        let run = why(node, &["-n=ruled", "-o=json", "web"]);
        seen_from_node(&run);
        assert_holds(&run.stderr.replace('\n', " "), &["namespace ruled", "pulls again"]);
        assert_nothing_is_left();
    });
}
