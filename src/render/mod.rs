//! The renderers, with a file for each output.
//!
//! They always write styles, and the output stream strips those where they are unwanted.

mod answer;
pub mod audit;
pub mod cluster;
pub mod compare;
pub mod explanation;
pub mod json;
mod layout;
pub mod line;
pub mod markdown;
pub mod pulls;
pub mod repeats;
#[cfg(test)]
mod saved_tests;
#[cfg(test)]
mod scenes;
pub mod script;
pub mod settings;
pub mod status;
#[cfg(test)]
mod tests;
pub mod text;
mod trail;
pub mod waterfall;
pub mod why;

pub use answer::{Answer, Detail, ExplainReport, NotAnAnswer};
pub use layout::fit_terminal;
