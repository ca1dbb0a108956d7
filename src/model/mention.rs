//! Where an input names an image, and how sure that makes a pull of it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A line of a file. The file's name is printable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Where an object names an image.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Source {
    /// Empty for a line of a list.
    pub object: String,
    #[serde(flatten)]
    pub place: Place,
}

/// How an input names an image, the surest way first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Mention {
    /// In a pod spec, or in a list of images.
    #[default]
    PodSpec,
    /// In an `image` field, for an operator whose pull secrets are not known.
    CustomResource,
    /// In an argument, a variable or a ConfigMap, so perhaps nothing pulls it.
    #[serde(other)]
    Text,
}

impl Mention {
    #[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
    pub fn is_pod_spec(&self) -> bool {
        *self == Self::PodSpec
    }
}
