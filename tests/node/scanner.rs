//! On-access scanners on containerd's root.

use std::fs;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::{
    APP, REGISTRY, TAG,
    support::{ImageSpec, Node, Version, fails, incomplete, passes, sealed, sh, tar, wait_until},
};

const ROOT: &str = "/var/lib/containerd";
const SAMPLE: [&str; 2] = ["--depth", "sample"];

/// As ClamAV does, it holds a mount only when it has a backlog.
fn scanner_with_a_queue(node: &mut Node, files: usize) {
    node.disk("");
    node.scanner_of(ROOT, "clamonacc", files);
}

/// With the capabilities of the probe's pods, which cannot detach a mount.
fn as_in_a_pod(node: &mut Node) {
    let rights = "--bounding-set=-all,+sys_ptrace,+dac_read_search";
    node.launcher = ["setpriv", rights].map(String::from).into();
}

fn use_snapshotter(node: &mut Node, name: &str) {
    node.containerd.use_snapshotter(name);
    if node.containerd.config_version >= 3 {
        node.containerd.extra_config += "use_local_image_pull = true\n";
    }
}

fn layer_of_many_files() -> ImageSpec {
    let files = (0..200).map(|number| {
        let content = std::iter::repeat_with(|| fastrand::u8(..)).take(8 << 10);
        (format!("file-{number}"), content.collect())
    });
    ImageSpec::with_layers(vec![tar(files)])
}

#[test]
fn a_probe_that_cannot_detach_names_the_scanner_and_leaves_no_mount() {
    for (snapshotter, keeps_up_with) in [("overlayfs", 0), ("overlayfs", 100), ("native", 0)] {
        sealed(|node| {
            use_snapshotter(node, snapshotter);
            scanner_with_a_queue(node, keeps_up_with);
            as_in_a_pod(node);
            node.registry(REGISTRY).push_image(TAG, &layer_of_many_files().build());
            // 1.6 does not say where native's snapshots are, so a test directory proves nothing.
            let can_test =
                snapshotter == "overlayfs" || node.containerd.version >= Version(1, 7, 0);
            let (code, cause) = if can_test { (1, "unmount.busy") } else { (3, "unmount.scanner") };
            for depth in ["sample", "full"] {
                node.probe(&["--depth", depth, APP]).assert(code, &[cause, "clamonacc"]);
            }
            assert_eq!(node.tmpmounts(), [""; 0]);
            let error = format!("{:?}", node.pull(APP).unwrap_err());
            assert!(error.contains("busy"), "{error}");
            assert_eq!(node.tmpmounts().len(), 1, "only the real pull's");
        });
    }
}

/// Its events wait in the kernel, and keep the mount busy with no descriptor to show for it.
#[test]
fn so_it_does_with_a_scanner_that_has_hung() {
    sealed(|node| {
        let scanner = node.scanner("hung-scan");
        sh(&["kill", "-STOP", &scanner.to_string()]);
        as_in_a_pod(node);
        node.registry(REGISTRY).push(TAG);
        node.check(APP, fails("unmount.busy").mentions(&["hung-scan"]).containerd_says("busy"));
    });
}

#[test]
fn a_probe_that_cannot_detach_passes_only_what_it_has_tested() {
    sealed(|node| {
        node.disk("");
        as_in_a_pod(node);
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        node.check(APP, passes());

        node.scanner_of(ROOT, "clamonacc", usize::MAX);
        registry.push(TAG);
        node.check(APP, passes().warns("unmount.scanner"));
        let large = ImageSpec::with_layers(vec![ImageSpec::random_layer(9 << 20)]);
        registry.push_image(TAG, &large.build());
        node.check(APP, incomplete("unmount.scanner").mentions(&["clamonacc", "detachMounts"]));
    });
}

#[test]
fn beside_a_scanner_it_unpacks_no_layer_that_has_to_be_mounted() {
    sealed(|node| {
        use_snapshotter(node, "native");
        node.disk("");
        as_in_a_pod(node);
        node.registry(REGISTRY).push(TAG);
        node.probe(&[APP]).assert(0, &[]);
        node.scanner_of(ROOT, "clamonacc", usize::MAX);
        node.check(APP, incomplete("unmount.scanner").mentions(&["clamonacc"]));
    });
}

#[test]
fn the_next_run_sweeps_the_directory_of_a_killed_test() {
    sealed(|node| {
        node.scanner("clamonacc");
        as_in_a_pod(node);
        node.registry(REGISTRY).push(TAG);
        let before = node.inventory();
        let files = format!("{ROOT}/tmpmounts/*/pullprobe-synthetic-3");
        let are_written = || glob::glob(&files).unwrap().next().is_some();
        // If the scanner is slow to open the files, they are gone again at once.
        wait_until("a probe is killed with its files in place", || {
            let mut probe = node.command(&[APP]).spawn().unwrap();
            wait_until("it writes or ends", || {
                are_written() || probe.try_wait().unwrap().is_some()
            });
            probe.kill().and_then(|()| probe.wait()).unwrap();
            are_written()
        });
        node.run(&["--depth", "manifest", APP]).assert(0, &[]);
        node.assert_store_is(&before);
    });
}

#[test]
fn a_sample_gives_a_scanner_the_backlog_that_a_real_layer_does() {
    sealed(|node| {
        scanner_with_a_queue(node, 100);
        node.registry(REGISTRY).push_image(TAG, &layer_of_many_files().build());
        let whole_root = format!("  {ROOT}\\n");
        let expect =
            fails("unmount.busy").mentions(&["clamonacc", &whole_root, "OnAccessExcludePath"]);
        node.check(APP, expect.given(&SAMPLE).containerd_says("busy"));
    });
}

#[test]
fn a_small_image_gets_past_that_scanner_with_warnings() {
    sealed(|node| {
        scanner_with_a_queue(node, 100);
        node.registry(REGISTRY).push(TAG);
        node.check(APP, passes().warns("unmount.busy").warns("unmount.scanner").given(&SAMPLE));
    });
}

#[test]
fn a_scanner_that_keeps_up_is_named_at_each_depth_that_unpacks() {
    sealed(|node| {
        scanner_with_a_queue(node, usize::MAX);
        node.registry(REGISTRY).push(TAG);
        let expect = passes().warns("unmount.scanner").mentions(&["clamonacc", "fanotify"]);
        node.check(APP, expect.clone().given(&SAMPLE));
        node.check(APP, expect);
        node.check(APP, passes().given(&["--depth", "manifest"]));
    });
}

#[test]
fn only_a_watch_where_layers_are_written_counts() {
    sealed(|node| {
        node.disk("");
        fs::create_dir("/var/lib/elsewhere").unwrap();
        sh(&["mount", "-t", "tmpfs", "tmpfs", "/var/lib/elsewhere"]);
        node.scanner_of("/var/lib/elsewhere", "other-scan", 0);
        node.registry(REGISTRY).push(TAG);
        node.containerd.start();
        let queue = inotify::init(CreateFlags::CLOEXEC).unwrap();
        let watch = |path: &str| inotify::add_watch(&queue, path, WatchFlags::CREATE).unwrap();
        // As systemd watches each directory on the way to a path.
        for directory in ["/", "/var/lib", ROOT] {
            watch(directory);
        }
        node.check(APP, passes().given(&SAMPLE));
        watch(&format!("{ROOT}/tmpmounts"));
        node.check(APP, passes().warns("unmount.scanner").mentions(&["inotify"]).given(&SAMPLE));
    });
}
