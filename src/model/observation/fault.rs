//! Everything that can end a pull or earn a warning, as one type.

use super::{
    CallFailure, DaemonFault, DaemonLost, Damage, Disagreement, Edit, FileFault, Forecast, HeldUp,
    Hint, Holder, ImageLayer, NetError, NetFault, RegistryFault, StartFault, StoreFault, Usage,
    VerifierFault, Want,
};
use crate::model::{
    Cause, Host, InvalidReference, KubeletError, LoginProblem, Quoted, Stage,
    profile::{BadFile, Notice, RouteFault},
    runtime::RuntimeFault,
};

#[derive(Clone, Debug)]
pub enum Fault {
    InvalidName(InvalidReference),
    Daemon(DaemonFault),
    DaemonLost(DaemonLost),
    /// The probe was told to stop.
    Interrupted,
    /// `imagePullPolicy: Never`, and the node lacks the image.
    NeverPull,
    /// `imagePullPolicy: Never`, and kubelet keeps the node's copy from this pod.
    NeverPullWithheld,
    /// `imagePullPolicy: Never`, and the runtime did not say whether the node has the image.
    PresenceUnknown,
    MalformedSecret(LoginProblem),
    Notice(Notice),
    BadFile(BadFile),
    /// One that only a certain runtime's settings can give.
    Runtime(RuntimeFault),
    Hint(Hint),
    Forecast(Forecast),
    Registry(Box<RegistryFault>),
    /// The same, in a layer that the node has and its own pull skips.
    InReusedLayer(Box<RegistryFault>),
    File(Box<FileFault>),
    /// A name server or an address that failed before another one worked.
    Detour(NetFault),
    Disagreement(Disagreement),
    Verifier(VerifierFault),
    /// `--runtime-pull` was asked for, and no CRI answers.
    NoRuntimeToPull,
    /// The runtime does not show the downloads that it has under way.
    DownloadsHidden,
    Image(ImageFault),
    Start(Box<StartFault>),
    /// Without a layer it is about the synthetic one, or about a manifest or config.
    Store(Box<StoreFault>, Option<ImageLayer>),
    /// The same, where containerd unpacks only when it creates a container.
    AtContainerStart(Box<StoreFault>, Option<ImageLayer>),
    HeldUp(Box<HeldUp>),
    /// Kubelet says that it is pulling the image, and containerd shows no sign of any pull.
    NothingDownloaded,
    /// Kubelet's last pull failed, and the probe's did not.
    DidNotRecur(Box<KubeletError>, Option<Box<Edit>>),
    /// On-access scanners watch containerd's root.
    Scanners(Vec<Holder>),
    Damage(Box<Damage>),
    LeakedMounts,
    /// containerd did not remove the probe's namespace.
    Leftover {
        namespace: Quoted,
        failure: CallFailure,
    },
}

/// What the image's manifest and config say of it.
#[derive(Clone, Debug)]
pub enum ImageFault {
    /// It pulls, but is no container image.
    Artifact {
        config_type: Quoted,
    },
    /// It describes an image, and has no files.
    Attestation,
    /// It pulls and is an image, but its config has this media type.
    UntypedConfig(Quoted),
    /// One of the layers that its config counts has this media type.
    NotALayer(Quoted),
    /// It pulls, but was built for this other platform.
    ForeignPlatform(Quoted),
    Miscounted {
        layers: usize,
        diff_ids: usize,
    },
    Encrypted,
    /// `bytes` counts the annotation's key and value.
    LabelTooLong {
        layer: Want,
        key: Quoted,
        bytes: usize,
    },
    OverBudget {
        bytes: u64,
        budget: u64,
    },
    LargerThanFreeSpace {
        bytes: u64,
        usage: Usage,
    },
}

impl Fault {
    pub fn cause(&self) -> Cause {
        match self {
            Self::InvalidName(_) => Cause::ReferenceInvalid,
            Self::Daemon(fault) => fault.cause(),
            Self::DaemonLost(lost) => lost.cause(),
            Self::Interrupted => Cause::Interrupted,
            Self::NeverPull | Self::NeverPullWithheld | Self::PresenceUnknown => Cause::NeverPull,
            Self::MalformedSecret(_) => Cause::CredentialsUnusable,
            Self::Notice(notice) => notice.cause(),
            Self::BadFile(bad) => bad.cause(),
            Self::Hint(hint) => hint.cause(),
            Self::Forecast(forecast) => forecast.cause(),
            Self::Registry(fault) | Self::InReusedLayer(fault) => fault.cause,
            Self::File(fault) => fault.cause(),
            Self::Detour(fault) => fault.cause().unwrap_or(Cause::Unreachable),
            Self::Disagreement(disagreement) => disagreement.cause(),
            Self::Verifier(fault) => fault.cause(),
            Self::NoRuntimeToPull | Self::DownloadsHidden => Cause::RuntimeAbsent,
            Self::Runtime(fault) => fault.cause(),
            Self::Image(fault) => fault.cause(),
            Self::Start(fault) => fault.cause(),
            Self::Store(fault, _) | Self::AtContainerStart(fault, _) => fault.cause(),
            Self::HeldUp(held_up) => held_up.cause(),
            Self::NothingDownloaded => Cause::Queued,
            Self::DidNotRecur(error, _) => error.cause().unwrap_or(Cause::RuntimePullFailed),
            Self::Scanners(_) => Cause::Scanner,
            Self::Damage(_) => Cause::LayerDamaged,
            Self::LeakedMounts => Cause::Leaked,
            Self::Leftover { .. } => Cause::RuntimeLeftover,
        }
    }

    pub fn stage(&self) -> Stage {
        self.cause().stage()
    }

    /// The host at fault, where there is one.
    pub fn host(&self) -> Option<&Host> {
        match self {
            Self::Registry(fault)
            | Self::InReusedLayer(fault)
            | Self::Disagreement(Disagreement::GetsPast { fault, .. }) => Some(&fault.place.host),
            Self::Disagreement(Disagreement::Fails { host, .. }) => host.as_ref(),
            Self::Hint(Hint::NoProxyRange { host, .. } | Hint::CaElsewhere { host, .. }) => {
                Some(host)
            }
            Self::File(fault) => fault.host.as_ref(),
            Self::Forecast(forecast) => forecast.host(),
            Self::DidNotRecur(error, _) => error.classified.as_ref()?.host.as_ref(),
            Self::Detour(fault) if !matches!(fault.error, NetError::Dns(_)) => Some(&fault.host),
            _ => None,
        }
    }

    /// What was being fetched or unpacked, if it is the image's.
    pub fn want(&self) -> Option<&Want> {
        match self {
            Self::Registry(fault) | Self::InReusedLayer(fault) => Some(&fault.place.want),
            Self::Store(_, layer) => layer.as_ref().map(|layer| &layer.want),
            _ => None,
        }
    }

    pub fn registry(&self) -> Option<&RegistryFault> {
        if let Self::Registry(fault) = self { Some(fault) } else { None }
    }

    pub fn store(&self) -> Option<&StoreFault> {
        match self {
            Self::Store(fault, _) | Self::AtContainerStart(fault, _) => Some(fault),
            _ => None,
        }
    }
}

impl From<RouteFault> for Fault {
    fn from(fault: RouteFault) -> Self {
        match fault {
            RouteFault::File(bad) => Self::BadFile(bad),
            RouteFault::Runtime(fault) => Self::Runtime(fault),
        }
    }
}

impl From<StartFault> for Fault {
    fn from(fault: StartFault) -> Self {
        Self::Start(Box::new(fault))
    }
}

impl ImageFault {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Artifact { .. } | Self::Attestation | Self::UntypedConfig(_) => {
                Cause::NotAManifest
            }
            Self::ForeignPlatform(_) => Cause::NoPlatform,
            Self::Miscounted { .. } | Self::NotALayer(_) => Cause::DiffIdMismatch,
            Self::LabelTooLong { .. } => Cause::LabelTooLong,
            Self::Encrypted => Cause::UnknownSetting,
            Self::OverBudget { .. } => Cause::OverBudget,
            Self::LargerThanFreeSpace { .. } => Cause::LayerNoSpace,
        }
    }
}
