//! Which fixes of a failed pull are changes that the probe can make to its own settings.

use crate::{
    model::{
        Cause, Host, LoginSource,
        observation::{
            AttemptFailure, Change, Detail, Fault, Hint, Objection, Path, Proposal, PullAttempt,
            RegistryFault, RegistryWalk, Want,
        },
        profile::{Endpoint, NodeProfile, Scheme},
    },
    verdict::{
        AttemptVerdict, Judgement, Note, Outcome, change, hints::paths_that_may_need_proxy,
        misplaced_logins::DOCKER_HUB,
    },
};

/// For one image, so that a node with many faults is not walked over and over.
const MAX_PROPOSALS: usize = 3;

/// The likeliest first: those for the leading fault, then those for the other hosts' faults.
pub fn proposals(walk: &RegistryWalk, judgement: &Judgement, node: &NodeProfile) -> Vec<Proposal> {
    let (Outcome::Fail(failure), Some(at), Ok(endpoints)) =
        (&judgement.outcome, judgement.leading, &walk.route.endpoints)
    else {
        return Vec::new();
    };
    let (attempt, judged) = (&walk.attempts[at], &judgement.attempts[at]);
    // A host that only the daemon can verify would stop any rehearsal, and after a 429 every
    // request makes things worse.
    let is_futile =
        attempt.cross_check.overrides.skips_verifying() || judgement.rate_limits().next().is_some();
    let Some(lead) = failure.fault.registry().filter(|_| !is_futile) else { return Vec::new() };
    let endpoints: Vec<_> = endpoints.iter().map(|endpoint| &**endpoint).collect();
    let hints = || walk.hints.iter().filter_map(as_hint);
    let for_fault = |fault: &RegistryFault| {
        let own = change::for_registry(fault).map(|change| proposal(change, fault));
        let mut all = Vec::from_iter(own);
        // A CA that is known to verify the host says more than a proxy that may help.
        let (cas, proxies) = hints().partition::<Vec<_>, _>(|it| it.cause() == Cause::CaIgnored);
        for hint in cas.into_iter().chain(proxies).filter(|hint| bears_on(hint, fault, judged)) {
            let change = change::for_hint(hint, &walk.route, node);
            let hint = Some(hint.clone());
            match all.iter_mut().find(|known| known.change == change) {
                Some(known) => known.hint = hint,
                None => all.push(Proposal { is_own_fix: false, hint, ..proposal(change, fault) }),
            }
        }
        all
    };
    let logins = failure.notes.iter().filter_map(|note| copy_login(note, lead, &endpoints));
    let others = judged.faults.iter().filter(|fault| !fault.is_like(lead));
    // Someone has made the fix already, and it only waits to be loaded.
    let reload =
        hints().filter(|hint| matches!(hint, Hint::NotReloaded { .. })).map(|hint| Proposal {
            is_own_fix: false,
            hint: Some(hint.clone()),
            ..proposal(Change::ReloadSources, lead)
        });
    let all = reload
        .chain(for_fault(lead))
        .chain(logins)
        .chain(leave_out_mirror(lead, attempt, &endpoints))
        .chain(others.flat_map(for_fault));
    let mut kept = Vec::<Proposal>::new();
    for proposal in all {
        if kept.len() < MAX_PROPOSALS && !kept.iter().any(|old| old.change == proposal.change) {
            kept.push(proposal);
        }
    }
    kept
}

/// Whether a login that is sent to `endpoint` reaches that host alone.
pub fn verifies_tls(endpoint: &Endpoint) -> bool {
    endpoint.address.scheme == Scheme::Https
        && !endpoint.falls_back_to_http
        && !endpoint.tls.files.skip_verify
}

/// The way to the host that a fault was met on the way to.
pub(super) fn path(fault: &RegistryFault) -> Option<&Path> {
    fault.net().map(|net| &*net.path).or_else(|| fault.refusal().map(|refusal| &refusal.path))
}

fn as_hint(fault: &Fault) -> Option<&Hint> {
    if let Fault::Hint(hint) = fault { Some(hint) } else { None }
}

fn proposal(change: Change, fault: &RegistryFault) -> Proposal {
    Proposal {
        change,
        fault: fault.clone(),
        is_own_fix: true,
        hint: None,
        objection: None,
        risk: None,
    }
}

/// Whether the hint's change could cure `fault`.
fn bears_on(hint: &Hint, fault: &RegistryFault, judged: &AttemptVerdict) -> bool {
    let Some(path) = path(fault) else { return false };
    let lacks_proxy = |is_tls: bool| {
        path.proxy.is_none()
            && path.is_tls == is_tls
            && !path.target.is_loopback()
            && paths_that_may_need_proxy(judged).any(|other| other.target == path.target)
    };
    match hint {
        Hint::ProxyElsewhere { proxy, .. } => {
            lacks_proxy(proxy.variable.eq_ignore_ascii_case("HTTPS_PROXY"))
        }
        Hint::OnlyHttpProxy { .. } => lacks_proxy(true),
        Hint::NotReloaded { .. } => false,
        Hint::NoProxyRange { host, .. } => {
            change::may_leave_proxy(path) && *host == path.target && fault.stage().is_transport()
        }
        Hint::CaElsewhere { host, .. } => {
            fault.cause == Cause::UnknownAuthority && *host == fault.place.host
        }
    }
}

/// Only a mirror that kept the later hosts from being asked is in the way.
fn leave_out_mirror(
    lead: &RegistryFault,
    attempt: &PullAttempt,
    endpoints: &[&Endpoint],
) -> Option<Proposal> {
    let Some(AttemptFailure::Hosts(failures)) = &attempt.failure else { return None };
    let mirror = &lead.place.endpoint;
    let mut later = endpoints.iter().skip_while(|it| it.address != mirror.address).skip(1);
    let has_fallback = later.any(|it| it.pulls && !it.is_web_site());
    let has_resolved =
        attempt.hosts.iter().any(|it| it.cause.is_none() && it.endpoint.address == mirror.address);
    // Upstream may have the same bad bytes, and a sample would not show them.
    let is_beyond_a_sample = matches!(lead.place.want, Want::Layer { .. })
        && matches!(lead.detail, Detail::Transfer(_) | Detail::Altered { .. });
    let is_in_the_way = failures.stops_fallback || (has_resolved && lead.is_not_found());
    (mirror.is_mirror && has_fallback && is_in_the_way && !is_beyond_a_sample)
        .then(|| proposal(Change::LeaveOutMirror(mirror.address.clone()), lead))
}

fn copy_login(note: &Note, lead: &RegistryFault, endpoints: &[&Endpoint]) -> Option<Proposal> {
    let Note::LoginUnderOtherKey { source, key, needed } = note.clone() else { return None };
    // containerd keeps its own login to one host, and shows kubelet's to every host that asks.
    let receivers = match source {
        LoginSource::RuntimeConfig(..) => &[&*lead.place.endpoint],
        LoginSource::File(_) | LoginSource::PullSecret(_) => endpoints,
        _ => return None,
    };
    let objection = if !receivers.iter().all(|it| key_names(key.as_str(), it)) {
        Some(Objection::NotMeantForIt)
    } else if !endpoints.iter().all(|it| verifies_tls(it)) {
        Some(Objection::NoVerifiedTls)
    } else {
        None
    };
    Some(Proposal { objection, ..proposal(Change::CopyLogin { source, key, needed }, lead) })
}

/// Whether `key` is only another spelling of all that `endpoint` serves.
fn key_names(key: &str, endpoint: &Endpoint) -> bool {
    let key = key.rsplit("://").next().unwrap_or(key);
    let (authority, path) = key.split_once('/').unwrap_or((key, ""));
    let Ok(named) = authority.parse::<Host>() else { return false };
    let (host, is_hub) = (&endpoint.address.host, |host: &Host| DOCKER_HUB.contains(&host.name()));
    ["", "v1", "v2"].contains(&path.trim_end_matches('/'))
        && named.port().unwrap_or(443) == host.port().unwrap_or(443)
        && (named.name().eq_ignore_ascii_case(host.name()) || (is_hub(&named) && is_hub(host)))
}
