//! The answer of any command. A fresh answer and a saved one are rendered by the same code.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    audit, cluster, compare, explanation, json, line, pulls, repeats, settings, status, text,
    waterfall, why,
};
use crate::{
    explain::Explanation,
    fleet::{ClusterReport, audit::AuditReport, compare::Comparison, group_by, why::WhyReport},
    model::{
        About, AgentStatus, ImageResult, NodeSummary, PullsReport, Report, SCHEMA_VERSION,
        SettingsReport, Verdict,
    },
};

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Answer {
    /// Of `check`, `ask` and `url`.
    Check(Report),
    Status(AgentStatus),
    Settings(SettingsReport),
    Pulls(PullsReport),
    Explain(ExplainReport),
    Cluster(ClusterReport),
    Compare(Comparison),
    Why(WhyReport),
    Audit(AuditReport),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ExplainReport {
    #[serde(flatten)]
    pub explanation: Explanation,
    /// Only with `--probe`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<Report>,
}

/// How much the text shows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Detail {
    pub verbose: bool,
    /// A waterfall for every image, and not only for a slow one.
    pub timeline: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum NotAnAnswer {
    #[error("it is JSON, but not an answer of pullprobe")]
    Foreign,
    #[error("it has schema version {0}, which takes a newer release of pullprobe")]
    Newer(u64),
    #[error("it is an answer of pullprobe, but damaged or from a newer release: {0}")]
    Damaged(#[from] serde_json::Error),
}

impl Answer {
    /// Reads what [`Self::write_json`] wrote, in this release or an earlier one. Each kind of
    /// answer is known by a field that only it has.
    pub fn from_json(saved: &Value) -> Result<(Self, About), NotAnAnswer> {
        match saved["schema_version"].as_u64() {
            Some(version) if version == u64::from(SCHEMA_VERSION) => {}
            Some(version) if version > 0 => return Err(NotAnAnswer::Newer(version)),
            _ => return Err(NotAnAnswer::Foreign),
        }
        let has = |field: &str| saved.get(field).is_some();
        let answer = if has("pods") {
            Self::Why(Deserialize::deserialize(saved)?)
        } else if has("node_kinds") {
            Self::Audit(Deserialize::deserialize(saved)?)
        } else if has("differences") {
            Self::Compare(Deserialize::deserialize(saved)?)
        } else if has("unanswered") {
            Self::Cluster(Deserialize::deserialize(saved)?)
        } else if has("errors") {
            Self::Explain(Deserialize::deserialize(saved)?)
        } else if has("downloads") {
            Self::Pulls(Deserialize::deserialize(saved)?)
        } else if has("settings") {
            Self::Settings(Deserialize::deserialize(saved)?)
        } else if has("agent") {
            Self::Status(Deserialize::deserialize(saved)?)
        } else if has("results") {
            Self::Check(Deserialize::deserialize(saved)?)
        } else {
            return Err(NotAnAnswer::Foreign);
        };
        Ok((answer, About::deserialize(saved)?))
    }

    /// A node's report keeps its own `version` and `time`.
    pub fn write_json(&self, about: &About, out: &mut dyn Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Whole<'a> {
            #[serde(flatten)]
            all: Map<String, Value>,
            #[serde(skip_serializing_if = "Option::is_none")]
            results: Option<&'a [ImageResult]>,
        }

        // As JSON values, the results of a long list would take many times their size.
        let (own, results) = match self {
            Self::Check(report) => {
                (serde_json::to_value(report.without_results())?, Some(&report.results[..]))
            }
            _ => (serde_json::to_value(self)?, None),
        };
        let mut all = Map::from_iter([("schema_version".into(), SCHEMA_VERSION.into())]);
        for part in [serde_json::to_value(about)?, own] {
            let Value::Object(fields) = part else { continue };
            for (key, value) in fields {
                if !(value.is_null() && all.contains_key(&key)) {
                    all.insert(key, value);
                }
            }
        }
        if results.is_some() {
            all.shift_remove("results");
        }
        json::render(&Whole { all, results }, out)
    }

    pub fn write_text(&self, about: &About, detail: Detail, out: &mut dyn Write) -> io::Result<()> {
        let verbose = detail.verbose;
        match self {
            Self::Check(report) => write_report(report, detail, out),
            Self::Status(report) => {
                let now = about.time.or(report.agent.last_round).unwrap_or(Timestamp::UNIX_EPOCH);
                status::render(report, verbose, now, out)
            }
            Self::Settings(report) => settings::render(report, out),
            Self::Pulls(report) => pulls::render(report, out),
            Self::Explain(report) => {
                explanation::render(&report.explanation, out)?;
                let Some(probe) = &report.probe else { return Ok(()) };
                writeln!(out)?;
                write_report(probe, detail, out)
            }
            Self::Cluster(report) => cluster::render(report, verbose, out),
            Self::Compare(report) => compare::render(report, verbose, out),
            Self::Why(report) => why::render(report, verbose, out),
            Self::Audit(report) => audit::render(report, verbose, out),
        }
    }

    pub fn write_lines(&self, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Check(report) => line::render(report, out),
            Self::Status(report) => status::render_lines(report, out),
            Self::Settings(report) => settings::render_lines(report, out),
            Self::Pulls(report) => pulls::render_lines(report, out),
            Self::Explain(report) => {
                explanation::render_lines(&report.explanation, out)?;
                let Some(probe) = &report.probe else { return Ok(()) };
                writeln!(out)?;
                line::render(probe, out)
            }
            Self::Cluster(report) => cluster::render_lines(report, out),
            Self::Compare(report) => compare::render_lines(report, out),
            Self::Why(report) => why::render_lines(report, out),
            Self::Audit(report) => audit::render_lines(report, out),
        }
    }

    pub fn command(&self) -> &'static str {
        match self {
            Self::Check(report) if report.results.iter().any(ImageResult::is_file) => "url",
            Self::Check(_) => "check",
            Self::Status(_) => "status",
            Self::Settings(_) => "settings",
            Self::Pulls(_) => "pulls",
            Self::Explain(_) => "explain",
            Self::Cluster(_) => "cluster",
            Self::Compare(_) => "compare",
            Self::Why(_) => "why",
            Self::Audit(_) => "audit",
        }
    }

    /// None where nothing was probed.
    pub fn verdict(&self) -> Option<Verdict> {
        match self {
            Self::Check(report) => Some(report.verdict()),
            Self::Status(report) => Some(report.verdict()),
            Self::Settings(_) => None,
            Self::Pulls(report) => Some(report.verdict),
            Self::Explain(report) => report.probe.as_ref().map(Report::verdict),
            Self::Cluster(report) => Some(report.verdict()),
            Self::Compare(report) => Some(report.verdict()),
            Self::Why(report) => Some(report.verdict()),
            Self::Audit(report) => Some(report.verdict()),
        }
    }

    /// The nodes that it names, each once, with what it knows of them.
    pub fn nodes(&self) -> Vec<NodeSummary> {
        let mut nodes: Vec<NodeSummary> = match self {
            Self::Check(report) | Self::Status(AgentStatus { report, .. }) => {
                vec![(&report.node).into()]
            }
            Self::Settings(SettingsReport { node, .. }) | Self::Pulls(PullsReport { node, .. }) => {
                vec![node.into()]
            }
            Self::Explain(report) => report.probe.iter().map(|own| (&own.node).into()).collect(),
            Self::Cluster(report) => {
                let answered = report.nodes.iter().map(|(name, own)| NodeSummary {
                    name: name.clone(),
                    ..NodeSummary::from(&own.node)
                });
                let others = report.unanswered.iter().map(|other| NodeSummary::named(&other.node));
                answered.chain(others).collect()
            }
            // Its `nodes` may be the names of files.
            Self::Compare(_) => Vec::new(),
            Self::Why(report) => {
                report.pods.iter().map(|pod| NodeSummary::named(&pod.node)).collect()
            }
            Self::Audit(report) => {
                let kinds = report.node_kinds.iter().map(|kind| NodeSummary {
                    runtime: Some(kind.runtime.replace("://", " ")),
                    platform: Some(kind.platform.clone()),
                    ..NodeSummary::named(&kind.node)
                });
                kinds.collect()
            }
        };
        nodes.retain(|node| !node.name.is_empty());
        group_by(&nodes, |&node| &node.name).into_iter().map(|same| same[0].clone()).collect()
    }
}

fn write_report(report: &Report, detail: Detail, out: &mut dyn Write) -> io::Result<()> {
    text::render(report, detail.verbose, out)?;
    waterfall::render(report, detail.timeline, out)?;
    repeats::render(report, out)
}
