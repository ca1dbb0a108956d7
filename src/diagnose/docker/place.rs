//! What Docker Engine calls things, and where each of its settings is on this node.

use crate::{
    diagnose::runtime::vocabulary::{GENERIC, Vocabulary},
    model::{
        Cause, Setting,
        docker::{DockerProfile, ProxySource},
    },
};

pub const VOCABULARY: Vocabulary = Vocabulary {
    name: "Docker Engine",
    capitalised: "Docker Engine",
    hosts_file: "daemon.json",
    other_clients: "curl and skopeo",
    not_asked: "Docker Engine unpacks only in its own pull, and mounts nothing for it",
    import_hint: " (docker load)",
    loose_ca: "a CA counts only as *.crt, in the directory of the registry's name and port under \
               /etc/docker/certs.d, and the classic store reads none for Docker Hub",
    decoder: "Docker Engine",
    ..GENERIC
};

/// It completes "Give the mirror a login, as …".
pub const OWN_LOGIN: &str =
    "an exception for this node on that host, since Docker Engine keeps no login";

pub fn proxy_place(docker: &DockerProfile) -> Option<String> {
    Some(match docker.proxy_source? {
        ProxySource::ConfigFile => format!("proxies in {}", docker.config_file.display()),
        ProxySource::Flags => "dockerd's flags --http-proxy, --https-proxy and --no-proxy".into(),
    })
}

pub fn settings(docker: &DockerProfile, store: &str) -> Vec<Setting> {
    let mirrors = docker.registries.mirrors.iter().map(|it| format!("{}://{}", it.scheme, it.host));
    let store = if docker.store.is_some() { store } else { "classic" };
    vec![
        Setting::new("image store", [store], None),
        Setting::new("registry-mirrors", mirrors, Some(&"the daemon's /info")),
        Setting::new(
            "insecure-registries",
            &docker.registries.insecure,
            Some(&"the daemon's /info"),
        ),
    ]
}

/// The fix for a cause that is known only from dockerd's error, where it has a place of its own.
pub fn usual_fix(cause: Cause) -> Option<&'static str> {
    Some(match cause {
        Cause::UnknownAuthority => {
            "Put the CA in /etc/docker/certs.d/HOST:PORT/ca.crt; no restart is needed. For Docker \
             Hub, add it to the node's trust store and restart docker."
        }
        Cause::PlainHttp => {
            "Serve TLS there, or add HOST:PORT to insecure-registries in /etc/docker/daemon.json \
             and reload docker."
        }
        Cause::ClientCertRequired | Cause::CaUnreadable => {
            "In /etc/docker/certs.d/HOST:PORT, a CA is NAME.crt, and a client certificate is \
             NAME.cert with NAME.key."
        }
        _ => return None,
    })
}
