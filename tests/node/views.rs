//! Whose settings are used, from where they are read, and `--runtime-pull` and `settings`.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::json;

use crate::{
    APP, CI, MIRROR, REGISTRY, TAG, app_under_private_ca, host_table,
    support::{
        BUNDLE, ImageSpec, Layout, Node, Proxy, Response, fails, items, passes, sealed, write,
    },
};

/// Serves [`APP`] under a CA that is reached through an absolute symbolic link.
fn app_with_linked_ca(node: &Node) {
    let ca = write("/etc/corp/ca.pem", app_under_private_ca(node).pem());
    node.hosts_toml(REGISTRY, host_table(REGISTRY, "ca = \"link.pem\""));
    symlink(ca, format!("{}/{REGISTRY}/link.pem", node.containerd.layout.hosts)).unwrap();
}

/// Runs the probe as in a container: new `namespaces`, `mounts`, and then its own /etc and /var.
pub fn in_a_container(node: &mut Node, namespaces: &[&str], mounts: &str) {
    let script = format!(
        "set -e; {mounts}; mount -t tmpfs none /var; mount -t tmpfs none /etc; exec \"$@\""
    );
    let words = [&["unshare", "--mount"], namespaces, &["sh", "-c", &script, "sh"]].concat();
    node.launcher = words.into_iter().map(String::from).collect();
}

pub const NODE_AT_MNT: &str = "mount --rbind / /mnt; mount -t tmpfs none /run/containerd";

#[test]
fn from_a_container_that_shares_only_the_socket_and_the_pids() {
    sealed(|node| {
        app_with_linked_ca(node);
        in_a_container(node, &[], "true");
        node.check(APP, passes());
    });
}

#[test]
fn through_host_root_where_links_resolve_inside_that_root() {
    sealed(|node| {
        app_with_linked_ca(node);
        in_a_container(node, &[], NODE_AT_MNT);
        node.check(APP, passes().given(&["--host-root", "/mnt"]));
    });
}

#[test]
fn through_host_root_from_another_pid_namespace() {
    sealed(|node| {
        app_with_linked_ca(node);
        let proxy = node.proxy();
        node.containerd.env.push(("HTTPS_PROXY", proxy.url()));
        in_a_container(
            node,
            &["--pid", "--fork"],
            &format!("{NODE_AT_MNT}; mount -t proc proc /proc"),
        );
        node.check(APP, passes().given(&["--host-root", "/mnt"]));
        proxy.deny(REGISTRY);
        node.check(APP, fails("connect.proxy_denied").given(&["--host-root", "/mnt"]));
    });
}

#[test]
fn a_socket_given_by_hand_that_is_not_kubelets_says_so() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        let socket = node.containerd.layout.socket.clone();
        node.kubelet(0, &["--container-runtime-endpoint=unix:///var/run/crio/crio.sock"]);
        let expect = passes().warns("runtime.absent").mentions(&["CRI-O", "--socket"]);
        assert_eq!(node.check(APP, expect.given(&["--socket", &socket])).stage("unpack"), "pass");
        node.probe(&["settings", "--socket", &socket]).assert(0, &["CRI-O"]);
    });
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.kubelet(0, &["--container-runtime-endpoint=/var/run/containerd/containerd.sock"]);
        node.check(APP, passes().given(&["--socket", "/run/containerd/containerd.sock"]));
    });
}

#[test]
fn another_network_namespace_is_not_the_nodes_fault() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.launcher = vec!["unshare".into(), "--net".into()];
        let run = node.probe(&["-o", "json", APP]);
        node.pull(APP).unwrap();
        let disclaimed = run.code == Some(3) && run.stdout.contains("config.other_network");
        assert!(run.code == Some(0) || disclaimed, "{run}");
    });
}

#[test]
fn the_callers_view_has_the_shells_trust_and_only_the_hosts_dir_given() {
    sealed(|node| {
        app_with_linked_ca(node);
        node.check(APP, passes());
        let run = node.probe(&["--view", "caller", "-o", "json", APP]);
        assert_eq!(run.assert(1, &["tls.unknown_authority"]).report()["node"]["view"], "caller");
        node.probe(&["--view", "caller", "--hosts-dir", "/etc/containerd/certs.d", APP])
            .assert(0, &[]);
        node.shell.push(("SSL_CERT_FILE", "/etc/corp/ca.pem".into()));
        node.probe(&["--view", "caller", APP]).assert(0, &[]);
    });
}

#[test]
fn on_a_bastion_the_callers_view_needs_no_containerd() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        let proxy = node.proxy();
        node.shell.push(("HTTPS_PROXY", proxy.url()));
        let run = node.run(&["--view", "caller", "-o", "json", APP]);
        run.assert(0, &[]);
        let stages = ["runtime", "layers", "unpack", "unmount"].map(|stage| run.stage(stage));
        assert_eq!(stages, ["skip", "pass", "skip", "skip"]);
        assert!(proxy.asked().contains(&REGISTRY.to_owned()));
    });
}

#[test]
fn the_callers_view_has_dockers_helpers_and_identity_tokens() {
    sealed(|node| {
        node.keep_secret(CI);
        let hosts =
            ["store.test", "own.test", "token.test", "file.test", "none.test", "broken.test"];
        for host in hosts {
            let registry = node.registry(host);
            registry.require(CI);
            registry.use_tokens(&registry);
            registry.push(TAG);
        }
        let reply = |user| json!({"Username": user, "Secret": CI.password});
        let only_for = |host, reply| {
            format!(
                "[ \"$1 $(cat)\" = 'get {host}' ] && echo '{reply}' && exit\n\
                 echo 'credentials not found in native keychain'; exit 1"
            )
        };
        for (name, script) in [
            ("store", only_for("store.test", reply(CI.user))),
            ("own", only_for("own.test", reply("<token>"))),
            ("broken", format!("echo {}; exit 7", CI.password)),
        ] {
            let path = format!("/run/helpers/docker-credential-{name}");
            let helper = write(&path, format!("#!/bin/sh\n{script}\n"));
            fs::set_permissions(helper, fs::Permissions::from_mode(0o755)).unwrap();
        }
        let config = json!({
            "credsStore": "store",
            "credHelpers": {"own.test": "own", "broken.test": "broken", "file.test": ""},
            "auths": {
                "store.test": {},
                "https://token.test": {"auth": "MDAwMDo=", "identitytoken": CI.password},
                "file.test": {"auth": CI.encoded()},
            },
        });
        write("/run/docker/config.json", config.to_string());
        node.shell.push(("DOCKER_CONFIG", "/run/docker".into()));
        node.shell.push(("PATH", "/run/helpers:/usr/bin:/bin".into()));
        let list = write("/run/images", hosts.map(|host| format!("{host}/{TAG}\n")).concat());

        let run = node.run(&["--view", "caller", "-o", "json", "-f", &list]);
        let report = run.assert(1, &["docker-credential-broken", "exit status: 7"]).report();
        let verdicts = items(&report["results"]).iter().map(|result| &result["verdict"]);
        assert!(verdicts.eq(["pass", "pass", "pass", "pass", "fail", "fail"]), "{run}");
        assert!(!run.stdout.contains("kubelet ignores"), "{run}");
    });
}

#[test]
fn each_image_is_probed_for_each_platform() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        for (tag, architectures) in
            [("app:both", vec!["amd64", "s390x"]), ("app:one", vec!["amd64"])]
        {
            registry.push_image(tag, &ImageSpec { architectures, ..ImageSpec::default() }.build());
        }
        let list = write("/run/images", format!("{REGISTRY}/app:both\n{REGISTRY}/app:one\n"));
        let args =
            ["--view=caller", "--platform=linux/amd64", "--platform=linux/s390x", "-f", &list];
        let run = node.run(&args);
        run.assert(1, &["app:both for linux/s390x passes", "app:one for linux/s390x fails"]);
        let run = node.run(&[&args[..], &["-o=json"]].concat());
        let report = run.report();
        let outcomes = items(&report["results"])
            .iter()
            .map(|result| json!([result["platform"], result["verdict"]]));
        let passes = |platform| json!([platform, "pass"]);
        let expected = [
            passes("linux/amd64"),
            passes("linux/amd64"),
            passes("linux/s390x"),
            json!(["linux/s390x", "fail"]),
        ];
        assert!(outcomes.eq(expected), "{run}");
        node.run(&["settings", "--platform=linux/amd64,linux/s390x"]).assert(2, &[]);
    });
}

#[test]
fn runtime_pull_keeps_the_image_and_uses_kubelets_login() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        registry.require(CI);
        node.check(APP, fails("auth.no_credentials").given(&["--runtime-pull"]));
        node.docker_login(REGISTRY, CI);
        node.run(&["-v", "--runtime-pull", APP]).assert(0, &[]);
        assert_eq!(node.containerd.start().tags(), [APP]);
    });
}

#[test]
fn runtime_pull_reports_a_fault_that_only_containerd_meets() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        // The walk at this depth stops before the layers.
        registry.answer(&registry.push(TAG).layers[0], crate::support::Response::status(403));
        node.containerd.start();
        node.run(&["--depth", "manifest", "--runtime-pull", APP]).assert(1, &["403"]);
    });
}

#[test]
fn runtime_pull_quotes_an_error_that_has_no_cause_of_its_own() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.answer(&registry.push(TAG).layers[0], Response::status(418));
        node.containerd.start();
        let run = node.run(&["-o", "json", "--depth", "manifest", "--runtime-pull", APP]);
        let failure = &run.assert(1, &[]).result()["failure"];
        assert_eq!(failure["cause"], "runtime.pull_failed", "{run}");
        assert!(failure.to_string().contains("teapot"), "{run}");
    });
}

#[test]
fn settings_shows_each_setting_with_its_source_and_no_secret() {
    sealed(|node| {
        node.containerd.layout = Layout::k0s();
        let proxy = node.proxy();
        proxy.require(CI);
        node.containerd
            .env
            .extend([("HTTPS_PROXY", proxy.url()), ("NO_PROXY", ".corp.test".into())]);
        node.containerd.extra_config = format!(
            "[{{images}}.registry.configs.\"{MIRROR}\".auth]\nusername = \"ci\"\npassword = \"{}\"",
            CI.password
        );
        node.hosts_toml(
            "docker.io",
            format!(
                "[host.\"https://{MIRROR}\".header]\nAuthorization = \"Basic {}\"",
                CI.encoded()
            ),
        );
        node.docker_login(REGISTRY, CI);

        let Layout { socket, config, root, hosts } = node.containerd.layout.clone();
        let version = node.containerd.version.to_string();
        let daemon = [&version, &socket, &config, &root, &hosts].map(String::as_str);
        let rest = [
            MIRROR,
            Proxy::NAME,
            ".corp.test",
            BUNDLE,
            "127.0.0.53",
            "/var/lib/kubelet/config.json",
        ];
        node.probe(&["settings", "-v"]).assert(0, &daemon).assert(0, &rest);
    });
}

#[test]
fn what_only_the_shell_has_is_listed_and_blamed_for_a_block_page() {
    sealed(|node| {
        let proxy = node.proxy();
        proxy.require(CI);
        node.keep_secret(CI);
        node.containerd.env.push(("NO_PROXY", ".corp.test".into()));
        node.shell.extend([("https_proxy", proxy.url()), ("no_proxy", ".corp.test".into())]);
        let run = node.probe(&["settings"]);
        run.assert(0, &["HTTPS_PROXY, which containerd lacks"]);
        assert!(!run.stdout.contains("NO_PROXY, which"), "{run}");

        node.server(REGISTRY).answer("/", Response::status(403));
        node.check(APP, fails("manifest.forbidden").warns("config.proxy_missing"));
    });
}

#[test]
fn the_callers_view_does_not_speak_of_containerd() {
    sealed(|node| {
        app_under_private_ca(node);
        node.registry(crate::support::Site::http(MIRROR).port(5000));
        node.registry("private.test").require(CI);
        node.proxy().require(CI);
        node.shell.extend([
            ("HTTPS_PROXY", format!("http://{}:3128", Proxy::NAME)),
            ("NO_PROXY", "example.test,private.test,gone.test".into()),
        ]);
        for host in [REGISTRY, "mirror.example.test:5000", "private.test", "gone.test", "far.test"]
        {
            let run = node.run(&["--view", "caller", &format!("{host}/{TAG}")]);
            let (_, told) = run.assert(1, &[]).stdout.split_once("fails at").unwrap();
            let told = told.replace("/containerd/", "");
            assert!(!told.contains("containerd"), "{run}");
        }
    });
}
