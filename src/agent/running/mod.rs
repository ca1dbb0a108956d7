//! Running images: could a fresh node pull what this node's pods run now?
//!
//! Each agent knows only its own node's pods. Of the agents that have an image, the one that holds
//! its Lease probes it. `claim` and `schedule` are the rules, and do no I/O.

mod claim;
mod schedule;
#[cfg(test)]
mod simulation;
mod worker;

pub use worker::RunningImages;
