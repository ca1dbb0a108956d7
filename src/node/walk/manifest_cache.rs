//! What a long-running caller remembers of each image's manifests, since a GET costs pull quota.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    memo::lock,
    model::{Digest, Identity, LoginSource, Reference},
    registry::Plan,
};

const MAX_PLANS: usize = 4096;
/// A HEAD shows that a manifest is there, but only a GET that it can still be read.
const MAX_AGE: Duration = Duration::from_hours(24);

/// The password is left out on purpose: a plan is used only after the registry has just given its
/// digest to whoever asks, and a provider's password changes every few hours.
type Key = (Reference, Option<(String, LoginSource)>);

#[derive(Default)]
pub struct ManifestCache(Mutex<HashMap<Key, (Instant, Arc<Plan>)>>);

fn key(reference: &Reference, identity: &Identity) -> Key {
    let user = match identity {
        Identity::Kubelet(login) => Some((login.username.clone(), login.source.clone())),
        Identity::Runtime | Identity::Anonymous => None,
    };
    (reference.clone(), user)
}

impl ManifestCache {
    /// The plan that was made when the name last resolved to `digest`.
    pub(super) fn get(
        &self,
        reference: &Reference,
        identity: &Identity,
        digest: &Digest,
    ) -> Option<Arc<Plan>> {
        let (made, plan) = lock(&self.0).get(&key(reference, identity))?.clone();
        (made.elapsed() < MAX_AGE && plan.documents.first() == Some(digest)).then_some(plan)
    }

    pub(super) fn put(&self, reference: &Reference, identity: &Identity, plan: &Arc<Plan>) {
        let mut plans = lock(&self.0);
        if plans.len() >= MAX_PLANS {
            plans.clear();
        }
        plans.insert(key(reference, identity), (Instant::now(), plan.clone()));
    }

    /// Forgets the manifests of every other image.
    pub fn keep_only(&self, references: &HashSet<Reference>) {
        lock(&self.0).retain(|(reference, _), _| references.contains(reference));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_plan_holds_for_its_digest_and_for_a_day() {
        let (cache, image) = (ManifestCache::default(), "quay.io/a".parse().unwrap());
        let (documents, layers, others) = (vec![Digest::zero()], Vec::new(), Vec::new());
        let plan = Arc::new(Plan { documents, config: None, layers, others });
        cache.put(&image, &Identity::Runtime, &plan);
        let has = |digest| cache.get(&image, &Identity::Runtime, &digest).is_some();
        assert!(has(Digest::zero()) && !has(Digest::sha256(b"moved")));
        tokio::time::advance(MAX_AGE).await;
        assert!(!has(Digest::zero()));
    }
}
