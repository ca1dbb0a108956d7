//! All that was seen of one image's pull.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use super::{
    ConnectionLog, CrossCheck, DaemonLost, Edit, Fault, HostFailures, LoadSigns, Objection,
    Program, Proposal, PullError, RegistryFault, RuntimeCheck, Span, StartCheck, TrailEntry,
};
use crate::model::{
    Cause, Depth, Digest, Host, InvalidReference, KubeletError, LoginList, LoginName, LoginProblem,
    PullPolicy, Quoted, Reference,
    profile::{Endpoint, Route},
};

/// The walk fills this in from the top, and stops where the rest could not change the verdict.
#[derive(Clone, Debug)]
#[expect(clippy::struct_field_names, reason = "they are named after the flags")]
pub struct Pull {
    pub depth: Depth,
    pub pull_policy: PullPolicy,
    pub malformed_secret: Option<LoginProblem>,
    pub kubelet_error: Option<KubeletError>,
    pub reference: Result<Reference, InvalidReference>,
    pub runtime: Arc<RuntimeCheck>,
    pub presence: Presence,
    /// To the image that the node has, if the pull would pass only because the node has it.
    pub damage: Option<Fault>,
    /// Only where a container of the image did not start.
    pub start: Option<StartCheck>,
    pub registry: Option<RegistryWalk>,
    /// Only where the image was found nowhere.
    pub load_signs: Option<LoadSigns>,
    /// Only with an error of kubelet's.
    pub edits: Vec<Edit>,
    /// Only with `--runtime-pull`.
    pub runtime_pull: Option<RuntimePull>,
    /// They have no say in the verdict.
    pub rehearsals: Vec<Rehearsal>,
}

/// Whether the node already has an image of this name.
#[derive(Clone, Debug)]
pub enum Presence {
    Present,
    /// The node has it, and kubelet makes this pod prove with a pull that it may use it.
    Withheld,
    Absent,
    /// No CRI serves, or it refuses to say.
    Unknown,
    NoAnswer(DaemonLost),
    Interrupted,
}

/// Which of the node's images kubelet keeps from pods that have not pulled them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verification {
    Never,
    #[default]
    UnlessPreloaded,
    Always,
}

/// What kubelet has on record of who pulled an image, as it bears on one pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullRecord {
    /// Kubelet did not pull it.
    Preloaded,
    /// It was pulled with no login, with one of the node's, or with one of this pod's.
    Admits,
    OthersOnly,
    /// The record, or a login of the pod's, is out of the probe's sight.
    Unknown,
}

/// The way to the image through its registry's hosts.
#[derive(Clone, Debug)]
pub struct RegistryWalk {
    pub route: Arc<Route>,
    pub logins: LoginSearch,
    /// The time to read the route and to get the logins.
    pub took: Duration,
    /// One for each identity that was tried, in kubelet's order.
    pub attempts: Vec<PullAttempt>,
    /// What a look around the node found after the leading attempt.
    pub hints: Vec<Fault>,
    /// Whether the name resolves with no login at all, where a login was refused.
    pub anonymous_retry: Option<Result<(), Cause>>,
    /// A name that resolves, where the image's own does not.
    pub other_name: Option<OtherName>,
}

/// Another name for the same release of an image.
#[derive(Clone, Debug)]
pub enum OtherName {
    /// `tag` is the one that was asked for.
    Respelled {
        tag: Quoted,
        image: Reference,
    },
    Moved(Reference),
}

impl OtherName {
    pub fn image(&self) -> &Reference {
        let (Self::Respelled { image, .. } | Self::Moved(image)) = self;
        image
    }
}

/// Where logins for the image were looked for.
#[derive(Clone, Debug, Default)]
pub struct LoginSearch {
    pub searched: Vec<LoginList>,
    /// Sources that may give kubelet a login, and gave the probe none.
    pub unread: Vec<LoginProblem>,
    /// One of those is a credential provider, which the probe is set not to run.
    pub providers_are_off: bool,
    /// Where the providers' programs are.
    pub provider_dir: Option<PathBuf>,
    /// Sources that give kubelet no login either.
    pub unusable: Vec<LoginProblem>,
    /// The runtime's own logins, by host. It uses them only when kubelet gives it none.
    pub of_runtime: Option<LoginList>,
    /// Docker configs with a login for the image, which kubelet does not read.
    pub passed_over: Vec<PathBuf>,
    /// It is the sandbox image, which the runtime pulls by itself.
    pub is_sandbox: bool,
}

/// One whole try at the pull, under one identity.
#[derive(Clone, Debug, Default)]
pub struct PullAttempt {
    /// Kubelet's login, or else the runtime's own if a host was given it.
    pub login: Option<LoginName>,
    /// A host asked for a login, and there was one to give.
    pub gave_login: bool,
    /// Each host that asked for a login, and whether its token is known to allow the pull.
    pub challenged: BTreeMap<Host, bool>,
    /// What the name resolved to.
    pub digest: Option<Digest>,
    /// None if it got as far as it was asked to go.
    pub failure: Option<AttemptFailure>,
    /// Faults that the pull got past, one for each cause and host.
    pub survived: Vec<RegistryFault>,
    /// What else was noticed on the way.
    pub remarks: Vec<Fault>,
    /// What the image starts, if all of it was unpacked.
    pub programs: Vec<Program>,
    pub cross_check: CrossCheck,
    pub holdings: HeldParts,
    pub trail: Vec<TrailEntry>,
    pub spans: Vec<Span>,
    /// One for each host that it tried to reach.
    pub connections: Vec<Arc<ConnectionLog>>,
    /// Each host that was asked to resolve the name.
    pub hosts: Vec<HostOutcome>,
    /// What the registry says is left of its pull quota.
    pub quota: Option<u64>,
    pub downloaded_bytes: u64,
}

#[derive(Clone, Debug)]
pub enum AttemptFailure {
    Hosts(HostFailures),
    Other(Box<Fault>),
}

impl From<HostFailures> for AttemptFailure {
    fn from(failures: HostFailures) -> Self {
        Self::Hosts(failures)
    }
}

impl From<Box<RegistryFault>> for AttemptFailure {
    fn from(fault: Box<RegistryFault>) -> Self {
        Self::Hosts(fault.into())
    }
}

impl From<Fault> for AttemptFailure {
    fn from(fault: Fault) -> Self {
        Self::Other(Box::new(fault))
    }
}

#[derive(Clone, Debug)]
pub struct HostOutcome {
    pub endpoint: Arc<Endpoint>,
    /// None if it resolved the name.
    pub cause: Option<Cause>,
}

/// What the node already has of the part that an attempt failed at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a question of its own")]
pub struct HeldParts {
    /// The whole image, at the digest that the name resolved to.
    pub image: bool,
    /// That part's blob.
    pub blob: bool,
    /// That layer unpacked, with all those below it.
    pub unpacked: bool,
    /// The image's first layer unpacked.
    pub base_layer: bool,
}

/// Kubelet's real pull, made after the walk.
#[derive(Clone, Debug)]
pub enum RuntimePull {
    NoCri,
    Interrupted,
    Ended { outcome: Result<(), PullError>, took: Duration },
}

/// The pull once more, with one change to the probe's own copy of the settings.
#[derive(Clone, Debug)]
pub struct Rehearsal {
    pub proposal: Proposal,
    /// Images that fail the same way share one.
    pub walk: Result<Arc<RehearsalWalk>, Objection>,
}

#[derive(Clone, Debug)]
pub struct RehearsalWalk {
    pub reference: Reference,
    pub depth: Depth,
    /// That of the login which got furthest.
    pub attempt: PullAttempt,
    /// containerd would have sent a login that the rehearsal kept back.
    pub withheld_login: bool,
    pub withheld_proxy_login: bool,
    /// The longest wait in any step, where the real pull's is longer.
    pub shortened_wait: Option<Duration>,
}
