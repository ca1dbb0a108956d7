//! The runtime itself, and its settings.

pub mod daemon;
pub mod disagreement;
pub mod disk;
pub mod notice;
