//! The wording of what is particular to containerd.

pub mod brief_store;
pub mod earlier_pulls;
pub mod unmount;
pub mod unpack;
pub mod verifier;
