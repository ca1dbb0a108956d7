//! A plan as a POSIX shell script.
//!
//! It has three parts: checks, which change nothing; an undo, which it saves on the node and runs
//! after any failure or signal; and the changes, each skipped if it is there. All of it is one
//! subshell, so that a paste cannot end the user's shell, and so that half a script runs nothing.

mod conditions;
mod files;
mod journal;
mod part;
mod service;

use std::path::Path;

use self::part::Part;
use super::{
    place::{Owner, owner},
    plan::{Plan, Step},
};
use crate::{
    diagnose::runtime::terms::terms,
    model::{
        profile::{EnvSource, NodeProfile, Notice},
        text,
    },
};

const START: &str = r#"(
set -eu
umask 022
stop() { printf 'pullprobe: %s Nothing was changed.\n' "$1" >&2; exit 1; }"#;

/// None where a person must act, or where the probe has only guessed at the node's settings.
pub fn write(plan: &Plan, node: &NodeProfile) -> Option<String> {
    let has_seen_daemon = node.env_source != EnvSource::Caller
        && (node.daemon()?.pid.is_some() || node.has_host_root);
    if !matches!(owner(node), Owner::Daemon(_)) || !(has_seen_daemon || plan.only_restarts()) {
        return None;
    }
    let parts = plan.steps.iter().map(|step| part(step, plan, node)).collect::<Option<Vec<_>>>()?;
    let journal = journal::directory(&parts);
    let mut lines = comment(&parts, plan, journal.as_deref(), node);
    lines.extend(START.lines().map(String::from));
    lines.extend(checks(&parts, &conditions::checks(plan, node)));
    match &journal {
        Some(journal) => lines.extend(journal::changes(&parts, journal)),
        None => lines.extend(parts.iter().flat_map(|part| part.commands.clone())),
    }
    lines.extend(["echo 'pullprobe: Done. Probe the image again.' || :".into(), ")".into()]);
    // A path with a line break in it could leave a comment, so such a plan is left to a person.
    let is_printable = |line: &String| text::printable(line, usize::MAX) == *line;
    lines.iter().all(is_printable).then(|| lines.join("\n") + "\n")
}

fn part(step: &Step, plan: &Plan, node: &NodeProfile) -> Option<Part> {
    Some(match step {
        Step::MakeHostsDir(directory) => files::new_directory(directory, plan),
        Step::Copy { from, to } => files::copy(from, to, plan, terms(node).hosts_file),
        Step::Create { file, lines } => files::create(file, lines),
        Step::Edit(edit) => files::edit(edit),
        Step::Link { target, link } => files::link(target, link),
        Step::RebuildBundle(tool) => service::rebuild_bundle(*tool),
        Step::Restart => service::restart(node, false),
        Step::RestartWithNewUnit => service::restart(node, true),
        Step::Reload => service::reload(node),
        Step::AddToJson(addition) => files::add_to_json(addition),
        Step::Run(task) => service::run(task),
        Step::ByHand { .. } => return None,
    })
}

fn comment(parts: &[Part], plan: &Plan, journal: Option<&Path>, node: &NodeProfile) -> Vec<String> {
    let mut lines = vec![
        "#!/bin/sh".to_owned(),
        format!("# pullprobe wrote this for the node {}. Run it there, as root.", node.name),
    ];
    let mut section = |title: &str, items: Vec<String>| {
        if !items.is_empty() {
            lines.extend(["#".into(), format!("# {title}")]);
            lines.extend(items.iter().map(|item| format!("#   {item}")));
        }
    };
    section("It needs:", parts.iter().filter_map(|part| part.needs.clone()).collect());
    section("It changes:", parts.iter().map(|part| part.effect.clone()).collect());
    section("To undo it:", journal.map(journal::undo_command).into_iter().collect());
    let pending = node.notices.iter().filter_map(|notice| match notice {
        Notice::Stale { file, .. } if plan.restarts() => {
            Some(format!("The restart loads what has changed in {}.", file.display()))
        }
        _ => None,
    });
    for note in plan.notes.iter().cloned().chain(pending) {
        lines.push("#".into());
        let options = textwrap::Options::new(98)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        lines.extend(textwrap::wrap(&note, options).iter().map(|line| format!("# {line}")));
    }
    lines
}

fn checks(parts: &[Part], conditions: &Part) -> Vec<String> {
    let all = || parts.iter().chain([conditions]);
    let mut lines = Vec::new();
    for helper in all().flat_map(|part| &part.helpers) {
        if !lines.iter().any(|line: &String| helper.lines().next() == Some(line)) {
            lines.extend(helper.lines().map(String::from));
        }
    }
    lines.push(String::new());
    lines.extend(all().flat_map(|part| part.inputs.clone()));
    lines.push(r#"[ "$(id -u)" = 0 ] || stop 'Run this as root.'"#.into());
    lines.extend(all().flat_map(|part| part.checks.clone()));
    lines.push(String::new());
    lines
}
