//! The answer of `audit`, field for field as `--output json` prints it.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashSet},
};

use serde::{Deserialize, Serialize};

use super::{
    cures::Cures,
    image::{AuditedImage, Fixable, join},
    judge::{Answer, Answers, Judged, judge, merge, probed, shown},
    kinds::NodeKind,
    placement::is_for_linux,
    plan::{Plan, Probe},
    rewrite::ImageCopy,
};
use crate::{
    fleet::problem::group_by,
    model::{Mention, Reference, SCHEMA_VERSION, Verdict, text},
};

#[derive(Debug, Serialize, Deserialize)]
pub struct AuditReport {
    schema_version: u32,
    /// An image is here once for each way in which its workloads fare, the worst first.
    pub images: Vec<AuditedImage>,
    pub hosts_needed: BTreeSet<String>,
    /// Some pull was not followed to its end on a node, so the nodes may need other hosts too.
    #[serde(default)]
    pub hosts_are_partial: bool,
    /// Those whose node was asked.
    pub node_kinds: Vec<NodeKind>,
    /// The platforms for which the registries were asked from where the command ran.
    #[serde(default)]
    pub caller_platforms: BTreeSet<String>,
    pub not_checked: Vec<NotChecked>,
    #[serde(default)]
    pub to_copy: Vec<ImageCopy>,
    /// A warning fails the audit.
    #[serde(default)]
    pub strict: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NotChecked {
    /// A workload, or a kind of object.
    pub what: String,
    pub reason: String,
    /// It may hold an image that fails, so the audit cannot pass.
    pub is_a_gap: bool,
}

impl AuditReport {
    pub fn new(
        plan: &Plan,
        answers: &Answers,
        cures: &Cures,
        mut not_checked: Vec<NotChecked>,
    ) -> Self {
        let judged: Vec<_> =
            (0..plan.needs.len()).filter_map(|id| judge(plan, id, answers, cures)).collect();
        let (sandboxes, preloaded) = sandbox_images(plan, answers);
        let all = judged.iter().map(|judged| &judged.image).chain(&sandboxes);
        let alike = group_by(all, |&image| {
            (&image.image, image.verdict, image.reason().map(Fixable::of), &image.cure)
        });
        let mut images: Vec<_> = alike.into_iter().map(|group| join(&group)).collect();
        images.sort_by_key(|image| {
            (Reverse(image.verdict), image.warnings.is_empty(), image.image.clone())
        });

        not_checked.extend(left_out(plan, &judged, preloaded));
        let mut named = HashSet::new();
        not_checked.retain(|entry| named.insert(entry.what.clone()));

        let mut to_copy: Vec<_> = judged.iter().filter_map(|judged| judged.copy.clone()).collect();
        to_copy.sort_by(|a, b| (a.reason, &a.to).cmp(&(b.reason, &b.to)));
        to_copy.dedup_by(|a, b| (&a.from, &a.to) == (&b.from, &b.to));

        let asked = plan.kinds.iter().filter(|kind| plan.requests.contains_key(&kind.node));
        let (stood_in_for, node_kinds): (Vec<_>, Vec<_>) = asked
            .partition(|kind| matches!(answers.get(&kind.node), Some(Answer::FromCaller { .. })));
        Self {
            schema_version: SCHEMA_VERSION,
            images,
            hosts_needed: hosts_needed(plan, answers),
            hosts_are_partial: !judged.iter().all(|judged| judged.saw_all_hosts)
                || sandboxes.iter().any(|image| image.verdict != Verdict::Pass)
                || not_checked.iter().any(|entry| entry.is_a_gap),
            node_kinds: node_kinds.into_iter().cloned().collect(),
            caller_platforms: stood_in_for.into_iter().map(|kind| kind.platform.clone()).collect(),
            not_checked,
            to_copy,
            strict: false,
        }
    }

    pub fn verdict(&self) -> Verdict {
        let gaps =
            self.not_checked.iter().filter(|entry| entry.is_a_gap).map(|_| Verdict::Incomplete);
        let warned = self.fails_on_a_warning().then_some(Verdict::Fail);
        let all = self.images.iter().map(|image| image.verdict).chain(gaps).chain(warned);
        all.max().unwrap_or(Verdict::Pass)
    }

    pub fn fails_on_a_warning(&self) -> bool {
        self.strict && self.images.iter().any(|image| image.other_warnings().next().is_some())
    }
}

/// Each kind's sandbox image, and the names of those that are not pulled.
fn sandbox_images(plan: &Plan, answers: &Answers) -> (Vec<AuditedImage>, BTreeSet<String>) {
    let mut pulled = Vec::new();
    let mut preloaded = BTreeSet::new();
    for kind in (0..plan.kinds.len()).filter(|_| plan.has_sandbox) {
        let probe = probed(plan, Probe { kind, job: 0 }, "the sandbox image", answers);
        if probe.result.reference.as_ref().is_some_and(Reference::is_loaded_by_hand) {
            preloaded.insert(probe.result.image);
        } else {
            pulled.extend(merge(vec![probe], "every pod's sandbox"));
        }
    }
    (pulled, preloaded)
}

fn left_out(plan: &Plan, judged: &[Judged], mut preloaded: BTreeSet<String>) -> Vec<NotChecked> {
    let mut all = Vec::new();
    let mut add = |what: String, reason: &str, is_a_gap| {
        all.push(NotChecked { what, reason: reason.into(), is_a_gap });
    };
    for planned in plan.unplaced.iter().map(|&at| &plan.workloads[at]) {
        let placement = planned.workload.placement.as_ref();
        let is_due = placement.is_some_and(|rules| !rules.is_per_node && is_for_linux(rules))
            && planned.workload.mention != Mention::Text;
        add(planned.name(), "no Linux node that is ready can run it", is_due);
    }
    for planned in &plan.workloads {
        if let Some(why) = &planned.workload.names_in_doubt {
            add(
                planned.name(),
                &format!("admission may give its pods other images, and {why}"),
                true,
            );
        }
    }
    let unpulled = plan.needs.iter().filter(|need| need.probes.is_empty());
    preloaded.extend(unpulled.map(|need| shown(&need.image.image)));
    for image in preloaded {
        add(image, "it is not pulled, so each new node must have it loaded", false);
    }
    for node in &plan.odd_nodes {
        let reason = "its registry settings differ from those of every node that was probed";
        add(text::printable(node, 253), reason, true);
    }
    for judged in judged.iter().filter(|judged| judged.lacks_original) {
        let what = format!("the original of {}", judged.image.image);
        add(what, "the old name does not resolve, so no digest was compared", false);
    }
    all
}

/// The hosts of an image's old name are not needed after a move.
fn hosts_needed(plan: &Plan, answers: &Answers) -> BTreeSet<String> {
    let sandboxes = (0..plan.kinds.len()).filter(|_| plan.has_sandbox);
    let probes = plan.needs.iter().flat_map(|need| need.probes.iter().copied());
    let probes: HashSet<_> = probes.chain(sandboxes.map(|kind| Probe { kind, job: 0 })).collect();
    let results = probes.into_iter().map(|probe| probed(plan, probe, "", answers).result);
    let pulled = results
        .filter(|result| !result.reference.as_ref().is_some_and(Reference::is_loaded_by_hand));
    pulled.flat_map(|result| result.hosts_needed).collect()
}
