//! How CRI-O comes from an image's name to the sources that it tries.

use std::{mem::discriminant, path::PathBuf, sync::Arc};

use super::{CrioFault, PolicyRule, RegistryTable, Serves};
use crate::model::{
    Classified, Host, LoginList, LoginProblem, Reference,
    profile::{CertsDir, Endpoint},
};

#[derive(Clone, Debug, Default)]
pub struct CrioRoute {
    /// The image's name as kubelet reads it, without its tag.
    pub kubelets_name: String,
    /// In the order in which they are tried. Only a short name has several.
    pub names: Vec<FullName>,
    /// The file whose alias or search list completed a short name.
    pub completed_by: Option<PathBuf>,
    /// The auth files that were looked in.
    pub logins: Vec<LoginList>,
    /// Credential helpers, which the probe does not run.
    pub unread_logins: Vec<LoginProblem>,
}

/// One reading of the image's name, with its registry.
#[derive(Clone, Debug)]
pub struct FullName {
    pub reference: Reference,
    pub table: Option<RegistryTable>,
    /// The mirrors, and last the registry's own location.
    pub sources: Vec<Source>,
    pub demand: Demand,
}

/// A source as a table lists it, or as the running daemon does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedSource {
    /// The image's name there.
    pub name: Reference,
    pub is_insecure: bool,
    /// None for the registry's own location.
    pub serves: Option<Serves>,
    pub blocked_by: Option<CrioFault>,
}

#[derive(Clone, Debug)]
pub struct Source {
    /// The image's name there.
    pub name: Reference,
    pub is_insecure: bool,
    /// None for the registry's own location.
    pub serves: Option<Serves>,
    pub certs_dir: CertsDir,
    pub state: SourceState,
}

#[derive(Clone, Debug)]
pub enum SourceState {
    Tried(Arc<Endpoint>),
    /// A mirror for digests only, where the name has a tag, or the other way round.
    ForOtherNames,
    /// CRI-O fails at it before any request, and goes on to the next.
    Unusable(CrioFault),
}

/// What the signature policy asks of an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Demand {
    Nothing,
    Rejects(PolicyRule),
    Signature {
        rule: PolicyRule,
        /// A GPG signature, which is never kept beside the image.
        needs_gpg: bool,
    },
    /// The namespaces that use the image have policies that differ. This is the strictest rule.
    Differs(PolicyRule),
}

/// What CRI-O's error for a pull says of one source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceError {
    /// The source is named only where there are several, or where its manifest was asked for.
    pub name: Option<Reference>,
    /// The host that did not answer `GET /v2/`.
    pub pinged: Option<Host>,
    pub is_blocked: bool,
    /// A table's location made of the name something that is no name.
    pub is_misnamed: bool,
    pub classified: Option<Classified>,
}

impl Demand {
    /// The one demand of several namespaces' policies.
    pub fn of_all(all: Vec<Self>) -> Self {
        let are_alike = all.windows(2).all(|two| discriminant(&two[0]) == discriminant(&two[1]));
        let strictness = |demand: &Self| match demand {
            Self::Nothing => 0,
            Self::Signature { needs_gpg: true, .. } => 1,
            Self::Signature { .. } => 2,
            Self::Rejects(_) | Self::Differs(_) => 3,
        };
        match all.into_iter().max_by_key(strictness) {
            Some(Self::Rejects(rule) | Self::Signature { rule, .. }) if !are_alike => {
                Self::Differs(rule)
            }
            strictest => strictest.unwrap_or(Self::Nothing),
        }
    }
}

impl Source {
    pub fn endpoint(&self) -> Option<&Arc<Endpoint>> {
        if let SourceState::Tried(endpoint) = &self.state { Some(endpoint) } else { None }
    }

    pub fn fault(&self) -> Option<&CrioFault> {
        if let SourceState::Unusable(fault) = &self.state { Some(fault) } else { None }
    }

    pub fn is_blocked(&self) -> bool {
        matches!(self.fault(), Some(CrioFault::Blocked { .. }))
    }
}

impl CrioRoute {
    pub fn sources(&self) -> impl DoubleEndedIterator<Item = &Source> {
        self.names.iter().flat_map(|name| &name.sources)
    }

    /// The source that `endpoint` stands for, with its name.
    pub fn source_of(&self, endpoint: &Endpoint) -> Option<(&FullName, &Source)> {
        let is_it = |source: &&Source| {
            source.endpoint().is_some_and(|own| {
                own.address == endpoint.address && own.moved_prefix == endpoint.moved_prefix
            })
        };
        self.names.iter().find_map(|name| Some((name, name.sources.iter().find(is_it)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namespaces_whose_policies_differ_have_no_one_demand() {
        let rule = || PolicyRule { file: "/p.json".into(), scope: None };
        let signature = |needs_gpg| Demand::Signature { rule: rule(), needs_gpg };
        for (all, expected) in [
            (vec![], Demand::Nothing),
            (vec![Demand::Rejects(rule()), Demand::Rejects(rule())], Demand::Rejects(rule())),
            (vec![Demand::Nothing, Demand::Rejects(rule())], Demand::Differs(rule())),
            (vec![signature(false), Demand::Nothing], Demand::Differs(rule())),
            // The demand that an image may meet, so that no namespace fails for another's.
            (vec![signature(true), signature(false)], signature(false)),
        ] {
            assert_eq!(Demand::of_all(all), expected);
        }
    }
}
