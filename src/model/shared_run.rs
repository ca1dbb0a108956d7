//! What the nodes of one run share, so that together they do a registry no more harm than one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// What one node is told of the run. The default is a run of this node alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SharedRun {
    /// Random, and never saved. Without it, no password can be guessed from a login's id.
    pub key: String,
    pub share: Share,
    /// Takes the place of `share` for a registry that only some of the nodes ask.
    pub registry_shares: BTreeMap<String, Share>,
    /// The pulls that this node has already spent in the run.
    pub spent: u64,
    /// The ids of logins that are not to be sent again.
    pub refused_logins: BTreeSet<String>,
}

/// What a node tells the run afterwards.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunUsage {
    pub refused_logins: BTreeSet<String>,
    pub spent: u64,
}

/// One node's place among those that draw on the same pull quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Share {
    /// It counts from 0.
    pub index: u64,
    pub of: u64,
}

impl Default for Share {
    fn default() -> Self {
        Self { index: 0, of: 1 }
    }
}

impl Share {
    /// This node's part of half of the pulls that are `left`. The first nodes get the remainder.
    pub fn of_half(self, left: u64) -> u64 {
        (left / 2).saturating_sub(self.index).div_ceil(self.of.max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_add_up_to_half() {
        for (left, nodes) in [(0, 1), (1, 1), (29, 1), (30, 4), (100, 7), (100, 1000)] {
            let shares = (0..nodes).map(|index| Share { index, of: nodes }.of_half(left));
            assert_eq!(shares.sum::<u64>(), left / 2, "{left} among {nodes}");
        }
    }
}
