//! Faults that come and go, or that only some clients meet.

use std::{
    net::{IpAddr, TcpStream},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::Duration,
};

use crate::{
    APP, REGISTRY, TAG,
    support::{Answer, Cert, ImageSpec, Node, Registry, Site, Version, fails, passes, sealed},
};

/// Whether the ClientHello would fit one segment of an Ethernet.
fn has_small_hello(socket: &TcpStream) -> bool {
    let mut head = [0; 5];
    socket.peek(&mut head).is_ok() && 5 + u16::from_be_bytes([head[3], head[4]]) <= 1460
}

fn hang() -> bool {
    thread::sleep(Duration::from_mins(5));
    false
}

/// False for Debian's 1.6, whose Go has no hybrid key share.
fn turn_on_large_hello(node: &mut Node) -> bool {
    node.containerd.env.push(("GODEBUG", "tlsmlkem=1".into()));
    node.containerd.version >= Version(1, 7, 0)
}

#[test]
fn a_firewall_that_drops_a_large_hello_and_the_switch_that_cures_it() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        if turn_on_large_hello(node) {
            node.check(APP, passes());
            node.containerd.restart();
            registry.filter(|socket| has_small_hello(socket) || hang());
            let facts = ["ClientHello", "GODEBUG=tlsmlkem=0"];
            node.check(APP, fails("tls.large_client_hello").at(REGISTRY).mentions(&facts).hangs());
            node.containerd.env.last_mut().unwrap().1 = "tlsmlkem=0".into();
            node.containerd.restart();
            node.check(APP, passes());
        }
    });
}

#[test]
fn a_firewall_that_resets_a_large_hello() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        registry.filter(has_small_hello);
        if turn_on_large_hello(node) {
            node.check(APP, fails("tls.large_client_hello").at(REGISTRY));
            registry.filter(|_| false);
            node.check(APP, fails("connect.reset").at(REGISTRY));
        }
    });
}

#[test]
fn a_dead_backend_is_neither_the_mtu_nor_the_hello() {
    for period in [2, 3] {
        sealed(|node| {
            let (registry, count) = (node.registry(REGISTRY), AtomicUsize::new(0));
            registry.push(TAG);
            registry.filter(move |_| count.fetch_add(1, Ordering::Relaxed) % period == 1 || hang());
            turn_on_large_hello(node);
            let run = node.probe(&["-o", "json", "--depth", "manifest", "--timeout", "2s", APP]);
            assert_eq!(run.result()["failure"]["cause"], "tls.handshake", "{run}");
        });
    }
}

#[test]
fn a_reset_that_comes_and_goes_is_no_disagreement_with_containerd() {
    for resets in 1..6 {
        sealed(|node| {
            let (registry, count) = (node.registry(REGISTRY), AtomicUsize::new(0));
            registry.push(TAG);
            registry
                .filter(move |_| count.fetch_add(1, Ordering::Relaxed) % (resets + 1) == resets);
            let run = node.probe(&["-o", "json", "--depth", "manifest", APP]);
            assert!(!run.stdout.contains("runtime.disagrees"), "{run}");
            assert!(
                run.code == Some(0) || run.result()["failure"]["cause"] == "connect.reset",
                "{run}"
            );
        });
    }
}

/// Serves [`APP`] at an address for each certificate.
fn replicas<const N: usize>(node: &Node, certs: [Cert; N]) -> [(Registry, IpAddr); N] {
    let (image, mut number) = (ImageSpec::default().build(), 0);
    certs.map(|cert| {
        number += 1;
        let name = format!("replica{number}.test");
        let registry = node.registry(Site::https(&name).cert(cert));
        registry.push_image(TAG, &image);
        (registry, node.address(&name).into())
    })
}

#[test]
fn an_expired_replica_is_named_whether_it_comes_first_or_last() {
    sealed(|node| {
        let expired = Cert::draft(REGISTRY).days(-90, -2).signed_by(&node.public_ca);
        let [(_, bad), (_, good)] = replicas(node, [expired, node.public_ca.issue(REGISTRY)]);
        for (order, expect) in
            [([bad, good], fails("tls.expired")), ([good, bad], passes().warns("tls.expired"))]
        {
            node.dns.set(REGISTRY, Answer::Addresses(order.into()));
            let run = node.check(APP, expect.mentions(&[&bad.to_string()]));
            assert!(!run.stdout.contains("skip_verify"), "{run}");
        }
    });
}

#[test]
fn each_bad_address_is_named_with_its_own_cause() {
    sealed(|node| {
        let certs = [REGISTRY, "ingress.local", REGISTRY].map(|name| node.public_ca.issue(name));
        let [(_, good), (_, misnamed), (stuck, silent)] = replicas(node, certs);
        stuck.filter(|_| hang());
        let (closed, unroutable) = (node.address("closed.test").into(), "2001:db8::1".parse());
        let all = vec![good, misnamed, silent, closed, unroutable.unwrap()];
        node.dns.set(REGISTRY, Answer::Addresses(all));
        let bad = [misnamed, silent, closed].map(|address| address.to_string());
        let expect = passes().warns("tls.name_mismatch").warns("tls.handshake");
        let expect = expect.warns("connect.refused").mentions(&bad.each_ref().map(String::as_str));
        node.check(APP, expect);
    });
}
