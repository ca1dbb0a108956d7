//! Disks that are full, or near that or one of kubelet's thresholds.

use super::terms::terms;
use crate::{
    diagnose::words::{data_dir, free_space},
    model::{
        Cause, Finding,
        observation::{DiskThreshold, Footprint, NoSpaceProof, Shortage, Usage},
        profile::NodeProfile,
        text,
    },
};

fn free_bytes(node: &NodeProfile) -> String {
    format!(
        "Free space there (crictl rmi --prune removes unused images), grow the file system, or \
         move {runtime}'s root to a larger one.",
        runtime = terms(node).name
    )
}

fn free_inodes(node: &NodeProfile) -> String {
    format!(
        "Free inodes there (df -i; crictl rmi --prune removes unused images), or move {runtime}'s \
         root to a file system with more.",
        runtime = terms(node).name
    )
}

/// `what` is the layer in hand.
pub fn no_space(
    cause: Cause,
    what: &str,
    proof: &NoSpaceProof,
    usage: Option<&Usage>,
    node: &NodeProfile,
) -> Finding {
    let said = match proof {
        NoSpaceProof::Refused(said) => said,
        NoSpaceProof::Counted(need) => return cannot_fit(cause, what, *need, usage, node),
    };
    let verb = if cause == Cause::UnpackNoSpace { "unpacking" } else { "storing" };
    let (lack, fix) = if usage.is_some_and(Usage::is_out_of_inodes) {
        ("inodes", free_inodes(node))
    } else {
        ("space", free_bytes(node))
    };
    let directory = data_dir(node);
    let summary = format!("The file system of {directory} ran out of {lack} while {verb} {what}.");
    Finding::new(cause, summary)
        .with("directory", usage.map(|usage| &usage.path))
        .with("when_it_failed", usage.map(free_space))
        .with(terms(node).said_key, said)
        .fix(fix)
}

/// The runtime's own directory, unless the disk is that of another which a pull writes to.
fn directory_of(usage: Option<&Usage>, node: &NodeProfile) -> String {
    let root = node.runtime.store_dir();
    match usage.filter(|usage| root.is_some_and(|root| !usage.path.starts_with(root))) {
        Some(usage) => usage.path.display().to_string(),
        None => data_dir(node),
    }
}

fn cannot_fit(
    cause: Cause,
    what: &str,
    need: Footprint,
    usage: Option<&Usage>,
    node: &NodeProfile,
) -> Finding {
    let verb = if cause == Cause::UnpackNoSpace { "unpack" } else { "store" };
    let (lack, least, fix) =
        if usage.is_some_and(|usage| usage.inodes > 0 && need.inodes > usage.free_inodes) {
            ("too few free inodes", format!("{} inodes", need.inodes), free_inodes(node))
        } else {
            ("too little free space", text::bytes(need.bytes), free_bytes(node))
        };
    let summary = format!(
        "The file system of {} has {lack} to {verb} {what}, so a pull fails with \"no space left \
         on device\". The probe counted this, and did not fill the disk.",
        directory_of(usage, node)
    );
    Finding::new(cause, summary)
        .with("directory", usage.map(|usage| &usage.path))
        .with("space", usage.map(free_space))
        .with("needs_at_least", least)
        .fix(fix)
}

pub fn pressure(
    cause: Cause,
    Shortage { usage, threshold, needed }: &Shortage,
    node: &NodeProfile,
) -> Finding {
    let evicts = |least: String, is_past| {
        let opening =
            if is_past { "The disk is already past" } else { "Going on would bring the disk near" };
        format!(
            "{opening} kubelet's eviction threshold ({least} free), so the probe stopped. A real \
             pull could get pods evicted."
        )
    };
    let fills = |least: String| {
        format!(
            "Going on would leave less than {least} free for the other programs on this disk, so \
             the probe stopped. A real pull may fit, but would nearly fill the disk."
        )
    };
    let lacks_inodes =
        matches!(threshold, DiskThreshold::EvictsForInodes(_) | DiskThreshold::ReservedInodes(_));
    let summary = match *threshold {
        DiskThreshold::ReservedBytes(least) => fills(text::bytes(least)),
        DiskThreshold::ReservedInodes(least) => fills(format!("{least} inodes")),
        DiskThreshold::EvictsForBytes(least) => {
            evicts(text::bytes(least), usage.free_bytes <= least)
        }
        DiskThreshold::EvictsForInodes(least) => {
            evicts(format!("{least} inodes"), usage.free_inodes <= least)
        }
        DiskThreshold::DeletesImages(least) => format!(
            "Going on would bring the disk near the point where kubelet deletes unused images ({} \
             free), so the probe stopped. A real pull could cost the node those images, and with \
             less free still, get pods evicted.",
            text::bytes(least)
        ),
    };
    Finding::new(cause, summary)
        .with("directory", &usage.path)
        .with("space", free_space(usage))
        .with("next_write", (*needed > 0).then(|| text::bytes(*needed)))
        .fix(if lacks_inodes { free_inodes(node) } else { free_bytes(node) })
        .fix(
            "On the node, pullprobe IMAGE --depth manifest checks the way to the registry without \
             writing anything.",
        )
}

pub fn will_not_fit(bytes: u64, usage: &Usage, node: &NodeProfile) -> Finding {
    let summary = format!(
        "The image's layers take {} before unpacking, which is more than is free, unless the node \
         already has some.",
        text::bytes(bytes)
    );
    Finding::new(Cause::LayerNoSpace, summary)
        .with("directory", &usage.path)
        .with("space", free_space(usage))
        .fix(free_bytes(node))
}
