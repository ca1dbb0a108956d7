//! TLS handshakes that fail for another reason than the server's certificate.

use super::connect::on_path;
use crate::{
    diagnose::{
        context::Origin,
        remedy::{Ca, EnvChange, HostSetting, Remedy},
        words::puller,
    },
    model::{
        Cause, Finding, Quoted,
        observation::{NetFault, Place, Role, SmallSegments},
        profile::{KeyShare, NodeProfile},
        text,
    },
};

pub fn plain_http(net: &NetFault, node: &NodeProfile, origin: Option<Origin<'_>>) -> Finding {
    let host = &net.host;
    let found = |summary: String| on_path(Cause::PlainHttp, summary, &net.path, node);
    if net.is_at_proxy() {
        found(format!("The proxy {host} speaks plain HTTP, but is named with https://."))
    } else if origin.is_some_and(|it| it.fault.place.role != Role::Endpoint) {
        found(format!("{host} speaks plain HTTP, but the registry refers to it with https://."))
            .fix("Correct the registry's external URL, or serve TLS there.")
    } else {
        if origin.is_none() {
            return found(format!("{host} speaks plain HTTP, and the URL says https://."))
                .fix("Serve TLS there, or write the URL with http:// and the right port.");
        }
        let summary = format!(
            "{host} speaks plain HTTP, and {} expects HTTPS (\"server gave HTTP response to HTTPS \
             client\").",
            puller(node)
        );
        if host.is_public() {
            return found(summary).fix(
                "This host serves TLS, so something on the way answers in its place. Have it \
                 allowed in the firewall or web filter, or pull through a proxy.",
            );
        }
        found(summary)
    }
}

/// The remedy that gives `setting` to the endpoint at which the fault was met.
fn on_host<'a>(Origin { fault, pull }: Origin<'a>, setting: HostSetting<'a>) -> Remedy<'a> {
    Remedy::SetOnHost { route: pull.route, endpoint: &fault.place.endpoint, setting }
}

/// A file's URL, or a layer's own, gets none of a registry's settings.
pub fn trust_for<'a>(origin: Option<Origin<'a>>, ca: Ca<'a>) -> Remedy<'a> {
    let is_covered = |place: &Place| place.role != Role::Foreign && !place.lacks_own_tls();
    match origin.filter(|it| is_covered(&it.fault.place)) {
        Some(origin) => on_host(origin, HostSetting::Ca(ca)),
        None => Remedy::TrustCa(ca),
    }
}

pub fn client_certificate(
    net: &NetFault,
    sent: bool,
    said: &Quoted,
    node: &NodeProfile,
    origin: Option<Origin<'_>>,
) -> Finding {
    let files: Vec<_> = net.path.tls.files.clients.iter().map(|(file, _)| file).collect();
    let puller = puller(node);
    let state = match (sent, files.is_empty()) {
        (true, _) => format!("refuses the one that {puller} shows"),
        (false, true) => format!("{puller} has none for it"),
        (false, false) => format!("{puller}'s is from a CA that it does not list"),
    };
    let summary = format!("{} requires a client certificate (mutual TLS), and {state}.", net.host);
    let finding = on_path(Cause::ClientCertRequired, summary, &net.path, node)
        .with("server_said", said)
        .with("client", files);
    let Some(origin) = origin else {
        return finding.fix("Have this node admitted without one, or serve the file elsewhere.");
    };
    if origin.fault.place.lacks_own_tls() {
        return finding.fix("Have that token service admit this node without one.");
    }
    let lead = "Get a valid one from the registry's owner, as client.crt and client.key:";
    finding.remedy(lead, on_host(origin, HostSetting::ClientCertificate), node)
}

pub fn failed(net: &NetFault, said: &Quoted, node: &NodeProfile) -> Finding {
    let summary = format!("The TLS handshake with {} fails: {said}.", net.host);
    let fix = "Check that this port serves TLS 1.2 or later with an ECDHE cipher suite, and has a \
               certificate for this name (SNI).";
    on_path(Cause::Handshake, summary, &net.path, node).fix(fix)
}

pub fn large_hello(
    net: &NetFault,
    key_share: KeyShare,
    hangs: bool,
    node: &NodeProfile,
) -> Finding {
    let (host, puller) = (&net.host, puller(node));
    let (name, switch) = match key_share {
        KeyShare::Kyber => ("X25519Kyber768Draft00", "tlskyber=0"),
        KeyShare::MlKem | KeyShare::Classic => ("X25519MLKEM768", "tlsmlkem=0"),
    };
    let fate = if hangs { "gets no answer" } else { "is broken off" };
    let summary = format!(
        "The TLS handshake with {host} {fate} when the ClientHello is as large as {puller}'s, and \
         works with a small one. Its post-quantum key share makes it longer than one TCP segment, \
         which some firewalls and load balancers cannot read."
    );
    on_path(Cause::LargeClientHello, summary, &net.path, node)
        .with("key_share", name)
        .with("address", net.path.peer)
        .fix(
            "Update the firewall or load balancer on the way, or exempt this host from its filter.",
        )
        .remedy(
            "Until then, a switch makes Go leave that share out:",
            Remedy::SetEnv(EnvChange::GoSwitch(switch)),
            node,
        )
}

pub fn timeout(net: &NetFault, retry: SmallSegments, node: &NodeProfile) -> Finding {
    const LASTING: &str =
        "Look for a firewall that drops by name (SNI), or a load balancer whose backend is down.";
    let (host, waited) = (&net.host, text::duration(net.took));
    let summary = format!(
        "{host} accepts the connection, but the TLS handshake got no answer in {waited} (\"TLS \
         handshake timeout\")."
    );
    let finding = on_path(Cause::Handshake, summary, &net.path, node);
    match retry {
        SmallSegments::NotTried => finding.fix(LASTING),
        SmallSegments::DidNotHelp => finding
            .with("small_segments", "did not help, so it is probably not the MTU")
            .fix(LASTING),
        SmallSegments::NotNeeded => finding
            .and("A second handshake worked, so the fault comes and goes.")
            .fix("Look for a load balancer with one dead backend, or for overload or packet loss."),
    }
}
