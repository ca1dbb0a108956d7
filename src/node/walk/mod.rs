//! The walk: it takes each step of a pull, and the follow-ups that tell one fault from another.
//!
//! It returns observations and no prose. It asks `verdict` only what is worth trying next.

mod attempt;
mod audit;
mod changed_settings;
#[cfg(feature = "node")]
mod containerd;
mod context;
#[cfg(feature = "node")]
mod crio;
mod cross_check;
mod edits;
mod fetch;
mod file;
mod hints;
#[cfg(feature = "node")]
mod in_probe;
mod layers;
mod logins;
mod manifest_cache;
mod no_proxy;
#[cfg(feature = "node")]
mod origin;
mod other_names;
#[cfg(feature = "node")]
mod programs;
mod rehearsal;
mod runtime;
#[cfg(feature = "node")]
mod start;
mod survey;
mod suspects;
#[cfg(feature = "node")]
mod traffic;
mod walker;

pub use context::Progress;
pub use file::{FileOptions, FileWalker};
pub use manifest_cache::ManifestCache;
#[cfg(feature = "node")]
pub use runtime::Readings;
pub use runtime::StuckMount;
pub use survey::survey_settings;
#[cfg(feature = "node")]
pub use traffic::DownloadWatcher;
pub use walker::{WalkOptions, Walker};
