//! Cures that give a workload a login that works.
//!
//! A secret is tried only for its own namespace, and only on an image that one of its keys matches.

use super::{
    candidates::{Candidate, Proof},
    case::Case,
    images::has_local_name,
};
use crate::model::{
    Cause, FetchedSecret, Keyring, Login, Mistake, Reference, SecretFlaw, SecretState, Stage,
    cure::{Change, Obstacle, RestartReason, StoredSecret, is_object_name},
};

/// Each one that is refused counts against its account.
const MAX_SECRETS_TRIED: usize = 5;
const CONFIG_KEY: &str = ".dockerconfigjson";
/// The one key for Docker Hub that every tool reads.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

/// A case's image, with the logins that it has and could have.
pub struct Logins<'a> {
    case: &'a Case,
    image: Reference,
    own: Vec<Login>,
    stored: &'a [StoredSecret],
}

fn keyring(secret: &FetchedSecret) -> Option<Keyring> {
    match secret.parse().state {
        SecretState::Usable(keyring) => Some(keyring),
        _ => None,
    }
}

fn logins(secret: &FetchedSecret, image: &Reference) -> Vec<Login> {
    keyring(secret).map(|keyring| keyring.lookup(image)).unwrap_or_default()
}

impl<'a> Logins<'a> {
    /// `stored` are the secrets of the case's namespace.
    pub fn of(case: &'a Case, stored: &'a [StoredSecret]) -> Option<Self> {
        // A static pod can name no secret.
        if case.workload.as_ref().is_some_and(|live| live.obstacle == Some(Obstacle::StaticPod)) {
            return None;
        }
        let image = case.reference()?;
        let own = case.own_secrets().merged().keyring.lookup(&image);
        Some(Self { case, image, own, stored })
    }

    /// The pod's secret for this image, if kubelet failed for want of a login and the secret was
    /// written after that.
    pub fn changed_secret(&self) -> Option<&str> {
        let error = self.case.kubelet_error.as_ref()?;
        let was_refused = matches!(error.stage(), Some(Stage::Auth))
            || error.cause().is_some_and(|cause| {
                use Cause::{CredentialsUnusable, ManifestForbidden, ManifestRateLimited};
                [CredentialsUnusable, ManifestForbidden, ManifestRateLimited].contains(&cause)
            });
        let last_try = self.case.last_try.filter(|_| was_refused)?;
        let changed = self.stored.iter().find(|secret| {
            secret.is_pull_secret
                && self.case.names(&secret.fetched.name)
                && secret.written.is_some_and(|written| written >= last_try)
                && !logins(&secret.fetched, &self.image).is_empty()
        });
        changed.map(|secret| secret.fetched.name.as_str())
    }

    /// Those that need nothing from the user, the smallest change first.
    pub fn candidates(&self) -> Vec<Candidate> {
        if !self.may_cure() {
            return Vec::new();
        }
        let mut found: Vec<_> = self.late_account().into_iter().collect();
        found.extend(self.other_secrets());
        let mut found: Vec<_> = found.into_iter().map(|found| self.controlled(found)).collect();
        found.splice(..0, self.removal());
        found
    }

    fn may_cure(&self) -> bool {
        let failure = &self.case.failure;
        match failure.mistake.as_deref() {
            Some(
                Mistake::NoSecret { .. } | Mistake::PullSecret { .. } | Mistake::MissingRole { .. },
            ) => true,
            // Some registries hide a private repository behind a 404.
            None if self.own.is_empty() && failure.cause == Cause::ManifestNotFound => true,
            None if self.own.is_empty() && failure.cause == Cause::ManifestRateLimited => true,
            None => {
                failure.cause == Cause::ManifestForbidden
                    || (failure.stage == Stage::Auth && failure.cause != Cause::TokenService)
            }
            Some(_) => false,
        }
    }

    /// A quota is counted for the node's address, and a malformed secret fails a public image too.
    fn controlled(&self, candidate: Candidate) -> Candidate {
        let is_comparable = self.own.is_empty()
            && self.case.failure.cause != Cause::ManifestRateLimited
            && self.malformed().is_empty();
        Candidate { control: is_comparable.then(|| self.case.trial_with(Vec::new())), ..candidate }
    }

    fn flaw(&self) -> Option<(&'a str, &'a SecretFlaw)> {
        match self.case.failure.mistake.as_deref()? {
            Mistake::PullSecret { secret, flaw, .. } => Some((&secret.name, flaw)),
            _ => None,
        }
    }

    /// The secret that the pod names and the namespace lacks, if one can have that name.
    fn missing(&self) -> Option<&'a str> {
        let (name, flaw) = self.flaw()?;
        let is_missing = matches!(flaw, SecretFlaw::Missing | SecretFlaw::InOtherNamespace { .. });
        (is_missing && is_object_name(name) && self.case.names(name)).then_some(name)
    }

    /// Kubelet fails every pull of a pod that names one of these.
    fn malformed(&self) -> Vec<&'a str> {
        let is_malformed =
            |secret: &&FetchedSecret| matches!(secret.parse().state, SecretState::Malformed(_));
        self.case.secrets.iter().filter(is_malformed).map(|secret| secret.name.as_str()).collect()
    }

    /// `changes`, and the removal of any secret that would make them useless.
    fn with_removals(&self, changes: impl IntoIterator<Item = Change>) -> Vec<Change> {
        let removal = |name: &str| Change::RemoveSecret { name: name.into() };
        changes.into_iter().chain(self.malformed().into_iter().map(removal)).collect()
    }

    /// For a secret that only stands in the way.
    fn removal(&self) -> Option<Candidate> {
        let removed = match self.flaw()? {
            (_, SecretFlaw::Malformed) => self.malformed(),
            (name, SecretFlaw::RefusedForPublicImage) if !self.serves_another_image(name) => {
                vec![name]
            }
            _ => return None,
        };
        let mut kept = self.case.secrets.clone();
        kept.retain(|secret| !removed.contains(&secret.name.as_str()));
        let mut of_account = self.case.workload.iter().flat_map(|live| &live.account_secrets);
        let comes_back = kept.is_empty() && of_account.any(|name| removed.contains(&name.as_str()));
        let changes = removed.iter().map(|&name| Change::RemoveSecret { name: name.into() });
        let proof = Proof::Pass(self.case.trial_with(kept));
        (!comes_back && !removed.is_empty()).then(|| Candidate::new(changes.collect(), proof))
    }

    fn serves_another_image(&self, name: &str) -> bool {
        let secret = self.case.secrets.iter().find(|secret| secret.name == name);
        let images = self.case.workload.iter().flat_map(|live| &live.template.images);
        let others = images.filter(|(container, _)| !self.case.containers.contains(container));
        let mut others = others.filter_map(|(_, image)| image.parse::<Reference>().ok());
        secret.is_some_and(|secret| others.any(|image| !logins(secret, &image).is_empty()))
    }

    /// The stored secrets that have a login for the image which the pod has not tried.
    fn unused(&self) -> Vec<&'a StoredSecret> {
        let mut secrets: Vec<_> = self.stored.iter().collect();
        let of_account = |name: &String| {
            self.case.workload.as_ref().is_some_and(|live| live.account_secrets.contains(name))
        };
        secrets.sort_by_key(|secret| {
            let name = &secret.fetched.name;
            (!of_account(name), !secret.is_pull_secret, std::cmp::Reverse(secret.written))
        });
        let mut known = self.own.clone();
        secrets.retain(|secret| {
            let logins = logins(&secret.fetched, &self.image);
            let is_new = logins.iter().any(|login| {
                !known
                    .iter()
                    .any(|old| old.username == login.username && old.secret == login.secret)
            });
            let is_usable = secret.is_pull_secret || self.case.names(&secret.fetched.name);
            known.extend(logins.into_iter().filter(|_| is_usable));
            is_new && is_usable
        });
        secrets.truncate(MAX_SECRETS_TRIED);
        secrets
    }

    /// Untried, a secret is offered only to a pod that has no login at all.
    fn proof(&self, secret: FetchedSecret) -> Proof {
        let trial = self.case.trial_with(vec![secret]);
        let is_refused = self.case.failure.cause != Cause::ManifestNotFound;
        if self.own.is_empty() && is_refused { Proof::NoFailure(trial) } else { Proof::Pass(trial) }
    }

    /// A pod gets its service account's secrets when it is made, if its template names none.
    fn late_account(&self) -> Option<Candidate> {
        let live = self.case.workload.as_ref().filter(|live| live.template.secrets.is_empty())?;
        let secret = self.unused().into_iter().find(|secret| {
            secret.is_pull_secret && live.account_secrets.contains(&secret.fetched.name)
        })?;
        let restart = Change::Restart { reason: RestartReason::ServiceAccount };
        Some(Candidate::new(vec![restart], self.proof(secret.fetched.clone())))
    }

    fn other_secrets(&self) -> Vec<Candidate> {
        let is_fixed = self.case.workload.as_ref().is_some_and(|live| live.obstacle.is_some());
        let candidate = |secret: &StoredSecret| {
            let mut tried = secret.fetched.clone();
            let from = tried.name.clone();
            let copy = |to: &str| Change::CopySecret {
                from: from.clone(),
                key: secret.key.clone(),
                to: to.into(),
            };
            let changes = match self.missing() {
                _ if !secret.is_pull_secret => {
                    tried.name = self.free_name(&format!("{from}-pull"));
                    vec![copy(&tried.name), Change::AddSecret { name: tried.name.clone() }]
                }
                // The spec cannot be edited, but the secret that it names can be made.
                Some(missing) if is_fixed && secret.key == CONFIG_KEY => vec![copy(missing)],
                _ => vec![Change::AddSecret { name: from.clone() }],
            };
            Candidate::new(self.with_removals(changes), self.proof(tried))
        };
        self.unused().into_iter().map(candidate).collect()
    }

    /// The last resort: a login that only the user has.
    pub fn new_credentials(&self) -> Option<Candidate> {
        let mistake = self.case.failure.mistake.as_deref()?;
        let needs_login = matches!(mistake, Mistake::NoSecret { .. } | Mistake::PullSecret { .. });
        if !needs_login || (has_local_name(&self.image) && self.own.is_empty()) {
            return None;
        }
        let created = |secret: &str| Change::NewCredentials {
            secret: secret.into(),
            registry: self.key(&self.image.registry.to_string()),
            replaces: None,
            managed_by: None,
        };
        let changes = self.missing().map(created).or_else(|| self.replacement()).map_or_else(
            || {
                let host = self.image.registry.name().to_lowercase().replace(['.', ':', '_'], "-");
                let name = self.free_name(&format!("{}-login", host.trim_start_matches('-')));
                vec![created(&name), Change::AddSecret { name }]
            },
            |change| vec![change],
        );
        Some(self.controlled(Candidate::new(self.with_removals(changes), Proof::None)))
    }

    /// A secret is overwritten only if the refused login is all that it holds, and is no good for
    /// any repository.
    fn replacement(&self) -> Option<Change> {
        use SecretFlaw::{Expired, Refused, RefusedForPublicImage};
        let (name, flaw) = self.flaw()?;
        let is_dead = match flaw {
            Expired { .. } => true,
            Refused | RefusedForPublicImage => self.case.failure.cause == Cause::BadCredentials,
            _ => false,
        };
        let secret = self.stored.iter().find(|secret| secret.fetched.name == name)?;
        let keyring = keyring(&secret.fetched).filter(|_| is_dead && secret.key == CONFIG_KEY)?;
        let [key] = keyring.keys().collect::<Vec<_>>()[..] else { return None };
        let is_plain = key.bytes().all(|b| b.is_ascii_alphanumeric() || b".:/_-".contains(&b));
        let is_alone = keyring.lists().iter().all(|list| !list.has_helpers);
        (is_plain && is_alone).then_some(Change::NewCredentials {
            secret: name.into(),
            registry: self.key(key),
            replaces: Some(secret.version.clone()?),
            managed_by: secret.manager.clone(),
        })
    }

    fn key(&self, key: &str) -> String {
        let is_hub = self.image.is_docker_hub() && ["docker.io", "index.docker.io"].contains(&key);
        if is_hub { DOCKER_HUB_KEY.into() } else { key.into() }
    }

    fn free_name(&self, wanted: &str) -> String {
        let is_free = |name: &String| {
            !self.case.names(name) && self.stored.iter().all(|secret| secret.fetched.name != *name)
        };
        let numbered = (2..100).map(|number| format!("{wanted}-{number}"));
        let free = std::iter::once(wanted.to_owned()).chain(numbered).find(is_free);
        free.filter(|name| is_object_name(name)).unwrap_or_else(|| "registry-login".into())
    }
}
