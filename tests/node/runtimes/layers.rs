//! Layers, which the probe reads itself where the runtime has no scratch space, and room for them.

use serde_json::{Value, json};

use super::ALL;
use crate::{
    APP, REGISTRY, TAG,
    differential::base,
    support::{
        Compression, Cut, ImageSpec, Node, Response, Runtime, crio, fails, incomplete, passes, sh,
        sha256, tar,
    },
};

const MIB: usize = 1 << 20;

fn serve(node: &Node, spec: &ImageSpec) {
    node.registry(REGISTRY).push_image(TAG, &spec.build());
}

fn disk(directory: &str, size: &str) {
    std::fs::create_dir_all(directory).unwrap();
    sh(&["mount", "-t", "tmpfs", "-o", &format!("size={size}"), "tmpfs", directory]);
}

#[test]
#[ignore = "needs podman and dockerd"]
fn every_compression_and_kind_of_entry() {
    for runtime in ALL {
        runtime.sealed(|node| {
            let registry = node.registry(REGISTRY);
            for compression in [Compression::Gzip, Compression::Zstd, Compression::Plain] {
                let spec =
                    ImageSpec { compression, ..ImageSpec::with_layers(base::layers(node.runtime)) };
                registry.push_image(TAG, &spec.build());
                node.check(APP, passes());
            }
        });
    }
}

#[test]
#[ignore = "needs podman and dockerd"]
fn an_altered_layer_a_corrupt_archive_and_a_wrong_diff_id() {
    for runtime in ALL {
        runtime.sealed(|node| {
            let registry = node.registry(REGISTRY);
            let mut altered = ImageSpec::default().build();
            altered.damage(1);
            registry.push_image(TAG, &altered);
            node.check(APP, fails("layers.digest_mismatch"));

            let mut cut = ImageSpec::random_layer(4096);
            cut.truncate(2000);
            for corrupt in [b"no archive ".repeat(500), cut] {
                let layers = vec![ImageSpec::random_layer(1024), corrupt];
                registry.push_image(TAG, &ImageSpec::with_layers(layers).build());
                node.check(APP, fails("unpack.corrupt"));
            }

            let edit_config =
                |config: &mut Value| config["rootfs"]["diff_ids"][1] = json!(sha256(b"other"));
            registry.push_image(TAG, &ImageSpec { edit_config, ..ImageSpec::default() }.build());
            node.check(APP, fails("unpack.diff_id_mismatch"));
        });
    }
}

#[test]
#[ignore = "needs podman and dockerd"]
fn only_containerds_store_takes_a_layer_with_a_path_twice() {
    for runtime in ALL {
        runtime.sealed(|node| {
            let twice = ["etc/motd", "./etc/motd"].map(|path| (path, path.into()));
            serve(node, &ImageSpec::with_layers(vec![tar(twice)]));
            let refused = fails("unpack").mentions(&["etc/motd"]).pull_says("duplicates of file");
            node.check(
                APP,
                if runtime == Runtime::DockerOnContainerd { passes() } else { refused },
            );
        });
    }
}

#[test]
#[ignore = "needs podman and dockerd"]
fn a_layer_that_always_ends_early() {
    for runtime in ALL {
        runtime.sealed(|node| {
            let registry = node.registry(REGISTRY);
            let image = registry.push(TAG);
            let whole = image.blobs[&image.layers[1]].clone();
            let cut = Response::ok("application/octet-stream", whole).cut(5000, Cut::Close);
            registry.answer(&image.layers[1], cut);
            node.check(APP, fails("layers.truncated"));
        });
    }
}

#[test]
#[ignore = "needs podman and dockerd"]
fn a_layer_that_the_node_has_need_not_be_served() {
    for runtime in ALL {
        runtime.sealed(|node| {
            let (registry, base) = (node.registry(REGISTRY), ImageSpec::random_layer(MIB));
            let on_base = || ImageSpec::with_layers(vec![base.clone(), ImageSpec::random_layer(9)]);
            registry.push_image("team/app:0.9", &on_base().build());
            node.pull(&format!("{REGISTRY}/team/app:0.9")).unwrap();
            let image = on_base().build();
            registry.push_image(TAG, &image);
            let run = node.probe(&["-o", "json", APP]);
            assert_eq!(run.assert(0, &[]).result()["reused"]["layers"], 1, "{run}");
            registry.answer(&image.layers[0], Response::status(404));
            node.check(APP, passes().warns("layers.not_found"));
        });
    }
}

#[test]
#[ignore = "needs podman and dockerd"]
fn a_store_that_is_too_small_for_the_unpacked_layer() {
    for runtime in ALL {
        runtime.sealed(|node| {
            disk(runtime.store(), "8m");
            serve(node, &ImageSpec::with_layers(vec![tar([("zeros", vec![0; 32 * MIB])])]));
            // Where the probe really unpacks, it stops before kubelet would evict a pod.
            let expect = match runtime {
                Runtime::DockerOnContainerd => incomplete("unpack.disk_pressure"),
                _ => fails("unpack.no_space").pull_says("no space left"),
            };
            node.check(APP, expect.mentions(&[runtime.store()]));
        });
    }
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn crio_downloads_to_var_tmp_or_where_its_config_says() {
    for directory in ["/var/tmp", "/var/lib/downloads"] {
        Runtime::Crio.sealed(|node| {
            disk(directory, "2m");
            if directory != "/var/tmp" {
                crio::set("big_files_temporary_dir", directory);
            }
            serve(node, &ImageSpec::with_layers(vec![ImageSpec::random_layer(4 * MIB)]));
            node.check(APP, fails("layers.no_space").mentions(&[directory]).pull_says(directory));
        });
    }
}

#[test]
#[ignore = "needs dockerd"]
fn dockers_classic_store_downloads_to_its_data_root_and_not_to_var_tmp() {
    Runtime::Docker.sealed(|node| {
        disk("/var/tmp", "64k");
        disk("/var/lib/data", "6m");
        node.daemon_json(json!({"data-root": "/var/lib/data/docker"}));
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        node.check(APP, passes());
        let large = ImageSpec::with_layers(vec![ImageSpec::random_layer(8 * MIB)]);
        registry.push_image(TAG, &large.build());
        node.check(APP, fails("layers.no_space").mentions(&["/var/lib/data"]));
    });
}

#[test]
#[ignore = "needs podman and dockerd"]
fn a_large_layer_is_not_held_in_memory() {
    for runtime in ALL {
        runtime.sealed(|node| {
            let registry = node.registry(REGISTRY);
            node.start();
            let [small, large] = [1, 96].map(|mebibytes| {
                let layers = vec![tar([("zeros", vec![0; mebibytes * MIB])])];
                let spec = ImageSpec::with_layers(layers);
                registry.push_image(
                    TAG,
                    &ImageSpec { compression: Compression::Plain, ..spec }.build(),
                );
                let (run, peak) = node.measure(&[APP]);
                run.assert(0, &[]);
                peak
            });
            assert!(large <= small + 12, "{small} MiB grew to {large} MiB");
        });
    }
}

#[test]
#[ignore = "needs dockerd"]
fn a_scanner_holds_up_dockerd_with_containerds_store() {
    Runtime::DockerOnContainerd.sealed(|node| {
        node.scanner("acme-av-scan");
        node.registry(REGISTRY).push(TAG);
        node.check(APP, fails("unmount.busy").mentions(&["acme-av-scan"]));
    });
}
