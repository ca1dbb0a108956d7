//! The program that an image starts, read from the directories of its layers.

use std::{path::PathBuf, time::Duration};

use super::context::Context;
use crate::{
    model::{Launch, StartFailure, observation::Program},
    node::host::{EntryPoint, ImageFiles, binfmt},
};

/// An on-access scanner can hold up the opening of a file.
const READ_LIMIT: Duration = Duration::from_secs(5);

/// What `image` starts, with the pod's changes if there is a `failure`. `layers` are the
/// directories of its layers, the lowest first. None if they cannot be read.
pub async fn read(
    context: &Context,
    layers: Vec<PathBuf>,
    image: &Launch,
    failure: Option<&StartFailure>,
) -> Option<Vec<Program>> {
    let pod = failure.map(|failure| failure.launch.clone()).unwrap_or_default();
    let entry_point = EntryPoint::new(image, &pod);
    if entry_point.is_empty() {
        return Some(Vec::new());
    }
    let refused = failure.and_then(|failure| failure.error.as_ref()?.program.clone());
    let root = context.settings.environment.root.clone();
    let read = tokio::task::spawn_blocking(move || {
        let files = ImageFiles::new(layers)?;
        let handlers = binfmt::handlers(&root);
        Some(entry_point.programs(refused.as_deref(), &files, &handlers))
    });
    tokio::time::timeout(READ_LIMIT, read).await.ok()?.ok()?
}
