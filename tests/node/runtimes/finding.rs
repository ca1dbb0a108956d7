//! Finding the runtime: on the node, from a pod, and when it is down.

use rustix::process::Signal;

use super::{ALL, DOCKER, certs_d};
use crate::{
    APP, NGINX, NGINX_TAG, REGISTRY, TAG, app_under_private_ca,
    support::{Node, Runtime, fails, passes, write},
    views::in_a_container,
};

#[test]
#[ignore = "needs podman and dockerd"]
fn a_pass_names_the_runtime_and_skips_what_it_does_not_do() {
    for runtime in ALL {
        runtime.sealed(|node| {
            node.docker_hub().push(NGINX_TAG);
            let sample = node.probe(&["-o", "json", "--depth", "sample", NGINX]);
            let full = node.check(NGINX, passes());
            let name = if runtime == Runtime::Crio { "CRI-O 1." } else { "Docker Engine 28." };
            let report = full.assert(0, &[]).report();
            assert!(report["node"]["runtime"].as_str().unwrap().starts_with(name), "{report}");
            let mounts = if runtime == Runtime::DockerOnContainerd { "pass" } else { "skip" };
            let stages = ["unpack", "unmount"];
            assert_eq!(stages.map(|it| full.stage(it)), ["pass", mounts], "{full}");
            assert_eq!(stages.map(|it| sample.assert(0, &[]).stage(it)), [mounts; 2], "{sample}");
        });
    }
}

#[test]
#[ignore = "needs podman and dockerd"]
fn a_missing_tag_is_a_failure() {
    for runtime in ALL {
        runtime.sealed(|node| {
            node.registry(REGISTRY).push("team/app:1.1");
            node.check(APP, fails("manifest.not_found").at(REGISTRY));
        });
    }
}

#[test]
#[ignore = "needs podman and dockerd"]
fn the_node_has_an_image_or_gets_it_by_a_runtime_pull() {
    for runtime in ALL {
        runtime.sealed(|node| {
            node.registry(REGISTRY).push(TAG);
            let if_absent = ["-o", "json", "--pull-policy", "if-not-present", APP];
            assert_eq!(node.probe(&if_absent).assert(0, &[]).result()["present"], false);
            node.run(&["--runtime-pull", APP]).assert(0, &[]);
            node.retire(REGISTRY);
            assert_eq!(node.probe(&if_absent).assert(0, &[]).result()["present"], true);
            node.check(APP, fails("dns.nxdomain"));
        });
    }
}

#[test]
#[ignore = "needs podman and dockerd"]
fn a_daemon_that_is_down() {
    for runtime in ALL {
        for signal in [Signal::KILL, Signal::TERM] {
            runtime.sealed(|node| {
                node.registry(REGISTRY).push(TAG);
                node.stop(signal);
                let run = node.run(&["-o", "json", APP]);
                let failure = &run.assert(1, &[]).result()["failure"];
                assert_eq!(failure["cause"], "runtime.unreachable", "{run}");
                assert!(failure["fix"].as_str().unwrap().contains(runtime.unit()), "{run}");
                assert_eq!(node.foreign_advice(&run), None, "{run}");
            });
        }
    }
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn an_idle_containerd_beside_crio_does_not_count() {
    Runtime::Crio.sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.hosts_toml(REGISTRY, "server = 'https://gone.example.test'");
        node.containerd.start();
        node.check(APP, passes());
    });
}

#[test]
#[ignore = "needs dockerd"]
fn the_settings_of_dockers_own_containerd_do_not_count() {
    for runtime in DOCKER {
        runtime.sealed(|node| {
            node.registry(REGISTRY).push(TAG);
            node.hosts_toml(REGISTRY, "server = 'https://gone.example.test'");
            node.containerd.env.push(("HTTPS_PROXY", "http://gone.example.test:3128".into()));
            node.check(APP, passes());
        });
    }
}

/// Hides the node's sockets, and keeps its programs.
const OWN_RUN: &str = "mount --rbind /run/bin /srv; mount -t tmpfs none /run; mkdir /run/bin; \
    mount --rbind /srv /run/bin";

/// The verdict rests on a file, on the daemon's environment and on its socket.
#[track_caller]
fn check_through(node: &mut Node, host_root: &str) {
    let ca = app_under_private_ca(node);
    let proxy = node.proxy();
    node.daemon.env.push(("HTTPS_PROXY", proxy.url()));
    let args = ["--host-root", host_root];
    node.check(APP, fails("tls.unknown_authority").given(&args));
    write(&format!("{}/ca.crt", certs_d(node.runtime, REGISTRY)), ca.pem());
    assert_eq!(node.check(APP, passes().given(&args)).stage("unpack"), "pass");
    proxy.deny(REGISTRY);
    node.check(APP, fails("connect.proxy_denied").given(&args));
}

#[test]
#[ignore = "needs podman and dockerd"]
fn from_the_agents_pod() {
    for runtime in ALL {
        runtime.sealed(|node| {
            in_a_container(node, &[], OWN_RUN);
            let powers = "--bounding-set=-all,+sys_ptrace,+dac_read_search";
            node.launcher.extend(["setpriv", "--no-new-privs", powers].map(String::from));
            check_through(node, "/proc/1/root");
        });
    }
}

#[test]
#[ignore = "needs podman and dockerd"]
fn from_a_container_with_the_nodes_root_and_none_of_its_processes() {
    for runtime in ALL {
        runtime.sealed(|node| {
            let mounts = format!("mount --rbind / /mnt; {OWN_RUN}; mount -t proc proc /proc");
            in_a_container(node, &["--pid", "--fork"], &mounts);
            check_through(node, "/mnt");
        });
    }
}
