//! The making of one connection, which every request on it shares.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::model::observation::{ConnectionLog, NetError, NetFault, TrailEntry};

/// How one connection was opened, as far as it got.
#[derive(Clone, Debug)]
pub struct Opening {
    pub log: Arc<ConnectionLog>,
    pub trail: Vec<TrailEntry>,
    pub began: Instant,
    /// Less than the look-up took, if another connection had already begun it.
    pub lookup_wait: Duration,
}

impl Opening {
    /// A fault of the host at its far end.
    pub fn fault(&self, error: NetError, took: Duration) -> NetFault {
        let path = Arc::new(self.log.path.clone());
        NetFault { host: path.target.clone(), path, took, error }
    }
}
