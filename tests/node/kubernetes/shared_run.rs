//! A command that asks several nodes: what they share, and what the user is asked and shown.

use std::{fs, sync::atomic::Ordering::SeqCst};

use super::{NODE2, Tenant, binary, why::objects, with_agents, without_agents};
use crate::{
    quota::count_pulls,
    support::{ImageSpec, Node, Registry, write},
};

/// A registry that both nodes can reach, and trust.
fn registry_of_both(node: &Node, name: &str) -> Registry {
    let registry = node.registry(name);
    let hosts = fs::read_to_string(format!("{NODE2}/etc/hosts")).unwrap();
    write(&format!("{NODE2}/etc/hosts"), format!("{hosts}{} {name}\n", node.address(name)));
    let trusted = format!("{NODE2}/var/lib/rancher/k3s/agent/etc/containerd/certs.d/{name}/ca.crt");
    write(&trusted, node.public_ca.pem());
    registry
}

#[test]
#[ignore = "make test-kubernetes"]
fn the_nodes_spend_half_of_a_quota_between_them_and_their_warnings_are_shown() {
    with_agents(|node| {
        let registry = registry_of_both(node, "counted.test");
        let image = ImageSpec::default().build();
        (0..12).for_each(|n| registry.push_image(&format!("app:{n}"), &image));
        let left = count_pulls(&registry, 20, false);
        let binary = binary();
        let images: Vec<_> = (0..12).map(|n| format!("counted.test/app:{n}")).collect();
        let command = [&binary, "cluster"].into_iter().chain(images.iter().map(String::as_str));
        node.exec(&command.collect::<Vec<_>>()).assert(3, &["pass", "manifest.quota_spared"]);
        assert!((10..20).contains(&left.load(SeqCst)), "{left:?} are left");

        let mirror = "[host.\"https://gone.counted.test\"]\n";
        left.store(100, SeqCst);
        node.hosts_toml("counted.test", mirror);
        let run = node.exec(&[&binary, "cluster", &images[0]]);
        run.assert(0, &["2 pass", "warning", "gone.counted.test", "node1"]);
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn it_asks_on_the_controlling_terminal_wherever_its_streams_go() {
    without_agents(|node| {
        let tenant = Tenant::new("piped");
        tenant.pod("web", "piped.test/app:1", |_| {});
        tenant.await_stuck(1);
        let before = objects();
        let command = format!("{} why -n piped </dev/null 2>&1 | cat", binary());
        let run = node.exec_with(&["script", "-qec", &command, "/dev/null"], "n\n");
        run.assert(0, &["Go on?", "runs as root", "declined"]);
        assert_eq!(objects(), before);
    });
}
