//! Damage to layers that the node has unpacked, and its fix.

use super::remedy::{collect_garbage, ctr};
use crate::{
    diagnose::remedy::{place::is_talos, quote},
    model::{
        Cause, Finding, Reference,
        containerd::ContainerdNode,
        observation::{Damage, DamageKind, DamagedFile, DamagedFiles, LayerUsers, StoredImage},
        text,
    },
};

/// With more than this, commands for each would bury the rest.
const MAX_IMAGES: usize = 20;
const MAX_PODS_SHOWN: usize = 10;

pub fn finding(damage: &Damage, node: &ContainerdNode<'_>) -> Finding {
    let layer = format!("layer {} of {}", damage.layer, damage.of);
    let snapshotter = &node.containerd.snapshotter;
    let new = |summary: String| {
        Finding::new(Cause::LayerDamaged, summary).with("snapshot", &damage.chain_id)
    };
    let finding = match &damage.kind {
        DamageKind::Forgotten(said) => new(format!(
            "containerd has {layer} on record as unpacked, and the snapshotter {snapshotter} has \
             no such snapshot. So a pull can neither reuse it nor unpack it again (\"already \
             exists\"), and no container can be made of it. A power loss, or deleting the \
             snapshotter's directory, leaves this."
        ))
        .with("containerd_said", said),
        DamageKind::NoDirectory(directory) => new(format!(
            "The directory of this node's snapshot of {layer} is gone, and containerd does not \
             unpack again what it has on record. A pull that builds on it fails (\"failed to stat \
             parent\"), or the container does. Files were probably deleted there by hand."
        ))
        .with("directory", directory),
        DamageKind::Files(files) => {
            let copy = format!("This node's unpacked copy of {layer} is damaged");
            damaged_files(new(format!("{copy}: {}.", what_differs(files))), files)
        }
        DamageKind::Discarded { blob, is_pulled_again } => {
            let summary = format!(
                "The node lists this image, but {layer} is not unpacked for the snapshotter \
                 {snapshotter}, and its blob is no longer stored. Changing the snapshotter after \
                 a pull with discard_unpacked_layers leaves this. With imagePullPolicy \
                 IfNotPresent, kubelet makes no pull, and the container cannot be created \
                 (\"content digest ... not found\")."
            );
            return pull_again(new(summary).with("digest", blob), *is_pulled_again);
        }
    };
    match &damage.users {
        Some(users) if users.images.len() <= MAX_IMAGES => {
            remove_users(finding, &damage.kind, users, node)
        }
        users => empty_node(finding, users.as_ref()),
    }
}

fn what_differs(files: &DamagedFiles) -> String {
    let first = text::list(files.examples.first().map(difference));
    match files.count.saturating_sub(1) {
        0 => first,
        1 => format!("{first}, and 1 more file is short or missing"),
        more => format!("{first}, and {more} more files are short or missing"),
    }
}

fn difference(DamagedFile { path, expected, found, .. }: &DamagedFile) -> String {
    match found {
        None => format!("{path} is missing"),
        Some(0) => format!("{path} is empty, and should have {}", text::bytes(*expected)),
        Some(found) => format!("{path} has {found} of its {expected} bytes"),
    }
}

fn damaged_files(finding: Finding, files: &DamagedFiles) -> Finding {
    let origin = if files.examples.iter().all(|file| file.found.is_none()) {
        "A virus scanner or a clean-up job may have deleted files there."
    } else {
        "A power loss soon after a pull leaves this."
    };
    finding
        .and(
            "The image itself is sound, but a pull reuses this copy, and containers get its files.",
        )
        .and(origin)
        .with("files", files.examples.iter().map(difference).collect::<Vec<_>>())
        .with("directory", &files.directory)
}

fn pull_again(finding: Finding, is_pulled_again: bool) -> Finding {
    let finding = if is_pulled_again {
        finding.and("With Always, kubelet's pull works, and restores the layer.")
    } else {
        finding
    };
    finding
        .fix(
            "Have the image pulled once more, which fetches what is missing and removes nothing: \
             start a pod of it with imagePullPolicy: Always, or run this on the node:",
        )
        .line("pullprobe IMAGE --runtime-pull")
        .fix(
            "Load a side-loaded image again instead. Other images from before the change need the \
             same, and so does the sandbox image.",
        )
}

/// No script: it would remove images that may not be pulled again.
fn remove_users(
    finding: Finding,
    kind: &DamageKind,
    users: &LayerUsers,
    node: &ContainerdNode<'_>,
) -> Finding {
    let (images, pods) = (&users.images, &users.pods);
    let mut finding = finding
        .with("images", images.iter().map(shown_name).collect::<Vec<_>>())
        .with("pods", pods)
        .fix("containerd reuses the damaged layer for as long as any image or container has it.");
    let has_sandboxes = images.iter().any(|image| is_sandbox_image(image, node));
    if has_sandboxes {
        finding = finding.fix(
            "The sandbox image has it, and so does every pod's sandbox. First drain the node, stop \
             kubelet, and remove the sandboxes that are left (crictl rmp -af).",
        );
    } else if !pods.is_empty() {
        let mut shown = text::list(pods.iter().take(MAX_PODS_SHOWN));
        if pods.len() > MAX_PODS_SHOWN {
            shown.push_str(" and more");
        }
        finding = finding.fix(format!(
            "First cordon the node, and delete the pods whose containers have it: {shown}. A \
             DaemonSet's or static pod comes back at once, so for one of those stop kubelet, and \
             remove its containers (crictl rm -f)."
        ));
    }
    let lead = match images.len() {
        0 => "No image has it any more, but a container may (crictl ps -a). Once none does, have \
              containerd collect it"
            .to_owned(),
        1 => "Remove the one image that has it, if it can be pulled or loaded again".to_owned(),
        2 => "Remove both images that have it, if they can be pulled or loaded again".to_owned(),
        count => {
            format!("Remove all {count} images that have it, if they can be pulled or loaded again")
        }
    };
    finding = if is_talos(node) {
        let names = text::list(images.iter().map(shown_name));
        finding.fix(format!("{lead}: {names}. Talos has no ctr, so run one in a debug pod."))
    } else if images.is_empty() {
        finding.fix(format!("{lead}:")).line(collect_garbage(node))
    } else {
        finding.fix(format!("{lead}:")).lines(images.iter().flat_map(|image| remove(image, node)))
    };
    if !has_sandboxes && pods.is_empty() {
        return finding.fix("The next pull unpacks the layer afresh.");
    }
    await_removal(finding, kind, users, node).fix(
        "Only then start kubelet if you stopped it, and uncordon the node. The next pull unpacks \
         the layer afresh.",
    )
}

/// A deleted pod's containers stay until kubelet's next garbage collection, and a pull before that
/// takes the damaged layer back.
fn await_removal(
    finding: Finding,
    kind: &DamageKind,
    users: &LayerUsers,
    node: &ContainerdNode<'_>,
) -> Finding {
    let delay = "Kubelet takes about a minute to remove the deleted pods' containers.";
    // A forgotten snapshot cannot be asked for.
    if matches!(kind, DamageKind::Forgotten(_)) || is_talos(node) {
        return finding.fix(format!("{delay} Wait until they are gone (crictl ps -a)."));
    }
    let snapshotter = quote::word(node.containerd.snapshotter.as_str());
    finding.fix(format!("{delay} Wait until the layer has gone with them:")).lines([
        format!("while {} -n k8s.io snapshots --snapshotter {snapshotter} info \\", ctr(node)),
        format!("  {} >/dev/null 2>&1", users.chain_id),
        "do sleep 5; done".into(),
    ])
}

fn is_sandbox_image(image: &StoredImage, node: &ContainerdNode<'_>) -> bool {
    let Ok(sandbox) = node.sandbox_image().parse::<Reference>() else { return false };
    image
        .names
        .iter()
        .any(|name| name.as_str().parse().is_ok_and(|name: Reference| name == sandbox))
}

/// CRI keeps an image under each of its names, and under its ID.
fn remove(image: &StoredImage, node: &ContainerdNode<'_>) -> Vec<String> {
    let mut lines = vec![format!("{} -n k8s.io images rm --sync \\", ctr(node))];
    lines.extend(image.names.iter().map(|name| format!("  {} \\", quote::word(name.as_str()))));
    lines.push(format!("  {}", image.id));
    lines
}

fn shown_name(image: &StoredImage) -> String {
    image.names.first().map_or_else(|| image.id.to_string(), ToString::to_string)
}

fn empty_node(finding: Finding, users: Option<&LayerUsers>) -> Finding {
    let images = users.iter().flat_map(|users| &users.images);
    finding.with("images", images.map(shown_name).collect::<Vec<_>>()).fix(
        "containerd reuses the damaged layer for as long as any image or container has it. Drain \
         the node, and remove every image that is built on that layer (crictl rmi), if they can \
         be pulled or loaded again. The next pull unpacks it afresh.",
    )
}
