//! The test of the unmount that makes no mount.
//!
//! containerd writes a layer into a plain directory under `tmpmounts`, where a pull would mount
//! it. A scanner treats those files as it does a pull's. If any is still held when containerd
//! would give up on the unmount, a mount would have been busy.

use std::{
    fs,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    Mounting, Scratch, Store, StoreError, StoredLayer, holders::HolderWatch, mounting::unmounted,
};
use crate::model::observation::{HeldFiles, Holder, StoreFault};

/// How long containerd retries a busy unmount.
const PATIENCE: Duration = Duration::from_millis(2500);
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);
/// Removing the files may itself draw a scanner's attention for a moment.
const AFTER_REMOVAL: Duration = Duration::from_millis(250);
/// On these, inotify reports a removed directory only when the last hold on anything in it ends.
const REPORTS_RELEASE: [&str; 5] = ["ext4", "xfs", "btrfs", "zfs", "tmpfs"];

/// How a test ended that saw nothing held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DryUnmount {
    Released,
    /// It could not be made here, or could have missed a holder.
    Untested,
}

impl Scratch<'_> {
    /// As containerd names a mount, since a scanner's rules may go by that. The rest tells the
    /// sweep whose it is.
    fn directory_prefix(&self) -> String {
        format!("containerd-mount-{}-", self.namespace)
    }

    /// `layer` must be the probe's own: without `CAP_DAC_OVERRIDE` it cannot remove any other.
    pub(super) async fn dry_unmount(
        &self,
        layer: &StoredLayer<'_>,
        stop: &CancellationToken,
    ) -> Result<DryUnmount, StoreError> {
        let store = self.store;
        let name = format!("{}{}", self.directory_prefix(), fastrand::u32(..));
        let directory = store.tmpmounts.join(&name);
        let Some(reached) = store.make_test_directory(&name) else {
            return Ok(DryUnmount::Untested);
        };
        let release = store.watch_release(&reached);
        let target = [unmounted(&directory)];
        if let Err(error) = self.apply(layer, &target, stop).await {
            // A cancelled Apply writes on for a moment, and the release removes the directory.
            sleep(AFTER_REMOVAL).await;
            return if error.fault().is_some() { Ok(DryUnmount::Untested) } else { Err(error) };
        }
        let held = store.await_release(&directory, reached, release.as_ref());
        match stop.run_until_cancelled(held).await.ok_or(StoreError::Stopped)? {
            Some(holders) => Err(store.held_files(directory, holders).await.into()),
            None if release.is_some() => Ok(DryUnmount::Released),
            None => Ok(DryUnmount::Untested),
        }
    }

    /// Removes the directories of tests that were cut short.
    pub(super) async fn remove_test_directories(&self) {
        let prefix = self.directory_prefix();
        for path in self.store.root.list(&self.store.tmpmounts) {
            let is_ours =
                path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&prefix));
            if is_ours && let Ok(reached) = self.store.root.resolve(&path) {
                remove(reached).await;
            }
        }
    }
}

impl Store {
    /// None unless files in it lie on the file system that a mounted snapshot's would.
    fn make_test_directory(&self, name: &str) -> Option<PathBuf> {
        let device = |directory: &Path| Some(self.mount_under(directory)?.device);
        let is_alike = self.has_plain_snapshots()
            && device(self.snapshotter_dir.as_ref()?)? == device(&self.tmpmounts)?;
        let reached = self.root.resolve(&self.tmpmounts).ok()?.join(name);
        (is_alike && self.can_skip_mount() && fs::create_dir(&reached).is_ok()).then_some(reached)
    }

    /// An inotify queue that gets an event once the directory is removed and nothing in it is held.
    /// Unlike `/proc`, it shows a kernel module's hold, and events that a scanner has yet to read.
    fn watch_release(&self, reached: &Path) -> Option<OwnedFd> {
        self.file_system().filter(|kind| REPORTS_RELEASE.contains(&kind.as_str()))?;
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        inotify::add_watch(&queue, reached, WatchFlags::DELETE_SELF).ok()?;
        Some(queue)
    }

    /// Removes the directory. If it was held for too long, gives the holders that were caught.
    async fn await_release(
        &self,
        directory: &Path,
        reached: PathBuf,
        release: Option<&OwnedFd>,
    ) -> Option<Vec<Holder>> {
        let deadline = Instant::now() + PATIENCE;
        let holders = || {
            HolderWatch::new(self.root.clone(), self.process, self.connection.redactor.clone())
                .finish(directory)
        };
        // A scanner skips a file that is gone, so the files stay while one is at work on them.
        let mut seen = Vec::new();
        if release.is_none() || self.mounting().await == Mounting::Never {
            seen = holders().await;
            while !seen.is_empty() && Instant::now() < deadline {
                sleep(BETWEEN_LOOKS).await;
                seen = holders().await;
            }
        }
        let is_removed = remove(reached).await;
        if !seen.is_empty() {
            return Some(seen);
        }
        let release = release.filter(|_| is_removed)?;
        let deadline = deadline.max(Instant::now() + AFTER_REMOVAL);
        while rustix::io::read(release, &mut [0; 256]).is_err() {
            if Instant::now() > deadline {
                return Some(holders().await);
            }
            sleep(Duration::from_millis(10)).await;
        }
        None
    }

    async fn held_files(&self, directory: PathBuf, holders: Vec<Holder>) -> StoreFault {
        let scanners = self.scanners().await;
        let may_miss_mounts = scanners.watch_one_mount && self.leaked_mounts().await.is_empty();
        let watchers = scanners.found.clone();
        StoreFault::Held(HeldFiles { directory, holders, watchers, may_miss_mounts })
    }
}

async fn remove(reached: PathBuf) -> bool {
    matches!(tokio::task::spawn_blocking(|| fs::remove_dir_all(reached)).await, Ok(Ok(())))
}
