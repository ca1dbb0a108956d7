//! Nodes that run CRI-O or Docker Engine.

use super::*;
use crate::model::{crio::*, docker::*};

const REGISTRIES_FILE: &str = "/etc/containers/registries.conf";
const POLICY_FILE: &str = "/etc/containers/policy.json";

fn daemon(layout: &Layout, version: &str) -> DaemonProfile {
    DaemonProfile {
        socket: layout.socket.into(),
        pid: Some(700),
        unit: Some(Quoted::of(layout.daemon)),
        reported_version: Some(Quoted::of(version)),
        data_dir: layout.root.into(),
        restart: Restart::KeepsContainers,
        ..DaemonProfile::default()
    }
}

fn certs_dir(layout: &Layout) -> CertsDir {
    CertsDir { path: format!("{}/{UPSTREAM}", layout.hosts_dir).into(), exists: false }
}

fn on_crio(title: &'static str, is_openshift: bool) -> Scene {
    let profile = CrioProfile {
        daemon: daemon(&crio::LAYOUT, "1.34.1"),
        version: Version(1, 34, 1),
        is_openshift,
        storage_driver: Quoted::of("overlay"),
        policy_file: POLICY_FILE.into(),
        ..CrioProfile::default()
    };
    let reference: Reference = IMAGE.parse().unwrap();
    let source = crio::Source {
        name: reference.clone(),
        is_insecure: false,
        serves: None,
        certs_dir: certs_dir(&crio::LAYOUT),
        state: SourceState::Tried(fixtures::endpoint(UPSTREAM)),
    };
    let name = FullName { reference, table: None, sources: vec![source], demand: Demand::Nothing };
    let files = CrioRoute { names: vec![name], ..CrioRoute::default() };
    scene(title)
        .node(|node| node.runtime = RuntimeProfile::Crio(Box::new(profile)))
        .runtime(|runtime| runtime.has_store = false)
        .route(|route| route.files = RouteFiles::Crio(files))
}

fn on_docker(title: &'static str) -> Scene {
    let profile = DockerProfile {
        daemon: daemon(&docker::LAYOUT, "28.5.2"),
        version: Version(28, 5, 2),
        storage_driver: Quoted::of("overlay2"),
        config_file: docker::LAYOUT.config.into(),
        ..DockerProfile::default()
    };
    let address = fixtures::endpoint(UPSTREAM).address.clone();
    let certs_dirs = vec![(address, Some(certs_dir(&docker::LAYOUT)))];
    let files = DockerRoute { certs_dirs, has_own_file: false };
    scene(title)
        .node(|node| node.runtime = RuntimeProfile::Docker(Box::new(profile)))
        .runtime(|runtime| runtime.has_store = false)
        .route(|route| route.files = RouteFiles::Docker(files))
}

fn refuses(scene: Scene, fault: CrioFault) -> Scene {
    scene.route(|route| route.endpoints = Err(RouteFault::Runtime(fault.into())))
}

fn plain_http() -> RegistryFault {
    net(UPSTREAM, NetError::PlainHttp)
}

pub fn crio() -> Vec<Scene> {
    let stock = |title| on_crio(title, false);
    let openshift = |title| on_crio(title, true);
    let blocked =
        || CrioFault::Blocked { prefix: UPSTREAM.into(), file: Some(REGISTRIES_FILE.into()) };
    let ambiguous = CrioFault::ShortName {
        name: "nginx:1.27".into(),
        search: vec!["quay.io".into(), "docker.io".into()],
        file: REGISTRIES_FILE.into(),
    };
    let bad_policy = CrioFault::PolicyFile {
        file: POLICY_FILE.into(),
        problem: Some(Quoted::of("trailing comma at line 3")),
    };
    let rule = || PolicyRule { file: POLICY_FILE.into(), scope: Some(UPSTREAM.into()) };
    let unsigned = CrioFault::Unsigned { rule: rule(), needs_gpg: false, looks_beside_image: true };
    vec![
        refuses(stock("a short name is ambiguous").named("nginx:1.27"), ambiguous),
        refuses(stock("the registry is blocked"), blocked()),
        refuses(openshift("the registry is blocked on OpenShift"), blocked()),
        refuses(stock("the signature policy does not parse"), bad_policy),
        stock("a required signature is missing").stops(Fault::Runtime(unsigned.into())),
        stock("a signature may be there")
            .stops(Fault::Runtime(CrioFault::NotVerified(rule()).into())),
        stock("the CA is unknown").meets(tls::unknown_ca()),
        openshift("the CA is unknown on OpenShift").meets(tls::unknown_ca()),
        stock("the registry speaks plain HTTP").meets(plain_http()),
        openshift("the registry speaks plain HTTP on OpenShift").meets(plain_http()),
    ]
}

pub fn docker() -> Vec<Scene> {
    let zstd = Fault::Runtime(DockerFault::Zstd.into());
    let invalid = DockerNotice::ConfigInvalid(Quoted::of("trailing comma at line 3"));
    vec![
        on_docker("the CA is unknown").meets(tls::unknown_ca()),
        on_docker("the registry speaks plain HTTP").meets(plain_http()),
        on_docker("daemon.json does not parse").notice(invalid.into()),
        on_docker("a layer may not unpack").stops(zstd),
    ]
}
