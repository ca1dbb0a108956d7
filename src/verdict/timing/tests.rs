use std::sync::Arc;

use super::*;
use crate::{
    model::observation::{DnsFailure, PullAttempt, Purpose, Resolution},
    verdict::fixtures::{MIRROR, UPSTREAM, passed, pull},
};

const STORE: &str = "blobs.example.test";
const MIB: u64 = 1 << 20;

fn local(work: Work, from: u64, to: u64) -> Span {
    let (start, took) = (Duration::from_millis(from), Duration::from_millis(to - from));
    Span { work, host: None, purpose: None, start, took }
}

fn at(host: &str, part: Part, work: Work, from: u64, to: u64) -> Span {
    let endpoint = Host::new(if host == MIRROR { MIRROR } else { UPSTREAM }, None);
    let purpose = Some(Purpose { part, endpoint, is_for_token: host.starts_with("auth") });
    Span { host: Some(Host::new(host, None)), purpose, ..local(work, from, to) }
}

fn head(host: &str, from: u64, to: u64) -> Span {
    at(host, Part::Digest, Work::Wait, from, to)
}

fn wait(host: &str, layer: usize, from: u64, to: u64) -> Span {
    at(host, Part::Layer(layer), Work::Wait, from, to)
}

fn get(layer: usize, mebibytes: u64, from: u64, to: u64) -> Span {
    at(STORE, Part::Layer(layer), Work::Download { bytes: mebibytes * MIB }, from, to)
}

fn unpack(layer: usize, from: u64, to: u64) -> Span {
    local(Work::Unpack { layer: Some(layer), bytes: MIB }, from, to)
}

fn lookup(host: &str, silent: Option<IpAddr>, to: u64) -> Span {
    let no_answer = |it| DnsFailure::new(Some(it), DnsAnswer::Silent(SLOW), Duration::ZERO);
    let found = Resolution {
        name: Host::new(host, None),
        addresses: Vec::new(),
        origin: DnsOrigin::Server([10, 0, 0, 2].into()),
        took: Duration::from_millis(to),
        skipped: silent.map(no_answer).map(Arc::new).into_iter().collect(),
    };
    at(host, Part::Digest, Work::Lookup(Arc::new(found)), 0, to)
}

fn timed(depth: Depth, verdict: Verdict, spans: Vec<Span>) -> Timing {
    judge(&Pull { depth, ..pull([PullAttempt { spans, ..passed() }]) }, verdict)
}

fn delay(spans: Vec<Span>) -> Delay {
    timed(Depth::Full, Verdict::Pass, spans).slowest.unwrap()
}

fn assert_blamed(table: Vec<(Vec<Span>, &str)>) {
    for (spans, expected) in table {
        let Delay { kind, stage, host, is_slow, .. } = delay(spans);
        let (kind, host) = (<&str>::from(kind), host.as_ref().map_or("node", Host::name));
        let pace = if is_slow { "slow" } else { "fine" };
        assert_eq!(format!("{kind} {stage} {} {pace}", host.split('.').next().unwrap()), expected);
    }
}

#[test]
fn a_wait_is_charged_to_whoever_caused_it() {
    let dead = |host| at(host, Part::Digest, Work::NotConnected(Stage::Connect), 0, 30_000);
    let handshake = at(UPSTREAM, Part::Digest, Work::Handshake, 0, 2500);
    let misses = vec![
        head(MIRROR, 0, 1200),
        head(UPSTREAM, 1200, 3000),
        wait(MIRROR, 1, 3000, 4000),
        wait(UPSTREAM, 1, 4000, 4100),
    ];
    assert_blamed(vec![
        (vec![lookup(UPSTREAM, None, 3), head(UPSTREAM, 3, 90)], "registry manifest registry fine"),
        (vec![head(UPSTREAM, 0, 2500)], "registry manifest registry slow"),
        (vec![lookup(UPSTREAM, None, 5000)], "name_server dns registry slow"),
        // The mirror is not to blame for its name.
        (
            vec![lookup(MIRROR, None, 5000), head(UPSTREAM, 5000, 5100)],
            "name_server dns mirror slow",
        ),
        (misses, "mirror_miss manifest mirror slow"),
        (vec![dead(MIRROR), head(UPSTREAM, 30_000, 30_100)], "mirror_miss connect mirror slow"),
        // This one served.
        (vec![head(MIRROR, 0, 3000)], "registry manifest mirror slow"),
        (vec![dead(UPSTREAM)], "connection connect registry slow"),
        (vec![handshake], "connection tls registry slow"),
        (vec![head(UPSTREAM, 0, 50), head("auth.test", 50, 4000)], "token_service auth auth slow"),
        (
            vec![local(Work::Logins, 0, 4000), head(UPSTREAM, 4000, 4100)],
            "credentials config node slow",
        ),
    ]);
}

#[test]
fn size_is_blamed_only_at_a_sound_rate() {
    let layers = |size, to| (1..=3).map(|layer| get(layer, size, 0, to)).collect();
    let store = local(Work::Store { layer: 1 }, 500, 20_000);
    assert_blamed(vec![
        (vec![wait(STORE, 1, 0, 3000), get(1, 40, 3000, 3400)], "blob_store layers blobs slow"),
        (layers(10, 30_000), "blob_store layers blobs slow"),
        (vec![get(1, 900, 0, 900_000)], "blob_store layers blobs slow"),
        (vec![get(1, 20, 0, 500), get(2, 900, 0, 15_000)], "huge_layer layers blobs slow"),
        (vec![get(1, 100, 0, 3000)], "huge_layer layers blobs fine"),
        (layers(400, 20_000), "large_image layers blobs slow"),
        (vec![get(1, 900, 0, 5000), unpack(1, 5000, 30_000)], "huge_layer unpack node slow"),
        (vec![get(1, 900, 0, 5000), unpack(1, 5000, 900_000)], "disk unpack node slow"),
        (vec![get(1, 4, 0, 50), unpack(1, 50, 6000)], "disk unpack node slow"),
        // The download lasted 20 s, but the network had nothing to do with it.
        (vec![get(1, 40, 0, 500), store, unpack(1, 20_000, 21_000)], "disk layers node slow"),
    ]);
}

#[test]
fn downloads_side_by_side_count_once() {
    let mut spans: Vec<_> = (1..=3).map(|layer| get(layer, 1, 0, 1000)).collect();
    spans.push(unpack(1, 1500, 3000));
    let timing = timed(Depth::Full, Verdict::Pass, spans);
    assert_eq!((timing.total.as_millis(), timing.slowest.unwrap().stage), (2500, Stage::Unpack));
}

#[test]
fn a_store_that_answers_late_is_told_from_one_that_sends_slowly() {
    for (first_byte, expected) in [(2900, true), (100, false)] {
        let kind = delay(vec![wait(STORE, 1, 0, first_byte), get(1, 1, first_byte, 3000)]).kind;
        let volume = Volume { bytes: MIB, huge_layer: None };
        assert_eq!(kind, Slowness::BlobStore { is_slow_to_answer: expected, volume });
    }
}

#[test]
fn a_silent_name_server_is_told_from_the_one_that_answered() {
    let (silent, answered) = (Some([10, 0, 0, 1].into()), Some([10, 0, 0, 2].into()));
    let kind = delay(vec![lookup(UPSTREAM, silent, 5000)]).kind;
    assert_eq!(kind, Slowness::NameServer { answered, silent });
}

#[test]
fn only_a_whole_pull_gives_an_estimate() {
    for (depth, verdict, lookup_ms, expected) in [
        (Depth::Full, Verdict::Pass, 10, Some(1010)),
        (Depth::Full, Verdict::Pass, 900, Some(1900)),
        (Depth::Sample, Verdict::Pass, 10, None),
        (Depth::Full, Verdict::Fail, 10, None),
        (Depth::Full, Verdict::Incomplete, 10, None),
    ] {
        let spans = vec![lookup(UPSTREAM, None, lookup_ms), get(1, 1, 5000, 6000)];
        let estimate = timed(depth, verdict, spans).estimate;
        assert_eq!(estimate.map(|took| took.as_millis()), expected);
    }
}
