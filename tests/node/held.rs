//! Images that are partly on the node already, in a store that may be damaged.

use std::fs;

use serde_json::json;
use tar::EntryType;

use crate::{
    APP, REGISTRY, TAG,
    differential::base::layer,
    support::{
        Compression, Image, ImageSpec, Node, Registry, Response, Version, agrees, fails,
        incomplete, passes, sealed, sh, sha256, write,
    },
};

const OLD: &str = "registry.example.test/team/app:0.9";
const BLOBS: &str = "/var/lib/containerd/io.containerd.content.v1.content/blobs/sha256";
const FULL: [&str; 2] = ["--depth", "full"];

fn on_base(base: &[u8]) -> ImageSpec {
    ImageSpec::with_layers(vec![base.to_vec(), ImageSpec::random_layer(1024)])
}

/// The node pulls [`OLD`], which is returned, and [`APP`] is published on the same base.
fn upgrade(node: &mut Node, base: &[u8]) -> (Registry, Image) {
    let (registry, old) = (node.registry(REGISTRY), on_base(base).build());
    registry.push_image("team/app:0.9", &old);
    node.pull(OLD).unwrap();
    registry.push_image(TAG, &on_base(base).build());
    (registry, old)
}

fn file_of(digest: &str) -> String {
    format!("{BLOBS}/{}", &digest[7..])
}

#[test]
fn a_manifest_that_a_power_cut_emptied_or_someone_deleted() {
    sealed(|node| {
        let (_, old) = upgrade(node, &ImageSpec::random_layer(1024));
        let remove = format!("ctr -n k8s.io content rm {}", old.manifest);
        let expect = fails("layers.store_failed").mentions(&[&remove]);
        fs::remove_file(file_of(&old.manifest)).unwrap();
        node.check(OLD, expect.clone().containerd_says("not found"));
        write(&file_of(&old.manifest), "");
        node.check(OLD, expect.given(&["--depth", "sample"]).containerd_says("JSON"));

        sh(&["sh", "-c", &remove]);
        node.check(OLD, passes());
    });
}

#[test]
fn a_damaged_layer_that_is_already_unpacked_is_not_read_again() {
    sealed(|node| {
        let (_, old) = upgrade(node, &ImageSpec::random_layer(1024));
        write(&file_of(&old.layers[0]), "");
        node.check(OLD, passes().warns("layers.store_failed"));
        node.probe(&[APP]).assert(0, &[]);
        let expect = incomplete("layers.store_failed").mentions(&["own copy of layer 1"]);
        node.check(APP, expect.given(&FULL));
    });
}

#[test]
fn the_next_release_takes_only_a_sample_of_the_base() {
    sealed(|node| {
        let (registry, old) = upgrade(node, &ImageSpec::random_layer(1 << 20));
        let mut taken = |args: &[&str]| {
            let sent =
                || registry.served(&old.layers[0]).iter().map(bytes::Bytes::len).sum::<usize>();
            let before = sent();
            let run = node.probe(&[&["-o", "json"], args].concat());
            run.assert(0, &[]);
            ((sent() - before) >> 10, run.result()["reused"]["layers"].as_u64())
        };
        assert_eq!(taken(&[APP]), (64, Some(1)));
        for whole in [&["--depth", "full", APP][..], &[OLD]] {
            assert!(matches!(taken(whole), (1024.., None)), "{whole:?}");
        }
        node.probe(&[APP]).assert(0, &["reused 1 layer"]);
        registry.answer(&old.layers[0], Response::status(404));
        node.check(APP, passes().warns("layers.not_found").mentions(&["a node without it"]));
    });
}

#[test]
fn a_hard_link_into_the_base_fares_as_in_the_real_pull() {
    for snapshotter in ["overlayfs", "native"] {
        sealed(|node| {
            node.containerd.set_unpacking(snapshotter, false);
            let lower = layer(&[(EntryType::Regular, "file", b"text")]);
            let (registry, _) = upgrade(node, &lower);
            let upper = layer(&[(EntryType::Link, "link", b"file")]);
            registry.push_image(TAG, &ImageSpec::with_layers(vec![lower, upper]).build());
            node.check(APP, agrees());
        });
    }
}

#[test]
fn room_for_the_new_layer_but_not_for_a_second_base() {
    sealed(|node| {
        node.disk("size=14m");
        upgrade(node, &ImageSpec::random_layer(5 << 20));
        node.probe(&[APP]).assert(0, &[]);
        node.check(APP, incomplete("unpack.no_space").given(&FULL));
        node.pull(APP).unwrap();
    });
}

#[test]
fn a_base_that_is_unpacked_is_skipped_whatever_its_blob_is_like() {
    sealed(|node| {
        let base = ImageSpec::random_layer(1024);
        let (registry, _) = upgrade(node, &base);
        let mut recompressed =
            ImageSpec { compression: Compression::Zstd, ..on_base(&base) }.build();
        recompressed.blobs.remove(&recompressed.layers[0]);
        registry.push_image(TAG, &recompressed);
        node.check(APP, incomplete("layers.not_found").given(&["--depth", "sample"]));

        let edit_manifest = |manifest: &mut serde_json::Value| {
            manifest["layers"][0]["mediaType"] = json!("application/vnd.oci.image.layer.v1.tar");
        };
        registry.push_image(TAG, &ImageSpec { edit_manifest, ..on_base(&base) }.build());
        node.probe(&[APP]).assert(0, &[]);
        node.check(APP, incomplete("unpack.corrupt").given(&FULL));
        node.pull(APP).unwrap();
    });
}

#[test]
fn without_tmpmounts_only_a_new_base_fails() {
    sealed(|node| {
        let (registry, _) = upgrade(node, &ImageSpec::random_layer(1024));
        fs::remove_dir("/var/lib/containerd/tmpmounts").unwrap();
        node.check(OLD, passes().warns("unpack.snapshotter"));
        node.probe(&[APP]).assert(0, &[]);
        node.check(APP, incomplete("unpack.snapshotter").given(&FULL));
        registry.push(TAG);
        node.check(APP, fails("unpack.snapshotter").mentions(&["tmpmounts", "restart"]));
        node.containerd.restart();
        node.pull(APP).unwrap();
    });
}

#[test]
fn a_blob_in_another_namespace_is_not_downloaded() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        let image = registry.push(TAG);
        let layer = &image.layers[1];
        registry.answer(layer, Response::status(404));
        node.containerd.start();
        let file = write("/run/layer", &image.blobs[layer]);
        let ingest = format!("ctr content ingest --expected-digest {layer} layer <{file}");
        let keep = format!("{ingest} && ctr content label {layer} containerd.io/gc.root=1");
        // ctr takes no lease, so a collection can come between the two.
        sh(&["sh", "-c", &format!("for _ in 1 2 3 4 5; do {keep} && exit; done; exit 1")]);
        node.check(APP, incomplete("layers.not_found"));
        node.pull(APP).unwrap();
    });
}

fn annotated(bytes: usize, manifest: &mut serde_json::Value) {
    let key = "containerd.io/snapshot/note";
    manifest["layers"][1]["annotations"] = json!({key: "x".repeat(bytes - key.len())});
}

#[test]
fn a_snapshot_annotation_may_have_4096_bytes() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        let spec = ImageSpec { edit_manifest: |it| annotated(4097, it), ..ImageSpec::default() };
        let too_long = spec.build();
        registry.push_image(TAG, &too_long);
        for depth in ["sample", "full"] {
            let expect = fails("unpack.label_too_long").mentions(&["4097", "snapshot/note"]);
            node.check(APP, expect.given(&["--depth", depth]).containerd_says("maximum size"));
        }
        registry.push_image(
            TAG,
            &ImageSpec { edit_manifest: |it| annotated(4096, it), ..spec }.build(),
        );
        node.check(APP, passes());
        // Older releases skip a layer that the node now has.
        registry.push_image(TAG, &too_long);
        node.check(APP, agrees());
    });
}

#[test]
fn the_transfer_service_does_not_unpack_an_unknown_rootfs_type() {
    sealed(|node| {
        let edit_config = |config: &mut serde_json::Value| {
            config["rootfs"]["type"] = json!("other");
            config["rootfs"]["diff_ids"][1] = json!(sha256(b"wrong"));
        };
        let (registry, spec) =
            (node.registry(REGISTRY), ImageSpec { edit_config, ..ImageSpec::default() });
        let mut image = spec.build();
        let last = image.blobs.remove_entry(&image.layers[2]).unwrap();
        if node.containerd.version < Version(2, 1, 0) {
            image.blobs.extend([last]);
            registry.push_image(TAG, &image);
            node.check(APP, fails("unpack.diff_id_mismatch"));
            return;
        }
        registry.push_image(TAG, &image);
        node.check(APP, fails("layers.not_found"));
        image.blobs.extend([last]);
        registry.push_image(TAG, &image);
        node.check(APP, passes().warns("unpack.diff_id_mismatch").mentions(&["will not start"]));
    });
}
