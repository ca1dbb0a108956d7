use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{InputError, Inputs, Wanted};

const IMAGE: &str = "reg.test/app:1";
const TYPE: &str = "kubernetes.io/dockerconfigjson";

fn entries(user: &str) -> Value {
    json!({"reg.test": {"username": user, "password": "hunter2"}})
}

fn config(user: &str) -> String {
    json!({"auths": entries(user)}).to_string()
}

/// `name` may start with a namespace and a slash.
fn object(kind: &str, name: &str, mut rest: Value) -> Value {
    rest["kind"] = kind.into();
    rest["metadata"] = match name.split_once('/') {
        Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
        None => json!({"name": name}),
    };
    rest
}

fn holding(name: &str, field: &str, value: impl Into<Value>) -> Value {
    object("Secret", name, json!({"type": TYPE, field: {".dockerconfigjson": value.into()}}))
}

fn secret(name: &str, user: &str) -> Value {
    holding(name, "data", STANDARD.encode(config(user)))
}

fn naming(secrets: &[&str]) -> Value {
    json!({"imagePullSecrets": secrets.iter().map(|name| json!({"name": name})).collect::<Value>()})
}

fn job(name: &str, mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "app", "image": IMAGE}]);
    object("Job", name, json!({"spec": {"template": {"spec": spec}}}))
}

fn read(files: &[String]) -> Result<Vec<Wanted>, InputError> {
    let mut inputs = Inputs::default();
    files.iter().try_for_each(|file| inputs.read(file.as_bytes()))?;
    inputs.wanted()
}

/// The users of its logins, and then what else there is to say of its secrets.
fn outline(wanted: &Wanted) -> String {
    let logins = wanted.secrets.keyring.lookup(&IMAGE.parse().unwrap());
    let mut words: Vec<_> = logins.into_iter().map(|login| login.username).collect();
    words.extend(wanted.secrets.unread.iter().map(|_| "unread".into()));
    words.extend(wanted.secrets.malformed.iter().map(|_| "malformed".into()));
    words.extend(wanted.ignored_secrets.iter().map(|_| "ignored".into()));
    words.join(" ")
}

/// As YAML documents, as a JSON list and as separate files, and in both orders.
#[track_caller]
fn assert_gives(objects: &[Value], expected: &[&str]) {
    let mut objects = objects.to_vec();
    let mut expected = expected.to_vec();
    for _ in 0..2 {
        let files: Vec<_> = objects.iter().map(Value::to_string).collect();
        let list = json!({"kind": "List", "items": objects}).to_string();
        for form in [vec![files.join("\n---\n")], vec![list], files] {
            let found: Vec<_> = read(&form).unwrap().iter().map(outline).collect();
            assert_eq!(found, expected, "{form:?}");
        }
        objects.reverse();
        expected.reverse();
    }
}

#[test]
fn a_secret_is_read_as_the_api_server_and_kubelet_read_it() {
    let old = json!({
        "type": "kubernetes.io/dockercfg",
        "stringData": {".dockercfg": entries("ann").to_string()},
    });
    let mut both = secret("own", "bob");
    both["stringData"] = json!({".dockerconfigjson": config("ann")});
    let mut wrapped = STANDARD.encode(config("ann"));
    wrapped.insert(20, '\n');
    for (secret, expected) in [
        (secret("own", "ann"), "ann"),
        (holding("own", "data", wrapped), "ann"),
        (holding("own", "stringData", config("ann")), "ann"),
        (object("Secret", "own", old), "ann"),
        (both, "ann"),
        (object("Secret", "own", json!({"data": {"a": "Yg=="}})), "ignored"),
        (holding("own", "stringData", r#"{"auths": {"a": {"auth": "?"}}}"#), "malformed"),
        (holding("own", "data", STANDARD.encode("hunter2")), "malformed"),
        (holding("own", "data", "ENC[AES256_GCM,data:hunter2]"), "unread"),
        (holding("own", "data", ""), "unread"),
        (holding("own", "stringData", "${CONFIG}"), "unread"),
        (holding("own", "stringData", json!({"auths": {}})), "unread"),
        (object("Secret", "own", json!({"type": TYPE})), "unread"),
    ] {
        assert_gives(&[secret, job("web", naming(&["own"]))], &[expected]);
    }
}

#[test]
fn a_secret_serves_only_the_workloads_that_name_it_in_its_namespace() {
    for (secret_name, job_name, names, expected) in [
        ("shop/own", "shop/web", &["own"][..], "ann"),
        ("default/own", "web", &["own"], "ann"),
        ("bank/own", "shop/web", &["own"], "unread"),
        ("own", "shop/web", &["own"], "unread"),
        ("shop/own", "web", &["own"], "unread"),
        ("own", "web", &["other", "own"], "ann unread"),
        ("own", "web", &[], ""),
    ] {
        assert_gives(&[secret(secret_name, "ann"), job(job_name, naming(names))], &[expected]);
    }
}

#[test]
fn a_pod_that_names_no_secret_gets_those_of_its_account() {
    let account = |name, secrets| object("ServiceAccount", name, naming(secrets));
    let runs_as = |name| json!({"serviceAccountName": name});
    for (account, spec, expected) in [
        (account("ci", &["own"]), runs_as("ci"), "ann"),
        (account("ci", &["own"]), json!({"serviceAccount": "ci"}), "ann"),
        (account("default", &["own"]), naming(&[]), "ann"),
        (account("default", &["own"]), naming(&["other"]), "unread"),
        (account("ci", &["other"]), runs_as("ci"), "unread"),
        (account("bank/ci", &["own"]), runs_as("ci"), "unread"),
        (account("ci", &["own"]), json!({}), ""),
        (object("ServiceAccount", "ci", json!({})), runs_as("ci"), ""),
    ] {
        assert_gives(&[account, secret("own", "ann"), job("web", spec)], &[expected]);
    }
    let spec = json!({"serviceAccountName": "ci", "containers": [{"image": IMAGE}]});
    assert_gives(&[json!({"kind": "Pod", "metadata": {"uid": "1"}, "spec": spec})], &[""]);
}

#[test]
fn a_custom_resource_may_name_secrets_above_its_pods() {
    let spec =
        json!({"imagePullSecrets": ["own"], "workers": [{"containers": [{"image": IMAGE}]}]});
    assert_gives(&[object("App", "web", json!({"spec": spec})), secret("own", "ann")], &["ann"]);
}

#[test]
fn an_image_is_probed_once_for_each_set_of_logins() {
    let shop = [secret("shop/own", "ann"), job("shop/web", naming(&["own"]))];
    let bank = job("bank/web", naming(&["own"]));
    let with_shop = |others: &[Value]| [&shop[..], others].concat();
    assert_gives(&with_shop(&[bank.clone(), secret("bank/own", "ann")]), &["ann"]);
    assert_gives(&with_shop(&[bank.clone(), secret("bank/own", "bob")]), &["ann", "bob"]);
    assert_gives(&with_shop(&[job("shop/cron", json!({}))]), &["ann", ""]);
    assert_gives(&[bank, job("bank/cron", json!({}))], &[""]);
}

#[test]
fn each_limit_holds() {
    let refusal = |objects: &[Value]| read(&[json!(objects).to_string()]).unwrap_err().to_string();
    assert!(refusal(&[secret("own", "ann")]).contains("names no image"));
    let accounts = vec![object("ServiceAccount", "ci", json!({})); 50_001];
    assert!(refusal(&accounts).contains("limit of 50000 secrets"));

    let padded = |bytes| holding("own", "stringData", config("ann") + &" ".repeat(bytes));
    let jobs = (0..3).map(|at| job("web", naming(&["own"; 30][at..])));
    let heavy: Vec<_> = jobs.chain([padded(1_000_000)]).collect();
    assert!(refusal(&heavy).contains("limit of 64.0 MiB of pull secrets"));
    let too_large = json!([padded(1 << 20), job("web", naming(&["own"]))]).to_string();
    assert_eq!(outline(&read(&[too_large]).unwrap()[0]), "unread");

    let late = [&["other"; 32][..], &["own"]].concat();
    assert_gives(&[secret("own", "ann"), job("web", naming(&late))], &[&["unread"; 33].join(" ")]);
}
