//! `why` for a developer, who has `edit` in one namespace and no way onto a node.

use serde_json::{Value, json};

use super::{
    Tenant, assert_holds, binary, eventually, kubectl,
    why::{as_user, objects, run_as},
    with_secret, without_agents,
};
use crate::{CI, STALE, support::items};

const PRIVATE: &str = "private.developer.test";

#[test]
#[ignore = "make test-kubernetes"]
fn the_registry_is_asked_from_the_laptop_with_the_pods_secrets() {
    without_agents(|node| {
        let registry = node.registry(PRIVATE);
        registry.require(CI);
        registry.use_tokens(&registry);
        registry.push("app:1");
        node.keep_secret(STALE);
        node.keep_secret(CI);
        let tenant = Tenant::new("developer");
        tenant.pull_secret("good", PRIVATE, CI);
        tenant.pull_secret("stale", PRIVATE, STALE);
        let image = |tag| format!("{PRIVATE}/app:{tag}");
        tenant.pod("typo", &image("2"), with_secret("good"));
        tenant.pod("refused", &image("1"), with_secret("stale"));
        tenant.pod("missing", &image("1"), with_secret("absent"));
        tenant.pod("local", "localhost:5999/app:1", |_| {});
        tenant.await_stuck(4);

        let account = "--serviceaccount=developer:default";
        kubectl(&["create", "rolebinding", "edit", "-n=developer", "--clusterrole=edit", account]);
        let mut config: Value =
            serde_json::from_str(&kubectl(&["config", "view", "--flatten", "-o=json"])).unwrap();
        let token = kubectl(&["create", "token", "-n=developer", "default"]);
        config["users"][0]["user"] = json!({"token": token.trim()});
        config["contexts"][0]["context"]["namespace"] = json!("developer");
        let user = as_user(&binary(), &config.to_string());

        let before = objects();
        let run = eventually("the role is in force", || {
            Some(run_as(node, &user, &["why", "-o=json"])).filter(|run| run.code != Some(2))
        });
        let report = run.assert(1, &[]).report();
        for (pod, cause, term) in [
            ("typo", "manifest.not_found", "2"),
            ("refused", "auth.bad_credentials", "developer/stale"),
            ("missing", "auth.insufficient_scope", "developer/absent"),
            ("local", "connect.refused", "the node itself"),
        ] {
            let name = format!("developer/{pod}");
            let listed = items(&report["pods"]).iter().find(|it| it["name"] == name).unwrap();
            let result = &listed["results"][0];
            assert_eq!(result["failure"]["cause"], cause, "{result}");
            assert_holds(result["failure"]["summary"].as_str().unwrap(), &[term]);
            assert_eq!(listed["seen_from_node"], false);
            assert_eq!(items(&result["trail"]).is_empty(), pod == "local", "{result}");
        }
        let text = run_as(node, &user, &["why"]).stdout;
        assert_eq!(text.matches("Not seen from the node").count(), 1, "{text}");
        assert_eq!(objects(), before);
    });
}
