//! Layers that containerd does not store or unpack.

use super::{brief_store::layer_name, remedy::Change, unmount};
use crate::{
    diagnose::{
        registry::odd_image,
        runtime::disk,
        words::{capitalised, wanted},
    },
    model::{
        Cause, Digest, Finding, Quoted,
        containerd::ContainerdNode,
        observation::{ImageLayer, SnapshotRefusal, StoreFault},
    },
};

const REMADE: &str = "If a directory of containerd's is missing, a restart makes it again.";
const PLAIN_LAYERS_ONLY: &str = "This node unpacks plain files, but not a test layer with \
    whiteouts, links and another owner. Many images have those, and their pulls fail here.";
const MOVE_ROOT: &str = "Move containerd's root to a local file system that has extended \
    attributes, such as ext4 or xfs. On the node, pullprobe IMAGE --depth full shows whether \
    this image is affected.";

/// `layer` is None for the synthetic one.
pub fn fault(
    fault: &StoreFault,
    layer: Option<&ImageLayer>,
    leaked: &[Quoted],
    node: &ContainerdNode<'_>,
) -> Finding {
    let (cause, what, containerd) = (fault.cause(), layer_name(layer), node.containerd);
    let refused = |summary: String, said: &Quoted| {
        Finding::new(cause, summary)
            .with("containerd_said", said)
            .with("media_type", layer.map(|layer| &layer.media_type))
            .with("directory", &containerd.daemon.data_dir)
    };
    let refused_by_snapshotter = |summary: String, refusal: &SnapshotRefusal| {
        let finding = refused(summary, &refusal.said).with("file_system", &refusal.file_system);
        refusal.file_system.iter().fold(finding, |finding, kind| {
            finding.and(format!("containerd's snapshots are on {kind}."))
        })
    };
    let finding = match fault {
        StoreFault::Busy(busy) => return unmount::busy(busy, &what, leaked, node),
        StoreFault::Held(held) => return unmount::held(held, leaked, node),
        StoreFault::NotMounted(scanners) => return unmount::not_mounted(scanners, leaked, node),
        StoreFault::Pressure(_, shortage) => return disk::pressure(cause, shortage, node),
        StoreFault::Damaged { digest, said } => return damaged(digest, said.as_ref(), layer, node),
        StoreFault::NoSpace { proof, usage, .. } => {
            disk::no_space(cause, &what, proof, usage.as_ref(), node)
        }
        StoreFault::WrongDiffId { expected, got } => odd_image::wrong_diff_id(&what, expected, got),
        StoreFault::WrongDigest(_) => {
            Finding::new(cause, format!("containerd did not store {what} as it was sent."))
                .fix("Check the node's disk and memory for errors.")
        }
        StoreFault::WriteRefused(said) => {
            refused(format!("containerd's content store refuses {what}."), said)
                .fix(
                    "Check that its directory exists and is writable, and the disk for errors \
                     (dmesg).",
                )
                .fix(REMADE)
        }
        StoreFault::UnpackRefused(refusal) => {
            let name = &containerd.snapshotter;
            refused_by_snapshotter(
                format!("The snapshotter {name} cannot take {what} on this node."),
                refusal,
            )
            .fix(
                "Check the file system under containerd's root (overlayfs needs a writable, local \
                 one, with d_type), and the kernel's log.",
            )
            .fix(REMADE)
        }
        StoreFault::Corrupt(said) => {
            let what = capitalised(&what);
            refused(format!("{what} matches its digest, but containerd cannot unpack it."), said)
                .fix(
                    "It was pushed broken, or in a compression that this containerd lacks. Build \
                     and push the image again.",
                )
        }
        StoreFault::WrongMediaType { found, said } => {
            let media_type = layer.map_or("", |layer| layer.media_type.as_str());
            odd_image::mislabelled_layer(&what, media_type, *found, node)
                .with("containerd_said", said)
        }
        StoreFault::BadEntry(refusal) => refused_by_snapshotter(
            format!("This node unpacks a test layer, but not an entry of {what}."),
            refusal,
        )
        .fix(
            "containerd's words name the entry. For an owner, device or extended attribute, \
             containerd's root needs a file system, and the daemon the rights, to make it. \
             Otherwise build the image again.",
        ),
        StoreFault::PlainLayersOnly(refusal) => {
            refused_by_snapshotter(PLAIN_LAYERS_ONLY.into(), refusal).fix(MOVE_ROOT)
        }
        StoreFault::UnpacksNothing(said) => {
            let summary = "containerd cannot unpack even a small gzip layer that is known to be \
                           sound, so the fault is the node's.";
            refused(summary.into(), said).fix(
                "If containerd's words name unpigz or igzip, which it runs where its PATH has \
                 one, repair or remove that program, or set CONTAINERD_DISABLE_PIGZ=1 and \
                 CONTAINERD_DISABLE_IGZIP=1 in its environment; then restart containerd. \
                 Otherwise check stream_processors in its config.",
            )
        }
    };
    finding.with("digest", layer.and_then(|layer| layer.want.blob()).map(|blob| &blob.digest))
}

pub fn at_container_start(finding: Finding) -> Finding {
    finding.and(
        "The pull itself works, since containerd does not know this image's rootfs.type and so \
         unpacks it only for a container. That container will not start (\"error unpacking \
         image\").",
    )
}

fn damaged(
    digest: &Digest,
    said: Option<&Quoted>,
    layer: Option<&ImageLayer>,
    node: &ContainerdNode<'_>,
) -> Finding {
    let what = layer.map_or("the image's manifest or config".into(), |layer| wanted(&layer.want));
    let state = if said.is_some() { "cannot be read" } else { "does not match its digest" };
    let summary = format!(
        "This node's own copy of {what} {state}, and containerd does not download what it has on \
         record. A power cut, or files deleted under containerd's root, leaves this."
    );
    let lead = "Remove that copy, and the next pull fetches it again:";
    Finding::new(Cause::StoreFailed, summary)
        .with("digest", digest)
        .with("containerd_said", said)
        .with("directory", &node.containerd.daemon.data_dir)
        .change(lead, &Change::RemoveBlob(digest), node)
}
