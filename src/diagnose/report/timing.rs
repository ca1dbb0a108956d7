//! Where a pull's time went, and what would help.

use std::{cmp::Reverse, net::IpAddr, time::Duration};

use crate::{
    diagnose::runtime::terms::terms,
    model::{
        PullEstimate, Slowest, Stage, TimelineSpan,
        observation::{Span, Work},
        profile::NodeProfile,
        text,
    },
    verdict::timing::{Delay, Slowness, Timing, Volume},
};

const MAX_SPANS: usize = 256;
const NEARER: &str = "Put a mirror or a pull-through cache near the nodes.";

/// Of too many spans, those stay that moved data or took longest.
pub fn timeline(timing: &Timing) -> Vec<TimelineSpan> {
    let is_visible = |span: &&Span| span.bytes().is_some() || span.took.as_millis() > 0;
    let mut spans: Vec<_> = timing.spans.iter().filter(is_visible).collect();
    if spans.len() > MAX_SPANS {
        spans.sort_by_key(|span| Reverse((span.bytes().is_some(), span.took)));
        spans.truncate(MAX_SPANS);
        spans.sort_by_key(|span| span.start);
    }
    spans.into_iter().map(span).collect()
}

fn span(span: &Span) -> TimelineSpan {
    let activity = match span.work {
        Work::Logins => "credentials",
        Work::Lookup(_) | Work::NotConnected(Stage::Dns) => "lookup",
        Work::Handshake | Work::NotConnected(Stage::Tls) => "handshake",
        Work::Connect | Work::NotConnected(_) => "connect",
        Work::Wait => "wait",
        Work::Download { .. } => "download",
        Work::Store { .. } => "store",
        Work::Unpack { .. } => "unpack",
    };
    TimelineSpan {
        stage: span.stage(),
        activity: activity.into(),
        host: span.host.clone(),
        layer: span.layer().map(|layer| layer as u64),
        start_ms: text::millis(span.start),
        duration_ms: text::millis(span.took),
        bytes: span.bytes(),
    }
}

pub fn estimate(took: Duration) -> PullEstimate {
    PullEstimate { duration_ms: text::millis(took), at_least: true }
}

pub fn slowest(timing: &Timing, node: &NodeProfile) -> Option<Slowest> {
    let delay = timing.slowest.as_ref()?;
    let (part, whole) = (text::duration(delay.took), text::duration(timing.total));
    let host = text::printable(&text::list(&delay.host), 260);
    Some(Slowest {
        stage: delay.stage,
        host: delay.host.clone(),
        summary: format!("{part} of {whole} went to {}.", spent_on(delay, &host)),
        kind: <&str>::from(&delay.kind).into(),
        duration_ms: text::millis(delay.took),
        slow: delay.is_slow,
        fix: delay.is_slow.then(|| fix(delay, &host, node)),
    })
}

fn spent_on(&Delay { ref kind, stage, took, .. }: &Delay, host: &str) -> String {
    let work = match stage {
        _ if !host.is_empty() => "downloading",
        Stage::Unpack => "unpacking and storing",
        _ => "storing and unpacking",
    };
    let place = if host.is_empty() { "on the node".into() } else { format!("from {host}") };
    match kind {
        Slowness::Credentials => "getting credentials and reading the registry's settings".into(),
        Slowness::NameServer { silent: Some(server), .. } => {
            format!("DNS: the name server {server} left a question about {host} unanswered")
        }
        Slowness::NameServer { answered: Some(server), .. } => {
            format!("DNS: the name server {server} took longest over {host}")
        }
        Slowness::NameServer { .. } => format!("DNS, which took longest over {host}"),
        Slowness::MirrorMiss { was_reached: true } => {
            format!("waiting for the mirror {host}, which then did not serve what was asked for")
        }
        Slowness::MirrorMiss { was_reached: false } => {
            format!("connecting to the mirror {host}, before another host was asked")
        }
        Slowness::Connection if stage == Stage::Tls => format!("the TLS handshake with {host}"),
        Slowness::Connection => format!("connecting to {host}"),
        Slowness::TokenService => format!("waiting for a token from {host}"),
        Slowness::Registry => format!("waiting for {host} to answer requests for the manifest"),
        Slowness::BlobStore { is_slow_to_answer: true, .. } => {
            format!("waiting for {host} to answer requests for blobs")
        }
        Slowness::BlobStore { volume: Volume { bytes: 0, .. }, .. } => format!("{work} {place}"),
        Slowness::Disk(Volume { bytes: 0, .. }) => format!("{work} a small test layer {place}"),
        Slowness::BlobStore { volume, .. }
        | Slowness::HugeLayer(volume)
        | Slowness::LargeImage(volume)
        | Slowness::Disk(volume) => moved(work, &place, *volume, took),
    }
}

fn moved(work: &str, place: &str, volume: Volume, took: Duration) -> String {
    let (bytes, rate) = (text::bytes(volume.bytes), text::bytes(volume.rate(took)));
    let huge = volume.huge_layer.map(|(layer, bytes)| (layer, text::bytes(bytes)));
    let huge = huge.map(|(layer, bytes)| format!(". Layer {layer} alone has {bytes}"));
    format!("{work} {bytes} {place}, at {rate}/s{}", huge.unwrap_or_default())
}

fn fix(delay: &Delay, host: &str, node: &NodeProfile) -> String {
    let capitalised = terms(node).capitalised;
    match delay.kind {
        Slowness::Credentials => {
            "Time kubelet's credential provider by hand. Kubelet waits for it \
             whenever it has no cached login, so a longer defaultCacheDuration may help."
                .into()
        }
        Slowness::NameServer { answered, silent } => name_server(answered, silent, node),
        Slowness::MirrorMiss { was_reached: true } => format!(
            "{capitalised} asks {host} first for the manifest and for each blob. Put the image on \
             that mirror, make it answer a miss at once, or take it out of this registry's \
             mirrors."
        ),
        Slowness::MirrorMiss { was_reached: false } => format!(
            "{capitalised} tries {host} first for the manifest and for each blob. Repair the way \
             to it, or take it out of this registry's mirrors."
        ),
        Slowness::Connection => format!(
            "Look for lost packets, a dead address or a busy proxy on the way to {host}. \
             On the node, pullprobe IMAGE --repeat 10 shows whether it is always so."
        ),
        Slowness::TokenService => {
            format!("Check the load on {host}, and on the identity provider behind it.")
        }
        Slowness::Registry | Slowness::BlobStore { is_slow_to_answer: true, .. } => format!(
            "The wait is for the first byte, so more bandwidth would not help. Check the load on \
             {host} and its storage, and any cache or scanning proxy that fetches a whole file \
             before it answers. {NEARER}"
        ),
        Slowness::BlobStore { .. } => format!(
            "Check the bandwidth from this node to {host}, and any proxy or rate limit on the \
             way. {NEARER}"
        ),
        Slowness::HugeLayer(_) => "The rate is sound, but one layer is unpacked on one core, and \
             only once all of it has come. Make that layer smaller, split it, or compress it with \
             zstd; or pull the image before it is needed."
            .into(),
        Slowness::LargeImage(_) => "The rate is sound, and the image is large. Make it smaller, \
             build it on a base that the nodes have, or pull it before it is needed."
            .into(),
        Slowness::Disk(_) => format!(
            "The disk under {runtime}'s root is probably slow or busy: check its latency and its \
             IOPS limit. A lack of CPU, a virus scanner or very many small files look the same.",
            runtime = terms(node).name
        ),
    }
}

fn name_server(answered: Option<IpAddr>, silent: Option<IpAddr>, node: &NodeProfile) -> String {
    let advice = match (answered, silent) {
        (_, Some(server)) if silent != answered => {
            format!("Repair the name server {server}, or take it out of /etc/resolv.conf.")
        }
        (_, Some(server)) => format!(
            "Find out why {server} drops questions. It may be only those for IPv6 addresses or \
             for a search domain."
        ),
        (Some(server), None) => format!(
            "Check the name server {server} and its forwarders, shorten the search list in \
             /etc/resolv.conf, or run a cache on the node."
        ),
        (None, None) => "Check the name servers in /etc/resolv.conf.".into(),
    };
    format!("{advice} {} looks a name up again for each connection.", terms(node).capitalised)
}
