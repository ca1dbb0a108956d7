//! What holds of every script: it stops before it changes, it can be undone, and names stay text.

use std::{fs, path::Path};

use super::{
    OTHER, PLAIN, PLAIN_HOST,
    operator::{
        self, BREAK_RESTART, LOCAL_ROOTS, assert_stops, files, on_node, program, repair, script_for,
    },
    read, serve_other, serve_plain,
};
use crate::{
    APP, CI, REGISTRY, TAG, app_under_private_ca,
    support::{Cert, Node, Site, sh, write},
};

const NASTY: &str = "a'b\"c $(touch pwned) `touch pwned`;touch pwned;\\";

/// A script for [`PLAIN`] that adds a directory and a file, edits the config and restarts.
fn script_of_four_steps(node: &mut Node) -> String {
    serve_plain(node);
    node.keep_secret(CI);
    node.containerd.config_path = None;
    node.containerd.extra_config =
        format!("[{{images}}.registry.configs.m.auth]\npassword = '{}'\n", CI.password);
    fs::create_dir_all(&node.containerd.layout.hosts).unwrap();
    script_for(node, PLAIN)
}

/// The commands in the text of [`APP`]'s fix.
fn typed_lines(node: &mut Node) -> String {
    let result = node.probe(&["-o", "json", APP]).result();
    let lines = result["failure"]["fix"].as_str().unwrap().lines();
    lines.filter(|line| line.starts_with("  ")).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_missing_or_unfit_ca_file_stops_it() {
    on_node(|node| {
        let ca = app_under_private_ca(node);
        let script = script_for(node, APP);
        assert!(!script.contains(ca.pem().lines().nth(1).unwrap()));
        assert_stops(&script, &[], "Set CA_FILE");
        let garbled = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        for (text, why) in
            [("<html>", "PEM"), (garbled, "PEM"), (&(ca.pem() + &ca.key_pem()), "key")]
        {
            assert_stops(&script, &[("CA_FILE", &write("/run/ca.pem", text))], why);
        }
        operator::apply(&script, &[("CA_FILE", &write("/run/ca.pem", ca.pem()))]);
        let another = write("/run/ca.pem", Cert::root("Another").pem());
        assert_stops(&script, &[("CA_FILE", &another)], "other contents");
    });
}

#[test]
fn a_node_that_has_changed_or_cannot_restart_stops_it() {
    on_node(|node| {
        let script = script_of_four_steps(node);
        let theirs = node.hosts_toml(PLAIN_HOST, "# Someone was quicker.");
        assert_stops(&script, &[], "other contents");
        fs::remove_dir_all(Path::new(&theirs).parent().unwrap()).unwrap();

        write(BREAK_RESTART, "");
        assert_stops(&script, &[], "undone");
        program("systemctl", "echo KillMode=control-group");
        assert_stops(&script, &[], "KillMode");
        program("systemctl", "exit 1");
        assert_stops(&script, &[], "systemd does not know");

        let config = &node.containerd.layout.config;
        write(config, format!("# A new first line.\n{}", read(config)));
        assert_stops(&script, &[], "has changed since the probe");
        sh(&["mount", "--bind", "-o", "ro", "/etc/containerd", "/etc/containerd"]);
        assert_stops(&script, &[], "can be written");
    });
}

#[test]
fn the_comment_undoes_it_and_half_of_it_does_nothing() {
    on_node(|node| {
        let script = script_of_four_steps(node);
        let before = files();
        assert_stops(script.trim_end().trim_end_matches(')'), &[], "");
        operator::apply(&script, &[]);
        let undo = operator::undo_of(&script);
        assert!(files() != before);
        sh(&["sh", "-ec", &undo]);
        assert!(files() == before, "{undo:?}");
    });
}

#[test]
fn no_script_restarts_into_a_config_that_does_not_load() {
    on_node(|node| {
        node.containerd.config_path = None;
        app_under_private_ca(node);
        node.containerd.start();
        write(&node.containerd.layout.config, "version = ");
        let run = node.run(&["-o", "json", APP]);
        assert!(run.stdout.contains("before any restart") && !run.stdout.contains("#!/"), "{run}");
    });
}

#[test]
fn the_texts_own_commands_cure_the_pull_and_keep_an_earlier_ca() {
    on_node(|node| {
        serve_other(node);
        node.containerd.config_path = None;
        write(&format!("{LOCAL_ROOTS}/corp-ca.crt"), Cert::root("First Root").pem());
        write("/run/ca.crt", app_under_private_ca(node).pem());
        let typed = typed_lines(node);
        operator::apply(&typed, &[]);
        operator::settle(node);
        operator::assert_pulls(node, &[APP, OTHER], &typed);
    });
}

#[test]
fn the_texts_own_commands_install_only_a_client_certificate_that_has_its_key() {
    on_node(|node| {
        let ca = Cert::root("Clients CA");
        node.registry(Site::https(REGISTRY).clients_of(&ca)).push(TAG);
        let (client, typed) = (ca.issue("node1"), typed_lines(node));
        write("/run/client.crt", client.pem());
        write("/run/client.key", ca.key_pem());
        operator::run(&typed, &[]);
        assert_eq!(sh(&["find", &node.containerd.layout.hosts, "-type", "f"]), "");
        write("/run/client.key", client.key_pem());
        assert!(operator::run(&typed, &[]).status.success());
        operator::assert_pulls(node, &[APP], &typed);
    });
}

#[test]
fn a_paste_that_stops_leaves_the_users_shell_open() {
    on_node(|node| {
        let proxy = node.proxy();
        node.containerd.env.push(("HTTPS_PROXY", proxy.url()));
        proxy.require(CI);
        let pasted = write("/run/pasted", script_for(node, APP) + "echo still-$((1 + 1))\n");
        let said = sh(&["sh", "-c", &format!("HOME=/run setsid bash --norc -i <{pasted} 2>&1")]);
        assert!(said.contains("pullprobe: Set PROXY_URL") && said.contains("still-2"), "{said}");
        assert!(!said.contains("bash: !") && !said.contains("syntax error"), "{said}");
    });
}

#[test]
fn names_from_a_certificate_a_file_or_a_workload_stay_text() {
    on_node(|node| {
        serve_other(node);
        let ca = Cert::named(&format!("{NASTY}\ntouch pwned\n")).ca().self_signed();
        node.registry(Site::https(REGISTRY).cert(ca.issue(REGISTRY))).push(TAG);
        // A path with a line break is never written into a script.
        node.shell = vec![("SSL_CERT_FILE", write("/run/x\ntouch pwned\n", ca.pem()))];
        let run = node.probe(&["-o", "script", APP]);
        assert!(!run.assert(1, &["no script can fix"]).stdout.contains("pwned"), "{run}");
        node.shell.clear();
        assert!(script_for(node, APP).contains("CA_FILE"));

        let images = [APP.to_owned(), format!("{NASTY}\ntouch pwned")];
        let containers = images.map(|image| serde_json::json!({"name": NASTY, "image": image}));
        let name = format!("{NASTY}\ntouch pwned");
        let pod = serde_json::json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
            "spec": {"containers": containers},
        });
        let pod = node.run(&["-o", "script", "-f", &write("/run/pod.json", pod.to_string())]);
        assert_stops(&pod.assert(1, &["reference.invalid"]).stdout, &[], "Set CA_FILE");

        node.shell = vec![("SSL_CERT_FILE", write(&format!("/run/{NASTY}"), ca.pem()))];
        assert!(repair(node, APP, OTHER, &[]).contains("pwned"));
        assert!(!Path::new("/run/pwned").exists());
    });
}

#[test]
fn output_without_a_script_is_still_sound_shell() {
    on_node(|node| {
        serve_other(node);
        let passes = node.probe(&["-o", "script", OTHER]);
        assert!(operator::run(&passes.assert(0, &["nothing to fix"]).stdout, &[]).status.success());
        let absent = node.probe(&["-o", "script", &format!("{OTHER}.1")]);
        assert_stops(&absent.assert(1, &["manifest.not_found"]).stdout, &[], "no script");
        for command in [&["settings"][..], &["status"], &["explain", "x"], &["cluster", APP]] {
            let run = node.run(&[command, &["-o", "script"]].concat());
            assert!(run.assert(2, &[]).stdout.is_empty() && run.stderr.contains("no -o script"));
        }
    });
}
