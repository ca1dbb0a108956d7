//! Scripts that change registries.conf, or have CRI-O read it.

use super::{let_time_pass, shared_scripts::on_node_with};
use crate::{
    APP, MIRROR, REGISTRY, TAG,
    scripts::{OTHER, PLAIN, PLAIN_HOST, operator::repair, serve_plain},
    support::{
        Cert,
        Runtime::Crio,
        Site,
        crio::{self, mirror, table},
        write,
    },
};

#[test]
#[ignore = "needs podman or CRI-O"]
fn plain_http_needs_a_reload_and_no_restart() {
    on_node_with(Crio, |node| {
        serve_plain(node);
        let script = repair(node, PLAIN, OTHER, &[]);
        assert!(script.contains("systemctl reload crio") && !script.contains("systemctl restart"));
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn plain_http_keeps_the_mirror_of_an_existing_table() {
    for file in ["registries.conf", "registries.conf.d/zz-site.conf"] {
        on_node_with(Crio, |node| {
            serve_plain(node);
            node.registry(MIRROR).push("team/app:old");
            write(&format!("/etc/containers/{file}"), table(PLAIN_HOST, "") + &mirror(MIRROR, ""));
            repair(node, PLAIN, &format!("{PLAIN_HOST}/team/app:old"), &[]);
        });
    }
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn plain_http_where_a_table_has_a_longer_prefix() {
    on_node_with(Crio, |node| {
        serve_plain(node);
        let moved = table(&format!("{PLAIN_HOST}/team"), &format!("prefix = '{REGISTRY}/team'"));
        crio::registries(&[], &moved);
        repair(node, APP, OTHER, &[]);
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_plain_mirror_keeps_its_neighbours_and_makes_no_other_host_insecure() {
    on_node_with(Crio, |node| {
        node.registry(Site::http("plain.example.test").port(5000)).push("hub/team/app:1.0");
        node.registry(MIRROR).push("team/app:old");
        let mirrors = mirror(&format!("{PLAIN_HOST}/hub"), "") + &mirror(MIRROR, "");
        crio::drop_in("10-site.conf", &(table(REGISTRY, "") + &mirrors));
        repair(node, APP, &format!("{REGISTRY}/team/app:old"), &[]);

        let forged = Site::https(REGISTRY).cert(Cert::draft(REGISTRY).self_signed());
        node.registry(forged).push("team/app:forged");
        assert!(node.pull(&format!("{REGISTRY}/team/app:forged")).is_err());
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_stale_config_is_reloaded() {
    on_node_with(Crio, |node| {
        node.registry(MIRROR).push(TAG);
        node.start();
        let_time_pass();
        crio::drop_in("10-site.conf", &(table(REGISTRY, "") + &mirror(MIRROR, "")));
        assert!(repair(node, APP, OTHER, &[]).contains("systemctl reload crio"));
    });
}

/// Only the first directory that exists is read, so a new one would hide Docker's.
#[test]
#[ignore = "needs podman or CRI-O"]
fn a_ca_joins_those_in_dockers_directory() {
    on_node_with(Crio, |node| {
        let (first, store) = (Cert::root("First Root"), "s3.example.test");
        let second = Cert::root("Second Root");
        let registry = node.registry(Site::https(REGISTRY).cert(second.issue(REGISTRY)));
        registry.push(TAG);
        registry.redirect_blobs(&node.server(Site::https(store).cert(first.issue(store))));
        write(&format!("/etc/docker/certs.d/{REGISTRY}/ca.crt"), first.pem());
        repair(node, APP, OTHER, &[("CA_FILE", &write("/run/ca.pem", second.pem()))]);
    });
}
