//! What a user hands the command: names, manifests, saved reports, kubeconfigs and command words.

use std::{os::unix::fs::symlink, process::Command};

use serde_json::json;

use crate::{
    APP, CI, REGISTRY, STALE, TAG, host_table,
    support::{Answer, Login, Node, Site, fails, items, passes, sealed, write},
};

const POD: &str = "
kind: Pod
metadata: {name: web, namespace: shop}
spec:
  serviceAccountName: web
  containers: [{name: app, image: registry.example.test/team/app:1.0}]
---
kind: ServiceAccount
metadata: {name: web, namespace: shop}
imagePullSecrets: [{name: own}]
";

fn secret_file(namespace: &str, kind: &str, login: Login) -> String {
    let config = json!({"auths": {REGISTRY: {"auth": login.encoded()}}});
    let secret = json!({
        "kind": "Secret",
        "metadata": {"name": "own", "namespace": namespace},
        "type": kind,
        "stringData": {".dockerconfigjson": config.to_string()},
    });
    write("/run/secret.json", secret.to_string())
}

#[test]
fn a_manifest_is_probed_with_its_own_pull_secret() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        registry.require(CI);
        node.keep_secret(CI);
        node.keep_secret(STALE);
        let pod = write("/run/pod.yaml", POD);
        node.probe(&["-f", &pod]).assert(3, &["shop/own"]);
        let docker = "kubernetes.io/dockerconfigjson";
        for (namespace, kind, login, code, fact) in [
            ("shop", docker, CI, 0, "shop/own"),
            ("shop", docker, STALE, 1, "auth.bad_credentials"),
            ("bank", docker, CI, 3, "shop/own"),
            ("shop", "Opaque", CI, 1, "Opaque"),
        ] {
            let secret = secret_file(namespace, kind, login);
            for format in ["text", "json"] {
                node.probe(&["-vv", "-o", format, "-f", &pod, "-f", &secret]).assert(code, &[fact]);
            }
        }
        let misspelt = write("/run/misspelt.yaml", format!("kind: SECRET\ntype: {docker}"));
        assert!(node.run(&["-f", &misspelt]).assert(2, &[]).stderr.contains("SECRET"));
    });
}

#[test]
fn a_mirrors_password_with_a_slash_is_not_printed() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.keep_secret(Login { user: "ci", password: "ci:64321" });
        node.keep_secret(Login { user: "ci", password: "Winter" });
        node.hosts_toml(REGISTRY, host_table("ci:64321/Winter@mirror.example.test", ""));
        // containerd would drop that login even if it were encoded.
        let expected = passes().warns("dns.nxdomain").warns("config.unknown_setting");
        node.check(APP, expected.mentions(&["not-percent-encoded"]));
    });
}

#[test]
fn an_underscore_in_a_registrys_name_is_invalid_only_with_a_port() {
    sealed(|node| {
        for (name, port) in [("my_registry.test:5000", 5000), ("my_registry.test", 80)] {
            node.registry(Site::http("my_registry.test").port(port)).push("app:1");
            node.hosts_toml(name, format!("server = \"http://{name}\"\n[host]\n"));
        }
        node.check(
            "my_registry.test:5000/app:1",
            fails("reference.invalid").mentions(&["underscore"]),
        );
        node.check("my_registry.test/app:1", passes());
    });
}

fn save(node: &mut Node, name: &str, images: &[&str]) -> String {
    let run = node.probe(&[&["-o", "json", "--depth", "manifest"], images].concat());
    write(&format!("/run/{name}.json"), run.stdout)
}

#[test]
fn compare_takes_addresses_in_any_order_and_keeps_every_image() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        let [own, second, third] =
            [REGISTRY, "second.test", "third.test"].map(|name| node.address(name).into());
        let mut answered = |name, addresses: &[_]| {
            node.dns.set(REGISTRY, Answer::Addresses(addresses.to_vec()));
            save(node, name, &[APP])
        };
        let first = answered("first", &[own, second]);
        let shuffled = answered("shuffled", &[second, own]);
        let changed = answered("changed", &[own, third]);
        let differences = |other: &str| {
            let report =
                node.run(&["compare", "-o", "json", &first, other]).assert(0, &[]).report();
            items(&report["differences"])
                .iter()
                .map(|found| found["values"].clone())
                .collect::<Vec<_>>()
        };
        assert!(differences(&shuffled).is_empty());
        assert_eq!(differences(&changed), [json!([[second], [third]])]);

        let missing = APP.replace("1.0", "2.0");
        let longer = save(node, "longer", &[APP, &missing]);
        for format in ["text", "json", "line"] {
            node.run(&["compare", "-o", format, &first, &longer])
                .assert(1, &[&missing, "manifest.not_found"]);
        }
    });
}

#[test]
fn compare_refuses_a_huge_array_within_bounded_memory() {
    sealed(|node| {
        let huge = write("/run/huge.json", format!("[{}0]", "0,".repeat(30 << 20)));
        let (run, peak) = node.measure(&["compare", &huge, &huge]);
        assert!(run.assert(2, &[]).stderr.contains("limit of 100000 items"), "{run}");
        assert!(peak < 256, "{peak} MiB");
    });
}

#[test]
fn an_endless_kubeconfig_is_refused() {
    sealed(|node| {
        let names_one = "
            current-context: a
            contexts: [{name: a, context: {cluster: a}}]
            clusters: [{name: a, cluster: {server: 'https://api.test', certificate-authority: /dev/zero}}]";
        for path in ["/dev/zero", &write("/run/kubeconfig", names_one)] {
            node.shell.clear();
            let by_flag = node.measure(&["why", "--kubeconfig", path]).0;
            node.shell.push(("KUBECONFIG", format!("/run/absent:{path}")));
            for run in [by_flag, node.measure(&["why"]).0] {
                assert!(
                    run.assert(2, &[])
                        .stderr
                        .contains("/dev/zero: it is larger than the limit of 16"),
                    "{run}"
                );
            }
        }
    });
}

#[test]
fn a_commands_name_is_the_command_in_the_plugin_too() {
    sealed(|node| {
        symlink("/run/bin/pullprobe", "/run/kubectl-pullprobe").unwrap();
        for program in ["/run/bin/pullprobe", "/run/kubectl-pullprobe"] {
            for (words, code, fact) in [
                (&["version"][..], 0, env!("CARGO_PKG_VERSION")),
                (&["help"], 0, "explain"),
                (
                    &[
                        "explain",
                        "Failed to pull image \"a.test/b\": dial tcp: lookup a.test: no such host",
                    ],
                    0,
                    "dns.nxdomain",
                ),
                (&["-o", "line", "status"], 3, "agent.sock"),
            ] {
                let mut command = Command::new(program);
                let pipe = std::process::Stdio::piped;
                let child = command.args(words).env_clear().stdout(pipe()).stderr(pipe()).spawn();
                node.finish(child.unwrap()).assert(code, &[fact]);
            }
        }
    });
}
