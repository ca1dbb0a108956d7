//! `why`, for someone who has only the binary and a kubeconfig.

use std::{fs, os::unix::fs::PermissionsExt, time::Instant};

use serde_json::{Value, json};

use super::{
    BUSYBOX, Tenant, apply, assert_holds, binary, eventually,
    hung::{EndPulls, faulty_image},
    kubectl,
    logins::cloud,
    with_agents, with_secret, without_agents,
};
use crate::{
    CI, STALE,
    support::{Cut, ImageSpec, Node, Response, Run, items, write},
};

pub const HOME: &str = "/run/user";

/// The command with which an unprivileged user runs `program`, as the holder of `kubeconfig`.
pub fn as_user(program: &str, kubeconfig: &str) -> Vec<String> {
    let copy = write(&format!("{HOME}/pullprobe"), fs::read(program).unwrap());
    fs::set_permissions(&copy, fs::Permissions::from_mode(0o755)).unwrap();
    write(&format!("{HOME}/.kube/config"), kubeconfig);
    let user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", "-i"];
    user.map(String::from).into_iter().chain([format!("HOME={HOME}"), copy]).collect()
}

pub fn admins_kubeconfig() -> String {
    kubectl(&["config", "view", "--flatten"])
}

pub fn run_as(node: &Node, user: &[String], args: &[&str]) -> Run {
    node.exec(&user.iter().map(String::as_str).chain(args.iter().copied()).collect::<Vec<_>>())
}

pub fn why(node: &Node, args: &[&str]) -> Run {
    run_as(node, &as_user(&binary(), &admins_kubeconfig()), &[&["why"], args].concat())
}

/// Every pod and ConfigMap of the cluster.
pub fn objects() -> String {
    kubectl(&["get", "pods,configmaps", "-A", "-o=name"])
}

#[track_caller]
pub fn assert_nothing_is_left() {
    let labelled = "--selector=app.kubernetes.io/name=pullprobe-short-lived";
    assert_eq!(kubectl(&["get", "pods,configmaps", "-A", "-o=name", labelled]), "");
}

impl Tenant {
    pub fn deployment(
        &self,
        name: &str,
        image: &str,
        replicas: u32,
        edit: impl FnOnce(&mut Value),
    ) {
        let mut spec =
            json!({"nodeName": "node1", "containers": [{"name": "app", "image": image}]});
        spec["terminationGracePeriodSeconds"] = json!(0);
        edit(&mut spec);
        let labels = json!({"app": name});
        let template = json!({"metadata": {"labels": labels}, "spec": spec});
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
        let metadata = json!({"name": name, "namespace": self.0});
        let object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec});
        apply(&object.to_string());
    }

    pub fn await_stuck(&self, count: usize) {
        eventually("the pods are stuck", || {
            let pods = kubectl(&["get", "pods", "-n", &self.0]);
            (pods.matches("ImagePull").count() >= count).then_some(())
        });
    }
}

fn results_of(run: &Run, workload: &str) -> Vec<Value> {
    let report = run.report();
    let pods = items(&report["pods"]).iter().filter(|pod| pod["workload"] == workload);
    pods.map(|pod| pod["results"][0].clone()).collect()
}

#[test]
#[ignore = "make test-kubernetes"]
fn either_build_probes_on_the_node_and_leaves_nothing() {
    without_agents(|node| {
        let private = node.registry("private.store.test");
        private.require(CI);
        private.push("checkout:1");
        node.keep_secret(STALE);
        let (cut, layer) = (node.registry("far.store.test"), ImageSpec::random_layer(3 << 20));
        let image = ImageSpec::with_layers(vec![layer]).build();
        cut.push_image("search:1", &image);
        let layer = Response::ok("application/octet-stream", image.blobs[&image.layers[0]].clone());
        cut.answer(&image.layers[0], layer.cut(1 << 20, Cut::Close));
        let store = Tenant::new("store");
        store.pull_secret("login", "private.store.test", STALE);
        store.deployment("checkout", "private.store.test/checkout:1", 2, with_secret("login"));
        store.deployment("search", "far.store.test/search:1", 1, |_| {});
        store.deployment("healthy", BUSYBOX, 1, |_| {});
        store.await_stuck(3);
        kubectl(&["rollout", "status", "-n=store", "deployment/healthy"]);

        // The second is linked to glibc, as `cargo install` leaves it.
        for program in [&binary(), env!("CARGO_BIN_EXE_pullprobe")] {
            let (user, before) = (as_user(program, &admins_kubeconfig()), objects());
            let (began, asked) = (Instant::now(), private.log().len());
            let run = run_as(node, &user, &["why", "-n", "store", "-o", "json"]);
            println!("{program} answered in {:.1?}", began.elapsed());
            run.assert(1, &[]);
            let [first, second] = &results_of(&run, "store/deployment/checkout")[..] else {
                panic!("{run}")
            };
            assert_eq!(first["failure"]["cause"], "auth.bad_credentials", "{run}");
            assert_holds(&first["failure"].to_string(), &["store/login"]);
            assert_eq!(first, second, "the two pods share a probe");
            let search = results_of(&run, "store/deployment/search");
            assert_eq!(search[0]["failure"]["cause"], "layers.truncated", "{run}");
            assert!(items(&run.report()["pods"]).iter().all(|pod| pod["seen_from_node"] == true));
            assert!(!run.stdout.contains("healthy") && private.log().len() > asked, "{run}");
            assert_holds(&run.stderr, &["will start a pod on node1"]);
            assert_eq!(objects(), before);
        }

        why(node, &["-n", "store", "deploy/healthy"]).assert(0, &["no pull problem"]);
        assert_eq!(
            items(&why(node, &["-A", "-l=app=search", "-o=json"]).report()["pods"]).len(),
            1
        );
        assert_holds(&why(node, &["-n=store", "sts/absent"]).assert(2, &[]).stderr, &["not found"]);
        kubectl(&["delete", "deployments", "--all", "-n=store"]);
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_pod_that_waits_for_something_else_starts_no_pod_and_exits_with_0() {
    without_agents(|node| {
        let tenant = Tenant::new("elsewhere");
        tenant.pod("web", "unknown.test/app:1", |spec| {
            spec["volumes"] = json!([{"name": "settings", "configMap": {"name": "web-settings"}}]);
            spec["containers"][0]["volumeMounts"] =
                json!([{"name": "settings", "mountPath": "/s"}]);
        });
        tenant.await_event("web", "FailedMount");
        let run = why(node, &["-n=elsewhere", "pod", "web"]);
        run.assert(0, &["no pull problem", "FailedMount", "web-settings"]);
        assert_eq!(run.stderr, "");
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_hung_pull_of_an_init_container_and_the_pod_behind_it_are_found() {
    without_agents(|node| {
        let (_end, tenant) = (EndPulls, Tenant::new("hanging"));
        let image = faulty_image(node, "hanging.test", Cut::Hang);
        tenant.pod("first", BUSYBOX, |spec| {
            spec["initContainers"] = json!([{"name": "setup", "image": image}]);
        });
        tenant.await_event("first", "Pulling");
        node.registry("waiting.test").push("app:1");
        tenant.pod("later", "waiting.test/app:1", |_| {});
        tenant.await_event("later", "Pulling");
        let run = why(node, &["-n=hanging", "-o=json"]);
        run.assert(1, &["init container setup"]);
        for (pod, cause) in [("first", "layers.stalled"), ("later", "layers.queued")] {
            let result = results_of(&run, &format!("hanging/pod/{pod}")).remove(0);
            assert_eq!(result["failure"]["cause"], cause, "{run}");
        }
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_user_who_may_only_read_pods_gets_kubelets_cause_and_the_missing_permission() {
    without_agents(|node| {
        let tenant = Tenant::new("reader");
        tenant.pod("web", "unlisted.test/app:1", with_secret("login"));
        tenant.await_stuck(1);
        kubectl(&["create", "role", "read", "-n=reader", "--verb=get,list", "--resource=pods"]);
        let account = "--serviceaccount=reader:default";
        kubectl(&["create", "rolebinding", "read", "-n=reader", "--role=read", account]);
        let mut config: Value =
            serde_json::from_str(&kubectl(&["config", "view", "--flatten", "-o=json"])).unwrap();
        let token = kubectl(&["create", "token", "-n=reader", "default"]);
        config["users"][0]["user"] = json!({"token": token.trim()});
        config["contexts"][0]["context"]["namespace"] = json!("reader");
        let user = as_user(&binary(), &config.to_string());

        let run = run_as(node, &user, &["why", "-o=json"]);
        run.assert(1, &["create pods in namespace reader", "reader/login could not be read"]);
        let pod = run.report()["pods"][0].take();
        assert_eq!(pod["results"][0]["failure"]["cause"], "dns.nxdomain", "{run}");
        assert_eq!((&pod["seen_from_node"], &*run.stderr), (&json!(false), ""), "{run}");

        // With every right in a namespace whose pods must be unprivileged.
        kubectl(&["create", "rolebinding", "edit", "-n=reader", "--clusterrole=edit", account]);
        let run = || run_as(node, &user, &["why"]);
        eventually("nodes are missing", || run().stdout.contains("get nodes").then_some(()));
        kubectl(&["create", "clusterrole", "nodes", "--verb=get", "--resource=nodes"]);
        kubectl(&["create", "clusterrolebinding", "nodes", "--clusterrole=nodes", account]);
        eventually("it is not admitted", || run().stdout.contains("PodSecurity").then_some(()));
        assert_nothing_is_left();
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn an_agent_answers_if_it_can_and_a_pod_stands_in_for_a_provider() {
    with_agents(|node| {
        node.registry("agented.test").require(CI);
        node.keep_secret(STALE);
        cloud(node);
        let tenant = Tenant::new("agented");
        tenant.pull_secret("login", "agented.test", STALE);
        tenant.pod("web", "agented.test/app:1", with_secret("login"));
        tenant.pod("cloud", "images.cloud.test/app:typo", |_| {});
        tenant.await_stuck(2);
        let answer = |pod: &str, cause: &str| {
            let run = why(node, &["-n=agented", "-o=json", pod]);
            let pod = run.assert(1, &[]).report()["pods"][0].take();
            assert_eq!(pod["results"][0]["failure"]["cause"], cause, "{run}");
            assert_eq!(pod["seen_from_node"], true, "{run}");
            assert_nothing_is_left();
            run.stderr.contains("will start a pod")
        };
        assert!(!answer("web", "auth.bad_credentials"));
        assert!(answer("cloud", "manifest.not_found"));
    });
}
