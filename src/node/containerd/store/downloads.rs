//! The downloads in kubelet's namespace, and which of them containerd still has under way.
//!
//! Nothing here writes. Opening a writer would show whether a download is locked, but would take
//! over one that is not.

use std::{
    collections::HashSet,
    io,
    path::Path,
    time::{Duration, SystemTime},
};

use containerd_client::services::v1::{ListStatusesRequest, Status, content_client::ContentClient};

use super::{Store, StoreError, leases::ingest_digest, scratch::PREFIX};
use crate::{
    model::{
        Digest, Stage,
        observation::{Ingest, IngestState},
    },
    node::{
        containerd::api::{CRI_NAMESPACE, scoped},
        cri::CallError,
        host::{TcpSocket, outgoing_connections},
    },
};

/// One reading.
#[derive(Default)]
pub struct Downloads {
    pub ingests: Vec<Ingest>,
    /// How many other clients of containerd have under way, such as Docker or `ctr`.
    pub elsewhere: usize,
    /// The chain IDs that pulls have begun to unpack, if any download may be under way.
    pub unpacking: Vec<Digest>,
    /// The connections that containerd has made, if any download may be under way and the kernel
    /// shows them.
    pub connections: Option<Vec<TcpSocket>>,
}

/// The ingests whose files containerd has open, which it does for as long as it locks them.
#[derive(Default)]
struct OpenIngests {
    kubelets: HashSet<String>,
    elsewhere: usize,
}

impl Store {
    pub async fn downloads(&self) -> Result<Downloads, StoreError> {
        let request = scoped(ListStatusesRequest::default(), CRI_NAMESPACE, None);
        let mut client = ContentClient::new(self.connection.channel());
        let statuses = match self.connection.call(client.list_statuses(request)).await {
            Ok(reply) if !reply.statuses.is_empty() => reply.statuses,
            Ok(_) | Err(CallError::Refused { .. }) => return Ok(Downloads::default()),
            Err(error) => return Err(self.error(Stage::Layers, error)),
        };
        let open = self.open_ingests();
        let may_be_pulling =
            open.is_none() && self.pull_leases().await.is_none_or(|leases| !leases.is_empty());
        let state = |status: &Status| match &open {
            Some(open) if open.kubelets.contains(&status.r#ref) => IngestState::Open,
            None if may_be_pulling => IngestState::Unknown,
            Some(_) | None => IngestState::Left,
        };
        let ingests: Vec<_> = statuses.iter().map(|it| ingest(it, state(it))).collect();
        if !ingests.iter().any(Ingest::may_be_under_way) {
            return Ok(Downloads { ingests, ..Downloads::default() });
        }
        // `extract-UNIQUE CHAIN_ID`
        let chain = |key: &String| key.strip_prefix("extract-")?.split_once(' ')?.1.parse().ok();
        let active = self.active_snapshots().await.unwrap_or_default();
        Ok(Downloads {
            ingests,
            elsewhere: open.map_or(0, |open| open.elsewhere),
            unpacking: active.iter().filter_map(chain).collect(),
            connections: self.process.and_then(outgoing_connections),
        })
    }

    /// None where the daemon's descriptors are out of sight.
    fn open_ingests(&self) -> Option<OpenIngests> {
        let (mut open, all) = (OpenIngests::default(), self.content_dir.as_ref()?.join("ingest"));
        // With no right to trace the daemon they are listed, but none can be read.
        let mut descriptors = self.process?.descriptors().ok()?.peekable();
        descriptors.peek()?;
        for (_, file) in descriptors {
            let Some(name) = ingest_directory(&file) else { continue };
            // `NAMESPACE/NUMBER/REF`
            let key = match self.root.read_text(all.join(name).join("ref")) {
                Ok(key) => key,
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(_) => return None,
            };
            match key.splitn(3, '/').collect::<Vec<_>>()[..] {
                [CRI_NAMESPACE, _, name] => drop(open.kubelets.insert(name.to_owned())),
                [namespace, _, _] => open.elsewhere += usize::from(!namespace.starts_with(PREFIX)),
                _ => return None,
            }
        }
        Some(open)
    }
}

/// `NAME` in `…/ingest/NAME/data`.
fn ingest_directory(file: &Path) -> Option<&std::ffi::OsStr> {
    let directory = file.parent().filter(|_| file.ends_with("data"))?;
    directory.file_name().filter(|_| directory.parent().is_some_and(|all| all.ends_with("ingest")))
}

fn ingest(status: &Status, state: IngestState) -> Ingest {
    let since = |time: Option<prost_types::Timestamp>| {
        let time = time.and_then(|time| SystemTime::try_from(time).ok());
        time.and_then(|time| time.elapsed().ok()).unwrap_or(Duration::ZERO)
    };
    Ingest {
        digest: ingest_digest(&status.r#ref),
        offset: status.offset.try_into().unwrap_or_default(),
        total: status.total.try_into().ok().filter(|&total| total > 0),
        age: since(status.started_at),
        idle: since(status.updated_at),
        state,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ref_ends_in_its_digest() {
        let zero = Digest::zero();
        for (name, expected) in [
            (format!("layer-{zero}"), Some(&zero)),
            (format!("manifest-my-app:1@{zero}"), Some(&zero)),
            ("tar-upload".into(), None),
        ] {
            let status = Status { r#ref: name, ..Status::default() };
            assert_eq!(ingest(&status, IngestState::Open).digest.as_ref(), expected);
        }
    }
}
