//! Kubelet's records of who pulled an image, and its credential providers.

use std::sync::Once;

use serde_json::json;

use super::{
    Tenant, apply, assert_holds, audit::runnable, binary, in_agent, kubectl, render, roll_out,
    with_agents, with_secret,
};
use crate::{
    CI,
    support::{Node, Response, write},
};

#[test]
#[ignore = "make test-kubernetes"]
fn an_image_that_another_pod_pulled_needs_this_pods_own_login() {
    const IMAGE: &str = "kept.test/app:1";
    with_agents(|node| {
        let registry = node.registry("kept.test");
        registry.require(CI);
        registry.push_image("app:1", &runnable().build());
        let [owner, stranger, partner] = ["keeper", "stranger", "partner"].map(Tenant::new);
        owner.pull_secret("login", "kept.test", CI);
        let first = owner.pod("web", IMAGE, with_secret("login"));
        owner.await_started("web");

        let without_login = stranger.pod("web", IMAGE, |_| {});
        stranger.pod("never", IMAGE, |spec| {
            spec["containers"][0]["imagePullPolicy"] = json!("Never");
        });
        let said = stranger.diagnosis("web");
        assert_holds(&said, &["fails at auth: auth.no_credentials", "no imagePullSecrets"]);
        // Kubelet too keeps it from a stranger that the node has the image.
        assert!(!said.contains("has the image") && !said.contains("keeper"), "{said}");
        assert_holds(&stranger.diagnosis("never"), &["fails at config: config.never_pull"]);
        let probe = |pod: &str| node.exec(&[&binary(), "-o", "json", "--pod", pod]);
        probe(&without_login)
            .assert(1, &["auth.no_credentials", "KubeletEnsureSecretPulledImages"]);

        // The same login in another secret needs no registry, for kubelet or for the probe.
        registry.answer("/v2/", Response::status(503));
        partner.pull_secret("copy", "kept.test", CI);
        let with_copy = partner.pod("web", IMAGE, with_secret("copy"));
        partner.await_started("web");
        for pod in [first, with_copy] {
            probe(&pod).assert(0, &[]);
        }
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn each_secret_is_named_with_what_is_wrong_with_it() {
    with_agents(|node| {
        node.registry("named.test").require(CI);
        let tenant = Tenant::new("named");
        apply(&render(&["allowedSecrets.named={absent,opaque,elsewhere}"]));
        tenant.pull_secret("elsewhere", "other.test", CI);
        kubectl(&["create", "secret", "generic", "-n=named", "opaque"]);
        tenant.pod("web", "named.test/app:1", |spec| {
            let names = ["absent", "opaque", "elsewhere"];
            spec["imagePullSecrets"] = names.map(|name| json!({"name": name})).into();
        });
        let said = tenant.diagnosis("web");
        assert_holds(&said, &["\"absent\" is missing", "\"opaque\" is of the wrong type"]);
        assert_holds(&said, &["\"elsewhere\" is for another registry", "docker-registry absent"]);
    });
}

/// The registry and the login service of the provider in `tests/boot/worker`.
pub fn cloud(node: &mut Node) {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let registry = node.registry("images.cloud.test");
        registry.require(CI);
        registry.push("app:1");
        node.keep_secret(CI);
        write("/etc/cloud-identity", "X-Identity: node1\n");
        node.server("login.cloud.test").rule(|request| {
            let reply = json!({
                "apiVersion": "credentialprovider.kubelet.k8s.io/v1",
                "kind": "CredentialProviderResponse",
                "cacheKeyType": "Registry",
                "auth": {"images.cloud.test": {"username": CI.user, "password": CI.password}},
            });
            (request.header("x-identity") == Some("node1")).then(|| Response::json(200, &reply))
        });
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_provider_gets_its_login_from_inside_the_pod_once_it_is_turned_on() {
    const IMAGE: &str = "images.cloud.test/app:1";
    with_agents(|node| {
        cloud(node);
        let tenant = Tenant::new("cloud");
        tenant.pod("off", "images.cloud.test/app:typo", |_| {});
        let said = tenant.diagnosis("off");
        assert_holds(&said, &["manifest.not_found", "config.credential_providers=true"]);

        // As after an edit of the ConfigMap alone.
        roll_out(&render(&["extraArgs={--credential-providers}"]).replace(", SYS_CHROOT", ""));
        let run = in_agent(node, "node1", &["ask", "-o", "json", IMAGE]);
        run.assert(3, &["dynamic loader", "CAP_SYS_CHROOT"]);

        roll_out(&render(&["config.credential_providers=true"]));
        in_agent(node, "node1", &["ask", IMAGE]).assert(0, &[]);
        tenant.pod("on", "images.cloud.test/app:typo", |_| {});
        assert_holds(&tenant.diagnosis("on"), &["fails at manifest: manifest.not_found"]);
    });
}
