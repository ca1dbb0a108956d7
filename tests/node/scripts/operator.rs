//! Runs a script as an operator would, and stands in for systemd.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use rustix::process::Signal;
use serde_json::Value;

use super::read;
use crate::support::{Node, Runtime, items, sh, write};

pub const LOCAL_ROOTS: &str = "/usr/local/share/ca-certificates";
pub const DROP_INS: &str = "/etc/systemd/system/containerd.service.d";
pub const CALLS: &str = "/run/systemctl.log";
/// While this file exists, a restart fails.
pub const BREAK_RESTART: &str = "/run/break-restart";
const SCRIPT: &str = "/run/fix.sh";
const ENV_FILES: [&str; 4] = [
    "/etc/systemd/system/*.service.d/*.conf",
    "/etc/systemd/system/*.service.env",
    "/etc/default/rke2-*",
    "/var/snap/microk8s/current/args/containerd-env",
];

pub type Inputs<'a> = &'a [(&'a str, &'a str)];

pub fn program(name: &str, body: &str) {
    sh(&["chmod", "755", &write(&format!("/run/bin/{name}"), format!("#!/bin/sh\n{body}\n"))]);
}

/// As `sealed`, on a node with Debian's trust store and a service manager that only takes notes.
#[track_caller]
pub fn on_node(body: impl FnOnce(&mut Node)) {
    crate::support::sealed(|node| {
        for directory in [LOCAL_ROOTS, "/etc/ca-certificates", "/etc/systemd/system"] {
            fs::create_dir_all(directory).unwrap();
            sh(&["mount", "-t", "tmpfs", "tmpfs", directory]);
        }
        write("/etc/ca-certificates.conf", "");
        write(&format!("{LOCAL_ROOTS}/public.crt"), node.public_ca.pem());
        write(crate::support::BUNDLE, node.public_ca.pem());
        let notes =
            format!("echo \"$*\" >>{CALLS}\n[ \"$1\" != restart ] || [ ! -e {BREAK_RESTART} ]");
        program("systemctl", &notes);
        program("snap", &notes);
        body(node);
    });
}

/// What `-o script` prints for a failing image. It must pass ShellCheck.
#[track_caller]
pub fn script_for(node: &mut Node, image: &str) -> String {
    node.start();
    let run = node.run(&["-o", "script", image]);
    run.assert(1, &["# It changes:"]);
    let lint = Command::new("shellcheck").arg(write(SCRIPT, &run.stdout)).output();
    let lint = lint.expect("`make deps` installs shellcheck");
    assert!(lint.status.success(), "{}{run}", String::from_utf8_lossy(&lint.stdout));
    run.stdout
}

/// Feeds a shell as a paste or a pipe does.
pub fn run(script: &str, inputs: Inputs<'_>) -> Output {
    let mut shell = Command::new("sh");
    shell.stdin(fs::File::open(write(SCRIPT, script)).unwrap()).current_dir("/run");
    shell.env("TMPDIR", "/run").envs(inputs.iter().copied()).output().unwrap()
}

/// Every file and directory where a fix may write, with its contents.
pub fn files() -> BTreeMap<PathBuf, Vec<u8>> {
    let places = [
        "/etc/containerd",
        "/etc/containers",
        "/etc/crio",
        "/etc/default",
        "/etc/docker",
        "/etc/pki",
        "/etc/rancher",
        "/etc/systemd/system",
        "/var/snap/microk8s/current",
        LOCAL_ROOTS,
    ];
    let paths = places.iter().flat_map(|it| glob::glob(&format!("{it}/**/*")).unwrap().flatten());
    paths.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect()
}

/// Runs the script twice. The second run must change nothing, and neither may lose a line.
#[track_caller]
pub fn apply(script: &str, inputs: Inputs<'_>) {
    let before = files();
    let [first, second] = [(); 2].map(|()| {
        let output = run(script, inputs);
        assert!(output.status.success(), "{}\n{script}", String::from_utf8_lossy(&output.stderr));
        files()
    });
    assert!(first == second, "the second run changed something:\n{script}");
    for (file, old) in before.iter().filter(|(file, _)| !file.ends_with("ca-bundle.crt")) {
        let [old, new] = [old, &first[file]].map(|bytes| String::from_utf8_lossy(bytes));
        let is_kept = match [&old, &new].map(|text| serde_json::from_str(text)) {
            [Ok(old), Ok(new)] => is_within(&old, &new),
            _ => old.lines().all(|line| new.contains(line)),
        };
        assert!(is_kept, "{} lost a line:\n{new}", file.display());
    }
}

/// JSON may be laid out anew, but must keep every value.
fn is_within(old: &Value, new: &Value) -> bool {
    match old {
        Value::Object(fields) => fields.iter().all(|(key, value)| is_within(value, &new[key])),
        Value::Array(values) => values.iter().all(|value| items(new).contains(value)),
        _ => old == new,
    }
}

/// The script must fail, say `why`, and change nothing.
#[track_caller]
pub fn assert_stops(script: &str, inputs: Inputs<'_>, why: &str) {
    let before = files();
    let output = run(script, inputs);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && said.contains(why), "{said}\n{script}");
    assert!(files() == before, "it changed something:\n{script}");
}

/// The commands that the script's comment gives as its undo.
pub fn undo_of(script: &str) -> String {
    let lines = script.lines().skip_while(|line| *line != "# To undo it:").skip(1);
    lines.map_while(|line| line.strip_prefix("#   ")).collect::<Vec<_>>().join("\n")
}

/// Restarts or reloads the runtime on its files as they are, if a script asked for that.
pub fn settle(node: &mut Node) {
    let calls = read(CALLS);
    let _ = fs::remove_file(CALLS);
    if node.runtime != Runtime::Containerd {
        return settle_daemon(node, &calls);
    }
    if !calls.contains("restart") {
        return;
    }
    let files = ENV_FILES.iter().flat_map(|pattern| glob::glob(pattern).unwrap().flatten());
    for file in files.filter(|it| calls.contains("daemon-reload") || !it.starts_with(DROP_INS)) {
        node.containerd.env.extend(variables_in(&file));
    }
    node.containerd.keeps_config = true;
    node.containerd.restart();
}

/// Only calls that name the daemon's own unit count, and only that unit's drop-ins.
fn settle_daemon(node: &mut Node, calls: &str) {
    let unit = node.runtime.unit();
    let was_told = |verb: &str| calls.lines().any(|call| call == format!("{verb} {unit}"));
    if was_told("restart") {
        let drop_ins = glob::glob(&format!("/etc/systemd/system/{unit}.service.d/*.conf")).unwrap();
        for file in drop_ins.flatten().filter(|_| calls.contains("daemon-reload")) {
            node.daemon.env.extend(variables_in(&file));
        }
        node.stop(Signal::TERM);
        node.start();
    } else if was_told("reload") {
        node.reload();
    }
}

fn variables_in(file: &Path) -> Vec<(&'static str, String)> {
    let assignment = regex::Regex::new(r#"(?m)(?:^|")(?:CONTAINERD_)?(\w+)='?([^"'\n]+)"#).unwrap();
    let text = fs::read_to_string(file).unwrap().replace("%%", "%");
    let pairs = assignment.captures_iter(&text).map(|it| it.extract().1);
    pairs.map(|[name, value]| (&*name.to_owned().leak(), value.to_owned())).collect()
}

#[track_caller]
pub fn assert_pulls(node: &mut Node, images: &[&str], script: &str) {
    for image in images {
        if let Err(error) = node.pull(image) {
            panic!("{image}: {error}\n{script}");
        }
    }
}

/// `image` must fail and then pull, and `other` pull both before and after. Returns the script.
#[track_caller]
pub fn repair(node: &mut Node, image: &str, other: &str, inputs: Inputs<'_>) -> String {
    assert_pulls(node, &[other], "before the script");
    assert!(node.pull(image).is_err(), "the scenario is wrong: {image} pulls");
    let script = script_for(node, image);
    apply(&script, inputs);
    settle(node);
    assert_pulls(node, &[image, other], &script);
    script
}

/// The failure's fix, which must come without a script.
#[track_caller]
pub fn fix_by_hand(node: &mut Node, image: &str) -> String {
    node.start();
    let run = node.run(&["-o", "json", image]);
    let result = run.assert(1, &[]).result();
    assert!(result["failure"]["script"].is_null(), "{run}");
    format!("{} {}", result["failure"]["fix"], result["warnings"])
}
