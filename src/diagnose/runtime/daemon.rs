//! The daemon itself: absent, hung, or without its CRI plugin.

use crate::{
    diagnose::{
        remedy::{Remedy, config_source},
        report::what_if,
    },
    model::{
        Cause, Finding, Quoted,
        observation::{
            CallFailure, DaemonFault, DaemonLost, OtherRuntime, RuntimeKind, RuntimeState, Witness,
        },
        profile::NodeProfile,
        text,
    },
};

const PARTIAL: &str = "The network stages used pullprobe's own environment with the config files \
                       on disk, and nothing could be unpacked.";

pub fn daemon(fault: &DaemonFault, node: &NodeProfile) -> Finding {
    let (containerd, found) =
        (&node.containerd, |summary: &str| Finding::new(fault.cause(), summary));
    let (socket, file, snapshotter) =
        (containerd.socket.display(), config_source(node), &containerd.snapshotter);
    match fault {
        DaemonFault::NotFound { tried } => {
            found("No containerd socket was found.").and(PARTIAL).with("tried", tried).fix(
                "Run pullprobe on the node, with containerd started. If its socket is elsewhere, \
                 run pullprobe IMAGE --socket PATH. To check the network alone, run pullprobe \
                 IMAGE --view caller.",
            )
        }
        DaemonFault::Denied { uid } => {
            found(&format!("This user may not open {socket}, which is for root."))
                .and(PARTIAL)
                .with("uid", uid)
                .fix("Run pullprobe as root, with sudo.")
        }
        DaemonFault::NotContainerd { runtime } => other_runtime(runtime, node),
        DaemonFault::Interrupted => interrupted(),
        DaemonFault::Candidate(fault) => what_if::candidate(fault, node),
        DaemonFault::Unreachable(failure) => unreachable(failure, node),
        DaemonFault::CriDisabled { disabled_in } => {
            let lead = "Take CRI out of disabled_plugins (Docker's package ships with it there):";
            found(
                "containerd runs without its CRI plugin: ctr and Docker work, but kubelet can \
                 pull nothing.",
            )
            .with(
                "disabled_plugins",
                disabled_in.as_ref().map(|it| format!("names CRI in {}", it.display())),
            )
            .remedy(lead, Remedy::EnableCri, node)
        }
        DaemonFault::CriFailed { said, snapshotter_error } => {
            let lead = format!("Correct what containerd objects to in {file}, and restart:");
            found(&format!(
                "containerd's CRI plugin failed to load, so kubelet can pull nothing: {said}"
            ))
            .with(
                "snapshotter",
                snapshotter_error.as_ref().map(|it| format!("{snapshotter}: {it}")),
            )
            .with("config", &containerd.config_files)
            .remedy(&lead, Remedy::Restart, node)
        }
        DaemonFault::SnapshotterFailed(error) => {
            let lead = format!(
                "Give the snapshotter what it lacks, or choose another in {file}; then restart:"
            );
            found(&format!(
                "containerd's snapshotter {snapshotter} did not load, so no layer can be unpacked."
            ))
            .with("snapshotter", format!("{snapshotter}: {error}"))
            .remedy(&lead, Remedy::Restart, node)
        }
        DaemonFault::NoUnpackConfig => {
            let summary = format!(
                "containerd pulls through its transfer service, which has no unpack_config for \
                 the snapshotter {snapshotter}, so every pull ends in \"no unpack platforms \
                 defined\"."
            );
            let lead = "Give it one (or set use_local_image_pull = true):";
            found(&summary).with("config", &containerd.config_files).remedy(
                lead,
                Remedy::AddUnpackConfig,
                node,
            )
        }
    }
}

fn other_runtime(runtime: &OtherRuntime, node: &NodeProfile) -> Finding {
    let (socket, chosen) = (runtime.socket.display(), &node.containerd.socket);
    let (name, settings) = match runtime.kind {
        RuntimeKind::CriO => ("CRI-O", " (/etc/containers/registries.conf, and crio.service)"),
        RuntimeKind::Docker => ("Docker Engine", " (/etc/docker/daemon.json, and docker.service)"),
        RuntimeKind::Containerd => ("another containerd", ""),
        RuntimeKind::Unknown => ("a runtime that is not containerd", ""),
    };
    let summary = match runtime.witness {
        Witness::Flag => format!("The socket {socket} belongs to {name}."),
        Witness::Kubelet => format!("Kubelet uses {name}, at {socket}."),
        Witness::KubeletFiles => format!("By its files, kubelet uses {name}, at {socket}."),
        Witness::OnlySocket => {
            format!(
                "Kubelet probably uses {name}, at {socket}: no containerd serves CRI to the probe."
            )
        }
        Witness::OneOfTwo => format!(
            "Both containerd and {name}, at {socket}, serve CRI, and no kubelet in sight says \
             which it uses."
        ),
    };
    let finding = Finding::new(Cause::RuntimeAbsent, summary).with("socket", &runtime.socket);
    let finding = match &runtime.state {
        RuntimeState::Answers(said) => finding.with("runtime", said),
        RuntimeState::Down(failure) => {
            finding.and("It does not answer.").with("error", describe(failure))
        }
        RuntimeState::Missing => finding.and("That socket does not exist."),
        RuntimeState::Denied => finding.and("This user may not open that socket."),
    };
    if runtime.socket != *chosen {
        return finding
            .and(format!("This result is for {}, and not kubelet's.", chosen.display()))
            .fix(
                "To probe what kubelet uses, run pullprobe IMAGE, not pullprobe IMAGE --socket \
                  PATH.",
            );
    }
    let finding = finding
        .and(
            "pullprobe follows containerd only, so the network stages used its own environment \
             and no mirror, and nothing was unpacked.",
        )
        .fix(format!(
            "Weigh any other warning against that runtime's own mirrors, CAs and proxy{settings}. \
             `crictl pull` makes the real pull, and pullprobe IMAGE --view caller checks the \
             network alone."
        ));
    if runtime.witness == Witness::OneOfTwo {
        return finding
            .fix("If kubelet uses containerd, run pullprobe IMAGE --socket PATH with its socket.");
    }
    finding
}

fn unreachable(failure: &CallFailure, node: &NodeProfile) -> Finding {
    let is_gone = matches!(failure, CallFailure::Gone(_));
    let (state, lead) = match failure {
        CallFailure::Gone(_) => ("is not running", "Start it, and see in its log why it stopped:"),
        CallFailure::Refused(_) | CallFailure::Hung(_) | CallFailure::Unfinished(_) => (
            "is hung",
            "Look in its log for what it waits on (often a disk or a mount), then restart it; \
             running containers go on:",
        ),
    };
    let summary = format!("containerd {state}, so kubelet can pull nothing.");
    Finding::new(Cause::RuntimeUnreachable, summary)
        .with("socket", &node.containerd.socket)
        .with("error", describe(failure))
        .remedy(lead, if is_gone { Remedy::Reload } else { Remedy::Restart }, node)
}

fn describe(failure: &CallFailure) -> String {
    match failure {
        CallFailure::Refused(said) | CallFailure::Gone(said) => said.to_string(),
        CallFailure::Hung(limit) => {
            format!("no answer, even for its version, in {}", text::duration(*limit))
        }
        CallFailure::Unfinished(limit) => format!("no answer in {}", text::duration(*limit)),
    }
}

pub fn lost(lost: &DaemonLost, node: &NodeProfile) -> Finding {
    let found = |summary: &str| Finding::new(lost.cause(), summary);
    let finding = match (&lost.failure, lost.cause()) {
        (failure, Cause::RuntimeUnreachable) => unreachable(failure, node),
        (CallFailure::Unfinished(limit), Cause::Interrupted) => {
            let limit = text::duration(*limit);
            found(&format!(
                "containerd's own pull had not ended after {limit}, so the probe cancelled it."
            ))
            .fix("Watch the pull with `crictl pull`, and containerd's log beside it.")
        }
        (CallFailure::Unfinished(limit), _) => {
            let (limit, directory) = (text::duration(*limit), node.containerd.data_dir.display());
            found(&format!(
                "containerd had not finished a write after {limit}, so the probe stopped waiting."
            ))
            .fix(format!("Check the disk under {directory} for errors and load (dmesg, iostat)."))
        }
        (failure, _) => found("containerd restarted during the probe, and answers again.")
            .with("error", describe(failure))
            .fix("Probe again. If containerd keeps restarting, its log says why."),
    };
    finding.with("during", lost.stage)
}

pub fn interrupted() -> Finding {
    Finding::new(Cause::Interrupted, "The probe was stopped before it had an answer.")
        .fix("Run it again, and let it finish.")
}

pub fn cannot_pull() -> Finding {
    let summary = "pullprobe IMAGE --runtime-pull needs containerd's CRI plugin, and none answers.";
    Finding::new(Cause::RuntimeAbsent, summary)
        .fix("Run as root on a node whose containerd serves CRI, or leave the flag out.")
}

pub fn leftover(namespace: &Quoted, failure: &CallFailure) -> Finding {
    let summary = format!("containerd did not remove the probe's namespace {namespace}.");
    Finding::new(Cause::RuntimeLeftover, summary)
        .with("error", describe(failure))
        .fix("The next run of pullprobe sweeps it, and its lease expires within six hours anyway.")
}
