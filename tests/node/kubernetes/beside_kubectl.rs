//! Wherever kubectl works, the plugin works. Each form is tried with both.

use std::{
    fs,
    net::Ipv4Addr,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::{
    Tenant, assert_holds,
    balancer::{API, Balancer},
    binary, kubectl, without_agents,
};
use crate::{
    CI,
    support::{Cert, Node, Response, Run, Site, sh, write},
};

const HOME: &str = "/run/laptop";
const KUBECONFIG: &str = "/run/laptop/config";
const PKI: &str = "/var/lib/cluster";
const DEAD_PROXY: &str = "HTTPS_PROXY=http://127.0.0.1:3999";
const CREDENTIAL_API: &str = "client.authentication.k8s.io/v1";

/// A user's machine, with a kubeconfig.
pub struct Laptop<'a> {
    node: &'a Node,
    variables: Vec<String>,
}

impl<'a> Laptop<'a> {
    /// The administrator's kubeconfig, with these fields of its cluster set, and with this user.
    pub fn new(node: &'a Node, namespace: &str, cluster: &Value, user: Option<&Value>) -> Self {
        let mut own = json!({
            "server": format!("https://{API}"),
            "certificate-authority": format!("{PKI}/ca.crt"),
        });
        own.as_object_mut().unwrap().extend(cluster.as_object().unwrap().clone());
        let admin = json!({
            "client-certificate": format!("{PKI}/admin.crt"),
            "client-key": format!("{PKI}/admin.key"),
        });
        let context = json!({"cluster": "main", "user": "me", "namespace": namespace});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "work",
            "contexts": [{"name": "work", "context": context}],
            "clusters": [{"name": "main", "cluster": own}, {"name": "gone", "cluster": {"server": "https://127.0.0.1:3998"}}],
            "users": [{"name": "me", "user": user.unwrap_or(&admin)}, {"name": "admin", "user": admin}],
        });
        write(KUBECONFIG, config.to_string());
        Self { node, variables: vec![format!("KUBECONFIG={KUBECONFIG}")] }
    }

    fn with(mut self, variable: &str) -> Self {
        self.variables.push(variable.into());
        self
    }

    pub fn run(&self, words: &[&str]) -> Run {
        let variables = self.variables.iter().map(String::as_str);
        let all = ["env"].into_iter().chain(variables).chain(words.iter().copied());
        self.node.exec(&all.collect::<Vec<_>>())
    }

    pub fn why(&self, flags: &[&str]) -> Run {
        self.run(&[&[&*binary(), "why"], flags].concat())
    }

    fn get_pods(&self, flags: &[&str]) -> Run {
        self.run(&[&["kubectl", "get", "pods"], flags].concat())
    }

    #[track_caller]
    fn works(&self, flags: &[&str]) -> Run {
        self.get_pods(flags).assert(0, &[]);
        let run = self.why(flags);
        run.assert(0, &["no pull problem"]);
        run
    }

    #[track_caller]
    fn fails(&self, flags: &[&str], terms: &[&str]) {
        self.get_pods(flags).assert(1, &[]);
        assert_holds(&self.why(flags).assert(2, &[]).stderr, terms);
    }
}

/// A token of an account that may view `namespace`.
fn viewer(namespace: &str) -> String {
    let account = format!("--serviceaccount={namespace}:default");
    kubectl(&["create", "rolebinding", "view", "-n", namespace, "--clusterrole=view", &account]);
    kubectl(&["create", "token", "-n", namespace, "default"]).trim().into()
}

fn plugin(script: &str) -> Value {
    let exec = json!({
        "apiVersion": CREDENTIAL_API,
        "interactiveMode": "Never",
        "command": "sh",
        "args": ["-c", script],
    });
    json!({"exec": exec})
}

fn printing(status: &Value) -> String {
    let reply = json!({"apiVersion": CREDENTIAL_API, "kind": "ExecCredential", "status": status});
    format!("cat {}", write(&format!("{HOME}/reply"), reply.to_string()))
}

#[test]
#[ignore = "make test-kubernetes"]
fn servers_and_proxies() {
    without_agents(|node| {
        let laptop = |cluster: Value| Laptop::new(node, "kube-public", &cluster, None);
        let behind = |address, host: &str| {
            let port = Balancer::start(address, Duration::from_mins(10), u64::MAX).port;
            json!({"server": format!("https://{host}:{port}"), "tls-server-name": API})
        };
        laptop(behind(Ipv4Addr::LOCALHOST, "localhost")).with(DEAD_PROXY).works(&[]);
        for list in ["10.96.0.1:443", "*", "a.test, 10.96.0.0/24,"] {
            laptop(json!({})).with(DEAD_PROXY).with(&format!("NO_PROXY={list}")).works(&[]);
        }
        laptop(json!({})).with(DEAD_PROXY).fails(&[], &[API, "127.0.0.1:3999", "HTTPS_PROXY"]);
        laptop(json!({"server": "10.96.0.1:443"})).fails(&[], &["http://10.96.0.1:443"]);
        let other_ca = write(&format!("{HOME}/other.crt"), node.public_ca.pem());
        laptop(json!({"certificate-authority": other_ca})).fails(&[], &[API, "certificate"]);
        laptop(json!({"certificate-authority": other_ca})).works(&["--insecure-skip-tls-verify"]);
        let own_certificate = format!("{PKI}/admin.crt");
        laptop(json!({"certificate-authority": own_certificate})).works(&[]);
        let self_signed = Cert::draft("pinned.cluster.test").ca().self_signed();
        let file = write(&format!("{HOME}/pinned.crt"), self_signed.pem());
        let pinned = node.server(Site::https("pinned.cluster.test").cert(self_signed));
        pinned.rule(empty_cluster);
        laptop(json!({"server": pinned.url, "certificate-authority": file})).works(&[]);
        let impostor =
            json!({"certificate-authority": file, "tls-server-name": "pinned.cluster.test"});
        laptop(impostor).fails(&[], &["certificate"]);

        let proxy = node.proxy();
        proxy.require(CI);
        let mut named = behind(node.address("api.cluster.test"), "api.cluster.test");
        laptop(named.clone()).works(&[]);
        let socks = proxy.url().replace("http:", "socks5:").replace(":3128", ":1080");
        for ca in [format!("{PKI}/ca.crt"), own_certificate] {
            for url in [proxy.url(), socks.clone()] {
                named["certificate-authority"] = json!(ca);
                named["proxy-url"] = json!(url);
                let laptop = laptop(named.clone()).with("NO_PROXY=*");
                laptop.get_pods(&[]).assert(0, &[]);
                let before = proxy.asked().len();
                laptop.why(&[]).assert(0, &[]);
                assert!(proxy.asked().len() > before && proxy.refused_logins() == 0);
            }
        }

        let plain = node.server(Site::http("plain.cluster.test"));
        plain.rule(empty_cluster);
        let token = json!({"token": "not-over-plain-http"});
        let laptop = Laptop::new(node, "shop", &json!({"server": plain.url}), Some(&token));
        laptop.with(DEAD_PROXY).works(&[]);
        let log = plain.log();
        assert!(log.iter().all(|(request, _)| request.header("authorization").is_none()));
        let last = &log.last().unwrap().0;
        assert!(last.header("user-agent").unwrap().starts_with("pullprobe/"));
        assert_eq!(last.header("accept-encoding"), Some("gzip"));
    });
}

/// As much of an API server as `kubectl get pods` and `why` need.
#[expect(clippy::unnecessary_wraps, reason = "it is a server's rule")]
fn empty_cluster(request: &crate::support::Request) -> Option<Response> {
    let pods = json!({"name": "pods", "namespaced": true, "kind": "Pod", "verbs": ["list"]});
    let object = match request.path() {
        "/api" => json!({"kind": "APIVersions", "versions": ["v1"]}),
        "/apis" => json!({"kind": "APIGroupList", "groups": []}),
        "/api/v1" => json!({"kind": "APIResourceList", "groupVersion": "v1", "resources": [pods]}),
        path if path.ends_with('s') => {
            json!({"apiVersion": "v1", "kind": "PodList", "metadata": {}, "items": []})
        }
        _ => json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {}}),
    };
    Some(Response::json(200, &object))
}

#[test]
#[ignore = "make test-kubernetes"]
fn kubeconfigs_credentials_and_flags() {
    without_agents(|node| {
        let _tenant = Tenant::new("forms");
        let token = viewer("forms");
        let as_user = |user: Value| Laptop::new(node, "forms", &json!({}), Some(&user));

        let first = format!("--kubeconfig={HOME}/first");
        kubectl(&["config", &first, "set-cluster", "other", "--server=https://other.test"]);
        let list = format!("KUBECONFIG={HOME}/first:{HOME}/absent:{KUBECONFIG}");
        as_user(json!({"token": token})).with(&list).works(&[]);
        Laptop::new(node, "", &json!({}), None).why(&[]).assert(0, &["Namespace default"]);

        write(&format!("{HOME}/token"), format!("{token}\n"));
        as_user(json!({"tokenFile": "token", "token": "", "client-key": ""})).works(&[]);
        as_user(json!({"token": "expired"})).fails(&[], &[API, "did not accept"]);
        as_user(json!({"token": "two\nlines"})).fails(&[], &["line break"]);
        let version_1 = format!(
            "cd {HOME} && openssl req -new -newkey rsa:2048 -nodes -keyout v1.key \
             -subj /O=system:masters/CN=v1 | openssl x509 -req -CA {PKI}/ca.crt \
             -CAkey {PKI}/ca.key -set_serial 5 -out v1.crt"
        );
        sh(&["sh", "-c", &version_1]);
        as_user(json!({"client-certificate": "v1.crt", "client-key": "v1.key"})).works(&[]);

        let runs = format!("{HOME}/runs");
        let prints_token = printing(&json!({"token": token}));
        let laptop =
            as_user(plugin(&format!("echo >>{runs}; echo Enter ABCD >&2; {prints_token}")));
        assert_holds(&laptop.works(&[]).stderr, &["Enter ABCD"]);
        assert_eq!(fs::read_to_string(&runs).unwrap(), "\n\n", "once for each program");
        let read = |name| fs::read_to_string(format!("{HOME}/{name}")).unwrap();
        let identity =
            json!({"clientCertificateData": read("v1.crt"), "clientKeyData": read("v1.key")});
        as_user(plugin(&printing(&identity))).works(&[]);
        let expired =
            printing(&json!({"token": "old", "expirationTimestamp": "2020-01-01T00:00:00Z"}));
        let fresh = json!({"apiVersion": CREDENTIAL_API, "kind": "ExecCredential", "status": {"token": token}});
        let renewing = format!("if rm {runs}; then {expired}; else echo '{fresh}'; fi");
        as_user(plugin(&renewing)).why(&[]).assert(0, &[]);
        as_user(plugin("exit 3")).fails(&[], &["plugin sh failed"]);
        let mut absent = plugin("");
        absent["exec"]["command"] = json!("no-such-login");
        absent["exec"]["installHint"] = json!("Ask the\nhelp desk");
        as_user(absent.clone()).fails(&[], &["no-such-login", "Ask the help desk"]);

        let laptop = as_user(absent);
        laptop.works(&["--token", &token, "--request-timeout=20s"]);
        laptop.works(&["--user=admin", "--as=system:serviceaccount:forms:default"]);
        laptop.works(&["--user=admin", "--as=ann", "--as-uid=7", "--as-group=system:masters"]);
        laptop.fails(&["--user=admin", "--as=ann"], &["\"ann\" cannot list"]);
        laptop.fails(&["--user=admin", "--cluster=gone"], &["127.0.0.1:3998"]);
        for flag in ["--user=typo", "--cluster=typo", "--context=typo"] {
            laptop.fails(&[flag], &["typo"]);
        }
        laptop.with("KUBECONFIG=/run/absent").works(&[
            &format!("-shttps://{API}"),
            &format!("--certificate-authority={PKI}/ca.crt"),
            &format!("--client-certificate={HOME}/v1.crt"),
            &format!("--client-key={HOME}/v1.key"),
        ]);
    });
}

#[test]
#[ignore = "make test-kubernetes"]
fn a_busy_server_and_an_oidc_issuer() {
    static REFUSALS: AtomicUsize = AtomicUsize::new(0);
    static RENEWALS: AtomicUsize = AtomicUsize::new(0);
    fn id_token(expires: u64) -> String {
        format!("e30.{}.e30", URL_SAFE_NO_PAD.encode(json!({"exp": expires}).to_string()))
    }
    without_agents(|node| {
        let api = node.server("busy.cluster.test");
        let fresh = id_token(4_000_000_000);
        let bearer = format!("Bearer {fresh}");
        api.rule(move |request| {
            if request.header("authorization") != Some(bearer.as_str()) {
                return Some(Response::status(401));
            }
            if request.path().ends_with("/shop/pods") {
                match REFUSALS.fetch_add(1, Ordering::Relaxed) % 3 {
                    0 => return Some(Response::status(429).header("Retry-After", "1")),
                    1 => return Some(Response::status(500).header("Retry-After", "1")),
                    _ => {}
                }
            }
            empty_cluster(request)
        });
        let issuer = node.server("issuer.cluster.test");
        let metadata = json!({"token_endpoint": format!("{}/token", issuer.url)});
        issuer.rule(move |request| {
            if request.path() != "/token" {
                return Some(Response::json(200, &metadata));
            }
            RENEWALS.fetch_add(1, Ordering::Relaxed);
            let tokens = json!({"access_token": "a", "id_token": fresh, "refresh_token": "second"});
            Some(Response::json(200, &tokens))
        });
        let ca = write(&format!("{HOME}/public.crt"), node.public_ca.pem());
        let config = json!({
            "idp-issuer-url": issuer.url,
            "idp-certificate-authority": ca,
            "client-id": "kubernetes",
            "id-token": id_token(1),
            "refresh-token": "first",
        });
        let user = json!({"auth-provider": {"name": "oidc", "config": config}});
        let cluster = json!({"server": api.url, "certificate-authority": ca});
        let laptop = Laptop::new(node, "shop", &cluster, Some(&user));
        laptop.why(&[]).assert(0, &["no pull problem"]);
        assert_holds(&fs::read_to_string(KUBECONFIG).unwrap(), &["refresh-token: second"]);
        laptop.works(&[]);
        assert_eq!(RENEWALS.load(Ordering::Relaxed), 1);

        let slow = node.server("slow.cluster.test");
        slow.delay("/", 5);
        let cluster = json!({"server": slow.url, "certificate-authority": ca});
        let laptop = Laptop::new(node, "shop", &cluster, None);
        laptop.fails(&["--request-timeout=500ms"], &["slow.cluster.test", "--request-timeout"]);
    });
}
