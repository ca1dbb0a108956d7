//! Building a scene: a sound pull on an ordinary node, and the few things that differ from it.

use jiff::Timestamp;

use super::*;
use crate::{classify, diagnose, verdict};

pub const IMAGE: &str = "registry.example.test/team/app:1";
pub const HOSTS_FILE: &str = "/etc/containerd/certs.d/registry.example.test/hosts.toml";
pub const CONFIG_FILE: &str = "/etc/containerd/config.toml";
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// A report, after a title that says what happened.
pub type Titled = (&'static str, Report);

/// What a walk saw of one image.
pub struct Scene {
    title: &'static str,
    image: &'static str,
    node: NodeProfile,
    pull: Pull,
    /// The walk with a proposed fix, where the scene has rehearsals.
    rehearsed: Option<PullAttempt>,
    pub is_for_container: bool,
}

/// A pull that works, until the methods of [`Scene`] change it.
pub fn scene(title: &'static str) -> Scene {
    let pull = fixtures::pull([fixtures::passed()]);
    Scene {
        title,
        image: IMAGE,
        node: fixtures::stock_node(),
        pull,
        rehearsed: None,
        is_for_container: false,
    }
}

impl Scene {
    pub fn node(mut self, change: impl FnOnce(&mut NodeProfile)) -> Self {
        change(&mut self.node);
        self
    }

    pub fn pull(mut self, change: impl FnOnce(&mut Pull)) -> Self {
        change(&mut self.pull);
        self
    }

    pub fn walk(self, change: impl FnOnce(&mut RegistryWalk)) -> Self {
        self.pull(|pull| change(pull.registry.as_mut().unwrap()))
    }

    pub fn route(self, change: impl FnOnce(&mut Route)) -> Self {
        self.walk(|walk| change(Arc::get_mut(&mut walk.route).unwrap()))
    }

    pub fn attempt(self, change: impl FnOnce(&mut PullAttempt)) -> Self {
        self.walk(|walk| change(&mut walk.attempts[0]))
    }

    pub fn runtime(self, change: impl FnOnce(&mut RuntimeCheck)) -> Self {
        self.pull(|pull| change(Arc::get_mut(&mut pull.runtime).unwrap()))
    }

    pub fn named(self, image: &'static str) -> Self {
        Self { image, ..self }.pull(|pull| pull.reference = image.parse())
    }

    /// The registry's `hosts.toml` puts [`MIRROR`] before it.
    pub fn mirrored(self) -> Self {
        self.route(|route| {
            route.endpoints = Ok([MIRROR, UPSTREAM].map(fixtures::endpoint).into());
            route.source = Some(HOSTS_FILE.into());
            let RouteFiles::Containerd(files) = &mut route.files else { return };
            files.hosts_toml = HostsToml::Other;
        })
    }

    pub fn env(self, variables: &str) -> Self {
        self.node(|node| node.proxy = ProxySettings::from_env(&Env::parse_file(variables)))
    }

    pub fn notice(self, notice: Notice) -> Self {
        self.node(|node| node.notices.push(notice))
    }

    pub fn hint(self, hint: Hint) -> Self {
        self.walk(|walk| walk.hints.push(Fault::Hint(hint)))
    }

    /// Something that is noticed on the way, and does not stop the walk.
    pub fn remark(self, fault: Fault) -> Self {
        self.attempt(|attempt| attempt.remarks.push(fault))
    }

    /// A request that its one host does not serve.
    pub fn meets(self, fault: RegistryFault) -> Self {
        self.meets_each([fault])
    }

    /// A request that no host serves.
    pub fn meets_each(self, faults: impl Into<Vec<RegistryFault>>) -> Self {
        let failures = fixtures::failures(faults);
        self.attempt(|attempt| {
            let place = &failures.faults[0].place;
            attempt.login.clone_from(&place.login);
            attempt.gave_login = place.login.is_some();
            attempt.digest.take_if(|_| place.want == Want::Resolve);
            attempt.failure = Some(failures.into());
        })
    }

    /// A fault that is no host's, after the name has resolved.
    pub fn stops(self, fault: Fault) -> Self {
        self.attempt(|attempt| attempt.failure = Some(fault.into()))
    }

    /// Each change that `verdict` proposes is rehearsed, and ends as `attempt` does.
    pub fn rehearsed(self, attempt: PullAttempt) -> Self {
        Self { rehearsed: Some(attempt), ..self }
    }

    /// Judges and words it, as the probe does.
    pub fn report(self) -> Titled {
        let Self { title, image, node, mut pull, rehearsed, is_for_container } = self;
        if verdict::start::before_registry(&pull, &node).is_some() {
            pull.registry = None;
        }
        for attempt in pull.registry.iter_mut().flat_map(|walk| &mut walk.attempts) {
            if attempt.trail.is_empty() {
                retrace(attempt, pull.runtime.has_store);
            }
        }
        if let Some(mut attempt) = rehearsed {
            retrace(&mut attempt, false);
            pull.rehearsals = rehearsals(&pull, &node, attempt);
        }
        let judgement = verdict::judge(&pull, &node);
        let job = Job { is_for_container, ..Job::new(image, pull.depth) };
        let result = diagnose::result(image.into(), &job, &pull, &judgement, &node);
        (title, Report::new(diagnose::node(&node, &pull.runtime), vec![result]))
    }
}

fn rehearsals(pull: &Pull, node: &NodeProfile, attempt: PullAttempt) -> Vec<Rehearsal> {
    let walk = Arc::new(RehearsalWalk {
        reference: pull.reference.clone().unwrap(),
        depth: Depth::Sample,
        attempt,
        withheld_login: false,
        withheld_proxy_login: false,
        shortened_wait: None,
    });
    let judgement = verdict::judge(pull, node);
    let proposals =
        verdict::rehearsal::proposals(pull.registry.as_ref().unwrap(), &judgement, node);
    assert!(!proposals.is_empty(), "there is nothing to rehearse");
    proposals.into_iter().map(|proposal| Rehearsal { proposal, walk: Ok(walk.clone()) }).collect()
}

/// Fills in the hops, hosts and connections by which a walk comes to this attempt's end.
fn retrace(attempt: &mut PullAttempt, has_store: bool) {
    let mut faults = attempt.survived.clone();
    let mut last_hop = None;
    let stops_at = match &attempt.failure {
        None => (!has_store).then_some(Stage::Unpack),
        Some(AttemptFailure::Hosts(failures)) => {
            faults.extend(failures.faults.iter().cloned());
            let last = faults.last().unwrap();
            Some(if last.place.want.is_layer_stage() { Stage::Layers } else { last.stage() })
        }
        Some(AttemptFailure::Other(fault)) => {
            if let Fault::Store(fault, layer) = &**fault {
                last_hop = Some(Event::StoreFailed(fault.clone(), layer.clone()));
            }
            Some(if fault.stage() < Stage::Manifest { Stage::Layers } else { fault.stage() })
        }
    };
    let (at_mirror, at_upstream): (Vec<_>, Vec<_>) =
        faults.iter().partition(|fault| fault.place.endpoint.is_mirror);
    let failed = |fault: &RegistryFault| {
        let event = Event::RegistryFailed(Box::new(fault.clone()));
        TrailEntry::at(&fault.place.host, event, fault.took)
    };
    let passed = sound_hops(UPSTREAM, attempt.login.clone()).into_iter();
    let passed = passed.filter(|hop| stops_at.is_none_or(|stage| hop.stage() < stage));
    attempt.trail = (at_mirror.iter().copied().map(failed))
        .chain(passed.map(|hop| TrailEntry::at(&host(UPSTREAM), hop, Duration::ZERO)))
        .chain(at_upstream.iter().copied().map(failed))
        .chain(last_hop.map(|hop| TrailEntry::new(hop, Duration::ZERO)))
        .collect();

    let unresolved = faults.iter().filter(|fault| fault.place.want == Want::Resolve);
    let outcome = |fault: &RegistryFault| HostOutcome {
        endpoint: fault.place.endpoint.clone(),
        cause: Some(fault.cause),
    };
    let resolver = HostOutcome { endpoint: fixtures::endpoint(UPSTREAM), cause: None };
    attempt.hosts =
        unresolved.map(outcome).chain(attempt.digest.is_some().then_some(resolver)).collect();
    let targets =
        faults.iter().map(|fault| fault.net().map_or(&fault.place.host, |net| &net.path.target));
    let targets: BTreeSet<_> = targets.map(Host::name).chain([UPSTREAM]).collect();
    attempt.connections.extend(targets.into_iter().map(fixtures::connection));
}

/// The hops of a pull that works.
pub fn sound_hops(name: &str, login: Option<LoginName>) -> Vec<Event> {
    let resolution = Resolution {
        name: host(name),
        addresses: vec![[10, 0, 0, 1].into()],
        origin: DnsOrigin::Server([10, 0, 0, 53].into()),
        took: Duration::ZERO,
        skipped: Vec::new(),
    };
    let issuer = Some(Quoted::of("Public Root CA"));
    vec![
        Event::Resolved(Arc::new(resolution)),
        Event::Connected(([10, 0, 0, 1], 443).into()),
        Event::Handshake { issuer, expires: Some(day(300)), checked_at: day(0) },
        Event::Admitted(Access::Answered { login, token_service: Some(host(name)) }),
        Event::DigestFound { method: http::Method::HEAD, digest: digest("index") },
        Event::ManifestRead { platform: None, layers: 3, bytes: 90 * MIB },
        Event::LayersRead { check: LayerCheck::Verified, layers: 3, hosts: Vec::new() },
        Event::Unpacked(Some(3)),
        Event::Unmounted,
    ]
}

pub fn host(name: &str) -> Host {
    name.parse().unwrap()
}

pub fn digest(of: &str) -> Digest {
    Digest::sha256(of.as_bytes())
}

/// Counted from the day of the scenes, 1 June 2025.
pub fn day(number: i64) -> Timestamp {
    Timestamp::from_second(1_748_736_000 + number * 86_400).unwrap()
}

/// The second of the image's three layers.
pub fn layer() -> Want {
    let blob = Blob { digest: digest("layer"), size: Some(30 * MIB), platform: None };
    Want::Layer { blob, number: 2, of: 3 }
}

/// A fault of the registry itself.
pub fn fault(want: Want, cause: Cause, detail: Detail) -> RegistryFault {
    *Place::new(&fixtures::endpoint(UPSTREAM), want).fault(cause, detail, Duration::ZERO)
}

/// The same fault, met after so many seconds.
pub fn after(seconds: u64, mut fault: RegistryFault) -> RegistryFault {
    fault.took = Duration::from_secs(seconds);
    if let Detail::Net(net) = &mut fault.detail {
        net.took = fault.took;
    }
    fault
}

/// An HTTP error of the registry, with the first line of its body.
pub fn http_error(want: Want, cause: Cause, status: u16, body: &str) -> RegistryFault {
    let mut fault = refused(UPSTREAM, cause, status);
    let refusal = fault.refusal_mut().unwrap();
    let part = want.blob().map_or("manifests/1".into(), |blob| format!("blobs/{}", blob.digest));
    refusal.url = Quoted::of(format!("https://{UPSTREAM}/v2/team/app/{part}"));
    refusal.said = Quoted::of(body);
    refusal.reason = classify::refusal_reason(body);
    refusal.at = day(0);
    if want.blob().is_some() {
        refusal.method = http::Method::GET;
    }
    fault.place.want = want;
    fault
}
