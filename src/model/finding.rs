//! One diagnosed fault: a failure or a warning.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Cause, Host, Mistake, Stage};

/// Only `diagnose` builds one, and keeps every string in it printable and bounded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Finding {
    pub stage: Stage,
    pub cause: Cause,
    pub host: Option<Host>,
    /// The file, variable or other thing that a finding without a host is about. Two findings with
    /// one cause and different subjects are two problems.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    pub summary: String,
    /// Numbers, strings and lists of strings, in the order in which people should read them.
    pub evidence: Map<String, Value>,
    /// Paragraphs, one a line. A line that starts with two spaces is to be typed as it stands.
    pub fix: String,
    /// A POSIX shell script that makes the fix on this node. None where a person must decide.
    #[serde(default)]
    pub script: Option<String>,
    /// The probe walked the pull again with the fix on its own copy of the settings, and the
    /// failure was gone.
    #[serde(default)]
    pub rehearsed: bool,
    /// The warning is known not to explain the failure, so the text shows it only with `-v`. It is
    /// set in the process that prints that text, and is no part of the JSON.
    #[serde(skip)]
    pub is_unrelated: bool,
    /// The fix has lines to type. Like `is_unrelated`, it is no part of the JSON.
    #[serde(skip)]
    pub has_steps: bool,
    /// Kubelet's last pull failed with this cause, and every step passes now.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub did_not_recur: bool,
    /// With `did_not_recur`: the newest of the node's settings that has a say in the failed step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_edit: Option<Box<LastEdit>>,
    /// The name to push the image to, when a mirror lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub push_to: Option<String>,
    /// What someone got wrong, where that is known. The summary and the fix are then its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mistake: Option<Box<Mistake>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastEdit {
    pub file: String,
    /// By the node's clock, as kubelet's Events are.
    pub time: Timestamp,
}
