//! `pullprobe agent`: rounds over the watched images, Events on stuck pods, metrics and an API.

pub mod api;
mod asks;
pub mod backoff;
pub mod config;
mod context;
mod heap;
mod heartbeat;
mod http;
mod metrics;
mod pods;
mod reload;
mod rounds;
mod run;
mod running;
mod running_result;
mod state;

pub use asks::ProbeRequest;
pub use run::{Setup, StartError, run};
