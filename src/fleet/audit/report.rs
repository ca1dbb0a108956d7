//! The answer of `audit`, field for field as `--output json` prints it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde::{Deserialize, Serialize};

use super::{
    kinds::NodeKind,
    placement::is_for_linux,
    plan::{Need, Plan},
    platforms,
};
use crate::{
    diagnose::{self, forecast},
    fleet::problem::{Problem, group_by},
    model::{
        Cause, Depth, Digest, Finding, ImageResult, PodImage, PodSecret, PodSecrets, Quoted,
        Redactor, Reference, Report, SCHEMA_VERSION, SecretState, Verdict, inventory::Running,
        text,
    },
};

/// They are about the node that stood in, and not about a fresh one.
const OF_THIS_NODE: [Cause; 3] = [Cause::Leaked, Cause::Scanner, Cause::ConfigStale];

#[derive(Debug, Serialize, Deserialize)]
pub struct AuditReport {
    schema_version: u32,
    /// An image is here once for each way in which its workloads fare, the worst first.
    pub images: Vec<AuditedImage>,
    pub hosts_needed: BTreeSet<String>,
    pub node_kinds: Vec<NodeKind>,
    pub not_checked: Vec<NotChecked>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditedImage {
    pub image: String,
    /// Each is `NAMESPACE/KIND/NAME`.
    pub wanted_by: BTreeSet<String>,
    pub verdict: Verdict,
    pub failure: Option<Finding>,
    /// When the verdict is `incomplete`, the first of these says why.
    pub warnings: Vec<Finding>,
    pub digest: Option<Digest>,
    /// The probed nodes that gave this verdict.
    pub nodes: BTreeSet<String>,
    /// The workloads' secrets whose logins were refused, each as `NAMESPACE/NAME`.
    #[serde(default)]
    pub refused_secrets: BTreeSet<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NotChecked {
    /// A workload, or a kind of object.
    pub what: String,
    pub reason: String,
    /// It may hold an image that fails, so the audit cannot pass.
    pub is_a_gap: bool,
}

/// By node: its report, or why it gave none.
type Answers = BTreeMap<String, Result<Report, Quoted>>;

impl AuditedImage {
    pub fn reason(&self) -> Option<&Finding> {
        self.failure.as_ref().or(self.warnings.first().filter(|_| self.verdict != Verdict::Pass))
    }
}

impl AuditReport {
    pub fn new(plan: &Plan, answers: &Answers, mut not_checked: Vec<NotChecked>) -> Self {
        let name = |at: usize| {
            let workload = &plan.workloads[at].0;
            text::printable(&format!("{}/{}", workload.namespace, workload.name), 600)
        };
        let of_need = |need: &Need| {
            let (workload, secrets) = &plan.workloads[need.workload];
            let mut image = merge(results(plan, need, answers), &name(need.workload))?;
            image.refused_secrets = refused_secrets(&image, secrets, &need.image);
            Some(if workload.names_in_doubt.is_some() { withhold_failure(image) } else { image })
        };
        let unpulled = plan.needs.iter().filter(|need| need.probes.is_empty());
        let mut preloaded: BTreeSet<_> = unpulled.map(|need| shown(&need.image.image)).collect();
        let sandboxes = plan.kinds.iter().filter(|_| plan.has_sandbox).filter_map(|kind| {
            let result = probed(&kind.node, 0, "the sandbox image", answers);
            if result.reference.as_ref().is_some_and(Reference::is_loaded_by_hand) {
                preloaded.insert(result.image);
                return None;
            }
            merge(vec![(&kind.node, result)], "every pod's sandbox")
        });
        let all: Vec<_> = plan.needs.iter().filter_map(of_need).chain(sandboxes).collect();
        let alike = group_by(&all, |it| (&it.image, it.verdict, it.reason().map(Problem::of)));
        let mut images: Vec<_> = alike.into_iter().map(|group| join(&group)).collect();
        images.sort_by_key(|it| (Reverse(it.verdict), it.warnings.is_empty(), it.image.clone()));

        let results = answers.values().flatten().flat_map(|report| &report.results);
        let results =
            results.filter(|it| !it.reference.as_ref().is_some_and(Reference::is_loaded_by_hand));
        let mut leave_out = |what: String, reason: &str, is_a_gap| {
            if !not_checked.iter().any(|it| it.what == what) {
                not_checked.push(NotChecked { what, reason: reason.into(), is_a_gap });
            }
        };
        for &at in &plan.unplaced {
            let placement = plan.workloads[at].0.placement.as_ref();
            let is_due = placement.is_some_and(|it| !it.is_per_node && is_for_linux(it));
            leave_out(name(at), "no Linux node that is ready can run it", is_due);
        }
        for (at, (workload, _)) in plan.workloads.iter().enumerate() {
            if let Some(why) = &workload.names_in_doubt {
                let reason = format!("admission may give its pods other images, and {why}");
                leave_out(name(at), &reason, true);
            }
        }
        for image in preloaded {
            leave_out(image, "it is not pulled, so each new node must have it loaded", false);
        }
        for node in &plan.odd_nodes {
            let reason = "its registry settings differ from those of every node that was probed";
            leave_out(text::printable(node, 253), reason, true);
        }
        let is_probed = |kind: &&NodeKind| plan.requests.contains_key(&kind.node);
        Self {
            schema_version: SCHEMA_VERSION,
            images,
            hosts_needed: results.flat_map(|result| result.hosts_needed.clone()).collect(),
            node_kinds: plan.kinds.iter().filter(is_probed).cloned().collect(),
            not_checked,
        }
    }

    pub fn verdict(&self) -> Verdict {
        let gaps = self.not_checked.iter().filter(|it| it.is_a_gap).map(|_| Verdict::Incomplete);
        self.images.iter().map(|image| image.verdict).chain(gaps).max().unwrap_or(Verdict::Pass)
    }
}

fn shown(image: &str) -> String {
    diagnose::reference::shown(image, &Redactor::default())
}

fn probed(node: &str, job: usize, image: &str, answers: &Answers) -> ImageResult {
    let why = match answers.get(node) {
        Some(Ok(report)) if job < report.results.len() => return report.results[job].clone(),
        Some(Err(why)) => why.as_str(),
        _ => "the node was not asked",
    };
    let warnings = vec![forecast::not_probed(why)];
    ImageResult { warnings, ..ImageResult::empty(shown(image), Depth::Manifest) }
}

/// One for each kind of node, with the node that gave it.
fn results<'a>(plan: &'a Plan, need: &Need, answers: &Answers) -> Vec<(&'a String, ImageResult)> {
    let (workload, secrets) = &plan.workloads[need.workload];
    let shown = shown(&need.image.image);
    let references: Vec<_> =
        workload.images.iter().filter_map(|it| it.image.parse().ok()).collect();
    let running = workload.running.iter().filter(|it| it.image == need.image.image);
    let running: Vec<_> = running.filter_map(Running::digest).collect();
    let result = |&(kind, job): &(usize, usize)| {
        let node = &plan.kinds[kind].node;
        let mut result = ImageResult { image: shown.clone(), ..probed(node, job, &shown, answers) };
        // The probe is shared with other workloads, which may run other digests.
        let is_current = running.iter().all(|it| Some(it) == result.digest.as_ref());
        result.warnings.retain(|it| !(it.cause == Cause::TagMoved && is_current));
        if result.verdict == Verdict::Fail {
            diagnose::pod::annotate_result(&mut result, &need.image, secrets, &references);
        }
        (node, result)
    };
    need.probes.iter().map(result).collect()
}

/// Kubelet tries each login, so a refusal is of them all. The finding names only one, and copies of
/// a secret in several namespaces share a probe.
fn refused_secrets(
    audited: &AuditedImage,
    secrets: &PodSecrets,
    image: &PodImage,
) -> BTreeSet<String> {
    let is_refused =
        audited.failure.as_ref().is_some_and(|failure| failure.cause == Cause::BadCredentials);
    let Some(reference) = image.image.parse().ok().filter(|_| is_refused) else {
        return BTreeSet::new();
    };
    let has_login = |secret: &&PodSecret| matches!(&secret.state, SecretState::Usable(keyring) if !keyring.lookup(&reference).is_empty());
    secrets.0.iter().filter(has_login).map(ToString::to_string).collect()
}

/// A name that no pod may ever get proves no failure.
fn withhold_failure(mut image: AuditedImage) -> AuditedImage {
    if let Some(failure) = image.failure.take() {
        image.warnings.insert(0, forecast::name_in_doubt(failure));
        image.verdict = Verdict::Incomplete;
    }
    image
}

/// The worst of one workload's results, with the warnings of all.
fn merge(results: Vec<(&String, ImageResult)>, wanted_by: &str) -> Option<AuditedImage> {
    let pulls_somewhere = results.iter().any(|(_, result)| result.verdict == Verdict::Pass);
    let as_image = |(node, result): (&String, ImageResult)| {
        let mut result = platforms::excuse(result, pulls_somewhere);
        result.warnings.retain(|warning| !OF_THIS_NODE.contains(&warning.cause));
        let ImageResult { image, verdict, failure, warnings, digest, .. } = result;
        let (wanted_by, nodes) = ([wanted_by.to_owned()].into(), [node.clone()].into());
        AuditedImage {
            image,
            wanted_by,
            verdict,
            failure,
            warnings,
            digest,
            nodes,
            refused_secrets: BTreeSet::new(),
        }
    };
    let mut images: Vec<_> = results.into_iter().map(as_image).collect();
    images.sort_by_key(|image| Reverse(image.verdict));
    let worst = images.first()?.verdict;
    images.iter_mut().filter(|it| it.verdict != worst).for_each(|it| it.nodes.clear());
    Some(join(&images.iter().collect::<Vec<_>>()))
}

/// The first, with the workloads, the nodes and the distinct warnings of all.
fn join(images: &[&AuditedImage]) -> AuditedImage {
    let warnings = group_by(images.iter().flat_map(|it| &it.warnings), |&it| Problem::of(it));
    AuditedImage {
        wanted_by: images.iter().flat_map(|it| it.wanted_by.clone()).collect(),
        nodes: images.iter().flat_map(|it| it.nodes.clone()).collect(),
        refused_secrets: images.iter().flat_map(|image| image.refused_secrets.clone()).collect(),
        warnings: warnings.into_iter().map(|alike| alike[0].clone()).collect(),
        ..images[0].clone()
    }
}
