//! Which fixes of a failed pull are changes that the probe can make to its own settings.

use crate::{
    model::{
        Cause, Host, LoginSource,
        observation::{
            AttemptFailure, Change, Detail, Fault, Hint, NetError, Objection, Path, Proposal,
            PullAttempt, RegistryFault, RegistryWalk, Role, UnloadedCa, Want,
        },
        profile::{Endpoint, NodeProfile, Route, Scheme},
    },
    verdict::{
        AttemptVerdict, Judgement, Note, Outcome, hints::paths_that_may_need_proxy,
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
        let own = own_fix(fault).map(|change| proposal(change, fault));
        let mut all = Vec::from_iter(own);
        // A CA that is known to verify the host says more than a proxy that may help.
        let (cas, proxies) = hints().partition::<Vec<_>, _>(|it| it.cause() == Cause::CaIgnored);
        for hint in cas.into_iter().chain(proxies) {
            let Some(change) = hinted_fix(hint, fault, judged, &walk.route, node) else { continue };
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
    let all = (for_fault(lead).into_iter())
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

fn own_fix(fault: &RegistryFault) -> Option<Change> {
    let set_scheme = |to| {
        let endpoint = fault.place.endpoint.address.clone();
        (fault.place.role == Role::Endpoint).then_some(Change::SetScheme { endpoint, to })
    };
    match &fault.detail {
        Detail::Net(net) => match net.error {
            NetError::PlainHttp if net.is_at_proxy() => {
                Some(Change::ProxyOverHttp(net.host.clone()))
            }
            // Such a host is not internal, and whatever answers for it in plain HTTP is not it.
            _ if net.path.target.is_public() => None,
            NetError::PlainHttp => set_scheme(Scheme::Http),
            NetError::Proxy { needs_login: false, .. }
            | NetError::ProxyReport { .. }
            | NetError::TunnelTimeout => exempt(&net.path),
            _ => None,
        },
        Detail::Refused(refusal) if refusal.wants_tls && !refusal.path.is_tls => {
            set_scheme(Scheme::Https)
        }
        Detail::Daemon(_) if fault.cause == Cause::TrustStale => Some(Change::ReloadRoots),
        _ => None,
    }
}

/// A link-local address is the cloud's metadata service, from which a proxy rightly keeps a pull.
fn exempt(path: &Path) -> Option<Change> {
    let is_link_local = path.target.ip().is_some_and(|ip| match ip.to_canonical() {
        std::net::IpAddr::V4(ip) => ip.is_link_local(),
        std::net::IpAddr::V6(ip) => ip.is_unicast_link_local(),
    });
    (path.proxy.is_some() && !is_link_local).then(|| Change::exempt(&path.target))
}

fn hinted_fix(
    hint: &Hint,
    fault: &RegistryFault,
    judged: &AttemptVerdict,
    route: &Route,
    node: &NodeProfile,
) -> Option<Change> {
    let path = path(fault)?;
    let lacks_proxy = |is_tls: bool| {
        path.proxy.is_none()
            && path.is_tls == is_tls
            && !path.target.is_loopback()
            && paths_that_may_need_proxy(judged).any(|it| it.target == path.target)
    };
    match hint {
        Hint::ProxyElsewhere { proxy, file, no_proxy } => {
            lacks_proxy(proxy.variable.eq_ignore_ascii_case("HTTPS_PROXY")).then(|| {
                Change::SetProxy {
                    proxy: proxy.clone(),
                    file: file.clone(),
                    no_proxy: no_proxy.clone(),
                }
            })
        }
        Hint::OnlyHttpProxy { proxy, no_proxy } => lacks_proxy(true)
            .then(|| Change::CopyHttpProxy { proxy: proxy.clone(), no_proxy: no_proxy.clone() }),
        Hint::NoProxyRange { host, .. } => {
            exempt(path).filter(|_| *host == path.target && fault.stage().is_transport())
        }
        Hint::CaElsewhere { host, file, why } => {
            let is_for_one_host = *why == UnloadedCa::InHostsDir && route.takes_own_ca(node);
            let endpoint = route.endpoint_for(host).filter(|_| is_for_one_host);
            let endpoint = endpoint.map(|endpoint| endpoint.address.clone());
            (fault.cause == Cause::UnknownAuthority && *host == fault.place.host)
                .then(|| Change::TrustCa { file: file.clone(), why: *why, endpoint })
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
