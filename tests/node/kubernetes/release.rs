//! `audit` of what is not applied yet: a file's objects, and names in another registry.

use std::{
    fs,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    Tenant,
    admission::Webhook,
    assert_holds,
    audit::{audit, on_node1, outline},
    binary, kubectl,
    why::{admins_kubeconfig, as_user, assert_nothing_is_left, run_as},
    with_secret, without_agents,
};
use crate::{
    CI, STALE,
    support::{ImageSpec, Login, Site, items, write},
};

/// As a chart renders it. `more` are further fields of the pod's spec, in YAML's flow style.
fn deployment(name: &str, image: &str, more: &str) -> String {
    format!(
        "---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: {name}}}
spec:
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:
      containers:
      - name: app
        image: {image}
        resources: {{limits: {{cpu: 1}}}}
      nodeSelector: {{kubernetes.io/hostname: node1}}
      {more}
"
    )
}

fn secret(name: &str, registry: &str, login: Login) -> String {
    let config = json!({"auths": {registry: {"auth": login.encoded()}}}).to_string();
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name},
        "type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": config},
    });
    format!("---\n{secret}\n")
}

fn everything() -> String {
    kubectl(&["get", "deployments,secrets,serviceaccounts,namespaces", "-A", "-o=name"])
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_chart_is_judged_as_the_cluster_would_run_it() {
    without_agents(|node| {
        let registry = node.registry("chart.test");
        registry.require(CI);
        registry.push("mirror/web:1");
        registry.push("api:v2");
        node.keep_secret(STALE);
        let tenant = Tenant::new("chart");
        tenant.pull_secret("good", "chart.test", CI);
        tenant.pull_secret("own", "chart.test", STALE);
        let _webhook = Webhook::start(node, "chart");
        let account = "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}, \
                       imagePullSecrets: [{name: own}]}\n";
        let web = deployment("web", "chart.test/upstream/web:1", "serviceAccountName: web");
        let sound = [web, account.into(), secret("own", "chart.test", CI)].concat();
        let sound = write("/run/chart/sound.yaml", sound);
        let before = everything();

        // The file's account and secret count, though the cluster lacks one and has another.
        let run = audit(node, &["-n=chart", "-f", &sound, "-o=json"]);
        let report = run.assert(0, &["chart.test/mirror/web:1"]).report();
        assert_eq!(
            (&report["not_checked"], &report["hosts_are_partial"]),
            (&json!([]), &json!(false))
        );

        // No webhook is there to ask in a namespace that does not exist.
        let run = audit(node, &["-n=unborn", "-f", &sound, "--view=caller", "-o=json"]);
        run.assert(1, &["chart.test/upstream/web:1", "does not exist yet"]);
        let new = deployment("api", "chart.test/api:v2", "imagePullSecrets: [{name: own}]");
        let new = write("/run/new.yaml", new + &secret("own", "chart.test", CI));
        audit(node, &["-n=unborn", "-f", &new, "--view=caller"]).assert(0, &["No node was asked"]);

        let faulty = [
            deployment("typo", "chart.test/api:2", "imagePullSecrets: [{name: good}]"),
            deployment("lost", "chart.test/api:v2", "imagePullSecrets: [{name: regcred}]"),
        ];
        write("/run/chart/faulty.yaml", faulty.concat());
        let run = audit(node, &["-n=chart", "-f=/run/chart"]);
        print!("{}", run.stdout);
        run.assert(1, &["chart/deployment/typo", "faulty.yaml:12", "chart.test/api:v2"]);
        run.assert(1, &["chart/deployment/lost", "faulty.yaml:27", "regcred", "good"]);
        assert_eq!(everything(), before);
        assert_nothing_is_left();

        // This one may not list nodes, start a pod, or even try one.
        let pipeline = tenant.user_who_may("get,list", "pods,secrets,serviceaccounts");
        let gate =
            |args: &[&str]| run_as(node, &pipeline, &[&["audit", "-n=chart"], args].concat());
        let run = gate(&["-f=/run/chart/faulty.yaml", "-o=json"]);
        assert!(
            outline(&run, "chart/deployment/typo").starts_with("fail manifest.not_found"),
            "{run}"
        );
        assert!(outline(&run, "chart/deployment/lost").starts_with("fail auth."), "{run}");
        gate(&["-f", &new, "--strict"]).assert(3, &["no node was seen", "is partial"]);
        gate(&["-f", &new, "--strict", "--view=caller"]).assert(0, &["as written"]);

        let broken = write("/run/broken.yaml", "kind: Pod\nspec:\n  containers: [\nkind: x: y\n");
        assert_holds(&gate(&["-f", &broken]).assert(2, &[]).stderr, &["broken.yaml", "line "]);
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_move_lists_what_is_missing_and_what_differs() {
    without_agents(|node| {
        let old = node.registry("old.moving.test");
        let new = node.registry("new.moving.test");
        new.require(CI);
        let tenant = Tenant::new("moving");
        tenant.pull_secret("previous", "old.moving.test", CI);
        tenant.pull_secret("next", "new.moving.test", CI);
        new.push_image("hub/copied:1", &old.push("copied:1"));
        old.push("forgotten:1");
        for (registry, name) in [(&old, "rebuilt:1"), (&new, "hub/rebuilt:1")] {
            let layers = vec![ImageSpec::random_layer(1 << 10)];
            registry.push_image(name, &ImageSpec::with_layers(layers).build());
        }
        for name in ["copied", "forgotten", "rebuilt"] {
            tenant.deployment(name, &format!("old.moving.test/{name}:1"), 0, |spec| {
                on_node1(spec);
                with_secret("previous")(spec);
            });
        }
        let moving = |more: &[&str]| {
            let rule = "--rewrite=old.moving.test=new.moving.test/hub";
            audit(node, &[&["-n=moving", rule, "--pull-secret=next"], more].concat())
        };

        let run = moving(&["-o=json"]);
        for (name, expected) in [
            ("copied", "pass"),
            ("forgotten", "fail manifest.not_found"),
            ("rebuilt", "pass manifest.tag_moved"),
        ] {
            assert_eq!(outline(&run, &format!("moving/deployment/{name}")), expected, "{run}");
        }
        let report = run.assert(1, &[]).report();
        let copy = |copy: &Value| json!([copy["from"], copy["to"], copy["reason"]]);
        let expected = [("forgotten", "missing"), ("rebuilt", "differs")].map(|(name, reason)| {
            json!([
                format!("old.moving.test/{name}:1"),
                format!("new.moving.test/hub/{name}:1"),
                reason
            ])
        });
        assert_eq!(items(&report["to_copy"]).iter().map(copy).collect::<Vec<_>>(), expected);
        assert_eq!(report["hosts_needed"], json!(["new.moving.test:443"]));
        assert_eq!(report["hosts_are_partial"], true);

        let command =
            "docker://old.moving.test/forgotten:1 docker://new.moving.test/hub/forgotten:1";
        print!("{}", moving(&["--view=caller"]).assert(1, &["skopeo copy --all", command]).stdout);
        let mistyped = ["-n=moving", "--rewrite=olt.moving.test=b.test", "--view=caller"];
        audit(node, &mistyped).assert(3, &["no image has that name"]);
        kubectl(&["delete", "deployments", "--all", "-n=moving"]);
    });
}

/// `make bench-audit`. Each workload of the chart is a Deployment, a Service and a ConfigMap.
#[test]
#[ignore = "make bench-audit"]
fn benchmark() {
    const IMAGES: usize = 50;
    without_agents(|node| {
        let registry = node.registry(Site::https("charted.test").away(Duration::from_millis(40)));
        registry.require(CI);
        let small = || ImageSpec::with_layers(vec![ImageSpec::random_layer(4 << 10); 3]).build();
        (0..IMAGES).for_each(|n| registry.push_image(&format!("app-{n}:1"), &small()));
        let _tenant = Tenant::new("charted");
        let meter = ["time", "-qf%M", "-o/run/peak"].map(String::from);
        let user = [&meter[..], &as_user(&binary(), &admins_kubeconfig())].concat();
        let workload = |n: usize| {
            let name = format!("app-{n}");
            let image = format!("charted.test/app-{}:1", n % IMAGES);
            let other = |kind: &str, body: &str| {
                format!("---\napiVersion: v1\nkind: {kind}\nmetadata: {{name: {name}}}\n{body}\n")
            };
            deployment(&name, &image, "imagePullSecrets: [{name: login}]")
                + &other("Service", "spec: {ports: [{port: 80}]}")
                + &other("ConfigMap", "data: {level: info}")
        };
        let [few, many] = [IMAGES, 10 * IMAGES].map(|count| {
            let chart: String = (0..count).map(workload).collect();
            let chart = write("/run/chart.yaml", chart + &secret("login", "charted.test", CI));
            let mut runs = [(); 3].map(|()| {
                let began = Instant::now();
                let run = run_as(node, &user, &["audit", "-n=charted", "-f", &chart]);
                run.assert(0, &["A fresh node could pull all of 50 images"]);
                let peak: u64 = fs::read_to_string("/run/peak").unwrap().trim().parse().unwrap();
                (began.elapsed(), peak.div_ceil(1024))
            });
            runs.sort();
            let (time, memory) = runs[1];
            println!("a chart of {} objects, {IMAGES} images: {time:.1?}, {memory} MiB", 3 * count);
            runs[1]
        });
        assert!(many.0 <= few.0 * 10 && many.1 <= few.1 * 10, "it grows faster than the objects");
        assert!(few.0 < Duration::from_secs(10), "the target of 10 s is missed");
    });
}
