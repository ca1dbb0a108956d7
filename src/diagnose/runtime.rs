//! The runtime itself, and its settings.

pub mod daemon;
pub mod disagreement;
pub mod disk;
pub mod dispatch;
pub mod in_probe;
pub mod notice;
pub mod terms;
pub mod vocabulary;
