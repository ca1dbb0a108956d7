//! The Container Runtime Interface: what kubelet asks of any runtime.

#[cfg(not(feature = "node"))]
mod absent;
#[cfg(feature = "node")]
mod connection;
#[cfg(feature = "node")]
mod containers;
#[cfg(feature = "node")]
pub mod http;
#[cfg(feature = "node")]
mod images;
#[cfg(feature = "node")]
mod sandboxes;
#[cfg(feature = "node")]
mod server;
#[cfg(feature = "node")]
mod silence;
#[cfg(feature = "node")]
mod start;
#[cfg(feature = "node")]
mod status;

#[cfg(not(feature = "node"))]
pub use absent::Cri;
#[cfg(feature = "node")]
pub use connection::{CALL_LIMIT, CallError, Connection, HUNG_AFTER};
#[cfg(feature = "node")]
pub use images::Cri;
#[cfg(feature = "node")]
pub use server::{Server, socket_fault};
#[cfg(feature = "node")]
pub use start::error_in_log;
#[cfg(feature = "node")]
pub use status::{CriStatus, status};
