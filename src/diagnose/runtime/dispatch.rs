//! Which runtime's folder words a fault, a remedy or a setting of its own.

use std::path::Path;

use super::daemon;
use crate::{
    diagnose::{
        catalog,
        containerd::{self, remedy::hosts},
        remedy::{
            HostSetting,
            plan::{Plan, Step},
        },
    },
    model::{
        Cause, Finding, Setting,
        containerd::ContainerdNode,
        observation::{
            DaemonFault, Event, Fault, OtherRuntime, RuntimeCheck, RuntimeState, SettingsSurvey,
            SocketSource,
        },
        profile::{Endpoint, NodeProfile, Puller, Route},
        runtime::{RouteFiles, RuntimeFault, RuntimeKind, RuntimeNotice, RuntimeProfile},
    },
};

/// The catalog's words, for a fault whose particulars are not at hand.
pub fn in_general(cause: Cause) -> Finding {
    let catalog::Entry { meaning, fix } = catalog::entry(cause);
    Finding::new(cause, meaning).fix(fix)
}

pub fn daemon_fault(fault: &DaemonFault, node: &NodeProfile) -> Finding {
    match fault {
        DaemonFault::NotFound { tried } => daemon::not_found(tried, node),
        DaemonFault::Denied { uid } => daemon::denied(*uid, node),
        DaemonFault::Unfollowed(runtime) => other_runtime(runtime, node),
        DaemonFault::Interrupted => daemon::interrupted(),
        DaemonFault::Unreachable(failure) => daemon::unreachable(failure, node),
        DaemonFault::Runtime(RuntimeFault::Containerd(own)) => match ContainerdNode::of(node) {
            Some(node) => containerd::daemon::fault(own, &node),
            None => in_general(fault.cause()),
        },
    }
}

pub fn notice(notice: &RuntimeNotice, node: &NodeProfile) -> Finding {
    let RuntimeNotice::Containerd(own) = notice;
    containerd::notice::notice(own, node).unwrap_or_else(|| in_general(notice.cause()))
}

/// A fault in admitting, storing or unpacking an image.
pub fn store_fault(fault: &Fault, check: &RuntimeCheck, node: &NodeProfile) -> Finding {
    let own = ContainerdNode::of(node)
        .and_then(|node| containerd::store_fault(fault, &check.leaked_mounts, &node));
    own.unwrap_or_else(|| in_general(fault.cause()))
}

/// Adds the way to import an archive of images. `lead` is the paragraph before it.
pub fn import(finding: Finding, lead: &str, archive: &Path, node: &NodeProfile) -> Finding {
    match ContainerdNode::of(node) {
        Some(node) => containerd::import::import(finding, lead, archive, &node),
        None => finding.fix(format!("Load {} with the runtime's own tool.", archive.display())),
    }
}

/// A hop of the trail in the runtime's store.
pub fn store_step(event: &Event, node: &NodeProfile) -> String {
    match &node.runtime {
        RuntimeProfile::Containerd(containerd) => containerd::brief_store::step(event, containerd),
        RuntimeProfile::Unfollowed(_) | RuntimeProfile::Absent => String::new(),
    }
}

/// What the runtime unpacks layers with.
pub fn storage_driver(node: &NodeProfile) -> Option<String> {
    match &node.runtime {
        RuntimeProfile::Containerd(containerd) => Some(containerd.snapshotter.to_string()),
        RuntimeProfile::Unfollowed(_) | RuntimeProfile::Absent => None,
    }
}

/// Which part of the runtime makes the pull.
pub fn puller_kind(node: &NodeProfile) -> &'static str {
    match &node.runtime {
        RuntimeProfile::Containerd(containerd) => containerd::settings::puller_kind(containerd),
        RuntimeProfile::Unfollowed(_) | RuntimeProfile::Absent => "local",
    }
}

/// The runtime's own rows of `pullprobe settings`.
pub fn settings(node: &NodeProfile, survey: &SettingsSurvey) -> Vec<Setting> {
    match ContainerdNode::of(node) {
        Some(node) => containerd::settings::rows(&node, survey),
        None => vec![Setting::new("socket", node.runtime.socket().map(Path::display), None)],
    }
}

/// The steps that give one host a setting.
pub fn host_plan(
    route: &Route,
    endpoint: &Endpoint,
    setting: &HostSetting<'_>,
    node: &NodeProfile,
) -> Plan {
    let RouteFiles::Containerd(files) = &route.files;
    if node.puller != Puller::Runtime {
        return hosts::plan_for_client(route, files, endpoint, setting, node);
    }
    if let Some(node) = ContainerdNode::of(node) {
        return hosts::plan(route, files, endpoint, setting, &node);
    }
    let host = &endpoint.address.host;
    Plan::of([Step::by_hand(format!("Use the runtime's own settings for {host}."), [])])
}

fn other_runtime(runtime: &OtherRuntime, node: &NodeProfile) -> Finding {
    let socket = runtime.socket.display();
    let (name, settings) = match runtime.kind {
        RuntimeKind::CriO => ("CRI-O", " (/etc/containers/registries.conf, and crio.service)"),
        RuntimeKind::Docker => ("Docker Engine", " (/etc/docker/daemon.json, and docker.service)"),
        RuntimeKind::Containerd => ("another containerd", ""),
        RuntimeKind::Unknown => ("a runtime that is not containerd", ""),
    };
    let summary = match runtime.witness {
        SocketSource::Flag => format!("The socket {socket} belongs to {name}."),
        SocketSource::Kubelet => format!("Kubelet uses {name}, at {socket}."),
        SocketSource::KubeletFiles => format!("By its files, kubelet uses {name}, at {socket}."),
        SocketSource::OnlySocket => {
            format!(
                "Kubelet probably uses {name}, at {socket}: no containerd serves CRI to the probe."
            )
        }
        SocketSource::OneOfTwo => format!(
            "Both containerd and {name}, at {socket}, serve CRI, and no kubelet in sight says \
             which it uses."
        ),
    };
    let finding = Finding::new(Cause::RuntimeAbsent, summary).with("socket", &runtime.socket);
    let finding = match &runtime.state {
        RuntimeState::Answers(said) => finding.with("runtime", said),
        RuntimeState::Down(failure) => {
            finding.and("It does not answer.").with("error", daemon::describe(failure))
        }
        RuntimeState::Missing => finding.and("That socket does not exist."),
        RuntimeState::Denied => finding.and("This user may not open that socket."),
    };
    if let Some(chosen) = node.runtime.socket().filter(|&chosen| chosen != runtime.socket) {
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
             On the node, pullprobe IMAGE --runtime-pull or `crictl pull` makes the real pull, and \
             pullprobe IMAGE --view caller checks the network alone."
        ));
    if runtime.witness == SocketSource::OneOfTwo {
        return finding
            .fix("If kubelet uses containerd, run pullprobe IMAGE --socket PATH with its socket.");
    }
    finding
}
