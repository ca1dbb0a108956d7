//! Damage to layers that the node has unpacked. Each fix is typed as it is printed, and then a
//! container's root must have its files again.

use std::{fs, path::PathBuf};

use crate::{
    APP, REGISTRY, TAG,
    support::{ImageSpec, Node, Registry, Run, fails, items, passes, sealed, sh, tar, write},
};

const OLD: &str = "registry.example.test/team/app:0.9";
const SIBLING: &str = "registry.example.test/team/sibling:1";
const UNRELATED: &str = "registry.example.test/team/unrelated:1";
const OVERLAY: &str = "/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs";
const LIBRARY: &str = "lib/libbase.so.1";
const CODE: &str = "the library's code";
const IF_NOT_PRESENT: [&str; 2] = ["--pull-policy", "if-not-present"];

/// The node has [`OLD`] and [`SIBLING`] on one base, and [`APP`] is published on it too.
fn shared_base(node: &mut Node) -> Registry {
    let registry = node.registry(REGISTRY);
    let base = tar([(LIBRARY, CODE.into()), ("etc/motd", b"hello".into()), ("etc/empty", vec![])]);
    for name in ["team/app:0.9", "team/sibling:1", TAG] {
        let layers = vec![base.clone(), ImageSpec::random_layer(1024)];
        registry.push_image(name, &ImageSpec::with_layers(layers).build());
    }
    registry.push("team/unrelated:1");
    for image in [UNRELATED, OLD, SIBLING] {
        node.pull(image).unwrap();
    }
    registry
}

/// Each unpacked copy of a file.
fn copies(file: &str) -> Vec<PathBuf> {
    let patterns = [
        format!("{OVERLAY}/snapshots/*/fs/{file}"),
        format!("/var/lib/containerd/*.native/snapshots/*/{file}"),
    ];
    let found: Vec<_> =
        patterns.iter().flat_map(|pattern| glob::glob(pattern).unwrap().flatten()).collect();
    assert!(!found.is_empty(), "{file} is not unpacked");
    found
}

fn empty(file: &str) {
    for copy in copies(file) {
        fs::write(copy, "").unwrap();
    }
}

fn remove_base_directory() {
    fs::remove_dir_all(copies(LIBRARY)[0].ancestors().nth(3).unwrap()).unwrap();
}

/// Probes, and gives the run if it has this exit code because of damage.
#[track_caller]
fn finds_damage(node: &mut Node, args: &[&str], code: i32, facts: &[&str]) -> Run {
    let run = node.probe(&[&["-o", "json"], args].concat());
    run.assert(code, facts);
    assert_eq!(reason(&run)["cause"], "unpack.damaged", "{run}");
    run
}

fn reason(run: &Run) -> serde_json::Value {
    let result = run.result();
    if result["failure"].is_null() { &result["warnings"][0] } else { &result["failure"] }.clone()
}

fn type_fix(run: &Run) {
    let reason = reason(run);
    let lines = reason["fix"].as_str().unwrap().lines().filter(|line| line.starts_with("  "));
    sh(&["sh", "-ec", &lines.collect::<Vec<_>>().join("\n").replace("IMAGE", OLD)]);
}

/// The library, as a container of `image` would find it, or else containerd's error.
fn library_in(image: &str, snapshotter: &str) -> String {
    // `ctr images mount` ignores --snapshotter on 1.6.
    let script = r#"
        ctr="ctr -n k8s.io"
        $ctr containers create --snapshotter "$2" "$1" reader /none 2>&1 >/dev/null || exit 0
        mkdir -p /run/root
        $ctr snapshots --snapshotter "$2" mounts /run/root reader | sh
        cat "/run/root/$3"
        umount /run/root && $ctr containers rm reader"#;
    sh(&["sh", "-c", script, "sh", image, snapshotter, LIBRARY])
}

/// The fix must cure every image on the base, and leave the others alone.
#[track_caller]
fn cure(node: &mut Node, run: &Run, snapshotter: &str) {
    assert_eq!(items(&reason(run)["evidence"]["images"]).len(), 2, "{run}");
    type_fix(run);
    node.check(APP, passes());
    node.pull(SIBLING).unwrap();
    assert_eq!([APP, SIBLING].map(|image| library_in(image, snapshotter)), [CODE; 2]);
    assert!(node.containerd.start().tags().contains(&UNRELATED.to_owned()));
}

#[test]
fn a_snapshot_that_the_snapshotter_forgot() {
    sealed(|node| {
        let database = format!("{OVERLAY}/metadata.db");
        node.registry("other.test").push(TAG);
        node.pull("other.test/team/app:1.0").unwrap();
        let earlier = fs::read(&database).unwrap();
        let directories = || glob::glob(&format!("{OVERLAY}/snapshots/*")).unwrap().flatten();
        let kept: Vec<_> = directories().collect();
        shared_base(node);
        // The daemon keeps the file that it has open.
        write(&database, earlier);
        for directory in directories().filter(|directory| !kept.contains(directory)) {
            fs::remove_dir_all(directory).unwrap();
        }
        node.containerd.restart();

        let expect = fails("unpack.damaged").mentions(&["layer 1 of 2", OLD, SIBLING]);
        let run = node.check(APP, expect.containerd_says("already exists"));
        finds_damage(node, &[&IF_NOT_PRESENT[..], &["--depth", "sample", OLD]].concat(), 1, &[]);
        cure(node, &run, "overlayfs");
    });
}

#[test]
fn a_directory_that_was_deleted_by_hand() {
    sealed(|node| {
        shared_base(node);
        remove_base_directory();
        node.check(UNRELATED, passes());
        finds_damage(node, &["--depth", "sample", OLD], 1, &["is gone"]);
        let expect = fails("unpack.damaged").mentions(&[OVERLAY]);
        let run = node.check(APP, expect.containerd_says("failed to stat parent"));
        cure(node, &run, "overlayfs");
    });
}

#[test]
fn files_that_a_power_loss_emptied() {
    for snapshotter in ["overlayfs", "native"] {
        sealed(|node| {
            node.containerd.set_unpacking(snapshotter, false);
            shared_base(node);
            empty("etc/motd");
            finds_damage(node, &[APP], 3, &["/etc/motd is empty"]);
            empty(LIBRARY);
            assert_eq!(library_in(OLD, snapshotter), "");
            // The pull works, and changes nothing.
            finds_damage(node, &["--runtime-pull", OLD], 1, &["/lib/libbase.so.1 is empty"]);
            let run = finds_damage(node, &[&IF_NOT_PRESENT[..], &[OLD]].concat(), 1, &["1 more"]);
            assert!(!run.stdout.contains("/etc/empty"), "{run}");
            cure(node, &run, snapshotter);
        });
    }
}

#[test]
fn layers_that_were_discarded() {
    sealed(|node| {
        node.containerd.set_unpacking("overlayfs", true);
        shared_base(node);
        // Now only the registry can show what the layer should have.
        fs::remove_file(&copies(LIBRARY)[0]).unwrap();
        finds_damage(node, &[APP], 1, &["/lib/libbase.so.1 is missing"]);

        node.containerd.extra_config.clear();
        node.containerd.set_unpacking("native", true);
        node.containerd.restart();
        assert!(library_in(OLD, "native").contains("not found"));
        finds_damage(node, &[OLD], 3, &["discard_unpacked_layers"]);
        let run = finds_damage(node, &[&IF_NOT_PRESENT[..], &[OLD]].concat(), 1, &["native"]);
        type_fix(&run);
        assert_eq!(library_in(OLD, "native"), CODE);
        node.check(OLD, passes().given(&IF_NOT_PRESENT));
    });
}
