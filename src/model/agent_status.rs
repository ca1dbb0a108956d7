//! The answer of `pullprobe status`, field for field as `--output json` prints it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Host, Report, Verdict};

/// The usual report, with one more field.
#[derive(Debug, Serialize, Deserialize)]
pub struct AgentStatus {
    #[serde(flatten)]
    pub report: Report,
    pub agent: AgentActivity,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AgentActivity {
    pub version: String,
    pub rounds: u64,
    pub last_round: Option<Timestamp>,
    /// Watched images that have no result yet.
    pub pending: Vec<String>,
    pub config_error: Option<String>,
    pub backoffs: Vec<Backoff>,
}

/// A registry that the agent does not probe for now, because it answered 429.
#[derive(Debug, Serialize, Deserialize)]
pub struct Backoff {
    pub registry: Host,
    pub until: Timestamp,
}

impl AgentStatus {
    /// What has not been probed yet has not passed.
    pub fn verdict(&self) -> Verdict {
        let is_complete = self.agent.rounds > 0 && self.agent.pending.is_empty();
        self.report.verdict().max(if is_complete { Verdict::Pass } else { Verdict::Incomplete })
    }
}
