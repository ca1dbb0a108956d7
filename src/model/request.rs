//! What a client asks of a probe on a node, over an exec stream.
//!
//! The probe prints [`GREETING`], reads the request as one line of JSON, and prints its report in
//! parts, one a line. Empty lines keep the stream alive. Any further input, or its end, stops it.
//! A client sends nothing to a probe with another greeting.

use serde::{Deserialize, Serialize};

use super::{Audit, Depth, FetchedSecret, PullPolicy, Report, SharedRun, Wait};

pub const COMMAND: &str = "answer-request";
pub const GREETING: &str = "pullprobe takes requests of version 3\n";
pub const MAX_BYTES: u64 = 16 << 20;

/// The kind of pod in which a probe answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Place {
    Agent,
    ShortLived,
}

impl Place {
    /// The probe's arguments. A release that lacks the command would take it for an image, but it
    /// lacks the flag too, and so ends with a usage error.
    pub fn arguments(self) -> [String; 3] {
        [COMMAND.into(), format!("--place={self}"), "--host-root=/proc/1/root".into()]
    }
}

/// One line of a probe's answer: the node as it is now, and the results that are new.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReportPart {
    #[serde(flatten)]
    pub report: Report,
    /// The results are for this job and the next ones, and replace any that were sent for them.
    #[serde(default)]
    pub first_job: usize,
    /// A credential provider might have changed these results, and could not be run.
    #[serde(default)]
    pub lacked_provider: bool,
    /// The request's time had run out.
    #[serde(default)]
    pub is_late: bool,
    #[serde(default)]
    pub is_last: bool,
}

impl ReportPart {
    pub fn of(report: Report) -> Self {
        Self { report, first_job: 0, lacked_provider: false, is_late: false, is_last: false }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub jobs: Vec<RequestedJob>,
    pub secrets: Vec<FetchedSecret>,
    /// After this long the probe stops, and reports what it has.
    pub seconds: u64,
    /// What searches of whole layers may download in all.
    pub search_bytes: u64,
    /// Add the node's own facts to the report.
    pub wants_facts: bool,
    /// In an agent's pod, that agent is to probe the jobs' images, with its own settings.
    pub is_for_agent: bool,
    pub shared_run: SharedRun,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestedJob {
    pub image: String,
    /// In place of `image`, whichever sandbox image the node has set.
    pub is_sandbox_image: bool,
    pub audit: Option<Audit>,
    /// By default a sample, and then as deep as kubelet's error points.
    pub depth: Option<Depth>,
    pub pull_policy: PullPolicy,
    pub is_for_container: bool,
    /// Those of the pods that use it.
    pub namespaces: Vec<String>,
    /// Indexes into the request's secrets.
    pub secrets: Vec<usize>,
    pub wait: Wait,
    /// Kubelet has said so.
    pub is_being_pulled: bool,
}

impl Request {
    /// Gives its index, and adds it only once.
    pub fn add_secret(&mut self, secret: &FetchedSecret) -> usize {
        let is_it =
            |it: &FetchedSecret| (&it.namespace, &it.name) == (&secret.namespace, &secret.name);
        self.secrets.iter().position(is_it).unwrap_or_else(|| {
            self.secrets.push(secret.clone());
            self.secrets.len() - 1
        })
    }
}
