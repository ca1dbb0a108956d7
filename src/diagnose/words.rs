//! The phrases that the wording of several causes shares.

use std::io::ErrorKind;

use hickory_proto::op::ResponseCode;

use super::runtime::terms::{proxy_place, terms};
use crate::model::{
    LoginList, LoginName,
    observation::{DnsAnswer, Holder, Owner, Phase, Refusal, Transfer, Usage, Want},
    profile::{EnvSource, NodeProfile, Puller, SystemRoots},
    text,
};

pub fn puller(node: &NodeProfile) -> &'static str {
    match node.puller {
        Puller::Runtime if node.daemon().is_none() => "the probe",
        Puller::Runtime => terms(node).name,
        Puller::Caller => "your client",
        Puller::OnBehalf => "the probe",
        Puller::GetUrl => "get_url",
    }
}

/// For the start of a sentence.
pub fn capitalised_puller(node: &NodeProfile) -> &'static str {
    match node.puller {
        Puller::Runtime if node.daemon().is_none() => "The probe",
        Puller::Runtime => terms(node).capitalised,
        Puller::Caller => "Your client",
        Puller::OnBehalf => "The probe",
        Puller::GetUrl => "get_url",
    }
}

/// The language whose library makes the puller's requests.
pub fn language(node: &NodeProfile) -> &'static str {
    if node.puller == Puller::GetUrl { "Python" } else { "Go" }
}

/// What the puller fetches from.
pub fn server(node: &NodeProfile) -> &'static str {
    if node.puller == Puller::GetUrl { "server" } else { "registry" }
}

pub fn capitalised(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().map(|first| first.to_uppercase().chain(chars).collect()).unwrap_or_default()
}

pub fn data_dir(node: &NodeProfile) -> String {
    node.runtime.store_dir().map_or("the runtime's images".into(), |it| it.display().to_string())
}

pub fn env_source(node: &NodeProfile) -> String {
    let source = match &node.env_source {
        EnvSource::Daemon(file) => proxy_place(node).unwrap_or_else(|| file.display().to_string()),
        EnvSource::ServiceFiles => text::list(node.layout().env_files),
        EnvSource::Caller => "the caller's environment".into(),
    };
    if node.what_if.changes_env() { source + ", as the what-if flags change it" } else { source }
}

/// `layer 2 of 3`, `the image config` and so on.
pub fn wanted(want: &Want) -> String {
    match want {
        Want::Resolve | Want::Manifest { is_child: false, .. } => "the manifest".into(),
        Want::Manifest { blob, is_child: true } => match &blob.platform {
            Some(platform) => format!("the manifest for {platform}"),
            None => "the manifest that the index lists with no platform".into(),
        },
        Want::Config(_) => "the image config".into(),
        Want::Layer { number, of, .. } => format!("layer {number} of {of}"),
    }
}

/// `1.0 MiB of 8.0 MiB`.
pub fn progress(transfer: &Transfer, want: &Want) -> String {
    match want.blob().and_then(|blob| blob.size) {
        Some(size) => format!("{} of {}", text::bytes(transfer.got), text::bytes(size)),
        None => text::bytes(transfer.got),
    }
}

pub fn status(Refusal { status, .. }: &Refusal) -> String {
    format!("{} {}", status.as_str(), status.canonical_reason().unwrap_or_default()).trim().into()
}

pub fn who(login: Option<&LoginName>) -> String {
    login.map_or("anonymous".into(), ToString::to_string)
}

pub fn login_list(LoginList { source, keys, has_helpers }: &LoginList) -> String {
    let keys = if keys.is_empty() { "no logins".into() } else { text::list(keys) };
    let helpers =
        if *has_helpers { "; kubelet ignores its credsStore and credHelpers" } else { "" };
    format!("{source}: {keys}{helpers}")
}

pub fn dns_answer(answer: &DnsAnswer) -> String {
    match answer {
        DnsAnswer::Addresses(addresses) => text::list(addresses.iter().take(4)),
        DnsAnswer::NoSuchName => "NXDOMAIN".into(),
        DnsAnswer::NoAddress => "no address (NODATA)".into(),
        DnsAnswer::Error(ResponseCode::ServFail) => "SERVFAIL".into(),
        DnsAnswer::Error(ResponseCode::Refused) => "REFUSED".into(),
        DnsAnswer::Error(ResponseCode::FormErr) => "FORMERR, as a server without EDNS does".into(),
        DnsAnswer::Error(code) => format!("error {}", u16::from(*code)),
        DnsAnswer::NoRecursion => "a referral, as it does not recurse".into(),
        DnsAnswer::Silent(waited) => format!("no answer in {}", text::duration(*waited)),
        DnsAnswer::Unreachable(error) => format!("{error} on port 53"),
        DnsAnswer::Truncated => "a truncated reply over UDP, and none over TCP".into(),
    }
}

/// Each address that was dialled, with what came of it.
pub fn dialled(tried: &[(std::net::SocketAddr, ErrorKind)]) -> Vec<String> {
    let outcome = |error| match error {
        ErrorKind::TimedOut => "no answer".into(),
        ErrorKind::NetworkUnreachable | ErrorKind::AddrNotAvailable => {
            "no route (network is unreachable)".into()
        }
        ErrorKind::HostUnreachable => "no route to host".into(),
        other => other.to_string(),
    };
    tried.iter().map(|&(address, error)| format!("{address}: {}", outcome(error))).collect()
}

pub fn phase(phase: Phase) -> &'static str {
    match phase {
        Phase::Tunnel => "the proxy's tunnel",
        Phase::Handshake => "the TLS handshake",
        Phase::Response => "the response",
    }
}

pub fn hung_up(reset: bool) -> &'static str {
    if reset { "reset" } else { "closed" }
}

/// Each file or directory of roots, with how many it added.
pub fn root_sources(roots: &SystemRoots) -> Vec<String> {
    let describe = |(at, (path, count)): (usize, &(std::path::PathBuf, usize))| {
        let roots = match (at, *count) {
            (0, count) => text::count(count, "root"),
            (_, 0) => "no others".into(),
            (_, count) => text::count(count, "more root"),
        };
        format!("{} ({roots})", path.display())
    };
    roots.sources.iter().enumerate().map(describe).collect()
}

pub fn free_space(usage: &Usage) -> String {
    let bytes = format!("{} of {} free", text::bytes(usage.free_bytes), text::bytes(usage.bytes));
    match usage.inodes {
        0 => bytes,
        inodes => format!("{bytes}, {} of {inodes} inodes", usage.free_inodes),
    }
}

pub fn holder(Holder { name, pid, owner, .. }: &Holder) -> String {
    match owner {
        Some(Owner::Unit(unit)) => format!("{name} (pid {pid}, unit {unit})"),
        Some(Owner::Pod(pod)) => format!("{name} (pid {pid}, pod {pod})"),
        None => format!("{name} (pid {pid})"),
    }
}
