//! Which changes of settings are worth a second walk, and what that walk has shown.

mod effect;
mod proposals;
mod risk;
#[cfg(test)]
mod tests;

pub use effect::{Effect, Unseen, effect};
pub use proposals::{proposals, verifies_tls};
pub use risk::{is_rerouted, risk, was_reached};
