//! Downloads that hang in containerd, and hold up the next pull.

use crate::{
    diagnose::{remedy::Remedy, words::wanted},
    model::{
        Cause, Finding,
        containerd::ContainerdNode,
        observation::{HeldUp, Ingest, IngestState, Obstacle},
        text,
    },
};

pub fn held_up(
    HeldUp { obstacle, ingest, is_sure }: &HeldUp,
    node: &ContainerdNode<'_>,
) -> Finding {
    let (age, idle) = (text::duration(ingest.age), text::duration(ingest.idle));
    let finding = match obstacle {
        Obstacle::Part(part) => {
            let (part, stored) = (wanted(part), text::bytes(ingest.offset));
            let of = ingest.total.map(|it| format!(" of {}", text::bytes(it))).unwrap_or_default();
            let summary = format!(
                "An earlier pull began to download {part} {age} ago, and has stood at \
                 {stored}{of} for {idle} (containerd counts in steps of 1 MiB)."
            );
            Finding::new(Cause::LayerStalled, summary)
                .with("digest", &ingest.digest)
                .with("offset", ingest.offset)
                .with("total", ingest.total)
                .with("age", age)
        }
        Obstacle::Unpack(layer) => {
            let summary = format!(
                "An earlier pull has begun to unpack {} from another blob, and probably waits for \
                 a download that has not moved for {idle}.",
                wanted(layer)
            );
            Finding::new(Cause::LayerStalled, summary)
        }
        // They are other images' downloads, so nothing here tells which.
        Obstacle::KubeletsQueue => {
            let summary = format!(
                "The pull waits its turn behind another on this node, whose download has not \
                 moved for {idle}. pullprobe pulls lists it."
            );
            Finding::new(Cause::Queued, summary)
        }
        Obstacle::Slots(slots) => {
            let slots = text::count(*slots, "download");
            let summary = format!(
                "Earlier pulls take up the {slots} at a time that all pulls on this node share \
                 (max_concurrent_downloads), and none has moved for {idle}."
            );
            Finding::new(Cause::LayerStalled, summary)
        }
    };
    let finding = finding.and(match (is_sure, ingest.state) {
        (true, _) => {
            "Nothing arrives on containerd's connection, and a new pull waits behind it with no \
             error, though the registry serves the probe."
        }
        (false, IngestState::Open) => {
            "A new pull waits behind it, and the probe cannot tell whether it hangs or is only \
             slow."
        }
        (false, IngestState::Unknown | IngestState::Left) => {
            "The probe cannot see containerd's open files, so it cannot tell whether that pull \
             hangs, is slow or has ended. A new pull waits behind one that hangs."
        }
    });
    let opening = if *is_sure {
        "End"
    } else {
        "Probe again in a minute, as root on the node. If nothing has moved, end"
    };
    let lead = format!(
        "{opening} the earlier pull: stop the command that began it, or restart containerd:"
    );
    finding.with("ends_by_itself", ends_by_itself(ingest, node)).remedy(
        &lead,
        Remedy::Restart,
        node,
    )
}

pub fn nothing_downloaded() -> Finding {
    let summary = "The registry serves the probe, but kubelet's pull has not ended and containerd \
                   downloads nothing. A request may hang, of this pull or of one that is ahead of \
                   it in kubelet's queue.";
    Finding::new(Cause::Queued, summary).fix(
        "Run why -A, to find a pod on this node whose registry does not answer. If there is none \
         and this pod still waits, restarting containerd ends the pull, and kubelet tries again.",
    )
}

fn ends_by_itself(ingest: &Ingest, node: &ContainerdNode<'_>) -> String {
    match node.containerd.progress_timeout {
        None => "no: this containerd has no progress timeout in force".into(),
        Some(_) if node.containerd.uses_transfer && ingest.offset == 0 => {
            "no: image_pull_progress_timeout does not apply within a download's first MiB".into()
        }
        Some(limit) => {
            format!("after {} without a byte (image_pull_progress_timeout)", text::duration(limit))
        }
    }
}
