//! Putting findings together: each result, its trail, and the other reports.

pub mod facts;
pub mod finding;
pub mod overview;
pub mod pulls;
pub mod rehearsal;
pub mod result;
pub mod settings;
pub mod timing;
pub mod trail;
pub mod what_if;
