//! The distribution API, spoken by the rules of one puller: auth, manifests and blobs.

mod auth;
mod authorizer;
mod challenge;
mod client;
pub mod download;
mod go_time;
mod guard;
mod limits;
pub mod manifest;
mod ping;
mod plan;
mod prepare;
mod quota;
pub mod redirect;
pub mod refusal;
mod refusal_cause;
mod refused_logins;
mod resolve;
mod rules;
mod send;
mod session;
pub mod token;

#[cfg(any(test, fuzzing))]
pub use challenge::Challenge;
pub use client::RegistryClient;
pub use limits::RegistryLimits;
pub use manifest::Descriptor;
pub use plan::Plan;
pub use refused_logins::{LoginTest, RefusedLogins};
pub use resolve::Resolved;
pub use rules::{ChallengeFrom, Fallback, RegistryRules, Resumes, RuntimeLogin};
pub use session::Session;
