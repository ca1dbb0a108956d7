//! `--pod` and `--file`, on what a real kubelet and a real Helm produce.

use serde_json::{Value, json};

use super::{
    BUSYBOX, Tenant, assert_holds, binary, eventually, get, kubectl, runnable, with_secret,
};
use crate::{
    CI,
    support::{Node, Run, booted, checkout, items, sh},
};

fn probe(node: &Node, pod: &str) -> Run {
    node.exec(&[&binary(), "-o", "json", "--pod", pod])
}

#[track_caller]
fn about_secret(run: &Run) -> Value {
    let result = run.result();
    let mut warnings = items(&result["warnings"]).iter();
    let found = warnings.find(|warning| warning["cause"] == "config.credentials_unusable");
    found.unwrap_or_else(|| panic!("no warning about the secret: {run}")).clone()
}

fn await_waiting(tenant: &Tenant, pod: &str, reasons: &[&str]) {
    eventually(&format!("{pod} waits for {reasons:?}"), || {
        let pod = get(&tenant.0, &["pod", pod]);
        let reason =
            pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"].as_str()?;
        reasons.contains(&reason).then_some(())
    });
}

const FAILED_PULL: &[&str] = &["ErrImagePull", "ImagePullBackOff"];

#[test]
#[ignore = "make test-kubernetes"]
fn a_private_image_passes_with_its_secret_and_fails_without() {
    booted("kubernetes", |node| {
        let registry = node.registry("private.test");
        registry.require(CI);
        registry.push_image("app:1", &runnable().build());
        node.keep_secret(CI);
        let tenant = Tenant::new("private");
        tenant.pull_secret("login", "private.test", CI);

        let pod = tenant.pod("without", "private.test/app:1", with_secret("misspelt"));
        await_waiting(&tenant, "without", FAILED_PULL);
        let run = probe(node, &pod);
        run.assert(1, &["auth.no_credentials", "misspelt"]);
        assert_eq!(about_secret(&run)["evidence"]["is_the_cause"], true, "{run}");

        // Always, or the probe would pass on finding the image that kubelet has pulled.
        let pod = tenant.pod("with", "private.test/app:1", |spec| {
            with_secret("login")(spec);
            spec["containers"][0]["imagePullPolicy"] = json!("Always");
        });
        tenant.await_started("with");
        let run = probe(node, &pod);
        run.assert(0, &[]);
        assert_eq!([run.stage("auth"), run.stage("unpack")], ["pass", "pass"], "{run}");
        assert_eq!(run.report()["pod"]["node"], "node1");
        kubectl(&["delete", "pod", "-n=private", "with"]);
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_missing_secret_is_not_blamed_for_another_fault() {
    booted("kubernetes", |node| {
        let tenant = Tenant::new("herring");
        let pod = tenant.pod("web", "nowhere.test/app:1", with_secret("absent"));
        tenant.await_event("web", "FailedToRetrieveImagePullSecret");
        await_waiting(&tenant, "web", FAILED_PULL);

        let run = probe(node, &pod);
        run.assert(1, &[]);
        assert_eq!(run.result()["failure"]["cause"], "dns.nxdomain", "{run}");
        let warning = about_secret(&run);
        assert_holds(warning["summary"].as_str().unwrap(), &["absent", "not the cause"]);
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_pod_that_is_stuck_for_another_reason_shows_what_it_waits_for() {
    booted("kubernetes", |node| {
        let tenant = Tenant::new("other");
        let pod = tenant.pod("web", BUSYBOX, |spec| {
            spec["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "web-settings"}}]);
        });
        await_waiting(&tenant, "web", &["CreateContainerConfigError"]);

        let run = probe(node, &pod);
        let said = run.assert(0, &[]).report()["pod"].take();
        assert_holds(said["summary"].as_str().unwrap(), &["not this pod's problem"]);
        assert_holds(&said["waiting"].to_string(), &["CreateContainerConfigError", "web-settings"]);
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn helm_template_is_piped_in_and_its_hook_fails() {
    booted("kubernetes", |node| {
        node.registry("shop.test").push("web:1.0.0");
        let chart = checkout("tests/node/kubernetes/shop");
        let release = sh(&["helm", "template", "spring", &chart, "--set=registry=shop.test"]);

        let run = node.exec_with(&[&binary(), "-o", "json", "-f", "-"], &release);
        let report = run.assert(1, &[]).report();
        let [web, hook] = items(&report["results"]) else { panic!("{run}") };
        assert_eq!([&web["image"], &web["verdict"]], ["shop.test/web:1.0.0", "pass"]);
        assert_eq!(hook["failure"]["cause"], "manifest.not_found", "{run}");
        assert_holds(&hook["wanted_by"].to_string(), &["Job", "spring-migrate"]);
    });
}
