//! When two faults are the same thing, and so are told once.

use std::mem::discriminant;

use super::Problem;
use crate::model::{
    Cause,
    observation::{Disagreement, Fault, NetError, NetFault},
};

/// Keeps the first of each.
pub fn distinct(problems: impl IntoIterator<Item = Problem>) -> Vec<Problem> {
    let mut kept = Vec::<Problem>::new();
    for problem in problems {
        if !kept.iter().any(|old| is_same(&old.fault, &problem.fault)) {
            kept.push(problem);
        }
    }
    kept
}

pub fn is_same(one: &Fault, other: &Fault) -> bool {
    use Disagreement::GetsPast;
    match (one, other) {
        (Fault::Notice(one), Fault::Notice(other)) => one == other,
        (Fault::Hint(one), Fault::Hint(other)) => one == other,
        (Fault::Forecast(one), Fault::Forecast(other)) => {
            (one.cause(), one.host()) == (other.cause(), other.host())
        }
        (Fault::Registry(one), Fault::Registry(other)) => {
            one.is_like(other)
                && (one.place.login == other.place.login || !is_about_login(one.cause))
        }
        (
            Fault::Disagreement(GetsPast { fault: one, .. }),
            Fault::Disagreement(GetsPast { fault: other, .. }),
        ) => one.is_like(other),
        (Fault::Detour(one), Fault::Detour(other)) => is_same_detour(one, other),
        _ => discriminant(one) == discriminant(other) && one.cause() == other.cause(),
    }
}

fn is_about_login(cause: Cause) -> bool {
    use Cause::{BadCredentials, InsufficientScope, LayerRateLimited, ManifestRateLimited};
    matches!(cause, BadCredentials | InsufficientScope | ManifestRateLimited | LayerRateLimited)
}

/// A name server that fails does so for every host. Each bad address is told.
fn is_same_detour(one: &NetFault, other: &NetFault) -> bool {
    if let (NetError::Dns(one), NetError::Dns(other)) = (&one.error, &other.error) {
        return (one.server, one.only_aaaa) == (other.server, other.only_aaaa);
    }
    let (ones, others) = (one.addresses(), other.addresses());
    (&one.host, one.cause()) == (&other.host, other.cause())
        && others.iter().all(|address| ones.contains(address))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{
            LoginSource,
            containerd::ContainerdNotice,
            observation::{DnsAnswer, RegistryFault},
            profile::Notice,
        },
        verdict::fixtures::{
            MIRROR, UPSTREAM, at_one_address, bad_login, dns, down, not_found, registry, untrusted,
            with_login,
        },
    };

    #[test]
    fn faults_are_told_apart_by_what_they_are_about() {
        let file = |path: &str| {
            Fault::Notice(Notice::from(ContainerdNotice::NotImported { file: path.into() }))
        };
        let detour = |fault: RegistryFault| Fault::Detour(fault.net().unwrap().clone());
        let bad_server = |host| detour(dns(host, DnsAnswer::NoRecursion));
        let replica = |last| detour(at_one_address(untrusted(UPSTREAM), last));
        let mut other_login = bad_login(UPSTREAM);
        other_login.place.login.as_mut().unwrap().source = LoginSource::HostsHeader("hosts.toml");
        for (one, other, expected) in [
            (file("/a"), file("/a"), true),
            (file("/a"), file("/b"), false),
            (registry(not_found(MIRROR)), registry(not_found(UPSTREAM)), false),
            (registry(not_found(MIRROR)), registry(with_login(not_found(MIRROR))), true),
            (registry(bad_login(UPSTREAM)), registry(other_login), false),
            (bad_server(MIRROR), bad_server(UPSTREAM), true),
            (detour(down(MIRROR)), detour(down(UPSTREAM)), false),
            (detour(down(MIRROR)), registry(down(MIRROR)), false),
            (replica(1), replica(1), true),
            (replica(1), replica(2), false),
            (Fault::LeakedMounts, Fault::LeakedMounts, true),
        ] {
            assert_eq!(is_same(&one, &other), expected, "{one:?}");
        }
    }
}
