//! What the agent tells a stuck pod's owner, and what it keeps from them.

use std::{fs, thread::sleep, time::Duration};

use serde_json::json;

use super::{
    Tenant, agent_on, apply, assert_holds, binary, daemonset::agent_may_read, eventually, in_agent,
    kubectl, render, with_agents, with_secret, without,
};
use crate::{
    CI, STALE,
    support::{Node, Response, Run, sh, write},
};

#[test]
#[ignore = "make test-kubernetes"]
fn a_stuck_pod_gets_one_event_with_nothing_private_in_it() {
    with_agents(|node| {
        let refusal = Response::error(403, "DENIED", "blocked by rule corp-egress-17");
        node.registry("guarded.test").answer("/manifests/", refusal);
        let tenant = Tenant::new("stuck");
        tenant.pod("typo", "tpyo.test/app:1", |_| {});
        tenant.pod("refused", "guarded.test/app:1", |_| {});

        let (typo, refused) = (tenant.diagnosis("typo"), tenant.diagnosis("refused"));
        assert_holds(&typo, &["dns.nxdomain", "tpyo.test"]);
        assert_holds(&refused, &["manifest.forbidden", "guarded.test"]);
        assert_holds(&kubectl(&["describe", "pod", "-n=stuck", "typo"]), &["ImagePullDiagnosed"]);

        // Root, on the other hand, is told.
        let images = ["ask", "-v", "tpyo.test/app:1", "guarded.test/app:1"];
        let address = node.address("guarded.test").to_string();
        let private = ["127.0.0.53", "/etc/", "corp-egress-17", &address];
        in_agent(node, "node1", &images).assert(1, &private);
        for fact in private {
            assert!(!typo.contains(fact) && !refused.contains(fact), "{fact}: {typo}\n{refused}");
        }

        eventually("kubelet has failed again", || {
            let pulls = tenant.events("typo", "Pulling").pop()?;
            (pulls["count"].as_u64()? > 1).then_some(())
        });
        assert_eq!(tenant.events("typo", "ImagePullDiagnosed").len(), 1);
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn only_the_named_secrets_are_read() {
    with_agents(|node| {
        let registry = node.registry("members.test");
        registry.require(CI);
        registry.push("app:1");
        let tenants = ["closed", "open", "emptied"].map(Tenant::new);
        let [closed, open, _] = &tenants;
        apply(&render(&["allowedSecrets.open={login}", "allowedSecrets.emptied={}"]));
        for (tenant, name) in [(closed, "login"), (open, "login"), (open, "unnamed")] {
            tenant.pull_secret(name, "members.test", STALE);
            tenant.pod(name, "members.test/app:1", with_secret(name));
        }

        let read = open.diagnosis("login");
        assert_holds(&read, &["fails at auth: auth.bad_credentials", "\"login\" was refused"]);
        assert!(!read.contains(STALE.password), "{read}");
        for (tenant, name) in [(closed, "login"), (open, "unnamed")] {
            let unread = tenant.diagnosis(name);
            println!("{unread}");
            let value = format!("allowedSecrets.{}", tenant.0);
            let secret = format!("\"{name}\" is not readable");
            assert_holds(&unread, &["could not confirm", &secret, &value]);
        }
        for tenant in &tenants {
            assert!(!agent_may_read(node, &tenant.0, "database"));
        }
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_static_pod_is_described_with_its_event() {
    const CONFIG: &str = "/var/lib/kubelet/config.yaml";
    with_agents(|node| {
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "static", "namespace": "pullprobe"},
            "spec": {"containers": [{"name": "app", "image": "gone.test/app:1"}]},
        });
        let file = write("/run/manifests/static.json", pod.to_string());
        let settings = fs::read_to_string(CONFIG).unwrap();
        without("kubelet", || drop(write(CONFIG, settings + "staticPodPath: /run/manifests\n")));

        let run =
            |command: &[&str]| node.exec(&[command, &["-n=pullprobe", "static-node1"]].concat());
        eventually("the pod has its diagnosis", || {
            run(&["kubectl", "describe", "pod"]).stdout.contains("dns.nxdomain").then_some(())
        });
        fs::remove_file(file).unwrap();
        eventually("it is gone", || {
            (run(&["kubectl", "get", "pod"]).code == Some(1)).then_some(())
        });
    });
}

/// Asks node1's agent with no help from containerd or the API server, which `kubectl exec` needs.
fn ask_directly(node: &Node, pod_uid: &str, image: &str) -> Run {
    let volume = format!("/var/lib/kubelet/pods/{pod_uid}/volumes/kubernetes.io~empty-dir/socket");
    // The whole path is too long for a socket's address.
    node.exec(&["env", "-C", &volume, &binary(), "ask", "--api-socket=agent.sock", image])
}

#[test]
#[ignore = "make test-kubernetes"]
fn the_agent_outlives_a_containerd_restart_and_an_api_server_outage() {
    const IMAGE: &str = "steady.test/app:1";
    with_agents(|node| {
        node.registry("steady.test").push("app:1");
        let container =
            || agent_on("node1")["status"]["containerStatuses"][0]["containerID"].take();
        let (before, pod) = (container(), agent_on("node1"));
        let ask = || ask_directly(node, pod["metadata"]["uid"].as_str().unwrap(), IMAGE);
        let is_ready = || {
            let request =
                "exec 3<>/dev/tcp/127.0.0.1/9743; printf 'GET /readyz HTTP/1.0\\r\\n\\r\\n' >&3";
            sh(&["bash", "-ec", &format!("{request}; head -n 1 <&3")]).contains(" 200 ")
        };

        without("containerd", || {
            ask().assert(1, &["runtime.unreachable"]);
            assert!(is_ready());
        });
        eventually("the new containerd is used", || (ask().code == Some(0)).then_some(()));

        without("kube-apiserver", || {
            // Long enough for the watch to fail, and fail again.
            for _ in 0..5 {
                sleep(Duration::from_secs(2));
                ask().assert(0, &[]);
                assert!(is_ready());
            }
        });
        eventually("the API server is back", || {
            (node.exec(&["kubectl", "get", "--raw=/readyz"]).code == Some(0)).then_some(())
        });

        let tenant = Tenant::new("afterwards");
        tenant.pod("web", "steady.test/app:2", |_| {});
        assert_holds(&tenant.diagnosis("web"), &["manifest.not_found"]);
        assert_eq!(container(), before);
    });
}
