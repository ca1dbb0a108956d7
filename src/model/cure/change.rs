//! What to change so that a workload can pull an image.

use serde::{Deserialize, Serialize};

use super::Manager;

/// The changes that together cure one image of one workload.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Proposal {
    pub changes: Vec<Change>,
    /// The registry was asked as it would be after the changes, and had the image.
    pub tried: bool,
}

/// Every secret that a change names is in the workload's own namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change {
    /// Add a name to `imagePullSecrets`.
    AddSecret {
        name: String,
    },
    /// Take a name out of `imagePullSecrets`.
    RemoveSecret {
        name: String,
    },
    /// Make the pull secret `to` from the Docker config under `key` in the secret `from`.
    CopySecret {
        from: String,
        key: String,
        to: String,
    },
    /// Write a login that only the user has into a secret, under the key `registry`.
    NewCredentials {
        secret: String,
        registry: String,
        /// The `resourceVersion` at which the secret was seen to hold no other login. None if the
        /// secret is new.
        replaces: Option<String>,
        /// Who would write the old login back.
        managed_by: Option<Manager>,
    },
    SetImage {
        image: String,
        origin: ImageOrigin,
    },
    /// Set `imagePullPolicy: IfNotPresent`.
    PullIfNotPresent {
        is_on_node: bool,
    },
    /// Nothing needs a change, but the pods must try again.
    Restart {
        reason: RestartReason,
    },
    /// The pod is of an earlier revision, and goes when the newest one runs.
    AwaitRollout,
    /// A kind that a newer release added.
    #[serde(other)]
    Unknown,
}

/// Where a new name for the image comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageOrigin {
    /// The same release, under the name that the registry has for it.
    SameRelease,
    /// The revision before the stuck one. `is_running` if some of its pods are still ready.
    Revision { number: i64, is_running: bool },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RestartReason {
    /// The service account has a pull secret that the pod lacks.
    ServiceAccount,
    /// The workload's template has changed, and its controller does not replace a stuck pod.
    Template,
    /// This secret was written after kubelet's last try.
    SecretChanged(String),
    /// Kubelet found no such image, and the node finds it now.
    ImagePushed,
    /// This file of the node's settings was written after kubelet's last try.
    NodeChanged(String),
    /// The node can pull the image now, and nothing shows why kubelet could not.
    DidNotRecur,
}

impl Change {
    pub fn renames(&self) -> bool {
        matches!(self, Self::SetImage { .. })
    }
}

impl RestartReason {
    /// Otherwise kubelet's next try is enough, and a new pod only skips the wait for it.
    pub fn needs_new_pods(&self) -> bool {
        matches!(self, Self::ServiceAccount | Self::Template)
    }
}

impl Proposal {
    /// The reason, if the changes are nothing but a restart.
    pub fn restart_reason(&self) -> Option<&RestartReason> {
        match &self.changes[..] {
            [Change::Restart { reason }] => Some(reason),
            _ => None,
        }
    }

    /// What kubelet failed on has visibly changed, and the pull passes now.
    pub fn is_already_fixed(&self) -> bool {
        use RestartReason::{ImagePushed, NodeChanged, SecretChanged};
        self.tried
            && matches!(
                self.restart_reason(),
                Some(SecretChanged(_) | NodeChanged(_) | ImagePushed)
            )
    }

    /// Whether the pod's spec must change.
    pub fn edits_spec(&self) -> bool {
        use Change::{AddSecret, PullIfNotPresent, RemoveSecret, SetImage};
        self.changes.iter().any(|change| {
            matches!(
                change,
                AddSecret { .. } | RemoveSecret { .. } | SetImage { .. } | PullIfNotPresent { .. }
            )
        })
    }

    /// The registry for which the user must give a login.
    pub fn needs_login_for(&self) -> Option<&str> {
        self.changes.iter().find_map(|change| match change {
            Change::NewCredentials { registry, .. } => Some(registry.as_str()),
            _ => None,
        })
    }
}
