//! dockerd's mirrors, insecure registries, certificates and proxies, with each store.

use serde_json::json;

use super::{DOCKER, certs_d, let_time_pass};
use crate::{
    APP, CI, MIRROR, NGINX, NGINX_TAG, REGISTRY, TAG, app_under_private_ca, host_table,
    scripts::{PLAIN, PLAIN_HOST, serve_plain},
    support::{
        Answer, Cert, HUB, Node, Runtime, Site, docker::DAEMON_JSON, fails, fails_somehow, passes,
        write,
    },
};

fn on_both_stores(body: fn(&mut Node)) {
    for runtime in DOCKER {
        runtime.sealed(body);
    }
}

fn use_mirror(node: &Node) {
    node.daemon_json(json!({"registry-mirrors": [format!("https://{MIRROR}")]}));
}

#[test]
#[ignore = "needs dockerd"]
fn a_mirror_serves_docker_hub_and_nothing_else() {
    on_both_stores(|node| {
        let mirror = node.registry(MIRROR);
        mirror.push(NGINX_TAG);
        mirror.push(TAG);
        use_mirror(node);
        node.check(NGINX, passes());
        node.check(APP, fails("dns.nxdomain").at(REGISTRY).mentions(&["registry-mirrors"]));
    });
}

#[test]
#[ignore = "needs dockerd"]
fn docker_hub_supplies_a_layer_that_its_mirror_lacks() {
    on_both_stores(|node| {
        let mut image = node.docker_hub().push(NGINX_TAG);
        image.blobs.remove(&image.layers[1]);
        node.registry(MIRROR).push_image(NGINX_TAG, &image);
        use_mirror(node);
        node.check(NGINX, passes().warns("layers.not_found").mentions(&[MIRROR]));
    });
}

#[test]
#[ignore = "needs dockerd"]
fn an_insecure_registry_needs_its_port_or_its_range_and_a_reload() {
    on_both_stores(|node| {
        serve_plain(node);
        node.daemon_json(json!({"insecure-registries": ["plain.example.test"]}));
        let expect = fails("tls.plain_http").at(PLAIN_HOST);
        node.check(PLAIN, expect.mentions(&["insecure-registries", DAEMON_JSON]));
        let_time_pass();
        node.daemon_json(json!({"insecure-registries": ["198.18.0.0/16"]}));
        node.check(PLAIN, fails_somehow().mentions(&[DAEMON_JSON, "reload"]));
        node.reload();
        node.check(PLAIN, passes());
        // A key that is gone keeps its value, until the next restart.
        node.daemon_json(json!({}));
        node.reload();
        node.check(PLAIN, passes().may_warn());
    });
}

#[test]
#[ignore = "needs dockerd"]
fn kubesprays_flags_count_as_the_file_does() {
    on_both_stores(|node| {
        node.registry(Site::http(MIRROR).port(5000)).push(NGINX_TAG);
        node.daemon.binds_socket = true;
        node.daemon.flags = vec![
            format!("--insecure-registry={MIRROR}:5000"),
            format!("--registry-mirror=http://{MIRROR}:5000"),
        ];
        node.check(NGINX, passes().may_warn());
    });
}

#[test]
#[ignore = "needs dockerd"]
fn a_ca_counts_at_once_as_crt_and_breaks_the_pull_as_cert() {
    on_both_stores(|node| {
        let (ca, directory) = (app_under_private_ca(node), certs_d(node.runtime, REGISTRY));
        node.check(APP, fails("tls.unknown_authority").mentions(&[&directory]));
        write(&format!("{directory}/ca.crt"), ca.pem());
        node.check(APP, passes());
        let file = write(&format!("{directory}/ca.cert"), ca.pem());
        node.check(APP, fails("config.ca_unreadable").mentions(&[&file, ".crt"]));
    });
}

#[test]
#[ignore = "needs dockerd"]
fn only_containerds_store_reads_certs_d_for_docker_hub() {
    on_both_stores(|node| {
        let ca = Cert::root("Example Corp Inspection CA");
        node.registry(Site::https(HUB).cert(ca.issue(HUB))).push(NGINX_TAG);
        write(&format!("{}/ca.crt", certs_d(node.runtime, "docker.io")), ca.pem());
        let unread = fails("tls.unknown_authority").warns("config.ca_ignored");
        node.check(NGINX, if node.runtime == Runtime::Docker { unread } else { passes() });
    });
}

#[test]
#[ignore = "needs dockerd"]
fn only_containerds_store_waits_long_for_a_token() {
    on_both_stores(|node| {
        let (registry, service) = (node.registry(REGISTRY), node.server("tokens.example.test"));
        registry.push(TAG);
        registry.use_tokens(&service);
        service.delay("/token", 18);
        let is_classic = node.runtime == Runtime::Docker;
        let slow = "auth.token_service";
        node.check(APP, if is_classic { fails(slow) } else { passes().warns(slow) });
    });
}

#[test]
#[ignore = "needs dockerd"]
fn only_containerds_store_follows_a_hosts_toml() {
    on_both_stores(|node| {
        node.registry(MIRROR).push(TAG);
        write(&format!("{}/hosts.toml", certs_d(node.runtime, REGISTRY)), host_table(MIRROR, ""));
        let unread = fails("dns.nxdomain").at(REGISTRY);
        node.check(APP, if node.runtime == Runtime::Docker { unread } else { passes() });
    });
}

#[test]
#[ignore = "needs dockerd"]
fn a_proxy_in_daemon_json_beats_the_environment_and_keeps_its_login() {
    on_both_stores(|node| {
        node.registry(REGISTRY).push(TAG);
        node.dns.set(REGISTRY, Answer::NoSuchName);
        let proxy = node.proxy();
        proxy.require(CI);
        node.keep_secret(CI);
        node.daemon.env.push(("HTTPS_PROXY", "http://gone.example.test:3128".into()));
        node.daemon_json(json!({"proxies": {"https-proxy": proxy.url()}}));
        node.check(APP, passes());
        proxy.deny(REGISTRY);
        node.check(APP, fails("connect.proxy_denied").mentions(&[DAEMON_JSON]));
    });
}

#[test]
#[ignore = "needs dockerd"]
fn only_the_classic_store_sends_docker_hubs_login_to_a_mirror() {
    on_both_stores(|node| {
        let mirror = node.registry(MIRROR);
        mirror.push(NGINX_TAG);
        mirror.require(CI);
        use_mirror(node);
        node.docker_login("https://index.docker.io/v1/", CI);
        let is_sent = node.runtime == Runtime::Docker;
        node.check(NGINX, if is_sent { passes() } else { fails_somehow() });
        let has_come = mirror.log().iter().any(|(it, _)| it.header("authorization").is_some());
        assert_eq!(has_come, is_sent);
    });
}
