//! The cures of `why`, applied by its script on a real kubelet.

use std::{path::Path, sync::LazyLock};

use serde_json::{Value, json};

use super::{
    Tenant, apply, assert_holds,
    audit::{on_node1, runnable},
    binary, eventually, get, kubectl,
    why::{HOME, admins_kubeconfig, as_user, run_as, why},
    with_secret, without_agents,
};
use crate::{
    CI, STALE,
    support::{Cert, Image, Login, Node, Registry, Response, Run, Site, items, sh, write},
};

const MARK: &str = "/run/user/was-run";
/// It leaves [`MARK`] if a shell takes any of it for code.
const HOSTILE: &str = r#"it's "$(touch /run/user/was-run)" `touch /run/user/was-run`"#;
const ODD_LOGIN: Login = Login { user: "robot$ci", password: r#"a'b"c\d $(e) %s"# };

fn registry(node: &Node, host: &str, login: Option<Login>, images: &[&str]) -> Registry {
    // One for all names. Many private images would hide the one that a probe's pod can borrow.
    static IMAGE: LazyLock<Image> = LazyLock::new(|| runnable().build());
    let registry = node.registry(host);
    if let Some(login) = login {
        registry.require(login);
    }
    for name in images {
        registry.push_image(name, &IMAGE);
    }
    registry
}

fn pod_spec(image: &str, secret: Option<&str>) -> Value {
    let containers = json!([{"name": "app", "image": image}]);
    let secrets: Vec<_> = secret.iter().map(|name| json!({"name": name})).collect();
    let mut spec = json!({"containers": containers, "imagePullSecrets": secrets});
    spec["terminationGracePeriodSeconds"] = json!(0);
    on_node1(&mut spec);
    spec
}

impl Tenant {
    /// A Deployment, StatefulSet, DaemonSet, Job or CronJob. `edit` gets the whole object.
    fn workload(&self, kind: &str, name: &str, mut pod: Value, edit: impl FnOnce(&mut Value)) {
        let labels = json!({"app": name});
        let is_batch = kind.ends_with("Job");
        if is_batch {
            pod["restartPolicy"] = json!("Never");
        }
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let spec = match kind {
            "Job" => json!({"backoffLimit": 0, "template": template}),
            "CronJob" => {
                json!({"schedule": "0 3 29 2 *", "jobTemplate": {"spec": {"template": template}}})
            }
            _ => json!({"selector": {"matchLabels": labels}, "template": template}),
        };
        let version = if is_batch { "batch/v1" } else { "apps/v1" };
        let metadata = json!({"name": name, "namespace": self.0});
        let mut object =
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec});
        edit(&mut object);
        apply(&object.to_string());
    }

    fn kubectl(&self, args: &[&str]) -> String {
        kubectl(&[&["-n", &self.0], args].concat())
    }

    /// A secret of this type, with this Docker config.
    fn secret(&self, name: &str, kind: &str, auths: &Value) {
        let file = format!("--from-literal=.dockerconfigjson={}", json!({"auths": auths}));
        self.kubectl(&["create", "secret", "generic", name, "--type", kind, &file]);
    }

    fn account_secret(&self, account: &str, secret: &str) {
        let patch = json!({"imagePullSecrets": [{"name": secret}]}).to_string();
        self.kubectl(&["patch", "serviceaccount", account, "-p", &patch]);
    }

    /// The uids of its pods, once there are `count` and all of them run.
    fn await_running(&self, count: usize) -> Vec<Value> {
        eventually("every pod runs", || {
            let pods = get(&self.0, &["pods"]);
            let pods = items(&pods["items"]);
            let runs = |pod: &Value| pod["status"]["containerStatuses"][0]["ready"] == true;
            let uids = pods.iter().map(|pod| pod["metadata"]["uid"].clone());
            (pods.len() == count && pods.iter().all(runs)).then(|| uids.collect())
        })
    }

    fn remove_workloads(&self) {
        self.kubectl(&["delete", "deploy,sts,ds,cronjobs,jobs", "--all", "--wait=false"]);
    }
}

fn auth(login: Login) -> Value {
    json!({"auth": login.encoded()})
}

/// Runs what `why -o script` has printed, which must pass ShellCheck.
fn run_script(node: &Node, script: &Run, login: Option<Login>) -> Run {
    let file = write("/run/fix.sh", &script.stdout);
    let lint = node.exec(&["shellcheck", &file]);
    assert_eq!(lint.code, Some(0), "{lint}{script}");
    let mut words = vec!["env".to_owned(), format!("KUBECONFIG={HOME}/.kube/config")];
    words.extend(login.map(|login| format!("REGISTRY_USERNAME={}", login.user)));
    words.extend(login.map(|login| format!("REGISTRY_PASSWORD={}", login.password)));
    run_as(node, &words, &["sh", &file])
}

/// `make demo-why` shows what this writes to standard error.
#[test]
#[ignore = "make test-kubernetes"]
fn demo() {
    const PRIVATE: &str = "registry.shop.test";
    const BANK: &str = "registry.bank.test";
    without_agents(|node| {
        let images = ["api:1", "cart:1", "billing:1", "search:7", "web:v1.4.2", "web:latest"];
        let tags = json!({"name": "web", "tags": ["latest", "v1.4.2"]});
        registry(node, PRIVATE, Some(CI), &images).answer("/web/tags/", Response::json(200, &tags));
        registry(node, BANK, Some(CI), &["pay:1"]);
        node.keep_secret(CI);
        node.keep_secret(STALE);
        let shop = Tenant::new("shop");
        shop.pull_secret("shop-registry", PRIVATE, CI);
        shop.pull_secret("bank", BANK, STALE);
        shop.secret("cart-login", "Opaque", &json!({PRIVATE: auth(CI)}));
        shop.kubectl(&["create", "serviceaccount", "billing"]);
        let spec = |image: &str, secret| pod_spec(&format!("{PRIVATE}/{image}"), secret);
        shop.workload("Deployment", "search", spec("search:7", Some("shop-registry")), |_| {});
        shop.await_running(1);
        shop.workload("Deployment", "search", spec("search:8", Some("shop-registry")), |_| {});
        shop.workload("Deployment", "api", spec("api:1", Some("regcred")), |_| {});
        shop.workload("StatefulSet", "cart", spec("cart:1", Some("cart-login")), |_| {});
        shop.workload("Deployment", "billing", spec("billing:1", None), |object| {
            object["spec"]["template"]["spec"]["serviceAccountName"] = json!("billing");
        });
        shop.workload("Deployment", "web", spec("web:1.4.2", Some("shop-registry")), |object| {
            object["metadata"]["annotations"] = json!({"meta.helm.sh/release-name": "shop"});
            object["spec"]["replicas"] = json!(2);
        });
        shop.workload(
            "Deployment",
            "pay",
            pod_spec(&format!("{BANK}/pay:1"), Some("bank")),
            |_| {},
        );
        shop.await_stuck(7);
        shop.account_secret("billing", "shop-registry");

        let narrate =
            |command: &str, run: &Run| eprint!("\n$ {command}\n{}{}", run.stderr, run.stdout);
        let run = why(node, &["-n", "shop"]);
        narrate("kubectl pullprobe why -n shop", &run);
        let screen = run.assert(1, &[]).stdout.lines().take(12).collect::<Vec<_>>().join("\n");
        let mistakes = ["regcred", "Opaque", "service account", "v1.4.2", "revision 1", "bank"];
        assert_holds(&screen, &mistakes);
        assert_holds(&screen, &["6 workloads (7 pods)", "Helm release shop", "-o script"]);
        assert!(run.stdout.lines().count() <= 80, "{run}");

        let script = why(node, &["-n", "shop", "-o", "script"]);
        let fix = run_script(node, &script, Some(CI));
        eprint!("\n$ export REGISTRY_USERNAME=ci REGISTRY_PASSWORD=…");
        narrate("kubectl pullprobe why -n shop -o script | sh", fix.assert(0, &[]));
        run_script(node, &script, Some(CI)).assert(0, &[]);
        shop.await_running(7);
        let run = why(node, &["-n", "shop"]);
        narrate("kubectl pullprobe why -n shop", run.assert(0, &["no pull problem"]));
        shop.remove_workloads();
    });
}

const PRIVATE: &str = "private.kinds.test";
const PUBLIC: &str = "public.kinds.test";
const VAULT: &str = "vault.kinds.test";
const PAID: &str = "paid.kinds.test";
const PULL_SECRET: &str = "kubernetes.io/dockerconfigjson";

/// Ten pods that are stuck, each in its own way.
fn stuck_kinds(tenant: &Tenant) {
    let private = |name: &str, secret| pod_spec(&format!("{PRIVATE}/{name}:1"), secret);
    let public = |name: &str, secret| pod_spec(&format!("{PUBLIC}/{name}"), secret);
    tenant.pull_secret("good", PRIVATE, CI);
    tenant.pull_secret("hub", "docker.io", STALE);
    tenant.secret("opaque", "Opaque", &json!({VAULT: auth(CI)}));
    tenant.secret("shared", PULL_SECRET, &json!({PAID: auth(STALE), "other.test": auth(CI)}));
    tenant.secret("broken", PULL_SECRET, &json!({PUBLIC: {"auth": "dG9rZW4="}}));
    tenant.kubectl(&["create", "serviceaccount", "logs"]);
    tenant.account_secret("logs", "hub");

    let mut db = public("app:1", Some(HOSTILE));
    db["initContainers"] = json!([{"name": "setup", "image": format!("{PRIVATE}/db:1")}]);
    db["initContainers"][0]["command"] = json!(["/bin/sleep", "0"]);
    tenant.workload("StatefulSet", "db", db, |object| {
        let release = format!("{HOSTILE}\ntouch {MARK}");
        object["metadata"]["annotations"] = json!({"meta.helm.sh/release-name": release});
    });
    tenant.workload("DaemonSet", "logs", private("logs", None), |object| {
        object["spec"]["template"]["spec"]["serviceAccountName"] = json!("logs");
        object["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    });
    tenant.workload("Job", "migrate", private("migrate", None), |_| {});
    tenant.workload("CronJob", "nightly", private("nightly", None), |_| {});
    tenant.kubectl(&["create", "job", "nightly-29975100", "--from=cronjob/nightly"]);
    tenant.workload(
        "Deployment",
        "pay",
        pod_spec(&format!("{PAID}/pay:1"), Some("shared")),
        |_| {},
    );
    tenant.workload("Deployment", "parse", public("parse:1", Some("broken")), |_| {});
    tenant.workload("StatefulSet", "cache", public("cache:typo", None), |_| {});
    let owner = get(&tenant.0, &["configmap/kube-root-ca.crt"])["metadata"].take();
    tenant.workload("Deployment", "owned", private("owned", Some("wanted")), |object| {
        object["metadata"]["ownerReferences"] = json!([{
            "apiVersion": "v1", "kind": "ConfigMap", "controller": true,
            "name": owner["name"], "uid": owner["uid"],
        }]);
    });
    tenant.pod("tool", &format!("{VAULT}/tool:1"), with_secret("opaque"));
    tenant.pod("scheme", &format!("https://{PUBLIC}/scheme:1"), |_| {});
    eventually("the pods are stuck", || {
        let pods = tenant.kubectl(&["get", "pods", "--no-headers"]);
        let is_early = ["Pending", "Creating", "Init:0/1"].iter().any(|state| pods.contains(state));
        (pods.lines().count() == 10 && !is_early).then_some(())
    });
    tenant.kubectl(&["set", "image", "sts/cache", &format!("app={PUBLIC}/cache:1")]);
}

#[test]
#[ignore = "make test-kubernetes"]
fn every_kind_of_script_bears_two_runs_and_takes_no_name_for_code() {
    without_agents(|node| {
        let images = ["db:1", "logs:1", "migrate:1", "nightly:1", "owned:1"];
        registry(node, PRIVATE, Some(CI), &images);
        registry(node, PUBLIC, None, &["app:1", "parse:1", "cache:1", "scheme:1"]);
        registry(node, VAULT, Some(CI), &["tool:1"]);
        registry(node, PAID, Some(ODD_LOGIN), &["pay:1"]);
        for login in [CI, STALE, ODD_LOGIN] {
            node.keep_secret(login);
        }
        let tenant = Tenant::new("kinds");
        Tenant::new("lender").pull_secret("wanted", PRIVATE, STALE);
        stuck_kinds(&tenant);

        let user = as_user(&binary(), &admins_kubeconfig());
        let config = format!("--kubeconfig={HOME}/.kube/config");
        let configure = |args: &[&str]| {
            kubectl(&[&["config", &config], args].concat());
            sh(&["chmod", "644", &format!("{HOME}/.kube/config")]);
        };
        configure(&["rename-context", "test", HOSTILE]);
        let text = run_as(node, &user, &["why", "-n=kinds"]);
        text.assert(1, &["lender", "ConfigMap/kube-root-ca.crt"]);
        let script = run_as(node, &user, &["why", "-n=kinds", "-o=script"]);
        configure(&["unset", "current-context"]);
        let shared = || get("kinds", &["secret/shared"])["data"].take();
        let before = shared();

        // Without a login, all the rest is done.
        let partial = run_script(node, &script, None);
        assert_holds(&partial.assert(1, &[]).stderr, &["REGISTRY_USERNAME", "deployment/pay"]);
        assert_eq!(partial.stderr.matches("was not fixed").count(), 1, "{partial}");
        run_script(node, &script, Some(ODD_LOGIN)).assert(0, &[]);
        let running = tenant.await_running(9);
        run_script(node, &script, Some(ODD_LOGIN)).assert(0, &[]);
        assert_eq!(tenant.await_running(9), running, "a further run replaces no pod");
        tenant.kubectl(&["create", "job", "next", "--from=cronjob/nightly"]);
        tenant.await_running(10);

        let secrets = get("kinds", &["ds/logs"])["spec"]["template"]["spec"].take();
        assert_eq!(secrets["imagePullSecrets"], json!([{"name": "hub"}, {"name": "good"}]));
        assert_eq!(get("kinds", &["deploy/owned"])["metadata"]["generation"], 1);
        assert_eq!(shared(), before);
        assert!(!Path::new(MARK).exists());

        // Someone has since put another registry's login where the script wrote its own.
        let written = "paid-kinds-test-login";
        tenant.kubectl(&["delete", "secret", written]);
        tenant.secret(written, PULL_SECRET, &json!({PAID: auth(CI), "z.test": auth(CI)}));
        assert_holds(&run_script(node, &script, Some(CI)).assert(1, &[]).stderr, &["has changed"]);
        tenant.remove_workloads();
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn only_a_visible_change_makes_a_pass_and_a_nodes_fix_stays_a_comment() {
    without_agents(|node| {
        registry(node, "late.test", Some(CI), &["app:1"]);
        let flaky = registry(node, "flaky.test", None, &["app:1"]);
        flaky.rule(|request| {
            let is_runtime =
                request.header("user-agent").is_some_and(|it| !it.contains("pullprobe"));
            is_runtime.then(|| Response::status(503))
        });
        let ca = Cert::root("Example Corp Root");
        node.registry(Site::https("untrusted.test").cert(ca.issue("untrusted.test"))).push("app:1");
        let tenant = Tenant::new("changed");
        tenant.workload("Deployment", "late", pod_spec("late.test/app:1", Some("login")), |_| {});
        tenant.pod("flaky", "flaky.test/app:1", |_| {});
        tenant.pod("untrusted", "untrusted.test/app:1", |_| {});
        tenant.await_stuck(3);

        why(node, &["-n=changed", "flaky"]).assert(3, &["did not recur"]);
        let script = why(node, &["-n=changed", "untrusted", "-o=script"]);
        script.assert(1, &["debug node/node1", "\n#1|#!/bin/sh"]);
        assert_holds(&run_script(node, &script, None).assert(1, &[]).stderr, &["on the node"]);

        // After its fourth try, kubelet waits for over a minute.
        let pod = get("changed", &["pods", "-l=app=late"])["items"][0]["metadata"]["name"].take();
        let pod = pod.as_str().unwrap();
        for pod in [pod, "untrusted"] {
            eventually("it has tried four times", || {
                (tenant.await_event(pod, "Pulling")["count"].as_u64()? >= 4).then_some(())
            });
        }
        tenant.pull_secret("login", "late.test", CI);
        for view in ["--view=daemon", "--view=caller"] {
            let run = why(node, &["-n=changed", "deploy/late", view]);
            run.assert(0, &["can pull now", &format!("delete pod {pod}")]);
        }
        let file = node.hosts_file("untrusted.test", "ca.crt", ca.pem());
        why(node, &["-n=changed", "untrusted"]).assert(0, &["can pull now", &file]);
        let script = why(node, &["-n=changed", "deploy/late", "-o=script"]);
        for _ in 0..2 {
            run_script(node, script.assert(0, &[]), None).assert(0, &[]);
        }
        tenant.kubectl(&["rollout", "status", "deploy/late", "--timeout=40s"]);
        tenant.remove_workloads();
    });
}
