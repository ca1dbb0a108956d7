//! Whether the probe may have containerd mount a snapshot, and how it unpacks without that.
//!
//! A mount that a scanner keeps busy stays until containerd restarts, unless the probe detaches it.

use std::path::Path;

use containerd_client::types::Mount;

use super::{Mounting, Store, StoreError};
use crate::{model::observation::StoreFault, node::host::Process};

impl Store {
    /// It is decided once for each look at the node.
    pub async fn mounting(&self) -> Mounting {
        let decide = async {
            if self.can_detach().await {
                return Mounting::Freely;
            }
            let is_unwatched =
                !self.scanners().await.may_exist() && self.leaked_mounts().await.is_empty();
            if is_unwatched { Mounting::WhereNeeded } else { Mounting::Never }
        };
        *self.mounting.get_or_init(|| Box::pin(decide)).await
    }

    /// What to give Apply in place of a snapshot's own `mounts`.
    pub(super) async fn target(
        &self,
        mounts: &[Mount],
        is_base: bool,
    ) -> Result<Vec<Mount>, StoreError> {
        let mounting = self.mounting().await;
        if mounting == Mounting::Freely || !self.uses_tmpmount(mounts) {
            return Ok(mounts.into());
        }
        match mounts {
            // An upper layer's whiteouts would be written in overlayfs's form.
            [only] if only.r#type == "bind" && is_base && self.can_skip_mount() => {
                Ok(vec![unmounted(only.source.as_ref())])
            }
            _ if mounting == Mounting::WhereNeeded => Ok(mounts.into()),
            _ => Err(self.not_mounted().await.into()),
        }
    }

    /// The fault for what cannot be tested without a mount.
    pub async fn not_mounted(&self) -> StoreFault {
        StoreFault::NotMounted(self.scanners().await.found.clone())
    }

    /// containerd writes straight into a lone overlay mount, and mounts anything else.
    pub(super) fn uses_tmpmount(&self, mounts: &[Mount]) -> bool {
        !matches!(mounts, [only] if only.r#type == "overlay" && self.can_skip_mount())
    }

    /// Whether a layer above the base is mounted to be unpacked, and so sees the files below it.
    pub fn mounts_upper_layers(&self) -> bool {
        self.snapshotter != "overlayfs" || !self.can_skip_mount()
    }

    /// In a user namespace, containerd mounts an overlay too.
    pub(super) fn can_skip_mount(&self) -> bool {
        let ids = self.process.unwrap_or_else(Process::own).text("uid_map");
        ids.is_none_or(|ids| ids.split_whitespace().eq(["0", "0", "4294967295"]))
    }
}

/// The mount for which containerd writes into `directory`, and mounts nothing.
pub(super) fn unmounted(directory: &Path) -> Mount {
    Mount {
        r#type: "overlay".into(),
        source: "overlay".into(),
        options: vec![format!("upperdir={}", directory.display())],
        ..Mount::default()
    }
}
