//! What a node's agent has told a pod, in an Event.

use super::{Cause, Classified, Host, KubeletError, Quoted};

/// The failure that the agent's probe on the node found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AgentFinding {
    pub cause: Cause,
    /// An Event names only the registry or a mirror.
    pub host: Option<Host>,
    /// The whole Event.
    pub text: Quoted,
}

impl AgentFinding {
    /// As kubelet would have reported it.
    pub fn as_error(&self) -> KubeletError {
        let Self { cause, host, .. } = self.clone();
        let classified = Classified { stage: cause.stage(), cause: Some(cause), host };
        KubeletError { classified: Some(classified), ..KubeletError::default() }
    }
}
