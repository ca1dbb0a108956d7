//! Which login CRI-O sends, and where.

use crate::{
    APP, CI, MIRROR, REGISTRY, STALE, TAG,
    support::{
        DAEMON_HOME, Node, Registry,
        Runtime::Crio,
        crio::{self, mirror, table},
        fails, passes,
    },
};

const AUTH_FILE: &str = "/etc/crio/config.json";

fn private(node: &Node, host: &str, name: &str) -> Registry {
    let registry = node.registry(host);
    registry.push(name);
    registry.require(CI);
    registry
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn a_pull_secret_never_reaches_a_mirror_and_crios_own_file_does() {
    Crio.sealed(|node| {
        let cache = private(node, MIRROR, TAG);
        crio::registries(&[], &(table(REGISTRY, "") + &mirror(MIRROR, "")));
        crio::set("global_auth_file", &node.auth_file(AUTH_FILE, &[]));
        node.docker_login(REGISTRY, CI);
        node.check(APP, fails("auth.no_credentials").at(MIRROR).mentions(&[AUTH_FILE]));
        let secret = format!("Basic {}", CI.encoded());
        assert!(cache.log().iter().all(|(it, _)| it.header("authorization") != Some(&secret)));

        node.auth_file(AUTH_FILE, &[(MIRROR, STALE), (&format!("{MIRROR}/team"), CI)]);
        node.check(APP, passes());
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn kubelets_login_beats_the_one_in_the_daemons_home() {
    Crio.sealed(|node| {
        private(node, REGISTRY, TAG);
        node.auth_file(&format!("{DAEMON_HOME}/.docker/config.json"), &[(REGISTRY, CI)]);
        node.check(APP, passes());
        node.docker_login(REGISTRY, STALE);
        node.check(APP, fails("auth.bad_credentials"));
    });
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn the_pause_image_gets_no_login_of_kubelets() {
    let pause = format!("{REGISTRY}/k8s/pause:3.10");
    for setting in [None, Some("pause_image_auth_file"), Some("global_auth_file")] {
        Crio.sealed(|node| {
            private(node, REGISTRY, "k8s/pause:3.10");
            node.crio_pause_image(&pause);
            node.docker_login(REGISTRY, CI);
            let mut expect = fails("auth.no_credentials").mentions(&["pause_image_auth_file"]);
            if let Some(setting) = setting {
                crio::set(setting, &node.auth_file(AUTH_FILE, &[(REGISTRY, CI)]));
                expect = passes();
            }
            node.check(&pause, expect);
        });
    }
}
