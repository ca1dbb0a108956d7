//! `audit` checks the pod that admission would make of a template.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{
    Tenant, apply,
    audit::{audit, on_node1, outline},
    eventually, kubectl,
    why::run_as,
    without_agents,
};
use crate::support::{ImageSpec, Node, Response, items};

/// Replaces `/upstream/` by `/mirror/` in the images of a namespace's new pods, until dropped.
pub struct Webhook;

impl Webhook {
    pub fn start(node: &Node, namespace: &str) -> Self {
        let host = format!("hook.{namespace}.test");
        node.server(host.as_str()).rule(|request| {
            let review: Value = serde_json::from_slice(&request.body).ok()?;
            let written = review["request"]["object"]["spec"]["containers"][0]["image"].as_str()?;
            let image = written.replace("/upstream/", "/mirror/");
            let patch = json!([{"op": "replace", "path": "/spec/containers/0/image", "value": image}]);
            let response = json!({
                "uid": review["request"]["uid"], "allowed": true,
                "patchType": "JSONPatch", "patch": STANDARD.encode(patch.to_string()),
            });
            let answer = json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
            Some(Response::json(200, &answer))
        });
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "mirror"},
            "webhooks": [{
                "name": "mirror.hook.test", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                "clientConfig": {"url": format!("https://{host}/"), "caBundle": STANDARD.encode(node.public_ca.pem())},
            }],
        });
        apply(&configuration.to_string());
        let trial = ["kubectl", "run", "trial", "-n", namespace, "--image=a/upstream/b"];
        let trial = [&trial[..], &["--dry-run=server", "-o=json"]].concat();
        eventually("it is called", || {
            node.exec(&trial).stdout.contains("a/mirror/b").then_some(())
        });
        Self
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        let delete = ["delete", "mutatingwebhookconfiguration", "mirror"];
        let _ = std::process::Command::new("kubectl").args(delete).output();
    }
}

/// A StatefulSet with no pod, which mounts a volume that only its controller adds.
fn stateful_set(namespace: &str, image: &str) -> Value {
    let labels = json!({"app": "db"});
    let mounts = json!([{"name": "data", "mountPath": "/data"}]);
    let mut spec = json!({"containers": [{"name": "app", "image": image, "volumeMounts": mounts}]});
    on_node1(&mut spec);
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet",
        "metadata": {"name": "db", "namespace": namespace},
        "spec": {
            "replicas": 0, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": spec},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        },
    })
}

fn forbid_pods_by_quota(node: &Node, namespace: &str) {
    kubectl(&["create", "quota", "none", "-n", namespace, "--hard=pods=0"]);
    let trial = ["kubectl", "run", "trial", "-n", namespace, "--image=a", "--dry-run=server"];
    eventually("the quota holds", || node.exec(&trial).stderr.contains("quota").then_some(()));
}

#[test]
#[ignore = "make test-kubernetes"]
fn the_name_that_a_webhook_gives_is_checked_and_an_unknown_one_is_no_verdict() {
    without_agents(|node| {
        let registry = node.registry("swapped.test");
        registry.push("mirror/web:1");
        registry.push("upstream/db:1");
        let tenant = Tenant::new("swapped");
        let _webhook = Webhook::start(node, "swapped");
        tenant.deployment("web", "swapped.test/upstream/web:1", 0, on_node1);
        apply(&stateful_set("swapped", "swapped.test/upstream/db:1").to_string());

        let run = audit(node, &["-n=swapped", "-o=json"]);
        assert_eq!(run.assert(1, &["swapped.test/mirror/db:1"]).report()["not_checked"], json!([]));
        assert_eq!(outline(&run, "swapped/deployment/web"), "pass");
        assert_eq!(outline(&run, "swapped/statefulset/db"), "fail manifest.not_found");
        assert_eq!(kubectl(&["get", "pods", "-n=swapped", "-o=name"]), "");

        let reader = tenant.user_who_may(
            "get,list",
            "pods,serviceaccounts,deployments,statefulsets,daemonsets,jobs,cronjobs,nodes",
        );
        run_as(node, &reader, &["audit", "-n=swapped"]).assert(3, &["admission"]);

        forbid_pods_by_quota(node, "swapped");
        let run = audit(node, &["-n=swapped", "-o=json"]);
        run.assert(3, &["admission may give its pods other images", "quota"]);
        assert_eq!(outline(&run, "swapped/deployment/web"), "incomplete manifest.not_found");
        print!("{}", audit(node, &["-n=swapped"]).stdout);
        kubectl(&["delete", "deployments,statefulsets", "--all", "-n=swapped"]);
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_runtime_class_places_a_workload_with_or_without_a_dry_run() {
    without_agents(|node| {
        let registry = node.registry("classed.test");
        let foreign = ImageSpec { architectures: vec!["s390x"], ..ImageSpec::default() };
        registry.push_image("mainframe:1", &foreign.build());
        registry.push("web:1");
        let class = json!({
            "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "z"},
            "handler": "runc", "scheduling": {"nodeSelector": {"kubernetes.io/arch": "s390x"}},
        });
        apply(&class.to_string());
        let tenant = Tenant::new("classed");
        tenant.deployment("web", "classed.test/web:1", 0, on_node1);
        tenant.deployment("z", "classed.test/mainframe:1", 0, |spec| {
            spec["runtimeClassName"] = json!("z");
        });
        let check = || {
            let run = audit(node, &["-n=classed", "-o=json"]);
            let report = run.assert(3, &["no Linux node that is ready can run it"]).report();
            let left_out = items(&report["not_checked"]).iter().map(|gap| &gap["what"]);
            assert!(left_out.eq([&json!("classed/deployment/z")]), "{run}");
            assert_eq!(outline(&run, "classed/deployment/web"), "pass");
        };
        check();
        // With no webhook in the cluster, a refused dry run hides nothing.
        forbid_pods_by_quota(node, "classed");
        check();
        kubectl(&["delete", "deployments", "--all", "-n=classed"]);
    });
}
