//! However a run ends, containerd's store ends as it began.

use std::{collections::BTreeSet, process::Child, sync::Once};

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    APP, REGISTRY, TAG,
    support::{Cut, Node, sealed, sh, wait_until},
};

const OTHER: &str = "registry.example.test/team/other:1";

/// Serves [`APP`], whose last layer hangs half-way, and [`OTHER`], which is sound.
fn registry_with_a_hanging_layer(node: &Node) {
    let registry = node.registry(REGISTRY);
    registry.push("team/other:1");
    let layer = registry.push(TAG).layers.remove(2);
    registry.alter(move |request, response| {
        if request.is("GET", &layer) { response.cut(65_536, Cut::Hang) } else { response }
    });
}

/// Starts probing [`APP`], and waits until its finished layers are in the store.
fn probe_in_mid_download(node: &mut Node) -> Child {
    let blobs = |node: &mut Node| {
        node.containerd.start().files().iter().filter(|path| path.contains("/blobs/")).count()
    };
    let before = blobs(node);
    let mut probe = node.command(&["-o", "json", APP]).spawn().unwrap();
    wait_until("the probe has stored two layers", || {
        assert_eq!(probe.try_wait().unwrap(), None, "the probe ended early");
        blobs(node) >= before + 2
    });
    probe
}

#[test]
fn an_interrupted_run_leaves_the_store_as_found() {
    sealed(|node| {
        registry_with_a_hanging_layer(node);
        node.pull(OTHER).unwrap();
        let before = node.inventory();
        for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
            let probe = probe_in_mid_download(node);
            kill_process(Pid::from_child(&probe), signal).unwrap();
            let run = node.finish(probe);
            assert!(!matches!(run.code, Some(0 | 1)), "{signal:?} is no verdict: {run}");
            node.assert_store_is(&before);
        }
    });
}

#[test]
fn ctrl_z_does_not_leave_the_disk_unwatched() {
    sealed(|node| {
        registry_with_a_hanging_layer(node);
        let probe = probe_in_mid_download(node);
        kill_process(Pid::from_child(&probe), Signal::TSTP).unwrap();
        node.run(&[OTHER]).assert(0, &[]);
        kill_process(Pid::from_child(&probe), Signal::INT).unwrap();
        let run = node.finish(probe);
        assert!(run.assert(3, &[]).stderr.contains("cannot pause"), "{}", run.stderr);
    });
}

#[test]
fn the_next_run_sweeps_what_a_killed_one_left() {
    sealed(|node| {
        registry_with_a_hanging_layer(node);
        let before = node.inventory();
        let mut probe = probe_in_mid_download(node);
        probe.kill().unwrap();
        probe.wait().unwrap();
        assert_ne!(node.inventory(), before);

        node.run(&[OTHER]).assert(0, &[]);
        node.assert_store_is(&before);
    });
}

#[test]
fn settings_leaves_the_sweep_to_the_next_probe() {
    sealed(|node| {
        registry_with_a_hanging_layer(node);
        let before = node.inventory();
        let mut probe = probe_in_mid_download(node);
        probe.kill().unwrap();
        probe.wait().unwrap();
        // The daemon may still be ending the killed run's writes, so only what is finished counts.
        let mut left = node.inventory();
        left.retain(|item| item.starts_with("namespace") || item.contains("/blobs/"));
        assert!(!left.is_subset(&before));

        node.run(&["settings"]).assert(0, &[]);
        assert_eq!(&left - &node.inventory(), BTreeSet::new(), "settings removed these");
        node.run(&[OTHER]).assert(0, &[]);
        node.assert_store_is(&before);
    });
}

#[test]
fn a_namespace_that_containerd_will_not_remove_is_named_and_swept_later() {
    fn namespace() -> String {
        let all = sh(&["ctr", "namespaces", "list", "--quiet"]);
        all.lines().find(|name| name.starts_with("pullprobe-")).expect("a namespace").to_owned()
    }
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push("team/other:1");
        let layer = registry.push(TAG).layers.remove(2);
        // No lease holds a snapshot of ctr's, and it keeps the namespace from being empty.
        let once = Once::new();
        registry.rule(move |request| {
            if request.is("GET", &layer) {
                let prepare = || sh(&["ctr", "-n", &namespace(), "snapshots", "prepare", "other"]);
                once.call_once(|| drop(prepare()));
            }
            None
        });
        let before = node.inventory();
        let run = node.run(&["-o", "json", APP]);
        let warning = &run.assert(0, &[]).result()["warnings"][0];
        assert_eq!(warning["cause"], "runtime.leftover", "{run}");
        assert!(warning.to_string().contains(&namespace()), "{run}");

        sh(&["ctr", "-n", &namespace(), "snapshots", "remove", "other"]);
        node.run(&[OTHER]).assert(0, &[]);
        node.assert_store_is(&before);
    });
}

#[test]
fn the_sweep_spares_a_run_that_is_still_going() {
    sealed(|node| {
        registry_with_a_hanging_layer(node);
        let before = node.inventory();
        let probe = probe_in_mid_download(node);
        let mut held = node.inventory();
        held.retain(|item| item.starts_with("namespace") || item.contains("/blobs/"));

        node.run(&[OTHER]).assert(0, &[]);
        assert!(node.inventory().is_superset(&held));
        kill_process(Pid::from_child(&probe), Signal::INT).unwrap();
        node.finish(probe);
        node.assert_store_is(&before);
    });
}

#[test]
fn a_reader_that_goes_away_causes_no_panic_and_no_leftover() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        let before = node.inventory();
        let mut probe = node.command(&[APP]).spawn().unwrap();
        drop(probe.stdout.take());
        assert_eq!(node.finish(probe).stderr, "");
        node.assert_store_is(&before);
    });
}
