//! Small observations for the table tests, and for the scenes of the snapshots.

use std::{io::ErrorKind, sync::Arc, time::Duration};

use crate::model::{
    Cause, Classified, Depth, Digest, Host, KubeletError, LoginName, LoginSource, Platform,
    PullPolicy, Quoted, Stage,
    containerd::{ConfigFiles, ContainerdProfile, HostsFiles, Rules, Setup},
    observation::{
        Activity, AttemptFailure, BadChain, Blob, ChainProblem, ClientCertificate, Concurrency,
        ConnectionLog, Detail, DiskThreshold, DnsAnswer, DnsFailure, Fault, Format, HostFailures,
        ImageLayer, Ingest, IngestState, LeasedPull, Link, LoginSearch, NetError, NetFault, Path,
        Place, Presence, Processor, Program, Pull, PullAttempt, Refusal, RegistryFault,
        RegistryWalk, RuntimeCheck, Shortage, Silence, StoreFault, Timeout, Traffic, Usage, Want,
    },
    profile::{
        Anchor, DaemonProfile, Distribution, Endpoint, EnvSource, FileState, Key, NodeProfile,
        Outline, ProxySettings, Puller, ROOT_BUNDLES, ROOT_DIRECTORIES, ResolverSettings, Route,
        SystemRoots, TrustStore, TrustTool,
    },
    runtime::{RouteFiles, RuntimeProfile},
};

pub const UPSTREAM: &str = "registry.example.test";
pub const MIRROR: &str = "mirror.example.test";

pub fn said() -> Quoted {
    Quoted::of("words")
}

pub fn login() -> LoginName {
    LoginName::token_in(LoginSource::File("/var/lib/kubelet/config.json".into()))
}

pub fn node() -> NodeProfile {
    NodeProfile {
        name: Quoted::of("node1"),
        puller: Puller::Runtime,
        distribution: Distribution::Stock,
        platform: Platform::native(),
        runtime: RuntimeProfile::Containerd(Box::default()),
        trust_store: TrustStore::default(),
        env_source: EnvSource::Daemon("/proc/1/environ".into()),
        proxy: ProxySettings::default(),
        roots: Arc::default(),
        new_root_files: Vec::new(),
        resolver: ResolverSettings::parse("", "", "", ""),
        login_file: Some("/var/lib/kubelet/config.json".into()),
        has_host_root: false,
        notices: Vec::new(),
        what_if: Arc::default(),
    }
}

/// [`node`] with all that wording reads: containerd 2 under systemd, on Debian.
pub fn stock_node() -> NodeProfile {
    let layout = Distribution::Stock.layout();
    let plugin = "io.containerd.cri.v1.images";
    let file = FileState { path: layout.config.into(), size: 12, lines: 1, ..FileState::default() };
    let version =
        Key { table: Vec::new(), name: vec!["version".into()], first_line: 1, last_line: 1 };
    let config = ConfigFiles {
        outlines: vec![Outline { file, headers: Vec::new(), keys: vec![version] }],
        registry_place: Some((layout.config.into(), plugin)),
        ..ConfigFiles::default()
    };
    let trust_store = TrustStore::new(Some(TrustTool::Debian), false);
    let containerd = ContainerdProfile {
        daemon: DaemonProfile {
            socket: layout.socket.into(),
            pid: Some(700),
            unit: Some(Quoted::of("containerd")),
            reported_version: Some(Quoted::of("2.1.4")),
            config_files: vec![layout.config.into()],
            data_dir: layout.root.into(),
            ..DaemonProfile::default()
        },
        rules: Rules::of("2.1.4"),
        config_file: layout.config.into(),
        config_version: 3,
        registry_table: format!("[plugins.\"{plugin}\".registry]"),
        config_path: layout.hosts_dir.into(),
        uses_transfer: true,
        progress_timeout: Some(Duration::from_mins(5)),
        snapshotter: Quoted::of("overlayfs"),
        setup: Setup { config, ..Setup::default() },
        ..ContainerdProfile::default()
    };
    let root = Anchor {
        der: Vec::new().into(),
        subject: Vec::new(),
        file: ROOT_BUNDLES[0].into(),
        has_negative_serial: false,
    };
    let sources = vec![(ROOT_BUNDLES[0].into(), 140), (ROOT_DIRECTORIES[0].into(), 0)];
    NodeProfile {
        platform: "linux/amd64".parse().unwrap(),
        runtime: RuntimeProfile::Containerd(Box::new(containerd)),
        trust_store,
        env_source: EnvSource::Daemon("/proc/700/environ".into()),
        roots: Arc::new(SystemRoots { anchors: vec![root; 140], sources }),
        resolver: ResolverSettings::parse("nameserver 10.0.0.53", "", "", "node1"),
        ..node()
    }
}

/// The containerd of a node from [`node`].
pub fn containerd(node: &mut NodeProfile) -> &mut ContainerdProfile {
    let RuntimeProfile::Containerd(containerd) = &mut node.runtime else { panic!("it has none") };
    containerd
}

/// Any host but [`UPSTREAM`] is a mirror.
pub fn endpoint(host: &str) -> Arc<Endpoint> {
    let foreign = Endpoint::foreign(&format!("https://{host}").parse().unwrap());
    let mut endpoint = Endpoint::at(foreign.address);
    (endpoint.is_mirror, endpoint.address.path) = (host != UPSTREAM, "/v2".into());
    Arc::new(endpoint)
}

pub fn route() -> Route {
    Route {
        registry: Host::new(UPSTREAM, None),
        endpoints: Ok(vec![endpoint(UPSTREAM)]),
        source: None,
        after_reload: None,
        files: RouteFiles::Containerd(HostsFiles {
            hosts_file: format!("/etc/containerd/certs.d/{UPSTREAM}/hosts.toml").into(),
            ..HostsFiles::default()
        }),
        notices: Vec::new(),
    }
}

pub fn path(host: &str) -> Path {
    Path {
        target: Host::new(host, None),
        port: 443,
        is_tls: true,
        tls: Arc::default(),
        proxy: None,
        resolution: None,
        peer: None,
        source: Some([10, 0, 1, 7].into()),
        works_at: Vec::new(),
    }
}

pub fn connection(host: &str) -> Arc<ConnectionLog> {
    Arc::new(ConnectionLog {
        path: path(host),
        detours: Vec::new(),
        anchor: None,
        client_certificate: ClientCertificate::NotAskedFor,
    })
}

/// An HTTP error for the image's name.
pub fn refused(host: &str, cause: Cause, status: u16) -> RegistryFault {
    let refusal = Refusal {
        status: status.try_into().unwrap(),
        method: http::Method::HEAD,
        url: Quoted::default(),
        path: path(host),
        said: Quoted::default(),
        reason: None,
        at: jiff::Timestamp::UNIX_EPOCH,
        wants_tls: false,
        headers: Vec::new(),
        nearest_tags: Vec::new(),
        authorizations: 0,
        has_range: false,
        get_works: false,
    };
    let place = Place::new(&endpoint(host), Want::Resolve);
    *place.fault(cause, Detail::Refused(refusal), Duration::ZERO)
}

pub fn not_found(host: &str) -> RegistryFault {
    refused(host, Cause::ManifestNotFound, 404)
}

pub fn bad_login(host: &str) -> RegistryFault {
    with_login(refused(host, Cause::BadCredentials, 401))
}

pub fn with_login(mut fault: RegistryFault) -> RegistryFault {
    fault.place.login = Some(login());
    fault
}

pub fn net(host: &str, error: NetError) -> RegistryFault {
    let (path, took) = (Arc::new(path(host)), Duration::ZERO);
    let fault = NetFault { host: Host::new(host, None), path, took, error };
    *Place::new(&endpoint(host), Want::Resolve).net_fault(fault)
}

pub fn dns(host: &str, answer: DnsAnswer) -> RegistryFault {
    let failure = DnsFailure::new(Some([10, 0, 0, 53].into()), answer, Duration::ZERO);
    net(host, NetError::Dns(Arc::new(failure)))
}

pub fn down(host: &str) -> RegistryFault {
    net(host, NetError::Tcp(vec![(([10, 0, 0, 1], 443).into(), ErrorKind::ConnectionRefused)]))
}

pub fn untrusted(host: &str) -> RegistryFault {
    let chain = BadChain {
        problem: ChainProblem::UnknownAuthority,
        chain: Vec::new(),
        presented: Vec::new(),
        checked_at: jiff::Timestamp::UNIX_EPOCH,
        clock_ahead: None,
    };
    net(host, NetError::Certificate(Arc::new(chain)))
}

/// The same fault at the address that ends in `last`, where another address works.
pub fn at_one_address(mut fault: RegistryFault, last: u8) -> RegistryFault {
    if let Detail::Net(net) = &mut fault.detail {
        let path = Arc::make_mut(&mut net.path);
        path.peer = Some(([10, 0, 0, last], 443).into());
        path.works_at = vec![[10, 0, 0, 200].into()];
    }
    fault
}

/// `is_failure`: containerd would have given up by then.
pub fn silent(host: &str, is_failure: bool) -> RegistryFault {
    let timeout = Timeout { limit: Duration::from_mins(1), is_failure, runtime_waits: None };
    net(host, NetError::Silent(Silence { timeout, trickles: false }))
}

pub fn layer() -> Want {
    Want::Layer {
        blob: Blob { digest: Digest::zero(), size: Some(1), platform: None },
        number: 2,
        of: 3,
    }
}

pub fn in_layer(mut fault: RegistryFault) -> RegistryFault {
    fault.place.want = layer();
    fault
}

pub fn registry(fault: RegistryFault) -> Fault {
    Fault::Registry(Box::new(fault))
}

/// In one of the image's own layers.
pub fn store(fault: StoreFault) -> Fault {
    Fault::Store(Box::new(fault), Some(ImageLayer { want: layer(), media_type: said() }))
}

pub fn pressure() -> StoreFault {
    let threshold = DiskThreshold::EvictsForBytes(1);
    StoreFault::Pressure(Stage::Layers, Shortage { usage: Usage::default(), threshold, needed: 0 })
}

pub fn failures(faults: impl Into<Vec<RegistryFault>>) -> HostFailures {
    HostFailures { faults: faults.into(), stops_fallback: false }
}

pub fn program(format: Format) -> Program {
    let path = Quoted::of("/app");
    Program { path, started_as: None, format, is_wrapped: false, is_emulated: false }
}

/// `machine` is the number in its ELF header.
pub fn elf(machine: u16) -> Program {
    program(Format::Elf(Processor { machine, is_64_bit: true, is_big_endian: false }))
}

pub fn passed() -> PullAttempt {
    PullAttempt { digest: Some(Digest::zero()), ..PullAttempt::default() }
}

/// No host resolved the name.
pub fn unresolved(faults: impl Into<Vec<RegistryFault>>) -> PullAttempt {
    PullAttempt { failure: Some(failures(faults).into()), ..PullAttempt::default() }
}

pub fn failed_later(failure: impl Into<AttemptFailure>) -> PullAttempt {
    PullAttempt { failure: Some(failure.into()), ..passed() }
}

pub fn walk(attempts: impl Into<Vec<PullAttempt>>) -> RegistryWalk {
    RegistryWalk {
        route: Arc::new(route()),
        logins: LoginSearch::default(),
        took: Duration::ZERO,
        attempts: attempts.into(),
        hints: Vec::new(),
        anonymous_retry: None,
        other_name: None,
    }
}

/// At full depth, on a sound node that lacks the image.
pub fn pull(attempts: impl Into<Vec<PullAttempt>>) -> Pull {
    Pull {
        depth: Depth::Full,
        pull_policy: PullPolicy::Always,
        malformed_secret: None,
        kubelet_error: None,
        reference: format!("{UPSTREAM}/team/app:1").parse(),
        runtime: Arc::new(RuntimeCheck { has_store: true, ..RuntimeCheck::default() }),
        presence: Presence::Absent,
        damage: None,
        start: None,
        registry: Some(walk(attempts)),
        load_signs: None,
        edits: Vec::new(),
        runtime_pull: None,
        rehearsals: Vec::new(),
    }
}

pub const SILENT: Link = Link { received: 0, silent_for: Duration::from_secs(40) };

/// A download for this repository, whose offset has stood for a minute.
pub fn ingest(repository: &str) -> Ingest {
    let (digest, idle) = (Some(Digest::sha256(repository.as_bytes())), Duration::from_mins(1));
    Ingest { digest, offset: 1 << 20, total: None, age: idle, idle, state: IngestState::Open }
}

/// One stalled pull for each repository, under a kubelet that pulls one image at a time.
pub fn traffic(repositories: &[&str]) -> Traffic {
    let pull = |name: &&str| LeasedPull {
        repositories: vec![Quoted::of(name)],
        parts: ingest(name).digest.into_iter().collect(),
    };
    let activity = Activity {
        ingests: repositories.iter().copied().map(ingest).collect(),
        links: Some(vec![SILENT; repositories.len()]),
        watched: Duration::from_secs(2),
        ..Activity::default()
    };
    let concurrency = Concurrency { pulls: Some(1), downloads: None };
    Traffic { activity, pulls: repositories.iter().map(pull).collect(), concurrency }
}

pub fn kubelet_error(cause: Cause) -> KubeletError {
    let classified = Classified { stage: cause.stage(), cause: Some(cause), host: None };
    KubeletError { classified: Some(classified), ..KubeletError::default() }
}
