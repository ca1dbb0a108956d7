//! The walk: it takes each step of a pull, and the follow-ups that tell one fault from another.
//!
//! It returns observations and no prose. It asks `verdict` only what is worth trying next.

mod attempt;
mod audit;
mod changed_settings;
mod context;
mod cross_check;
mod earlier_pulls;
mod fetch;
mod file;
mod held;
mod hints;
mod labels;
mod layers;
mod logins;
mod manifest_cache;
mod no_proxy;
mod pipeline;
mod readings;
mod rehearsal;
mod room;
mod survey;
mod suspects;
mod traffic;
mod unmount;
mod walker;

pub use context::Progress;
pub use file::{FileOptions, FileWalker};
pub use manifest_cache::ManifestCache;
pub use readings::Readings;
pub use survey::survey_settings;
pub use traffic::Lookout;
pub use unmount::StuckMount;
pub use walker::{WalkOptions, Walker};
