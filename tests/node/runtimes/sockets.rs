//! Only harmless requests reach a runtime's sockets.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use super::DOCKER;
use crate::{
    APP, CI, MIRROR, NGINX, NGINX_TAG, REGISTRY, TAG,
    support::{
        Daemon, Node, Runtime,
        crio::{self, mirror, table},
        sha256, stand_in, write,
    },
};

const READS: [&str; 7] = [
    "Version",
    "Status",
    "ListImages",
    "ImageStatus",
    "ImageFsInfo",
    "ListPodSandbox",
    "ListContainers",
];

/// Probes what pulls and what does not, in each way. Returns the names that would pull.
fn probe_in_every_way(node: &mut Node) -> Vec<String> {
    let image = node.registry(REGISTRY).push(TAG);
    node.registry(MIRROR).push(NGINX_TAG);
    let pinned = format!("{REGISTRY}/team/app@{}", image.digest);
    let pod = json!({
        "kind": "Pod",
        "metadata": {"name": "web", "namespace": "shop"},
        "spec": {"containers": [{"name": "app", "image": APP}]},
    });
    let pod = write("/run/pod.json", pod.to_string());
    node.probe(&[APP, &pinned, NGINX]).assert(0, &[]);
    node.probe(&["--depth", "manifest", "--pull-policy", "if-not-present", APP]).assert(0, &[]);
    node.probe(&["-f", &pod]).assert(0, &[]);
    node.probe(&[&format!("{REGISTRY}/team/app:absent"), "gone.example.test/a"]).assert(1, &[]);
    node.probe(&["settings"]).assert(0, &[]);
    node.probe(&["pulls"]);
    vec![":1.0".into(), ":1.27".into(), image.digest]
}

/// A pull is harmless if it names no namespace, and nothing that the user could have meant.
#[track_caller]
fn assert_cri_calls_are_harmless(real: &[String], pages: &[&str]) {
    for request in stand_in::requests() {
        let is_harmless = match request.split(' ').collect::<Vec<_>>()[..] {
            ["PullImage", name] => {
                let meant = real.iter().map(String::as_str).chain([":absent", ":latest", "/a"]);
                meant.into_iter().all(|end| !name.ends_with(end))
            }
            ["GET", path] => pages.contains(&path),
            // Whether it is a containerd.
            ["POST", path] => path == "/containerd.services.version.v1.Version/Version",
            [method] => READS.contains(&method),
            _ => false,
        };
        assert!(is_harmless, "{request}");
    }
}

#[test]
#[ignore = "needs podman"]
fn crio_is_only_read_and_asked_for_what_does_not_exist() {
    Runtime::Crio.sealed(|node| {
        // A real one does not log its plain HTTP.
        node.daemon.stands_in = true;
        node.start();
        super::let_time_pass();
        crio::registries(&["docker.io"], &(table("docker.io", "") + &mirror(MIRROR, "")));
        node.reload();
        let real = probe_in_every_way(node);
        assert_cri_calls_are_harmless(&real, &["/info", "/config"]);
        assert!(stand_in::requests().iter().any(|request| request == "GET /config"));
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_namespaces_login_outlasts_the_probe_though_any_pull_for_it_deletes_it() {
    Runtime::Crio.sealed(|node| {
        let hash = sha256(format!("{REGISTRY}/team/app").as_bytes()).replace("sha256:", "");
        let file = node.auth_file(&format!("/etc/crio/auth/shop-{hash}.json"), &[(REGISTRY, CI)]);
        node.start();
        super::let_time_pass();
        crio::registries(&["docker.io"], &(table("docker.io", "") + &mirror(MIRROR, "")));
        node.reload();
        probe_in_every_way(node);
        assert!(std::fs::exists(&file).unwrap());
        node.daemon.namespace = Some("shop");
        node.pull(APP).unwrap();
        assert!(!std::fs::exists(&file).unwrap(), "the scenario is wrong");
    });
}

static LOGGED_REQUEST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"handling (\w+) request.* request-url="?([^" ]+)"#).unwrap());
static READ_ONLY_PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(/v[\d.]+)?/(_ping|version|info|images/(.+/)?json|distribution/.+/json)\b")
        .unwrap()
});

#[test]
#[ignore = "needs dockerd"]
fn dockerd_is_only_read_and_asked_for_what_does_not_exist() {
    for runtime in DOCKER {
        runtime.sealed(|node| {
            node.daemon.flags.push("--debug".into());
            node.daemon_json(json!({"registry-mirrors": [format!("https://{MIRROR}")]}));
            let real = probe_in_every_way(node);
            assert_cri_calls_are_harmless(&real, &[]);

            let log = Daemon::log();
            let requests: Vec<_> =
                LOGGED_REQUEST.captures_iter(&log).map(|it| it.extract().1).collect();
            assert!(requests.iter().any(|[_, url]| url.ends_with("/info")), "{log}");
            for [method, url] in requests {
                let is_harmless = match method {
                    "GET" | "HEAD" => READ_ONLY_PATH.is_match(url),
                    _ => {
                        let mut meant = real.iter().map(|it| it.rsplit(':').next().unwrap());
                        url.contains("/images/create?") && meant.all(|it| !url.ends_with(it))
                    }
                };
                assert!(is_harmless, "{method} {url}");
            }
        });
    }
}
