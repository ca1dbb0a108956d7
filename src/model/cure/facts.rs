//! What the API server says of a workload and of its namespace's secrets.

use jiff::Timestamp;

use super::{Manager, Obstacle, Rollout};
use crate::model::{FetchedSecret, ImageUser};

/// A workload, as far as its cure depends on it.
#[derive(Clone, Debug, Default)]
pub struct LiveWorkload {
    pub manager: Option<Manager>,
    pub template: Template,
    /// Those that the template's service account has now.
    pub account_secrets: Vec<String>,
    pub rollout: Rollout,
    pub obstacle: Option<Obstacle>,
    /// The oldest first.
    pub revisions: Vec<Revision>,
    pub completion: Completion,
}

/// The parts of a pod's template that bear on a pull.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Template {
    pub images: Vec<(ImageUser, String)>,
    pub secrets: Vec<String>,
    pub account: String,
}

impl Template {
    pub fn image_of(&self, container: &ImageUser) -> Option<&str> {
        self.images.iter().find(|(user, _)| user == container).map(|(_, image)| image.as_str())
    }
}

/// A template that a workload has or had, with the pods that were made from it.
#[derive(Clone, Debug, Default)]
pub struct Revision {
    pub name: String,
    pub number: i64,
    pub template: Template,
    pub pods: Vec<String>,
    pub has_ready_pod: bool,
}

/// Whether the newest revision was ever rolled out in full.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Completion {
    Completed,
    /// `last` is the name of the last revision that was, where that is on record.
    NeverCompleted {
        last: Option<String>,
    },
    /// This kind of workload keeps no record of that.
    #[default]
    Unknown,
}

/// A secret of the workload's namespace.
#[derive(Clone, Debug)]
pub struct StoredSecret {
    /// For a secret of the wrong type, the Docker config under `key`, as if the type were right.
    pub fetched: FetchedSecret,
    /// The key of its data that holds the logins.
    pub key: String,
    /// Kubelet reads it.
    pub is_pull_secret: bool,
    /// Its `resourceVersion`, unless it is immutable.
    pub version: Option<String>,
    /// When its data was last written.
    pub written: Option<Timestamp>,
    pub manager: Option<Manager>,
}

impl StoredSecret {
    /// One that is in a file, and not yet in the cluster.
    pub fn unapplied(fetched: FetchedSecret) -> Self {
        let key = String::new();
        Self { fetched, key, is_pull_secret: true, version: None, written: None, manager: None }
    }
}
