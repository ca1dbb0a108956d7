//! Which runtime is kubelet's: a containerd, or another.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::NodeOptions;
use crate::{
    model::{
        Quoted, Redactor,
        observation::{CallFailure, DaemonFault, OtherRuntime, RuntimeState, SocketSource},
        profile::{Distribution, Puller},
        runtime::RuntimeKind,
    },
    node::{
        containerd::{self, Daemon},
        cri::{Cri, Server, socket_fault},
        host::{Kubelet, Process, Root},
    },
};

const OTHER_SOCKETS: [&str; 4] = [
    "/run/crio/crio.sock",
    "/run/cri-dockerd.sock",
    "/run/k3s/cri-dockerd/cri-dockerd.sock",
    "/run/dockershim.sock",
];

pub struct Choice {
    /// As the node names it.
    pub socket: PathBuf,
    pub found: Found,
    /// Kubelet's runtime, where `--socket` names another.
    pub passed_over: Option<OtherRuntime>,
}

/// What is behind a socket.
pub enum Found {
    Containerd(Box<Daemon>),
    /// With its CRI, if that serves and is known to be the one to ask.
    Other(OtherRuntime, Option<Cri>),
    /// Nothing answers, and the socket's name is no other runtime's.
    Silent(DaemonFault),
}

impl Found {
    fn is_missing(&self) -> bool {
        matches!(self, Self::Silent(DaemonFault::NotFound { .. }))
    }

    fn is_containerd_with_cri(&self) -> bool {
        matches!(self, Self::Containerd(daemon) if daemon.cri().is_some())
    }
}

/// A socket that kubelet or its files name, and the files in which that name holds.
struct Named {
    socket: PathBuf,
    root: Root,
    witness: SocketSource,
}

pub async fn choose(options: &NodeOptions, redactor: &Arc<Redactor>) -> Choice {
    let host_root = options.host_root.as_deref();
    let root = options.root();
    let kubelet = running_kubelet(host_root, &root);
    let has_kubelet = kubelet.is_some();
    let named = match kubelet {
        Some(Kubelet { runtime_socket, root, .. }) => {
            runtime_socket.map(|socket| Named { socket, root, witness: SocketSource::Kubelet })
        }
        None => Kubelet::installed_socket(&root).map(|socket| Named {
            socket,
            root: root.clone(),
            witness: SocketSource::KubeletFiles,
        }),
    };
    if let Some(socket) = &options.socket {
        let named = named.filter(|_| options.puller == Puller::Runtime);
        return given(socket, named, &root, redactor).await;
    }
    // Files that only repeat the default do not outweigh a distribution's running containerd.
    let is_default = |it: &Named| it.witness == SocketSource::KubeletFiles && is_stock(&it.socket);
    let prefers_containerd =
        has_kubelet || options.puller == Puller::Caller || named.as_ref().is_some_and(is_default);
    if let Some(Named { socket, root, witness }) = named.filter(|it| !is_default(it)) {
        let found = connect(&socket, &root, witness, redactor).await;
        let found = match witness {
            SocketSource::Kubelet
                if found.is_missing()
                    && target(&socket, &root).to_string_lossy().contains("containerd") =>
            {
                let missing = Quoted::of("kubelet uses this socket, and it does not exist");
                Some(Found::Silent(DaemonFault::Unreachable(CallFailure::Gone(missing))))
            }
            // The files may be left from an earlier installation.
            SocketSource::KubeletFiles if found.is_missing() => None,
            _ => Some(found),
        };
        if let Some(found) = found {
            return Choice { socket, found, passed_over: None };
        }
    }
    by_sockets(&root, prefers_containerd, redactor).await
}

/// From another PID namespace, any containerd of the node's leads to its list of processes.
fn running_kubelet(host_root: Option<&Path>, root: &Root) -> Option<Kubelet> {
    Kubelet::find(Process::own(), root).or_else(|| {
        let sockets = Distribution::ALL.map(|known| Path::new(known.layout().socket));
        let mut sockets = sockets.into_iter().filter(|socket| root.exists(socket));
        Kubelet::find(
            sockets.find_map(|socket| Process::serving("containerd", socket, host_root?))?,
            root,
        )
    })
}

async fn given(
    socket: &Path,
    named: Option<Named>,
    root: &Root,
    redactor: &Arc<Redactor>,
) -> Choice {
    let found = connect(socket, root, SocketSource::Flag, redactor).await;
    let inode = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let is_containerd = !(found.is_missing() || matches!(found, Found::Other(..)));
    let mut passed_over = None;
    if let Some(named) = named.filter(|named| is_containerd && named.socket != socket)
        && inode(&reach(&named.socket, &named.root)) != inode(&reach(socket, root))
    {
        passed_over = match connect(&named.socket, &named.root, named.witness, redactor).await {
            Found::Other(runtime, _) => Some(runtime),
            Found::Containerd(daemon) => {
                let said = redactor.quote(&format!("containerd {}", daemon.version));
                Some(OtherRuntime {
                    kind: RuntimeKind::Containerd,
                    socket: named.socket,
                    state: RuntimeState::Answers(Some(said)),
                    witness: named.witness,
                })
            }
            Found::Silent(_) => None,
        };
    }
    Choice { socket: socket.to_owned(), found, passed_over }
}

/// With no word from kubelet, the sockets on the node decide.
async fn by_sockets(root: &Root, prefers_containerd: bool, redactor: &Arc<Redactor>) -> Choice {
    let (socket, found) = find_containerd(root, redactor).await;
    let serves = found.is_containerd_with_cri();
    // A distribution runs its own containerd only for its kubelet.
    let is_settled = serves && (prefers_containerd || !is_stock(&socket));
    let is_rival =
        |other: &&Path| !is_settled && root.exists(other) && !root.same_file(other, &socket);
    let witness = if serves { SocketSource::OneOfTwo } else { SocketSource::OnlySocket };
    let mut silent = None;
    for other in OTHER_SOCKETS.map(Path::new).into_iter().filter(is_rival) {
        let Found::Other(runtime, cri) = connect(other, root, witness, redactor).await else {
            continue;
        };
        let answers = matches!(runtime.state, RuntimeState::Answers(_));
        // Of two that serve, neither can speak for kubelet.
        let found = Found::Other(runtime, cri.filter(|_| !serves));
        let choice = Choice { socket: other.into(), found, passed_over: None };
        if answers {
            return choice;
        }
        silent = silent.or(Some(choice));
    }
    silent.filter(|_| !serves).unwrap_or(Choice { socket, found, passed_over: None })
}

/// The first of containerd's sockets whose CRI serves, or else the first that exists.
async fn find_containerd(root: &Root, redactor: &Arc<Redactor>) -> (PathBuf, Found) {
    let tried = containerd::usual_sockets();
    let unusual = std::iter::once_with(|| containerd::sockets_of_running_daemons(root)).flatten();
    let mut first = None;
    for socket in tried.iter().cloned().chain(unusual) {
        if first.as_ref().is_some_and(|(seen, _)| *seen == socket) {
            continue;
        }
        let found = match root.resolve(&socket) {
            Ok(reached) => identify(&socket, reached, SocketSource::OnlySocket, redactor).await,
            Err(error) => Err(socket_fault(&socket, &error)),
        };
        let found = found.unwrap_or_else(Found::Silent);
        if found.is_containerd_with_cri() {
            return (socket, found);
        }
        if !found.is_missing() {
            first = first.or(Some((socket, found)));
        }
    }
    first.unwrap_or_else(|| {
        (containerd::installed_socket(root), Found::Silent(DaemonFault::NotFound { tried }))
    })
}

/// With or without `/var` before it.
fn is_stock(socket: &Path) -> bool {
    socket.ends_with(Distribution::Stock.layout().socket.trim_start_matches('/'))
}

fn reach(socket: &Path, root: &Root) -> PathBuf {
    root.resolve(socket)
        .ok()
        .filter(|_| socket.is_absolute() && root.exists(socket))
        .unwrap_or_else(|| socket.to_owned())
}

/// Some nodes keep dockershim's socket as a link to containerd's.
fn target(socket: &Path, root: &Root) -> PathBuf {
    root.link_target(socket).unwrap_or_else(|| socket.to_owned())
}

/// A socket that gives no answer is known by its name.
async fn connect(
    socket: &Path,
    root: &Root,
    witness: SocketSource,
    redactor: &Arc<Redactor>,
) -> Found {
    let kind = RuntimeKind::of_socket(&target(socket, root));
    let state = match identify(socket, reach(socket, root), witness, redactor).await {
        Ok(found) => return found,
        Err(fault) if kind == RuntimeKind::Unknown => return Found::Silent(fault),
        Err(DaemonFault::NotFound { .. }) => RuntimeState::Missing,
        Err(DaemonFault::Denied { .. }) => RuntimeState::Denied,
        Err(DaemonFault::Unreachable(failure)) => RuntimeState::Down(failure),
        Err(fault) => return Found::Silent(fault),
    };
    Found::Other(OtherRuntime { kind, socket: socket.to_owned(), state, witness }, None)
}

/// CRI says which runtime it is. containerd may run without CRI, so its own API is tried too.
async fn identify(
    socket: &Path,
    reached: PathBuf,
    witness: SocketSource,
    redactor: &Arc<Redactor>,
) -> Result<Found, DaemonFault> {
    let server = Server::connect(socket, reached, redactor).await?;
    let version = server.version.as_ref();
    let named = version.map(|version| RuntimeKind::of_name(&version.runtime_name));
    if named.is_none_or(|kind| kind == RuntimeKind::Unknown)
        && let Some(daemon) = Daemon::connect(&server).await?
    {
        return Ok(Found::Containerd(Box::new(daemon)));
    }
    let said =
        version.map(|version| format!("{} {}", version.runtime_name, version.runtime_version));
    let runtime = OtherRuntime {
        kind: named.unwrap_or_else(|| RuntimeKind::of_socket(socket)),
        socket: socket.to_owned(),
        state: RuntimeState::Answers(said.map(|said| redactor.quote(&said))),
        witness,
    };
    Ok(Found::Other(runtime, server.cri().await))
}
