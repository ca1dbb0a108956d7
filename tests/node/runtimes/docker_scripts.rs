//! Scripts that change daemon.json, or have dockerd read it.

use rustix::process::Signal;
use serde_json::json;

use super::{DOCKER, let_time_pass, shared_scripts::on_node_with};
use crate::{
    APP, MIRROR, NGINX, NGINX_TAG, REGISTRY, TAG,
    scripts::{
        OTHER, OTHER_HOST, PLAIN, PLAIN_HOST,
        operator::{self, assert_pulls, repair},
        serve_plain,
    },
    support::{Answer, Runtime::Docker, Site},
};

#[test]
#[ignore = "needs dockerd"]
fn plain_http_needs_a_reload_and_no_restart() {
    for runtime in DOCKER {
        on_node_with(runtime, |node| {
            serve_plain(node);
            let script = repair(node, PLAIN, OTHER, &[]);
            assert!(script.contains("systemctl reload docker"), "{script}");
            assert!(!script.contains("systemctl restart"), "{script}");
        });
    }
}

#[test]
#[ignore = "needs dockerd"]
fn plain_http_joins_what_daemon_json_has_and_outlasts_a_restart() {
    on_node_with(Docker, |node| {
        serve_plain(node);
        node.registry(Site::http(MIRROR).port(5000)).push(TAG);
        let (listed, logs) = (format!("{MIRROR}:5000"), json!({"max-size": "50m"}));
        node.daemon_json(json!({"insecure-registries": [listed], "log-opts": logs}));
        let other = format!("{listed}/{TAG}");
        let script = repair(node, PLAIN, &other, &[]);
        node.stop(Signal::TERM);
        assert_pulls(node, &[PLAIN, &other], &script);
    });
}

/// With the same key in a flag and in the file, dockerd does not start.
#[test]
#[ignore = "needs dockerd"]
fn plain_http_stays_out_of_daemon_json_where_a_flag_has_the_list() {
    on_node_with(Docker, |node| {
        serve_plain(node);
        node.daemon.flags.push(format!("--insecure-registry={MIRROR}:5000"));
        node.start();
        let fix = operator::fix_by_hand(node, PLAIN);
        assert!(fix.contains(&format!("--insecure-registry={PLAIN_HOST}")), "{fix}");
    });
}

#[test]
#[ignore = "needs dockerd"]
fn a_plain_mirror_that_is_listed_as_https() {
    on_node_with(Docker, |node| {
        node.registry(Site::http("plain.example.test").port(5000)).push(NGINX_TAG);
        node.daemon_json(json!({"registry-mirrors": [format!("https://{PLAIN_HOST}")]}));
        assert!(node.pull(NGINX).is_err(), "the scenario is wrong");
        let fix = operator::fix_by_hand(node, NGINX);
        assert!(fix.contains(&format!("as http://{PLAIN_HOST} in registry-mirrors")), "{fix}");
        node.daemon_json(json!({"registry-mirrors": [format!("http://{PLAIN_HOST}")]}));
        node.reload();
        assert_pulls(node, &[NGINX, OTHER], &fix);
    });
}

#[test]
#[ignore = "needs dockerd"]
fn a_stale_config_is_reloaded() {
    for runtime in DOCKER {
        on_node_with(runtime, |node| {
            serve_plain(node);
            node.start();
            let_time_pass();
            node.daemon_json(json!({"insecure-registries": [PLAIN_HOST]}));
            assert!(repair(node, PLAIN, OTHER, &[]).contains("systemctl reload docker"));
        });
    }
}

#[test]
#[ignore = "needs dockerd"]
fn a_stale_proxy_needs_a_restart() {
    on_node_with(Docker, |node| {
        node.registry(REGISTRY).push(TAG);
        node.dns.set(REGISTRY, Answer::NoSuchName);
        node.start();
        let_time_pass();
        let proxies = json!({"https-proxy": node.proxy().url(), "no-proxy": OTHER_HOST});
        node.daemon_json(json!({"proxies": proxies}));
        node.reload();
        repair(node, APP, OTHER, &[("NODE_IS_DRAINED", "yes")]);
    });
}
