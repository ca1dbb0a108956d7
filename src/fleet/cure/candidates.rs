//! A change that may cure a workload, and the trial that would show it.

use super::case::Case;
use crate::model::{
    FetchedSecret,
    cure::{Change, Proposal},
};

/// Asking the registry for an image, with these secrets and no others.
#[derive(Clone, Debug)]
pub struct Trial {
    pub image: String,
    pub secrets: Vec<FetchedSecret>,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub(super) changes: Vec<Change>,
    pub(super) proof: Proof,
    /// The pull without the changes. If that passes too, then a trial from here shows nothing.
    pub(super) control: Option<Trial>,
}

/// What it takes for a candidate to be offered.
#[derive(Clone, Debug)]
pub(super) enum Proof {
    /// The probe has tried it.
    Given,
    /// The trial must pass.
    Pass(Trial),
    /// The trial must not fail. It may be that the registry cannot be reached from here.
    NoFailure(Trial),
    /// It cannot be tried, and is the last resort.
    None,
}

impl Candidate {
    pub(super) fn new(changes: Vec<Change>, proof: Proof) -> Self {
        Self { changes, proof, control: None }
    }

    pub(super) fn proposal(&self, tried: bool) -> Proposal {
        Proposal { changes: self.changes.clone(), tried }
    }
}

impl Case {
    /// Its own image, with these secrets.
    pub(super) fn trial_with(&self, secrets: Vec<FetchedSecret>) -> Trial {
        Trial { image: self.image.clone(), secrets }
    }

    /// This image, with its own secrets.
    pub(super) fn trial_of(&self, image: &str) -> Trial {
        Trial { image: image.into(), secrets: self.secrets.clone() }
    }
}
