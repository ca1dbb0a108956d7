use std::{sync::Arc, time::Duration};

use super::*;
use crate::{
    model::{
        Classified,
        observation::{DnsAnswer, ProxyTrouble, Scarce},
    },
    verdict::fixtures::{
        MIRROR, UPSTREAM, at_one_address, connection, dns, down, failures, in_layer, net, node,
        not_found, route, said, untrusted,
    },
};

const V1: ReportedError = ReportedError::First;
const V2: ReportedError = ReportedError::HighestRanking;

/// The daemon's `cause` at `host`, where the probe met `predicted`, one for each host.
fn answer(cause: Cause, host: &str, predicted: &[RegistryFault]) -> DaemonAnswer {
    let reached = predicted.iter().map(|fault| connection(fault.place.host.name()));
    DaemonAnswer {
        said: said(),
        classified: Classified {
            stage: cause.stage(),
            cause: Some(cause),
            host: host.parse().ok(),
        },
        predicted: predicted.into(),
        connections: reached.collect(),
        hosts: predicted.len(),
    }
}

fn shown(comparison: Comparison) -> String {
    match comparison {
        Comparison::NoAnswer => "no answer".into(),
        Comparison::Agrees => "agrees".into(),
        Comparison::Retry(host, Override::Fails(cause, _)) => format!("retry: {cause} at {host}"),
        Comparison::Retry(host, Override::Unverified { .. }) => format!("retry: trusts {host}"),
        Comparison::Overrules(it) => format!("{}: {}", it.verdict(), it.cause().unwrap()),
    }
}

#[test]
fn the_daemons_answer_is_held_against_what_the_probe_predicted() {
    use Cause::{ManifestNotFound, Refused, UnknownAuthority};
    let no_name = || dns(UPSTREAM, DnsAnswer::NoSuchName);
    let both = || vec![not_found(MIRROR), not_found(UPSTREAM)];
    let mirror_down = || vec![down(MIRROR), not_found(UPSTREAM)];
    for (version, lead, predicted, (cause, host), expected) in [
        (V2, None, both(), (ManifestNotFound, ""), "agrees"),
        (V2, Some(down(UPSTREAM)), vec![down(UPSTREAM)], (Refused, UPSTREAM), "agrees"),
        (V1, None, mirror_down(), (Refused, MIRROR), "agrees"),
        // 2.x would have reported upstream's 404, had it got one.
        (V2, None, mirror_down(), (Refused, MIRROR), "fail: connect.refused"),
        (
            V2,
            Some(untrusted(UPSTREAM)),
            vec![untrusted(UPSTREAM)],
            (ManifestNotFound, ""),
            "retry: trusts registry.example.test",
        ),
        (
            V1,
            Some(no_name()),
            vec![no_name()],
            (ManifestNotFound, ""),
            "incomplete: runtime.disagrees",
        ),
        (
            V1,
            None,
            both(),
            (UnknownAuthority, MIRROR),
            "retry: tls.unknown_authority at mirror.example.test",
        ),
        // A host that the probe never met, such as a proxy that only the daemon has.
        (V2, None, both(), (Refused, "proxy.test"), "fail: connect.refused"),
        (V1, None, both(), (Refused, "proxy.test"), "incomplete: runtime.disagrees"),
        (V1, None, vec![not_found(UPSTREAM)], (Refused, "proxy.test"), "fail: connect.refused"),
    ] {
        let answer = Some(Arc::new(answer(cause, host, &predicted)));
        let check = CrossCheck { answer, ..CrossCheck::default() };
        assert_eq!(shown(compare(&check, lead.as_ref(), version)), expected, "{predicted:?}");
    }
}

fn proxy_report() -> RegistryFault {
    let trouble = ProxyTrouble::NoSuchName;
    net(UPSTREAM, NetError::ProxyReport { trouble, status: 503, said: said() })
}

#[test]
fn a_status_disproves_neither_a_bad_address_nor_a_proxys_report_nor_a_shortage() {
    for (fault, expected) in [
        (at_one_address(untrusted(UPSTREAM), 1), "agrees"),
        (proxy_report(), "agrees"),
        (net(UPSTREAM, NetError::Exhausted(Scarce::Descriptors)), "no answer"),
    ] {
        assert!(!go_may_differ(&fault, &node()));
        let answer = answer(Cause::ManifestNotFound, "", std::slice::from_ref(&fault));
        let check = CrossCheck { answer: Some(Arc::new(answer)), ..CrossCheck::default() };
        assert_eq!(shown(compare(&check, Some(&fault), V2)), expected);
    }
}

#[test]
fn the_daemon_may_meet_the_bad_address_that_the_probe_went_past() {
    let bad = at_one_address(untrusted(UPSTREAM), 1);
    for (cause, expected) in [
        (Cause::UnknownAuthority, "agrees"),
        (Cause::Expired, "retry: tls.expired at registry.example.test"),
    ] {
        let mut answer = answer(cause, UPSTREAM, &[not_found(UPSTREAM)]);
        Arc::make_mut(&mut answer.connections[0]).detours.extend(bad.net().cloned());
        let check = CrossCheck { answer: Some(Arc::new(answer)), ..CrossCheck::default() };
        assert_eq!(shown(compare(&check, None, V2)), expected);
    }
}

#[test]
fn agreement_proves_nothing_about_a_mirror_that_the_daemon_may_not_know() {
    let agrees = Arc::new(answer(Cause::ManifestNotFound, "", &[not_found(UPSTREAM)]));
    for (answer, only_new_mirror_has_image, expected) in [
        (None, false, "no answer"),
        (None, true, "incomplete: config.stale"),
        (Some(agrees), true, "incomplete: config.stale"),
    ] {
        let check = CrossCheck { answer, only_new_mirror_has_image, ..CrossCheck::default() };
        assert_eq!(shown(compare(&check, None, V2)), expected);
    }
}

#[test]
fn the_daemon_is_asked_only_where_it_may_know_better() {
    let guessed = NodeProfile { env_source: EnvSource::ServiceFiles, ..node() };
    let hidden = NodeProfile { notices: vec![Notice::HiddenDaemon], ..node() };
    for (fault, node, expected) in [
        (None, node(), false),
        (None, guessed, true),
        (None, hidden, true),
        (Some(not_found(UPSTREAM)), node(), false),
        (Some(down(UPSTREAM)), node(), false),
        (Some(untrusted(UPSTREAM)), node(), true),
        (Some(dns(UPSTREAM, DnsAnswer::NoSuchName)), node(), true),
        (Some(dns(UPSTREAM, DnsAnswer::Silent(Duration::ZERO))), node(), false),
    ] {
        let failures = fault.map(|fault| failures([fault]));
        let asks = is_worth_asking(failures.as_ref(), &Overrides::default(), &route(), &node);
        assert_eq!(asks, expected, "{failures:?}");
    }
}

#[test]
fn a_blob_store_is_asked_about_for_its_name_or_its_chain() {
    for (fault, expected) in [
        (in_layer(untrusted(MIRROR)), true),
        (in_layer(down(MIRROR)), false),
        (untrusted(MIRROR), false),
    ] {
        assert_eq!(blob_store_to_ask_about(&fault, &node()).is_some(), expected);
    }
}

#[test]
fn an_answer_about_one_host_counts_only_if_it_is_about_that_host() {
    for (cause, named, is_only_host, expected) in [
        (Cause::UnknownAuthority, MIRROR, false, Some(HostAnswer::Distrusts(said()))),
        (Cause::UnknownAuthority, UPSTREAM, true, None),
        (Cause::ManifestNotFound, "", true, Some(HostAnswer::Reaches(said()))),
        (Cause::ManifestNotFound, "", false, None),
    ] {
        let host = Host::new(&MIRROR.to_uppercase(), Some(443));
        assert_eq!(read_host_answer(&answer(cause, named, &[]), &host, is_only_host), expected);
    }
}

#[test]
fn as_many_overrides_of_other_hosts_make_another_question() {
    let failing = |host: &str| {
        Overrides([(Host::new(host, None), Override::Fails(Cause::TrustStale, said()))].into())
    };
    assert_eq!(failing(MIRROR).key(), failing(MIRROR).key());
    assert_ne!(failing(MIRROR).key(), failing(UPSTREAM).key());
}
