//! The short-lived pod: what it is, where it works, and that it goes away.

use std::{
    env, fs,
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{
    NODE2, Tenant, assert_holds, binary, checkout, clear_leaked_mounts, eventually, get, kubectl,
    why::{admins_kubeconfig, as_user, assert_nothing_is_left, objects, run_as, why},
    with_secret, without_agents,
};
use crate::{
    STALE,
    support::{Cut, ImageSpec, Node, Response, items, sh, wait_until, write},
};

#[test]
#[ignore = "make test-kubernetes"]
fn it_works_on_a_tainted_node_with_no_shell_and_no_pod_network() {
    struct Restore(String, String);
    impl Drop for Restore {
        fn drop(&mut self) {
            write(&self.0, &self.1);
            kubectl(&["taint", "node", "node2", "broken-"]);
            kubectl(&["wait", "node/node2", "--for=condition=Ready", "--timeout=1m"]);
        }
    }
    without_agents(|node| {
        let network = format!("{NODE2}/etc/cni/net.d/10-pods.conflist");
        kubectl(&["taint", "node", "node2", "broken:NoExecute"]);
        let _restore = Restore(network.clone(), fs::read_to_string(&network).unwrap());
        fs::remove_file(&network).unwrap();
        kubectl(&["wait", "node/node2", "--for=condition=Ready=false", "--timeout=1m"]);
        eventually("node2 lists its one image", || {
            let images = get("default", &["node/node2"])["status"]["images"].to_string();
            (!images.contains("pullprobe:")).then_some(())
        });

        let user = as_user(&binary(), &admins_kubeconfig());
        let cluster = ["cluster", "-l=kubernetes.io/hostname=node2", "shell-less.test/app:1"];
        run_as(node, &user, &cluster).assert(3, &["--start-pods"]);
        let run = run_as(node, &user, &[&cluster[..], &["--start-pods", "-o=json"]].concat());
        let report = run.assert(1, &[]).report();
        assert_eq!(report["nodes"]["node2"]["node"]["name"], "node2", "{run}");
        assert_eq!(report["images"][0]["groups"][0]["finding"]["stage"], "dns", "{run}");
        assert_nothing_is_left();
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn nothing_is_created_in_a_dry_run_or_without_a_yes_on_a_terminal() {
    without_agents(|node| {
        let tenant = Tenant::new("asked");
        node.keep_secret(STALE);
        tenant.pull_secret("login", "asked.test", STALE);
        tenant.pod("web", "asked.test/app:1", with_secret("login"));
        tenant.await_stuck(1);
        let before = objects();

        let run = why(node, &["-n=asked", "--dry-run"]);
        let spec = run.assert(0, &[]).report()["items"][1]["spec"].take();
        let container = &spec["containers"][0];
        let capabilities = json!({"drop": ["ALL"], "add": ["SYS_PTRACE", "DAC_READ_SEARCH"]});
        assert_eq!(container["securityContext"]["capabilities"], capabilities);
        assert_eq!(container["imagePullPolicy"], "Never");
        kubectl(&["create", "--dry-run=server", "-f", &write("/run/objects.json", &run.stdout)]);
        assert_eq!(objects(), before);

        let command = format!("{} why -n asked", binary());
        let on_terminal = |reply| node.exec_with(&["script", "-qec", &command, "/dev/null"], reply);
        on_terminal("n\n").assert(1, &["Go on?", "declined", "dns.nxdomain"]);
        let run = on_terminal("y\n");
        assert!(!run.assert(1, &["dns.nxdomain"]).stdout.contains("Not seen"), "{run}");
        assert_eq!(objects(), before);

        let dynamic = why(node, &["-n=asked", "--probe-binary", "/bin/sh"]);
        assert_holds(&dynamic.assert(2, &[]).stderr, &["--probe-binary /bin/sh"]);
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_client_build_from_the_plugins_archive_sends_the_probe_beside_it() {
    without_agents(|node| {
        let (client, architecture) =
            (env::var("PULLPROBE_TEST_CLIENT").unwrap(), ImageSpec::architecture());
        // The client build stands in for the one for macOS.
        write("/run/builds/pullprobe-darwin-arm64", fs::read(client).unwrap());
        write(&format!("/run/builds/pullprobe-linux-{architecture}"), fs::read(binary()).unwrap());
        sh(&[
            &checkout("packaging/plugin"),
            "0.0.1",
            "https://example.test/releases/1",
            "/run/builds",
        ]);
        let archive = "kubectl-pullprobe-0.0.1-darwin-arm64.tar.gz";
        let sum = sh(&["sha256sum", &format!("/run/builds/{archive}")]);
        assert_holds(
            &fs::read_to_string("/run/builds/pullprobe-krew.yaml").unwrap(),
            &[archive, &sum[..64]],
        );
        sh(&["env", "-C", "/run/builds", "tar", "-xf", archive]);
        sh(&["ln", "-sf", "/run/builds/pullprobe/kubectl-pullprobe", "/run/bin/"]);

        let tenant = Tenant::new("plugged");
        tenant.pod("web", "plugged.test/app:1", |_| {});
        tenant.await_stuck(1);
        let why = || {
            node.exec(&["sh", "-c", "PATH=/run/bin:$PATH kubectl pullprobe why -n plugged -o json"])
        };
        assert_eq!(why().assert(1, &[]).report()["pods"][0]["seen_from_node"], true);
        let probe = format!("pullprobe-linux-{architecture}");
        fs::remove_file(format!("/run/builds/pullprobe/{probe}")).unwrap();
        why().assert(1, &[&probe, "/run/builds/pullprobe", "--probe-binary"]);
    });
}

/// Starts `why`, and waits until its probe hangs at the registry.
fn start_why_that_hangs(node: &Node, tenant: &Tenant) -> Child {
    let (host, is_asked) = (format!("{}.test", tenant.0), Arc::<AtomicBool>::default());
    let shared = is_asked.clone();
    node.registry(&*host).rule(move |request| {
        if request.header("user-agent")?.contains("pullprobe") {
            shared.store(true, Ordering::Relaxed);
            std::thread::park();
        }
        Some(Response::status(404))
    });
    tenant.pod("web", &format!("{host}/app:1"), |_| {});
    tenant.await_stuck(1);
    let mut command = Command::new(binary());
    command.args(["why", "-n", &tenant.0]).stdin(Stdio::null());
    let client = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the probe has asked", || is_asked.load(Ordering::Relaxed));
    client
}

#[test]
#[ignore = "make test-kubernetes"]
fn ctrl_c_removes_the_pod_and_gives_what_is_known() {
    without_agents(|node| {
        let tenant = Tenant::new("interrupted");
        let client = start_why_that_hangs(node, &tenant);
        kill_process(Pid::from_child(&client), Signal::INT).unwrap();
        node.finish(client).assert(3, &["manifest.not_found", "runtime.interrupted"]);
        assert_nothing_is_left();
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_killed_clients_pod_ends_by_itself_and_the_next_run_sweeps_it() {
    without_agents(|node| {
        let tenant = Tenant::new("killed");
        let mut client = start_why_that_hangs(node, &tenant);
        let phases = || {
            let pods = get("kube-system", &["pods"]);
            items(&pods["items"])
                .iter()
                .map(|pod| pod["status"]["phase"].clone())
                .collect::<Vec<_>>()
        };
        why(node, &["-n=default"]).assert(0, &[]);
        assert_eq!(phases(), ["Running"], "another run leaves it alone");

        client.kill().and_then(|()| client.wait()).unwrap();
        eventually("the pod has ended", || (phases() == ["Succeeded"]).then_some(()));
        why(node, &["-n=default"]).assert(0, &[]);
        assert_nothing_is_left();
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_pod_that_is_deleted_in_mid_probe_leaves_nothing_in_containerd() {
    without_agents(|node| {
        let registry = node.registry("deleted.test");
        let layer = registry.push("app:1").layers.remove(2);
        registry.alter(move |request, response| {
            if request.is("GET", &layer) { response.cut(65_536, Cut::Hang) } else { response }
        });
        let has_scratch = || sh(&["ctr", "namespaces", "list", "--quiet"]).contains("pullprobe-");
        let has_two_layers = || {
            let all = sh(&["ctr", "namespaces", "list", "--quiet"]);
            let mut ours = all.lines().filter(|name| name.starts_with("pullprobe-"));
            ours.any(|name| {
                node.exec(&["ctr", "-n", name, "snapshots", "list"])
                    .stdout
                    .matches("-layer-")
                    .count()
                    > 2
            })
        };
        let mut command = Command::new(binary());
        command.args(["cluster", "-l=kubernetes.io/hostname=node1", "--start-pods"]);
        command.args(["--depth=full", "--yes", "deleted.test/app:1"]).stdin(Stdio::null());
        let client = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        eventually("two layers are unpacked", || has_two_layers().then_some(()));

        let ours = "--selector=app.kubernetes.io/name=pullprobe-short-lived";
        kubectl(&["delete", "pods", "-A", ours]);
        node.finish(client).assert(3, &["runtime.interrupted"]);
        assert!(!has_scratch());
        assert_nothing_is_left();
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn beside_a_scanner_it_names_the_scanner_and_leaks_no_mount() {
    without_agents(|node| {
        node.registry("on-access.test").push("app:1");
        node.while_scanning("on-access-scan", |node, _| {
            let user = as_user(&binary(), &admins_kubeconfig());
            let cluster = ["cluster", "-l=kubernetes.io/hostname=node1", "--start-pods", "--yes"];
            for depth in ["--depth=sample", "--depth=full"] {
                run_as(node, &user, &[&cluster[..], &[depth, "on-access.test/app:1"]].concat())
                    .assert(1, &["unmount.busy", "on-access-scan"]);
            }
        });
        assert_eq!(clear_leaked_mounts(node), [""; 0]);
    });
}
