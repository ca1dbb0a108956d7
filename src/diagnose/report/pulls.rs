//! containerd's downloads, as `pulls` reports them.

use super::{finding::node_finding, result};
use crate::{
    diagnose::{remedy::Remedy, runtime::terms::terms},
    model::{
        Cause, Download, Finding, PullsReport, SCHEMA_VERSION, Verdict,
        observation::{Fault, RuntimeCheck, Traffic},
        profile::NodeProfile,
        text,
    },
    verdict::downloads::{self, DownloadVerdict, STILL},
};

pub fn report(
    seen: Result<Traffic, Fault>,
    node: &NodeProfile,
    runtime: &RuntimeCheck,
) -> PullsReport {
    let (verdict, downloads, finding) = match seen {
        Ok(traffic) => {
            let judged = downloads::judge(&traffic, STILL);
            let verdict = downloads::verdict(Some(&judged));
            let finding = finding(verdict, downloads::blocks_every_pull(&judged, &traffic), node);
            (verdict, judged.iter().map(download).collect(), finding)
        }
        Err(fault) => {
            (downloads::verdict(None), Vec::new(), Some(node_finding(fault, node, runtime)))
        }
    };
    let node = result::node(node, runtime);
    PullsReport { schema_version: SCHEMA_VERSION, node, verdict, downloads, finding }
}

fn download(judged: &DownloadVerdict<'_>) -> Download {
    let names = judged.pulls.iter().flat_map(|pull| &pull.repositories);
    let mut images: Vec<_> = names.map(ToString::to_string).collect();
    images.sort();
    images.dedup();
    Download {
        layer: judged.ingest.digest.clone(),
        images,
        state: judged.state,
        bytes: judged.ingest.offset,
        total_bytes: judged.ingest.total,
        bytes_per_second: judged.bytes_per_second,
        idle_ms: text::millis(judged.since_last_byte),
        age_ms: text::millis(judged.ingest.age),
    }
}

fn finding(verdict: Verdict, blocks_every_pull: bool, node: &NodeProfile) -> Option<Finding> {
    match verdict {
        Verdict::Pass => None,
        Verdict::Incomplete => Some(
            Finding::new(Cause::LayerStalled, "A download was seen neither to move nor to hang.")
                .fix("Run this again in a minute, as root on the node, and compare the bytes."),
        ),
        Verdict::Fail => {
            let behind =
                if blocks_every_pull { "every later pull" } else { "any pull of that layer" };
            let summary = format!("A download gets no bytes, and {behind} waits behind it.");
            let finding = Finding::new(Cause::LayerStalled, summary)
                .fix("Probe its image to see whether a new download would hang too.");
            let lead = format!(
                "To end it, stop the command that began the pull, or restart {runtime}:",
                runtime = terms(node).name
            );
            Some(finding.remedy(&lead, Remedy::Restart, node))
        }
    }
}
