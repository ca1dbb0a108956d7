//! The daemon itself: absent, out of reach, hung or restarted.

use std::path::{Path, PathBuf};

use super::terms::terms;
use crate::{
    diagnose::{
        remedy::{Remedy, containers_go_on},
        words,
    },
    model::{
        Cause, Finding,
        observation::{CallFailure, DaemonLost},
        profile::NodeProfile,
        text,
    },
};

const PARTIAL: &str = "The network stages used pullprobe's own environment with the config files \
                       on disk, and nothing could be unpacked.";

pub fn not_found(tried: &[PathBuf], node: &NodeProfile) -> Finding {
    let runtime = terms(node).name;
    let summary = format!("No {runtime} socket was found.");
    Finding::new(Cause::RuntimeAbsent, summary).and(PARTIAL).with("tried", tried).fix(format!(
        "Run pullprobe on the node, with {runtime} started. If its socket is elsewhere, run \
         pullprobe IMAGE --socket PATH. To check the network alone, run pullprobe IMAGE --view \
         caller."
    ))
}

pub fn denied(uid: u32, node: &NodeProfile) -> Finding {
    let socket = text::list(node.runtime.socket().map(Path::display));
    Finding::new(
        Cause::RuntimeDenied,
        format!("This user may not open {socket}, which is for root."),
    )
    .and(PARTIAL)
    .with("uid", uid)
    .fix("Run pullprobe as root, with sudo.")
}

pub fn unreachable(failure: &CallFailure, node: &NodeProfile) -> Finding {
    let is_gone = matches!(failure, CallFailure::Gone(_));
    let (state, lead) = match failure {
        CallFailure::Gone(_) => {
            ("is not running", "Start it, and see in its log why it stopped:".into())
        }
        CallFailure::Refused(_) | CallFailure::Hung(_) | CallFailure::Unfinished(_) => (
            "is hung",
            format!(
                "Look in its log for what it waits on (often a disk or a mount), then restart \
                 it{}:",
                containers_go_on(node)
            ),
        ),
    };
    let summary = format!(
        "{capitalised} {state}, so kubelet can pull nothing.",
        capitalised = terms(node).capitalised
    );
    Finding::new(Cause::RuntimeUnreachable, summary)
        .with("socket", node.runtime.socket())
        .with("error", describe(failure))
        .remedy(&lead, if is_gone { Remedy::Reload } else { Remedy::Restart }, node)
}

pub fn describe(failure: &CallFailure) -> String {
    match failure {
        CallFailure::Refused(said) | CallFailure::Gone(said) => said.to_string(),
        CallFailure::Hung(limit) => {
            format!("no answer, even for its version, in {}", text::duration(*limit))
        }
        CallFailure::Unfinished(limit) => format!("no answer in {}", text::duration(*limit)),
    }
}

pub fn lost(lost: &DaemonLost, node: &NodeProfile) -> Finding {
    let runtime = terms(node).name;
    let capitalised = terms(node).capitalised;
    let found = |summary: &str| Finding::new(lost.cause(), summary);
    let finding = match (&lost.failure, lost.cause()) {
        (failure, Cause::RuntimeUnreachable) => unreachable(failure, node),
        (CallFailure::Unfinished(limit), Cause::Interrupted) => {
            let limit = text::duration(*limit);
            found(&format!(
                "{capitalised}'s own pull had not ended after {limit}, so the probe cancelled it."
            ))
            .fix(format!("Watch the pull with `crictl pull`, and {runtime}'s log beside it."))
        }
        (CallFailure::Unfinished(limit), _) => {
            let limit = text::duration(*limit);
            let directory = words::data_dir(node);
            found(&format!(
                "{capitalised} had not finished a write after {limit}, so the probe stopped \
                 waiting."
            ))
            .fix(format!("Check the disk under {directory} for errors and load (dmesg, iostat)."))
        }
        (failure, _) => {
            found(&format!("{capitalised} restarted during the probe, and answers again."))
                .with("error", describe(failure))
                .fix(format!("Probe again. If {runtime} keeps restarting, its log says why."))
        }
    };
    finding.with("during", lost.stage)
}

pub fn interrupted() -> Finding {
    Finding::new(Cause::Interrupted, "The probe was stopped before it had an answer.")
        .fix("Run it again, and let it finish.")
}

pub fn cannot_pull(node: &NodeProfile) -> Finding {
    let runtime = terms(node).name;
    let summary =
        format!("pullprobe IMAGE --runtime-pull needs {runtime}'s CRI plugin, and none answers.");
    Finding::new(Cause::RuntimeAbsent, summary)
        .fix(format!("Run as root on a node whose {runtime} serves CRI, or leave the flag out."))
}

pub fn downloads_hidden(node: &NodeProfile) -> Finding {
    let summary =
        format!("{} does not show the downloads that it has under way.", terms(node).capitalised);
    Finding::new(Cause::RuntimeAbsent, summary)
        .fix("Read its log. To see whether an image's download stalls, run pullprobe IMAGE.")
}
