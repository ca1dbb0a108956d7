//! A play on many hosts leaves the pull quota and the accounts behind its logins as it found them.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use serde_json::{Value, json};

use super::{CLUSTER, FILES, PREFLIGHT, Playbook, assert_summary, play, with};
use crate::{
    CI, REGISTRY, STALE,
    support::{ImageSpec, Node, Registry, Response, Run, Server, sealed, write},
};

/// Eight images on `registry`, which kubespray pulls on every host.
fn site(registry: &Registry) -> Value {
    let mut downloads = json!({});
    for tag in 0..8 {
        let layer = ImageSpec::random_layer(100);
        let image = ImageSpec { architectures: Vec::new(), ..ImageSpec::with_layers(vec![layer]) };
        registry.push_image(&format!("app:{tag}"), &image.build());
        downloads[format!("app{tag}")] = json!({
            "enabled": true, "container": true, "groups": ["k8s_cluster"],
            "repo": format!("{REGISTRY}/app"), "tag": tag,
        });
    }
    json!({"downloads": downloads, "skip_kubeadm_images": true})
}

/// Plays on five hosts, all at once as far as Ansible is concerned.
fn play_on_five(node: &Node, playbook: Playbook, variables: &Value) -> Run {
    let hosts = write("/run/five.ini", "[kube_node]\nw[1:5]\n[k8s_cluster:children]\nkube_node\n");
    play(node, playbook, variables, &["--inventory", &hosts, "--forks", "5"])
}

fn times_sent_stale_login(server: &Server) -> usize {
    let login = format!("Basic {}", STALE.encoded());
    let log = server.log();
    log.iter().filter(|(request, _)| request.header("authorization") == Some(&login)).count()
}

#[test]
#[ignore = "needs Ansible"]
fn both_checks_on_all_hosts_spend_half_of_a_quota_at_most() {
    const QUOTA: usize = 29;
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        let variables = site(&registry);
        let spent = Arc::new(AtomicUsize::new(0));
        let counter = spent.clone();
        registry.alter(move |request, response| {
            counter.fetch_add(request.is("GET", "/manifests/").into(), SeqCst);
            let left = QUOTA.saturating_sub(counter.load(SeqCst));
            response.header("RateLimit-Remaining", &format!("{left};w=21600"))
        });
        node.containerd.start();
        let run = play_on_five(node, CLUSTER, &variables);
        assert_summary(&run, 0, &["incomplete on 5 of 5 hosts", "manifest.quota_spared"]);
        assert!((1..=QUOTA / 2).contains(&spent.load(SeqCst)), "{spent:?} pulls");
    });
}

#[test]
#[ignore = "needs Ansible"]
fn only_two_hosts_send_a_refused_login_and_every_host_reports_it() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        let mut variables = site(&registry);
        registry.require(CI);
        node.docker_login(REGISTRY, STALE);
        let files = node.server(FILES);
        files.answer("/", Response::status(401).header("WWW-Authenticate", r#"Basic realm="a""#));
        for name in ["kubeadm", "kubelet", "runc", "crictl"] {
            variables["downloads"][name] = json!({
                "enabled": true, "groups": ["k8s_cluster"], "dest": "/var/lib/absent",
                "url": format!("https://{}:{}@{FILES}/{name}", STALE.user, STALE.password),
            });
        }
        node.containerd.start();
        let variables = with(&variables, &json!({"pullprobe_views": ["daemon"]}));
        let run = play_on_five(node, PREFLIGHT, &variables);
        let refused = [REGISTRY, FILES]
            .map(|host| format!("FAILED auth.bad_credentials at {host} hosts w1, w2, w3, w4, w5"));
        assert_summary(&run, 2, &[&refused[0], &refused[1]]);
        assert_eq!(times_sent_stale_login(&files), 4);
        let sent = times_sent_stale_login(&registry);
        assert!((2..=6).contains(&sent), "the registry got it {sent} times");
    });
}
