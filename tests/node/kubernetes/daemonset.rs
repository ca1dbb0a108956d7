//! The DaemonSet's permissions and settings, and asking its agents.

use std::{
    fs,
    os::unix::fs::symlink,
    process::{Child, Command},
};

use rustix::process::{Pid, Signal, kill_process};

use super::{
    NODE2, agent_on, binary, checkout, clear_leaked_mounts, eventually, in_agent, render,
    restart_agent, roll_out, with_agents, without,
};
use crate::support::{Node, Run, sh, write};

pub fn agent_may_read(node: &Node, namespace: &str, secret: &str) -> bool {
    let ask = ["kubectl", "auth", "can-i", "--as=system:serviceaccount:pullprobe:pullprobe"];
    let secret = format!("secret/{secret}");
    node.exec(&[&ask[..], &["get", &secret, "-n", namespace]].concat()).stdout.trim() == "yes"
}

/// The agent's status, once a round has passed.
fn await_round(node: &Node, name: &str) -> Run {
    eventually("a round has ended", || {
        Some(in_agent(node, name, &["status", "-o", "json"])).filter(|run| run.code == Some(0))
    })
}

#[test]
#[ignore = "make test-kubernetes"]
fn the_manifest_is_ready_on_stock_and_k3s_paths_with_few_rights() {
    with_agents(|node| {
        for (name, socket) in [("node1", "/run/containerd/"), ("node2", "/run/k3s/containerd/")] {
            in_agent(node, name, &["settings"]).assert(0, &[socket]);
            let status = await_round(node, name);
            let sandbox = if name == "node1" { super::BUSYBOX } else { "localhost/pause:test" };
            assert_eq!(status.result()["image"], sandbox, "{status}");
            assert_eq!(agent_on(name)["status"]["containerStatuses"][0]["restartCount"], 0);
        }

        let may = |action: &[&str]| {
            let ask =
                ["kubectl", "auth", "can-i", "--as=system:serviceaccount:pullprobe:pullprobe"];
            node.exec(&[&ask, action].concat()).stdout.trim() == "yes"
        };
        assert!(may(&["watch", "pods"]) && may(&["create", "events"]));
        assert!(!may(&["get", "secrets"]) && !may(&["create", "pods", "--subresource=exec"]));
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_changed_value_reaches_the_running_agents() {
    with_agents(|node| {
        node.registry("watched.test").push("app:1");
        let before = agent_on("node1")["metadata"]["uid"].take();
        roll_out(&render(&[
            "config.images={watched.test/app:1}",
            "config.full_depth_budget=3000000000",
        ]));
        eventually("the image is watched", || {
            let status = in_agent(node, "node1", &["status", "-o", "json"]);
            (status.code == Some(0) && status.stdout.contains("watched.test/app:1")).then_some(())
        });
        assert_eq!(agent_on("node1")["metadata"]["uid"], before);
    });
}

/// The agent that the package's unit starts. It is stopped when this is dropped.
struct PackagedAgent(Child);

impl PackagedAgent {
    fn start(node: &Node) -> Self {
        let unit = fs::read_to_string(checkout("systemd/pullprobe.service")).unwrap();
        let args = unit.lines().find_map(|line| line.strip_prefix("ExecStart=pullprobe ")).unwrap();
        fs::create_dir_all("/run/pullprobe").unwrap();
        let agent = Self(Command::new(binary()).args(args.split(' ')).spawn().unwrap());
        eventually("the package's agent answers", || {
            (node.exec(&[&binary(), "status"]).code == Some(0)).then_some(())
        });
        agent
    }
}

impl Drop for PackagedAgent {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "make test-kubernetes"]
fn the_packages_agent_and_the_daemonset_share_a_node_whichever_starts_first() {
    with_agents(|node| {
        let assert_each_answers_on_its_own_port = || {
            let watches_pods = |port: &str| {
                let metrics = sh(&["curl", "-fsS", &format!("http://127.0.0.1:{port}/metrics")]);
                metrics.contains("\npullprobe_pod_watch_ok ")
            };
            let pod = agent_on("node1");
            for probe in ["readinessProbe", "livenessProbe"] {
                let port = &pod["spec"]["containers"][0][probe]["httpGet"]["port"];
                assert!(watches_pods(&port.to_string()));
            }
            assert!(!watches_pods("9742"));
            assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0);
        };
        let _packaged = PackagedAgent::start(node);
        assert_each_answers_on_its_own_port();
        restart_agent(&[]);
        assert_each_answers_on_its_own_port();
    });
}

/// Returns the mounts that the question left behind.
fn ask_under_a_scanner(node: &mut Node, values: &[&str], registry: &str) -> Vec<String> {
    // A round makes a mount of its own. After a new agent's first, the next is minutes away.
    restart_agent(values);
    await_round(node, "node1");
    node.registry(registry).push("app:1");
    let image = format!("{registry}/app:1");
    node.while_scanning("on-access-scan", |node, pid| {
        let run = in_agent(node, "node1", &["ask", "-o", "json", &image]);
        run.assert(1, &["unmount.busy", &format!("on-access-scan (pid {pid}"), "/tmpmounts/"]);
    });
    clear_leaked_mounts(node)
}

#[test]
#[ignore = "make test-kubernetes"]
fn ask_names_a_busy_mounts_holder_and_leaves_no_mount() {
    with_agents(|node| {
        assert_eq!(ask_under_a_scanner(node, &[], "busy.test"), [""; 0]);
        assert_eq!(ask_under_a_scanner(node, &["detachMounts=true"], "busier.test"), [""; 0]);
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn cluster_groups_the_nodes_by_cause() {
    const IMAGE: &str = "fleet.test/app:1";
    with_agents(|node| {
        node.registry("fleet.test").push("app:1");
        let hosts = fs::read_to_string(format!("{NODE2}/etc/hosts")).unwrap();
        write(
            &format!("{NODE2}/etc/hosts"),
            format!("{hosts}{} fleet.test\n", node.address("fleet.test")),
        );
        let binary = binary();
        let cluster = |args: &[&str]| node.exec(&[&[&binary, "cluster"], args, &[IMAGE]].concat());

        // Only node1 trusts the registry's CA.
        cluster(&[]).assert(1, &["1 pass", "tls.unknown_authority", "node2"]);
        cluster(&["--selector=kubernetes.io/hostname=node1"]).assert(0, &["1 pass"]);
        cluster(&["--namespace=default"]).assert(3, &["is the DaemonSet installed?"]);

        let trusted = "/var/lib/rancher/k3s/agent/etc/containerd/certs.d/fleet.test/ca.crt";
        write(&format!("{NODE2}{trusted}"), node.public_ca.pem());
        symlink(&binary, "/run/bin/kubectl-pullprobe").unwrap();
        let plugin = format!("PATH=/run/bin:$PATH kubectl pullprobe {IMAGE}");
        node.exec(&["sh", "-c", &plugin]).assert(0, &["2 pass"]);

        without("kubelet", || {
            cluster(&[]).assert(3, &["1 pass", "1 did not answer", "node1"]);
        });
        eventually("node1 answers again", || (cluster(&[]).code == Some(0)).then_some(()));
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn gkes_rule_admits_the_agent_by_its_quota_and_no_other_critical_pod() {
    with_agents(|node| {
        assert_eq!(agent_on("node1")["spec"]["priorityClassName"], "system-node-critical");
        let spec = r#"--overrides={"spec": {"priorityClassName": "system-node-critical"}}"#;
        let run = node.exec(&["kubectl", "run", "critical", "--image=a", "--dry-run=server", spec]);
        assert!(run.stderr.contains("insufficient quota"), "{run}");
        assert!(!render(&["priorityQuota=false"]).contains("ResourceQuota"));
        assert!(!render(&["priorityClassName="]).contains("ResourceQuota"));
    });
}
