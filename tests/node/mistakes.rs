//! The summary and the fix are those of what someone got wrong, and the cause stays the pull's.

use std::net::UdpSocket;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{
    APP, CI, MIRROR, NGINX, NGINX_TAG, REGISTRY, STALE, TAG,
    credentials::{PLUGIN, docker_config, kubelet_with_provider, private_app},
    host_table,
    support::{Login, Request, Response, Run, fails, passes, sealed, write},
};

fn mistake(run: &Run) -> Value {
    run.result()["failure"]["mistake"].clone()
}

/// The failure's summary and fix.
fn lead(run: &Run) -> String {
    let failure = &run.result()["failure"];
    format!("{} {}", failure["summary"], failure["fix"])
}

#[test]
fn a_refusal_is_read_for_what_it_says() {
    sealed(|node| {
        let registry = private_app(node);
        let service = node.server("tokens.example.test");
        registry.use_tokens(&service);
        node.docker_login(REGISTRY, CI);
        let firewall = "client with IP '192.0.2.7' is not allowed access.";
        let role = "Permission \"artifactregistry.repositories.get\" denied on resource";
        let locked = "too many failed login attempts for username or IP address";
        let expired = "Your authorization token has expired.";
        for (status, said, cause, kind, term) in [
            (403, firewall, "auth.bad_credentials", "registry_firewall", "allow list"),
            (403, role, "auth.bad_credentials", "missing_role", "repositories.get"),
            (429, locked, "auth.token_service", "locked_account", "wrong password"),
            (401, expired, "auth.bad_credentials", "expired_login", "config.json"),
        ] {
            service.answer("/token", Response::error(status, "DENIED", said));
            let run = node.check(APP, fails(cause));
            assert_eq!(mistake(&run)["kind"], kind, "{run}");
            assert!(lead(&run).contains(term) && !lead(&run).contains("Replace"), "{run}");
        }
    });
}

#[test]
fn a_locked_account_is_left_alone() {
    sealed(|node| {
        let registry = private_app(node);
        let service = node.server("tokens.example.test");
        registry.use_tokens(&service);
        node.docker_login(REGISTRY, STALE);
        service.answer("/token", Response::error(429, "DENIED", "too many failed login attempts"));
        let names: Vec<_> = (0..20).map(|number| format!("{REGISTRY}/app{number}:1")).collect();
        let run = node.probe(&["-o=json", "-f", &write("/run/images", names.join("\n"))]);
        let last = &run.report()["results"][19]["failure"];
        assert_eq!(last["mistake"]["kind"], "locked_account", "{run}");
        assert_eq!(last["cause"], "auth.token_service", "{run}");
        let log = service.log();
        let with_login = log.iter().filter(|(request, _)| {
            request.method == "POST" || request.header("authorization").is_some()
        });
        // One, and at most three that rule out the probe's own load after a 429.
        let sent = with_login.count();
        assert!(sent <= 4, "{sent} times");
    });
}

#[test]
fn a_secret_in_a_manifest_leads_when_it_has_expired_or_has_the_wrong_type() {
    sealed(|node| {
        private_app(node);
        let token = STANDARD.encode(r#"{"payload": "data-key", "expiration": 1700000000}"#);
        let config = docker_config(REGISTRY, Login { user: "AWS", password: token.leak() });
        for (kind, cause, flaw) in [
            (
                "kubernetes.io/dockerconfigjson",
                "auth.bad_credentials",
                json!({"kind": "expired", "at": "2023-11-14T22:13:20Z"}),
            ),
            (
                "Opaque",
                "auth.no_credentials",
                json!({"kind": "wrong_type", "secret_type": "Opaque"}),
            ),
        ] {
            let metadata = json!({"name": "login", "namespace": "shop"});
            let spec = json!({
                "containers": [{"name": "app", "image": APP}],
                "imagePullSecrets": [{"name": "login"}],
            });
            let objects = json!({"apiVersion": "v1", "kind": "List", "items": [
                {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec},
                {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind,
                    "stringData": {".dockerconfigjson": config}},
            ]});
            let file = write("/run/objects.json", objects.to_string());
            let run = node.probe(&["-o=json", "-f", &file]);
            let failure = &run.result()["failure"];
            assert_eq!([&failure["cause"], &failure["subject"]], [cause, "shop/login"], "{run}");
            assert_eq!(failure["mistake"]["flaw"], flaw, "{run}");
        }
    });
}

#[test]
fn a_provider_that_crashes_leads_with_its_program() {
    sealed(|node| {
        private_app(node);
        kubelet_with_provider(node, 0, "exit 1");
        let run = node.probe(&["-o=json", APP]);
        assert_eq!(mistake(&run), json!({"kind": "provider_fails", "provider": "cloud"}), "{run}");
        assert!(lead(&run).contains(PLUGIN) && !lead(&run).contains("pull secret"), "{run}");
    });
}

#[test]
fn a_wrong_password_in_a_mirrors_header_is_a_bad_login_whatever_the_challenge() {
    for uses_tokens in [false, true] {
        sealed(|node| {
            let mirror = node.registry(MIRROR);
            mirror.push(NGINX_TAG);
            mirror.require(CI);
            if uses_tokens {
                mirror.use_tokens(&node.server("tokens.example.test"));
                // It answers too, and has never heard of the image.
                node.docker_hub();
            }
            node.keep_secret(STALE);
            let header = format!("header = {{ Authorization = \"Basic {}\" }}", STALE.encoded());
            let file = node.hosts_toml("docker.io", host_table(MIRROR, &header));
            let run = node.check(NGINX, fails("auth.bad_credentials"));
            assert_eq!(
                mistake(&run),
                json!({"kind": "mirror_password", "mirror": MIRROR}),
                "{run}"
            );
            assert!(lead(&run).contains(&file), "{run}");
        });
    }
}

#[test]
fn a_tag_is_offered_only_in_another_spelling_that_resolves() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        for tag in ["v1.4.2", "1.4.1", "2.0-RC1", "latest"] {
            registry.push(&format!("team/app:{tag}"));
        }
        // The list is a page that lacks one tag, and still has one that was deleted.
        let tags = json!({"tags": ["1.4.1", "2.0-RC1", "v3.0", "latest"]});
        registry.answer("/tags/list", Response::json(200, &tags));
        let name = |tag: &str| format!("{REGISTRY}/team/app:{tag}");
        for (tag, offered) in
            [("1.4.2", Some("v1.4.2")), ("2.0-rc.1", Some("2.0-RC1")), ("3.0", None)]
        {
            let run = node.check(&name(tag), fails("manifest.not_found"));
            assert_eq!(mistake(&run)["image"], json!(offered.map(name)), "{run}");
            assert!(!lead(&run).contains("latest") && !lead(&run).contains("1.4.1"), "{run}");
        }
        let log = registry.log();
        let is_pull = |(request, response): &(Request, Response)| {
            request.is("GET", "/manifests/") && response.status == 200
        };
        assert!(!log.iter().any(is_pull), "no pull quota is spent");
        node.check(&name("v1.4.2"), passes());
    });
}

#[test]
fn a_moved_name_is_offered_only_if_it_resolves() {
    sealed(|node| {
        let hub = node.docker_hub();
        hub.push("bitnami/redis:latest");
        hub.push("bitnamilegacy/redis:7.2.4");
        node.registry("quay.io").push("minio/mc:RELEASE.1");
        for (old, cause, new) in [
            ("bitnami/redis:7.2.4", "manifest", Some("docker.io/bitnamilegacy/redis:7.2.4")),
            ("bitnami/redis:7.0.99", "manifest", None),
            ("minio/mc:RELEASE.1", "auth", Some("quay.io/minio/mc:RELEASE.1")),
        ] {
            let run = node.check(old, fails(cause));
            assert_eq!(mistake(&run)["image"], json!(new), "{run}");
        }
    });
}

#[test]
fn a_finding_for_the_network_team_has_both_ends() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.drop_packets(REGISTRY);
        let run = node.check(APP, fails("connect.timeout").hangs());
        let evidence = &run.result()["failure"]["evidence"];
        assert_eq!(evidence["destination"], format!("{REGISTRY}:443"), "{run}");
        let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
        socket.connect((node.address(REGISTRY), 443)).unwrap();
        let source = socket.local_addr().unwrap().ip().to_string();
        assert!(evidence["source"] == source && lead(&run).contains(&source), "{run}");
    });
}
