//! Where each kind of setting is changed on this node, and what is restarted after.

use super::bottlerocket;
use crate::model::profile::{Distribution, NodeProfile, Puller};

pub const TALOS_CUSTOMIZATION: &str = "/etc/cri/conf.d/20-customization.part";

/// Whose settings a fix must change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Daemon(Distribution),
    /// A runtime whose files the probe does not know.
    OtherRuntime,
    Caller,
}

pub fn owner(node: &NodeProfile) -> Owner {
    match node.puller {
        Puller::Caller | Puller::OnBehalf | Puller::GetUrl => Owner::Caller,
        Puller::Runtime if node.daemon().is_none() => Owner::OtherRuntime,
        Puller::Runtime => Owner::Daemon(node.distribution),
    }
}

pub fn is_talos(node: &NodeProfile) -> bool {
    owner(node) == Owner::Daemon(Distribution::Talos)
}

/// The unit that starts the runtime, and the worker's too if the role is not known.
pub fn units(node: &NodeProfile) -> (String, Option<String>) {
    by_unit(node, str::to_owned)
}

/// `name` of the unit that starts the runtime, and of the worker's too if the role is not known.
fn by_unit(node: &NodeProfile, name: impl Fn(&str) -> String) -> (String, Option<String>) {
    let layout = node.layout();
    match (node.daemon().and_then(|daemon| daemon.unit.as_ref()), layout.units) {
        (Some(unit), _) => (name(unit.as_str()), None),
        (None, Some([server, worker])) => (name(server), Some(name(worker))),
        (None, None) => (name(layout.daemon), None),
    }
}

fn in_prose((first, on_worker): (String, Option<String>)) -> String {
    on_worker.map_or(first.clone(), |other| format!("{first} (on a worker, {other})"))
}

/// The line that restarts the puller, if it is a daemon that the probe knows.
pub fn restart(node: &NodeProfile) -> Option<String> {
    let Owner::Daemon(distribution) = owner(node) else { return None };
    Some(match distribution {
        Distribution::MicroK8s => format!("snap restart {}", distribution.layout().snap_service?),
        Distribution::Bottlerocket => bottlerocket::REBOOT.into(),
        Distribution::Talos => "talosctl -n NODE service cri restart".into(),
        Distribution::K3s | Distribution::Rke2 | Distribution::K0s | Distribution::Stock => {
            match units(node) {
                (unit, None) => format!("systemctl restart {unit}"),
                (unit, Some(other)) => format!("systemctl restart {unit}  # on a worker: {other}"),
            }
        }
    })
}

/// The end of a sentence about a setting that only a daemon has to be restarted for.
pub fn then_restart(node: &NodeProfile) -> String {
    match owner(node) {
        Owner::Caller => String::new(),
        Owner::Daemon(_) if node.runtime.is_managed_by_cluster() => String::new(),
        Owner::Daemon(_) if node.restart_stops_containers() => {
            format!("; then drain the node and restart {}", in_prose(units(node)))
        }
        Owner::OtherRuntime => "; then restart the runtime".into(),
        Owner::Daemon(Distribution::Talos) => {
            "; then apply the machine config and reboot, with talosctl".into()
        }
        Owner::Daemon(Distribution::Bottlerocket) => "; then reboot, with apiclient".into(),
        Owner::Daemon(Distribution::MicroK8s) => {
            format!("; then restart {}", node.layout().snap_service.unwrap_or_default())
        }
        Owner::Daemon(_) => format!("; then restart {}", in_prose(units(node))),
    }
}

/// The end of a sentence that asks for a restart, where that stops no container.
pub fn containers_go_on(node: &NodeProfile) -> &'static str {
    if node.restart_stops_containers() { "" } else { "; running containers go on" }
}

/// The paragraph before any other restart.
pub fn drain_first(node: &NodeProfile) -> Option<&'static str> {
    node.restart_stops_containers().then_some(
        "A restart of this daemon stops every container on the node, so drain the node first.",
    )
}

/// The line that has the daemon read its registry settings again.
pub fn reload(node: &NodeProfile) -> String {
    format!("systemctl reload {}", units(node).0)
}

/// Where the puller's environment is set.
pub fn env_file(node: &NodeProfile) -> String {
    let of_unit =
        |start: &str, end: &str| in_prose(by_unit(node, |it| format!("{start}{it}{end}")));
    match owner(node) {
        Owner::Caller => "the environment of the command that pulls".into(),
        Owner::OtherRuntime => "the environment of the runtime's service".into(),
        Owner::Daemon(Distribution::Talos) => "machine.env of the machine config".into(),
        Owner::Daemon(Distribution::Bottlerocket) => {
            "settings.network (https-proxy and no-proxy)".into()
        }
        Owner::Daemon(Distribution::MicroK8s) => node.layout().env_files[0].into(),
        Owner::Daemon(Distribution::K3s) => of_unit("/etc/systemd/system/", ".service.env"),
        Owner::Daemon(Distribution::Rke2) => of_unit("/etc/default/", ""),
        Owner::Daemon(Distribution::K0s | Distribution::Stock) => {
            of_unit("/etc/systemd/system/", ".service.d/http-proxy.conf")
        }
    }
}
