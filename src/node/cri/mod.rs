//! The Container Runtime Interface: what kubelet asks of any runtime.

mod connection;
mod containers;
mod images;
mod sandboxes;
mod server;
mod silence;
mod status;

pub use connection::{CALL_LIMIT, CallError, Connection, HUNG_AFTER};
pub use images::Cri;
pub use server::{Server, socket_fault};
pub use status::{CriStatus, status};
