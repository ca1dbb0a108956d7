//! Challenges and token services.

use serde_json::{Value, json};

use crate::{
    APP, CI, NGINX, NGINX_TAG, REGISTRY, STALE, TAG,
    support::{
        Cert, HUB, Login, Node, Registry, Response, Server, Site, TOKEN_SERVICE, TokenStyle,
        agrees, fails, passes, sealed,
    },
};

const REALM: &str = "tokens.example.test";

fn app_behind_tokens(node: &Node) -> (Registry, Server) {
    let (registry, service) = (node.registry(REGISTRY), node.server(REALM));
    registry.use_tokens(&service);
    registry.push(TAG);
    (registry, service)
}

#[test]
fn basic_with_no_login_a_wrong_one_and_the_right_one() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        registry.require(CI);
        node.check(APP, fails("auth.no_credentials").at(REGISTRY).mentions(&["pull secret"]));
        node.docker_login(REGISTRY, STALE);
        node.check(
            APP,
            fails("auth.bad_credentials").at(REGISTRY).mentions(&["/var/lib/kubelet/config.json"]),
        );
        node.docker_login(REGISTRY, CI);
        node.check(APP, passes());
    });
}

#[test]
fn a_refused_post_falls_back_to_get_on_some_statuses_only() {
    sealed(|node| {
        let (registry, service) = app_behind_tokens(node);
        registry.require(CI);
        node.docker_login(REGISTRY, CI);
        for (status, expect) in [
            (400, passes()),
            (401, passes()),
            (404, passes()),
            (405, passes()),
            (403, fails("auth").mentions(&["403"])),
            (500, fails("auth.token_service").at(REALM).mentions(&["500"])),
        ] {
            service
                .rule(move |request| (request.method == "POST").then(|| Response::status(status)));
            node.check(APP, expect);
        }
    });
}

#[test]
fn opaque_tokens_serve_and_their_scope_is_not_guessed() {
    sealed(|node| {
        app_behind_tokens(node).0.token_style(TokenStyle::Opaque);
        node.check(APP, passes());
        let expect = fails("auth.insufficient_scope").mentions(&["repository:team/other:pull"]);
        node.check(&format!("{REGISTRY}/team/other:1"), expect);
    });
}

#[test]
fn a_token_that_expires_in_mid_pull() {
    sealed(|node| {
        app_behind_tokens(node).0.token_style(TokenStyle::ShortLived);
        node.check(APP, agrees());
    });
}

#[test]
fn a_token_service_that_answers_nonsense() {
    sealed(|node| {
        let (_, service) = app_behind_tokens(node);
        for answer in [
            Response::status(502),
            Response::web_page(),
            Response::json(200, &serde_json::json!({"expires_in": 300})),
            Response::json(200, &serde_json::json!({"token": "t", "expires_in": "300"})),
        ] {
            service.answer("/token", answer);
            node.check(
                APP,
                fails("auth.token_service").at(REALM).containerd_says("failed to authorize"),
            );
        }
    });
}

#[test]
fn a_token_service_that_refuses_strangers() {
    sealed(|node| {
        app_behind_tokens(node).1.answer("/token", Response::error(401, "UNAUTHORIZED", "log in"));
        node.check(APP, fails("auth.no_credentials"));
    });
}

#[test]
fn a_401_with_no_challenge() {
    sealed(|node| {
        node.registry(REGISTRY).answer("/", Response::status(401));
        node.check(APP, fails("auth").at(REGISTRY).mentions(&["401"]));
    });
}

#[test]
fn bearer_beats_basic_and_challenges_are_read_loosely() {
    sealed(|node| {
        app_behind_tokens(node).0.alter(|_, response| match response.status {
            401 => Response::status(401)
                .header("WWW-Authenticate", r#"Basic realm="registry""#)
                .header(
                    "www-authenticate",
                    &format!(r#"BEARER Realm="https://{REALM}/token", service=registry"#),
                ),
            _ => response,
        });
        node.check(APP, passes());
    });
}

#[test]
fn the_token_host_is_blamed_for_its_own_network_faults() {
    sealed(|node| {
        let cert = Cert::root("Example Corp Inspection CA").issue(TOKEN_SERVICE);
        let hub = node.registry(HUB);
        hub.use_tokens(&node.server(Site::https(TOKEN_SERVICE).cert(cert)));
        hub.push(NGINX_TAG);
        node.check(NGINX, fails("tls.unknown_authority").at(TOKEN_SERVICE));
        node.drop_packets(TOKEN_SERVICE);
        node.check(NGINX, fails("connect.timeout").at(TOKEN_SERVICE).mentions(&[HUB]).hangs());
    });
}

#[test]
fn credentials_do_not_follow_a_redirect_to_another_host() {
    sealed(|node| {
        let (registry, cdn) = (node.registry(REGISTRY), node.server("blobs.other.test"));
        registry.push(TAG);
        registry.require(CI);
        registry.redirect_blobs(&cdn);
        node.docker_login(REGISTRY, CI);
        node.check(APP, passes());
        assert!(cdn.log().iter().all(|(request, _)| request.header("authorization").is_none()));
    });
}

#[test]
fn credentials_do_not_go_to_a_host_that_failed_verification() {
    sealed(|node| {
        let cert = Cert::root("Unknown CA").issue(REGISTRY);
        let registry = node.registry(Site::https(REGISTRY).cert(cert));
        registry.require(CI);
        node.docker_login(REGISTRY, CI);
        node.hosts_toml(
            REGISTRY,
            format!("[host.\"https://{REGISTRY}\".header]\nX-Api-Key = \"{}\"", CI.password),
        );
        node.check(APP, fails("tls.unknown_authority"));
        for (request, _) in registry.log() {
            assert_eq!(
                [request.header("authorization"), request.header("x-api-key")],
                [None, None]
            );
        }
    });
}

#[test]
fn a_secret_that_the_server_echoes_is_not_repeated() {
    sealed(|node| {
        let (_, service) = app_behind_tokens(node);
        node.docker_login(REGISTRY, CI);
        let message = format!("no such login: {} ({})", CI.password, CI.encoded());
        service.answer("/token", Response::error(401, "UNAUTHORIZED", &message));
        node.check(APP, fails("auth.bad_credentials"));
    });
}

/// Like MinIO and S3, the store refuses a signed URL that comes with a login as well.
fn check_store_at(node: &mut Node, site: Site, expect: crate::support::Expect) {
    let (registry, store) = (node.registry(REGISTRY), node.server(site));
    registry.require(CI);
    node.docker_login(REGISTRY, CI);
    registry.redirect_blobs(&store);
    store.rule(|request| request.header("authorization").map(|_| Response::status(400)));
    registry.push(TAG);
    node.check(APP, expect);
}

#[test]
fn the_login_follows_a_redirect_to_a_subdomain() {
    sealed(|node| check_store_at(node, Site::https("s3.registry.example.test"), fails("layers")));
}

#[test]
fn the_login_follows_a_redirect_to_another_port_on_newer_daemons() {
    sealed(|node| check_store_at(node, Site::https(REGISTRY).port(9000), agrees()));
}

#[test]
fn a_token_reply_is_read_as_go_reads_it() {
    type Edit = fn(Value) -> Value;
    let replies: [(Edit, bool); 7] = [
        (|token| json!({"TOKEN": token}), true),
        (|token| json!({"Access_Token": token, "token": null, "expires_in": null}), true),
        (|token| json!({"token": token, "issued_at": "2026-01-02T03:04:05.123456789+01:00"}), true),
        (|token| json!({"token": token, "issued_at": "2026-01-02T03:04:05.000+0000"}), false),
        (|token| json!({"token": token, "issued_at": "2026-01-02 03:04:05Z"}), false),
        (|token| json!({"token": token, "refresh_token": false}), false),
        (|token| json!({"token": format!("{}\n", token.as_str().unwrap())}), false),
    ];
    sealed(|node| {
        let (_, service) = app_behind_tokens(node);
        for (edit, works) in replies {
            service.alter(move |_, response| {
                let reply: Value = serde_json::from_slice(&response.body).unwrap();
                let token = reply.as_object().unwrap().values().next().unwrap();
                Response::json(200, &edit(token.as_str().unwrap().trim().into()))
            });
            node.check(APP, if works { passes() } else { fails("auth.token_service").at(REALM) });
        }
    });
}

#[test]
fn a_realm_that_only_the_registrys_own_machine_can_reach() {
    sealed(|node| {
        let challenge = r#"Bearer realm="http://localhost:8081/token",service="registry""#;
        node.registry(REGISTRY)
            .answer("/v2/", Response::status(401).header("WWW-Authenticate", challenge));
        node.check(
            APP,
            fails("connect.refused").at("localhost:8081").mentions(&["token service of"]),
        );
    });
}

#[test]
fn a_password_that_echo_ended_with_a_line_break() {
    sealed(|node| {
        let (registry, _) = app_behind_tokens(node);
        registry.require(CI);
        node.keep_secret(CI);
        node.docker_login(REGISTRY, Login { password: "right-horse-battery\n", ..CI });
        node.check(APP, fails("auth.bad_credentials").mentions(&["line break"]));
    });
}

#[test]
fn a_vanity_name_that_redirects_everything_to_docker_hub() {
    sealed(|node| {
        node.docker_hub().push(NGINX_TAG);
        node.server(REGISTRY).rule(|request| {
            let path = request.path().replace("team/app", "library/nginx");
            Some(Response::redirect(&format!("https://{HUB}{path}")))
        });
        node.check(&format!("{REGISTRY}/team/app:1.27"), passes());
    });
}

#[test]
fn which_configured_headers_reach_the_token_service_depends_on_the_release() {
    for setting in ["", "use_local_image_pull = true"] {
        sealed(|node| {
            let (_, service) = app_behind_tokens(node);
            service
                .rule(|request| request.header("x-team").is_none().then(|| Response::status(403)));
            node.containerd.extra_config = format!(
                "[{{images}}]\n{setting}\n[{{images}}.registry.headers]\nX-Team = ['blue']"
            );
            node.check(APP, agrees());
            node.hosts_toml(REGISTRY, "[header]\nX-Team = 'blue'\n[host]");
            node.check(APP, agrees());
        });
    }
}
