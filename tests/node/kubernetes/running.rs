//! Two agents that share out running images, with the chart's own RBAC.

use std::{fs, path::Path};

use serde_json::json;

use super::{
    BUSYBOX, NODE2, Tenant, agent_on, apply, eventually, for_images, get, kubectl, render,
    roll_out, with_agents,
};
use crate::support::{Response, Site, items, sh, write};

const IMAGE: &str = "shared.test/app:1";

fn is_reported_by(node: &str) -> bool {
    let pod = agent_on(node);
    let name = pod["metadata"]["name"].as_str().unwrap();
    let path = format!("--raw=/api/v1/namespaces/pullprobe/pods/{name}:9743/proxy/metrics");
    let series = r#"running_image_failure{stage="manifest",cause="manifest.not_found"} 1"#;
    kubectl(&["get", &path]).contains(series)
}

/// The node whose agent holds the only Lease.
fn holder() -> Option<String> {
    let leases = get("pullprobe", &["leases"]);
    let [lease] = items(&leases["items"]) else { return None };
    let node = lease["spec"]["holderIdentity"].as_str()?;
    let owner = &lease["metadata"]["ownerReferences"][0]["uid"];
    assert_eq!(*owner, agent_on(node)["metadata"]["uid"]);
    Some(node.into())
}

#[test]
#[ignore = "make test-kubernetes"]
fn one_of_two_nodes_probes_an_image_and_hands_it_over() {
    with_agents(|node| {
        let registry = node.registry(Site::http("shared.test"));
        // node2 has neither node1's name server nor its CA.
        let url = format!("http://{}", node.address("shared.test"));
        // containerd 1.6 ignores a file that has no `host` table.
        let server = format!("server = {url:?}\n[host.{url:?}]");
        let k3s_hosts = "var/lib/rancher/k3s/agent/etc/containerd/certs.d/shared.test/hosts.toml";
        let files = [
            node.hosts_toml("shared.test", &server),
            write(&format!("{NODE2}/{k3s_hosts}"), &server),
        ];
        registry.answer("/manifests/", Response::error(404, "MANIFEST_UNKNOWN", "deleted"));
        // Each node has the image from the time before its tag was deleted.
        let k3s = format!("{NODE2}/run/k3s/containerd/containerd.sock");
        for (socket, own) in
            [(&node.containerd.layout.socket, BUSYBOX), (&k3s, "localhost/pause:test")]
        {
            sh(&["ctr", "-a", socket, "-n", "k8s.io", "images", "tag", own, IMAGE]);
        }
        let values =
            ["config.watch_running_images=true", "config.interval=2s", "metrics.address=0.0.0.0"];
        roll_out(&render(&values));
        let tenant = Tenant::new("sharing");
        for name in ["node1", "node2"] {
            tenant.pod(name, IMAGE, |spec| spec["nodeName"] = json!(name));
        }
        kubectl(&["wait", "-n=sharing", "--for=condition=Ready", "--timeout=2m", "pods", "--all"]);

        let first = eventually("an agent has claimed the image", holder);
        let second = if first == "node1" { "node2" } else { "node1" };
        let probes = || registry.log().iter().filter(|(it, _)| it.is("HEAD", "/app/")).count();
        let before = probes();
        eventually("the other agent has had its turns", || (probes() >= before + 12).then_some(()));
        assert_eq!([is_reported_by(&first), is_reported_by(second)], [true, false]);

        kubectl(&["delete", "pod", "-n=sharing", &first]);
        eventually("the other agent reports it", || is_reported_by(second).then_some(()));
        assert_eq!(holder().as_deref(), Some(second));
        assert!(!is_reported_by(&first));

        kubectl(&["delete", "pod", "-n=sharing", second]);
        apply(&render(&[]));
        eventually("no Lease is left", || {
            items(&get("pullprobe", &["leases"])["items"]).is_empty().then_some(())
        });
        for_images(node, &["remove", IMAGE]);
        for file in files {
            fs::remove_dir_all(Path::new(&file).parent().unwrap()).unwrap();
        }
    });
}
