//! What the container runtime showed of itself, and what it answered.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use super::{ConnectionLog, RegistryFault};
use crate::model::{
    Cause, Classified, Host, Quoted, Stage,
    runtime::{RuntimeFault, RuntimeKind},
};

/// What the `runtime` stage found, which is the same for every image.
#[derive(Clone, Debug, Default)]
pub struct RuntimeCheck {
    pub fault: Option<DaemonFault>,
    /// A daemon answered, so layers can be unpacked.
    pub has_store: bool,
    /// Mounts under `tmpmounts` that no running unpack explains.
    pub leaked_mounts: Vec<Quoted>,
    /// Kubelet's runtime, where `--socket` names another.
    pub passed_over: Option<OtherRuntime>,
    pub took: Duration,
}

/// A runtime whose settings the probe does not follow.
#[derive(Clone, Debug)]
pub struct OtherRuntime {
    pub kind: RuntimeKind,
    pub socket: PathBuf,
    pub state: RuntimeState,
    pub witness: SocketSource,
}

#[derive(Clone, Debug)]
pub enum RuntimeState {
    /// With its name and version, if it speaks a CRI that the probe does.
    Answers(Option<Quoted>),
    Down(CallFailure),
    Missing,
    Denied,
}

/// What points to a runtime's socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SocketSource {
    /// `--socket`.
    Flag,
    Kubelet,
    /// No kubelet is in sight, and this is what one would start with.
    KubeletFiles,
    /// Nothing names a runtime, and no containerd serves CRI.
    OnlySocket,
    /// Nothing names a runtime, and a containerd serves CRI too.
    OneOfTwo,
}

#[derive(Clone, Debug)]
pub enum DaemonFault {
    NotFound {
        tried: Vec<PathBuf>,
    },
    Denied {
        uid: u32,
    },
    Unfollowed(OtherRuntime),
    /// The probe was stopped while it looked for the daemon.
    Interrupted,
    /// The socket is there, or kubelet says that it should be.
    Unreachable(CallFailure),
    /// One that only a certain runtime can have.
    Runtime(RuntimeFault),
}

impl DaemonFault {
    pub fn cause(&self) -> Cause {
        match self {
            Self::NotFound { .. } | Self::Unfollowed(_) => Cause::RuntimeAbsent,
            Self::Denied { .. } => Cause::RuntimeDenied,
            Self::Interrupted => Cause::Interrupted,
            Self::Unreachable(_) => Cause::RuntimeUnreachable,
            Self::Runtime(fault) => fault.cause(),
        }
    }
}

/// How a gRPC call ended, when it brought no result.
#[derive(Clone, Debug)]
pub enum CallFailure {
    Refused(Quoted),
    /// The connection broke or could not be made.
    Gone(Quoted),
    /// For this long it did not answer, even for its version.
    Hung(Duration),
    /// It answers other calls, but had not finished this one after so long.
    Unfinished(Duration),
}

/// The daemon went away, hung, or did not finish a call in mid-probe.
#[derive(Clone, Debug)]
pub struct DaemonLost {
    pub failure: CallFailure,
    pub stage: Stage,
    /// The call was the daemon's own pull, for `--runtime-pull`.
    pub was_pulling: bool,
    /// It answers again, as it does after a restart.
    pub is_back: bool,
}

impl DaemonLost {
    pub fn new(failure: CallFailure, stage: Stage) -> Self {
        Self { failure, stage, was_pulling: false, is_back: false }
    }

    pub fn cause(&self) -> Cause {
        match (&self.failure, self.stage) {
            _ if self.is_back => Cause::Interrupted,
            (CallFailure::Unfinished(_), Stage::Unpack) => Cause::UnpackStalled,
            (CallFailure::Unfinished(_), Stage::Layers) => Cause::StoreFailed,
            (CallFailure::Unfinished(_), _) if self.was_pulling => Cause::Interrupted,
            _ => Cause::RuntimeUnreachable,
        }
    }
}

/// Why the daemon's own pull did not work.
#[derive(Clone, Debug)]
pub enum PullError {
    Failed { said: Quoted, classified: Option<Classified> },
    NoAnswer(DaemonLost),
}

/// The daemon's error for a digest that cannot exist, beside what the probe met for that digest.
#[derive(Debug)]
pub struct DaemonAnswer {
    pub said: Quoted,
    pub classified: Classified,
    /// Each host's fault, in the order in which containerd meets them.
    pub predicted: Vec<RegistryFault>,
    pub connections: Vec<Arc<ConnectionLog>>,
    /// How many hosts the registry has.
    pub hosts: usize,
}

/// What the daemon has shown of a host, against the probe's own finding.
#[derive(Clone, Debug)]
pub enum Override {
    Fails(Cause, Quoted),
    /// It trusts a host that the probe met `fault` at. The probe then goes on without verifying,
    /// and so without any login.
    Unverified {
        fault: Box<RegistryFault>,
        said: Quoted,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Overrides(pub BTreeMap<Host, Override>);

impl Overrides {
    pub fn skips_verifying(&self) -> bool {
        self.0.values().any(|found| matches!(found, Override::Unverified { .. }))
    }

    pub fn covers(&self, host: &Host) -> bool {
        self.0.contains_key(host)
    }

    /// Equal for overrides under which a pull goes the same way.
    pub fn key(&self) -> Vec<(Host, Option<Cause>)> {
        let cause = |found: &Override| match found {
            Override::Fails(cause, _) => Some(*cause),
            Override::Unverified { .. } => None,
        };
        self.0.iter().map(|(host, found)| (host.clone(), cause(found))).collect()
    }
}

/// What the daemon was asked during one attempt, where files could not tell.
#[derive(Clone, Debug, Default)]
pub struct CrossCheck {
    /// None if it was not asked, or gave no answer that can be read.
    pub answer: Option<Arc<DaemonAnswer>>,
    /// What its earlier answers made the attempt assume.
    pub overrides: Overrides,
    /// Only a mirror has the image, by a config that the daemon may not have loaded.
    pub only_new_mirror_has_image: bool,
    /// Its words, if it reaches the blob store that the probe failed at.
    pub reaches_blob_store: Option<Quoted>,
}

/// Where the daemon's own answer differs from the probe's. The daemon is right.
#[derive(Clone, Debug)]
pub enum Disagreement {
    /// It fails where the probe did not.
    Fails { cause: Cause, host: Option<Host>, said: Quoted },
    /// It gets past a fault that stops the probe.
    GetsPast { fault: Box<RegistryFault>, said: Quoted },
    /// It may not know the one mirror that has the image.
    MirrorInDoubt,
}

impl Disagreement {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Fails { cause, .. } => *cause,
            Self::GetsPast { .. } => Cause::RuntimeDisagrees,
            Self::MirrorInDoubt => Cause::ConfigStale,
        }
    }
}

impl<T: Into<RuntimeFault>> From<T> for DaemonFault {
    fn from(fault: T) -> Self {
        Self::Runtime(fault.into())
    }
}
