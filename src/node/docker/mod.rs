//! All that is particular to Docker Engine. Release 28 is followed.

pub mod config;
mod info;
mod installation;
mod routes;
mod runtime;

pub use installation::{Adapter, Installation};
pub use runtime::Runtime;
