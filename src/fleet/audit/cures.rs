//! The failures of a release as cases for the cures that `why` has, and what comes of those.

use std::collections::HashMap;

use super::{
    image::AuditedImage,
    plan::{Need, Planned},
};
use crate::{
    diagnose,
    fleet::cure::Case,
    model::{
        Finding, ImageResult, Mistake, SecretFlaw,
        cure::{Change, LiveWorkload, Proposal, Revision, Template},
    },
};

#[derive(Default)]
pub struct Cures {
    /// By [`Failure::id`].
    pub proposals: HashMap<usize, Proposal>,
    /// By the name of a missing secret, another namespace that has one of that name.
    pub elsewhere: HashMap<String, String>,
}

/// One image that one workload could not pull.
pub struct Failure {
    pub id: usize,
    /// Such as `deployment/web`.
    pub workload: String,
    pub case: Case,
}

impl Failure {
    pub(super) fn new(id: usize, need: &Need, planned: &Planned, finding: Finding) -> Self {
        let workload = &planned.workload;
        let mut template =
            Template { secrets: workload.secret_names.clone(), ..Template::default() };
        for image in &workload.images {
            let written = workload.written.get(&image.image).and_then(|own| own.name.as_ref());
            let name = written.unwrap_or(&image.image);
            template.images.extend(image.users.iter().map(|user| (user.clone(), name.clone())));
        }
        let namespace = workload.namespace.clone();
        let case = Case {
            containers: need.image.users.clone(),
            pull_policy: need.image.pull_policy,
            workload: Some(LiveWorkload { template, ..LiveWorkload::default() }),
            ..Case::new(namespace, need.image.image.clone(), planned.fetched.clone(), finding)
        };
        Self { id, workload: workload.name.clone(), case }
    }

    /// `live` is the cluster's workload of this name. The release would be its next revision.
    pub fn follows(&mut self, live: LiveWorkload) {
        if let Some(own) = &mut self.case.workload {
            let next = Revision { template: own.template.clone(), ..Revision::default() };
            own.revisions = live.revisions.into_iter().chain([next]).collect();
        }
    }

    pub fn missing_secret(&self) -> Option<&str> {
        match self.case.failure.mistake.as_deref()? {
            Mistake::PullSecret { secret, flaw: SecretFlaw::Missing, .. } => Some(&secret.name),
            _ => None,
        }
    }
}

impl Cures {
    pub(super) fn locate_missing_secret(&self, result: &mut ImageResult) {
        let mistake = result.failure.as_ref().and_then(|failure| failure.mistake.as_deref());
        if let Some(Mistake::PullSecret { secret, registry, flaw: SecretFlaw::Missing }) = mistake
            && let Some(namespace) = self.elsewhere.get(&secret.name)
        {
            let flaw = SecretFlaw::InOtherNamespace { namespace: namespace.clone() };
            let mistake =
                Mistake::PullSecret { secret: secret.clone(), registry: registry.clone(), flaw };
            diagnose::mistake::lead(result, mistake);
        }
    }

    /// A secret is better made or changed as the finding says, which knows where that one is.
    pub(super) fn apply(&self, id: usize, image: &mut AuditedImage) {
        let writes_a_secret = |change: &Change| {
            matches!(change, Change::NewCredentials { .. } | Change::CopySecret { .. })
        };
        let Some(proposal) = self.proposals.get(&id) else { return };
        if !proposal.changes.iter().any(writes_a_secret) {
            let failure = image.failure.take();
            image.failure = failure.map(|failure| diagnose::cure::in_manifest(failure, proposal));
            image.cure = Some(proposal.clone());
        }
    }
}
