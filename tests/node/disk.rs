//! Bytes and inodes on containerd's file system, and kubelet's eviction threshold.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use crate::{
    APP, REGISTRY, TAG,
    support::{
        Compression, ImageSpec, Layout, Node, Run, fails, incomplete, passes, sealed, sh, tar,
        write,
    },
};

const MIB: usize = 1 << 20;

/// Small to download, and large once unpacked.
fn zeros(mebibytes: usize) -> ImageSpec {
    ImageSpec::with_layers(vec![tar([("zeros", vec![0; mebibytes * MIB])])])
}

fn incompressible(mebibytes: usize) -> ImageSpec {
    let layers = vec![ImageSpec::random_layer(mebibytes * MIB)];
    ImageSpec { layers, compression: Compression::Plain, ..ImageSpec::default() }
}

fn serve(node: &Node, spec: &ImageSpec) {
    node.registry(REGISTRY).push_image(TAG, &spec.build());
}

/// Probes [`APP`], and gives the least percentages of bytes and of inodes that were free meanwhile.
fn least_free_during_a_probe(node: &mut Node) -> (Run, u64, u64) {
    let before = node.inventory();
    let done = AtomicBool::new(false);
    let probe = node.command(&[APP]).spawn().unwrap();
    let (run, (bytes, inodes)) = thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let mut least = (100, 100);
            while !done.load(Ordering::Relaxed) {
                let disk = rustix::fs::statvfs("/var/lib/containerd").unwrap();
                least.0 = least.0.min(disk.f_bavail * 100 / disk.f_blocks);
                least.1 = least.1.min(disk.f_ffree * 100 / disk.f_files);
                thread::sleep(Duration::from_millis(1));
            }
            least
        });
        let run = node.finish(probe);
        done.store(true, Ordering::Relaxed);
        (run, watcher.join().unwrap())
    });
    node.assert_store_is(&before);
    (run, bytes, inodes)
}

#[test]
fn without_a_kubelet_what_cannot_fit_fails_and_the_disk_never_fills() {
    let in_layers = |sizes: &[usize]| {
        let layer = |&size: &usize| tar([(format!("zeros-{size}"), vec![0; size * MIB])]);
        ImageSpec::with_layers(sizes.iter().map(layer).collect())
    };
    let many_files = tar((0..600).map(|number| (format!("file-{number}"), Vec::new())));
    for (spec, cause) in [
        (zeros(40), "unpack.no_space"),
        (ImageSpec { compression: Compression::Zstd, ..zeros(40) }, "unpack.no_space"),
        (ImageSpec::with_layers(vec![many_files]), "unpack.no_space"),
        // The probe stops at the second, and the third is the one that does not fit.
        (in_layers(&[14, 13, 12]), "unpack.no_space"),
        // It stops before the download, which alone would fit.
        (incompressible(26), "unpack.no_space"),
        (incompressible(36), "layers.no_space"),
    ] {
        sealed(|node| {
            node.disk("size=32m,nr_inodes=400");
            serve(node, &spec);
            let (run, bytes, inodes) = least_free_during_a_probe(node);
            run.assert(1, &[cause]);
            assert!(bytes >= 20 && inodes >= 20, "{bytes}% and {inodes}% were left: {run}");
            assert!(node.pull(APP).unwrap_err().to_string().contains("no space left"));
        });
    }
}

#[test]
fn without_a_kubelet_what_barely_fits_is_no_failure() {
    sealed(|node| {
        node.disk("size=32m");
        serve(node, &zeros(28));
        node.check(APP, incomplete("unpack.disk_pressure").mentions(&["other programs"]));
        node.pull(APP).unwrap();
    });
}

#[test]
fn no_room_for_the_download() {
    sealed(|node| {
        node.disk("size=8m");
        serve(node, &incompressible(12));
        let expect = fails("layers.no_space").mentions(&["/var/lib/containerd"]);
        node.check(APP, expect.containerd_says("no space left"));
    });
}

#[test]
fn no_room_to_unpack_on_the_file_system_that_containerd_really_uses() {
    sealed(|node| {
        node.containerd.layout = Layout::k0s();
        node.disk("size=8m");
        serve(node, &zeros(16));
        let expect = fails("unpack.no_space").mentions(&["/var/lib/k0s/containerd"]);
        node.check(APP, expect.containerd_says("no space left"));
    });
}

#[test]
fn no_inodes_with_bytes_to_spare() {
    sealed(|node| {
        node.disk("size=256m,nr_inodes=300");
        let files = (0..600).map(|number| (format!("file-{number}"), Vec::new()));
        serve(node, &ImageSpec::with_layers(vec![tar(files)]));
        let expect = fails("unpack.no_space").mentions(&["inode"]);
        node.check(APP, expect.containerd_says("no space left"));
    });
}

/// Leaves about 18 of 64 MiB free, where kubelet's default threshold for images is 9.6 MiB.
fn nearly_full_disk(node: &Node) {
    node.disk("size=64m");
    write("/var/lib/containerd/ballast", vec![1; 45 * MIB]);
}

#[test]
fn a_download_that_would_cause_evictions_is_not_made() {
    sealed(|node| {
        nearly_full_disk(node);
        node.kubelet(0, &[]);
        serve(node, &incompressible(12));
        let (run, bytes, _) = least_free_during_a_probe(node);
        run.assert(3, &[]);
        assert!(bytes >= 15, "only {bytes}% was left");
        node.check(APP, incomplete("layers.disk_pressure").mentions(&["evict"]));
    });
}

#[test]
fn an_unpack_that_nears_the_threshold_is_stopped() {
    sealed(|node| {
        nearly_full_disk(node);
        node.kubelet(0, &[]);
        serve(node, &zeros(12));
        node.check(APP, incomplete("unpack.disk_pressure").mentions(&["evict"]));
    });
}

#[test]
fn the_threshold_is_the_one_that_kubelet_was_given() {
    let config = "kind: KubeletConfiguration\nevictionHard:\n  imagefs.available: 90%\n  nodefs.available: 90%\n";
    for flag in [
        "--eviction-hard=imagefs.available<230Mi,nodefs.available<230Mi",
        "--config=/etc/kubelet.yaml",
    ] {
        sealed(|node| {
            node.disk("size=256m");
            write("/var/lib/containerd/ballast", vec![1; 20 * MIB]);
            write("/etc/kubelet.yaml", config);
            node.kubelet(0, &[flag]);
            serve(node, &incompressible(8));
            node.check(APP, incomplete("layers.disk_pressure"));
        });
    }
}

/// As on k3s, which evicts at 5% free and collects images long before.
#[test]
fn kubelet_is_not_made_to_delete_images() {
    let late_eviction = "--eviction-hard=imagefs.available<1%";
    for (flag, expect) in [
        ("--v=0", incomplete("unpack.disk_pressure").mentions(&["deletes unused images"])),
        ("--image-gc-high-threshold=100", passes()),
        ("--image-gc-high-threshold=50", passes()),
    ] {
        sealed(|node| {
            nearly_full_disk(node);
            node.kubelet(0, &[late_eviction, flag]);
            serve(node, &zeros(7));
            node.check(APP, expect);
        });
    }
}

#[test]
fn with_no_kubelet_or_with_room_the_threshold_stops_nothing() {
    sealed(|node| {
        nearly_full_disk(node);
        serve(node, &zeros(12));
        node.check(APP, passes());
    });
    sealed(|node| {
        node.disk("size=1g");
        node.kubelet(0, &[]);
        serve(node, &zeros(12));
        node.check(APP, passes());
    });
}

#[test]
fn a_root_without_extended_attributes_fails_only_images_that_need_them() {
    sealed(|node| {
        std::fs::create_dir_all("/var/lib/containerd").unwrap();
        sh(&["mount", "-t", "ramfs", "ramfs", "/var/lib/containerd"]);
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        let expect = passes().warns("unpack.snapshotter").mentions(&["ramfs"]);
        node.check(APP, expect.given(&["--depth", "sample"]));
        let layers = ["usr/a", "usr/.wh..wh..opq"].map(|name| tar([(name, Vec::new())]));
        registry.push_image(TAG, &ImageSpec::with_layers(layers.into()).build());
        node.check(APP, fails("unpack.snapshotter").mentions(&["ramfs"]));
    });
}
