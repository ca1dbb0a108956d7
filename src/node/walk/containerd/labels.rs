//! containerd makes labels of a layer's annotations, and the probe's own snapshots have none.

use super::held::{has_unpacked, store_of_node};
use crate::{
    model::{
        containerd::{ContainerdNode, Rule},
        observation::{Fault, ImageFault},
    },
    node::walk::fetch::Fetch,
    registry::Plan,
    verdict::containerd::unpacking::Unpacking,
};

/// A layer's annotations with this prefix become labels of its snapshot.
const SNAPSHOT_LABEL: &str = "containerd.io/snapshot/";

impl Fetch<'_> {
    /// When containerd unpacks this image, once the config has been read.
    pub(super) fn unpacking(&self) -> Unpacking {
        let known = self.has_known_rootfs.get().zip(ContainerdNode::of(self.context.profile()));
        known.map(|(&is_known, node)| Unpacking::of(is_known, node.containerd)).unwrap_or_default()
    }
}

pub async fn check_all(fetch: &Fetch<'_>, plan: &Plan) -> Result<(), Fault> {
    for at in 0..plan.layers.len() {
        check(fetch, plan, at).await?;
    }
    Ok(())
}

/// `at` is the layer's index.
pub async fn check(fetch: &Fetch<'_>, plan: &Plan, at: usize) -> Result<(), Fault> {
    let (descriptor, layer) = plan.blob(at);
    let makes_labels = fetch.unpacking() == Unpacking::WhileDownloading;
    let Some((key, bytes)) = descriptor.long_label(SNAPSHOT_LABEL).filter(|_| makes_labels) else {
        return Ok(());
    };
    if let Some(node) = ContainerdNode::of(fetch.context.profile())
        && !node.containerd.rules.has(Rule::PreparesHeldLayers)
        && let Some(store) = store_of_node(fetch)
        && has_unpacked(fetch, store, at + 1).await
    {
        return Ok(());
    }
    let key = fetch.context.redactor().quote(key);
    Err(Fault::Image(ImageFault::LabelTooLong { layer, key, bytes: *bytes }))
}
