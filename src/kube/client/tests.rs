//! No kubeconfig may make the client panic. Each form that works is tested beside kubectl, in
//! `tests/node/kubernetes/kubectl.rs`.

use std::sync::{
    LazyLock,
    atomic::{AtomicUsize, Ordering},
};

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::ListParams};
use proptest::{prelude::*, sample::select, test_runner::TestRunner};
use serde_json::{Value, json};

use super::*;

/// A certificate for `localhost`, and its key, each in base64.
static IDENTITY: LazyLock<[String; 2]> = LazyLock::new(|| {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    [made.cert.pem(), made.signing_key.serialize_pem()].map(|pem| STANDARD.encode(pem))
});

const FIELDS: [&str; 22] = [
    "/current-context",
    "/contexts/0/context/namespace",
    "/contexts/0/context/user",
    "/clusters/0/cluster/server",
    "/clusters/0/cluster/proxy-url",
    "/clusters/0/cluster/tls-server-name",
    "/clusters/0/cluster/certificate-authority",
    "/clusters/0/cluster/certificate-authority-data",
    "/clusters/0/cluster/insecure-skip-tls-verify",
    "/users/0/user/token",
    "/users/0/user/tokenFile",
    "/users/0/user/username",
    "/users/0/user/password",
    "/users/0/user/client-certificate-data",
    "/users/0/user/client-key-data",
    "/users/0/user/client-key",
    "/users/0/user/as",
    "/users/0/user/as-uid",
    "/users/0/user/as-groups",
    "/users/0/user/as-user-extra",
    "/users/0/user/auth-provider",
    "/users/0/user/exec",
];

/// Text of the kinds that some field takes, whole or damaged.
fn text() -> impl Strategy<Value = String> {
    let url = "(https?://|socks5://|ftp://|/|)([a-z%]{0,3}(:[a-z/%@]{0,3})?@)?\
               (localhost|127\\.0\\.0\\.1|\\[::1\\]|\\[|)(:[0-9]{0,6})?[/?#% a\"{]{0,4}";
    let known = vec![String::new(), "a\n".into(), "/a".repeat(40_000), "AAAA".into()];
    prop_oneof![url, "[^/]{0,12}", select(known), select(IDENTITY.to_vec())]
}

fn value() -> impl Strategy<Value = Value> {
    let plugin = |token| {
        let reply = json!({"status": {"token": token}}).to_string();
        json!({"command": "echo", "args": [reply], "provideClusterInfo": true})
    };
    prop_oneof![
        12 => text().prop_map(Value::from),
        1 => select(vec![json!(null), json!(true), json!(1), json!({}), json!({"name": "gcp"})]),
        1 => text().prop_map(|text| json!([text])),
        1 => (text(), text()).prop_map(|(key, text)| json!({key: [text]})),
        1 => text().prop_map(plugin),
    ]
}

#[test]
fn no_kubeconfig_makes_the_client_panic() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let options = ConnectOptions { kubeconfig: Some(file.path().into()), ..Default::default() };
    let connected = AtomicUsize::new(0);
    let edits = prop::collection::vec((select(FIELDS.to_vec()), value()), 0..4);
    let outcome = TestRunner::default().run(&edits, |edits| {
        let server =
            json!({"server": "https://api.test", "certificate-authority-data": IDENTITY[0]});
        let mut kubeconfig = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": server}],
            "users": [{"name": "a", "user": {}}],
        });
        for (field, value) in edits {
            let (parent, name) = field.rsplit_once('/').unwrap();
            kubeconfig.pointer_mut(parent).unwrap()[name] = value;
        }
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let Ok(client) = connect(&options).await else { return };
            connected.fetch_add(1, Ordering::Relaxed);
            first_request_is_built(&options, client).await;
        });
        Ok(())
    });
    outcome.unwrap();
    assert!(connected.into_inner() > 50, "most of the kubeconfigs were refused early");
}

/// The library joins the server's URL and a request's path only when it sends the request, and
/// panics if it cannot. That step is taken here with no connection.
async fn first_request_is_built(options: &ConnectOptions, client: Client) {
    use kube::client::{Body, ConfigExt};

    let target = config::load(options).unwrap();
    let server = server_url(target.cluster.server.as_deref().unwrap()).unwrap();
    let config = stock_config(&target, &server, None, &Credentials::default()).unwrap();
    let empty = tower::service_fn(async |_: http::Request<Body>| {
        http::Response::builder().body(Body::from(br#"{"metadata": {}, "items": []}"#.to_vec()))
    });
    let service = tower::ServiceBuilder::new().layer(config.base_uri_layer()).service(empty);
    let pods = Api::<Pod>::default_namespaced(Client::new(service, client.default_namespace()));
    pods.list(&ListParams::default()).await.unwrap();
}
