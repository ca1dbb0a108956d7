//! Logins that the node has, and that a refused pull did not use.

use super::Note;
use crate::model::{
    Host, LoginList, LoginSource,
    observation::{LoginSearch, RegistryFault},
};

/// The names that people give Docker Hub.
pub const DOCKER_HUB: [&str; 5] = [
    "docker.io",
    "registry-1.docker.io",
    "index.docker.io",
    "registry.hub.docker.com",
    "hub.docker.com",
];

/// `registry` is the one in the image's name, and `fault` a refusal that a login might change.
pub fn notes(fault: &RegistryFault, registry: &Host, logins: &LoginSearch) -> Vec<Note> {
    // containerd looks its own logins up by the host that it contacts, and kubelet by the image.
    let contacted = &fault.place.endpoint.address.host;
    let files = logins.passed_over.iter().cloned().map(LoginSource::File);
    let mut notes: Vec<_> = files.map(Note::LoginDisplaced).collect();
    let has_own_login =
        |list: &&LoginList| list.keys.iter().any(|key| key.as_str() == contacted.to_string());
    let own = logins.of_runtime.as_ref().filter(has_own_login);
    match (&fault.place.login, own) {
        (Some(used), Some(own)) if used.source != own.source => {
            notes.push(Note::LoginDisplaced(own.source.clone()));
        }
        (None, None) => {
            let of_runtime = logins.of_runtime.iter().map(|list| (list, contacted));
            let lists = of_runtime.chain(logins.searched.iter().map(|list| (list, registry)));
            notes.extend(
                lists.filter_map(|(list, needed)| {
                    under_other_key(list, needed, [registry, contacted])
                }),
            );
        }
        _ => {}
    }
    notes
}

/// A key of `list` that is not `needed`, but names one of the pull's `hosts` in some way.
fn under_other_key(list: &LoginList, needed: &Host, hosts: [&Host; 2]) -> Option<Note> {
    let is_hub = |name: &str| DOCKER_HUB.contains(&name);
    let is_near = |key: &str| {
        let without_scheme = key.rsplit("://").next().unwrap_or(key);
        let name = without_scheme.split(['/', ':']).next().unwrap_or_default();
        hosts.iter().any(|host| {
            host.name().eq_ignore_ascii_case(name) || (is_hub(host.name()) && is_hub(name))
        })
    };
    // With the right key, the source's login is blank, or could not be had.
    if list.keys.iter().any(|key| key.as_str() == needed.to_string()) {
        return None;
    }
    let key = list.keys.iter().find(|key| is_near(key.as_str()))?.clone();
    Some(Note::LoginUnderOtherKey { source: list.source.clone(), key, needed: needed.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{Cause, Quoted},
        verdict::fixtures::{MIRROR, UPSTREAM, bad_login, refused},
    };

    fn list(source: LoginSource, key: &str) -> Option<LoginList> {
        (!key.is_empty()).then(|| LoginList {
            source,
            keys: vec![Quoted::of(key)],
            has_helpers: false,
        })
    }

    /// The notes where containerd's config and kubelet's file each have one key or none.
    fn found(
        fault: &RegistryFault,
        registry: &str,
        of_runtime: &str,
        of_kubelet: &str,
    ) -> Vec<String> {
        let logins = LoginSearch {
            of_runtime: list(
                LoginSource::RuntimeConfig("/c".into(), "registry.configs"),
                of_runtime,
            ),
            searched: list(LoginSource::File("/k".into()), of_kubelet).into_iter().collect(),
            ..LoginSearch::default()
        };
        let show = |note| match note {
            Note::LoginUnderOtherKey { key, needed, .. } => format!("{key} for {needed}"),
            Note::LoginDisplaced(_) => "displaced".into(),
            other => panic!("{other:?}"),
        };
        notes(fault, &registry.parse().unwrap(), &logins).into_iter().map(show).collect()
    }

    #[test]
    fn a_login_that_was_meant_for_the_pull_is_named() {
        let none = |host| refused(host, Cause::NoCredentials, 401);
        let hub = "registry-1.docker.io";
        for (fault, registry, of_runtime, of_kubelet, expected) in [
            (none(MIRROR), "docker.io", "docker.io", "", "docker.io for mirror.example.test"),
            (none(hub), "docker.io", "docker.io", "", "docker.io for registry-1.docker.io"),
            (none(hub), "docker.io", "", hub, "registry-1.docker.io for docker.io"),
            (none(MIRROR), "docker.io", "", MIRROR, "mirror.example.test for docker.io"),
            (none("a.test"), "a.test", "", "a.test:443", "a.test:443 for a.test"),
            (none("a.test"), "a.test", "", "a.test/other", "a.test/other for a.test"),
            (none("a.test"), "a.test", "b.test", "c.test", ""),
            (none("a.test"), "a.test", "", "a.test", ""),
            (bad_login(UPSTREAM), UPSTREAM, UPSTREAM, UPSTREAM, "displaced"),
            (bad_login(UPSTREAM), UPSTREAM, MIRROR, UPSTREAM, ""),
        ] {
            assert_eq!(found(&fault, registry, of_runtime, of_kubelet).concat(), expected);
        }
    }
}
