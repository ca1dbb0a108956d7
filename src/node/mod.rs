//! All that looks at the node itself, and so needs Linux. It does the I/O and returns observations.

pub mod containerd;
pub mod credentials;
pub mod cri;
mod crio;
pub mod host;
pub mod puller;
pub mod walk;
