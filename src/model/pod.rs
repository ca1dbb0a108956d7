//! Pods as plain values, so that only `kube` needs the Kubernetes API's types.

use std::{fmt, net::IpAddr};

use super::{
    ErrorText, Keyring, LoginProblem, LoginSource, PullPolicy, PullSecrets, Quoted, StartFailure,
    placement::Placement,
};

/// The part of a pod that needs an image, with its name in the pod's spec.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageUser {
    Sandbox,
    Volume(String),
    InitContainer(String),
    Container(String),
    EphemeralContainer(String),
}

impl fmt::Display for ImageUser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sandbox => f.write_str("the pod's sandbox"),
            Self::Volume(name) => write!(f, "volume {name}"),
            Self::InitContainer(name) => write!(f, "init container {name}"),
            Self::Container(name) => write!(f, "container {name}"),
            Self::EphemeralContainer(name) => write!(f, "ephemeral container {name}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodImage {
    pub image: String,
    pub pull_policy: PullPolicy,
    pub users: Vec<ImageUser>,
}

impl PodImage {
    /// containerd pulls the sandbox image itself, and only if the node lacks it.
    pub fn sandbox(image: String) -> Self {
        Self { image, pull_policy: PullPolicy::IfNotPresent, users: vec![ImageUser::Sandbox] }
    }

    /// Kubelet does not pass the pod's secrets on for the sandbox image.
    pub fn uses_pull_secrets(&self) -> bool {
        !self.users.contains(&ImageUser::Sandbox)
    }
}

/// An image that a container needs before it can start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WaitingImage {
    pub image: String,
    pub policy: PullPolicy,
    pub wait: Wait,
}

impl WaitingImage {
    pub fn sandbox(image: String) -> Self {
        Self { image, policy: PullPolicy::IfNotPresent, wait: Wait::Creating }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    /// The container waits for something else, or for its turn.
    #[default]
    Other,
    /// It is the next to be created, and kubelet reports no error.
    Creating,
    /// Kubelet's last pull failed. Before Kubernetes 1.32 a back-off does not say how.
    Failed(Option<ErrorText>),
    /// The image is there, and a container of it did not start.
    CannotStart(Box<StartFailure>),
}

impl Wait {
    pub fn start_failure(&self) -> Option<&StartFailure> {
        if let Self::CannotStart(failure) = self { Some(failure) } else { None }
    }

    /// The policy to probe with, for a pod that has `own`. A container that did not start has got
    /// past its pull.
    pub fn pull_policy(&self, own: PullPolicy) -> PullPolicy {
        match (self, own) {
            (Self::CannotStart(_), PullPolicy::Always) => PullPolicy::IfNotPresent,
            _ => own,
        }
    }
}

/// What the agent keeps of a pod. It stays small whatever the tenant wrote in the spec.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodIdentity {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The uid under which `kubectl describe` looks for Events. It differs for a static pod.
    pub event_uid: String,
    pub secret_names: Vec<String>,
}

/// What `--pod` needs to know about a pod.
#[derive(Debug)]
pub struct PodDetails {
    /// `NAMESPACE/NAME`.
    pub name: Quoted,
    /// Absent until the pod is scheduled.
    pub node: Option<Quoted>,
    pub node_address: Option<IpAddr>,
    pub images: Vec<PodImage>,
    pub waiting_images: Vec<WaitingImage>,
    pub secrets: PodSecrets,
    pub status: PodStatus,
}

impl PodDetails {
    pub fn namespace(&self) -> Option<String> {
        self.name.as_str().split_once('/').map(|(namespace, _)| namespace.to_owned())
    }
}

/// A pod that is not running well, as `why` finds it.
#[derive(Clone, Debug, Default)]
pub struct TroubledPod {
    pub identity: PodIdentity,
    /// Such as `deployment/web`, or the pod itself.
    pub workload: String,
    pub node: Option<String>,
    /// All of its images, since a secret may be for any.
    pub images: Vec<PodImage>,
    /// The pulls that have failed, or that may hang.
    pub pulls: Vec<WaitingImage>,
    /// Those that kubelet says it is pulling, for a container that has not yet run.
    pub being_pulled: Vec<String>,
    pub status: PodStatus,
    pub presence: PodPresence,
    /// Only for a pod that does not exist.
    pub stand_in: Option<StandIn>,
}

impl TroubledPod {
    pub fn stand_in_secrets(&self) -> StandInSecrets {
        self.stand_in.as_ref().map(|stand_in| stand_in.secrets).unwrap_or_default()
    }

    pub fn is_precaution(&self) -> bool {
        self.stand_in.as_ref().is_some_and(|stand_in| stand_in.is_precaution)
    }
}

/// Whether a pod exists, or stands for a workload that has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PodPresence {
    #[default]
    Exists,
    /// It failed to pull, and only its Events are left.
    Gone,
    /// It is what the workload's template would make.
    Unmade,
}

/// Where the pull secrets of a pod that does not exist come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StandInSecrets {
    /// Its template or its Events.
    #[default]
    Own,
    /// Its template is gone too.
    Unknown,
    /// Others of its namespace are tried in their place, and so are sent to no node.
    Borrowed,
}

/// How to probe for a pod that does not exist.
#[derive(Clone, Debug, Default)]
pub struct StandIn {
    /// Where it could run, and so where its secrets may go.
    pub placement: Placement,
    pub secrets: StandInSecrets,
    /// Nobody named it and nothing shows that it failed, so only a sure failure is reported.
    pub is_precaution: bool,
}

/// What a pod's own status and Events say.
#[derive(Clone, Debug, Default)]
pub struct PodStatus {
    pub waiting: Vec<Quoted>,
    /// Why the sandbox could not be made, which may be a failed pull of the pause image.
    pub sandbox_error: Option<ErrorText>,
    /// The Events of the node's agent, newest first.
    pub agent_events: Vec<Quoted>,
}

/// One of a pod's `imagePullSecrets`.
#[derive(Clone, Debug)]
pub struct PodSecret {
    pub namespace: Quoted,
    pub name: Quoted,
    /// Empty unless it was read.
    pub uid: String,
    pub state: SecretState,
}

#[derive(Clone, Debug)]
pub enum SecretState {
    Usable(Keyring),
    Missing,
    /// Kubelet silently ignores a secret of this type.
    WrongType(Quoted),
    /// Kubelet fails every pull of the pod because it cannot parse the secret.
    Malformed(Quoted),
    /// The probe could not fetch the secret, though kubelet probably can.
    Unread(Quoted),
}

impl PodSecret {
    pub fn source(&self) -> LoginSource {
        LoginSource::PullSecret(Quoted::of(self))
    }
}

impl fmt::Display for PodSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, Default)]
pub struct PodSecrets(pub Vec<PodSecret>);

impl PodSecrets {
    /// The secrets merged, as kubelet uses them for a pull.
    pub fn merged(&self) -> PullSecrets {
        let mut merged = PullSecrets::default();
        for secret in &self.0 {
            let problem = |why: &Quoted| LoginProblem { source: secret.source(), why: why.clone() };
            match &secret.state {
                SecretState::Usable(keyring) => {
                    merged.keyring.merge(keyring.clone());
                    merged.uids.insert(secret.source(), secret.uid.clone());
                }
                SecretState::Unread(why) => merged.unread.push(problem(why)),
                SecretState::Malformed(why) => merged.malformed = Some(problem(why)),
                SecretState::Missing | SecretState::WrongType(_) => {}
            }
        }
        merged
    }
}

/// The text of the Event on a stuck pod. It stays equal until the cause changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodDiagnosis(pub String);
