//! Whether a change of proxy settings may break one of the node's other pulls.

use crate::model::{
    observation::{BlobAnswer, Change, OtherPull, OtherPulls, Path, RegistryFault, Risk, Role},
    profile::ProxySettings,
};

/// Whether the host at the end of `path` took the connection, in a request that ended with
/// `answer`.
pub fn was_reached(path: &Path, answer: &BlobAnswer) -> bool {
    let BlobAnswer::Failed(fault) = answer else { return true };
    fault.net().is_none_or(|net| {
        let fell_short = fault.stage().is_reaching() || net.is_at_proxy() || net.is_proxy_report();
        !fell_short || net.path.target_with_port() != path.target_with_port()
    })
}

/// The HTTP refusal that `pull` ended with, short of the blob store. A store's own says nothing,
/// since its URL may be signed only for a GET.
fn refusal(pull: &OtherPull) -> Option<&RegistryFault> {
    let BlobAnswer::Failed(fault) = &pull.answer else { return None };
    (fault.net().is_none() && !is_at_store(fault)).then_some(fault)
}

fn is_at_store(fault: &RegistryFault) -> bool {
    matches!(fault.place.role, Role::Redirect { .. })
}

/// A 403 that asks for no login is a filter's, and no pull gets past it.
fn may_work(pull: &OtherPull) -> bool {
    let is_forbidden =
        refusal(pull).and_then(RegistryFault::status).is_some_and(|code| code == 403);
    !pull.reached.is_empty() && (pull.may_need_login || !is_forbidden)
}

/// Whether `pull` would take another way to one of its hosts, with these settings.
pub fn is_rerouted(pull: &OtherPull, settings: &ProxySettings) -> bool {
    let moves = |path: &Path| {
        let scheme = if path.is_tls { "https" } else { "http" };
        let url = format!("{scheme}://{}", path.target_with_port()).parse();
        let old = path.proxy.as_ref().map(|proxy| &proxy.host);
        url.map_or(true, |url| settings.choose(&url).map(|proxy| &proxy.host) != old)
    };
    may_work(pull) && pull.reached.iter().any(moves)
}

/// `repeated` has each pull that `change` reroutes, as it is today and as it is with the change.
pub fn risk(
    change: &Change,
    today: &OtherPulls,
    repeated: &[(&OtherPull, OtherPull)],
) -> Option<Risk> {
    if let Some((before, after)) = repeated.iter().find(|(before, after)| is_worse(before, after)) {
        let fault = match &after.answer {
            BlobAnswer::Failed(fault) => Some(fault.clone()),
            BlobAnswer::Served | BlobAnswer::OutOfTime => None,
        };
        return Some(Risk::Breaks { registry: before.reference.registry.clone(), fault });
    }
    let exposed: Vec<_> = match change {
        // An exemption takes only one name and those below it. A new proxy takes every host.
        Change::Exempt(_) => repeated.iter().map(|(before, _)| *before).collect(),
        _ => today.pulls.iter().collect(),
    };
    let hidden = exposed.into_iter().find(|pull| hides_blob_store(pull, today));
    (hidden.map(|pull| Risk::UnknownBlobStore(pull.endpoint.host())))
        .or((!today.is_complete).then_some(Risk::UnknownPulls))
}

fn is_worse(before: &OtherPull, after: &OtherPull) -> bool {
    let is_still_reached = |old: &Path| {
        after.reached.iter().any(|new| new.target_with_port() == old.target_with_port())
    };
    match (&before.answer, &after.answer) {
        (_, BlobAnswer::Served) => false,
        (BlobAnswer::Failed(old), BlobAnswer::Failed(new)) if old.net().is_some() => {
            let fails_earlier = new.net().is_some() && new.place.host != old.place.host;
            fails_earlier || !before.reached.iter().all(is_still_reached)
        }
        (BlobAnswer::Failed(old), BlobAnswer::Failed(new)) => {
            (old.cause, &old.place.host) != (new.cause, &new.place.host)
        }
        _ => true,
    }
}

/// The node has images from this host, and the request ended short of where their blobs are.
fn hides_blob_store(pull: &OtherPull, today: &OtherPulls) -> bool {
    let serves_instead = |other: &OtherPull| {
        other.reference.registry == pull.reference.registry
            && matches!(other.answer, BlobAnswer::Served)
    };
    let ended_early = match &pull.answer {
        BlobAnswer::Served => false,
        BlobAnswer::OutOfTime => true,
        BlobAnswer::Failed(fault) if is_at_store(fault) => false,
        BlobAnswer::Failed(fault) if fault.is_not_found() => {
            !pull.endpoint.is_cache && !today.pulls.iter().any(serves_instead)
        }
        BlobAnswer::Failed(fault) => fault.net().is_none() || fault.silence().is_some(),
    };
    pull.is_on_node && may_work(pull) && ended_early
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{Cause, Digest, Host},
        verdict::fixtures::{UPSTREAM, down, endpoint, not_found, path, refused, untrusted},
    };

    const STORE: &str = "s3.example.test";

    fn asked(hosts: &[&str], fault: Option<RegistryFault>) -> OtherPull {
        let may_need_login = fault.as_ref().is_some_and(|met| met.cause == Cause::NoCredentials);
        let answer = fault.map(Box::new).map_or(BlobAnswer::Served, BlobAnswer::Failed);
        let paths = hosts.iter().map(|host| path(host));
        OtherPull {
            reference: format!("{UPSTREAM}/app").parse().unwrap(),
            blob: Digest::zero(),
            is_on_node: true,
            endpoint: endpoint(UPSTREAM),
            reached: paths.filter(|path| was_reached(path, &answer)).collect(),
            may_need_login,
            answer,
        }
    }

    fn with_proxy(no_proxy: &str) -> ProxySettings {
        ProxySettings::from_env(
            &[("HTTPS_PROXY", "p"), ("NO_PROXY", no_proxy)].into_iter().collect(),
        )
    }

    #[test]
    fn a_pull_is_rerouted_if_any_host_that_it_reaches_is() {
        let served = asked(&[UPSTREAM, STORE], None);
        assert!(is_rerouted(&served, &with_proxy(UPSTREAM)));
        assert!(!is_rerouted(&served, &with_proxy(".example.test")));
        assert!(!is_rerouted(&asked(&[UPSTREAM], Some(down(UPSTREAM))), &with_proxy("")));
    }

    #[test]
    fn a_change_is_safe_only_if_each_other_pull_was_seen_to_get_as_far() {
        let proxy =
            Change::CopyHttpProxy { proxy: with_proxy("").https.unwrap(), no_proxy: vec![] };
        let exempt = Change::exempt(&Host::new("example.test", None));
        let served = || asked(&[UPSTREAM, STORE], None);
        let ends = |fault| asked(&[UPSTREAM], Some(fault));
        let private = || ends(refused(UPSTREAM, Cause::NoCredentials, 401));
        let filtered = || ends(refused(UPSTREAM, Cause::LayerForbidden, 403));
        let store_down = || asked(&[UPSTREAM, STORE], Some(down(STORE)));
        for (row, (change, before, after, expected)) in [
            (&proxy, served(), None, "none"),
            (&proxy, served(), Some(served()), "none"),
            (&proxy, served(), Some(store_down()), "breaks"),
            (&proxy, served(), Some(ends(untrusted(UPSTREAM))), "breaks"),
            (&proxy, store_down(), Some(store_down()), "none"),
            (&proxy, store_down(), Some(ends(down(UPSTREAM))), "breaks"),
            (&proxy, private(), None, "unknown"),
            (&proxy, private(), Some(filtered()), "breaks"),
            (&proxy, OtherPull { is_on_node: false, ..private() }, None, "none"),
            (&proxy, ends(not_found(UPSTREAM)), None, "unknown"),
            (&proxy, filtered(), None, "none"),
            (&proxy, ends(down(UPSTREAM)), None, "none"),
            (&exempt, private(), None, "none"),
            (&exempt, private(), Some(private()), "unknown"),
            (&exempt, served(), Some(ends(down(UPSTREAM))), "breaks"),
        ]
        .into_iter()
        .enumerate()
        {
            let today = OtherPulls { pulls: vec![before], is_complete: true };
            let repeated: Vec<_> = today.pulls.iter().zip(after).collect();
            let found = match risk(change, &today, &repeated) {
                None => "none",
                Some(Risk::Breaks { .. }) => "breaks",
                Some(_) => "unknown",
            };
            assert_eq!(found, expected, "row {row}");
        }
        assert!(matches!(risk(&exempt, &OtherPulls::default(), &[]), Some(Risk::UnknownPulls)));
    }
}
