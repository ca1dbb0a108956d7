//! What a walk uses of CRI-O, and the one question that the daemon is asked.

use std::time::Duration;

use tonic::metadata::MetadataMap;

use super::{Installation, Routes};
use crate::{
    classify,
    memo::Memo,
    model::{
        Classified, Digest, Identity, ImageName, Quoted, Stage, crio::SourceError,
        observation::PullError,
    },
    node::{
        cri::{CallError, Cri},
        layer::LayerStore,
    },
};

pub struct Runtime {
    pub routes: Routes,
    pub layers: LayerStore,
    /// For each table and form of name, whether the daemon has been seen to go by the files.
    pub confirmed_tables: Memo<String, bool>,
}

impl Runtime {
    pub fn new(installation: &Installation, refuses_negative_serials: bool) -> Self {
        let Installation { daemon, profile, .. } = installation;
        let mut index_dir = profile.daemon.data_dir.join(profile.storage_driver.as_str());
        if profile.storage_driver.as_str() == "vfs" {
            index_dir.push("dir");
        }
        let temporary_dir = &profile.temporary_dir;
        Self {
            routes: Routes::new(installation, refuses_negative_serials),
            layers: LayerStore::new(
                &daemon.root,
                daemon.process,
                index_dir,
                temporary_dir,
                layer_ids,
            ),
            confirmed_tables: Memo::default(),
        }
    }
}

/// As containers/storage names them.
fn layer_ids(diff_ids: &[Digest]) -> Vec<String> {
    let mut ids = Vec::<String>::new();
    for diff_id in diff_ids {
        let chained =
            ids.last().map(|below| Digest::sha256(format!("{below}+{}", diff_id.hex()).as_bytes()));
        ids.push(chained.as_ref().unwrap_or(diff_id).hex().to_owned());
    }
    ids
}

/// A name that no registry has, in the form of `name`, since tags and digests have other mirrors.
pub fn absent_name(name: &ImageName) -> Option<ImageName> {
    name.with_suffix(&match name.reference.tag() {
        Some(_) => format!(":pullprobe-absent-{:016x}", fastrand::u64(..)),
        None => format!("@{}", Digest::zero()),
    })
}

/// The daemon's error for a pull that can store nothing.
pub struct Tried {
    pub said: Quoted,
    pub classified: Option<Classified>,
    pub sources: Vec<SourceError>,
}

pub async fn sources_tried(
    cri: &Cri,
    absent: &ImageName,
    identity: &Identity,
    limit: Duration,
) -> Option<Tried> {
    // With a namespace, CRI-O would delete that namespace's auth file.
    let error = cri.request_pull(absent, identity, MetadataMap::new(), limit).await.err()?;
    let CallError::Refused { text, said, .. } = error else { return None };
    Some(Tried { said, classified: classify::error(&text), sources: classify::crio_sources(&text) })
}

/// The error of the last source at which it made a request, as the probe makes none to the others.
pub async fn ask_for_absent_name(
    cri: &Cri,
    absent: &ImageName,
    identity: &Identity,
    limit: Duration,
) -> Option<PullError> {
    let Tried { said, classified, sources } = sources_tried(cri, absent, identity, limit).await?;
    let was_asked = |source: &SourceError| {
        !source.is_blocked && source.classified.as_ref().is_some_and(|it| it.stage > Stage::Config)
    };
    let classified = if sources.is_empty() {
        classified
    } else {
        sources.into_iter().rfind(was_asked)?.classified
    };
    Some(PullError::Failed { said, classified })
}
