//! `make bench`: the probe beside its peers, as ratios of median times. No test of speed runs in CI.

use std::{
    env,
    fmt::Write as _,
    process::Command,
    time::{Duration, Instant},
};

use crate::{
    REGISTRY,
    support::{BUNDLE, ImageSpec, Node, Registry, Site, sealed, tar, write},
};

const ROUNDS: usize = 5;
const FAR: Duration = Duration::from_millis(40);
const PEAK_MIB: u64 = 32;
const IMAGE: &str = "registry.example.test/team/app:1";
const NAMES: &str = "/run/names";

type Peer<'a> = (&'a str, &'a dyn Fn(&mut Node) -> Duration);

/// An ordinary registry: a token service and a blob store, each on a host of its own.
fn registry(node: &Node, round_trip: Duration) -> Registry {
    let site = |name| Site::https(name).away(round_trip);
    let registry = node.registry(site(REGISTRY));
    registry.use_tokens(&node.server(site("auth.example.test")));
    registry.redirect_blobs(&node.server(site("cdn.example.test")));
    registry
}

fn kubelets_pull(node: &mut Node) -> Duration {
    let began = Instant::now();
    node.pull(IMAGE).unwrap();
    let took = began.elapsed();
    node.containerd.start().remove(IMAGE);
    took
}

/// Runs `command` for each of [`NAMES`], sixteen at a time.
fn for_each_name(command: &[&str]) -> Duration {
    let mut xargs = Command::new("xargs");
    xargs.args(["-a", NAMES, "-P16", "-I{}"]).args(command);
    let began = Instant::now();
    let output = xargs.envs([("SSL_CERT_FILE", BUNDLE), ("HOME", "/var/lib/home")]).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    began.elapsed()
}

/// The runners take turns, so that a busy moment costs them alike. Says whether the targets held.
fn race(node: &mut Node, args: &[&str], peers: &[Peer<'_>], target: f64) -> bool {
    node.containerd.start();
    let (mut ours, mut theirs, mut peak) = (Vec::new(), vec![Vec::new(); peers.len()], 0);
    for _ in 0..ROUNDS {
        for ((_, peer), times) in peers.iter().zip(&mut theirs) {
            times.push(peer(node));
        }
        let began = Instant::now();
        let (run, mebibytes) = node.measure(args);
        ours.push(began.elapsed());
        run.assert(0, &[]);
        peak = peak.max(mebibytes);
    }
    let median = |mut times: Vec<Duration>| {
        times.sort();
        times[ROUNDS / 2].as_secs_f64()
    };
    let (ours, mut fastest, mut beside) = (median(ours), f64::INFINITY, String::new());
    for ((name, _), time) in peers.iter().zip(theirs.into_iter().map(median)) {
        fastest = fastest.min(time);
        write!(beside, ", {name} {time:.2} s").unwrap();
    }
    let ratio = ours / fastest;
    println!(
        "containerd {}: pullprobe {ours:.2} s{beside}\n  \
         ratio {ratio:.2} (at most {target}), peak {peak} MiB (at most {PEAK_MIB})",
        node.containerd.version
    );
    ratio <= target && peak <= PEAK_MIB
}

/// Six layers of 400 files, each half noise and half zeros: 600 MiB, or 300 compressed.
fn large_layers() -> Vec<Vec<u8>> {
    let mut noise = vec![0; 1 << 17];
    fastrand::fill(&mut noise);
    let file = [noise, vec![0; 1 << 17]].concat();
    let layer = |layer| tar((0..400).map(|number| (format!("{layer}/{number}"), file.clone())));
    (0..6).map(layer).collect()
}

fn push_large(node: &Node) {
    let image = ImageSpec::with_layers(large_layers()).build();
    registry(node, Duration::ZERO).push_image("team/app:1", &image);
}

#[track_caller]
fn workload(body: impl FnOnce(&mut Node) -> bool) {
    assert!(sealed(body), "a target was missed");
}

#[test]
#[ignore = "a benchmark: make bench"]
fn small_image_40_ms_away() {
    workload(|node| {
        registry(node, FAR).push("team/app:1");
        race(node, &[IMAGE], &[("kubelet's pull", &kubelets_pull)], 0.6)
    });
}

#[test]
#[ignore = "a benchmark: make bench"]
fn large_image() {
    workload(|node| {
        push_large(node);
        race(node, &[IMAGE], &[("kubelet's pull", &kubelets_pull)], 1.1)
    });
}

/// The node has the large image, and the next release adds a layer of 10 MiB.
#[test]
#[ignore = "a benchmark: make bench"]
fn update_of_the_large_image_40_ms_away() {
    workload(|node| {
        let registry = registry(node, FAR);
        let mut spec = ImageSpec::with_layers(large_layers());
        registry.push_image("team/app:0", &spec.build());
        node.pull(&format!("{REGISTRY}/team/app:0")).unwrap();
        spec.layers.push(ImageSpec::random_layer(10 << 20));
        registry.push_image("team/app:1", &spec.build());
        race(node, &[IMAGE], &[("kubelet's pull", &kubelets_pull)], 0.9)
    });
}

#[test]
#[ignore = "a benchmark: make bench"]
fn sample_of_the_large_image() {
    workload(|node| {
        push_large(node);
        race(node, &["--depth", "sample", IMAGE], &[("kubelet's pull", &kubelets_pull)], 0.05)
    });
}

#[test]
#[ignore = "a benchmark: make bench"]
fn hundred_manifests_40_ms_away() {
    workload(|node| {
        let registry = registry(node, FAR);
        let image = ImageSpec::default().build();
        let names: Vec<_> = (0..100).map(|number| format!("team/app{number}:1")).collect();
        for name in &names {
            registry.push_image(name, &image);
        }
        let in_full: Vec<_> = names.iter().map(|name| format!("{REGISTRY}/{name}")).collect();
        write(NAMES, in_full.join("\n"));
        let skopeo = |_: &mut Node| for_each_name(&["skopeo", "inspect", "--raw", "docker://{}"]);
        let program = env::var("PULLPROBE_TEST_CRANE").unwrap_or_default();
        let crane = |_: &mut Node| for_each_name(&[&program, "digest", "{}"]);
        let peers: [Peer<'_>; 2] = [("skopeo", &skopeo), ("crane", &crane)];
        let present = &peers[..if program.is_empty() { 1 } else { 2 }];
        race(node, &["--depth", "manifest", "--jobs", "16", "--file", NAMES], present, 0.35)
    });
}
