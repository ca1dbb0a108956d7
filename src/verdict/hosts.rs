//! Which host's fault leads when every host has failed.

use std::{sync::Arc, time::Duration};

use super::Note;
use crate::model::{
    Cause, Stage,
    observation::{AttemptFailure, HostFailures, PullAttempt, RegistryFault, Role, Want},
    profile::Endpoint,
};

/// A miss that takes this long costs every pull real time.
const SLOW_MISS: Duration = Duration::from_secs(1);

/// The host's fault behind a failed attempt, if that is what it was.
pub fn lead(attempt: &PullAttempt) -> Option<&RegistryFault> {
    let Some(AttemptFailure::Hosts(failures)) = &attempt.failure else { return None };
    let lead = leading_fault(failures);
    Some(
        said_before_web_site(lead, attempt)
            .or_else(|| broken_promise(failures, attempt))
            .unwrap_or(lead),
    )
}

/// The sources on which the runtime starts the pull again after `attempt`, which was made on
/// `sources` and failed past the image's name.
pub fn sources_after<'a>(
    attempt: &PullAttempt,
    sources: &'a [Arc<Endpoint>],
    tries_each_for_manifest: bool,
) -> Option<&'a [Arc<Endpoint>]> {
    let resolver = &attempt.hosts.iter().find(|host| host.cause.is_none())?.endpoint;
    let lacks_manifest = match attempt.failure.as_ref()? {
        AttemptFailure::Hosts(failures) => {
            let fault = Some(leading_fault(failures)).filter(|fault| !fault.is_probe_limit())?;
            matches!(fault.place.want, Want::Manifest { is_child: false, .. })
        }
        AttemptFailure::Other(fault) if fault.cause() == Cause::RefusedByPolicy => false,
        AttemptFailure::Other(_) => return None,
    };
    let later = &sources[sources.iter().position(|it| Arc::ptr_eq(it, resolver))? + 1..];
    let starts_anew =
        |it: &Arc<Endpoint>| it.starts_pull_anew || (lacks_manifest && tries_each_for_manifest);
    Some(&later[later.iter().position(starts_anew)?..])
}

/// One attempt, of a pull that failed on one source and was then started again on later ones. If
/// those do not even have the name, the first fault is the one to fix.
pub fn joined(first: PullAttempt, second: PullAttempt) -> PullAttempt {
    let (mut kept, other, other_is_first) =
        if second.digest.is_some() { (second, first, true) } else { (first, second, false) };
    kept.survived.extend(other.survived);
    if let Some(AttemptFailure::Hosts(failures)) = other.failure {
        kept.survived.extend(failures.faults);
    }
    kept.downloaded_bytes += other.downloaded_bytes;
    let at = if other_is_first { 0 } else { kept.connections.len() };
    kept.connections.splice(at..at, other.connections);
    kept
}

pub fn leading_fault(failures: &HostFailures) -> &RegistryFault {
    &failures.faults[leader(failures)]
}

/// The index of the fault that leads: the last host's, unless that one could not be reached and
/// another answered. Of several tries at one host, the one that got furthest. A fault that is only
/// to be expected leads only where there is no other.
pub fn leader(HostFailures { faults, stops_fallback }: &HostFailures) -> usize {
    let all = || faults.iter().enumerate();
    let mut real: Vec<_> = all().filter(|(_, fault)| !is_expected(fault)).collect();
    if real.is_empty() {
        real.extend(all().filter(|(_, fault)| fault.is_cache_miss()));
    }
    let last = faults.len() - 1;
    let Some(&(last_real, _)) = real.last() else { return last };
    if *stops_fallback && last_real == last {
        return last;
    }
    let answered = real.iter().rfind(|(_, fault)| host_answered(fault));
    let host = faults[answered.map_or(last_real, |&(at, _)| at)].place.endpoint.host();
    real.retain(|(_, fault)| fault.place.endpoint.host() == host);
    real.into_iter().max_by_key(|(_, fault)| progress(fault)).map_or(last, |(at, _)| at)
}

/// A cache often lacks an image, and a web site can serve none.
fn is_expected(fault: &RegistryFault) -> bool {
    fault.is_cache_miss() || fault.place.endpoint.is_web_site()
}

/// The web site answers 200 for content that the registry refused, and that refusal is the cause.
fn said_before_web_site<'a>(
    lead: &RegistryFault,
    attempt: &'a PullAttempt,
) -> Option<&'a RegistryFault> {
    let is_same_step = |fault: &&RegistryFault| {
        let want = &fault.place.want;
        !is_expected(fault)
            && want.blob().is_some()
            && want.is_layer_stage() == lead.place.want.is_layer_stage()
    };
    attempt.survived.iter().rfind(is_same_step).filter(|_| lead.place.endpoint.is_web_site())
}

/// Where no host has some content, the one that resolved the name to it is at fault.
fn broken_promise<'a>(
    failures: &'a HostFailures,
    attempt: &PullAttempt,
) -> Option<&'a RegistryFault> {
    let resolver = &attempt.hosts.iter().find(|host| host.cause.is_none())?.endpoint;
    let faults = || failures.faults.iter().filter(|fault| !fault.place.endpoint.is_web_site());
    let own = faults().find(|fault| fault.place.endpoint.address == resolver.address);
    own.filter(|_| faults().all(RegistryFault::is_not_found))
}

/// Whether a fault that does not lead deserves a warning of its own.
pub fn is_worth_a_warning(fault: &RegistryFault, lead: Option<&RegistryFault>) -> bool {
    let is_about_same_content = lead.is_some_and(|lead| {
        lead.is_not_found()
            && lead.place.want.blob().is_some()
            && lead.place.want == fault.place.want
    });
    let is_quick_miss = fault.is_cache_miss() && fault.took < SLOW_MISS;
    let is_dead_end = fault.place.endpoint.is_web_site() && lead.is_some();
    !(is_quick_miss || is_dead_end || (is_about_same_content && fault.is_not_found()))
}

/// What the other hosts' faults add to `lead`.
pub fn notes(lead: &RegistryFault, faults: &[RegistryFault]) -> impl Iterator<Item = Note> {
    let ends_at_web_site = !lead.place.endpoint.is_web_site()
        && faults.iter().any(|fault| fault.place.endpoint.is_web_site());
    let is_stale_mirror = lead.place.endpoint.is_mirror
        && lead.is_not_found()
        && lead.place.want.blob().is_some()
        && faults.iter().any(|fault| {
            !fault.place.endpoint.is_mirror
                && fault.is_not_found()
                && fault.place.want == lead.place.want
        });
    let is_hub =
        |fault: &RegistryFault| fault.place.endpoint.host().name() == "registry-1.docker.io";
    let misses_hub = ends_at_web_site && !faults.iter().any(is_hub);
    let notes = [
        (ends_at_web_site, Note::EndsAtWebSite),
        (misses_hub, Note::HubNeverAsked),
        (is_stale_mirror, Note::OnlyMirrorKnowsDigest),
    ];
    notes.into_iter().filter_map(|(holds, note)| holds.then_some(note))
}

/// A host that sent the pull on to another one has answered.
fn host_answered(fault: &RegistryFault) -> bool {
    !fault.stage().is_reaching() || fault.place.role != Role::Endpoint
}

fn progress(fault: &RegistryFault) -> (bool, Stage) {
    let spoke_http = fault.stage() >= Stage::Auth || fault.place.role != Role::Endpoint;
    (spoke_http, fault.stage())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        model::{
            Cause, Digest, Host,
            observation::{Blob, HostOutcome},
        },
        verdict::fixtures::{
            MIRROR, UPSTREAM, bad_login, down, endpoint, failed_later, failures, in_layer,
            not_found, refused, untrusted,
        },
    };

    fn at_cache(mut fault: RegistryFault) -> RegistryFault {
        Arc::make_mut(&mut fault.place.endpoint).is_cache = true;
        fault
    }

    fn miss() -> RegistryFault {
        at_cache(not_found("mirror.gcr.io"))
    }

    fn web_page() -> RegistryFault {
        refused("docker.io", Cause::NotAManifest, 200)
    }

    #[test]
    fn the_last_host_that_answered_leads() {
        let mut token_service_down = down(UPSTREAM);
        token_service_down.place.role = Role::TokenService { of: Host::new(UPSTREAM, None) };
        for (faults, expected) in [
            (vec![not_found(MIRROR), bad_login(UPSTREAM)], 1),
            (vec![not_found(MIRROR), untrusted(UPSTREAM)], 1),
            (vec![not_found(MIRROR), down(UPSTREAM)], 0),
            (vec![down(MIRROR), down(UPSTREAM)], 1),
            (vec![not_found(MIRROR), token_service_down], 1),
            // One host may be listed twice, with other TLS settings.
            (vec![not_found(UPSTREAM), untrusted(UPSTREAM)], 0),
        ] {
            assert_eq!(leader(&failures(faults.clone())), expected, "{faults:?}");
        }
    }

    #[test]
    fn a_fault_that_stops_the_fallback_leads() {
        let faults = vec![not_found(MIRROR), down(UPSTREAM)];
        assert_eq!(leader(&HostFailures { faults, stops_fallback: true }), 1);
    }

    #[test]
    fn a_cache_miss_or_the_web_site_leads_only_where_nothing_else_failed() {
        for (faults, stops_fallback, expected) in [
            (vec![miss(), down(UPSTREAM)], false, 1),
            (vec![miss(), not_found(MIRROR), down(UPSTREAM)], false, 1),
            (vec![at_cache(untrusted(MIRROR)), down(UPSTREAM)], false, 0),
            (vec![miss()], false, 0),
            (vec![not_found(UPSTREAM), web_page()], true, 0),
            (vec![miss(), down(UPSTREAM), web_page()], true, 1),
            (vec![bad_login(UPSTREAM), untrusted("docker.io")], false, 0),
            (vec![miss(), web_page()], true, 0),
            (vec![web_page()], true, 0),
        ] {
            assert_eq!(leader(&HostFailures { faults, stops_fallback }), expected);
        }
    }

    #[test]
    fn a_refused_download_leads_over_the_web_page_that_follows_it() {
        let limited = in_layer(refused(UPSTREAM, Cause::LayerRateLimited, 429));
        for (survived, cause) in
            [(limited, Cause::LayerRateLimited), (down(MIRROR), Cause::NotAManifest)]
        {
            let attempt = failed_later(failures([in_layer(web_page())]));
            let attempt = PullAttempt { survived: vec![survived], ..attempt };
            assert_eq!(lead(&attempt).unwrap().cause, cause);
        }
    }

    #[test]
    fn content_that_no_host_has_is_the_fault_of_the_host_that_named_it() {
        for (resolver, upstream, expected) in [
            (MIRROR, not_found(UPSTREAM), MIRROR),
            (UPSTREAM, not_found(UPSTREAM), UPSTREAM),
            (MIRROR, bad_login(UPSTREAM), UPSTREAM),
        ] {
            let attempt = failed_later(failures([not_found(MIRROR), upstream].map(in_layer)));
            let hosts = vec![HostOutcome { endpoint: endpoint(resolver), cause: None }];
            assert_eq!(
                lead(&PullAttempt { hosts, ..attempt }).unwrap().place.host.name(),
                expected
            );
        }
    }

    #[test]
    fn what_is_only_to_be_expected_earns_no_warning() {
        let lacks_layer = |host| in_layer(not_found(host));
        for (fault, lead, expected) in [
            (miss(), None, false),
            (RegistryFault { took: SLOW_MISS, ..miss() }, None, true),
            (at_cache(down(MIRROR)), None, true),
            (not_found(MIRROR), None, true),
            (not_found(MIRROR), Some(not_found(UPSTREAM)), true),
            (web_page(), Some(not_found(UPSTREAM)), false),
            (lacks_layer(UPSTREAM), Some(lacks_layer(MIRROR)), false),
        ] {
            assert_eq!(is_worth_a_warning(&fault, lead.as_ref()), expected, "{fault:?}");
        }
    }

    #[test]
    fn a_pull_starts_again_only_on_a_source_that_takes_a_whole_pull() {
        let anew =
            |host| Arc::new(Endpoint { starts_pull_anew: true, ..(*endpoint(host)).clone() });
        let of_manifest = || {
            let mut fault = not_found(MIRROR);
            let blob = Blob { digest: Digest::zero(), size: None, platform: None };
            fault.place.want = Want::Manifest { blob, is_child: false };
            fault
        };
        let of_layer = || in_layer(not_found(MIRROR));
        for (last, fault, tries_each_for_manifest, starts_again) in [
            (anew(UPSTREAM), Some(of_layer()), false, true),
            (anew(UPSTREAM), None, false, false),
            (endpoint(UPSTREAM), Some(of_layer()), true, false),
            (endpoint(UPSTREAM), Some(of_manifest()), true, true),
            (endpoint(UPSTREAM), Some(of_manifest()), false, false),
        ] {
            let sources = [endpoint(MIRROR), last];
            let attempt = PullAttempt {
                hosts: vec![HostOutcome { endpoint: sources[0].clone(), cause: None }],
                failure: fault.map(|fault| failures([fault]).into()),
                ..PullAttempt::default()
            };
            let later = sources_after(&attempt, &sources, tries_each_for_manifest);
            assert_eq!(later.map(<[_]>::len), starts_again.then_some(1));
        }
    }
}
