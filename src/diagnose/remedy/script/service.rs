//! The steps of a script that run the node's own programs.

use super::part::{Part, SIGNALS, require, require_program};
use crate::{
    diagnose::remedy::{place, plan::Task, quote::word},
    model::profile::{Distribution, NodeProfile, Restart, TrustTool},
};

pub fn rebuild_bundle(tool: TrustTool) -> Part {
    let command = tool.command();
    Part {
        effect: format!("the node's bundle of CAs, with {command}"),
        checks: require_program(command).into(),
        commands: vec![command.into()],
        loads_files: true,
        ..Part::default()
    }
}

/// It restarts on every run, since an earlier one may have been killed just before that.
pub fn restart(node: &NodeProfile, has_new_unit: bool) -> Part {
    let effect = |name: &str| {
        if node.restart_stops_containers() {
            format!("restarts {name}, which stops every container")
        } else {
            format!("restarts {name}; running containers go on")
        }
    };
    if node.distribution == Distribution::MicroK8s {
        let commands: Vec<_> = place::restart(node).into_iter().collect();
        let effect = effect(node.layout().daemon);
        let checks = require_program("snap").into();
        return Part { effect, checks, commands, loads_files: true, ..Part::default() };
    }
    let (name, unit, mut checks) = match place::units(node) {
        (unit, None) => (unit.clone(), word(&unit), Vec::new()),
        (server, Some(worker)) => {
            let choice = format!("systemctl is-active --quiet {server} || unit={worker}");
            let name = format!("{server} or {worker}, whichever runs (\"$unit\" below)");
            (name, "\"$unit\"".into(), vec![format!("unit={server}"), choice])
        }
    };
    checks.extend(require(
        &format!("systemctl cat {unit} >/dev/null"),
        "systemd does not know the unit that this would restart.",
    ));
    if node.daemon().is_none_or(|daemon| daemon.restart == Restart::DependsOnKillMode) {
        checks.extend([
            format!("case $(systemctl show -p KillMode {unit}) in *=control-group | *=mixed)"),
            "  stop 'The unit lacks KillMode=process, so a restart would kill containers.' ;;"
                .into(),
            "esac".into(),
        ]);
    }
    let reload = has_new_unit.then(|| "systemctl daemon-reload".to_owned());
    let commands: Vec<_> =
        reload.into_iter().chain([format!("systemctl restart {unit}")]).collect();
    let mut part =
        Part { effect: effect(&name), checks, commands, loads_files: true, ..Part::default() };
    if node.restart_stops_containers() {
        let message =
            "The restart stops every container. Drain the node, and set NODE_IS_DRAINED=yes.";
        part.needs = Some("NODE_IS_DRAINED=yes, once kubectl drain has ended".into());
        part.inputs = require(r#"[ "${NODE_IS_DRAINED:-}" = yes ]"#, message).into();
    }
    part
}

pub fn reload(node: &NodeProfile) -> Part {
    let (unit, _) = place::units(node);
    let is_known = format!("systemctl cat {} >/dev/null", word(&unit));
    Part {
        effect: format!("has {unit} read its registry settings again; it goes on running"),
        checks: require(&is_known, "systemd does not know the unit that this would reload.").into(),
        commands: vec![place::reload(node)],
        loads_files: true,
        ..Part::default()
    }
}

pub fn run(Task { effect, check, commands, .. }: &Task) -> Part {
    Part {
        effect: effect.clone(),
        checks: require(&check.0, check.1).into(),
        commands: [format!("trap '' {SIGNALS}")].into_iter().chain(commands.clone()).collect(),
        ..Part::default()
    }
}
