//! Cures as a POSIX shell script of kubectl commands.
//!
//! All of it is one subshell, so that a paste cannot end the user's shell, and so that half a
//! script runs nothing. A workload that fails does not stop the others. Secrets pass only through
//! variables, pipes and the shell's own `printf`.

use std::collections::BTreeSet;

use super::{
    kubectl::{Kubectl, quoted},
    node,
    steps::{Step, edit_command, obstacle, steps},
    text::{notes, what},
};
use crate::model::{
    Finding,
    cure::{Cure, Instance, Target},
    text,
};

const COMMENT_WIDTH: usize = 96;

const NO_CREDENTIALS: &str = "echo 'pullprobe: A script may not hold the token or password that \
                              you typed. Put it in a kubeconfig, and ask again.' >&2; false";

const LEFT: &str = r#"left() { printf 'pullprobe: %s\n' "$1" >&2; status=1; }"#;

const STILL_STUCK: &str = r#"
# still_stuck KIND NAME=UID...: the names of those that are the same objects, and have not started.
still_stuck() {
  kind=$1
  shift
  found=$(k get "$kind" --no-headers --ignore-not-found -o "custom-columns=N:.metadata.name,\
U:.metadata.uid,R:.status.ready,S:.status.succeeded,W:.status..waiting.reason") || return 1
  printf '%s\n' "$found" | while read -r name uid ready succeeded waiting; do
    case " $* " in *" $name=$uid "*) ;; *) continue ;; esac
    case "$kind $ready $succeeded $waiting" in
    pod*'<none>') ;;
    pod* | 'job 0 <none> '* | 'job <none> <none> '*) printf '%s\n' "$name" ;;
    esac
  done
}"#;

const DELETE: &str = r#"
# delete KIND NAME=UID...
delete() {
  names=$(still_stuck "$@") || return 1
  # shellcheck disable=SC2086
  [ -z "$names" ] || k delete "$1" $names --ignore-not-found --wait=false
}"#;

const RECREATE: &str = r#"
# recreate KIND NAME=UID PATCH
recreate() {
  name=$(still_stuck "$1" "$2") || return 1
  [ -n "$name" ] || return 0
  saved=$(mktemp) && k patch "$1" "$name" --dry-run=client -o json -p "$3" >"$saved" || return 1
  k replace --force -f "$saved" || { left "The manifest of $1/$name is kept in $saved."; return 1; }
  rm "$saved"
}"#;

const AWAIT_CONTROLLER: &str = r#"
# await_controller KIND/NAME: until it has seen the new template, it would make the same pod again.
await_controller() {
  generation=$(k get "$1" -o 'jsonpath={.metadata.generation}') &&
    k wait "$1" --for="jsonpath={.status.observedGeneration}=$generation" --timeout=60s >/dev/null
}"#;

const PUT_SECRET: &str = r#"
# put_secret NAME BASE64
put_secret() {
  printf '{"apiVersion":"v1","kind":"Secret","type":"kubernetes.io/dockerconfigjson",
    "metadata":{"name":"%s"},"data":{".dockerconfigjson":"%s"}}' "$1" "$2" |
    k apply --server-side --force-conflicts --field-manager=pullprobe -f -
}"#;

const COPY_SECRET: &str = r#"
# copy_secret FROM KEY TO: it overwrites nothing.
copy_secret() {
  config=$(k get secret "$1" -o "jsonpath={.data.$2}") && [ -n "$config" ] &&
    old=$(k get secret "$3" --ignore-not-found -o 'jsonpath={.type} {.data.\.dockerconfigjson}') ||
    return 1
  case $old in
  '') put_secret "$3" "$config" ;;
  "kubernetes.io/dockerconfigjson $config") ;;
  *) left "There is already a secret $3."; return 1 ;;
  esac
}"#;

const WRITE_LOGIN: &str = r#"
# write_login SECRET REGISTRY VERSION: it overwrites the secret only at the version that pullprobe
# has read, or if it holds nothing but a login for this registry.
write_login() {
  if [ -z "${REGISTRY_USERNAME:-}" ] || [ -z "${REGISTRY_PASSWORD:-}" ]; then
    left "Set REGISTRY_USERNAME and REGISTRY_PASSWORD to a login for $2, and run this again."
    return 1
  fi
  old=$(k get secret "$1" --ignore-not-found -o 'go-template={{.metadata.resourceVersion}} {{with
    .data}}{{with index . ".dockerconfigjson"}}{{base64decode .}}{{end}}{{end}}') || return 1
  start="{\"auths\":{\"$2\":{\"auth\":\"" end='"}}}'
  auth=${old#*" $start"}
  case "${old%% *}:${auth%"$end"}" in
  "$3":* | :) ;;
  *:*[!A-Za-z0-9+/=]*) left "The secret $1 has changed. Run pullprobe again."; return 1 ;;
  esac
  auth=$(printf '%s' "$REGISTRY_USERNAME:$REGISTRY_PASSWORD" | base64 | tr -d '\r\n')
  put_secret "$1" "$(printf '%s' "$start$auth$end" | base64 | tr -d '\r\n')"
}"#;

/// A problem that has no cure.
pub struct Unfixed<'a> {
    /// A list, for people.
    pub workloads: String,
    pub finding: &'a Finding,
    /// The node on which it was found, if it was.
    pub node: Option<&'a str>,
}

/// `workloads` has the cures of each. The script fails if it leaves anything to a person.
pub fn script(workloads: &[Vec<&Cure>], unfixed: &[Unfixed<'_>], kubectl: &Kubectl) -> String {
    let mut lines = vec!["#!/bin/sh".to_owned()];
    if workloads.is_empty() && unfixed.is_empty() {
        lines.push("# There is nothing to fix.".into());
        return lines.join("\n") + "\n";
    }
    if kubectl.lacks_credentials {
        lines.push(NO_CREDENTIALS.into());
        return lines.join("\n") + "\n";
    }
    // The two variables hold one login, and nothing would tell which of several it is.
    let needed: BTreeSet<_> =
        workloads.iter().flatten().filter_map(|&cure| login_needed(cure)).collect();
    let login = needed.first().copied().filter(|_| needed.len() == 1);
    let mut helpers = Vec::new();
    let mut body = Vec::new();
    for cures in workloads {
        body.push(String::new());
        body.extend(workload(cures, login.is_some(), kubectl, &mut helpers));
    }
    for (at, problem) in unfixed.iter().enumerate() {
        body.push(String::new());
        body.extend(without_cure(problem, at + 1, kubectl));
    }
    lines
        .extend(comment("pullprobe wrote this. Read it, and run it with sh. It may be run twice."));
    if let Some((namespace, registry)) = login {
        lines.extend(comment(&format!(
            "It writes REGISTRY_USERNAME and REGISTRY_PASSWORD into namespace {namespace}, as the \
             login for {registry}."
        )));
    }
    lines.extend(["(", "set -fu +x", "status=0", LEFT].map(String::from));
    lines.extend(kubectl.definition().into_iter().filter(|_| !workloads.is_empty()));
    lines.extend(helpers.into_iter().map(String::from));
    lines.extend(body);
    lines.extend(["", r#"exit "$status""#, ")"].map(String::from));
    lines.join("\n") + "\n"
}

/// The namespace and the registry.
fn login_needed(cure: &Cure) -> Option<(&str, &str)> {
    Some((&cure.target.namespace, cure.proposal.needs_login_for()?))
}

fn comment(paragraph: &str) -> Vec<String> {
    let options = textwrap::Options::new(COMMENT_WIDTH)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let paragraph = text::printable(paragraph, usize::MAX);
    textwrap::wrap(&paragraph, options).iter().map(|line| format!("# {line}")).collect()
}

fn left(message: &str) -> String {
    format!("left {}", quoted([text::printable(message, 2000)]))
}

fn workload(
    cures: &[&Cure],
    writes_login: bool,
    kubectl: &Kubectl,
    helpers: &mut Vec<&'static str>,
) -> Vec<String> {
    let target = &cures[0].target;
    let name = &target.workload;
    let mut lines = Vec::new();
    let mut applied = Vec::new();
    for &cure in cures {
        lines.extend(comment(&format!("{name}: {}.", what(&cure.proposal))));
        lines.extend(notes(cure, &steps(&[cure])).iter().flat_map(|note| comment(note)));
        if login_needed(cure).is_some() && !writes_login {
            let own = kubectl.script_command(&["-n", &target.namespace, name]);
            lines.push(left(&format!("{name} needs a login of its own. Its script: {own}")));
            continue;
        }
        if obstacle(cure).is_some() {
            lines.push(left(&format!("{name} needs a change that no script can make.")));
        }
        applied.push(cure);
    }
    let steps = steps(&applied);
    if steps.is_empty() {
        return lines;
    }
    let commands: Vec<_> = steps.iter().map(|step| command(step, target, helpers)).collect();
    lines.push(format!("namespace={}", quoted([&target.namespace])));
    lines.push(format!("if ! {{ {}; }}", commands.join(" &&\n  ")));
    lines.push(format!("then {}; fi", left(&format!("{name} was not fixed."))));
    lines
}

/// Adds the functions that it calls to `helpers`.
fn command(step: &Step<'_>, target: &Target, helpers: &mut Vec<&'static str>) -> String {
    let identified = |object: &Instance| format!("{}={}", object.name, object.uid);
    let (needed, command): (&[&'static str], _) = match step {
        Step::WriteLogin { secret, registry, replaces } => (
            &[PUT_SECRET, WRITE_LOGIN],
            quoted(["write_login", *secret, *registry, replaces.unwrap_or("new")]),
        ),
        Step::CopySecret { from, key, to } => (
            &[PUT_SECRET, COPY_SECRET],
            quoted(["copy_secret", *from, key.replace('.', r"\.").as_str(), *to]),
        ),
        Step::Edit(edit) => match edit_command(target, edit) {
            (command, Some(patch)) => (&[], format!("k {command} {}", quoted([patch]))),
            (command, None) => (&[], format!("k {command}")),
        },
        Step::AwaitController => {
            (&[AWAIT_CONTROLLER], quoted(["await_controller", target.workload.as_str()]))
        }
        Step::Recreate { uid, edit } => {
            let object = format!("{}={uid}", target.name());
            let patch = edit.patch_for_copy(target.kind()).to_string();
            let words = ["recreate", target.kind(), object.as_str(), patch.as_str()];
            (&[STILL_STUCK, RECREATE], quoted(words))
        }
        Step::Delete { kind, objects } => {
            let objects: Vec<_> =
                objects.iter().map(|&object| quoted([identified(object)])).collect();
            (&[STILL_STUCK, DELETE], format!("delete {kind} {}", objects.join(" \\\n    ")))
        }
    };
    for helper in needed {
        if !helpers.contains(helper) {
            helpers.push(*helper);
        }
    }
    command
}

/// A node's own script goes into the comment, behind a mark by which it can be cut out.
fn without_cure(problem: &Unfixed<'_>, number: usize, kubectl: &Kubectl) -> Vec<String> {
    let Unfixed { workloads, finding, node } = problem;
    let mut lines = comment(&format!("{workloads}: {}", finding.summary));
    let mut place = "No script can fix that";
    if let Some((name, script)) = node.zip(finding.script.as_ref()) {
        place = "Its fix is made on the node: see the comments in this script";
        lines.extend(comment(&format!("The fix is made on the node {name}. {}", node::LEAD)));
        let shell = node::shell(name, kubectl).map(|line| text::printable(&line, usize::MAX));
        lines.extend(shell.map(|line| format!("#   {line}")));
        lines.push(format!(
            "# Paste the output of this into it: sed -n 's/^#{number}|//p' THIS-FILE"
        ));
        lines.push("# Afterwards, delete the pod that kubectl debug has left.".into());
        let marked = |line| format!("#{number}|{}", text::printable(line, usize::MAX));
        lines.extend(script.lines().map(marked));
    }
    lines.push(left(&format!("{workloads}: {}. {place}.", finding.cause)));
    lines
}
