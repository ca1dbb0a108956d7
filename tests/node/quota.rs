//! Half of a pull quota is left for kubelet.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use serde_json::{Value, json};

use crate::{
    REGISTRY,
    support::{ImageSpec, Node, Registry, Response, Run, items, sealed, write},
};

/// Gives `registry` a quota of 100, of which `left` remain. Docker Hub does not count indexes.
pub fn count_pulls(registry: &Registry, left: u64, counts_indexes: bool) -> Arc<AtomicU64> {
    let left = Arc::new(AtomicU64::new(left));
    let shared = left.clone();
    registry.alter(move |request, response| {
        if !request.path().contains("/manifests/") || response.status != 200 {
            return response;
        }
        let is_index = response.get("Content-Type").is_some_and(|kind| kind.contains("index"));
        let counts = request.method == "GET" && (counts_indexes || !is_index);
        if counts && shared.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_err() {
            return Response::error(429, "TOOMANYREQUESTS", "pull rate limit");
        }
        let remaining = format!("{};w=21600", shared.load(SeqCst));
        response.header("RateLimit-Limit", "100;w=21600").header("RateLimit-Remaining", &remaining)
    });
    left
}

fn forty_images(node: &Node) -> (Registry, String) {
    let registry = node.registry(REGISTRY);
    let image = ImageSpec::default().build();
    (0..40).for_each(|n| registry.push_image(&format!("app:{n}"), &image));
    let names: Vec<_> = (0..40).map(|n| format!("{REGISTRY}/app:{n}")).collect();
    (registry, write("/run/images", names.join("\n")))
}

fn spared(run: &Run) -> usize {
    let is_spared = |result: &&Value| {
        result["verdict"] == "incomplete"
            && result["warnings"][0]["cause"] == "manifest.quota_spared"
    };
    items(&run.report()["results"]).iter().filter(is_spared).count()
}

#[test]
fn a_list_spends_half_and_the_other_images_are_incomplete() {
    sealed(|node| {
        let (registry, list) = forty_images(node);
        let left = count_pulls(&registry, 29, false);
        let run = node.probe(&["-o=json", "--jobs=40", "-f", &list]);
        assert_eq!((run.code, spared(&run), left.load(SeqCst)), (Some(3), 26, 15), "{run}");
        assert!(node.pull(&format!("{REGISTRY}/app:39")).is_ok());
    });
}

#[test]
fn a_registry_that_counts_indexes_too_keeps_its_half() {
    sealed(|node| {
        let (registry, list) = forty_images(node);
        let left = count_pulls(&registry, 30, true);
        let run = node.probe(&["-o=json", "--jobs=40", "-f", &list]);
        assert_eq!(left.load(SeqCst), 15);
        assert!((33..40).contains(&spared(&run)), "{run}");
    });
}

#[test]
fn the_last_pull_is_kubelets_and_none_left_is_a_failure() {
    sealed(|node| {
        let (registry, _) = forty_images(node);
        let left = count_pulls(&registry, 1, false);
        let image = format!("{REGISTRY}/app:0");
        node.probe(&["--runtime-pull", &image]).assert(3, &["manifest.quota_spared", "1 left"]);
        assert_eq!(left.swap(0, SeqCst), 1);
        node.probe(&[&image]).assert(1, &["manifest.rate_limited"]);
    });
}

/// Nodes that probe at the same time do not see each other's pulls in the registry's figure.
#[test]
fn a_share_pays_for_indexes_too() {
    sealed(|node| {
        let (registry, list) = forty_images(node);
        let left = count_pulls(&registry, 80, true);
        let shared = json!({"key": "k", "share": {"index": 0, "of": 4}});
        let file = write("/run/shared.json", shared.to_string());
        let run = node.probe(&["-o=json", "-f", &list, "--shared-run", &file]);
        assert_eq!(left.load(SeqCst), 70, "{run}");
    });
}

#[test]
fn nodes_that_come_one_after_another_spend_half_between_them() {
    sealed(|node| {
        let (registry, list) = forty_images(node);
        let left = count_pulls(&registry, 40, true);
        let mut spent = 0;
        for index in 0..4 {
            let shared = json!({"key": "k", "share": {"index": index, "of": 4}});
            let file = write("/run/shared.json", shared.to_string());
            let run = node.probe(&["-o=json", "-f", &list, "--shared-run", &file]);
            assert!(spared(&run) < 40, "{run}");
            spent += run.report()["shared_run"]["spent"].as_u64().unwrap();
        }
        assert!(spent <= 20 && left.load(SeqCst) == 40 - spent, "{spent} spent");
    });
}
