//! A host that could not be spoken to: which file words it.

mod certificate;
pub mod connect;
pub mod dns;
pub mod handshake;
pub mod hint;

use super::{
    context::Origin,
    registry::{refusal, transfer},
};
use crate::{
    model::{
        Cause, Finding,
        observation::{NetError, NetFault},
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
    describe(cause, net, node, origin).make_change(change, &net.host, route, node)
}

fn describe(
    cause: Cause,
    net: &NetFault,
    node: &NodeProfile,
    origin: Option<Origin<'_>>,
) -> Finding {
    match (&net.error, origin) {
        (NetError::Dns(failure), _) => dns::failure(net, failure, node),
        (NetError::Tcp(tried), _) => connect::not_connected(cause, net, tried, node),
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
