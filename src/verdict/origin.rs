//! Whether an image that cannot be had is one that was never meant to come from a registry.

use super::{Note, Outcome};
use crate::model::{
    Cause, KubeletError, Mistake, Reference, Stage,
    observation::{Fault, LoadSigns, Origin, Presence, Pull, RegistryFault, Role, Want},
    profile::NodeProfile,
};

/// Whether the pull found no such image anywhere, so that a look around the node is worthwhile.
pub fn is_in_question(outcome: &Outcome) -> bool {
    let Outcome::Fail(problem) = outcome else { return false };
    if problem.notes.iter().any(|note| matches!(note, Note::Mistake(_))) {
        return false;
    }
    matches!(problem.fault, Fault::NeverPull)
        || problem.fault.registry().is_some_and(|fault| fault.place.want == Want::Resolve)
}

/// `outcome`, with a note where the image is, or may be, one that is loaded onto the node.
pub fn note(outcome: Outcome, pull: &Pull, node: &NodeProfile) -> Outcome {
    let (Outcome::Fail(problem), Ok(image), Some(signs)) =
        (&outcome, &pull.reference, &pull.load_signs)
    else {
        return outcome;
    };
    let is_present = matches!(pull.presence, Presence::Present);
    let is_sandbox = node.daemon().is_some() && node.sandbox_image().parse().as_ref() == Ok(image);
    match origin(&problem.fault, image, signs, is_sandbox, is_present) {
        Some(found) if is_in_question(&outcome) => Outcome::fail(problem.clone().with(found)),
        _ => outcome,
    }
}

/// From kubelet's error and the image's name alone.
pub fn of_kubelets_error(error: &KubeletError, name: &Reference) -> Option<Mistake> {
    let host = error.classified.as_ref()?.host.as_ref()?;
    let is_own_host = host.is_loopback() && name.registry.is_loopback();
    let image = name.to_string();
    match error.cause() {
        Some(Cause::Refused) if is_own_host && name.is_loaded_by_hand() => {
            Some(Mistake::NotLoaded { image })
        }
        Some(Cause::Refused) if is_own_host && host.port() == name.registry.port() => {
            Some(Mistake::LocalhostIsTheNode { image })
        }
        _ => None,
    }
}

fn origin(
    fault: &Fault,
    image: &Reference,
    signs: &LoadSigns,
    is_sandbox: bool,
    is_present: bool,
) -> Option<Note> {
    let cause = fault.cause();
    let is_cut_off = matches!(fault.stage(), Stage::Dns | Stage::Connect);
    // Docker Hub refuses a name that it does not have.
    let is_unknown = matches!(cause, Cause::ManifestNotFound | Cause::NeverPull)
        || cause == Cause::InsufficientScope && image.is_docker_hub();
    let is_astray = is_cut_off || is_unknown;
    let at_own_host = fault
        .registry()
        .filter(|fault| !fault.place.endpoint.is_mirror && fault.place.role == Role::Endpoint);
    // A web server on the node may answer for the name, and so may a real registry or a mirror.
    let lists_tags = |fault: &RegistryFault| {
        fault.refusal().is_some_and(|refusal| !refusal.nearest_tags.is_empty())
    };
    let finds_no_registry =
        at_own_host.is_some_and(|fault| fault.stage() != Stage::Auth && !lists_tags(fault));
    let is_only_local =
        image.is_loaded_by_hand() && (finds_no_registry || cause == Cause::NeverPull);
    // As `docker build -t app` gives, which no login can make Docker Hub serve.
    let is_bare_name = cause == Cause::InsufficientScope
        && image.is_docker_hub()
        && image.repository.starts_with("library/");
    let is_on_laptop = signs.local_cluster.is_some();
    let side_loaded = || Origin::SideLoaded {
        cluster: signs.local_cluster,
        loaded_name: signs.loaded_name.clone(),
    };
    let sure = |origin| Some(Note::NotFromRegistry { origin, is_present });
    let perhaps = |origin| Some(Note::PerhapsNotFromRegistry(origin));
    match &signs.archive {
        Some(archive) if archive.has_image && (is_only_local || is_astray && !is_present) => {
            sure(Origin::Archive(archive.clone()))
        }
        _ if is_only_local && image.repository == "pullprobe" => sure(Origin::OwnImage),
        _ if is_only_local && is_sandbox => sure(Origin::Sandbox),
        _ if is_only_local => sure(side_loaded()),
        _ if image.registry.is_loopback() && cause == Cause::Refused && at_own_host.is_some() => {
            sure(Origin::Laptop(signs.local_cluster))
        }
        _ if !is_astray => None,
        // People test the network with an image that the node has, so its fault stays in the lead.
        _ if is_present => {
            let is_own_build = is_unknown || is_on_laptop && image.is_docker_hub();
            signs.loaded_name.as_ref().filter(|_| is_own_build).and_then(|_| sure(side_loaded()))
        }
        _ if is_on_laptop && (cause == Cause::NeverPull || is_bare_name) => sure(side_loaded()),
        _ if signs.loaded_name.is_some() => perhaps(side_loaded()),
        Some(archive) => perhaps(Origin::Archive(archive.clone())),
        None if is_sandbox && signs.has_loaded_images => perhaps(Origin::Sandbox),
        None if is_on_laptop && (is_unknown || image.is_docker_hub()) => perhaps(side_loaded()),
        None => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::observation::{DnsAnswer, ImageArchive, LocalCluster},
        verdict::fixtures::{
            MIRROR, UPSTREAM, bad_login, dns, down, not_found, registry, said, untrusted,
        },
    };

    /// `is_sandbox` is by the repository's name.
    fn judged(image: &str, fault: &Fault, signs: &LoadSigns, is_present: bool) -> String {
        let is_sandbox = image.contains("pause");
        let (sureness, origin) =
            match origin(fault, &image.parse().unwrap(), signs, is_sandbox, is_present) {
                Some(Note::NotFromRegistry { origin, .. }) => ("", origin),
                Some(Note::PerhapsNotFromRegistry(origin)) => ("perhaps ", origin),
                _ => return String::new(),
            };
        format!("{sureness}{origin:?}").split(['(', '{']).next().unwrap().trim().into()
    }

    #[test]
    fn only_a_sign_on_the_node_or_in_the_name_sets_the_registry_aside() {
        let plain = LoadSigns::default();
        let archived = |has_image| LoadSigns {
            archive: Some(ImageArchive { path: "/a.tar".into(), has_image }),
            ..LoadSigns::default()
        };
        let kind = LoadSigns { local_cluster: Some(LocalCluster::Kind), ..LoadSigns::default() };
        let loaded = LoadSigns { loaded_name: Some(said()), ..LoadSigns::default() };
        let preloaded = LoadSigns { has_loaded_images: true, ..LoadSigns::default() };
        let refused = registry(down(UPSTREAM));
        let no_dns = registry(dns(UPSTREAM, DnsAnswer::NoRecursion));
        let missing = registry(not_found(UPSTREAM));
        for (image, fault, signs, is_present, expected) in [
            ("rancher/dns:1", &no_dns, &archived(true), false, "Archive"),
            ("rancher/dns:1", &no_dns, &archived(false), false, "perhaps Archive"),
            ("rancher/dns:1", &registry(untrusted(UPSTREAM)), &archived(true), false, ""),
            ("localhost/kubernetes/pause", &refused, &plain, false, "Sandbox"),
            ("registry.k8s.io/pause:3.10", &no_dns, &plain, false, ""),
            ("registry.k8s.io/pause:3.10", &no_dns, &preloaded, false, "perhaps Sandbox"),
            ("registry.k8s.io/pause:3.10", &no_dns, &loaded, true, ""),
            ("localhost/app:1", &registry(bad_login(UPSTREAM)), &plain, false, ""),
            ("localhost/pullprobe:1", &refused, &plain, false, "OwnImage"),
            ("localhost/app:1", &refused, &plain, false, "SideLoaded"),
            ("localhost/app:1", &registry(down(MIRROR)), &plain, false, ""),
            ("localhost:5000/app:1", &refused, &plain, false, "Laptop"),
            ("localhost:5000/app:1", &missing, &plain, false, ""),
            ("app:dev", &no_dns, &kind, false, "perhaps SideLoaded"),
            ("app:dev", &Fault::NeverPull, &kind, false, "SideLoaded"),
            ("app", &missing, &loaded, true, "SideLoaded"),
            ("app:2", &missing, &loaded, false, "perhaps SideLoaded"),
            ("r.test/app:1", &no_dns, &kind, false, ""),
            ("r.test/app:1", &registry(bad_login(UPSTREAM)), &loaded, false, ""),
            ("app:dev", &no_dns, &plain, false, ""),
        ] {
            assert_eq!(judged(image, fault, signs, is_present), expected, "{image} {signs:?}");
        }
    }
}
