//! The verdict on one image of one workload, from its probes on each kind of node.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    cures::{Cures, Failure},
    image::{AuditedImage, join},
    plan::{Need, Plan, Planned, Probe},
    platforms,
    rewrite::{CopyReason, ImageCopy},
};
use crate::{
    diagnose::{self, forecast, from_caller, release},
    model::{
        Cause, Depth, Finding, ImageResult, Mistake, PodSecret, PodSecrets, Quoted, Redactor,
        Reference, SecretState, Source, Stage, Verdict, inventory::Running,
    },
};

/// They are about the node that stood in, and not about a fresh one.
const OF_THIS_NODE: [Cause; 3] = [Cause::Leaked, Cause::Scanner, Cause::ConfigStale];

/// By node.
pub type Answers = BTreeMap<String, Answer>;

/// What came of a node's request. The results are in the order of its jobs.
pub enum Answer {
    FromNode(Vec<ImageResult>),
    /// The registries were asked from where the command runs.
    FromCaller {
        results: Vec<Option<ImageResult>>,
        /// None if the user asked for this view.
        why_unseen: Option<Quoted>,
    },
}

/// A probe's own result, and where it ran.
pub(super) struct Probed<'a> {
    pub result: ImageResult,
    origin: Origin<'a>,
    /// The pull passed there, whatever is then made of that.
    was_pulled: bool,
}

#[derive(Clone, Copy)]
enum Origin<'a> {
    Node(&'a String),
    Caller { why_unseen: Option<&'a Quoted> },
}

impl<'a> Probed<'a> {
    fn node(&self) -> Option<&'a String> {
        if let Origin::Node(node) = self.origin { Some(node) } else { None }
    }

    /// Keeps of the caller's result what holds for a node.
    fn for_a_node(self, knows_platforms: bool) -> Self {
        let Origin::Caller { why_unseen } = self.origin else { return self };
        let mut result = self.result;
        if result.failure.as_ref().is_some_and(|failure| failure.cause == Cause::NoPlatform) {
            if knows_platforms {
                return Self { result, ..self };
            }
            result.failure = result.failure.map(release::platform_is_assumed);
        }
        Self { result: from_caller::before_deploy(result, why_unseen), ..self }
    }
}

pub(super) struct Judged {
    pub image: AuditedImage,
    pub copy: Option<ImageCopy>,
    /// It has a new name, and its old one gave no digest to compare with.
    pub lacks_original: bool,
    /// Every pull went to its end on a node, so all the hosts that it needs are known.
    pub saw_all_hosts: bool,
}

pub(super) fn shown(image: &str) -> String {
    diagnose::reference::shown(image, &Redactor::default())
}

pub(super) fn probed<'a>(
    plan: &'a Plan,
    at: Probe,
    image: &str,
    answers: &'a Answers,
) -> Probed<'a> {
    let node = &plan.kinds[at.kind].node;
    let (found, origin, why) = match answers.get(node) {
        Some(Answer::FromNode(results)) => (results.get(at.job), Origin::Node(node), None),
        Some(Answer::FromCaller { results, why_unseen }) => {
            let why_unseen = why_unseen.as_ref();
            (
                results.get(at.job).and_then(Option::as_ref),
                Origin::Caller { why_unseen },
                why_unseen,
            )
        }
        None => (None, Origin::Node(node), None),
    };
    let result = found.cloned().unwrap_or_else(|| {
        let warnings =
            vec![forecast::not_probed(why.map_or("the node was not asked", Quoted::as_str))];
        ImageResult { warnings, ..ImageResult::empty(shown(image), Depth::Manifest) }
    });
    Probed { was_pulled: result.verdict == Verdict::Pass, result, origin }
}

/// Those that a change to a workload might cure. What is only left to copy needs none.
pub fn failures(plan: &Plan, answers: &Answers) -> Vec<Failure> {
    let no_cures = Cures::default();
    let failure = |(id, need): (usize, &Need)| {
        let judged = judge(plan, id, answers, &no_cures).filter(|judged| judged.copy.is_none())?;
        Some(Failure::new(id, need, &plan.workloads[need.workload], judged.image.failure?))
    };
    plan.needs.iter().enumerate().filter_map(failure).collect()
}

/// `id` is the index of a need. None for an image that is not pulled.
pub(super) fn judge(plan: &Plan, id: usize, answers: &Answers, cures: &Cures) -> Option<Judged> {
    let need = &plan.needs[id];
    let planned = &plan.workloads[need.workload];
    let name = &need.image.image;
    let original = need.original.map(|at| probed(plan, at, name, answers).result.digest);
    let old_name = planned.workload.originals.get(name);
    let reference = name.parse::<Reference>().ok();
    let has_login = reference.as_ref().is_some_and(|new| logins(&planned.secrets, new).count() > 0);
    let mut copy = None;
    let mut probes = Vec::new();
    for &at in &need.probes {
        let mut probe = probed(plan, at, name, answers);
        probe.result.image = shown(name);
        adapt(&mut probe.result, need, planned);
        cures.locate_missing_secret(&mut probe.result);
        let mut probe = probe.for_a_node(plan.knows_platforms);
        let digest = original.as_ref().and_then(Option::as_ref);
        let needed = old_name
            .and_then(|old| ImageCopy::needed([old, name], digest, &probe.result, has_login));
        if let Some((needed, new)) = needed.zip(reference.as_ref()) {
            word_as_a_copy(&mut probe.result, needed.reason, new);
            copy.get_or_insert(needed);
        }
        diagnose::mention::soften(&mut probe.result, planned.workload.mention);
        probes.push(probe);
    }
    let saw_all_hosts = probes.iter().all(|probe| probe.was_pulled && probe.node().is_some());
    let mut image = merge(probes, &planned.name())?;
    let is_refused = image.failure.as_ref().is_some_and(|failure| {
        let is_about_login =
            matches!(failure.mistake.as_deref(), None | Some(Mistake::PullSecret { .. }));
        failure.cause == Cause::BadCredentials && is_about_login
    });
    // Kubelet tries each login, so a refusal is of them all. The finding names only one, and copies
    // of a secret in several namespaces share a probe.
    if let Some(reference) = reference.filter(|_| is_refused) {
        let refused = logins(&planned.secrets, &reference).map(ToString::to_string);
        image.refused_secrets = refused.collect();
    }
    if planned.workload.names_in_doubt.is_some() {
        withhold_failure(&mut image);
    }
    cures.apply(id, &mut image);
    image.managed_by.extend(planned.workload.manager.clone());
    let place = planned.workload.written.get(name).and_then(|written| written.place.clone());
    image.sources.extend(place.map(|place| Source { object: planned.name(), place }));
    Some(Judged { image, copy, lacks_original: original == Some(None), saw_all_hosts })
}

/// Makes the result of a probe that several workloads share this workload's own.
fn adapt(result: &mut ImageResult, need: &Need, planned: &Planned) {
    let Planned { workload, secrets, .. } = planned;
    let name = &need.image.image;
    let running = workload.running.iter().filter(|running| running.image == *name);
    let is_current =
        running.filter_map(Running::digest).all(|digest| Some(digest) == result.digest);
    result.warnings.retain(|warning| !(warning.cause == Cause::TagMoved && is_current));
    diagnose::pod::for_plugin(result);
    let unread = secrets.0.iter().filter(|secret| matches!(secret.state, SecretState::Unread(_)));
    let unread: Vec<String> = unread.map(ToString::to_string).collect();
    if result.verdict == Verdict::Incomplete
        && !unread.is_empty()
        && let Some(reason) = result.warnings.first_mut()
        && reason.stage == Stage::Auth
    {
        *reason = release::for_want_of(reason.clone(), &unread);
    }
    if result.verdict != Verdict::Fail {
        return;
    }
    // A secret for the old registry is no mistake while the images move.
    let names = workload.images.iter().map(|image| &image.image).chain(workload.originals.values());
    let references: Vec<_> = names.filter_map(|name| name.parse().ok()).collect();
    diagnose::pod::annotate_result(result, &need.image, secrets, &references);
    let for_input = |mut failure: Finding| {
        let secret = failure.mistake.as_deref().and_then(Mistake::secret);
        if secret.is_some_and(|secret| workload.secrets_in_input.contains(&secret.name)) {
            failure = release::of_secret_in_input(failure);
        }
        let admitted = workload.originals.get(name).unwrap_or(name);
        match workload.written.get(name).filter(|written| written.name.as_ref() != Some(admitted)) {
            Some(written) => {
                release::admitted_as(failure, written.name.as_deref().map(shown).as_deref())
            }
            None => failure,
        }
    };
    result.failure = result.failure.take().map(for_input);
}

fn word_as_a_copy(result: &mut ImageResult, reason: CopyReason, new: &Reference) {
    match reason {
        CopyReason::Missing => {
            let failure = result.failure.take();
            result.failure = failure.map(|failure| release::not_copied(failure, &new.registry));
            result.warnings.retain(|warning| warning.cause != Cause::CredentialsUnusable);
        }
        CopyReason::Differs => {
            result.warnings.retain(|warning| warning.cause != Cause::TagMoved);
            result.warnings.push(release::copy_differs(&new.registry));
        }
    }
}

/// The secrets that have a login for the image.
fn logins<'a>(
    secrets: &'a PodSecrets,
    image: &'a Reference,
) -> impl Iterator<Item = &'a PodSecret> {
    secrets.0.iter().filter(move |secret| match &secret.state {
        SecretState::Usable(keyring) => !keyring.lookup(image).is_empty(),
        _ => false,
    })
}

/// A name that no pod may ever get proves no failure.
fn withhold_failure(image: &mut AuditedImage) {
    if let Some(failure) = image.failure.take() {
        image.warnings.insert(0, forecast::name_in_doubt(failure));
        image.verdict = Verdict::Incomplete;
    }
}

/// The worst of one workload's results, with the warnings of all.
pub(super) fn merge(probes: Vec<Probed<'_>>, wanted_by: &str) -> Option<AuditedImage> {
    let pulls_somewhere = probes.iter().any(|probe| probe.was_pulled);
    let as_image = |probe: Probed<'_>| {
        let node = probe.node();
        let mut result = platforms::excuse(probe.result, pulls_somewhere);
        result.warnings.retain(|warning| !OF_THIS_NODE.contains(&warning.cause));
        AuditedImage {
            image: result.image,
            wanted_by: [wanted_by.to_owned()].into(),
            sources: BTreeSet::new(),
            managed_by: Vec::new(),
            cure: None,
            verdict: result.verdict,
            failure: result.failure,
            warnings: result.warnings,
            digest: result.digest,
            nodes: node.into_iter().cloned().collect(),
            refused_secrets: BTreeSet::new(),
        }
    };
    let mut images: Vec<_> = probes.into_iter().map(as_image).collect();
    images.sort_by_key(|image| Reverse(image.verdict));
    let worst = images.first()?.verdict;
    images.iter_mut().filter(|image| image.verdict != worst).for_each(|image| image.nodes.clear());
    Some(join(&images.iter().collect::<Vec<_>>()))
}
