//! One traced HTTP/1.1 client that resolves, dials and verifies as Go's does.
//!
//! It is built from plain settings, knows nothing of registries, and follows no redirect: each hop
//! is the caller's to see.

mod addresses;
mod client;
mod connection;
mod connector;
mod dns;
mod follow_up;
mod gate;
mod health;
#[cfg(feature = "node")]
pub mod insecure;
mod limits;
mod off_limits;
mod opening;
mod pool;
pub mod proxy_report;
mod pushback;
mod request;
mod response;
mod scarce;
mod spans;
mod spares;
mod stream;
mod tcp;
pub mod tls;
mod trace;
mod tunnel;

pub use client::{Client, ClientSettings};
pub use limits::{Limits, SLOW};
pub use opening::Opening;
pub use request::{Load, Request};
pub use response::Response;
pub use trace::Trace;
