//! What the wording of a registry's fault needs to know beyond the fault.

use std::sync::Arc;

use crate::model::{
    Reference,
    observation::{ConnectionLog, LoginSearch, RegistryFault},
    profile::{Address, NodeProfile, Route},
};

/// The pull that a fault belongs to.
pub struct PullContext<'a> {
    pub node: &'a NodeProfile,
    pub reference: &'a Reference,
    /// The job is for a pod's container, and so has that pod's secrets.
    pub is_for_container: bool,
    pub route: &'a Route,
    pub logins: &'a LoginSearch,
    /// The host that gave the name's digest.
    pub resolved_by: Option<&'a Address>,
    /// One for each host that the pull tried to reach.
    pub connections: &'a [Arc<ConnectionLog>],
}

/// Where in an image's pull a host could not be spoken to.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub fault: &'a RegistryFault,
    pub pull: &'a PullContext<'a>,
}
