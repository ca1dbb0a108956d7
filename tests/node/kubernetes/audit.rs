//! `audit`, on a cluster with no agent.

use std::{
    fs,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    BUSYBOX, Tenant, apply, binary, kubectl,
    why::{admins_kubeconfig, as_user, assert_nothing_is_left, run_as},
    with_secret, without_agents,
};
use crate::{
    CI, STALE,
    support::{ImageSpec, Node, Response, Run, Site, items, write},
};

pub fn audit(node: &Node, args: &[&str]) -> Run {
    run_as(node, &as_user(&binary(), &admins_kubeconfig()), &[&["audit"], args].concat())
}

/// The verdict, and then the causes, of the image that `workload` wants.
pub fn outline(run: &Run, workload: &str) -> String {
    let report = run.report();
    let mut images = items(&report["images"]).iter();
    let image = images.find(|it| items(&it["wanted_by"]).contains(&json!(workload)));
    let image = image.unwrap_or_else(|| panic!("nothing is said of {workload}: {run}"));
    let findings = [&image["failure"]].into_iter().chain(items(&image["warnings"]));
    let words = [&image["verdict"]].into_iter().chain(findings.map(|it| &it["cause"]));
    words.filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
}

/// It runs busybox, which the node has in its sandbox image.
pub fn runnable() -> ImageSpec {
    let layer = fs::read(format!("{}/busybox/layer.tar", std::env::var("CLUSTER").unwrap()));
    ImageSpec {
        edit_config: |config| config["config"] = json!({"Cmd": ["/bin/sleep", "inf"]}),
        ..ImageSpec::with_layers(vec![layer.unwrap(), ImageSpec::random_layer(1 << 10)])
    }
}

pub fn on_node1(spec: &mut Value) {
    spec["nodeSelector"] = json!({"kubernetes.io/hostname": "node1"});
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_deleted_tag_fails_a_moved_one_warns_and_a_private_image_passes() {
    without_agents(|node| {
        let (public, private) = (node.registry("audited.test"), node.registry("own.audited.test"));
        private.require(CI);
        private.redirect_blobs(&node.server("blobs.audited.test"));
        for (registry, name) in [(&public, "gone:1"), (&public, "moved:1"), (&private, "app:1")] {
            registry.push_image(name, &runnable().build());
        }
        let tenant = Tenant::new("audited");
        tenant.pull_secret("login", "own.audited.test", CI);
        tenant.deployment("gone", "audited.test/gone:1", 1, on_node1);
        tenant.deployment("moved", "audited.test/moved:1", 1, on_node1);
        tenant.deployment("private", "own.audited.test/app:1", 1, |spec| {
            on_node1(spec);
            with_secret("login")(spec);
        });
        kubectl(&["rollout", "status", "-n=audited", "--timeout=2m", "deployments"]);
        audit(node, &["-n=audited"]).assert(0, &["A fresh node could pull all of 3 images"]);

        public.answer("/gone/manifests/1", Response::error(404, "MANIFEST_UNKNOWN", "unknown"));
        public.push_image("moved:1", &runnable().build());
        let run = audit(node, &["-n", "audited", "-o", "json"]);
        run.assert(1, &[]);
        for (name, expected) in [
            ("gone", "fail manifest.not_found"),
            ("moved", "pass manifest.tag_moved"),
            ("private", "pass"),
        ] {
            assert_eq!(outline(&run, &format!("audited/deployment/{name}")), expected, "{run}");
        }
        let hosts = ["audited.test:443", "blobs.audited.test:443", "own.audited.test:443"];
        assert_eq!(run.report()["hosts_needed"], json!(hosts));
        let text = audit(node, &["-n=audited"]);
        print!("{}", text.assert(1, &["could not pull 1 of 3", "audited/deployment/gone"]).stdout);
        assert_nothing_is_left();
        kubectl(&["delete", "deployments", "--all", "-n=audited"]);
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn what_is_only_due_to_run_is_probed_with_its_accounts_secrets() {
    without_agents(|node| {
        let registry = node.registry("due.test");
        registry.require(CI);
        registry.push("app:1");
        node.keep_secret(STALE);
        let tenant = Tenant::new("due");
        tenant.pull_secret("current", "due.test", CI);
        tenant.pull_secret("expired", "due.test", STALE);
        let patch = json!({"imagePullSecrets": [{"name": "current"}]}).to_string();
        kubectl(&["patch", "serviceaccount/default", "-n=due", "--patch", &patch]);
        tenant.deployment("idle", "due.test/app:1", 0, on_node1);
        let mut spec = json!({"restartPolicy": "Never"});
        spec["containers"] = json!([{"name": "app", "image": "due.test/app:1"}]);
        on_node1(&mut spec);
        with_secret("expired")(&mut spec);
        let job = json!({"spec": {"template": {"spec": spec}}});
        let mut object = json!({"apiVersion": "batch/v1", "kind": "CronJob"});
        object["metadata"] = json!({"name": "yearly", "namespace": "due"});
        object["spec"] = json!({"schedule": "0 0 30 2 *", "jobTemplate": job});
        apply(&object.to_string());

        let run = audit(node, &["-n=due", "-o=json"]);
        run.assert(1, &["due/expired"]);
        assert_eq!(outline(&run, "due/deployment/idle"), "pass");
        assert!(outline(&run, "due/cronjob/yearly").starts_with("fail auth.bad_credentials"));
        kubectl(&["label", "deployment/idle", "-n=due", "app=idle"]);
        // The nodes have their sandbox images from no registry.
        audit(node, &["-A", "-l=app=idle"]).assert(0, &["left out", BUSYBOX, "localhost/pause"]);
        kubectl(&["delete", "deployments,cronjobs", "--all", "-n=due"]);
    });
}

/// `make bench-audit`. No scheduler takes the pods, so they are only objects.
#[test]
#[ignore = "make bench-audit"]
fn benchmark() {
    const IMAGES: usize = 500;
    without_agents(|node| {
        let registry = node.registry(Site::https("many.test").away(Duration::from_millis(40)));
        let small = || ImageSpec::with_layers(vec![ImageSpec::random_layer(4 << 10); 3]).build();
        (0..IMAGES).for_each(|n| registry.push_image(&format!("app-{n}:1"), &small()));
        let (_tenant, user) = (Tenant::new("many"), as_user(&binary(), &admins_kubeconfig()));
        let meter = ["time", "-qf%M", "-o/run/peak"].map(String::from);
        let pod = |n: usize| {
            let image = format!("many.test/app-{}:1", n % IMAGES);
            let mut spec =
                json!({"schedulerName": "none", "containers": [{"name": "app", "image": image}]});
            on_node1(&mut spec);
            let metadata = json!({"name": format!("pod-{n}"), "namespace": "many"});
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        };
        let [few, many] = [0..IMAGES, IMAGES..10 * IMAGES].map(|new| {
            let (count, pods) = (new.end, new.map(pod).collect::<Vec<_>>());
            let list = json!({"apiVersion": "v1", "kind": "List", "items": pods});
            kubectl(&["create", "-f", &write("/run/pods.json", list.to_string())]);
            let mut runs = [(); 3].map(|()| {
                let began = Instant::now();
                let run = run_as(node, &[&meter, &user[..]].concat(), &["audit", "-n=many"]);
                run.assert(0, &["all of 500 images"]);
                let peak: u64 = fs::read_to_string("/run/peak").unwrap().trim().parse().unwrap();
                (began.elapsed(), peak.div_ceil(1024))
            });
            runs.sort();
            println!("{count} pods, {IMAGES} images: {:.1?}, {} MiB", runs[1].0, runs[1].1);
            runs[1]
        });
        assert!(many.0 < Duration::from_secs(30) && many.1 < 100, "a target is missed");
        assert!(many.0 <= few.0 * 10 && many.1 <= few.1 * 10, "it grows faster than the pods");
    });
}
