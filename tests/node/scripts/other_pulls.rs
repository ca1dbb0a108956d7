//! A change of proxy settings is held against what else the node pulls.

use super::{
    OTHER, OTHER_HOST,
    operator::{self, fix_by_hand, on_node, repair},
};
use crate::{
    APP, CI, REGISTRY, TAG,
    support::{Answer, Node, Proxy, Response, TOKEN_SERVICE},
};

const STORE: &str = "s3.storage.test";
const NEXT_TAG: &str = "team/app:2.0";

/// Only the shell's proxy reaches [`APP`], and it refuses every inner host.
fn needs_proxy(node: &mut Node) -> Proxy {
    node.registry(REGISTRY).push(TAG);
    node.dns.set(REGISTRY, Answer::NoSuchName);
    let proxy = node.proxy();
    for host in [OTHER_HOST, STORE, TOKEN_SERVICE] {
        proxy.deny(host);
    }
    node.shell.push(("HTTPS_PROXY", proxy.url()));
    proxy
}

#[test]
fn a_proxy_spares_an_inner_token_service_and_blob_store_and_no_manifest_is_fetched() {
    on_node(|node| {
        needs_proxy(node);
        let inner = node.registry(OTHER_HOST);
        inner.use_tokens(&node.server(TOKEN_SERVICE));
        let store = node.server(STORE);
        inner.redirect_blobs(&store);
        // It answers a HEAD itself, as some registries do.
        inner.alter(|request, response| {
            let is_hidden = request.method == "HEAD" && response.status == 307;
            if is_hidden { Response::status(200) } else { response }
        });
        inner.push(TAG);
        inner.push(NEXT_TAG);
        node.pull(OTHER).unwrap();
        let before = inner.log().len();
        operator::script_for(node, APP);
        let asked = inner.log().split_off(before);
        assert!(!asked.is_empty() && asked.iter().all(|(request, _)| request.is("GET", "/blobs/")));

        let script = repair(node, APP, OTHER, &[]);
        operator::assert_pulls(node, &[&format!("{OTHER_HOST}/{NEXT_TAG}")], &script);
    });
}

#[test]
fn a_private_registry_gets_no_login_and_so_a_proxy_gets_no_script() {
    on_node(|node| {
        needs_proxy(node);
        let inner = node.registry(OTHER_HOST);
        inner.push(TAG);
        inner.require(CI);
        node.docker_login(OTHER_HOST, CI);
        node.pull(OTHER).unwrap();
        node.hosts_toml(
            OTHER_HOST,
            format!("[header]\nauthorization = 'Basic {}'\n[host]", CI.encoded()),
        );
        let before = inner.log().len();
        let fix = fix_by_hand(node, APP);
        assert!(fix.contains(&format!("{OTHER_HOST}, which did not show its blob store")), "{fix}");
        let asked = inner.log().split_off(before);
        assert!(asked.iter().all(|(request, _)| request.header("authorization").is_none()));
    });
}

#[test]
fn a_proxy_gets_no_script_where_no_proxy_cannot_part_two_names() {
    on_node(|node| {
        let proxy = needs_proxy(node);
        node.registry("example.test").push(TAG);
        proxy.deny("example.test");
        node.pull(&format!("example.test/{TAG}")).unwrap();
        let fix = fix_by_hand(node, APP);
        assert!(fix.contains("pulls from example.test would meet connect.proxy_denied"), "{fix}");
    });
}

#[test]
fn an_exemption_has_a_script_only_if_the_names_below_it_work_without_the_proxy() {
    for is_blob_store in [false, true] {
        on_node(|node| {
            let below = format!("eu.{REGISTRY}");
            let proxy = node.proxy();
            node.containerd.env.push(("HTTPS_PROXY", proxy.url()));
            node.registry(REGISTRY).push(TAG);
            proxy.deny(REGISTRY);
            let host = if is_blob_store { OTHER_HOST } else { &below };
            let registry = node.registry(host);
            registry.push(TAG);
            if is_blob_store {
                registry.redirect_blobs(&node.server(&*below));
            }
            let other = format!("{host}/{TAG}");
            node.pull(&other).unwrap();

            node.dns.set(&below, Answer::NoSuchName);
            let fix = fix_by_hand(node, APP);
            assert!(fix.contains(&format!("would meet dns.nxdomain at {below}")), "{fix}");
            node.dns.set(&below, Answer::Addresses(vec![node.address(&below).into()]));
            repair(node, APP, &other, &[]);
        });
    }
}

#[test]
fn an_exemption_that_was_not_rehearsed_has_no_script() {
    on_node(|node| {
        node.registry(REGISTRY).push(TAG);
        let range = format!("{}/24", node.address(REGISTRY));
        node.containerd.env.extend([("HTTPS_PROXY", node.proxy().url()), ("NO_PROXY", range)]);
        let run = node.probe(&["-o", "json", APP]);
        run.assert(0, &["config.no_proxy_range", "was not rehearsed"]);
        assert!(!run.stdout.contains("#!/"), "{run}");
    });
}
