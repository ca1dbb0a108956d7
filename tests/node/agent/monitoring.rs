//! `make test-monitoring`: the chart's alerts and dashboard in a real Prometheus.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use serde_json::{Value, json};

use super::{
    Agent, CONFIG, FAST, PAUSE,
    cluster::{Cluster, running_pod, stuck_pod},
    leases::Leases,
    ready_node,
};
use crate::{
    APP, CI, MIRROR, REGISTRY, TAG,
    support::{Response, checkout, items, sealed, sh, wait_until, write},
};

const CHART: &str = "deploy/helm/pullprobe";
const ALL: &str = "--set=monitoring.podMonitor=true,monitoring.prometheusRule=true,\
    monitoring.dashboard=true,monitoring.docsUrl=https://docs.example.test/pullprobe/";

/// A sealed node has a `PATH` of its own.
fn tool(name: &str) -> String {
    std::env::var(format!("PULLPROBE_TEST_{name}")).expect("`make test-monitoring` sets it")
}

fn render(flags: &[&str]) -> Vec<Value> {
    let command = [&tool("HELM"), "template", "pullprobe", &checkout(CHART), "-n=pullprobe"];
    serde_saphyr::from_multiple(&sh(&[&command, flags].concat())).unwrap()
}

fn object<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("no {kind} {name}"))
}

fn dashboard(objects: &[Value]) -> Value {
    let map = object(objects, "ConfigMap", "pullprobe-dashboard");
    serde_json::from_str(map["data"]["pullprobe.json"].as_str().unwrap()).unwrap()
}

/// Null until Prometheus answers.
fn api(path: &str) -> Value {
    let mut response = String::new();
    if let Ok(mut stream) = TcpStream::connect("127.0.0.1:9090") {
        let _ = write!(stream, "GET /api/v1/{path} HTTP/1.0\r\n\r\n");
        let _ = stream.read_to_string(&mut response);
    }
    let body = response.split_once("\r\n\r\n").map_or("", |(_, body)| body);
    serde_json::from_str::<Value>(body).unwrap_or_default()["data"].take()
}

fn has_data(query: &str) -> bool {
    let query: String = url::form_urlencoded::byte_serialize(query.as_bytes()).collect();
    !api(&format!("query?query={query}"))["result"][0].is_null()
}

fn alert(name: &str) -> Option<Value> {
    let alerts = api("alerts");
    let is_it = |it: &&Value| it["labels"]["alertname"] == name && it["state"] == "firing";
    alerts["alerts"].as_array()?.iter().find(is_it).cloned()
}

#[test]
#[ignore = "make test-monitoring"]
fn prometheus_alerts_on_a_deleted_tag_and_answers_every_query_of_the_dashboard() {
    sealed(|node| {
        let registry = ready_node(node);
        registry.push(TAG);
        registry.alter(|_, response| response.header("RateLimit-Remaining", "76;w=21600"));
        node.registry(MIRROR).require(CI);
        let [private, typo] = [format!("{MIRROR}/{TAG}"), format!("{REGISTRY}/typo:1")];
        let pods = [
            running_pod("shop", &[APP], &[]),
            running_pod("closed", &[&private], &["login"]),
            stuck_pod("typo", &[&typo], &[]),
        ];
        Leases::on(&Cluster::with(node, &pods));
        write(CONFIG, format!("watch_running_images = true\nimages = [{APP:?}, {PAUSE:?}]"));
        let agent = Agent::start(node, &[&FAST, &["--depth=manifest"]]);

        // Only the waits differ from what the chart installs.
        let objects = render(&[ALL]);
        let mut rules = object(&objects, "PrometheusRule", "pullprobe")["spec"].clone();
        for rule in rules["groups"][0]["rules"].as_array_mut().unwrap() {
            rule["for"] = json!("1s");
        }
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [write("/run/rules.yaml", rules.to_string())],
            "scrape_configs":
                [{"job_name": "pullprobe", "static_configs": [{"targets": ["127.0.0.1:9742"]}]}],
        });
        let mut prometheus = Command::new(tool("PROMETHEUS"))
            .args(["--config.file", &write("/run/prometheus.yaml", config.to_string())])
            .args(["--storage.tsdb.path=/var/tmp/tsdb", "--web.listen-address=127.0.0.1:9090"])
            .stderr(File::create("/var/log/prometheus.log").unwrap())
            .spawn()
            .unwrap();
        wait_until("the stuck pod fires", || alert("PullprobePodsStuck").is_some());
        wait_until("one image passes and one is unread", || {
            has_data(r#"count(pullprobe_running_images{verdict!="fail"} == 1) == 2"#)
        });
        assert!(!has_data(r#"ALERTS{alertname=~"PullprobeRunning.*|PullprobeImageFails"}"#));

        registry.answer("/app/manifests/", Response::error(404, "MANIFEST_UNKNOWN", "deleted"));
        for name in ["PullprobeRunningImageUnpullable", "PullprobeImageFails"] {
            wait_until(name, || alert(name).is_some());
            assert_eq!(
                alert(name).unwrap()["annotations"]["runbook_url"],
                "https://docs.example.test/pullprobe/causes.md#manifestnot_found"
            );
        }
        let dashboard = dashboard(&objects);
        let targets = items(&dashboard["panels"]).iter().flat_map(|it| items(&it["targets"]));
        let queries: Vec<_> = targets.map(|it| it["expr"].as_str().unwrap()).collect();
        assert!(queries.len() >= items(&dashboard["panels"]).len());
        for query in queries {
            wait_until(query, || has_data(&query.replace("$node", ".*")));
        }
        prometheus.kill().unwrap();
        prometheus.wait().unwrap();
        agent.stop(node);
    });
}

#[test]
#[ignore = "make test-monitoring"]
fn the_pod_monitor_finds_an_open_port_and_the_rules_are_the_tested_ones() {
    sealed(|_| {
        let objects = render(&[ALL, "--set=monitoring.labels.release=stack,logFormat=json"]);
        let [monitor, rule] =
            ["PodMonitor", "PrometheusRule"].map(|kind| object(&objects, kind, "pullprobe"));
        for it in [monitor, rule] {
            assert_eq!(it["apiVersion"], "monitoring.coreos.com/v1");
            assert_eq!(it["metadata"]["labels"]["release"], "stack");
        }
        let set = &object(&objects, "DaemonSet", "pullprobe")["spec"];
        let container = &set["template"]["spec"]["containers"][0];
        let endpoint = &monitor["spec"]["podMetricsEndpoints"][0];
        assert_eq!(monitor["spec"]["selector"], set["selector"]);
        assert_eq!(container["ports"], json!([{"name": endpoint["port"], "containerPort": 9743}]));
        assert_eq!(endpoint["relabelings"][0]["targetLabel"], "instance");
        for flag in ["--metrics-listen=0.0.0.0:9743", "--log-format=json"] {
            assert!(items(&container["args"]).contains(&json!(flag)), "{container}");
        }

        let rules = write("/run/rules.yaml", rule["spec"].to_string());
        sh(&[&tool("PROMTOOL"), "check", "rules", &rules]);
        let tested = fs::read_to_string(checkout("deploy/prometheus/alerts.yaml")).unwrap();
        let linked =
            rule["spec"].to_string().replace("https://docs.example.test/pullprobe", "docs");
        assert!(!rule["spec"].to_string().contains("\"docs/"));
        assert_eq!(linked, serde_saphyr::from_str::<Value>(&tested).unwrap().to_string());
        let map = object(&objects, "ConfigMap", "pullprobe-dashboard");
        assert_eq!(map["metadata"]["labels"]["grafana_dashboard"], "1");
    });
}

#[test]
#[ignore = "make test-monitoring"]
fn values_that_an_earlier_release_lacks_may_be_unset() {
    sealed(|_| {
        let defaults = render(&[]);
        assert_eq!(render(&["--set=monitoring=null,logFormat=null"]), defaults);
        assert!(!json!(defaults).to_string().contains("leases"));
        let unset = "--set=monitoring.labels=null,monitoring.docsUrl=null";
        let objects = render(&[unset, "--set=monitoring.prometheusRule=true"]);
        assert_eq!(objects.len(), defaults.len() + 1);
    });
}
