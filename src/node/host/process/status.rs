//! What only Linux's own formats under `/proc` tell about a process.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
    time::{Duration, SystemTime},
};

use procfs::process::FDTarget;

use super::Process;

impl Process {
    /// The containerd that listens on `socket`, found in the node's own `/proc`. From another PID
    /// namespace the socket does not give its pid.
    pub fn serving(program: &str, socket: &Path, host_root: &Path) -> Option<Self> {
        // A process has one `--host-root`.
        static TABLE: OnceLock<PathBuf> = OnceLock::new();
        let first = Self { pid: 1, table: TABLE.get_or_init(|| host_root.join("proc")) };
        // `/var/run` is a link to `/run`, and the daemon may have bound either.
        let suffix = socket.strip_prefix("/var").or(socket.strip_prefix("/")).unwrap_or(socket);
        let listens = |process: Self| {
            let process = process.in_procfs()?;
            let mut bound = process.unix().ok()?;
            bound.retain(|entry| entry.path.as_ref().is_some_and(|path| path.ends_with(suffix)));
            let is_bound = |inode| bound.iter().any(|entry| entry.inode == inode);
            let mut descriptors = process.fd().ok()?.flatten();
            descriptors.find(|fd| matches!(fd.target, FDTarget::Socket(inode) if is_bound(inode)))
        };
        let daemons =
            first.and_all_others().filter(|process| process.name().as_deref() == Some(program));
        daemons
            .filter(|process| process.namespace("pid") == first.namespace("pid"))
            .find(|&process| process.is_root() && listens(process).is_some())
    }

    fn in_procfs(self) -> Option<procfs::process::Process> {
        procfs::process::Process::new_with_root(self.path("")).ok()
    }

    /// Where something is mounted, as the process sees it.
    pub fn mount_points(self) -> Vec<PathBuf> {
        let mounts = self.in_procfs().and_then(|process| process.mountinfo().ok());
        mounts.into_iter().flatten().map(|mount| mount.mount_point).collect()
    }

    /// Root by its real and effective ids, which leaves out a user's set-uid program.
    pub fn is_root(self) -> bool {
        let status = self.in_procfs().and_then(|process| process.status().ok());
        status.is_some_and(|status| status.ruid == 0 && status.euid == 0)
    }

    /// Clock ticks from boot to its start, which tell it from a later holder of its pid.
    /// None once it has ended.
    pub fn start_ticks(self) -> Option<u64> {
        let stat = self.in_procfs()?.stat().ok()?;
        (stat.state != 'Z').then_some(stat.starttime)
    }

    pub fn started(self) -> Option<SystemTime> {
        let after_boot =
            Duration::from_millis(self.start_ticks()? * 1000 / procfs::ticks_per_second());
        let uptime = <procfs::Uptime as procfs::Current>::current().ok()?.uptime_duration();
        SystemTime::now().checked_sub(uptime.saturating_sub(after_boot))
    }
}
