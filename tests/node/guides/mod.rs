//! Follows each page of `docs/guides` as its reader would: `make test-guides`.
//!
//! A test sets the scene that its guide describes. [`reader::Reader`] then runs the guide's commands
//! as they are written, and compares what they print with what the guide shows.

mod cluster;
mod markdown;
mod node;
mod output;
mod reader;

const REGISTRY: &str = "registry.example.com";
