//! The report, field for field as `--output json` prints it.
//!
//! Saved reports must open in every later version: a new field needs `#[serde(default)]`.

use serde::{Deserialize, Serialize};

use super::{
    Cause, Depth, Digest, Finding, Host, Mention, NodeFacts, PullEstimate, Reference, Repeats,
    RunUsage, Slowest, Source, Stage, Status, TimelineSpan,
};

pub const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub schema_version: u32,
    /// The probe's release.
    #[serde(default)]
    pub version: Option<String>,
    /// When the probe began. An agent's status, whose results are of many times, has none.
    #[serde(default)]
    pub time: Option<jiff::Timestamp>,
    pub node: Node,
    pub results: Vec<ImageResult>,
    /// Only with `--pod`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<PodReport>,
    /// For `compare`. An agent's own reports have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<Box<NodeFacts>>,
    /// Only for the caller that shares a run among nodes, which passes it on and does not save it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_run: Option<RunUsage>,
}

/// A node's answer to a request.
#[derive(Clone, Debug, PartialEq)]
pub struct ReceivedReport {
    pub report: Report,
    /// A credential provider might have changed a result, and could not be run.
    pub lacked_provider: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodReport {
    /// `NAMESPACE/NAME`.
    pub name: String,
    /// The node that it is bound to.
    pub node: Option<String>,
    /// Whether pulling is its problem.
    pub summary: String,
    /// What it is waiting for, by its own status.
    pub waiting: Vec<String>,
}

impl Report {
    pub fn new(node: Node, results: Vec<ImageResult>) -> Self {
        let version = Some(env!("CARGO_PKG_VERSION").into());
        Self {
            schema_version: SCHEMA_VERSION,
            version,
            time: None,
            node,
            results,
            pod: None,
            facts: None,
            shared_run: None,
        }
    }

    #[must_use]
    pub fn without_results(&self) -> Self {
        Self {
            version: self.version.clone(),
            node: self.node.clone(),
            results: Vec::new(),
            pod: self.pod.clone(),
            facts: self.facts.clone(),
            shared_run: self.shared_run.clone(),
            ..*self
        }
    }

    pub fn verdict(&self) -> Verdict {
        self.results.iter().map(|result| result.verdict).max().unwrap_or(Verdict::Pass)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    pub name: String,
    /// Such as `containerd 1.7.24`; absent when no daemon answered.
    pub runtime: Option<String>,
    pub snapshotter: Option<String>,
    pub platform: String,
    pub view: SettingsView,
    /// Mounts under `tmpmounts` that no running unpack explains.
    pub leaked_tmpmounts: Vec<String>,
    /// Each setting that was only tried. With any, the report is not about the node as it is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub what_if: Vec<String>,
}

/// Whose settings a probe used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SettingsView {
    Daemon,
    Caller,
    /// An agent that has not read the node's settings yet, or a newer release's value.
    #[default]
    #[serde(rename = "", other)]
    Unknown,
}

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Pass,
    Incomplete,
    Fail,
}

impl Verdict {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Fail => 1,
            Self::Incomplete => 3,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageResult {
    /// The name as it was given.
    pub image: String,
    /// Only where the report is for several platforms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<String>,
    pub reference: Option<Reference>,
    pub digest: Option<Digest>,
    pub verdict: Verdict,
    pub failure: Option<Finding>,
    /// When the verdict is `incomplete`, the first of these says why.
    pub warnings: Vec<Finding>,
    pub stages: Vec<StageResult>,
    pub depth: Depth,
    /// Whether the node already has the image; absent when containerd could not be asked.
    pub present: Option<bool>,
    /// The Kubernetes objects that name the image.
    pub wanted_by: Vec<String>,
    /// Only with `--file`: where each of them names it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
    /// Only for an image that no pod spec names.
    #[serde(default, skip_serializing_if = "Mention::is_pod_spec")]
    pub mention: Mention,
    /// Each registry host that was asked for the image, in containerd's order.
    pub hosts: Vec<Attempt>,
    /// Every `host:port` that the pull went to, sorted.
    #[serde(default)]
    pub hosts_needed: Vec<String>,
    /// Each identity that was tried, in kubelet's order.
    pub identities: Vec<Attempt>,
    /// Bytes of layers that the probe downloaded.
    pub downloaded_bytes: u64,
    /// The lowest layers, if the node had them unpacked and the probe only sampled them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused: Option<Reused>,
    /// What the registry says is left of its pull quota.
    pub quota_remaining: Option<u64>,
    /// Set if any host answered 429, even if the pull then worked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<RateLimit>,
    pub trail: Vec<Step>,
    /// Empty in the results that an agent keeps from its rounds.
    #[serde(default)]
    pub timeline: Vec<TimelineSpan>,
    #[serde(default)]
    pub slowest: Option<Box<Slowest>>,
    /// Only for an image that was probed alone, and passed at full depth.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_estimate: Option<PullEstimate>,
    /// Only with `--repeat`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<Box<Repeats>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reused {
    pub layers: u32,
    /// Their compressed size.
    pub bytes: u64,
}

/// What a 429 said. Of several, the greatest is the one that asks for the longest wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RateLimit {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<u64>,
}

impl RateLimit {
    /// `retry_after` is the header's value: a number of seconds, or a date.
    pub fn new(retry_after: Option<&str>, now: std::time::SystemTime) -> Self {
        let seconds = |value: &str| {
            let until = || httpdate::parse_http_date(value).ok()?.duration_since(now).ok();
            value.parse().ok().or_else(|| Some(until()?.as_secs()))
        };
        Self { retry_after_seconds: retry_after.and_then(seconds) }
    }
}

impl ImageResult {
    /// Of an image about which nothing is known.
    pub fn empty(image: String, depth: Depth) -> Self {
        Self {
            image,
            platform: None,
            reference: None,
            digest: None,
            verdict: Verdict::Incomplete,
            failure: None,
            warnings: Vec::new(),
            stages: Vec::new(),
            depth,
            present: None,
            wanted_by: Vec::new(),
            sources: Vec::new(),
            mention: Mention::default(),
            hosts: Vec::new(),
            hosts_needed: Vec::new(),
            identities: Vec::new(),
            downloaded_bytes: 0,
            reused: None,
            quota_remaining: None,
            rate_limit: None,
            trail: Vec::new(),
            timeline: Vec::new(),
            slowest: None,
            pull_estimate: None,
            repeats: None,
        }
    }

    /// Whether it is from `pullprobe url`, so that `image` holds a URL.
    pub fn is_file(&self) -> bool {
        self.stages.iter().any(|it| it.stage == Stage::File)
    }

    /// Whether it passes only because perhaps nothing pulls it. Its first warning says what is
    /// wrong.
    pub fn is_excused(&self) -> bool {
        let has_failed = self.stages.iter().any(|stage| stage.status == Status::Fail);
        self.verdict == Verdict::Pass
            && self.mention == Mention::Text
            && (has_failed || self.digest.is_none())
            && !self.warnings.is_empty()
    }

    /// The finding behind a verdict other than `pass`.
    pub fn reason(&self) -> Option<&Finding> {
        match self.verdict {
            Verdict::Pass => None,
            Verdict::Incomplete => self.warnings.first(),
            Verdict::Fail => self.failure.as_ref(),
        }
    }

    /// Whether the node has the image, and it fails only once a container is made of it.
    pub fn cannot_start(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| match failure.cause {
            Cause::NotRunnable => true,
            Cause::LayerDamaged => self.present == Some(true),
            _ => failure.mistake.as_ref().is_some_and(|mistake| mistake.is_about_start()),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StageResult {
    pub stage: Stage,
    pub status: Status,
    pub duration_ms: u64,
    /// Why a stage was skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// The outcome of trying one host or one identity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub name: String,
    /// The host that was asked. An identity has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
    pub status: Status,
    pub cause: Option<Cause>,
}

/// One step of the pull, such as a DNS lookup or a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub stage: Stage,
    pub status: Status,
    pub host: Option<Host>,
    pub detail: String,
    pub duration_ms: u64,
    /// Set on a redirect, which leads on and settles no stage.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redirect: bool,
    /// On a `tls` step, when the host's certificate expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate_expires: Option<jiff::Timestamp>,
    /// On a `dns` step that passed, the addresses that the name has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<std::net::IpAddr>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let seconds = |value| RateLimit::new(value, std::time::UNIX_EPOCH).retry_after_seconds;
        let values = [Some("7200"), Some("Thu, 01 Jan 1970 00:01:00 GMT"), Some("soon"), None];
        assert_eq!(values.map(seconds), [Some(7200), Some(60), None, None]);
    }
}
