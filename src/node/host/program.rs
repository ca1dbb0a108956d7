//! Running one of the node's plugins, so that nothing of it outlives the call.

use std::{
    ffi::CString,
    io,
    os::unix::ffi::OsStrExt,
    path::Path,
    process::{ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, chdir, chroot, kill_process_group};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
};

use super::Root;
use crate::model::{Quoted, text};

/// The dynamic loader speaks before the program does.
const MAX_LOADER_ERROR: u64 = 1 << 10;
const LOADER_FAILED: i32 = 127;

/// What to do with output past the limit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overflow {
    Stop,
    Discard,
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("it does not start: {0}")]
    Start(io::Error),
    #[error("it does not start: the interpreter or dynamic loader that it names is missing")]
    NoInterpreter,
    #[error("it does not start: the library {0} cannot be loaded")]
    NoLibrary(Quoted),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("its reply is larger than the limit of {}", text::bytes(*.0))]
    TooLarge(u64),
}

/// Ends whatever the program started, however the call ends.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Whether a program can be given the files of `root` as its own.
pub fn can_run_in(root: &Root) -> bool {
    #[cfg(feature = "node")]
    if let Ok(sets) = rustix::thread::capabilities(None)
        && sets.effective.contains(rustix::thread::CapabilitySet::SYS_CHROOT)
    {
        return true;
    }
    *root == Root::own()
}

/// The program at `path` in `root`. It sees that root if it can, and otherwise the probe's.
pub fn command(root: &Root, path: &Path) -> io::Result<Command> {
    let outside = root.resolve(path)?;
    outside.metadata()?;
    let enters = *root != Root::own() && can_run_in(root);
    let mut command = Command::new(if enters { path } else { &outside });
    command.current_dir("/");
    if enters {
        let base = CString::new(root.base().as_os_str().as_bytes())?;
        let enter = move || Ok(chroot(&base).and_then(|()| chdir(c"/"))?);
        #[expect(unsafe_code, reason = "the standard library has no stable chroot for a child")]
        // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
        unsafe {
            command.pre_exec(enter);
        }
    }
    Ok(command)
}

/// Gives its status and its standard output. Its standard error is not passed on: that may hold
/// cloud credentials which the probe does not know.
pub async fn run(
    mut command: Command,
    input: String,
    limit: u64,
    overflow: Overflow,
) -> Result<(ExitStatus, Vec<u8>), RunError> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // The program itself is known to be there.
    let spawned = command.process_group(0).kill_on_drop(true).spawn();
    let mut child = spawned.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => RunError::NoInterpreter,
        _ => RunError::Start(error),
    })?;
    let mut group = Group(child.id().and_then(|pid| Pid::from_raw(pid.try_into().ok()?)));
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let work = async {
        if let Some(mut stdin) = stdin {
            // A plugin need not read its request.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        let output = read_start(stdout, limit, overflow).await?;
        Ok::<_, RunError>((child.wait().await?, output))
    };
    let mut errors = std::pin::pin!(read_start(stderr, MAX_LOADER_ERROR, Overflow::Discard));
    let mut work = std::pin::pin!(work);
    // A child of the plugin may keep its standard error open, so that is not waited for.
    let ((status, output), said) = tokio::select! {
        biased;
        said = &mut errors => (work.await?, said.ok()),
        ended = &mut work => (ended?, None),
    };
    // Reaped, so its id may already be another's.
    group.0 = None;
    let said = said.filter(|_| status.code() == Some(LOADER_FAILED)).unwrap_or_default();
    match missing_library(&String::from_utf8_lossy(&said)) {
        Some(library) => Err(RunError::NoLibrary(Quoted::of(library))),
        None => Ok((status, output)),
    }
}

async fn read_start(
    pipe: Option<impl AsyncRead + Unpin>,
    limit: u64,
    overflow: Overflow,
) -> Result<Vec<u8>, RunError> {
    let (Some(mut pipe), mut start) = (pipe, Vec::new()) else { return Ok(Vec::new()) };
    (&mut pipe).take(limit + 1).read_to_end(&mut start).await?;
    if start.len() as u64 > limit && overflow == Overflow::Stop {
        return Err(RunError::TooLarge(limit));
    }
    tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await?;
    Ok(start)
}

/// From the first line of glibc's or musl's loader.
fn missing_library(said: &str) -> Option<&str> {
    let line = said.lines().next()?;
    let leads = ["error while loading shared libraries: ", "Error loading shared library "];
    leads.iter().find_map(|lead| Some(line.split_once(lead)?.1.split_once(':')?.0))
}
