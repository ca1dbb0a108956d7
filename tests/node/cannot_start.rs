//! Images that pull and cannot start, odd images, and images that no registry is meant to have.

use serde_json::{Value, json};

use crate::{
    APP, REGISTRY, TAG,
    support::{
        Compression, Image, ImageSpec, Layout, Response, Run, agrees, fails, passes, sealed, sh,
        sha256, tar, write,
    },
};

/// A layer of executable files. Content that starts with `->` makes a link.
pub fn programs(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(name, content) in files {
        let mut header = tar::Header::new_ustar();
        header.set_mode(0o755);
        header.set_size(0);
        if let Some(target) = content.strip_prefix(b"->") {
            header.set_entry_type(tar::EntryType::Symlink);
            archive.append_link(&mut header, name, str::from_utf8(target).unwrap()).unwrap();
        } else {
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, name, content).unwrap();
        }
    }
    archive.into_inner().unwrap()
}

/// The start of a program for this machine.
fn native() -> Vec<u8> {
    std::fs::read("/bin/true").unwrap()[..512].to_vec()
}

/// `program`, marked as one for s390x.
pub fn foreign(mut program: Vec<u8>) -> Vec<u8> {
    program[18..20].copy_from_slice(&22_u16.to_le_bytes());
    program
}

/// It starts `app`, which it looks for in `/opt/bin` and then in `/bin`.
pub fn starting_app(layers: Vec<Vec<u8>>) -> Image {
    let edit_config = |config: &mut Value| {
        config["config"] = json!({"Entrypoint": ["app"], "Env": ["PATH=/opt/bin:/bin"]});
    };
    ImageSpec { edit_config, ..ImageSpec::with_layers(layers) }.build()
}

#[test]
fn the_program_is_followed_through_layers_links_and_scripts() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        let base = programs(&[
            ("bin", b"->usr/bin"),
            ("usr/bin/app", &native()),
            ("usr/bin/python", &foreign(native())),
            ("opt/bin/app", b"#!/bin/python\n"),
        ]);
        let warns = || passes().warns("manifest.no_platform");
        let no_interpreter = programs(&[("opt/bin/app", b"echo\n")]);
        // From the second on, the base layer is the node's own.
        for (upper, expect) in [
            (
                programs(&[("a", b"")]),
                warns().mentions(&["/opt/bin/app", "/usr/bin/python", "s390x"]),
            ),
            (programs(&[("b", b"")]), warns().mentions(&["/usr/bin/python"])),
            (programs(&[("opt/bin/.wh.app", b"")]), passes()),
            (programs(&[("opt/.wh..wh..opq", b"")]), passes()),
            (no_interpreter, passes().warns("unpack.not_runnable").mentions(&["#!"])),
        ] {
            registry.push_image(TAG, &starting_app(vec![base.clone(), upper]));
            node.check(APP, expect);
        }

        // A stand-in, since the kernel's own table is shared with the whole machine.
        let table = "/proc/sys/fs/binfmt_misc";
        sh(&["mount", "-t", "tmpfs", "tmpfs", table]);
        write(&format!("{table}/status"), "enabled\n");
        let qemu = "enabled\ninterpreter /qemu\nflags: F\noffset 18\nmagic 1600\n";
        write(&format!("{table}/qemu-s390x"), qemu);
        registry.push_image(TAG, &starting_app(vec![base, programs(&[("c", b"")])]));
        node.check(APP, passes());
    });
}

#[track_caller]
fn assert_fix_lacks(run: &Run, term: &str) {
    let fix = run.result()["failure"]["fix"].to_string();
    assert!(!fix.contains(term), "{fix}");
}

#[test]
fn an_odd_image_or_registry_is_named_for_what_it_is() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        let edited = |edit_manifest| ImageSpec { edit_manifest, ..ImageSpec::default() };
        let as_plain = edited(|manifest| {
            manifest["layers"][1]["mediaType"] = "application/vnd.oci.image.layer.v1.tar".into();
        });
        let untyped = edited(|manifest| {
            manifest["layers"][1]["mediaType"] = "application/octet-stream".into();
        });
        let attestation = ImageSpec {
            layers: vec![b"{}".to_vec()],
            compression: Compression::Plain,
            architectures: Vec::new(),
            edit_config: |config| {
                config["os"] = "unknown".into();
                config["architecture"] = "unknown".into();
            },
            ..edited(|manifest| {
                manifest["layers"][0]["mediaType"] = "application/vnd.in-toto+json".into();
            })
        };
        for (spec, expect) in [
            (as_plain, fails("unpack.corrupt").mentions(&["compressed with gzip", "tar+gzip"])),
            (untyped, fails("unpack").mentions(&["application/octet-stream"])),
            (attestation, agrees().mentions(&["attestation", "unknown/unknown"])),
        ] {
            registry.push_image(TAG, &spec.build());
            node.check(APP, expect);
        }

        registry.push(TAG);
        registry.answer("/manifests/sha256:", Response::status(404));
        node.check(APP, fails("manifest.not_found").mentions(&["by its digest", "proxy"]));
    });
}

/// What `docker save` writes for an image of this name.
fn saved(name: &str) -> Vec<u8> {
    let layer = ImageSpec::random_layer(100);
    let rootfs = json!({"type": "layers", "diff_ids": [sha256(&layer)]});
    let config =
        json!({"os": "linux", "architecture": ImageSpec::architecture(), "rootfs": rootfs});
    let list = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
    let [config, list] = [config, list].map(|value| value.to_string().into_bytes());
    tar([("layer.tar", layer), ("config.json", config), ("manifest.json", list)])
}

#[test]
fn the_fix_for_an_air_gap_image_imports_it_again() {
    sealed(|node| {
        node.containerd.layout = Layout::rancher("k3s");
        let name = "docker.io/rancher/coredns:1";
        let archive = "/var/lib/rancher/k3s/agent/images/airgap.tar.gz";
        write(archive, Compression::Gzip.apply(&saved(name)));
        let run = node.check(name, fails("dns").mentions(&[archive]));
        assert_fix_lacks(&run, "proxy");
        node.check("docker.io/rancher/other:1", fails("dns").mentions(&["proxy|mirror"]));

        let fix = run.result()["failure"]["fix"].as_str().unwrap().to_owned();
        let line = fix.lines().find(|line| line.starts_with("  ")).unwrap();
        let ctr = format!("ctr -a {}", node.containerd.layout.socket);
        let imported = node.exec(&["sh", "-c", &line.replace("k3s ctr", &ctr)]);
        imported.assert(0, &[]);
        node.probe(&["--pull-policy", "if-not-present", name]).assert(0, &[]);

        for (image, terms) in [
            ("localhost/pullprobe:0.2.0", ["pullprobe-image.tar", "images import"]),
            ("localhost/app:1", ["side-loaded", "images import"]),
            ("localhost:5000/app:1", ["localhost is the node itself", "mirror"]),
        ] {
            assert_fix_lacks(
                &node.check(image, fails("connect.refused").mentions(&terms)),
                "firewall",
            );
        }
    });
}
