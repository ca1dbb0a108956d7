//! One entry of an audit's `images`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    fleet::problem::{Problem, group_by},
    model::{
        Cause, Digest, Finding, Mistake, Source, Verdict,
        cure::{Manager, Proposal},
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditedImage {
    pub image: String,
    /// Each is `NAMESPACE/KIND/NAME`.
    pub wanted_by: BTreeSet<String>,
    /// Where the input names it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub sources: BTreeSet<Source>,
    /// The charts and applications that those objects come from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub managed_by: Vec<Manager>,
    pub verdict: Verdict,
    pub failure: Option<Finding>,
    /// The change to the input that the failure's fix describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cure: Option<Proposal>,
    /// When the verdict is `incomplete`, the first of these says why.
    pub warnings: Vec<Finding>,
    pub digest: Option<Digest>,
    /// The probed nodes that gave this verdict.
    pub nodes: BTreeSet<String>,
    /// The workloads' secrets whose logins were refused, each as `NAMESPACE/NAME`.
    #[serde(default)]
    pub refused_secrets: BTreeSet<String>,
}

/// Equal for the findings that have one fix.
#[derive(PartialEq, Eq, Hash)]
pub struct Fixable<'a> {
    problem: Problem<'a>,
    mistake: Option<&'a Mistake>,
}

impl<'a> Fixable<'a> {
    pub fn of(finding: &'a Finding) -> Self {
        Self { problem: Problem::of(finding), mistake: finding.mistake.as_deref() }
    }
}

impl AuditedImage {
    pub fn reason(&self) -> Option<&Finding> {
        self.failure.as_ref().or(self.warnings.first().filter(|_| self.verdict != Verdict::Pass))
    }

    /// The warnings, but for the one that says why the verdict is `incomplete`. That no node was
    /// seen is no warning about the image, and a secret that the failure is about is none either.
    pub fn other_warnings(&self) -> impl Iterator<Item = &Finding> {
        let others = self.warnings.iter().skip(usize::from(self.verdict == Verdict::Incomplete));
        let blamed = self.failure.as_ref().and_then(|failure| failure.subject.as_deref());
        others.filter(move |warning| {
            let is_repeated = warning.cause == Cause::CredentialsUnusable
                && blamed.is_some()
                && warning.subject.as_deref() == blamed;
            warning.cause != Cause::NotSeenFromNode && !is_repeated
        })
    }
}

/// The first, with the workloads, the nodes and the distinct warnings of all.
pub(super) fn join(images: &[&AuditedImage]) -> AuditedImage {
    let warnings = images.iter().flat_map(|image| &image.warnings);
    let warnings = group_by(warnings, |&warning| Problem::of(warning));
    let managers = group_by(images.iter().flat_map(|image| &image.managed_by), |&manager| manager);
    AuditedImage {
        managed_by: managers.into_iter().map(|same| same[0].clone()).collect(),
        wanted_by: images.iter().flat_map(|image| image.wanted_by.clone()).collect(),
        sources: images.iter().flat_map(|image| image.sources.clone()).collect(),
        nodes: images.iter().flat_map(|image| image.nodes.clone()).collect(),
        refused_secrets: images.iter().flat_map(|image| image.refused_secrets.clone()).collect(),
        warnings: warnings.into_iter().map(|alike| alike[0].clone()).collect(),
        ..images[0].clone()
    }
}
