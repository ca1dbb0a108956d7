//! Name resolution in Go's order, keeping each server's own answer.

mod query;
mod resolver;

pub use resolver::Resolver;
