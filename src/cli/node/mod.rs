//! The commands that run on a node. A client build has only `check --view caller`.

#[cfg(feature = "node")]
pub mod agent;
pub mod check;
mod options;
#[cfg(feature = "node")]
mod pod;
mod probe;
mod progress;
#[cfg(feature = "node")]
pub mod pulls;
#[cfg(feature = "node")]
pub mod remote;
mod repeat;
#[cfg(feature = "node")]
pub mod request;
#[cfg(feature = "node")]
pub mod settings;
#[cfg(feature = "node")]
pub mod url;
mod what_if;
