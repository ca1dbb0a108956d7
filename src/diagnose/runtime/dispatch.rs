//! Which runtime's folder words a fault, a remedy or a setting of its own.

use std::path::Path;

use super::{daemon, in_probe, terms::terms};
use crate::{
    diagnose::{
        catalog,
        containerd::{self, remedy::hosts},
        context::PullContext,
        crio, docker,
        remedy::{
            HostSetting, certs_dir,
            change::{EnvChange, Remedy},
            plan::{Plan, Step},
            trust,
        },
        words,
    },
    model::{
        Cause, Finding, Setting,
        containerd::ContainerdNode,
        observation::{
            DaemonFault, Event, Fault, OtherRuntime, RuntimeCheck, RuntimeState, SettingsSurvey,
            SocketSource,
        },
        profile::{Endpoint, NodeProfile, Puller, Route, Scheme},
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
        DaemonFault::Runtime(fault) => runtime_fault(fault, None, node),
    }
}

/// There is no `pull` for a fault of the daemon itself.
pub fn runtime_fault(
    fault: &RuntimeFault,
    pull: Option<&PullContext<'_>>,
    node: &NodeProfile,
) -> Finding {
    let finding = match (fault, &node.runtime) {
        (RuntimeFault::Containerd(own), _) => {
            ContainerdNode::of(node).map(|node| containerd::daemon::fault(own, &node))
        }
        (RuntimeFault::Crio(own), RuntimeProfile::Crio(crio)) => Some(crio::fault(own, crio)),
        (RuntimeFault::Docker(own), RuntimeProfile::Docker(docker)) => {
            Some(docker::fault(own, docker))
        }
        _ => None,
    };
    pull.into_iter().fold(finding.unwrap_or_else(|| in_general(fault.cause())), about_route)
}

/// Adds which of the runtime's settings chose the hosts of a pull that failed, or left some out.
pub fn about_route(finding: Finding, pull: &PullContext<'_>) -> Finding {
    match (&pull.route.files, &pull.node.runtime) {
        (RouteFiles::Crio(route), RuntimeProfile::Crio(crio)) => {
            crio::about_route(finding, route, crio)
        }
        (RouteFiles::Docker(_), RuntimeProfile::Docker(docker)) => {
            docker::about_route(finding, pull.reference, docker)
        }
        _ => finding,
    }
}

pub fn notice(notice: &RuntimeNotice, node: &NodeProfile) -> Finding {
    let finding = match (notice, &node.runtime) {
        (RuntimeNotice::Containerd(own), _) => containerd::notice::notice(own, node),
        (RuntimeNotice::Crio(own), RuntimeProfile::Crio(crio)) => Some(crio::notice(own, crio)),
        (RuntimeNotice::Docker(own), RuntimeProfile::Docker(docker)) => {
            Some(docker::notice(own, docker, node))
        }
        _ => None,
    };
    finding.unwrap_or_else(|| in_general(notice.cause()))
}

/// A fault in admitting, storing or unpacking an image.
pub fn store_fault(fault: &Fault, check: &RuntimeCheck, node: &NodeProfile) -> Finding {
    let own = match (ContainerdNode::of(node), fault, &node.runtime) {
        (Some(node), ..) => containerd::store_fault(fault, &check.leaked_mounts, &node),
        (None, Fault::Store(fault, Some(layer)), RuntimeProfile::Crio(crio)) => {
            in_probe::fault(fault, layer, node)
                .map(|finding| crio::about_disk(finding, fault, crio))
        }
        (None, Fault::Store(fault, Some(layer)), _) => in_probe::fault(fault, layer, node),
        _ => None,
    };
    own.unwrap_or_else(|| in_general(fault.cause()))
}

/// Adds the way to import an archive of images. `lead` is the paragraph before it.
pub fn import(finding: Finding, lead: &str, archive: &Path, node: &NodeProfile) -> Finding {
    match ContainerdNode::of(node).filter(|_| matches!(node.runtime, RuntimeProfile::Containerd(_)))
    {
        Some(node) => containerd::import::import(finding, lead, archive, &node),
        None => finding.fix(format!("Load {} with the runtime's own tool.", archive.display())),
    }
}

/// A hop of the trail in the runtime's store.
pub fn store_step(event: &Event, node: &NodeProfile) -> String {
    match node.runtime.containerd() {
        Some(containerd) => containerd::brief_store::step(event, containerd),
        None => in_probe::step(event),
    }
}

/// What the runtime unpacks layers with.
pub fn storage_driver(node: &NodeProfile) -> Option<String> {
    match &node.runtime {
        RuntimeProfile::Containerd(containerd) => Some(containerd.snapshotter.to_string()),
        RuntimeProfile::Crio(crio) => Some(crio.storage_driver.to_string()),
        RuntimeProfile::Docker(docker) => Some(docker.storage_driver.to_string()),
        RuntimeProfile::Unfollowed(_) | RuntimeProfile::Absent => None,
    }
}

/// Which part of the runtime makes the pull.
pub fn puller_kind(node: &NodeProfile) -> &'static str {
    match &node.runtime {
        RuntimeProfile::Containerd(containerd) => containerd::settings::puller_kind(containerd),
        RuntimeProfile::Docker(docker) if docker.store.is_some() => "containerd image store",
        _ => "local",
    }
}

/// The runtime's own rows of `pullprobe settings`.
pub fn settings(node: &NodeProfile, survey: &SettingsSurvey) -> Vec<Setting> {
    match (&node.runtime, ContainerdNode::of(node)) {
        (RuntimeProfile::Crio(crio), _) => daemon_rows(node, survey, crio::settings(crio)),
        (RuntimeProfile::Docker(docker), _) => {
            daemon_rows(node, survey, docker::settings(docker, puller_kind(node)))
        }
        (_, Some(node)) => containerd::settings::rows(&node, survey),
        (_, None) => vec![Setting::new("socket", node.runtime.socket().map(Path::display), None)],
    }
}

/// The rows that every daemon has, and then its `own`.
fn daemon_rows(node: &NodeProfile, survey: &SettingsSurvey, own: Vec<Setting>) -> Vec<Setting> {
    let Some(daemon) = node.daemon() else { return own };
    let free = survey.disk.as_ref().map(words::free_space);
    let common = [
        Setting::new("socket", [daemon.socket.display()], None),
        Setting::new("daemon", daemon.pid.map(|pid| format!("pid {pid}")), None),
        Setting::new("config files", daemon.config_files.iter().map(|it| it.display()), None),
        Setting::new("data", [words::data_dir(node)].into_iter().chain(free), None),
        Setting::new("storage driver", storage_driver(node), None),
        Setting::new("sandbox image", [&daemon.sandbox_image], None),
    ];
    common.into_iter().chain(own).collect()
}

/// The steps that give one host a setting.
pub fn host_plan(
    route: &Route,
    endpoint: &Endpoint,
    setting: &HostSetting<'_>,
    node: &NodeProfile,
) -> Plan {
    let RouteFiles::Containerd(files) = &route.files else {
        return loose_host_plan(route, endpoint, setting, node);
    };
    if node.puller != Puller::Runtime {
        return hosts::plan_for_client(route, files, endpoint, setting, node);
    }
    if let Some(node) = ContainerdNode::of(node) {
        return hosts::plan(route, files, endpoint, setting, &node);
    }
    let host = &endpoint.address.host;
    Plan::of([Step::by_hand(format!("Use the runtime's own settings for {host}."), [])])
}

/// On a runtime that reads a host's certificates from loose files, and the rest from one config.
fn loose_host_plan(
    route: &Route,
    endpoint: &Endpoint,
    setting: &HostSetting<'_>,
    node: &NodeProfile,
) -> Plan {
    let host = &endpoint.address.host;
    let in_directory =
        route.files.certs_dir(endpoint).and_then(|it| certs_dir::plan(setting, it, host));
    let plan = in_directory.or_else(|| match (setting, &route.files, &node.runtime) {
        (HostSetting::Ca(ca), ..) => Some(trust::system_wide(ca, node)),
        (HostSetting::PlainHttp, RouteFiles::Crio(route), RuntimeProfile::Crio(crio)) => {
            crio::plain_http(route, endpoint, crio)
        }
        (HostSetting::PlainHttp, RouteFiles::Docker(route), RuntimeProfile::Docker(docker)) => {
            docker::plain_http(route, endpoint, docker)
        }
        _ => None,
    });
    plan.unwrap_or_else(|| {
        let with_port = endpoint.address.host_under(Scheme::Http);
        let file = terms(node).hosts_file;
        let advice = match setting {
            HostSetting::PlainHttp if with_port != *host => format!(
                "Without a port, plain HTTP goes to port 80. So write {with_port} wherever that \
                 host is named, and list it as insecure in {file}."
            ),
            HostSetting::PlainHttp => format!("List {host} as insecure in {file}."),
            _ => format!("Use the runtime's own settings for {host}."),
        };
        Plan::of([Step::by_hand(advice, [])])
    })
}

/// The steps that change the proxy, where a variable of the service would have no effect.
pub fn proxy_plan(change: &EnvChange<'_>, node: &NodeProfile) -> Option<Plan> {
    let RuntimeProfile::Docker(docker) = &node.runtime else { return None };
    docker::proxy_plan(change, docker, node)
}

/// `finding` with a remedy that is made in the cluster's objects, where those generate the node's
/// files.
pub fn remedy_in_cluster(
    finding: &Finding,
    lead: &str,
    remedy: &Remedy<'_>,
    node: &NodeProfile,
) -> Option<Finding> {
    node.runtime
        .is_managed_by_cluster()
        .then(|| crio::openshift::remedy(finding.clone(), lead, remedy, node))?
}

/// The fix for an error that is known only from its text, in the terms of the runtime that wrote
/// it.
pub fn fix_for_text(cause: Cause, runtime: RuntimeKind) -> Option<&'static str> {
    match runtime {
        RuntimeKind::Containerd => containerd::usual_fix(cause),
        RuntimeKind::CriO => crio::usual_fix(cause),
        RuntimeKind::Docker => docker::usual_fix(cause),
        RuntimeKind::Unknown => None,
    }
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
            "pullprobe could not follow that runtime's settings, so the network stages used its \
            own environment and no mirror, and nothing was unpacked.",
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
