//! The image and the manifest, on the two nodes of `tests/boot/kubernetes`. `make test-kubernetes`
//! builds and boots them. The tests run on node1, and node2's files are under [`NODE2`].

mod admission;
mod audit;
mod balancer;
mod benchmark;
mod beside_kubectl;
mod cannot_start;
mod chart;
mod compare;
mod cures;
mod daemonset;
mod developer;
mod events;
mod false_answers;
mod hung;
mod incidents;
mod logins;
mod obstacles;
mod pod;
mod podless;
mod probe_pods;
mod release;
mod running;
mod shared_run;
mod why;

use std::{env::consts::ARCH, fs, path::Path, thread::sleep, time::Duration};

use serde_json::{Value, json};

pub use self::audit::runnable;
use crate::support::{Login, Node, Run, booted, checkout, items, sh, wait_until, write};

pub const NODE2: &str = "/run/node2";
const BUSYBOX: &str = "localhost/busybox:test";

pub fn binary() -> String {
    checkout(&format!("dist/{ARCH}/pullprobe"))
}

pub fn kubectl(args: &[&str]) -> String {
    sh(&[&["kubectl"], args].concat())
}

fn get(namespace: &str, what: &[&str]) -> Value {
    serde_json::from_str(&kubectl(&[&["get", "-o", "json", "-n", namespace], what].concat()))
        .unwrap()
}

fn apply(objects: &str) {
    kubectl(&["apply", "--warnings-as-errors", "-f", &write("/run/objects.yaml", objects)]);
}

/// Waits until `look` finds something. It asks the API server, so it is not to be hurried.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    for _ in 0..240 {
        if let Some(found) = look() {
            return found;
        }
        sleep(Duration::from_millis(500));
    }
    let logs =
        kubectl(&["logs", "-n=pullprobe", "--prefix", "-l=app.kubernetes.io/name=pullprobe"]);
    let [pods, events] = ["pods", "events"].map(|kind| kubectl(&["get", kind, "-A"]));
    let events: Vec<_> = events.lines().filter(|line| line.contains("Warning")).collect();
    panic!("gave up waiting until {what}\n{pods}{}\n{logs}", events.join("\n"));
}

/// Runs `body` once the shipped manifest is applied and ready on both nodes.
fn with_agents(body: impl FnOnce(&mut Node)) {
    booted("kubernetes", |node| {
        for_images(node, &["import", &checkout("dist/pullprobe-image.tar")]);
        roll_out(&fs::read_to_string(checkout("deploy/kubernetes/pullprobe.yaml")).unwrap());
        body(node);
    });
}

/// Runs `body` with no agent, and no image of pullprobe, on either node.
fn without_agents(body: impl FnOnce(&mut Node)) {
    booted("kubernetes", |node| {
        let delete = ["delete", "--ignore-not-found", "--cascade=foreground", "-n=pullprobe"];
        kubectl(&[&delete[..], &["daemonset/pullprobe"]].concat());
        for_images(
            node,
            &["remove", &format!("localhost/pullprobe:{}", env!("CARGO_PKG_VERSION"))],
        );
        body(node);
    });
}

/// Runs `ctr images` on both nodes.
fn for_images(node: &Node, args: &[&str]) {
    let k3s = format!("{NODE2}/run/k3s/containerd/containerd.sock");
    for socket in [&node.containerd.layout.socket, &k3s] {
        // The test before may have ended by restarting it.
        wait_until("containerd answers", || {
            node.exec(&["ctr", "-a", socket, "version"]).code == Some(0)
        });
        sh(&[&["ctr", "-a", socket, "-n", "k8s.io", "images"], args].concat());
    }
}

fn roll_out(manifest: &str) {
    apply(manifest);
    eventually("both agents are ready", || {
        let set = get("pullprobe", &["daemonset/pullprobe"]);
        let status = &set["status"];
        let is_current = status["observedGeneration"] == set["metadata"]["generation"];
        let pods = get("pullprobe", &["pods"]);
        let stays = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_null();
        let is_ready = |pod: &Value| pod["status"]["containerStatuses"][0]["ready"] == true;
        let ready = items(&pods["items"]).iter().filter(|pod| stays(pod) && is_ready(pod));
        (is_current && status["updatedNumberScheduled"] == 2 && ready.count() == 2).then_some(())
    });
}

/// The chart, with these `--set` values.
fn render(values: &[&str]) -> String {
    let chart = checkout("deploy/helm/pullprobe");
    let command =
        ["helm", "template", "pullprobe", &chart, "-n=pullprobe", "--kube-version=1.34.0"];
    let values = values.iter().flat_map(|value| ["--set", value]);
    sh(&command.into_iter().chain(values).collect::<Vec<_>>())
}

fn agent_on(node: &str) -> Value {
    get("pullprobe", &["pods", &format!("--field-selector=spec.nodeName={node}")])["items"][0]
        .take()
}

/// Runs `pullprobe` in a node's agent, as an operator would.
fn in_agent(node: &Node, name: &str, args: &[&str]) -> Run {
    let pod = agent_on(name);
    let pod = pod["metadata"]["name"].as_str().unwrap();
    node.exec(&[&["kubectl", "exec", "-n=pullprobe", pod, "--", "pullprobe"], args].concat())
}

/// Replaces node1's agent, which forgets its budget and any stuck mount.
fn restart_agent(values: &[&str]) {
    kubectl(&["delete", "pods", "-n=pullprobe", "--field-selector=spec.nodeName=node1"]);
    roll_out(&render(values));
}

/// Detaches and gives the mounts that busy unmounts have left on node1.
fn clear_leaked_mounts(node: &Node) -> Vec<String> {
    let leaked = node.tmpmounts();
    for mount in &leaked {
        sh(&["umount", "--lazy", mount]);
        fs::remove_dir(mount).unwrap();
    }
    leaked
}

/// Stops one of node1's daemons for as long as `body` runs.
fn without(daemon: &str, body: impl FnOnce()) {
    struct Hold(String);
    impl Drop for Hold {
        fn drop(&mut self) {
            let _ = fs::remove_file(&self.0);
        }
    }
    let _hold = Hold(write(&format!("/run/{daemon}.held"), ""));
    let pid = fs::read_to_string(format!("/run/{daemon}.pid")).unwrap();
    sh(&["kill", "-KILL", pid.trim()]);
    wait_until("it has ended", || !Path::new("/proc").join(pid.trim()).exists());
    body();
}

/// A tenant's namespace, whose pods are all on node1.
pub struct Tenant(String);

impl Tenant {
    pub fn new(name: &str) -> Self {
        kubectl(&["create", "namespace", name]);
        eventually("it has an account", || {
            get(name, &["serviceaccounts"])["items"].get(0).map(drop)
        });
        Self(name.into())
    }

    /// Creates a pod with one container, and returns its `NAMESPACE/NAME`.
    fn pod(&self, name: &str, image: &str, edit_spec: impl FnOnce(&mut Value)) -> String {
        let mut spec = json!({
            "nodeName": "node1",
            "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "app", "image": image}],
        });
        edit_spec(&mut spec);
        let metadata = json!({"name": name, "namespace": self.0});
        apply(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
                .to_string(),
        );
        format!("{}/{name}", self.0)
    }

    pub fn pull_secret(&self, name: &str, registry: &str, login: Login) {
        let server = format!("--docker-server={registry}");
        let user = format!("--docker-username={}", login.user);
        let password = format!("--docker-password={}", login.password);
        kubectl(&[
            "create",
            "secret",
            "docker-registry",
            "-n",
            &self.0,
            name,
            &server,
            &user,
            &password,
        ]);
    }

    fn events(&self, pod: &str, reason: &str) -> Vec<Value> {
        let selector = format!("--field-selector=involvedObject.name={pod},reason={reason}");
        items(&get(&self.0, &["events", &selector])["items"]).to_vec()
    }

    #[track_caller]
    fn await_event(&self, pod: &str, reason: &str) -> Value {
        eventually(&format!("{pod} has a {reason} event"), || self.events(pod, reason).pop())
    }

    /// Later than the `Pulled` Event, after which the status may still hold an earlier failure.
    #[track_caller]
    fn await_started(&self, pod: &str) {
        eventually(&format!("{pod} has started"), || {
            (get(&self.0, &["pod", pod])["status"]["phase"] == "Running").then_some(())
        });
    }

    /// The text of the agent's first Event that is more than kubelet's own error.
    #[track_caller]
    fn diagnosis(&self, pod: &str) -> String {
        self.told(pod, "")
    }

    /// The text of such an Event that holds `term`. No Event of the agent's may be `Normal`.
    #[track_caller]
    fn told(&self, pod: &str, term: &str) -> String {
        eventually(&format!("{pod} is told of {term:?}"), || {
            let events = self.events(pod, "ImagePullDiagnosed");
            assert!(events.iter().all(|event| event["type"] == "Warning"), "{events:?}");
            let mut said = events.iter().filter_map(|event| event["message"].as_str());
            said.find(|it| it.contains(term) && !it.contains("still looking")).map(String::from)
        })
    }
}

impl Drop for Tenant {
    /// Its pods would go on pulling under the next test.
    fn drop(&mut self) {
        let delete = ["delete", "pods", "--all", "--wait=false", "-n", &self.0];
        let _ = std::process::Command::new("kubectl").args(delete).output();
    }
}

fn with_secret(name: &str) -> impl FnOnce(&mut Value) {
    move |spec| spec["imagePullSecrets"] = json!([{"name": name}])
}

#[track_caller]
fn assert_holds(text: &str, terms: &[&str]) {
    for term in terms {
        assert!(text.contains(term), "{term:?} is not in: {text}");
    }
}
