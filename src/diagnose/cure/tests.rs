use serde_json::{Value, json};

use super::{steps::Step, *};
use crate::model::{Cause, cure::Cure, samples};

/// Of a Deployment with one stuck pod, but for what `other` says.
fn cure(change: &Value, other: &Value) -> Cure {
    let mut cure = json!({
        "image": "corp.test/app:1", "changes": [change], "tried": true,
        "namespace": "shop", "workload": "deployment/web", "managed_by": null,
        "containers": [{"container": "app"}], "inherited_secrets": [],
        "pods": [{"name": "web-1", "uid": "u"}], "rollout": {"kind": "automatic"}, "obstacle": null,
    });
    cure.as_object_mut().unwrap().extend(other.as_object().unwrap().clone());
    serde_json::from_value(cure).unwrap()
}

fn add_secret() -> Value {
    json!({"kind": "add_secret", "name": "good"})
}

#[test]
fn each_kind_of_workload_gets_new_pods_in_its_own_way() {
    let image = json!({"kind": "set_image", "image": "corp.test/app:v1", "origin": "same_release"});
    let retry = json!({"kind": "restart", "reason": "image_pushed"});
    let recreate = json!({"kind": "recreate", "uid": "u"});
    let jobs = json!({"kind": "delete_jobs", "jobs": [{"name": "j", "uid": "u"}]});
    let set = json!({"workload": "statefulset/db", "rollout": {"kind": "delete_pods"}});
    let pod = json!({"workload": "pod/p", "rollout": recreate});
    let cron = json!({"workload": "cronjob/c", "rollout": jobs});
    let hook = json!({"workload": "job/j", "rollout": {"kind": "wait"}, "obstacle": "hook"});
    for (change, workload, expected) in [
        (&add_secret(), &json!({}), "edit"),
        (&retry, &json!({}), "pod"),
        (&add_secret(), &set, "edit await pod"),
        (&image, &pod, "edit"),
        (&add_secret(), &pod, "recreate"),
        (&image, &json!({"workload": "job/j", "rollout": recreate}), "recreate"),
        (&image, &cron, "edit job"),
        (&retry, &cron, ""),
        (&image, &hook, ""),
        (&retry, &hook, ""),
        (&add_secret(), &json!({"obstacle": "operator"}), ""),
        (&retry, &json!({"obstacle": "operator"}), "pod"),
    ] {
        let cure = cure(change, workload);
        let name = |step: &Step<'_>| match step {
            Step::Edit(_) => "edit",
            Step::AwaitController => "await",
            Step::Recreate { .. } => "recreate",
            Step::Delete { kind, .. } => kind,
            Step::WriteLogin { .. } | Step::CopySecret { .. } => "secret",
        };
        let found: Vec<_> = steps::steps(&[&cure]).iter().map(name).collect();
        assert_eq!(found.join(" "), expected, "{change} {workload}");
    }
}

#[test]
fn a_patch_keeps_the_service_accounts_secrets_and_names_who_would_undo_it() {
    let helm = json!({"kind": "helm_release", "name": "shop"});
    let cure = cure(&add_secret(), &json!({"inherited_secrets": ["hub"], "managed_by": helm}));
    let fix = in_cluster(samples::finding(Cause::NoCredentials), &cure, &Kubectl::default()).fix;
    assert!(fix.contains(r#""imagePullSecrets":[{"name":"hub"},{"name":"good"}]"#), "{fix}");
    assert!(fix.contains("Helm release shop"), "{fix}");
}

#[test]
fn the_users_login_goes_to_one_registry_and_one_namespace() {
    let login = |secret, registry| json!({"kind": "new_credentials", "secret": secret, "registry": registry});
    let first = cure(&login("first", "a.test"), &json!({}));
    for (registry, namespace, expected) in
        [("a.test", "shop", 2), ("b.test", "shop", 0), ("a.test", "other", 0)]
    {
        let second = cure(&login("second", registry), &json!({"namespace": namespace}));
        let script = script(&[vec![&first], vec![&second]], &[], &Kubectl::default());
        assert_eq!(script.matches("{ write_login ").count(), expected, "{script}");
    }
}

#[test]
fn a_nodes_script_stays_in_its_comment() {
    let mut finding = samples::finding(Cause::UnknownAuthority);
    finding.script = Some("#!/bin/sh\nsystemctl restart it\n".into());
    finding.summary = "a\nreboot".into();
    let unfixed =
        Unfixed { workloads: "deploy/web".into(), finding: &finding, node: Some("n\nreboot") };
    let script = script(&[], &[unfixed], &Kubectl::default());
    let mut code = script.lines().filter(|line| !line.starts_with('#'));
    assert!(code.all(|line| !line.contains("reboot") && !line.contains("systemctl")), "{script}");
    assert!(script.contains("\n#1|systemctl restart it\n") && script.contains("debug"), "{script}");
}
