//! A script changes all or nothing, whatever stops it, and its undo loses nothing.

use std::fs;

use super::{
    PLAIN, PLAIN_HOST,
    operator::{self, CALLS, assert_stops, files, on_node, script_for, undo_of},
    read, serve_plain,
};
use crate::{
    APP, MIRROR, REGISTRY, app_under_private_ca, host_table,
    support::{Node, sh, write},
};

/// The programs by which a script changes anything.
const PROGRAMS: [&str; 7] = ["mkdir", "cp", "mv", "chmod", "cksum", "awk", "systemctl"];

/// It adds two directories and a file, edits the config and restarts.
fn long_script(node: &mut Node) -> String {
    serve_plain(node);
    node.containerd.config_path = None;
    script_for(node, PLAIN)
}

/// Its directory takes the place of `_default`.
fn script_beside_default(node: &mut Node) -> String {
    serve_plain(node);
    node.registry(MIRROR);
    node.hosts_toml("_default", host_table(MIRROR, ""));
    script_for(node, PLAIN)
}

/// Runs `script`, and does `mishap` after its call number `call` to one of [`PROGRAMS`]. Says
/// whether it made that many calls.
fn run_with(script: &str, call: usize, mishap: &str) -> bool {
    fs::create_dir_all("/run/mishap").unwrap();
    write("/run/calls", "0\n");
    write("/run/fix.sh", script);
    for name in PROGRAMS {
        let body = format!(
            "#!/bin/sh\nPATH=${{PATH#*:}}\n{name} \"$@\" || exit\nread -r calls </run/calls\n\
             echo $((calls + 1)) >/run/calls\n[ $((calls + 1)) != {call} ] || {mishap}\n"
        );
        let file = write(&format!("/run/mishap/{name}"), body);
        fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }
    // The pipe stays open until the script's subshell, which outlives its shell, has ended.
    sh(&[
        "sh",
        "-c",
        "PATH=/run/mishap:$PATH setsid env --default-signal sh /run/fix.sh 2>&1 | cat",
    ]);
    read("/run/calls").trim().parse::<usize>().unwrap() >= call
}

#[test]
fn a_signal_or_a_failure_at_any_step_leaves_all_or_nothing() {
    on_node(|node| {
        let script = long_script(node);
        let before = files();
        operator::apply(&script, &[]);
        let after = files();
        let signals = ["HUP", "INT", "TERM", "PIPE"].map(|signal| format!("kill -s {signal} 0"));
        for mishap in signals.iter().map(String::as_str).chain(["exit 1"]) {
            for call in 1.. {
                operator::run(&undo_of(&script), &[]);
                assert!(files() == before, "the undo before call {call}");
                if !run_with(&script, call, mishap) {
                    assert!(call > 8 && files() == after, "{call} calls");
                    break;
                }
                // A question to systemd may fail without harm.
                let is_done = mishap == "exit 1" && files() == after;
                assert!(
                    is_done || files() == before,
                    "{mishap} after call {call}: {:?}",
                    files().keys()
                );
            }
        }
    });
}

#[test]
fn a_killed_script_never_hides_default_and_can_be_undone() {
    on_node(|node| {
        let script = script_beside_default(node);
        let before = files();
        let own = format!("{}/{PLAIN_HOST}", node.containerd.layout.hosts);
        for call in (1..).take_while(|&call| run_with(&script, call, "kill -s KILL 0")) {
            let is_whole = read(&format!("{own}/hosts.toml")).contains(MIRROR);
            assert!(is_whole || !fs::exists(&own).unwrap(), "after call {call}");
            operator::run(&undo_of(&script), &[]);
            assert!(files() == before, "after call {call}: {:?}", files().keys());
        }
        assert!(read(&format!("{own}/hosts.toml")).contains("http://"));
    });
}

#[test]
fn a_full_disk_leaves_nothing_behind() {
    on_node(|node| {
        let backups = "/var/lib/pullprobe-backup";
        let hosts = node.containerd.layout.hosts.clone();
        for directory in [&*hosts, backups] {
            fs::create_dir_all(directory).unwrap();
            sh(&["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", directory]);
        }
        let script = script_beside_default(node);
        for directory in [&*hosts, backups] {
            let filler = format!("{directory}/.filler");
            fs::write(&filler, vec![1; 128 << 10]).unwrap_err();
            assert_stops(&script, &[], "That failed");
            fs::remove_file(filler).unwrap();
            assert_eq!(sh(&["ls", "-A", backups]), "");
        }
        operator::apply(&script, &[]);
    });
}

#[test]
fn an_undo_refuses_to_lose_a_later_edit() {
    on_node(|node| {
        let script = long_script(node);
        let before = files();
        operator::apply(&script, &[]);
        let own = format!("{}/{PLAIN_HOST}", node.containerd.layout.hosts);
        for file in [node.containerd.layout.config.clone(), format!("{own}/hosts.toml")] {
            let text = read(&file);
            write(&file, format!("{text}# A later edit.\n"));
            assert_stops(&undo_of(&script), &[], "was edited after the fix");
            assert_stops(&script, &[], "has changed");
            write(&file, text);
        }
        let added = write(&format!("{own}/theirs.pem"), "");
        assert_stops(&undo_of(&script), &[], "Files were added");
        fs::remove_file(added).unwrap();
        assert!(operator::run(&undo_of(&script), &[]).status.success() && files() == before);
    });
}

#[test]
fn a_second_undo_does_nothing_and_a_failed_second_run_undoes_nothing() {
    on_node(|node| {
        let script = long_script(node);
        operator::apply(&script, &[]);
        write(operator::BREAK_RESTART, "");
        assert_stops(&script, &[], "This run changed no file");
        fs::remove_file(operator::BREAK_RESTART).unwrap();

        assert!(operator::run(&undo_of(&script), &[]).status.success());
        write(&node.containerd.layout.config, "# A later edit.\n");
        let before = files();
        let calls = read(CALLS);
        assert!(operator::run(&undo_of(&script), &[]).status.success());
        assert!(files() == before && read(CALLS) == calls);
    });
}

#[test]
fn an_undo_removes_no_ca_that_a_later_hosts_toml_names() {
    on_node(|node| {
        let ca = write("/run/ca.pem", app_under_private_ca(node).pem());
        node.hosts_file(REGISTRY, "notes", "");
        let script = script_for(node, APP);
        operator::apply(&script, &[("CA_FILE", &ca)]);
        let copy = sh(&["find", &node.containerd.layout.hosts, "-name", "*.crt"]);
        node.hosts_toml(REGISTRY, format!("ca = '{}'\n[host]\n", copy.trim()));
        assert_stops(&undo_of(&script), &[], "now names");
    });
}
