//! The node's other pulls, which a fix for one image must leave working.

use std::sync::Arc;

use super::{Path, RegistryFault};
use crate::model::{Digest, Host, Reference, profile::Endpoint};

/// An anonymous request for one blob at one of a registry's hosts. It shows which hosts a pull from
/// there needs: that one, its token service and its blob store.
#[derive(Clone, Debug)]
pub struct OtherPull {
    pub reference: Reference,
    pub blob: Digest,
    /// False for a registry that only the node's settings name. The blob is then made up.
    pub is_on_node: bool,
    pub endpoint: Arc<Endpoint>,
    /// The way to each host that took a connection.
    pub reached: Vec<Path>,
    /// The host asked who is there, or has configured headers, which were left out.
    pub may_need_login: bool,
    pub answer: BlobAnswer,
}

/// How the request for a blob ended.
#[derive(Clone, Debug)]
pub enum BlobAnswer {
    Served,
    Failed(Box<RegistryFault>),
    OutOfTime,
}

#[derive(Clone, Debug, Default)]
pub struct OtherPulls {
    pub pulls: Vec<OtherPull>,
    /// The runtime listed its images, and every registry was asked.
    pub is_complete: bool,
}

/// Why a change may break another pull.
#[derive(Clone, Debug)]
pub enum Risk {
    /// With the change, a pull from this registry gets less far. There is no fault if it ran out
    /// of time.
    Breaks { registry: Host, fault: Option<Box<RegistryFault>> },
    /// This host did not show where its blobs are, and the change may move the way to them.
    UnknownBlobStore(Host),
    /// Not all of the node's registries are known.
    UnknownPulls,
}
