use std::{sync::Arc, time::Duration};

use super::*;
use crate::{
    model::{
        Cause, Depth, Host, LoginList, LoginSource, Quoted,
        observation::{
            Change, Detail, DnsAnswer, Fault, Hint, HostFailures, NetError, Objection, Proposal,
            Pull, PullAttempt, RegistryFault, Rehearsal, RehearsalWalk, UnloadedCa,
        },
        profile::{Endpoint, Proxy, ProxyKind, Route, Scheme},
    },
    verdict::{fixtures::*, judge},
};

const CDN: &str = "cdn.example.test";

fn proxy() -> Proxy {
    let host = Host::new("proxy.example.test", Some(3128));
    Proxy { kind: ProxyKind::Http, host, login: None, variable: "https_proxy" }
}

fn through_proxy(mut fault: RegistryFault) -> RegistryFault {
    if let Detail::Net(net) = &mut fault.detail {
        Arc::make_mut(&mut net.path).proxy = Some(proxy());
    }
    fault
}

fn denied(host: &str, status: u16) -> RegistryFault {
    let error = NetError::Proxy { status: Some(status), needs_login: status == 407, said: said() };
    through_proxy(net(host, error))
}

fn unknown(host: &str) -> RegistryFault {
    dns(host, DnsAnswer::NoSuchName)
}

fn plain(host: &str) -> RegistryFault {
    net(host, NetError::PlainHttp)
}

fn no_login(host: &str) -> RegistryFault {
    refused(host, Cause::NoCredentials, 401)
}

fn web_page(host: &str) -> PullAttempt {
    let failure = HostFailures::from(Box::new(refused(host, Cause::NotAManifest, 200)));
    PullAttempt { failure: Some(failure.into()), ..PullAttempt::default() }
}

fn shells_proxy() -> Hint {
    Hint::ProxyElsewhere { proxy: proxy(), file: None, no_proxy: Vec::new() }
}

fn staged_ca() -> Hint {
    let (host, file) = (Host::new(UPSTREAM, None), "/ca.crt".into());
    Hint::CaElsewhere { host, file, why: UnloadedCa::Staged }
}

/// On a route that has [`MIRROR`] before [`UPSTREAM`].
fn mirrored(attempt: PullAttempt, hints: &[Hint]) -> Pull {
    let mut pull = along(vec![endpoint(MIRROR), endpoint(UPSTREAM)], attempt);
    pull.registry.as_mut().unwrap().hints = hints.iter().cloned().map(Fault::Hint).collect();
    pull
}

fn along(endpoints: Vec<Arc<Endpoint>>, attempt: PullAttempt) -> Pull {
    let mut pull = pull([attempt]);
    pull.registry.as_mut().unwrap().route = Arc::new(Route { endpoints: Ok(endpoints), ..route() });
    pull
}

fn proposed(pull: &Pull) -> Vec<Proposal> {
    proposals(pull.registry.as_ref().unwrap(), &judge(pull, &node()), &node())
}

fn name(Proposal { change, .. }: &Proposal) -> String {
    match change {
        Change::SetScheme { endpoint, to } => format!("{to}://{}", endpoint.host),
        other => format!("{other:?}").split([' ', '(']).next().unwrap().into(),
    }
}

#[test]
fn only_a_fix_that_is_a_change_of_settings_is_proposed() {
    let (proxy, both) = ([shells_proxy()], [shells_proxy(), staged_ca()]);
    let limited = refused(MIRROR, Cause::ManifestRateLimited, 429);
    let stale = RegistryFault {
        detail: Detail::Daemon(said()),
        cause: Cause::TrustStale,
        ..down(UPSTREAM)
    };
    for (attempt, hints, expected) in [
        (passed(), &[][..], ""),
        (PullAttempt { survived: vec![plain(MIRROR)], ..passed() }, &[], ""),
        (unresolved([unknown(UPSTREAM)]), &[], ""),
        (unresolved([unknown(MIRROR), unknown(UPSTREAM)]), &proxy, "SetProxy"),
        (unresolved([not_found(UPSTREAM)]), &proxy, ""),
        (unresolved([limited, unknown(UPSTREAM)]), &proxy, ""),
        (unresolved([untrusted(UPSTREAM)]), &[], ""),
        (unresolved([untrusted(UPSTREAM)]), &both, "TrustCa, SetProxy"),
        (unresolved([stale]), &[], "ReloadRoots"),
        (unresolved([denied(UPSTREAM, 403)]), &[], "Exempt"),
        (unresolved([denied(UPSTREAM, 407)]), &[], ""),
        (unresolved([denied("quay.io", 403), plain("ghcr.io")]), &[], ""),
        (unresolved([denied("169.254.0.9", 403)]), &[], ""),
        (unresolved([plain(MIRROR), not_found(UPSTREAM)]), &[], "http://mirror.example.test"),
        (web_page(MIRROR), &[], "LeaveOutMirror"),
        (web_page(UPSTREAM), &[], ""),
        (unresolved([not_found(MIRROR), down(UPSTREAM)]), &[], ""),
    ] {
        let names: Vec<_> = proposed(&mirrored(attempt, hints)).iter().map(name).collect();
        assert_eq!(names.join(", "), expected);
    }
}

#[test]
fn a_login_is_tried_only_at_the_host_that_its_key_names() {
    use Objection::{NoVerifiedTls, NotMeantForIt};
    let mut over_http = (*endpoint(UPSTREAM)).clone();
    over_http.address.scheme = Scheme::Http;
    let (alone, over_http) = (vec![endpoint(UPSTREAM)], vec![Arc::new(over_http)]);
    let with_mirror = vec![endpoint(MIRROR), endpoint(UPSTREAM)];
    let (kubelets, own) = (
        LoginSource::File("/k".into()),
        LoginSource::RuntimeConfig("/c".into(), "registry.configs"),
    );
    for (endpoints, refuses, source, key, expected) in [
        (&alone, UPSTREAM, &kubelets, "registry.example.test:443", None),
        (&alone, UPSTREAM, &own, "https://registry.example.test/v2/", None),
        (&with_mirror, UPSTREAM, &own, "registry.example.test:443", None),
        (&with_mirror, UPSTREAM, &kubelets, "registry.example.test:443", Some(NotMeantForIt)),
        (&alone, UPSTREAM, &kubelets, "registry.example.test:5000", Some(NotMeantForIt)),
        (&alone, UPSTREAM, &kubelets, "registry.example.test/other", Some(NotMeantForIt)),
        (&with_mirror, MIRROR, &kubelets, MIRROR, Some(NotMeantForIt)),
        (&with_mirror, MIRROR, &own, UPSTREAM, Some(NotMeantForIt)),
        (&over_http, UPSTREAM, &kubelets, "registry.example.test:443", Some(NoVerifiedTls)),
    ] {
        let mut pull = along(endpoints.clone(), unresolved([no_login(refuses)]));
        let list =
            LoginList { source: source.clone(), keys: vec![Quoted::of(key)], has_helpers: false };
        let logins = &mut pull.registry.as_mut().unwrap().logins;
        if *source == own {
            logins.of_runtime = Some(list);
        } else {
            logins.searched.push(list);
        }
        let objections: Vec<_> = proposed(&pull).iter().map(|it| it.objection).collect();
        assert_eq!(objections, [expected], "{key}");
    }
}

/// The effect of the first proposal for `pull`, if its rehearsal ends as `attempt`.
fn shown(pull: &Pull, mut attempt: PullAttempt, withheld: bool) -> String {
    if attempt.connections.is_empty() {
        attempt.connections = vec![connection(MIRROR), connection(UPSTREAM)];
    }
    let walk = RehearsalWalk {
        reference: pull.reference.clone().unwrap(),
        depth: Depth::Sample,
        attempt,
        withheld_login: withheld,
        withheld_proxy_login: withheld,
        shortened_wait: Some(Duration::from_secs(3)),
    };
    let rehearsal = Rehearsal { proposal: proposed(pull).remove(0), walk: Ok(Arc::new(walk)) };
    match effect(&rehearsal, &judge(pull, &node()).attempts[0], &node()) {
        Effect::Next(fault) => format!("next {}", fault.cause()),
        Effect::FailureStays(fault) => format!("stays {}", fault.cause()),
        Effect::Fails(fault) => format!("fails {}", fault.cause()),
        Effect::Gone(Unseen::Slow(..)) => "Gone(Slow)".into(),
        Effect::Unproven(Unseen::Slow(..)) => "Unproven(Slow)".into(),
        other => format!("{other:?}"),
    }
}

#[test]
fn a_failure_is_gone_only_if_the_rehearsal_got_past_it() {
    let cut_off = mirrored(unresolved([unknown(UPSTREAM)]), &[shells_proxy()]);
    let cdn_cut_off = mirrored(failed_later(failures([in_layer(unknown(CDN))])), &[shells_proxy()]);
    let distrusted = mirrored(unresolved([untrusted(UPSTREAM)]), &[staged_ca()]);
    let plain_mirror = mirrored(unresolved([plain(MIRROR), not_found(UPSTREAM)]), &[]);
    let (plain_upstream, in_the_way) =
        (mirrored(unresolved([plain(UPSTREAM)]), &[]), mirrored(web_page(MIRROR), &[]));
    let (only, hangs) = (|fault| unresolved([fault]), |host| net(host, NetError::TunnelTimeout));
    let wants_certificate =
        net(UPSTREAM, NetError::ClientCertificate { sent: false, said: said() });
    let out_of_time =
        PullAttempt { failure: Some(Fault::Interrupted.into()), ..Default::default() };
    let survived = vec![not_found(UPSTREAM)];
    let broken_layer = PullAttempt { survived, ..failed_later(failures([in_layer(down(CDN))])) };
    for (pull, attempt, withheld, expected) in [
        (&cut_off, passed(), false, "Works"),
        (&cut_off, only(denied(UPSTREAM, 403)), false, "fails connect.proxy_denied"),
        (&cut_off, only(untrusted(UPSTREAM)), false, "next tls.unknown_authority"),
        (&cut_off, only(no_login(UPSTREAM)), false, "next auth.no_credentials"),
        (&cut_off, only(denied(UPSTREAM, 407)), false, "fails connect.proxy_auth"),
        (&cut_off, only(denied(UPSTREAM, 407)), true, "Unproven(ProxyLogin)"),
        (&cut_off, only(hangs(UPSTREAM)), false, "Unproven(Slow)"),
        (&cut_off, PullAttempt { survived: vec![hangs(MIRROR)], ..passed() }, false, "Gone(Slow)"),
        (&cut_off, out_of_time, false, "Unproven(OutOfTime)"),
        (&cut_off, failed_later(Fault::Interrupted), false, "Gone(OutOfTime)"),
        // The proxy cuts off the registry, so the blob store is never reached.
        (&cdn_cut_off, only(denied(UPSTREAM, 403)), false, "fails connect.proxy_denied"),
        (&cdn_cut_off, failed_later(Fault::Interrupted), false, "Unproven(OutOfTime)"),
        (&distrusted, only(untrusted(UPSTREAM)), false, "fails tls.unknown_authority"),
        (&distrusted, only(wants_certificate), false, "next tls.client_cert_required"),
        (&plain_upstream, only(down(UPSTREAM)), false, "fails connect.refused"),
        (&plain_upstream, only(no_login(UPSTREAM)), true, "Gone(Login)"),
        (&plain_mirror, passed(), false, "Works"),
        (
            &plain_mirror,
            unresolved([not_found(MIRROR), not_found(UPSTREAM)]),
            false,
            "stays manifest.not_found",
        ),
        (
            &plain_mirror,
            unresolved([no_login(MIRROR), not_found(UPSTREAM)]),
            true,
            "Unproven(Login)",
        ),
        (&plain_mirror, broken_layer, false, "next connect.refused"),
        (&in_the_way, passed(), false, "Works"),
        (&in_the_way, only(not_found(UPSTREAM)), false, "fails manifest.not_found"),
    ] {
        assert_eq!(shown(pull, attempt, withheld), expected);
    }
}
