//! The chart's values, and its releases through real Helm.

use std::fs;

use serde_json::Value;

use super::{
    Tenant, agent_on, assert_holds, checkout, daemonset::agent_may_read, eventually, get, kubectl,
    render, with_agents,
};
use crate::support::{Node, booted, sh, write};

const CHART: &str = "deploy/helm/pullprobe";

fn helm(args: &[&str]) -> String {
    sh(&[&["helm", "-n=pullprobe"], args].concat())
}

/// Runs `body` with the agent's image and namespace in place, and then removes Helm's release.
fn with_helm(body: impl FnOnce(&mut Node)) {
    with_agents(|node| {
        let objects = write("/run/chart-objects.yaml", render(&[]));
        kubectl(&["delete", "--cascade=foreground", "-f", &objects]);
        body(node);
        helm(&["uninstall", "pullprobe", "--cascade=foreground", "--wait"]);
        // Helm may return first, and the next test's `apply` would not bring them back.
        eventually("its objects are gone", || {
            kubectl(&["get", "--ignore-not-found", "-f", &objects]).is_empty().then_some(())
        });
    });
}

fn await_agents() {
    kubectl(&["rollout", "status", "-n=pullprobe", "--timeout=2m", "daemonset/pullprobe"]);
}

/// The dotted path of every value that a schema names.
fn value_paths(schema: &Value) -> Vec<String> {
    let properties = schema["properties"].as_object().into_iter().flatten();
    let paths = properties.flat_map(|(name, inner)| {
        let below = value_paths(inner).into_iter().map(move |path| format!("{name}.{path}"));
        below.chain([name.clone()])
    });
    paths.collect()
}

#[test]
#[ignore = "make test-kubernetes"]
fn the_chart_refuses_a_value_that_would_stop_every_agent() {
    booted("kubernetes", |node| {
        for (value, code) in [
            ("config.interval=1h30m", 0),
            ("config.interval=1d", 1),
            ("config.interval=0s", 1),
            ("config.full_depth_budget=2GiB", 0),
            ("config.full_depth_budget=1.5Gi", 1),
            ("config.full_depth_budget=-1", 1),
            ("allowedSecrets.shop={*}", 1),
            ("allowedSecrets.shop=regcred", 1),
        ] {
            node.exec(&["helm", "template", &checkout(CHART), "--set", value]).assert(code, &[]);
        }
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn every_value_may_be_null() {
    booted("kubernetes", |_| {
        let schema = fs::read(checkout(&format!("{CHART}/values.schema.json"))).unwrap();
        let mut paths = value_paths(&serde_json::from_slice(&schema).unwrap());
        assert!(paths.contains(&"config.full_depth_budget".into()));
        let maps = ["allowedSecrets", "podLabels", "nodeSelector", "monitoring.labels"];
        paths.extend(maps.map(|map| format!("{map}.gone")));
        let defaults = render(&[]);
        for path in paths {
            let rendered = render(&[&format!("{path}=null")]);
            for flaw in ["null", "<nil>", "%!", "gone"] {
                assert!(!rendered.contains(flaw), "{path}: {rendered}");
            }
            if path.starts_with("image") || path.starts_with("metrics") {
                assert_eq!(rendered, defaults, "{path}");
            }
        }
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn helm_installs_the_chart_with_open_metrics_and_removes_it() {
    with_helm(|_| {
        helm(&["install", "pullprobe", &checkout(CHART), "--set=metrics.address=0.0.0.0"]);
        await_agents();
        let pod = agent_on("node2");
        let name = pod["metadata"]["name"].as_str().unwrap();
        let path = format!("--raw=/api/v1/namespaces/pullprobe/pods/{name}:9743/proxy/metrics");
        assert_holds(&kubectl(&["get", &path]), &["# TYPE pullprobe_"]);
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn an_earlier_release_upgrades_with_its_saved_nulls_and_secret_namespaces() {
    with_helm(|node| {
        let _tenant = Tenant::new("saved");
        let earlier = checkout("tests/node/kubernetes/chart-0.1.0");
        let saved = "--set=config.full_depth_budget=null,secretNamespaces={saved}";
        helm(&["install", "pullprobe", &earlier, saved]);
        let chart = checkout(CHART);
        let upgrade = |flags: &[&str]| {
            let notes = helm(&[&["upgrade", "pullprobe", &chart], flags].concat());
            let config = get("pullprobe", &["configmap/pullprobe"])["data"].to_string();
            assert!(!config.contains("full_depth_budget"), "{config}");
            notes
        };

        let notes = upgrade(&["--reuse-values"]);
        assert_holds(&notes, &["ALL secrets in: saved", "--set metrics.port=9743"]);
        assert!(agent_may_read(node, "saved", "database"));

        let steps = "--set=allowedSecrets.saved={regcred},metrics.port=9743";
        let notes = upgrade(&["--reuse-values", steps]);
        assert!(!notes.contains("--set"), "{notes}");
        assert!(agent_may_read(node, "saved", "regcred"));
        assert!(!agent_may_read(node, "saved", "database"));

        let taken_back = "--set=allowedSecrets.saved={},config.interval=null";
        upgrade(&["--reuse-values", taken_back]);
        for flags in [&["--reuse-values"][..], &["--reset-then-reuse-values"], &[]] {
            upgrade(flags);
            assert!(!agent_may_read(node, "saved", "regcred"), "{flags:?}");
        }
        await_agents();
    });
}
