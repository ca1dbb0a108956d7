//! Where a pull's time went, and which kind of slowness that is. It has no say in the verdict.
//!
//! Each span is charged to one account. Downloads run side by side, so an account's time is that
//! during which any of its spans was under way, and not their sum.

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use crate::model::{
    Depth, Host, Stage, Verdict,
    observation::{DnsAnswer, DnsOrigin, Part, Pull, Span, Work},
};

/// For a step that moves no data to speak of, or that moves it at a poor rate.
const SLOW: Duration = Duration::from_secs(2);
/// For much data at a sound rate.
const LONG: Duration = Duration::from_secs(10);
/// Compressed bytes a second, for a link and for a disk alike. It is well under what either gives
/// on a busy node, so that neither is blamed for the size of an image.
const SOUND_RATE: u64 = 5 << 20;
/// Below this, the size of an image or a layer explains nothing.
const LARGE: u64 = 32 << 20;

#[derive(Clone, Debug, Default)]
pub struct Timing {
    /// In the order in which they began.
    pub spans: Vec<Span>,
    /// During which any span was under way.
    pub total: Duration,
    pub slowest: Option<Delay>,
    /// A lower bound for kubelet's pull. The walk takes the same steps, but it opens connections
    /// early and remembers look-ups and dead hosts, and containerd does not.
    pub estimate: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delay {
    pub kind: Slowness,
    pub stage: Stage,
    pub host: Option<Host>,
    pub took: Duration,
    pub is_slow: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Slowness {
    Credentials,
    NameServer {
        answered: Option<IpAddr>,
        silent: Option<IpAddr>,
    },
    /// A host that was asked first, and did not serve.
    MirrorMiss {
        was_reached: bool,
    },
    Connection,
    TokenService,
    /// Its answers about manifests.
    Registry,
    BlobStore {
        /// Otherwise the data came slowly.
        is_slow_to_answer: bool,
        volume: Volume,
    },
    HugeLayer(Volume),
    LargeImage(Volume),
    Disk(Volume),
}

/// The layers' data that was moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Volume {
    pub bytes: u64,
    /// The number and size of a large layer that holds most of it.
    pub huge_layer: Option<(usize, u64)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Account<'a> {
    Logins,
    Names,
    PassedOver(&'a Host),
    Connections(Option<&'a Host>),
    Tokens(Option<&'a Host>),
    Manifests(Option<&'a Host>),
    Blobs(Option<&'a Host>),
    Disk,
}

pub fn judge(pull: &Pull, verdict: Verdict) -> Timing {
    let Some(walk) = &pull.registry else { return Timing::default() };
    let (work, start) = (Work::Logins, Duration::ZERO);
    let mut spans = vec![Span { work, host: None, purpose: None, start, took: walk.took }];
    spans.extend(walk.attempts.iter().flat_map(|attempt| attempt.spans.iter().cloned()));
    spans.sort_by_key(|span| span.start);
    // A pass may also be that of an image which the node has, and the probe could not fetch.
    let has_ended = walk.attempts.last().is_some_and(|attempt| attempt.failure.is_none());
    let is_whole = pull.depth == Depth::Full && verdict == Verdict::Pass && has_ended;
    let total = covered(&spans);
    Timing { total, slowest: slowest(&spans), estimate: is_whole.then_some(total), spans }
}

/// `spans` are in the order in which they began.
fn covered<'a>(spans: impl IntoIterator<Item = &'a Span>) -> Duration {
    let add = |(sum, reached): (Duration, Duration), span: &Span| {
        (sum + span.end().saturating_sub(span.start.max(reached)), reached.max(span.end()))
    };
    spans.into_iter().fold((Duration::ZERO, Duration::ZERO), add).0
}

fn slowest(spans: &[Span]) -> Option<Delay> {
    let purposes = spans.iter().filter_map(|span| span.purpose.as_ref());
    let last_asked: BTreeMap<_, _> = purposes.map(|it| (it.part, &it.endpoint)).collect();
    let mut accounts = BTreeMap::<_, Vec<_>>::new();
    for span in spans {
        accounts.entry(account(span, &last_asked)).or_default().push(span);
    }
    let timed = accounts.into_iter().map(|(it, own)| (covered(own.iter().copied()), it, own));
    let (took, account, own) = timed.max_by_key(|(took, ..)| *took)?;
    let in_stage = |stage| covered(own.iter().copied().filter(|span| span.stage() == stage));
    let stage = Stage::ALL.iter().copied().filter(|&it| own.iter().any(|span| span.stage() == it));
    let stage = stage.max_by_key(|&stage| in_stage(stage))?;
    let longest = *own.iter().max_by_key(|span| span.took)?;
    let (kind, host) = match account {
        Account::Logins => (Slowness::Credentials, None),
        Account::Names => (name_server(longest), longest.host.as_ref()),
        Account::PassedOver(host) => {
            (Slowness::MirrorMiss { was_reached: !stage.is_transport() }, Some(host))
        }
        Account::Connections(host) => (Slowness::Connection, host),
        Account::Tokens(host) => (Slowness::TokenService, host),
        Account::Manifests(host) => (Slowness::Registry, host),
        Account::Blobs(host) => (download(&own, took), host),
        Account::Disk => (disk(spans, took), None),
    };
    let is_size = matches!(kind, Slowness::HugeLayer(_) | Slowness::LargeImage(_));
    let is_slow = took >= if is_size { LONG } else { SLOW };
    Some(Delay { kind, stage, host: host.cloned(), took, is_slow })
}

fn account<'a>(span: &'a Span, last_asked: &BTreeMap<Part, &Host>) -> Account<'a> {
    let passed_over = span.purpose.as_ref().filter(|it| last_asked[&it.part] != &it.endpoint);
    let host = span.host.as_ref();
    match (&span.work, span.stage(), passed_over) {
        (Work::Logins, ..) => Account::Logins,
        (Work::Store { .. } | Work::Unpack { .. }, ..) => Account::Disk,
        (_, Stage::Dns, _) => Account::Names,
        (work, _, Some(purpose)) if !matches!(work, Work::Download { .. }) => {
            Account::PassedOver(&purpose.endpoint)
        }
        (_, Stage::Connect | Stage::Tls, _) => Account::Connections(host),
        (_, Stage::Auth, _) => Account::Tokens(host),
        (_, Stage::Manifest, _) => Account::Manifests(host),
        _ => Account::Blobs(host),
    }
}

fn name_server(span: &Span) -> Slowness {
    let Work::Lookup(found) = &span.work else {
        return Slowness::NameServer { answered: None, silent: None };
    };
    let answered = if let DnsOrigin::Server(server) = found.origin { Some(server) } else { None };
    let silent = found.skipped.iter().find(|it| matches!(it.answer, DnsAnswer::Silent(_)));
    Slowness::NameServer { answered, silent: silent.and_then(|failure| failure.server) }
}

fn download(own: &[&Span], took: Duration) -> Slowness {
    let downloads = || own.iter().copied().filter(|it| matches!(it.work, Work::Download { .. }));
    let (volume, flowing) = (Volume::of(downloads()), covered(downloads()));
    let is_slow_to_answer = flowing * 2 < took;
    let by_size = volume.explains(took).filter(|_| !is_slow_to_answer);
    by_size.unwrap_or(Slowness::BlobStore { is_slow_to_answer, volume })
}

/// Of all spans, since a layer may have been stored and never unpacked.
fn disk(spans: &[Span], took: Duration) -> Slowness {
    let is_stored = |layer| {
        let is_local = |span: &&Span| span.purpose.is_none();
        spans.iter().filter(is_local).any(|span| span.layer() == layer)
    };
    let downloads = spans.iter().filter(|span| matches!(span.work, Work::Download { .. }));
    let volume = Volume::of(downloads.filter(|it| it.layer().is_some() && is_stored(it.layer())));
    volume.explains(took).unwrap_or(Slowness::Disk(volume))
}

impl Volume {
    fn of<'a>(downloads: impl Iterator<Item = &'a Span>) -> Self {
        let layers: Vec<_> = downloads.filter_map(|span| span.layer().zip(span.bytes())).collect();
        let bytes = layers.iter().map(|&(_, bytes)| bytes).fold(0, u64::saturating_add);
        let is_huge = |&(_, size): &(usize, u64)| size >= LARGE && size >= bytes / 3 * 2;
        Self { bytes, huge_layer: layers.into_iter().find(is_huge) }
    }

    pub fn rate(self, took: Duration) -> u64 {
        let rate = u128::from(self.bytes) * 1000 / took.as_millis().max(1);
        rate.try_into().unwrap_or(u64::MAX)
    }

    /// Some if there was so much that it took this long at a sound rate.
    fn explains(self, took: Duration) -> Option<Slowness> {
        (self.bytes >= LARGE && self.rate(took) >= SOUND_RATE).then_some(match self.huge_layer {
            Some(_) => Slowness::HugeLayer(self),
            None => Slowness::LargeImage(self),
        })
    }
}
