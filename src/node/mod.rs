//! All that looks at the machine which pulls. It does the I/O and returns observations.
//!
//! A client build has the same walk, and finds no runtime, no kubelet and no store.

pub mod containerd;
pub mod credentials;
pub mod cri;
#[cfg(feature = "node")]
pub mod crio;
#[cfg(feature = "node")]
pub mod docker;
pub mod host;
#[cfg(feature = "node")]
pub mod layer;
pub mod puller;
pub mod walk;
