//! CAs and client certificates.

use super::{
    OTHER, OTHER_HOST, legacy_mirror, mirror_other,
    operator::{self, LOCAL_ROOTS, on_node, program, repair},
    read, serve_other,
};
use crate::{
    APP, MIRROR, REGISTRY, TAG, app_under_private_ca, host_table,
    support::{BUNDLE, Cert, Layout, Node, Site, sh, write},
};

const CA_FILE: &str = "/run/the 'new' $(ca).pem";

#[track_caller]
fn repair_ca(node: &mut Node) -> String {
    write(CA_FILE, app_under_private_ca(node).pem());
    repair(node, APP, OTHER, &[("CA_FILE", CA_FILE)])
}

/// Serves [`OTHER`] under a CA of its own.
fn other_under_first_ca(node: &Node) -> Cert {
    let ca = Cert::root("First Corp Root");
    node.registry(Site::https(OTHER_HOST).cert(ca.issue(OTHER_HOST))).push(TAG);
    ca
}

#[test]
fn a_ca_for_a_registry_needs_no_restart() {
    on_node(|node| {
        serve_other(node);
        assert!(!repair_ca(node).contains("systemctl"));
    });
}

#[test]
fn a_ca_joins_those_in_an_existing_hosts_toml() {
    on_node(|node| {
        // Only the mirror has the other tag, and only the first CA verifies the blob store.
        let (first, second) = (Cert::root("First Root"), Cert::root("Second Root"));
        node.registry(MIRROR).push("team/app:old");
        let registry = node.registry(Site::https(REGISTRY).cert(second.issue(REGISTRY)));
        registry.push(TAG);
        registry
            .redirect_blobs(&node.server(Site::https(OTHER_HOST).cert(first.issue(OTHER_HOST))));
        node.hosts_file(REGISTRY, "first.pem", first.pem());
        node.hosts_toml(REGISTRY, format!("ca = [\n  'first.pem',\n]\n{}", host_table(MIRROR, "")));
        let inputs = [("CA_FILE", &*write(CA_FILE, second.pem()))];
        repair(node, APP, &format!("{REGISTRY}/team/app:old"), &inputs);
    });
}

#[test]
fn a_mirrors_ca_goes_into_its_own_table() {
    on_node(|node| {
        serve_other(node);
        let ca = Cert::root("Mirror Root");
        node.registry(Site::https(MIRROR).cert(ca.issue(MIRROR))).push(TAG);
        let hosts = format!("server = 'https://{MIRROR}'\n[host.'{MIRROR}']\ncapabilities = []");
        node.hosts_toml(REGISTRY, hosts);
        repair(node, APP, OTHER, &[("CA_FILE", &write(CA_FILE, ca.pem()))]);
    });
}

#[test]
fn a_ca_leaves_legacy_mirrors_and_the_default_directory_in_force() {
    on_node(|node| {
        node.containerd.config_path = None;
        node.containerd.extra_config = legacy_mirror(node, OTHER_HOST);
        assert!(!repair_ca(node).contains("config_path"));
    });
    on_node(|node| {
        node.registry(MIRROR).push("team/app:old");
        node.hosts_toml("_default", host_table(MIRROR, ""));
        let inputs = [("CA_FILE", &*write(CA_FILE, app_under_private_ca(node).pem()))];
        repair(node, APP, &format!("{REGISTRY}/team/app:old"), &inputs);
    });
}

#[test]
fn a_second_ca_keeps_the_first_however_that_was_added() {
    for is_staged in [true, false] {
        on_node(|node| {
            node.containerd.config_path = Some("/etc/a:/etc/b");
            write("/etc/kubernetes/kubelet.env", "");
            write("/etc/kubernetes/kubelet-config.yaml", "");
            let first = other_under_first_ca(node).pem();
            write(BUNDLE, read(BUNDLE) + &first);
            if is_staged {
                write(&format!("{LOCAL_ROOTS}/corp-ca.crt"), first);
            }
            assert_eq!(repair_ca(node).contains("\nupdate-ca-certificates\n"), is_staged);
        });
    }
}

#[test]
fn a_ca_goes_to_the_store_of_red_hat_or_suse() {
    for (anchors, bundle, tool) in [
        ("/etc/pki/ca-trust/source/anchors", "/etc/pki/tls/certs/ca-bundle.crt", "update-ca-trust"),
        ("/etc/pki/trust/anchors", "/etc/ssl/ca-bundle.pem", "update-ca-certificates"),
    ] {
        on_node(|node| {
            node.containerd.config_path = None;
            serve_other(node);
            sh(&["rm", BUNDLE, "/etc/ca-certificates.conf"]);
            write(&format!("{anchors}/public.pem"), node.public_ca.pem());
            write(bundle, node.public_ca.pem());
            program(tool, &format!("cat {anchors}/* >{bundle}"));
            assert!(repair_ca(node).contains(anchors));
        });
    }
}

#[test]
fn a_ca_goes_where_the_daemons_variables_point() {
    on_node(|node| {
        serve_other(node);
        node.containerd.config_path = None;
        let bundle = write("/etc/pki/own/public.pem", node.public_ca.pem());
        node.containerd.env =
            vec![("SSL_CERT_FILE", bundle), ("SSL_CERT_DIR", "/etc/pki/own".into())];
        assert!(repair_ca(node).contains("adds /etc/pki/own/"));
    });
}

#[test]
fn on_k3s_a_ca_goes_where_a_restart_keeps_it() {
    on_node(|node| {
        node.containerd.layout = Layout::rancher("k3s");
        node.k3s(&["agent"]);
        serve_other(node);
        let script = repair_ca(node);
        assert!(script.contains("restart k3s-agent") && !script.contains("/var/lib/rancher"));
    });
}

#[test]
fn a_ca_that_the_node_has_elsewhere_needs_no_input() {
    let places: [fn(&mut Node, String); 3] = [
        |node, pem| node.shell.push(("SSL_CERT_FILE", write(CA_FILE, pem))),
        |_, pem| drop(write(&format!("{LOCAL_ROOTS}/corp.pem"), pem)),
        |_, pem| drop(write(&format!("/etc/docker/certs.d/{REGISTRY}/ca.crt"), pem)),
    ];
    for place in places {
        on_node(|node| {
            serve_other(node);
            let ca = app_under_private_ca(node);
            place(node, ca.pem());
            repair(node, APP, OTHER, &[]);
        });
    }
}

#[test]
fn a_ca_is_rehearsed_as_widely_as_its_script_trusts_it() {
    for has_config_path in [true, false] {
        on_node(|node| {
            if !has_config_path {
                node.containerd.config_path = Some("");
            }
            let ca = app_under_private_ca(node);
            write(&format!("/etc/docker/certs.d/{REGISTRY}/ca.crt"), ca.pem());
            let failure = node.probe(&["-o", "json", APP]).result()["failure"].clone();
            let [fix, script] = ["fix", "script"].map(|key| failure[key].as_str().unwrap());
            assert_eq!(fix.contains("trusted for every host"), !has_config_path, "{fix}");
            assert_eq!(fix.contains("as the CA of"), has_config_path, "{fix}");
            assert_eq!(script.contains(LOCAL_ROOTS), !has_config_path, "{script}");
        });
    }
}

#[test]
fn stale_trust_takes_only_a_restart() {
    on_node(|node| {
        serve_other(node);
        let ca = app_under_private_ca(node);
        node.pull(OTHER).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(100));
        write(BUNDLE, read(BUNDLE) + &ca.pem());
        let before = operator::files();
        repair(node, APP, OTHER, &[]);
        assert!(operator::files() == before);
    });
}

#[test]
fn a_client_certificate_with_or_without_a_hosts_toml() {
    for has_hosts_toml in [false, true] {
        on_node(|node| {
            node.hosts_toml(OTHER_HOST, format!("[host.'{}']", mirror_other(node)));
            let ca = Cert::root("Clients CA");
            node.registry(Site::https(REGISTRY).clients_of(&ca)).push(TAG);
            if has_hosts_toml {
                node.hosts_toml(REGISTRY, host_table(REGISTRY, ""));
            }
            let client = ca.issue("node1");
            let certificate = ("CLIENT_CERT_FILE", &*write("/run/c.pem", client.pem()));
            let wrong = ("CLIENT_KEY_FILE", &*write("/run/other.key", ca.key_pem()));
            let script = operator::script_for(node, APP);
            assert!(!operator::run(&script, &[certificate, wrong]).status.success());

            let key = ("CLIENT_KEY_FILE", &*write("/run/c.key", client.key_pem()));
            repair(node, APP, OTHER, &[certificate, key]);
            assert_eq!(sh(&["find", "/etc/containerd", "-name", "*.key", "-printf", "%m"]), "600");
        });
    }
}
