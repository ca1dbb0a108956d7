//! One image that one workload cannot pull, with all that its cure depends on.

use jiff::Timestamp;

use crate::model::{
    Cause, FetchedSecret, Finding, ImageUser, KubeletError, PodSecrets, PullPolicy, Reference,
    Stage, cure::LiveWorkload,
};

#[derive(Clone, Debug)]
pub struct Case {
    pub namespace: String,
    /// As the pod names it.
    pub image: String,
    pub secrets: Vec<FetchedSecret>,
    /// The finding behind the result's verdict.
    pub failure: Finding,
    pub standing: Standing,
    pub containers: Vec<ImageUser>,
    pub pull_policy: PullPolicy,
    /// The pod's node has the image.
    pub is_on_node: bool,
    pub kubelet_error: Option<KubeletError>,
    /// When kubelet last began to pull for any of the pods, if that is known for each.
    pub last_try: Option<Timestamp>,
    /// A setting that has a say in kubelet's failure, and was written on each node since that try.
    pub edited_file: Option<String>,
    /// None for a manifest, and for a workload that could not be read.
    pub workload: Option<LiveWorkload>,
    /// The workload's images or secrets have changed since the pods were made.
    pub is_outdated: bool,
}

/// What is known of the pull as it is now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Fails,
    /// The node was not seen, so the failure is that of kubelet's last try.
    FailedUnseen,
    /// The node was not seen, and nothing confirms kubelet's error.
    Unconfirmed,
    /// Every step passes on the node, though kubelet's last try failed.
    PassesOnNode,
}

impl Case {
    /// Of a workload about which nothing more is known.
    pub fn new(
        namespace: String,
        image: String,
        secrets: Vec<FetchedSecret>,
        failure: Finding,
    ) -> Self {
        Self {
            namespace,
            image,
            secrets,
            failure,
            standing: Standing::Fails,
            containers: Vec::new(),
            pull_policy: PullPolicy::Always,
            is_on_node: false,
            kubelet_error: None,
            last_try: None,
            edited_file: None,
            workload: None,
            is_outdated: false,
        }
    }

    /// The names of the secrets that its pods, its template or its service account name.
    pub fn secret_names(&self) -> impl Iterator<Item = &str> {
        let live = self.workload.iter();
        let named = live.flat_map(|live| live.template.secrets.iter().chain(&live.account_secrets));
        self.secrets.iter().map(|secret| &secret.name).chain(named).map(String::as_str)
    }

    pub(super) fn names(&self, secret: &str) -> bool {
        self.secrets.iter().any(|own| own.name == secret)
    }

    pub(super) fn reference(&self) -> Option<Reference> {
        self.image.parse().ok()
    }

    pub(super) fn own_secrets(&self) -> PodSecrets {
        PodSecrets(self.secrets.iter().map(FetchedSecret::parse).collect())
    }

    /// The image as the template names it, before admission.
    pub(super) fn written_image(&self) -> Option<&str> {
        self.workload.as_ref()?.template.image_of(self.containers.first()?)
    }
}

/// Whether a change to a workload or its secrets might cure this, so that they are worth reading.
pub fn may_be_the_workloads(finding: &Finding) -> bool {
    use Cause::{CredentialsUnusable, LayerNotFound, NeverPull, Nxdomain, Refused};
    // A bare 401 in kubelet's error has no cause of its own.
    finding.cause == Cause::RuntimePullFailed
        || finding.did_not_recur
        || matches!(finding.stage, Stage::Reference | Stage::Auth | Stage::Manifest)
        || [CredentialsUnusable, NeverPull, Nxdomain, Refused, LayerNotFound]
            .contains(&finding.cause)
}
