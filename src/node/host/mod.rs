//! The machine: its processes, files, disks, trust store and kubelet.

mod address;
#[cfg(feature = "node")]
pub mod binfmt;
#[cfg(feature = "node")]
pub mod certs_dir;
#[cfg(feature = "node")]
mod daemon;
#[cfg(feature = "node")]
mod disk;
mod distribution;
#[cfg(feature = "node")]
mod entry_point;
mod environment;
mod go_build;
mod go_settings;
#[cfg(feature = "node")]
pub mod image_archives;
#[cfg(feature = "node")]
mod image_files;
mod kubelet;
mod links;
pub mod macos;
#[cfg(feature = "node")]
mod mount;
mod process;
pub mod program;
mod python_trust;
mod resolver;
mod root;
#[cfg(feature = "node")]
mod sockets;
mod tls;
mod trust;
mod trust_store;
#[cfg(feature = "node")]
mod watchers;

pub use address::is_own_address;
#[cfg(feature = "node")]
pub use daemon::{DaemonProcess, distance_from_probe, has_kubespray};
#[cfg(feature = "node")]
pub use disk::{Disk, Need};
pub use distribution::{detect_distribution, service::service_files};
#[cfg(feature = "node")]
pub use entry_point::EntryPoint;
pub use environment::{Environment, read_env_files};
pub use go_settings::GoSettings;
#[cfg(feature = "node")]
pub use image_files::ImageFiles;
#[cfg(any(test, fuzzing))]
pub use kubelet::parse_threshold;
pub use kubelet::{DEFAULT_ROOT_DIR, Kubelet};
pub use links::link_entries;
#[cfg(feature = "node")]
pub use mount::Mount;
pub use process::{Flags, Process, node_name, own_env};
pub use python_trust::load_python_roots;
pub use resolver::load_resolver;
#[cfg(test)]
pub use root::fixture;
pub use root::{Root, read_bounded};
#[cfg(feature = "node")]
pub use sockets::{TcpSocket, outgoing_connections};
pub use tls::TlsLoader;
pub use trust::load_roots;
pub use trust_store::trust_store;
#[cfg(feature = "node")]
pub use watchers::{Interface, WatchTarget, find_watchers};
