//! Where the time went. Each delay dwarfs the rest of its pull, and no test asserts a duration.

use std::{
    sync::{Arc, OnceLock, mpsc},
    thread::sleep,
    time::Duration,
};

use rustix::process::Signal;
use serde_json::Value;

use crate::{
    APP, MIRROR, NGINX, NGINX_TAG, REGISTRY, TAG, host_table,
    support::{Answer, CDN, ImageSpec, NameServer, Node, Run, items, sealed, write},
};

/// Runs a probe that must pass, and must call its pull slow for this reason.
#[track_caller]
fn blames(node: &mut Node, args: &[&str], [kind, stage, host]: [&str; 3]) -> Run {
    let run = node.probe(&[&["-o", "json"], args].concat());
    let slowest = &run.assert(0, &[]).result()["slowest"];
    let found = ["kind", "stage", "host"].map(|key| slowest[key].as_str().unwrap_or("none"));
    assert_eq!(found, [kind, stage, host], "{slowest}");
    assert!(slowest["slow"] == true && slowest["fix"].is_string(), "{slowest}");
    run
}

#[test]
fn every_layer_is_on_the_timeline_with_its_bytes() {
    sealed(|node| {
        let image = node.docker_hub().push(NGINX_TAG);
        let run = node.probe(&["-o", "json", NGINX]);
        let (report, result) = (run.assert(0, &[]).report(), run.result());
        assert_eq!(report["version"], env!("CARGO_PKG_VERSION"));
        assert!(report["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
        assert!(result["pull_estimate"]["duration_ms"].is_u64(), "{result}");
        for (at, digest) in image.layers.iter().enumerate() {
            let find = |activity: &str| {
                let is_it = |span: &&Value| span["layer"] == at + 1 && span["activity"] == activity;
                items(&result["timeline"]).iter().find(is_it).expect(activity)
            };
            let (download, unpack) = (find("download"), find("unpack"));
            assert_eq!(download["bytes"], image.blobs[digest].len());
            assert!(download["host"] == CDN && download["stage"] == "layers", "{download}");
            assert!(unpack["start_ms"].as_u64() >= download["start_ms"].as_u64(), "{result}");
        }
        node.probe(&["--timeline", NGINX]).assert(0, &["layer 3", CDN, "█", "kubelet's pull"]);
    });
}

#[test]
fn the_estimate_is_called_a_lower_bound() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.probe(&[APP]).assert(0, &["kubelet's pull would take at least"]);
        assert_eq!(node.probe(&["-o", "json", APP]).result()["pull_estimate"]["at_least"], true);
    });
}

#[test]
fn only_one_image_at_full_depth_has_an_estimate() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        for args in [["-o", "json", "--depth=sample", APP], ["-o", "json", APP, APP]] {
            let result = node.probe(&args).assert(0, &[]).result();
            assert!(result["slowest"].is_object() && result["pull_estimate"].is_null(), "{result}");
        }
    });
}

#[test]
fn a_silent_first_name_server() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        let _silent = NameServer::start("127.0.0.54", Answer::Silence);
        let servers = "nameserver 127.0.0.54\nnameserver 127.0.0.53\noptions timeout:3\n";
        write("/etc/resolv.conf", servers);
        let run = blames(node, &["--depth=manifest", APP], ["name_server", "dns", REGISTRY]);
        assert!(run.result()["slowest"]["fix"].to_string().contains("127.0.0.54"), "{run}");
    });
}

#[test]
fn a_mirror_that_is_slow_to_miss_and_one_that_is_slow_to_serve() {
    sealed(|node| {
        let (image, mirror) = (node.registry(REGISTRY).push(TAG), node.registry(MIRROR));
        mirror.delay("/manifests/", 3);
        node.hosts_toml(REGISTRY, host_table(MIRROR, ""));
        blames(node, &["--depth=manifest", APP], ["mirror_miss", "manifest", MIRROR]);
        mirror.push_image(TAG, &image);
        blames(node, &["--depth=manifest", APP], ["registry", "manifest", MIRROR]);
    });
}

#[test]
fn a_slow_token_service_is_drawn_unasked() {
    sealed(|node| {
        let (registry, service) = (node.registry(REGISTRY), node.server("tokens.example.test"));
        registry.push(TAG);
        registry.use_tokens(&service);
        service.delay("/token", 3);
        node.probe(&["--depth=manifest", APP])
            .assert(0, &["░", "a token from tokens.example.test"]);
    });
}

#[test]
fn a_slow_blob_store_behind_a_quick_registry() {
    sealed(|node| {
        let (registry, store) = (node.registry(REGISTRY), node.server(CDN));
        registry.push_image(TAG, &ImageSpec::with_layers(vec![ImageSpec::random_layer(9)]).build());
        registry.redirect_blobs(&store);
        store.delay("/blobs/", 5);
        blames(node, &[APP], ["blob_store", "layers", CDN]);
    });
}

/// Whether its rate counts as sound depends on the machine, and the table tests cover that.
#[test]
fn one_huge_layer_is_named() {
    sealed(|node| {
        let layers = [1 << 10, 34 << 20].map(ImageSpec::random_layer);
        node.registry(REGISTRY).push_image(TAG, &ImageSpec::with_layers(layers.into()).build());
        node.probe(&["-o", "json", APP]).assert(0, &["Layer 2 alone has 34.0 MiB"]);
    });
}

/// A daemon that is paused looks to the probe like a disk that does not take its writes. It is
/// paused this long after a layer was asked for, and before the registry answers.
fn blames_the_disk_for_a_pause(node: &mut Node, after: Duration) {
    let registry = node.registry(REGISTRY);
    let image = registry.push(TAG);
    let (asked, is_asked) = mpsc::channel();
    let is_paused = Arc::new(OnceLock::new());
    let may_answer = is_paused.clone();
    registry.rule(move |request| {
        if image.layers.iter().any(|layer| request.is("GET", layer)) {
            let _ = asked.send(());
            may_answer.wait();
        }
        None
    });
    node.containerd.start();
    let probe = node.command(&["-o", "json", APP]).spawn().unwrap();
    is_asked.recv_timeout(Duration::from_mins(1)).unwrap();
    sleep(after);
    node.containerd.signal(Signal::STOP);
    is_paused.set(()).unwrap();
    sleep(Duration::from_secs(3));
    node.containerd.signal(Signal::CONT);
    let slowest = &node.finish(probe).assert(0, &[]).result()["slowest"];
    assert!(slowest["kind"] == "disk" && slowest["host"].is_null(), "{slowest}");
}

#[test]
fn a_slow_content_store_is_not_blamed_on_the_registry() {
    sealed(|node| blames_the_disk_for_a_pause(node, Duration::from_millis(300)));
}

#[test]
fn a_store_that_is_not_ready_for_a_layer_is_not_blamed_on_the_registry() {
    sealed(|node| blames_the_disk_for_a_pause(node, Duration::ZERO));
}
