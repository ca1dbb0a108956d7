//! Why a node gave no answer through a short-lived pod.

use std::{io, path::PathBuf, time::Duration};

use crate::{
    kube::{ApiError, exec::ExecError},
    model::{Quoted, text},
};

#[derive(Debug, thiserror::Error)]
pub enum NoPod {
    #[error("you lack the permission to {0}")]
    Permission(String),
    #[error(
        "namespace {0} does not admit a pod with hostPID, hostNetwork and SYS_PTRACE, which takes \
         the PodSecurity level privileged; --pod-namespace names another"
    )]
    NotAdmitted(Quoted),
    #[error("a pod cannot be made in namespace {0}; --pod-namespace names another ({1})")]
    Refused(Quoted, ApiError),
    #[error("starting a pod was declined")]
    Declined,
    #[error("the node is not ready, so it would start no pod")]
    NotReady,
    #[error("the node lacks the sandbox image, so it would start no pod")]
    NoSandbox,
    #[error("the node runs {0}, and the probe needs Linux")]
    NotLinux(Quoted),
    #[error("the node runs its most pods ({0}), so kubelet would start no other")]
    Full(usize),
    #[error("kubelet rejected the pod: {0}")]
    Rejected(Quoted),
    #[error(
        "an admission rule such as AlwaysPullImages makes every pod pull its image, and the node \
         has none that came from a registry"
    )]
    NoImageToPull,
    #[error(
        "an admission rule such as AlwaysPullImages makes every pod pull its image, and none that \
         the node has could be pulled again; {0}"
    )]
    MustPull(Box<NoPod>),
    #[error("the node lists no image that a pod could borrow")]
    NoImage,
    #[error(
        "there is no probe for linux/{architecture}: put a release's static \
         pullprobe-linux-{architecture} in {}, or name it with --probe-binary",
        .directory.display()
    )]
    NoProbe { architecture: Quoted, directory: PathBuf },
    #[error("the pod did not start: {0}")]
    DidNotStart(Quoted),
    #[error("the pod did not start in {}: {}", text::duration(*.0), .1)]
    Slow(Duration, Quoted),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Exec(#[from] ExecError),
}

/// What is wrong with a file that was given as the probe.
#[derive(Debug, thiserror::Error)]
pub enum BadProbe {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("it is over the limit of {}, and no probe is that large", text::bytes(*.0))]
    TooLarge(u64),
    #[error("it is no Linux program for amd64 or arm64")]
    NotAProgram,
    #[error("it is dynamically linked; make static builds one that can be sent")]
    Dynamic,
    #[error("it is a client build, or a release that cannot run in a short-lived pod")]
    NoLoader,
}
