//! The answer of `pulls`, field for field as `--output json` prints it.

use serde::{Deserialize, Serialize};

use super::{Digest, Finding, Node, Verdict};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PullsReport {
    pub schema_version: u32,
    pub node: Node,
    pub verdict: Verdict,
    pub downloads: Vec<Download>,
    /// Why the verdict is not `pass`, where more can be said than the downloads' states.
    pub finding: Option<Finding>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Download {
    pub layer: Option<Digest>,
    /// The repositories that are being pulled with it. containerd keeps no tag or port meanwhile.
    pub images: Vec<String>,
    pub state: DownloadState,
    /// containerd counts in steps of 1 MiB.
    pub bytes: u64,
    pub total_bytes: Option<u64>,
    pub bytes_per_second: Option<u64>,
    /// Since the last byte.
    pub idle_ms: u64,
    pub age_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DownloadState {
    Moving,
    /// It was seen neither to move nor to hang.
    Unclear,
    Stalled,
}
