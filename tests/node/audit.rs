//! The node's part of an audit, asked as the client asks it.

use serde_json::{Value, json};

use crate::{
    APP, NGINX, NGINX_TAG, REGISTRY, TAG,
    support::{
        CDN, Cert, HUB, ImageSpec, Node, Response, Site, TOKEN_SERVICE, items, passes, sealed,
    },
};

/// The results for these images, each with the digests that run under its name.
fn audit(node: &mut Node, images: &[(&str, &[&str])]) -> Vec<Value> {
    let job = |(image, running): &(&str, &[&str])| json!({"image": image, "depth": "sample", "audit": {"running": running}});
    let request = json!({"jobs": images.iter().map(job).collect::<Vec<_>>(), "seconds": 100});
    let before = node.inventory();
    let results = node.ask(&request);
    node.assert_store_is(&before);
    results
}

/// The verdict, and then the cause of each warning.
fn outline(result: &Value) -> String {
    let causes = items(&result["warnings"]).iter().map(|warning| &warning["cause"]);
    let words = [&result["verdict"]].into_iter().chain(causes).filter_map(Value::as_str);
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_tag_has_moved_only_if_this_platform_gets_another_image() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        let (older, first) = (registry.push(TAG), registry.push(TAG));
        // The index is written anew, with one more entry.
        let mut now = first.clone();
        now.list_also(&older, false);
        registry.push_image(TAG, &now);
        let running = [&now.digest, &now.manifest, &first.digest, &older.digest].map(|it| [&**it]);
        let results = audit(node, &running.each_ref().map(|running| (APP, &running[..])));
        let outlines: Vec<_> = results.iter().map(outline).collect();
        assert_eq!(outlines, ["pass", "pass", "pass", "pass manifest.tag_moved"], "{results:#?}");
    });
}

#[test]
fn what_the_node_has_cached_hides_nothing_and_no_layer_is_read_whole() {
    sealed(|node| {
        let hub = node.docker_hub();
        let image = hub.push(NGINX_TAG);
        let result = audit(node, &[(NGINX, &[])]).remove(0);
        let hosts = [TOKEN_SERVICE, CDN, HUB].map(|host| format!("{host}:443"));
        assert_eq!(result["hosts_needed"], json!(hosts));
        assert!(result["downloaded_bytes"].as_u64().unwrap() <= 4 << 10, "{result}");

        let ordinary = node.check(NGINX, passes());
        assert_eq!(ordinary.result()["hosts_needed"], json!(hosts));
        node.run(&["--runtime-pull", NGINX]).assert(0, &[]);
        hub.answer(&image.layers[1], Response::error(404, "BLOB_UNKNOWN", "gone"));
        assert_eq!(audit(node, &[(NGINX, &[])])[0]["failure"]["cause"], "layers.not_found");
    });
}

#[test]
fn an_old_name_that_still_works_gets_a_warning() {
    sealed(|node| {
        let old = node.registry("k8s.gcr.io");
        old.push("dns:1");
        old.push("dns:2");
        node.registry("registry.k8s.io").push("dns:1");
        let results = audit(node, &[("k8s.gcr.io/dns:1", &[]), ("k8s.gcr.io/dns:2", &[])]);
        for (result, new) in results.iter().zip([json!("registry.k8s.io/dns:1"), Value::Null]) {
            assert_eq!(outline(result), "pass manifest.name_moved", "{result}");
            assert_eq!(result["warnings"][0]["mistake"]["image"], new, "{result}");
        }
    });
}

#[test]
fn it_spends_half_of_a_pull_quota_at_most() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.alter(|_, response| response.header("RateLimit-Remaining", "6;w=21600"));
        let single = ImageSpec { architectures: Vec::new(), ..ImageSpec::default() }.build();
        let names: Vec<_> = (0..10).map(|n| format!("{REGISTRY}/app:{n}")).collect();
        (0..10).for_each(|n| registry.push_image(&format!("app:{n}"), &single));
        let images: Vec<_> = names.iter().map(|name| (&**name, &[][..])).collect();
        let outlines: Vec<_> = audit(node, &images).iter().map(outline).collect();
        let log = registry.log();
        let pulls = log.iter().filter(|(request, _)| request.is("GET", "/manifests/")).count();
        let spared = outlines.iter().filter(|it| *it == "incomplete manifest.quota_spared").count();
        assert!(pulls <= 3 && spared == 7, "{pulls} pulls, {outlines:?}");
    });
}

#[test]
fn an_image_that_only_a_mirror_has_and_a_certificate_about_to_expire_are_warned_of() {
    sealed(|node| {
        let (upstream, mirror) = (node.registry(REGISTRY), node.registry("mirror.test"));
        node.hosts_toml(REGISTRY, "[host.\"https://mirror.test\"]\n");
        upstream.push_image("team/app:kept", &mirror.push("team/app:kept"));
        mirror.push(TAG);
        let cert = Cert::draft("old.test").days(-80, 3).signed_by(&node.public_ca);
        node.registry(Site::https("old.test").cert(cert)).push("app:1");
        let kept = format!("{REGISTRY}/team/app:kept");
        let results = audit(node, &[(&kept, &[]), (APP, &[]), ("old.test/app:1", &[])]);
        let outlines: Vec<_> = results.iter().map(outline).collect();
        assert_eq!(outlines, ["pass", "pass manifest.only_on_mirror", "pass tls.expires_soon"]);
    });
}

#[test]
fn a_node_that_cannot_unpack_or_unmount_fails_every_image() {
    sealed(|node| {
        node.disk("");
        node.registry(REGISTRY).push(TAG);
        let cause = |node: &mut Node| audit(node, &[(APP, &[])])[0]["failure"]["cause"].clone();
        assert_eq!(cause(node), Value::Null);
        node.scanner_in_place("avd");
        assert_eq!(cause(node), "unmount.busy");
        std::fs::remove_dir("/var/lib/containerd/tmpmounts").unwrap();
        assert!(cause(node).as_str().unwrap().starts_with("unpack."));
        node.pull(APP).unwrap_err();
    });
}
