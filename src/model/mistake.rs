//! What someone got wrong, as opposed to the step at which the pull then stopped.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Host;

/// A mistake, with what its fix needs. Equal mistakes have one fix, so results are grouped by it.
///
/// It may come from a node, so every string in it is data: quote it before it goes into a command.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Mistake {
    /// The registry wants a login, and the pod has no pull secret for it. A repository that does
    /// not exist is refused in the same way.
    NoSecret { registry: Host },
    /// A pull secret that the pod names gives no login that works. `registry` is the one in the
    /// image's name, which is the key that the secret needs.
    PullSecret { secret: ObjectName, registry: Host, flaw: SecretFlaw },
    /// The account got these pull secrets after the pod was made. Only a new pod gets them.
    LateServiceAccount { account: ObjectName, secrets: Vec<String> },
    /// A token has expired that is in none of the pod's secrets. `source` says where it is.
    ExpiredLogin { source: String, at: Option<jiff::Timestamp> },
    /// One of kubelet's credential providers matches the image, and fails.
    ProviderFails { provider: String },
    /// A mirror refuses the `Authorization` header in the node's settings for it.
    MirrorPassword { mirror: Host },
    /// The registry turns the client's address away, and does not look at the login.
    RegistryFirewall { registry: Host },
    /// The login is sound, and its account may not read the repository.
    MissingRole { registry: Host, secret: Option<ObjectName>, permission: Option<String> },
    /// The registry takes no more logins from the account or address, after too many wrong ones.
    LockedAccount { registry: Host, secret: Option<ObjectName> },
    /// The name is not valid, and `meant` is what is left without its slip. That was not tried.
    InvalidName { meant: String },
    /// The registry's name does not resolve, and one of the pod's secrets is for a name that is
    /// almost the same. `meant` is the image under that name, and was not tried.
    HostSpelling { secret: ObjectName, meant: String },
    /// The tag exists in another spelling. `image` is the whole name, and was seen to resolve.
    TagSpelling { tag: String, image: String },
    /// The repository exists, and has no such tag in any spelling.
    NoSuchTag { repository: String, tag: String },
    /// Its publisher has moved the image. `image` is the new name, and was seen to resolve.
    NameMoved { image: String },
    /// The image pulls, and what it starts is for this other processor or system.
    WrongBuild { image: String, built_for: String },
    /// The image pulls, and has nothing that any node could start.
    NotRunnable { image: String },
    /// The image is meant to be loaded onto the node, which lacks it.
    NotLoaded { image: String },
    /// The image was loaded onto the node, and the pod's pull policy asks a registry.
    PullsLoadedImage { image: String },
    /// The image's registry is `localhost`, which was meant as another machine.
    LocalhostIsTheNode { image: String },
    /// A kind that a newer release added. The finding's summary and fix still say what it is.
    #[serde(other)]
    Unknown,
}

/// Why a pull secret gives no login that works.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum SecretFlaw {
    Missing,
    /// It is missing, and `namespace` has a secret of its name. An Event never says this.
    InOtherNamespace {
        namespace: String,
    },
    WrongType {
        secret_type: String,
    },
    /// None of its keys names the image's registry.
    OtherHost {
        keys: Vec<String>,
    },
    /// These of its keys name the image's registry, with a path that the image is not under.
    OtherPath {
        keys: Vec<String>,
    },
    /// Its key fits, and has no user name and password.
    NoPassword,
    /// Kubelet cannot parse it, and fails every pull of the pod for as long as the pod names it.
    Malformed,
    /// `at` is known where the token itself says when it expires.
    Expired {
        at: Option<jiff::Timestamp>,
    },
    /// The registry rejects its login.
    Refused,
    /// The registry rejects its login, and gives the image to a client that has none.
    RefusedForPublicImage,
    #[serde(other)]
    Unknown,
}

/// An object in a namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectName {
    pub namespace: String,
    pub name: String,
}

impl ObjectName {
    /// From `NAMESPACE/NAME`.
    pub fn parse(text: &str) -> Self {
        let (namespace, name) = text.split_once('/').unwrap_or(("", text));
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

impl Mistake {
    /// The pull secret that it is about.
    pub fn secret(&self) -> Option<&ObjectName> {
        match self {
            Self::PullSecret { secret, .. } => Some(secret),
            Self::MissingRole { secret, .. } | Self::LockedAccount { secret, .. } => {
                secret.as_ref()
            }
            _ => None,
        }
    }

    /// Whether the image pulls, and its container does not start.
    pub fn is_about_start(&self) -> bool {
        matches!(self, Self::WrongBuild { .. } | Self::NotRunnable { .. })
    }

    /// The name to use in place of the image's own. It was seen to resolve.
    pub fn new_image(&self) -> Option<&str> {
        match self {
            Self::TagSpelling { image, .. } | Self::NameMoved { image } => Some(image),
            _ => None,
        }
    }
}
