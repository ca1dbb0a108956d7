//! The change of settings that cures a fault. It is chosen only here, so that a finding's text, its
//! script and its rehearsal are all about the same change.

use std::net::IpAddr;

use crate::model::{
    Cause,
    observation::{
        Change, Detail, Fault, Hint, NetError, NetFault, Path, Place, RegistryFault, Role,
        UnloadedCa,
    },
    profile::{NodeProfile, Proxy, ProxyKind, Route, Scheme},
};

pub fn for_fault(fault: &Fault, route: &Route, node: &NodeProfile) -> Option<Change> {
    match fault {
        Fault::Hint(hint) => Some(for_hint(hint, route, node)),
        Fault::Registry(fault) => for_registry(fault),
        _ => None,
    }
}

pub fn for_registry(fault: &RegistryFault) -> Option<Change> {
    match &fault.detail {
        Detail::Net(net) => for_net(net, Some(&fault.place)),
        Detail::Refused(refusal) if refusal.wants_tls && !refusal.path.is_tls => {
            set_scheme(&fault.place, Scheme::Https)
        }
        Detail::Daemon(_) if fault.cause == Cause::TrustStale => Some(Change::ReloadRoots),
        _ => None,
    }
}

/// There is no `place` on the way to a file.
pub fn for_net(net: &NetFault, place: Option<&Place>) -> Option<Change> {
    match net.error {
        NetError::PlainHttp if net.is_at_proxy() => {
            let proxy = net.path.proxy.clone()?;
            Some(Change::ProxyOverHttp(Proxy { kind: ProxyKind::Http, ..proxy }))
        }
        // Whatever answers for a public host in plain HTTP is not that host.
        NetError::PlainHttp if !net.path.target.is_public() => set_scheme(place?, Scheme::Http),
        NetError::Proxy { needs_login: false, .. }
        | NetError::ProxyReport { .. }
        | NetError::TunnelTimeout => past_proxy(&net.path),
        _ => None,
    }
}

pub fn for_hint(hint: &Hint, route: &Route, node: &NodeProfile) -> Change {
    match hint.clone() {
        Hint::ProxyElsewhere { proxy, file, no_proxy } => {
            Change::SetProxy { proxy, file, no_proxy }
        }
        Hint::OnlyHttpProxy { proxy, no_proxy } => Change::CopyHttpProxy { proxy, no_proxy },
        Hint::NoProxyRange { host, .. } => Change::exempt(&host),
        Hint::NotReloaded { .. } => Change::ReloadSources,
        Hint::CaElsewhere { host, file, why } => {
            let is_for_one_host = why == UnloadedCa::InHostsDir && route.takes_own_ca(node);
            let endpoint = route.endpoint_for(&host).filter(|_| is_for_one_host);
            let endpoint = endpoint.map(|endpoint| endpoint.address.clone());
            Change::TrustCa { file, why, endpoint }
        }
    }
}

/// Takes an internal host off the proxy. That breaks nothing, as it fails through the proxy now.
pub fn past_proxy(path: &Path) -> Option<Change> {
    let target = &path.target;
    (may_leave_proxy(path) && !target.is_public()).then(|| Change::exempt(target))
}

/// A link-local address is the cloud's metadata service, from which a proxy rightly keeps a pull.
pub(super) fn may_leave_proxy(path: &Path) -> bool {
    let is_link_local = path.target.ip().is_some_and(|ip| match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    });
    path.proxy.is_some() && !is_link_local
}

fn set_scheme(place: &Place, to: Scheme) -> Option<Change> {
    let endpoint = place.endpoint.address.clone();
    (place.role == Role::Endpoint).then_some(Change::SetScheme { endpoint, to })
}
