//! A node whose runtime is known to be containerd.

use std::ops::Deref;

use super::ContainerdProfile;
use crate::model::profile::NodeProfile;

/// A node's profile together with its containerd's, for code that needs both.
#[derive(Clone, Copy)]
pub struct ContainerdNode<'a> {
    node: &'a NodeProfile,
    pub containerd: &'a ContainerdProfile,
}

impl<'a> ContainerdNode<'a> {
    /// None on a node without containerd.
    pub fn of(node: &'a NodeProfile) -> Option<Self> {
        Some(Self { node, containerd: node.runtime.containerd()? })
    }
}

impl Deref for ContainerdNode<'_> {
    type Target = NodeProfile;

    fn deref(&self) -> &NodeProfile {
        self.node
    }
}
