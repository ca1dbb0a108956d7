//! `why` for workloads whose pods are gone or not yet made, and its answer as a ticket.

use serde_json::{Value, json};

use super::{
    BUSYBOX, Tenant, apply, binary, eventually, kubectl, why::why, with_secret, without_agents,
};
use crate::{
    CI,
    support::{Run, items, write},
};

const NAMESPACE: &str = "hooks";

fn template(image: &str) -> Value {
    let container = json!({"name": "app", "image": image, "command": ["true"]});
    let mut spec =
        json!({"nodeName": "node1", "restartPolicy": "Never", "containers": [container]});
    spec["terminationGracePeriodSeconds"] = json!(0);
    with_secret("login")(&mut spec);
    json!({"spec": spec})
}

fn create(kind: &str, name: &str, spec: &Value) {
    let metadata = json!({"name": name, "namespace": NAMESPACE});
    let object =
        json!({"apiVersion": "batch/v1", "kind": kind, "metadata": metadata, "spec": spec});
    apply(&object.to_string());
}

/// Each as `WORKLOAD PRESENCE CAUSE`.
fn listed(run: &Run) -> Vec<String> {
    let line = |pod: &Value| {
        let cause = &pod["results"][0]["failure"]["cause"];
        format!("{} {} {cause}", pod["workload"], pod["presence"]).replace('"', "")
    };
    let mut lines: Vec<_> = items(&run.report()["pods"]).iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_failed_hook_and_a_cron_job_fail_until_they_are_fixed() {
    without_agents(|node| {
        let private = node.registry("nightly.test");
        private.require(CI);
        let public = node.registry("hooks.test");
        let tenant = Tenant::new(NAMESPACE);
        tenant.pull_secret("login", "nightly.test", CI);
        let job =
            json!({"activeDeadlineSeconds": 15, "template": template("hooks.test/migrate:2")});
        create("Job", "migrate-1", &job);
        let job = json!({"spec": {"template": template("nightly.test/report:2")}});
        create("CronJob", "nightly", &json!({"schedule": "0 3 29 2 *", "jobTemplate": job}));
        tenant.deployment("old", "hooks.test/rolled-past:1", 1, |_| {});
        tenant.await_stuck(2);
        kubectl(&["delete", "deployment", "old", "-n", NAMESPACE]);
        tenant.await_event("migrate-1", "DeadlineExceeded");
        eventually("the pods are gone", || {
            kubectl(&["get", "pods", "-n", NAMESPACE, "-o=name"]).is_empty().then_some(())
        });
        let ask = |words: &[&str]| why(node, &[&["-n", NAMESPACE, "-o=json"], words].concat());
        let expected = [
            "hooks/cronjob/nightly unmade manifest.not_found",
            "hooks/job/migrate-1 gone manifest.not_found",
        ];
        assert_eq!(listed(ask(&["cj/nightly", "job/migrate-1"]).assert(1, &[])), expected);

        kubectl(&["delete", "job", "migrate-1", "-n", NAMESPACE]);
        let run = ask(&[]);
        assert_eq!(listed(run.assert(1, &[])), expected);
        let saved = write("/run/why.json", &run.stdout);
        let ticket = node.exec(&[&binary(), "show", &saved, "-o=markdown"]);
        ticket.assert(
            0,
            &["why: fail", "migrate-1", "| `node1` | `containerd ", "- Kubernetes: `v1."],
        );

        private.push("report:2");
        public.push("migrate:2");
        why(node, &["-n", NAMESPACE]).assert(0, &["job/migrate-1", "run it again"]);
        // A later run has the last word, even before it makes a pod.
        create("Job", "migrate-2", &json!({"suspend": true, "template": template(BUSYBOX)}));
        assert_eq!(listed(ask(&[]).assert(0, &[])), [""; 0]);
        kubectl(&["delete", "cronjobs,jobs", "--all", "-n", NAMESPACE]);
    });
}
