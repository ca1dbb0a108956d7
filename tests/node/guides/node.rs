//! The guides that need only a sealed node.

use super::{
    REGISTRY,
    reader::{HOME, Reader, copy},
};
use crate::{
    NGINX_TAG, ansible,
    scripts::on_node,
    support::{Cert, Response, Site, sealed, write},
};

const PROGRAM: &str = "/run/bin/pullprobe";

#[test]
#[ignore = "make test-guides"]
fn fix_a_node() {
    on_node(|node| {
        let ca = Cert::root("Example Corp Root");
        node.registry(Site::https(REGISTRY).cert(ca.issue(REGISTRY))).push("shop/web:v1.4.2");
        node.containerd.start();
        let reader = Reader::new(node, PROGRAM);
        write(&format!("{HOME}/corp-root.pem"), ca.pem());
        reader.follow("fix-node.md");
    });
}

/// An offline site, whose registry lacks the pause image and whose file server lacks kubeadm.
#[test]
#[ignore = "make test-guides"]
fn check_before_an_install() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        for image in ansible::KUBE_IMAGES[1..].iter().chain(&[NGINX_TAG]) {
            registry.push(image);
        }
        let files = node.server("files.example.com");
        files.rule(|request| {
            let is_missing = request.path().ends_with("/kubeadm");
            Some(if is_missing { Response::status(404) } else { ansible::any_file() })
        });
        node.docker_hub().push(NGINX_TAG);
        node.containerd.start();

        let mut reader = Reader::new(node, PROGRAM);
        reader.add_programs(&ansible::tools());
        copy("tests/ansible/kubespray", "kubespray");
        copy("tests/node/guides/files/site", "");
        let version = env!("CARGO_PKG_VERSION");
        ansible::build_collection(&format!("{HOME}/pullprobe-preflight-{version}.tar.gz"));
        std::fs::create_dir_all("/var/lib/bin").unwrap();
        reader.follow("before-install.md");
    });
}
