//! A script reaches no other registry or unit, and loads or overrides nobody's edit.

use std::{fs, os::unix::fs::symlink, path::Path};

use super::{
    OTHER_HOST, PLAIN, PLAIN_HOST,
    operator::{DROP_INS, assert_stops, fix_by_hand, on_node, script_for},
    read, serve_plain,
};
use crate::{
    APP, MIRROR, REGISTRY, TAG, app_under_private_ca, host_table,
    support::{Node, sh, wait_until, write},
};

/// Ways to give [`OTHER_HOST`] the settings of [`PLAIN_HOST`], as commands in `config_path`.
fn ways_to_share() -> [String; 5] {
    let own = PLAIN_HOST;
    let other = OTHER_HOST;
    [
        format!("ln -s {own} {other}"),
        format!("mv {own} {other} && ln -s {other} {own}"),
        format!("mkdir {other} && ln -s ../{own}/hosts.toml {other}/"),
        format!("mkdir {other} && ln {own}/hosts.toml {other}/"),
        format!("mv {own} /run/both && ln -s /run/both {own} && ln -s /run/both {other}"),
    ]
}

fn in_hosts_root(node: &Node, command: &str) {
    sh(&["sh", "-ec", &format!("cd {} && {command}", node.containerd.layout.hosts)]);
}

#[test]
fn settings_that_two_registries_share_are_not_edited_whenever_they_were_linked() {
    on_node(|node| {
        serve_plain(node);
        node.registry(MIRROR);
        for share in ways_to_share() {
            node.hosts_toml(PLAIN_HOST, host_table(MIRROR, ""));
            let script = script_for(node, PLAIN);
            in_hosts_root(node, &share);
            assert_stops(&script, &[], "Nothing was changed");
            let fix = fix_by_hand(node, PLAIN);
            assert!(fix.contains(OTHER_HOST) && fix.contains("replace the link"), "{share}: {fix}");
            in_hosts_root(node, "rm -rf ./* /run/both");
        }
    });
}

#[test]
fn a_new_directory_wakes_no_dangling_link_and_hides_no_new_default() {
    on_node(|node| {
        serve_plain(node);
        fs::create_dir_all(&node.containerd.layout.hosts).unwrap();
        let script = script_for(node, PLAIN);
        in_hosts_root(node, &format!("ln -s {PLAIN_HOST} {OTHER_HOST}"));
        assert_stops(&script, &[], "is shared with");
        in_hosts_root(node, &format!("rm {OTHER_HOST}"));
        node.hosts_toml("_default", host_table(MIRROR, ""));
        assert_stops(&script, &[], "_default has changed");
    });
}

#[test]
fn default_is_neither_edited_for_one_registry_nor_hidden_by_a_link() {
    on_node(|node| {
        serve_plain(node);
        node.hosts_toml("_default", host_table(PLAIN_HOST, ""));
        assert!(fix_by_hand(node, APP).contains("is for all of them"));

        node.hosts_toml("_default", host_table(OTHER_HOST, ""));
        node.registry(MIRROR).push(TAG);
        write(&format!("/etc/docker/certs.d/{REGISTRY}/hosts.toml"), host_table(MIRROR, ""));
        assert!(fix_by_hand(node, APP).contains("the link takes its place"));
    });
}

#[test]
fn config_path_wakes_no_other_registrys_mirror() {
    on_node(|node| {
        node.containerd.config_path = Some("");
        serve_plain(node);
        let script = script_for(node, PLAIN);
        node.hosts_toml(OTHER_HOST, host_table(MIRROR, ""));
        assert_stops(&script, &[], "has changed since the probe");
        assert!(fix_by_hand(node, PLAIN).contains(OTHER_HOST));
    });
}

/// [`APP`] needs an exemption, and so a drop-in.
fn denied_by_proxy(node: &mut Node) {
    node.registry(REGISTRY).push(TAG);
    let proxy = node.proxy();
    proxy.deny(REGISTRY);
    node.containerd.env.push(("HTTPS_PROXY", proxy.url()));
    let unit = format!("[Service]\nEnvironment=\"HTTPS_PROXY={}\"\n", proxy.url());
    write(&format!("{DROP_INS}/http-proxy.conf"), unit);
}

#[test]
fn a_drop_in_overrides_no_edit_that_waits_for_a_restart() {
    on_node(|node| {
        denied_by_proxy(node);
        let script = script_for(node, APP);
        for directory in [DROP_INS, "/run/systemd/system/containerd.service.d"] {
            let edit = "[Service]\nEnvironment=\"NO_PROXY=a.test, b.test\"\n";
            let file = write(&format!("{directory}/theirs.conf"), edit);
            assert_stops(&script, &[], "theirs.conf has changed since the probe");
            assert!(fix_by_hand(node, APP).contains(&format!("{file} has an edit to NO_PROXY")));
            fs::remove_file(file).unwrap();
        }
        write(&format!("{DROP_INS}/http-proxy.conf"), "[Service]\n");
        assert_stops(&script, &[], "http-proxy.conf has changed since the probe");
        assert!(fix_by_hand(node, APP).contains("an edit to HTTPS_PROXY"));
    });
}

#[test]
fn a_drop_in_goes_into_no_directory_that_another_unit_shares() {
    on_node(|node| {
        denied_by_proxy(node);
        let script = script_for(node, APP);
        symlink(DROP_INS, Path::new(DROP_INS).with_file_name("docker.service.d")).unwrap();
        assert_stops(&script, &[], "is shared with");
        assert!(fix_by_hand(node, APP).contains("docker.service.d"));
    });
}

#[test]
fn a_restart_loads_no_edit_to_the_config() {
    on_node(|node| {
        node.containerd.config_path = None;
        let ca = write("/run/ca.pem", app_under_private_ca(node).pem());
        let script = script_for(node, APP);
        let config = node.containerd.layout.config.clone();
        wait_until("the edit is newer than containerd", || {
            write(&config, read(&config) + "# Half done.\n");
            node.run(&["-o", "json", APP]).stdout.contains("is not loaded yet")
        });
        assert_stops(&script, &[("CA_FILE", &ca)], "has changed since the probe");
        fix_by_hand(node, APP);
    });
}
