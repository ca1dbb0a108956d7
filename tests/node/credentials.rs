//! Whose credentials are used, in kubelet's order.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use serde_json::json;

use crate::{
    APP, CI, NGINX, NGINX_TAG, REGISTRY, STALE, TAG,
    support::{
        HUB, Layout, Login, Node, Registry, Response, fails, incomplete, items, passes, sealed,
        write,
    },
};

pub const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.json";
pub const PLUGIN: &str = "/etc/providers/cloud";
const PLUGIN_INPUT: &str = "/run/plugin-input";

pub fn private_app(node: &mut Node) -> Registry {
    let registry = node.registry(REGISTRY);
    registry.push(TAG);
    registry.require(CI);
    node.keep_secret(CI);
    registry
}

pub fn docker_config(key: &str, login: Login) -> String {
    json!({"auths": {key: {"username": login.user, "password": login.password}}}).to_string()
}

#[test]
fn docker_hubs_traditional_key() {
    sealed(|node| {
        let hub = node.docker_hub();
        hub.push(TAG);
        hub.require(CI);
        node.docker_login("https://index.docker.io/v1/", CI);
        node.check(TAG, passes());
    });
}

#[test]
fn a_stale_login_breaks_a_public_image() {
    sealed(|node| {
        node.docker_hub().push(NGINX_TAG);
        node.docker_login("docker.io", STALE);
        node.check(
            NGINX,
            fails("auth.bad_credentials").mentions(&[KUBELET_CONFIG, "anonymous", "public"]),
        );
    });
}

#[test]
fn keys_match_as_kubelets_do() {
    sealed(|node| {
        private_app(node);
        for (key, matches) in [
            ("*.example.test", true),
            ("https://registry.example.test/v2/", true),
            ("registry.example.test/te", true),
            ("*.test", false),
            ("registry.example.test:443", false),
            ("registry.example.test/other", false),
        ] {
            write(KUBELET_CONFIG, docker_config(key, CI));
            node.logins = if matches { vec![CI] } else { vec![] };
            node.check(APP, if matches { passes() } else { fails("auth.no_credentials") });
        }
    });
}

#[test]
fn each_matching_login_is_tried_and_reported() {
    sealed(|node| {
        private_app(node);
        node.docker_login(&format!("{REGISTRY}/team"), STALE);
        node.docker_login(REGISTRY, CI);
        let result = node.check(APP, passes().warns("auth.bad_credentials")).result();
        let outcomes: Vec<_> =
            items(&result["identities"]).iter().map(|tried| &tried["status"]).collect();
        assert_eq!(outcomes, ["fail", "pass"]);
    });
}

#[test]
fn the_callers_docker_login_is_not_kubelets() {
    sealed(|node| {
        private_app(node);
        node.kubelet(0, &[]);
        let file = write("/var/lib/home/.docker/config.json", docker_config(REGISTRY, CI));
        node.check(APP, fails("auth.no_credentials"));
        node.logins = vec![CI];
        node.check(APP, passes().given(&["--auth-file", &file]));
    });
}

#[test]
fn kubelets_own_home_and_root_directory_are_searched() {
    for (flags, file) in [
        (vec![], "/var/lib/kubelet-home/.docker/config.json"),
        (vec!["--root-dir=/var/lib/elsewhere"], "/var/lib/elsewhere/config.json"),
    ] {
        sealed(|node| {
            private_app(node);
            node.kubelet(0, &flags);
            write(file, docker_config(REGISTRY, CI));
            node.logins = vec![CI];
            node.check(APP, passes());
        });
    }
}

#[test]
fn what_kubelet_cannot_use_is_named() {
    sealed(|node| {
        private_app(node);
        write(KUBELET_CONFIG, json!({"auths": {REGISTRY: {}}, "credsStore": "pass"}).to_string());
        node.check(APP, fails("auth").mentions(&["credsStore"]));
        write(KUBELET_CONFIG, docker_config(REGISTRY, CI).trim_end_matches('}'));
        let expect = fails("auth.no_credentials").warns("config.credentials_unusable");
        node.check(APP, expect.mentions(&[KUBELET_CONFIG]));
    });
}

#[test]
fn a_refusal_is_incomplete_when_the_credentials_could_not_be_read() {
    sealed(|node| {
        private_app(node);
        node.docker_login(REGISTRY, CI);
        fs::set_permissions(KUBELET_CONFIG, fs::Permissions::from_mode(0o600)).unwrap();
        node.without_root();
        node.check(APP, incomplete("auth.no_credentials"));
    });
}

pub fn containerd_login(host: &str, login: Login) -> String {
    let Login { user, password } = login;
    format!(
        "[{{images}}.registry.configs.\"{host}\".auth]\nusername = \"{user}\"\npassword = \"{password}\"\n"
    )
}

#[test]
fn containerds_own_login_applies_only_when_kubelet_has_none() {
    sealed(|node| {
        private_app(node);
        node.containerd.extra_config = containerd_login(REGISTRY, CI);
        node.check(APP, passes());
        node.docker_login(REGISTRY, STALE);
        node.check(APP, fails("auth.bad_credentials").mentions(&[KUBELET_CONFIG]));
    });
}

#[test]
fn containerds_key_for_docker_hub_is_the_host_that_it_contacts() {
    for (key, expect) in [(HUB, passes()), ("docker.io", fails("auth"))] {
        sealed(|node| {
            let hub = node.docker_hub();
            hub.push(TAG);
            hub.require(CI);
            node.keep_secret(CI);
            node.containerd.extra_config = containerd_login(key, CI);
            node.check(TAG, expect);
        });
    }
}

#[test]
fn an_identity_token_in_containerds_config() {
    sealed(|node| {
        let registry = private_app(node);
        registry.use_tokens(&registry);
        node.containerd.extra_config = format!(
            "[{{images}}.registry.configs.\"{REGISTRY}\".auth]\nidentitytoken = \"{}\"",
            CI.password
        );
        node.check(APP, passes());
    });
}

/// A kubelet with an exec credential provider, as on EKS, GKE and AKS. The plugin ends with `last`.
pub fn kubelet_with_provider(node: &mut Node, uid: u32, last: &str) {
    let config = format!("--image-credential-provider-config={}", provider(last));
    node.kubelet(uid, &[&config, "--image-credential-provider-bin-dir", "/etc/providers"]);
}

/// Installs the plugin, and returns the path of its config.
fn provider(last: &str) -> String {
    const API: &str = "credentialprovider.kubelet.k8s.io/v1";
    let reply = json!({
        "apiVersion": API, "kind": "CredentialProviderResponse", "cacheKeyType": "Registry",
        "auth": {REGISTRY: {"username": CI.user, "password": CI.password}},
    });
    let script = format!(
        "#!/bin/sh\n{{ echo \"$1 $REGION\"; cat; }} >{PLUGIN_INPUT}\necho '{reply}'\n{last}\n"
    );
    fs::set_permissions(write(PLUGIN, script), fs::Permissions::from_mode(0o755)).unwrap();
    let config = format!(
        "apiVersion: kubelet.config.k8s.io/v1
kind: CredentialProviderConfig
providers:
- name: cloud
  apiVersion: {API}
  matchImages: ['*.example.test']
  defaultCacheDuration: 1h
  args: [get-credentials]
  env: [{{name: REGION, value: north}}]
"
    );
    write("/etc/providers.yaml", config)
}

#[test]
fn a_credential_provider_is_run_as_kubelet_runs_it() {
    sealed(|node| {
        private_app(node);
        kubelet_with_provider(node, 0, "");
        node.registry("other.test").push(TAG);
        node.check("other.test/team/app:1.0", passes());
        assert!(!Path::new(PLUGIN_INPUT).exists(), "it ran for an image that it does not match");

        node.logins = vec![CI];
        node.check(APP, passes());
        let input = fs::read_to_string(PLUGIN_INPUT).unwrap();
        let (settings, request) = input.split_once('\n').unwrap();
        assert_eq!(settings, "get-credentials north");
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(request).unwrap()["image"],
            "registry.example.test/team/app"
        );
    });
}

#[test]
fn a_provider_that_takes_a_token_is_run_unless_it_requires_one() {
    sealed(|node| {
        private_app(node);
        kubelet_with_provider(node, 0, "");
        let config = fs::read_to_string("/etc/providers.yaml").unwrap();
        let require = |is_required: bool| {
            let attributes = format!("  tokenAttributes: {{requireServiceAccount: {is_required}}}");
            write("/etc/providers.yaml", config.clone() + &attributes);
        };
        node.logins = vec![CI];
        require(true);
        node.check(APP, incomplete("auth").mentions(&["service account token"]));
        require(false);
        node.check(APP, passes());
    });
}

#[test]
fn a_provider_that_fails_yields_no_login_and_is_named() {
    sealed(|node| {
        private_app(node);
        kubelet_with_provider(node, 0, "echo 'no instance role' >&2; exit 1");
        node.check(
            APP,
            fails("auth.no_credentials").warns("config.credentials_unusable").mentions(&["cloud"]),
        );
    });
}

#[test]
fn an_unprivileged_process_named_kubelet_chooses_nothing() {
    sealed(|node| {
        private_app(node);
        kubelet_with_provider(node, 65_534, "");
        node.check(APP, fails("auth.no_credentials"));
        assert!(!Path::new(PLUGIN_INPUT).exists());
    });
}

#[test]
fn a_plugin_that_root_does_not_own_is_not_run() {
    sealed(|node| {
        private_app(node);
        kubelet_with_provider(node, 0, "");
        std::os::unix::fs::chown(PLUGIN, Some(65_534), None).unwrap();
        node.logins = vec![CI];
        node.check(APP, incomplete("auth").mentions(&[PLUGIN]));
        assert!(!Path::new(PLUGIN_INPUT).exists());
    });
}

#[test]
fn a_provider_gets_the_environment_that_k3s_has_overwritten() {
    for hides_env in [true, false] {
        sealed(|node| {
            private_app(node);
            node.containerd.layout = Layout::rancher("k3s");
            node.containerd.hides_env = hides_env;
            node.containerd.env.push(("AWS_PROFILE", "nodes".into()));
            write("/etc/systemd/system/k3s.service.env", "AWS_PROFILE='nodes'\n");
            let config = provider("[ \"$AWS_PROFILE\" = nodes ]");
            node.k3s(&[
                &format!("--image-credential-provider-config={config}"),
                "--image-credential-provider-bin-dir=/etc/providers",
            ]);
            node.logins = vec![CI];
            node.check(APP, passes());
        });
    }
}

#[test]
fn an_auth_that_containerd_cannot_decode_breaks_even_a_public_image() {
    for auth in ["ci:in-the-clear", CI.encoded().trim_end_matches('=')] {
        sealed(|node| {
            let registry = node.registry(REGISTRY);
            registry.use_tokens(&registry);
            registry.admit(CI);
            registry.push(TAG);
            node.keep_secret(CI);
            node.containerd.extra_config =
                format!("[{{images}}.registry.configs.\"{REGISTRY}\".auth]\nauth = {auth:?}");
            let expect = fails("auth.bad_credentials").at(REGISTRY).mentions(&["base64"]);
            node.check(APP, expect.containerd_says("base64"));
        });
    }
}

#[test]
fn the_next_login_is_tried_however_the_first_is_turned_away() {
    sealed(|node| {
        let registry = private_app(node);
        node.docker_login(&format!("{REGISTRY}/team"), STALE);
        node.docker_login(REGISTRY, CI);
        let sign_on = Response::redirect("https://sso.example.test/login");
        for refusal in [Response::status(404), Response::web_page(), sign_on.clone()] {
            let stale = format!("Basic {}", STALE.encoded());
            registry.rule(move |request| {
                (request.header("authorization") == Some(&stale)).then(|| refusal.clone())
            });
            node.check(APP, passes().may_warn());
        }
        registry.rule(move |request| request.header("authorization").map(|_| sign_on.clone()));
        let result = node.check(APP, fails("dns.nxdomain").at("sso.example.test")).result();
        assert_eq!(result["warnings"], json!([]), "one fault is told once");
    });
}
