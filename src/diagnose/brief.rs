//! A few words for a fault, as the trail shows it.

use super::{
    runtime::terms::terms,
    words::{self, wanted},
};
use crate::model::{
    observation::{
        BadChain, ChainProblem, Detail, NetError, NetFault, NotAManifest, ProbeLimit,
        RegistryFault, Scarce,
    },
    profile::NodeProfile,
    text,
};

pub fn registry(fault: &RegistryFault, node: &NodeProfile) -> String {
    let (host, what) = (&fault.place.host, wanted(&fault.place.want));
    match &fault.detail {
        Detail::Net(fault) => net(fault, node),
        Detail::Denied(denial) => {
            let said = format!("{} {}", denial.refusal.status.as_str(), denial.error);
            format!("{} from {host}", said.trim())
        }
        Detail::Refused(refusal) => format!("{} from {host}", words::status(refusal)),
        Detail::NoToken { .. } => format!("no token from {host}"),
        Detail::Daemon(_) => {
            format!("{runtime} itself fails at {host}", runtime = terms(node).name)
        }
        Detail::Transfer(transfer) => {
            format!("{what} stops at {}", words::progress(transfer, &fault.place.want))
        }
        Detail::Altered { .. } => format!("{what} does not match its digest"),
        Detail::NotAManifest { why: NotAManifest::NoSize, .. } => format!("{what} has no size"),
        Detail::NotAManifest { why: NotAManifest::WrongSize(_), .. } => {
            format!("{what} is listed with the wrong size")
        }
        Detail::NotAManifest { media_type, .. } => format!("{host} sends {media_type}"),
        Detail::NoPlatform { wanted, .. } => format!("nothing for {wanted}"),
        Detail::Redirects(_) => "the redirects never end".into(),
        Detail::Encoding { name, .. } => format!("{what} comes with Content-Encoding: {name}"),
        Detail::BadHeader(name) => format!("the header {name} cannot be sent"),
        Detail::PingNotFound => format!("{host} has nothing at /v2/"),
        Detail::NoHosts => "no host may be asked".into(),
        Detail::LoginWithheld(_) => format!("the login was not sent to {host} again"),
        Detail::Limit(ProbeLimit::Quota { left }) => {
            format!("{what} was not read, to keep the {left} pulls that are left")
        }
        Detail::Limit(_) => format!("{what} is over a limit"),
        Detail::Slow => format!("{what} came after a long silence"),
    }
}

pub fn net(fault: &NetFault, node: &NodeProfile) -> String {
    let host = &fault.host;
    match &fault.error {
        NetError::Dns(failure) => {
            format!("{}: {}", host.name(), words::dns_answer(&failure.answer))
        }
        NetError::Tcp(tried) => words::dialled(tried).into_iter().next().unwrap_or_default(),
        NetError::Closed { during, reset } => {
            format!("{host} {} during {}", words::hung_up(*reset), words::phase(*during))
        }
        NetError::Mtu { .. } => format!("large packets from {host} are lost"),
        NetError::Proxy { said, .. } | NetError::ProxyReport { said, .. } => {
            format!("the proxy answers {said}")
        }
        NetError::TunnelTimeout => format!("the proxy does not answer for {host}"),
        NetError::Certificate(bad) => chain(bad, host.name(), node),
        NetError::PlainHttp => "the reply is plain HTTP".into(),
        NetError::ClientCertificate { .. } => "a client certificate is required".into(),
        NetError::Handshake(_) => "the handshake fails".into(),
        NetError::HandshakeTimeout(_) => "the handshake hangs".into(),
        NetError::LargeClientHello { .. } => "a large ClientHello does not get through".into(),
        NetError::Exhausted(what) => format!("the probe ran out of {}", scarce(*what)),
        NetError::OffLimits(_) => format!("only the node can ask {host}"),
        NetError::Malformed(_) => format!("{host} sent a broken reply"),
        NetError::Silent(silence) => {
            format!("no answer from {host} in {}", text::duration(silence.timeout.limit))
        }
    }
}

pub fn scarce(what: Scarce) -> &'static str {
    match what {
        Scarce::Descriptors => "file descriptors",
        Scarce::Memory => "memory",
    }
}

fn chain(bad: &BadChain, name: &str, node: &NodeProfile) -> String {
    match (&bad.problem, bad.chain.last()) {
        (ChainProblem::Expired(which), _) => {
            format!("\"{}\" expired on {}", which.subject, which.not_after.strftime("%F"))
        }
        (ChainProblem::NotYetValid(which), _) => {
            format!("\"{}\" is valid from {}", which.subject, which.not_before.strftime("%F"))
        }
        (ChainProblem::WrongName, _) => format!("the certificate is not for {name}"),
        (ChainProblem::UnknownAuthority, Some(top)) => {
            format!("issued by \"{}\", which {} does not trust", top.issuer, words::puller(node))
        }
        _ => "the chain does not verify".into(),
    }
}
