//! Running image verifiers as the transfer service does: each entry of their directory in turn,
//! after the name has resolved and before any download.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::{process::Command, sync::Mutex};

use super::config::VerifierConfig;
use crate::{
    model::{
        Quoted, Redactor, Reference,
        observation::{VerifierEnd, VerifierFault, VerifierNotRun},
        profile::EnvSource,
    },
    node::host::{
        Environment, Process, Root,
        program::{self, Overflow, RunError},
    },
    registry::Descriptor,
};

/// containerd keeps this much of a verifier's reason.
const MAX_REASON: u64 = 32 << 10;
/// The probe waits no longer, whatever containerd would.
const LONGEST_WAIT: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Verifiers {
    pub programs: Vec<PathBuf>,
    timeout: Duration,
    /// One runs at a time, so that the probe's own load does not make one time out.
    turn: Mutex<()>,
}

impl Verifiers {
    pub fn find(config: Option<&VerifierConfig>, daemon: &Environment) -> Self {
        let Some(config) = config else { return Self::default() };
        let mut programs = daemon.root.list(daemon.cwd.join(&config.directory));
        programs.truncate(config.most);
        Self { programs, timeout: config.timeout, turn: Mutex::default() }
    }

    /// The first refusal, or else the first verifier that the probe may not run.
    pub async fn verify(
        &self,
        daemon: &Environment,
        image: &Reference,
        descriptor: &Descriptor,
        redactor: &Redactor,
    ) -> Option<VerifierFault> {
        let mut not_run = None;
        for path in &self.programs {
            let Err(end) = self.run(path, daemon, image, descriptor, redactor).await else {
                continue;
            };
            let fault = VerifierFault { program: path.clone(), end };
            if !matches!(fault.end, VerifierEnd::NotRun(_)) {
                return Some(fault);
            }
            not_run.get_or_insert(fault);
        }
        not_run
    }

    async fn run(
        &self,
        path: &Path,
        daemon: &Environment,
        image: &Reference,
        descriptor: &Descriptor,
        redactor: &Redactor,
    ) -> Result<(), VerifierEnd> {
        check_runnable(path, daemon)?;
        let (name, digest) = (image.to_string(), descriptor.digest.to_string());
        let mut command = Command::new(path);
        command.args(["-name", &name, "-digest", &digest]);
        command.args(["-stdin-media-type", "application/vnd.oci.descriptor.v1+json"]);
        command.current_dir(&daemon.cwd).env_clear().envs(daemon.env.iter());
        let input = serde_json::json!({
            "mediaType": descriptor.media_type,
            "digest": digest,
            "size": descriptor.size,
        });
        let _turn = self.turn.lock().await;
        let run = program::run(command, format!("{input}\n"), MAX_REASON, Overflow::Discard);
        match tokio::time::timeout(self.timeout.min(LONGEST_WAIT), run).await {
            Ok(Ok((status, _))) if status.success() => Ok(()),
            Ok(Ok((status, output))) => Err(VerifierEnd::Refused {
                exit_code: status.code(),
                said: redactor.quote(&String::from_utf8_lossy(&output)),
            }),
            Ok(Err(RunError::Start(error))) if is_lasting(&error) => {
                Err(VerifierEnd::CannotStart(Quoted::of(error)))
            }
            Ok(Err(error)) => Err(VerifierEnd::NotRun(VerifierNotRun::Failed(Quoted::of(error)))),
            Err(_) if self.timeout > LONGEST_WAIT => {
                Err(VerifierEnd::NotRun(VerifierNotRun::Slow(LONGEST_WAIT)))
            }
            Err(_) => Err(VerifierEnd::TimedOut(self.timeout)),
        }
    }
}

/// Whether containerd meets this error too. A lack of memory or descriptors is the probe's own.
fn is_lasting(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied)
}

/// A verifier's answer counts only if it runs as it does for containerd, and root runs only what
/// root alone can have put there.
fn check_runnable(path: &Path, daemon: &Environment) -> Result<(), VerifierEnd> {
    let stands_with_daemon = Process::own().is_root()
        && daemon.root == Root::own()
        && matches!(daemon.source, EnvSource::Daemon(_));
    if !stands_with_daemon {
        return Err(VerifierEnd::NotRun(VerifierNotRun::OtherSurroundings));
    }
    let cannot_start = |error: io::Error| VerifierEnd::CannotStart(Quoted::of(error));
    if !daemon.root.is_root_owned(path).map_err(cannot_start)? {
        return Err(VerifierEnd::NotRun(VerifierNotRun::NotRootOwned));
    }
    if !daemon.root.metadata(path).map_err(cannot_start)?.is_file() {
        return Err(cannot_start(io::Error::other("it is not a regular file")));
    }
    // The C library would hand any other file to a shell, and Go does not.
    let mut start = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(4).read_to_end(&mut start))
        .map_err(cannot_start)?;
    if !start.starts_with(b"#!") && start != b"\x7fELF" {
        return Err(cannot_start(io::Error::other("it is no program, and has no #! line")));
    }
    Ok(())
}
