//! Connections and proxy tunnels that do not come about.

use std::{
    io::ErrorKind,
    net::{IpAddr, SocketAddr},
};

use crate::{
    diagnose::{
        brief,
        remedy::{EnvChange, Remedy},
        words::{self, puller},
    },
    model::{
        Cause, Finding, Quoted, Secret, Stage,
        observation::{
            DnsOrigin, NetError, NetFault, Path, Phase, ProxyTrouble, Resolution, Scarce,
        },
        profile::{NodeProfile, Proxy, Puller},
        text,
    },
};

/// A finding that also says how the host was reached, where that may be the mistake.
pub fn on_path(cause: Cause, summary: impl AsRef<str>, path: &Path, node: &NodeProfile) -> Finding {
    let mut finding = Finding::new(cause, summary);
    if let Some((peer, resolution)) = path.peer.zip(path.resolution.as_ref())
        && !path.works_at.is_empty()
    {
        let (address, name) = (peer.ip(), resolution.name.name());
        let others = text::count(path.works_at.len(), "other");
        finding = finding
            .and(format!(
                "That is at {address}, one of the addresses of {name}; at {others} the handshake \
                 works, so a pull fails or not by the address that it meets."
            ))
            .with("address", peer)
            .with("works_at", &path.works_at)
            .fix(format!("Fix the server at {address}, or take that address out of DNS."));
    }
    let Some(proxy) = &path.proxy else {
        if let Some(resolution) = &path.resolution {
            finding = doubt_address(finding, path, resolution, node);
        }
        let is_exempt = path.is_tls && node.proxy.https.is_some() && !path.target.is_loopback();
        return finding.with("proxy", is_exempt.then_some("none: NO_PROXY exempts this host"));
    };
    if let Some(entry) = node.proxy.near_miss(&path.target, path.port) {
        let (name, language) = (path.target.name(), words::language(node));
        let forms = match node.puller {
            Puller::GetUrl => "names, .domains and single addresses",
            Puller::Runtime | Puller::Caller | Puller::OnBehalf => {
                "names, .domains and CIDR ranges"
            }
        };
        finding = finding
            .and(format!("NO_PROXY holds \"{entry}\", which {language} does not match to {name}."))
            .fix(format!("Write NO_PROXY as bare {forms}, with commas between them."));
    }
    finding
        .with("proxy", format!("{proxy}, from {} in {}", proxy.variable, words::env_source(node)))
}

fn doubt_address(
    finding: Finding,
    path: &Path,
    resolution: &Resolution,
    node: &NodeProfile,
) -> Finding {
    let (name, addresses) =
        (resolution.name.name(), text::list(resolution.addresses.iter().take(4)));
    let has_search_domain = name != path.target.name().trim_end_matches('.');
    if resolution.origin == DnsOrigin::HostsFile && !path.target.is_loopback() {
        finding
            .and(format!("Its address, {addresses}, comes from /etc/hosts."))
            .fix(format!("First check that the line for {name} in /etc/hosts is still right."))
    } else if resolution.origin != DnsOrigin::Literal && has_search_domain {
        let ndots = node.resolver.ndots;
        finding
            .and(format!(
                "The name resolved only with a search domain, as {name} ({addresses}), which is \
                 probably a wildcard record and another server."
            ))
            .fix(format!("First check the search line and ndots ({ndots}) in /etc/resolv.conf."))
    } else if resolution.addresses.iter().all(IpAddr::is_unspecified) {
        finding
            .and(format!("DNS gives it the address {addresses}, as filters do for blocked names."))
    } else {
        finding
    }
}

fn subject(fault: &NetFault) -> String {
    if fault.is_at_proxy() { format!("The proxy {}", fault.host) } else { fault.host.to_string() }
}

fn proxy_host(fault: &NetFault) -> String {
    text::list(fault.path.proxy.iter().map(|proxy| &proxy.host))
}

pub fn not_connected(
    cause: Cause,
    fault: &NetFault,
    tried: &[(SocketAddr, ErrorKind)],
    is_mirror: bool,
    node: &NodeProfile,
) -> Finding {
    let (who, name) = (subject(fault), fault.host.name());
    let (port, waited) = (fault.host.port().unwrap_or(fault.path.port), text::duration(fault.took));
    let has_way_round = !(fault.is_at_proxy() || is_mirror);
    let way_round = if has_way_round { ", or pull through a proxy or a mirror" } else { "" };
    let source = fault.path.source.map(|address| format!(" ({address})")).unwrap_or_default();
    let (summary, fix) = match cause {
        Cause::Refused => (
            format!(
                "{who} refuses connections on port {port}: nothing listens there, or a firewall \
                 rejects them."
            ),
            format!(
                "Check that the service is running and that {port} is its port; then look for a \
                 REJECT rule on the way."
            ),
        ),
        Cause::ConnectTimeout => (
            format!(
                "{who} did not answer on port {port} in {waited}. A firewall that drops packets \
                 looks like this."
            ),
            format!("Allow TCP from this node{source} to {name}:{port}{way_round}."),
        ),
        _ if tried.iter().all(|(address, _)| address.is_ipv6()) => (
            format!(
                "{who} resolves only to IPv6 addresses, and this node has no IPv6 route to them."
            ),
            "Find out why the name has no IPv4 (A) answer here, or give the node an IPv6 route."
                .into(),
        ),
        _ => (
            format!(
                "{who} cannot be reached: the node has no route to it, or a firewall prohibits it."
            ),
            format!(
                "Check the node's routes (ip route get ADDRESS) and the firewalls on the \
                 way{way_round}."
            ),
        ),
    };
    on_path(cause, summary, &fault.path, node).with("addresses", words::dialled(tried)).fix(fix)
}

pub fn closed(fault: &NetFault, during: Phase, reset: bool, node: &NodeProfile) -> Finding {
    let (who, verb, during) = (subject(fault), words::hung_up(reset), words::phase(during));
    let summary = format!("{who} accepted the connection, then {verb} it during {during}.");
    let fix = format!(
        "A firewall that filters by name (SNI), or a load balancer with no healthy backend, does \
         this. Have {} allowed, and check the backend.",
        fault.host.name()
    );
    on_path(Cause::Reset, summary, &fault.path, node).with("address", fault.path.peer).fix(fix)
}

pub fn mtu(fault: &NetFault, during: Phase, node: &NodeProfile) -> Finding {
    let (host, during) = (&fault.host, words::phase(during));
    let summary = format!(
        "Large packets from {host} are lost: {during} hangs, and works once TCP segments are made \
         small. The path's MTU is lower than the node believes."
    );
    let fix = "Lower the interface's MTU to the path's (a VPN or overlay needs less), clamp the \
               TCP MSS at the router, or stop dropping ICMP \"fragmentation needed\".";
    on_path(Cause::Mtu, summary, &fault.path, node).with("address", fault.path.peer).fix(fix)
}

pub fn proxy_login(fault: &NetFault, said: &Quoted, node: &NodeProfile) -> Finding {
    let (proxy, puller) = (proxy_host(fault), puller(node));
    let summary = if fault.path.proxy.as_ref().is_some_and(|proxy| proxy.login.is_some()) {
        format!("The proxy {proxy} refuses {puller}'s login (407).")
    } else {
        format!("The proxy {proxy} wants a login (407), and {puller} has none for it.")
    };
    let finding = on_path(Cause::ProxyAuth, summary, &fault.path, node)
        .with("proxy_said", said)
        .with("target", fault.path.target_with_port());
    let Some(proxy) = &fault.path.proxy else {
        return finding.fix("Name that proxy in HTTPS_PROXY, with a login.");
    };
    let variable = &proxy.variable.to_uppercase();
    let proxy = &Proxy { login: Some((Secret::default(), Secret::default())), ..proxy.clone() };
    let change = EnvChange::Proxy { variable, proxy, no_proxy: &[], set_in: None };
    let language = words::language(node);
    let lead = format!("Give it a login. {language} speaks only Basic, not NTLM or Kerberos:");
    finding.remedy(&lead, Remedy::SetEnv(change), node)
}

pub fn proxy_refuses(
    fault: &NetFault,
    status: Option<u16>,
    said: &Quoted,
    node: &NodeProfile,
) -> Finding {
    let (proxy, target) = (proxy_host(fault), fault.path.target_with_port());
    let (summary, fix) = match status {
        Some(code @ 500..) => (
            format!("The proxy {proxy} could not reach {target} ({code})."),
            "Look in the proxy's log.".into(),
        ),
        _ => (
            format!("The proxy {proxy} refuses a tunnel to {target}."),
            format!("Have {target} added to the proxy's allow list."),
        ),
    };
    on_path(Cause::ProxyDenied, summary, &fault.path, node)
        .with("status", status)
        .with("proxy_said", said)
        .fix(fix)
}

pub fn proxy_reports(
    cause: Cause,
    fault: &NetFault,
    trouble: ProxyTrouble,
    node: &NodeProfile,
) -> Finding {
    let (target, name) = (fault.path.target_with_port(), fault.host.name());
    let what = match trouble {
        ProxyTrouble::Denied => format!("refuses access to {target}"),
        ProxyTrouble::NoSuchName => format!("cannot resolve {name}"),
        ProxyTrouble::NothingToDial => format!(
            "probably cannot resolve {name}: it reports a read error with no system error behind \
             it, as squid 5 does for a name without an address"
        ),
        ProxyTrouble::DnsFailure => format!("gets an error from its name server for {name}"),
        ProxyTrouble::DnsTimeout => format!("gets no answer from its name server for {name}"),
        ProxyTrouble::Refused => format!("has its connection to {target} refused"),
        ProxyTrouble::ConnectTimeout => format!("gets no answer from {target}"),
        ProxyTrouble::Unreachable => format!("cannot reach {target}"),
        ProxyTrouble::Closed => format!("loses its connection to {target}"),
        ProxyTrouble::Expired => format!("finds that the certificate of {name} has expired"),
        ProxyTrouble::NotYetValid => format!("finds the certificate of {name} not yet valid"),
        ProxyTrouble::WrongName => format!("is shown a certificate that is not for {name}"),
        ProxyTrouble::UnknownAuthority => format!("does not trust the certificate of {name}"),
        ProxyTrouble::Handshake => format!("fails in its own TLS handshake with {name}"),
        ProxyTrouble::Other => format!("cannot complete the request to {target}"),
    };
    let fix = match cause.stage() {
        _ if trouble == ProxyTrouble::Denied => format!("Have {target} allowed in the proxy."),
        Stage::Dns => {
            format!("Check the spelling of {name}, and the name servers that the proxy uses.")
        }
        Stage::Connect => format!("Check that {target} is up, and that the proxy may reach it."),
        Stage::Tls => format!(
            "Have the certificate of {name} fixed, or its CA trusted on the proxy. What the node \
             trusts plays no part in this."
        ),
        _ => "Look in the proxy's log.".into(),
    };
    let (who, fix) = match &fault.path.proxy {
        Some(proxy) => (format!("The proxy {}", proxy.host), fix),
        None => (
            "A proxy on the way".into(),
            format!(
                "{fix} {} names no proxy for this host, so it is a transparent one, or the host's \
                 own front end.",
                words::capitalised_puller(node)
            ),
        ),
    };
    let server = words::server(node);
    let summary = format!("{who} {what}. The error is the proxy's own, and not the {server}'s.");
    on_path(cause, summary, &fault.path, node).fix(fix)
}

pub fn exhausted(fault: &NetFault, what: Scarce) -> Finding {
    let summary = format!(
        "The probe ran out of {} before it could connect to {}. That says nothing about the \
         node's network.",
        brief::scarce(what),
        fault.host
    );
    let limit = match what {
        Scarce::Descriptors => "its limit on open files (ulimit -n, LimitNOFILE)",
        Scarce::Memory => "its memory limit",
    };
    Finding::new(Cause::ProbeLimit, summary).fix(format!(
        "Raise {limit}, or probe fewer images at once, as with pullprobe -f FILE --jobs 2."
    ))
}

pub fn tunnel_timeout(fault: &NetFault, node: &NodeProfile) -> Finding {
    let (proxy, target, waited) =
        (proxy_host(fault), fault.path.target_with_port(), text::duration(fault.took));
    let summary = format!(
        "The proxy {proxy} did not answer the request for a tunnel to {target} in {waited}."
    );
    let fix = format!("The proxy probably cannot reach {}. Look in its log.", fault.host.name());
    on_path(Cause::ConnectTimeout, summary, &fault.path, node).fix(fix)
}

pub fn skipped_address(cause: Cause, fault: &NetFault, node: &NodeProfile) -> Finding {
    let NetError::Tcp(tried) = &fault.error else {
        let summary =
            format!("A connection to {} can fail: {}.", fault.host, brief::net(fault, node));
        return on_path(cause, summary, &fault.path, node);
    };
    let summary = format!("Some addresses of {} do not work, though another does.", fault.host);
    on_path(cause, summary, &fault.path, node)
        .with("addresses", words::dialled(tried))
        .with("cost_ms", text::millis(fault.took))
        .fix("Take the dead addresses out of DNS, or allow them in the firewall too.")
}
