//! The mounts under containerd's `tmpmounts`: which are leaked, and undoing the probe's own.

use std::{
    fs, io,
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use containerd_client::{
    services::v1::snapshots::{
        Kind, ListSnapshotsRequest, MountsRequest, snapshots_client::SnapshotsClient,
    },
    types::Mount,
};
use rustix::{
    mount::UnmountFlags,
    thread::{CapabilitySet, LinkNameSpaceType, UnshareFlags},
};

use super::{Store, scratch::PREFIX};
use crate::node::{
    containerd::api::scoped,
    cri::CALL_LIMIT,
    host::{Process, Root},
};

/// containerd retries a busy unmount for 2.5 s.
const UNMOUNT_RETRIES: Duration = Duration::from_secs(3);
/// Longer than containerd's brief mounts, such as the one to read a container's `/etc/passwd`.
const BRIEF_MOUNT: Duration = Duration::from_millis(250);

impl Store {
    fn tmpmounts(&self) -> Vec<PathBuf> {
        self.root.list(&self.tmpmounts)
    }

    /// Whether `path` shows the directory, or the device, that `mounts` describe.
    fn shows(&self, path: &Path, mounts: &[Mount]) -> bool {
        let root = &self.root;
        let (Ok(there), Some(Ok(source))) =
            (root.metadata(path), mounts.first().map(|mount| root.metadata(mount.source.as_ref())))
        else {
            return false;
        };
        if source.is_dir() {
            (there.dev(), there.ino()) == (source.dev(), source.ino())
        } else {
            there.dev() == source.rdev()
        }
    }

    /// The mounts of the snapshots being written in a namespace, whose keys start with `start`.
    pub(super) async fn unpacking_in(&self, namespace: &str, start: &str) -> Vec<Vec<Mount>> {
        let (connection, snapshotter) = (&self.connection, &self.snapshotter);
        let mut client = SnapshotsClient::new(connection.channel());
        let request = ListSnapshotsRequest {
            snapshotter: snapshotter.clone(),
            filters: vec!["kind==active".into()],
        };
        let (mut keys, mut all) = (Vec::new(), Vec::new());
        if let Ok(mut pages) = connection.call(client.list(scoped(request, namespace, None))).await
        {
            while let Ok(Some(page)) = connection.within(CALL_LIMIT, pages.message()).await {
                keys.extend(
                    page.info
                        .into_iter()
                        .filter(|info| info.kind() == Kind::Active && info.name.starts_with(start))
                        .map(|info| info.name),
                );
            }
        }
        for key in keys {
            let request =
                scoped(MountsRequest { snapshotter: snapshotter.clone(), key }, namespace, None);
            all.extend(connection.call(client.mounts(request)).await.map(|reply| reply.mounts));
        }
        all
    }

    /// The mounts that no running unpack explains. They stay until containerd restarts.
    pub async fn leaked_mounts(&self) -> Vec<PathBuf> {
        let mut found = self.tmpmounts();
        if !found.is_empty() {
            // By name, since a link may lead to the directory.
            let mut mounted = self.process.unwrap_or_else(Process::own).mount_points();
            mounted.retain(|point| point.parent().is_some_and(|up| up.ends_with("tmpmounts")));
            found.retain(|path| mounted.iter().any(|point| point.file_name() == path.file_name()));
        }
        if found.is_empty() {
            return found;
        }
        for namespace in self.namespaces().await.unwrap_or_default() {
            let start = if namespace.starts_with(PREFIX) { "" } else { "extract-" };
            for mounts in self.unpacking_in(&namespace, start).await {
                found.retain(|path| !self.shows(path, &mounts));
            }
        }
        tokio::time::sleep(BRIEF_MOUNT).await;
        found.retain(|path| self.root.exists(path));
        found
    }

    /// Waits for containerd to unmount a snapshot of the probe's, and detaches it if it does not.
    pub(super) async fn await_unmount(&self, mounts: &[Mount]) {
        let began = Instant::now();
        while let Some(own) = self.tmpmounts().into_iter().find(|path| self.shows(path, mounts)) {
            if began.elapsed() > UNMOUNT_RETRIES {
                let _ = self.detach(&own).await;
                return;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub(super) async fn can_detach(&self) -> bool {
        let own = rustix::thread::capabilities(None);
        own.is_ok_and(|own| own.effective.contains(CapabilitySet::SYS_ADMIN))
            && self.among_daemons_mounts(|| Ok(())).await.is_ok()
    }

    /// A lazy unmount in the daemon's mount namespace, which takes `CAP_SYS_ADMIN`.
    pub(super) async fn detach(&self, mount: &Path) -> io::Result<()> {
        if !mount.parent().is_some_and(|parent| parent.ends_with("tmpmounts")) {
            return Err(io::Error::other("it is not under tmpmounts"));
        }
        let mount = mount.to_owned();
        self.among_daemons_mounts(move || {
            rustix::mount::unmount(&mount, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?;
            fs::remove_dir(&mount)
        })
        .await
    }

    async fn among_daemons_mounts(
        &self,
        work: impl FnOnce() -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let daemon = self
            .process
            .ok_or_else(|| io::Error::other("containerd's mounts are out of the probe's reach"))?;
        let is_elsewhere = self.root != Root::own();
        let (done, outcome) = tokio::sync::oneshot::channel();
        // A thread of its own, since it never comes back from the other namespace.
        std::thread::Builder::new().spawn(move || {
            let entered = if is_elsewhere { enter_mounts_of(daemon) } else { Ok(()) };
            done.send(entered.and_then(|()| work()))
        })?;
        outcome.await.map_err(io::Error::other)?
    }

    /// Frees the space that one of the probe's snapshots takes. On a disk that it has filled,
    /// containerd 1.x cannot even write the record that would delete it.
    pub(super) async fn free_space_of(&self, mounts: &[Mount]) {
        let [mount] = mounts else { return };
        let upper = mount.options.iter().find_map(|option| option.strip_prefix("upperdir="));
        let directory = Path::new(upper.unwrap_or(&mount.source));
        let is_overlay_snapshot = directory.ends_with("fs")
            && directory.ancestors().nth(2).is_some_and(|all| all.ends_with("snapshots"));
        let Some(reached) = self
            .root
            .resolve(directory)
            .ok()
            .filter(|_| is_overlay_snapshot && self.process.is_some())
        else {
            return;
        };
        // Neither call follows a link that the layer has put there.
        let remove = |entry: fs::DirEntry| {
            if entry.file_type()?.is_dir() {
                fs::remove_dir_all(entry.path())
            } else {
                fs::remove_file(entry.path())
            }
        };
        let _ = tokio::task::spawn_blocking(move || {
            fs::read_dir(reached)?.flatten().try_for_each(remove)
        })
        .await;
    }
}

fn enter_mounts_of(daemon: Process) -> io::Result<()> {
    let (namespace, root) =
        (fs::File::open(daemon.path("ns/mnt"))?, fs::File::open(daemon.path("root"))?);
    #[expect(unsafe_code, reason = "setns refuses a thread that shares its root with others")]
    // SAFETY: the hazard of `unshare` is a split descriptor table. `FS` splits only the root,
    // the working directory and the umask.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FS) }?;
    rustix::thread::move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Mount))?;
    rustix::process::fchdir(root)?;
    Ok(rustix::process::chroot(".")?)
}
