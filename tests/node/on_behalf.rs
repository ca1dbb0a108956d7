//! `why` with no way onto the node: the registry is asked from here, on the pod's behalf.

use std::{
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use serde_json::{Value, json};

use crate::{
    APP, CI, REGISTRY, TAG,
    agent::cluster::{Cluster, refusal, waiting_pod},
    support::{Answer, Node, Response, Run, Site, items, sealed, sh, write},
};

/// A pod of the namespace whose secret `login` can be read. `error` is the end of kubelet's.
fn stuck(name: &str, image: &str, secret: Option<&str>, error: &str) -> Value {
    let message = format!(
        "failed to pull and unpack image \"{image}\": failed to resolve reference \"{image}\": {error}"
    );
    let mut pod = waiting_pod("open", image, "ErrImagePull", &message);
    pod["metadata"]["name"] = json!(name);
    pod["metadata"]["uid"] = json!(name);
    pod["spec"]["imagePullSecrets"] = secret.iter().map(|name| json!({"name": name})).collect();
    pod
}

const DENIED: &str = "pull access denied, repository does not exist or may require authorization: \
                      authorization failed: no basic auth credentials";

fn timeout(host: &str) -> String {
    format!(
        "failed to do request: Head \"https://{host}/v2/app/manifests/1\": dial tcp 10.0.0.9:443: \
         i/o timeout"
    )
}

fn cluster(node: &mut Node, pods: &[Value]) -> Cluster {
    let cluster = Cluster::with(node, pods);
    cluster.api.answer("/nodes/", refusal(403));
    cluster.api.answer("/secrets/absent", refusal(404));
    cluster.api.answer("/pullprobe/pods", refusal(403));
    cluster.api.answer("/kube-system/pods", refusal(403));
    cluster
}

/// The verdict on a pod's image, and the finding behind it.
#[track_caller]
fn answer(run: &Run, pod: &str) -> (String, Value) {
    let report = run.report();
    let name = format!("open/{pod}");
    let found = items(&report["pods"]).iter().find(|listed| listed["name"] == name);
    let found = found.unwrap_or_else(|| panic!("{pod} is not listed: {run}"));
    assert_eq!(found["seen_from_node"], false, "{run}");
    let result = &found["results"][0];
    let is_unseen = |warning: &&Value| warning["cause"] == "config.not_seen_from_node";
    assert_eq!(items(&result["warnings"]).iter().filter(is_unseen).count(), 1, "{result}");
    let verdict = result["verdict"].as_str().unwrap();
    let reason = if verdict == "fail" { &result["failure"] } else { &result["warnings"][0] };
    (verdict.into(), reason.clone())
}

#[test]
fn the_registrys_answer_counts_and_the_laptops_network_and_logins_do_not() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.require(CI);
        registry.push(TAG);
        let typo = format!("{REGISTRY}/team/app:2.0");
        let cluster = cluster(
            node,
            &[
                stuck("typo", &typo, Some("login"), &format!("{typo}: not found")),
                stuck("bare", APP, None, DENIED),
                stuck("fixed", APP, Some("login"), DENIED),
                stuck("cut-off", APP, Some("login"), &timeout(REGISTRY)),
                stuck("off-vpn", "inside.test/app:1", Some("absent"), DENIED),
                stuck("told", "slow.test/app:1", None, &timeout("slow.test")),
            ],
        );
        let event = json!({
            "metadata": {},
            "involvedObject": {"kind": "Pod", "uid": "told"},
            "type": "Warning",
            "reason": "ImagePullDiagnosed",
            "message": "Image \"slow.test/app:1\" fails at connect: connect.mtu at slow.test. More.",
        });
        cluster
            .api
            .answer("/events", Response::json(200, &json!({"metadata": {}, "items": [event]})));
        // Each of these would let this machine pull what the pod cannot.
        node.docker_login(REGISTRY, CI);
        let logins = json!({"auths": {REGISTRY: {"auth": CI.encoded()}}});
        write("/var/lib/home/.docker/config.json", logins.to_string());

        for view in ["--view=caller", "--view=daemon"] {
            let run = node.run(&["why", "-n=open", "-o=json", view]);
            run.assert(1, &[]);
            for (pod, verdict, cause, term) in [
                ("typo", "fail", "manifest.not_found", "2.0"),
                ("bare", "fail", "auth.no_credentials", REGISTRY),
                ("fixed", "incomplete", "auth.no_credentials", "this machine can pull"),
                ("cut-off", "fail", "connect.timeout", "This machine can pull"),
                ("off-vpn", "fail", "auth.no_credentials", "says nothing of the node"),
                ("told", "fail", "connect.mtu", "The agent on the node"),
            ] {
                let (found, reason) = answer(&run, pod);
                assert_eq!(
                    [&*found, reason["cause"].as_str().unwrap()],
                    [verdict, cause],
                    "{reason}"
                );
                assert!(reason.to_string().contains(term), "{pod}: {reason}");
            }
            assert!(!run.stdout.contains("\"source\""), "this machine is not the node: {run}");
            let summary = answer(&run, "off-vpn").1["summary"].to_string();
            assert!(summary.contains("absent"), "the missing secret leads: {summary}");
            let changes = cluster.api.log().into_iter().filter(|(request, _)| {
                request.method != "GET" && !request.path().ends_with("accessreviews")
            });
            assert_eq!(changes.count(), 0);
        }
    });
}

#[test]
fn neither_the_laptop_itself_nor_its_link_is_asked() {
    const LINK_LOCAL: Ipv4Addr = Ipv4Addr::new(169, 254, 7, 7);
    sealed(|node| {
        let literal = LINK_LOCAL.to_string();
        sh(&["ip", "address", "add", &literal, "dev", "lo"]);
        node.dns.set("alias.test", Answer::Addresses(vec![LINK_LOCAL.into()]));
        let connections = Arc::new(AtomicUsize::new(0));
        let sites =
            [Site::https(&literal), Site::http(&literal), Site::http("localhost").port(5000)];
        let [_, link_local, own] = sites.map(|site| {
            let (server, connections) = (node.server(site), connections.clone());
            server.filter(move |_| connections.fetch_add(1, Ordering::Relaxed) < usize::MAX);
            server
        });
        node.server("redirects.test").answer("/", Response::redirect(&link_local.url));
        node.server("comes-back.test").answer("/", Response::redirect(&own.url));
        let realm = node.registry("realm.test");
        realm.push("app:1");
        realm.use_tokens(&link_local);
        let hosts = [
            &literal,
            "alias.test",
            "redirects.test",
            "realm.test",
            "comes-back.test",
            "localhost:5000",
        ];
        let pod = |(at, host): (usize, &&str)| {
            let image = format!("{host}/app:1");
            stuck(&format!("p{at}"), &image, None, &format!("{image}: not found"))
        };
        let _cluster = cluster(node, &hosts.iter().enumerate().map(pod).collect::<Vec<_>>());

        let proxy = node.proxy();
        for proxy_url in [String::new(), proxy.url()] {
            node.shell
                .extend([("HTTPS_PROXY", proxy_url), ("NO_PROXY", "api.example.test".into())]);
            let run = node.run(&["why", "-n=open", "-o=json", "--view=caller"]);
            for (at, host) in hosts.iter().enumerate() {
                let (_, reason) = answer(&run, &format!("p{at}"));
                assert_eq!(reason["cause"], "manifest.not_found", "{reason}");
                assert!(reason.to_string().contains("asked from here"), "{host}: {reason}");
            }
        }
        assert_eq!(connections.load(Ordering::Relaxed), 0);
        assert!(!proxy.asked().iter().any(|host| hosts[..2].contains(&host.as_str())));

        // Those are the user's own to ask, and they do answer.
        node.run(&["--view=caller", "localhost:5000/app:1"]).assert(1, &["manifest"]);
        assert!(connections.load(Ordering::Relaxed) > 0);
    });
}
