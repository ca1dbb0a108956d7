//! Finding containerd, and saying so when it cannot be used.

use std::sync::Once;

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    APP, CI, REGISTRY, TAG, app_under_private_ca,
    support::{Layout, Run, fails, incomplete, items, passes, sealed, sh, write},
};

#[test]
fn each_distributions_containerd_and_settings_are_found() {
    for layout in
        [Layout::rancher("k3s"), Layout::rancher("rke2"), Layout::k0s(), Layout::microk8s()]
    {
        sealed(|node| {
            node.containerd.layout = layout;
            node.hosts_file(REGISTRY, "ca.crt", app_under_private_ca(node).pem());
            assert_eq!(node.check(APP, passes()).stage("unmount"), "pass");
        });
    }
}

#[test]
fn a_socket_elsewhere_is_given_by_flag() {
    sealed(|node| {
        node.containerd.layout.socket = "/run/custom/cri.sock".into();
        node.registry(REGISTRY).push(TAG);
        node.check(APP, passes().given(&["--socket", "/run/custom/cri.sock"]));
    });
}

#[track_caller]
fn assert_network_stages_alone_ran(run: &Run) {
    let stages = ["dns", "tls", "manifest", "unpack", "unmount"].map(|stage| run.stage(stage));
    assert_eq!(stages, ["pass", "pass", "pass", "skip", "skip"], "{run}");
}

#[test]
fn with_no_containerd_the_network_stages_run_and_the_verdict_is_incomplete() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        let run = node.run(&["-o", "json", APP]);
        assert_eq!(run.assert(3, &["--socket"]).result()["warnings"][0]["cause"], "runtime.absent");
        assert_network_stages_alone_ran(&run);
        node.run(&["nowhere.example.test/app:1"]).assert(1, &["dns.nxdomain"]);

        let absent = ["--socket", "/run/absent.sock"];
        node.check(APP, incomplete("runtime.absent").given(&absent).mentions(&[absent[1]]));
    });
}

#[test]
fn without_root_a_refusal_is_no_verdict_where_kubelet_may_have_a_login() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        registry.require(CI);
        node.without_root();
        node.check(APP, fails("auth.no_credentials"));
        node.kubelet(0, &[]);
        node.probe(&["-o", "json", APP]).assert(3, &["kubelet's own logins"]);
    });
}

#[test]
fn without_root_the_network_stages_run_and_the_verdict_is_incomplete() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.without_root();
        assert_network_stages_alone_ran(
            &node.check(APP, incomplete("runtime.denied").mentions(&["sudo|root"])),
        );
        node.check("nowhere.example.test/app:1", fails("dns.nxdomain"));
    });
}

#[test]
fn without_root_a_ca_that_only_root_may_read_is_no_verdict() {
    sealed(|node| {
        let ca = node.hosts_file(REGISTRY, "ca.crt", app_under_private_ca(node).pem());
        sh(&["chmod", "600", &ca]);
        node.check(APP, passes());
        node.without_root();
        node.check(APP, incomplete("config.unreadable").mentions(&[&ca]));
    });
}

#[test]
fn a_dead_or_hung_daemon_fails_at_every_depth() {
    for signal in [Signal::KILL, Signal::STOP] {
        sealed(|node| {
            node.registry(REGISTRY).push(TAG);
            node.containerd.signal(signal);
            let patience = std::time::Duration::from_secs(1);
            assert!(node.containerd.start().pull(APP, &[], patience).is_err());
            for depth in ["manifest", "full"] {
                let run = node.run(&["--timeout", "2s", "--depth", depth, APP]);
                run.assert(1, &["runtime.unreachable", "/run/containerd/containerd.sock"]);
            }
        });
    }
}

/// Waiting for each image would take a quarter of an hour, which no run is given.
#[test]
fn a_daemon_that_hangs_in_a_long_list_is_waited_for_once() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        node.containerd.start();
        let daemon = Pid::from_raw(sh(&["pidof", "containerd"]).trim().parse().unwrap()).unwrap();
        let once = Once::new();
        registry.rule(move |_| {
            once.call_once(|| kill_process(daemon, Signal::STOP).unwrap());
            None
        });
        let names: Vec<_> = (0..100).map(|number| format!("{APP}-{number}")).collect();
        let list = write("/run/images", names.join("\n"));
        let run = node.run(&["-o", "json", "--jobs", "1", "--depth", "manifest", "--file", &list]);
        let report = run.report();
        let is_hung =
            |result: &&serde_json::Value| result["failure"]["cause"] == "runtime.unreachable";
        assert_eq!(items(&report["results"]).iter().filter(is_hung).count(), 99, "{run}");
    });
}

/// Docker's containerd.io package ships this way: `ctr` works, and kubelet cannot.
#[test]
fn cri_disabled() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.containerd.disabled_plugins.push("io.containerd.grpc.v1.cri");
        let expect = fails("runtime.cri_disabled").mentions(&["disabled_plugins", "config.toml"]);
        node.check(APP, expect.given(&["--depth", "manifest"]).containerd_says("unknown service"));
    });
}

#[test]
fn cri_failed_to_load_gives_the_daemons_reason() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.containerd.extra_config =
            "[{images}.registry.mirrors.\"docker.io\"]\nendpoint = [\"https://mirror.example.test\"]".into();
        node.check(APP, fails("runtime.cri_failed").mentions(&["`mirrors` cannot be set"]));
    });
}

#[test]
fn a_snapshotter_that_did_not_load_fails_the_runtime() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.containerd.use_snapshotter("zfs");
        node.check(APP, fails("runtime").mentions(&["zfs"]).given(&["--depth", "manifest"]));
    });
}

#[test]
fn the_configured_snapshotter_is_the_one_used() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.containerd.use_snapshotter("native");
        assert_eq!(
            node.check(APP, crate::support::agrees()).report()["node"]["snapshotter"],
            "native"
        );
    });
}
