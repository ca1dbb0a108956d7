//! CRI-O's registries.conf and certs.d, and its own dialogue with a registry.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::{certs_d, let_time_pass};
use crate::{
    APP, MIRROR, NGINX, NGINX_TAG, REGISTRY, TAG, app_under_private_ca,
    scripts::{PLAIN, PLAIN_HOST, serve_plain},
    support::{
        Response,
        Runtime::Crio,
        crio::{self, REGISTRIES, mirror, table},
        fails, fails_somehow, passes, write,
    },
};

fn mirrored(settings: &str) -> String {
    table(REGISTRY, settings) + &mirror(MIRROR, "")
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_new_mirror_counts_only_after_a_reload() {
    Crio.sealed(|node| {
        node.registry(MIRROR).push(TAG);
        node.start();
        let_time_pass();
        crio::registries(&[], &mirrored(""));
        node.check(APP, fails_somehow().mentions(&[REGISTRIES, "reload"]));
        node.reload();
        node.check(APP, passes());
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_removed_mirror_serves_until_a_reload() {
    Crio.sealed(|node| {
        node.registry(MIRROR).push(TAG);
        crio::registries(&[], &mirrored(""));
        node.start();
        let_time_pass();
        crio::registries(&[], "");
        node.check(APP, passes().warns("config.stale").mentions(&[REGISTRIES]));
        node.reload();
        node.check(APP, fails("dns.nxdomain").at(REGISTRY));
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_block_that_is_not_loaded_stops_nothing() {
    Crio.sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.start();
        let_time_pass();
        let file = crio::drop_in("50-deny.conf", &table(REGISTRY, "blocked = true"));
        node.check(APP, passes().warns("config.stale").mentions(&[&file]));
        node.reload();
        node.check(APP, fails_somehow().mentions(&["blocked", &file]).pull_says("is blocked"));
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_file_that_crio_refused_to_reload_is_named_while_the_pull_works() {
    Crio.sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.start();
        let_time_pass();
        let file = crio::drop_in("50-site.conf", &table(REGISTRY, "insecure = True"));
        node.reload();
        node.check(APP, passes().warns("config").mentions(&[&file]));
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn the_longest_prefix_wins_and_its_location_replaces_it() {
    Crio.sealed(|node| {
        node.registry(MIRROR).push(TAG);
        let old = node.registry("old.example.test");
        let moved = table("old.example.test/legacy", &format!("prefix = '{REGISTRY}/team'"));
        crio::registries(&[], &(mirrored("") + &moved));
        let expect = fails("manifest.not_found").at("old.example.test");
        node.check(APP, expect.mentions(&["legacy/app", REGISTRIES]));
        old.push("legacy/app:1.0");
        node.check(APP, passes());
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_drop_in_replaces_the_whole_table() {
    Crio.sealed(|node| {
        node.registry(MIRROR).push(TAG);
        crio::registries(&[], &mirrored(""));
        let file = crio::drop_in("90-insecure.conf", &table(REGISTRY, "insecure = true"));
        node.check(APP, fails("dns.nxdomain").at(REGISTRY).mentions(&[&file]));
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_blocked_registrys_mirror_for_digests_serves_no_tag() {
    Crio.sealed(|node| {
        let image = node.registry(MIRROR).push(TAG);
        let only = mirror(MIRROR, "pull-from-mirror = 'digest-only'");
        crio::registries(&[], &(table(REGISTRY, "blocked = true") + &only));
        node.check(APP, fails_somehow().mentions(&["blocked", "digest", MIRROR]));
        node.check(&format!("{APP}@{}", image.digest), passes());
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn the_source_of_the_manifest_must_have_every_layer() {
    Crio.sealed(|node| {
        let mut image = node.registry(REGISTRY).push(TAG);
        image.blobs.remove(&image.layers[1]);
        node.registry(MIRROR).push_image(TAG, &image);
        crio::registries(&[], &mirrored(""));
        node.check(APP, fails("layers.not_found").at(MIRROR));
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_short_name_needs_an_alias_or_one_registry_to_search() {
    Crio.sealed(|node| {
        node.docker_hub().push(NGINX_TAG);
        crio::registries(&[], "");
        let expect = fails("reference.short_name").mentions(&["docker.io/library/nginx:1.27"]);
        node.check(NGINX, expect.pull_says("did not resolve to an alias"));

        crio::registries(&["quay.io", "docker.io"], "short-name-mode = 'permissive'");
        node.reload();
        let expect = fails("reference.short_name").mentions(&["quay.io", "short_name_mode"]);
        node.check(NGINX, expect.pull_says("ambiguous list"));

        crio::drop_in("names.conf", "[aliases]\nnginx = 'docker.io/library/nginx'");
        node.reload();
        node.check(NGINX, passes());
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn plain_http_needs_insecure() {
    Crio.sealed(|node| {
        serve_plain(node);
        let expect = fails("tls.plain_http").at(PLAIN_HOST);
        node.check(PLAIN, expect.mentions(&["insecure", "registries.conf"]));
        crio::drop_in("plain.conf", &table(PLAIN_HOST, "insecure = true"));
        node.reload();
        node.check(PLAIN, passes());
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_ca_must_end_in_crt_and_a_key_needs_its_certificate() {
    Crio.sealed(|node| {
        let (ca, directory) = (app_under_private_ca(node), certs_d(Crio, REGISTRY));
        let file = write(&format!("{directory}/ca.pem"), ca.pem());
        let expect = fails("tls.unknown_authority").warns("config.ca_ignored");
        node.check(APP, expect.mentions(&[&file, ".crt"]));
        write(&format!("{directory}/tls.crt"), ca.pem());
        node.check(APP, passes().may_warn());
        write(&format!("{directory}/tls.key"), ca.key_pem());
        node.check(APP, fails("config.ca_unreadable").mentions(&["tls.key"]));
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_429_is_waited_out_and_the_ping_must_be_answered() {
    Crio.sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        let is_busy = AtomicBool::new(false);
        registry.rule(move |request| {
            let is_for_tag = request.path().ends_with("/manifests/1.0");
            let busy = Response::status(429).header("Retry-After", "1");
            (is_for_tag && !is_busy.fetch_xor(true, SeqCst)).then_some(busy)
        });
        node.check(APP, passes().warns("manifest.rate_limited"));
        registry.rule(|request| (request.path() == "/v2/").then(|| Response::status(404)));
        node.check(APP, fails_somehow().at(REGISTRY).mentions(&["/v2/", "404"]));
    });
}
