//! Changes to the puller's environment.

use std::path::{Path, PathBuf};

use super::{
    change::EnvChange,
    place::{self, Owner, owner},
    plan::{Condition, Edit, Line, Place, Plan, Step, separate, with_login},
};
use crate::model::{
    Quoted,
    profile::{DaemonProfile, Distribution, NodeProfile, Proxy, ProxySettings, Puller},
};

/// systemd applies drop-ins in the order of their names, so this one overrides the usual ones.
const DROP_IN: &str = "zz-pullprobe-";

pub enum Value {
    Text(String),
    /// A proxy with a login, which no report may hold.
    Login(Proxy),
}

impl Value {
    pub fn shown(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Login(proxy) => with_login(proxy),
        }
    }
}

/// What the variables must be afterwards. A list keeps what it has now.
pub fn variables<'a>(change: &EnvChange<'a>, node: &NodeProfile) -> Vec<(&'a str, Value)> {
    let no_proxy = |added: Vec<&str>| {
        let mut entries = Vec::new();
        for entry in node.proxy.no_proxy_entries().chain(added) {
            if ProxySettings::is_plain_entry(entry) && !entries.contains(&entry) {
                entries.push(entry);
            }
        }
        ("NO_PROXY", Value::Text(entries.join(",")))
    };
    match *change {
        EnvChange::Proxy { variable, proxy, no_proxy: added, .. } => {
            let value = match proxy.login {
                Some(_) => Value::Login(proxy.clone()),
                None => Value::Text(proxy.to_string()),
            };
            let list =
                (!added.is_empty()).then(|| no_proxy(added.iter().map(Quoted::as_str).collect()));
            [(variable, value)].into_iter().chain(list).collect()
        }
        EnvChange::Exempt(host) => vec![no_proxy(vec![host.name()])],
        EnvChange::GoSwitch(switch) => {
            let old = node.daemon().and_then(|daemon| daemon.service.go_debug.as_ref()).into_iter();
            let name = |setting: &str| setting.split('=').next().map(String::from);
            let old =
                old.flat_map(|it| it.as_str().split(',')).filter(|it| name(it) != name(switch));
            vec![("GODEBUG", Value::Text(old.chain([switch]).collect::<Vec<_>>().join(",")))]
        }
    }
}

pub fn plan(change: &EnvChange<'_>, node: &NodeProfile) -> Plan {
    let mut variables = variables(change, node);
    let (Owner::Daemon(distribution), Some(daemon)) = (owner(node), node.daemon()) else {
        let advice = format!("Set this in {}:", place::env_file(node));
        // Python prefers the name in lower case.
        let spelt = |name: &str| match node.puller {
            Puller::GetUrl => name.to_lowercase(),
            Puller::Runtime | Puller::Caller | Puller::OnBehalf => name.to_owned(),
        };
        let lines = variables.iter().map(|(name, it)| format!("{}={}", spelt(name), it.shown()));
        return Plan::of([Step::by_hand(advice, lines)]);
    };
    let service = &daemon.service;
    let mut is_pending_edit = false;
    if let EnvChange::Proxy { set_in: Some(file), no_proxy, .. } = change
        && (file.parent() == drop_in_dir(node).as_deref()
            || service.env_file.as_ref().is_some_and(|(own, _)| own == file))
    {
        // It only waits for the restart, and so needs no login from the user.
        variables.remove(0);
        is_pending_edit = (service.pending.iter())
            .all(|(name, source)| source == file && only_adds_proxy(name, no_proxy, node));
    }
    // Without the prefix, the distribution's kubelet and API server would get it too.
    let prefix = distribution.layout().env_prefix;
    let variables: Vec<_> =
        variables.into_iter().map(|(name, value)| (format!("{prefix}{name}"), value)).collect();
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_:/*[],=".contains(&byte);
    let needs_quoting =
        |(_, value): &(_, Value)| matches!(value, Value::Text(it) if !it.bytes().all(is_plain));
    let mut planned = match distribution {
        _ if variables.iter().any(needs_quoting) => by_hand(&place::env_file(node), &variables),
        Distribution::K3s | Distribution::Rke2 | Distribution::MicroK8s => {
            in_env_file(&variables, daemon, node)
        }
        _ => in_drop_in(&variables, daemon, node),
    };
    if variables.iter().any(|(_, value)| matches!(value, Value::Login(_))) {
        let rule = "Percent-encode special characters in the login. In a systemd unit, % is \
                    written %%.";
        planned = planned.note(rule.to_owned());
    }
    Plan { is_pending_edit, ..planned }
}

/// Whether the waiting value of `name` takes nothing from the daemon that the fix would put back.
fn only_adds_proxy(name: &str, no_proxy: &[Quoted], node: &NodeProfile) -> bool {
    let stays = |entry: &str| no_proxy.iter().any(|new| new.as_str() == entry);
    match &*name.to_uppercase() {
        "HTTP_PROXY" => node.proxy.http.is_none(),
        "HTTPS_PROXY" => node.proxy.https.is_none(),
        "NO_PROXY" => node.proxy.no_proxy_entries().all(stays),
        _ => false,
    }
}

fn drop_in_dir(node: &NodeProfile) -> Option<PathBuf> {
    let (unit, None) = place::units(node) else { return None };
    Some(format!("/etc/systemd/system/{unit}.service.d").into())
}

fn lines(variables: &[(String, Value)], is_in_unit: bool) -> Vec<Line> {
    let line = |(name, value): &(String, Value)| {
        let (before, after) = if is_in_unit {
            (format!("Environment=\"{name}="), "\"")
        } else {
            (format!("{name}='"), "'")
        };
        match value {
            Value::Text(text) => Line::Text(format!("{before}{text}{after}")),
            Value::Login(proxy) => {
                Line::ProxyUrl { before, proxy: proxy.clone(), after, is_in_unit }
            }
        }
    };
    let section = is_in_unit.then(|| Line::Text("[Service]".into()));
    section.into_iter().chain(variables.iter().map(line)).collect()
}

fn by_hand(file: &str, variables: &[(String, Value)]) -> Plan {
    let is_in_unit = file.contains(".service.d/");
    let lines = lines(variables, is_in_unit);
    let step = Step::by_hand(format!("Set this in {file}:"), lines.iter().map(Line::shown));
    Plan::of([step, if is_in_unit { Step::RestartWithNewUnit } else { Step::Restart }])
}

fn in_env_file(variables: &[(String, Value)], daemon: &DaemonProfile, node: &NodeProfile) -> Plan {
    let lines = lines(variables, false);
    let step = match daemon.service.env_file.clone() {
        Some((_, Some(file))) => Step::Edit(Edit { file, save_as: None, place: Place::End, lines }),
        Some((file, None)) => Step::Create { file, lines },
        None => return by_hand(&place::env_file(node), variables),
    };
    let installer = (node.distribution == Distribution::K3s).then(|| {
        "k3s's install script writes that file again, so export these variables when you next run \
         it."
        .to_owned()
    });
    Plan::of([step, Step::Restart]).note(installer)
}

fn in_drop_in(variables: &[(String, Value)], daemon: &DaemonProfile, node: &NodeProfile) -> Plan {
    let service = &daemon.service;
    let is_ours = |name: &String| variables.iter().any(|(own, _)| own == name);
    if let Some((_, file)) = service.from_files.iter().rfind(|(name, _)| is_ours(name)) {
        let why = "The unit names that file as an EnvironmentFile, which overrides any drop-in.";
        return by_hand(&file.display().to_string(), variables).note(why.to_owned());
    }
    let Some(directory) = drop_in_dir(node) else {
        return by_hand(&place::env_file(node), variables);
    };
    let kubespray = daemon.has_kubespray.then(|| {
        "Kubespray seems to manage this node. It leaves that file alone, but the file overrides \
         https_proxy and no_proxy from its inventory."
            .to_owned()
    });
    let file = next_drop_in(&directory, &service.drop_ins);
    let create = Step::Create { file, lines: lines(variables, true) };
    let shared = service.drop_ins_shared_with.as_ref();
    let neighbours = vec![directory.with_file_name("*.d")];
    Plan::of(shared.map(|other| separate(&directory, other)))
        .then(Plan::of([create, Step::RestartWithNewUnit]))
        .provided(Condition::NotShared {
            directory,
            file: "",
            other_name: String::new(),
            neighbours,
        })
        .note(kubespray)
}

/// A name that sorts after all that are there.
pub fn next_drop_in(directory: &Path, existing: &[String]) -> PathBuf {
    let last = existing.iter().max().map_or("", String::as_str);
    let numbered = (1..100).map(|number| format!("{DROP_IN}{number:02}.conf"));
    let after_last = || format!("{}_pullprobe.conf", last.trim_end_matches(".conf"));
    directory.join(numbered.into_iter().find(|name| **name > *last).unwrap_or_else(after_last))
}
