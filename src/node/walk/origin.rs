//! A look around the node for signs that an image is loaded onto it, and not pulled.

use std::{collections::HashSet, path::PathBuf, time::Duration};

use tokio::sync::OnceCell;

use super::context::Context;
use crate::{
    model::{
        Digest, Job, Quoted, Reference,
        observation::{LoadSigns, Presence, Pull},
        profile::{Distribution, NodeProfile},
    },
    node::host::image_archives::{ImageArchives, local_cluster},
    verdict,
};

const LIST_LIMIT: Duration = Duration::from_secs(2);

/// Holds what the images of one look at the node share.
#[derive(Default)]
pub struct SignFinder {
    archives: OnceCell<ImageArchives>,
    images: OnceCell<Vec<(Reference, Digest)>>,
}

impl SignFinder {
    /// Adds the signs to a pull of the node's own that found the image nowhere.
    pub async fn look(&self, context: &Context, job: &Job, pull: &mut Pull) {
        let node = context.profile();
        let is_known = matches!(pull.presence, Presence::Present | Presence::Absent);
        let is_nodes_pull = is_known && job.audit.is_none() && node.is_daemons_pull();
        if let Ok(image) = &pull.reference
            && is_nodes_pull
            && verdict::origin::is_in_question(&verdict::judge(pull, node).outcome)
        {
            pull.load_signs = context.unless_stopped(self.find(context, image)).await.ok();
        }
    }

    async fn find(&self, context: &Context, image: &Reference) -> LoadSigns {
        let root = &context.settings.environment.root;
        let read_archives = || async {
            let root = root.clone();
            let patterns = archive_patterns(context.profile());
            let read = tokio::task::spawn_blocking(move || ImageArchives::read(&root, &patterns));
            read.await.unwrap_or_default()
        };
        let list_images = || async {
            let Some(cri) = &context.cri else { return Vec::new() };
            cri.images(LIST_LIMIT).await.unwrap_or_default()
        };
        let images = self.images.get_or_init(list_images).await;
        let pulled: HashSet<_> =
            images.iter().filter(|(name, _)| name.digest().is_some()).map(|(_, id)| id).collect();
        LoadSigns {
            archive: self.archives.get_or_init(read_archives).await.find(image),
            local_cluster: local_cluster(root, context.profile().name.as_str()),
            loaded_name: loaded_name(images, image),
            has_loaded_images: images.iter().any(|(_, id)| !pulled.contains(id)),
        }
    }
}

/// Where the node's distribution keeps the archives that it imports.
fn archive_patterns(node: &NodeProfile) -> Vec<PathBuf> {
    let Some(daemon) = node.daemon() else { return Vec::new() };
    match node.distribution {
        Distribution::K3s | Distribution::Rke2 | Distribution::K0s => {
            vec![daemon.data_dir.with_file_name("images").join("*")]
        }
        Distribution::Stock => vec!["/etc/eks/pause.tar".into()],
        Distribution::MicroK8s | Distribution::Talos | Distribution::Bottlerocket => Vec::new(),
    }
}

/// A pull records an image by its digest too, and an import does not. Of the names that the node
/// has for `image`'s repository, only its own counts if it is among them.
fn loaded_name(all: &[(Reference, Digest)], image: &Reference) -> Option<Quoted> {
    let in_repository = || all.iter().filter(|(name, _)| name.name() == image.name());
    let was_pulled =
        |id: &Digest| in_repository().any(|(name, other)| other == id && name.digest().is_some());
    let has_it = in_repository().any(|(name, _)| name == image);
    let mut names = in_repository().filter(|(name, _)| !has_it || name == image);
    names.find(|(_, id)| !was_pulled(id)).map(|(name, _)| Quoted::of(name))
}
