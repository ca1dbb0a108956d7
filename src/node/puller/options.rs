//! What the operator may say about the node.

use std::{path::PathBuf, sync::Arc, time::Duration};

use crate::{
    model::{
        Keyring, Platform,
        profile::{Puller, WhatIf},
    },
    node::host::Root,
};

#[derive(Clone, Default)]
pub struct NodeOptions {
    pub socket: Option<PathBuf>,
    pub host_root: Option<PathBuf>,
    pub puller: Puller,
    /// The caller's hosts directories, with colons between them.
    pub hosts_dir: String,
    pub platform: Option<Platform>,
    pub auth_file: Option<Keyring>,
    pub timeout: Option<Duration>,
    /// In repeated runs, which of each name's addresses to dial first.
    pub address_turn: Option<usize>,
    pub run_credential_providers: bool,
    pub what_if: Arc<WhatIf>,
}

impl NodeOptions {
    /// The node's files, as the caller reaches them.
    pub(super) fn root(&self) -> Root {
        self.host_root.as_ref().map_or_else(Root::own, Root::at)
    }
}
