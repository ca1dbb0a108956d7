//! Layers that are small to download, and would fill the disk once unpacked.

use std::{io::Write, thread, time::Duration};

use serde_json::Value;

use super::{MIB, ROOT, cause, many_files};
use crate::{
    APP, REGISTRY, TAG,
    support::{Compression, ImageSpec, Node, sealed, sh},
};

/// Its top layer is a few MiB of gzip, one member repeated, that hold a file of 4 GiB.
fn bomb(mut layers: Vec<Vec<u8>>) -> ImageSpec {
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let mut header = tar::Header::new_gnu();
    header.set_path("zeros").unwrap();
    header.set_size(4 << 30);
    header.set_mode(0o644);
    header.set_cksum();
    layers.push([gzip(header.as_bytes()), gzip(&vec![0; 4 * MIB]).repeat(1024)].concat());
    let edit_manifest = |manifest: &mut Value| {
        let top = manifest["layers"].as_array_mut().unwrap().last_mut().unwrap();
        top["mediaType"] = "application/vnd.oci.image.layer.v1.tar+gzip".into();
    };
    ImageSpec { layers, compression: Compression::Plain, edit_manifest, ..ImageSpec::default() }
}

/// Runs probes side by side, and returns the least free shares of bytes and of inodes, in percent.
fn low_point(node: &mut Node, spec: &ImageSpec, probes: usize) -> [u64; 2] {
    node.kubelet(0, &[]);
    node.registry(REGISTRY).push_image(TAG, &spec.build());
    let before = node.inventory();
    let start = |_| node.command(&["-o", "json", APP]).spawn().unwrap();
    let (mut probes, mut least): (Vec<_>, _) = ((0..probes).map(start).collect(), [100; 2]);
    while probes.iter_mut().any(|probe| probe.try_wait().unwrap().is_none()) {
        let disk = rustix::fs::statvfs(ROOT).unwrap();
        least[0] = least[0].min(disk.f_bavail * 100 / disk.f_blocks);
        least[1] = least[1].min(disk.f_ffree * 100 / disk.f_files);
        thread::sleep(Duration::from_millis(2));
    }
    for probe in probes {
        let run = node.finish(probe);
        assert!(run.code == Some(3) && cause(&run).ends_with(".disk_pressure"), "{run}");
    }
    node.assert_store_is(&before);
    least
}

/// containerd mounts a base layer to unpack it, and writes the others straight to the disk.
#[test]
fn a_thousandfold_expansion_stops_short_of_kubelets_threshold() {
    for (layers_below, probes) in [(0, 1), (1, 1), (0, 4)] {
        sealed(|node| {
            node.disk("size=2560m");
            let [least, _] = low_point(node, &bomb(vec![many_files(1); layers_below]), probes);
            assert!((15..90).contains(&least), "at the low point, {least}% was free");
        });
    }
}

/// An unpack could fill a disk this small faster than it can be stopped.
#[test]
fn on_a_small_disk_it_is_counted_and_never_unpacked() {
    sealed(|node| {
        node.disk("size=512m");
        let [least, _] = low_point(node, &bomb(Vec::new()), 1);
        assert!(least > 95, "at the low point, {least}% was free");
    });
}

#[test]
fn a_layer_of_countless_files_stops_short_of_the_threshold_for_inodes() {
    sealed(|node| {
        node.disk("size=4g,nr_inodes=8000");
        let [_, least] = low_point(node, &ImageSpec::with_layers(vec![many_files(10_000)]), 1);
        assert!((5..90).contains(&least), "at the low point, {least}% was free");
    });
}

#[test]
fn with_no_kubelet_a_disk_that_fills_is_emptied_again() {
    for layers_below in [0, 1] {
        sealed(|node| {
            node.disk("size=64m");
            let image = bomb(vec![many_files(1); layers_below]).build();
            node.registry(REGISTRY).push_image(TAG, &image);
            node.probe(&[APP]).assert(1, &["unpack.no_space"]);
        });
    }
}

/// Unlike tmpfs, ext4 allocates late, and keeps blocks back for root.
#[test]
#[ignore = "needs a loop device: make test-full"]
fn on_ext4_too() {
    let ext4 = |size| {
        std::fs::create_dir_all(ROOT).unwrap();
        sh(&["mkfs.ext4", "-q", "/var/disk", size]);
        sh(&["mount", "-o", "loop", "/var/disk", ROOT]);
    };
    for layers_below in [0, 1] {
        sealed(|node| {
            ext4("2560M");
            let [least, _] = low_point(node, &bomb(vec![many_files(1); layers_below]), 1);
            assert!((15..90).contains(&least), "at the low point, {least}% was free");
        });
        sealed(|node| {
            ext4("64M");
            let image = bomb(vec![many_files(1); layers_below]).build();
            node.registry(REGISTRY).push_image(TAG, &image);
            node.probe(&[APP]).assert(1, &["unpack.no_space"]);
        });
    }
}
