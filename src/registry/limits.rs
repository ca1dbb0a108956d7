//! What keeps a run, or an agent, from harming a registry's accounts and pull quotas.

use super::{quota::Quotas, refused_logins::RefusedLogins};
use crate::model::{RunUsage, SharedRun};

/// Every client of a run has the same one, and so has every round of an agent.
pub struct RegistryLimits {
    pub logins: RefusedLogins,
    pub(super) quotas: Quotas,
    is_shared: bool,
}

impl Default for RegistryLimits {
    fn default() -> Self {
        Self::for_run(None)
    }
}

impl RegistryLimits {
    pub fn for_run(shared: Option<SharedRun>) -> Self {
        let is_shared = shared.is_some();
        let run = shared.unwrap_or_default();
        Self { logins: RefusedLogins::new(&run), quotas: Quotas::for_run(run), is_shared }
    }

    pub fn for_agent() -> Self {
        Self { quotas: Quotas::for_agent(), ..Self::default() }
    }

    /// None unless the run has other nodes to tell.
    pub fn usage(&self) -> Option<RunUsage> {
        self.is_shared
            .then(|| RunUsage { refused_logins: self.logins.ids(), spent: self.quotas.spent() })
    }
}
