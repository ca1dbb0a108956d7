//! What differs between two nodes, with what explains a differing verdict first.

mod dns;
mod pairs;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde::{Deserialize, Serialize};

use crate::model::{
    Cause, Finding, ImageResult, NodeFacts, Reference, Report, SCHEMA_VERSION, Stage, Verdict, text,
};

/// Less than this may be the time that the answers took to arrive.
const CLOCK_SECONDS: u64 = 5;

/// Field for field as `compare --output json` prints it. Each pair is in the order of `nodes`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Comparison {
    schema_version: u32,
    pub nodes: [String; 2],
    /// The images that both were asked about.
    pub images: Vec<ComparedImage>,
    /// The images that one report lacks, or both.
    #[serde(default)]
    pub unmatched: Vec<UnmatchedImage>,
    pub differences: Vec<Difference>,
    /// False if a report is too old to hold its node's settings.
    pub has_settings: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ComparedImage {
    pub image: String,
    pub verdicts: [Verdict; 2],
    pub findings: [Option<Finding>; 2],
}

/// An image that could not be compared. A report that lacks it has no verdict.
#[derive(Debug, Serialize, Deserialize)]
pub struct UnmatchedImage {
    pub image: String,
    pub verdicts: [Option<Verdict>; 2],
    pub findings: [Option<Finding>; 2],
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Difference {
    pub topic: Topic,
    /// The registry or host, where it is about one.
    pub subject: Option<String>,
    /// What each has and the other lacks.
    pub values: [Vec<String>; 2],
    /// The images whose differing verdicts it probably explains.
    pub explains: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Topic {
    Runtime,
    Platform,
    Snapshotter,
    Puller,
    SandboxImage,
    Mirrors,
    RegistryCa,
    Rules,
    Proxy,
    TrustedRoots,
    NameServers,
    DnsAnswers,
    Logins,
    Clock,
    FreeDisk,
}

impl ComparedImage {
    pub fn differs(&self) -> bool {
        let [one, other] = self.findings.each_ref().map(|it| it.as_ref().map(|it| it.cause));
        self.verdicts[0] != self.verdicts[1] || one != other
    }
}

impl Comparison {
    /// It is about the images in `asked`, or about all if that is empty.
    pub fn new(nodes: [String; 2], reports: [&Report; 2], asked: &[String]) -> Self {
        let mut pairs = Vec::new();
        let mut unmatched = Vec::new();
        for pairs::Pair { image, results } in pairs::pairs(reports, asked) {
            match results {
                [Some(one), Some(other)] => pairs.push([one, other]),
                _ => unmatched.push(UnmatchedImage {
                    image: image.into(),
                    verdicts: results.map(|result| Some(result?.verdict)),
                    findings: results.map(|result| result?.reason().cloned()),
                }),
            }
        }
        let mut differences = differences(reports, &pairs);
        let mut images = Vec::new();
        for pair in pairs {
            let (verdicts, findings) =
                (pair.map(|it| it.verdict), pair.map(|it| it.reason().cloned()));
            let compared = ComparedImage { image: pair[0].image.clone(), verdicts, findings };
            if let Some(at) = explanation(pair, &differences).filter(|_| compared.differs()) {
                differences[at].explains.push(compared.image.clone());
            }
            images.push(compared);
        }
        differences.sort_by_key(|difference| difference.explains.is_empty());
        let has_settings = reports.iter().all(|report| report.facts.is_some());
        Self { schema_version: SCHEMA_VERSION, nodes, images, unmatched, differences, has_settings }
    }

    /// The worst of all. What a node was not asked about is `incomplete`.
    pub fn verdict(&self) -> Verdict {
        let unmatched = self.unmatched.iter().flat_map(|image| image.verdicts);
        let unmatched = unmatched.map(|verdict| verdict.unwrap_or(Verdict::Incomplete));
        let matched = self.images.iter().flat_map(|image| image.verdicts);
        matched.chain(unmatched).max().unwrap_or(Verdict::Pass)
    }
}

fn differences(reports: [&Report; 2], pairs: &[[&ImageResult; 2]]) -> Vec<Difference> {
    let mut all = Vec::new();
    let mut add = |topic, subject: Option<&str>, values: [Vec<String>; 2]| {
        if values[0] != values[1] {
            let (subject, explains) = (subject.map(String::from), Vec::new());
            all.push(Difference { topic, subject, values, explains });
        }
    };
    let nodes = reports.map(|report| &report.node);
    add(Topic::Runtime, None, nodes.map(|node| Vec::from_iter(node.runtime.clone())));
    add(Topic::Platform, None, nodes.map(|node| vec![node.platform.clone()]));
    add(Topic::Snapshotter, None, nodes.map(|node| Vec::from_iter(node.snapshotter.clone())));
    if let [Some(one), Some(other)] = reports.map(|report| report.facts.as_deref()) {
        let facts = [one, other];
        add(Topic::Puller, None, facts.map(|it| vec![it.puller.clone()]));
        add(Topic::SandboxImage, None, facts.map(|it| vec![it.sandbox_image.clone()]));
        for registry in facts.iter().flat_map(|it| it.hosts.keys()).collect::<BTreeSet<_>>() {
            let hosts = facts.map(|it| it.hosts.get(registry).cloned().unwrap_or_default());
            // A registry that is its own only host has no mirror, with or without an entry.
            let own = [format!("https://{registry}")];
            let is_plain = |hosts: &Vec<String>| hosts.is_empty() || *hosts == own;
            if !hosts.iter().all(is_plain) {
                add(Topic::Mirrors, Some(registry), hosts);
            }
            let cas = facts.map(|it| it.host_cas.get(registry).cloned().unwrap_or_default());
            add(Topic::RegistryCa, Some(registry), only(cas.each_ref()));
        }
        add(Topic::Proxy, None, only(facts.map(|it| &it.proxy)));
        add(Topic::Rules, None, only(facts.map(|it| &it.rules)));
        add(Topic::TrustedRoots, None, only(facts.map(|it| &it.roots)));
        add(Topic::NameServers, None, only(facts.map(|it| &it.name_servers)));
        add(Topic::Logins, None, only(facts.map(|it| &it.logins)));
        if let [Some(one), Some(other)] = facts.map(|it| it.clock_ahead_seconds)
            && one.abs_diff(other) >= CLOCK_SECONDS
        {
            add(
                Topic::Clock,
                None,
                [one, other].map(|it| vec![format!("{it:+} s from this machine's")]),
            );
        }
        if let [Some(one), Some(other)] = facts.map(|it| it.free_bytes)
            && one.min(other) < one.max(other) / 2
        {
            add(Topic::FreeDisk, None, [one, other].map(|bytes| vec![text::bytes(bytes)]));
        }
    }
    let [one, other] = [0, 1].map(|side| {
        let steps = pairs.iter().flat_map(|pair| &pair[side].trail);
        let lookups = steps.filter(|step| step.stage == Stage::Dns);
        // Reversed, so that the first look-up of each host is the one that stays.
        lookups.rev().map(|step| (&step.host, step)).collect::<BTreeMap<_, _>>()
    });
    for (host, step) in one {
        if let Some(values) = other.get(host).and_then(|theirs| dns::difference([step, theirs])) {
            add(Topic::DnsAnswers, host.as_ref().map(ToString::to_string).as_deref(), values);
        }
    }
    all
}

fn only(lists: [&Vec<String>; 2]) -> [Vec<String>; 2] {
    let sets = lists.map(BTreeSet::from_iter);
    [0, 1].map(|at| lists[at].iter().filter(|item| !sets[1 - at].contains(item)).cloned().collect())
}

/// The index of the difference that would most likely cause the worse result's fault.
fn explanation(pair: [&ImageResult; 2], differences: &[Difference]) -> Option<usize> {
    let reached = |it: &ImageResult| (it.verdict, Reverse(it.reason().map(|it| it.stage)));
    let [worse, better] =
        if reached(pair[0]) >= reached(pair[1]) { pair } else { [pair[1], pair[0]] };
    let reason = worse.reason()?;
    let went_there = |host| better.trail.iter().any(|step| step.host.as_ref() == Some(host));
    let other_way = reason.host.as_ref().is_some_and(|host| !went_there(host));
    let ways = [Topic::Mirrors, Topic::Proxy].into_iter().filter(|_| other_way);
    let registry = worse.reference.as_ref().map(|it: &Reference| it.registry.to_string());
    let bears_on_it = |difference: &Difference| match (difference.topic, &difference.subject) {
        (Topic::DnsAnswers, host) => *host == reason.host.as_ref().map(ToString::to_string),
        (_, Some(subject)) => {
            Some(subject) == registry.as_ref() || subject == NodeFacts::ANY_REGISTRY
        }
        (_, None) => true,
    };
    let find = |topic| differences.iter().position(|it| it.topic == topic && bears_on_it(it));
    ways.chain(suspects(reason.cause).iter().copied()).find_map(find)
}

fn suspects(cause: Cause) -> &'static [Topic] {
    use Topic::{
        Clock, DnsAnswers, FreeDisk, Logins, Mirrors, NameServers, Platform, Proxy, Puller,
        RegistryCa, Rules, Runtime, Snapshotter, TrustedRoots,
    };
    match (cause, cause.stage()) {
        (Cause::Expired | Cause::NotYetValid, _) => &[Clock, DnsAnswers, Proxy, TrustedRoots],
        (Cause::UnknownAuthority | Cause::TrustStale, _) => {
            &[RegistryCa, TrustedRoots, Mirrors, Proxy, DnsAnswers]
        }
        (Cause::NoPlatform, _) => &[Platform, Puller, Mirrors],
        (
            Cause::LayerNoSpace
            | Cause::UnpackNoSpace
            | Cause::LayerDiskPressure
            | Cause::UnpackDiskPressure,
            _,
        ) => &[FreeDisk],
        (Cause::ShortName | Cause::RefusedByPolicy | Cause::PolicyInvalid, _) => &[Rules, Runtime],
        (_, Stage::Runtime) => &[Runtime, Snapshotter],
        (_, Stage::Config) => &[Mirrors, RegistryCa, Logins],
        (_, Stage::Dns) => &[NameServers, DnsAnswers, Proxy],
        (_, Stage::Connect) => &[Proxy, DnsAnswers],
        (_, Stage::Tls) => &[Mirrors, Proxy, DnsAnswers, Rules, Runtime],
        (_, Stage::Auth) => &[Logins, Mirrors],
        (_, Stage::Manifest | Stage::Layers) => {
            &[Mirrors, Proxy, DnsAnswers, Logins, Rules, Runtime]
        }
        (_, Stage::Unpack | Stage::Unmount) => &[Snapshotter, Runtime],
        (_, Stage::Reference | Stage::File | Stage::Unknown(_)) => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Host, samples};

    const REGISTRY: &str = "registry.example.test";

    fn report(fault: Option<(Cause, &str)>, facts: NodeFacts) -> Report {
        let finding = |(cause, host)| Finding {
            host: Some(Host::new(host, None)),
            ..samples::finding(cause)
        };
        let mut result = samples::result(fault.map(finding));
        result.trail.iter_mut().for_each(|step| step.host = Some(Host::new(REGISTRY, None)));
        Report { results: vec![result], facts: Some(Box::new(facts)), ..samples::report() }
    }

    #[test]
    fn of_many_differences_the_one_behind_the_fault_comes_first() {
        let odd = NodeFacts {
            hosts: [REGISTRY, "other.test"].map(|it| (it.into(), vec!["m.test".into()])).into(),
            proxy: vec!["HTTPS_PROXY=http://proxy.test".into()],
            roots: vec!["Public".into()],
            logins: vec!["credential provider ecr".into()],
            clock_ahead_seconds: Some(-9000),
            free_bytes: Some(1),
            ..NodeFacts::default()
        };
        let usual = NodeFacts {
            roots: vec!["Corp".into(), "Public".into()],
            clock_ahead_seconds: Some(0),
            free_bytes: Some(100),
            ..NodeFacts::default()
        };
        for (cause, host, expected) in [
            (Cause::UnknownAuthority, REGISTRY, Some(Topic::TrustedRoots)),
            (Cause::UnknownAuthority, "m.test", Some(Topic::Mirrors)),
            (Cause::NotYetValid, REGISTRY, Some(Topic::Clock)),
            (Cause::ProxyDenied, REGISTRY, Some(Topic::Proxy)),
            (Cause::BadCredentials, REGISTRY, Some(Topic::Logins)),
            (Cause::UnpackNoSpace, REGISTRY, Some(Topic::FreeDisk)),
            (Cause::Busy, REGISTRY, None),
        ] {
            let reports = [report(None, usual.clone()), report(Some((cause, host)), odd.clone())];
            let compared = Comparison::new(Default::default(), reports.each_ref(), &[]);
            let first = Some(&compared.differences[0]).filter(|it| !it.explains.is_empty());
            assert_eq!(first.map(|it| it.topic), expected, "{cause}");
            assert!(first.is_none_or(|it| it.subject.as_deref() != Some("other.test")));
            let roots = compared.differences.iter().find(|it| it.topic == Topic::TrustedRoots);
            assert_eq!(roots.unwrap().values, [vec!["Corp".to_owned()], Vec::new()]);
        }
    }

    #[test]
    fn nodes_that_are_alike_have_no_difference() {
        let facts = |seconds, bytes| NodeFacts {
            clock_ahead_seconds: Some(seconds),
            free_bytes: Some(bytes),
            ..NodeFacts::default()
        };
        let reports = [report(None, facts(0, 90)), report(None, facts(-2, 70))];
        assert!(
            Comparison::new(Default::default(), reports.each_ref(), &[]).differences.is_empty()
        );
    }

    #[test]
    fn no_image_is_dropped() {
        use Verdict::{Fail, Incomplete, Pass};
        // A name that ends with a `!` fails.
        let result = |word: &str| {
            let failure = word.ends_with('!').then(|| samples::finding(Cause::Refused));
            ImageResult { image: word.replace('!', ""), ..samples::result(failure) }
        };
        for (one, other, asked, matched, unmatched, verdict) in [
            ("a b", "b docker.io/library/a:latest", "", 2, "", Pass),
            ("a", "a b!", "", 1, "b", Fail),
            ("a b!", "a c", "", 1, "b c", Fail),
            ("a", "b", "", 0, "a b", Incomplete),
            ("a", "a a!", "", 2, "", Fail),
            ("a b!", "a", "a", 1, "", Pass),
            ("a", "a", "a c", 1, "c", Incomplete),
        ] {
            let reports = [one, other].map(|words| Report {
                results: words.split(' ').map(result).collect(),
                ..samples::report()
            });
            let asked: Vec<_> = asked.split_whitespace().map(String::from).collect();
            let compared = Comparison::new(Default::default(), reports.each_ref(), &asked);
            let names: Vec<_> = compared.unmatched.iter().map(|image| &*image.image).collect();
            assert_eq!(
                (compared.images.len(), &*names.join(" "), compared.verdict()),
                (matched, unmatched, verdict)
            );
        }
    }
}
