//! The rules about containerd's store, which the walk applies as it goes.

pub mod earlier_pulls;
pub mod unpacking;
