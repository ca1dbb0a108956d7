//! The on-access scanners that watch where containerd unpacks.

use std::{
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, Instant},
};

use super::{Store, holders::identify};
use crate::{
    model::observation::{Hold, Scanners},
    node::host::{Interface, Process, WatchTarget, find_watchers},
};

const SEARCH_LIMIT: Duration = Duration::from_secs(1);

impl Store {
    /// `/proc` is searched once for each look at the node.
    pub async fn scanners(&self) -> &Scanners {
        self.scanners.get_or_init(|| Box::pin(self.find_scanners())).await
    }

    async fn find_scanners(&self) -> Scanners {
        // What watches all of the root has a mark on each directory, or one on their mount.
        let snapshots = self.snapshotter_dir.as_ref().map(|root| root.join("snapshots"));
        let directories = snapshots.iter().chain([&self.tmpmounts]);
        let targets: Vec<_> = directories.filter_map(|path| self.watch_target(path)).collect();
        let (daemon, own) = (self.process, Process::own());
        let search = tokio::task::spawn_blocking(move || {
            let all = daemon.unwrap_or(own).and_all_others();
            let others = all.filter(|&process| Some(process) != daemon && process != own);
            find_watchers(others, &targets, Instant::now() + SEARCH_LIMIT)
        });
        let Ok(Ok(watchers)) = tokio::time::timeout(2 * SEARCH_LIMIT, search).await else {
            return Scanners { found: Vec::new(), is_complete: false, watch_one_mount: false };
        };
        let scanner = |(process, interface)| {
            let how = match interface {
                Interface::Fanotify | Interface::FanotifyOnMount => Hold::Fanotify,
                Interface::Inotify => Hold::Inotify,
            };
            identify(process, how, Path::new(""), &self.root, &self.connection.redactor)
        };
        let watch_one_mount = !watchers.found.is_empty()
            && watchers.found.iter().all(|&(_, interface)| interface == Interface::FanotifyOnMount);
        let found = watchers.found.into_iter().map(scanner).collect();
        Scanners { found, is_complete: watchers.is_complete, watch_one_mount }
    }

    fn watch_target(&self, directory: &Path) -> Option<WatchTarget> {
        let mount = self.mount_under(directory)?;
        Some(WatchTarget { inode: self.root.metadata(directory).ok()?.ino(), mount })
    }
}
