//! The real `ansible-playbook` on `deploy/ansible`, with three inventory hosts that are all this node.
//!
//! They are ignored by default because they need Ansible: `make test-ansible` installs it.

mod advice;
mod collection;
mod day_two;
mod files;
mod harm;
mod images;
mod kubespray;
mod settings;

use std::{
    env, fs,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::{
    NGINX_TAG,
    support::{Cert, Node, Registry, Response, Run, Server, Site, checkout, sh, write},
};

const REDIRECT_TARGET: &str = "europe-west2-docker.pkg.dev";
const FILES: &str = "files.example.test";
pub const KUBE_IMAGES: [&str; 5] = [
    "pause:3.10",
    "kube-apiserver:v1.33.5",
    "kube-controller-manager:v1.33.5",
    "kube-scheduler:v1.33.5",
    "kube-proxy:v1.33.5",
];
const INSTALLS_CONTAINERD: &str = "PLAY [Install the container engine]";
const INSTALLS_KUBERNETES: &str = "PLAY [Stand-in for cluster.yml]";
pub const ONE_WORKER: [&str; 2] = ["--limit", "worker1"];
const COLLECTIONS: &str = "/var/lib/collections";

#[derive(Clone, Copy)]
pub enum Playbook {
    /// A file in `deploy/ansible`.
    File(&'static str),
    /// A playbook of the collection, once [`install_collection`] has run.
    Named(&'static str),
    /// `preflight.yml`, from outside kubespray's checkout.
    Plain,
    /// Renders the inventory's mirrors on the node, with kubespray's template.
    WriteHosts,
}

const CLUSTER: Playbook = Playbook::File("cluster.yml");
pub const PREFLIGHT: Playbook = Playbook::File("preflight.yml");

/// The checkout that `make test-kubespray` names, or else the stand-in.
fn kubespray_dir() -> String {
    env::var("PULLPROBE_TEST_KUBESPRAY").unwrap_or_else(|_| checkout("tests/ansible/kubespray"))
}

pub fn tools() -> String {
    env::var("PULLPROBE_TEST_ANSIBLE").expect("`make test-ansible` sets this")
}

/// One of Ansible's programs, writing only to the node's own directories.
fn ansible(program: &str, directory: &str) -> Command {
    let mut command = Command::new(format!("{}/{program}", tools()));
    command.current_dir(directory).envs([
        ("PWD", directory),
        ("HOME", "/var/lib/home"),
        ("TMPDIR", "/var/lib/home"),
        ("LC_ALL", "C.UTF-8"),
        ("PYTHONDONTWRITEBYTECODE", "1"),
        ("ANSIBLE_CACHE_PLUGIN", "memory"),
        ("ANSIBLE_COLLECTIONS_PATH", COLLECTIONS),
        ("ANSIBLE_ROLES_PATH", &format!("{directory}/roles")),
        ("ANSIBLE_REMOTE_TMP", "/var/lib/home/tmp"),
        ("ANSIBLE_PIPELINING", "1"),
    ]);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Runs a playbook, and fails the test if it printed a secret.
#[track_caller]
pub fn play(node: &Node, playbook: Playbook, variables: &Value, args: &[&str]) -> Run {
    let mut common = json!({
        "ansible_connection": "local",
        "ansible_python_interpreter": format!("{}/python", tools()),
        "pullprobe_install_dir": "/var/lib/bin",
    });
    let (mut directory, mut inventory) = (kubespray_dir(), checkout("tests/ansible/inventory"));
    let name = match playbook {
        Playbook::File(file) => checkout(&format!("deploy/ansible/{file}")),
        Playbook::Named(name) => format!("pullprobe.preflight.{name}"),
        Playbook::WriteHosts => checkout("tests/ansible/write_hosts.yml"),
        Playbook::Plain => {
            (directory, inventory) = ("/".into(), write("/run/plain.ini", "node1"));
            checkout("deploy/ansible/preflight.yml")
        }
    };
    if !matches!(playbook, Playbook::Named(_)) {
        common["pullprobe_binaries"] = json!({env::consts::ARCH: "/run/bin/pullprobe"});
    }
    fs::create_dir_all("/var/lib/bin").unwrap();
    let mut command = ansible("ansible-playbook", &directory);
    command.env("ANSIBLE_INVENTORY", inventory).arg(name);
    for (name, values) in [("common", &common), ("test", variables)] {
        let file = write(&format!("/run/{name}.json"), values.to_string());
        command.args(["--extra-vars", &format!("@{file}")]);
    }
    let run = node.finish(command.args(args).spawn().unwrap());
    println!("{}", summaries(&run).join("\n"));
    run
}

/// Packs the probe under test, and returns the archive's path.
pub fn build_collection(archive: &str) -> &str {
    // A script, because a debug build takes long to compress.
    let binary = format!("/run/dist/{}/pullprobe", env::consts::ARCH);
    write(&binary, "#!/bin/sh\nexec /run/bin/pullprobe \"$@\"\n");
    let script = checkout("packaging/collection");
    sh(&["env", "TMPDIR=/var/lib/home", &script, "1.2.3", archive, &binary]);
    archive
}

fn install_collection(node: &Node) {
    let mut galaxy = ansible("ansible-galaxy", "/");
    let archive = env::var("PULLPROBE_TEST_COLLECTION")
        .unwrap_or_else(|_| build_collection("/run/collection.tar.gz").into());
    galaxy.args(["collection", "install", &archive]);
    node.finish(galaxy.spawn().unwrap()).assert(0, &["pullprobe.preflight:", " was installed"]);
}

fn summaries(run: &Run) -> Vec<&str> {
    let starts = run.stdout.match_indices("\npullprobe: ");
    starts.filter_map(|(start, _)| run.stdout[start..].split("\n\n\n").next()).collect()
}

/// Asserts the exit code, and that the last summary holds `facts`, however its lines are wrapped.
#[track_caller]
pub fn assert_summary(run: &Run, code: i32, facts: &[&str]) -> String {
    run.assert(code, &["\npullprobe: "]);
    let summary = summaries(run).last().unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    for fact in facts {
        assert!(summary.contains(fact), "the summary lacks {fact:?}: {run}");
    }
    summary
}

/// The lines of the last summary's lists for kubespray's offline scripts.
fn to_add(run: &Run) -> Vec<&str> {
    let all = summaries(run);
    let lists = all.last().unwrap().split("\n\n").filter(|part| part.starts_with("TO ADD"));
    lists.flat_map(|list| list.lines().skip(1)).collect()
}

#[track_caller]
fn assert_nothing_changed(run: &Run) {
    assert!(run.stdout.contains("changed=0") && !run.stdout.contains("changed: ["), "{run}");
}

fn push_kube_images(registry: &Registry) {
    for image in KUBE_IMAGES {
        registry.push(image);
    }
}

/// A registry that has every image of the stand-in's.
fn whole_registry(node: &Node, name: &str) -> Registry {
    let registry = node.registry(name);
    push_kube_images(&registry);
    registry.push(NGINX_TAG);
    registry
}

pub fn any_file() -> Response {
    Response::ok("application/octet-stream", "a file")
}

/// A server that has every file.
fn file_server(node: &Node, site: impl Into<Site>) -> Server {
    let server = node.server(site);
    server.answer("/", any_file());
    server
}

fn public_files(node: &Node) {
    file_server(node, "dl.k8s.io");
    file_server(node, "github.com");
}

/// Serves what the inventory needs. registry.k8s.io redirects to a host that `ca` signs for.
pub fn internet(node: &Node, ca: &Cert) {
    public_files(node);
    node.docker_hub().push(NGINX_TAG);
    push_kube_images(&node.registry(Site::https(REDIRECT_TARGET).cert(ca.issue(REDIRECT_TARGET))));
    redirect_kube_images(node);
}

fn redirect_kube_images(node: &Node) {
    node.server("registry.k8s.io").rule(|request| {
        Some(Response::redirect(&format!("https://{REDIRECT_TARGET}{}", request.path())))
    });
}

fn intercepted(node: &Node) -> Cert {
    let ca = Cert::root("Example Corp Inspection CA");
    internet(node, &ca);
    ca
}

/// The variables of an offline site, set as kubespray's own guide sets them.
fn offline(registry: &str, files_repo: &str) -> Value {
    let mut variables = json!({
        "registry_host": registry,
        "files_repo": files_repo,
        "dl_k8s_io_url": "{{ files_repo }}/dl.k8s.io",
        "github_url": "{{ files_repo }}/github.com",
    });
    for name in ["kube", "gcr", "github", "docker", "quay"] {
        variables[format!("{name}_image_repo")] = json!("{{ registry_host }}");
    }
    variables
}

/// Lays the fields of `more` over those of `variables`.
fn with(variables: &Value, more: &Value) -> Value {
    let mut all = variables.as_object().unwrap().clone();
    all.extend(more.as_object().unwrap().clone());
    all.into()
}

/// A `containerd_registries_mirrors` that sends the stand-in's two registries to one mirror.
fn mirrored_by(mirror: &Value) -> Value {
    let mirror = with(&json!({"capabilities": ["pull", "resolve"]}), mirror);
    let entries = ["registry.k8s.io", "docker.io"]
        .map(|prefix| json!({"prefix": prefix, "mirrors": [mirror]}));
    json!({"containerd_registries_mirrors": entries})
}
