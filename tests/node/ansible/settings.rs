//! No pass for what was not checked: the settings to come, later pulls, and hosts left out.

use std::fs;

use serde_json::{Value, json};

use super::{
    KUBE_IMAGES, ONE_WORKER, PREFLIGHT, Playbook, assert_summary, internet, mirrored_by, play,
    public_files, push_kube_images, tools, whole_registry, with,
};
use crate::{
    APP, CI, MIRROR, NGINX_TAG, REGISTRY, TAG, host_table,
    support::{Answer, Node, Site, sealed, write},
};

#[test]
#[ignore = "needs Ansible"]
fn a_node_is_checked_with_the_mirrors_that_it_is_about_to_get() {
    sealed(|node| {
        public_files(node);
        whole_registry(node, MIRROR);
        node.containerd.start();
        let good = mirrored_by(&json!({"host": format!("https://{MIRROR}")}));
        play(node, Playbook::WriteHosts, &good, &[]).assert(0, &[]);
        let file = "/etc/containerd/certs.d/docker.io/hosts.toml";
        let before = fs::read(file).unwrap();
        let same = play(node, PREFLIGHT, &good, &ONE_WORKER);
        assert!(!assert_summary(&same, 0, &[]).contains("yet to write"), "{same}");

        let mistyped = mirrored_by(&json!({"host": "https://mirorr.example.test"}));
        let facts = [
            "yet to write: hosts.toml for registry.k8s.io, hosts.toml for docker.io",
            "affects kubespray's pull (nerdctl) and kubelet's pull",
        ];
        assert_summary(&play(node, PREFLIGHT, &mistyped, &ONE_WORKER), 2, &facts);
        assert_eq!(fs::read(file).unwrap(), before);
    });
}

#[test]
#[ignore = "needs Ansible"]
fn kubesprays_default_replaces_a_nodes_own_mirror_for_docker_hub() {
    sealed(|node| {
        public_files(node);
        push_kube_images(&node.registry("registry.k8s.io"));
        node.registry(MIRROR).push(NGINX_TAG);
        node.hosts_toml("docker.io", host_table(MIRROR, ""));
        node.containerd.start();
        let run = play(node, PREFLIGHT, &json!({}), &ONE_WORKER);
        assert_summary(&run, 2, &["FAILED dns.nxdomain", "yet to write: hosts.toml for docker.io"]);
        let as_it_is = json!({"pullprobe_next_run": "none"});
        assert_summary(&play(node, PREFLIGHT, &as_it_is, &ONE_WORKER), 0, &["passed on 1 host"]);
    });
}

#[test]
#[ignore = "needs Ansible"]
fn kubelets_pull_is_checked_with_the_proxy_that_containerd_is_about_to_get() {
    sealed(|node| {
        internet(node, &node.public_ca);
        let proxy = node.proxy();
        proxy.require(CI);
        proxy.deny("registry.k8s.io");
        node.keep_secret(CI);
        node.containerd.start();
        let variables = json!({"https_proxy": proxy.url(), "pullprobe_views": ["daemon"]});
        let run = play(node, PREFLIGHT, &variables, &["-vvvvv", "--limit", "worker1"]);
        let facts = [
            "the proxy.",
            "FAILED connect.proxy_denied at registry.k8s.io",
            "additional_no_proxy: \"registry.k8s.io\"",
        ];
        assert_eq!(assert_summary(&run, 2, &facts).matches("FAILED").count(), 1);
    });
}

#[test]
#[ignore = "needs Ansible"]
fn each_scheme_goes_by_its_own_proxy_as_it_will_in_containerd() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.registry(Site::http(MIRROR)).push(TAG);
        // Only the proxy knows the mirror's address, and only the node may reach the registry.
        let proxy = node.proxy();
        proxy.require(CI);
        proxy.deny(REGISTRY);
        node.dns.set(MIRROR, Answer::NoSuchName);
        node.keep_secret(CI);
        let mirrored = format!("gone.test/{TAG}");
        // Without the port, containerd tries HTTPS first on a mirror that kubespray has written.
        let mirror =
            json!({"host": format!("http://{MIRROR}:80"), "capabilities": ["pull", "resolve"]});
        let site = json!({
            "downloads": {}, "skip_kubeadm_images": true, "pullprobe_images": [APP, mirrored],
            "containerd_registries_mirrors": [{"prefix": "gone.test", "mirrors": [mirror]}],
        });
        node.containerd.start();
        let run = |proxies: Value| {
            play(node, PREFLIGHT, &with(&site, &proxies), &["-vvvvv", "--limit", "worker1"])
        };
        assert_summary(&run(json!({"http_proxy": proxy.url()})), 0, &["passed on 1 host"]);
        let differing = run(json!({"http_proxy": proxy.url(), "https_proxy": "http://no.test:1"}));
        let summary = assert_summary(&differing, 2, &[&format!("images {APP} affects")]);
        assert!(!summary.contains(&mirrored), "{summary}");

        play(node, Playbook::WriteHosts, &site, &ONE_WORKER).assert(0, &[]);
        node.containerd.env.push(("HTTP_PROXY", proxy.url()));
        node.containerd.restart();
        node.pull(APP).unwrap();
        node.pull(&mirrored).unwrap();
    });
}

#[test]
#[ignore = "needs Ansible"]
fn kubelets_pull_is_checked_with_the_login_that_containerd_is_about_to_get_or_lose() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        registry.require(CI);
        node.keep_secret(CI);
        node.containerd.start();
        let login = json!({"registry": REGISTRY, "username": CI.user, "password": CI.password});
        let variables = json!({
            "downloads": {}, "skip_kubeadm_images": true, "pullprobe_images": [APP],
            "containerd_registry_auth": [login], "pullprobe_pull_policy": "always",
        });
        let run = |node: &Node, version: &str| {
            let variables = with(&variables, &json!({"containerd_version": version}));
            play(node, PREFLIGHT, &variables, &["-vvvvv", "--limit", "worker1"])
        };
        assert_summary(&run(node, "1.7.27"), 0, &[&format!("the login for {REGISTRY}.")]);

        let table = format!("[{{images}}.registry.configs.\"{REGISTRY}\".auth]");
        node.containerd.extra_config = format!("{table}\nauth = \"{}\"\n", CI.encoded());
        node.containerd.restart();
        node.pull(APP).unwrap();
        let lost = format!("no login for {REGISTRY}.");
        assert_summary(&run(node, "2.1.4"), 2, &[&lost, "FAILED auth.no_credentials"]);
    });
}

#[test]
#[ignore = "needs Ansible"]
fn a_pull_that_kubespray_does_not_make_warns_unless_it_is_the_only_one() {
    sealed(|node| {
        public_files(node);
        node.containerd.start();
        let run = |name: &str| play(node, PREFLIGHT, &json!({name: true}), &ONE_WORKER);
        let archive = |image: &str| {
            format!("/var/cache/kubespray/images/{}.tar", image.replace(['/', ':'], "_"))
        };
        for image in KUBE_IMAGES {
            write(&archive(&format!("registry.k8s.io/{image}")), "");
        }
        let nginx = archive(&format!("docker.io/{NGINX_TAG}"));
        assert_summary(&run("download_force_cache"), 2, &["cache lacks images", &nginx]);
        write(&nginx, "");
        let facts = ["WARNING dns.nxdomain at registry.k8s.io", "garbage collection"];
        assert_summary(&run("download_force_cache"), 0, &facts);
        let facts = ["FAILED dns.nxdomain at registry.k8s.io", "kubelet's pull is the only one"];
        assert_summary(&run("skip_downloads"), 2, &facts);
    });
}

#[test]
#[ignore = "needs Ansible"]
fn a_host_that_is_left_out_stops_only_a_strict_run() {
    sealed(|node| {
        internet(node, &node.public_ca);
        let variables = json!({
            "container_manager": "{{ 'rkt' if inventory_hostname == 'worker2' else 'containerd' }}",
        });
        let workers = ["--limit", "kube_node"];
        let facts = ["passed on 1 host, and left out 1 host", "worker2: container_manager is rkt"];
        assert_summary(&play(node, PREFLIGHT, &variables, &workers), 0, &facts);
        let strict = with(&variables, &json!({"pullprobe_strict": true}));
        let run = play(node, PREFLIGHT, &strict, &workers);
        assert_summary(&run, 2, &facts);
        run.assert(2, &["pullprobe_strict is set"]);
    });
}

#[test]
#[ignore = "needs Ansible"]
fn a_host_that_dropped_out_stops_a_strict_run_on_the_others() {
    sealed(|node| {
        internet(node, &node.public_ca);
        let python = format!("{}/python", tools());
        let broken = write("/run/no-python", "");
        let variables = json!({
            "ansible_python_interpreter":
                format!("{{{{ '{broken}' if inventory_hostname == 'worker2' else '{python}' }}}}"),
            "pullprobe_strict": true,
        });
        let run = play(node, PREFLIGHT, &variables, &["--limit", "kube_node"]);
        assert_summary(&run, 2, &["worker2: Unreachable, or an earlier task failed"]);
        run.assert(2, &["pullprobe_strict is set"]);
    });
}
