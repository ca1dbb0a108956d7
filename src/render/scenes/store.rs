//! The disk, unpacking, and the unmount.

use super::*;

const MOUNT: &str = "/var/lib/containerd/tmpmounts/containerd-mount123";

fn in_layer(title: &'static str, fault: StoreFault) -> Scene {
    let media_type = Quoted::of("application/vnd.oci.image.layer.v1.tar+gzip");
    scene(title)
        .stops(Fault::Store(Box::new(fault), Some(ImageLayer { want: layer(), media_type })))
}

fn usage(free_bytes: u64) -> Usage {
    let path = "/var/lib/containerd".into();
    Usage { path, free_bytes, bytes: 100 * GIB, free_inodes: 500_000, inodes: 1_000_000 }
}

pub fn disk() -> Vec<Scene> {
    let full = |stage, usage| StoreFault::NoSpace {
        stage,
        proof: NoSpaceProof::Refused(Quoted::of("no space left on device")),
        usage: Some(usage),
    };
    let near = |stage, threshold, free| {
        StoreFault::Pressure(stage, Shortage { usage: usage(free), threshold, needed: 30 * MIB })
    };
    let too_large = NoSpaceProof::Counted(Footprint { bytes: 8 * GIB, inodes: 3 });
    vec![
        in_layer("the disk fills in a download", full(Stage::Layers, usage(0))),
        in_layer(
            "inodes run out in unpacking",
            full(Stage::Unpack, Usage { free_inodes: 0, ..usage(GIB) }),
        ),
        in_layer(
            "the image cannot fit",
            StoreFault::NoSpace { stage: Stage::Layers, proof: too_large, usage: Some(usage(GIB)) },
        ),
        in_layer(
            "kubelet is about to evict",
            near(Stage::Layers, DiskThreshold::EvictsForBytes(10 * GIB), 10 * GIB + MIB),
        ),
        in_layer(
            "kubelet is about to delete images",
            near(Stage::Unpack, DiskThreshold::DeletesImages(15 * GIB), 15 * GIB + MIB),
        ),
        in_layer(
            "the store is read-only",
            StoreFault::WriteRefused(Quoted::of("read-only file system")),
        ),
        in_layer(
            "the node's copy is damaged",
            StoreFault::Damaged { digest: digest("layer"), said: None },
        ),
    ]
}

pub fn unpack() -> Vec<Scene> {
    let on_nfs = SnapshotRefusal {
        said: Quoted::of("invalid argument"),
        file_system: Some(Quoted::of("nfs")),
    };
    let slow = DaemonLost::new(CallFailure::Unfinished(Duration::from_mins(5)), Stage::Unpack);
    let label = ImageFault::LabelTooLong {
        layer: layer(),
        key: Quoted::of("containerd.io/snapshot/notes"),
        bytes: 5000,
    };
    vec![
        in_layer("a layer is no archive", StoreFault::Corrupt(Quoted::of("gzip: invalid header"))),
        in_layer(
            "a layer unpacks to something else",
            StoreFault::WrongDiffId { expected: digest("diff"), got: Quoted::of(digest("other")) },
        ),
        in_layer("containerd's root is on NFS", StoreFault::UnpackRefused(on_nfs)),
        scene("unpacking hangs").stops(Fault::DaemonLost(slow)),
        scene("an annotation is too long").stops(Fault::Image(label)),
    ]
}

pub fn unmount() -> Vec<Scene> {
    let scanner = |how, path: &str| Holder {
        pid: 812,
        name: Quoted::of("clamonacc"),
        owner: Some(Owner::Unit(Quoted::of("clamav-clamonacc.service"))),
        how,
        path: Quoted::of(path),
    };
    let watchers = || vec![scanner(Hold::Fanotify, "/var/lib/containerd")];
    let busy = BusyMount {
        mount: MOUNT.into(),
        said: Quoted::of("device or resource busy"),
        holders: vec![scanner(Hold::OpenFile, &format!("{MOUNT}/bin/app"))],
        watchers: watchers(),
        not_detached: None,
    };
    vec![
        in_layer("a scanner holds the mount", StoreFault::Busy(busy)),
        in_layer("the probe makes no mount beside a scanner", StoreFault::NotMounted(watchers())),
        scene("a scanner watches, and keeps up").remark(Fault::Scanners(watchers())),
        scene("an earlier pull left a mount")
            .runtime(|runtime| runtime.leaked_mounts.push(Quoted::of(MOUNT))),
    ]
}
