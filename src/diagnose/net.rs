//! A host that could not be spoken to: which file words it.

mod certificate;
pub mod connect;
pub mod dns;
pub mod handshake;
pub mod hint;

use std::net::SocketAddr;

use super::{
    context::Origin,
    registry::{refusal, transfer},
};
use crate::{
    model::{
        Cause, Finding, Stage,
        observation::{NetError, NetFault, OffLimits, Path},
        profile::NodeProfile,
        text,
    },
    verdict::change,
};

/// There is no `origin` on the way to a file.
pub fn fault(
    cause: Cause,
    net: &NetFault,
    node: &NodeProfile,
    origin: Option<Origin<'_>>,
) -> Finding {
    let change = change::for_net(net, origin.map(|origin| &origin.fault.place));
    let route = origin.map(|origin| origin.pull.route);
    let finding =
        describe(cause, net, node, origin).make_change(change.as_ref(), &net.host, route, node);
    match &net.error {
        NetError::Dns(failure) if cause == Cause::DnsTimeout => finding
            .with("source", net.path.source)
            .with("destination", failure.server.map(|server| SocketAddr::new(server, 53))),
        _ if cause.stage() == Stage::Connect
            || matches!(cause, Cause::Handshake | Cause::LargeClientHello) =>
        {
            with_ends(finding, &net.path)
        }
        _ => finding,
    }
}

/// Adds both ends of the connection, which is what a firewall's rule is written from.
pub fn with_ends(finding: Finding, path: &Path) -> Finding {
    let target = path.target_with_port();
    let destination = match &path.proxy {
        Some(proxy) => format!("{target}, through the proxy {}", proxy.host),
        None => target.to_string(),
    };
    finding.with("source", path.source).with("destination", destination)
}

fn describe(
    cause: Cause,
    net: &NetFault,
    node: &NodeProfile,
    origin: Option<Origin<'_>>,
) -> Finding {
    match (&net.error, origin) {
        (NetError::Dns(failure), _) => dns::failure(net, failure, node),
        (NetError::Tcp(tried), _) => {
            let is_mirror = origin.is_some_and(|origin| origin.fault.place.endpoint.is_mirror);
            connect::not_connected(cause, net, tried, is_mirror, node)
        }
        (NetError::Closed { during, reset }, _) => connect::closed(net, *during, *reset, node),
        (NetError::Mtu { during }, _) => connect::mtu(net, *during, node),
        (NetError::Proxy { needs_login: true, said, .. }, _) => {
            connect::proxy_login(net, said, node)
        }
        (NetError::Proxy { status, said, .. }, _) => {
            connect::proxy_refuses(net, *status, said, node)
        }
        (NetError::ProxyReport { trouble, status, said }, _) => {
            connect::proxy_reports(cause, net, *trouble, node)
                .with("status", status)
                .with("proxy_said", said)
        }
        (NetError::LargeClientHello { key_share, hangs }, _) => {
            handshake::large_hello(net, *key_share, *hangs, node)
        }
        (NetError::Exhausted(what), _) => connect::exhausted(net, *what),
        (NetError::OffLimits(what), _) => off_limits(net, *what),
        (NetError::TunnelTimeout, _) => connect::tunnel_timeout(net, node),
        (NetError::Certificate(bad), _) => {
            certificate::Chain { cause, node, origin, net, bad }.finding()
        }
        (NetError::PlainHttp, _) => handshake::plain_http(net, node, origin),
        (NetError::ClientCertificate { sent, said }, _) => {
            handshake::client_certificate(net, *sent, said, node, origin)
        }
        (NetError::Handshake(said), _) => handshake::failed(net, said, node),
        (NetError::HandshakeTimeout(retry), _) => handshake::timeout(net, *retry, node),
        (NetError::Malformed(said), Some(origin)) => refusal::not_http(origin.fault, said),
        (NetError::Silent(silence), Some(origin)) => transfer::silent(origin.fault, *silence, node),
        (NetError::Malformed(said), None) => {
            Finding::new(cause, format!("{} sent a reply that is not HTTP: {said}.", net.host))
                .fix("Check that the URL has the right scheme and port.")
        }
        (NetError::Silent(silence), None) => {
            let (host, limit) = (&net.host, text::duration(silence.timeout.limit));
            let summary = format!("{host} took the request, and then sent nothing for {limit}.");
            connect::on_path(cause, summary, &net.path, node).fix(
                "A cache or a scanning proxy may hold a file back until it has all of it. Fetch \
                 it once to fill the cache, or raise get_url's timeout (try it with pullprobe url \
                 URL --timeout 2m).",
            )
        }
    }
}

fn off_limits(net: &NetFault, what: OffLimits) -> Finding {
    let host = &net.host;
    let summary = match what {
        OffLimits::Loopback => {
            format!("{host} is the node itself, which cannot be asked from here.")
        }
        OffLimits::LinkLocal(address) => format!(
            "{host} was not asked from here, since {address} is local to each machine's own link."
        ),
    };
    Finding::new(Cause::NotSeenFromNode, summary).fix("Run pullprobe IMAGE on the node.")
}
