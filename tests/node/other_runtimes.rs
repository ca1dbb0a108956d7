//! Nodes with a runtime whose settings the probe cannot read. A small gRPC server stands in for
//! it: it answers CRI's `Version`, and may pass other CRI calls on to a real containerd.

use std::{convert::Infallible, fs, os::unix::net::UnixListener, thread};

use k8s_cri::v1::{VersionRequest, VersionResponse};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{
    Status,
    body::Body,
    server::Grpc,
    transport::{Endpoint, Server},
};
use tower::{ServiceExt, service_fn};

use crate::{
    APP, MIRROR, REGISTRY, TAG, app_under_private_ca, host_table,
    support::{Node, Run, incomplete, passes, sealed, write},
    views::{NODE_AT_MNT, in_a_container},
};

const CRIO: &str = "/run/crio/crio.sock";
const CRI_DOCKERD: &str = "/run/cri-dockerd.sock";
const K3S_DOCKER: &str = "/run/k3s/cri-dockerd/cri-dockerd.sock";
const ON_CRIO: &str = "--container-runtime-endpoint=unix:///var/run/crio/crio.sock";
const CRIO_IN_CONFIG: &str = "containerRuntimeEndpoint: unix:///var/run/crio/crio.sock";

/// Dropping it leaves a dead socket.
fn bind(socket: &str) -> UnixListener {
    fs::remove_file(write(socket, "")).unwrap();
    UnixListener::bind(socket).unwrap()
}

fn serve(socket: &str, name: &'static str) {
    serve_with_images(socket, name, None);
}

/// The image service is that of the containerd at `images`, if there is one.
fn serve_with_images(socket: &str, name: &'static str, images: Option<String>) {
    let listener = bind(socket);
    listener.set_nonblocking(true).unwrap();
    let version = service_fn(move |_: tonic::Request<VersionRequest>| async move {
        let (runtime_name, runtime_version) = (name.into(), "1.31.2".into());
        let reply = VersionResponse { runtime_name, runtime_version, ..Default::default() };
        Ok::<_, Status>(tonic::Response::new(reply))
    });
    let service = service_fn(move |request: http::Request<Body>| {
        let path = request.uri().path();
        let images = images.clone().filter(|_| path.starts_with("/runtime.v1.ImageService/"));
        async move {
            Ok::<_, Infallible>(if let Some(socket) = images {
                let endpoint = Endpoint::from_shared(format!("unix://{socket}")).unwrap();
                endpoint.connect().await.unwrap().oneshot(request).await.unwrap()
            } else if request.uri().path() == "/runtime.v1.RuntimeService/Version" {
                Grpc::new(tonic_prost::ProstCodec::default()).unary(version, request).await
            } else {
                Status::unimplemented("unknown service").into_http()
            })
        }
    });
    thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let incoming = UnixListenerStream::new(listener.try_into().unwrap());
            Server::builder().serve_with_incoming(service, incoming).await.unwrap();
        });
    });
}

/// Probes [`APP`] beside a running containerd.
#[track_caller]
fn names(node: &mut Node, runtime: &str, args: &[&str]) -> Run {
    let run = node.probe(&[&["-o", "json", APP], args].concat());
    let reason = &run.assert(3, &[]).result()["warnings"][0];
    assert_eq!(reason["cause"], "runtime.absent", "{run}");
    assert!(reason["summary"].as_str().unwrap().contains(runtime), "{run}");
    run
}

/// Docker's package ships its containerd this way.
fn dockers_containerd(node: &mut Node) {
    node.containerd.disabled_plugins.push("io.containerd.grpc.v1.cri");
}

#[test]
fn the_endpoint_is_found_wherever_kubelet_has_it() {
    let ways: [fn(&mut Node); 5] = [
        |node| node.kubelet(0, &[ON_CRIO]),
        |node| node.kubelet(0, &["--config", &write("/etc/k.yaml", CRIO_IN_CONFIG)]),
        |node| {
            write("/etc/k.d/10.conf", CRIO_IN_CONFIG);
            let stock = "containerRuntimeEndpoint: /run/containerd/containerd.sock";
            node.kubelet(0, &["--config", &write("/etc/k.yaml", stock), "--config-dir=/etc/k.d"]);
        },
        |node| {
            write("/etc/rancher/k3s/config.yaml", format!("container-runtime-endpoint: {CRIO}"));
            node.k3s(&["agent"]);
        },
        |_| drop(write("/var/lib/kubelet/kubeadm-flags.env", format!("KUBELET_A=\"{ON_CRIO}\""))),
    ];
    for way in ways {
        sealed(|node| {
            node.registry(REGISTRY).push(TAG);
            serve(CRIO, "cri-o");
            way(node);
            let run = names(node, "ubelet uses CRI-O", &[]);
            assert_eq!(run.report()["node"]["runtime"], "cri-o 1.31.2");
            assert_eq!(["layers", "unpack"].map(|stage| run.stage(stage)), ["pass", "skip"]);
        });
    }
}

#[test]
fn nothing_of_the_containerd_beside_it_counts() {
    sealed(|node| {
        node.registry(MIRROR).push(TAG);
        node.hosts_toml(REGISTRY, host_table(MIRROR, ""));
        node.pull(APP).unwrap();
        serve(CRIO, "cri-o");
        node.kubelet(0, &[ON_CRIO]);
        let run = names(node, "CRI-O", &["--pull-policy", "if-not-present"]);
        assert_eq!(run.result()["warnings"][1]["cause"], "dns.nxdomain", "{run}");
        assert!(!run.stdout.contains(MIRROR) && run.result()["present"].is_null(), "{run}");
        node.probe(&["Not A Name"]).assert(1, &["reference"]);
        node.probe(&["settings"]).assert(3, &["CRI-O"]);
    });
}

/// Kubelet uses a CRI-O whose images are really containerd's.
fn crio_with_images(node: &mut Node) {
    node.containerd.start();
    serve_with_images(CRIO, "cri-o", Some(node.containerd.layout.socket.clone()));
    node.kubelet(0, &[ON_CRIO]);
}

#[test]
fn any_runtime_says_whether_the_node_has_an_image() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        crio_with_images(node);
        let absent = names(node, "CRI-O", &["--pull-policy", "if-not-present"]);
        assert_eq!(absent.result()["present"], false, "{absent}");
        node.pull(APP).unwrap();
        node.probe(&["--pull-policy", "if-not-present", APP]).assert(0, &["CRI-O"]);
        assert_eq!(names(node, "CRI-O", &[]).result()["present"], true);
    });
}

#[test]
fn any_runtimes_real_pull_has_the_last_word() {
    sealed(|node| {
        // Only the runtime knows the mirror, so the probe's own walk ends at DNS.
        node.registry(MIRROR).push(TAG);
        node.hosts_toml(
            REGISTRY,
            format!("server = \"https://{MIRROR}\"\n{}", host_table(MIRROR, "")),
        );
        crio_with_images(node);
        let missing = format!("{REGISTRY}/team/app:missing");
        let failed = node.run(&["-o", "json", "--runtime-pull", &missing]);
        assert_eq!(
            failed.assert(1, &[]).result()["failure"]["cause"],
            "manifest.not_found",
            "{failed}"
        );
        let worked = node.run(&["-o", "json", "--runtime-pull", APP]);
        assert_eq!(worked.assert(0, &["dns.nxdomain"]).result()["present"], true, "{worked}");
        for run in [failed, worked] {
            assert!(
                !run.stdout.replace("follows containerd only", "").contains("containerd"),
                "{run}"
            );
        }
    });
}

#[test]
fn an_image_service_apart_from_the_runtime_is_no_pass() {
    let in_config = "imageServiceEndpoint: unix:///run/stargz.sock";
    for (flag, config, exit_code) in [
        ("--image-service-endpoint=unix:///run/stargz.sock", "", 3),
        ("--v=2", in_config, 3),
        ("--image-service-endpoint=unix:///var/run/containerd/containerd.sock", in_config, 0),
    ] {
        sealed(|node| {
            node.registry(REGISTRY).push(TAG);
            node.pull(APP).unwrap();
            node.kubelet(0, &[flag, "--config", &write("/etc/k.yaml", config)]);
            let run = node.probe(&["--pull-policy", "if-not-present", APP]);
            run.assert(exit_code, &[]);
            assert_eq!(run.stdout.contains("/run/stargz.sock"), exit_code == 3, "{run}");
        });
    }
}

#[test]
fn docker_engine_with_its_own_containerd() {
    let ways: [fn(&mut Node); 4] = [
        |node| {
            serve("/run/custom.sock", "docker");
            node.kubelet(0, &["--container-runtime-endpoint=unix:///run/custom.sock"]);
        },
        |node| node.kubelet(0, &["--container-runtime=docker"]),
        |node| {
            serve(K3S_DOCKER, "docker");
            write("/etc/rancher/k3s/config.yaml.d/10.yml", "docker: true");
            node.k3s(&["server"]);
        },
        |_| serve(CRI_DOCKERD, "docker"),
    ];
    for way in ways {
        sealed(|node| {
            write(
                &format!("/etc/docker/certs.d/{REGISTRY}/ca.crt"),
                app_under_private_ca(node).pem(),
            );
            dockers_containerd(node);
            way(node);
            assert_eq!(names(node, "Docker Engine", &[]).stage("layers"), "pass");
        });
    }
}

#[test]
fn a_socket_that_is_missing_or_dead_is_not_containerds_fault() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.kubelet(0, &[ON_CRIO]);
        node.probe(&[APP]).assert(1, &["runtime.unreachable", "CRI-O", "does not exist"]);
        drop(bind(CRIO));
        node.probe(&[APP]).assert(1, &["runtime.unreachable", "CRI-O is not running"]);
    });
}

#[test]
fn with_no_kubelet_the_sockets_decide() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        drop(bind(CRIO));
        node.run(&[APP]).assert(3, &["CRI-O"]);
        node.check(APP, passes());
        serve(CRIO, "cri-o");
        node.check(APP, incomplete("runtime.absent").mentions(&["CRI-O", "--socket"]));
        node.check(APP, passes().given(&["--socket", "/run/containerd/containerd.sock"]));
        names(node, "CRI-O", &["--socket", CRIO]);
        node.probe(&["--view", "caller", APP]).assert(0, &[]);
        // Kubelet's default is containerd's socket.
        node.kubelet(0, &[]);
        node.check(APP, passes());
    });
}

#[test]
fn from_the_agents_pod_and_without_root() {
    sealed(|node| {
        serve(CRIO, "cri-o");
        node.kubelet(0, &[ON_CRIO]);
        in_a_container(
            node,
            &["--pid", "--fork"],
            &format!("{NODE_AT_MNT}; mount -t proc proc /proc"),
        );
        names(node, "Kubelet uses CRI-O", &["--host-root", "/mnt"]);
        node.without_root();
        node.probe(&["-o", "json", APP]).assert(1, &["runtime.denied", "dns.nxdomain"]);
    });
}

#[test]
fn k3s_whose_unit_alone_says_docker() {
    sealed(|node| {
        dockers_containerd(node);
        let unit = "[Service]\nExecStart=/usr/local/bin/k3s \\\n    agent \\\n\t'--docker' \\\n\n";
        write("/etc/systemd/system/k3s-agent.service", unit);
        node.k3s(&["agent"]);
        names(node, "Docker Engine", &[]);
    });
}

#[test]
fn mirantis_socket_that_is_down() {
    sealed(|node| {
        dockers_containerd(node);
        drop(bind("/run/cri-dockerd-mke.sock"));
        node.kubelet(0, &["--container-runtime-endpoint=unix:///var/run/cri-dockerd-mke.sock"]);
        names(node, "Docker Engine", &[]);
    });
}

#[test]
fn openshifts_kubelet_that_is_not_running() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        write(
            "/etc/kubernetes/kubelet.conf",
            format!("kind: KubeletConfiguration\n{CRIO_IN_CONFIG}"),
        );
        names(node, "CRI-O", &[]);
    });
}

#[test]
fn a_runtime_of_another_name_is_quoted() {
    sealed(|node| {
        serve("/run/isulad.sock", "iSulad");
        node.kubelet(0, &["--container-runtime-endpoint", "unix:///run/isulad.sock"]);
        names(node, "not containerd", &["--runtime-pull"]).assert(3, &["iSulad 1.31.2"]);
    });
}

#[test]
fn dockershims_socket_that_is_a_link_to_containerds() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        std::os::unix::fs::symlink(&node.containerd.layout.socket, "/run/dockershim.sock").unwrap();
        node.check(APP, passes());
        let endpoint = "--container-runtime-endpoint=unix:///run/dockershim.sock";
        node.kubelet(0, &["--container-runtime=remote", endpoint]);
        node.check(APP, passes());
        node.containerd.signal(rustix::process::Signal::KILL);
        node.run(&[APP]).assert(1, &["runtime.unreachable"]);
    });
}
