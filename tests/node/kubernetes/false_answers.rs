//! Where a mistyped name, or what kubelet reports, could mislead `why`, `audit` or the agent.

use serde_json::{Value, json};

use super::{
    BUSYBOX, Tenant, assert_holds,
    audit::{audit, on_node1, runnable},
    binary, eventually, get, kubectl,
    why::{as_user, run_as, why},
    with_agents, with_secret, without_agents,
};
use crate::{
    CI, STALE,
    support::{ImageSpec, Login, Run, items},
};

impl Tenant {
    /// The command of a user with these rights in every namespace, and no others.
    pub fn user_who_may(&self, verbs: &str, resources: &str) -> Vec<String> {
        let name = &self.0;
        kubectl(&["create", "clusterrole", name, "--verb", verbs, "--resource", resources]);
        let account = format!("--serviceaccount={name}:default");
        kubectl(&["create", "clusterrolebinding", name, "--clusterrole", name, &account]);
        let config = kubectl(&["config", "view", "--flatten", "-o=json"]);
        let mut config: Value = serde_json::from_str(&config).unwrap();
        let token = kubectl(&["create", "token", "-n", name, "default"]);
        config["users"][0]["user"] = json!({"token": token.trim()});
        as_user(&binary(), &config.to_string())
    }
}

fn failure(run: &Run) -> Value {
    run.assert(1, &[]).report()["pods"][0]["results"][0]["failure"].take()
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_mistyped_namespace_or_selector_is_no_pass() {
    without_agents(|node| {
        let tenant = Tenant::new("empty");
        for command in [why, audit] {
            command(node, &["-n=empty"]).assert(0, &[]);
            for (args, said) in [
                (&["-n=emtpy"][..], "the namespace emtpy does not exist"),
                (&["-n=empty", "-l=app=none"], "the selector app=none matches nothing"),
                (&["-A", "-l=app=none"], "the selector app=none matches nothing"),
            ] {
                assert_holds(&command(node, args).assert(2, &[]).stderr, &[said]);
            }
        }

        let user = tenant.user_who_may("list", "pods");
        let unsure = run_as(node, &user, &["why", "-n=emtpy"]);
        print!("{}", unsure.assert(3, &["has no pods, or does not exist", "namespaces"]).stdout);
        let user = Tenant::new("accountant").user_who_may("get,list", "pods,serviceaccounts");
        run_as(node, &user, &["why", "-n=emtpy"]).assert(2, &[]);
        run_as(node, &user, &["why", "-n=empty"]).assert(0, &["unchecked"]);
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_secret_that_kubelet_cannot_parse_is_found_by_why_and_by_the_agent() {
    with_agents(|node| {
        node.registry("unparsed.test").push("app:1");
        let tenant = Tenant::new("unparsed");
        for (name, entry, image) in [
            ("no-colon", json!({"auth": "dG9rZW4="}), "unparsed.test/app:1"),
            ("no-base64", json!({"auth": "u:p"}), "unparsed.test/app:1"),
            ("no-string", json!({"username": "u", "password": 1}), "unparsed.test/app:1"),
            ("present", json!({"auth": "dG9rZW4="}), BUSYBOX),
        ] {
            let file = json!({"auths": {"unparsed.test": entry}});
            let file = format!("--from-literal=.dockerconfigjson={file}");
            let kind = "--type=kubernetes.io/dockerconfigjson";
            kubectl(&["create", "secret", "generic", "-n=unparsed", name, kind, &file]);
            tenant.pod(name, image, with_secret(name));
            assert_holds(&tenant.diagnosis(name), &["config.credentials_unusable", "cannot parse"]);
            let failure = failure(&why(node, &["-n=unparsed", "-o=json", name]));
            assert_eq!(failure["cause"], "config.credentials_unusable");
            assert_eq!(failure["subject"], format!("unparsed/{name}"));
        }
        print!(
            "{}{}",
            tenant.diagnosis("no-colon"),
            why(node, &["-n=unparsed", "no-colon"]).stdout
        );
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn an_index_without_this_platform_fails_after_kubelet_has_tried_it() {
    without_agents(|node| {
        let foreign = ImageSpec { architectures: vec!["s390x"], ..ImageSpec::default() };
        node.registry("foreign.test").push_image("app:1", &foreign.build());
        let tenant = Tenant::new("foreign");
        tenant.pod("web", "foreign.test/app:1", |_| {});
        tenant.await_stuck(1);
        assert_eq!(
            failure(&why(node, &["-n=foreign", "-o=json"]))["cause"],
            "manifest.no_platform"
        );
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn each_refused_secret_is_named() {
    const OLDER: Login = Login { user: "ci", password: "an-older-password" };
    without_agents(|node| {
        let registry = node.registry("refusing.test");
        registry.require(CI);
        registry.push("app:1");
        let tenant = Tenant::new("refused");
        for (name, login) in [("stale", STALE), ("older", OLDER), ("copy", STALE)] {
            node.keep_secret(login);
            tenant.pull_secret(name, "refusing.test", login);
            tenant.deployment(name, "refusing.test/app:1", 0, |spec| {
                on_node1(spec);
                with_secret(name)(spec);
            });
        }
        let run = audit(node, &["-n=refused"]);
        print!("{}", run.assert(1, &["refused/stale", "refused/older", "refused/copy"]).stdout);
        let report = audit(node, &["-n=refused", "-o=json"]).report();
        let named =
            items(&report["images"]).iter().map(|image| items(&image["refused_secrets"]).len());
        assert!(named.eq([2, 1]), "{report}");
        kubectl(&["delete", "deployments", "--all", "-n=refused"]);
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_crash_loop_is_no_hung_pull() {
    with_agents(|node| {
        node.registry("crashing.test").push_image("app:1", &runnable().build());
        let tenant = Tenant::new("crashing");
        tenant.pod("web", "crashing.test/app:1", |spec| {
            spec["containers"][0]["command"] = json!(["/bin/sleep", "0"]);
            spec["containers"][0]["imagePullPolicy"] = json!("Always");
        });
        eventually("it backs off for long", || {
            let status = get("crashing", &["pod/web"])["status"]["containerStatuses"][0].take();
            let backs_off = status["state"]["waiting"]["reason"] == "CrashLoopBackOff";
            (backs_off && status["restartCount"].as_u64() >= Some(3)).then_some(())
        });
        // As after some minutes, when kubelet's limit on Events lets only `Pulling` through.
        kubectl(&["delete", "events", "-n=crashing", "--field-selector=reason=Pulled"]);
        let user = tenant.user_who_may("list", "pods,events");
        run_as(node, &user, &["why", "-n=crashing"]).assert(0, &["CrashLoopBackOff"]);
        assert_eq!(tenant.events("web", "ImagePullDiagnosed").len(), 0);
    });
}
