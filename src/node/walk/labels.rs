//! containerd makes labels of a layer's annotations, and the probe's own snapshots have none.

use super::{
    fetch::Fetch,
    held::{has_unpacked, store_of_node},
};
use crate::{
    model::observation::{Fault, ImageFault},
    registry::Plan,
    verdict::unpacking::{Unpacking, prepares_held_layers},
};

/// `at` is the layer's index.
pub async fn check(fetch: &Fetch<'_>, plan: &Plan, at: usize) -> Result<(), Fault> {
    let (descriptor, layer) = plan.blob(at);
    let makes_labels = fetch.unpacking() == Unpacking::WhileDownloading;
    let Some((key, bytes)) = descriptor.long_label().filter(|_| makes_labels) else {
        return Ok(());
    };
    if !prepares_held_layers(fetch.context.profile().containerd.version)
        && let Some(store) = store_of_node(fetch)
        && has_unpacked(fetch, store, at + 1).await
    {
        return Ok(());
    }
    let key = fetch.context.redactor().quote(key);
    Err(Fault::Image(ImageFault::LabelTooLong { layer, key, bytes: *bytes }))
}
